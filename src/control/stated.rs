//! Finds what is stated in the lines around a table, or in a side file.

use crate::job::Finder;
use crate::text::{TextOptions, is_currency_sign, split_cells};

/// The comma comes last, since it may also be part of a number.
const SEPARATORS: [u8; 4] = *b";\t|,";

/// The text of a figure.
pub struct Cell {
    pub line: u64,
    pub text: String,
    /// A currency that has a cell of its own next to it.
    pub sign: Option<String>,
}

pub fn find(finder: &Finder, lines: &[(u64, String)], options: &TextOptions) -> Vec<Cell> {
    let separators = || options.delimiter.into_iter().chain(SEPARATORS);
    let in_line = |(index, (line, text)): (usize, &(u64, String))| match finder {
        Finder::Pattern(pattern) => {
            Some(Cell { line: *line, text: pattern.captures(text)?.get(1)?.as_str().trim().to_owned(), sign: None })
        }
        Finder::Beside(label) => separators().find_map(|it| beside(label, *line, split_cells(text, it, options))),
        Finder::Under(label) => separators().find_map(|separator| {
            let is_label = |cell: &String| after_label(cell, label) == Some("");
            let position = split_cells(text, separator, options).iter().position(is_label)?;
            let (line, below) = lines.get(index + 1)?;
            let text = split_cells(below, separator, options).into_iter().nth(position)?;
            Some(Cell { line: *line, text, sign: None })
        }),
        Finder::Row(_) => None,
    };
    lines.iter().enumerate().filter_map(in_line).collect()
}

/// What follows the label and its colon in `cell`, if that starts with the label.
fn after_label<'a>(cell: &'a str, label: &str) -> Option<&'a str> {
    const COLONS: [char; 3] = [':', '：', '='];
    let label = label.trim().trim_end_matches(COLONS).trim_end();
    let cell = cell.trim_start_matches(['#', ' ']);
    let (start, rest) = cell.split_at_checked(label.trim_start_matches(['#', ' ']).len())?;
    label.to_lowercase().ends_with(&start.to_lowercase()).then_some(())?;
    let rest = rest.trim_start();
    // A spreadsheet pads a short line with separators.
    let value = rest.strip_prefix(COLONS).or(rest.is_empty().then_some(rest))?.trim();
    (!value.starts_with([';', '|', ','])).then(|| value.trim_end_matches([';', '|', ',', '\t']))
}

fn beside(label: &str, line: u64, cells: Vec<String>) -> Option<Cell> {
    let (position, rest) = cells.iter().enumerate().find_map(|(at, cell)| Some((at, after_label(cell, label)?)))?;
    let filled = [rest].into_iter().chain(cells[position + 1..].iter().map(String::as_str)).filter(|it| !it.is_empty());
    let (signs, texts): (Vec<&str>, Vec<&str>) = filled.take(2).partition(|cell| is_currency_sign(cell));
    Some(Cell { line, text: texts.first()?.to_string(), sign: signs.first().map(ToString::to_string) })
}

/// Why no figure was found.
pub fn missing(finder: &Finder) -> String {
    match finder {
        Finder::Pattern(pattern) => format!("no line outside the table matches `{pattern}`"),
        Finder::Under(label) => format!("no figure is stated under `{label}`"),
        Finder::Beside(label) => format!("no figure is stated beside `{label}`"),
        Finder::Row(sql) => format!("no row with `{}` states a figure", **sql),
    }
}
