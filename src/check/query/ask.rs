//! A query that a person asks. Unlike a job's, it also sees the runs and the unreadable rows, never has a masked value
//! to work with, and hands its rows on as they come.

use std::sync::Mutex;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, UInt16Array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::expr::{InSubquery, SetComparison};
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;

use super::names::Names;
use super::runs::RunRows;
use super::table::{PROBLEM, Table};
use super::{Mode, Planned, Running, currencies, lacks_memory};
use crate::check::Setting;
use crate::error::{Error, Fault, Result};
use crate::job::{Masks, Query};
use crate::model::{Currencies, Currency, counted};
use crate::normalise::{Kind, sql};
use crate::workers::lock;

/// Until a result has more rows, none is handed on, and the query can start again.
const ROWS_HELD_BACK: usize = 10_000;
/// Names every column of each table.
const EVERYTHING: &str = "SELECT *";

pub struct Heading {
    pub name: String,
    pub data_type: DataType,
}

/// Some rows of one column, with their currencies if they are money.
pub type Cells<'a> = (&'a ArrayRef, Option<&'a UInt16Array>);

/// Takes a result, a batch at a time.
pub trait RowWriter: Send {
    fn start(&mut self, headings: &[Heading]) -> Result<()>;
    fn write(&mut self, columns: &[Cells]) -> Result<()>;
    fn finish(&mut self) -> Result<()>;

    /// Whether each amount is written with its currency.
    fn names_currencies(&self) -> bool {
        false
    }
}

/// One column that a query can use.
pub struct Offered {
    pub table: String,
    pub column: String,
    pub kind: String,
}

impl<'a> Running<'a> {
    /// The tables have the columns that the query `using` may need.
    fn asked(setting: Setting<'a>, query: &'a Query, runs: &[RunRows], using: &str, masks: &'a Masks) -> Result<Self> {
        let names = Names::of(&query.text).map_err(|error| error.at(&query.text.place))?;
        // Any field may be what is wrong with a row.
        let using = Names::of(if names.has(PROBLEM) { EVERYTHING } else { using })?;
        let tables = query.sources.iter().map(|source| Ok(Table::open(setting, source, &using)?.for_a_person(&names)));
        let tables = tables.collect::<Result<_>>()?;
        let of_runs = runs.iter().map(|rows| rows.table(&setting, &using)).collect::<Result<_>>()?;
        Ok(Self { setting, query, names, tables, of_runs, masks })
    }

    fn is_masked(&self, column: &str) -> bool {
        let in_sources = self.tables.iter().any(|table| table.schema.column_with_name(column).is_some());
        in_sources && self.setting.job.masks.hides(column)
            || self.of_runs.iter().any(|table| table.masked.iter().any(|own| own == column))
    }

    /// The plan, once it is known to work and to do nothing with masked columns that their stars would falsify.
    fn checked(&self) -> Result<LogicalPlan> {
        let place = &self.query.text.place;
        let masked = |column: &str| {
            let error = Error::job(format!("`{column}` is masked, so a query has only its stars")).at(place);
            error.help("select it under its own name, count it or test it for null")
        };
        // The stars are text, which is why the planner may refuse a sum of them.
        let Planned { session, plan, .. } = self.first_plan().map_err(|error| {
            match self.names.words().find(|word| self.is_masked(&word.to_lowercase())) {
                Some(word) if error.to_string().contains("No function matches") => masked(word),
                _ => error,
            }
        })?;
        let mut used = Vec::new();
        plan.apply_with_subqueries(|node| {
            used.extend(columns_used(node)?);
            Ok(TreeNodeRecursion::Continue)
        })?;
        match used.iter().find(|column| self.is_masked(column)) {
            Some(column) => Err(masked(column)),
            None => session.state().optimize(&plan).map_err(|error| sql::wrong(error, place)),
        }
    }
}

fn columns_of(plan: &LogicalPlan) -> Vec<String> {
    plan.schema().columns().into_iter().map(|column| column.name).collect()
}

