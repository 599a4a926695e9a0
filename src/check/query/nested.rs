//! Carries currencies into and out of subqueries, through unions and round recursive queries.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Metadata, Schema};
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::expr::{InSubquery, SetComparison};
use datafusion::logical_expr::expr_rewriter::coerce_plan_expr_for_schema;
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, Projection, RecursiveQuery, Subquery, Union, lit,
};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use itertools::Itertools;

use super::currencies::{
    MARK, alias_currency, currency_of, get_fixed_currency, get_present_currency, hidden, is_hidden,
};
use super::later_rows::uncast;
use super::money::{Rewriter, append_currencies, named_after};
use crate::error::Error;
use crate::join::scale_of;

fn visible(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().filter(|column| !is_hidden(&column.name)).map(Expr::Column).collect()
}

fn projected(plan: Arc<LogicalPlan>, columns: Vec<Expr>) -> PlanResult<Arc<LogicalPlan>> {
    Ok(LogicalPlan::Projection(Projection::try_new(columns, plan)?).into())
}

fn subquery_of(node: &mut Expr) -> Option<&mut Subquery> {
    match node {
        Expr::ScalarSubquery(subquery) => Some(subquery),
        Expr::InSubquery(within) => Some(&mut within.subquery),
        Expr::Exists(exists) => Some(&mut exists.subquery),
        Expr::SetComparison(comparison) => Some(&mut comparison.subquery),
        _ => None,
    }
}

/// Inside a subquery, the hidden columns of the query around it have this name.
fn outside(name: &str) -> String {
    hidden(&format!("{}{name}", hidden("")))
}

/// `schema`, and the hidden columns of `outer`.
pub fn within(schema: DFSchema, outer: Option<&DFSchema>) -> PlanResult<DFSchema> {
    let Some(outer) = outer else { return Ok(schema) };
    let currencies = outer.iter().filter(|(_, field)| is_hidden(field.name()));
    let renamed =
        currencies.map(|(table, field)| (table.cloned(), Field::clone(field).with_name(outside(field.name())).into()));
    schema.join(&DFSchema::new_with_metadata(renamed.collect(), Metadata::default())?)
}

/// The hidden columns of the enclosing query, which [`within`] has added to `schema`.
pub fn get_outer_schema(schema: &DFSchema) -> Option<DFSchema> {
    let fields = schema.iter().filter_map(|(table, field)| {
        let name = field.name().strip_prefix(MARK)?.strip_suffix(MARK)?;
        Some((table.cloned(), Field::clone(field).with_name(name).into()))
    });
    DFSchema::new_with_metadata(fields.collect(), Metadata::default()).ok()
}

/// The currency of the value that a subquery gives, as another subquery.
pub fn currency_of_value(inner: &Subquery) -> Option<Expr> {
    let currency = currency_of(visible(&inner.subquery).first()?, inner.subquery.schema())?;
    if get_fixed_currency(&currency).is_some() {
        return Some(currency);
    }
    let subquery = projected(inner.subquery.clone(), vec![currency.alias("currency")]).ok()?;
    Some(Expr::ScalarSubquery(inner.with_plan(subquery)))
}

/// Takes the hidden columns out of a subquery's result, once they have been used.
pub fn without_currencies(mut node: Expr) -> PlanResult<Expr> {
    if let Some(inner) = subquery_of(&mut node)
        && inner.subquery.schema().fields().iter().any(|field| is_hidden(field.name()))
    {
        inner.subquery = projected(inner.subquery.clone(), visible(&inner.subquery))?;
    }
    Ok(node)
}

/// `plan`, with no currency for a null amount.
pub fn mask_currencies(plan: &Arc<LogicalPlan>) -> PlanResult<Arc<LogicalPlan>> {
    let mut columns = visible(plan);
    append_currencies(&mut columns, plan.schema(), get_present_currency);
    projected(plan.clone(), columns)
}

