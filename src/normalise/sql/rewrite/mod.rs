//! Walks an expression, and gives each part what it needs to be exact: its [`cells`] read, its values made [`alike`],
//! and our own [`arithmetic`].

mod alike;
mod arithmetic;
mod cells;
mod chains;

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, new_empty_array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::expr::{InSubquery, SetComparison};
use datafusion::logical_expr::{BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator, Volatility, create_udf, lit};

use super::{Operand, Options, Program, ROW, currency, json, order, physical, schema_of, simplifier, wrong};
use crate::error::{Error, Place, Result};
use crate::normalise::Kind;
use crate::normalise::binder::Binder;
pub use alike::require_alike;
pub use arithmetic::number_literal;
use cells::row_numbers;
pub use chains::split_chain;

/// A rerun must give the same answer.
const CHANGING: &[&str] = &["now", "current_date", "current_time", "random", "uuid"];
/// Their first argument is a number.
const NUMERIC: &[&str] = &["abs", "signum"];
const ROUNDING: &[&str] = &["round", "trunc", "ceil", "floor"];
/// They give one of their arguments.
const CHOOSING: &[&str] = &["coalesce", "nvl", "nullif"];

pub struct Rewriter<'a, 'b> {
    /// None where the operands are fields, whose text stays text.
    binder: Option<&'a mut Binder<'b>>,
    operands: Vec<Operand>,
    schema: Arc<DFSchema>,
    options: &'a Options,
    place: &'a Place,
    reads_cells: bool,
    /// A cell that is read now is null if it is unreadable, and no problem.
    forgives: bool,
}

impl<'a, 'b> Rewriter<'a, 'b> {
    pub fn new(
        binder: Option<&'a mut Binder<'b>>,
        operands: Vec<Operand>,
        options: &'a Options,
        place: &'a Place,
    ) -> Result<Self> {
        let schema = Arc::new(DFSchema::try_from(schema_of(&operands))?);
        Ok(Self { binder, operands, schema, options, place, reads_cells: false, forgives: false })
    }

    pub fn of_query(schema: Arc<DFSchema>, options: &'a Options, place: &'a Place) -> Self {
        Self { binder: None, operands: Vec::new(), schema, options, place, reads_cells: false, forgives: false }
    }

    pub fn finish(mut self, expression: Expr) -> Result<Program> {
        let rewritten = self.rewrite(expression, self.options.will_be_rounded);
        rewritten.and_then(|expression| self.program(expression)).map_err(|error| wrong(error, self.place))
    }

    fn program(&self, expression: Expr) -> PlanResult<Program> {
        Ok(Program {
            is_masked: false,
            gives_untyped_text: self.is_untyped(&expression),
            mark: self.fixed_mark(&expression),
            expression: physical(expression, &self.schema)?,
            schema: self.schema.inner().clone(),
            places: self.operands.iter().map(|operand| operand.place).collect(),
            place: self.place.clone(),
            reads_cells: self.reads_cells,
        })
    }

    fn kind(&self, expression: &Expr) -> PlanResult<Kind> {
        Ok(Kind::of(&expression.get_type(&self.schema)?))
    }

