//! Writes a check's rows as Parquet parts. Each part is one request, so that no half-written one is ever seen.
//!
//! Rows that no report will show go to parts of their own, so that a report reads little however many breaks there are.

use std::collections::HashMap;
use std::ops::RangeFrom;
use std::sync::Mutex;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::filter_record_batch;

use super::Folder;
use super::encoding::{self, Encoder};
use super::rank::{Listing, Ranking, Shortlist};
use crate::error::{Error, Result};
use crate::store::RunFolder;
use crate::workers::{Budget, in_turns, lock, wait};

const MOST_PART_BYTES: usize = 16 << 20;
/// Rows are encoded while they are still in the cache, but so many bytes at a time that a small run has one part.
const STEP_BYTES: usize = 1 << 20;

/// Rows that may share a part.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Pile {
    folder: Folder,
    /// The listing that will show none of them.
    outranked: Option<Listing>,
}

impl Pile {
    /// Without an `encoder` there are `batches`.
    fn encode(self, (batches, encoder): (Vec<RecordBatch>, Option<Encoder>)) -> Result<Encoder> {
        let encoder = encoder.map_or_else(|| encoding::begin(&batches[0], self.outranked), Ok);
        let mut encoder = encoder.map_err(Error::internal)?;
        batches.into_iter().try_for_each(|batch| encoder.write(&batch)).map_err(Error::internal)?;
        Ok(encoder)
    }
}

fn bytes_in(encoder: &Encoder) -> usize {
    encoder.memory_size() + encoder.bytes_written()
}

/// One pile's rows that are not written yet.
#[derive(Default)]
struct Pending {
    batches: Vec<RecordBatch>,
    batch_bytes: usize,
    /// Parts that are begun, and that no worker is adding to, each with its size.
    begun: Vec<(usize, Encoder)>,
}

impl Pending {
    /// The batches, and a part to add them to.
    fn take(&mut self) -> (Vec<RecordBatch>, Option<Encoder>) {
        self.batch_bytes = 0;
        (std::mem::take(&mut self.batches), self.begun.pop().map(|(_, encoder)| encoder))
    }
}

/// Shared by the workers.
pub struct Writer<'a> {
    run: &'a RunFolder,
    check: &'a str,
    ranking: Ranking<'a>,
    budget: Budget,
    /// Those that no worker is using. A row that is outranked in one is outranked among all rows.
    shortlists: Mutex<HashMap<Listing, Vec<Shortlist>>>,
    pending: Mutex<HashMap<Pile, Pending>>,
    parts: Mutex<HashMap<Folder, RangeFrom<usize>>>,
}

impl<'a> Writer<'a> {
    pub fn new(run: &'a RunFolder, check: &'a str, ranking: Ranking<'a>, budget: Budget) -> Self {
        let (shortlists, pending, parts) = Default::default();
        Self { run, check, ranking, budget, shortlists, pending, parts }
    }

    pub fn write(&self, folder: Folder, batch: RecordBatch) -> Result<()> {
        let pile = |outranked| Pile { folder, outranked };
        let Some(listing) = Listing::of(folder) else { return self.add(pile(None), batch) };
        let idle = lock(&self.shortlists).entry(listing).or_default().pop();
        let mut list = idle.unwrap_or_else(|| Shortlist::new(listing));
        let leading = list.offer(self.ranking, &batch, folder, (0, 0))?;
        lock(&self.shortlists).entry(listing).or_default().push(list);
        self.add(pile(Some(listing)), filter_record_batch(&batch, &(!&leading).into())?)?;
        self.add(pile(None), filter_record_batch(&batch, &leading.into())?)
    }

    fn add(&self, pile: Pile, batch: RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let mut pending = lock(&self.pending);
        let own = pending.entry(pile).or_default();
        own.batch_bytes += batch.get_array_memory_size();
        own.batches.push(batch);
        if own.batch_bytes < STEP_BYTES {
            return Ok(());
        }
        let step = own.take();
        drop(pending);
        self.set_aside(pile, pile.encode(step)?).map_or(Ok(()), |(pile, full)| self.put(pile.folder, full))
    }

    /// Gives the largest of the parts that are begun, if it is full or they take too much memory together.
    fn set_aside(&self, pile: Pile, encoder: Encoder) -> Option<(Pile, Encoder)> {
        let mut pending = lock(&self.pending);
        pending.entry(pile).or_default().begun.push((bytes_in(&encoder), encoder));
        let all = pending.iter().flat_map(|(pile, own)| own.begun.iter().enumerate().map(move |part| (pile, part)));
        let total: usize = all.clone().map(|(_, (_, (bytes, _)))| bytes).sum();
        let (&pile, (place, &(bytes, _))) = all.max_by_key(|(_, (_, (bytes, _)))| bytes)?;
        if bytes < MOST_PART_BYTES && total < self.budget.memory / 32 {
            return None;
        }
        Some((pile, pending.get_mut(&pile)?.begun.remove(place).1))
    }

    pub fn finish(&self) -> Result<()> {
        let mut parts = Vec::new();
        for (pile, mut own) in lock(&self.pending).drain() {
            while !own.batches.is_empty() || !own.begun.is_empty() {
                parts.push((pile, own.take()));
            }
        }
        let put = |(): &mut (), (pile, step): (Pile, _)| self.put(pile.folder, pile.encode(step)?);
        in_turns(parts, self.budget.threads, || (), put).map(drop)
    }

    fn put(&self, folder: Folder, encoder: Encoder) -> Result<()> {
        let bytes = encoding::finish(encoder).map_err(Error::internal)?;
        let number = lock(&self.parts).entry(folder).or_insert(0..).next().unwrap_or_default();
        wait(self.run.put(&format!("{}part-{number}.parquet", folder.path(self.check)), bytes))
    }
}
