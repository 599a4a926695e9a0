//! Comparisons of money. Amounts in different currencies are never equal, and neither is the greater.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{
    Between, BinaryExpr, Case, ColumnarValue, Expr, Operator, Volatility, create_udf, lit, when,
};

use super::currencies::{currency_of, get_fixed_currency, hidden, merge_currencies, with_code};
use crate::check::shape::Shape;
use crate::error::{Error, Result};
use crate::job::At;
use crate::model::Currencies;
use crate::normalise::sql::{self, Operand, Program};

/// True where `values` are not all in one currency. None if they are not money, or cannot differ in currency.
fn are_mixed(values: &[&Expr], schema: &DFSchema) -> Option<Expr> {
    let currency = merge_currencies(values.iter().filter_map(|value| currency_of(value, schema)))?;
    if get_fixed_currency(&currency).is_some_and(|fixed| fixed != Currencies::UNKNOWN) {
        return None;
    }
    let is_unknown = currency.eq(lit(Currencies::UNKNOWN)).is_true();
    Some(values.iter().fold(is_unknown, |all, value| all.and((*value).clone().is_not_null())))
}

/// `node`, made to heed currencies if it compares money. `ordered` gets a comparison by size and where it is mixed.
pub fn by_currency(node: Expr, schema: &DFSchema, ordered: fn(Expr, Expr) -> PlanResult<Expr>) -> PlanResult<Expr> {
    let are_money = |a: &Expr, b: &Expr| currency_of(a, schema).and(currency_of(b, schema)).is_some();
    let equal = |a: &Expr, b: &Expr| by_currency(a.clone().eq(b.clone()), schema, ordered);
    let (op, values): (_, Vec<&Expr>) = match &node {
        Expr::InList(InList { expr, list, negated }) if list.iter().any(|item| are_money(expr, item)) => {
            let any = list.iter().try_fold(lit(false), |any, item| equal(expr, item).map(|own| any.or(own)))?;
            return Ok(if *negated { !any } else { any });
        }
        Expr::Case(Case { expr: Some(value), when_then_expr: arms, else_expr })
            if arms.iter().any(|(test, _)| are_money(value, test)) =>
        {
            let arms = arms.iter().map(|(test, result)| Ok((equal(value, test)?.into(), result.clone())));
            return Ok(Expr::Case(Case::new(None, arms.collect::<PlanResult<_>>()?, else_expr.clone())));
        }
        Expr::ScalarFunction(call) if call.name() == "nullif" => {
            let Some(mixed) = are_mixed(&call.args.iter().collect::<Vec<_>>(), schema) else { return Ok(node) };
            return when(mixed, call.args[0].clone()).otherwise(node);
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if op.negate().is_some() => (*op, vec![left, right]),
        Expr::Between(Between { expr, low, high, .. }) => (Operator::LtEq, vec![expr, low, high]),
        _ => return Ok(node),
    };
    match (op, are_mixed(&values, schema)) {
        (Operator::Eq | Operator::IsNotDistinctFrom, Some(mixed)) => Ok(node.and(!mixed)),
        (Operator::NotEq | Operator::IsDistinctFrom, Some(mixed)) => Ok(node.or(mixed)),
        (op, Some(mixed)) if sql::is_by_order(op) => ordered(node, mixed),
        _ => Ok(node),
    }
}

/// In a query no answer is safe: false or null would drop the row unseen, and true would do so under `NOT`.
pub fn unless_mixed(comparison: Expr, mixed: Expr) -> PlanResult<Expr> {
    let check = |values: &[ColumnarValue]| match values[1].to_array(1)?.as_boolean().true_count() {
        0 => Ok(values[0].clone()),
        _ => Err(Error::job("this query compares the size of amounts that are not in one currency")
            .help("join or group on currency(amount) too; `<>` finds amounts whose currencies differ")
            .into()),
    };
    let types = vec![DataType::Boolean; 2];
    let function = create_udf("in_one_currency", types, DataType::Boolean, Volatility::Immutable, Arc::new(check));
    Ok(function.call(vec![comparison, mixed]))
}

/// A condition over the fields of `shape`, made to heed their currencies. A mixed comparison by size is null.
pub fn condition(
    text: &At<String>,
    operand: &mut dyn FnMut(&str) -> Result<Operand>,
    shape: &Shape,
    known: &Currencies,
) -> Result<Program> {
    sql::compile_condition(text, operand, |condition, operands| heeding(condition, operands, shape, known))
}

fn heeding(condition: Expr, operands: &mut Vec<Operand>, shape: &Shape, known: &Currencies) -> PlanResult<Expr> {
    let currency = |amount: &Operand| {
        let place = shape.fields.iter().find(|field| field.value == amount.place)?.currency?;
        Some(Operand { name: hidden(&amount.name), data_type: shape.data_type(place).clone(), place, ..amount.clone() })
    };
    let currencies: Vec<Operand> = operands.iter().filter_map(currency).collect();
    let may_mix = currencies.len() > 1;
    operands.extend(currencies);
    let schema = DFSchema::try_from(sql::schema_of(operands))?;
    let heed = |node| match with_code(node, &schema, known)? {
        node if may_mix => by_currency(node, &schema, |comparison, mixed| when(!mixed, comparison).end()),
        node => Ok(node),
    };
    Ok(condition.transform_up(|node| heed(node).map(Transformed::yes))?.data)
}
