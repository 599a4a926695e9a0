//! What it means for two rows to agree. This is the only place that says so.

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion::arrow::datatypes::i256;
use jiff::tz::TimeZone;
use smallvec::SmallVec;

use super::group;
use crate::check::shape::{Columns, NEAR_END, Shape};
use crate::error::{Error, Result};
use crate::job::{At, Tolerance};
use crate::join::{Cell, scale_of, whole_to_float};
use crate::model::{Currencies, Decimal, Outcome, Side, Sides};
use crate::normalise::{Kind, day_of, decimal_of_float};
use crate::values::{DAY_SECONDS, day_number};

/// How far apart two values may be, at the scale of their cells.
#[derive(Clone, Debug)]
enum Leeway {
    None,
    Digits(i256),
    /// By currency.
    Minor(Vec<i256>),
    Share(Decimal),
    Float {
        most: Decimal,
        is_share: bool,
    },
    /// Ticks of a time, or days of a date.
    Time(i256),
    BusinessDays {
        most: u32,
        holidays: Vec<i64>,
        zone: Option<TimeZone>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Agreement {
    Agrees,
    Tolerated,
    Differs,
}

/// One field of both sides, and its tolerance.
#[derive(Clone, Debug)]
pub struct Compared {
    /// Among the plan's shared fields.
    pub index: u32,
    pub value: Sides<usize>,
    pub currency: Option<Sides<usize>>,
    fold: Sides<Option<usize>>,
    /// Of a time's ticks, per second.
    per_second: i128,
    leeway: Leeway,
}

/// `amount` at `scale`, cut down: a difference at that scale is within the one exactly when it is within the other.
fn digits_within(amount: Decimal, scale: u8) -> i256 {
    match amount.scale.checked_sub(scale) {
        Some(surplus) => Decimal::power_of_ten(surplus).map_or(i256::ZERO, |power| amount.digits.wrapping_div(power)),
        None => amount.digits_at(scale).unwrap_or(i256::MAX),
    }
}

/// The number of weekdays that are not holidays, from some fixed day up to and with `day`.
fn business_days(day: i64, holidays: &[i64]) -> i64 {
    let since_monday = day + 3;
    since_monday.div_euclid(7) * 5 + since_monday.rem_euclid(7).min(4)
        - holidays.partition_point(|holiday| *holiday <= day) as i64
}

fn within(a: Decimal, b: Decimal, most: Decimal, is_share: bool) -> Option<bool> {
    Some(a.checked_sub(b)?.abs() <= if is_share { a.abs().max(b.abs()).checked_mul(most)? } else { most })
}

impl Compared {
    pub fn new(index: usize, shapes: Sides<&Shape>, fields: Sides<&Columns>) -> Self {
        let scale =
            Side::BOTH.map(|side| scale_of(shapes[side].data_type(fields[side].value))).into_iter().max().unwrap_or(0);
        Self {
            index: index as u32,
            value: fields.map(|field| field.value),
            currency: fields.map(|field| field.currency).both(),
            fold: fields.map(|field| field.fold),
            per_second: 10i128.saturating_pow(scale.into()),
            leeway: Leeway::None,
        }
    }

    /// `scale` is that of the cells, and `zone` the one in which an instant has a date.
    pub fn tolerating(
        mut self,
        tolerance: &At<Tolerance>,
        kind: Kind,
        scale: u8,
        known: &Currencies,
        zone: &TimeZone,
    ) -> Result<Self> {
        let is_float = matches!(kind, Kind::Float { .. });
        let day_nanos = i128::from(DAY_SECONDS) * 1_000_000_000;
        let time = |nanos: i128| {
            Leeway::Time(i256::from_i128(if kind == Kind::Date {
                nanos / day_nanos
            } else {
                nanos / (1_000_000_000 / self.per_second)
            }))
        };
        self.leeway = match &**tolerance {
            _ if kind == Kind::Unknown => Leeway::None,
            Tolerance::Amount(most) | Tolerance::Share(most) if is_float => {
                Leeway::Float { most: *most, is_share: matches!(**tolerance, Tolerance::Share(_)) }
            }
            Tolerance::Amount(most) if kind.is_exact() => Leeway::Digits(digits_within(*most, scale)),
            Tolerance::Share(share) if kind.is_exact() => Leeway::Share(*share),
            Tolerance::Minor(units) if kind == Kind::Money => {
                let most = |places: u8| digits_within(Decimal::new(units.digits, units.scale + places), scale);
                Leeway::Minor(known.all().map(|currency| known.places(currency).map_or(i256::ZERO, most)).collect())
            }
            Tolerance::Time(span) if kind.is_temporal() => time(span.as_nanos()),
            Tolerance::Days(days) if kind.is_temporal() => time(i128::from(*days) * day_nanos),
            Tolerance::BusinessDays(most, holidays) if kind.is_temporal() => {
                let on_weekdays = holidays.iter().filter(|day| day.weekday().to_monday_zero_offset() < 5);
                let holidays =
                    itertools::Itertools::dedup(on_weekdays.map(|day| i64::from(day_number(*day)))).collect();
                let zone = match kind {
                    Kind::Date => None,
                    Kind::Time { zoned: Some(true) } => Some(zone.clone()),
                    _ => Some(TimeZone::UTC),
                };
                Leeway::BusinessDays { most: *most, holidays, zone }
            }
            _ => {
                let cure = match kind {
                    Kind::Money => "write an amount, minor units or a share, such as 0.01, 1 minor or 0.5%",
                    _ if kind.is_number() => {
                        "write a number or a share, such as 0.01 or 0.5%; `minor` needs a `currency`"
                    }
                    _ if kind.is_temporal() => "write a span, such as 3s or 2 days",
                    _ => "only numbers and times have tolerances; if it is one, give the field a `type`",
                };
                return Err(Error::job(format!("this tolerance does not suit a field that is {kind}"))
                    .at(&tolerance.place)
                    .help(cure));
            }
        };
        Ok(self)
    }

    /// For a time: how far apart two may be and still agree, so that the join can settle them.
    pub fn near(&self) -> Option<u64> {
        match &self.leeway {
            Leeway::Time(most) => Some(most.to_i128().and_then(|most| u64::try_from(most).ok()).unwrap_or(u64::MAX)),
            _ => None,
        }
    }

    /// Whether values can agree or be tolerated without being equal.
    pub fn is_loose(&self) -> bool {
        !matches!(self.leeway, Leeway::None) || self.fold.iter().any(Option::is_some)
    }

    pub fn can_fold(&self, side: Side) -> bool {
        self.fold[side].is_some()
    }

    /// The ticks by which a row's time may be later than its cell says.
    pub fn fold(&self, side: Side, row: &[Cell]) -> i128 {
        self.fold[side]
            .and_then(|column| row[column].whole())
            .map_or(0, |seconds| i128::from(seconds) * self.per_second)
    }

    fn numbers(&self, a: i256, b: i256, currency: Cell) -> Agreement {
        let apart = a.checked_sub(b).and_then(i256::checked_abs).unwrap_or(i256::MAX);
        let (close, verdict) = match &self.leeway {
            _ if a == b => return Agreement::Agrees,
            Leeway::None => return Agreement::Differs,
            Leeway::Digits(most) => (apart <= *most, Agreement::Tolerated),
            Leeway::Minor(most) => (currency.whole().is_some_and(|c| apart <= most[c as usize]), Agreement::Tolerated),
            Leeway::Share(share) => {
                (within(Decimal::new(a, 0), Decimal::new(b, 0), *share, true) == Some(true), Agreement::Tolerated)
            }
            // As decimals, 1.01 is within 0.01 of 1.00; as floats it is not.
            Leeway::Float { most, is_share } => {
                let [a, b] = [a, b].map(|bits| whole_to_float(bits.as_i128() as i64));
                let exactly = || within(decimal_of_float(a)?, decimal_of_float(b)?, *most, *is_share);
                let limit = || most.to_f64() * if *is_share { a.abs().max(b.abs()) } else { 1.0 };
                (exactly().unwrap_or_else(|| (a - b).is_finite() && (a - b).abs() <= limit()), Agreement::Tolerated)
            }
            Leeway::Time(most) => (apart <= *most, Agreement::Agrees),
            Leeway::BusinessDays { most, holidays, zone } => {
                let [a, b] = [a, b].map(|value| match zone {
                    Some(zone) => day_of(value.as_i128().div_euclid(self.per_second) as i64, zone),
                    None => value.as_i128() as i64,
                });
                (business_days(a, holidays).abs_diff(business_days(b, holidays)) <= u64::from(*most), Agreement::Agrees)
            }
        };
        if close { verdict } else { Agreement::Differs }
    }

    pub fn agreement(&self, rows: Sides<&[Cell]>) -> Agreement {
        let (a, b) = (rows.left[self.value.left], rows.right[self.value.right]);
        let currencies =
            self.currency.map_or(Sides::new(Cell::Null, Cell::Null), |c| Sides::from_fn(|side| rows[side][c[side]]));
        if a == b && (a.is_null() || currencies.left == currencies.right) {
            return Agreement::Agrees;
        }
        let (Some(a), Some(b), true) = (a.number(), b.number(), currencies.left == currencies.right) else {
            return Agreement::Differs;
        };
        // A local time in the repeated hour agrees if either of its readings does.
        let folds = Sides::from_fn(|side| i256::from_i128(self.fold(side, rows[side])));
        let first = self.numbers(a, b, currencies.left);
        if folds == Sides::default() {
            return first;
        }
        let later = [(a + folds.left, b), (a, b + folds.right), (a + folds.left, b + folds.right)];
        later.into_iter().map(|(a, b)| self.numbers(a, b, currencies.left)).fold(first, Agreement::min)
    }

    /// Where `other`, a value of the opposite side, lies from all that might agree with the row `own`. `slack` is the
    /// widest fold among the rows in question.
    pub fn position(&self, side: Side, own: &[Cell], other: Cell, slack: i128) -> Ordering {
        let value = own[self.value[side]];
        let currency = self.currency.map_or(Cell::Null, |columns| own[columns[side]]);
        let might_agree = value.number().zip(other.number()).is_some_and(|(a, b)| {
            let slack = i256::from_i128(slack);
            let nearer = if slack == i256::ZERO { b } else { a.clamp(b - slack, b + slack) };
            self.numbers(a, nearer, currency) != Agreement::Differs
        });
        if might_agree { Ordering::Equal } else { other.cmp(&value) }
    }
}

/// Some of the plan's shared fields.
pub type Marks = SmallVec<u32, 8>;

/// The fields that a pass compares, in the order of their names.
#[derive(Clone)]
pub struct Comparison {
    pub shapes: Sides<Arc<Shape>>,
    pub fields: Vec<Compared>,
    /// The field of `version`, among the plan's shared fields.
    pub version: Option<u32>,
}

impl Comparison {
    /// The outcome of a pair. `differs` receives the fields that do not simply agree.
    pub fn verdict(&self, rows: Sides<&[Cell]>, differs: &mut Marks) -> Outcome {
        differs.clear();
        let groups = Sides::from_fn(|side| self.shapes[side].group.map_or(Cell::Null, |column| rows[side][column]));
        let mut tolerated = Marks::new();
        for field in &self.fields {
            match field.agreement(rows) {
                _ if groups.iter().any(|group| group::mixed(*group).any(|mixed| mixed == field.index)) => {
                    differs.push(field.index)
                }
                Agreement::Differs => differs.push(field.index),
                Agreement::Tolerated => tolerated.push(field.index),
                Agreement::Agrees => {}
            }
        }
        if Side::BOTH.iter().any(|side| !rows[*side][self.shapes[*side].problem].is_null()) {
            Outcome::Invalid
        } else if !differs.is_empty() {
            if self.has_moved_on(rows) { Outcome::Timing } else { Outcome::Mismatch }
        } else if !tolerated.is_empty() {
            *differs = tolerated;
            Outcome::Tolerated
        } else {
            Outcome::Matched
        }
    }

    /// Whether one side has a newer version, so late in the period that the other may not have heard of it yet.
    fn has_moved_on(&self, rows: Sides<&[Cell]>) -> bool {
        let Some(field) = self.fields.iter().find(|field| Some(field.index) == self.version) else { return false };
        let versions = Sides::from_fn(|side| rows[side][field.value[side]]);
        let newer = if versions.left > versions.right { Side::Left } else { Side::Right };
        let edges = self.shapes[newer].late.and_then(|late| rows[newer][late.edges].whole()).unwrap_or(0);
        versions.left != versions.right && !versions[newer.other()].is_null() && edges & NEAR_END != 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weekends_and_holidays_are_not_counted() {
        let day = |text: &str| i64::from(day_number(text.parse().unwrap()));
        let holidays = [day("2026-04-03"), day("2026-04-06")];
        let apart = |a, b| business_days(day(b), &holidays) - business_days(day(a), &holidays);
        assert_eq!(apart("2026-03-06", "2026-03-09"), 1);
        assert_eq!(apart("2026-03-06", "2026-03-08"), 0);
        assert_eq!(apart("2026-04-02", "2026-04-07"), 1);
        assert_eq!(apart("1969-12-26", "1970-01-05"), 6);
    }
}
