//! A column's cells as numbers or times, read as a run would read them.

use std::cell::OnceCell;

use super::column::Column;
use super::rule::{Keys, Setting};
use crate::model::Decimal;
use crate::normalise::{Kind, decimal_of_float};
use crate::text::{DecimalMark, NumberSurvey, Read, TimeFormat, TimeSurvey, readings_of};

pub const SECOND: i64 = 1_000_000;
/// So many cells are tried before a column is read whole.
const FIRST_CELLS: usize = 32;
/// Ways to count time, each with the numbers that it gives from about 1995 to 2060.
const COUNTS: [(&str, std::ops::Range<f64>); 4] =
    [("epoch_s", 8e8..3e9), ("epoch_ms", 8e11..3e12), ("epoch_us", 8e14..3e15), ("excel", 35e3..6e4)];

/// Whether most of the first cells pass `test`.
fn begins_with(column: &Column, test: impl Fn(&str) -> bool) -> bool {
    let first = || column.filled().take(FIRST_CELLS);
    first().filter(|cell| test(cell)).count() * 2 > first().count()
}

/// A few cells that cannot be read are faults in the data; more show that it is something else.
fn read_all<T>(column: &Column, read: impl Fn(&str) -> Option<T>) -> Option<Vec<Option<T>>> {
    let values: Vec<_> = column.cells().iter().map(|cell| read(cell?)).collect();
    let filled = column.filled().count();
    (filled - values.iter().flatten().count() <= filled.div_ceil(10)).then_some(values)
}

/// A program writes a number's exponent after a fraction or with a sign, so `219E01` is an identifier.
fn is_code_with_exponent(cell: &str) -> bool {
    let are_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    cell.split_once(['e', 'E']).is_some_and(|(mantissa, exponent)| are_digits(mantissa) && are_digits(exponent))
}

fn value<T>(read: Read<T>) -> Option<T> {
    if let Read::Value(value) = read { Some(value) } else { None }
}

#[derive(Clone)]
pub struct Numbers {
    /// The mark that the job must declare, since the cells do not settle it.
    pub mark: Option<DecimalMark>,
    pub values: Vec<Option<Decimal>>,
    floats: OnceCell<Vec<Option<f64>>>,
}

impl Numbers {
    pub fn new(mark: Option<DecimalMark>, values: Vec<Option<Decimal>>) -> Self {
        Self { mark, values, floats: OnceCell::new() }
    }

    pub fn of(column: &Column) -> Vec<Self> {
        let stored = |read: fn(&str) -> Option<Decimal>| read_all(column, read).map(|values| Self::new(None, values));
        match column.kind() {
            Kind::Integer | Kind::Decimal => stored(|cell| cell.parse().ok()).into_iter().collect(),
            Kind::Float { .. } => stored(|cell| decimal_of_float(cell.parse().ok()?)).into_iter().collect(),
            Kind::Text if column.filled().any(is_code_with_exponent) => Vec::new(),
            Kind::Text if begins_with(column, |cell| !readings_of(cell).is_empty()) => {
                let mut survey = NumberSurvey::default();
                column.filled().for_each(|cell| survey.see(cell));
                let marks = match survey.settle(column.stored.mark) {
                    Ok(_) => vec![None],
                    Err(_) => vec![Some(DecimalMark::Point), Some(DecimalMark::Comma)],
                };
                let read = |mark: Option<DecimalMark>| {
                    let style = survey.settle(mark.or(column.stored.mark)).ok()?;
                    Some(Self::new(mark, read_all(column, |cell| Some(value(style.read(cell))?.value))?))
                };
                marks.into_iter().filter_map(read).collect()
            }
            _ => Vec::new(),
        }
    }

    pub fn are_whole(&self) -> bool {
        self.values.iter().flatten().all(|number| number.trimmed(0).scale == 0)
    }

    /// Good enough to find a factor by. No figure of a run comes from them.
    pub fn floats(&self) -> &[Option<f64>] {
        self.floats.get_or_init(|| self.values.iter().map(|number| number.map(Decimal::to_f64)).collect())
    }

    pub fn keys(&self) -> Keys {
        self.mark.map(|mark| ("decimal", Setting::word(mark.as_char()))).into_iter().collect()
    }
}

#[derive(Clone)]
pub struct Times {
    /// The format that the job must declare, since the cells do not settle it.
    pub format: Option<String>,
    /// They are numbers, such as seconds since 1970.
    pub is_counted: bool,
    pub is_zoned: bool,
    pub has_time: bool,
    /// Microseconds since 1970: of the instant if they are zoned, and else on the wall clock.
    pub values: Vec<Option<i64>>,
}

impl Times {
    pub fn of(column: &Column) -> Vec<Self> {
        if !(column.kind().is_temporal() || column.kind().is_number() || column.kind() == Kind::Text) {
            return Vec::new();
        }
        let mut readings = Vec::new();
        if begins_with(column, crate::text::is_time) {
            let survey = survey(column, None);
            readings.extend(Self::read(column, &survey, None));
            readings.extend(survey.rival_patterns().into_iter().filter_map(|pattern| Self::in_format(column, pattern)));
        }
        for (format, range) in COUNTS {
            if begins_with(column, |cell| cell.parse().is_ok_and(|count| range.contains(&count))) {
                readings.extend(Self::in_format(column, format.to_owned()).map(|it| Self { is_counted: true, ..it }));
            }
        }
        readings
    }

    fn in_format(column: &Column, format: String) -> Option<Self> {
        Self::read(column, &survey(column, Some(format.parse().ok()?)), Some(format))
    }

    fn read(column: &Column, survey: &TimeSurvey, format: Option<String>) -> Option<Self> {
        let style = survey.settle().ok().filter(|style| style.zoned != style.local)?;
        let values = read_all(column, |cell| {
            let moment = value(style.read(cell))?;
            let seconds = moment.seconds - i64::from(moment.offset_seconds.unwrap_or(0));
            Some(seconds * SECOND + i64::from(moment.nanos / 1000))
        })?;
        Some(Self { format, is_counted: false, is_zoned: style.zoned, has_time: style.has_time, values })
    }

    /// What makes a run read `column` so, or as the dates of these times.
    pub fn keys(&self, column: &Column, as_date: bool) -> Keys {
        let as_date = as_date || !self.has_time;
        let is_stored_so = column.kind().is_temporal() && as_date == (column.kind() == Kind::Date);
        let kind = (!is_stored_so).then(|| ("type", Setting::word(if as_date { "date" } else { "timestamp" })));
        kind.into_iter().chain(self.format.iter().map(|format| ("format", Setting::word(format)))).collect()
    }
}

fn survey(column: &Column, format: Option<TimeFormat>) -> TimeSurvey {
    let mut survey = TimeSurvey::new(format);
    column.filled().for_each(|cell| survey.see(cell));
    survey
}
