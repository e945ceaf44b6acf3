//! Reloads and failures that come while a request is under way.

use std::{convert::Infallible, pin::pin};

use axum::body::Body;
use futures_util::{FutureExt, stream};
use http::{Request, Response};
use tokio::sync::oneshot;
use tollgate_limiter::{Peer, tower::RequestBody};
use tower::{Layer, ServiceExt, service_fn};

use super::run;
use crate::{
    stores::{Store, on_every_store},
    support::{address, rule},
};

fn post(body: impl Into<Body>) -> Request<Body> {
    let request = Request::post("/a").header("content-type", "application/json");
    request.extension(Peer::Ip(address(1))).body(body.into()).unwrap()
}

async fn ok(_: Request<RequestBody<Body>>) -> Result<Response<Body>, Infallible> {
    Ok(Response::new(Body::empty()))
}

fn a_service_that_fails_gives_the_charge_back(store: Store) {
    for (refund_on, failures) in [("'5xx'", 3), ("404", 1)] {
        let rig = store.rig(&rule("a", &format!("limit = '1/min'\nrefund_on = {refund_on}")));
        let failing = async |_: Request<RequestBody<Body>>| Err::<Response<Body>, _>("down");
        let service = rig.0.layer().layer(service_fn(failing));
        run(async {
            let mut failed = 0;
            for _ in 0..3 {
                failed += u32::from(service.clone().oneshot(post(())).await.is_err());
            }
            assert_eq!(failed, failures);
        });
    }
}

fn a_body_that_arrives_after_a_reload_is_judged_by_the_new_policy(store: Store) {
    const ANN: &str = r#"{"email":"ann"}"#;
    let limited = |limit| rule("a", &format!("key = 'body.email'\nlimit = {limit}"));
    let rig = store.rig(&limited("'9/min'"));
    let service = rig.0.layer().layer(service_fn(ok));
    let status = async |body| service.clone().oneshot(post(body)).await.unwrap().status();
    run(async {
        let (send, body) = oneshot::channel::<&'static str>();
        let mut slow = pin!(status(Body::from_stream(stream::once(body))));
        assert!(slow.as_mut().now_or_never().is_none());

        rig.reload(&limited("['9/min', '2/h']"));
        assert_eq!(status(ANN.into()).await, 200);
        assert_eq!(status(ANN.into()).await, 200);
        rig.wait(60_000);
        send.send(ANN).unwrap();
        let slow = slow.await;
        assert_eq!(status(ANN.into()).await, 429, "the hour's count was lost");
        assert_eq!(slow, 429);
    });
}

on_every_store!(
    a_service_that_fails_gives_the_charge_back,
    a_body_that_arrives_after_a_reload_is_judged_by_the_new_policy,
);
