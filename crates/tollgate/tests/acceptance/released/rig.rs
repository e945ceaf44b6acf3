//! The current binary, started on a copy of what the released one stored.

use std::{
    fs,
    net::TcpListener,
    ops::Deref,
    path::{Path, PathBuf},
};

use redis_servers::{Program, Server};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{
    client::{Call, call},
    eventually,
    gateway::Launch,
    origin::Origin,
    site::Site,
};

pub struct Upgraded {
    site: Site,
    pub webhook: Origin,
    fixture: PathBuf,
    /// It never answers, so each email stays in the state that it was stored in.
    _mail_server: TcpListener,
    _redis: Option<(Server, TempDir)>,
}

fn released(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(name)
}

impl Upgraded {
    pub fn from_state_folder() -> Self {
        Self::start(released("state"), None, |launch| {
            let folder = launch.path("tollgate-state");
            fs::create_dir(&folder).unwrap();
            for name in ["counters", "events.sqlite", "watches"] {
                fs::copy(released("state").join(name), folder.join(name)).unwrap();
            }
            launch
        })
    }

    /// Its state folder is new, so all that it knows comes from Redis.
    pub fn from_redis_dump() -> Self {
        let folder = TempDir::new().unwrap();
        fs::copy(released("redis/dump.rdb"), folder.path().join("dump.rdb")).unwrap();
        let server = Server::with(Program::Redis, &format!("dir {:?}", folder.path()));
        let url = server.url();
        let upgraded = Self::start(released("redis"), Some((server, folder)), |launch| {
            launch.variable("TOLLGATE_STORE", &url)
        });
        let stored = upgraded.listed_at_release("audit").len();
        eventually("the events to arrive", || {
            (upgraded.list("audit").len() >= stored).then_some(())
        });
        upgraded
    }

    fn start(
        fixture: PathBuf,
        redis: Option<(Server, TempDir)>,
        prepare: impl FnOnce(Launch) -> Launch,
    ) -> Self {
        let (webhook, mail_server) = (Origin::start(), TcpListener::bind("127.0.0.1:0").unwrap());
        let site = Site::with(&fs::read_to_string(released("tollgate.toml")).unwrap(), |launch| {
            prepare(launch)
                .arguments(&["--workers", "1"])
                .variable("SMTP", &format!("smtp://{}", mail_server.local_addr().unwrap()))
                .variable("WEBHOOK", &webhook.url())
        });
        Self { site, webhook, fixture, _mail_server: mail_server, _redis: redis }
    }

    /// The items of one of the admin API's lists.
    pub fn list(&self, name: &str) -> Vec<Value> {
        let field = if name == "audit" { "events" } else { name };
        serde_json::from_value(self.api(&format!("GET /v1/{name}")).json()[field].take()).unwrap()
    }

    /// The same, as the released binary gave them.
    pub fn listed_at_release(&self, name: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.fixture.join("lists.jsonl")).unwrap();
        let lines = text.lines().map(|line| serde_json::from_str::<(String, Value)>(line).unwrap());
        lines.filter_map(|(list, item)| (list == name).then_some(item)).collect()
    }
}

impl Deref for Upgraded {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

pub fn by(user: &str, line: &str) -> Call {
    call(line).from("192.0.2.1").header("X-User", user)
}
