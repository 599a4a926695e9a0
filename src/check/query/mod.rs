//! SQL over a job's sources' fields, run by DataFusion in a session that holds nothing else.

mod ask;
mod compare;
mod currencies;
mod exchange;
mod joins;
mod later_rows;
mod money;
mod names;
mod nested;
mod runs;
mod table;
mod unmasking;
mod untyped;

pub use ask::{Cells, Heading, Offered, RowWriter, ask, offered};
pub use compare::condition;
pub use runs::RunRows;

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::empty::EmptyTable;
use datafusion::common::TableReference;
use datafusion::common::tree_node::TreeNodeRecursion::{Continue, Stop};
use datafusion::error::DataFusionError;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::{FairSpillPool, GreedyMemoryPool};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{SQLOptions, SessionContext};
use datafusion::sql::parser::Statement;
use itertools::Itertools;

use super::derived::{Derived, Making, Part};
use super::{Depth, Setting};
use crate::error::{Error, Result};
use crate::job::{Masks, Query};
use crate::normalise::sql;
use crate::stage::Spool;
use crate::workers::{drain_in_turns, wait};
use names::Names;
use runs::RunTable;
use table::{Pass, Table};
use untyped::Origins;

/// DataFusion's hash join cannot spill, and its repartitioning can deadlock when it does. So a query runs in parallel
/// with only its [`exchange`]s spilling or, if memory is too small for that, on one thread with joins that sort.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Parallel,
    Frugal,
}

/// So much of the sources makes a partition whose hash table fits the processor's cache.
const PARTITION_BYTES: usize = 3 << 20;
const MOST_PARTITIONS: usize = 512;

struct Running<'a> {
    setting: Setting<'a>,
    query: &'a Query,
    names: Names,
    tables: Vec<Table<'a>>,
    of_runs: Vec<RunTable>,
    /// The fields whose values the query must not show under another name.
    masks: &'a Masks,
}

struct Planned {
    session: SessionContext,
    plan: LogicalPlan,
    /// Of the result's columns.
    origins: Origins,
}

/// One column of a query's result.
struct ResultColumn {
    name: String,
    value: usize,
    currency: Option<usize>,
}

/// DataFusion's own errors stay as they are, since a lack of memory decides what is tried next.
type Attempt = (Result<(), DataFusionError>, Vec<Pass>);

