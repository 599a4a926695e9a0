//! Every break of a check as CSV, safe to open in a spreadsheet. One batch of rows is in memory at a time.

use std::fmt::{Display, Write as _};
use std::io::{self, Write};

use super::dossier::for_each_break;
use crate::breaks::{StoredRun, column};
use crate::error::{Error, Result};
use crate::text::looks_like_formula;

/// Without it, Excel reads UTF-8 in the computer's old code page.
const BYTE_ORDER_MARK: &str = "\u{feff}";

pub fn file_name(check: &str) -> String {
    format!("breaks-{check}.csv")
}

/// `failed` describes an error of `out`.
pub fn write(run: &StoredRun, check: &str, out: impl Write, failed: impl Fn(io::Error) -> Error) -> Result<()> {
    let (mut csv, mut has_headings) = (SafeCsv::new(out), false);
    for_each_break(run, check, |columns, outcome, cells| {
        if !std::mem::replace(&mut has_headings, true) {
            csv.field(column::OUTCOME).and_then(|()| csv.record(columns)).map_err(&failed)?;
        }
        csv.field(outcome.name()).and_then(|()| csv.record(cells)).map_err(&failed)
    })?;
    if !has_headings {
        csv.record([column::OUTCOME, column::BREAK_ID]).map_err(&failed)?;
    }
    csv.flush().map_err(failed)
}

/// CSV in which a spreadsheet finds the right encoding, and no formula.
pub struct SafeCsv<W: Write> {
    csv: csv::Writer<Marked<W>>,
    text: String,
}

/// Starts with the byte order mark, once there is anything to write.
struct Marked<W> {
    out: W,
    mark: &'static str,
}

impl<W: Write> Write for Marked<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write_all(std::mem::take(&mut self.mark).as_bytes())?;
        self.out.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

impl<W: Write> SafeCsv<W> {
    pub fn new(out: W) -> Self {
        Self { csv: csv::Writer::from_writer(Marked { out, mark: BYTE_ORDER_MARK }), text: String::new() }
    }

    fn field(&mut self, value: impl Display) -> io::Result<()> {
        self.text.clear();
        _ = write!(self.text, "{value}");
        if looks_like_formula(&self.text) {
            self.text.insert(0, '\'');
        }
        Ok(self.csv.write_field(&self.text)?)
    }

    /// Writes `values`, and ends the line.
    pub fn record(&mut self, values: impl IntoIterator<Item = impl Display>) -> io::Result<()> {
        values.into_iter().try_for_each(|value| self.field(value))?;
        Ok(self.csv.write_record(None::<&str>)?)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.csv.flush()
    }
}
