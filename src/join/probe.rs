//! Settles rows while one side streams past the bins of the other that stayed in memory.
//!
//! A row is settled on the guess that nothing else is wrong with its key: no other row has it or, on a folded side, the
//! sums will agree. So each goes to a [`Log`], from which it is recalled if the guess fails.

use datafusion::arrow::array::RecordBatch;

use super::Settling;
use super::bins::{Bins, Scatter, bin_of};
use super::column::Ready;
use super::held::Held;
use super::layout::{Layout, finish_row, hash_of, is_apart};
use super::log::{Log, NO_SLOT};
use super::lookup::Lookup;
use super::pack::Packed;
use super::table::BUCKET_SLOTS;
use crate::error::Result;

/// One worker's stream.
pub struct Probe<'a> {
    bins: &'a [Held],
    /// The streamed side's.
    layout: &'a Layout,
    settling: Settling,
    packed: Packed,
    /// For each row of the batch, the number of the slot that it was settled with.
    slots: Vec<i64>,
    /// While nearly all rows are settled, the columns that settling does not need are not packed.
    packs_all: bool,
    log: Log<'a>,
    unsettled: Scatter<'a>,
}

impl<'a> Probe<'a> {
    pub fn new(bins: &'a [Held], layout: &'a Layout, settling: Settling, log_bytes: usize, rest: &'a Bins) -> Self {
        let (log, unsettled) = (Log::new(layout, log_bytes), Scatter::new(rest));
        Self { bins, layout, settling, packed: Packed::default(), slots: Vec::new(), packs_all: false, log, unsettled }
    }

    /// Settles what it can of `batch`, and puts the other rows in their bins.
    pub fn stream(&mut self, batch: &RecordBatch) -> Result<()> {
        let Self { bins, layout, settling, packed, slots, unsettled, .. } = self;
        let columns = Ready::all(&layout.columns, batch)?;
        let (first, further) = columns.split_at(if self.packs_all { columns.len() } else { layout.near_end() });
        let summed = &columns[layout.near_end()..][..layout.summed];
        let (mut whole, mut left_over) = (Vec::new(), 0);
        slots.clear();
        slots.resize(batch.num_rows(), NO_SLOT);
        packed.pack(layout, first, batch, &mut |rows| {
            let slots = &mut slots[rows.first..][..rows.len()];
            Lookup { bins, layout, settling: *settling, rows, summed }.settle(slots);
            for row in (0..rows.len()).filter(|row| slots[*row] == NO_SLOT) {
                let mut bytes = rows.row(row);
                if !further.is_empty() {
                    bytes.clone_into(&mut whole);
                    for column in further {
                        column.cell(rows.first + row, &mut [0; 32])?.append(&mut whole);
                    }
                    finish_row(&mut whole, is_apart(bytes), hash_of(bytes))?;
                    bytes = &whole;
                }
                unsettled.push(bin_of(rows.hashes[row], bins.len()), bytes)?;
                left_over += 1;
            }
            Ok(())
        })?;
        self.packs_all = left_over > batch.num_rows() / 8;
        if self.settling == Settling::Pairs { self.log.push(batch, &columns, &self.slots) } else { Ok(()) }
    }

    /// Once every worker has streamed its rows: puts those whose slot has a bit in `recalled` in their bins after all,
    /// and gives the number of rows that stay settled.
    pub fn finish(self, recalled: &[u8]) -> Result<u64> {
        let Self { bins, layout, log, mut unsettled, .. } = self;
        let (mut settled, mut row) = (log.rows, Vec::new());
        if recalled.iter().any(|bits| *bits != 0) {
            let wanted = |slot: usize| recalled[slot / BUCKET_SLOTS] >> (slot % BUCKET_SLOTS) & 1 == 1;
            let bin_with = |slot: usize| bins.partition_point(|held| held.first_slot <= slot) - 1;
            log.recall(wanted, |rows| {
                // A step for all rows in turn, so that their waits for memory overlap.
                let homes: Vec<usize> = rows.iter().map(|(slot, _)| bin_with(*slot)).collect();
                let keys = rows.iter().zip(&homes).map(|((slot, _), bin)| bins[*bin].key(slot - bins[*bin].first_slot));
                let partners: Vec<&[u8]> = keys.map(|key| key.partner().row()).collect();
                for ((partner, (_, further)), bin) in partners.into_iter().zip(rows).zip(homes) {
                    partner[..layout.same_end(partner)].clone_into(&mut row);
                    row.extend_from_slice(further);
                    finish_row(&mut row, false, hash_of(partner))?;
                    unsettled.push(bin, &row)?;
                }
                settled -= rows.len() as u64;
                Ok(())
            })?;
        }
        unsettled.finish().map(|()| settled)
    }
}
