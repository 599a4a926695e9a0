//! SQL expressions over a file's columns: `where`, a field's `sql` and `deleted`.
//!
//! DataFusion parses and evaluates them. In between they are rewritten, so that names follow the job's rule,
//! arithmetic is exact or an error, and text that is used as a number or a time is read by its column's convention.

pub mod currency;
mod json;
mod names;
mod order;
mod rewrite;
mod uses;

use std::cell::RefCell;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array, new_empty_array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::error::DataFusionError;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use datafusion::prelude::SessionConfig;

pub use crate::job::grammar::names_in;
pub use names::replace_operators;
pub use order::{Untyped, is_by_order};
pub use rewrite::{require_alike, split_chain};
pub use uses::kinds_in;

use super::binder::Binder;
use super::findings::Findings;
use crate::error::{Error, Fault, Place, Result};
use crate::job::At;
use crate::text::{DecimalMark, TimeFormat};
use rewrite::Rewriter;

/// The column that tells a function which rows it was given, since `CASE` passes on only some.
const ROW: &str = "tieout:row";

thread_local! {
    /// What the functions that read cells have found during one evaluation.
    static FINDINGS: RefCell<Findings> = RefCell::default();
}

/// A session with our functions and settings, and nothing to read.
pub fn session() -> SessionStateBuilder {
    let config = SessionConfig::new().set_bool("datafusion.sql_parser.parse_float_as_decimal", true);
    let mut builder = SessionStateBuilder::new().with_config(config).with_default_features();
    builder.scalar_functions().get_or_insert_default().extend([json::extract().into(), currency::function().into()]);
    builder
}

static SESSION: LazyLock<SessionState> = LazyLock::new(|| session().build());

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub mark: Option<DecimalMark>,
    pub format: Option<TimeFormat>,
    /// The result is money or a decimal, so floats are read as decimals before they are used.
    pub exact: bool,
    pub will_be_rounded: bool,
}

/// A column that an expression uses.
#[derive(Clone, Debug)]
pub struct Operand {
    pub name: String,
    pub data_type: DataType,
    /// Its place in the batches that the expression is given.
    pub place: usize,
    pub untyped: bool,
    pub mark: Option<DecimalMark>,
}

#[derive(Debug)]
pub struct Program {
    expression: Arc<dyn PhysicalExpr>,
    /// The operands, then [`ROW`].
    schema: SchemaRef,
    places: Vec<usize>,
    place: Place,
    reads_cells: bool,
    is_masked: bool,
    /// Any text that it gives comes from cells that have no type of their own.
    pub gives_untyped_text: bool,
    /// The decimal mark that the format of those cells fixes.
    pub mark: Option<DecimalMark>,
}

/// A fault in a job's SQL is the job's, unless it is one of ours that DataFusion passed on.
pub fn wrong(error: DataFusionError, place: &Place) -> Error {
    let cause = error.find_root().message().into_owned();
    match Error::from(error) {
        ours if ours.fault() != Fault::Internal => ours.at(place),
        _ => {
            // Where no function fits, DataFusion lists all that it tried, and calls that a bug of its own.
            let unfit = cause.find("No function matches").and_then(|start| cause[start..].split(". ").next());
            let error = Error::job(format!("this SQL does not work: {}", unfit.unwrap_or(cause.trim()))).at(place);
            let cure = "a field from a text file is text (Utf8View) until it has a `type` under its source's `columns`";
            if cause.contains("Utf8View") { error.help(cure) } else { error }
        }
    }
}

/// Compiles SQL over the columns of a source's files.
pub(super) fn compile(binder: &mut Binder, text: &At<&str>, options: &Options) -> Result<Program> {
    let mut operand = |name: &str| {
        let (column, place) = binder.column(name)?;
        let (untyped, mark) = (column.untyped || column.mixed.is_some(), column.mark);
        Ok(Operand { name: column.name.clone(), data_type: column.data_type.clone(), place, untyped, mark })
    };
    let (expression, operands) = names::parse(text, &mut operand)?;
    Rewriter::new(Some(binder), operands, options, &text.place)?.finish(expression)
}

