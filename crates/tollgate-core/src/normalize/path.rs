//! The paths that servers make of a request target.

use std::borrow::Cow;

use percent_encoding::percent_decode;
use smallvec::SmallVec;

use super::{Framework, Spelling, bounds::MAX_PATH_REREAD};
use crate::BadRequest;

pub(super) type PathInterpretation<'a> = (Cow<'a, [u8]>, Spelling);
pub(super) type Paths<'a> = SmallVec<PathInterpretation<'a>, 2>;

/// Servers differ on each of these, so every combination is an interpretation.
#[derive(Clone, Copy)]
struct Dialect {
    /// `;name=value` is cut from each segment, before decoding.
    cuts_parameters: bool,
    /// `%2F` separates segments.
    splits_encoded_slash: bool,
    splits_backslash: bool,
    dots: Dots,
}

#[derive(Clone, Copy, PartialEq)]
enum Dots {
    Kept,
    /// `/a//../b` is `/b`, as in nginx and Tomcat.
    ResolvedAfterMerging,
    /// `/a//../b` is `/a/b`, as in RFC 3986.
    ResolvedBeforeMerging,
}

pub(super) fn interpretations(raw: &[u8], framework: Framework) -> Result<Paths<'_>, BadRequest> {
    let mut paths = if is_plain(raw) {
        SmallVec::from([(raw.into(), Spelling::Exact)])
    } else {
        normalised(&without_idle_slashes(raw), framework)?
    };
    if framework == Framework::Spring {
        // Spring before 5.3 takes `/login.json` for `/login`.
        for index in 0..paths.len() {
            if let Some(stem) = without_suffix(&paths[index].0) {
                paths.push((stem.to_vec().into(), Spelling::WithoutSuffix));
            }
        }
    }
    Ok(paths)
}

/// Whether every server reads this path as it is written.
pub(super) fn is_plain(path: &[u8]) -> bool {
    let mut previous = 0;
    path.iter().fold(true, |plain, &byte| {
        let odd =
            matches!(byte, b'%' | b';' | b'\\') | (previous == b'/') & matches!(byte, b'/' | b'.');
        previous = byte;
        plain & !odd
    })
}

#[inline(never)]
fn normalised<'a>(raw: &[u8], framework: Framework) -> Result<Paths<'a>, BadRequest> {
    let decoded: Cow<[u8]> = percent_decode(raw).into();
    if decoded.contains(&0) {
        return Err(BadRequest::NulInPath);
    }
    let slashes = |path: &[u8]| path.iter().filter(|byte| **byte == b'/').count();
    let has_parameters = raw.contains(&b';');
    let has_encoded_slash = slashes(&decoded) > slashes(raw);
    let has_backslash = decoded.contains(&b'\\');
    let has_dots = has_dot_segments(&decoded);
    let respelt = has_parameters
        || has_encoded_slash
        || has_backslash
        || has_dots
        || raw.windows(2).any(|pair| pair == b"//")
        || encodes_needlessly(raw);
    let spelling = if respelt { Spelling::Respelt } else { Spelling::Exact };

    let either = |differs: bool| if differs { &[true, false][..] } else { &[true][..] };
    let all_dots = [Dots::Kept, Dots::ResolvedAfterMerging, Dots::ResolvedBeforeMerging];
    let mut dialects = SmallVec::<Dialect, 4>::new();
    for &cuts_parameters in either(has_parameters && framework != Framework::Spring) {
        for &splits_encoded_slash in either(has_encoded_slash) {
            for &splits_backslash in either(has_backslash) {
                for &dots in &all_dots[..if has_dots { 3 } else { 1 }] {
                    dialects.push(Dialect {
                        cuts_parameters,
                        splits_encoded_slash,
                        splits_backslash,
                        dots,
                    });
                }
            }
        }
    }
    if (dialects.len() - 1) * raw.len() > MAX_PATH_REREAD {
        return Err(BadRequest::TooLongToInterpret);
    }
    let mut paths = Paths::new();
    for dialect in dialects {
        super::push_distinct(&mut paths, (dialect.read(raw).into(), spelling))?;
    }
    Ok(paths)
}

