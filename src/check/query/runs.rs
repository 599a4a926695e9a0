//! What a job's runs hold, as tables: the diffs, the open items and the history.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, RecordBatchOptions, StringViewArray,
    TimestampMicrosecondArray, UInt16Array, new_null_array,
};
use datafusion::arrow::compute::{CastOptions, cast_with_options, filter_record_batch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::catalog::{MemTable, TableProvider};
use futures::{StreamExt, TryStreamExt, stream};
use indexmap::IndexMap;
use itertools::Itertools;

use super::currencies;
use super::names::{self, Names};
use crate::breaks::{Folder, Review, Sighting, StoredRun, column, mask};
use crate::check::Setting;
use crate::error::Result;
use crate::events::{Acts, State};
use crate::job::Masks;
use crate::model::{CheckSummary, Currencies, DiffColumn, Found, Outcome, Side, Summary, find_name};
use crate::stage;
use crate::values::{UTC, common_type, repeated, spell};
use crate::workers::in_turns;

const PERIOD: &str = "period";
const RUN: &str = "run";
const CHECK: &str = "check";
const FOOTERS_AT_ONCE: usize = 16;

/// A table that is none of the job's sources. It can be read any number of times.
pub struct RunTable {
    pub name: String,
    pub(super) provider: Arc<dyn TableProvider>,
    /// Its columns, as the runs spell them.
    pub(super) spellings: Vec<String>,
    pub(super) masked: Vec<String>,
    /// A guess at its size.
    pub(super) bytes: usize,
}

/// The rows of some runs that a table is made of.
pub struct RunRows {
    pub name: String,
    content: Content,
}

enum Content {
    Stored(Vec<Piece>),
    Listed(RecordBatch),
}

/// One folder of one check in one run.
#[derive(Clone)]
struct Piece {
    run: Arc<StoredRun>,
    check: String,
    folder: Folder,
    /// If there are any, the rows are shown as they stand after these.
    acts: Option<Arc<Acts>>,
}

/// One column for all pieces.
#[derive(Clone, Default)]
struct Column {
    /// None while no piece has it.
    data_type: Option<DataType>,
    /// For money, the column with its currency.
    currency: Option<String>,
    is_amount: bool,
    is_masked: bool,
}

fn checks<'a>(run: &'a StoredRun, only: Option<&'a str>) -> impl Iterator<Item = (&'a String, &'a CheckSummary)> {
    run.summary.checks.iter().filter(move |(name, _)| only.is_none_or(|only| only == *name))
}

impl RunRows {
    /// `only` is the one check that is wanted.
    pub fn diffs(name: &str, runs: &[Arc<StoredRun>], only: Option<&str>) -> Self {
        let all = runs.iter().flat_map(|run| checks(run, only).map(move |(check, _)| (run, check)));
        let piece = |((run, check), outcome): ((&Arc<StoredRun>, &String), Outcome)| Piece {
            run: run.clone(),
            check: check.clone(),
            folder: Folder::Diffs(outcome),
            acts: None,
        };
        Self {
            name: name.to_owned(),
            content: Content::Stored(all.cartesian_product(Outcome::ALL).map(piece).collect()),
        }
    }

    /// Without periods nothing is handed on, so there the run's breaks are what is open.
    pub fn open_items(name: &str, run: Option<(&Arc<StoredRun>, Acts)>, only: Option<&str>) -> Self {
        let mut pieces = Vec::new();
        if let Some((run, acts)) = run {
            let acts = Some(Arc::new(acts));
            for (check, summary) in checks(run, only) {
                let breaks = Outcome::breaks().map(Folder::Diffs);
                let folders = if summary.open_items.is_some() { vec![Folder::Open] } else { breaks.collect() };
                let piece = |folder| Piece { run: run.clone(), check: check.clone(), folder, acts: acts.clone() };
                pieces.extend(folders.into_iter().map(piece));
            }
        }
        Self { name: name.to_owned(), content: Content::Stored(pieces) }
    }

