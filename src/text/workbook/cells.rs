//! The cells of a workbook, as text.

use std::borrow::Cow;
use std::io::{self, Cursor, Read};

use bytes::Bytes;
use bytesize::ByteSize;
use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};
use zip::ZipArchive;

use crate::error::{Error, Result};
use crate::limits::{self, COLUMNS, WORKBOOK_EXPANDED_BYTES};
use crate::text::TextOptions;
use crate::text::header::Line;
use crate::text::stream::{bad_zip, damaged, failed_read};

const RECALCULATION_FLAGS: [&str; 2] = [r#"fullCalcOnLoad="1""#, r#"fullCalcOnLoad="true""#];

pub struct Cell {
    pub position: usize,
    pub text: Box<str>,
    /// The cell holds a number, which `text` spells plainly.
    pub is_number: bool,
}

/// A row with at least one filled cell.
pub struct Row {
    pub number: u64,
    /// The filled cells, from left to right.
    pub cells: Vec<Cell>,
}

impl Row {
    pub fn cell(&self, position: usize) -> Option<&Cell> {
        self.cells.binary_search_by_key(&position, |cell| cell.position).ok().map(|index| &self.cells[index])
    }

    pub fn text(&self, position: usize) -> Cow<'_, str> {
        self.cell(position).map_or("", |cell| &cell.text).into()
    }

    pub fn reach(&self) -> usize {
        self.cells.last().map_or(0, |last| last.position + 1)
    }

    pub fn line(&self) -> Line<'_> {
        Line { number: self.number, cells: (0..self.reach()).map(|position| self.text(position)).collect() }
    }

    /// The row as a line of text, for a table whose left edge is at `edge`.
    pub fn joined(&self, edge: usize) -> String {
        let first = self.cells.first().map_or(edge, |cell| cell.position.min(edge));
        let cell = |position| match self.text(position) {
            text if text.contains(',') => format!("\"{}\"", text.replace('"', "\"\"")),
            text => text.to_string(),
        };
        (first..self.reach()).map(cell).collect::<Vec<_>>().join(",")
    }
}

pub struct Book<'a> {
    pub name: &'a str,
    xlsx: Xlsx<Cursor<Bytes>>,
    /// The writer calculated no formula, and may have saved 0 as the result of each.
    is_uncalculated: bool,
}

impl<'a> Book<'a> {
    pub fn open(name: &'a str, bytes: Bytes) -> Result<Self> {
        let other_kind = || {
            Error::input("this is not an xlsx workbook, or it has a password")
                .within(name)
                .help("save it as `.xlsx` without a password; if it is text, say `format: csv`")
        };
        if !bytes.starts_with(b"PK") {
            return Err(other_kind());
        }
        let mut zip = ZipArchive::new(Cursor::new(bytes.clone())).map_err(|error| bad_zip(name, error))?;
        if zip.index_for_name("xl/workbook.bin").or(zip.index_for_name("mimetype")).is_some() {
            return Err(other_kind());
        }
        // The sizes that a zip file states may be false, so each part is measured, which also checks its CRC.
        let limit = limits::expanded_bytes(bytes.len() as u64).min(WORKBOOK_EXPANDED_BYTES);
        let mut left = limit;
        for index in 0..zip.len() {
            let part = zip.by_index(index).map_err(|error| bad_zip(name, error))?;
            let size = io::copy(&mut part.take(left + 1), &mut io::sink()).map_err(|error| failed_read(name, error))?;
            left = left.checked_sub(size).ok_or_else(|| too_large(name, limit))?;
        }
        let settings = zip.by_name("xl/workbook.xml").ok().and_then(|part| io::read_to_string(part).ok());
        let is_uncalculated =
            settings.is_some_and(|settings| RECALCULATION_FLAGS.iter().any(|flag| settings.contains(flag)));
        Ok(Self { name, xlsx: Xlsx::new(Cursor::new(bytes)).map_err(|error| damaged(name, error))?, is_uncalculated })
    }

    /// Each worksheet's name, and whether it is visible.
    pub fn sheets(&self) -> Vec<(String, bool)> {
        let sheets = self.xlsx.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
        sheets.map(|sheet| (sheet.name.clone(), sheet.visible == SheetVisible::Visible)).collect()
    }

