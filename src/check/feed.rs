//! Brings one source's rows to a check: `where`, fields, `latest` and `period_by`, with every dropped row counted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, RecordBatch, StringViewArray, UInt16Array, new_null_array,
};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::UInt16Type;
use futures::StreamExt;
use itertools::Itertools;
use jiff::SignedDuration;

use super::key_sample::KeySample;
use super::latest::Latest;
use super::scope::{ByPeriod, Part, Scope};
use super::shape::Shape;
use super::{Reading, Setting};
use crate::breaks::{Hasher, mask};
use crate::error::{Error, Mistakes, Result};
use crate::job::{At, Source};
use crate::model::{Currencies, RowCounts, Side};
use crate::normalise::{Findings, Normaliser, sql};
use crate::pool::{Outbox, Pooled, pack, unpack};
use crate::source::{Progress, Scan, Scanned, Share};
use crate::stage::{self, Plan};
use crate::values::{relabel, valid};
use crate::workers::Budget;
use crate::workers::lock;

/// What a null in the key means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NullKeys {
    Invalid,
    Match,
    /// The row takes no partner now, but may in a later pass.
    Unpaired,
}

pub struct Feed {
    pub normaliser: Normaliser,
    pub shape: Arc<Shape>,
    pub side: Side,
    pub currencies: Arc<Currencies>,
    /// The fields whose values give way to their seals.
    pub sealed: Vec<usize>,
    /// For each field, whether a problem in it makes the row invalid.
    pub used: Vec<bool>,
    pub key: Vec<usize>,
    /// The fields that the check's groups sum.
    pub summed: Vec<usize>,
    /// The fields whose values give way to their spelling.
    pub spelled: Vec<usize>,
    pub null_keys: NullKeys,
    pub latest: Option<Arc<Latest>>,
    pub scope: Option<Scope>,
    /// Keeps each key's newest version, after `scope`.
    pub version: Option<Arc<Latest>>,
    /// Rows, already in the feed's shape, that the check gets in place of the source's.
    pub excerpt: OnceLock<RecordBatch>,
    /// The source might be a snapshot that the job does not declare.
    pub samples_keys: bool,
}

/// The counts of one reading of a source.
#[derive(Default)]
pub struct Counts {
    scan: OnceLock<Arc<Scan>>,
    /// For each file, the rows that other tasks have read.
    read_elsewhere: Mutex<Vec<u64>>,
    /// The rows of a feed's excerpt, which may be none.
    excerpt: OnceLock<u64>,
    /// Rows that passed `where`.
    kept: AtomicU64,
    pub(super) out_of_period: AtomicU64,
    pub(super) by_period: Mutex<ByPeriod>,
    pub(super) superseded: Arc<AtomicU64>,
    key_sample: KeySample,
}

impl Counts {
    fn rows_of_files(&self) -> Vec<u64> {
        self.scan.get().map_or_else(|| lock(&self.read_elsewhere).clone(), |scan| scan.rows_read())
    }

    fn counters(&self) -> [&AtomicU64; 3] {
        [&self.kept, &self.out_of_period, &self.superseded]
    }

    /// Once the rows have been read. A source with none stops the run, unless it may be empty.
    pub fn reading(&self, source: &Source) -> Result<Reading> {
        let (name, rows) = (&source.name, self.rows());
        let cause = match rows.rows_read {
            _ if rows.in_scope() > 0 || source.allow_empty || self.excerpt.get().is_some() => {
                return Ok(Reading {
                    source: name.value.clone(),
                    rows,
                    rows_of_files: self.rows_of_files(),
                    by_period: lock(&self.by_period).clone(),
                    key_sample: self.key_sample.get_hashes(),
                });
            }
            0 => format!("`{}` has no rows", **name),
            read => format!(
                "`{}` has no rows left: of {read} read, {} were excluded and {} superseded",
                **name, rows.rows_excluded, rows.rows_superseded
            ),
        };
        let cure = "check the export, the period and `where`; if an empty source is normal, set `allow_empty: true`";
        Err(Error::input(cause).at(&name.place).help(cure))
    }

    fn rows(&self) -> RowCounts {
        let scanned: u64 = self.rows_of_files().iter().sum();
        let rows_excluded = scanned - self.kept.load(Relaxed) + self.out_of_period.load(Relaxed);
        let rows_read = scanned + self.excerpt.get().unwrap_or(&0);
        RowCounts { rows_read, rows_excluded, rows_superseded: self.superseded.load(Relaxed) }
    }
}

