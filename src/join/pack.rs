//! Turns a batch into packed rows: a tile of rows at a time, which stays in the cache, and a column at a time.

use std::hash::{BuildHasher, Hasher};
use std::hint::select_unpredictable;
use std::ops::Range;

use datafusion::arrow::array::{Array, BinaryViewArray, RecordBatch};
use datafusion::arrow::buffer::{Buffer, NullBuffer};
use foldhash::quality::FixedState;

use super::cell::{Cell, NUMBER_BYTES, put_whole};
use super::column::{INLINE_BYTES, Ready, Values};
use super::layout::{HEADER_BYTES, Layout, require_short, write_header};
use crate::error::Result;

/// Room after each row, so that a short value can be copied as one fixed-size block.
const SLACK_BYTES: usize = 48;
pub const TILE_ROWS: usize = 256;
const TILE_BYTES: usize = 1 << 20;
pub const LINE_BYTES: usize = 64;

/// One tile of packed rows.
#[derive(Default)]
pub struct Packed {
    bytes: Vec<u8>,
    /// From the start of one row to that of the next.
    stride: usize,
    ends: Vec<u32>,
    key_ends: Vec<u32>,
    same_ends: Vec<u32>,
    pub hashes: Vec<u64>,
    /// The tile's first row in its batch.
    pub first: usize,
}

/// For each row, a hash that equal keys share, on either side.
pub fn key_hashes(layout: &Layout, batch: &RecordBatch) -> Result<Vec<u64>> {
    let mut hashes = Vec::with_capacity(batch.num_rows());
    Packed::default().pack(layout, &Ready::all(&layout.columns[..layout.key_end], batch)?, batch, &mut |rows| {
        hashes.extend_from_slice(&rows.hashes);
        Ok(())
    })?;
    Ok(hashes)
}

#[inline(always)]
fn hash(key: &[u8]) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    match (key.first_chunk(), key.last_chunk()) {
        // The library takes a call for these, which are most text keys.
        (Some(first), Some(last)) if key.len() <= 48 => {
            let middle = key[key.len() / 2 - 8..].first_chunk().unwrap_or(first);
            [first, middle, last].into_iter().for_each(|part| hasher.write_u128(u128::from_le_bytes(*part)));
        }
        _ => hasher.write(key),
    }
    hasher.finish()
}

impl Packed {
    /// Packs `columns`, which are the first of the layout's in `batch`, and hands each tile to `take`.
    pub(super) fn pack(
        &mut self,
        layout: &Layout,
        columns: &[Ready],
        batch: &RecordBatch,
        take: &mut dyn FnMut(&Self) -> Result<()>,
    ) -> Result<()> {
        let apart = layout.apart.map(|column| batch.column(column)).filter(|array| array.null_count() < array.len());
        self.first = 0;
        while self.first < batch.num_rows() {
            let rows = self.start_tile(columns, self.first..batch.num_rows().min(self.first + TILE_ROWS))?;
            for place in 0..=columns.len() {
                for (end, marks) in [(layout.key_end, &mut self.key_ends), (layout.exact_end, &mut self.same_ends)] {
                    if place == end {
                        marks.clone_from(&self.ends);
                    }
                }
                columns.get(place).map(|column| self.write(column, rows.clone())).transpose()?;
            }
            self.hashes.resize(rows.len(), 0);
            let (mut start, ends) = (0, self.ends.iter().zip(&self.key_ends));
            for (((end, key_end), hashed), row) in ends.zip(&mut self.hashes).zip(rows.clone()) {
                *hashed = hash(&self.bytes[start + HEADER_BYTES..*key_end as usize]);
                let is_apart = apart.is_some_and(|array| array.is_valid(row));
                write_header(&mut self.bytes[start..*end as usize], is_apart, *hashed as u32);
                start += self.stride;
            }
            take(self)?;
            self.first = rows.end;
        }
        Ok(())
    }

