//! Keeps the last row of each key: a source's `latest`, and a check's `version`. It is a join with one side.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use datafusion::arrow::array::{BooleanArray, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;

use super::feed::holding;
use super::shape::Shape;
use crate::error::Result;
use crate::join::{Cell, Group, Join, JoinExec, Layout, Note, Output, Resources, Roles, Rule, Settling};
use crate::model::{Side, Sides};
use crate::normalise::sql::Program;
use crate::stage::{self, Plan};
use crate::workers::Budget;

pub struct Latest {
    pub shape: Arc<Shape>,
    /// Columns.
    pub per: Vec<usize>,
    pub by: Vec<usize>,
    /// Whether a row with a null in `per` is kept whatever other rows there are.
    pub nulls_stand_alone: bool,
    /// Whether rows that are equal in every field count once, as a feed's redeliveries do.
    pub drops_repeats: bool,
    pub deleted: Option<Program>,
}

struct KeepLast {
    latest: Arc<Latest>,
    layout: Layout,
    /// The columns of every field.
    values: Vec<usize>,
    superseded: Arc<AtomicU64>,
}

impl Latest {
    pub fn plan(
        self: &Arc<Self>,
        input: Plan,
        superseded: &Arc<AtomicU64>,
        budget: Budget,
        expected_bytes: usize,
    ) -> Result<Plan> {
        let schema = &self.shape.schema;
        let values: Vec<usize> =
            self.shape.fields.iter().flat_map(|field| field.identity()).chain([self.shape.problem]).collect();
        let order = [&self.by[..], &values, &[self.shape.lineage]].concat();
        let key = self.per.iter().map(|column| Sides::new(*column, *column)).collect();
        let roles = Roles { key, order: Sides::new(order, Vec::new()), ..Roles::default() };
        let layouts = Layout::both(Sides::new(schema.clone(), schema.clone()), &roles)?;
        let rule =
            KeepLast { latest: self.clone(), layout: layouts.left.clone(), values, superseded: superseded.clone() };
        let resources = Resources { memory: budget.memory, threads: budget.threads, held: Side::Left, expected_bytes };
        let inputs = Sides::new(input, stage::empty(schema)?);
        let join = JoinExec::new(Join { inputs, layouts, rule: Arc::new(rule), settling: Settling::None, resources });
        let (latest, superseded) = (self.clone(), superseded.clone());
        stage::map(Arc::new(join), schema, move |joined| {
            let schema = latest.shape.schema.clone();
            let last = RecordBatch::try_new(schema.clone(), joined.columns()[..schema.fields().len()].to_vec())?;
            let live = latest.without_deletions(&last)?;
            superseded.fetch_add((last.num_rows() - live.num_rows()) as u64, Relaxed);
            Ok(live)
        })
    }

    /// A deletion that cannot be placed among its key's rows stays, as the invalid row that it is.
    pub fn without_deletions(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let Some(deleted) = &self.deleted else { return Ok(rows.clone()) };
        let (is_deleted, arrays) = holding(deleted, rows, self.shape.problem, "deleted: ")?;
        let is_null = |columns: &[usize], row| columns.iter().any(|column| rows.column(*column).is_null(row));
        let is_unplaced =
            |row| is_null(&self.per, row) || is_null(&self.by, row) && rows.column(self.shape.problem).is_valid(row);
        let live = is_deleted.iter().enumerate().map(|(row, is_deleted)| Some(!is_deleted || is_unplaced(row)));
        Ok(filter_record_batch(&RecordBatch::try_new(rows.schema(), arrays)?, &live.collect::<BooleanArray>())?)
    }
}

impl Rule for KeepLast {
    fn judge(&self, rows: Sides<Group>, out: &mut Output) -> Result<()> {
        let (rows, latest) = (rows.left, &self.latest);
        let last = rows.row(rows.len() - 1)?;
        if rows.len() == 1 {
            return out.emit(Sides::only(Side::Left, &last), Note::default());
        }
        let last = self.layout.cells(&last);
        let same = |columns: &[usize], a: &[Cell], b: &[Cell]| columns.iter().all(|column| a[*column] == b[*column]);
        let has_null = |columns: &[usize], cells: &[Cell]| columns.iter().any(|column| cells[*column].is_null());
        let stand_alone = latest.nulls_stand_alone && has_null(&latest.per, &last);
        let (mut kept_before, mut dropped) = (None::<std::borrow::Cow<[u8]>>, 0);
        for row in rows.rows() {
            let row = row?;
            let cells = self.layout.cells(&row);
            // A row whose place in the order cannot be read may be the last.
            let is_unplaced = has_null(&latest.by, &cells) && !cells[latest.shape.problem].is_null();
            let repeats =
                || kept_before.as_ref().is_some_and(|before| same(&self.values, &cells, &self.layout.cells(before)));
            if stand_alone || is_unplaced || same(&latest.by, &cells, &last) && !(latest.drops_repeats && repeats()) {
                out.emit(Sides::only(Side::Left, &row), Note::default())?;
                drop(cells);
                kept_before = Some(row);
            } else {
                dropped += 1;
            }
        }
        self.superseded.fetch_add(dropped, Relaxed);
        Ok(())
    }
}
