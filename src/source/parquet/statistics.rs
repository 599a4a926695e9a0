//! The row group statistics that a `where` may rely on.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, ScalarValue};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::Type;

use super::ParquetTable;
use crate::model::find_name;

impl ParquetTable {
    fn statistics(&self, column: &Column) -> Option<StatisticsConverter<'_>> {
        let names = self.schema.fields().iter().map(|field| field.name().as_str());
        let field = self.schema.field(find_name(column.name(), names).one()?);
        let descriptor = self.metadata.file_metadata().schema_descr();
        let converter = StatisticsConverter::try_new(field.name(), &self.schema, descriptor).ok()?;
        let leaf = converter.parquet_column_index()?;
        // Bounds leave NaN out, INT96 has no order, and old writers ordered bytes and unsigned numbers as signed.
        let signed = matches!(descriptor.column(leaf).physical_type(), Type::INT32 | Type::INT64)
            && !field.data_type().is_unsigned_integer();
        let sound = |group: &parquet::file::metadata::RowGroupMetaData| {
            signed || group.column(leaf).statistics().is_none_or(|statistics| !statistics.is_min_max_deprecated())
        };
        let ordered = !field.data_type().is_floating() && descriptor.column(leaf).physical_type() != Type::INT96;
        let usable = ordered && self.metadata.row_groups().iter().all(sound);
        usable.then(|| converter.with_missing_null_counts_as_zero(false))
    }
}

impl PruningStatistics for ParquetTable {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.statistics(column)?.row_group_mins(self.metadata.row_groups()).ok()
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.statistics(column)?.row_group_maxes(self.metadata.row_groups()).ok()
    }

    fn num_containers(&self) -> usize {
        self.metadata.num_row_groups()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::new(self.statistics(column)?.row_group_null_counts(self.metadata.row_groups()).ok()?))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        let rows = self.metadata.row_groups().iter().map(|group| group.num_rows() as u64);
        Some(Arc::new(UInt64Array::from_iter_values(rows)))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
