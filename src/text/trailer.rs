//! The lines above the header and after `stop_at`. They are not read, so one that looks like a row stops the run.

use regex::Regex;

use super::header::{Columns, Line};
use super::lines::{bad_line, numbered_lines};
use super::{Header, TextOptions, number, time};
use crate::error::Result;

/// So many of a table's first rows show what its rows look like.
const ROWS_SEEN: usize = 100;

/// The lines in which a source's controls find their figures.
#[derive(Clone, Debug, Default)]
pub struct FigureLines {
    pub stating: Vec<Regex>,
    /// Their figures are in the line below.
    pub heading: Vec<Regex>,
}

/// For each column, whether all rows have it filled, a number and a time.
#[derive(Debug, Default)]
pub struct Look(Vec<[bool; 3]>);

fn traits(cell: &str) -> [bool; 3] {
    [!cell.is_empty(), number::is_number(cell), time::is_time(cell)]
}

fn cells_in<'a>(columns: &'a Columns, row: &'a [impl AsRef<str>]) -> impl Iterator<Item = &'a str> {
    columns.positions.iter().map(|position| row.get(*position).map_or("", AsRef::as_ref))
}

impl Look {
    pub fn of<Cell: AsRef<str>>(columns: &Columns, rows: impl Iterator<Item = impl AsRef<[Cell]>>) -> Self {
        let look = |row: &[Cell]| cells_in(columns, row).map(traits).collect::<Vec<_>>();
        let rows = rows.filter(|row| !is_header(columns, row.as_ref())).take(ROWS_SEEN).map(|row| look(row.as_ref()));
        let common = |(a, b): ([bool; 3], [bool; 3])| std::array::from_fn(|index| a[index] && b[index]);
        let all = rows.reduce(|all, row| all.into_iter().zip(row).map(common).collect());
        Self(all.unwrap_or_else(|| vec![[true, false, false]; columns.positions.len()]))
    }

    /// Whether `line` has all that the rows have, or starts another table like this one.
    pub fn fits(&self, columns: &Columns, line: &[impl AsRef<str>]) -> bool {
        let has_all = |(usual, cell): (&[bool; 3], &str)| usual.iter().zip(traits(cell)).all(|(all, own)| own || !all);
        let filled = cells_in(columns, line).filter(|cell| !cell.is_empty()).count();
        is_header(columns, line)
            || filled >= self.0.len().clamp(1, 2) && self.0.iter().zip(cells_in(columns, line)).all(has_all)
    }
}

/// Fails if one of `titles`, the lines above a header that was searched for, could be a row of its table.
pub fn refuse_rows_above_header(
    file: &str,
    titles: &[Line],
    header: &Line,
    is_row: impl Fn(&Line) -> bool,
    options: &TextOptions,
) -> Result<()> {
    let FigureLines { stating, heading } = &options.figure_lines;
    let is_among = |patterns: &[Regex], line: &Line| patterns.iter().any(|it| it.is_match(&line.cells.join(",")));
    let has_figure = |index: usize| {
        is_among(stating, &titles[index])
            || titles[index.saturating_sub(1)..=index].iter().any(|it| is_among(heading, it))
    };
    let mut unexplained = titles.iter().enumerate().filter(|(index, _)| !has_figure(*index)).map(|(_, title)| title);
    match unexplained.find(|title| options.header == Header::Find && is_row(title)) {
        None => Ok(()),
        Some(row) => {
            let cause = format!("this line looks like data, but is above the header in line {}", header.number);
            Err(bad_line(file, row.number, cause).help(format!(
                "move the header above the data, or check `delimiter`; if the line is a title, set `header: {}`",
                header.number
            )))
        }
    }
}

fn is_header(columns: &Columns, row: &[impl AsRef<str>]) -> bool {
    columns.is_header(|position| row.get(position).map_or("", AsRef::as_ref).into())
}

/// Whether `line` is several cells with no digit, as above the totals of a trailer of two lines.
fn are_labels(line: &str) -> bool {
    let labels = line.split([',', ';', '\t', '|']).filter(|cell| cell.contains(char::is_alphabetic));
    labels.count() > 1 && !line.contains(|c: char| c.is_ascii_digit())
}

/// Sees the lines from `stop_at` on, in order.
pub struct Trailer<'a> {
    options: &'a TextOptions,
    is_under_heading: bool,
}

impl<'a> Trailer<'a> {
    pub fn new(options: &'a TextOptions) -> Self {
        Self { options, is_under_heading: false }
    }

    /// Refuses a line that the job does not account for, and that `is_row`.
    pub fn see(&mut self, file: &str, number: u64, line: &str, is_row: impl Fn() -> bool) -> Result<()> {
        let (options, FigureLines { stating, heading }) = (self.options, &self.options.figure_lines);
        if options.clean(line).is_empty() {
            return Ok(());
        }
        let is_among = |patterns: &[Regex]| patterns.iter().any(|pattern| pattern.is_match(line));
        let is_heading = is_among(heading) || options.stops_at(line) && are_labels(line) && !is_row();
        let has_figures = std::mem::replace(&mut self.is_under_heading, is_heading) || is_heading;
        if has_figures || is_among(stating) || options.stops_at(line) || options.is_comment(line) || !is_row() {
            return Ok(());
        }
        Err(bad_line(file, number, "this looks like data, but `stop_at` has ended the data before it").help(
            "narrow `stop_at` if it matched a row, split a file that holds several statements, or, if this line is \
             not data, make `stop_at` match it too",
        ))
    }

    /// Sees each line of `text`, which starts on line `number`.
    pub fn see_all(mut self, file: &str, number: u64, text: &str, is_row: impl Fn(&str) -> bool) -> Result<()> {
        numbered_lines(number, text).try_for_each(|(number, line)| self.see(file, number, line, || is_row(line)))
    }
}
