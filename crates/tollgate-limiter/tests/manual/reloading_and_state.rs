//! The sections on reloading and on keeping state.

use std::{fs, mem};

use tollgate_limiter::{Builder, Limiter, PolicyFile};

use crate::{Folder, ONE_AN_HOUR, TestResult, hello, request, statuses, wait_until};

const TWO_AN_HOUR: &str = "[[rule]]\nname = 'emails'\nlimit = '2/h'\n";

fn refuses_ann(limiter: &Limiter) -> TestResult<bool> {
    Ok(limiter.rule("emails")?.check("ann").blocking().refused)
}

#[test]
fn a_followed_file_is_reloaded_and_counts_carry_over() -> TestResult {
    let folder = Folder::with(ONE_AN_HOUR);
    let limiter = Builder::following(folder.policy().to_str().unwrap())?.build()?;
    let emails = limiter.rule("emails")?;
    let is_refused = || emails.check("ann").blocking().refused;
    assert_eq!([is_refused(), is_refused()], [false, true]);
    folder.write(TWO_AN_HOUR);
    wait_until("the higher limit applies", || !is_refused());
    assert!(is_refused());
    Ok(())
}

#[tokio::test]
async fn a_layer_follows_a_reload_unless_it_changes_the_store_or_the_state_folder() -> TestResult {
    let folder = Folder::with(ONE_AN_HOUR);
    let limiter = Limiter::from_file(folder.policy())?;
    let app = hello().layer(limiter.layer());
    assert_eq!(statuses(&app, request).await, [200, 429]);

    for change in ["store.state_dir = 'state'", "store.url = 'redis+unix:///absent.sock'"] {
        folder.write(&format!("{change}\n{TWO_AN_HOUR}"));
        let policy = PolicyFile::new(folder.policy()).load()?;
        assert!(limiter.reload(policy).is_err(), "{change}");
        assert_eq!(statuses(&app, request).await, [429]);
    }

    folder.write(TWO_AN_HOUR);
    let policy = PolicyFile::new(folder.policy()).load()?;
    limiter.reload(policy)?;
    assert_eq!(statuses(&app, request).await, [200, 429]);
    Ok(())
}

#[test]
fn a_policy_file_brings_profiles_and_variables() -> TestResult {
    let folder = Folder::with(&format!(
        "{ONE_AN_HOUR}[[profile.generous.rule]]\nname = 'emails'\nlimit = '${{EMAILS}}'"
    ));
    let file = || {
        PolicyFile::new(folder.policy())
            .with_profiles(vec!["generous".to_owned()])
            .with_variable("EMAILS", "2/h")
    };
    for limiter in [Limiter::from_file(file())?, Builder::following(file())?.build()?] {
        for expected in [false, false, true] {
            assert_eq!(refuses_ann(&limiter)?, expected);
        }
    }
    Ok(())
}

#[test]
fn with_no_state_folder_nothing_is_written() -> TestResult {
    let folder = Folder::with(ONE_AN_HOUR);
    for _ in 0..2 {
        let limiter = Limiter::from_file(folder.policy())?;
        assert!(!refuses_ann(&limiter)?);
        limiter.save_for_exit()?;
    }
    assert_eq!(fs::read_dir(&folder.0)?.count(), 1);
    Ok(())
}

#[test]
fn dropping_the_last_clone_saves() -> TestResult {
    let folder = Folder::with(&format!("store.state_dir = 'state'\n{ONE_AN_HOUR}"));
    let limiter = Limiter::from_file(folder.policy())?;
    let clone = limiter.clone();
    drop(limiter);
    assert!(!refuses_ann(&clone)?);
    drop(clone);
    assert!(refuses_ann(&Limiter::from_file(folder.policy())?)?);
    Ok(())
}

#[test]
fn save_for_exit_saves_a_limiter_that_is_never_dropped() -> TestResult {
    let policy = format!("store.state_dir = 'state'\n{ONE_AN_HOUR}");
    let (folder, copy) = (Folder::with(&policy), Folder::with(&policy));
    let limiter = Limiter::from_file(folder.policy())?;
    assert!(!refuses_ann(&limiter)?);
    limiter.save_for_exit()?;
    let _never_dropped = mem::ManuallyDrop::new(limiter);

    // The first folder stays locked for as long as this process lives.
    fs::create_dir(copy.0.path().join("state"))?;
    fs::copy(folder.0.path().join("state/counters"), copy.0.path().join("state/counters"))?;
    assert!(refuses_ann(&Limiter::from_file(copy.policy())?)?);
    Ok(())
}
