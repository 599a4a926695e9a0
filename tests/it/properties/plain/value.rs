//! Values, their order, and when two of them agree.

use std::fmt;

use jiff::ToSpan;
use jiff::civil::{Date, Weekday, date};

use crate::properties::case::{HOLIDAY, Tolerance};

/// Every exact number is held with this many decimal places.
pub const PLACES: u32 = 8;
pub const ONE: i128 = 10i128.pow(PLACES);
const EPOCH: Date = date(1970, 1, 1);

/// The derived order is the one that rows sort in.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Null,
    Unreadable,
    Number(i128),
    Money(String, i128),
    /// Bits that sort as the number does, with one zero and one NaN.
    Float(i64),
    Text(String),
    /// The earlier and the later reading, in microseconds.
    Time(i64, i64),
    Day(i32),
    /// The members of a group have several values.
    Mixed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Agreement {
    Agrees,
    Tolerated,
    Differs,
}

impl Value {
    pub fn float(number: f64) -> Self {
        let number = if number.is_nan() { f64::NAN } else { number + 0.0 };
        Self::Float(flip_negative(number.to_bits() as i64))
    }

    pub fn whole(number: i64) -> Self {
        Self::Number(i128::from(number) * ONE)
    }

    pub fn text(&self) -> &str {
        let Self::Text(text) = self else { panic!("{self:?} is not text") };
        text
    }

    /// What counts when rows are sorted or tested for being equal.
    pub fn first_reading(&self) -> Self {
        match self {
            Self::Time(earlier, _) => Self::Time(*earlier, *earlier),
            Self::Unreadable => Self::Null,
            other => other.clone(),
        }
    }

    pub fn against(&self, other: &Self, tolerance: Option<&Tolerance>) -> Agreement {
        use {Tolerance::*, Value::*};
        let verdict = |is_within: bool, verdict| if is_within { verdict } else { Agreement::Differs };
        let numbers = |a: i128, b: i128, minor_unit: i128| match tolerance {
            Some(Amount(most)) => (a - b).abs() <= *most,
            Some(Minor(units)) => (a - b).abs() <= units * minor_unit,
            Some(PerMille(share)) => (a - b).abs() * 1000 <= share * a.abs().max(b.abs()),
            _ => false,
        };
        match (self, other, tolerance) {
            (Mixed | Unreadable, _, _) | (_, Mixed | Unreadable, _) => Agreement::Differs,
            _ if self == other => Agreement::Agrees,
            (Number(a), Number(b), _) => verdict(numbers(*a, *b, 0), Agreement::Tolerated),
            (Money(currency, a), Money(other, b), _) if currency == other => {
                verdict(numbers(*a, *b, ONE / 10i128.pow(exponent(Some(currency)).unwrap())), Agreement::Tolerated)
            }
            (Float(a), Float(b), _) => {
                // The generated floats are quarters, so they are exact here too.
                let [a, b] = [a, b].map(|bits| f64::from_bits(flip_negative(*bits) as u64) * ONE as f64);
                verdict(a.is_finite() && b.is_finite() && numbers(a as i128, b as i128, 0), Agreement::Tolerated)
            }
            (Time(a, b), Time(c, d), _) => {
                let most = if let Some(Seconds(seconds)) = tolerance { seconds * 1_000_000 } else { 0 };
                verdict([a - c, a - d, b - c, b - d].iter().any(|gap| gap.abs() <= most), Agreement::Agrees)
            }
            (Day(a), Day(b), Some(Days(most))) => verdict((a - b).abs() <= *most, Agreement::Agrees),
            (Day(a), Day(b), Some(BusinessDays(most))) => {
                let passed = (a.min(b) + 1..=*a.max(b)).filter(|day| is_business_day(EPOCH + day.days()));
                verdict(passed.count() <= *most, Agreement::Agrees)
            }
            _ => Agreement::Differs,
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Null => write!(out, "null"),
            Self::Unreadable => write!(out, "unreadable"),
            Self::Mixed => write!(out, "mixed"),
            Self::Number(number) => write!(out, "{}", spell(*number)),
            Self::Money(currency, amount) => write!(out, "{currency} {}", spell(*amount)),
            Self::Float(bits) => write!(out, "{}", f64::from_bits(flip_negative(*bits) as u64)),
            Self::Text(text) if text.starts_with('é') => write!(out, "{}b:{}", text.len(), text.trim_matches('é')),
            Self::Text(text) => write!(out, "{text:?}"),
            Self::Time(earlier, later) => write!(out, "{earlier}+{}", later - earlier),
            Self::Day(day) => write!(out, "{}", EPOCH + day.days()),
        }
    }
}

fn flip_negative(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

fn is_business_day(day: Date) -> bool {
    day != HOLIDAY && !matches!(day.weekday(), Weekday::Saturday | Weekday::Sunday)
}

pub fn day_number(day: Date) -> i32 {
    (day - EPOCH).get_days()
}

/// None for a currency that is null or unknown.
pub fn exponent(currency: Option<&str>) -> Option<u32> {
    match currency?.to_uppercase().as_str() {
        "JPY" => Some(0),
        "USD" | "EUR" => Some(2),
        "KWD" => Some(3),
        _ => None,
    }
}

pub fn spell(number: i128) -> String {
    let (sign, size) = (if number < 0 { "-" } else { "" }, number.abs());
    let text = format!("{sign}{}.{:0places$}", size / ONE, size % ONE, places = PLACES as usize);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}
