//! Field names in a streamed `application/x-www-form-urlencoded` body.

use crate::normalize::params;

/// Enough to tell any name that is watched for, even with every byte percent-encoded.
const NAME_START: usize = 48;

#[derive(Debug, Default)]
pub(super) struct UrlEncoded {
    in_value: bool,
    name: Vec<u8>,
}

impl UrlEncoded {
    pub fn scan(&mut self, piece: &[u8], field: &str, mut found: impl FnMut(usize)) {
        let mut at = 0;
        while at < piece.len() {
            let rest = &piece[at..];
            let end = if self.in_value {
                memchr::memchr(b'&', rest)
            } else {
                memchr::memchr2(b'&', b'=', rest)
            };
            if !self.in_value {
                self.extend_name(&rest[..end.unwrap_or(rest.len())]);
            }
            let Some(end) = end else { return };
            at += end + 1;
            self.in_value = rest[end] == b'=';
            if self.in_value && params::is_named(&params::decode(&self.name), field) {
                found(at);
            }
            self.name.clear();
        }
    }

    fn extend_name(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if self.name.len() == NAME_START {
                return;
            }
            self.name.push(byte);
            // PHP drops any number of leading spaces.
            if matches!(self.name[..], [b' ' | b'+'] | [b'%', b'2', b'0']) {
                self.name.clear();
            }
        }
    }
}
