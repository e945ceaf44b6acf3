//! The Diamond example against generated traffic. `SIMULATION_SEEDS=100..140` runs other seeds.

use std::collections::HashMap;

use jsonwebtoken::{EncodingKey, Header};
use serde_json::json;
use tollgate_core::time::{DAY, SECOND};

use super::population::{Account, population};
use crate::support::{Rig, START};

const DIAMOND: &str = include_str!("../../../../../examples/diamond.toml");
const SECRET: &str = "a-secret-for-tests-only-of-32-bytes";

fn credential(account: &Account, login: u32) -> (&'static str, String) {
    if account.uses_cookie {
        return ("cookie", format!("wordpress_logged_in_a={}|{login}", account.name));
    }
    let expiry = (START + 30 * DAY) / SECOND + u64::from(login);
    let claims = json!({ "exp": expiry, "data": { "user": { "id": account.name } } });
    let key = EncodingKey::from_secret(SECRET.as_bytes()).unwrap();
    let token = jsonwebtoken::encode(&Header::default(), &claims, &key).unwrap();
    ("authorization", format!("Bearer {token}"))
}

fn play(accounts: &[Account]) -> Rig {
    let rig = Rig::new(&DIAMOND.replace("${JWT_AUTH_SECRET_KEY}", SECRET));
    let mut calls = Vec::new();
    for account in accounts {
        account.declared_peak.into_iter().for_each(|peak| rig.declare(&account.name, peak));
        calls.extend(account.calls.iter().map(|call| (account, call)));
    }
    calls.sort_by_key(|(_, call)| call.at);
    let mut credentials = HashMap::new();
    for (account, call) in calls {
        rig.wait(START + call.at - rig.0.clock().now());
        let session = credentials.entry((&account.name, call.login));
        let (header, value) = session.or_insert_with(|| credential(account, call.login));
        let request = http::Request::builder().method(call.method).uri(&call.target);
        let has_passed = rig.visit(&account.name, request.header(*header, &*value));
        assert!(has_passed, "{} must stay under the limits", account.name);
        rig.0.run_watches();
    }
    rig
}

#[test]
fn every_abuser_gets_a_case_and_no_ordinary_account_does() {
    let seeds = std::env::var("SIMULATION_SEEDS").unwrap_or_else(|_| "0..2".to_owned());
    let (first, end) = seeds.split_once("..").expect("a range, such as 0..2");
    let (mut requests, mut abusers, mut ordinary, mut errors) = (0, 0, 0, Vec::new());
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let accounts = population(seed);
        let rig = play(&accounts);
        for account in accounts {
            let cases = rig.0.cases().list(usize::MAX, |case| case.account == account.name);
            let found = cases.iter().filter(|case| Some(&*case.watch) == account.abuse);
            let is_right = match account.abuse {
                Some(_) => found.filter(|case| !case.evidence.samples.is_empty()).count() == 1,
                None => cases.is_empty(),
            };
            errors.extend((!is_right).then(|| format!("seed {seed}, {}: {cases:?}", account.name)));
            *if account.abuse.is_some() { &mut abusers } else { &mut ordinary } += 1;
            requests += account.calls.len();
        }
    }
    println!("{requests} requests, {abusers} abusers, {ordinary} ordinary accounts");
    assert!(abusers > 0 && errors.is_empty(), "{errors:#?}");
}
