//! One source as SQL sees it: its fields, and for money a hidden column with the currency.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, StringViewArray, UInt16Array,
};
use datafusion::arrow::compute::kernels::cmp::eq;
use datafusion::arrow::compute::{and, filter_record_batch, is_null, not, nullif};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::error::DataFusionError;
use datafusion::physical_plan::ExecutionPlanProperties;
use futures::{StreamExt, TryStreamExt, stream};

use super::names::Names;
use super::untyped::Origins;
use super::{currencies, names};
use crate::breaks::mask;
use crate::check::columns::lineage_columns;
use crate::check::derived::Making;
use crate::check::feed::{Counts, NullKeys};
use crate::check::input::{Input, Opened, Request};
use crate::check::{Reading, Setting};
use crate::error::{Error, Result};
use crate::job::{FieldType, Given, Source};
use crate::model::{Currencies, Currency, Side};
use crate::stage::{self, Plan, Spool};
use crate::values::valid;
use crate::workers::{drain, task_context};

pub struct Table<'a> {
    pub input: Input<'a>,
    pub schema: SchemaRef,
    /// The fields that are text only for want of a type.
    untyped: Vec<String>,
    source: &'a Source,
    columns: Vec<Take>,
    keeps_invalid: bool,
}

/// Columns that a person's query has if it names them.
pub const FILE: &str = "_file";
pub const ROW: &str = "_row";
pub const PROBLEM: &str = "_problem";

/// How a column comes from those of the source's shape.
#[derive(Clone, Copy)]
enum Take {
    Plain(usize),
    Currency { currency: usize, amount: usize },
    Stars(usize),
    File,
    Row,
}

/// The type of a field that has no values. Null meets any other type, but cannot be summed.
fn stated_type(source: &Source, name: &str) -> DataType {
    let spec = source.fields.iter().find(|spec| *spec.name == name);
    match spec.map(|spec| (spec.kind.as_deref(), spec.currency.is_some() || spec.unit.is_some())) {
        Some((Some(FieldType::Integer | FieldType::Decimal | FieldType::Float), _) | (_, true)) => DataType::Int64,
        _ => DataType::Null,
    }
}

fn find_fixed_currency(source: &Source, name: &str) -> Option<Currency> {
    let spec = source.fields.iter().find(|spec| *spec.name == name && spec.convert.is_none())?;
    if let Some(Given::Fixed(currency)) = spec.currency.as_deref() { Some(*currency) } else { None }
}

/// A null amount needs no currency, so its unknown one is null.
fn clear_unknown_currencies(currencies: &ArrayRef, amounts: &ArrayRef) -> Result<ArrayRef> {
    if amounts.null_count() == 0 {
        return Ok(currencies.clone());
    }
    let is_unknown = eq(currencies, &UInt16Array::new_scalar(Currencies::UNKNOWN))?;
    Ok(nullif(currencies, &and(&is_unknown, &is_null(amounts)?)?)?)
}

/// One reading of a table.
pub struct Pass {
    rows: Plan,
    counts: Arc<Counts>,
    /// SQL cannot say that a row is unreadable, so such a row goes round it.
    invalid: Arc<Spool>,
    ended_partitions: Arc<AtomicUsize>,
    /// Why the source could not be read, which is no fault of the query's.
    pub failure: Arc<OnceLock<Error>>,
    /// The rows, if they were read before the query.
    loaded: Option<Spool>,
}