    /// Gives places to as many of `rows` as a tile holds, and says which those are.
    fn start_tile(&mut self, columns: &[Ready], mut rows: Range<usize>) -> Result<Range<usize>> {
        loop {
            let room: usize = columns.iter().map(|column| column.room(rows.clone())).sum();
            // An odd number of cache lines, or the rows would all compete for the same few places in the cache.
            self.stride = ((HEADER_BYTES + room + SLACK_BYTES).div_ceil(LINE_BYTES) | 1) * LINE_BYTES;
            if self.stride * rows.len() <= TILE_BYTES || rows.len() == 1 {
                break;
            }
            rows.end -= rows.len() / 2;
        }
        require_short(self.stride)?;
        self.bytes.resize(self.bytes.len().max(self.stride * rows.len()), 0);
        self.ends.clear();
        self.ends.extend((0..rows.len()).map(|row| (row * self.stride + HEADER_BYTES) as u32));
        Ok(rows)
    }

    fn write(&mut self, column: &Ready, rows: Range<usize>) -> Result<()> {
        let nulls = column.nulls.filter(|_| !matches!(column.values, Values::Nulls));
        let nulls = nulls.map(|nulls| nulls.slice(rows.start, rows.len()));
        match &column.values {
            Values::Nulls => self.each(std::iter::repeat(()), None, |(), out| Cell::Null.put(out)),
            Values::Whole(values) => {
                self.each(&values[rows], nulls, |value, out| put_whole(*value, &mut out[..NUMBER_BYTES]))
            }
            Values::Bytes(array, ..=INLINE_BYTES) => self.each(&array.views()[rows], nulls, |view, out| {
                let length = 1 + *view as u32 as usize;
                out[..16].copy_from_slice(&(*view >> 32 << 8 | length as u128).to_le_bytes());
                length
            }),
            Values::Bytes(array, _) => self.write_bytes(array, rows, nulls),
            Values::Wide(..) => {
                for (end, row) in self.ends.iter_mut().zip(rows) {
                    *end += column.cell(row, &mut [0; 32])?.put(&mut self.bytes[*end as usize..]) as u32;
                }
            }
        }
        Ok(())
    }

    /// Adds a cell to each row. `put` writes one and gives its length; that of a null is then taken back.
    #[inline(never)]
    fn each<T>(
        &mut self,
        values: impl IntoIterator<Item = T>,
        nulls: Option<NullBuffer>,
        put: impl Fn(T, &mut [u8]) -> usize,
    ) {
        let (bytes, cells) = (&mut self.bytes[..], self.ends.iter_mut().zip(values));
        match nulls {
            None => cells.for_each(|(end, value)| *end += put(value, &mut bytes[*end as usize..]) as u32),
            Some(nulls) => cells.zip(&nulls).for_each(|((end, value), is_valid)| {
                let out = &mut bytes[*end as usize..];
                *end += select_unpredictable(is_valid, put(value, out), 1) as u32;
                out[0] *= u8::from(is_valid);
            }),
        }
    }

    fn write_bytes(&mut self, array: &BinaryViewArray, rows: Range<usize>, nulls: Option<NullBuffer>) {
        // The views count as one more buffer, so that a mix of short and long values costs no branch.
        let buffers = [array.views().inner()].into_iter().chain(array.data_buffers().iter());
        let buffers: Vec<&[u8]> = buffers.map(Buffer::as_slice).collect();
        self.each(
            array.views()[rows.clone()].iter().zip(rows),
            nulls,
            #[inline(always)]
            |(view, row), out| {
                let length = *view as u32 as usize;
                let buffer = select_unpredictable(length <= INLINE_BYTES, 0, 1 + (*view >> 64) as u32 as usize);
                let start = select_unpredictable(length <= INLINE_BYTES, 16 * row + 4, (*view >> 96) as usize);
                let source = &buffers[buffer][start..];
                match source.first_chunk::<SLACK_BYTES>() {
                    Some(block) if length <= SLACK_BYTES => {
                        out[1..=SLACK_BYTES].copy_from_slice(block);
                        out[0] = 1 + length as u8;
                        1 + length
                    }
                    _ => Cell::Bytes(&source[..length]).put(out),
                }
            },
        );
    }

    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    #[inline]
    pub fn row(&self, row: usize) -> &[u8] {
        &self.bytes[row * self.stride..self.ends[row] as usize]
    }

    /// The row, and at least [`SLACK_BYTES`] that mean nothing.
    #[inline]
    pub fn padded(&self, row: usize) -> &[u8] {
        &self.bytes[row * self.stride..]
    }

    /// As [`Layout::same_end`].
    #[inline]
    pub fn same_end(&self, row: usize) -> usize {
        self.same_ends[row] as usize - row * self.stride
    }
}