    /// A row for each check of each run.
    pub fn history(name: &str, runs: &[Arc<StoredRun>], only: Option<&str>) -> Result<Self> {
        let rows =
            runs.iter().flat_map(|run| checks(run, only).map(move |(name, check)| (run, name, check))).collect_vec();
        let text = |of: &dyn Fn(&Summary, &str, &CheckSummary) -> String| -> ArrayRef {
            Arc::new(StringViewArray::from_iter_values(rows.iter().map(|(run, name, it)| of(&run.summary, name, it))))
        };
        let count = |of: &dyn Fn(&Summary, &CheckSummary) -> Option<u64>| -> ArrayRef {
            Arc::new(rows.iter().map(|(run, _, it)| Some(of(&run.summary, it)? as i64)).collect::<Int64Array>())
        };
        let starts = rows.iter().map(|(run, ..)| run.summary.started_at.as_microsecond());
        let columns = [
            (PERIOD, text(&|run, _, _| run.period.clone())),
            (RUN, text(&|run, _, _| run.run.clone())),
            ("run_status", text(&|run, _, _| run.status.name().to_owned())),
            (CHECK, text(&|_, name, _| name.to_owned())),
            ("kind", text(&|_, _, check| check.kind.clone())),
            ("status", text(&|_, _, check| check.status.name().to_owned())),
            ("breaks", count(&|_, check| Some(check.breaks))),
            ("explained", count(&|_, check| Some(check.reviewed.explained.values().sum()))),
            ("written_off", count(&|_, check| Some(check.reviewed.written_off.values().sum()))),
            ("open_items", count(&|_, check| Some(check.open_items.as_ref()?.closing.count))),
        ];
        let outcomes =
            Outcome::ALL.map(|it| (it.name(), count(&|_, check| Some(*check.outcomes.get(&it).unwrap_or(&0)))));
        let last: [(&str, ArrayRef); 3] = [
            ("started_at", Arc::new(TimestampMicrosecondArray::from_iter_values(starts).with_timezone(UTC))),
            ("duration_ms", count(&|run, _| Some(run.duration_ms))),
            ("pruned", Arc::new(rows.iter().map(|(run, ..)| Some(run.is_pruned())).collect::<BooleanArray>())),
        ];
        let all = columns.into_iter().chain(outcomes).chain(last).map(|(name, values)| (name, values, true));
        Ok(Self { name: name.to_owned(), content: Content::Listed(RecordBatch::try_from_iter_with_nullable(all)?) })
    }

    /// With the columns that a query with these `names` may use.
    pub(super) fn table(&self, setting: &Setting, names: &Names) -> Result<RunTable> {
        let name = self.name.clone();
        let pieces = match &self.content {
            Content::Stored(pieces) => pieces,
            Content::Listed(rows) => {
                let provider = Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows.clone()]])?);
                return Ok(RunTable { name, provider, spellings: Vec::new(), masked: Vec::new(), bytes: 0 });
            }
        };
        let (mut columns, mentioned) = (columns_of(pieces, &setting.job.masks)?, names.mentioned());
        let spellings = columns.keys().cloned().collect_vec();
        let is_among = |name: &str, words: &[String]| find_name(name, words.iter().map(String::as_str)) != Found::None;
        columns.retain(|name, _| mentioned.as_ref().is_none_or(|words| is_among(name, words)));

        let (mut fields, mut masked) = (Vec::new(), Vec::new());
        for (name, column) in &columns {
            let name = names::in_sql(name, spellings.iter().map(String::as_str));
            fields
                .extend(column.currency.iter().map(|_| Field::new(currencies::hidden(&name), DataType::UInt16, true)));
            masked.extend(column.is_masked.then(|| name.clone()));
            fields.push(Field::new(name, column.data_type(), true));
        }
        let (job, schema) = (setting.job, SchemaRef::new(Schema::new(fields)));
        let reader = Arc::new(Reader {
            columns,
            schema: schema.clone(),
            masks: job.masks.clone(),
            known: job.currencies.clone(),
        });
        let (bytes, threads) = (pieces.iter().map(Piece::bytes).sum(), setting.budget.threads);
        let pieces = pieces.iter().filter(|piece| piece.bytes() > 0).cloned().collect_vec();
        let start = move |partition: usize, _| {
            let (own, reader) = (pieces.iter().skip(partition).step_by(threads).cloned().collect_vec(), reader.clone());
            stream::iter(own)
                .map(move |piece| reader.clone().rows(piece).map(stream::iter))
                .try_flatten()
                .err_into()
                .boxed()
        };
        let provider = StreamingTable::try_new(schema.clone(), stage::partitions(&schema, threads, Arc::new(start)))?;
        Ok(RunTable { name, provider: Arc::new(provider), spellings, masked, bytes })
    }
}

