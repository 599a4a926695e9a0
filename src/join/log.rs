//! One worker's settled rows, kept in case their key turns out to need the rule.
//!
//! A settled row equals its partner up to the end of the exact columns, so only its partner's slot and its further
//! cells are kept. They are kept a batch and a column at a time, where numbers take about as few bytes as their range
//! needs, and nulls and row numbers none.

use datafusion::arrow::array::{BooleanArray, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;

use super::cell::{Cell, take_bytes};
use super::column::{Ready, Values};
use super::layout::Layout;
use super::spill::{Extent, Spill};
use crate::error::Result;

/// Stands for the slot of a row that was not settled.
pub const NO_SLOT: i64 = -1;

// What a logged column starts with.
const NULLS: u8 = 0;
const NUMBERS: u8 = 1;
const CELLS: u8 = 2;
/// The numbers of a column a little before, plus a constant: a raw value is often so, such as a local time.
const SHIFTED: u8 = 3;
/// How many columns back that one may lie.
const REACH: usize = 8;

pub struct Log<'a> {
    layout: &'a Layout,
    memory: Vec<Vec<u8>>,
    disk: Vec<Extent>,
    spill: Spill,
    open: Vec<u8>,
    /// How many more bytes may stay in memory.
    room: usize,
    chunk_bytes: usize,
    pub rows: u64,
}

fn put_count(count: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&(count as u64).to_le_bytes());
}

#[inline]
fn read_u64(bytes: &[u8]) -> u64 {
    bytes.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes))
}

fn take<'a>(bytes: &mut &'a [u8], count: usize) -> &'a [u8] {
    let (taken, rest) = bytes.split_at(count);
    *bytes = rest;
    taken
}

/// Row `n` has `least + n * step`, plus a number of `width` bytes.
#[derive(Clone, Copy)]
struct Numbers<'a> {
    least: i64,
    step: i64,
    width: usize,
    bytes: &'a [u8],
}

impl<'a> Numbers<'a> {
    fn put(values: &[i64], out: &mut Vec<u8>) {
        let step = i64::from(values[values.len() - 1].wrapping_sub(values[0]) as usize == values.len() - 1);
        let level = || values.iter().zip(0..).map(|(value, row)| value.wrapping_sub(row & -step));
        let (least, most) = level().fold((i64::MAX, i64::MIN), |(least, most), it| (least.min(it), most.max(it)));
        let width = most.abs_diff(least).bit_width().div_ceil(8) as usize;
        out.extend_from_slice(&least.to_le_bytes());
        out.extend_from_slice(&[step as u8, width as u8]);
        let start = out.len();
        out.resize(start + values.len() * width + 8, 0);
        let out = &mut out[start..];
        for (row, value) in level().enumerate().take(if width == 0 { 0 } else { values.len() }) {
            out[row * width..][..8].copy_from_slice(&value.wrapping_sub(least).to_le_bytes());
        }
    }

    fn take(bytes: &mut &'a [u8], rows: usize) -> Self {
        let head = take(bytes, 10);
        let (least, step, width) = (read_u64(head) as i64, head[8].into(), head[9].into());
        Self { least, step, width, bytes: take(bytes, rows * width + 8) }
    }

    #[inline(never)]
    fn positions(self, rows: usize, wanted: impl Fn(i64) -> bool) -> Vec<usize> {
        (0..rows).filter(|row| wanted(self.get(*row))).collect()
    }

    #[inline]
    fn get(&self, row: usize) -> i64 {
        let mask = u64::MAX.unbounded_shr(64 - 8 * self.width as u32);
        let own = read_u64(&self.bytes[row * self.width..]) & mask;
        self.least.wrapping_add(row as i64 * self.step).wrapping_add(own as i64)
    }
}

