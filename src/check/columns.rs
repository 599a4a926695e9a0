//! What the diffs of all kinds of check have in common: how columns are named, typed and traced to their files.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, StringViewArray, UInt32Array};
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Int64Type, TimeUnit};
use itertools::Itertools;

use crate::breaks::column;
use crate::error::Result;
use crate::job::Masks;
use crate::model::{CheckFiles, DiffColumn, Side};
use crate::source::file_and_row;

/// Names the columns that come from fields.
pub struct Namer<'a> {
    masks: &'a Masks,
    columns: Vec<DiffColumn>,
    /// In lower case, since many readers ignore it.
    taken: HashSet<String>,
}

impl<'a> Namer<'a> {
    pub fn new(masks: &'a Masks) -> Self {
        Self { masks, columns: Vec::new(), taken: column::reserved() }
    }

    /// Tells whether the diff has such a column: of a masked field it has only what stands for the value.
    pub fn add(&mut self, field: &str, side: Option<Side>, part: &str) -> bool {
        let is_value = [DiffColumn::VALUE, DiffColumn::CONTEXT].contains(&part);
        if self.masks.hides(field) && !is_value {
            return false;
        }
        let mut name = [Some(field), (!is_value).then_some(part), side.map(Side::name)].into_iter().flatten().join("_");
        while !self.taken.insert(name.to_lowercase()) {
            name.push('_');
        }
        self.columns.push(DiffColumn { name, field: field.to_owned(), side, part: part.to_owned() });
        true
    }

    pub fn finish(self) -> CheckFiles {
        let masked = self
            .columns
            .iter()
            .map(|column| column.field.clone())
            .filter(|field| self.masks.hides(field))
            .unique()
            .collect();
        CheckFiles { masked, columns: self.columns, ..CheckFiles::default() }
    }
}

/// The items of a list of names.
pub fn text_item() -> FieldRef {
    Arc::new(Field::new("element", DataType::Utf8View, true))
}

/// Parquet has no times in seconds.
pub fn storable(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(match values.data_type() {
        DataType::Timestamp(TimeUnit::Second, zone) => {
            cast(values, &DataType::Timestamp(TimeUnit::Millisecond, zone.clone()))?
        }
        _ => values.clone(),
    })
}

/// The file and the row of one side.
pub fn lineage_columns(side: Side, lineage: &Int64Array, paths: &StringViewArray) -> Result<[(String, ArrayRef); 2]> {
    let files: UInt32Array = lineage.unary(|lineage| file_and_row(lineage).0 as u32);
    let rows = lineage.unary::<_, Int64Type>(|lineage| file_and_row(lineage).1 as i64);
    Ok([
        (column::of_side(side, column::FILE), take(paths, &files, None)?),
        (column::of_side(side, column::ROW), Arc::new(rows)),
    ])
}
