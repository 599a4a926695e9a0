//! Mapping tables: their rows never overlap, and `to` holds what each use of the table needs.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::{Itertools, izip};
use jiff::tz::TimeZone;

use super::field::find_currency;
use super::keys::TableKeys;
use super::load::{Loader, find};
use super::shape::{Form, Word};
use super::table::{Rows, Table, all_rows};
use super::{At, Mapping, MappingRow};
use crate::error::{Error, Result};
use crate::model::{Currencies, Decimal};
use crate::text::looks_like_formula;

const VALIDITY: [&str; 2] = ["valid_from", "valid_to"];

impl Mapping {
    /// Whether a look-up needs a date.
    pub fn is_dated(&self) -> bool {
        self.rows.iter().any(|row| row.valid_from.is_some() || row.valid_to.is_some())
    }
}

/// What a job uses a table for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Purpose {
    Codes,
    Currencies,
    Factors,
    Rates,
    Zones,
}

/// An entry of `mappings`, and what has been made of it for each purpose so far.
pub(super) struct Declared {
    table: Table,
    rows: Vec<MappingRow>,
    made: HashMap<Purpose, Option<Arc<Mapping>>>,
}

impl Loader {
    pub(super) fn declare_mapping(&mut self, name: &str, form: Form<At<String>, TableKeys>) -> Option<Declared> {
        let table = self.table(form, Some(name), &["from", "to"])?;
        // Other columns are notes, but to pass over a misspelt date column would apply old rows for ever.
        let is_misspelt = |(index, column): &(usize, &str)| {
            let is_near = |known: &&str| strsim::osa_distance(known, &column.to_lowercase()) <= 2;
            (column.to_lowercase().starts_with("valid") || VALIDITY.iter().any(is_near))
                && !VALIDITY.iter().any(|known| table.column(known) == Some(*index))
        };
        for (_, column) in table.columns().enumerate().filter(is_misspelt) {
            let error = Error::job(format!("the column `{column}` would have no effect"));
            self.mistakes.add(table.mistake(error.help("the dates of a row are `valid_from` and `valid_to`")));
        }
        let [starts, ends] = table.dates(VALIDITY).map(|dates| self.rows(dates));
        let cells = izip!(table.cells("from"), table.cells("to"), starts?, ends?);
        let rows = self.rows(all_rows(cells.map(|((line, from), (_, to), valid_from, valid_to)| {
            let Some(from) = from else {
                return Err(table.mistake_in(line, "`from` is blank", "remove the row; a null always stays null"));
            };
            if valid_from.zip(valid_to).is_some_and(|(start, end)| start >= end) {
                let cure = "`valid_to` is the first day on which the row no longer holds";
                return Err(table.mistake_in(line, "`valid_from` is not before `valid_to`", cure));
            }
            Ok(MappingRow { from: unescape_code(from), to: to.map(unescape_code), valid_from, valid_to })
        })))?;
        let rows = self.rows(without_overlap(&table, rows))?;
        Some(Declared { table, rows, made: HashMap::new() })
    }

    pub(super) fn mapping(&mut self, name: &At<String>, purpose: Purpose) -> Option<Arc<Mapping>> {
        let found = find(name, &self.mappings, "mappings");
        let index = self.parse(name, |_| found)?;
        let (name, Some(declared)) = self.mappings.get_index(index)? else { return None };
        if let Some(made) = declared.made.get(&purpose) {
            return made.clone();
        }
        let (name, rows) = (name.clone(), declared.rows_for(purpose, &self.currencies));
        let made = self.rows(rows).map(|rows| Arc::new(Mapping { name, rows }));
        self.mappings[index].as_mut()?.made.insert(purpose, made.clone());
        made
    }
}

impl Declared {
    fn rows_for(&self, purpose: Purpose, currencies: &Currencies) -> Rows<MappingRow> {
        match purpose {
            Purpose::Codes => Ok(self.rows.clone()),
            Purpose::Currencies => self.each_to(|code| find_currency(currencies, code)),
            Purpose::Zones => self.each_to(TimeZone::parse),
            Purpose::Factors => self.with_numbers("a factor", |_| true),
            Purpose::Rates => {
                let mut rows = self.with_numbers("a rate above zero", |rate| rate > Decimal::ZERO)?;
                rows.iter_mut().for_each(|row| row.from = row.from.to_uppercase());
                without_overlap(&self.table, rows)
            }
        }
    }

    fn each_to<T>(&self, parse: impl Fn(&str) -> Result<T>) -> Rows<MappingRow> {
        all_rows(self.table.cells("to").zip(&self.rows).map(|((line, _), row)| {
            let to = row
                .to
                .as_deref()
                .ok_or_else(|| self.table.mistake_in(line, "`to` is blank", "fill it in, or remove the row"))?;
            parse(to).map_err(|error| self.table.mistake(error.within(format!("line {line}"))))?;
            Ok(row.clone())
        }))
    }

    fn with_numbers(&self, noun: &str, wanted: fn(Decimal) -> bool) -> Rows<MappingRow> {
        let numbers = self.table.numbers("to", noun, wanted)?;
        let plain = |(row, number): (&MappingRow, Decimal)| MappingRow { to: Some(number.to_string()), ..row.clone() };
        Ok(self.rows.iter().zip(numbers).map(plain).collect())
    }
}

/// Removes the `'` that keeps a spreadsheet from running a code as a formula.
fn unescape_code(cell: &str) -> String {
    cell.strip_prefix('\'').filter(|code| looks_like_formula(code)).unwrap_or(cell).to_owned()
}

fn without_overlap(table: &Table, rows: Vec<MappingRow>) -> Rows<MappingRow> {
    let lines = table.cells("from").map(|(line, _)| line);
    // In order of their starts, rows that overlap at all have a pair of neighbours that do.
    let sorted = rows.iter().zip(lines).sorted_by_key(|(row, _)| (&row.from, row.valid_from));
    all_rows(sorted.tuple_windows().map(|((earlier, a), (later, b))| {
        let is_over = earlier.valid_to.zip(later.valid_from).is_some_and(|(end, start)| end <= start);
        if earlier.from != later.from || is_over {
            return Ok(());
        }
        let cause = format!("lines {} and {} overlap: both map `{}`", a.min(b), a.max(b), later.from);
        let cure = "remove one, or end one with a `valid_to` no later than the other's `valid_from`";
        Err(table.mistake(Error::job(cause).help(cure)))
    }))?;
    Ok(rows)
}
