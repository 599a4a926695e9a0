//! The pass that sets this period's breaks against the neighbouring periods' rows and the open items, key by key.

use std::borrow::Cow;
use std::collections::HashSet;

use super::agree::Marks;
use super::later::{Pass, Tag, Whence, sides};
use super::netting::Netting;
use crate::breaks::BreakId;
use crate::check::shape::Late;
use crate::error::Result;
use crate::join::{Cell, Group, Note, Output, Rule};
use crate::model::{Outcome, Side, Sides};

/// `cutoff`, then `carry_forward`. Each side's rows are sorted with the oldest open item first, and then by id.
pub struct CrossPeriodPass {
    pub pass: Pass,
    pub netting: Netting,
    pub previous_period: String,
    /// The rows that the previous period's run has paired other than across its end.
    pub spent: HashSet<(Side, BreakId)>,
    /// A pass of `then` follows, and needs the unpaired open items.
    pub has_next_pass: bool,
}

/// The best partner for an unpaired row, by its index among the other side's rows.
#[derive(Clone, Copy)]
enum Partner {
    Neighbour(usize),
    AgreeingItem(usize),
    /// Taken only if the key's rows do not net to zero.
    OldestItem(usize),
}

/// The rows of one key that have been paired.
#[derive(Default)]
struct PairedRows {
    indexes: Sides<Option<usize>>,
    /// The id of the paired row of the previous period, whose open item clears with it.
    neighbour_id: Option<BreakId>,
}

type IndexedRow<'a> = (usize, Cow<'a, [u8]>);

