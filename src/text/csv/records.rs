//! Splits CSV text into cells.
//!
//! The `csv` crate lets an open quote swallow the rows after it and takes a quote after a space for text, so the
//! rules are here. A cell is quoted if its first character other than a blank is `"`; any other quote is text.

use std::borrow::Cow;

use memchr::memchr;

use crate::error::Error;
use crate::limits::COLUMNS;
use crate::text::TextOptions;
use crate::text::lines::{bad_line, count_line_ends, line_end_length, split_line};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    NeverClosed,
    /// The quote seems to close lines later, in the middle of a cell: that is another cell's opening quote.
    ClosedByAnother,
    TooManyCells,
}

impl Flaw {
    pub fn into_error(self, file: &str, line: u64) -> Error {
        match self {
            Flaw::NeverClosed | Flaw::ClosedByAnother => bad_line(file, line, "a quote is opened and never closed")
                .help("close it, and double any quote inside it; if the line is not data, use `stop_at` or `comment`"),
            Flaw::TooManyCells => bad_line(file, line, format!("the row has more cells than the limit of {COLUMNS}")),
        }
    }
}

#[derive(Clone, Copy)]
struct Cell {
    start: usize,
    end: usize,
    has_doubled_quotes: bool,
}

/// Reads one record after another.
pub struct Records<'a> {
    text: &'a str,
    delimiter: u8,
    /// Where the next record starts, and on which line.
    pub at: usize,
    pub line: u64,
    /// Whether the record just read had a line end.
    pub is_ended: bool,
    cells: Vec<Cell>,
    /// A bit for each delimiter and line end among the 64 bytes before `stops_end`.
    stops: u64,
    stops_end: usize,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, delimiter: u8) -> Self {
        Self { text, delimiter, at: 0, line: 1, is_ended: true, cells: Vec::new(), stops: 0, stops_end: 0 }
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    pub fn skip_line(&mut self) {
        self.at = self.text.len() - split_line(self.rest()).1.len();
        self.line += 1;
    }

    /// The number of cells in the record just read.
    pub fn width(&self) -> usize {
        self.cells.len()
    }

    /// A cleaned cell of the record just read; empty beyond its end.
    #[inline(always)]
    pub fn cell(&self, position: usize, options: &TextOptions) -> Cow<'a, str> {
        let Some(cell) = self.cells.get(position) else { return Cow::Borrowed("") };
        let text = options.clean(&self.text[cell.start..cell.end]);
        if cell.has_doubled_quotes { text.replace("\"\"", "\"").into() } else { text.into() }
    }

    /// Reads the next record. After a flaw, `at` and `line` still show its start.
    #[inline]
    pub fn read(&mut self) -> Result<(), Flaw> {
        let bytes = self.text.as_bytes();
        let (mut start, mut lines) = (self.at, 1);
        self.cells.clear();
        loop {
            let end = match bytes.get(start) {
                Some(b'"' | b' ' | b'\t') => self.read_cell_that_may_be_quoted(start, &mut lines)?,
                _ => self.read_plain_cell(start, start),
            };
            if bytes.get(end) != Some(&self.delimiter) {
                self.is_ended = end < bytes.len();
                self.at = end + line_end_length(&bytes[end..]);
                self.line += lines;
                return Ok(());
            }
            if self.cells.len() == COLUMNS {
                return Err(Flaw::TooManyCells);
            }
            start = end + 1;
        }
    }

    /// The cell runs from `start` to the first stop at or after `from`, which is returned.
    #[inline(always)]
    fn read_plain_cell(&mut self, start: usize, from: usize) -> usize {
        let end = self.next_stop(from);
        self.cells.push(Cell { start, end, has_doubled_quotes: false });
        end
    }

    fn read_cell_that_may_be_quoted(&mut self, start: usize, lines: &mut u64) -> Result<usize, Flaw> {
        let (bytes, delimiter) = (self.text.as_bytes(), self.delimiter);
        let after_blanks = |at: usize| at + bytes[at..].iter().take_while(|&&byte| is_blank(byte, delimiter)).count();
        let opening = after_blanks(start);
        if bytes.get(opening) != Some(&b'"') {
            return Ok(self.read_plain_cell(start, opening));
        }
        let closing = closing_quote(bytes, opening).ok_or(Flaw::NeverClosed)?;
        let inside = &self.text[opening + 1..closing];
        let is_simple = !inside.bytes().fold(false, |found, byte| found | matches!(byte, b'"' | b'\n' | b'\r'));
        let line_ends = if is_simple { 0 } else { count_line_ends(inside) };
        let end = self.next_stop(closing + 1);
        if after_blanks(closing + 1) == end || self.text[closing + 1..end].trim().is_empty() {
            *lines += line_ends;
            self.cells.push(Cell { start: opening + 1, end: closing, has_doubled_quotes: !is_simple });
            Ok(end)
        } else if line_ends == 0 {
            // As in `"Big" Joe`, the quotes are part of the text.
            Ok(self.read_plain_cell(start, end))
        } else {
            Err(Flaw::ClosedByAnother)
        }
    }

    /// The next delimiter or line end, or the end of the text. Cells are too short for a search each to pay.
    #[inline(always)]
    fn next_stop(&mut self, mut from: usize) -> usize {
        loop {
            if let left @ 1..=64 = self.stops_end.wrapping_sub(from) {
                let stops = self.stops >> (64 - left);
                if stops != 0 {
                    return from + stops.trailing_zeros() as usize;
                }
                from = self.stops_end;
            }
            self.stops = find_stops(&self.text.as_bytes()[from..], self.delimiter);
            self.stops_end = from + 64;
        }
    }
}

/// A bit for each of the first 64 bytes that ends a cell; past the end, all do. The compiler vectorises this.
fn find_stops(bytes: &[u8], delimiter: u8) -> u64 {
    let block = bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [b'\n'; 64];
        padded[..bytes.len()].copy_from_slice(bytes);
        padded
    });
    let mut flags = [0; 64];
    for (flag, byte) in flags.iter_mut().zip(block) {
        *flag = u8::from((byte == delimiter) | (byte == b'\n') | (byte == b'\r'));
    }
    // The product gathers the low bit of each of eight bytes into the top byte.
    let gather = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |stops, eight| (stops << 8) | gather(eight))
}

fn is_blank(byte: u8, delimiter: u8) -> bool {
    matches!(byte, b' ' | b'\t') && byte != delimiter
}

/// Whether a quote that stands outside any quoted cell opens one.
pub fn opens_cell(bytes: &[u8], quote: usize, delimiter: u8) -> bool {
    let before = bytes[..quote].iter().rfind(|&&byte| !is_blank(byte, delimiter));
    before.is_none_or(|&byte| byte == delimiter || matches!(byte, b'\n' | b'\r'))
}

pub fn closing_quote(bytes: &[u8], opening: usize) -> Option<usize> {
    let mut at = opening + 1;
    loop {
        at += memchr(b'"', &bytes[at..])?;
        if bytes.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}
