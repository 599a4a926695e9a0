//! Text files and workbooks as tables, and the numbers and times that people write in their cells.
//!
//! `stream` unpacks, decodes and cuts a file into chunks of whole rows, which `csv` and `jsonl` parse; `workbook` reads
//! a sheet whole. `header` finds the columns for CSV and sheets alike. Every cell stays text.
//!
//! A convention, such as the decimal mark or the order of day and month, is settled once for a column: a survey sees
//! its cells and gives a style, which then reads each of them.

mod batch;
mod cell;
mod csv;
mod format;
mod header;
mod jsonl;
mod lines;
mod number;
mod options;
mod small;
mod stream;
#[cfg(test)]
mod tests;
mod time;
mod trailer;
mod workbook;

pub use cell::{Read, looks_like_formula, read_boolean};
pub use csv::split_cells;
pub use format::{TextFormat, open};
pub use number::{DecimalMark, Number, NumberStyle, NumberSurvey, is_currency_sign, readings_of, sign_fits};
pub use options::{Header, TextOptions};
pub use small::{SmallTable, read_lines, read_small_table};
pub use time::{Moment, TimeFormat, TimeStyle, TimeSurvey, is_time};
pub use trailer::FigureLines;
pub use workbook::{Book, Row};