    /// A call of `kernel`, whose result's type is learnt by running it on no rows.
    fn call(
        &self,
        name: &str,
        arguments: Vec<Expr>,
        kernel: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> PlanResult<Expr> {
        let types: Vec<DataType> =
            arguments.iter().map(|argument| argument.get_type(&self.schema)).collect::<PlanResult<_>>()?;
        let returns = kernel(&types.iter().map(new_empty_array).collect::<Vec<_>>())?.data_type().clone();
        let run = move |values: &[ColumnarValue]| {
            Ok(ColumnarValue::Array(kernel(&ColumnarValue::values_to_arrays(values)?)?))
        };
        Ok(create_udf(name, types, returns, Volatility::Immutable, Arc::new(run)).call(arguments))
    }

    /// With `rounded`, the job rounds what this is part of, so a quotient need not end.
    pub fn rewrite(&mut self, mut expression: Expr, rounded: bool) -> PlanResult<Expr> {
        if let Expr::BinaryExpr(BinaryExpr { op, .. }) = expression {
            match op {
                Operator::And | Operator::Or => return self.rewrite_conditions(&expression, op),
                Operator::Plus | Operator::Minus => return self.rewrite_sum(expression, rounded),
                _ => {}
            }
        }
        // Dividing last keeps a / 3 * 1.5 exact.
        if let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Multiply, right }) = &expression
            && let Some((quotient, factor)) = [(left, right), (right, left)].into_iter().find_map(|(a, b)| match &**a {
                Expr::BinaryExpr(quotient) if quotient.op == Operator::Divide => Some((quotient.clone(), b.clone())),
                _ => None,
            })
        {
            return self.rewrite((*quotient.left * *factor) / *quotient.right, rounded);
        }
        let rounds = match &expression {
            Expr::ScalarFunction(call) => ROUNDING.contains(&call.name()),
            Expr::BinaryExpr(binary) => !binary.op.is_numerical_operators(),
            other => matches!(other, Expr::Cast(_) | Expr::TryCast(_)),
        };
        expression =
            expression.map_children(|child| self.rewrite(child, rounded || rounds).map(Transformed::yes))?.data;
        match &mut expression {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if op.is_numerical_operators() => {
                expression = self.arithmetic(*left.clone(), *op, *right.clone(), rounded)?;
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if op.negate().is_some() => {
                self.alike(vec![left, right], order::is_by_order(*op))?;
            }
            Expr::Between(between) => self.alike(vec![&mut between.expr, &mut between.low, &mut between.high], true)?,
            Expr::InList(within) => {
                self.alike([&mut *within.expr].into_iter().chain(&mut within.list).collect(), false)?;
                // A long list is searched by bits, and adding zero turns -0.0 into 0.0.
                if let Kind::Float { single } = self.kind(&within.expr)? {
                    *within.expr = *within.expr.clone() + if single { lit(0f32) } else { lit(0f64) };
                }
            }
            Expr::InSubquery(InSubquery { expr, subquery, .. })
            | Expr::SetComparison(SetComparison { expr, subquery, .. }) => {
                let given = subquery.subquery.schema().fields().first();
                given.map_or(Ok(()), |given| require_alike(&expr.get_type(&self.schema)?, given.data_type()))?;
            }
            Expr::Case(case) => {
                let (tests, results): (Vec<_>, Vec<_>) =
                    case.when_then_expr.iter_mut().map(|(a, b)| (&mut **a, &mut **b)).unzip();
                self.alike(results.into_iter().chain(case.else_expr.as_deref_mut()).collect(), false)?;
                if let Some(value) = case.expr.as_deref_mut() {
                    self.alike([value].into_iter().chain(tests).collect(), false)?;
                }
            }
            Expr::AggregateFunction(call) if call.func.name() == "sum" => {
                call.params.args.iter_mut().try_for_each(|value| self.before_sum(value))?;
            }
            Expr::WindowFunction(call) if call.fun.name() == "sum" => {
                call.params.args.iter_mut().try_for_each(|value| self.before_sum(value))?;
            }
            Expr::Cast(change) => self.before_cast(&mut change.expr, change.field.data_type())?,
            Expr::TryCast(change) => {
                self.forgives = true;
                self.before_cast(&mut change.expr, change.field.data_type())?;
                self.forgives = false;
            }
            Expr::ScalarFunction(call) => match call.name() {
                name if CHANGING.contains(&name) => {
                    let error =
                        Error::job(format!("`{name}()` would give another answer when the period is run again"));
                    return Err(error.help("use `period_by` to keep the rows of the period").into());
                }
                currency::NAME => return Err(currency::needs_money().into()),
                json::NAME => {
                    self.reads_cells = true;
                    // A query's rows have no numbers, so there a document that is not JSON is an error.
                    let rows = self.schema.has_column_with_unqualified_name(ROW).then(row_numbers);
                    let arguments = call.args.iter().cloned().chain(rows).collect::<Vec<_>>();
                    if call.args.len() != 2 {
                        return Err(Error::job("`json_extract` takes a document and a path such as '$.amount'").into());
                    }
                    expression = self.call(json::NAME, arguments, json::evaluate)?;
                }
                name if ROUNDING.contains(&name) => {
                    call.args.iter_mut().take(1).try_for_each(|value| self.before_rounding(value))?;
                    // The result's type depends on the number of places, once that is a plain literal.
                    let simplifier = simplifier(&self.schema);
                    return simplifier.simplify(simplifier.coerce(expression, &self.schema)?);
                }
                "greatest" | "least" => {
                    if self.options.exact {
                        call.args.iter_mut().try_for_each(|value| self.number(value))?;
                    }
                    self.alike(call.args.iter_mut().collect(), true)?
                }
                name if NUMERIC.contains(&name) => {
                    call.args.iter_mut().take(1).try_for_each(|value| self.number(value))?
                }
                name if CHOOSING.contains(&name) => self.alike(call.args.iter_mut().collect(), false)?,
                _ => {}
            },
            _ => {}
        }
        self.refuse_text_order(&expression)?;
        simplifier(&self.schema).coerce(expression, &self.schema)
    }
}
