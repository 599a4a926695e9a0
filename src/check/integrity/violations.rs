//! Lays the rows that an integrity check reports out as its diff, and enters them in the register.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, StringViewArray, new_null_array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Int64Type, SchemaRef, UInt16Type};
use serde::{Deserialize, Serialize};

use crate::breaks::{BreakId, BreakTally, Hasher, Register, column, mask};
use crate::check::Setting;
use crate::check::columns::{Namer, lineage_columns, storable};
use crate::check::input::Input;
use crate::check::judged::Judged;
use crate::check::later_rows::{RESOLVED_TAG, mark_resolved};
use crate::check::shape::Shape;
use crate::error::{Error, Result};
use crate::job::{Check, Job};
use crate::join::JoinExec;
use crate::model::{Cause, CheckFiles, DiffColumn, Outcome, Side};
use crate::pool::{Merge, Pooled, add_counts};
use crate::stage::Spool;
use crate::workers::{drain, lock, task_context};

/// The rows that a check's violations are.
pub struct Subject {
    pub shape: Arc<Shape>,
    /// Fields.
    pub key: Vec<usize>,
    /// The columns that a violation's id is made from.
    pub key_columns: Vec<usize>,
    pub paths: Vec<String>,
}

impl Subject {
    pub fn of(input: &Input) -> Self {
        Self {
            shape: input.shape.clone(),
            key: input.key.clone(),
            key_columns: input.key_columns(),
            paths: input.paths(),
        }
    }

    /// The diff's columns that come from fields, the key first, and the column of the shape for each.
    pub fn columns(&self, job: &Job) -> (CheckFiles, Vec<usize>) {
        let (mut namer, mut sources) = (Namer::new(&job.masks), Vec::new());
        let others = (0..self.shape.fields.len()).filter(|field| !self.key.contains(field));
        for (index, field) in self.key.iter().copied().chain(others).map(|index| (index, &self.shape.fields[index])) {
            let value = if self.key.contains(&index) { DiffColumn::VALUE } else { DiffColumn::CONTEXT };
            let parts =
                [(value, field.value)].into_iter().chain(field.currency.map(|column| (DiffColumn::CURRENCY, column)));
            for (part, column) in parts.chain(field.extras.iter().map(|(part, column)| (&part[..], *column))) {
                sources.extend(namer.add(&field.name, None, part).then_some(column));
            }
        }
        (namer.finish(), sources)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    pub outcomes: BTreeMap<Outcome, u64>,
    pub breaks: BreakTally,
    /// The keys of which the join had nothing to report.
    settled: u64,
}

impl Merge for Tally {
    fn merge(&mut self, other: Self) -> Result<()> {
        add_counts(&mut self.outcomes, other.outcomes);
        self.settled += other.settled;
        self.breaks.merge(other.breaks)
    }
}

pub trait Watcher: Sync {
    fn see(&self, outcome: Outcome, arrays: &[ArrayRef]) -> Result<()>;

    fn seen(&self) -> &dyn Pooled;
}

/// Converts a subject's rows to the columns of the diff.
pub struct DiffRenderer<'a> {
    job: &'a Job,
    subject: &'a Subject,
    pub files: CheckFiles,
    /// For each of `files.columns`, its column in the subject's shape.
    columns: Vec<usize>,
    paths: StringViewArray,
    codes: StringViewArray,
}

impl<'a> DiffRenderer<'a> {
    pub fn new(job: &'a Job, subject: &'a Subject) -> Self {
        let ((files, columns), known) = (subject.columns(job), &job.currencies);
        let codes = StringViewArray::from_iter_values(known.all().map(|currency| known.code(currency)));
        Self { job, subject, files, columns, paths: StringViewArray::from_iter_values(&subject.paths), codes }
    }

    pub fn get_schema(&self) -> Result<SchemaRef> {
        let no_rows = RecordBatch::new_empty(self.subject.shape.schema.clone());
        Ok(self.render(no_rows.columns(), &[], Outcome::Violation)?.schema())
    }

    fn render(&self, arrays: &[ArrayRef], ids: &[BreakId], outcome: Outcome) -> Result<RecordBatch> {
        let (shape, rows) = (&self.subject.shape, ids.len());
        let mut columns: Vec<(String, ArrayRef)> =
            vec![(column::BREAK_ID.to_owned(), Arc::new(BreakId::column(ids.iter().copied().map(Some))))];
        for (column, values) in self.files.columns.iter().zip(self.columns.iter().map(|column| &arrays[*column])) {
            let mut shown = match (self.files.hides(&column.field), &column.part[..]) {
                (true, DiffColumn::VALUE) => mask::starred(values)?,
                (true, _) => mask::sealed(values, &column.field, Some(ids), &self.job.masks.secret)?,
                (false, DiffColumn::CURRENCY) => take(&self.codes, values, None)?,
                (false, _) => storable(values)?,
            };
            if let Some(field) = shape.fields.iter().find(|it| it.name == column.field && self.files.hides(&it.name)) {
                let parts = field.beside_value(arrays, &self.codes, outcome == Outcome::Invalid)?;
                shown = mask::sealed_with(shown, &parts, &field.name, ids, &self.job.masks.secret)?;
            }
            columns.push((column.name.clone(), shown));
        }
        let no_fields = DataType::List(crate::check::columns::text_item());
        columns.extend([
            (column::DIFFERS.to_owned(), new_null_array(&no_fields, rows)),
            (column::REASON.to_owned(), arrays[shape.problem].clone()),
        ]);
        columns.extend(lineage_columns(Side::Left, arrays[shape.lineage].as_primitive::<Int64Type>(), &self.paths)?);
        Ok(RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, values)| (name, values, true)))?)
    }
}

