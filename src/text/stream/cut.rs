//! Cuts text into chunks of whole rows, which can then be parsed in any order.

use bytesize::ByteSize;
use memchr::{memchr, memrchr2};

use super::decode::Window;
use crate::error::{Error, Result};
use crate::limits::ROW_BYTES;
use crate::text::TextOptions;
use crate::text::csv::records::{Flaw, Records, closing_quote, opens_cell};
use crate::text::lines::{Margins, bad_line, split_line};

pub struct Chunk {
    pub text: String,
    pub first_line: u64,
    /// Its lines lie from `stop_at` on, so they give no rows.
    pub is_trailer: bool,
}

/// Where a file's rows are.
#[derive(Clone, Copy, Debug, Default)]
pub struct Body {
    /// How many bytes of text stand before the header.
    pub title_bytes: usize,
    /// How many stand before the first row.
    pub start: usize,
    /// The separator of a CSV file, where a quoted cell may span lines. Otherwise each line is a row.
    pub delimiter: Option<u8>,
}

/// Gives the rows one chunk after another, and gathers the lines that are not rows.
pub struct Cutter<'a> {
    window: Window<'a>,
    delimiter: Option<u8>,
    options: &'a TextOptions,
    chunk_bytes: usize,
    has_stopped: bool,
    pub margins: Margins,
}

impl<'a> Cutter<'a> {
    pub fn new(mut window: Window<'a>, body: Body, options: &'a TextOptions, chunk_bytes: usize) -> Result<Self> {
        window.fill(body.start)?;
        if !window.text.is_char_boundary(body.start) || !window.text.is_char_boundary(body.title_bytes) {
            return Err(Error::input("the file changed while it was read").within(window.name));
        }
        let mut margins = Margins::default();
        margins.add_all(1, &window.take(body.start)[..body.title_bytes]);
        Ok(Self { window, delimiter: body.delimiter, options, chunk_bytes, has_stopped: false, margins })
    }

    pub fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        let mut length = self.chunk_bytes;
        loop {
            self.window.fill(length)?;
            if self.window.text.is_empty() {
                return Ok(None);
            }
            let (is_trailer, first_line) = (self.has_stopped, self.window.line);
            let end = self.find_end()?;
            if end > 0 {
                let text = self.window.take(end);
                if is_trailer {
                    self.margins.add_all(first_line, &text);
                }
                return Ok(Some(Chunk { text, first_line, is_trailer }));
            } else if self.has_stopped == is_trailer {
                if self.window.text.len() > ROW_BYTES {
                    return Err(row_too_long(self.window.name, first_line));
                }
                length = (self.window.text.len() * 2).min(ROW_BYTES + 1);
            }
        }
    }

    /// Where the last whole row in the window ends, or where the trailer starts.
    fn find_end(&mut self) -> Result<usize> {
        let Window { text, is_last, .. } = &self.window;
        let lines = if *is_last { text.len() } else { end_of_lines(text.trim_suffix('\r').as_bytes()) };
        match self.delimiter {
            _ if self.has_stopped => Ok(lines),
            _ if self.options.stop_at.is_some() || self.options.comment.is_some() => self.walk_rows(lines),
            Some(delimiter) if !is_last => Ok(end_of_records(&text.as_bytes()[..lines], delimiter)),
            _ => Ok(lines),
        }
    }

    /// Looks at the start of each row in the first `length` bytes, since only there can a comment or a trailer begin.
    fn walk_rows(&mut self, length: usize) -> Result<usize> {
        let text = &self.window.text[..length];
        let (mut at, mut number) = (0, self.window.line);
        let mut records = self.delimiter.map(|delimiter| Records::new(text, delimiter));
        while at < length {
            let (line, rest) = split_line(&text[at..]);
            let mut next = (length - rest.len(), number + 1);
            if self.options.stops_at(line) {
                self.has_stopped = true;
                break;
            } else if self.options.is_comment(line) {
                self.margins.add(number, line);
            } else if let Some(records) = records.as_mut().filter(|_| line.contains('"')) {
                (records.at, records.line) = (at, number);
                match records.read() {
                    Ok(()) => next = (records.at, records.line),
                    Err(Flaw::NeverClosed) if !self.window.is_last => break,
                    Err(flaw) => return Err(flaw.into_error(self.window.name, number)),
                }
            }
            (at, number) = next;
        }
        Ok(at)
    }
}

pub fn row_too_long(name: &str, line: u64) -> Error {
    bad_line(name, line, format!("the row is longer than the limit of {}", ByteSize(ROW_BYTES as u64)))
        .help("look for a quote that is never closed, or check the source's `format`")
}

fn end_of_lines(bytes: &[u8]) -> usize {
    memrchr2(b'\n', b'\r', bytes).map_or(0, |last| last + 1)
}

/// The last line end outside quotes. It hops from quote to quote, so text without any costs one search.
fn end_of_records(bytes: &[u8], delimiter: u8) -> usize {
    // The stretches between quoted cells are searched for a line end only once a quote turns out to be open.
    let mut outside = Vec::new();
    let (mut start, mut at) = (0, 0);
    while let Some(quote) = memchr(b'"', &bytes[at..]).map(|step| at + step) {
        at = quote + 1;
        if !opens_cell(bytes, quote, delimiter) {
            continue;
        }
        if quote - start > 1 || bytes[start] != delimiter {
            outside.push(start..quote);
        }
        let Some(closing) = closing_quote(bytes, quote) else {
            let last_end =
                |stretch: std::ops::Range<usize>| Some(stretch.start + memrchr2(b'\n', b'\r', &bytes[stretch])? + 1);
            return outside.into_iter().rev().find_map(last_end).unwrap_or(0);
        };
        (start, at) = (closing + 1, closing + 1);
    }
    bytes.len()
}
