//! The one way in for a check's rows: it applies people's acts, keeps the open items, picks examples and writes.

use std::collections::HashSet;

use datafusion::arrow::array::{Array, RecordBatch, StringViewArray};
use datafusion::arrow::datatypes::SchemaRef;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::examples::Examples;
use super::items::ItemTotals;
use super::open_items::{ClosedItems, ItemOutput, OpenItemRules, OpenItems, OpenTally, PreviousItems};
use super::review::{Sighting, Standings, unreviewed};
use super::{BreakId, Folder, StoredRun};
use crate::error::Result;
use crate::events::State;
use crate::model::{ALL_PERIODS, Attribution, Example, Outcome, Reviewed};
use crate::pool::{Outbox, Pooled};

/// Shared by a check's workers, each of which brings its own [`BreakTally`].
pub struct Register<'a> {
    output: ItemOutput<'a>,
    open: Option<OpenItems<'a>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct BreakTally {
    examples: Examples,
    open: OpenTally,
    covered: Vec<(State, Outcome, u64)>,
    attributed: ItemTotals<Attribution>,
}

impl BreakTally {
    pub fn merge(&mut self, other: Self) -> Result<()> {
        self.examples.merge(other.examples);
        self.covered.extend(other.covered);
        self.attributed.merge(other.attributed)?;
        self.open.merge(other.open)
    }
}

/// A check's summary takes these as they are.
pub struct Registered {
    pub reviewed: Reviewed,
    pub open_items: Option<ClosedItems>,
    /// Of breaks that are neither explained nor written off.
    pub examples: Vec<Example>,
}

impl<'a> Register<'a> {
    /// `rules` is none for a job without periods. For `get_diff_schema`, see [`OpenItems::new`].
    pub fn new(
        output: ItemOutput<'a>,
        rules: Option<OpenItemRules<'a>>,
        previous: Option<&'a StoredRun>,
        get_diff_schema: impl FnOnce() -> Result<Option<SchemaRef>>,
    ) -> Result<Self> {
        let open = rules.map(|rules| OpenItems::new(rules, output, previous, get_diff_schema)).transpose()?;
        Ok(Self { output, open })
    }

    /// None if the previous run left no item open.
    pub fn get_previous_items(&self) -> Option<&PreviousItems<'a>> {
        self.open.as_ref()?.get_previous_items()
    }

    /// Takes rows of the diff that have one outcome. If they are breaks, it returns their review states: only the open
    /// ones count against the check. `first_seen` has a period for each row that is the remainder of an earlier item.
    pub fn enter(
        &self,
        diff: &RecordBatch,
        ids: &[BreakId],
        outcome: Outcome,
        first_seen: Option<&StringViewArray>,
        tally: &mut BreakTally,
    ) -> Result<Option<Standings>> {
        let ItemOutput { review, currencies: known, writer, .. } = self.output;
        if !outcome.is_break() {
            if self.open.as_ref().is_some_and(|open| open.opens(outcome)) {
                self.review_and_open(diff, ids, outcome, first_seen, tally)?;
            }
            return writer.write(Folder::Diffs(outcome), unreviewed(diff)?).map(|()| None);
        }
        let (standings, diff) = self.review_and_open(diff, ids, outcome, first_seen, tally)?;
        let files = review.files;
        tally.examples.offer(outcome, ids, &standings.in_state(State::Open), &diff, files, known)?;
        let states = standings.reviewed.values().map(|standing| standing.state).sorted().dedup_with_count();
        tally.covered.extend(states.map(|(count, state)| (state, outcome, count as u64)));
        for attribution in standings.reviewed.values().filter_map(|standing| standing.attribution).sorted().dedup() {
            let rows = standings.rows(|standing| standing.attribution == Some(attribution));
            tally.attributed.add(attribution, &diff, &rows, files, known)?;
        }
        writer.write(Folder::Diffs(outcome), diff)?;
        Ok(Some(standings))
    }

    /// Returns the review states of `breaks`, and `breaks` with the review's columns.
    fn review_and_open(
        &self,
        breaks: &RecordBatch,
        ids: &[BreakId],
        outcome: Outcome,
        first_seen: Option<&StringViewArray>,
        tally: &mut BreakTally,
    ) -> Result<(Standings, RecordBatch)> {
        let get_sighting = |row: usize| {
            let first_seen = first_seen.filter(|labels| labels.is_valid(row)).map(|labels| labels.value(row));
            Ok(match &self.open {
                Some(open) => open.get_sighting(ids[row], outcome, first_seen),
                None => Sighting { outcome, first_seen: ALL_PERIODS, last_seen: ALL_PERIODS },
            })
        };
        let standings = self.output.review.of(breaks, get_sighting)?;
        let breaks = standings.added_to(breaks)?;
        if let Some(open) = &self.open {
            open.add(&breaks, outcome, first_seen, &mut tally.open)?;
        }
        Ok((standings, breaks))
    }

    /// Once every row has been entered. The writer is then ready to finish. For `cutoff_partners`, see
    /// [`OpenItems::close`].
    pub fn close(&self, tally: BreakTally, cutoff_partners: &HashSet<BreakId>) -> Result<Registered> {
        let counts = |wanted: State| {
            let own = tally.covered.iter().filter(|(state, ..)| *state == wanted);
            own.map(|(_, outcome, count)| (*outcome, *count)).into_grouping_map().sum().into_iter().collect()
        };
        let attributed =
            tally.attributed.counts.keys().map(|to| (*to, tally.attributed.items(*to, self.output.currencies)));
        Ok(Registered {
            reviewed: Reviewed {
                explained: counts(State::Explained),
                written_off: counts(State::WrittenOff),
                attributed: attributed.collect(),
            },
            open_items: self.open.as_ref().map(|open| open.close(tally.open, cutoff_partners)).transpose()?,
            examples: tally.examples.into_vec(),
        })
    }
}

impl Pooled for Register<'_> {
    fn hand_over(&self, send: Outbox) -> Result<()> {
        self.open.as_ref().map_or(Ok(()), |open| open.hand_over(send))
    }

    fn take_in(&self, parcel: &[u8]) -> Result<()> {
        self.open.as_ref().map_or(Ok(()), |open| open.take_in(parcel))
    }
}
