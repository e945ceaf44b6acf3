//! Tiers that the origin changes for everyone.

use redis_servers::{Server, wait_until};
use tollgate_limiter::Attribution;

use crate::{
    stores::shared,
    support::{Rig, rule},
};

fn set(rig: &Rig, rate: Option<&str>) {
    let tiers = rate.map(|rate| ("a".to_owned(), rate.parse().unwrap()));
    rig.0
        .quotas()
        .set_site_tiers(tiers.into_iter().collect(), Attribution { by: "site", reason: "" })
        .unwrap();
}

fn limit(rig: &Rig) -> u32 {
    rig.0.engine().policy().rules()[0].limits[0].amount
}

#[test]
fn a_change_applies_to_the_count_so_far_and_a_repeat_records_nothing() {
    let rig = Rig::new(&rule("a", "limit = '3/h'"));
    assert_eq!(rig.admitted("a", 1, 10), 3);
    [Some("3/h"), Some("5/h"), Some("5/h")].into_iter().for_each(|rate| set(&rig, rate));
    assert_eq!(rig.admitted("a", 1, 10), 2);
    assert_eq!(rig.0.audit(None, None, 10).unwrap().len(), 1);
    rig.reload(&rule("a", "limit = '4/h'"));
    assert_eq!(limit(&rig), 5);
    set(&rig, None);
    assert_eq!(limit(&rig), 4);
}

#[test]
fn every_instance_follows_a_change_and_its_removal() {
    let server = Server::start();
    let text = shared(&server.url(), "rl") + &rule("a", "limit = '3/h'");
    let (first, second) = (Rig::new(&text), Rig::new(&text));
    set(&first, Some("5/h"));
    let newcomer = Rig::new(&text);
    wait_until("the others follow", || [&second, &newcomer].map(limit) == [5, 5]);
    assert_eq!(second.admitted("a", 1, 3) + newcomer.admitted("a", 1, 3), 5);
    set(&second, None);
    wait_until("all go back", || [&first, &second, &newcomer].map(limit) == [3, 3, 3]);
}