impl Piece {
    fn bytes(&self) -> usize {
        let folder = self.folder.path(&self.check);
        self.run
            .manifest
            .outputs
            .iter()
            .filter(|file| file.path.starts_with(&folder))
            .map(|file| file.size as usize)
            .sum()
    }

    fn constant(&self, name: &str) -> Option<&str> {
        match (name, self.folder) {
            (PERIOD, _) => Some(&self.run.summary.period),
            (RUN, _) => Some(&self.run.summary.run),
            (CHECK, _) => Some(&self.check),
            (column::OUTCOME, Folder::Diffs(outcome)) => Some(outcome.name()),
            _ => None,
        }
    }
}

impl Column {
    fn data_type(&self) -> DataType {
        match &self.data_type {
            _ if self.is_masked => DataType::Utf8View,
            Some(stored) => stored.clone(),
            // Null meets any other type, but cannot be summed.
            None if self.is_amount => DataType::Decimal128(1, 0),
            None => DataType::Null,
        }
    }
}

/// Checks have different columns, and a job's may change from run to run. Where types clash, a column is text.
fn columns_of(pieces: &[Piece], masks: &Masks) -> Result<IndexMap<String, Column>> {
    let text = Column { data_type: Some(DataType::Utf8View), ..Column::default() };
    let mut columns: IndexMap<String, Column> =
        [PERIOD, RUN, CHECK, column::OUTCOME, column::BREAK_ID].map(|name| (name.to_owned(), text.clone())).into();
    let is_same = |a: &&Piece, b: &&Piece| Arc::ptr_eq(&a.run, &b.run) && a.check == b.check;
    for files in pieces.iter().dedup_by(is_same).filter_map(|piece| piece.run.manifest.checks.get(&piece.check)) {
        for own in &files.columns {
            let column = columns.entry(own.name.clone()).or_default();
            let is_value = [DiffColumn::VALUE, DiffColumn::CONTEXT, DiffColumn::DELTA].contains(&own.part.as_str());
            let currency =
                files.find(&own.field, own.side.unwrap_or(Side::Left), DiffColumn::CURRENCY).filter(|_| is_value);
            column.is_masked |= files.hides(&own.field) || masks.hides(&own.field);
            column.is_amount |= is_value && files.amounts.contains(&own.field);
            column.currency =
                currency.map(|it| it.name.clone()).or(column.currency.take()).filter(|_| !column.is_masked);
        }
    }
    let filled = pieces.iter().filter(|piece| piece.bytes() > 0).dedup_by(is_same).enumerate().collect();
    let footers = in_turns(filled, FOOTERS_AT_ONCE, Vec::new, |schemas, (place, piece): (usize, &Piece)| {
        schemas.extend(piece.run.schema(&piece.check, piece.folder)?.map(|schema| (place, schema)));
        Ok(())
    })?;
    for (_, schema) in footers.into_iter().flatten().sorted_by_key(|(place, _)| *place) {
        for (name, own) in schema.fields().iter().map(|field| (field.name(), field.data_type())) {
            let column = columns.entry(name.clone()).or_default();
            let common = column.data_type.as_ref().map_or(Some(own.clone()), |other| common_type(other, own));
            column.data_type = Some(common.unwrap_or(DataType::Utf8View));
        }
    }
    // Runs in which all matched have no file to learn these from.
    let of_sides =
        itertools::iproduct!(Side::BOTH, [column::FILE, column::ROW]).map(|(side, it)| column::of_side(side, it));
    let always =
        [column::DIFFERS, column::REASON, column::STATE, column::ASSIGNEE, column::COMMENT, column::ATTRIBUTION];
    let of_items = [column::FIRST_SEEN, column::LAST_SEEN, column::AGE_DAYS, column::OVERDUE];
    let of_items = of_items.into_iter().filter(|_| pieces.iter().any(|piece| piece.acts.is_some()));
    for name in always.into_iter().chain(of_items).map(str::to_owned).chain(of_sides) {
        columns.entry(name).or_default();
    }
    Ok(columns)
}

