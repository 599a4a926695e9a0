//! Applies people's acts to rows of the diff. Only the rows whose ids have any cost more than a look-up.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, StringViewArray, new_null_array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::DataType;
use itertools::Itertools;

use super::{BreakId, Hasher, column, text};
use crate::error::{Error, Result};
use crate::events::{Acts, Item, Standing, State};
use crate::model::{CheckFiles, DiffColumn, Outcome};
use crate::values::{repeated, with_columns};

/// What the review needs to know of a row beyond its values.
#[derive(Clone, Copy)]
pub struct Sighting<'a> {
    pub outcome: Outcome,
    pub first_seen: &'a str,
    /// The period that its rows belong to.
    pub last_seen: &'a str,
}

impl<'a> Sighting<'a> {
    pub fn of_open_item(items: &'a RecordBatch, row: usize) -> Result<Self> {
        let cell = |name| text(items, name).map(|texts| texts.value(row));
        let outcome =
            Outcome::named(cell(column::OUTCOME)?).ok_or_else(|| Error::input("an open item has no outcome"))?;
        Ok(Self { outcome, first_seen: cell(column::FIRST_SEEN)?, last_seen: cell(column::LAST_SEEN)? })
    }
}

#[derive(Clone, Copy)]
pub struct Review<'a> {
    pub check: &'a str,
    pub files: &'a CheckFiles,
    pub acts: &'a Acts,
}

/// What a break says, apart from its key. Events hold these, so how the values are hashed must never change.
pub fn values_hash(files: &CheckFiles, batch: &RecordBatch, row: usize, outcome: Outcome) -> Result<BreakId> {
    let cell = |name: &str| batch.column_by_name(name).filter(|values| values.is_valid(row));
    let counts = |column: &&DiffColumn| match &column.part[..] {
        _ if files.not_compared.contains(&column.field) => false,
        DiffColumn::VALUE | DiffColumn::CURRENCY | DiffColumn::CONTEXT => true,
        // What could not be read has no other value.
        DiffColumn::RAW => outcome == Outcome::Invalid,
        _ => false,
    };
    let columns = files.columns.iter().filter(counts).map(|column| column.name.as_str());
    let mut hasher = Hasher::new(&[outcome.name()]);
    for name in columns.chain([column::DIFFERS]).sorted() {
        if let Some(values) = cell(name) {
            hasher.bytes(Some(name.as_bytes()));
            hasher.value(values, row)?;
        }
    }
    Ok(hasher.finish())
}

impl Review<'_> {
    pub fn item(&self, batch: &RecordBatch, row: usize, seen: Sighting) -> Result<Item> {
        Ok(Item {
            check: self.check.to_owned(),
            break_id: text(batch, column::BREAK_ID)?.value(row).to_owned(),
            period: seen.last_seen.to_owned(),
            values: hex::encode(values_hash(self.files, batch, row, seen.outcome)?.0),
        })
    }

    pub fn of<'b>(&self, breaks: &RecordBatch, seen: impl Fn(usize) -> Result<Sighting<'b>>) -> Result<Standings> {
        let mut standings = Standings { rows: breaks.num_rows(), reviewed: BTreeMap::new() };
        if self.acts.is_empty() {
            return Ok(standings);
        }
        let ids = text(breaks, column::BREAK_ID)?;
        for row in (0..ids.len()).filter(|row| !self.acts.on(ids.value(*row)).is_empty()) {
            let seen = seen(row)?;
            standings.reviewed.insert(row, self.acts.standing(&self.item(breaks, row, seen)?, seen.first_seen));
        }
        Ok(standings)
    }

    pub fn of_open_items(&self, items: &RecordBatch) -> Result<Standings> {
        self.of(items, |row| Sighting::of_open_item(items, row))
    }
}

/// Where each break of a batch stands.
pub struct Standings {
    rows: usize,
    /// By row. The others are open, and nobody has touched them.
    pub reviewed: BTreeMap<usize, Standing>,
}

const COLUMNS: [&str; 4] = [column::STATE, column::ASSIGNEE, column::COMMENT, column::ATTRIBUTION];

/// Rows that are no breaks get the review's columns too, so that all outcomes have one schema.
pub fn unreviewed(rows: &RecordBatch) -> Result<RecordBatch> {
    let nulls = new_null_array(&DataType::Utf8View, rows.num_rows());
    with_columns(rows, COLUMNS.map(|name| (name, nulls.clone())))
}

impl Standings {
    pub fn rows(&self, wanted: impl Fn(&Standing) -> bool) -> BooleanBuffer {
        let untouched = wanted(&Standing::default());
        BooleanBuffer::collect_bool(self.rows, |row| self.reviewed.get(&row).map_or(untouched, &wanted))
    }

    pub fn in_state(&self, state: State) -> BooleanBuffer {
        self.rows(|standing| standing.state == state)
    }

    /// `breaks` with the review's columns, which replace any that they have.
    pub fn added_to(&self, breaks: &RecordBatch) -> Result<RecordBatch> {
        let untouched = Standing::default();
        let texts = |text: fn(&Standing) -> Option<&str>| -> ArrayRef {
            let cells = (0..self.rows).map(|row| text(self.reviewed.get(&row).unwrap_or(&untouched)));
            Arc::new(cells.collect::<StringViewArray>())
        };
        let columns = if self.reviewed.is_empty() {
            let nulls = new_null_array(&DataType::Utf8View, self.rows);
            [repeated(State::Open.name(), self.rows)?, nulls.clone(), nulls.clone(), nulls]
        } else {
            [
                texts(|it| Some(it.state.name())),
                texts(|it| it.assignee.as_deref()),
                texts(|it| it.comment.as_deref()),
                texts(|it| Some(it.attribution?.name())),
            ]
        };
        let others = breaks.schema_ref().fields().iter().positions(|field| !COLUMNS.contains(&field.name().as_str()));
        with_columns(&breaks.project(&others.collect_vec())?, COLUMNS.into_iter().zip(columns))
    }
}
