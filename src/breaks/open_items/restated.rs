//! Finds the previous items among the breaks that a snapshot restates, so that they keep their age.
//!
//! Both are partitioned by break id, and one partition's items are in memory at a time.

use std::sync::{Arc, Mutex};

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringViewArray, UInt64Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::take_record_batch;
use datafusion::arrow::datatypes::{Int64Type, UInt64Type};
use indexmap::IndexSet;
use jiff::SignedDuration;

use super::previous::Evidence;
use super::{Line, OpenItems, OpenTally, PreviousItems};
use crate::breaks::{BreakId, Hasher, column, ids_in, text};
use crate::error::Result;
use crate::model::{CheckFiles, DiffColumn, Side};
use crate::pool::{Outbox, Pooled};
use crate::stage::{Spool, Spooled, from_bytes};
use crate::workers::{Budget, in_turns, lock};

/// The memory of one item in a partition's hash table, at its lowest load factor.
const INDEXED_ITEM_BYTES: usize = 96;
const AMOUNTS_HASH: &str = "amounts_hash";
const ITEM_INDEX: &str = "item_index";

/// Batches that have a `break_id` column, split by it.
struct Partitions(Vec<Spool>);

impl Partitions {
    fn new(count: usize, memory: usize) -> Self {
        Self((0..count).map(|_| Spool::holding(memory / count)).collect())
    }

    fn push(&self, batch: &RecordBatch) -> Result<()> {
        if let [only] = &self.0[..] {
            return only.push(batch);
        }
        let mut rows = vec![Vec::new(); self.0.len()];
        for (row, id) in ids_in(batch)?.into_iter().enumerate() {
            rows[u128::from_le_bytes(id.0) as u32 as usize % self.0.len()].push(row as u64);
        }
        let mut partitions = self.0.iter().zip(rows).filter(|(_, rows)| !rows.is_empty());
        partitions.try_for_each(|(spool, rows)| spool.push(&take_record_batch(batch, &UInt64Array::from(rows))?))
    }
}

#[derive(Clone, Copy)]
struct IndexedItem {
    index: usize,
    amounts_hash: u64,
    /// An index into [`ItemIndex::labels`].
    first_seen: usize,
}

/// For each break id, the oldest previous item that has it.
#[derive(Default)]
struct ItemIndex {
    items: foldhash::HashMap<BreakId, IndexedItem>,
    labels: IndexSet<String, foldhash::fast::RandomState>,
    /// For each of `labels`.
    ages: Vec<SignedDuration>,
}

impl ItemIndex {
    /// Adds a batch that [`project_for_index`] made.
    fn extend(&mut self, batch: &RecordBatch, previous: &PreviousItems) -> Result<()> {
        let labels = text(batch, column::FIRST_SEEN)?;
        let hashes = batch[AMOUNTS_HASH].as_primitive::<UInt64Type>();
        let indexes = batch[ITEM_INDEX].as_primitive::<Int64Type>();
        for (row, (id, age)) in ids_in(batch)?.into_iter().zip(previous.rules.compute_ages(labels)?).enumerate() {
            let first_seen = self.labels.get_index_of(labels.value(row)).unwrap_or_else(|| {
                self.ages.push(age);
                self.labels.insert_full(labels.value(row).to_owned()).0
            });
            let item = IndexedItem { index: indexes.value(row) as usize, amounts_hash: hashes.value(row), first_seen };
            let oldest = self.items.entry(id).or_insert(item);
            if (age, oldest.index) > (self.ages[oldest.first_seen], item.index) {
                *oldest = item;
            }
        }
        Ok(())
    }
}

fn project_for_index(items: &RecordBatch, indexes: Int64Array, files: &CheckFiles) -> Result<RecordBatch> {
    let columns: [(&str, ArrayRef); 4] = [
        (column::BREAK_ID, Arc::new(text(items, column::BREAK_ID)?.clone())),
        (column::FIRST_SEEN, Arc::new(text(items, column::FIRST_SEEN)?.clone())),
        (AMOUNTS_HASH, Arc::new(UInt64Array::from(hash_amounts(items, files)?))),
        (ITEM_INDEX, Arc::new(indexes)),
    ];
    Ok(RecordBatch::try_from_iter(columns)?)
}

/// For each row, a hash of its amounts and of which sides it has.
fn hash_amounts(batch: &RecordBatch, files: &CheckFiles) -> Result<Vec<u64>> {
    let parts = itertools::iproduct!(&files.amounts, Side::BOTH, [DiffColumn::VALUE, DiffColumn::CURRENCY]);
    let columns = parts.filter_map(|(field, side, part)| batch.column_by_name(&files.find(field, side, part)?.name));
    let columns: Vec<&ArrayRef> = columns.collect();
    let row_numbers = Side::BOTH.map(|side| batch.column_by_name(&column::of_side(side, column::ROW)));
    let mut hasher = Hasher::new(&files.amounts.iter().map(String::as_str).collect::<Vec<_>>());
    let hash_row = |row| {
        row_numbers.iter().flatten().for_each(|rows| hasher.bytes(rows.is_valid(row).then_some(&[])));
        columns.iter().try_for_each(|array| hasher.value(array, row))?;
        Ok(hasher.finish_transient())
    };
    (0..batch.num_rows()).map(hash_row).collect()
}