pub struct Violations<'a> {
    renderer: &'a DiffRenderer<'a>,
    register: &'a Register<'a>,
    hasher: Hasher,
    defers: bool,
    /// With `defers`, the violations in the subject's shape, until they have been set against the open items.
    pub deferred: Spool,
    pub tally: Mutex<Tally>,
    causes: Mutex<Vec<Cause>>,
}

impl<'a> Violations<'a> {
    pub fn new(
        setting: &Setting<'a>,
        check: &Check,
        renderer: &'a DiffRenderer<'a>,
        register: &'a Register<'a>,
        defers: bool,
    ) -> Self {
        let Subject { key, shape, .. } = renderer.subject;
        let hasher = setting.break_hasher(check, key.iter().any(|field| shape.masks.hides(&shape.fields[*field].name)));
        let (deferred, tally, causes) = Default::default();
        Self { renderer, register, hasher, defers, deferred, tally, causes }
    }

    /// Runs a join whose left side has the subject's shape.
    pub fn take(&self, join: &JoinExec, watcher: Option<&dyn Watcher>) -> Result<()> {
        self.run_join(join, watcher, self.defers)
    }

    /// Runs a join of the deferred violations, on the left, with open items.
    pub fn take_deferred(&self, join: &JoinExec) -> Result<()> {
        self.run_join(join, None, false)
    }

    fn run_join(&self, join: &JoinExec, watcher: Option<&dyn Watcher>, defers: bool) -> Result<()> {
        let shape = &*self.renderer.subject.shape;
        let enter = |tally: &mut Tally, joined: RecordBatch| {
            for rows in Judged::split(&joined, crate::model::Sides::new(shape, shape))? {
                if rows.tag == RESOLVED_TAG {
                    self.register.get_previous_items().inspect(|items| mark_resolved(items, rows.side(Side::Right)));
                    continue;
                }
                let outcome =
                    *Outcome::ALL.get(usize::from(rows.tag)).ok_or_else(|| Error::internal("a row has no outcome"))?;
                if defers && outcome == Outcome::Violation {
                    self.deferred.push(&RecordBatch::try_new(shape.schema.clone(), rows.side(Side::Left).to_vec())?)?;
                    continue;
                }
                let ids = self.ids(&rows)?;
                *tally.outcomes.entry(outcome).or_default() += rows.len() as u64;
                let diff = self.renderer.render(rows.side(Side::Left), &ids, outcome)?;
                self.register.enter(&diff, &ids, outcome, None, &mut tally.breaks)?;
                watcher.map_or(Ok(()), |watcher| watcher.see(outcome, rows.side(Side::Left)))?;
            }
            Ok(())
        };
        let tallies = drain(join, &task_context(), Tally::default, enter)?;
        let mut all = lock(&self.tally);
        all.settled += join.settled().pairs;
        tallies.into_iter().try_for_each(|tally| all.merge(tally))
    }

    /// How many keys were judged, by a rule that either settles a key or reports it.
    pub fn keys(&self) -> u64 {
        let tally = lock(&self.tally);
        tally.settled + tally.outcomes.values().sum::<u64>()
    }

    pub fn explain(&self, causes: Vec<Cause>) {
        *lock(&self.causes) = causes;
    }

    pub fn finish(self) -> (Tally, Vec<Cause>) {
        (std::mem::take(&mut *lock(&self.tally)), std::mem::take(&mut *lock(&self.causes)))
    }

    fn ids(&self, rows: &Judged) -> Result<Vec<BreakId>> {
        let DiffRenderer { subject, codes, .. } = self.renderer;
        let (arrays, shape, mut hasher) = (rows.side(Side::Left), &subject.shape, self.hasher.clone());
        let is_currency = |column: &usize| shape.fields.iter().any(|field| field.currency == Some(*column));
        let key = subject.key_columns.iter().map(|column| match is_currency(column) {
            true => take(codes, arrays[*column].as_primitive::<UInt16Type>(), None),
            false => Ok(arrays[*column].clone()),
        });
        let key: Vec<ArrayRef> = key.collect::<Result<_, _>>()?;
        let id = |(row, loose): (usize, Option<&[u8]>)| {
            key.iter().try_for_each(|values| hasher.value(values, row))?;
            hasher.bytes(loose);
            hasher.bytes(Some(&rows.ordinals().value(row).to_le_bytes()));
            Ok(hasher.finish())
        };
        arrays[shape.loose].as_binary_view().iter().enumerate().map(id).collect()
    }
}
