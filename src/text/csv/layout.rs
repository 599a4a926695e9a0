//! Settles a CSV file's separator, header and columns from its first lines.

use std::cmp::Reverse;
use std::ops::Range;

use super::records::{Flaw, Records};
use crate::error::{Error, Result};
use crate::limits::COLUMNS;
use crate::text::header::{Columns, Line, TableStart};
use crate::text::lines::{bad_line, split_line};
use crate::text::stream::{Body, Window, row_too_long};
use crate::text::trailer::{Look, refuse_rows_above_header};
use crate::text::{Header, TextOptions};

const DELIMITERS: [u8; 4] = *b",;\t|";

#[derive(Debug, Default)]
pub struct Layout {
    pub body: Body,
    pub columns: Columns,
    /// Empty without `stop_at`.
    pub look: Look,
}

impl Layout {
    pub fn find(window: &mut Window, options: &TextOptions, wanted: &[String]) -> Result<Self> {
        window.fill_lines(options.header.lines_to_search())?;
        let (name, text) = (window.name, window.text.as_str());
        if split_line(text).0.contains('\0') {
            return Err(bad_line(name, 1, "this is not text in the expected encoding")
                .help("name the file's `encoding`, such as `utf-16le`, or its `format`"));
        }
        let (stated, start) = stated_delimiter(text).map_or((None, 0), |(delimiter, start)| (Some(delimiter), start));
        let delimiters = match options.delimiter.or(stated) {
            Some(delimiter) if delimiter.is_ascii() && !b"\"\r\n".contains(&delimiter) => vec![delimiter],
            Some(_) => {
                return Err(Error::job("`delimiter` must be an ASCII character other than a quote or a line end"));
            }
            None => DELIMITERS.into_iter().filter(|&byte| byte == b',' || text.contains(char::from(byte))).collect(),
        };
        let mut readings = Vec::new();
        let mut failure = None;
        for delimiter in delimiters {
            let head = Head::read(window, start, delimiter, options);
            match options.header.find(&head.lines, wanted) {
                Ok(Some(header)) => readings.push((head, header)),
                // A file of nothing but `;;` is empty, though a comma would find a column in it.
                Ok(None) if window.is_last => return Ok(Self::empty(text.len())),
                Ok(None) => {}
                Err(error) => failure = Some(error.within(name)),
            }
        }
        match readings.iter().min_by_key(|(head, header)| Reverse(head.fit(header.index, wanted))) {
            Some((head, header)) => head.layout(*header, window, options, wanted),
            None if split_line(text).1.is_empty() => Err(failure.unwrap_or_else(|| row_too_long(name, 1))),
            None => Err(failure.unwrap_or_else(|| {
                Error::input("its first lines hold no header").within(name).help("give the header's line with `header`")
            })),
        }
    }

    fn empty(length: usize) -> Self {
        Self { body: Body { title_bytes: length, start: length, delimiter: None }, ..Self::default() }
    }
}

/// The separator of a first line such as `sep=;`, and where the next line starts.
fn stated_delimiter(text: &str) -> Option<(u8, usize)> {
    let (line, rest) = split_line(text);
    let (key, value) = line.trim_matches('"').as_bytes().split_at_checked(4)?;
    let (&delimiter, padding) = value.split_first()?;
    let is_stated = key.eq_ignore_ascii_case(b"sep=") && padding.iter().all(|&byte| byte == delimiter || byte == b' ');
    is_stated.then_some((delimiter, text.len() - rest.len()))
}

/// The first lines as one separator splits them.
struct Head<'a> {
    delimiter: u8,
    lines: Vec<Line<'a>>,
    /// For each line, its bytes and what is wrong with it.
    extents: Vec<(Range<usize>, Option<Flaw>)>,
}