impl Pooled for Counts {
    fn hand_over(&self, send: Outbox) -> Result<()> {
        let counters = self.counters().map(|counter| counter.load(Relaxed));
        send(pack(&(self.rows_of_files(), counters, &*lock(&self.by_period), self.key_sample.get_hashes()))?)
    }

    fn take_in(&self, parcel: &[u8]) -> Result<()> {
        let (rows, counters, by_period, keys): (Vec<u64>, [u64; 3], ByPeriod, BTreeSet<u64>) = unpack(parcel)?;
        self.key_sample.add_hashes(keys);
        let mut all = lock(&self.read_elsewhere);
        *all = all.iter().copied().zip_longest(rows).map(|both| both.reduce(|ours, theirs| ours + theirs)).collect();
        for (counter, more) in self.counters().into_iter().zip(counters) {
            counter.fetch_add(more, Relaxed);
        }
        lock(&self.by_period).add(by_period.previous, by_period.own);
        Ok(())
    }
}

/// Adds `problems` to a column of them.
pub fn with_problems(column: &ArrayRef, problems: impl IntoIterator<Item = (usize, String)>) -> ArrayRef {
    let mut by_row = BTreeMap::<usize, Vec<String>>::new();
    problems.into_iter().for_each(|(row, problem)| by_row.entry(row).or_default().push(problem));
    if by_row.is_empty() {
        return column.clone();
    }
    let joined = column.as_string_view().iter().enumerate().map(|(row, earlier)| {
        let all: Vec<&str> =
            earlier.into_iter().chain(by_row.get(&row).into_iter().flatten().map(String::as_str)).collect();
        (!all.is_empty()).then(|| all.join("; "))
    });
    Arc::new(joined.collect::<StringViewArray>())
}

/// The rows for which `condition` is true, and all columns, with what it could not read added to those in `problem`
/// after `label`.
pub fn holding(
    condition: &sql::Program,
    rows: &RecordBatch,
    problem: usize,
    label: &str,
) -> Result<(BooleanBuffer, Vec<ArrayRef>)> {
    let (mut findings, mut arrays) = (Findings::default(), rows.columns().to_vec());
    let verdicts = condition.evaluate(rows, &mut findings)?;
    let unreadable = findings.problems.into_iter().map(|(row, cause)| (row, format!("{label}{cause}")));
    arrays[problem] = with_problems(&arrays[problem], unreadable);
    Ok((verdicts.as_boolean().values() & &valid(&verdicts), arrays))
}

impl Feed {
    /// With the source's own `latest` and `period_by`, and no key. `margin` is a check's `cutoff`.
    pub fn new(
        setting: &Setting,
        source: &Source,
        (normaliser, shape): (Normaliser, Arc<Shape>),
        used: Vec<bool>,
        margin: Option<SignedDuration>,
        mistakes: &mut Mistakes,
    ) -> Self {
        let mut feed = Self {
            normaliser,
            shape: shape.clone(),
            side: Side::Left,
            currencies: setting.job.currencies.clone(),
            sealed: Vec::new(),
            used,
            key: Vec::new(),
            summed: Vec::new(),
            spelled: Vec::new(),
            null_keys: NullKeys::Match,
            latest: None,
            scope: None,
            version: None,
            excerpt: OnceLock::new(),
            samples_keys: setting.period.is_some()
                && source.is_snapshot.is_none()
                && source.period_by.is_none()
                && !setting.is_snapshot(&source.name),
        };
        if let Some(latest) = &source.latest {
            let per = latest.per.iter().filter_map(|name| mistakes.keep(feed.using(name)));
            let per = per.flat_map(|field| shape.fields[field].identity()).collect();
            let by = latest
                .by
                .iter()
                .filter_map(|name| mistakes.keep(feed.using(name).and_then(|_| feed.ordering(name))))
                .collect();
            let known = &setting.job.currencies;
            let deleted = latest.deleted.as_ref().and_then(|text| {
                let mut operand = |name: &str| {
                    let field = feed.using(&text.with(name.to_owned()))?;
                    Ok(shape.operand(&shape.fields[field], feed.normaliser.fields[field].untyped))
                };
                let is_masked = sql::names_in(text).iter().any(|name| shape.masks.hides(name));
                Some(mistakes.keep(super::query::condition(text, &mut operand, &shape, known))?.masked(is_masked))
            });
            let (nulls_stand_alone, drops_repeats) = (true, true);
            feed.latest =
                Some(Arc::new(Latest { shape: shape.clone(), per, by, nulls_stand_alone, drops_repeats, deleted }));
        }
        if let Some((name, period)) = source.period_by.as_ref().zip(setting.period) {
            feed.scope = mistakes.keep(feed.using(name).and_then(|field| {
                match shape.fields[field].kind {
                    kind if kind.is_temporal() => {
                        let around = period.previous()?.start()..period.next()?.end();
                        Ok(Scope { field, period: period.clone(), around, margin })
                    }
                    kind => Err(Error::job(format!("`period_by` needs a time, but `{}` is {kind}", **name))
                        .at(&name.place)
                        .help("give the field `type: timestamp`")),
                }
            }));
        }
        feed
    }

