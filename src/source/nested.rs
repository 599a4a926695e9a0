//! Brings a file's nested values to their column's type by member name. A cast would match members by position.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::arrow::error::ArrowError;

use crate::model::find_name;

/// Under column mapping, the name that a Delta table's files give a member.
const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";

/// A member that `values` lacks is null, since it was added after the file was written.
pub fn cast_by_name(values: &ArrayRef, target: &DataType) -> Result<ArrayRef, ArrowError> {
    Ok(match (values.data_type(), target) {
        (DataType::Struct(stored), DataType::Struct(members)) => {
            let values = values.as_struct();
            let cast_member = |member: &FieldRef| {
                let name = member.metadata().get(PHYSICAL_NAME).unwrap_or(member.name());
                match find_name(name, stored.iter().map(|field| field.name().as_str())).one() {
                    Some(index) => cast_by_name(values.column(index), member.data_type()),
                    None => Ok(new_null_array(member.data_type(), values.len())),
                }
            };
            let columns = members.iter().map(cast_member).collect::<Result<_, _>>()?;
            Arc::new(StructArray::try_new(members.clone(), columns, values.nulls().cloned())?)
        }
        (DataType::List(_), DataType::List(item)) => {
            let (_, offsets, items, nulls) = values.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(item.clone(), offsets, cast_by_name(&items, item.data_type())?, nulls)?)
        }
        (DataType::Map(..), DataType::Map(entry, is_sorted)) if let DataType::Struct(parts) = entry.data_type() => {
            let (_, offsets, entries, nulls, _) = values.as_map().clone().into_parts();
            let columns = entries.columns().iter().zip(parts).map(|(own, part)| cast_by_name(own, part.data_type()));
            let entries = StructArray::try_new(parts.clone(), columns.collect::<Result<_, _>>()?, None)?;
            Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, *is_sorted)?)
        }
        _ => cast_with_options(values, target, &CastOptions { safe: false, ..CastOptions::default() })?,
    })
}
