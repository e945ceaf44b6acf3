//! Counts the threads of the process, and so is the only test in it.

#![cfg(target_os = "linux")]

use std::{fs, thread, time::Duration};

use tollgate_limiter::Builder;

fn threads() -> usize {
    fs::read_dir("/proc/self/task").unwrap().count()
}

#[test]
fn a_limiter_in_memory_has_one_thread_until_it_is_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tollgate.toml");
    let policy = "[auth.vouch]\n[[rule]]\nname = 'a'\nlimit = '1/s'
        [[watch]]\nname = 'w'\nkind = 'volume'";
    fs::write(&path, policy).unwrap();
    let before = threads();
    let limiter = Builder::following(path).unwrap().build().unwrap();
    assert_eq!(threads(), before + 1);
    drop(limiter);
    assert!((0..2000).any(|_| {
        thread::sleep(Duration::from_millis(10));
        threads() == before
    }));
}
