//! gRPC calls, whose clients read a status of their own.

use http::{Request, Response, Version};
use hyper::body::{Body, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};

use super::rig::{Puppet, gateway_for, serve};
use crate::support::{client::call, gateway::Gateway};

/// The head of the response, and whether it ended the stream.
fn invoke(gateway: &Gateway, path: &str) -> (http::response::Parts, bool) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let io = TokioIo::new(tokio::net::TcpStream::connect(gateway.address).await.unwrap());
        let (mut sender, connection) =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), io).await.unwrap();
        tokio::spawn(connection);
        let request = Request::post(format!("http://api.example{path}"))
            .header("content-type", "application/grpc+proto")
            .header("te", "trailers");
        let response = sender.send_request(request.body("\0".repeat(5)).unwrap()).await.unwrap();
        let (head, body) = response.into_parts();
        (head, body.is_end_stream())
    })
}

/// Fails each call at once, with the code that ends its path.
fn failing(request: Request<Incoming>) -> Response<axum::body::Body> {
    let code = request.uri().path().rsplit('/').next().unwrap();
    let response = Response::builder().header("content-type", "application/grpc");
    response.header("grpc-status", code).body(axum::body::Body::empty()).unwrap()
}

#[test]
fn a_call_over_a_limit_is_told_resource_exhausted_and_a_failed_one_is_refunded() {
    let (port, _origin) = serve("127.0.0.1:0", Version::HTTP_2, || failing);
    let rule = "[[rule]]\nname = 'calls'\nmatch = '/Fail/*'\nlimit = '1/h'\nrefund_on = [503]";
    let gateway = gateway_for(port, Version::HTTP_2, rule);
    for code in ["14", "14", "5"] {
        assert_eq!(invoke(&gateway, &format!("/Fail/{code}")).0.headers["grpc-status"], code);
    }
    let (head, is_trailers_only) = invoke(&gateway, "/Fail/14");
    assert_eq!((head.status.as_u16(), is_trailers_only), (200, true));
    assert_eq!(head.headers["content-type"], "application/grpc");
    assert_eq!(head.headers["grpc-status"], "8");
    assert!(head.headers.contains_key("retry-after"));
    assert_eq!(gateway.metric("tollgate_requests_total", &["\"refused\""]), 1);

    for kind in ["application/grpc-web+proto", "application/grpc-web-text+proto"] {
        let answer = gateway.send(&call("POST /Fail/14").body(kind, ""));
        assert_eq!((answer.status, answer.header("grpc-status")), (200, Some("8")));
        assert_eq!(answer.header("content-type"), Some(kind));
    }
    assert_eq!(gateway.send(&call("POST /Fail/14")).status, 429);
}

#[test]
fn an_origin_that_is_down_is_unavailable_and_a_silent_one_exceeds_the_deadline() {
    let (origin, gateway) = Puppet::behind_gateway("response_timeout = '100ms'");
    assert_eq!(invoke(&gateway, "/Any/Call").0.headers["grpc-status"], "4");
    drop(origin);
    assert_eq!(invoke(&gateway, "/Any/Call").0.headers["grpc-status"], "14");
}
