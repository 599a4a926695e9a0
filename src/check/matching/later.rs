//! What the passes after the first share, and the passes of `then`.
//!
//! Each emits the rows that it leaves unpaired as `only_left` or `only_right`, for the next.

use std::ops::ControlFlow;

use super::agree::{Agreement, Compared, Comparison, Marks};
use super::carried::{CARRY_FORWARD, CUTOFF};
use super::search::{Free, Search};
use crate::check::shape::{AFTER, BEFORE, Late};
use crate::error::{Error, Result};
use crate::join::{Cell, Group, Layout, Note, Output, Rule};
use crate::model::{Outcome, Side, Sides};

/// The step that gave rows their outcome.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pairing<'a> {
    FirstPass,
    /// A pair with a row of a neighbouring period.
    Cutoff,
    /// A pair with an open item.
    CarryForward,
    /// Rows that net to zero with the open items of their key.
    Netting,
    /// A pass of `then`, by its name.
    Fallback(&'a str),
}

impl<'a> Pairing<'a> {
    /// The value of the diff's `pass` column.
    pub fn get_pass_name(self) -> Option<&'a str> {
        match self {
            Self::FirstPass => None,
            Self::Cutoff => Some(CUTOFF),
            Self::CarryForward | Self::Netting => Some(CARRY_FORWARD),
            Self::Fallback(name) => Some(name),
        }
    }
}

/// What a pass says about the rows that it emits.
#[derive(Clone, Copy)]
pub enum Tag {
    Outcome(Outcome),
    /// A pair with a row of a neighbouring period.
    AcrossCutoff(Outcome),
    /// A mismatch or a duplicate of the first pass that does not net with any open item.
    FromFirstPass(Outcome),
    /// A row or pair of this period that nets to zero with open items.
    Netted,
    /// A row of one of those items.
    NettedItem,
    /// A row that belongs to a broken group.
    Member,
}

impl Tag {
    /// The high four bits are the variant and the low four its outcome, so `Tag::Outcome` is `outcome as u8`.
    pub fn encode(self) -> u8 {
        match self {
            Self::Outcome(outcome) => outcome as u8,
            Self::AcrossCutoff(outcome) => 0x10 | outcome as u8,
            Self::FromFirstPass(outcome) => 0x20 | outcome as u8,
            Self::Netted => 0x30,
            Self::NettedItem => 0x40,
            Self::Member => 0x50,
        }
    }

    pub fn decode(byte: u8) -> Result<Self> {
        let outcome = Outcome::ALL.get(usize::from(byte & 15)).copied();
        let tags = outcome.map(|outcome| {
            let with_outcome = [Self::Outcome, Self::AcrossCutoff, Self::FromFirstPass].map(|tag| tag(outcome));
            with_outcome.into_iter().chain([Self::Netted, Self::NettedItem, Self::Member])
        });
        let tag = tags.and_then(|mut tags| tags.find(|tag| tag.encode() == byte));
        tag.ok_or_else(|| Error::internal(format!("a pass emitted the unknown tag {byte}")))
    }
}

/// What the later passes share.
pub struct Pass {
    pub comparison: Comparison,
    pub layouts: Sides<Layout>,
    pub late: Sides<Late>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Whence<'a> {
    Inside,
    Before,
    After,
    /// Left open in this period.
    Carried(&'a [u8]),
}

impl Pass {
    pub fn whence<'a>(&self, side: Side, row: &'a [u8]) -> Whence<'a> {
        match self.layouts[side].cell(row, self.late[side].elsewhere) {
            Cell::Bytes(mark) if mark == BEFORE.as_bytes() => Whence::Before,
            Cell::Bytes(mark) if mark == AFTER.as_bytes() => Whence::After,
            Cell::Bytes(period) => Whence::Carried(period),
            _ => Whence::Inside,
        }
    }

    pub fn verdict(&self, rows: Sides<&[u8]>, differs: &mut Marks) -> Outcome {
        let cells = Sides::from_fn(|side| self.layouts[side].cells(rows[side]));
        match self.comparison.verdict(cells.as_ref().map(|cells| &cells[..]), differs) {
            Outcome::Matched | Outcome::Tolerated
                if Side::BOTH.iter().any(|side| self.whence(*side, rows[*side]) != Whence::Inside) =>
            {
                Outcome::Timing
            }
            outcome => outcome,
        }
    }

    /// Emits a pair with the tag that `make_tag` returns for its outcome.
    pub fn pair(&self, rows: Sides<&[u8]>, make_tag: impl Fn(Outcome) -> Tag, out: &mut Output) -> Result<()> {
        let mut differs = Marks::new();
        let tag = make_tag(self.verdict(rows, &mut differs)).encode();
        out.emit(rows.map(Some), Note { tag, ordinal: 0, marks: &differs })
    }

    pub fn leave(&self, side: Side, row: &[u8], out: &mut Output) -> Result<()> {
        out.emit(Sides::only(side, row), Note { tag: Outcome::only(side) as u8, ..Note::default() })
    }
}

