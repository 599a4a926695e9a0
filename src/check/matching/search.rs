//! Finds the rows that might agree with a given one among many sorted rows, without looking at them all.

use std::ops::{ControlFlow, Range};

use super::agree::Compared;
use crate::error::Result;
use crate::join::{Cell, Group, Layout, is_apart};
use crate::model::{Side, Sides};

/// So few rows are simply tried.
const FEW_ROWS: usize = 8;

/// Which rows are still free, and the quickest way to the next.
pub struct Free {
    words: Vec<u64>,
    /// One bit for each word that has any.
    summary: Vec<u64>,
    length: usize,
}

impl Free {
    pub fn all(length: usize) -> Self {
        Self { words: vec![u64::MAX; length / 64 + 1], summary: vec![u64::MAX; length / 4096 + 1], length }
    }

    pub fn take(&mut self, row: usize) {
        self.words[row / 64] &= !(1 << (row % 64));
        if self.words[row / 64] == 0 {
            self.summary[row / 4096] &= !(1 << (row / 64 % 64));
        }
    }

    /// The first free row from `row` on.
    pub fn from(&self, row: usize) -> Option<usize> {
        let first_bit = |words: &[u64], start: usize| {
            let first = words.get(start / 64)? & u64::MAX << (start % 64);
            (first != 0).then(|| start / 64 * 64 + first.trailing_zeros() as usize)
        };
        let in_later_word = || {
            let starts = std::iter::successors(Some(row / 64 + 1), |start| Some((start / 64 + 1) * 64));
            let word = starts
                .take_while(|start| start / 64 < self.summary.len())
                .find_map(|start| first_bit(&self.summary, start))?;
            first_bit(&self.words, word * 64)
        };
        first_bit(&self.words, row).or_else(in_later_word).filter(|row| *row < self.length)
    }

    pub fn rows(&self) -> impl Iterator<Item = usize> {
        std::iter::successors(self.from(0), |row| self.from(row + 1))
    }
}

/// One side's valid rows of a key, sorted by `fields`: by currency, then value, a field after the other.
pub struct Search<'a> {
    side: Side,
    rows: &'a Group<'a>,
    layout: &'a Layout,
    /// For each column of the order: its field, whether it is the currency, and the field's widest fold.
    steps: Vec<(&'a Compared, bool, i128)>,
    pub valid: usize,
}

impl<'a> Search<'a> {
    pub fn new(
        side: Side,
        rows: &'a Sides<Group<'a>>,
        layouts: &'a Sides<Layout>,
        fields: &'a [Compared],
    ) -> Result<Self> {
        let valid = rows[side].partition_point(0..rows[side].len(), |row| !is_apart(row))?;
        let mut steps = Vec::new();
        for field in fields.iter().filter(|_| valid > FEW_ROWS) {
            let mut slack = 0;
            for side in Side::BOTH.into_iter().filter(|side| field.can_fold(*side)) {
                for row in rows[side].rows() {
                    slack = slack.max(field.fold(side, &layouts[side].cells(&row?)));
                }
            }
            steps.extend(field.currency.map(|_| (field, true, 0)).into_iter().chain([(field, false, slack)]));
        }
        Ok(Self { side, rows: &rows[side], layout: &layouts[side], steps, valid })
    }

    /// Calls `visit`, in order, for at least the free rows that agree with `own`, a row of the other side, or are
    /// within tolerance of it.
    pub fn around(
        &self,
        own: &[Cell],
        free: &Free,
        visit: &mut dyn FnMut(usize) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        self.narrow(0, 0..self.valid, own, free, visit).map(drop)
    }

    /// The rows of `range` are equal in the columns before `step`.
    fn narrow(
        &self,
        mut step: usize,
        mut range: Range<usize>,
        own: &[Cell],
        free: &Free,
        visit: &mut dyn FnMut(usize) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        let next_free = |from: usize, end: usize| free.from(from).filter(|row| *row < end);
        while let Some((field, is_currency, slack)) = self.steps.get(step).filter(|_| range.len() > FEW_ROWS) {
            let columns = field.currency.filter(|_| *is_currency).unwrap_or(field.value);
            let position = |row: &[u8]| match (self.layout.cell(row, columns[self.side]), is_currency) {
                (cell, true) => cell.cmp(&own[columns[self.side.other()]]),
                (cell, false) => field.position(self.side.other(), own, cell, *slack),
            };
            range.start = self.rows.partition_point(range.clone(), |row| position(row).is_lt())?;
            range.end = self.rows.partition_point(range.clone(), |row| position(row).is_le())?;
            step += 1;
            if *is_currency || !field.is_loose() || step == self.steps.len() {
                continue;
            }
            // Several values are near enough, and the rows of each are sorted by the next column.
            while let Some(start) = next_free(range.start, range.end) {
                let first = self.rows.row(start)?;
                let value = self.layout.cell(&first, columns[self.side]);
                range.start = self
                    .rows
                    .partition_point(start..range.end, |row| self.layout.cell(row, columns[self.side]) == value)?;
                if self.narrow(step, start..range.start, own, free, visit)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            return Ok(ControlFlow::Continue(()));
        }
        while let Some(row) = next_free(range.start, range.end) {
            if visit(row)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
            range.start = row + 1;
        }
        Ok(ControlFlow::Continue(()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_free_row_is_found_across_words() {
        let mut free = Free::all(10_000);
        (0..10_000).filter(|row| ![63, 64, 9_000].contains(row)).for_each(|row| free.take(row));
        assert_eq!(free.rows().collect::<Vec<_>>(), [63, 64, 9_000]);
        assert_eq!((free.from(65), free.from(9_001), free.from(10_000)), (Some(9_000), None, None));
    }
}
