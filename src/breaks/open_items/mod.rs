//! Open items: every break stays one until there is evidence that it is resolved.
//!
//! A run reads its predecessor's `open/` and writes its own. Each previous item is cleared, written off, allowed, found
//! again in a snapshot, or retained unchanged. `docs/open-items.md` states the rules.

mod closing;
mod layout;
mod previous;
mod restated;
mod tally;

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, Int32Array, RecordBatch, StringViewArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::SchemaRef;
use jiff::SignedDuration;

pub use closing::ClosedItems;
pub use previous::{PreviousItems, find_allowed};
pub use tally::OpenTally;

use super::review::{Review, Sighting};
use super::{BreakId, Folder, Writer, column, text};
use crate::error::Result;
use crate::events::State;
use crate::model::{Currencies, Outcome, Period, Schedule, Side, Sides};
use crate::pool::{Outbox, Pooled};
use crate::values::{repeated, valid, with_columns};
use crate::workers::Budget;
use layout::ItemLayout;
use restated::RestatedItems;
use tally::Line;

/// How one check keeps and ages its open items in one period.
pub struct OpenItemRules<'a> {
    pub schedule: &'a Schedule,
    pub period: &'a Period,
    /// The upper ends of the ageing buckets, in days.
    pub buckets: &'a [u32],
    pub overdue_age: SignedDuration,
    /// Whether a break that a snapshot restates can be overdue. If not, `allow` alone judges it in each period.
    pub can_restated_be_overdue: bool,
    pub carries_forward: bool,
    /// For each side of the diff, whether each period has that side's rows again.
    pub is_snapshot: Sides<bool>,
    /// Whether an item that this period does not find again has cleared.
    pub clears_when_absent: bool,
    /// Whether `timing` rows are open items, because no later period has them again.
    pub opens_timing: bool,
}

impl OpenItemRules<'_> {
    /// The rows of `breaks` whose source rows are all in snapshots.
    fn find_restated(&self, breaks: &RecordBatch) -> BooleanBuffer {
        let periodic_sides = Side::BOTH.into_iter().filter(|side| !self.is_snapshot[*side]);
        let row_numbers = periodic_sides.filter_map(|side| breaks.column_by_name(&column::of_side(side, column::ROW)));
        row_numbers.fold(BooleanBuffer::new_set(breaks.num_rows()), |restated, rows| &restated & &!&valid(rows))
    }

    /// The open `items` that `carry_forward` keeps for the rows of later periods to clear.
    fn find_carried(&self, items: &RecordBatch) -> Result<BooleanBuffer> {
        if !self.carries_forward {
            return Ok(BooleanBuffer::new_unset(items.num_rows()));
        }
        Ok(&!&self.find_restated(items) & &!&column::find_equal(items, column::OUTCOME, Outcome::Invalid.name())?)
    }

    /// The age at the end of this period of each item that was first seen in `labels`.
    fn compute_ages(&self, labels: &StringViewArray) -> Result<Vec<SignedDuration>> {
        let (mut known, mut last) = (foldhash::HashMap::default(), None);
        let compute_age = |row| {
            let label = labels.value(row);
            let age = match last.filter(|(last_label, _)| *last_label == label) {
                Some((_, age)) => age,
                None if let Some(age) = known.get(label) => *age,
                None => *known.entry(label).or_insert(self.period.since(&self.schedule.period(label)?)),
            };
            last = Some((label, age));
            Ok(age)
        };
        (0..labels.views().len()).map(compute_age).collect()
    }
}

/// What a check's open items are written with.
#[derive(Clone, Copy)]
pub struct ItemOutput<'a> {
    pub review: Review<'a>,
    pub currencies: &'a Currencies,
    pub writer: &'a Writer<'a>,
    pub budget: Budget,
}

/// Shared by a check's workers, each of which brings its own [`OpenTally`].
pub struct OpenItems<'a> {
    rules: Arc<OpenItemRules<'a>>,
    output: ItemOutput<'a>,
    period_label: String,
    /// None if the previous run left no item open.
    previous: Option<(PreviousItems<'a>, ItemLayout)>,
    /// None if no break of this period can be a previous item again.
    restated: Option<RestatedItems>,
}

impl<'a> OpenItems<'a> {
    /// `get_diff_schema` is called only if there are previous items. It returns none if the check can have no rows.
    pub fn new(
        rules: OpenItemRules<'a>,
        output: ItemOutput<'a>,
        previous_run: Option<&'a super::StoredRun>,
        get_diff_schema: impl FnOnce() -> Result<Option<SchemaRef>>,
    ) -> Result<Self> {
        let rules = Arc::new(rules);
        let previous = previous_run.map(|run| PreviousItems::open(run, rules.clone(), output)).transpose()?.flatten();
        let restated = previous.as_ref().filter(|_| rules.is_snapshot.left || rules.is_snapshot.right);
        let restated = restated.map(|previous| RestatedItems::new(previous, output.budget)).transpose()?;
        let previous = match previous {
            Some(items) => {
                let layout =
                    ItemLayout::new(get_diff_schema()?, output.review.files, &items.schema, items.review.files);
                Some((items, layout))
            }
            None => None,
        };
        Ok(Self { period_label: rules.period.to_string(), rules, output, previous, restated })
    }

