//! Checks of one rule, with no request.

use std::time::Duration;

use tollgate_core::time::{HOUR, SECOND};
use tollgate_limiter::{Attribution, RuleError, RuleHandle};

use crate::{
    stores::{Store, on_every_store},
    support::{Rig, address, rule},
};

const WHO: Attribution = Attribution { by: "test", reason: "test" };

fn a_cost_is_all_or_nothing_and_a_look_is_free(store: Store) {
    let rig = store.rig(&rule("a", "limit = '10/min'"));
    let jobs = rig.0.rule("a").unwrap();
    assert_eq!(jobs.spend("ann", 7).blocking().remaining, 3);
    rig.wait(1500);
    assert_eq!(jobs.spend("ann", 4).blocking().wait(), Some(Duration::from_millis(58_500)));
    for cost in [11, u32::MAX] {
        let unpayable = jobs.spend("ann", cost).blocking();
        assert_eq!((unpayable.refused, unpayable.wait()), (true, None));
    }
    assert_eq!(jobs.spend("ann", 0).blocking().remaining, 3);
    assert_eq!([(); 2].map(|()| jobs.look("ann").blocking().remaining), [2, 2]);
    assert!(!jobs.spend("ann", 3).blocking().refused);
    assert_eq!(jobs.look("ann").blocking(), jobs.check("ann").blocking());
    assert!(jobs.look("ann").blocking().refused && !jobs.look("bob").blocking().refused);
}

fn a_look_restarts_no_lockout(store: Store) {
    let rig = store.rig(&rule("a", "limit = '1/min'\nalgorithm = 'lockout'"));
    let logins = rig.0.rule("a").unwrap();
    assert!(!logins.check("ann").blocking().refused);
    rig.wait(59 * SECOND);
    assert!(logins.look("ann").blocking().refused);
    rig.wait(SECOND);
    assert!(!logins.check("ann").blocking().refused);
}

on_every_store!(a_cost_is_all_or_nothing_and_a_look_is_free, a_look_restarts_no_lockout);

#[test]
fn a_suspended_account_is_refused_and_not_charged() {
    let rig = Rig::new(&rule("a", "limit = '5/min'"));
    let jobs = rig.0.rule("a").unwrap();
    rig.0.accounts().suspend("ann", WHO).unwrap();
    let standing = jobs.check("ann").blocking();
    assert_eq!((standing.refused, standing.limit, standing.wait()), (true, 0, None));
    rig.0.accounts().reinstate("ann", WHO).unwrap();
    assert_eq!(jobs.check("ann").blocking().remaining, 4);
}

#[test]
fn refusals_earn_a_ban_and_looks_do_not() {
    let ban = "ban.after = '2/h'\nban.duration = '1h'\n".to_owned();
    let rig = Rig::new(&(ban + &rule("a", "limit = '1/min'") + &rule("b", "limit = '9/min'")));
    assert_eq!(rig.admitted("a", 1, 3), 1);
    assert!(rig.0.rule("a").unwrap().look(address(1)).blocking().refused);
    assert!(!rig.check("b", 1).refused);
    assert!(rig.check("a", 1).refused);
    assert_eq!(rig.check("b", 1).wait(), Some(Duration::from_millis(HOUR)));
    rig.wait(HOUR);
    assert!(!rig.check("b", 1).refused);
}

#[test]
fn a_rule_that_would_be_enforced_in_part_is_an_error() {
    for setting in ["concurrency = 1", "distinct = 'query.id'", "key = 'global'"] {
        let rig = Rig::new(&rule("a", &format!("limit = '5/min'\n{setting}")));
        let why = rig.0.rule("a").err().unwrap().to_string();
        assert!(why.contains(setting.split(' ').next().unwrap()), "{why}");
        assert_eq!(rig.0.rule("b").err(), Some(RuleError::Unknown("b".into())));
    }
}

#[test]
fn rates_alone_make_a_limiter() {
    let jobs = RuleHandle::from_rates(["2 per hour", "20/10 days"]).unwrap();
    assert_eq!([(); 3].map(|()| jobs.check("ann").blocking().refused), [false, false, true]);
    let why = RuleHandle::from_rates(["5/min']\nmode = 'off"]).err().unwrap();
    assert!(why.to_string().starts_with("rates: "), "{why}");
    assert!(RuleHandle::from_rates([""; 0]).is_err());
}
