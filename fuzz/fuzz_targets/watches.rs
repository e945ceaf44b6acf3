//! What follows the version and the checksum in the `watches` file.
#![no_main]

use std::sync::LazyLock;

use futures_executor::block_on;
use tollgate_core::{OwnedRequest, Policy};
use tollgate_fuzz::{policy, state::start_on};
use tollgate_limiter::Limiter;

/// The seed was saved under this, after a few of the same requests.
const WATCHING: &str = "
    auth.api_keys.keys.ann = '0123456789abcdef0123456789abcdef'
    rule = [{ name = 'all', limit = '100/s' }]
    watch = [
        { name = 'volume', kind = 'volume', default_peak = 20, floor = 10 },
        { name = 'walk', kind = 'walk', match = 'GET /cvs/{id}', ids = '3/h' },
        { name = 'reads', kind = 'sensitive', match = 'GET /cvs/{id}', reads = '3/10min' },
    ]";

static POLICY: LazyLock<Policy> = LazyLock::new(|| policy(WATCHING));

libfuzzer_sys::fuzz_target!(|records: &[u8]| {
    let checksum = crc32fast::hash(records).to_le_bytes();
    let file = [&1u32.to_le_bytes(), &checksum, records].concat();
    start_on("watches", &file, &POLICY, |limiter| {
        read(limiter, 0..2);
        limiter.run_watches();
        read(limiter, 2..9);
        limiter.run_watches();
        let account = limiter.accounts().get("ann").expect("an account with cases");
        let has_case = account.cases.iter().any(|case| case.watch == "walk");
        assert!(has_case, "what was saved hides a walk");
    });
});

fn read(limiter: &Limiter, ids: std::ops::Range<u32>) {
    for id in ids {
        let mut sent = OwnedRequest::new("GET", &format!("/cvs/{id}")).unwrap();
        sent.add_header("x-api-key", &"0123456789abcdef".repeat(2)).unwrap();
        assert!(!block_on(limiter.decide(&sent.request())).unwrap().is_refused());
    }
}
