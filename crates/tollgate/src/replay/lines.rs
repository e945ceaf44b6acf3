//! The lines of a log, however it was compressed or saved, in bounded memory.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

pub const LONGEST_LINE: usize = 1 << 20;
const BUFFER: usize = 64 * 1024;
const GZIP: &[u8] = b"\x1f\x8b";

pub struct Lines {
    input: BufReader<Box<dyn Read>>,
    /// The length of the line that was last lent from the buffer.
    lent: usize,
    /// A line that crosses the buffer's end.
    joined: Vec<u8>,
    is_after_return: bool,
}

impl Lines {
    pub fn new(mut input: impl Read + 'static) -> io::Result<Self> {
        let mut start = Vec::new();
        input.by_ref().take(GZIP.len() as u64).read_to_end(&mut start)?;
        let is_gzip = start == GZIP;
        let input = Cursor::new(start).chain(input);
        let input: Box<dyn Read> =
            if is_gzip { Box::new(MultiGzDecoder::new(input)) } else { Box::new(input) };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(input);
        let input = BufReader::with_capacity(BUFFER, Box::new(text) as Box<dyn Read>);
        Ok(Self { input, lent: 0, joined: Vec::new(), is_after_return: false })
    }

    /// Without its ending. Of an overlong line, one byte more than [`LONGEST_LINE`] is given.
    #[inline]
    pub fn next(&mut self) -> io::Result<Option<&[u8]>> {
        self.input.consume(std::mem::take(&mut self.lent));
        self.joined.clear();
        if std::mem::take(&mut self.is_after_return) && self.input.fill_buf()?.starts_with(b"\n") {
            self.input.consume(1);
        }
        loop {
            let buffer = self.input.fill_buf()?;
            if buffer.is_empty() {
                return Ok((!self.joined.is_empty()).then_some(&self.joined));
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let length = end.unwrap_or(buffer.len());
            if let Some(end) = end {
                (self.lent, self.is_after_return) = (end + 1, buffer[end] == b'\r');
                if self.joined.is_empty() {
                    return Ok(Some(&self.input.buffer()[..end]));
                }
            }
            let room = LONGEST_LINE + 1 - self.joined.len();
            self.joined.extend_from_slice(&buffer[..length.min(room)]);
            if end.is_some() {
                return Ok(Some(&self.joined));
            }
            self.input.consume(length);
        }
    }
}
