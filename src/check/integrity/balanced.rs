//! `balanced`: the amounts of each key sum to zero in each currency.

use std::borrow::Cow;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::i256;
use itertools::Itertools;

use super::audit::{Audit, Reporter};
use super::{Integrity, Subject, Violations};
use crate::breaks::PreviousItems;
use crate::check::Setting;
use crate::check::feed::NullKeys;
use crate::check::input::{Input, Opened, Request};
use crate::check::later_rows::{ItemColumn, RestoredItems, emit_resolved};
use crate::check::shape::Columns;
use crate::error::Result;
use crate::job::{At, Keyed};
use crate::join::{Cell, Group, JoinExec, Layout, Note, Output, Roles, Rule, is_apart};
use crate::model::{Currencies, Outcome, Side, Sides, counted};
use crate::normalise::Kind;
use crate::source::Progress;
use crate::values::digits_of;

pub struct Balanced<'a> {
    input: Input<'a>,
    field: Columns,
}

impl<'a> Balanced<'a> {
    pub fn new(setting: Setting<'a>, keyed: &'a Keyed, name: &'a At<String>) -> Result<Self> {
        let request = Request::new(&setting, &keyed.source, &keyed.key).reading(Some(name), Kind::Decimal);
        let mut opened = Opened::alone(setting, request)?;
        let summed = opened.find(name)?;
        opened.summed.push(summed);
        opened.types[summed].widen_for_sums();
        let input = opened.into_input(&keyed.key, NullKeys::Invalid)?;
        Ok(Self { field: input.field_of(name, "an exact number", Kind::is_exact)?.clone(), input })
    }
}

/// Sees all currencies of a key together, since a row whose own is unknown may belong to any of them.
struct SumsToZero {
    reporter: Reporter,
    field: Columns,
}

/// A key's rows in one currency.
struct Sum<'a> {
    currency: Option<i64>,
    first: Cow<'a, [u8]>,
    rows: usize,
    total: i256,
    /// The first row whose amount is null.
    blank: Option<Cow<'a, [u8]>>,
    has_invalid: bool,
}

impl SumsToZero {
    fn currency(&self, row: &[u8]) -> Option<i64> {
        self.reporter.layout.cell(row, self.field.currency?).whole()
    }

    /// Reports the invalid rows as they pass.
    fn sums<'a>(&self, rows: impl Iterator<Item = Result<Cow<'a, [u8]>>>, out: &mut Output) -> Result<Vec<Sum<'a>>> {
        let mut sums = Vec::<Sum>::new();
        for row in rows {
            let row = row?;
            let (currency, amount) = (self.currency(&row), self.reporter.layout.cell(&row, self.field.value).number());
            let place = sums.iter().position(|sum| sum.currency == currency).unwrap_or(sums.len());
            if place == sums.len() {
                sums.push(Sum {
                    currency,
                    first: row.clone(),
                    rows: 0,
                    total: i256::ZERO,
                    blank: None,
                    has_invalid: false,
                });
            }
            let sum = &mut sums[place];
            match amount {
                _ if is_apart(&row) => {
                    self.reporter.invalid(&row, sum.rows, out)?;
                    sum.has_invalid = true;
                }
                Some(amount) => sum.total = sum.total.checked_add(amount).ok_or_else(|| self.field.sum_too_large())?,
                None => _ = sum.blank.get_or_insert(row),
            }
            sum.rows += 1;
        }
        Ok(sums)
    }

    /// The violation is the first row, with the total in place of its amount.
    fn violation(&self, sum: &Sum, out: &mut Output) -> Result<()> {
        let (Self { reporter, field }, mut room) = (self, [0; 32]);
        let mut cells = reporter.layout.cells(&sum.first);
        cells[field.value] = field.sum_cell(&reporter.layout, sum.total, &mut room)?;
        field.extras.iter().for_each(|(_, column)| cells[*column] = Cell::Null);
        let reason =
            format!("{} sum to {}", counted(sum.rows as u64, "row"), reporter.spell(field, cells[field.value])?);
        reporter.report(&cells, Outcome::Violation, 0, &reason, out)
    }
}

impl Rule for SumsToZero {
    fn is_quiet(&self, rows: Sides<&[&[u8]]>) -> bool {
        let amount = |row: &&[u8]| self.reporter.layout.cell(row, self.field.value).whole().filter(|_| !is_apart(row));
        rows.left.iter().map(|row| amount(row).map(i128::from)).sum::<Option<i128>>() == Some(0)
            && rows.left.iter().map(|row| self.currency(row)).all_equal()
    }

    fn judge(&self, rows: Sides<Group>, out: &mut Output) -> Result<()> {
        let sums = self.sums(rows.left.rows(), out)?;
        let may_lack_a_row = sums.iter().any(|sum| sum.currency == Some(Currencies::UNKNOWN.into()));
        for sum in sums.iter().filter(|sum| !sum.has_invalid) {
            match &sum.blank {
                Some(row) => {
                    let reason = format!("{}: it is null", self.field.name);
                    self.reporter.report(&self.reporter.layout.cells(row), Outcome::Invalid, 0, &reason, out)?;
                }
                None if sum.total == i256::ZERO => out.settle(Sides::new(sum.rows as u64, 0)),
                None if may_lack_a_row => {}
                None => self.violation(sum, out)?,
            }
        }
        Ok(())
    }
}

