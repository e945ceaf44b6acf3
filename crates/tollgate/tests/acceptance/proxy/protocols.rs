//! HTTP versions, TLS and Unix sockets, on either side.

use std::{
    convert::Infallible,
    fs,
    io::BufReader,
    net::TcpListener,
    os::unix::net::{UnixListener, UnixStream},
    sync::Arc,
    thread,
};

use http::{Request, Response, Version};
use http_body_util::BodyExt;
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rcgen::{CertifiedKey, KeyPair};
use reqwest::blocking::{Client, ClientBuilder};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    runtime::{Builder, Runtime},
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs::default_provider, pki_types::PrivateKeyDer},
};

use super::rig::{ByHand, OK, Puppet, launch, megabytes};
use crate::support::{
    PATIENCE,
    client::{Wire, call},
    gateway::Gateway,
    origin::Origin,
};

type Identity = CertifiedKey<KeyPair>;

fn identity(name: &str) -> Identity {
    rcgen::generate_simple_self_signed([name.to_owned()]).unwrap()
}

fn client() -> ClientBuilder {
    Client::builder().no_proxy().timeout(PATIENCE)
}

/// Answers with the request's version, target and body. Gives its URL, and serves until dropped.
fn echo(version: Version, identity: Option<&Identity>) -> (String, Runtime) {
    async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, version: Version) {
        let service = service_fn(async |request: Request<Incoming>| {
            let (head, body) = request.into_parts();
            let body = body.collect().await.unwrap().to_bytes();
            let text = format!("{:?} {} {}", head.version, head.uri, body.escape_ascii());
            Ok::<_, Infallible>(Response::new(text))
        });
        let io = TokioIo::new(stream);
        let _ = if version == Version::HTTP_2 {
            http2::Builder::new(TokioExecutor::new()).serve_connection(io, service).await
        } else {
            http1::Builder::new().serve_connection(io, service).await
        };
    }
    let acceptor = identity.map(|identity| {
        let key = PrivateKeyDer::try_from(identity.signing_key.serialize_der()).unwrap();
        let mut config = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], key)
            .unwrap();
        config.alpn_protocols =
            vec![if version == Version::HTTP_2 { "h2" } else { "http/1.1" }.into()];
        TlsAcceptor::from(Arc::new(config))
    });
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let scheme = if acceptor.is_some() { "https" } else { "http" };
    let url = format!("{scheme}://{}", listener.local_addr().unwrap());
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    runtime.spawn(async move {
        let listener = tokio::net::TcpListener::from_std(listener).unwrap();
        while let Ok((stream, _)) = listener.accept().await {
            match &acceptor {
                None => drop(tokio::spawn(serve(stream, version))),
                Some(acceptor) => {
                    if let Ok(secured) = acceptor.accept(stream).await {
                        tokio::spawn(serve(secured, version));
                    }
                }
            }
        }
    });
    (url, runtime)
}

fn gateway_trusting(authority: &Identity, settings: &str, upstream: &str) -> Gateway {
    let launch = launch(&format!("upstream_ca = 'ca.pem'\n{settings}"), upstream);
    fs::write(launch.path("ca.pem"), authority.cert.pem()).unwrap();
    launch.start()
}

#[test]
fn an_http_1_0_client_needs_no_host_and_gets_no_chunks() {
    let (origin, gateway) = Puppet::behind_gateway("");
    let mut client = Wire::connect(gateway.address);
    client.put("GET /old HTTP/1.0\r\n\r\n");
    let mut served = origin.accept();
    let head = served.request_head();
    assert!(head.starts_with("get /old http/1.1\r\n"), "{head}");
    assert!(head.contains("\nhost: 127.0.0.1:"), "{head}");
    served.put("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n");
    let answer = client.read_head().unwrap();
    assert_eq!((answer.status, answer.header("transfer-encoding")), (200, None));
    assert_eq!(client.until_closed(), "ok");
}

#[test]
fn pipelined_requests_are_each_counted_and_answered_in_order() {
    let origin = Origin::start();
    let gateway = launch("", &origin.url()).start();
    let mut client = Wire::connect(gateway.address);
    let once = call("POST /once").body("text/plain", "hello").bytes();
    client.put([once.clone(), once, call("GET /other").bytes()].concat());
    assert_eq!([(); 3].map(|()| client.read_answer().unwrap().status), [200, 429, 200]);
    assert_eq!(origin.seen().len(), 2);
}

#[test]
fn a_head_request_gets_the_length_without_the_body() {
    let origin = Origin::start();
    let gateway = launch("", &origin.url()).start();
    let mut client = Wire::connect(gateway.address);
    assert_eq!(client.send(&call("HEAD /once")).header("content-length"), Some("2"));
    assert_eq!(client.send(&call("HEAD /once")).status, 429);
    assert_eq!(client.send(&call("GET /")).text(), "ok");
}