/// The visible columns of `plan`, and then a currency for each that is money in one of `all`: null where it has none.
/// With `keeps_fixed`, a currency stays fixed if it is the same in all of them.
fn aligned(plan: &Arc<LogicalPlan>, all: &[Arc<LogicalPlan>], keeps_fixed: bool) -> PlanResult<Arc<LogicalPlan>> {
    let own = visible(plan);
    let currencies = own.iter().enumerate().filter_map(|(index, column)| {
        let currencies = all.iter().filter_map(|other| currency_of(&visible(other)[index], other.schema()));
        match currencies.map(|currency| get_fixed_currency(&currency)).dedup().collect::<Vec<_>>()[..] {
            [] => None,
            [Some(fixed)] if keeps_fixed => Some(alias_currency(column, lit(fixed))),
            _ => {
                let currency = currency_of(column, plan.schema()).unwrap_or(lit(ScalarValue::UInt16(None)));
                Some(named_after(column, hidden, currency))
            }
        }
    });
    projected(plan.clone(), own.iter().cloned().chain(currencies).collect())
}

pub fn union(inputs: &[Arc<LogicalPlan>]) -> PlanResult<LogicalPlan> {
    let inputs = inputs.iter().map(|input| aligned(input, inputs, true)).collect::<PlanResult<_>>()?;
    TypeCoercionRewriter::coerce_union(Union::try_new_with_loose_types(inputs)?)
}

/// The fixed currency of the value that `IN`, `ANY` or `ALL` tests.
fn get_tested_currency(node: &Expr, schema: &DFSchema) -> Option<Expr> {
    let (Expr::InSubquery(InSubquery { expr, .. }) | Expr::SetComparison(SetComparison { expr, .. })) = node else {
        return None;
    };
    currency_of(expr, schema).filter(|currency| get_fixed_currency(currency).is_some())
}

impl Rewriter<'_> {
    /// Rewrites the subqueries in the expressions of `plan`, whose inputs have `schema`.
    pub(super) fn subqueries(&self, plan: LogicalPlan, schema: &DFSchema) -> PlanResult<LogicalPlan> {
        let rewrite = |mut node: Expr| {
            let (is_value, is_test) = (matches!(node, Expr::ScalarSubquery(_)), matches!(node, Expr::Exists(_)));
            let tested_currency = get_tested_currency(&node, schema);
            let Some(inner) = subquery_of(&mut node) else { return Ok(Transformed::no(node)) };
            if is_value && inner.subquery.schema().fields().iter().any(|field| self.masks.hides(field.name())) {
                let error = Error::job("a subquery gives a masked field as a value");
                return Err(error.help("join its source instead").into());
            }
            let plan = Rewriter { outer: Some(schema), ..*self }.rewrite(LogicalPlan::clone(&inner.subquery))?;
            (inner.outer_ref_columns, inner.subquery) = (plan.all_out_ref_exprs(), plan.into());
            if !is_value && !is_test && currency_of_value(inner).is_some_and(|own| Some(own) != tested_currency) {
                let error = Error::job("IN, ANY and ALL would compare the subquery's amounts without their currencies");
                return Err(error.help("use EXISTS or a join").into());
            }
            Ok(Transformed::yes(node))
        };
        Ok(plan.map_expressions(|expression| expression.transform_up(rewrite))?.data)
    }

    /// The first rows settle which columns are money, and the later ones read them with their currencies.
    pub(super) fn recursive(&self, query: &RecursiveQuery) -> PlanResult<LogicalPlan> {
        let start = [Arc::new(self.rewrite(LogicalPlan::clone(&query.static_term))?)];
        let first = aligned(&start[0], &start, false)?;
        let fields = first.schema().fields().iter().map(|field| Field::clone(field).with_nullable(true));
        let earlier = CteWorkTable::new(&query.name, Schema::new(fields.collect::<Vec<_>>()).into());
        let mut providers = self.providers.clone();
        providers.insert(query.name.clone(), Arc::new(earlier));
        let later = Rewriter { providers: &providers, ..*self }.rewrite(uncast(&query.recursive_term)?)?;
        let later = Arc::unwrap_or_clone(aligned(&later.into(), &start, false)?);
        let mut columns = first.schema().fields().iter().zip(later.schema().fields());
        let is_finer = |own: &DataType, first: &DataType| {
            !first.is_floating() && (own.is_floating() || scale_of(own) > scale_of(first))
        };
        if let Some((field, _)) = columns.find(|(first, own)| is_finer(own.data_type(), first.data_type())) {
            let error = format!("`{}` has more decimal places in the later rows of `{}`", field.name(), query.name);
            return Err(Error::job(error).help("round() it there, to the places that the first rows have").into());
        }
        let later = coerce_plan_expr_for_schema(later, first.schema())?;
        LogicalPlanBuilder::from(first).to_recursive_query(query.name.clone(), later, query.is_distinct)?.build()
    }
}
