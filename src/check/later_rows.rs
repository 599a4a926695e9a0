//! Joins this period's rows with a check's open items, to find the items that those rows resolve.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, UInt16Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::kernels::cmp::not_distinct;
use datafusion::arrow::compute::{can_cast_types, cast, filter_record_batch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use crate::breaks::{PreviousItems, column};
use crate::check::Setting;
use crate::check::shape::{Columns, Shape};
use crate::error::Result;
use crate::join::{Group, Join, JoinExec, Layout, Note, Output, Resources, Roles, Rule, Settling};
use crate::model::{DiffColumn, Outcome, Side, Sides};
use crate::stage::{self, Plan, Spool};
use crate::values::{spell, valid};
use crate::workers::{drain, task_context};

/// The tag of an open item that is resolved. Every other tag is an [`Outcome`].
pub const RESOLVED_TAG: u8 = u8::MAX;

/// One column to restore from the open items.
pub struct ItemColumn<'a> {
    pub field: &'a str,
    pub is_currency: bool,
    /// The type of the column that it is joined with, or none to keep the stored type.
    pub data_type: Option<DataType>,
}

/// The items of a check, as the right side of a join: the requested columns, then the item's index.
pub struct RestoredItems {
    pub schema: SchemaRef,
    spool: Spool,
}

impl RestoredItems {
    /// Restores `side` of the valid items that `select` returns. If the previous run masks or lacks one of `columns`, or stored it
    /// in an incompatible type, no item can be resolved and the result is none.
    pub fn restore(
        setting: &Setting,
        previous: &PreviousItems,
        side: Side,
        columns: &[ItemColumn],
        select: impl Fn(&RecordBatch) -> Result<BooleanBuffer> + Sync,
    ) -> Result<Option<Self>> {
        let files = previous.get_files();
        let find_column = |ItemColumn { field, is_currency, data_type }: &ItemColumn| {
            let parts: &[_] =
                if *is_currency { &[DiffColumn::CURRENCY] } else { &[DiffColumn::VALUE, DiffColumn::CONTEXT] };
            let stored = parts.iter().find_map(|part| files.find(field, side, part)).filter(|_| !files.hides(field))?;
            let stored_type = previous.schema.field_with_name(&stored.name).ok()?.data_type();
            let data_type = if *is_currency { &DataType::UInt16 } else { data_type.as_ref().unwrap_or(stored_type) };
            can_cast_types(stored_type, data_type).then(|| Field::new(&stored.name, data_type.clone(), true))
        };
        let Some(mut fields) = columns.iter().map(find_column).collect::<Option<Vec<_>>>() else { return Ok(None) };
        fields.push(Field::new("index", DataType::Int64, true));
        let restored = Self { schema: Schema::new(fields).into(), spool: Spool::default() };

        let select = |items: &RecordBatch| {
            Ok(&select(items)? & &!&column::find_equal(items, column::OUTCOME, Outcome::Invalid.name())?)
        };
        previous.for_each_selected(select, |items, indexes| {
            let (mut arrays, mut is_exact) = (Vec::<ArrayRef>::new(), BooleanBuffer::new_set(items.num_rows()));
            for (column, field) in columns.iter().zip(restored.schema.fields()) {
                let stored = &items[field.name().as_str()];
                if column.is_currency {
                    let currencies = setting.job.currencies.of_codes(stored.as_string_view().iter());
                    arrays.push(Arc::new(UInt16Array::from(currencies)));
                    continue;
                }
                let values = cast(stored, field.data_type())?;
                // A null key identifies no row.
                is_exact &= &valid(&values);
                if values.data_type() != stored.data_type() {
                    is_exact &= not_distinct(&spell(&values)?, &spell(stored)?)?.values();
                }
                arrays.push(values);
            }
            arrays.push(Arc::new(indexes));
            let batch = RecordBatch::try_new(restored.schema.clone(), arrays)?;
            restored.spool.push(&filter_record_batch(&batch, &is_exact.into())?)
        })?;
        Ok((restored.spool.bytes() > 0).then_some(restored))
    }

