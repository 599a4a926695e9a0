//! Derives the currency of an expression from the hidden columns that accompany its money.
//!
//! A currency expression is a `UInt16`, which is null for a plain number that replaces an amount. If it is the same in
//! every row, the hidden column's name contains it, so that an outer join or an empty sum cannot lose it.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringViewArray, UInt16Array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, UInt16Type};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{
    BinaryExpr, Case, Cast, ColumnarValue, Expr, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    TryCast, Volatility, create_udf, lit, out_ref_col,
};
use itertools::Itertools;

use super::nested;
use crate::model::{Currencies, Currency};
use crate::normalise::sql;

pub const MARK: char = '\u{1}';
const MERGE_FUNCTION: &str = "merge_currencies";

pub fn hidden(name: &str) -> String {
    format!("{name}{MARK}")
}

/// An aggregate has two hidden columns: the least of its currencies, and the greatest.
pub fn name_greatest_currency(name: &str) -> String {
    hidden(&hidden(name))
}

pub fn name_fixed_currency(name: &str, currency: Currency) -> String {
    hidden(&format!("{}{currency}", hidden(name)))
}

pub fn is_hidden(name: &str) -> bool {
    name.ends_with(MARK)
}

/// The index of the hidden column that accompanies `column`, and its currency if that is fixed.
pub fn find_hidden_column(schema: &DFSchema, column: &Column) -> Option<(usize, Option<Currency>)> {
    schema.iter().enumerate().find_map(|(index, (table, field))| {
        let suffix = field.name().strip_prefix(&column.name)?.strip_prefix(MARK)?;
        let currency = if suffix.is_empty() { None } else { Some(suffix.strip_suffix(MARK)?.parse().ok()?) };
        (column.relation.is_none() || column.relation.as_ref() == table).then_some((index, currency))
    })
}

pub fn get_fixed_currency(currency: &Expr) -> Option<Currency> {
    if let Expr::Literal(ScalarValue::UInt16(currency), _) = currency { *currency } else { None }
}