pub fn sides<T: Copy>(side: Side, own: T, other: T) -> Sides<T> {
    Sides::from_fn(|which| if which == side { own } else { other })
}

/// A pass of `then`. Each side's rows are sorted by `within`.
pub struct Fallback {
    pub pass: Pass,
    pub within: Vec<Compared>,
    /// A row with a null in one of these columns has no candidates.
    pub needed: Sides<Vec<usize>>,
}

const MOST_CANDIDATES_LISTED: usize = 10;

impl Fallback {
    /// Up to `most` of the rows that `search` holds that lie within the windows of `row`.
    fn candidates(
        &self,
        side: Side,
        row: &[u8],
        rows: &Sides<Group>,
        search: &(Search, Free),
        most: usize,
    ) -> Result<Vec<usize>> {
        let (layouts, mut found) = (&self.pass.layouts, Vec::new());
        let own = layouts[side].cells(row);
        if self.needed[side].iter().all(|column| !own[*column].is_null()) {
            search.0.around(&own, &search.1, &mut |index| {
                let other = rows[side.other()].row(index)?;
                let other = layouts[side.other()].cells(&other);
                if self.within.iter().all(|field| field.agreement(sides(side, &own, &other)) != Agreement::Differs) {
                    found.push(index);
                }
                Ok(if found.len() < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
            })?;
        }
        Ok(found)
    }

    fn leave_listing(
        &self,
        side: Side,
        row: &[u8],
        others: &Group,
        candidates: &[usize],
        out: &mut Output,
    ) -> Result<()> {
        if candidates.is_empty() {
            return self.pass.leave(side, row, out);
        }
        let mut labels = Vec::new();
        for index in candidates.iter().take(MOST_CANDIDATES_LISTED) {
            if let Cell::Bytes(label) =
                self.pass.layouts[side.other()].cell(&others.row(*index)?, self.pass.late[side.other()].label)
            {
                labels.push(label.to_vec());
            }
        }
        labels.extend((candidates.len() > MOST_CANDIDATES_LISTED).then(|| b"and more".to_vec()));
        let (list, mut cells) = (labels.join(&b'\n'), self.pass.layouts[side].cells(row));
        cells[self.pass.late[side].candidates] = Cell::Bytes(&list);
        self.pass.leave(side, &self.pass.layouts[side].row(&cells), out)
    }
}

impl Rule for Fallback {
    fn judge(&self, rows: Sides<Group>, out: &mut Output) -> Result<()> {
        let searches = Sides::try_from_fn(|side| {
            Search::new(side, &rows, &self.pass.layouts, &self.within)
                .map(|search| (search, Free::all(rows[side].len())))
        })?;
        for side in Side::BOTH {
            let others = &rows[side.other()];
            for row in rows[side].rows() {
                let row = row?;
                let candidates =
                    self.candidates(side, &row, &rows, &searches[side.other()], MOST_CANDIDATES_LISTED + 1)?;
                if let [only] = candidates[..] {
                    let other = others.row(only)?;
                    let pair = sides(side, &*row, &*other);
                    // Two open items are left to a person: nothing in this period speaks for their pairing.
                    let is_current =
                        Side::BOTH.iter().any(|side| self.pass.whence(*side, pair[*side]) == Whence::Inside);
                    if is_current && self.candidates(side.other(), &other, &rows, &searches[side], 2)?.len() == 1 {
                        if side == Side::Left {
                            self.pass.pair(pair, Tag::Outcome, out)?;
                        }
                        continue;
                    }
                }
                self.leave_listing(side, &row, others, &candidates, out)?;
            }
        }
        Ok(())
    }
}