impl CrossPeriodPass {
    fn get_cell<'a>(&self, side: Side, row: &'a [u8], column: impl Fn(&Late) -> usize) -> Cell<'a> {
        self.pass.layouts[side].cell(row, column(&self.pass.late[side]))
    }

    fn get_id(&self, side: Side, row: &[u8]) -> Option<BreakId> {
        let Cell::Bytes(id) = self.get_cell(side, row, |late| late.id) else { return None };
        id.try_into().ok().map(BreakId)
    }

    /// The outcome that the first pass gave the row.
    fn get_outcome(&self, side: Side, row: &[u8]) -> Outcome {
        let index = self.get_cell(side, row, |late| late.outcome).whole();
        index.and_then(|index| Outcome::ALL.get(index as usize).copied()).unwrap_or(Outcome::only(side))
    }

    /// The first pass leaves at most one row of a key unpaired. Rows with no key never meet the other side's.
    fn find_unpaired_row<'a>(&self, rows: &Sides<Group<'a>>) -> Result<Option<(Side, IndexedRow<'a>)>> {
        for side in Side::BOTH.into_iter().filter(|side| !rows[side.other()].is_empty()) {
            for index in 0..rows[side].len() {
                let row = rows[side].row(index)?;
                if self.pass.whence(side, &row) == Whence::Inside && self.get_outcome(side, &row).is_unpaired() {
                    return Ok(Some((side, (index, row))));
                }
            }
        }
        Ok(None)
    }

    fn find_partner(&self, side: Side, row: &[u8], others: &Group) -> Result<Option<Partner>> {
        let get_edges = |side, row: &[u8]| self.get_cell(side, row, |late| late.edges).whole().unwrap_or(0);
        let (mut agreeing, mut oldest) = (None, None);
        for (index, other) in others.rows().enumerate() {
            let other = other?;
            match self.pass.whence(side.other(), &other) {
                Whence::Carried(_) if self.get_outcome(side.other(), &other).is_unpaired() => {
                    let agrees = || self.pass.verdict(sides(side, row, &other), &mut Marks::new()) == Outcome::Timing;
                    agreeing = agreeing.or_else(|| agrees().then_some(Partner::AgreeingItem(index)));
                    oldest = oldest.or(Some(Partner::OldestItem(index)));
                }
                Whence::Inside | Whence::Carried(_) => {}
                whence => {
                    let is_spent = whence == Whence::Before
                        && self.get_id(side.other(), &other).is_some_and(|id| self.spent.contains(&(side.other(), id)));
                    if !is_spent && get_edges(side, row) & get_edges(side.other(), &other) != 0 {
                        return Ok(Some(Partner::Neighbour(index)));
                    }
                }
            }
        }
        Ok(agreeing.or(oldest))
    }

    fn emit_pair(
        &self,
        (side, (index, row)): &(Side, IndexedRow),
        partner: Partner,
        rows: &Sides<Group>,
        out: &mut Output,
    ) -> Result<PairedRows> {
        let (Partner::Neighbour(other_index) | Partner::AgreeingItem(other_index) | Partner::OldestItem(other_index)) =
            partner;
        let other = rows[side.other()].row(other_index)?;
        let make_tag = if let Partner::Neighbour(_) = partner { Tag::AcrossCutoff } else { Tag::Outcome };
        self.pass.pair(sides(*side, row, &other), make_tag, out)?;
        let is_before = self.pass.whence(side.other(), &other) == Whence::Before;
        Ok(PairedRows {
            indexes: sides(*side, Some(*index), Some(other_index)),
            neighbour_id: self.get_id(side.other(), &other).filter(|_| is_before),
        })
    }

    /// The rows of `side` that belong to this period or to open items, and have not been `paired`.
    fn iter_remaining<'a>(
        &self,
        side: Side,
        rows: &Sides<Group<'a>>,
        paired: &PairedRows,
    ) -> impl Iterator<Item = Result<Cow<'a, [u8]>>> {
        let is_remaining = move |row: &[u8]| match self.pass.whence(side, row) {
            Whence::Inside => true,
            Whence::Before | Whence::After => false,
            Whence::Carried(period) => {
                period != self.previous_period.as_bytes() || self.get_id(side, row) != paired.neighbour_id
            }
        };
        let indexes = (0..rows[side].len()).filter(move |index| Some(*index) != paired.indexes[side]);
        let all = indexes.map(move |index| rows[side].row(index));
        all.filter(move |row| row.as_ref().map_or(true, |row| is_remaining(row)))
    }

    /// Whether the remaining rows include both a row of this period and whole open items, and net to zero.
    fn nets_to_zero(&self, rows: &Sides<Group>, paired: &PairedRows) -> Result<bool> {
        let (mut has_current_row, mut has_item, mut mismatch_halves) = (false, false, Sides::new((0, 0), (0, 0)));
        for side in Side::BOTH {
            for row in self.iter_remaining(side, rows, paired) {
                let row = row?;
                let item = self.get_cell(side, &row, |late| late.item).whole();
                (has_current_row, has_item) = (has_current_row || item.is_none(), has_item || item.is_some());
                if let Some(index) = item.filter(|_| self.get_outcome(side, &row) == Outcome::Mismatch) {
                    let (count, index_sum) = mismatch_halves[side];
                    mismatch_halves[side] = (count + 1_u64, index_sum + i128::from(index));
                }
            }
        }
        // The two rows of a mismatch that `then` paired have different keys, so only one of them is here.
        if !has_current_row || !has_item || mismatch_halves.left != mismatch_halves.right {
            return Ok(false);
        }
        let remaining = Side::BOTH.map(|side| self.iter_remaining(side, rows, paired).map(move |row| Ok((side, row?))));
        self.netting.nets_to_zero(&self.pass, remaining.into_iter().flatten())
    }

    fn emit_remaining(
        &self,
        rows: &Sides<Group>,
        paired: &PairedRows,
        is_netted: bool,
        out: &mut Output,
    ) -> Result<()> {
        let make_tag = |outcome| if is_netted { Tag::Netted } else { Tag::FromFirstPass(outcome) };
        let is_current_mismatch = |side: Side, row: &[u8]| {
            self.pass.whence(side, row) == Whence::Inside && self.get_outcome(side, row) == Outcome::Mismatch
        };
        // The two rows of a mismatch have the same id, so both sides have them in the same order.
        let right_halves = self.iter_remaining(Side::Right, rows, paired);
        let mut right_halves =
            right_halves.filter(|row| row.as_ref().map_or(true, |row| is_current_mismatch(Side::Right, row)));
        for side in Side::BOTH {
            for row in self.iter_remaining(side, rows, paired) {
                let row = row?;
                let (outcome, is_item) = (self.get_outcome(side, &row), self.pass.whence(side, &row) != Whence::Inside);
                let tag = match outcome {
                    _ if is_item && is_netted => Tag::NettedItem,
                    _ if is_item && !(outcome.is_unpaired() && self.has_next_pass) => continue,
                    Outcome::Mismatch => {
                        if side == Side::Left
                            && let Some(right) = right_halves.next()
                        {
                            self.pass.pair(Sides::new(&row, &right?), |_| make_tag(outcome), out)?;
                        }
                        continue;
                    }
                    _ if outcome.is_unpaired() && !is_netted => Tag::Outcome(outcome),
                    _ => make_tag(outcome),
                };
                out.emit(Sides::only(side, &row), Note { tag: tag.encode(), ..Note::default() })?;
            }
        }
        Ok(())
    }
}

impl Rule for CrossPeriodPass {
    fn is_quiet(&self, rows: Sides<&[&[u8]]>) -> bool {
        let has_current_row = |side: Side| rows[side].iter().any(|row| self.pass.whence(side, row) == Whence::Inside);
        !self.has_next_pass && !Side::BOTH.into_iter().any(has_current_row)
    }

    fn judge(&self, rows: Sides<Group>, out: &mut Output) -> Result<()> {
        let (mut paired, mut last_resort) = (PairedRows::default(), None);
        if let Some(unpaired) = self.find_unpaired_row(&rows)? {
            let (side, (_, row)) = &unpaired;
            match self.find_partner(*side, row, &rows[side.other()])? {
                Some(partner @ Partner::OldestItem(_)) => last_resort = Some((unpaired, partner)),
                Some(partner) => paired = self.emit_pair(&unpaired, partner, &rows, out)?,
                None => {}
            }
        }
        let is_netted = self.nets_to_zero(&rows, &paired)?;
        if let Some((unpaired, partner)) = last_resort.filter(|_| !is_netted) {
            paired = self.emit_pair(&unpaired, partner, &rows, out)?;
        }
        self.emit_remaining(&rows, &paired, is_netted, out)
    }
}
