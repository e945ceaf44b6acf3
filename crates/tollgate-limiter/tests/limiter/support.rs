use std::{
    net::{IpAddr, Ipv4Addr},
    pin::pin,
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::Duration,
};

use tollgate_core::{config::StoreUrl, time::Millis};
use tollgate_limiter::{Clock, Limiter, Peer, Policy, Request, Standing, TableUsage, Verdict};

use crate::stores::shared;

pub const START: Millis = 1_800_000_000_000;

pub fn policy(text: &str) -> Policy {
    Policy::parse("test.toml", text, &()).unwrap_or_else(|why| panic!("{why:#}"))
}

/// A `[[rule]]` that matches `/NAME`.
pub fn rule(name: &str, settings: &str) -> String {
    format!("[[rule]]\nname = '{name}'\nmatch = '/{name}'\n{settings}\n")
}

pub fn address(client: u32) -> IpAddr {
    Ipv4Addr::from_bits(0x0a00_0000 + client).into()
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    let (mut work, waker) = (pin!(work), Waker::from(Arc::new(Unpark(thread::current()))));
    loop {
        match work.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(done) => return done,
            Poll::Pending => thread::park(),
        }
    }
}

pub async fn decide(
    limiter: &Limiter,
    request: http::request::Builder,
    body: &[u8],
    client: u32,
) -> Verdict {
    let (head, ()) = request.body(()).unwrap().into_parts();
    let request = Request { body, ..Request::new(&head, Peer::Ip(address(client))) };
    Verdict::clone(&limiter.decide(&request).await.unwrap())
}

/// A limiter whose clients are numbers.
pub struct Rig(pub Limiter);

impl Rig {
    pub fn new(text: &str) -> Self {
        Self::on_clock(text, Clock::virtual_at(START))
    }

    pub fn on_clock(text: &str, clock: Clock) -> Self {
        let limiter = Limiter::builder(policy(text)).clock(clock).build().unwrap();
        block_on(limiter.started());
        assert_eq!(limiter.store_status().and_then(|status| status.problem), None);
        Self(limiter)
    }

    pub fn wait(&self, time: Millis) {
        self.0.clock().advance(Duration::from_millis(time));
    }

    pub fn reload(&self, text: &str) {
        let engine = self.0.engine();
        let store = &engine.policy().store();
        let settings = match &store.url {
            StoreUrl::Memory => String::new(),
            url => shared(&url.to_string(), store.prefix.get_ref()),
        };
        self.0.reload(policy(&(settings + text))).unwrap();
    }

    pub fn check(&self, rule: &str, client: u32) -> Standing {
        block_on(self.0.rule(rule).unwrap().check(address(client)))
    }

    /// How many of `attempts` pass.
    pub fn admitted(&self, rule: &str, client: u32, attempts: usize) -> usize {
        (0..attempts).filter(|_| !self.check(rule, client).refused).count()
    }

    pub fn get(&self, target: &str, client: u32) -> Verdict {
        self.send(http::Request::get(target), b"", client)
    }

    pub fn send(&self, request: http::request::Builder, body: &[u8], client: u32) -> Verdict {
        block_on(decide(&self.0, request, body, client))
    }

    pub fn usage(&self, rule: &str) -> TableUsage {
        let engine = self.0.engine();
        engine.table_usage(engine.policy().rules().iter().position(|own| own.name == rule).unwrap())
    }
}
