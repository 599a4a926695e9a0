//! Cells are text until they have a type, and in text 10 comes before 9. So SQL may not put them in order, nor any text
//! that it makes from them.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, SortExpr};

use super::json;
use super::rewrite::number_literal;
use super::uses::is_date;
use crate::error::{Error, Result};
use crate::normalise::Kind;
use crate::text::is_time;

/// They put the values of their first argument in order.
const SORTING: &[&str] = &["min", "max", "array_min", "array_max", "array_sort"];

pub fn is_by_order(operator: Operator) -> bool {
    matches!(operator, Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq)
}

/// The text of a literal.
pub(super) fn written(value: &Expr) -> Option<&str> {
    value.as_literal()?.try_as_str()?
}

/// A bound such as 'm' says that the order of text is meant, which '20' and '2026-03-01' do not.
fn means_text(value: &Expr) -> bool {
    written(value).is_some_and(|text| !is_date(text) && number_literal(value).is_none()) && !is_local_date(value)
}

/// Whether `value` is a literal such as '14.03.2026', which only the reader of cells can read as a time.
pub(super) fn is_local_date(value: &Expr) -> bool {
    written(value).is_some_and(|text| !is_date(text) && is_time(text)) && number_literal(value).is_none()
}

/// Knows which of the expressions over `schema` give text that has no type of its own.
pub struct Untyped<'a> {
    pub schema: &'a DFSchema,
    /// The name of the cells behind a column or a subquery, if there are any.
    pub behind: &'a dyn Fn(&Expr) -> Option<String>,
}

impl Untyped<'_> {
    /// The name of the cells that `value` is made from, unless it is no longer text.
    pub fn origin(&self, value: &Expr) -> Option<String> {
        let kind = value.get_type(self.schema).map(|data_type| Kind::of(&data_type));
        if kind.is_ok_and(|kind| !matches!(kind, Kind::Text | Kind::Bytes | Kind::Nested)) {
            return None;
        }
        match value {
            Expr::Column(_) | Expr::OuterReferenceColumn(..) | Expr::ScalarSubquery(_) => (self.behind)(value),
            Expr::ScalarFunction(call) if call.name() == json::NAME => Some(format!("{}(..)", json::NAME)),
            Expr::AggregateFunction(call) => self.first_origin(&call.params.args),
            Expr::WindowFunction(call) => self.first_origin(&call.params.args),
            Expr::Case(case) => {
                let results = case.when_then_expr.iter().map(|(_, result)| result).chain(&case.else_expr);
                self.first_origin(results.map(|result| &**result))
            }
            _ => {
                let mut origin = None;
                _ = value.apply_children(|part| {
                    origin = origin.take().or_else(|| self.origin(part));
                    Ok(TreeNodeRecursion::Continue)
                });
                origin
            }
        }
    }

    fn first_origin<'e>(&self, values: impl IntoIterator<Item = &'e Expr>) -> Option<String> {
        values.into_iter().find_map(|value| self.origin(value))
    }

    /// Refuses `node` if it, and not just a part of it, puts cells in order.
    pub fn refuse_order(&self, node: &Expr) -> Result<()> {
        let call = |name: &str, arguments: &[Expr], order: &[SortExpr]| {
            self.refuse(arguments.first().filter(|_| SORTING.contains(&name)))?;
            self.refuse_sort(order)
        };
        match node {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_by_order(*op) => {
                self.refuse_compared(&[left, right])
            }
            Expr::Between(between) => self.refuse_compared(&[&between.expr, &between.low, &between.high]),
            Expr::SetComparison(set) if is_by_order(set.op) => {
                self.refuse_compared(&[&set.expr, &Expr::ScalarSubquery(set.subquery.clone())])
            }
            Expr::ScalarFunction(own) if ["least", "greatest"].contains(&own.name()) => {
                self.refuse_compared(&own.args.iter().collect::<Vec<_>>())
            }
            Expr::ScalarFunction(own) => call(own.name(), &own.args, &[]),
            Expr::AggregateFunction(own) => call(own.func.name(), &own.params.args, &own.params.order_by),
            Expr::WindowFunction(own) => call(own.fun.name(), &own.params.args, &own.params.order_by),
            _ => Ok(()),
        }
    }

    pub fn refuse_sort(&self, order: &[SortExpr]) -> Result<()> {
        self.refuse(order.iter().map(|sort| &sort.expr))
    }

    fn refuse_compared(&self, values: &[&Expr]) -> Result<()> {
        match values.iter().filter(|value| !means_text(value)).count() {
            ..=1 => Ok(()),
            _ => self.refuse(values.iter().copied()),
        }
    }

    fn refuse<'e>(&self, values: impl IntoIterator<Item = &'e Expr>) -> Result<()> {
        self.first_origin(values).map_or(Ok(()), |name| {
            Err(Error::job(format!("`{name}` is text, in which 10 comes before 9")).help(
                "give it a `type` under its source's `columns`: decimal, date, timestamp or, if it does sort as text, text",
            ))
        })
    }
}
