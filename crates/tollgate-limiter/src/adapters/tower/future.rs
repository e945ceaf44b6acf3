//! The layer's future, which allocates only when a decision has to wait.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_util::future::BoxFuture;
use http::Response;
use pin_project_lite::pin_project;

use super::{ResponseBody, exchange::Exchange};

type Served<B, E> = Result<Response<ResponseBody<B>>, E>;

pin_project! {
    /// The future of a [`LimitService`](super::LimitService).
    pub struct ResponseFuture<F, B, E> {
        #[pin]
        stage: Stage<F, B, E>,
    }
}

pin_project! {
    #[project = Staged]
    enum Stage<F, B, E> {
        Answered { response: Option<Response<ResponseBody<B>>> },
        Serving { #[pin] served: F, exchange: Exchange },
        Waiting { all: BoxFuture<'static, Served<B, E>> },
    }
}

impl<F, B, E> ResponseFuture<F, B, E> {
    pub(super) fn answered(response: Response<ResponseBody<B>>) -> Self {
        Self { stage: Stage::Answered { response: Some(response) } }
    }

    #[inline]
    pub(super) fn serving(served: F, exchange: Exchange) -> Self {
        Self { stage: Stage::Serving { served, exchange } }
    }

    pub(super) fn waiting(all: impl Future<Output = Served<B, E>> + Send + 'static) -> Self {
        Self { stage: Stage::Waiting { all: Box::pin(all) } }
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E> Future for ResponseFuture<F, B, E> {
    type Output = Served<B, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context) -> Poll<Self::Output> {
        const SPENT: &str = "a future is not polled after it has ended";
        match self.project().stage.project() {
            Staged::Answered { response } => Poll::Ready(Ok(response.take().expect(SPENT))),
            Staged::Serving { served, exchange } => {
                let response = ready!(served.poll(cx))?;
                Poll::Ready(Ok(exchange.pass_back(response)))
            }
            Staged::Waiting { all } => all.as_mut().poll(cx),
        }
    }
}