    pub fn get_previous_items(&self) -> Option<&PreviousItems<'a>> {
        self.previous.as_ref().map(|(items, _)| items)
    }

    /// Whether rows with this outcome become open items.
    pub fn opens(&self, outcome: Outcome) -> bool {
        outcome.is_break() || outcome == Outcome::Timing && self.rules.opens_timing
    }

    /// The periods of a break that has review events. `first_seen` is given if it is the remainder of an earlier item.
    pub fn get_sighting<'b>(&'b self, id: BreakId, outcome: Outcome, first_seen: Option<&'b str>) -> Sighting<'b> {
        let first_seen = first_seen.or_else(|| self.restated.as_ref()?.get_reviewed_first_seen(id));
        Sighting { outcome, first_seen: first_seen.unwrap_or(&self.period_label), last_seen: &self.period_label }
    }

    /// Opens this period's `breaks`, which have the review's columns. `first_seen` has a period for each row that is
    /// the remainder of an earlier item.
    pub fn add(
        &self,
        breaks: &RecordBatch,
        outcome: Outcome,
        first_seen: Option<&StringViewArray>,
        tally: &mut OpenTally,
    ) -> Result<()> {
        let current_period = repeated(&self.period_label, breaks.num_rows())?;
        let first_seen = first_seen.map_or(current_period.clone(), |labels| {
            Arc::new(StringViewArray::from_iter_values(labels.iter().map(|label| label.unwrap_or(&self.period_label))))
        });
        let breaks = self.previous.as_ref().map_or(Ok(breaks.clone()), |(_, layout)| layout.widen(breaks))?;
        let mut items = with_columns(
            &breaks,
            [
                (column::OUTCOME, repeated(outcome.name(), breaks.num_rows())?),
                (column::FIRST_SEEN, first_seen),
                (column::LAST_SEEN, current_period),
            ],
        )?;
        if let Some(restated) = &self.restated {
            let is_restated = self.rules.find_restated(&items);
            restated.defer(&filter_record_batch(&items, &is_restated.clone().into())?)?;
            items = filter_record_batch(&items, &(!&is_restated).into())?;
        }
        self.count(Line::New, &items, &BooleanBuffer::new_set(items.num_rows()), tally)?;
        self.write(&items, true, tally)
    }

    fn count(&self, line: Line, items: &RecordBatch, rows: &BooleanBuffer, tally: &mut OpenTally) -> Result<()> {
        tally.lines.add(line, items, rows, self.output.review.files, self.output.currencies)
    }

    /// Writes `items` to `open/` with their ages, except those that are written off.
    fn write(&self, items: &RecordBatch, can_be_overdue: bool, tally: &mut OpenTally) -> Result<()> {
        let OpenItemRules { buckets, overdue_age, .. } = *self.rules;
        let written_off = column::find_equal(items, column::STATE, State::WrittenOff.name())?;
        let closing = !&written_off;
        let ages = self.rules.compute_ages(text(items, column::FIRST_SEEN)?)?;
        let days: Vec<u32> = ages.iter().map(|age| (age.as_hours() / 24).max(0) as u32).collect();
        let select =
            |is_selected: &dyn Fn(usize) -> bool| &BooleanBuffer::collect_bool(ages.len(), is_selected) & &closing;

        let overdue = select(&|row| can_be_overdue && ages[row] > overdue_age);
        let explained = column::find_equal(items, column::STATE, State::Explained.name())?;
        tally.overdue += overdue.count_set_bits() as u64;
        tally.overdue_explained += (&overdue & &explained).count_set_bits() as u64;
        self.count(Line::WrittenOff, items, &written_off, tally)?;
        self.count(Line::Closing, items, &closing, tally)?;
        let current = column::find_equal(items, column::FIRST_SEEN, &self.period_label)?;
        self.count(Line::FromEarlierPeriods, items, &(&closing & &!&current), tally)?;
        let indexes: Vec<usize> = days.iter().map(|age| buckets.partition_point(|end| end < age)).collect();
        for bucket in itertools::Itertools::unique(itertools::Itertools::dedup(indexes.iter())) {
            self.count(Line::Bucket(*bucket), items, &select(&|row| indexes[row] == *bucket), tally)?;
        }
        let acts = self.output.review.acts;
        if !acts.is_empty() {
            let ids = text(items, column::BREAK_ID)?;
            let reviewed = closing.set_indices().map(|row| ids.value(row)).filter(|id| !acts.on(id).is_empty());
            tally.reviewed_ids.extend(reviewed.map(str::to_owned));
        }

        let age_columns: [(&str, ArrayRef); 2] = [
            (column::AGE_DAYS, Arc::new(days.iter().map(|days| *days as i32).collect::<Int32Array>())),
            (column::OVERDUE, Arc::new(BooleanArray::from(overdue))),
        ];
        self.output
            .writer
            .write(Folder::Open, filter_record_batch(&with_columns(items, age_columns)?, &closing.into())?)
    }
}

/// The deferred breaks. Only the task that finishes the check marks previous items.
impl Pooled for OpenItems<'_> {
    fn hand_over(&self, send: Outbox) -> Result<()> {
        self.restated.as_ref().map_or(Ok(()), |restated| restated.hand_over(send))
    }

    fn take_in(&self, parcel: &[u8]) -> Result<()> {
        self.restated.as_ref().map_or(Ok(()), |restated| restated.take_in(parcel))
    }
}
