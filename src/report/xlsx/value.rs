//! What Excel can hold. A value that it would change is written as text.

use std::borrow::Cow;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;

use crate::model::{Decimal, grouped};
use crate::report::dossier::Cell;
use crate::values::DAY_SECONDS;

/// Excel keeps so many significant digits.
const MOST_DIGITS: u8 = 15;
/// LibreOffice shows no more.
const MOST_PLACES: u8 = 20;
/// Of a cell, in UTF-16 units.
const MOST_CHARACTERS: usize = 32_767;
const DAY_ZERO: DateTime = DateTime::constant(1899, 12, 30, 0, 0, 0, 0);
/// Excel takes 1900 for a leap year, so programs disagree about the days before this one.
const FIRST_DAY: Date = Date::constant(1900, 3, 1);

/// How a value is shown.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Shape {
    Text,
    /// Text that must stay text even when someone edits its cell.
    Guarded,
    /// Text that stands among numbers.
    Figure,
    Number {
        places: u8,
        is_grouped: bool,
    },
    Date,
    Time {
        has_millis: bool,
        offset: Option<Offset>,
    },
}

impl Shape {
    pub fn pattern(self) -> String {
        match self {
            Shape::Text | Shape::Guarded | Shape::Figure => String::new(),
            Shape::Number { places, is_grouped } => {
                format!("{}{:.*}", if is_grouped { "#,##" } else { "" }, usize::from(places), 0.0)
            }
            Shape::Date => "yyyy\\-mm\\-dd".to_owned(),
            Shape::Time { has_millis, offset } => {
                let zone = offset.map(|it| if it == Offset::UTC { "\" UTC\"".into() } else { format!("\" {it}\"") });
                let millis = if has_millis { ".000" } else { "" };
                format!("{}\\ hh:mm:ss{millis}{}", Shape::Date.pattern(), zone.unwrap_or_default())
            }
        }
    }
}

pub enum Content<'a> {
    Text(Cow<'a, str>),
    Number(f64),
}

pub struct Value<'a> {
    pub content: Content<'a>,
    pub shape: Shape,
}

impl<'a> Value<'a> {
    pub fn of(cell: &'a Cell, is_grouped: bool) -> Self {
        match cell {
            Cell::Text(text) => Self::text(text.as_str()),
            Cell::Number(number) => Self::number(*number, is_grouped),
            Cell::Float(number) => match number.to_string().parse() {
                Ok(number) => Self::number(number, is_grouped),
                Err(_) => Self::figure(format!("{number:e}")),
            },
            Cell::Date(date) if *date >= FIRST_DAY => Self::time(date.to_datetime(Time::MIN), Shape::Date),
            Cell::Time(time, offset) if time.date() >= FIRST_DAY && time.subsec_nanosecond() % 1_000_000 == 0 => {
                Self::time(*time, Shape::Time { has_millis: time.millisecond() > 0, offset: *offset })
            }
            Cell::Date(_) | Cell::Time(..) => Self::figure(cell.to_string()),
            Cell::Boolean(value) => Self::text(if *value { "yes" } else { "no" }),
            Cell::Null | Cell::List(_) => Self::text(cell.to_string()),
        }
    }

    pub fn text(text: impl Into<Cow<'a, str>>) -> Self {
        let text = fitted(text.into());
        let shape = if text.starts_with(['=', '+', '-', '@', '\'']) { Shape::Guarded } else { Shape::Text };
        Self { content: Content::Text(text), shape }
    }

    pub fn figure(text: impl Into<Cow<'a, str>>) -> Self {
        Self { shape: Shape::Figure, ..Self::text(text) }
    }

    pub fn number(number: Decimal, is_grouped: bool) -> Self {
        let shortest = number.trimmed(0);
        if !has_at_most(MOST_DIGITS, shortest, shortest.scale) {
            return Self::figure(number.to_string());
        }
        let shape = Shape::Number { places: number.scale.min(MOST_PLACES), is_grouped };
        Self { content: Content::Number(number.to_f64()), shape }
    }

    fn time(time: DateTime, shape: Shape) -> Self {
        Self { content: Content::Number(time.duration_since(DAY_ZERO).as_secs_f64() / DAY_SECONDS as f64), shape }
    }

    /// How many digits would take up as much room.
    pub fn width(&self) -> f64 {
        match (&self.content, self.shape) {
            (Content::Text(text), _) => width(text),
            (Content::Number(number), Shape::Number { places, .. }) => {
                let whole = number.abs().max(1.0).log10().floor() + 1.0;
                whole * 1.2 + f64::from(places) + 1.5
            }
            (_, Shape::Time { has_millis, offset }) => {
                18.0 + if has_millis { 4.0 } else { 0.0 } + if offset.is_some() { 5.0 } else { 0.0 }
            }
            _ => 10.0,
        }
    }
}

/// Chinese, Japanese and Korean characters are twice as wide as a digit.
pub fn width(text: &str) -> f64 {
    let of = |c: char| match c {
        '\u{1100}'.. => 2.0,
        'A'..='Z' | 'm' | 'w' => 1.25,
        ' ' | '.' | ',' | ':' | ';' | 'i' | 'l' | 'j' => 0.55,
        _ => 1.0,
    };
    text.chars().map(of).sum()
}

fn has_at_most(digits: u8, number: Decimal, places: u8) -> bool {
    let limit = Decimal::power_of_ten(digits);
    places <= MOST_PLACES && number.abs().digits_at(places).zip(limit).is_some_and(|(own, limit)| own < limit)
}

/// Whether sums of a few such numbers, rounded to `places`, are exact. One digit is kept spare, since rounding errors
/// add up and spreadsheets take a difference in the last digit for zero.
pub fn is_safe_to_add(number: Decimal, places: u8) -> bool {
    has_at_most(MOST_DIGITS - 1, number, places)
}

fn fitted(text: Cow<'_, str>) -> Cow<'_, str> {
    if text.len() <= MOST_CHARACTERS || text.encode_utf16().count() <= MOST_CHARACTERS {
        return text;
    }
    // The notice comes first, where it is seen.
    let notice = format!("[Cut from {} characters; the run's files have it all] ", grouped(text.chars().count()));
    let mut units = 0;
    let fits = |c: &char| {
        units += c.len_utf16();
        units <= MOST_CHARACTERS
    };
    notice.chars().chain(text.chars()).take_while(fits).collect::<String>().into()
}
