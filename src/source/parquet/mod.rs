//! A Parquet file as a table. Each row group is a piece, and only the wanted column chunks are read.

mod chunks;
mod int96;
mod page;
mod statistics;

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
use datafusion::datasource::physical_plan::parquet::Int96Coercer;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use itertools::Itertools;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowSelection};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels, parquet_to_arrow_schema};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};

use crate::error::{Error, Result};
use crate::store::Object;
use crate::table::{Batches, Piece, Request, Rows, Table};
use crate::workers::{contain, wait};
use chunks::GroupChunks;

/// With fewer, each batch's own cost shows; more no longer stay in the processor's cache from decoding to packing.
const MOST_BATCH_ROWS: usize = 4096;

#[derive(Clone)]
pub struct ParquetTable {
    object: Arc<Object>,
    metadata: Arc<ParquetMetaData>,
    schema: SchemaRef,
}

fn unreadable(object: &Object, cause: impl std::fmt::Display) -> Error {
    Error::input(format!("{} is not readable as Parquet: {cause}", object.location)).help(
        "export it again if it is damaged or cut off; if it is another kind of file, set `format` or move it away",
    )
}

/// The type to decode a column to: one kind of text, one of bytes, and no dictionaries.
fn decoded_type(stored: &DataType) -> DataType {
    match stored {
        DataType::Dictionary(_, values) => decoded_type(values),
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        DataType::Decimal32(digits, scale) | DataType::Decimal64(digits, scale) => {
            DataType::Decimal128(*digits, *scale)
        }
        other => other.clone(),
    }
}

impl ParquetTable {
    /// With `thorough`, INT96 columns are read once now, to learn whether they need nanoseconds.
    pub async fn open(object: Object, thorough: bool) -> Result<Self> {
        const USUAL_FOOTER_BYTES: u64 = 64 << 10;
        let mut wanted = USUAL_FOOTER_BYTES.min(object.size);
        let metadata = loop {
            let tail = object.read(object.size - wanted..object.size).await?;
            let mut reader = ParquetMetaDataReader::new();
            match contain(|| Ok(reader.try_parse_sized(&tail, object.size)), |cause| unreadable(&object, cause))? {
                Err(ParquetError::NeedMoreData(bytes)) if (wanted + 1..=object.size).contains(&(bytes as u64)) => {
                    wanted = bytes as u64;
                }
                parsed => break parsed.and_then(|()| reader.finish()).map_err(|error| unreadable(&object, error))?,
            }
        };
        let file = metadata.file_metadata();
        let stored = parquet_to_arrow_schema(file.schema_descr(), file.key_value_metadata())
            .or_else(|_| parquet_to_arrow_schema(file.schema_descr(), None))
            .map_err(|error| unreadable(&object, error))?;
        let micros = Int96Coercer::new(file.schema_descr(), &stored, &TimeUnit::Microsecond).coerce();
        let decoded = |field: &Arc<Field>| Field::clone(field).with_data_type(decoded_type(field.data_type()));
        let fields: Fields = micros.as_ref().unwrap_or(&stored).fields().iter().map(decoded).collect();
        if fields.len() != file.schema_descr().root_schema().get_fields().len() {
            return Err(unreadable(&object, "it has a column with no values"));
        }
        let table = Self { object: object.into(), metadata: metadata.into(), schema: Schema::new(fields).into() };
        if thorough { table.with_int96_settled().await } else { Ok(table) }
    }

    pub fn is_empty(&self) -> bool {
        self.metadata.row_groups().iter().all(|group| group.num_rows() == 0)
    }

    /// As the footer has it.
    pub fn row_count(&self) -> u64 {
        self.metadata.file_metadata().num_rows() as u64
    }

    /// What the file's writer left under `key` in the footer.
    pub fn stated(&self, key: &str) -> Option<&str> {
        self.metadata.file_metadata().key_value_metadata()?.iter().find(|pair| pair.key == key)?.value.as_deref()
    }

    /// The rows in their order, with the columns whose names are `wanted`. It blocks while it reads.
    pub fn batches<F: Fn(&str) -> bool>(&self, wanted: F) -> impl Iterator<Item = Result<RecordBatch>> + use<F> {
        let columns = self.schema.fields().iter().positions(|field| wanted(field.name())).collect();
        let mut pieces = self.pieces(&Request { columns, pruning: None, batch_bytes: 1 << 20, piece_bytes: 16 << 20 });
        let loaded = std::iter::from_fn(move || wait(pieces.next())).map(|piece| wait(piece?.load));
        loaded.flatten_ok().map(|rows| Ok(rows??.batch))
    }

    /// All columns of the rows with these ascending numbers, from zero. It blocks while it reads.
    pub fn rows(&self, mut wanted: &[usize]) -> Result<Vec<RecordBatch>> {
        chunks::check_bounds(self)?;
        let (columns, mut batches, mut first) = ((0..self.schema.fields().len()).collect_vec(), Vec::new(), 0);
        for (group, meta) in self.metadata.row_groups().iter().enumerate() {
            let rows = meta.num_rows() as usize;
            let own;
            (own, wanted) = wanted.split_at(wanted.partition_point(|row| *row < first + rows));
            if !own.is_empty() {
                let chunks = wait(GroupChunks::plan(self, group, (0..meta.num_columns()).collect(), 16 << 20).load())?;
                let own =
                    RowSelection::from_consecutive_ranges(own.iter().map(|row| row - first..row - first + 1), rows);
                batches.extend(self.decode(&chunks, &columns, MOST_BATCH_ROWS, Some(own))?);
            }
            first += rows;
        }
        batches.into_iter().collect()
    }

