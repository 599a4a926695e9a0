//! Where judged rows end: each is counted, its amounts go to its outcome, and it is written out.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringViewArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::nullif;
use datafusion::arrow::datatypes::UInt32Type;
use serde::{Deserialize, Serialize};

use super::diff::Diff;
use super::group;
use super::later::Pairing;
use super::plan::MatchPlan;
use crate::breaks::{BreakId, BreakTally, Folder, Register, Standings, Writer, column};
use crate::causes::Kept;
use crate::check::judged::Judged;
use crate::check::shape::{AFTER, BEFORE};
use crate::error::Result;
use crate::events::State;
use crate::join::Cell;
use crate::model::{Outcome, Side, Sides};
use crate::pool::{Merge, add_counts};
use crate::values::valid;
use crate::values::{Amounts, Sign, Totals, repeated, with_columns};

/// One worker's share of a check's figures.
#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    pub outcomes: BTreeMap<Outcome, u64>,
    /// The rows of this period that the outcomes stand for.
    pub rows: Sides<u64>,
    /// Left minus right, by shared field and outcome.
    pub differences: Totals<(usize, Outcome)>,
    /// The parts of those that are explained or written off.
    pub covered: Totals<(usize, Outcome, State)>,
    /// Of open breaks.
    pub gross: Totals<()>,
    /// Open breaks that an allowance of an amount alone does not cover.
    pub beyond_amounts: u64,
    /// Breaks by the shared field that they differ in.
    pub differing: BTreeMap<usize, u64>,
    pub passes: BTreeMap<String, u64>,
    /// Rows that the first pass left unpaired, and a later one made no break of.
    pub mended: HashSet<BreakId>,
    /// The ids of the previous period's rows that `cutoff` paired with rows of this one.
    pub cutoff_partners: HashSet<BreakId>,
    /// By shared field, left minus right of the pairs that are no breaks, including their rows in other periods.
    pub tolerated: Totals<usize>,
    /// By shared field, the change in the amount that lies across a period's edge.
    pub across_cutoff: Totals<usize>,
    pub breaks: BreakTally,
}

impl Merge for Tally {
    fn merge(&mut self, other: Self) -> Result<()> {
        add_counts(&mut self.outcomes, other.outcomes);
        add_counts(&mut self.differing, other.differing);
        add_counts(&mut self.passes, other.passes);
        self.rows = Sides::from_fn(|side| self.rows[side] + other.rows[side]);
        self.beyond_amounts += other.beyond_amounts;
        self.mended.extend(other.mended);
        self.cutoff_partners.extend(other.cutoff_partners);
        self.tolerated.merge(other.tolerated)?;
        self.across_cutoff.merge(other.across_cutoff)?;
        self.covered.merge(other.covered)?;
        self.differences.merge(other.differences)?;
        self.gross.merge(other.gross)?;
        self.breaks.merge(other.breaks)
    }
}

pub struct Ledger<'a> {
    pub plan: &'a MatchPlan<'a>,
    pub diff: &'a Diff<'a>,
    pub writer: &'a Writer<'a>,
    pub register: Register<'a>,
    pub kept: &'a Kept,
}

