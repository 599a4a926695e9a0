//! The columns in which a source's fields travel through a check.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StringViewArray};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, i256};

use crate::error::{Error, Result};
use crate::job::{At, MASKED, Masks};
use crate::join::{Cell, Layout};
use crate::model::{DiffColumn, Found, Side, Sides, find_name, shortened};
use crate::normalise::sql::Operand;
use crate::normalise::{self, Kind};
use crate::values::{spell_into, sum_type};

/// A field's types, before it has columns.
#[derive(Clone, Debug)]
pub struct FieldTypes {
    pub name: String,
    pub kind: Kind,
    pub value: DataType,
    pub has_fold: bool,
    pub is_aside: bool,
    pub extras: Vec<(String, DataType)>,
}

impl FieldTypes {
    pub fn unknown(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            kind: Kind::Unknown,
            value: DataType::Utf8View,
            has_fold: false,
            is_aside: false,
            extras: Vec::new(),
        }
    }

    pub fn of(field: &normalise::Field) -> Result<Self> {
        let values = field.shape()?;
        Ok(Self {
            name: field.name.value.clone(),
            kind: field.kind,
            value: values.array.data_type().clone(),
            has_fold: values.fold.is_some(),
            is_aside: field.is_aside,
            extras: values.extras.iter().map(|(part, array)| (part.to_string(), array.data_type().clone())).collect(),
        })
    }

    /// Makes room for a sum in the field's own column.
    pub fn widen_for_sums(&mut self) {
        if let Some(wider) = sum_type(&self.value) {
            self.value = wider;
        }
    }
}

/// Where the parts of one field are; see [`normalise::Values`].
#[derive(Clone, Debug)]
pub struct Columns {
    pub name: String,
    pub kind: Kind,
    pub is_aside: bool,
    pub value: usize,
    pub currency: Option<usize>,
    pub fold: Option<usize>,
    pub extras: Vec<(String, usize)>,
}

impl Columns {
    /// The columns that say what the value is, in the order that sorts it.
    pub fn identity(&self) -> impl Iterator<Item = usize> + use<> {
        self.currency.into_iter().chain([self.value])
    }

    /// A sum of the field's values, as a cell of its column.
    pub fn sum_cell<'a>(&self, layout: &Layout, sum: i256, room: &'a mut [u8; 32]) -> Result<Cell<'a>> {
        if layout.holds(self.value, sum) { Ok(Cell::of_number(sum, room)) } else { Err(self.sum_too_large()) }
    }

    pub fn sum_too_large(&self) -> Error {
        Error::job(format!("a sum of `{}` is too large for its type", self.name))
    }

    /// What a break depends on beside the value: the currency, spelled by `codes`, and in an invalid row the cell.
    pub fn beside_value(
        &self,
        arrays: &[ArrayRef],
        codes: &StringViewArray,
        is_invalid: bool,
    ) -> Result<Vec<ArrayRef>> {
        let currency = self.currency.map(|column| take(codes, &arrays[column], None)).transpose()?;
        let raw = self.extras.iter().filter(|(part, _)| is_invalid && part == DiffColumn::RAW);
        Ok(currency.into_iter().chain(raw.map(|(_, column)| arrays[*column].clone())).collect())
    }
}

/// The columns of rows that may still pair after the first pass.
#[derive(Clone, Copy, Debug)]
pub struct Late {
    /// Null for a row of this period; else [`BEFORE`], [`AFTER`] or the period in which it was left open.
    pub elsewhere: usize,
    /// [`NEAR_START`] and [`NEAR_END`], for a row within the cut-off margin.
    pub edges: usize,
    /// The row's `break_id`.
    pub id: usize,
    /// How the row is named among another's candidates.
    pub label: usize,
    /// Labels, a line each.
    pub candidates: usize,
    /// The [`Outcome`](crate::model::Outcome) of a duplicate, or of one side of a mismatch. Null for an unpaired row.
    pub outcome: usize,
    /// For a row of an open item, that item's index.
    pub item: usize,
}

pub const BEFORE: &str = "<";
pub const AFTER: &str = ">";
pub const NEAR_START: i64 = 1;
pub const NEAR_END: i64 = 2;

#[derive(Clone, Debug)]
pub struct Shape {
    pub source: String,
    pub schema: SchemaRef,
    pub fields: Vec<Columns>,
    /// Why the row is invalid.
    pub problem: usize,
    /// For a row with no usable key, a hash of its side and values. It is part of the join's key.
    pub loose: usize,
    /// Null in a join's output where this side has no row.
    pub lineage: usize,
    /// For a row that stands for a group, what `matching::group` says of it.
    pub group: Option<usize>,
    pub late: Option<Late>,
    /// Columns that a check adds for its own use.
    pub marks: Vec<usize>,
    /// The fields whose values no reason may quote.
    pub masks: Masks,
}

