//! What the first release stored still opens whole. `tests/released/make.sh` has the history that
//! these tests continue. They use no item of the libraries, so that no refactoring edits them.

/// Runs each test on the released state folder, and on the released Redis dump.
macro_rules! on_both_fixtures {
    ($($test:ident),+ $(,)?) => {
        mod state_folder {
            $(#[test] fn $test() { super::$test(&super::Upgraded::from_state_folder()) })+
        }
        mod redis_dump {
            $(#[test] fn $test() { super::$test(&super::Upgraded::from_redis_dump()) })+
        }
    };
}

mod counters;
mod events;
mod rig;
mod watches;
