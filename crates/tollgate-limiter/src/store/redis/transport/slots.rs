//! Which of a Cluster's slots a key is in.

pub(super) const SLOTS: usize = 16384;

/// A key's hash tag is never empty, and its other braces are escaped.
pub(crate) fn slot(key: &[u8]) -> usize {
    let key = key.split(|byte| matches!(byte, b'{' | b'}')).nth(1).unwrap_or(key);
    usize::from(crc16::State::<crc16::XMODEM>::calculate(key)) % SLOTS
}
