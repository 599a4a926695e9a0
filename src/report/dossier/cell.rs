//! One value of a diff, with its type.

use std::fmt;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::{Offset, TimeZone};

use crate::error::Result;
use crate::model::Decimal;
use crate::values::{decimal_at, spell_into};

#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Null,
    /// Also the spelling of any value that has no case of its own.
    Text(String),
    /// An integer or a decimal. Money has the places of its currency, or more if it needs them.
    Number(Decimal),
    Float(f64),
    Boolean(bool),
    Date(Date),
    /// An instant is given in the job's zone, with its offset. A local time has none.
    Time(DateTime, Option<Offset>),
    /// A list of texts, such as `differs`.
    List(Vec<String>),
}

impl Cell {
    pub(super) fn of(array: &ArrayRef, row: usize, zone: &TimeZone) -> Result<Self> {
        if array.data_type().is_null() || array.is_null(row) {
            return Ok(Cell::Null);
        }
        if let Some(number) = decimal_at(array, row) {
            return Ok(Cell::Number(number));
        }
        let spelled = |array: &dyn Array, row| {
            let mut text = String::new();
            spell_into(array, row, &mut text).map(|()| text)
        };
        match array.data_type() {
            DataType::Float64 => return Ok(Cell::Float(array.as_primitive::<Float64Type>().value(row))),
            DataType::Boolean => return Ok(Cell::Boolean(array.as_boolean().value(row))),
            DataType::List(item) if item.data_type().is_string() => {
                let items = array.as_list::<i32>().value(row);
                if items.null_count() == 0 {
                    return (0..items.len()).map(|item| spelled(&items, item)).collect::<Result<_>>().map(Cell::List);
                }
            }
            _ => {}
        }
        let text = spelled(array, row)?;
        let typed = match array.data_type() {
            kind if kind.is_integer() => text.parse::<i128>().ok().map(|whole| Cell::Number(whole.into())),
            DataType::Float32 => text.parse().ok().map(Cell::Float),
            DataType::Date32 => text.parse().ok().map(Cell::Date),
            DataType::Timestamp(_, None) => text.parse().ok().map(|time| Cell::Time(time, None)),
            DataType::Timestamp(_, Some(_)) => text.parse::<Timestamp>().ok().map(|instant| {
                let offset = zone.to_offset(instant);
                Cell::Time(offset.to_datetime(instant), Some(offset))
            }),
            _ => None,
        };
        Ok(typed.unwrap_or(Cell::Text(text)))
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Cell::Null)
    }

    pub fn text(&self) -> Option<&str> {
        if let Cell::Text(text) = self { Some(text) } else { None }
    }

    /// The items of a list; none for any other value.
    pub fn items(&self) -> &[String] {
        if let Cell::List(items) = self { items } else { &[] }
    }
}

/// A null is spelled as nothing, and digits are not grouped.
impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Cell::Null => Ok(()),
            Cell::Text(text) => f.write_str(text),
            Cell::Number(number) => write!(f, "{number}"),
            Cell::Float(number) => write!(f, "{number}"),
            Cell::Boolean(value) => write!(f, "{value}"),
            Cell::Date(date) => write!(f, "{date}"),
            Cell::Time(time, None) => write!(f, "{} {}", time.date(), time.time()),
            Cell::Time(time, Some(Offset::UTC)) => write!(f, "{} {} UTC", time.date(), time.time()),
            Cell::Time(time, Some(offset)) => write!(f, "{} {} {offset}", time.date(), time.time()),
            Cell::List(items) => f.write_str(&items.join(", ")),
        }
    }
}
