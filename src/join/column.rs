//! One column of a batch, in the form that is quickest to pack.

use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, RecordBatch};
use datafusion::arrow::buffer::{NullBuffer, ScalarBuffer};
use datafusion::arrow::datatypes::{ArrowNativeType, DataType, Float32Type, Float64Type, i256};

use super::cell::{Cell, LENGTH_BYTES, NUMBER_BYTES, WIDE_BYTES, float_to_whole};
use super::layout::Column;
use crate::error::{Error, Result};
use crate::model::Decimal;

/// A view holds a value this short itself.
pub const INLINE_BYTES: usize = 12;
/// Room for a value this short is not worth saving.
const SHORT_BYTES: usize = 64;

pub enum Values {
    Nulls,
    /// Shifted already.
    Whole(ScalarBuffer<i64>),
    /// Numbers that 64 bits may not hold once they are multiplied by the factor that shifts them.
    Wide(ScalarBuffer<i256>, i256),
    /// With the length of the longest.
    Bytes(BinaryViewArray, usize),
}

pub struct Ready<'a> {
    pub values: Values,
    /// None if there are none.
    pub nulls: Option<&'a NullBuffer>,
}

fn too_wide() -> Error {
    Error::job("a number needs more than 76 digits at the scale of the other side")
        .help("give the field with more decimal places a `round`")
}

fn native<T: ArrowNativeType>(array: &ArrayRef) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

fn widened<T: ArrowNativeType, U: ArrowNativeType + From<T>>(array: &ArrayRef) -> ScalarBuffer<U> {
    native::<T>(array).iter().map(|value| U::from(*value)).collect()
}

/// `halves` gives a number's low 64 bits, and something else than zero if those are not all of it.
fn narrowed<T: Copy>(values: &[T], halves: impl Fn(T) -> (i64, i64), wide: impl Fn(T) -> i256) -> Values {
    let mut lost = 0;
    let narrow = values.iter().map(|value| halves(*value)).map(|(low, rest)| {
        lost |= rest;
        low
    });
    let narrow: Vec<i64> = narrow.collect();
    match lost {
        0 => Values::Whole(narrow.into()),
        _ => Values::Wide(values.iter().map(|value| wide(*value)).collect(), i256::ONE),
    }
}

fn halves(value: i128) -> (i64, i64) {
    (value as i64, (value >> 64) as i64 ^ value as i64 >> 63)
}

fn longest(views: &[u128]) -> usize {
    views.iter().fold(0, |most, view| most.max(*view as u32)) as usize
}

impl Values {
    fn bytes(array: BinaryViewArray) -> Self {
        let most = if array.data_buffers().is_empty() { INLINE_BYTES } else { longest(array.views()) };
        Self::Bytes(array, most)
    }

    fn of(array: &ArrayRef) -> Self {
        use DataType::*;
        match array.data_type() {
            _ if array.null_count() == array.len() => Self::Nulls,
            Utf8View => Self::bytes(array.as_string_view().clone().to_binary_view()),
            BinaryView => Self::bytes(array.as_binary_view().clone()),
            Boolean => Self::Whole(array.as_boolean().values().iter().map(i64::from).collect()),
            Float32 => {
                let floats = array.as_primitive::<Float32Type>().values().iter();
                Self::Whole(floats.map(|value| float_to_whole((*value).into())).collect())
            }
            Float64 => {
                Self::Whole(array.as_primitive::<Float64Type>().values().iter().copied().map(float_to_whole).collect())
            }
            Int8 => Self::Whole(widened::<i8, _>(array)),
            Int16 => Self::Whole(widened::<i16, _>(array)),
            Int32 | Date32 => Self::Whole(widened::<i32, _>(array)),
            UInt8 => Self::Whole(widened::<u8, _>(array)),
            UInt16 => Self::Whole(widened::<u16, _>(array)),
            UInt32 => Self::Whole(widened::<u32, _>(array)),
            UInt64 => narrowed(&native::<u64>(array), |it| halves(it.into()), |it| i256::from_i128(it.into())),
            Decimal128(..) => narrowed(&native::<i128>(array), halves, i256::from_i128),
            Decimal256(..) => narrowed(&native::<i256>(array), |it| it.to_i128().map_or((0, 1), halves), |it| it),
            _ => Self::Whole(native(array)),
        }
    }

    fn shifted(self, places: u8) -> Result<Self> {
        if places == 0 {
            return Ok(self);
        }
        let factor = Decimal::power_of_ten(places).ok_or_else(too_wide)?;
        let wide = |value: i64| i256::from_i128(value.into());
        let shifted = match (self, 10i64.checked_pow(places.into())) {
            (Self::Whole(values), Some(factor)) => {
                narrowed(&values, |value| halves(i128::from(value) * i128::from(factor)), wide)
            }
            (Self::Whole(values), None) => Self::Wide(values.iter().copied().map(wide).collect(), factor),
            (other, _) => other,
        };
        Ok(if let Self::Wide(values, _) = shifted { Self::Wide(values, factor) } else { shifted })
    }
}

impl<'a> Ready<'a> {
    pub fn all(columns: &[Column], batch: &'a RecordBatch) -> Result<Vec<Self>> {
        let ready = |column: &Column| {
            let array = batch.column(column.index);
            let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
            Ok(Self { values: Values::of(array).shifted(column.shift)?, nulls })
        };
        columns.iter().map(ready).collect()
    }

    /// The most bytes that the cell of any of `rows` needs.
    pub fn room(&self, rows: Range<usize>) -> usize {
        match &self.values {
            Values::Nulls => 1,
            Values::Whole(_) => NUMBER_BYTES,
            Values::Wide(..) => WIDE_BYTES,
            Values::Bytes(_, ..=INLINE_BYTES) => 1 + INLINE_BYTES,
            Values::Bytes(_, most @ ..SHORT_BYTES) => LENGTH_BYTES + most,
            Values::Bytes(array, _) => LENGTH_BYTES + longest(&array.views()[rows]),
        }
    }

    /// The values, if all are numbers that 64 bits hold.
    #[inline(always)]
    pub fn plain(&self) -> Option<&[i64]> {
        if let (Values::Whole(values), None) = (&self.values, self.nulls) { Some(values) } else { None }
    }

    /// None for a null, and for a number that 64 bits do not hold.
    #[inline(always)]
    pub fn whole(&self, row: usize) -> Option<i64> {
        self.plain().map_or_else(|| self.cell(row, &mut [0; 32]).ok()?.whole(), |values| Some(values[row]))
    }

    /// `room` holds the cell if it is wide.
    pub fn cell<'b>(&'b self, row: usize, room: &'b mut [u8; 32]) -> Result<Cell<'b>> {
        Ok(match &self.values {
            _ if self.nulls.is_some_and(|nulls| nulls.is_null(row)) => Cell::Null,
            Values::Nulls => Cell::Null,
            Values::Whole(values) => Cell::Whole(values[row]),
            Values::Wide(values, i256::ONE) => Cell::of_number(values[row], room),
            Values::Wide(values, factor) => {
                Cell::of_number(values[row].checked_mul(*factor).ok_or_else(too_wide)?, room)
            }
            Values::Bytes(array, _) => Cell::Bytes(array.value(row)),
        })
    }
}