#[derive(Clone, Copy)]
enum Logged<'a> {
    Nulls,
    Numbers(Numbers<'a>),
    /// The cells from this row on.
    Cells(usize, &'a [u8]),
}

/// How many of the columns `before` lie after one that `values` exceed by a constant, and that constant.
fn shift_from(before: &[Ready], values: &[i64]) -> Option<(usize, i64)> {
    before.iter().rev().take(REACH).enumerate().find_map(|(back, other)| {
        let others = other.plain()?;
        let shift = values[0].wrapping_sub(others[0]);
        values.iter().zip(others).all(|(own, other)| own.wrapping_sub(*other) == shift).then_some((back, shift))
    })
}

impl<'a> Logged<'a> {
    fn put(column: &Ready, before: &[Ready], rows: usize, out: &mut Vec<u8>) -> Result<()> {
        match (&column.values, column.plain()) {
            (Values::Nulls, _) => out.push(NULLS),
            (_, Some(values)) if let Some((back, shift)) = shift_from(before, values) => {
                out.extend_from_slice(&[SHIFTED, back as u8]);
                out.extend_from_slice(&shift.to_le_bytes());
            }
            (_, Some(values)) => {
                out.push(NUMBERS);
                Numbers::put(values, out);
            }
            _ => {
                out.push(CELLS);
                put_count(0, out);
                let start = out.len();
                (0..rows).try_for_each(|row| column.cell(row, &mut [0; 32]).map(|cell| cell.append(out)))?;
                let length = (out.len() - start) as u64;
                out[start - 8..start].copy_from_slice(&length.to_le_bytes());
            }
        }
        Ok(())
    }

    fn take(bytes: &mut &'a [u8], rows: usize, before: &[Self]) -> Self {
        match take(bytes, 1)[0] {
            SHIFTED => match (before[before.len() - 1 - usize::from(take(bytes, 1)[0])], read_u64(take(bytes, 8))) {
                (Self::Numbers(other), shift) => {
                    Self::Numbers(Numbers { least: other.least.wrapping_add(shift as i64), ..other })
                }
                _ => Self::Nulls,
            },
            NULLS => Self::Nulls,
            NUMBERS => Self::Numbers(Numbers::take(bytes, rows)),
            _ => {
                let length = read_u64(take(bytes, 8));
                Self::Cells(0, take(bytes, length as usize))
            }
        }
    }

    /// Rows must be asked for in ascending order.
    fn append(&mut self, row: usize, out: &mut Vec<u8>) {
        match self {
            Self::Nulls => Cell::Null.append(out),
            Self::Numbers(numbers) => Cell::Whole(numbers.get(row)).append(out),
            Self::Cells(next, cells) => {
                for _ in std::mem::replace(next, row + 1)..row {
                    take_bytes(cells);
                }
                let own = *cells;
                take_bytes(cells);
                out.extend_from_slice(&own[..own.len() - cells.len()]);
            }
        }
    }
}

impl<'a> Log<'a> {
    /// `layout` is the streamed side's. What exceeds `memory` goes to disk.
    pub fn new(layout: &'a Layout, memory: usize) -> Self {
        let (chunk_bytes, spill) = ((memory / 8).min(1 << 20), Spill::default());
        Self {
            layout,
            memory: Vec::new(),
            disk: Vec::new(),
            spill,
            open: Vec::new(),
            room: memory,
            chunk_bytes,
            rows: 0,
        }
    }

    /// `columns` are those of `batch`, and `slots` has one for each row.
    pub fn push(&mut self, batch: &RecordBatch, columns: &[Ready], slots: &[i64]) -> Result<()> {
        let settled = slots.iter().filter(|slot| **slot != NO_SLOT).count();
        if settled == 0 {
            return Ok(());
        }
        if settled < slots.len() / 2 {
            let batch =
                filter_record_batch(batch, &slots.iter().map(|slot| *slot != NO_SLOT).collect::<BooleanArray>())?;
            let slots: Vec<i64> = slots.iter().copied().filter(|slot| *slot != NO_SLOT).collect();
            return self.push(&batch, &Ready::all(&self.layout.columns, &batch)?, &slots);
        }
        self.rows += settled as u64;
        put_count(slots.len(), &mut self.open);
        Numbers::put(slots, &mut self.open);
        let further = &columns[self.layout.exact_end..];
        for (place, column) in further.iter().enumerate() {
            Logged::put(column, &further[..place], slots.len(), &mut self.open)?;
        }
        if self.open.len() >= self.chunk_bytes {
            match self.room.checked_sub(self.open.len()) {
                Some(room) => {
                    self.room = room;
                    self.memory.push(self.open.clone());
                }
                None => self.disk.push(self.spill.write(&self.open)?),
            }
            self.open.clear();
        }
        Ok(())
    }

    /// Calls `visit` with the rows whose slot is `wanted`, some at a time: for each its slot and its further cells.
    pub fn recall(
        self,
        wanted: impl Fn(usize) -> bool,
        mut visit: impl FnMut(&[(usize, &[u8])]) -> Result<()>,
    ) -> Result<()> {
        let (further, mut cells, mut found) =
            (self.layout.columns.len() - self.layout.exact_end, Vec::new(), Vec::new());
        for chunk in self.memory.into_iter().chain([self.open]).map(Ok).chain(self.disk.iter().map(Extent::read)) {
            let chunk = chunk?;
            let mut rest = &chunk[..];
            while !rest.is_empty() {
                let rows = read_u64(take(&mut rest, 8)) as usize;
                let slots = Numbers::take(&mut rest, rows);
                let mut columns = Vec::with_capacity(further);
                for _ in 0..further {
                    columns.push(Logged::take(&mut rest, rows, &columns));
                }
                for row in slots.positions(rows, |slot| usize::try_from(slot).is_ok_and(&wanted)) {
                    let start = cells.len();
                    columns.iter_mut().for_each(|column| column.append(row, &mut cells));
                    found.push((slots.get(row) as usize, start..cells.len()));
                }
                visit(&found.drain(..).map(|(slot, own)| (slot, &cells[own])).collect::<Vec<_>>())?;
                cells.clear();
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_come_back_from_as_few_bytes_as_their_range_needs() {
        let cases: [(&[i64], usize); 7] = [
            (&[5], 0),
            (&[7, 8, 9], 0),
            (&[7, 300, 9], 2),
            (&[-1, 254, 3], 1),
            (&[i64::MAX, i64::MIN, i64::MIN + 1], 0),
            (&[i64::MAX, 0, i64::MIN], 8),
            (&[1 << 40, 1 << 41, 1 << 40], 6),
        ];
        for (values, width) in cases {
            let mut bytes = Vec::new();
            Numbers::put(values, &mut bytes);
            let numbers = Numbers::take(&mut &bytes[..], values.len());
            assert_eq!((0..values.len()).map(|row| numbers.get(row)).collect::<Vec<_>>(), values);
            assert_eq!(numbers.width, width, "{values:?}");
        }
    }
}