impl Ledger<'_> {
    pub fn enter(&self, rows: &Judged, outcome: Outcome, pairing: Pairing, tally: &mut Tally) -> Result<()> {
        if rows.len() == 0 {
            return Ok(());
        }
        let ids = self.plan.break_ids(rows)?;
        let diff = self.diff.render(rows, &ids, Some(outcome), pairing)?;
        *tally.outcomes.entry(outcome).or_default() += rows.len() as u64;
        self.count_rows(rows, outcome, tally)?;
        self.count_unitemized(rows, outcome, pairing, tally)?;
        let pass = pairing.get_pass_name();
        let first_seen = pass.filter(|_| outcome.is_break()).map(|_| self.get_first_seen(rows)).transpose()?;
        if outcome != Outcome::Matched
            && let Some(standings) =
                self.register.enter(&diff, &ids, outcome, first_seen.as_ref(), &mut tally.breaks)?
        {
            let open = standings.in_state(State::Open);
            let lineage = Sides::from_fn(|side| &rows.side(side)[self.plan.shapes[side].lineage]);
            self.kept.push(outcome, (&diff, &self.diff.files), &ids, lineage, &open)?;
            self.weigh(rows, outcome, &open, tally)?;
            self.split(rows, outcome, &standings, tally)?;
        }
        if let Some(pass) = pass {
            *tally.passes.entry(pass.to_owned()).or_default() += rows.len() as u64;
            self.mark_items_resolved(rows);
            self.write_pairs(rows, &diff, outcome, tally)?;
        } else if outcome == Outcome::Matched {
            self.writer.write(Folder::Diffs(outcome), diff)?;
        }
        Ok(())
    }

    /// Clears the open items that any of `rows` belong to.
    pub fn mark_items_resolved(&self, rows: &Judged) {
        for side in Side::BOTH {
            if let Some((previous, late)) = self.register.get_previous_items().zip(self.plan.shapes[side].late) {
                previous.mark_resolved(rows.side(side)[late.item].as_primitive());
            }
        }
    }

    /// For each pair, [`BEFORE`], [`AFTER`] or the first period of its open item; none if both rows are of this period.
    fn iter_other_periods<'b>(&self, pairs: &'b Judged) -> impl Iterator<Item = Option<&'b str>> + use<'b> {
        let labels =
            Side::BOTH.map(|side| Some(pairs.side(side)[self.plan.shapes[side].late?.elsewhere].as_string_view()));
        (0..pairs.len()).map(move |row| Some(labels.iter().flatten().find(|labels| labels.is_valid(row))?.value(row)))
    }

    /// For each pair that replaces an earlier item, the period in which that item was first seen.
    fn get_first_seen(&self, pairs: &Judged) -> Result<StringViewArray> {
        let previous_period =
            self.plan.setting.period.map(|period| period.previous()).transpose()?.map(|it| it.to_string());
        let labels = self.iter_other_periods(pairs).map(|label| match label? {
            BEFORE => previous_period.as_deref().filter(|_| self.plan.setting.previous.is_some()),
            AFTER => None,
            label => Some(label),
        });
        Ok(labels.collect())
    }

    /// Totals what the cumulative invariant needs besides the open items, and notes the partners of `cutoff`.
    fn count_unitemized(&self, rows: &Judged, outcome: Outcome, pairing: Pairing, tally: &mut Tally) -> Result<()> {
        if self.plan.setting.period.is_none() || pairing == Pairing::Netting {
            return Ok(());
        }
        // A later period accounts for a partner after the cut-off, and for the newer version of a `timing` pair.
        let is_pending: BooleanBuffer = match pairing {
            Pairing::Cutoff => self.iter_other_periods(rows).map(|label| label == Some(AFTER)).collect(),
            Pairing::FirstPass if outcome == Outcome::Timing => BooleanBuffer::new_set(rows.len()),
            _ => BooleanBuffer::new_unset(rows.len()),
        };
        for (side, sign, opposite) in [(Side::Left, Sign::Plus, Sign::Minus), (Side::Right, Sign::Minus, Sign::Plus)] {
            let present = rows.present(side);
            let add_amounts = |totals: &mut Totals<usize>, selected: BooleanBuffer, sign| {
                let mut fields = self.plan.amounts.iter();
                fields.try_for_each(|field| totals.add_all(*field, self.amounts(rows, side, *field, &selected), sign))
            };
            if !outcome.is_break() {
                add_amounts(&mut tally.across_cutoff, &present & &is_pending, sign)?;
                add_amounts(&mut tally.tolerated, &present & &!&is_pending, sign)?;
            }
            if let Some(late) = self.plan.shapes[side].late.filter(|_| pairing == Pairing::Cutoff) {
                let neighbours = &present & &!&rows.inside(side);
                let (ids, earlier) = (rows.side(side)[late.id].as_binary_view(), &neighbours & &!&is_pending);
                let ids = earlier.set_indices().filter_map(|row| Some(BreakId(ids.value(row).try_into().ok()?)));
                tally.cutoff_partners.extend(ids);
                add_amounts(&mut tally.across_cutoff, neighbours, opposite)?;
            }
        }
        Ok(())
    }

    fn amounts<'b>(&self, rows: &'b Judged, side: Side, field: usize, which: &'b BooleanBuffer) -> Amounts<'b> {
        let (columns, arrays) = (self.plan.columns(field)[side], rows.side(side));
        Amounts {
            values: &arrays[columns.value],
            currencies: columns.currency.map(|column| arrays[column].as_primitive()),
            rows: Some(which),
        }
    }

    /// Only the rows of this period count, in number and in amount.
    fn count_rows(&self, rows: &Judged, outcome: Outcome, tally: &mut Tally) -> Result<()> {
        for (side, sign) in [(Side::Left, Sign::Plus), (Side::Right, Sign::Minus)] {
            let inside = rows.inside(side);
            tally.rows[side] +=
                match self.plan.shapes[side].group.map(|column| rows.side(side)[column].as_binary_view()) {
                    Some(groups) => groups
                        .iter()
                        .zip(&inside)
                        .filter(|(_, inside)| *inside)
                        .map(|(cell, _)| group::members(cell.map_or(Cell::Null, Cell::Bytes)))
                        .sum(),
                    None => inside.count_set_bits() as u64,
                };
            for field in &self.plan.amounts {
                tally.differences.add_all((*field, outcome), self.amounts(rows, side, *field, &inside), sign)?;
            }
        }
        Ok(())
    }

    /// The bridge's amounts of the breaks that are explained or written off.
    fn split(&self, rows: &Judged, outcome: Outcome, standings: &Standings, tally: &mut Tally) -> Result<()> {
        for state in [State::Explained, State::WrittenOff].into_iter().filter(|_| !standings.reviewed.is_empty()) {
            for (side, sign) in [(Side::Left, Sign::Plus), (Side::Right, Sign::Minus)] {
                let own = &rows.inside(side) & &standings.in_state(state);
                for field in &self.plan.amounts {
                    tally.covered.add_all((*field, outcome, state), self.amounts(rows, side, *field, &own), sign)?;
                }
            }
        }
        Ok(())
    }

    /// What an allowance asks about the breaks that are `open`.
    fn weigh(&self, rows: &Judged, outcome: Outcome, open: &BooleanBuffer, tally: &mut Tally) -> Result<()> {
        let weighed = self.plan.weighed();
        for field in &weighed {
            let delta = self.diff.exact_delta(rows, *field)?;
            let whole = &!&valid(&delta) & open;
            tally.gross.add_all(
                (),
                Amounts { values: &delta, ..self.amounts(rows, Side::Left, *field, open) },
                Sign::Absolute,
            )?;
            for side in Side::BOTH {
                tally.gross.add_all((), self.amounts(rows, side, *field, &whole), Sign::Absolute)?;
            }
        }
        let (offsets, marks) =
            (rows.differs().value_offsets(), rows.differs().values().as_primitive::<UInt32Type>().values());
        for (ends, is_open) in offsets.windows(2).zip(open) {
            let fields = marks[ends[0] as usize..ends[1] as usize].iter().map(|field| *field as usize);
            let is_beyond = outcome == Outcome::Invalid || fields.clone().any(|field| !weighed.contains(&field));
            tally.beyond_amounts += u64::from(is_open && is_beyond);
            fields.for_each(|field| *tally.differing.entry(field).or_default() += 1);
        }
        Ok(())
    }

    fn write_pairs(&self, rows: &Judged, diff: &RecordBatch, outcome: Outcome, tally: &mut Tally) -> Result<()> {
        let mut more = vec![(column::OUTCOME.to_owned(), repeated(outcome.name(), rows.len())?)];
        for side in Side::BOTH {
            let Some(late) = self.plan.shapes[side].late else { continue };
            let own = nullif(&rows.side(side)[late.id], &(!&rows.inside(side)).into())?;
            let ids = own.as_binary_view().iter().map(|id| Some(BreakId(id?.try_into().ok()?)));
            more.push((column::of_side(side, column::ID), Arc::new(BreakId::column(ids)) as ArrayRef));
            if self.plan.shapes[side].group.is_some() && !outcome.is_break() {
                tally.mended.extend(own.as_binary_view().iter().filter_map(|id| Some(BreakId(id?.try_into().ok()?))));
            }
        }
        self.writer.write(Folder::Pairs, with_columns(diff, more)?)
    }
}
