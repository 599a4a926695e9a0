//! Bytes to text.

use std::io::BufRead;

use encoding_rs::{Decoder, DecoderResult, UTF_8};

use super::packed::failed_read;
use crate::error::Result;
use crate::limits::ROW_BYTES;
use crate::text::TextOptions;
use crate::text::lines::{bad_line, count_line_ends};

/// Room for any one character.
const SPARE_BYTES: usize = 8;

/// A window on a file's text, which moves forward.
pub struct Window<'a> {
    pub name: &'a str,
    pub text: String,
    /// The line on which `text` starts.
    pub line: u64,
    /// Whether `text` reaches the end of the file.
    pub is_last: bool,
    bytes: &'a mut dyn BufRead,
    decoder: Decoder,
}

impl<'a> Window<'a> {
    pub fn new(name: &'a str, bytes: &'a mut dyn BufRead, options: &TextOptions) -> Self {
        let decoder = options.encoding.unwrap_or(UTF_8).new_decoder();
        Self { name, text: String::new(), line: 1, is_last: false, bytes, decoder }
    }

    /// Reads on until the text is `length` bytes long or the file ends.
    pub fn fill(&mut self, length: usize) -> Result<()> {
        while self.text.len() < length && !self.is_last {
            let bytes = self.bytes.fill_buf().map_err(|error| failed_read(self.name, error))?;
            let is_last = bytes.is_empty();
            self.text.reserve_exact(length - self.text.len() + SPARE_BYTES);
            let (result, used) = self.decoder.decode_to_string_without_replacement(bytes, &mut self.text, is_last);
            self.bytes.consume(used);
            match result {
                DecoderResult::InputEmpty => self.is_last = is_last,
                DecoderResult::OutputFull => {}
                DecoderResult::Malformed(..) => {
                    let cause = format!("this is not {} text", self.decoder.encoding().name());
                    return Err(bad_line(self.name, self.line + count_line_ends(&self.text), cause)
                        .help("name the file's `encoding`, such as `windows-1252` or `gb18030`, or save it as UTF-8"));
                }
            }
        }
        Ok(())
    }

    /// Reads on until the text holds `lines` lines, or as much as one row may.
    pub fn fill_lines(&mut self, lines: usize) -> Result<()> {
        const STEP_BYTES: usize = 32 << 10;
        while !self.is_last && self.text.len() <= ROW_BYTES && count_line_ends(&self.text) <= lines as u64 {
            self.fill(self.text.len() * 2 + STEP_BYTES)?;
        }
        Ok(())
    }

    /// Moves past the first `length` bytes, and gives them.
    pub fn take(&mut self, length: usize) -> String {
        let rest = self.text.split_off(length);
        let taken = std::mem::replace(&mut self.text, rest);
        self.line += count_line_ends(&taken);
        taken
    }
}