    /// Joins `rows`, on the left, with the items. `room` is the join's memory, and the expected size of `rows`.
    pub fn join(
        &self,
        setting: &Setting,
        rows: Plan,
        (memory, row_bytes): (usize, usize),
        layouts: Sides<Layout>,
        rule: impl Rule + 'static,
    ) -> Result<JoinExec> {
        let (threads, expected_bytes) = (setting.budget.threads, row_bytes + self.spool.bytes());
        let inputs = Sides::new(rows, self.spool.plan(&self.schema, threads)?);
        let resources = Resources { memory, threads, held: Side::Right, expected_bytes };
        Ok(JoinExec::new(Join { inputs, layouts, rule: Arc::new(rule), settling: Settling::None, resources }))
    }
}

/// Rows of this period, each of which resolves the open items that have its key.
pub struct ResolvingRows<'a> {
    pub plan: Plan,
    pub shape: &'a Shape,
    /// For each field of the key, its name in the items and its columns in `shape`.
    pub key: Vec<(&'a str, &'a Columns)>,
    /// The join's memory, and the expected size of the rows.
    pub room: (usize, usize),
}

impl ResolvingRows<'_> {
    /// Marks those of the items that `select` returns whose key, on `side`, is among these rows.
    pub fn resolve_items(
        self,
        setting: &Setting,
        previous: &PreviousItems,
        side: Side,
        select: impl Fn(&RecordBatch) -> Result<BooleanBuffer> + Sync,
    ) -> Result<()> {
        let shape = self.shape;
        let columns = self.key.iter().flat_map(|(field, columns)| {
            columns.identity().map(move |column| {
                let data_type = Some(shape.data_type(column).clone());
                (column, ItemColumn { field, is_currency: column != columns.value, data_type })
            })
        });
        let (key_columns, item_columns): (Vec<_>, Vec<_>) = columns.unzip();
        let Some(items) = RestoredItems::restore(setting, previous, side, &item_columns, select)? else {
            return Ok(());
        };

        let key_schema = Arc::new(shape.schema.project(&key_columns)?);
        let roles = Roles { key: (0..key_columns.len()).map(|it| Sides::new(it, it)).collect(), ..Roles::default() };
        let layouts = Layout::both(Sides::new(key_schema.clone(), items.schema.clone()), &roles)?;
        let keys = stage::map(self.plan, &key_schema, move |rows| Ok(rows.project(&key_columns)?))?;
        let join = items.join(setting, keys, self.room, layouts, KeyHasArrived)?;
        let column_count = key_schema.fields().len() + items.schema.fields().len();
        let mark_batch = |(): &mut (), joined: RecordBatch| {
            mark_resolved(previous, &joined.columns()[..column_count]);
            Ok(())
        };
        drain(&join, &task_context(), || (), mark_batch).map(drop)
    }
}

/// Resolves the open items, on the right, whose key has a row on the left.
struct KeyHasArrived;

impl Rule for KeyHasArrived {
    fn is_quiet(&self, rows: Sides<&[&[u8]]>) -> bool {
        rows.left.is_empty() || rows.right.is_empty()
    }

    fn judge(&self, rows: Sides<Group>, out: &mut Output) -> Result<()> {
        if rows.left.is_empty() { Ok(()) } else { emit_resolved(&rows.right, out) }
    }
}

/// Emits all of `items` with [`RESOLVED_TAG`].
pub fn emit_resolved(items: &Group, out: &mut Output) -> Result<()> {
    let note = Note { tag: RESOLVED_TAG, ..Note::default() };
    items.rows().try_for_each(|item| out.emit(Sides::only(Side::Right, &item?), note))
}

/// `columns` end with those of emitted [`RestoredItems`].
pub fn mark_resolved(previous: &PreviousItems, columns: &[ArrayRef]) {
    columns.last().inspect(|indexes| previous.mark_resolved(indexes.as_primitive()));
}
