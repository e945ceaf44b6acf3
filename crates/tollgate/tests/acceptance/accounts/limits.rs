//! An account's own tiers.

use redis_servers::Server;
use tollgate_core::time::Period;
use tollgate_limiter::AccountUpdate;

use super::rig::{SOMEONE, account, by_user, kill, on_redis, with_history};
use crate::support::{eventually, site::Site};

fn await_own_limits(site: &Site, count: usize) {
    let own = || account(site, "ada")["limits"].as_array().unwrap().len();
    eventually("news of a limit", || (own() == count).then_some(()));
}

#[test]
fn an_own_limit_reaches_another_instance_and_outlives_a_kill_and_a_flush() {
    let server = Server::start();
    let (a, mut b) = (on_redis(&server, ""), on_redis(&server, ""));
    assert_eq!(b.admitted(&[by_user("ada")], 105), 100);
    a.printed(&["account", "set", "ada", "--limit", "read_hour=150/h", "--for", "30d"]);
    await_own_limits(&b, 1);
    assert_eq!(b.send(&by_user("ada")).quota(), (150, 49));
    assert_eq!(b.send(&by_user("bob")).quota(), (100, 99));

    drop(a);
    kill(&mut b);
    server.run("FLUSHALL");
    b.start_again();
    assert_eq!(b.send(&by_user("ada")).quota().0, 150);
    let newcomer = on_redis(&server, "");
    await_own_limits(&newcomer, 1);
    assert_eq!(newcomer.send(&by_user("ada")).quota().0, 150);

    newcomer.printed(&["account", "set", "ada", "--remove-limit", "read_hour"]);
    await_own_limits(&b, 0);
    assert_eq!(b.send(&by_user("ada")).quota().0, 100);
}

#[test]
fn an_own_limit_ends_at_its_time() {
    let site = with_history("", |limiter| {
        for (id, lasting) in [("ada", Some(Period(1000))), ("bob", None)] {
            let limits = vec![("read_hour".to_owned(), "150/h".parse().ok())];
            let update = AccountUpdate { limits, lasting, ..AccountUpdate::default() };
            limiter.accounts().update(id, update, SOMEONE).unwrap();
        }
    });
    assert_eq!(["ada", "bob"].map(|id| site.send(&by_user(id)).quota().0), [100, 150]);
    await_own_limits(&site, 0);
}
