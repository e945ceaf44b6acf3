//! A gateway that mirrors to a stand-in, and ways to get bans into it.

use std::{
    collections::BTreeSet,
    thread::sleep,
    time::{Duration, Instant},
};

use tollgate_core::time::{HOUR, Period};
use tollgate_limiter::{Attribution, Limiter, Policy};

use crate::support::{
    client::call,
    cloudflare::{StandIn, TOKEN},
    eventually,
    gateway::Launch,
    site::{Site, behind_proxy, limit_all},
};

pub const OWN: &str = "Managed by Tollgate";
pub const TESTER: Attribution = Attribution { by: "a tester", reason: "a private reason" };

/// `top` has dotted keys, and `mirror` more keys for `[ban.cloudflare]`.
pub fn policy(api: &StandIn, top: &str, mirror: &str) -> String {
    behind_proxy(&format!(
        "{top}
        ban.after = '2/min'
        ban.cloudflare.api_url = '{}'
        ban.cloudflare.account_id = 'account'
        ban.cloudflare.list_id = 'list'
        ban.cloudflare.token = '{TOKEN}'
        ban.cloudflare.interval = '50ms'
        {}
        [[rule]]
        name = 'all'
        limit = '1/h'",
        api.url(),
        mirror.lines().map(|line| format!("ban.cloudflare.{line}\n")).collect::<String>()
    ))
}

/// The state folder of a gateway that is not running.
pub fn open_state(launch: &Launch) -> Limiter {
    let policy = Policy::parse("inline", &limit_all("1/h"), &()).unwrap();
    Limiter::builder(policy)
        .taking_on(tollgate_limiter::Duty::ALL)
        .state_dir(launch.path("tollgate-state"))
        .build()
        .unwrap()
}

/// Starts with these bans, each newer than the one before. Networks in one text share a time.
pub fn start_with_bans(policy: &str, bans: &[&str]) -> Site {
    Site::with(policy, |launch| {
        let limiter = open_state(&launch);
        for text in bans {
            let networks: Vec<_> = text.split(' ').map(|text| text.parse().unwrap()).collect();
            limiter.ban_list().add(&networks, Some(Period(HOUR)), TESTER).unwrap();
            sleep(Duration::from_millis(5));
        }
        launch
    })
}

impl Site {
    pub fn earn_ban(&self, client: &str) {
        eventually("a ban", || {
            (self.send(&call("GET /").from(client)).status == 403).then_some(())
        });
    }

    /// Waits until `/readyz` says this of the mirror.
    #[track_caller]
    pub fn await_mirror(&self, text: &str) {
        eventually(text, || {
            let report = call("GET /readyz").send(self.admin).json();
            let said = report["ban_layers"]["cloudflare"].as_str()?;
            (if text == "ok" { said == text } else { said.contains(text) }).then_some(())
        });
    }
}

impl StandIn {
    pub fn own_entries(&self) -> BTreeSet<String> {
        let account = self.account();
        let own = account.items.values().filter(|(_, comment)| comment == OWN);
        own.map(|(ip, _)| ip.clone()).collect()
    }

    #[track_caller]
    pub fn await_entries(&self, entries: &[&str]) {
        let expected: BTreeSet<_> = entries.iter().map(ToString::to_string).collect();
        eventually(&format!("{entries:?}"), || (self.own_entries() == expected).then_some(()));
        let overlapping_writes = self.account().overlapping_writes;
        assert_eq!(overlapping_writes, 0);
    }

    /// When the calls came whose method and path hold `text`.
    pub fn calls(&self, text: &str) -> Vec<Instant> {
        let account = self.account();
        account.calls.iter().filter(|(_, line)| line.contains(text)).map(|(at, _)| *at).collect()
    }
}
