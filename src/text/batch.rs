//! Gathers cells into batches of text columns.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringViewBuilder};
use datafusion::arrow::datatypes::{DataType, Field, Metadata, Schema, SchemaRef};

use super::DecimalMark;
use crate::error::Result;
use crate::table::{Batches, DECIMAL_MARK, Request, Rows};

/// What Arrow holds for each cell beside its text.
const CELL_BYTES: usize = 16;
/// Few enough that a batch stays in the cache.
const BATCH_ROWS: usize = 8192;

/// `mark` is the decimal mark of the column, where the file's format chose it.
pub fn text_field(name: &str, mark: Option<DecimalMark>) -> Field {
    let metadata = mark.map(|mark| (DECIMAL_MARK.to_owned(), mark.as_char().to_string()));
    Field::new(name, DataType::Utf8View, true).with_metadata(Metadata::from_iter(metadata))
}

/// A batch in the making, with the requested columns only.
pub struct Batch {
    columns: Vec<StringViewBuilder>,
    numbers: Vec<u64>,
    most_rows: usize,
    text_bytes_left: usize,
}

impl Batch {
    fn new(columns: usize, bytes: usize) -> Self {
        let most_rows = (bytes / (CELL_BYTES * columns.max(1))).clamp(1, BATCH_ROWS);
        Self {
            columns: (0..columns).map(|_| StringViewBuilder::with_capacity(most_rows)).collect(),
            numbers: Vec::with_capacity(most_rows),
            most_rows,
            text_bytes_left: bytes.max(1),
        }
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.numbers.len() < self.most_rows && self.text_bytes_left > 0
    }

    /// Starts a row, which then needs a cell for each column.
    #[inline]
    pub fn add_row(&mut self, number: u64) {
        self.numbers.push(number);
    }

    /// An empty cell is null.
    #[inline]
    pub fn add_cell(&mut self, column: usize, cell: &str) {
        self.add_value(column, Some(cell).filter(|cell| !cell.is_empty()));
    }

    #[inline]
    pub fn add_value(&mut self, column: usize, value: Option<&str>) {
        self.text_bytes_left = self.text_bytes_left.saturating_sub(value.map_or(0, str::len));
        self.columns[column].append_option(value);
    }

    fn finish(mut self, schema: SchemaRef) -> Result<Rows> {
        let columns = self.columns.iter_mut().map(|column| Arc::new(column.finish()) as ArrayRef).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(self.numbers.len()));
        Ok(Rows { batch: RecordBatch::try_new_with_options(schema, columns, &options)?, numbers: self.numbers.into() })
    }
}

/// Calls `fill` for one batch after another. It adds rows while there is room, so room left over means the end.
pub fn batches(
    schema: &Schema,
    request: &Request,
    mut fill: impl FnMut(&mut Batch) -> Result<()> + Send + 'static,
) -> Batches {
    let schema = match schema.project(&request.columns) {
        Ok(schema) => Arc::new(schema),
        Err(error) => return Box::new(std::iter::once(Err(error.into()))),
    };
    let bytes = request.batch_bytes;
    let mut is_done = false;
    Box::new(std::iter::from_fn(move || {
        if is_done {
            return None;
        }
        let mut batch = Batch::new(schema.fields().len(), bytes);
        let filled = fill(&mut batch);
        is_done = filled.is_err() || batch.has_room();
        (filled.is_err() || !batch.numbers.is_empty()).then(|| filled.and_then(|()| batch.finish(schema.clone())))
    }))
}
