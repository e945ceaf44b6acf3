//! The sections on axum, naming the user, hyper and tonic.

use std::{
    convert::Infallible,
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
};

use axum::{
    Router,
    body::Body,
    http::{Request, Response},
    middleware::{Next, from_fn},
    routing::get,
};
use hyper::{body::Incoming, server::conn::http1};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::{net::TcpListener, task::JoinHandle};
use tollgate_limiter::{Caller, Limiter, Peer};
use tonic::{
    Code,
    transport::{Channel, Server, server::TcpIncoming},
};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tower::ServiceBuilder;

use crate::{Folder, ONE_AN_HOUR, PATIENCE, TestResult, hello, limiter, request, statuses};

/// Sends two requests on one connection, and checks that only the first is served.
fn expect_one_hello(server: SocketAddr) -> JoinHandle<()> {
    tokio::task::spawn_blocking(move || {
        let (mut stream, mut answers) = (TcpStream::connect(server).unwrap(), String::new());
        let head = "GET / HTTP/1.1\r\nHost: a\r\n";
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(format!("{head}\r\n{head}Connection: close\r\n\r\n").as_bytes()).unwrap();
        stream.read_to_string(&mut answers).unwrap();
        let (first, second) = answers.split_once("\r\n\r\nhello").expect(&answers);
        assert!(first.starts_with("HTTP/1.1 200"), "{first}");
        assert!(first.contains(r#"ratelimit: "emails";r=0;"#), "{first}");
        assert!(second.starts_with("HTTP/1.1 429") && second.contains("retry-after: "), "{second}");
        assert!(second.contains("application/problem+json"), "{second}");
    })
}

#[tokio::test]
async fn axum_serves_with_the_proxys_answers() -> TestResult {
    let (folder, listener) = (Folder::with(ONE_AN_HOUR), TcpListener::bind("127.0.0.1:0").await?);
    let client = expect_one_hello(listener.local_addr()?);

    let limiter = Limiter::from_file(folder.policy().to_str().unwrap())?;
    let app = Router::new().route("/", get(async || "hello")).layer(limiter.layer());
    let server = axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>());

    tokio::spawn(server.into_future());
    Ok(client.await?)
}

#[tokio::test]
async fn a_nested_router_is_matched_by_the_whole_path() -> TestResult {
    let limiter = limiter(&format!("{ONE_AN_HOUR}match = 'GET /v1'"))?;
    let app = Router::new().nest("/v1", hello().layer(limiter.layer()));
    let nested = || {
        let mut request = request();
        *request.uri_mut() = "/v1".parse().unwrap();
        request
    };
    assert_eq!(statuses(&app, nested).await, [200, 429]);
    Ok(())
}

#[tokio::test]
async fn a_request_needs_a_peer_which_may_be_a_unix_socket() -> TestResult {
    let app = hello().layer(limiter(ONE_AN_HOUR)?.layer());
    assert_eq!(statuses(&app, Request::default).await, [500]);
    let local = || Request::get("/").extension(Peer::Unix).body(Body::empty()).unwrap();
    assert_eq!(statuses(&app, local).await, [200, 429]);
    Ok(())
}

#[tokio::test]
async fn a_later_from_fn_takes_the_wrapped_body() -> TestResult {
    let pass_on = async |request: Request<Body>, next: Next| next.run(request).await;
    let stack = ServiceBuilder::new()
        .layer(limiter(ONE_AN_HOUR)?.layer())
        .map_request(|request: Request<_>| request.map(Body::new))
        .layer(from_fn(pass_on));
    let separate = hello().layer(from_fn(pass_on)).layer(limiter(ONE_AN_HOUR)?.layer());
    for app in [hello().layer(stack), separate] {
        assert_eq!(statuses(&app, request).await, [200, 429]);
    }
    Ok(())
}

#[tokio::test]
async fn passing_through_twice_is_charged_twice() -> TestResult {
    let limiter = limiter("[[rule]]\nname = 'all'\nlimit = '4/h'")?;
    let app = hello().layer(limiter.layer()).layer(limiter.layer());
    assert_eq!(statuses(&app, request).await, [200, 200, 429]);
    Ok(())
}

#[derive(Clone)]
struct Session {
    user: String,
    is_paying: bool,
}

#[tokio::test]
async fn the_application_names_the_user_and_the_policy_names_the_rest() -> TestResult {
    let limiter = limiter(
        "auth.api_keys.keys.ann = 'key-of-ann'
        [[rule]]\nname = 'read'\nkey = 'user'\nlimit = { read_min = '1/h' }",
    )?;
    let paying_rate = "3/h".parse().unwrap();

    let layer = limiter.layer().caller(move |request| {
        let session: &Session = request.extensions.get()?;
        let caller = Caller::user(&*session.user);
        Some(if session.is_paying { caller.with_tier("read_min", paying_rate) } else { caller })
    });

    let app = hello().layer(layer);
    let by = |user: &str, is_paying| {
        let mut request = request();
        request.extensions_mut().insert(Session { user: user.to_owned(), is_paying });
        request
    };
    let with_key = || {
        let mut request = request();
        request.headers_mut().insert("x-api-key", "key-of-ann".parse().unwrap());
        request
    };
    assert_eq!(statuses(&app, || by("bob", true)).await, [200, 200, 200, 429]);
    assert_eq!(statuses(&app, || by("cyd", false)).await, [200, 429]);
    assert_eq!(statuses(&app, with_key).await, [200]);
    assert_eq!(statuses(&app, || by("ann", false)).await, [429]);
    Ok(())
}

async fn handle<B>(_: Request<B>) -> Result<Response<Body>, Infallible> {
    Ok(Response::new("hello".into()))
}

#[tokio::test]
async fn hyper_is_given_the_peer() -> TestResult {
    let (limiter, listener) = (limiter(ONE_AN_HOUR)?, TcpListener::bind("127.0.0.1:0").await?);
    let client = expect_one_hello(listener.local_addr()?);
    let (stream, peer) = listener.accept().await?;

    let service = ServiceBuilder::new()
        .map_request(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(peer);
            request
        })
        .layer(limiter.layer())
        .service_fn(handle);
    http1::Builder::new()
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(service))
        .await?;

    Ok(client.await?)
}

