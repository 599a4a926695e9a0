//! `group`: folds the rows of one key into one row that stands for them all.

use std::sync::Arc;

use datafusion::arrow::datatypes::i256;
use itertools::Itertools;

use crate::check::shape::Shape;
use crate::error::{Error, Result};
use crate::join::{Cell, Group, Layout};
use crate::model::Decimal;
use crate::values::digits_of;

// A group's cell holds its count of members, then the shared fields in which they differ.
const COUNT_BYTES: usize = 8;

/// How many rows the row with this group cell stands for.
pub fn members(group: Cell) -> u64 {
    match group {
        Cell::Bytes(bytes) => bytes.first_chunk().map_or(1, |count| u64::from_le_bytes(*count)),
        _ => 1,
    }
}

/// The shared fields in which the members differ.
pub fn mixed(group: Cell<'_>) -> impl Iterator<Item = u32> {
    let fields = if let Cell::Bytes(bytes) = group { &bytes[COUNT_BYTES..] } else { &[] };
    fields.as_chunks().0.iter().map(|field| u32::from_le_bytes(*field))
}

pub fn cell_of(members: u64, mixed: impl Iterator<Item = u32>) -> Vec<u8> {
    members.to_le_bytes().into_iter().chain(mixed.flat_map(u32::to_le_bytes)).collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fold {
    /// It is part of the key, or says nothing about a group.
    Keep,
    Sum,
    /// The value that all members have, else null.
    Common,
    Least,
    /// The bits that all members have.
    Bits,
}

pub struct Folder {
    shape: Arc<Shape>,
    layout: Layout,
    /// For each column.
    folds: Vec<Fold>,
    /// The summed columns, each with its field's name and the bound of its type.
    sums: Vec<(usize, String, i256)>,
    /// The columns of compared fields that are not summed, each with its field among the shared ones.
    compared: Vec<(usize, u32)>,
}

impl Folder {
    /// `summed` are fields of `shape`; `key` and `compared` are columns.
    pub fn new(
        shape: Arc<Shape>,
        layout: Layout,
        key: &[usize],
        summed: &[usize],
        mut compared: Vec<(usize, u32)>,
    ) -> Self {
        let mut folds = vec![Fold::Keep; shape.schema.fields().len()];
        let mut sums = Vec::new();
        for (index, field) in shape.fields.iter().enumerate() {
            let extras = field.extras.iter().map(|(_, column)| *column);
            field.identity().chain(field.fold).chain(extras).for_each(|column| folds[column] = Fold::Common);
            if summed.contains(&index) {
                folds[field.value] = Fold::Sum;
                let whole = digits_of(shape.data_type(field.value)).unwrap_or_default().0;
                let bound = Decimal::power_of_ten(whole + layout.scale(field.value)).unwrap_or(i256::MAX);
                sums.push((field.value, field.name.clone(), bound));
            }
        }
        key.iter().for_each(|column| folds[*column] = Fold::Keep);
        (folds[shape.lineage], folds[shape.problem]) = (Fold::Least, Fold::Least);
        shape.late.inspect(|late| folds[late.edges] = Fold::Bits);
        compared.retain(|(column, _)| folds[*column] == Fold::Common);
        Self { shape, layout, folds, sums, compared }
    }

    pub fn fold(&self, members: &Group) -> Result<Vec<u8>> {
        let mut row = members.row(0)?.into_owned();
        let mut totals = vec![Total::default(); self.folds.len()];
        let mut mixed: Vec<usize> = Vec::new();
        // Rows that are in memory are folded at once; others a stretch at a time, onto the row so far.
        let (mut stretch, mut unread) =
            (Vec::with_capacity(members.len().min(STRETCH_ROWS)), members.rows().peekable());
        while unread.peek().is_some() {
            stretch.clear();
            for member in unread.by_ref().take(STRETCH_ROWS) {
                stretch.push(member?);
            }
            let mut cells = self.layout.cells(&row).into_vec();
            for member in &stretch {
                self.layout.for_each_cell(member, |column, cell| match self.folds[column] {
                    Fold::Keep => {}
                    Fold::Sum => totals[column].add(cell),
                    _ if cell == cells[column] => {}
                    Fold::Common => {
                        cells[column] = Cell::Null;
                        if !mixed.contains(&column) {
                            mixed.push(column);
                        }
                    }
                    Fold::Least if cells[column].is_null() || !cell.is_null() && cell < cells[column] => {
                        cells[column] = cell
                    }
                    Fold::Least => {}
                    Fold::Bits => {
                        cells[column] = Cell::Whole(cell.whole().unwrap_or(0) & cells[column].whole().unwrap_or(0))
                    }
                });
            }
            row = if unread.peek().is_some() {
                self.layout.row(&cells)
            } else {
                self.finish(cells, &totals, &mixed, members.len())?
            };
        }
        Ok(row)
    }

    fn finish(&self, cells: Vec<Cell>, totals: &[Total], mixed: &[usize], count: usize) -> Result<Vec<u8>> {
        let (mut rooms, mut lacking) = (vec![[0; 32]; self.sums.len()], String::new());
        let mixed = self.compared.iter().filter(|(column, _)| mixed.contains(column));
        let group = cell_of(count as u64, mixed.map(|(_, field)| *field).dedup());
        let mut cells = cells;
        for ((column, name, bound), room) in self.sums.iter().zip(&mut rooms) {
            let total = totals[*column].sum().filter(|sum| sum.wrapping_abs() < *bound);
            let too_wide = || Error::job(format!("the sum of `{name}` in a group is too large for its type"));
            cells[*column] = Cell::of_number(total.ok_or_else(too_wide)?, room);
            if totals[*column].has_null && lacking.is_empty() {
                lacking = format!("{name}: a member of the group has no value");
            }
        }
        if !lacking.is_empty() && cells[self.shape.problem].is_null() {
            cells[self.shape.problem] = Cell::Bytes(lacking.as_bytes());
        }
        // What one member was converted from says nothing about a sum.
        for field in self.shape.fields.iter().filter(|field| count > 1 && self.folds[field.value] == Fold::Sum) {
            field.extras.iter().filter(|(part, _)| part == "raw").for_each(|(_, column)| cells[*column] = Cell::Null);
        }
        self.shape.group.inspect(|column| cells[*column] = Cell::Bytes(&group));
        Ok(self.layout.row(&cells))
    }
}

const STRETCH_ROWS: usize = 64;

#[derive(Clone, Copy, Default)]
struct Total {
    narrow: i128,
    wide: i256,
    has_null: bool,
    has_overflowed: bool,
}

impl Total {
    #[inline]
    fn add(&mut self, cell: Cell) {
        match cell {
            Cell::Whole(value) => self.narrow += i128::from(value),
            _ => match cell.number().map(|number| self.wide.checked_add(number)) {
                Some(Some(sum)) => self.wide = sum,
                Some(None) => self.has_overflowed = true,
                None => self.has_null = true,
            },
        }
    }

    fn sum(&self) -> Option<i256> {
        self.wide.checked_add(i256::from_i128(self.narrow)).filter(|_| !self.has_overflowed)
    }
}
