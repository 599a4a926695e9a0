//! How one field is computed: an input, then steps, each a kernel over a whole batch.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int16Array, RecordBatch, StringViewArray, UInt16Array, new_empty_array,
};
use datafusion::arrow::compute::{cast, nullif};
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use jiff::tz::TimeZone;

use super::convention::Style;
use super::findings::Findings;
use super::lookup::{Distinct, Table};
use super::money::{self, Conversion, CurrencyOf, Factor};
use super::sql::Program;
use super::time::{self, ZoneOf};
use crate::error::{Error, Result};
use crate::job::Case;
use crate::model::Currencies;
use crate::text::read_boolean;
use crate::values::{self, UTC, decimal_at, relabel, spell};

/// One field of a batch.
pub struct Values {
    pub array: ArrayRef,
    /// Never null: see [`Currencies::UNKNOWN`].
    pub currency: Option<UInt16Array>,
    /// For a local time that occurs twice, the seconds from the earlier instant, which `array` holds, to the later.
    pub fold: Option<Int16Array>,
    /// What the diff shows beside the value, each with the ending of its column's name.
    pub extras: Vec<(&'static str, ArrayRef)>,
    pub findings: Findings,
    /// Of times that were text, those that had an offset, where others had none.
    zoned_rows: Option<BooleanArray>,
}

impl Values {
    /// A missing amount needs no currency, unit or rate.
    pub(super) fn absorb_where_present(&mut self, findings: Findings) {
        self.findings.problems.extend(findings.problems.into_iter().filter(|(row, _)| self.array.is_valid(*row)));
    }
}

#[derive(Clone, Debug)]
pub enum Input {
    /// By its place in the scanned batch.
    Column(usize, DataType),
    Sql(Arc<Program>),
}

#[derive(Clone, Debug)]
pub enum Step {
    /// Keeps the values as they are now, for the diff.
    KeepRaw,
    /// A change of type that loses nothing, or rounds to a float.
    Cast(DataType),
    Spell,
    Trim,
    Case(Case),
    Map(Arc<Table>),
    RefuseLeadingZeros(Error),
    Read(Style),
    ReadFloat {
        style: Style,
        single: bool,
    },
    ReadBoolean,
    /// Decimals that have no fraction, as integers.
    Whole,
    Epoch(TimeUnit),
    Currency(CurrencyOf, Arc<Currencies>),
    Unit(Factor),
    Convert(Conversion, Arc<Currencies>),
    Round(u8),
    Zone(ZoneOf),
    Date(TimeZone),
    TruncateToMilliseconds(i64),
    DayStart(TimeZone),
}

#[derive(Clone, Debug)]
pub struct Chain {
    pub input: Input,
    pub steps: Vec<Step>,
}

impl Chain {
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<Values> {
        let mut findings = Findings::default();
        let array = match &self.input {
            Input::Column(_, data_type) if batch.num_rows() == 0 => new_empty_array(data_type),
            Input::Column(place, _) => batch.column(*place).clone(),
            Input::Sql(program) => program.evaluate(batch, &mut findings)?,
        };
        let mut values = Values { array, currency: None, fold: None, extras: Vec::new(), findings, zoned_rows: None };
        self.steps.iter().try_for_each(|step| step.apply(&mut values, batch))?;
        Ok(values)
    }

    /// The values of no rows, which show the types.
    pub fn shape(&self) -> Result<Values> {
        self.evaluate(&RecordBatch::new_empty(datafusion::arrow::datatypes::Schema::empty().into()))
    }
}

fn change_text<T: AsRef<str>>(text: &ArrayRef, change: impl Fn(&str) -> T) -> ArrayRef {
    Arc::new(text.as_string_view().iter().map(|cell| cell.map(&change)).collect::<StringViewArray>())
}

fn has_leading_zero(cell: &&str) -> bool {
    matches!(cell.trim_start().trim_start_matches(['-', '+']).as_bytes(), [b'0', b'0'..=b'9', ..])
}

fn whole_numbers(decimals: &ArrayRef, findings: &mut Findings) -> Result<ArrayRef> {
    let (whole, scale) = values::digits_of(decimals.data_type()).unwrap_or_default();
    let mut integers = decimals.clone();
    if scale > 0 {
        let has_fraction = |row| {
            let fraction = decimal_at(decimals, row).map(|number| number.trimmed(0)).filter(|number| number.scale > 0);
            Some(fraction.inspect(|number| findings.problem(row, number, "is not a whole number")).is_some())
        };
        integers = values::round(&nullif(decimals, &(0..decimals.len()).map(has_fraction).collect())?, 0)?;
    }
    Ok(if whole <= 18 { cast(&integers, &DataType::Int64)? } else { integers })
}

impl Step {
    fn apply(&self, values: &mut Values, batch: &RecordBatch) -> Result<()> {
        let (array, findings) = (&values.array, &mut values.findings);
        values.array = match self {
            Step::KeepRaw => {
                values.extras.push(("raw", array.clone()));
                return Ok(());
            }
            Step::Cast(DataType::BinaryView) => cast(&cast(array, &DataType::Binary)?, &DataType::BinaryView)?,
            Step::Cast(data_type) => cast(array, data_type)?,
            Step::Spell => Arc::new(spell(array)?),
            Step::Trim => {
                Arc::new(array.as_string_view().iter().map(|cell| cell.map(str::trim)).collect::<StringViewArray>())
            }
            Step::Case(Case::Lower) => change_text(array, str::to_lowercase),
            Step::Case(Case::Upper) => change_text(array, str::to_uppercase),
            Step::Map(table) => {
                let mapped = table.translate(Distinct::of(array)?, batch, findings)?;
                mapped.spread(&mapped.values)?
            }
            Step::RefuseLeadingZeros(error) => {
                return match array.as_string_view().iter().flatten().find(has_leading_zero) {
                    Some(cell) => Err(error.clone().within(format_args!("`{cell}` has a leading zero"))),
                    None => Ok(()),
                };
            }
            Step::Read(style) => {
                values.zoned_rows = style.zoned_rows(array);
                style.read(array, findings)?
            }
            Step::ReadFloat { style, single } => style.read_floats(array, *single, findings)?,
            Step::ReadBoolean => {
                let read = |(row, cell): (usize, Option<&str>)| {
                    let cell = cell.map(str::trim).filter(|cell| !cell.is_empty())?;
                    read_boolean(cell).or_else(|| {
                        findings.problem(row, cell, "is neither true nor false");
                        None
                    })
                };
                Arc::new(array.as_string_view().iter().enumerate().map(read).collect::<BooleanArray>())
            }
            Step::Whole => whole_numbers(array, findings)?,
            Step::Epoch(unit) => {
                relabel(&cast(array, &DataType::Int64)?, DataType::Timestamp(*unit, Some(UTC.into())))?
            }
            Step::Currency(of, known) => {
                values.array = values::as_decimal(array)?;
                return money::denominate(values, of, known, batch);
            }
            Step::Unit(factor) => return factor.apply(values, batch),
            Step::Convert(conversion, known) => return conversion.apply(values, known, batch),
            Step::Round(places) => values::round(array, *places)?,
            Step::Zone(of) => {
                let zoned_rows = values.zoned_rows.take();
                return time::to_instants(values, of, zoned_rows.as_ref(), batch);
            }
            Step::TruncateToMilliseconds(step) => time::truncate(array, *step)?,
            Step::Date(zone) => {
                values.fold = None;
                time::to_dates(array, zone)?
            }
            Step::DayStart(zone) => {
                values.fold = None;
                time::to_day_starts(array, zone)?
            }
        };
        Ok(())
    }
}