impl<'a> Head<'a> {
    fn read(window: &'a Window, start: usize, delimiter: u8, options: &TextOptions) -> Self {
        let mut head = Self { delimiter, lines: Vec::new(), extents: Vec::new() };
        let mut records = Records::new(&window.text, delimiter);
        if start > 0 {
            records.skip_line();
        }
        while !records.rest().is_empty() && head.lines.len() < options.header.lines_to_search() {
            let (at, number, rest) = (records.at, records.line, records.rest());
            if options.is_comment(rest) && options.header != Header::Line(number) {
                records.skip_line();
                continue;
            }
            let flaw = records.read().err();
            let cells = match flaw {
                None if !records.is_ended && !window.is_last => break,
                None => (0..records.width()).map(|position| records.cell(position, options)).collect(),
                // A title need not be proper CSV, so a flaw counts only if the line turns out to be the header.
                Some(_) => {
                    records.skip_line();
                    let cells = split_line(rest).0.split(char::from(delimiter)).take(COLUMNS);
                    cells.map(|cell| options.clean(cell.trim_matches('"')).into()).collect()
                }
            };
            let line = Line { number, cells };
            if line.reach() > 0 || flaw.is_some() {
                head.lines.push(line);
                head.extents.push((at..records.at, flaw));
            }
        }
        head
    }

    /// How well this separator does with the header at `index`; more is better.
    fn fit(&self, index: usize, wanted: &[String]) -> impl Ord + use<> {
        let header = &self.lines[index];
        let (held, width) = (header.holds(wanted), header.cells.len());
        let earliness = Reverse(if held > 0 && held == wanted.len() { header.number } else { 0 });
        let agreeing =
            self.lines[index..].iter().filter(|line| line.cells.len() >= width && line.reach() <= width).count();
        // Where semicolons split every line evenly, the commas are decimal marks.
        (held, earliness, width > 1, agreeing, width > 1 && self.delimiter == b';', width)
    }

    fn layout(&self, start: TableStart, window: &Window, options: &TextOptions, wanted: &[String]) -> Result<Layout> {
        let TableStart { index, has_header } = start;
        let (first, (bytes, flaw)) = (&self.lines[index], &self.extents[index]);
        let body = |start| Body { title_bytes: bytes.start, start, delimiter: Some(self.delimiter) };
        let rows = |from: usize| {
            let rows = self.lines.iter().zip(&self.extents).skip(from);
            let rows = rows.take_while(|(_, (bytes, _))| !options.stops_at(split_line(&window.text[bytes.clone()]).0));
            rows.map(|(row, _)| row)
        };
        let layout = |body, columns| {
            let look = options.stop_at.as_ref().map(|_| Look::of(&columns, rows(index).map(|row| &row.cells)));
            Layout { body, columns, look: look.unwrap_or_default() }
        };
        if !has_header {
            return Ok(layout(body(bytes.start), Columns::numbered(first.cells.len())));
        }
        if let Some(flaw) = flaw {
            return Err(flaw.into_error(window.name, first.number));
        }
        let mut has_values = vec![false; first.cells.len()];
        // A row that is wider than the header has slipped, so it shows nothing about the columns.
        for row in rows(index + 1).filter(|row| row.cells.len() <= first.cells.len()) {
            has_values.iter_mut().zip(&row.cells).for_each(|(has_value, cell)| *has_value |= !cell.is_empty());
        }
        let columns = Columns::named(first, &has_values);
        if index > 0 {
            let look = Look::of(&columns, rows(index).map(|row| &row.cells));
            // In a file of one column, a value that contains a delimiter can pass for the header.
            let may_be_one_column = wanted.is_empty() && !rows(index).any(Line::has_number_or_time);
            let is_row = |line: &Line| {
                look.fits(&columns, &line.cells)
                    || may_be_one_column && line.cells.len() == 1 && rows(index).count() <= index
            };
            refuse_rows_above_header(window.name, &self.lines[..index], first, is_row, options)?;
        }
        Ok(layout(body(bytes.end), columns))
    }
}
