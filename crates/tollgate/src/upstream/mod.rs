//! The side that faces the origin.

mod connect;
mod endpoint;
mod login;
mod origin_stream;
mod pool;
mod retry_copy;

use std::{
    pin::{Pin, pin},
    rc::Rc,
    time::Duration,
};

use http::{Request, Response, StatusCode};
use hyper::body::{Body, Incoming};
use tokio::time::{Instant, timeout, timeout_at};

pub use self::{
    endpoint::Endpoint,
    login::Owner,
    pool::{Pool, PooledConnection},
};
use self::{
    pool::{Reuse, UpstreamSender},
    retry_copy::RetryCopy,
};
use crate::{
    config::ProxySettings,
    net::{Fault, Upload, UploadProgress},
};

/// Sends a request, and gives the response with the HTTP/1 connection that it came on.
///
/// A pooled connection may turn out to be closed. The request then goes once more, on a new one,
/// if none of it was written or it `is_safe` and has no body.
pub async fn send(
    pool: &Rc<Pool>,
    settings: &ProxySettings,
    mut request: Request<Upload>,
    is_safe: bool,
    is_upgrade: bool,
    mut owner: Option<Box<Owner>>,
) -> Result<(Response<Incoming>, Option<PooledConnection>), Fault> {
    let use_http2 = settings.upstream_http2 && !is_upgrade;
    let limit = settings.response_timeout.duration();
    let progress = request.body().progress();
    let mut pooled = None;
    if let Some(known) = &owner {
        pooled = Box::pin(take_private(pool, known, use_http2, limit)).await;
        owner.take_if(|owner| pooled.is_none() && !owner.is_logging_in);
    }
    if owner.is_none() {
        pooled = pool.take(use_http2);
    }
    loop {
        let is_reused = pooled.is_some();
        let mut sender = match pooled.take() {
            Some(sender) => sender,
            None => Box::pin(connect::open(pool, settings, use_http2, owner.is_some())).await?,
        };
        let copy = (is_reused && is_safe && request.body().is_end_stream())
            .then(|| RetryCopy::of(&request));
        let sent = in_time(limit, progress.as_deref(), pin!(sender.send(request)))
            .await
            .ok_or(Fault::OriginTimeout("no response within proxy.response_timeout"))?;
        let mut failure = match sent {
            Ok(response) => {
                let reuse = reuse_after(&response, owner);
                return Ok((response, sender.into_pooled(pool, progress, reuse)));
            }
            Err(failure) => failure,
        };
        if let Some(fault) = progress.as_ref().and_then(|progress| progress.fault.take()) {
            return Err(fault);
        }
        if use_http2 && !failure.error().is_user() {
            match &owner {
                Some(owner) => pool.private.forget(owner),
                None => pool.set_http2(None),
            }
        }
        let copy = copy.filter(|_| !failure.error().is_parse());
        match failure.take_message().or_else(|| copy.map(RetryCopy::into_request)) {
            Some(again) if is_reused => request = again,
            _ => return Err(Fault::Origin(failure.into_error().into())),
        }
    }
}

async fn take_private(
    pool: &Pool,
    owner: &Owner,
    use_http2: bool,
    limit: Duration,
) -> Option<UpstreamSender> {
    let mut sender = pool.private.take(owner, use_http2)?;
    timeout(limit, sender.ready()).await.ok()?.then_some(sender)
}

fn reuse_after(response: &Response<Incoming>, owner: Option<Box<Owner>>) -> Reuse {
    match owner {
        // The origin may neither read the rest of the upload nor close.
        _ if response.status() == StatusCode::PAYLOAD_TOO_LARGE => Reuse::Never,
        None => Reuse::Shared,
        Some(owner) if owner.may_keep_after(response) => Reuse::Private(owner),
        Some(_) => Reuse::Never,
    }
}

/// `None` once the origin has taken `limit`. Time that the client spends uploading is not the origin's.
async fn in_time<T>(
    limit: Duration,
    progress: Option<&UploadProgress>,
    mut work: Pin<&mut impl Future<Output = T>>,
) -> Option<T> {
    let mut deadline = Instant::now() + limit;
    loop {
        if let Ok(done) = timeout_at(deadline, work.as_mut()).await {
            return Some(done);
        }
        let since = progress?.origins_turn.get().unwrap_or_else(Instant::now);
        deadline = Some(since + limit).filter(|later| *later > Instant::now())?;
    }
}
