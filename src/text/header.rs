//! Finds the header among the first lines of a text file or a sheet, and names the columns.

use std::borrow::Cow;
use std::cmp::Reverse;

use itertools::Itertools;

use super::{Header, number, time};
use crate::error::{Error, Result};
use crate::limits::HEADER_LINES;
use crate::model::{Found, find_name};

const NUMBERED_PREFIX: &str = "column_";

/// A line with at least one filled cell. Its cells are trimmed.
pub struct Line<'a> {
    pub number: u64,
    pub cells: Vec<Cow<'a, str>>,
}

impl Line<'_> {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// How far the filled cells reach.
    pub fn reach(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    pub fn has_number_or_time(&self) -> bool {
        self.cells.iter().any(|cell| number::is_number(cell) || time::is_time(cell))
    }

    /// How many of the `wanted` names this line holds.
    pub fn holds(&self, wanted: &[String]) -> usize {
        wanted.iter().filter(|name| find_name(name, self.cells.iter().map(AsRef::as_ref)) != Found::None).count()
    }
}

/// The line at which a table starts.
#[derive(Clone, Copy)]
pub struct TableStart {
    pub index: usize,
    /// Otherwise that line is the first row.
    pub has_header: bool,
}

impl Header {
    /// How many lines a search for the header needs to see.
    pub(super) fn lines_to_search(self) -> usize {
        match self {
            Header::Line(number) => usize::try_from(number).unwrap_or(usize::MAX).saturating_add(HEADER_LINES),
            Header::Find | Header::None => HEADER_LINES,
        }
    }

    /// None if there are no lines.
    pub(super) fn find(self, lines: &[Line], wanted: &[String]) -> Result<Option<TableStart>> {
        let header_at = |index| Some(TableStart { index, has_header: true });
        let headerless = Some(TableStart { index: 0, has_header: false });
        match self {
            _ if lines.is_empty() => Ok(None),
            Header::None => Ok(headerless),
            Header::Find => Ok(match by_names(lines, wanted).or_else(|| by_shape(lines)) {
                None if wanted.iter().all(|name| name.starts_with(NUMBERED_PREFIX)) => headerless,
                index => header_at(index.unwrap_or(0)),
            }),
            Header::Line(number) => {
                lines.iter().position(|line| line.number == number).map(header_at).ok_or_else(|| {
                    Error::job(format!("`header` is line {number}, which holds no column names"))
                        .help("count lines from 1, empty ones too, or leave `header` out to have it found")
                })
            }
        }
    }
}

/// The first line that holds all of `wanted`, or else the fullest of those that hold most.
fn by_names(lines: &[Line], wanted: &[String]) -> Option<usize> {
    let mut best = None;
    for (index, line) in lines.iter().enumerate() {
        match line.holds(wanted) {
            0 => {}
            held if held == wanted.len() => return Some(index),
            held => best = best.max(Some((held, line.filled(), Reverse(index)))),
        }
    }
    best.map(|(_, _, Reverse(index))| index)
}

/// The first line that is as wide as the bulk of the table, since titles are narrower. If that is a row of
/// data, the nearest line above it that is none.
fn by_shape(lines: &[Line]) -> Option<usize> {
    let usual = |measure: &dyn Fn(&Line) -> usize| {
        let counts = lines.iter().map(measure).counts();
        counts.into_iter().max_by_key(|(size, count)| (size * count, *size)).map(|(size, _)| size)
    };
    let (reach, filled) = (usual(&|line| line.reach())?, usual(&|line| line.filled())?);
    let is_wide = |line: &Line| line.reach() >= reach && (line.filled() + 1 >= filled || line.filled() * 2 > filled);
    let index = lines.iter().position(is_wide).unwrap_or(0);
    lines[..=index].iter().rposition(|line| !line.has_number_or_time())
}

/// The columns of a table.
#[derive(Debug, Default)]
pub struct Columns {
    pub names: Vec<String>,
    /// Which cell of a row each column is, ascending.
    pub positions: Vec<usize>,
    /// The header's filled cells with their positions, to know a repeat of it.
    header: Vec<(usize, String)>,
}

impl Columns {
    /// `column_1`, `column_2` and so on.
    pub fn numbered(width: usize) -> Self {
        Self { names: (0..width).map(numbered).collect(), positions: (0..width).collect(), header: Vec::new() }
    }

    /// A position that the header leaves blank is a column only if `has_values` says so. A name that the header
    /// repeats gets its column's number each time, so that a job never reads one of them by chance.
    pub fn named(header: &Line, has_values: &[bool]) -> Self {
        let cell = |position: usize| header.cells.get(position).map_or("", AsRef::as_ref);
        let counts = header.cells.iter().map(AsRef::as_ref).counts();
        let positions: Vec<usize> = (0..header.cells.len().max(has_values.len()))
            .filter(|&position| !cell(position).is_empty() || has_values.get(position) == Some(&true))
            .collect();
        let name = |&position: &usize| {
            let mut name = match cell(position) {
                "" => numbered(position),
                name if counts.get(name) == Some(&1) => return name.to_owned(),
                name => format!("{name}_{}", position + 1),
            };
            while counts.contains_key(name.as_str()) {
                name.push('_');
            }
            name
        };
        let named = positions.iter().filter(|&&position| !cell(position).is_empty());
        let header = named.map(|&position| (position, cell(position).to_owned())).collect();
        Self { names: positions.iter().map(name).collect(), positions, header }
    }

    /// Whether a row, whose cells `cell` gives by position, repeats the header.
    #[inline]
    pub fn is_header<'a>(&self, cell: impl Fn(usize) -> Cow<'a, str>) -> bool {
        !self.header.is_empty() && self.header.iter().all(|(position, name)| cell(*position) == name.as_str())
    }
}

fn numbered(position: usize) -> String {
    format!("{NUMBERED_PREFIX}{}", position + 1)
}