    fn mask(&self, columns: &[usize]) -> ProjectionMask {
        ProjectionMask::roots(self.metadata.file_metadata().schema_descr(), columns.iter().copied())
    }

    fn piece(&self, group: usize, first_row: u64, request: &Request, wanted: bool) -> Piece {
        let (meta, mask) = (self.metadata.row_group(group), self.mask(&request.columns));
        let rows = meta.num_rows() as u64;
        let stored_bytes = meta.compressed_size() as u64;
        if !wanted {
            let load = async { Ok(Box::new(std::iter::empty()) as Batches) }.boxed();
            return Piece { held_bytes: 0, stored_bytes, skipped_rows: rows, load };
        }
        let leaves: Vec<usize> = (0..meta.num_columns()).filter(|leaf| mask.leaf_included(*leaf)).collect();
        let decoded_bytes: u64 = leaves.iter().map(|leaf| meta.column(*leaf).uncompressed_size() as u64).sum();
        let row_bytes = (decoded_bytes / rows) as usize + 16 * leaves.len() + 1;
        let batch_rows = (request.batch_bytes / row_bytes).clamp(1, MOST_BATCH_ROWS);
        let chunks = GroupChunks::plan(self, group, leaves, request.piece_bytes);
        let (table, columns) = (self.clone(), request.columns.clone());
        let held_bytes = chunks.held_bytes();
        let load = async move {
            let chunks = chunks.load().await?;
            let batches = table.decode(&chunks, &columns, batch_rows, None)?;
            let batches = table.check_int96(batches, &chunks, &columns, batch_rows)?;
            Ok(table.numbered(batches, first_row, rows))
        };
        Piece { held_bytes, stored_bytes, skipped_rows: 0, load: load.boxed() }
    }

    fn decode(
        &self,
        chunks: &GroupChunks,
        columns: &[usize],
        batch_rows: usize,
        only: Option<RowSelection>,
    ) -> Result<Decoded> {
        let (object, chunks) = (self.object.clone(), chunks.clone());
        if columns.is_empty() {
            let (rows, none) = (chunks.rows(), Arc::new(Schema::empty()));
            return Ok(Box::new((0..rows).step_by(batch_rows).map(move |start| {
                let options = RecordBatchOptions::new().with_row_count(Some(batch_rows.min(rows - start)));
                Ok(RecordBatch::try_new_with_options(none.clone(), Vec::new(), &options)?)
            })));
        }
        let start = || {
            let descriptor = self.metadata.file_metadata().schema_descr();
            parquet_to_arrow_field_levels(descriptor, self.mask(columns), Some(self.schema.fields()))
                .and_then(|levels| {
                    ParquetRecordBatchReader::try_new_with_row_groups(&levels, &chunks, batch_rows, only)
                })
                .map_err(|error| unreadable(&object, error))
        };
        let mut reader = contain(start, |cause| unreadable(&object, cause))?;
        Ok(Box::new(std::iter::from_fn(move || {
            let failed = |error| chunks.failed_read().unwrap_or_else(|| unreadable(&object, error));
            contain(|| reader.next().transpose().map_err(failed), |cause| unreadable(&object, cause)).transpose()
        })))
    }

    /// Numbers the rows, and fails unless there are as many as the footer says.
    fn numbered(self, mut batches: Decoded, first_row: u64, rows: u64) -> Batches {
        let mut next = first_row;
        Box::new(std::iter::from_fn(move || match batches.next() {
            Some(batch) => Some(batch.map(|batch| {
                let start = next;
                next += batch.num_rows() as u64;
                Rows { batch, numbers: (start..next).collect::<Vec<_>>().into() }
            })),
            None if next == first_row + rows => None,
            None => {
                let read = std::mem::replace(&mut next, first_row + rows) - first_row;
                Some(Err(unreadable(&self.object, format!("a row group holds {read} rows, not the {rows} it states"))))
            }
        }))
    }
}

type Decoded = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

impl Table for ParquetTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn expected_bytes(&self, columns: &[usize]) -> Option<usize> {
        let mask = self.mask(columns);
        let chunks = self.metadata.row_groups().iter().flat_map(|group| group.columns().iter().enumerate());
        // A value from a dictionary takes less room in the file than in a row.
        let bytes = |chunk: &ColumnChunkMetaData| {
            chunk.uncompressed_size().max(chunk.num_values().saturating_mul(8)).clamp(0, 1 << 40)
        };
        Some(chunks.filter(|(leaf, _)| mask.leaf_included(*leaf)).map(|(_, chunk)| bytes(chunk) as usize).sum())
    }

    fn fixed_pieces(&self) -> Option<usize> {
        Some(self.metadata.num_row_groups())
    }

    fn pieces(&self, request: &Request) -> BoxStream<'static, Result<Piece>> {
        if let Err(error) = chunks::check_bounds(self) {
            return stream::iter([Err(error)]).boxed();
        }
        let wanted = request.pruning.as_ref().and_then(|pruning| pruning.prune(self).ok());
        let (table, request, mut next_row) = (self.clone(), request.clone(), 1);
        let pieces = (0..self.metadata.num_row_groups()).filter_map(move |group| {
            let (first_row, rows) = (next_row, table.metadata.row_group(group).num_rows() as u64);
            next_row += rows;
            let wanted = wanted.as_ref().is_none_or(|wanted| wanted[group]);
            (rows > 0).then(|| Ok(table.piece(group, first_row, &request, wanted)))
        });
        stream::iter(pieces).boxed()
    }
}
