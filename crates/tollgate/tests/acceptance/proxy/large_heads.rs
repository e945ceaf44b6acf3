//! Heads and trailers, up to their limits.

use http::{HeaderMap, Response, Version};
use http_body_util::{BodyExt, Full};

use super::rig::{ByHand, OK, Puppet, gateway_for, serve};
use crate::support::client::{Wire, call};

fn lines(count: usize) -> String {
    (0..count).map(|number| format!("x-line: {number}\r\n")).collect()
}

#[test]
fn a_response_may_have_256_header_lines() {
    let (origin, gateway) = Puppet::behind_gateway("");
    for (count, status, passed) in [(120, 200, 120), (255, 200, 255), (256, 502, 0)] {
        let (mut client, mut served) = origin.receive(&gateway, &call("GET /"));
        served.put(format!("HTTP/1.1 200 OK\r\nConnection: close\r\n{}\r\n", lines(count)));
        let head = client.read_head().unwrap();
        let seen = head.headers.iter().filter(|(name, _)| name == "x-line").count();
        assert_eq!((head.status, seen), (status, passed));
    }
}

#[test]
fn a_request_may_have_256_header_lines() {
    let (origin, gateway) = Puppet::behind_gateway("");
    let mut client = Wire::connect(gateway.address);
    let request = |count| format!("GET / HTTP/1.1\r\nHost: a\r\n{}\r\n", lines(count));
    client.put(request(255));
    let mut served = origin.accept();
    assert!(served.request_head().contains(&lines(255)));
    served.put(OK);
    assert_eq!(client.read_answer().unwrap().status, 200);
    client.put(request(256));
    assert_eq!(client.read_answer().unwrap().status, 431);
}

#[test]
fn an_http_2_origin_may_send_a_head_of_128_kib() {
    let (port, _origin) = serve("127.0.0.1:0", Version::HTTP_2, || {
        |request: http::Request<_>| {
            let padding = "a".repeat(request.uri().path()[1..].parse().unwrap());
            Response::builder().header("x-padding", padding).body("ok".into()).unwrap()
        }
    });
    let gateway = gateway_for(port, Version::HTTP_2, "");
    assert_eq!(gateway.send(&call("GET /130000")).header("x-padding").unwrap().len(), 130_000);
    assert_eq!(gateway.send(&call("GET /132000")).status, 502);
}

#[test]
fn a_large_trailer_reaches_the_client() {
    let (port, runtime) = serve("127.0.0.1:0", Version::HTTP_2, || {
        |_| {
            let mut trailers = HeaderMap::new();
            trailers.insert("grpc-status-details-bin", "a".repeat(20_000).parse().unwrap());
            let body =
                Full::new(bytes::Bytes::from("ok")).with_trailers(async { Some(Ok(trailers)) });
            Response::new(axum::body::Body::new(body))
        }
    });
    let gateway = gateway_for(port, Version::HTTP_2, "");
    let client = reqwest::Client::builder().no_proxy().http2_prior_knowledge();
    let client = client.http2_max_header_list_size(1 << 20).build().unwrap();
    let body = runtime.block_on(async {
        let response = client.post(format!("http://{}/", gateway.address)).send().await.unwrap();
        Response::from(response).into_body().collect().await.unwrap()
    });
    assert_eq!(body.trailers().unwrap()["grpc-status-details-bin"].len(), 20_000);
}