/// The columns whose values make a difference to what `node` gives.
fn columns_used(node: &LogicalPlan) -> datafusion::error::Result<Vec<String>> {
    let mut used = match node {
        LogicalPlan::Distinct(_) => columns_of(node),
        _ => Vec::new(),
    };
    let is_column = |value: &Expr| matches!(value, Expr::Column(_));
    let is_passed_on = |own: &Expr| {
        matches!(node, LogicalPlan::Projection(_))
            && matches!(own.clone().unalias(), Expr::Column(column) if column.name == own.qualified_name().1)
    };
    for expression in node.expressions().iter().filter(|own| !is_passed_on(own)) {
        expression.apply(|part| {
            match part {
                Expr::IsNull(value) | Expr::IsNotNull(value) if is_column(value) => return Ok(TreeNodeRecursion::Jump),
                Expr::AggregateFunction(call)
                    if call.func.name() == "count"
                        && !call.params.distinct
                        && call.params.filter.is_none()
                        && call.params.args.iter().all(is_column) =>
                {
                    return Ok(TreeNodeRecursion::Jump);
                }
                Expr::InSubquery(InSubquery { subquery, .. })
                | Expr::SetComparison(SetComparison { subquery, .. })
                | Expr::ScalarSubquery(subquery) => used.extend(columns_of(&subquery.subquery)),
                Expr::Column(column) | Expr::OuterReferenceColumn(_, column) => used.push(column.name.clone()),
                _ => {}
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    Ok(used)
}

/// Every column of the tables that `query` names.
pub fn offered(setting: Setting, query: &Query, runs: &[RunRows]) -> Result<Vec<Offered>> {
    let running = Running::asked(setting, query, runs, EVERYTHING, &setting.job.masks)?;
    let sources = running.tables.iter().map(|table| (&table.input.shape.source, table.schema.clone()));
    let mut all = Vec::new();
    for (table, schema) in sources.chain(running.of_runs.iter().map(|table| (&table.name, table.provider.schema()))) {
        let columns = DFSchema::try_from(schema.clone())?;
        for field in schema.fields().iter().filter(|field| !currencies::is_hidden(field.name())) {
            let kind = match field.data_type() {
                _ if running.is_masked(field.name()) => "masked".to_owned(),
                _ if currencies::find_hidden_column(&columns, &Column::from_name(field.name())).is_some() => {
                    Kind::Money.to_string()
                }
                DataType::List(_) => "a list".to_owned(),
                other => Kind::of(other).to_string(),
            };
            let kind = kind.trim_start_matches("a ").trim_start_matches("an ").to_owned();
            all.push(Offered { table: table.clone(), column: running.spelling(field.name()).to_owned(), kind });
        }
    }
    Ok(all)
}

/// Where a result goes.
struct Outlet<'a> {
    writer: &'a mut dyn RowWriter,
    headings: Vec<Heading>,
    /// Each heading's column, and that of its currency.
    order: Vec<(usize, Option<usize>)>,
    /// For each heading, the currencies that it has had.
    currencies: Vec<Vec<Currency>>,
    /// None once rows have been written.
    held: Option<Vec<RecordBatch>>,
}

impl Outlet<'_> {
    /// With `may_start_again`, a later cell may yet change how a source is read.
    fn take(&mut self, rows: RecordBatch, may_start_again: bool) -> Result<()> {
        let Some(held) = &mut self.held else { return self.write(&rows) };
        held.push(crate::stage::compact(&rows)?);
        match held.iter().map(RecordBatch::num_rows).sum::<usize>() {
            ..=ROWS_HELD_BACK => Ok(()),
            _ if may_start_again => Err(Error::new(Fault::Surprise, "the result is too long to rest on a sample")),
            _ => self.release(),
        }
    }

    fn release(&mut self) -> Result<()> {
        let Some(held) = self.held.take() else { return Ok(()) };
        self.writer.start(&self.headings)?;
        held.iter().try_for_each(|rows| self.write(rows))
    }

    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let mut columns = Vec::new();
        for ((value, currency), seen) in self.order.iter().zip(&mut self.currencies) {
            let values = rows.column(*value);
            let currencies: Option<&UInt16Array> = currency.and_then(|column| rows.column(column).as_primitive_opt());
            let own = currencies.into_iter().flatten().enumerate().filter(|(row, _)| values.is_valid(*row));
            for currency in own.filter_map(|(_, currency)| currency) {
                if !seen.contains(&currency) {
                    seen.push(currency);
                }
            }
            columns.push((values, currencies));
        }
        self.writer.write(&columns)
    }

    /// `names_currencies` if the reader can tell each amount's.
    fn notes(&self, names_currencies: bool) -> impl Iterator<Item = String> {
        self.headings.iter().zip(&self.currencies).filter_map(move |(Heading { name, .. }, seen)| match &seen[..] {
            _ if seen.contains(&Currencies::UNKNOWN) => Some(format!(
                "`{name}` mixes currencies, or has an amount in an unknown one; GROUP BY currency(FIELD) keeps them apart"
            )),
            [_, _, ..] if !names_currencies => {
                Some(format!("`{name}` has amounts in several currencies; select currency(FIELD) to tell which"))
            }
            _ => None,
        })
    }
}

/// Writes the query's rows, and gives what the reader should know about them.
pub fn ask(setting: Setting, query: &Query, runs: &[RunRows], writer: &mut dyn RowWriter) -> Result<Vec<String>> {
    // The tables hold no masked value, so the rules for a job's query have none to guard.
    let no_masks = Masks::default();
    let open = |using: &str| Running::asked(setting, query, runs, using, &no_masks);
    let running = open(&query.text)?;
    // With every column at hand, the planner can suggest the one that was meant.
    let plan = running
        .checked()
        .map_err(|error| open(EVERYTHING).ok().and_then(|all| all.checked().err()).unwrap_or(error))?;

    let columns = running.result_columns(&plan);
    let heading = |own: &super::ResultColumn| {
        let (table, field) = plan.schema().qualified_field(own.value);
        let is_repeated = columns.iter().filter(|other| other.name == own.name).count() > 1;
        let name = table.filter(|_| is_repeated).map_or(own.name.clone(), |table| format!("{table}.{}", own.name));
        Heading { name, data_type: field.data_type().clone() }
    };
    let outlet = Mutex::new(Outlet {
        writer,
        headings: columns.iter().map(heading).collect(),
        order: columns.iter().map(|own| (own.value, own.currency)).collect(),
        currencies: vec![Vec::new(); columns.len()],
        held: Some(Vec::new()),
    });
    let feeds = running.tables.iter().filter_map(|table| table.input.feed()).collect_vec();
    let may_start_again = feeds.iter().any(|feed| feed.normaliser.rests_on_sample);
    let attempt = |mode| running.attempt(&plan, mode, |rows| lock(&outlet).take(rows, may_start_again));
    let (mut done, mut passes) = attempt(Mode::Parallel)?;
    if done.as_ref().is_err_and(lacks_memory) && lock(&outlet).held.as_mut().map(Vec::clear).is_some() {
        drop(passes);
        (done, passes) = attempt(Mode::Frugal)?;
    }
    done.map_err(|error| running.failure(error))?;

    let outlet = &mut *lock(&outlet);
    outlet.release()?;
    outlet.writer.finish()?;
    let mut notes = outlet.notes(outlet.writer.names_currencies() || running.names.has("currency")).collect_vec();
    for (table, pass) in running.tables.iter().zip(&passes).filter(|_| !running.names.has(PROBLEM)) {
        notes.extend(Some(pass.invalid_rows()?).filter(|count| *count > 0).map(|count| {
            let (rows, source) = (counted(count, "invalid row"), &table.input.shape.source);
            format!(
                "the query read {rows} of `{source}`, whose unreadable values are null; select `_problem` for the cause"
            )
        }));
    }
    Ok(notes)
}
