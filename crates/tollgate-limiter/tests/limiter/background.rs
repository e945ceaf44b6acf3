//! The work that a limiter does by itself, on the system clock.

use std::{
    fs,
    sync::{
        Arc, Barrier,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    task::{Context, Wake, Waker},
    thread,
    time::{Duration, Instant},
};

use tempfile::tempdir;
use tollgate_limiter::{Builder, Limiter, PolicyFile};

use crate::{
    stores::Store,
    support::{Rig, address, policy, rule},
};

const PATIENCE: Duration = Duration::from_secs(20);

fn wait_until(mut is_done: impl FnMut() -> bool) {
    let since = Instant::now();
    while !is_done() {
        assert!(since.elapsed() < PATIENCE);
        thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn clones_that_are_dropped_together_save_everything_and_free_the_folder() {
    let (text, folder) = (rule("a", "limit = '1/h'"), tempdir().unwrap());
    for client in 1..200 {
        let rig = Rig(Limiter::builder(policy(&text)).state_dir(folder.path()).build().unwrap());
        assert!(client == 1 || rig.check("a", client - 1).refused, "client {client}");
        rig.check("a", client);
        let together = &Barrier::new(2);
        thread::scope(|scope| {
            for clone in [rig.0.clone(), rig.0] {
                scope.spawn(move || {
                    together.wait();
                    drop(clone);
                });
            }
        });
    }
}

#[test]
fn the_last_drop_saves_and_frees_the_folder_while_a_background_thread_is_busy() {
    let (text, folder) = (rule("a", "limit = '1/h'"), tempdir().unwrap());
    let (path, state) = (folder.path().join("tollgate.toml"), folder.path().join("state"));
    fs::write(&path, &text).unwrap();
    let (reading, has_read) = mpsc::channel();
    let slow = PolicyFile::new(&path).with_overrides(move |_| {
        let _ = reading.send(());
        thread::sleep(Duration::from_millis(300));
    });
    let rig = Rig(Builder::following(slow).unwrap().state_dir(&state).build().unwrap());
    let _outlives_the_limiter = rig.0.engine();
    has_read.try_iter().count();
    fs::write(&path, rule("a", "limit = '1/day'")).unwrap();
    has_read.recv_timeout(PATIENCE).unwrap();
    rig.check("a", 1);
    drop(rig);
    let rig = Rig(Limiter::builder(policy(&text)).state_dir(&state).build().unwrap());
    assert!(rig.check("a", 1).refused);
}

#[test]
fn a_file_is_still_followed_after_a_reload_has_panicked() {
    let (folder, is_armed) = (tempdir().unwrap(), Arc::new(AtomicBool::new(false)));
    let (path, armed) = (folder.path().join("tollgate.toml"), is_armed.clone());
    fs::write(&path, rule("a", "limit = '1/h'")).unwrap();
    let file = PolicyFile::new(&path)
        .with_overrides(move |_| assert!(!armed.swap(false, Relaxed), "the test's own panic"));
    let limiter = Builder::following(file).unwrap().build().unwrap();
    is_armed.store(true, Relaxed);
    fs::write(&path, rule("b", "limit = '1/h'")).unwrap();
    wait_until(|| !is_armed.load(Relaxed));
    fs::write(&path, rule("c", "limit = '1/h'")).unwrap();
    wait_until(|| limiter.rule("c").is_ok());
    assert_eq!(limiter.supervisor().failures(), 1);
}

struct Panicking;

impl Wake for Panicking {
    fn wake(self: Arc<Self>) {
        panic!("the test's own panic");
    }
}

#[tokio::test]
async fn the_store_decides_again_after_its_driver_has_panicked() {
    let text = Store::Redis.settings() + &rule("a", "limit = '5/h'");
    let (limiter, driver) = Limiter::builder(policy(&text)).build_with_driver().unwrap();
    tokio::spawn(driver.unwrap());
    limiter.started().await;
    // The driver panics when it wakes this request.
    let (handle, waker) = (limiter.rule("a").unwrap(), Waker::from(Arc::new(Panicking)));
    let mut first = Box::pin(handle.check(address(1)));
    assert!(first.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    let since = Instant::now();
    while limiter.store_status().unwrap().decided == 0 || handle.check(address(2)).await.uncounted {
        assert!(since.elapsed() < PATIENCE);
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert_eq!(handle.check(address(1)).await.remaining, 3);
    assert_eq!(limiter.supervisor().failures(), 1);
}

#[cfg(unix)]
#[test]
fn a_ban_is_written_while_a_save_of_the_counters_is_stuck() {
    let folder = tempdir().unwrap();
    let text = format!("ban.private = true\nban.after = '1/h'\n{}", rule("a", "limit = '1/h'"));
    // A save opens this pipe, and then blocks until somebody has read what it writes.
    let pipe = folder.path().join("counters.new");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let rig = Rig(Limiter::builder(policy(&text)).state_dir(folder.path()).build().unwrap());
    (2..20_000).for_each(|client| _ = rig.check("a", client));
    let _unread = fs::File::open(&pipe).unwrap();
    rig.admitted("a", 1, 3);
    wait_until(|| {
        let copy = tempdir().unwrap();
        for name in ["events.sqlite", "events.sqlite-wal"] {
            fs::copy(folder.path().join(name), copy.path().join(name)).unwrap();
        }
        let restarted = Limiter::builder(policy(&text)).state_dir(copy.path()).build().unwrap();
        restarted.bans(None, 9).len() == 1
    });
}