/// Without the slashes that change no interpretation. Each `..` can take one from a run, and what
/// is left of a run must still be more than one slash.
fn without_idle_slashes(raw: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memmem::find(raw, b"////").is_none() {
        return raw.into();
    }
    // A dot is written as itself or with a `%`, so this is no less than the number of `..`.
    let longest_run = memchr::memchr2_iter(b'.', b'%', raw).count() / 2 + 3;
    let (mut kept, mut run) = (raw.to_vec(), 0);
    kept.retain(|byte| {
        run = if *byte == b'/' { run + 1 } else { 0 };
        run <= longest_run
    });
    kept.into()
}

pub(super) fn has_dot_segments(decoded: &[u8]) -> bool {
    decoded
        .split(|byte| matches!(byte, b'/' | b'\\' | b';'))
        .any(|segment| matches!(segment, b"." | b".."))
}

/// Whether a letter, digit, control character or the like is percent-encoded.
fn encodes_needlessly(raw: &[u8]) -> bool {
    raw.windows(3).filter(|escape| escape[0] == b'%').any(|escape| {
        percent_decode(escape).next().is_some_and(|byte| {
            byte.is_ascii_alphanumeric() || byte.is_ascii_control() || b"-._~%".contains(&byte)
        })
    })
}

fn without_suffix(path: &[u8]) -> Option<&[u8]> {
    let start = memchr::memrchr(b'/', path)? + 1;
    let dot = memchr::memchr(b'.', &path[start..]).filter(|dot| *dot > 0)?;
    Some(&path[..start + dot])
}

impl Dialect {
    fn read(self, raw: &[u8]) -> Vec<u8> {
        let mut path = Vec::with_capacity(raw.len());
        for written in raw.trim_prefix(b"/").split(|byte| *byte == b'/') {
            let end = memchr::memchr(b';', written).filter(|_| self.cuts_parameters);
            let decoded: Cow<[u8]> =
                percent_decode(&written[..end.unwrap_or(written.len())]).into();
            let separates = |byte: &u8| {
                *byte == b'/' && self.splits_encoded_slash
                    || *byte == b'\\' && self.splits_backslash
            };
            for segment in decoded.split(separates) {
                self.push(&mut path, segment);
            }
        }
        if raw.ends_with(b"/") && !path.ends_with(b"/") {
            path.push(b'/');
        }
        path
    }

    fn push(self, path: &mut Vec<u8>, segment: &[u8]) {
        match segment {
            b"" if self.dots != Dots::ResolvedBeforeMerging => {}
            b"." if self.dots != Dots::Kept => {}
            b".." if self.dots != Dots::Kept => {
                path.truncate(memchr::memrchr(b'/', path).unwrap_or(0))
            }
            _ => {
                path.push(b'/');
                for &byte in segment {
                    if byte == b'/' { path.extend_from_slice(b"%2f") } else { path.push(byte) }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;
    use crate::routing::segments;

    #[test]
    fn a_run_of_slashes_adds_nothing_to_what_each_dialect_reads() {
        let path = |slashes| format!("/;%2f%5c/..{}", "/".repeat(slashes)).into_bytes();
        let (short, long) = (path(30), path(30_000));
        assert!(without_idle_slashes(&long).len() < 20);
        let [short, long] =
            [&short, &long].map(|path| interpretations(path, Framework::Generic).unwrap());
        assert_eq!(short, long);
    }

    proptest! {
        #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn idle_slashes_change_no_segment(
            path in r"(/a|/b/{1,20}|/{1,20}|/\.\.|/%2e%2E|/\.%2e;|%2f\.\.|\\\.\.){1,10}",
            (cuts_parameters, splits_encoded_slash, splits_backslash) in any::<(bool, bool, bool)>(),
        ) {
            for dots in [Dots::Kept, Dots::ResolvedAfterMerging, Dots::ResolvedBeforeMerging] {
                let dialect = Dialect { cuts_parameters, splits_encoded_slash, splits_backslash, dots };
                let (whole, short) = (dialect.read(path.as_bytes()), dialect.read(&without_idle_slashes(path.as_bytes())));
                prop_assert!(segments(&whole).eq(segments(&short)));
                prop_assert_eq!(whole.ends_with(b"/"), short.ends_with(b"/"));
            }
        }
    }
}
