//! Instances on one store, and traffic to keep them busy.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use redis_servers::wait_until;
use serde_json::Value;

use crate::support::{
    client::{Call, Wire, call},
    site::{Site, behind_proxy},
};

/// Long enough that a busy machine is not taken for an outage.
pub const PATIENT: &str = "store.timeout = '10s'";
/// For tests that sit through the timeout.
pub const HASTY: &str = "store.timeout = '1s'";

const RULES: &str = "
[[rule]]
name = 'load'
match = '/load'
limit = '1000000/h'

[[rule]]
name = 'ten'
match = '/ten'
limit = '10/h'
";

/// `settings` may end with rules of its own.
pub fn policy(url: &str, settings: &str) -> String {
    behind_proxy(&format!("store.url = '{url}'\n{settings}\n{RULES}"))
}

pub fn with_workers(workers: usize, policy: &str) -> Site {
    Site::with(policy, |launch| launch.arguments(&["--workers", &workers.to_string()]))
}

pub fn instance(url: &str, settings: &str) -> Site {
    with_workers(1, &policy(url, settings))
}

/// A request under the limit of 10 an hour.
pub fn ten(client: u8) -> Call {
    call("GET /ten").from(&format!("203.0.113.{client}"))
}

fn load() -> Call {
    call("GET /load").from("198.51.100.1")
}

pub const LOAD_KEY: &str = "rl:load:198.51.100.1";

impl Site {
    /// How many of a client's `count` requests pass the limit of 10.
    #[track_caller]
    pub fn spend(&self, client: u8, count: usize) -> usize {
        self.admitted(&[ten(client)], count)
    }

    pub fn readiness(&self) -> Value {
        let answer = call("GET /readyz").send(self.admin);
        assert_eq!(answer.status, 200);
        answer.json()
    }

    pub fn decided_by(&self, way: &str) -> u64 {
        self.metric("tollgate_store_decisions_total", &[&format!("by=\"{way}\"")])
    }

    /// Returns the reason that `/readyz` gives.
    #[track_caller]
    pub fn await_outage(&self) -> String {
        wait_until("the store is missed", || self.readiness()["status"] == "degraded");
        self.readiness()["reason"].as_str().unwrap_or_default().to_owned()
    }

    /// Waits until the store has been told all that happened without it.
    #[track_caller]
    pub fn await_recovery(&self) {
        wait_until("the store is back", || self.readiness()["store"] == "up");
        wait_until("nothing is unreported", || self.metric("tollgate_store_unreported", &[]) == 0);
        // The last report may be on its way, but not after a later request is answered.
        assert_eq!(self.send(&call("GET /load").from("198.51.100.2")).status, 200);
    }
}

/// One client far under its limit, on a few connections. Each of its requests must pass.
pub struct Load {
    passed: Arc<AtomicU64>,
    is_over: Arc<AtomicBool>,
    connections: Vec<JoinHandle<()>>,
}

impl Load {
    pub fn on(site: &Site) -> Self {
        let (passed, is_over) = (Arc::<AtomicU64>::default(), Arc::<AtomicBool>::default());
        let connect = |_| {
            let (mut wire, passed, is_over) =
                (Wire::connect(site.address), passed.clone(), is_over.clone());
            thread::spawn(move || {
                while !is_over.load(Relaxed) {
                    assert_eq!(wire.send(&load()).status, 200);
                    passed.fetch_add(1, Relaxed);
                    thread::sleep(Duration::from_millis(5));
                }
            })
        };
        let load = Self { connections: (0..3).map(connect).collect(), passed, is_over };
        load.await_more();
        load
    }

    #[track_caller]
    pub fn await_more(&self) {
        let goal = self.passed.load(Relaxed) + 20;
        wait_until("more requests have passed", || {
            assert!(!self.connections.iter().any(JoinHandle::is_finished), "a request failed");
            self.passed.load(Relaxed) >= goal
        });
    }

    /// Returns how many requests passed.
    pub fn stop(mut self) -> u64 {
        self.await_more();
        self.is_over.store(true, Relaxed);
        self.connections.drain(..).for_each(|connection| connection.join().unwrap());
        self.passed.load(Relaxed)
    }

    /// Stops, and asserts that `witness` finds each request counted once.
    #[track_caller]
    pub fn assert_counted_once(self, witness: &Site) {
        let passed = self.stop();
        let (limit, left) = witness.send(&load()).quota();
        assert_eq!(limit - left - 1, passed);
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.is_over.store(true, Relaxed);
    }
}