    /// Up to `most` rows. Only filled cells are held, so one stray cell in a far corner costs nothing.
    pub fn rows(&mut self, sheet: &str, most: usize, options: &TextOptions) -> Result<Vec<Row>> {
        let name = self.name;
        let mut reader = self.xlsx.worksheet_cells_reader(sheet).map_err(|error| damaged(name, error))?;
        let mut rows: Vec<Row> = Vec::new();
        let (mut bytes, mut previous) = (0, None);
        while let Some(cell) = reader.next_cell_with_formula().map_err(|error| damaged(name, error))? {
            let is_placeholder = match cell.value {
                DataRef::Empty => true,
                DataRef::Int(0) | DataRef::Float(0.0) => self.is_uncalculated,
                DataRef::DateTime(time) => self.is_uncalculated && time.as_f64() == 0.0,
                _ => false,
            };
            // A formula that was never calculated must not pass for an empty cell or for zero.
            let formula = cell.formula.as_ref().filter(|_| is_placeholder);
            let shown = formula.map_or_else(|| show(&cell.value), |formula| format!("={formula}").into());
            let text = options.clean(&shown);
            if text.is_empty() {
                continue;
            }
            let (number, position) = (u64::from(cell.pos.0) + 1, cell.pos.1 as usize);
            if position >= COLUMNS || previous.replace(cell.pos) >= Some(cell.pos) {
                return Err(damaged(name, format!("a cell in row {number} of `{sheet}` is out of place")));
            }
            bytes += (text.len() + size_of::<Cell>()) as u64;
            if bytes > WORKBOOK_EXPANDED_BYTES {
                return Err(too_large(name, WORKBOOK_EXPANDED_BYTES));
            }
            let is_number = formula.is_none() && matches!(cell.value, DataRef::Int(_) | DataRef::Float(_));
            let cell = Cell { position, text: text.into(), is_number };
            if let Some(row) = rows.last_mut().filter(|row| row.number == number) {
                row.cells.push(cell);
            } else if rows.len() < most {
                rows.push(Row { number, cells: vec![cell] });
            } else {
                break;
            }
        }
        Ok(rows)
    }
}

pub fn too_large(name: &str, limit: u64) -> Error {
    Error::input(format!("the workbook grows beyond the limit of {}", ByteSize(limit)))
        .within(name)
        .help("save the sheet as CSV, which is read in bounded memory")
}

fn show<'a>(value: &'a DataRef) -> Cow<'a, str> {
    match value {
        DataRef::Empty => "".into(),
        DataRef::SharedString(text) => (*text).into(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.into(),
        DataRef::Int(number) => number.to_string().into(),
        DataRef::Float(number) => show_number(*number).into(),
        DataRef::Bool(value) => value.to_string().into(),
        DataRef::DateTime(time) => show_time(time).into(),
        DataRef::Error(error) => error.to_string().into(),
    }
}

/// Fifteen significant digits, which hide the error of binary fractions. From 10^12 up that could cost a cent.
fn show_number(number: f64) -> String {
    let is_exact = number.fract() == 0.0 || number.abs() >= 1e12;
    let shown = if is_exact { number } else { format!("{number:.14e}").parse().unwrap_or(number) };
    // Adding zero turns -0 into 0.
    (shown + 0.0).to_string()
}

fn show_time(time: &ExcelDateTime) -> String {
    /// The day after 9999-12-31.
    const END: f64 = 2_958_466.0;
    let days = time.as_f64();
    if !(0.0..END).contains(&days) {
        return show_number(days);
    }
    let clock = |hour: u64, minute: u64, second: u64, milli: u64| match milli {
        0 => format!("{hour:02}:{minute:02}:{second:02}"),
        _ => format!("{hour:02}:{minute:02}:{second:02}.{milli:03}"),
    };
    if time.is_duration() || days < 1.0 {
        let millis = (days * 86_400_000.0).round() as u64;
        return clock(millis / 3_600_000, millis / 60_000 % 60, millis / 1000 % 60, millis % 1000);
    }
    let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
    match (hour, minute, second, milli) {
        (0, 0, 0, 0) => format!("{year:04}-{month:02}-{day:02}"),
        _ => {
            format!("{year:04}-{month:02}-{day:02} {}", clock(hour.into(), minute.into(), second.into(), milli.into()))
        }
    }
}