pub(super) struct RestatedItems {
    /// This period's breaks, until the check's joins have released their memory.
    deferred: Partitions,
    /// The previous items that have review events, which apply before a break is written to the diff.
    reviewed: ItemIndex,
    budget: Budget,
}

impl RestatedItems {
    pub fn new(previous: &PreviousItems, budget: Budget) -> Result<Self> {
        let (acts, reviewed) = (previous.review.acts, Mutex::new(ItemIndex::default()));
        if !acts.is_empty() {
            let select = |items: &RecordBatch| {
                let has_events = text(items, column::BREAK_ID)?.iter().map(|id| !acts.on(id.unwrap_or("")).is_empty());
                Ok(&previous.rules.find_restated(items) & &has_events.collect::<BooleanBuffer>())
            };
            previous.for_each_selected(select, |items, indexes| {
                lock(&reviewed).extend(&project_for_index(&items, indexes, previous.get_files())?, previous)
            })?;
        }
        let partition_count = (previous.count * INDEXED_ITEM_BYTES).div_ceil((budget.memory / 4).max(1)).max(1);
        let reviewed = std::mem::take(&mut *lock(&reviewed));
        Ok(Self { deferred: Partitions::new(partition_count, budget.memory / 32), reviewed, budget })
    }

    pub fn get_reviewed_first_seen(&self, id: BreakId) -> Option<&str> {
        Some(&self.reviewed.labels[self.reviewed.items.get(&id)?.first_seen])
    }

    pub fn defer(&self, breaks: &RecordBatch) -> Result<()> {
        self.deferred.push(breaks)
    }

    /// Writes the deferred breaks as open items, and marks the previous items that they continue.
    pub fn write_deferred(&self, open: &OpenItems, previous: &PreviousItems, tally: &mut OpenTally) -> Result<()> {
        if self.deferred.0.iter().all(|spool| spool.entries().is_empty()) {
            return Ok(());
        }
        let partitions = Partitions::new(self.deferred.0.len(), self.budget.memory / 32);
        previous.for_each_selected(
            |items| Ok(previous.rules.find_restated(items)),
            |items, indexes| partitions.push(&project_for_index(&items, indexes, previous.get_files())?),
        )?;
        for (items, breaks) in partitions.0.iter().zip(&self.deferred.0) {
            let mut index = ItemIndex::default();
            index.items.reserve(previous.count / partitions.0.len());
            items.batches().try_for_each(|batch| index.extend(&batch?, previous))?;
            let write_batch =
                |tally: &mut OpenTally, breaks: Spooled| write_restated(open, previous, &index, breaks.read()?, tally);
            for share in in_turns(breaks.entries(), self.budget.threads, OpenTally::default, write_batch)? {
                tally.merge(share)?;
            }
        }
        Ok(())
    }
}

fn write_restated(
    open: &OpenItems,
    previous: &PreviousItems,
    index: &ItemIndex,
    breaks: RecordBatch,
    tally: &mut OpenTally,
) -> Result<()> {
    let found: Vec<_> = ids_in(&breaks)?.iter().map(|id| index.items.get(id)).collect();
    let is_new = |(item, hash): (&Option<&IndexedItem>, u64)| {
        let Some(item) = item else { return true };
        let evidence = if item.amounts_hash == hash { Evidence::Unchanged } else { Evidence::Changed };
        !previous.set_evidence(item.index, evidence) || evidence == Evidence::Changed
    };
    let new = found.iter().zip(hash_amounts(&breaks, open.output.review.files)?).map(is_new).collect();
    open.count(Line::New, &breaks, &new, tally)?;

    let own_labels = text(&breaks, column::FIRST_SEEN)?;
    let labels = found.iter().enumerate().map(|(row, item)| match item {
        Some(item) => &index.labels[item.first_seen],
        None => own_labels.value(row),
    });
    let mut columns = breaks.columns().to_vec();
    columns[breaks.schema_ref().index_of(column::FIRST_SEEN)?] = Arc::new(StringViewArray::from_iter_values(labels));
    open.write(&RecordBatch::try_new(breaks.schema(), columns)?, open.rules.can_restated_be_overdue, tally)
}

impl Pooled for RestatedItems {
    fn hand_over(&self, send: Outbox) -> Result<()> {
        self.deferred.0.iter().try_for_each(|spool| spool.hand_over(send))
    }

    fn take_in(&self, parcel: &[u8]) -> Result<()> {
        self.defer(&from_bytes(parcel)?)
    }
}