impl Shape {
    pub fn new(source: &str, masks: &Masks, types: &[FieldTypes], is_grouped: bool, is_late: bool) -> Self {
        let mut all = Vec::new();
        let mut add = |data_type: &DataType| {
            all.push(Field::new(all.len().to_string(), data_type.clone(), true));
            all.len() - 1
        };
        let columns = |field: &FieldTypes| Columns {
            name: field.name.clone(),
            kind: field.kind,
            is_aside: field.is_aside,
            value: add(&field.value),
            currency: (field.kind == Kind::Money).then(|| add(&DataType::UInt16)),
            fold: field.has_fold.then(|| add(&DataType::Int16)),
            extras: field.extras.iter().map(|(part, data_type)| (part.clone(), add(data_type))).collect(),
        };
        let fields = types.iter().map(columns).collect();
        let (text, bytes) = (&DataType::Utf8View, &DataType::BinaryView);
        let (problem, loose, lineage) = (add(text), add(bytes), add(&DataType::Int64));
        let group = is_grouped.then(|| add(bytes));
        let late = is_late.then(|| Late {
            elsewhere: add(text),
            edges: add(&DataType::Int8),
            id: add(bytes),
            label: add(text),
            candidates: add(text),
            outcome: add(&DataType::Int8),
            item: add(&DataType::Int64),
        });
        Self {
            source: source.to_owned(),
            schema: Arc::new(Schema::new(all)),
            fields,
            problem,
            loose,
            lineage,
            group,
            late,
            marks: Vec::new(),
            masks: masks.clone(),
        }
    }

    pub fn with_marks(mut self, types: &[DataType]) -> Self {
        let mut all = self.schema.fields().to_vec();
        for data_type in types {
            self.marks.push(all.len());
            all.push(Field::new(all.len().to_string(), data_type.clone(), true).into());
        }
        Self { schema: Arc::new(Schema::new(all)), ..self }
    }

    /// The field as SQL over fields sees it.
    pub fn operand(&self, field: &Columns, untyped: bool) -> Operand {
        let data_type = self.data_type(field.value).clone();
        Operand { name: field.name.clone(), data_type, place: field.value, untyped, mark: None }
    }

    fn spell_at(&self, field: &Columns, values: &ArrayRef, row: usize) -> Result<String> {
        let mut text = String::new();
        match values.is_valid(row) {
            _ if self.masks.hides(&field.name) => text.push_str(MASKED),
            true => spell_into(values, row, &mut text)?,
            false => text.push_str("null"),
        }
        Ok(shortened(&text, 80))
    }

    /// A field's value in a packed row, for a sentence.
    pub fn spell(&self, layout: &Layout, field: &Columns, cell: Cell) -> Result<String> {
        self.spell_at(field, &layout.unpack(field.value, cell)?, 0)
    }

    /// Some fields of one row, for a sentence.
    pub fn spell_key(&self, arrays: &[ArrayRef], fields: &[Columns], row: usize) -> Result<String> {
        let parts = fields.iter().map(|field| self.spell_at(field, &arrays[field.value], row));
        Ok(parts.collect::<Result<Vec<_>>>()?.join(", "))
    }

    pub fn data_type(&self, column: usize) -> &DataType {
        self.schema.field(column).data_type()
    }

    pub fn field(&self, name: &At<String>) -> Result<usize> {
        find_field(name, self.fields.iter().map(|field| field.name.as_str()), &self.source)
    }
}

/// The field of `source` that the job means by `name`.
pub fn find_field<'a>(name: &At<String>, names: impl Iterator<Item = &'a str> + Clone, source: &str) -> Result<usize> {
    match find_name(name, names.clone()) {
        Found::One(index) => Ok(index),
        Found::None => Err(Error::job(format!("`{source}` has no field `{}`", **name)).suggest(name, names)),
        Found::Several(_) => Err(Error::job(format!("`{source}` has several fields like `{}`", **name))
            .help("spell it exactly as one of them")),
    }
    .map_err(|error| error.at(&name.place))
}

/// The kind that two fields are compared as.
pub fn common_kind(name: &str, kinds: Sides<Kind>, sources: Sides<&str>) -> Result<Kind> {
    use Kind::*;
    let cure = match (kinds.left, kinds.right) {
        (Time { zoned: Some(a) }, Time { zoned: Some(b) }) if a != b => "give the local time its zone with `timezone`",
        (Time { zoned: a }, Time { zoned: b }) => return Ok(Time { zoned: a.or(b) }),
        (a, b) if a == b => return Ok(a),
        (Integer | Decimal, Integer | Decimal) => return Ok(Decimal),
        (Float { .. }, Float { .. }) => return Ok(Float { single: false }),
        (Text | Bytes | Nested | Unknown, Unknown)
        | (Unknown, Text | Bytes | Nested)
        | (Text | Bytes, Text | Bytes) => return Ok(Text),
        (Money, _) | (_, Money) => "give the other side's field a `currency` too",
        (Date, Time { .. }) | (Time { .. }, Date) => "say `type: date` on the time, or `type: timestamp` on the date",
        _ => "say how one side is to be read, with `type`",
    };
    let [left, right] = Side::BOTH.map(|side| format!("{} in `{}`", kinds[side], sources[side]));
    Err(Error::job(format!("`{name}` is {left} but {right}")).help(cure))
}
