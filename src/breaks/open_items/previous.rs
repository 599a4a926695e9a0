//! The items that the previous run left open. They are streamed from its files; memory holds two bits for each.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use datafusion::arrow::array::{Int64Array, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::SchemaRef;
use itertools::Itertools;

use super::{ItemOutput, OpenItemRules};
use crate::breaks::{Folder, Review, Standings, StoredRun, column};
use crate::error::{Error, Result};
use crate::events::State;
use crate::model::{CheckFiles, Outcome, Status, counted};
use crate::source::ParquetTable;
use crate::table::Table;
use crate::workers::in_turns;

/// What this period has shown about a previous item.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Evidence {
    None,
    /// A row of this period resolves it.
    Resolved,
    /// A snapshot has it again, with the same amounts.
    Unchanged,
    /// A snapshot has it again with other amounts, so it clears at the old amounts and opens at the new.
    Changed,
}

const ITEMS_PER_WORD: usize = 32;

/// An item's index is its position among the rows of all parts of `open/`.
pub struct PreviousItems<'a> {
    pub(super) run: &'a StoredRun,
    /// With the previous run's column names.
    pub(super) review: Review<'a>,
    pub(super) rules: Arc<OpenItemRules<'a>>,
    pub schema: SchemaRef,
    pub(super) count: usize,
    /// Each with the index of its first item.
    parts: Vec<(usize, ParquetTable)>,
    threads: usize,
    evidence: Vec<AtomicU64>,
}

impl<'a> PreviousItems<'a> {
    /// None if `run` left no item of the check open.
    pub(super) fn open(
        run: &'a StoredRun,
        rules: Arc<OpenItemRules<'a>>,
        output: ItemOutput<'a>,
    ) -> Result<Option<Self>> {
        let check = output.review.check;
        let Some(files) = run.manifest.checks.get(check) else { return Ok(None) };
        let tables: Vec<ParquetTable> = run.parts(check, Folder::Open).try_collect()?;
        let (mut parts, mut count) = (Vec::new(), 0);
        for table in tables {
            let first_index = count;
            count += table.row_count() as usize;
            parts.push((first_index, table));
        }
        let expected = run.summary.checks.get(check).and_then(|summary| summary.open_items.as_ref());
        if let Some(expected) = expected.map(|roll| roll.closing.count).filter(|expected| *expected != count as u64) {
            let (found, location) = (counted(count as u64, "open item"), &run.location);
            return Err(Error::input(format!(
                "{location} has {found} of `{check}`, but its summary states {expected}"
            ))
            .help("restore the run's files from a backup, or run that period again"));
        }
        let Some(schema) = parts.first().map(|(_, table)| table.schema()) else { return Ok(None) };
        let evidence = std::iter::repeat_with(AtomicU64::default).take(count.div_ceil(ITEMS_PER_WORD)).collect();
        let (review, threads) = (Review { files, ..output.review }, output.budget.threads);
        Ok(Some(Self { run, review, rules, schema, count, parts, threads, evidence }))
    }

    /// The names and meanings of the items' columns.
    pub fn get_files(&self) -> &'a CheckFiles {
        self.review.files
    }

    /// Folds every batch of items, with the index of its first row, into one state for each thread.
    pub(super) fn fold_batches<S: Default + Send>(
        &self,
        visit: impl Fn(&mut S, RecordBatch, usize) -> Result<()> + Sync,
    ) -> Result<Vec<S>> {
        in_turns(self.parts.iter().collect(), self.threads, S::default, |state, (first_index, table)| {
            let mut index = *first_index;
            table.batches(|_| true).try_for_each(|batch| {
                let (batch, start) = (batch?, index);
                index += batch.num_rows();
                visit(state, batch, start)
            })
        })
    }

    /// Visits, on several threads, the items that `select` returns and that are not written off, with their indexes.
    pub fn for_each_selected(
        &self,
        select: impl Fn(&RecordBatch) -> Result<BooleanBuffer> + Sync,
        visit: impl Fn(RecordBatch, Int64Array) -> Result<()> + Sync,
    ) -> Result<()> {
        let visit_selected = |(): &mut (), items: RecordBatch, start: usize| {
            let selected = &select(&items)? & &!&self.review.of_open_items(&items)?.in_state(State::WrittenOff);
            let indexes = Int64Array::from_iter_values(selected.set_indices().map(|row| (start + row) as i64));
            if indexes.is_empty() { Ok(()) } else { visit(filter_record_batch(&items, &selected.into())?, indexes) }
        };
        self.fold_batches(visit_selected).map(drop)
    }

    /// Visits the items that `carry_forward` keeps for later rows to clear.
    pub fn for_each_carried(&self, visit: impl Fn(RecordBatch, Int64Array) -> Result<()> + Sync) -> Result<()> {
        self.for_each_selected(|items| self.rules.find_carried(items), visit)
    }

    /// Whether a row of this period is needed to clear an item, because its absence is no evidence.
    pub fn needs_later_rows(&self) -> bool {
        !self.rules.clears_when_absent
    }

    /// Records that rows of this period resolve the items with these `indexes`. Nulls are skipped.
    pub fn mark_resolved(&self, indexes: &Int64Array) {
        indexes.iter().flatten().for_each(|index| _ = self.set_evidence(index as usize, Evidence::Resolved));
    }

    /// Returns false, and changes nothing, if the item already has evidence.
    pub(super) fn set_evidence(&self, index: usize, evidence: Evidence) -> bool {
        let shift = index % ITEMS_PER_WORD * 2;
        let set_bits = |word: u64| (word >> shift & 3 == 0).then_some(word | (evidence as u64) << shift);
        self.evidence[index / ITEMS_PER_WORD].try_update(Relaxed, Relaxed, set_bits).is_ok()
    }

    pub(super) fn get_evidence(&self, index: usize) -> Evidence {
        let bits = self.evidence[index / ITEMS_PER_WORD].load(Relaxed) >> (index % ITEMS_PER_WORD * 2) & 3;
        [Evidence::None, Evidence::Resolved, Evidence::Unchanged, Evidence::Changed][bits as usize]
    }
}

/// The open `items` of `check` in `run` that its `allow` covered, and that nobody has explained or written off since.
pub fn find_allowed(run: &StoredRun, check: &str, items: &RecordBatch, standings: &Standings) -> Result<BooleanBuffer> {
    let is_within_allowance = run.summary.checks.get(check).is_some_and(|summary| match run.summary.format {
        1 => summary.allowance.is_some() && summary.status == Status::Pass,
        _ => summary.is_within_allowance,
    });
    if !is_within_allowance {
        return Ok(BooleanBuffer::new_unset(items.num_rows()));
    }
    let mut allowed = standings.in_state(State::Open);
    allowed &= &column::find_equal(items, column::STATE, State::Open.name())?;
    allowed &= &column::find_equal(items, column::LAST_SEEN, &run.summary.period)?;
    allowed &= &!&column::find_equal(items, column::OUTCOME, Outcome::Timing.name())?;
    Ok(allowed)
}
