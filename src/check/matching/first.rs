//! The first pass: pairs the rows of one key, so that repeated keys never multiply.

use std::cmp::Ordering;
use std::ops::ControlFlow;

use smallvec::SmallVec;

use super::agree::{Agreement, Comparison, Marks};
use super::group::{self, Folder};
use super::later::Tag;
use super::search::{Free, Search};
use crate::error::Result;
use crate::join::{Cell, Group, Layout, Note, Output, Rule, is_apart};
use crate::model::{Outcome, Side, Sides};

pub struct FirstPass {
    pub comparison: Comparison,
    pub layouts: Sides<Layout>,
    pub folders: Sides<Option<Folder>>,
    pub append_only: bool,
    pub lists_matches: bool,
}

/// Ends the rows of one key, and numbers them as it goes.
struct Ending<'a, 'b> {
    pass: &'a FirstPass,
    out: &'a mut Output<'b>,
    /// For a grouped side, the rows that its one row stands for.
    members: Sides<Option<&'a Group<'a>>>,
    ordinal: u64,
    differs: Marks,
}

impl Rule for FirstPass {
    fn judge(&self, rows: Sides<Group>, out: &mut Output) -> Result<()> {
        let mut sums = Sides::new(None, None);
        for side in Side::BOTH.into_iter().filter(|side| !rows[*side].is_empty()) {
            if let Some(folder) = &self.folders[side]
                && !self.is_loose(side, &rows[side].row(0)?)
            {
                sums[side] = Some(folder.fold(&rows[side])?);
            }
        }
        let members = Sides::from_fn(|side| sums[side].as_ref().map(|_| &rows[side]));
        let sums = sums.as_ref().map(|sum| sum.as_deref().map(|row| [row]));
        let rows = Sides::from_fn(|side| sums[side].as_ref().map_or(rows[side].clone(), |sum| Group::of(sum)));
        Ending { pass: self, out, members, ordinal: 0, differs: Marks::new() }.all(&rows)
    }
}

impl FirstPass {
    fn is_loose(&self, side: Side, row: &[u8]) -> bool {
        !self.layouts[side].cell(row, self.comparison.shapes[side].loose).is_null()
    }

    /// The order in which both sides are sorted.
    fn order(&self, left: &[Cell], right: &[Cell]) -> Ordering {
        let columns = self.comparison.fields.iter().flat_map(|field| field.currency.into_iter().chain([field.value]));
        columns
            .map(|column| left[column.left].cmp(&right[column.right]))
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    }
}

impl Ending<'_, '_> {
    fn all(&mut self, rows: &Sides<Group>) -> Result<()> {
        match (rows.left.len(), rows.right.len()) {
            (1, 1) => self.pair(rows, 0, 0),
            (_, 0) => self.unpaired(rows, Side::Left, 0..rows.left.len()),
            (0, _) => self.unpaired(rows, Side::Right, 0..rows.right.len()),
            _ => self.repeated(rows),
        }
    }

