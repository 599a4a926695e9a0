//! One set of columns for all of a source's files, in types that lose nothing from any of them.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, new_null_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::ScalarValue;

use super::File;
use super::nested::cast_by_name;
use crate::error::{Error, Result};
use crate::model::{Found, find_name};
use crate::store::DeltaSnapshot;
use crate::table::DECIMAL_MARK;
use crate::text::DecimalMark;
use crate::values::{UTC, common_type, spell};

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub data_type: DataType,
    /// Text that stands for whatever the job or the other side says, as in a CSV file or a folder's name.
    pub untyped: bool,
    /// Text that spells nested values.
    pub nested: bool,
    /// The decimal mark that the file format fixes.
    pub mark: Option<DecimalMark>,
    /// Some file lacks the column, so using it is this error.
    pub lacking: Option<Error>,
    /// The files' types have nothing in common but text, so using it without `type` is this error.
    pub mixed: Option<Error>,
    pub role: Role,
}

/// What a column is for. Only a derived source has any but plain fields.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    Field {
        /// The column with the currency, for money.
        currency: Option<String>,
        /// It is shown beside a break, and never compared.
        is_aside: bool,
    },
    Currency,
    /// Why the row is invalid.
    Problem,
}

/// Where one file has a column.
#[derive(Clone, Debug)]
pub enum Origin {
    Stored(usize),
    /// A Hive folder's value, or null.
    Constant(ScalarValue),
}

/// Arrow sees only UTC, since its zone data is frozen.
pub fn plain_type(stored: &DataType) -> DataType {
    match stored {
        DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, Some(UTC.into())),
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        DataType::Date64 => DataType::Date32,
        DataType::Float16 => DataType::Float32,
        other => other.clone(),
    }
}

/// Brings a file's values to the type of their column.
pub fn conform(values: &ArrayRef, column: &Column) -> Result<ArrayRef> {
    if *values.data_type() == column.data_type {
        Ok(values.clone())
    } else if *values.data_type() == DataType::Null {
        Ok(new_null_array(&column.data_type, values.len()))
    } else if column.mixed.is_some() || column.nested {
        Ok(Arc::new(spell(values)?))
    } else if (values.data_type(), &column.data_type) == (&DataType::Float32, &DataType::Float64) {
        // By its spelling, or 19.99 would become 19.9899997711182.
        Ok(cast(&spell(values)?, &column.data_type)?)
    } else {
        cast_by_name(values, &column.data_type).map_err(|error| {
            Error::input(format!("column `{}` cannot be read as {}: {error}", column.name, column.data_type))
        })
    }
}

impl Column {
    pub(super) fn new(field: &Field, untyped: bool) -> Self {
        let mark = field.metadata().get(DECIMAL_MARK).map(|mark| match mark.as_str() {
            "," => DecimalMark::Comma,
            _ => DecimalMark::Point,
        });
        let data_type = plain_type(field.data_type());
        Self {
            name: field.name().clone(),
            data_type,
            untyped,
            nested: false,
            mark,
            lacking: None,
            mixed: None,
            role: Role::Field { currency: None, is_aside: false },
        }
    }

    /// Takes in the same column of a further file.
    fn widen(&mut self, other: Column, files: [&File; 2]) {
        self.untyped |= other.untyped;
        self.mark = self.mark.filter(|mark| other.mark == Some(*mark));
        if let Some(common) = common_type(&self.data_type, &other.data_type).filter(|_| !self.nested) {
            self.data_type = common;
            return;
        }
        self.nested = (self.nested || self.data_type.is_nested()) && other.data_type.is_nested();
        if !self.nested && self.mixed.is_none() {
            let [first, second] = files.map(|file| &file.listed.object.location);
            let types = format!("{} in {first} and {} in {second}", self.data_type, other.data_type);
            let error = Error::input(format!("column `{}` is {types}", self.name));
            self.mixed = Some(error.help("give its field a `type`, so that every file is read as that"));
            self.mark = Some(DecimalMark::Point);
        }
        self.data_type = DataType::Utf8View;
    }
}

