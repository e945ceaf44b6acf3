//! Starting from a file, following it, and refusing what the library would not do.

use std::fs;

use redis_servers::wait_until;
use tollgate_limiter::{Builder, Duty, Limiter, StartError};

use crate::support::{Rig, policy, rule};

#[test]
fn work_that_nobody_would_do_is_refused_at_the_start_and_on_reload() {
    let plain = rule("a", "limit = '1/h'");
    let cloudflare = "ban.cloudflare = { account_id = 'a', list_id = 'b', token = 'c' }";
    let watch = "[[watch]]\nname = 'w'\nkind = 'volume'\nwebhook = 'http://127.0.0.1:1/'";
    for (duty, setting) in [
        (
            Duty::FetchKeys,
            "auth.jwt.jwks_url = 'http://127.0.0.1:1/keys'\nauth.jwt.audience = 'api'",
        ),
        (Duty::SendMail, "mail = { smtp = 'smtp://127.0.0.1:1', from = 'api@example.org' }"),
        (Duty::CallWebhooks, &format!("auth.vouch = {{}}\n{watch}")),
        (Duty::WriteBanLog, "ban.log = 'refusals.log'"),
        (Duty::UpdateNftables, "ban.nftables.ports = [80]"),
        (Duty::UpdateCloudflare, cloudflare),
    ] {
        let asking = || policy(&format!("{setting}\n{plain}"));
        let is_unmet = |why| matches!(why, Some(StartError::Unmet(unmet)) if unmet == duty);
        assert!(is_unmet(Limiter::builder(asking()).build().err()), "{duty}");
        assert!(is_unmet(Rig::new(&plain).0.reload(asking()).err()), "{duty}");
        Limiter::builder(asking()).taking_on(&[duty]).build().unwrap().reload(asking()).unwrap();
    }
}

#[test]
fn a_reload_onto_another_store_changes_nothing() {
    let rig = Rig::new(&rule("a", "limit = '1/h'"));
    let moved = format!("store.url = 'redis://127.0.0.1:1'\n{}", rule("a", "limit = '9/h'"));
    let why = rig.0.reload(policy(&moved)).unwrap_err();
    assert_eq!(why.to_string(), "the change to `store.url` needs a restart");
    assert_eq!(rig.admitted("a", 1, 3), 1);
}

#[test]
fn a_followed_file_is_reloaded_with_the_count_so_far() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tollgate.toml");
    fs::write(&path, rule("a", "limit = '1/d'")).unwrap();
    let jobs = Builder::following(&path).unwrap().build().unwrap().rule("a").unwrap();
    assert!(!jobs.check("ann").blocking().refused);
    for limit in [5, 7] {
        fs::write(&path, rule("a", &format!("limit = '{limit}/d'"))).unwrap();
        wait_until("the reload", || jobs.look("ann").blocking().limit == limit);
    }
    assert_eq!(jobs.check("ann").blocking().remaining, 5);
}

#[test]
fn dropping_the_limiter_saves_beside_the_policy() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tollgate.toml");
    fs::write(&path, format!("store.state_dir = 'state'\n{}", rule("a", "limit = '1/d'"))).unwrap();
    // A thread of the limiter may hold the folder for a moment longer.
    let is_refused = || {
        let mut limiter = None;
        wait_until("the folder is free", || {
            limiter = Limiter::from_file(&path).ok();
            limiter.is_some()
        });
        limiter.unwrap().rule("a").unwrap().check("ann").blocking().refused
    };
    assert_eq!([is_refused(), is_refused()], [false, true]);
    assert!(folder.path().join("state/counters").exists());
}

#[test]
fn paths_in_a_policy_start_from_its_folder_and_overrides_do_not() {
    let text = format!("store.state_dir = 'state'\n{}", rule("a", "limit = '1/d'"));
    let file = tollgate_limiter::PolicyFile::new("etc/api.toml");
    assert_eq!(file.parse(&text).unwrap().store().state_dir, Some("etc/state".into()));

    let file = file.with_overrides(|settings| settings.store.state_dir = Some("own".into()));
    assert_eq!(file.parse(&text).unwrap().store().state_dir, Some("own".into()));
}