impl<'a> Table<'a> {
    pub fn open(setting: Setting<'a>, source: &str, names: &Names) -> Result<Self> {
        let mut request = Request::new(&setting, source, []);
        // A source with no files takes every word for a field, unless the job says which it has.
        let (source, has_no_files) = (request.source, request.dataset.columns.is_empty());
        request.fields = names.mentioned().filter(|_| !has_no_files || source.fields.is_empty());
        let mut opened = Opened::alone(setting, request)?;
        // A null amount keeps its row's currency, for the number that `coalesce` replaces it with.
        opened.summed = (0..opened.types.len()).collect();
        let input = opened.into_input(&[], NullKeys::Match)?;
        let (mut fields, mut columns, mut untyped) = (Vec::new(), Vec::new(), Vec::new());
        for field in input.shape.fields.iter().filter(|field| !field.is_aside) {
            let name = names::in_sql(&field.name, input.shape.fields.iter().map(|other| other.name.as_str()));
            untyped.extend(input.is_untyped(field).then(|| name.clone()));
            if let Some(currency) = field.currency {
                let name = find_fixed_currency(source, &field.name)
                    .map_or_else(|| currencies::hidden(&name), |fixed| currencies::name_fixed_currency(&name, fixed));
                fields.push(Field::new(name, DataType::UInt16, true));
                columns.push(Take::Currency { currency, amount: field.value });
            }
            let stated = has_no_files.then(|| stated_type(source, &field.name));
            fields.push(Field::new(name, stated.unwrap_or_else(|| input.shape.data_type(field.value).clone()), true));
            columns.push(Take::Plain(field.value));
        }
        Ok(Self { input, schema: Schema::new(fields).into(), untyped, source, columns, keeps_invalid: false })
    }

    /// With its invalid rows, stars for masked values, and the columns about rows that are among `names`.
    pub fn for_a_person(self, names: &Names) -> Self {
        let (shape, mut all) = (&self.input.shape, Vec::new());
        let masked = || shape.fields.iter().filter(|field| shape.masks.hides(&field.name));
        for (field, take) in self.schema.fields().iter().map(|field| Field::clone(field)).zip(self.columns) {
            all.push(match take {
                Take::Currency { amount, .. } if masked().any(|own| own.value == amount) => continue,
                Take::Plain(column) if masked().any(|own| own.value == column) => {
                    (field.with_data_type(DataType::Utf8View), Take::Stars(column))
                }
                _ => (field, take),
            });
        }
        let about_rows = [
            (FILE, DataType::Utf8View, Take::File),
            (ROW, DataType::Int64, Take::Row),
            (PROBLEM, DataType::Utf8View, Take::Plain(shape.problem)),
        ];
        let wanted = about_rows.into_iter().filter(|(name, ..)| names.has(name) && self.schema.index_of(name).is_err());
        all.extend(wanted.map(|(name, data_type, take)| (Field::new(name, data_type, true), take)));
        let (fields, columns): (Vec<_>, _) = all.into_iter().unzip();
        Self { schema: Schema::new(fields).into(), columns, keeps_invalid: true, ..self }
    }

    /// Of the columns that the planner sees.
    pub fn origins(&self) -> Origins {
        let visible = self.schema.fields().iter().map(|field| field.name()).filter(|name| !currencies::is_hidden(name));
        visible.map(|name| self.untyped.contains(name).then(|| name.clone())).collect()
    }

    /// A reading that has not begun.
    pub fn streamed(&self) -> Result<Pass> {
        let (counts, invalid) = (Arc::<Counts>::default(), Arc::<Spool>::default());
        let (schema, columns, problem, aside) =
            (self.schema.clone(), self.columns.clone(), self.input.shape.problem, invalid.clone());
        let (lineage, keeps_invalid) = (self.input.shape.lineage, self.keeps_invalid);
        let paths = StringViewArray::from_iter_values(self.input.paths());
        let rows = stage::map(self.input.plan_with(&counts, None)?, &self.schema, move |mut rows| {
            if rows.column(problem).null_count() < rows.num_rows() {
                let is_invalid = BooleanArray::from(valid(rows.column(problem)));
                aside.push(&filter_record_batch(&rows, &is_invalid)?)?;
                if !keeps_invalid {
                    rows = filter_record_batch(&rows, &not(&is_invalid)?)?;
                }
            }
            let place = || lineage_columns(Side::Left, rows.column(lineage).as_primitive(), &paths);
            let array = |take: &Take| match *take {
                Take::Plain(column) => Ok(rows.column(column).clone()),
                Take::Currency { currency, amount } => {
                    clear_unknown_currencies(rows.column(currency), rows.column(amount))
                }
                Take::Stars(column) => mask::starred(rows.column(column)),
                Take::File => place().map(|[(_, files), _]| files),
                Take::Row => place().map(|[_, (_, numbers)]| numbers),
            };
            let arrays = columns.iter().map(array).collect::<Result<_>>()?;
            let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
            Ok(RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?)
        })?;
        Ok(Pass { rows, counts, invalid, ended_partitions: Arc::default(), failure: Arc::default(), loaded: None })
    }