struct Reader {
    columns: IndexMap<String, Column>,
    schema: SchemaRef,
    masks: Masks,
    known: Arc<Currencies>,
}

impl Reader {
    fn rows(self: Arc<Self>, piece: Piece) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send> {
        let parts: Vec<_> = piece.run.parts(&piece.check, piece.folder).collect::<Result<_>>()?;
        let currencies = self.columns.values().filter_map(|column| column.currency.as_ref());
        // Whether an act still holds depends on all of a break's values.
        let wanted = piece.acts.is_none().then(|| self.columns.keys().chain(currencies).cloned().collect_vec());
        let batches = parts.into_iter().flat_map(move |part| {
            let wanted = wanted.clone();
            part.batches(move |name| wanted.as_ref().is_none_or(|wanted| wanted.iter().any(|own| own == name)))
        });
        Ok(batches.map(move |rows| self.conform(&piece, rows?)))
    }

    fn conform(&self, piece: &Piece, mut rows: RecordBatch) -> Result<RecordBatch> {
        let mut shown = rows.clone();
        if let Some(files) = piece.run.manifest.checks.get(&piece.check) {
            if let Some(acts) = &piece.acts {
                let (review, period) = (Review { check: &piece.check, files, acts }, &piece.run.summary.period);
                let standings = review.of(&rows, |row| match piece.folder {
                    Folder::Diffs(outcome) => Ok(Sighting { outcome, first_seen: period, last_seen: period }),
                    _ => Sighting::of_open_item(&rows, row),
                })?;
                rows = filter_record_batch(
                    &standings.added_to(&rows)?,
                    &(!&standings.in_state(State::WrittenOff)).into(),
                )?;
            }
            shown = mask::masked_since(rows.clone(), files, |field| self.masks.hides(field))?;
        }
        let (count, mut arrays) = (rows.num_rows(), Vec::<ArrayRef>::new());
        for (name, column) in &self.columns {
            arrays.extend(column.currency.as_ref().map(|name| match rows.column_by_name(name) {
                Some(codes) if let Some(codes) = codes.as_string_view_opt() => {
                    let currencies = UInt16Array::new(self.known.of_codes(codes.iter()).into(), codes.nulls().cloned());
                    Arc::new(currencies) as ArrayRef
                }
                _ => new_null_array(&DataType::UInt16, count),
            }));
            // Stars tell a value from a null, which `shown` no longer does.
            let stored = if column.is_masked { &rows } else { &shown };
            arrays.push(match (piece.constant(name), stored.column_by_name(name), column.data_type()) {
                (Some(text), ..) => repeated(text, count)?,
                (None, None, data_type) => new_null_array(&data_type, count),
                (None, Some(values), _) if column.is_masked => mask::starred(values)?,
                (None, Some(values), DataType::Utf8View) => Arc::new(spell(values)?),
                (None, Some(values), data_type) => {
                    cast_with_options(values, &data_type, &CastOptions { safe: false, ..CastOptions::default() })?
                }
            });
        }
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?)
    }
}
