//! Random numbers from the system.

pub(crate) fn random() -> u64 {
    getrandom::u64().expect("the system provides random numbers")
}
