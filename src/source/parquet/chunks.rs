//! The bytes of a row group's column chunks. A group that is too large to hold is read through a window on each.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use parquet::arrow::arrow_reader::RowGroups;
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length, SerializedPageReader};

use super::{ParquetTable, page, unreadable};
use crate::error::{Error, Result};
use crate::store::Object;
use crate::workers::{lock, wait};

const LEAST_WINDOW_BYTES: u64 = 16 << 10;

fn range_of(chunk: &ColumnChunkMetaData) -> Range<u64> {
    let (start, length) = chunk.byte_range();
    start..start + length
}

/// A damaged footer must not send a read outside the file.
pub fn check_bounds(table: &ParquetTable) -> Result<()> {
    let fits = |chunk: &ColumnChunkMetaData| {
        let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
        let end = start.checked_add(chunk.compressed_size()).filter(|end| *end as u64 <= table.object.size);
        start >= 0 && chunk.compressed_size() >= 0 && chunk.uncompressed_size() >= 0 && end.is_some()
    };
    let sound = |group: &RowGroupMetaData| (0..1 << 40).contains(&group.num_rows()) && group.columns().iter().all(fits);
    match table.metadata.row_groups().iter().all(sound) {
        true => Ok(()),
        false => Err(unreadable(&table.object, "its footer points outside the file")),
    }
}

#[derive(Clone)]
pub struct GroupChunks {
    table: ParquetTable,
    group: usize,
    /// Ascending leaf columns, each with its bytes.
    chunks: Vec<(usize, Chunk)>,
    /// The decoder turns errors into text, so a failed request is kept here as well.
    failed_read: Arc<Mutex<Option<Error>>>,
}

#[derive(Clone)]
struct Chunk {
    object: Arc<Object>,
    range: Range<u64>,
    decoded_bytes: u64,
    window_bytes: u64,
    /// Where the window starts in the file, and what it holds.
    window: Arc<Mutex<(u64, Bytes)>>,
    failed_read: Arc<Mutex<Option<Error>>>,
}

impl GroupChunks {
    pub fn plan(table: &ParquetTable, group: usize, leaves: Vec<usize>, most_bytes: usize) -> Self {
        let columns = leaves.iter().map(|leaf| table.metadata.row_group(group).column(*leaf));
        let total: u64 = columns.clone().map(|column| column.compressed_size() as u64).sum();
        let parts = total.div_ceil(most_bytes as u64).max(1);
        let failed_read = Arc::<Mutex<_>>::default();
        let chunk = |column: &ColumnChunkMetaData| Chunk {
            object: table.object.clone(),
            window_bytes: (column.compressed_size() as u64).div_ceil(parts).max(LEAST_WINDOW_BYTES),
            range: range_of(column),
            decoded_bytes: column.uncompressed_size() as u64,
            window: Arc::default(),
            failed_read: failed_read.clone(),
        };
        let chunks = leaves.iter().copied().zip(columns.map(chunk)).collect();
        Self { table: table.clone(), group, chunks, failed_read }
    }

    fn first_windows(&self) -> impl Iterator<Item = Range<u64>> {
        self.chunks.iter().map(|(_, chunk)| chunk.window_from(chunk.range.start, 0))
    }

    pub fn held_bytes(&self) -> usize {
        self.first_windows().map(|range| (range.end - range.start) as usize).sum()
    }

    pub async fn load(self) -> Result<Self> {
        let windows = self.table.object.read_ranges(self.first_windows().collect()).await?;
        for ((_, chunk), bytes) in self.chunks.iter().zip(windows) {
            *lock(&chunk.window) = (chunk.range.start, bytes);
        }
        Ok(self)
    }

    pub fn rows(&self) -> usize {
        self.meta().num_rows() as usize
    }

    pub fn failed_read(&self) -> Option<Error> {
        lock(&self.failed_read).clone()
    }

    fn meta(&self) -> &RowGroupMetaData {
        self.table.metadata.row_group(self.group)
    }
}

impl RowGroups for GroupChunks {
    fn num_rows(&self) -> usize {
        self.rows()
    }

    fn column_chunks(&self, leaf: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let place = self.chunks.binary_search_by_key(&leaf, |(leaf, _)| *leaf);
        let chunk = &self.chunks[place.map_err(|_| ParquetError::General(format!("column {leaf} is not loaded")))?].1;
        let pages = SerializedPageReader::new(Arc::new(chunk.clone()), self.meta().column(leaf), self.rows(), None)?;
        Ok(Box::new(OneChunk(Some(Box::new(pages)))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.meta()))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.table.metadata
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

impl Chunk {
    fn window_from(&self, start: u64, least_bytes: u64) -> Range<u64> {
        start..self.range.end.min(start + self.window_bytes.max(least_bytes))
    }
}

impl Length for Chunk {
    fn len(&self) -> u64 {
        self.range.end
    }
}

impl ChunkReader for Chunk {
    type T = Reader;

    fn get_read(&self, start: u64) -> ParquetResult<Reader> {
        let length = page::START_BYTES.min(self.range.end.saturating_sub(start));
        page::check_header(&self.get_bytes(start, length as usize)?, self.decoded_bytes)?;
        Ok(Reader { chunk: self.clone(), position: start })
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        let end = start + length as u64;
        if start < self.range.start || end > self.range.end {
            return Err(ParquetError::EOF("a page reaches beyond its column chunk".into()));
        }
        let mut window = lock(&self.window);
        if start < window.0 || end > window.0 + window.1.len() as u64 {
            let read = wait(self.object.read(self.window_from(start, length as u64)));
            let bytes =
                read.map_err(|error| ParquetError::External(lock(&self.failed_read).insert(error).clone().into()));
            *window = (start, bytes?);
        }
        Ok(window.1.slice((start - window.0) as usize..(end - window.0) as usize))
    }
}

/// Reads page headers, whose length is not known beforehand.
struct Reader {
    chunk: Chunk,
    position: u64,
}

impl io::Read for Reader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = out.len().min(self.chunk.range.end.saturating_sub(self.position) as usize);
        out[..length].copy_from_slice(&self.chunk.get_bytes(self.position, length)?);
        self.position += length as u64;
        Ok(length)
    }
}