/// Names `currency` as the hidden column of the column that `amount` produces.
pub fn alias_currency(amount: &Expr, currency: Expr) -> Expr {
    let (table, name) = amount.qualified_name();
    let name = get_fixed_currency(&currency).map_or_else(|| hidden(&name), |fixed| name_fixed_currency(&name, fixed));
    currency.alias_qualified(table, name)
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum Kernel {
    /// Of any number of currencies: the one that all non-null arguments share, else the unknown currency.
    Merge,
    /// Of an amount and its currency: the currency, or null where the amount is null.
    Mask,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct CurrencyFunction(Kernel, Signature);

impl Kernel {
    fn call(self, arguments: Vec<Expr>) -> Expr {
        ScalarUDF::from(CurrencyFunction(self, Signature::variadic_any(Volatility::Immutable))).call(arguments)
    }
}

impl ScalarUDFImpl for CurrencyFunction {
    fn name(&self) -> &str {
        match self.0 {
            Kernel::Merge => MERGE_FUNCTION,
            Kernel::Mask => "mask_currency",
        }
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, _: &[DataType]) -> PlanResult<DataType> {
        Ok(DataType::UInt16)
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> PlanResult<ColumnarValue> {
        let arrays = ColumnarValue::values_to_arrays(&arguments.args)?;
        let get_currencies = |array: &ArrayRef| array.as_primitive::<UInt16Type>().clone();
        let result = match self.0 {
            Kernel::Merge => arrays[1..].iter().map(get_currencies).fold(get_currencies(&arrays[0]), merge_arrays),
            Kernel::Mask => {
                let nulls = NullBuffer::union(arrays[0].logical_nulls().as_ref(), arrays[1].nulls());
                UInt16Array::new(get_currencies(&arrays[1]).values().clone(), nulls)
            }
        };
        Ok(ColumnarValue::Array(Arc::new(result)))
    }
}

fn merge_arrays(left: UInt16Array, right: UInt16Array) -> UInt16Array {
    if left == right {
        return left;
    }
    let merge_pair = |pair| match pair {
        (Some(left), Some(right)) if left != right => Some(Currencies::UNKNOWN),
        (left, right) => left.or(right),
    };
    left.iter().zip(&right).map(merge_pair).collect()
}

/// The currency of a value that is computed from amounts in `currencies`. None if there are none.
pub fn merge_currencies(currencies: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    let flatten = |currency| match currency {
        Expr::ScalarFunction(call) if call.name() == MERGE_FUNCTION => call.args,
        currency => vec![currency],
    };
    let mut distinct: Vec<Expr> = currencies.into_iter().flat_map(flatten).unique().collect();
    if distinct.len() > 1 { Some(Kernel::Merge.call(distinct)) } else { distinct.pop() }
}

/// Like [`currency_of`], but null where `amount` is null. Null amounts are thus one group, and no part of a sum.
pub fn get_present_currency(amount: &Expr, schema: &DFSchema) -> Option<Expr> {
    let currency = currency_of(amount, schema)?;
    Some(if get_fixed_currency(&currency).is_some() { currency } else { mask_currency(amount, currency) })
}

pub fn mask_currency(amount: &Expr, currency: Expr) -> Expr {
    Kernel::Mask.call(vec![amount.clone().unalias(), currency])
}

/// Appends every currency that `currency` can take, without the conditions that select among them.
fn collect_alternatives(currency: &Expr, alternatives: &mut Vec<Expr>) {
    match currency {
        Expr::Case(case) => {
            let results = case.when_then_expr.iter().map(|(_, result)| result).chain(&case.else_expr);
            results.for_each(|result| collect_alternatives(result, alternatives));
        }
        Expr::ScalarFunction(call) if call.name() == MERGE_FUNCTION => {
            call.args.iter().for_each(|argument| collect_alternatives(argument, alternatives));
        }
        Expr::ScalarFunction(call) => collect_alternatives(&call.args[call.args.len() - 1], alternatives),
        _ => alternatives.push(currency.clone()),
    }
}

/// The currency of a `CASE` with these `arms`. A plain number, as in `ELSE 0`, takes the currency of the other results.
fn select_currency(
    operand: Option<Box<Expr>>,
    arms: Vec<(Expr, Option<Expr>)>,
    otherwise: Option<Expr>,
) -> Option<Expr> {
    let mut alternatives = Vec::new();
    for currency in arms.iter().filter_map(|(_, currency)| currency.as_ref()).chain(&otherwise) {
        collect_alternatives(currency, &mut alternatives);
    }
    if let Ok(only) = alternatives.iter().all_equal_value() {
        return Some(only.clone());
    }
    let default = merge_currencies(alternatives)?;
    let or_default = |currency: Option<Expr>| Box::new(currency.unwrap_or_else(|| default.clone()));
    let arms = arms.into_iter().map(|(condition, currency)| (Box::new(condition), or_default(currency))).collect();
    Some(Expr::Case(Case::new(operand, arms, Some(or_default(otherwise)))))
}

/// `to_expression` refers to a hidden column of `schema`.
fn get_column_currency(column: &Column, schema: &DFSchema, to_expression: fn(Column) -> Expr) -> Option<Expr> {
    if let (_, Some(currency)) = find_hidden_column(schema, column)? {
        return Some(lit(currency));
    }
    let names = [hidden(&column.name), name_greatest_currency(&column.name)];
    let columns = names.map(|name| Column::new(column.relation.clone(), name));
    merge_currencies(columns.into_iter().filter(|column| schema.has_column(column)).map(to_expression))
}

/// The currency of an expression, if it is money.
pub fn currency_of(expression: &Expr, schema: &DFSchema) -> Option<Expr> {
    let get_currency = |expression: &Expr| currency_of(expression, schema);
    match expression {
        Expr::Column(column) => get_column_currency(column, schema, Expr::Column),
        Expr::OuterReferenceColumn(_, column) => {
            get_column_currency(column, &nested::get_outer_schema(schema)?, |it| out_ref_col(DataType::UInt16, it))
        }
        Expr::ScalarSubquery(inner) => nested::currency_of_value(inner),
        Expr::Alias(alias) => get_currency(&alias.expr),
        Expr::Negative(value) => get_currency(value),
        Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) => {
            get_currency(expr).filter(|_| field.data_type().is_numeric())
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Divide, right }) => {
            get_currency(left).filter(|_| get_currency(right).is_none())
        }
        Expr::BinaryExpr(BinaryExpr { op, .. }) if op.is_numerical_operators() => {
            let is_merging = |op: Operator| op.is_numerical_operators() && op != Operator::Divide;
            merge_currencies(sql::split_chain(expression, is_merging).into_iter().filter_map(get_currency))
        }
        Expr::ScalarFunction(call) => match call.name() {
            "coalesce" | "nvl" => {
                let arms = call.args.iter().map(|value| (value.clone().is_not_null(), get_currency(value)));
                select_currency(None, arms.collect(), None)
            }
            "greatest" | "least" => {
                merge_currencies(call.args.iter().filter_map(|value| get_present_currency(value, schema)))
            }
            "abs" | "round" | "trunc" | "ceil" | "floor" | "nullif" => get_currency(call.args.first()?),
            _ => None,
        },
        Expr::Case(case) => {
            let arms = case.when_then_expr.iter().map(|(test, result)| (Expr::clone(test), get_currency(result)));
            select_currency(case.expr.clone(), arms.collect(), case.else_expr.as_deref().and_then(get_currency))
        }
        _ => None,
    }
}

/// `node`, with the hidden column's code in its place if it is `currency(amount)`.
pub fn with_code(node: Expr, schema: &DFSchema, known: &Currencies) -> PlanResult<Expr> {
    let amount = match &node {
        Expr::ScalarFunction(call) if call.name() == sql::currency::NAME => call.args.first(),
        _ => return Ok(node),
    };
    let currency = amount.and_then(|amount| Some(mask_currency(amount, currency_of(amount, schema)?)));
    let currency = currency.ok_or_else(sql::currency::needs_money)?;
    let codes = StringViewArray::from_iter_values(known.all().map(|currency| known.code(currency)));
    let spell = move |values: &[ColumnarValue]| {
        Ok(ColumnarValue::Array(take(&codes, &ColumnarValue::values_to_arrays(values)?[0], None)?))
    };
    let types = vec![DataType::UInt16];
    Ok(create_udf("currency_code", types, DataType::Utf8View, Volatility::Immutable, Arc::new(spell))
        .call(vec![currency]))
}