    fn using(&mut self, name: &At<String>) -> Result<usize> {
        self.shape.field(name).inspect(|field| self.used[*field] = true)
    }

    /// The column of a field that rows are to be sorted by.
    pub fn ordering(&self, name: &At<String>) -> Result<usize> {
        let field = self.shape.field(name)?;
        match self.normaliser.fields[field].untyped {
            true => Err(Error::job(format!("`{}` is text, in which 10 comes before 9", **name))
                .at(&name.place)
                .help("give the field a `type`: integer, timestamp or, if it does sort as text, text")),
            false => Ok(self.shape.fields[field].value),
        }
    }

    /// How many joins of its own this puts before the check's.
    pub fn joins(&self) -> usize {
        self.latest.iter().chain(&self.version).count()
    }

    /// `join_memory` is for each of [`Self::joins`].
    pub fn plan(
        self: &Arc<Self>,
        part: Part,
        counts: &Arc<Counts>,
        budget: Budget,
        join_memory: usize,
        progress: Option<Progress>,
    ) -> Result<Plan> {
        let (feed, scan_counts) = (self.clone(), counts.clone());
        let mut plan = stage::from_fn(&self.shape.schema, budget.threads, move |_, context| {
            let (feed, counts) = (feed.clone(), scan_counts.clone());
            let share = context.session_config().get_extension::<Share>().map_or(Share::ALL, |share| *share);
            let scan =
                counts.scan.get_or_init(|| feed.normaliser.scan_share(budget, progress.clone(), share).into()).clone();
            let mut nulls = Vec::new();
            scan.batches().map(move |scanned| feed.fields(scanned?, &counts, &mut nulls)).boxed()
        })?;
        if let Some(rows) = self.excerpt.get() {
            counts.excerpt.get_or_init(|| rows.num_rows() as u64);
            plan = stage::of_batch(rows.clone())?;
        }
        let (budget, bytes) = (Budget { memory: join_memory, ..budget }, self.normaliser.expected_bytes());
        if let Some(latest) = &self.latest {
            plan = latest.plan(plan, &counts.superseded, budget, bytes)?;
        }
        if self.scope.is_some() {
            let (feed, counts) = (self.clone(), counts.clone());
            plan = stage::map(plan, &self.shape.schema, move |batch| feed.in_scope(batch, part, &counts))?;
        }
        if let Some(version) = &self.version {
            plan = version.plan(plan, &counts.superseded, budget, bytes)?;
        }
        Ok(plan)
    }

