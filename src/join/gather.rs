//! Reads both inputs to their end: holds one, and streams the other past it.

use std::sync::{Arc, Mutex};

use datafusion::execution::TaskContext;
use itertools::Itertools;

use super::bins::{Bin, Bins, Scatter, bin_of};
use super::column::Ready;
use super::held::Held;
use super::pack::Packed;
use super::probe::Probe;
use super::table::{LINE_WORDS, Table};
use super::{Extent, Join, Resources, Settled, Settling};
use crate::error::Result;
use crate::model::Side;
use crate::workers::{drain, in_parallel, in_turns, lock};

/// The most bytes in a chunk of rows, where all are likely to stay in memory and where they are not.
const MEMORY_CHUNK_BYTES: usize = 64 << 10;
const DISK_CHUNK_BYTES: usize = 256 << 10;

/// What is left to judge: for each bin, the held side's rows and the streamed side's.
pub struct Gathered {
    bins: Mutex<Vec<(Held, Bin)>>,
    /// The held rows among these are counted when their bin is judged.
    pub settled: Settled,
}

impl Gathered {
    fn new(held: Vec<Held>, streamed: Bins, settled: Settled) -> Self {
        // The largest bins are taken first, from the end, so that no worker is left alone with one.
        let mut bins: Vec<_> = held.into_iter().zip(streamed.into_bins()).collect();
        bins.sort_by_key(|(_, streamed)| streamed.bytes);
        Self { bins: Mutex::new(bins), settled }
    }

    /// Meanwhile the disk reads the bin that this one of `threads` workers is likely to get after it.
    pub fn next_bin(&self, threads: usize) -> Option<(Held, Bin)> {
        let mut bins = lock(&self.bins);
        let (next, later) = (bins.pop(), bins.iter().nth_back(threads - 1));
        let spilled = later.map(|(held, streamed)| [held.spilled(), &streamed.disk].concat());
        drop(bins);
        spilled.iter().flatten().for_each(Extent::read_soon);
        next
    }
}

impl Join {
    /// Enough bins that each fits a worker's memory and, unless that makes their chunks too small for a disk, the
    /// processor's cache. Their open chunks must fit the budget.
    fn bin_count(&self) -> usize {
        let Resources { expected_bytes, memory, threads, held } = self.resources;
        // Folded rows that stream past make most of the bytes, and few of them end in a bin.
        let is_summed_away = self.settling == Settling::Pairs && self.layouts[held.other()].is_folded;
        let cached_bytes = if is_summed_away { 16 << 20 } else { 4 << 20 };
        let with_chunks_of = |bytes: usize| memory / 8 / threads / bytes;
        let needed = expected_bytes / (self.judging_memory() / 8).max(1);
        let wanted = (expected_bytes / cached_bytes).min(with_chunks_of(DISK_CHUNK_BYTES)).max(needed);
        wanted.min(with_chunks_of(4096)).clamp(4, 4096).max(2 * threads)
    }

    /// Packs each partition of one input on a thread of its own, and puts all its rows in `bins`.
    fn scatter(&self, side: Side, bins: &Bins, count: usize, context: &Arc<TaskContext>) -> Result<()> {
        let (layout, start) = (&self.layouts[side], || (Scatter::new(bins), Packed::default()));
        let workers = drain(&*self.inputs[side], context, start, |(scatter, packed), batch| {
            packed.pack(layout, &Ready::all(&layout.columns, &batch)?, &batch, &mut |rows| {
                (0..rows.len()).try_for_each(|row| scatter.push(bin_of(rows.hashes[row], count), rows.row(row)))
            })
        })?;
        in_parallel(workers, |(scatter, _)| scatter.finish()).map(drop)
    }

    pub(super) fn gather(&self, context: &Arc<TaskContext>) -> Result<Gathered> {
        let Resources { held: held_side, threads, memory, expected_bytes } = self.resources;
        let (count, streamed_side) = (self.bin_count(), held_side.other());
        // On average half of each open chunk stays empty.
        let open_bytes = (memory / 8).min((expected_bytes / 16).max(4 << 20)) / threads / count;
        let most_bytes = if expected_bytes > memory { DISK_CHUNK_BYTES } else { MEMORY_CHUNK_BYTES };
        // Allocators waste a block in every few that are exactly a power of two.
        let chunk_bytes = (1 << open_bytes.clamp(1024, most_bytes).ilog2()) / 8 * 7;
        let budget = memory.saturating_sub(threads * (count * chunk_bytes + self.judging_memory()));

        let streams = self.settling != Settling::None;
        let mut width = 1 + self.layouts[held_side].summed;
        let overhead = if streams { Held::row_overhead(&self.layouts[held_side], width) } else { 0 };
        let bins = Bins::new(count, budget / 8 * 7, chunk_bytes, overhead);
        self.scatter(held_side, &bins, count, context)?;
        let (mut budget, bins) = (budget.saturating_sub(bins.held()), bins.into_bins());
        if !streams {
            let others = Bins::new(count, budget, chunk_bytes, 0);
            self.scatter(streamed_side, &others, count, context)?;
            let held = bins.into_iter().map(|bin| Held::unindexed(bin, width)).collect();
            return Ok(Gathered::new(held, others, Settled::default()));
        }

        // Where each key is looked up many times, a slot that has a copy of its key pays for its size.
        let (rows, bytes) = bins.iter().fold((0, 0), |all, bin| (all.0 + bin.rows, all.1 + bin.bytes));
        let more = rows * Table::key_bytes(LINE_WORDS);
        if width == 2 && self.layouts[streamed_side].is_folded && expected_bytes > 4 * bytes && more < budget / 2 {
            (width, budget) = (LINE_WORDS, budget - more);
        }
        let mut held = self.for_each(bins, |bin| Held::new(bin, &self.layouts[held_side], width))?;
        let mut slots = 0;
        for held in &mut held {
            held.first_slot = slots;
            slots += held.table().slots();
        }
        let (layout, unsettled) = (&self.layouts[streamed_side], Bins::new(count, budget / 2, chunk_bytes, 0));
        // The log is written once and read at most once, so beside a large held side little of it is worth its memory.
        let log_bytes = (512usize << 20).saturating_sub(bytes).max(8 << 20).min(budget / 2) / threads;
        let start = || Probe::new(&held, layout, self.settling, log_bytes, &unsettled);
        let probes = drain(&*self.inputs[streamed_side], context, start, |probe, batch| probe.stream(&batch))?;
        let (pairs, recalled): (Vec<u64>, Vec<_>) =
            self.for_each(held.iter().collect(), |held| held.close(layout.summed))?.into_iter().unzip();
        let (recalled, mut settled) = (recalled.concat(), Settled { pairs: pairs.iter().sum(), ..Settled::default() });
        settled.rows[streamed_side] = in_parallel(probes, |probe| probe.finish(&recalled))?.iter().sum();
        Ok(Gathered::new(held, unsettled, settled))
    }

    /// Shares `items` among the workers, and gives the results in their order.
    fn for_each<T: Send, U: Send>(&self, items: Vec<T>, work: impl Fn(T) -> U + Sync) -> Result<Vec<U>> {
        let take = |done: &mut Vec<_>, (number, item)| {
            done.push((number, work(item)));
            Ok(())
        };
        let done = in_turns(items.into_iter().enumerate().collect(), self.resources.threads, Vec::new, take)?;
        Ok(done.into_iter().kmerge_by(|a, b| a.0 < b.0).map(|(_, result)| result).collect())
    }
}