/// tonic's health service behind a policy, called through a trusted proxy.
async fn health_behind(rule: &str) -> TestResult<HealthClient<Channel>> {
    let limiter = limiter(&format!("clients.trusted_proxies = '127.0.0.1'\n{rule}"))?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let channel = Channel::from_shared(format!("http://{}", listener.local_addr()?))?;
    let (_, health) = tonic_health::server::health_reporter();
    let server = Server::builder().layer(limiter.layer()).add_service(health);
    tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener)));
    Ok(HealthClient::new(channel.connect().await?))
}

fn about(service: &str) -> tonic::Request<HealthCheckRequest> {
    let mut call = tonic::Request::new(HealthCheckRequest { service: service.to_owned() });
    call.metadata_mut().insert("x-forwarded-for", "203.0.113.7".parse().unwrap());
    call
}

#[tokio::test]
async fn tonic_is_told_of_a_limit_and_then_of_a_ban() -> TestResult {
    let matching = "match = 'POST /grpc.health.v1.Health/Check'";
    let mut health = health_behind(&format!("ban.after = '1/h'\n{ONE_AN_HOUR}{matching}")).await?;
    health.check(about("")).await?;
    for _ in 0..2 {
        let refusal = health.check(about("")).await.unwrap_err();
        assert_eq!(refusal.code(), Code::ResourceExhausted);
        assert!(refusal.metadata().contains_key("retry-after"));
        assert!(refusal.metadata().contains_key("ratelimit"));
    }
    assert_eq!(health.check(about("")).await.unwrap_err().code(), Code::PermissionDenied);
    Ok(())
}

#[tokio::test]
async fn a_failed_call_is_refunded_as_the_nearest_status() -> TestResult {
    let mut health = health_behind(&format!("{ONE_AN_HOUR}refund_on = [404]")).await?;
    for _ in 0..3 {
        assert_eq!(health.check(about("unknown")).await.unwrap_err().code(), Code::NotFound);
    }
    health.check(about("")).await?;
    assert_eq!(health.check(about("")).await.unwrap_err().code(), Code::ResourceExhausted);
    Ok(())
}
