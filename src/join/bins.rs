//! One side's rows, split by the hash of their key. Bins move to disk, from the last one down, as memory runs out.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::prefetch;
use super::spill::{Extent, Spill};
use crate::error::Result;
use crate::workers::lock;

/// Chunks of rows that lie end to end. A row that is longer than a chunk has one of its own.
#[derive(Default)]
pub struct Bin {
    pub memory: Vec<Vec<u8>>,
    pub disk: Vec<Extent>,
    pub rows: usize,
    pub bytes: usize,
    /// What `memory` counts for against the budget.
    held: usize,
}

impl Bin {
    pub fn push(&mut self, chunk: Vec<u8>, rows: usize) {
        self.rows += rows;
        self.bytes += chunk.len();
        self.memory.push(chunk);
    }

    pub fn into_chunks(self) -> impl Iterator<Item = Result<Vec<u8>>> {
        self.memory.into_iter().map(Ok).chain(self.disk.into_iter().map(|extent| extent.read()))
    }
}

/// A number below `count`, by the high bits of `hash`.
#[inline(always)]
pub fn scaled(hash: u32, count: usize) -> usize {
    (u64::from(hash).wrapping_mul(count as u64) >> 32) as usize
}

/// The bin, out of `count`, for a key's hash. It rests on the half of the hash that rows do not keep.
#[inline]
pub fn bin_of(hash: u64, count: usize) -> usize {
    scaled((hash >> 32) as u32, count)
}

pub struct Bins {
    bins: Vec<Mutex<Bin>>,
    /// Bins from this one on are on disk.
    resident: AtomicUsize,
    held: AtomicUsize,
    budget: usize,
    chunk_bytes: usize,
    /// What each row in memory will cost later, beyond its bytes.
    row_overhead: usize,
}

impl Bins {
    pub fn new(count: usize, budget: usize, chunk_bytes: usize, row_overhead: usize) -> Self {
        let bins = (0..count).map(|_| Mutex::default()).collect();
        Self { bins, resident: count.into(), held: 0.into(), budget, chunk_bytes, row_overhead }
    }

    pub fn held(&self) -> usize {
        self.held.load(Relaxed)
    }

    pub fn into_bins(self) -> Vec<Bin> {
        self.bins.iter().map(|bin| std::mem::take(&mut *lock(bin))).collect()
    }

    /// Takes the rows out of `chunk`, which keeps its room if they went to disk.
    fn add(&self, index: usize, chunk: &mut Vec<u8>, rows: usize, spill: &mut Spill) -> Result<()> {
        let mut bin = lock(&self.bins[index]);
        if index >= self.resident.load(Relaxed) {
            bin.disk.push(spill.write(chunk)?);
            bin.rows += rows;
            bin.bytes += chunk.len();
            chunk.clear();
            return Ok(());
        }
        let cost = chunk.capacity() + rows * self.row_overhead;
        bin.push(std::mem::take(chunk), rows);
        bin.held += cost;
        self.held.fetch_add(cost, Relaxed);
        drop(bin);
        while self.held() > self.budget
            && let Ok(count) = self.resident.try_update(Relaxed, Relaxed, |count| count.checked_sub(1))
        {
            let mut bin = lock(&self.bins[count - 1]);
            self.held.fetch_sub(std::mem::take(&mut bin.held), Relaxed);
            for chunk in std::mem::take(&mut bin.memory) {
                bin.disk.push(spill.write(&chunk)?);
            }
        }
        Ok(())
    }
}

/// One worker's open chunk for each bin.
pub struct Scatter<'a> {
    bins: &'a Bins,
    open: Vec<(Vec<u8>, usize)>,
    spill: Spill,
}

impl<'a> Scatter<'a> {
    pub fn new(bins: &'a Bins) -> Self {
        Self { bins, open: vec![(Vec::new(), 0); bins.bins.len()], spill: Spill::default() }
    }

    #[inline]
    pub fn push(&mut self, bin: usize, row: &[u8]) -> Result<()> {
        let (chunk, _) = &self.open[bin];
        if chunk.capacity() - chunk.len() < row.len() {
            return self.push_to_full(bin, row);
        }
        let (chunk, rows) = &mut self.open[bin];
        chunk.extend_from_slice(row);
        *rows += 1;
        // The processor cannot follow hundreds of streams by itself.
        let next = chunk.as_ptr().wrapping_add(chunk.len());
        prefetch(next.wrapping_add(64));
        prefetch(next.wrapping_add(128));
        Ok(())
    }

    #[cold]
    fn push_to_full(&mut self, bin: usize, row: &[u8]) -> Result<()> {
        /// A bin's first chunk starts small, since most bins of the side that streams stay nearly empty.
        const FIRST_BYTES: usize = 1024;
        let most = self.bins.chunk_bytes;
        if row.len() > most {
            return self.bins.add(bin, &mut row.to_vec(), 1, &mut self.spill);
        }
        let (chunk, rows) = &mut self.open[bin];
        let room = if chunk.len() + row.len() > most {
            self.bins.add(bin, chunk, std::mem::take(rows), &mut self.spill)?;
            most
        } else {
            (4 * (chunk.len() + row.len())).max(FIRST_BYTES).next_power_of_two().min(most)
        };
        chunk.reserve_exact(room - chunk.len());
        chunk.extend_from_slice(row);
        *rows += 1;
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        for (bin, (mut chunk, rows)) in self.open.into_iter().enumerate().filter(|(_, (_, rows))| *rows > 0) {
            self.bins.add(bin, &mut chunk, rows, &mut self.spill)?;
        }
        Ok(())
    }
}
