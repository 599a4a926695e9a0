//! Look-ups in mapping tables. A batch's distinct values are looked up once each.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Date32Array, RecordBatch, StringViewArray, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Date32Type, Int32Type, Int64Type};
use foldhash::HashMap;
use jiff::civil::Date;

use super::chain::Chain;
use super::findings::Findings;
use crate::error::Result;
use crate::job::Mapping;
use crate::values::{day_number, spell};

/// A column as its distinct values, spelled, and the place of each row's value among them.
pub struct Distinct {
    pub values: StringViewArray,
    pub places: Vec<u32>,
}

/// Numbers the keys as they first appear, and gives the row where each does. Null is one more value.
fn number_keys(keys: impl Iterator<Item = u128>, array: &dyn Array) -> (Vec<u32>, Vec<u32>) {
    const UNSEEN: u32 = u32::MAX;
    let (mut known, mut first_rows, mut null_place) = (HashMap::<Option<u128>, u32>::default(), Vec::new(), None);
    let mut place_of = |key, row: usize| {
        *known.entry(key).or_insert_with(|| {
            first_rows.push(row as u32);
            first_rows.len() as u32 - 1
        })
    };
    // Most columns have a few values, and these answer for them with one comparison.
    let mut recent = [(0, UNSEEN); 256];
    let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
    let places = keys.enumerate().map(|(row, key)| {
        if nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return *null_place.get_or_insert_with(|| place_of(None, row));
        }
        let folded = key as u64 ^ ((key >> 64) as u64).rotate_left(29);
        let seen = &mut recent[(folded.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as usize];
        if (seen.0 != key) | (seen.1 == UNSEEN) {
            *seen = (key, place_of(Some(key), row));
        }
        seen.1
    });
    (places.collect(), first_rows)
}

impl Distinct {
    /// Long texts count as distinct unless they come from one dictionary, which costs time only.
    pub fn of(array: &ArrayRef) -> Result<Self> {
        let (places, first_rows) = match array.data_type() {
            DataType::Utf8View => number_keys(array.as_string_view().views().iter().copied(), array),
            DataType::Int32 => {
                number_keys(array.as_primitive::<Int32Type>().values().iter().map(|v| *v as u128), array)
            }
            DataType::Int64 => {
                number_keys(array.as_primitive::<Int64Type>().values().iter().map(|v| *v as u128), array)
            }
            _ => return Self::of(&(Arc::new(spell(array)?) as ArrayRef)),
        };
        Ok(Self { values: spell(&take(array, &UInt32Array::from(first_rows), None)?)?, places })
    }

    /// For each row, what `distinct` holds for its value.
    pub fn spread(&self, distinct: &dyn Array) -> Result<ArrayRef> {
        Ok(take(distinct, &UInt32Array::from(self.places.clone()), None)?)
    }

    /// Notes a problem for each row whose value `complain` has one about.
    pub fn check(&self, findings: &mut Findings, complain: impl Fn(usize) -> Option<String>) {
        let complaints: Vec<Option<String>> = (0..self.values.len()).map(complain).collect();
        if complaints.iter().any(Option::is_some) {
            for (row, place) in self.places.iter().map(|place| *place as usize).enumerate() {
                let value = if self.values.is_null(place) { "null" } else { self.values.value(place) };
                complaints[place].iter().for_each(|complaint| findings.problem(row, value, complaint));
            }
        }
    }
}

/// The day that picks among a table's dated rows.
#[derive(Clone, Debug)]
pub enum Day {
    Fixed(Option<Date>),
    /// Gives dates.
    Of(Arc<Chain>),
}

impl Day {
    pub fn of_rows(&self, batch: &RecordBatch) -> Result<Date32Array> {
        Ok(match self {
            Day::Fixed(None) => Date32Array::new_null(batch.num_rows()),
            Day::Fixed(Some(day)) => Date32Array::from_value(day_number(*day), batch.num_rows()),
            Day::Of(chain) => chain.evaluate(batch)?.array.as_primitive::<Date32Type>().clone(),
        })
    }
}

#[derive(Debug)]
pub struct Table {
    pub mapping: Arc<Mapping>,
    pub day: Day,
    /// For each `from`, its rows by their first day.
    rows: HashMap<String, Vec<u32>>,
    /// For each row, its half-open span of day numbers.
    spans: Vec<(i32, i32)>,
    to: StringViewArray,
}