#[test]
fn an_http_2_client_with_prior_knowledge_is_served_and_limited() {
    let origin = Origin::start();
    let gateway = launch("", &origin.url()).start();
    let client = client().http2_prior_knowledge().build().unwrap();
    let upload = megabytes(2);
    let send = || {
        let request = client.post(format!("http://{}/once?a=%41", gateway.address));
        let request = request.header("cookie", "a=1").header("cookie", "b=2");
        let response = request.body(upload.clone()).send().unwrap();
        (response.version(), response.status().as_u16())
    };
    assert_eq!([send(), send()], [(Version::HTTP_2, 200), (Version::HTTP_2, 429)]);
    let [(head, body)] = &origin.seen()[..] else { panic!("one request should arrive") };
    assert_eq!(head.uri, "/once?a=%41");
    assert_eq!(head.headers["host"], gateway.address.to_string());
    assert_eq!(head.headers["cookie"], "a=1; b=2");
    assert!(*body == upload);
}

#[test]
fn a_tls_client_chooses_its_http_version_by_alpn() {
    let (origin, identity) = (Origin::start(), identity("127.0.0.1"));
    let launch = launch("tls_cert = 'cert.pem'\ntls_key = 'key.pem'", &origin.url());
    fs::write(launch.path("cert.pem"), identity.cert.pem()).unwrap();
    fs::write(launch.path("key.pem"), identity.signing_key.serialize_pem()).unwrap();
    let gateway = launch.start();
    let root = reqwest::Certificate::from_der(identity.cert.der()).unwrap();
    for (client, version) in
        [(client(), Version::HTTP_2), (client().http1_only(), Version::HTTP_11)]
    {
        let client = client.tls_certs_only([root.clone()]).build().unwrap();
        let response = client.get(format!("https://{}/", gateway.address)).send().unwrap();
        assert_eq!(response.version(), version);
        assert_eq!(response.text().unwrap(), "ok");
        assert_eq!(origin.seen().pop().unwrap().0.headers["x-forwarded-proto"], "https");
    }
}

#[test]
fn an_origin_is_reached_over_tls() {
    let identity = identity("127.0.0.1");
    let (url, _origin) = echo(Version::HTTP_11, Some(&identity));
    let gateway = gateway_trusting(&identity, "", &url);
    assert_eq!(gateway.send(&call("PUT /a").body("text/plain", "hi")).text(), "HTTP/1.1 /a hi");
}

#[test]
fn an_origin_with_an_untrusted_certificate_gives_502() {
    let (url, _origin) = echo(Version::HTTP_11, Some(&identity("127.0.0.1")));
    let gateway = gateway_trusting(&identity("127.0.0.1"), "", &url);
    assert_eq!(gateway.send(&call("GET /")).status, 502);
    gateway.await_log("certificate");
}

#[test]
fn an_origin_with_a_certificate_for_another_name_gives_502() {
    // The name is the client's `Host`, which must have no say in what is verified.
    let identity = identity("api.example");
    let (url, _origin) = echo(Version::HTTP_11, Some(&identity));
    assert_eq!(gateway_trusting(&identity, "", &url).send(&call("GET /")).status, 502);
}

#[test]
fn an_origin_is_reached_over_http_2_with_or_without_tls() {
    let identity = identity("127.0.0.1");
    for (scheme, served_with) in [("http", None), ("https", Some(&identity))] {
        let (url, _origin) = echo(Version::HTTP_2, served_with);
        let gateway = gateway_trusting(&identity, "upstream_http2 = true", &url);
        let put = call("PUT /a?b").header("Connection", "keep-alive").body("text/plain", "hi");
        for _ in 0..2 {
            assert_eq!(
                gateway.send(&put).text(),
                format!("HTTP/2.0 {scheme}://api.example/a?b hi")
            );
        }
    }
}

#[test]
fn a_client_connects_over_a_unix_socket_even_after_a_crash() {
    let origin = Origin::start();
    let launch = launch("", &origin.url());
    let path = launch.path("gateway.sock");
    let launch = launch.variable("TOLLGATE_LISTEN", &format!("unix:{}", path.display()));
    // The first gateway is killed, and leaves its socket file behind.
    for _ in 0..2 {
        let _gateway = launch.start();
        let stream = UnixStream::connect(&path).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        assert_eq!(Wire(BufReader::new(stream)).send(&call("GET /")).text(), "ok");
    }
}

#[test]
fn an_origin_is_reached_over_a_unix_socket() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("origin.sock");
    let listener = UnixListener::bind(&path).unwrap();
    let origin = thread::spawn(move || {
        let mut served = Wire(BufReader::new(listener.accept().unwrap().0));
        let head = served.request_head();
        served.put(OK);
        head
    });
    let gateway = launch("", &format!("unix:{}", path.display())).start();
    assert_eq!(gateway.send(&call("GET /a")).text(), "ok");
    assert!(origin.join().unwrap().starts_with("get /a http/1.1\r\n"));
}
