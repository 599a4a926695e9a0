//! Some of the kept breaks, read by field and side.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch, StringViewArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{cast, is_null};
use datafusion::arrow::datatypes::DataType;

use super::{Share, Subject};
use crate::breaks::{amounts_of, column};
use crate::error::{Error, Result};
use crate::model::{DiffColumn, Side};
use crate::values::{Amounts, Sign};

pub struct Breaks<'a> {
    pub batch: RecordBatch,
    pub are_mismatches: bool,
    pub subject: &'a Subject<'a>,
}

pub fn as_text(values: &ArrayRef) -> Result<StringViewArray> {
    Ok(cast(values, &DataType::Utf8View)?.as_string_view().clone())
}

pub fn as_floats(values: &ArrayRef) -> Result<Float64Array> {
    Ok(cast(values, &DataType::Float64)?.as_primitive().clone())
}

impl Breaks<'_> {
    pub fn len(&self) -> usize {
        self.batch.num_rows()
    }

    fn named(&self, name: &str) -> Result<&ArrayRef> {
        self.batch.column_by_name(name).ok_or_else(|| Error::internal(format!("the kept breaks lack `{name}`")))
    }

    pub fn part(&self, field: &str, side: Side, part: &str) -> Result<&ArrayRef> {
        self.named(self.subject.files.find(field, side, part).map_or(field, |column| &column.name))
    }

    pub fn values(&self, field: &str, side: Side) -> Result<&ArrayRef> {
        self.part(field, side, DiffColumn::VALUE)
    }

    /// Null where `side` has no row.
    pub fn lineage(&self, side: Side) -> Result<&Int64Array> {
        Ok(self.named(&column::of_side(side, column::ROW))?.as_primitive())
    }

    /// The pairs that differ in `field`.
    pub fn listing(&self, field: &str) -> Result<BooleanBuffer> {
        let lists = self.named(column::DIFFERS)?.as_list::<i32>();
        let (ends, names) = (lists.value_offsets(), lists.values().as_string_view());
        let is_listed = |row: usize| (ends[row]..ends[row + 1]).any(|place| names.value(place as usize) == field);
        Ok(BooleanBuffer::collect_bool(self.len(), is_listed))
    }

    /// The mismatches in `field` that have both its values.
    pub fn differing_in(&self, field: &str) -> Result<BooleanBuffer> {
        if !self.are_mismatches {
            return Ok(BooleanBuffer::new_unset(self.len()));
        }
        let (left, right) = (self.values(field, Side::Left)?, self.values(field, Side::Right)?);
        Ok(&self.listing(field)? & &!&(is_null(left)?.values() | is_null(right)?.values()))
    }

    /// The count of `rows` and their part of the gross difference, or of that in `only` one field.
    pub(super) fn share(&self, rows: &BooleanBuffer, only: Option<&str>) -> Result<Share> {
        let Subject { job, files, weighed, .. } = self.subject;
        let mut share = Share { breaks: rows.count_set_bits() as u64, ..Share::default() };
        let is_any = share.breaks > 0;
        for field in weighed.iter().filter(|field| is_any && only.is_none_or(|only| only == **field)) {
            // Money in the key has no difference of its own: it is equal in a pair.
            let delta = files.find(field, Side::Left, DiffColumn::DELTA).map(|it| self.named(&it.name)).transpose()?;
            let lacks = |side: Side| self.lineage(side).and_then(|rows| Ok(is_null(rows)?.values().clone()));
            let whole = match delta {
                Some(delta) => rows & is_null(delta)?.values(),
                None => rows & &(&lacks(Side::Left)? | &lacks(Side::Right)?),
            };
            for side in Side::BOTH {
                let (own, delta) =
                    (&whole & &!&lacks(side)?, delta.filter(|it| side == Side::Left && it.null_count() < it.len()));
                if delta.is_none() && own.count_set_bits() == 0 {
                    continue;
                }
                let Some((values, currencies)) = amounts_of(&self.batch, files, (field, side), &job.currencies) else {
                    continue;
                };
                for (values, rows) in delta.map(|delta| (delta, rows)).into_iter().chain([(values, &own)]) {
                    let amounts = Amounts { values, currencies: currencies.as_ref(), rows: Some(rows) };
                    share.gross.add_all((), amounts, Sign::Absolute)?;
                }
            }
        }
        Ok(share)
    }
}