    fn repeated(&mut self, rows: &Sides<Group>) -> Result<()> {
        let (pass, layouts) = (self.pass, &self.pass.layouts);
        let fields = &pass.comparison.fields;
        let mut free = rows.as_ref().map(|rows| Free::all(rows.len()));
        let search = Search::new(Side::Right, rows, layouts, fields)?;
        // A group whose members differ shows a null there, yet agrees with no row.
        let candidates = if self.has_mixed_group(rows)? { 0 } else { rows.left.len() };
        let valid_left = rows.left.partition_point(0..candidates, |row| !is_apart(row))?;

        // Equal rows pair first.
        let (mut left, mut right) = (0, 0);
        while left < valid_left && right < search.valid {
            let both = Sides::new(rows.left.row(left)?, rows.right.row(right)?);
            let is_plain = pass.folders.iter().all(Option::is_none) && layouts.left.are_equal(&both.left, &both.right);
            let order = match is_plain {
                true => Ordering::Equal,
                false => pass.order(&layouts.left.cells(&both.left), &layouts.right.cells(&both.right)),
            };
            if order.is_eq() {
                if is_plain && !pass.lists_matches {
                    self.out.settle(Sides::new(1, 1));
                    self.ordinal += 1;
                } else {
                    self.pair(rows, left, right)?;
                }
                free.left.take(left);
                free.right.take(right);
            }
            (left, right) = (left + usize::from(order.is_le()), right + usize::from(order.is_ge()));
        }

        // Then each left row takes the first free right row within tolerance.
        let mut next = free.left.from(0).filter(|_| fields.iter().any(|field| field.is_loose()));
        while let Some(left) = next.filter(|left| *left < valid_left && free.right.from(0).is_some()) {
            let row = rows.left.row(left)?;
            let (own, mut partner) = (layouts.left.cells(&row), None);
            search.around(&own, &free.right, &mut |right| {
                let row = rows.right.row(right)?;
                let other = layouts.right.cells(&row);
                let is_near =
                    fields.iter().all(|field| field.agreement(Sides::new(&own, &other)) != Agreement::Differs);
                partner = is_near.then_some(right);
                Ok(if is_near { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            })?;
            if let Some(right) = partner {
                self.pair(rows, left, right)?;
                free.left.take(left);
                free.right.take(right);
            }
            next = free.left.from(left + 1);
        }

        // The others pair in order, and what is left over is surplus.
        let (mut lefts, mut rights) = (free.left.rows().peekable(), free.right.rows().peekable());
        while let (Some(left), Some(right)) = (lefts.peek().copied(), rights.peek().copied()) {
            self.pair(rows, left, right)?;
            lefts.next();
            rights.next();
        }
        self.unpaired(rows, Side::Left, lefts)?;
        self.unpaired(rows, Side::Right, rights)
    }

    fn has_mixed_group(&self, rows: &Sides<Group>) -> Result<bool> {
        let is_mixed = Sides::try_from_fn(|side| {
            let Some(column) = self.pass.comparison.shapes[side].group else { return Ok(false) };
            rows[side].row(0).map(|row| group::mixed(self.pass.layouts[side].cell(&row, column)).next().is_some())
        })?;
        Ok(is_mixed.left || is_mixed.right)
    }

    fn pair(&mut self, rows: &Sides<Group>, left: usize, right: usize) -> Result<()> {
        let rows = Sides::new(rows.left.row(left)?, rows.right.row(right)?);
        let cells = Sides::from_fn(|side| self.pass.layouts[side].cells(&rows[side]));
        match self.pass.comparison.verdict(cells.as_ref().map(SmallVec::as_slice), &mut self.differs) {
            Outcome::Matched if !self.pass.lists_matches => {
                let group = |side: Side| {
                    self.pass.comparison.shapes[side].group.map_or(Cell::Null, |column| cells[side][column])
                };
                self.out.settle(Sides::from_fn(|side| group::members(group(side))));
                self.ordinal += 1;
                Ok(())
            }
            Outcome::Mismatch if self.pass.append_only => {
                self.emit(rows.as_ref().map(|row| Some(&**row)), Outcome::Violation)
            }
            outcome => self.emit(Sides::from_fn(|side| Some(&*rows[side])), outcome),
        }
    }

    fn unpaired(&mut self, rows: &Sides<Group>, side: Side, indexes: impl Iterator<Item = usize>) -> Result<()> {
        self.differs.clear();
        for index in indexes {
            let row = rows[side].row(index)?;
            let outcome = match self.ordinal {
                _ if is_apart(&row) => Outcome::Invalid,
                _ if self.pass.append_only && side == Side::Right && self.is_appended(&rows.right, index)? => {
                    self.out.settle(Sides::new(0, 1));
                    self.ordinal += 1;
                    continue;
                }
                _ if self.pass.append_only => Outcome::Violation,
                1.. if !self.pass.is_loose(side, &row) => Outcome::Duplicate,
                _ => Outcome::only(side),
            };
            self.emit(Sides::only(side, &row), outcome)?;
        }
        Ok(())
    }

    /// Whether an unpaired row is a new event, or a redelivery: equal rows lie together, and the first of them pairs.
    fn is_appended(&self, rows: &Group, index: usize) -> Result<bool> {
        let Some(before) = index.checked_sub(1) else { return Ok(self.ordinal == 0) };
        let (layout, both) = (&self.pass.layouts.right, [rows.row(before)?, rows.row(index)?]);
        let mut columns =
            self.pass.comparison.fields.iter().flat_map(|field| field.currency.into_iter().chain([field.value]));
        Ok(columns.all(|column| layout.cell(&both[0], column.right) == layout.cell(&both[1], column.right)))
    }

    fn emit(&mut self, rows: Sides<Option<&[u8]>>, outcome: Outcome) -> Result<()> {
        let ordinal = self.ordinal;
        self.ordinal += 1;
        self.out.emit(rows, Note { tag: outcome as u8, ordinal, marks: &self.differs })?;
        for side in Side::BOTH.into_iter().filter(|side| outcome.is_break() && rows[*side].is_some()) {
            for member in self.members[side].iter().flat_map(|members| members.rows()) {
                self.out.emit(Sides::only(side, &member?), Note { tag: Tag::Member.encode(), ordinal, marks: &[] })?;
            }
        }
        Ok(())
    }
}