    /// `nulls` keeps the columns that are still empty from one batch to the next.
    pub fn fields(&self, scanned: Scanned, counts: &Counts, nulls: &mut Vec<ArrayRef>) -> Result<RecordBatch> {
        let (Scanned { batch, lineage, .. }, findings) = self.normaliser.filter(scanned)?;
        let (shape, rows) = (&self.shape, batch.num_rows());
        counts.kept.fetch_add(rows as u64, Relaxed);
        let mut problems = findings.problems;
        let (mut arrays, mut keyless) = (Vec::with_capacity(shape.schema.fields().len()), Vec::new());
        for (index, (field, columns)) in self.normaliser.fields.iter().zip(&shape.fields).enumerate() {
            let mut values = field.evaluate(&batch)?;
            values.findings.problems.sort_by_key(|(row, _)| *row);
            values.findings.problems.dedup_by_key(|(row, _)| *row);
            let unreadable = values.findings.problems.iter().map(|(row, _)| *row);
            if self.key.contains(&index) {
                keyless.extend(unreadable.clone());
                let nulls = values.array.nulls().filter(|_| self.null_keys != NullKeys::Match);
                for row in nulls.map(|nulls| !nulls.inner()).iter().flat_map(|nulls| nulls.set_indices()) {
                    keyless.push(row);
                    let is_explained = values.findings.problems.binary_search_by_key(&row, |(row, _)| *row).is_ok();
                    if self.null_keys == NullKeys::Invalid && !is_explained {
                        problems.push((row, format!("{}: the key is null", columns.name)));
                    }
                }
            }
            if self.used[index] {
                problems.extend(
                    values.findings.problems.iter().map(|(row, text)| (*row, format!("{}: {text}", columns.name))),
                );
            }
            // Missing amounts are equal and sort together, so they have no currency, unless groups are made by it.
            let missing = values.array.nulls().filter(|_| !self.summed.contains(&index)).cloned();
            if self.sealed.contains(&index) {
                values.array = mask::sealed(&values.array, &columns.name, None, &self.shape.masks.secret)?;
            }
            if self.spelled.contains(&index) {
                values.array = Arc::new(crate::values::spell(&values.array)?);
            }
            arrays.push(widen(values.array, shape.data_type(columns.value))?);
            arrays.extend(values.currency.map(|all| Arc::new(UInt16Array::new(all.values().clone(), missing)) as _));
            arrays.extend(values.fold.map(|folds| Arc::new(folds) as ArrayRef));
            for ((_, array), (_, column)) in values.extras.into_iter().zip(&columns.extras) {
                arrays.push(widen(array, shape.data_type(*column))?);
            }
        }
        if nulls.first().is_none_or(|column| column.len() < rows) {
            *nulls = shape.schema.fields()[arrays.len()..]
                .iter()
                .map(|field| new_null_array(field.data_type(), rows))
                .collect();
        }
        arrays.extend(
            nulls.iter().map(|column| if column.len() == rows { column.clone() } else { column.slice(0, rows) }),
        );
        let key_fields = self.key.iter().map(|field| &shape.fields[*field]);
        if self.samples_keys && !key_fields.clone().any(|field| shape.masks.hides(&field.name)) {
            counts.key_sample.add_keys(key_fields.map(|field| &arrays[field.value]));
        }
        arrays[shape.lineage] = Arc::new(lineage);
        arrays[shape.problem] = with_problems(&arrays[shape.problem], problems);
        if !keyless.is_empty() {
            arrays[shape.loose] = self.hash_values(&arrays, &keyless)?;
        }
        Ok(RecordBatch::try_new(shape.schema.clone(), arrays)?)
    }

    /// Rows with no key are told apart by their side and their values, but for masked ones: ids would give those away.
    fn hash_values(&self, arrays: &[ArrayRef], rows: &[usize]) -> Result<ArrayRef> {
        let mut fields: Vec<_> =
            self.shape.fields.iter().filter(|field| !self.shape.masks.hides(&field.name)).collect();
        fields.sort_by_key(|field| &field.name);
        let (mut hashes, mut hasher) = (vec![None; arrays[0].len()], Hasher::new(&[self.side.name()]));
        for row in rows {
            for field in &fields {
                hasher.value(&arrays[field.value], *row)?;
                let currency = field.currency.map(|column| arrays[column].as_primitive::<UInt16Type>());
                if let Some(currency) = currency.filter(|currency| currency.is_valid(*row)) {
                    hasher.bytes(Some(self.currencies.code(currency.value(*row)).as_bytes()));
                }
            }
            hashes[*row] = Some(hasher.finish().0);
        }
        Ok(Arc::new(hashes.into_iter().collect::<BinaryViewArray>()))
    }
}

/// The shape's type is the wider where sums, or rows from earlier periods, need room.
fn widen(array: ArrayRef, to: &datafusion::arrow::datatypes::DataType) -> Result<ArrayRef> {
    use datafusion::arrow::datatypes::DataType::Decimal128;
    match (array.data_type(), to) {
        (from, to) if from == to => Ok(array),
        (Decimal128(_, scale), Decimal128(_, same)) if scale == same => relabel(&array, to.clone()),
        _ => cast_with_options(&array, to, &CastOptions { safe: false, ..CastOptions::default() }).map_err(|_| {
            Error::job(format!("a value does not fit {to}, which it must share with another source or period"))
                .help("give far-off times `truncate: ms`, or wide numbers a `round`")
        }),
    }
}
