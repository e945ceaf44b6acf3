//! Credentials that only the origin can verify.

use http::{HeaderMap, Method, StatusCode};
use tollgate_core::time::MINUTE;
use tollgate_limiter::{Peer, Request};

use crate::{
    stores::{Store, on_every_store},
    support::{Rig, block_on},
};

const POLICY: &str = "
    [api]
    framework = 'wordpress'
    [auth.vouch]
    remember = '5min'
    allowance = '3/h'
    [[rule]]
    name = 'members'
    when = 'authenticated'
    key = 'user'
    limit = '4/h'
    [[rule]]
    name = 'strangers'
    limit = '2/h'";

const ANN: &[(&str, &str)] = &[("x-tollgate-user", "ann")];
const NOBODY: &[(&str, &str)] = &[("x-tollgate-user", "-")];

#[derive(Debug, PartialEq)]
enum Fate {
    /// Before the origin was asked.
    Refused,
    Withheld,
    /// With what is left of the quota.
    Member(u32),
    Stranger(u32),
}

use Fate::*;

/// One request from the office, to an origin that answers with these headers.
fn send(rig: &Rig, method: Method, cookie: &str, answer: &[(&'static str, &str)]) -> Fate {
    let request =
        http::Request::builder().method(method).uri("/wp-json/a").header("cookie", cookie);
    let (head, ()) = request.body(()).unwrap().into_parts();
    let request = Request::new(&head, Peer::Ip([192, 0, 2, 1].into()));
    let mut decision = block_on(rig.0.decide(&request)).unwrap();
    if decision.is_refused() {
        return Refused;
    }
    let mut briefing = HeaderMap::new();
    decision.prepare_request(&mut briefing);
    let is_stopped = briefing.contains_key("x-tollgate-expects") && answer == NOBODY
        || briefing
            .get("x-tollgate-spent")
            .is_some_and(|users| answer == [("x-tollgate-user", users.to_str().unwrap())]);
    let status = if is_stopped { StatusCode::TOO_MANY_REQUESTS } else { StatusCode::OK };
    let headers =
        answer.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
    block_on(decision.settle(status, &headers.collect()));
    let (_, standing) = decision.named().unwrap();
    match decision.matched().user {
        _ if decision.is_refused() => Withheld,
        Some(_) => Member(standing.remaining),
        None => Stranger(standing.remaining),
    }
}

fn cookie(login: u32) -> String {
    format!("theme=dark; wordpress_logged_in_0={login}")
}

fn read(rig: &Rig, login: u32, answer: &[(&'static str, &str)]) -> Fate {
    send(rig, Method::GET, &cookie(login), answer)
}

fn anonymous(rig: &Rig) -> Fate {
    send(rig, Method::GET, "wordpress_test_cookie=1", NOBODY)
}

fn spend_the_office(rig: &Rig) {
    assert_eq!([(); 3].map(|()| anonymous(rig)), [Stranger(1), Stranger(0), Refused]);
}

fn the_charge_moves_to_the_user(store: Store) {
    let rig = store.rig(POLICY);
    assert_eq!(read(&rig, 1, ANN), Member(3));
    spend_the_office(&rig);
    assert_eq!(read(&rig, 1, ANN), Member(2));
}

fn logging_in_again_buys_no_reads(store: Store) {
    let rig = store.rig(POLICY);
    let fates: Vec<_> = (0..10).map(|login| read(&rig, login, ANN)).collect();
    assert_eq!(fates[..4], [Member(3), Member(2), Member(1), Member(0)]);
    assert_eq!(fates[4..], [Withheld, Withheld, Withheld, Withheld, Withheld, Refused]);
}

fn colleagues_do_not_use_up_the_allowance(store: Store) {
    let rig = store.rig(POLICY);
    spend_the_office(&rig);
    for login in 0..10 {
        assert_eq!(read(&rig, login, &[("x-tollgate-user", &login.to_string())]), Member(3));
    }
    assert_eq!(anonymous(&rig), Refused);
}

fn forged_cookies_gain_nothing_by_the_allowance(store: Store) {
    let rig = store.rig(POLICY);
    spend_the_office(&rig);
    let write = |login| send(&rig, Method::POST, &cookie(login), NOBODY);
    assert_eq!([1, 1, 1].map(write), [Withheld, Refused, Refused]);
    assert_eq!([2, 3, 4].map(|login| read(&rig, login, &[])), [Withheld, Withheld, Refused]);
}

on_every_store!(
    the_charge_moves_to_the_user,
    logging_in_again_buys_no_reads,
    colleagues_do_not_use_up_the_allowance,
    forged_cookies_gain_nothing_by_the_allowance,
);

#[test]
fn a_cached_or_unclear_response_vouches_for_nobody() {
    let long = "a".repeat(257);
    for answer in [
        &[ANN[0], ("age", "5")][..],
        &[ANN[0], ("cache-control", "max-age=60, Public")],
        &[ANN[0], ("cache-control", "s-maxage=60")],
        &[ANN[0], ("x-tollgate-user", "bob")],
        &[("x-tollgate-user", "")],
        &[("x-tollgate-user", &long)],
    ] {
        let rig = Rig::new(POLICY);
        assert_eq!([answer, &[]].map(|answer| read(&rig, 1, answer)), [Stranger(1), Stranger(0)]);
    }
}

#[test]
fn the_origins_word_expires_unless_it_is_repeated() {
    let rig = Rig::new(POLICY);
    read(&rig, 1, ANN);
    rig.wait(4 * MINUTE);
    read(&rig, 1, ANN);
    rig.wait(5 * MINUTE - 1);
    assert_eq!(read(&rig, 1, &[]), Member(1));
    rig.wait(1);
    assert_eq!(read(&rig, 1, &[]), Stranger(1));
}

#[test]
fn a_credential_that_the_origin_disowns_is_forgotten() {
    let rig = Rig::new(POLICY);
    let fates = [ANN, NOBODY, NOBODY].map(|answer| read(&rig, 1, answer));
    assert_eq!(fates, [Member(3), Member(2), Stranger(1)]);
}

#[test]
fn every_cookie_that_logs_in_to_wordpress_is_a_credential() {
    for name in ["wordpress_0", "wordpress_sec_0", "wordpress.logged in[0"] {
        assert_eq!(send(&Rig::new(POLICY), Method::GET, &format!("{name}=1"), ANN), Member(3));
    }
}

#[test]
fn logging_in_again_buys_no_writes() {
    let rig = Rig::new(POLICY);
    let write = |login| send(&rig, Method::POST, &cookie(login), ANN);
    assert_eq!([0, 1, 2, 3, 4].map(write), [Member(3), Member(2), Member(1), Member(0), Withheld]);
    assert_eq!(send(&rig, Method::POST, &cookie(5), &[("x-tollgate-user", "bob")]), Member(3));
    rig.wait(60 * MINUTE);
    assert_eq!(write(6), Member(3));
}

#[test]
fn nor_does_it_under_a_key_of_several_parts() {
    let rig = Rig::new(&POLICY.replace("key = 'user'", "key = ['user', 'ip']"));
    let fates = [0, 1, 2, 3, 4].map(|login| send(&rig, Method::POST, &cookie(login), ANN));
    assert_eq!(fates[3..], [Member(0), Withheld]);
}
