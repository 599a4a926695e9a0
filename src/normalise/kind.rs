use std::fmt;

use datafusion::arrow::datatypes::DataType;

use crate::values::digits_of;

/// What a field's values mean, whatever their width, scale or unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Nothing but nulls.
    Unknown,
    Text,
    Bytes,
    Boolean,
    Integer,
    Decimal,
    Money,
    Float {
        single: bool,
    },
    Date,
    /// Whether it is zoned is not known for text of which no cell has been seen.
    Time {
        zoned: Option<bool>,
    },
    /// Lists, structs, maps and other values that are compared by their spelling.
    Nested,
}

impl Kind {
    pub fn of(data_type: &DataType) -> Self {
        use DataType::*;
        match data_type {
            Null => Kind::Unknown,
            Utf8View | Utf8 | LargeUtf8 => Kind::Text,
            BinaryView | Binary | LargeBinary | FixedSizeBinary(_) => Kind::Bytes,
            Boolean => Kind::Boolean,
            Float16 | Float32 | Float64 => Kind::Float { single: *data_type != Float64 },
            Date32 | Date64 => Kind::Date,
            Timestamp(_, zone) => Kind::Time { zoned: Some(zone.is_some()) },
            Dictionary(_, values) => Kind::of(values),
            _ if data_type.is_integer() => Kind::Integer,
            _ if digits_of(data_type).is_some() => Kind::Decimal,
            _ => Kind::Nested,
        }
    }

    pub fn is_exact(self) -> bool {
        matches!(self, Kind::Integer | Kind::Decimal | Kind::Money)
    }

    pub fn is_number(self) -> bool {
        self.is_exact() || matches!(self, Kind::Float { .. })
    }

    pub fn is_temporal(self) -> bool {
        matches!(self, Kind::Date | Kind::Time { .. })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Kind::Unknown => "always null",
            Kind::Text => "text",
            Kind::Bytes => "bytes",
            Kind::Boolean => "a boolean",
            Kind::Integer => "an integer",
            Kind::Decimal => "a decimal",
            Kind::Money => "money",
            Kind::Float { .. } => "a float",
            Kind::Date => "a date",
            Kind::Time { zoned: Some(true) } => "a zoned time",
            Kind::Time { zoned: Some(false) } => "a local time",
            Kind::Time { zoned: None } => "a time",
            Kind::Nested => "a nested value",
        })
    }
}
