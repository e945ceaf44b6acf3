use tollgate_core::time::{DAY, HOUR, MINUTE};
use tollgate_limiter::{ChangeError, EventKind};

use super::{ANN, network};
use crate::support::{Rig, rule};

fn rig(settings: &str) -> Rig {
    Rig::new(&format!("{settings}\n{}", rule("a", "limit = '5/min'")))
}

#[test]
fn of_overlapping_bans_the_longest_holds() {
    let rig = rig("");
    rig.ban("10.0.0.0/24", HOUR);
    rig.ban("10.0.0.1/32", MINUTE);
    rig.ban("10.0.0.2/32", DAY);
    rig.ban("10.0.0.2/32", MINUTE);
    assert_eq!([1, 2, 256].map(|client| rig.ban_left(client)), [Some(HOUR), Some(DAY), None]);
    rig.lift("10.0.0.0/24");
    assert_eq!([1, 2, 3].map(|client| rig.ban_left(client)), [Some(MINUTE), Some(DAY), None]);
}

#[test]
fn a_banned_request_spends_nothing() {
    let rig = rig("");
    rig.ban("10.0.0.1/32", MINUTE);
    assert!((0..10).all(|_| rig.get("/a", 1).is_refused()));
    rig.lift("10.0.0.1/32");
    assert_eq!(rig.admitted("a", 1, 10), 5);
}

#[test]
fn protected_addresses_are_spared_by_a_wider_ban_and_cannot_be_banned_themselves() {
    let rig = rig("[clients]\nallow = '10.0.0.1'\ntrusted_proxies = '10.0.0.2'");
    rig.ban("10.0.0.0/8", HOUR);
    assert_eq!([1, 2, 3].map(|client| rig.ban_left(client)), [None, None, Some(HOUR)]);
    for protected in
        ["10.0.0.1/32", "10.0.0.2/32", "127.0.0.0/16", "104.16.0.0/16", "2606:4700::/56"]
    {
        let result =
            rig.0.ban_list().add(&[network("192.0.2.0/24"), network(protected)], None, ANN);
        assert!(
            matches!(result, Err(ChangeError::Protected(named)) if named == network(protected))
        );
    }
    assert_eq!(rig.0.ban_list().count(), 1, "a list is banned whole or not at all");
}

#[test]
fn bans_are_kept_but_not_enforced_in_shadow_mode() {
    let rig = rig("mode = 'shadow'");
    rig.ban("10.0.0.1/32", HOUR);
    assert_eq!(rig.ban_left(1), None);
    rig.reload(&rule("a", "limit = '5/min'"));
    assert_eq!(rig.ban_left(1), Some(HOUR));
}

#[test]
fn pages_list_each_ban_in_force_once() {
    let rig = rig("");
    let many: Vec<_> =
        (0..3000u32).map(|n| network(&format!("11.0.{}.{}/32", n / 256, n % 256))).collect();
    rig.0.ban_list().add(&many[..2500], Some("1min".parse().unwrap()), ANN).unwrap();
    rig.0.ban_list().add(&many[2400..], None, ANN).unwrap();
    rig.wait(MINUTE);
    let mut listed = Vec::new();
    while let page @ [_, ..] = &rig.0.bans(listed.last().copied(), 250)[..] {
        listed.extend(page.iter().map(|ban| ban.network));
    }
    assert_eq!(listed, many[2400..]);
    rig.0.sweep();
    assert_eq!(rig.0.ban_list().count(), 600);
}

#[test]
fn the_audit_trail_says_who_did_what_for_ninety_days() {
    let rig = rig("");
    rig.ban("10.0.0.1/32", HOUR);
    rig.wait(MINUTE);
    rig.ban("10.0.0.2/32", HOUR);
    rig.wait(MINUTE);
    rig.lift("10.0.0.1/32");
    assert!(matches!(
        rig.0.ban_list().lift(network("10.0.0.1/32"), ANN),
        Err(ChangeError::NotBanned(_))
    ));

    rig.wait(90 * DAY);
    rig.0.sweep();
    let [lift, ban] = &rig.0.audit(Some("10.0.0.1"), None, 10).unwrap()[..] else {
        panic!("two events")
    };
    assert!(matches!((&lift.kind, &ban.kind), (EventKind::Lift { .. }, EventKind::Ban { .. })));
    assert_eq!(
        (lift.by.as_str(), lift.reason.as_str(), lift.at - ban.at),
        ("ann", "scraping", 2 * MINUTE)
    );
    assert_eq!(rig.0.audit(None, Some(&lift.id), 1).unwrap()[0].subject(), "10.0.0.2");
    rig.wait(DAY);
    rig.0.sweep();
    assert_eq!(rig.0.audit(None, None, 10).unwrap(), []);
}