/// The columns of files that nothing but their names ties together. Sets each file's `origins`.
pub fn of_files(files: &mut [File]) -> Vec<Column> {
    // Empty shards have their say only when there is nothing else: their types are often made up.
    let has_rows = files.iter().any(|file| !file.is_empty);
    let mut columns: Vec<(Column, usize)> = Vec::new();
    let mut all_origins = Vec::new();
    for (number, file) in files.iter().enumerate().filter(|(_, file)| !file.is_empty || !has_rows) {
        let schema = file.table.schema();
        let stored = schema.fields().iter().enumerate();
        let mut own: Vec<_> =
            stored.map(|(index, field)| (Column::new(field, file.is_text), Origin::Stored(index))).collect();
        for (name, value) in &file.listed.object.partitions {
            if find_name(name, own.iter().map(|(column, _)| column.name.as_str())) == Found::None {
                let column = Column::new(&Field::new(name, DataType::Utf8View, true), true);
                own.push((column, Origin::Constant(ScalarValue::Utf8View(value.clone()))));
            }
        }
        let own_names: Vec<String> = own.iter().map(|(column, _)| column.name.clone()).collect();
        let (known, mut origins) = (columns.len(), vec![None; columns.len()]);
        for (place, (column, origin)) in own.into_iter().enumerate() {
            let names = columns[..known].iter().map(|(column, _)| column.name.as_str());
            // The match must hold both ways, or `Fee` and `FEE` in one file would both take `fee`.
            let mutual = |index: &usize| {
                find_name(&columns[*index].0.name, own_names.iter().map(String::as_str)) == Found::One(place)
            };
            let same_place = (names.clone().nth(place) == Some(&column.name)).then_some(place);
            match same_place.or_else(|| find_name(&column.name, names).one().filter(mutual)) {
                Some(index) => {
                    origins[index] = Some(origin);
                    let (known, first) = &mut columns[index];
                    known.widen(column, [&files[*first], file]);
                }
                None => {
                    columns.push((column, number));
                    origins.push(Some(origin));
                }
            }
        }
        all_origins.push((number, origins));
    }
    for (number, mut origins) in all_origins {
        origins.resize(columns.len(), None);
        for ((column, first), _) in columns.iter_mut().zip(&origins).filter(|(_, origin)| origin.is_none()) {
            let [lacks, has] = [number, *first].map(|file| &files[file].listed.object.location);
            let lacking = || {
                Error::input(format!("{lacks} has no column `{}`, which {has} has", column.name))
                    .help("export it again, keep it out of `path`, or name only the shared columns in `columns`")
            };
            column.lacking = column.lacking.take().or_else(|| has_rows.then(lacking));
        }
        files[number].origins =
            origins.into_iter().map(|origin| origin.unwrap_or(Origin::Constant(ScalarValue::Null))).collect();
    }
    columns.into_iter().map(|(column, _)| column).collect()
}

/// The columns that a Delta table's log states. A file from before a column was added holds nulls in it.
pub fn of_delta(table: &DeltaSnapshot, files: &mut [File]) -> Vec<Column> {
    for file in files.iter_mut() {
        let schema = file.table.schema();
        let origin = |column: &crate::store::DeltaColumn| {
            let folder =
                file.listed.object.partitions.iter().find(|(name, _)| column.partition && *name == column.name);
            let stored = find_name(&column.physical, schema.fields().iter().map(|field| field.name().as_str())).one();
            match (folder, stored) {
                (Some((_, value)), _) => Origin::Constant(ScalarValue::Utf8View(value.clone())),
                (None, Some(index)) => Origin::Stored(index),
                (None, None) => Origin::Constant(ScalarValue::Null),
            }
        };
        file.origins = table.columns.iter().map(origin).collect();
    }
    table.schema.fields().iter().map(|field| Column::new(field, false)).collect()
}