pub(super) fn compile_filter(binder: &mut Binder, text: &At<String>, mark: Option<DecimalMark>) -> Result<Program> {
    let options = Options { mark, will_be_rounded: true, ..Options::default() };
    compile(binder, &text.with(text.as_str()), &options)?.into_condition()
}

/// Compiles a condition over fields, whose values have their types already. `adjust` may add operands.
pub fn compile_condition(
    text: &At<String>,
    operand: &mut dyn FnMut(&str) -> Result<Operand>,
    adjust: impl FnOnce(Expr, &mut Vec<Operand>) -> datafusion::error::Result<Expr>,
) -> Result<Program> {
    let (expression, mut operands) = names::parse(&text.with(text.as_str()), operand)?;
    let expression = adjust(expression, &mut operands).map_err(|error| wrong(error, &text.place))?;
    let options = Options { will_be_rounded: true, ..Options::default() };
    Rewriter::new(None, operands, &options, &text.place)?.finish(expression)?.into_condition()
}

/// Holds one expression of a query's plan to the same rules.
pub fn make_exact(expression: Expr, schema: &Arc<DFSchema>, place: &Place) -> datafusion::error::Result<Expr> {
    Rewriter::of_query(schema.clone(), &Options::default(), place).rewrite(expression, false)
}

pub fn schema_of(operands: &[Operand]) -> SchemaRef {
    let fields = operands.iter().map(|operand| Field::new(&operand.name, operand.data_type.clone(), true));
    Arc::new(Schema::new(fields.chain([Field::new(ROW, DataType::UInt32, false)]).collect::<Vec<_>>()))
}

fn simplifier(schema: &Arc<DFSchema>) -> ExprSimplifier {
    ExprSimplifier::new(SimplifyContext::builder().with_schema(schema.clone()).build())
}

fn physical(expression: Expr, schema: &Arc<DFSchema>) -> datafusion::error::Result<Arc<dyn PhysicalExpr>> {
    let simplifier = simplifier(schema);
    SESSION.create_physical_expr(simplifier.simplify(simplifier.coerce(expression, schema)?)?, schema)
}

impl Program {
    /// Keeps values out of what a condition reports, if it reads masked ones.
    pub fn masked(self, is_masked: bool) -> Self {
        Self { is_masked, ..self }
    }

    pub(super) fn discreet(&self, error: Error) -> Error {
        if self.is_masked { error.reworded("this SQL does not work on the masked values that it reads") } else { error }
    }

    fn into_condition(self) -> Result<Self> {
        match self.expression.data_type(&self.schema)? {
            DataType::Boolean => Ok(self),
            other => Err(Error::job(format!("this SQL gives {other}, not true or false"))
                .at(&self.place)
                .help("write a condition, such as status = 'paid'")),
        }
    }

    pub fn evaluate(&self, batch: &RecordBatch, findings: &mut Findings) -> Result<ArrayRef> {
        let rows = batch.num_rows();
        if rows == 0 {
            return Ok(new_empty_array(&self.expression.data_type(&self.schema).map_err(|e| wrong(e, &self.place))?));
        }
        let numbers: ArrayRef = Arc::new(UInt32Array::from_iter_values(0..rows as u32));
        let arrays = self.places.iter().map(|place| batch.column(*place).clone()).chain([numbers]).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let operands = RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?;
        let result = self.expression.evaluate(&operands).and_then(|values| values.into_array(rows));
        findings.absorb(FINDINGS.take(), |row| row);
        if self.is_masked {
            findings.mask();
        }
        result.map_err(|error| self.discreet(wrong(error, &self.place)))
    }

    /// What the condition says about statistics. One that reads cells must see them all, to report the unreadable.
    pub fn pruning(&self) -> Option<PruningPredicate> {
        let builder = PruningPredicateBuilder::new().with_file_schema(self.schema.clone());
        builder.try_build(self.expression.clone()).ok().filter(|pruning| !self.reads_cells && !pruning.always_true())
    }
}
