//! Decides what becomes of each previous item, once all of the period's rows have been judged.

use std::collections::{BTreeSet, HashSet};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::filter_record_batch;

use super::previous::Evidence;
use super::{ItemLayout, ItemOutput, Line, OpenItems, OpenTally, PreviousItems, find_allowed};
use crate::breaks::{BreakId, Folder, column, ids_in, mask};
use crate::error::{Error, Result};
use crate::events::State;
use crate::model::{FieldAmount, RollForward};
use crate::values::with_columns;

pub struct ClosedItems {
    pub roll_forward: RollForward,
    /// The amounts of the items that `cutoff` cleared.
    pub cleared_by_cutoff: Vec<FieldAmount>,
    /// The ids of the closing items that have review events.
    pub reviewed_ids: BTreeSet<String>,
}

impl OpenItems<'_> {
    /// `cutoff_partners` are the ids of the previous period's rows that `cutoff` has paired with rows of this one.
    pub fn close(&self, mut tally: OpenTally, cutoff_partners: &HashSet<BreakId>) -> Result<ClosedItems> {
        if let Some((previous, layout)) = &self.previous {
            self.restated.iter().try_for_each(|restated| restated.write_deferred(self, previous, &mut tally))?;
            let closer = ItemCloser { open: self, previous, layout, cutoff_partners };
            for share in previous.fold_batches(|tally, items, start| closer.close_batch(&items, start, tally))? {
                tally.merge(share)?;
            }
        }
        let ItemOutput { review, currencies, .. } = self.output;
        if !tally.is_balanced()? {
            return Err(Error::internal(format!("the open items of `{}` do not roll forward", review.check)));
        }
        Ok(ClosedItems {
            roll_forward: tally.to_roll_forward(self.rules.buckets, currencies),
            cleared_by_cutoff: tally.lines.items(Line::ClearedByCutoff, currencies).amounts,
            reviewed_ids: tally.reviewed_ids,
        })
    }
}

struct ItemCloser<'a> {
    open: &'a OpenItems<'a>,
    previous: &'a PreviousItems<'a>,
    layout: &'a ItemLayout,
    cutoff_partners: &'a HashSet<BreakId>,
}

impl ItemCloser<'_> {
    /// `start` is the index of the first of `items`.
    fn close_batch(&self, items: &RecordBatch, start: usize, tally: &mut OpenTally) -> Result<()> {
        let Self { open, previous, .. } = *self;
        let (ItemOutput { review, currencies, writer, .. }, row_count) = (open.output, items.num_rows());
        let find_rows =
            |evidence| BooleanBuffer::collect_bool(row_count, |row| previous.get_evidence(start + row) == evidence);
        let standings = previous.review.of_open_items(items)?;

        // Each item takes the first line that applies to it.
        let mut undecided = BooleanBuffer::new_set(row_count);
        let mut claim_rows = |rows: BooleanBuffer| {
            let claimed = &rows & &undecided;
            undecided &= &!&claimed;
            claimed
        };
        let written_off = claim_rows(standings.in_state(State::WrittenOff));
        let paired_by_cutoff = claim_rows(self.find_cutoff_partners(items)?);
        let resolved = &claim_rows(find_rows(Evidence::Resolved)) | &paired_by_cutoff;
        claim_rows(find_rows(Evidence::Unchanged));
        let mut cleared = &claim_rows(find_rows(Evidence::Changed)) | &resolved;
        let covered = find_allowed(previous.run, review.check, items, &standings)?;
        let allowed = claim_rows(&covered & &!&open.rules.find_carried(items)?);
        if open.rules.clears_when_absent {
            cleared |= &claim_rows(BooleanBuffer::new_set(row_count));
        }
        let retained = undecided;

        let redacted = mask::masked_since(items.clone(), previous.get_files(), |field| review.files.hides(field))?;
        let mut count_rows = |line, rows: &_| tally.lines.add(line, &redacted, rows, previous.get_files(), currencies);
        count_rows(Line::Opening, &!&retained)?;
        count_rows(Line::ClearedByCutoff, &paired_by_cutoff)?;
        let reviewed = standings.added_to(&redacted)?;
        for (line, folder, rows, columns) in [
            (Line::WrittenOff, Folder::WrittenOff, written_off, &reviewed),
            (Line::Cleared, Folder::Cleared, cleared, &redacted),
            (Line::Allowed, Folder::Allowed, allowed, &redacted),
        ] {
            count_rows(line, &rows)?;
            writer.write(folder, filter_record_batch(columns, &rows.into())?)?;
        }
        tally.cleared_by_late_rows += resolved.count_set_bits() as u64;

        if retained.count_set_bits() == 0 {
            return Ok(());
        }
        self.require_amounts()?;
        let converted = standings.added_to(&self.layout.convert_previous(items, &redacted)?)?;
        let item_columns =
            [column::OUTCOME, column::FIRST_SEEN, column::LAST_SEEN].map(|name| (name, items[name].clone()));
        let retained = filter_record_batch(&with_columns(&converted, item_columns)?, &retained.into())?;
        open.count(Line::Opening, &retained, &BooleanBuffer::new_set(retained.num_rows()), tally)?;
        open.write(&retained, true, tally)
    }

    fn find_cutoff_partners(&self, items: &RecordBatch) -> Result<BooleanBuffer> {
        if self.cutoff_partners.is_empty() {
            return Ok(BooleanBuffer::new_unset(items.num_rows()));
        }
        let is_partner: BooleanBuffer = ids_in(items)?.iter().map(|id| self.cutoff_partners.contains(id)).collect();
        Ok(&is_partner
            & &column::find_equal(items, column::LAST_SEEN, &self.open.rules.period.previous()?.to_string())?)
    }

    /// Fails if retaining the previous items would drop their amounts.
    fn require_amounts(&self) -> Result<()> {
        let Some(field) = &self.layout.lost_amount else { return Ok(()) };
        let (check, period) = (self.open.output.review.check, &self.previous.run.summary.period);
        Err(Error::job(format!(
            "the open items of `{check}` from {period} have amounts in `{field}`, which the check no longer compares as \
             the same kind of amount"
        ))
        .help(
            "restore the field and its `currency`, write the items off, or run the earlier periods again with this job: \
             tieout backfill JOB --from FIRST --to LAST",
        ))
    }
}