    /// A reading that has ended, and holds at most so many bytes of its rows in memory.
    pub fn loaded(&self, held_bytes: usize) -> Result<Pass> {
        let (pass, rows) = (self.streamed()?, Spool::holding(held_bytes));
        drain(&*pass.rows, &task_context(), || (), |(), batch| rows.push(&batch))?;
        Ok(Pass { loaded: Some(rows), ..pass })
    }

    /// Once the query has run. One that did not need every row, as with LIMIT, must still account for them all.
    pub fn finish(&self, mut pass: Pass, result: &Making) -> Result<Reading> {
        let partitions = pass.rows.output_partitioning().partition_count();
        if pass.loaded.is_none() && pass.ended_partitions.load(Relaxed) < partitions {
            pass = self.streamed()?;
            drain(&*pass.rows, &task_context(), || (), |(), _| Ok(()))?;
        }
        let paths = self.input.paths();
        pass.invalid.batches().try_for_each(|rows| result.pass_on(&rows?, &self.input.shape, &paths))?;
        pass.counts.reading(self.source)
    }
}

impl Pass {
    /// Among the rows read so far.
    pub fn invalid_rows(&self) -> Result<u64> {
        self.invalid.batches().map(|rows| Ok(rows?.num_rows() as u64)).sum()
    }

    pub fn provider(&self, partitions: usize) -> Result<Arc<dyn TableProvider>> {
        let schema = self.rows.schema();
        Ok(match &self.loaded {
            Some(rows) if rows.is_held() => {
                let batches: Vec<RecordBatch> = rows.batches().collect::<Result<_>>()?;
                let share = |partition| batches.iter().skip(partition).step_by(partitions).cloned().collect();
                Arc::new(MemTable::try_new(schema, (0..partitions).map(share).collect())?)
            }
            Some(rows) => Arc::new(StreamingTable::try_new(schema.clone(), rows.partitions(&schema, partitions))?),
            None => self.stream()?,
        })
    }

    fn stream(&self) -> Result<Arc<dyn TableProvider>> {
        let (rows, ended, failure) = (self.rows.clone(), self.ended_partitions.clone(), self.failure.clone());
        let (schema, count) = (rows.schema(), rows.output_partitioning().partition_count());
        let has_begun: Vec<_> = (0..count).map(|_| AtomicBool::new(false)).collect();
        let start = move |partition: usize, context| {
            // A second reader would find no rows. Like a lack of memory, this leads to a run with every source loaded.
            if has_begun[partition].swap(true, Relaxed) {
                let error = DataFusionError::ResourcesExhausted("a source is read twice".to_owned());
                return stream::iter([Err(error)]).boxed();
            }
            let (ended, failure) = (ended.clone(), failure.clone());
            let batches = stream::iter([rows.execute(partition, context)]).try_flatten();
            let end = stream::poll_fn(move |_| {
                ended.fetch_add(1, Relaxed);
                None.into()
            });
            batches.map_err(move |error| failure.get_or_init(|| error.into()).clone().into()).chain(end.fuse()).boxed()
        };
        Ok(Arc::new(StreamingTable::try_new(schema.clone(), stage::partitions(&schema, count, Arc::new(start)))?))
    }
}
