//! A response's headers, as `tollgate-client` reads them.
#![no_main]

// The module is private, and its crate would bring a whole HTTP client.
#[path = "../../crates/tollgate-client/src/headers.rs"]
mod subject;

use std::time::{Duration, UNIX_EPOCH};

use subject::Headers;
use tollgate_fuzz::{NOW, headers, within};

/// A longer wait could overflow the instant that it is added to.
const LONGEST: Duration = Duration::from_secs(10 * 366 * 24 * 3600);

libfuzzer_sys::fuzz_target!(|lines: &[u8]| {
    let (map, now) = (headers(lines), UNIX_EPOCH + Duration::from_millis(NOW));
    let read = Headers::new(&map, now);
    let (quotas, wait, _) = within((64 << 10) + 512 * lines.len(), || {
        (read.quotas(), read.retry_after(), read.is_cached())
    });
    assert!(
        quotas
            .iter()
            .flat_map(|quota| [quota.reset, quota.refill])
            .chain(wait)
            .all(|time| time <= LONGEST)
    );

    // Whatever else a response holds, a well-formed wait and quota are obeyed.
    let seconds = Duration::from_secs(lines.len() as u64);
    let mut map = map.clone();
    map.insert("retry-after", seconds.as_secs().into());
    map.insert("ratelimit", format!("\"own\";r=3;t={}", seconds.as_secs()).parse().unwrap());
    let read = Headers::new(&map, now);
    assert_eq!(subject::retry_after(&map), Some(seconds));
    let is_own = |quota: &subject::Quota| {
        (&*quota.name, quota.remaining, quota.reset) == ("own", 3, seconds)
    };
    assert!(read.quotas().iter().any(is_own));
});