impl Running<'_> {
    fn name_of(&self, table: &Table) -> String {
        names::in_sql(&table.input.shape.source, self.query.sources.iter().map(String::as_str))
    }

    /// A source up to this size is read beforehand, so that the planner knows its size and may hold it for a join.
    fn small_bytes(&self) -> usize {
        (self.setting.budget.memory / 64).min(8 << 20)
    }

    /// A reading of each table. Those that `plan` scans once stream into it, if they are large.
    fn read(&self, plan: &LogicalPlan, mode: Mode) -> Result<Vec<Pass>> {
        let (mut scanned, mut repeats) = (Vec::new(), false);
        plan.apply_with_subqueries(|node| {
            repeats |= matches!(node, LogicalPlan::RecursiveQuery(_));
            scanned.extend(if let LogicalPlan::TableScan(scan) = node { Some(scan.table_name.clone()) } else { None });
            Ok(Continue)
        })?;
        let read = |table: &Table| {
            let scans = scanned.iter().filter(|name| name.table() == self.name_of(table)).count();
            match mode == Mode::Parallel && scans <= 1 && !repeats && table.input.room().1 > self.small_bytes() {
                true => table.streamed(),
                false => table.loaded(self.setting.budget.memory / 8 / self.tables.len()),
            }
        };
        self.tables.iter().map(read).collect()
    }

    /// A session with no tables yet, and the threads that it will have.
    fn session(&self, mode: Mode) -> Result<(SessionContext, usize), DataFusionError> {
        let (budget, is_parallel) = (self.setting.budget, mode == Mode::Parallel);
        // Below this, DataFusion's operators cannot start.
        let memory = (budget.memory / if is_parallel { 3 } else { 2 }).max(64 << 20);
        let bytes = self.tables.iter().map(|table| table.input.room().1);
        let bytes: usize = bytes.chain(self.of_runs.iter().map(|table| table.bytes)).sum();
        let (threads, partitions) = match mode {
            Mode::Parallel => (budget.threads, (bytes / PARTITION_BYTES).min(MOST_PARTITIONS).max(budget.threads)),
            Mode::Frugal => (1, 1),
        };
        let runtime = match mode {
            Mode::Parallel => RuntimeEnvBuilder::new()
                .with_memory_pool(Arc::new(GreedyMemoryPool::new(memory)))
                .with_disk_manager_builder(DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled)),
            Mode::Frugal => RuntimeEnvBuilder::new()
                .with_memory_pool(Arc::new(FairSpillPool::new(memory)))
                .with_max_temp_directory_size(u64::MAX),
        };
        let mut state = sql::session().with_runtime_env(crate::scratch::tracked(runtime.build_arc()?));
        let planners = state.relation_planners().get_or_insert_default();
        planners.push(Arc::new(later_rows::LaterRows));
        planners.push(Arc::<joins::UsingPlanner>::default());
        let options = state.config().get_or_insert_default().options_mut();
        (options.execution.target_partitions, options.optimizer.prefer_hash_join) = (partitions, is_parallel);
        options.optimizer.hash_join_single_partition_threshold = 4 * self.small_bytes();
        (options.optimizer.enable_round_robin_repartition, options.optimizer.repartition_file_scans) = (false, false);
        // Or a subquery's ORDER BY would be dropped, though a LIMIT around it picks its rows by that order.
        options.sql_parser.enable_subquery_sort_elimination = false;
        // With these, each partition of a join would wait for all others.
        options.set("datafusion.optimizer.enable_dynamic_filter_pushdown", "false")?;
        Ok((SessionContext::new_with_state(state.build()), threads))
    }

    fn plan(&self, mode: Mode, passes: &[Pass]) -> Result<Planned, DataFusionError> {
        let (session, threads) = self.session(mode)?;
        let sources =
            self.tables.iter().zip(passes).map(|(table, pass)| Ok((self.name_of(table), pass.provider(threads)?)));
        let of_runs = self.of_runs.iter().map(|table| Ok((table.name.clone(), table.provider.clone())));
        let providers: std::collections::HashMap<_, _> = sources.chain(of_runs).collect::<Result<_>>()?;
        let mut known: Vec<String> = providers.keys().cloned().collect();
        for (name, provider) in &providers {
            // The planner sees no hidden column, so that `*` gives the fields alone.
            let visible: Vec<_> = provider
                .schema()
                .fields()
                .iter()
                .filter(|field| !currencies::is_hidden(field.name()))
                .cloned()
                .collect();
            known.extend(visible.iter().map(|field| field.name().clone()));
            session.register_table(
                TableReference::bare(&name[..]),
                Arc::new(EmptyTable::new(Schema::new(visible).into())),
            )?;
        }
        let statement = self.names.statement(&known.iter().map(String::as_str).collect::<Vec<_>>())?;
        let plan = wait(session.state().statement_to_plan(Statement::Statement(Box::new(statement))))?;
        SQLOptions::new()
            .with_allow_ddl(false)
            .with_allow_dml(false)
            .with_allow_statements(false)
            .verify_plan(&plan)?;
        let plan = joins::correct_joins(plan)?;
        let tables = self.tables.iter().map(|table| (self.name_of(table), table.origins()));
        let origins = untyped::follow(&plan, tables.collect())?;
        let plan = money::Rewriter {
            providers: &providers,
            currencies: &self.setting.job.currencies,
            masks: self.masks,
            place: &self.query.text.place,
            outer: None,
        }
        .rewrite(plan)?;
        // This rule moves a window function that occurs twice, as those over currencies do, out of its window.
        let finds_window = |node: &LogicalPlan| Ok(if let LogicalPlan::Window(_) = node { Stop } else { Continue });
        if plan.apply_with_subqueries(finds_window)? == Stop {
            session.remove_optimizer_rule("common_sub_expression_eliminate");
        }
        Ok(Planned { session, plan, origins })
    }

    /// The plan over tables that have not been read.
    fn first_plan(&self) -> Result<Planned> {
        let unread: Vec<Pass> = self.tables.iter().map(Table::streamed).collect::<Result<_>>()?;
        self.plan(Mode::Parallel, &unread).map_err(|error| sql::wrong(error, &self.query.text.place))
    }

    /// The names of the tables' columns, as the job spells them.
    fn spellings(&self) -> impl Iterator<Item = &str> {
        let fields = self.tables.iter().flat_map(|table| &table.input.shape.fields).map(|field| &field.name);
        fields.chain(self.of_runs.iter().flat_map(|table| &table.spellings)).map(String::as_str)
    }

    fn spelling<'b>(&'b self, column: &'b str) -> &'b str {
        self.spellings().find(|name| name.to_lowercase() == column).unwrap_or(column)
    }

    fn result_columns(&self, plan: &LogicalPlan) -> Vec<ResultColumn> {
        let visible = plan.schema().iter().enumerate().filter(|(_, (_, field))| !currencies::is_hidden(field.name()));
        let columns = visible.map(|(value, (table, field))| ResultColumn {
            name: self.spelling(field.name()).to_owned(),
            value,
            currency: currencies::find_hidden_column(plan.schema(), &(table, field).into()).map(|(index, _)| index),
        });
        columns.collect()
    }

    /// Runs the query once. An error of its own is in the result; one of a source ends all attempts.
    fn attempt(
        &self,
        plan: &LogicalPlan,
        mode: Mode,
        take: impl Fn(RecordBatch) -> Result<()> + Sync,
    ) -> Result<Attempt> {
        let (passes, budget) = (self.read(plan, mode)?, self.setting.budget);
        let done = self.plan(mode, &passes).and_then(|Planned { session, plan, .. }| {
            let physical = wait(session.state().create_physical_plan(&plan))?;
            let physical = exchange::install(physical, Spool::holding(budget.memory / 4), budget.threads)?;
            drain_in_turns(&*physical, &session.task_ctx(), budget.threads, || (), |(), batch| Ok(take(batch)?))
                .map(drop)
        });
        let failure = passes.iter().find_map(|pass| pass.failure.get().cloned());
        failure.map_or(Ok((done, passes)), Err)
    }

    fn failure(&self, error: DataFusionError) -> Error {
        let place = &self.query.text.place;
        match error {
            _ if lacks_memory(&error) => {
                Error::job("this query needs more memory than the run has").at(place).help("raise `--memory`")
            }
            _ if self.spellings().any(|field| self.masks.hides(field)) => sql::wrong(error, place)
                .reworded("this query failed on some rows, which are not shown since it reads masked fields"),
            _ => sql::wrong(error, place),
        }
    }
}

