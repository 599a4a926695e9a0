//! Whether a set of rows under one key nets to zero: instalments, a reversal, or the refund of a double capture.

use std::borrow::Cow;
use std::collections::BTreeMap;

use datafusion::arrow::datatypes::i256;

use super::agree::{Agreement, Compared};
use super::group;
use super::later::Pass;
use super::plan::MatchPlan;
use crate::error::Result;
use crate::join::Cell;
use crate::model::{Side, Sides};

type SidedRow<'a> = (Side, Cow<'a, [u8]>);

pub struct Netting {
    /// The value and currency columns of each field of the bridge. With none, each row counts as one.
    amounts: Vec<(Sides<usize>, Option<Sides<usize>>)>,
    /// The other compared fields.
    attributes: Vec<Compared>,
}

impl Netting {
    pub fn new(plan: &MatchPlan) -> Self {
        let get_columns = |field: &usize| {
            let columns = plan.columns(*field);
            (columns.map(|columns| columns.value), columns.map(|columns| columns.currency).both())
        };
        let attributes = plan.comparison.fields.iter().filter(|field| !plan.amounts.contains(&(field.index as usize)));
        Self { amounts: plan.amounts.iter().map(get_columns).collect(), attributes: attributes.cloned().collect() }
    }

    /// Whether left minus right is exactly zero in every amount and currency, and all `rows` agree in the other fields.
    pub fn nets_to_zero<'a>(&self, pass: &Pass, rows: impl Iterator<Item = Result<SidedRow<'a>>>) -> Result<bool> {
        let (mut sums, mut row_counts) = (BTreeMap::new(), Sides::new(0_u64, 0));
        // For each attribute, the rows with its least and its greatest value. If those two agree, all rows do.
        let mut extremes: Vec<[SidedRow; 2]> = Vec::new();
        for row in rows {
            let row = row?;
            let (side, cells) = (row.0, pass.layouts[row.0].cells(&row.1));
            row_counts[side] += 1;
            if pass.comparison.shapes[side].group.is_some_and(|column| group::mixed(cells[column]).next().is_some()) {
                return Ok(false);
            }
            for (index, (value, currency)) in self.amounts.iter().enumerate() {
                let sum = sums
                    .entry((index, currency.and_then(|columns| cells[columns[side]].whole())))
                    .or_insert(i256::ZERO);
                let add_amount = if side == Side::Left { i256::checked_add } else { i256::checked_sub };
                let Some(total) = cells[value[side]].number().and_then(|amount| add_amount(*sum, amount)) else {
                    return Ok(false);
                };
                *sum = total;
            }
            extremes.resize_with(self.attributes.len(), || [row.clone(), row.clone()]);
            for (field, [least, greatest]) in self.attributes.iter().zip(&mut extremes) {
                if get_value(pass, field, &row) < get_value(pass, field, least) {
                    *least = row.clone();
                } else if get_value(pass, field, &row) > get_value(pass, field, greatest) {
                    *greatest = row.clone();
                }
            }
        }
        let is_zero = match self.amounts.is_empty() {
            true => row_counts.left == row_counts.right,
            false => sums.values().all(|sum| *sum == i256::ZERO),
        };
        Ok(is_zero && self.attributes.iter().zip(&extremes).all(|(field, rows)| do_rows_agree(pass, field, rows)))
    }
}

/// The currency and the value of `field`.
fn get_value<'a>(pass: &Pass, field: &Compared, (side, row): &'a SidedRow) -> (Cell<'a>, Cell<'a>) {
    let get_cell = |columns: Sides<usize>| pass.layouts[*side].cell(row, columns[*side]);
    (field.currency.map_or(Cell::Null, get_cell), get_cell(field.value))
}

/// Compares `field` in two rows of any sides, as if the first were a left row and the second a right one.
fn do_rows_agree(pass: &Pass, field: &Compared, [first, second]: &[SidedRow; 2]) -> bool {
    let cells = Sides::from_fn(|side| {
        let (currency, value) = get_value(pass, field, Sides::new(first, second)[side]);
        let mut cells = vec![Cell::Null; pass.comparison.shapes[side].schema.fields().len()];
        cells[field.value[side]] = value;
        field.currency.inspect(|columns| cells[columns[side]] = currency);
        cells
    });
    field.agreement(cells.as_ref().map(Vec::as_slice)) != Agreement::Differs
}