/// Sets the violation of a key and currency, on the left, against its open items.
struct NetsWithItems {
    layouts: Sides<Layout>,
    /// The columns of the sums. None if no item could be restored.
    amounts: Option<Sides<usize>>,
    reason_column: usize,
}

impl NetsWithItems {
    fn nets_to_zero(&self, rows: &Sides<Group>) -> Result<bool> {
        let Some(amounts) = self.amounts.filter(|_| !rows.left.is_empty() && !rows.right.is_empty()) else {
            return Ok(false);
        };
        let mut total = Some(i256::ZERO);
        for side in Side::BOTH {
            for row in rows[side].rows() {
                let amount = self.layouts[side].cell(&row?, amounts[side]).number();
                total = total.zip(amount).and_then(|(total, amount)| total.checked_add(amount));
            }
        }
        Ok(total == Some(i256::ZERO))
    }
}

impl Rule for NetsWithItems {
    fn judge(&self, rows: Sides<Group>, out: &mut Output) -> Result<()> {
        let is_netted = self.nets_to_zero(&rows)?;
        for row in rows.left.rows() {
            let row = row?;
            let (mut cells, mut outcome) = (self.layouts.left.cells(&row), Outcome::Violation);
            if is_netted {
                (cells[self.reason_column], outcome) =
                    (Cell::Bytes(b"nets to zero with earlier open items"), Outcome::Timing);
            }
            let note = Note { tag: outcome as u8, ..Note::default() };
            out.emit(Sides::only(Side::Left, &self.layouts.left.row(&cells)), note)?;
        }
        if is_netted { emit_resolved(&rows.right, out) } else { Ok(()) }
    }
}

impl Integrity for Balanced<'_> {
    fn inputs(&self) -> Vec<&Input<'_>> {
        vec![&self.input]
    }

    fn subject(&self) -> Subject {
        let key_columns = self.input.key_columns().into_iter().chain(self.field.currency).collect();
        Subject { key_columns, ..Subject::of(&self.input) }
    }

    fn join(&self, setting: &Setting, progress: Option<Progress>) -> Result<JoinExec> {
        let (input, audit) = (&self.input, Audit::new(&self.input.shape, &self.input.key_columns(), &[])?);
        let rule = SumsToZero { reporter: audit.reporter.clone(), field: self.field.clone() };
        audit.join(input.plan(progress)?, rule, setting, input.room())
    }

    fn defers_violations(&self) -> bool {
        true
    }

    fn resolve_items(&self, setting: &Setting, previous: &PreviousItems, violations: &Violations) -> Result<()> {
        if violations.deferred.bytes() == 0 {
            return Ok(());
        }
        let (shape, key_columns) = (&self.input.shape, self.subject().key_columns);
        let get_item_column = |column: &usize| {
            let field = shape.fields.iter().find(|field| field.identity().contains(column))?;
            let data_type = (*column != self.field.value).then(|| shape.data_type(*column).clone());
            Some(ItemColumn { field: &field.name, is_currency: *column != field.value, data_type })
        };
        let item_columns = key_columns.iter().chain([&self.field.value]).filter_map(get_item_column).collect_vec();
        let select_all = |items: &RecordBatch| Ok(BooleanBuffer::new_set(items.num_rows()));
        let items = RestoredItems::restore(setting, previous, Side::Left, &item_columns, select_all)?;
        let items = items.filter(|items| digits_of(items.schema.field(key_columns.len()).data_type()).is_some());

        let rows = violations.deferred.plan(&shape.schema, setting.budget.threads)?;
        let (room, reason_column) = ((setting.join_memory(), violations.deferred.bytes()), shape.problem);
        let join = match items {
            Some(items) => {
                let amounts = Sides::new(self.field.value, key_columns.len());
                let key = key_columns.iter().enumerate().map(|(index, column)| Sides::new(*column, index)).collect();
                let roles = Roles { key, exact: vec![amounts], ..Roles::default() };
                let layouts = Layout::both(Sides::new(shape.schema.clone(), items.schema.clone()), &roles)?;
                let rule = NetsWithItems { layouts: layouts.clone(), amounts: Some(amounts), reason_column };
                items.join(setting, rows, room, layouts, rule)?
            }
            None => {
                let audit = Audit::new(shape, &key_columns, &[])?;
                let layouts = Sides::from_fn(|_| audit.reporter.layout.clone());
                audit.join(rows, NetsWithItems { layouts, amounts: None, reason_column }, setting, room)?
            }
        };
        violations.take_deferred(&join)
    }

    fn conclude(&self, _: &Setting, violations: &Violations) -> Result<u64> {
        Ok(violations.keys())
    }
}