/// A column's distinct values, or pairs of value and day, with the table's row for each.
pub struct Found {
    pub from: Distinct,
    pub rows: UInt32Array,
}

impl Table {
    pub fn new(mapping: Arc<Mapping>, day: Day) -> Self {
        let span = |row: &crate::job::MappingRow| {
            (row.valid_from.map_or(i32::MIN, day_number), row.valid_to.map_or(i32::MAX, day_number))
        };
        let spans: Vec<_> = mapping.rows.iter().map(span).collect();
        let mut rows = HashMap::<String, Vec<u32>>::default();
        for (index, row) in mapping.rows.iter().enumerate() {
            rows.entry(row.from.clone()).or_default().push(index as u32);
        }
        rows.values_mut().for_each(|rows| rows.sort_by_key(|row| spans[*row as usize]));
        let to = mapping.rows.iter().map(|row| row.to.as_deref()).collect();
        let day = if mapping.is_dated() || matches!(day, Day::Of(_)) { day } else { Day::Fixed(None) };
        Self { mapping, day, rows, spans, to }
    }

    /// With no day, only a row without dates will do.
    fn row_for(&self, from: &str, day: Option<i32>) -> Option<u32> {
        let rows = self.rows.get(from)?;
        let (first, last) = day.map_or((i32::MIN, i32::MAX - 1), |day| (day, day));
        let row = *rows[..rows.partition_point(|row| self.spans[*row as usize].0 <= first)].last()?;
        (last < self.spans[row as usize].1).then_some(row)
    }

    /// A value with no row is a problem, unless it is null or `needs_no_row`.
    pub fn find(
        &self,
        mut from: Distinct,
        batch: &RecordBatch,
        needs_no_row: impl Fn(&str) -> bool,
        findings: &mut Findings,
    ) -> Result<Found> {
        let days: Vec<Option<i32>> = match &self.day {
            Day::Fixed(day) => vec![day.map(day_number); from.values.len()],
            Day::Of(_) => {
                let days = self.day.of_rows(batch)?;
                let pair = |(place, day): (&u32, Option<i32>)| {
                    u128::from(*place) << 64 | day.map_or(u64::MAX, |d| (d as u32).into()) as u128
                };
                let (places, first_rows) =
                    number_keys(from.places.iter().zip(&days).map(pair), &Date32Array::new_null(0));
                let firsts: UInt32Array = first_rows.iter().map(|row| from.places[*row as usize]).collect();
                from = Distinct { values: take(&from.values, &firsts, None)?.as_string_view().clone(), places };
                first_rows.iter().map(|row| days.is_valid(*row as usize).then(|| days.value(*row as usize))).collect()
            }
        };
        let rows: UInt32Array = from.values.iter().zip(&days).map(|(value, day)| self.row_for(value?, *day)).collect();
        from.check(findings, |place| {
            let lacks = rows.is_null(place) && from.values.is_valid(place) && !needs_no_row(from.values.value(place));
            lacks.then(|| {
                let when = match days[place].and_then(Date32Type::to_naive_date_opt) {
                    _ if !self.rows.contains_key(from.values.value(place)) => String::new(),
                    Some(day) => format!(" for {day}"),
                    None => " for a row with no date".to_owned(),
                };
                format!("has no row in the table `{}`{when}", self.mapping.name)
            })
        });
        Ok(Found { from, rows })
    }

    /// The column with each value replaced by its `to`.
    pub fn translate(&self, from: Distinct, batch: &RecordBatch, findings: &mut Findings) -> Result<Distinct> {
        let Found { from, rows } = self.find(from, batch, |_| false, findings)?;
        Ok(Distinct { values: take(&self.to, &rows, None)?.as_string_view().clone(), places: from.places })
    }
}

/// A column that says, perhaps through a table, which currency, unit or zone each row has.
#[derive(Clone, Debug)]
pub struct Lookup {
    pub column: Arc<Chain>,
    pub table: Option<Arc<Table>>,
}

impl Lookup {
    /// `findings` learns of the values that the table lacks; they are null in the result.
    pub fn evaluate(&self, batch: &RecordBatch, findings: &mut Findings) -> Result<Distinct> {
        let from = Distinct::of(&self.column.evaluate(batch)?.array)?;
        match &self.table {
            Some(table) => table.translate(from, batch, findings),
            None => Ok(from),
        }
    }
}
