//! Rows as a join's rule has judged them.

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, ListArray, RecordBatch, UInt64Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::{SchemaRef, UInt8Type};
use itertools::Itertools;

use super::shape::Shape;
use crate::error::Result;
use crate::model::{Side, Sides};
use crate::values::valid;

/// Pairs or unpaired rows with one tag.
pub struct Judged<'a> {
    pub tag: u8,
    shapes: Sides<&'a Shape>,
    joined: RecordBatch,
}

impl<'a> Judged<'a> {
    /// Splits a batch of the join's output.
    pub fn split(joined: &RecordBatch, shapes: Sides<&'a Shape>) -> Result<Vec<Self>> {
        let tags = joined.column(joined.num_columns() - 3).as_primitive::<UInt8Type>();
        let all = Self { tag: 0, shapes, joined: joined.clone() };
        let with =
            |tag: u8| Ok(Self { tag, ..all.only(BooleanArray::from_unary(tags, |other| other == tag).values())? });
        tags.values().iter().copied().dedup().unique().map(with).collect()
    }

    /// No rows, for a join whose output has `schema`.
    pub fn new_empty(schema: SchemaRef, shapes: Sides<&'a Shape>) -> Self {
        Self { tag: 0, shapes, joined: RecordBatch::new_empty(schema) }
    }

    pub fn only(&self, rows: &BooleanBuffer) -> Result<Self> {
        Ok(Self { joined: filter_record_batch(&self.joined, &rows.clone().into())?, ..*self })
    }

    pub fn len(&self) -> usize {
        self.joined.num_rows()
    }

    /// One side's columns, by their places in its shape. They are null where it has no row.
    pub fn side(&self, side: Side) -> &[ArrayRef] {
        let left = self.shapes.left.schema.fields().len();
        match side {
            Side::Left => &self.joined.columns()[..left],
            Side::Right => &self.joined.columns()[left..self.joined.num_columns() - 3],
        }
    }

    pub fn ordinals(&self) -> &UInt64Array {
        self.joined.column(self.joined.num_columns() - 2).as_primitive()
    }

    /// The shared fields that do not simply agree.
    pub fn differs(&self) -> &ListArray {
        self.joined.column(self.joined.num_columns() - 1).as_list()
    }

    pub fn present(&self, side: Side) -> BooleanBuffer {
        valid(&self.side(side)[self.shapes[side].lineage])
    }

    /// The rows that `side` has in this period.
    pub fn inside(&self, side: Side) -> BooleanBuffer {
        match self.shapes[side].late {
            Some(late) => &self.present(side) & &!&valid(&self.side(side)[late.elsewhere]),
            None => self.present(side),
        }
    }
}