fn lacks_memory(error: &DataFusionError) -> bool {
    matches!(error.find_root(), DataFusionError::ResourcesExhausted(_))
}

/// The rows of a query, as a source that is called `name`.
pub fn derive<'a>(setting: Setting<'a>, name: &str, query: &'a Query) -> Result<Derived> {
    let place = &query.text.place;
    let names = Names::of(&query.text).map_err(|error| error.at(place))?;
    let tables = query.sources.iter().map(|source| Table::open(setting, source, &names)).collect::<Result<_>>()?;
    let running = Running { setting, query, names, tables, of_runs: Vec::new(), masks: &setting.job.masks };

    let Planned { session, plan, origins } = running.first_plan()?;
    let plan = session.state().optimize(&plan).map_err(|error| sql::wrong(error, place))?;
    let columns = running.result_columns(&plan);
    if let Some(name) = columns.iter().map(|column| &column.name).duplicates().next() {
        return Err(Error::job(format!("the query gives two columns called `{name}`"))
            .at(place)
            .help("rename one with AS"));
    }
    let part = |(column, origin): (&ResultColumn, Option<String>)| Part {
        name: column.name.clone(),
        data_type: plan.schema().field(column.value).data_type().clone(),
        is_money: column.currency.is_some(),
        is_aside: false,
        untyped: origin.is_some(),
    };

    let (result, mut readings) =
        (Making::new(&setting, name, columns.iter().zip(origins).map(part).collect()), Vec::new());
    if setting.depth != Depth::SchemasOnly {
        let attempt = |mode| {
            let rows = Spool::holding(setting.budget.memory / 16);
            let (done, passes) = running.attempt(&plan, mode, |batch| {
                let column = |place: usize| batch.column(place).clone();
                let values = columns.iter().map(|own| (column(own.value), own.currency.map(column)));
                rows.push(&result.rows(values.collect(), None, batch.num_rows())?)
            })?;
            Ok::<_, Error>((done.map(|()| rows), passes))
        };
        let (mut rows, mut passes) = attempt(Mode::Parallel)?;
        if rows.as_ref().is_err_and(lacks_memory) {
            drop(passes);
            (rows, passes) = attempt(Mode::Frugal)?;
        }
        result.append(&rows.map_err(|error| running.failure(error))?);
        readings = running
            .tables
            .iter()
            .zip(passes)
            .map(|(table, pass)| table.finish(pass, &result))
            .collect::<Result<_>>()?;
    }
    Ok(result.finish(readings))
}
