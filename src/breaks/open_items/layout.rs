//! One schema for the new and the retained items of `open/`, though the job or its files' types may have changed.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, new_null_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use crate::breaks::{column, mask};
use crate::error::Result;
use crate::model::{CheckFiles, DiffColumn, Side};
use crate::values::{common_type, spell};

/// Where a column's values come from in the previous run's items.
#[derive(Clone)]
enum Origin {
    Absent,
    Column(String),
    /// A column of a field that has been masked since.
    Masked(String),
}

/// The diff's columns, in types that hold the previous items' values too.
pub(super) struct ItemLayout {
    schema: SchemaRef,
    /// For each column of `schema`.
    origins: Vec<Origin>,
    /// A field of the previous items' bridge that the check no longer compares as the same kind of amount.
    pub lost_amount: Option<String>,
}

impl ItemLayout {
    /// `diff` is none if the check can have no rows, and `files` then equals `previous_files`.
    pub fn new(diff: Option<SchemaRef>, files: &CheckFiles, previous: &Schema, previous_files: &CheckFiles) -> Self {
        let diff_fields = diff.as_deref().unwrap_or(previous).fields().iter();
        let diff_fields = diff_fields.take_while(|field| field.name() != column::STATE);
        let (fields, origins): (Vec<_>, _) =
            diff_fields.map(|field| plan_column(field, files, previous, previous_files)).unzip();
        let is_money = |files: &CheckFiles, field: &str| files.find(field, Side::Left, DiffColumn::CURRENCY).is_some();
        let is_lost = |field: &&String| {
            !files.hides(field)
                && (!files.amounts.contains(field) || is_money(files, field) != is_money(previous_files, field))
        };
        let lost_amount = previous_files.amounts.iter().find(is_lost).cloned();
        Self { schema: Schema::new(fields).into(), origins, lost_amount }
    }

    /// Converts the diff's columns of this period's `breaks`, and keeps those after them.
    pub fn widen(&self, breaks: &RecordBatch) -> Result<RecordBatch> {
        let convert_column = |(index, (field, values)): (usize, (&Arc<Field>, &ArrayRef))| {
            let data_type = self.schema.fields().get(index).unwrap_or(field).data_type();
            Ok((field.name().clone(), convert(values, data_type)?, true))
        };
        let columns = breaks.schema_ref().fields().iter().zip(breaks.columns()).enumerate().map(convert_column);
        Ok(RecordBatch::try_from_iter_with_nullable(columns.collect::<Result<Vec<_>>>()?)?)
    }

    /// The diff's columns of the previous run's `items`. `redacted` is `items` without the values masked since.
    pub fn convert_previous(&self, items: &RecordBatch, redacted: &RecordBatch) -> Result<RecordBatch> {
        let convert_column = |(field, origin): (&Arc<Field>, &Origin)| match origin {
            Origin::Absent => Ok(new_null_array(field.data_type(), items.num_rows())),
            Origin::Column(name) => convert(&redacted[name.as_str()], field.data_type()),
            Origin::Masked(name) => mask::starred(&items[name.as_str()]),
        };
        let columns = self.schema.fields().iter().zip(&self.origins).map(convert_column);
        Ok(RecordBatch::try_new(self.schema.clone(), columns.collect::<Result<_>>()?)?)
    }
}

fn plan_column(field: &Field, files: &CheckFiles, previous: &Schema, previous_files: &CheckFiles) -> (Field, Origin) {
    let get_type = |name: &str| Some(previous.field_with_name(name).ok()?.data_type());
    let unchanged = |origin| (field.clone(), origin);
    let Some(column) = files.columns.iter().find(|column| column.name == *field.name()) else {
        return unchanged(get_type(field.name()).map_or(Origin::Absent, |_| Origin::Column(field.name().clone())));
    };
    // A key can have a column for each side beside its own, which must not be taken for it.
    let is_same =
        |stored: &&DiffColumn| (&stored.field, stored.side, &stored.part) == (&column.field, column.side, &column.part);
    let stored = previous_files.columns.iter().find(is_same);
    let stored = stored.or_else(|| previous_files.find(&column.field, column.side.unwrap_or(Side::Left), &column.part));
    let Some((name, stored_type)) = stored.and_then(|stored| Some((stored.name.clone(), get_type(&stored.name)?)))
    else {
        return unchanged(Origin::Absent);
    };
    match (previous_files.hides(&column.field), files.hides(&column.field)) {
        (false, true) => unchanged(Origin::Masked(name)),
        (true, false) => unchanged(Origin::Absent),
        _ => match common_type(field.data_type(), stored_type) {
            Some(data_type) => (field.clone().with_data_type(data_type), Origin::Column(name)),
            // An amount must stay a number. It was none before, or `lost_amount` names it.
            None if files.amounts.contains(&column.field) && column.part != DiffColumn::RAW => {
                unchanged(Origin::Absent)
            }
            None => (field.clone().with_data_type(DataType::Utf8View), Origin::Column(name)),
        },
    }
}

fn convert(values: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    Ok(match data_type {
        _ if values.data_type() == data_type => values.clone(),
        DataType::Utf8View => Arc::new(spell(values)?),
        _ => cast(values, data_type)?,
    })
}
