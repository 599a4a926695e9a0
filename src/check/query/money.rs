//! Rewrites a query's plan so that its arithmetic is exact and money keeps its currency.
//!
//! Beside each column of money runs a hidden one with its currency. Amounts of different currencies are never equal,
//! and what is made from both has the unknown currency, which makes its row invalid.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result as PlanResult;
use datafusion::functions::expr_fn::r#struct;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{enumerate_grouping_sets, merge_schema};
use datafusion::logical_expr::*;

use super::currencies::{
    alias_currency, currency_of, get_fixed_currency, get_present_currency, hidden, mask_currency, name_fixed_currency,
    name_greatest_currency, with_code,
};
use super::unmasking::refuse_unmasking;
use super::{compare, nested};
use crate::error::{Error, Place};
use crate::job::Masks;
use crate::model::Currencies;
use crate::normalise::sql;

/// Aggregates and window functions whose result is an amount like their argument.
const MERGING: &[&str] =
    &["sum", "min", "max", "median", "any_value", "first_value", "last_value", "nth_value", "lag", "lead"];

/// `expression` for the hidden column beside the one that `beside` makes.
pub fn named_after(beside: &Expr, name: impl Fn(&str) -> String, expression: Expr) -> Expr {
    let (table, own) = beside.qualified_name();
    expression.alias_qualified(table, name(&own))
}

/// The hidden columns for an aggregate or a window over money.
fn currencies_over(expression: &Expr, schema: &DFSchema) -> Vec<Expr> {
    let call = expression.clone().unalias();
    let amount = match &call {
        Expr::AggregateFunction(call) if MERGING.contains(&call.func.name()) => call.params.args.first(),
        Expr::WindowFunction(call) if MERGING.contains(&call.fun.name()) => call.params.args.first(),
        _ => None,
    };
    let Some(currency) = amount.and_then(|amount| get_present_currency(amount, schema)) else { return Vec::new() };
    let apply = |function: Arc<AggregateUDF>| match call.clone() {
        Expr::WindowFunction(call) => {
            let WindowFunction { mut fun, mut params } = *call;
            params.args[0] = currency.clone();
            if let WindowFunctionDefinition::AggregateUDF(_) = fun {
                (fun, params.distinct) = (function.into(), false);
            } else {
                params.args.truncate(2);
            }
            Expr::from(WindowFunction { fun, params })
        }
        call => {
            let filter = if let Expr::AggregateFunction(call) = call { call.params.filter } else { None };
            let arguments = vec![currency.clone()];
            Expr::AggregateFunction(AggregateFunction::new_udf(function, arguments, false, filter, Vec::new(), None))
        }
    };
    match get_fixed_currency(&currency) {
        Some(fixed) => vec![named_after(expression, |name| name_fixed_currency(name, fixed), apply(min_udaf()))],
        None => vec![
            named_after(expression, hidden, apply(min_udaf())),
            named_after(expression, name_greatest_currency, apply(max_udaf())),
        ],
    }
}

/// Appends a hidden column for each amount among `expressions`.
pub fn append_currencies(
    expressions: &mut Vec<Expr>,
    schema: &DFSchema,
    get_currency: fn(&Expr, &DFSchema) -> Option<Expr>,
) {
    let currencies = expressions.iter().filter_map(|own| Some(alias_currency(own, get_currency(own, schema)?)));
    expressions.extend(currencies.collect::<Vec<_>>());
}

/// Whatever is grouped by an amount is grouped by its currency too, in each set of a `ROLLUP` or a `CUBE`.
fn group_by_currencies(groups: &mut Vec<Expr>, schema: &DFSchema) -> PlanResult<()> {
    if groups.iter().any(|group| matches!(group, Expr::GroupingSet(_))) {
        // Beside another, a set is spelled out.
        *groups = enumerate_grouping_sets([groups.clone(), vec![grouping_set(vec![Vec::new()])]].concat())?;
    }
    match &mut groups[..] {
        [Expr::GroupingSet(GroupingSet::GroupingSets(sets))] => {
            sets.iter_mut().for_each(|set| append_currencies(set, schema, get_present_currency))
        }
        _ => append_currencies(groups, schema, get_present_currency),
    }
    Ok(())
}

/// Rewrites each member of grouping sets once, since two rewritten copies of an expression are not equal.
fn by_member(expression: Expr, rewrite: impl Fn(Expr) -> PlanResult<Expr>) -> PlanResult<Expr> {
    let Expr::GroupingSet(sets) = &expression else { return rewrite(expression) };
    let members = sets.distinct_expr().into_iter().map(|own| Ok((own.clone(), rewrite(own.clone())?)));
    let members: Vec<(Expr, Expr)> = members.collect::<PlanResult<_>>()?;
    let rewritten = |own: Expr| members.iter().find(|(member, _)| *member == own).map_or(own, |(_, new)| new.clone());
    Ok(expression.map_children(|own| Ok(Transformed::yes(rewritten(own))))?.data)
}

/// The functions of one window must share their order, but two rewritten copies of an expression are not equal.
fn by_order(window: Window) -> PlanResult<LogicalPlan> {
    let order = |function: &Expr| match function.clone().unalias_nested().data {
        Expr::WindowFunction(call) => Some((call.params.partition_by, call.params.order_by)),
        _ => None,
    };
    let mut runs = window.window_expr.chunk_by(|a, b| order(a) == order(b));
    let stack = |input: LogicalPlan, run: &[Expr]| Window::try_new(run.to_vec(), input.into()).map(LogicalPlan::Window);
    runs.try_fold(LogicalPlan::clone(&window.input), stack)
}

pub struct Rewriter<'a> {
    /// With their hidden columns.
    pub providers: &'a HashMap<String, Arc<dyn TableProvider>>,
    pub currencies: &'a Currencies,
    pub masks: &'a Masks,
    pub place: &'a Place,
    /// In a subquery, the columns of the query around it.
    pub outer: Option<&'a DFSchema>,
}

impl Rewriter<'_> {
    pub fn rewrite(&self, plan: LogicalPlan) -> PlanResult<LogicalPlan> {
        if let LogicalPlan::RecursiveQuery(query) = &plan {
            return refuse_unmasking(&plan, self.masks).and_then(|()| self.recursive(query));
        }
        let plan = plan.map_children(|input| self.rewrite(input).map(Transformed::yes))?.data;
        refuse_unmasking(&plan, self.masks)?;
        let schema = merge_schema(&plan.inputs());
        let mut plan = self.subqueries(plan, &schema)?;
        let schema = Arc::new(nested::within(schema, self.outer)?);
        match &mut plan {
            LogicalPlan::TableScan(scan) if !scan.source.schema().fields().is_empty() || scan.projection.is_none() => {
                let Some(provider) = self.providers.get(scan.table_name.table()) else { return Ok(plan) };
                return LogicalPlanBuilder::scan(scan.table_name.clone(), provider_as_source(provider.clone()), None)?
                    .build();
            }
            LogicalPlan::Union(union) => return nested::union(&union.inputs),
            LogicalPlan::Projection(projection) => append_currencies(&mut projection.expr, &schema, currency_of),
            LogicalPlan::Distinct(Distinct::On(distinct)) => {
                append_currencies(&mut distinct.select_expr, &schema, currency_of)
            }
            LogicalPlan::Distinct(Distinct::All(input)) => *input = nested::mask_currencies(input)?,
            LogicalPlan::Aggregate(aggregate) => {
                group_by_currencies(&mut aggregate.group_expr, &schema)?;
                let more: Vec<Expr> =
                    aggregate.aggr_expr.iter().flat_map(|own| currencies_over(own, &schema)).collect();
                aggregate.aggr_expr.extend(more);
            }
            LogicalPlan::Window(window) => {
                let more: Vec<Expr> = window.window_expr.iter().flat_map(|own| currencies_over(own, &schema)).collect();
                window.window_expr.extend(more);
            }
            LogicalPlan::Join(join) => {
                let (left, right) = (join.left.schema().clone(), join.right.schema().clone());
                let pair_currencies = |(a, b): &(Expr, Expr)| {
                    let (of_a, of_b) = currency_of(a, &left).zip(currency_of(b, &right))?;
                    let are_equal = of_a == of_b && get_fixed_currency(&of_a).is_some();
                    (!are_equal).then(|| (mask_currency(a, of_a), mask_currency(b, of_b)))
                };
                let both: Vec<_> = join.on.iter().filter_map(pair_currencies).collect();
                for (a, b) in &join.on {
                    sql::require_alike(&a.get_type(&left)?, &b.get_type(&right)?)?;
                }
                join.on.extend(both);
            }
            // Its conditions are no expressions, so no rule for currencies or for the order of text would see them.
            LogicalPlan::AsOfJoin(_) => {
                let cure = "join on the key and the condition, and keep the nearest row with `row_number()`";
                return Err(Error::job("ASOF JOIN is not supported").help(cure).into());
            }
            LogicalPlan::MaterializedCte(_) => {
                return Err(Error::job("MATERIALIZED is not supported").help("leave it out").into());
            }
            // Each is named, so that a kind of plan that DataFusion gains cannot slip past the rules.
            LogicalPlan::Filter(_)
            | LogicalPlan::Sort(_)
            | LogicalPlan::Limit(_)
            | LogicalPlan::TableScan(_)
            | LogicalPlan::EmptyRelation(_)
            | LogicalPlan::Values(_)
            | LogicalPlan::Unnest(_)
            | LogicalPlan::Subquery(_)
            | LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::RecursiveQuery(_)
            | LogicalPlan::Repartition(_)
            | LogicalPlan::Explain(_)
            | LogicalPlan::Analyze(_)
            | LogicalPlan::Show(_)
            | LogicalPlan::Statement(_)
            | LogicalPlan::Extension(_)
            | LogicalPlan::Dml(_)
            | LogicalPlan::Ddl(_)
            | LogicalPlan::Copy(_) => {}
        }
        let names = NamePreserver::new(&plan);
        let rewrite = |expression: Expr| {
            let name = names.save(&expression);
            let expression = expression.transform_up(|node| self.expression(node, &schema).map(Transformed::yes))?.data;
            let expression =
                expression.transform_up(|node| nested::without_currencies(node).map(Transformed::yes))?.data;
            Ok(name.restore(sql::make_exact(expression, &schema, self.place)?))
        };
        match plan.map_expressions(|expression| by_member(expression, rewrite).map(Transformed::yes))?.data {
            LogicalPlan::Distinct(Distinct::On(on)) => Ok(LogicalPlan::Distinct(Distinct::On(DistinctOn::try_new(
                on.on_expr,
                on.select_expr,
                on.sort_expr,
                on.input,
            )?))),
            LogicalPlan::Window(window) => by_order(window),
            plan => plan.recompute_schema(),
        }
    }

    fn expression(&self, mut node: Expr, schema: &DFSchema) -> PlanResult<Expr> {
        match &mut node {
            Expr::WindowFunction(call) => {
                let currencies = call.params.partition_by.iter().filter_map(|own| get_present_currency(own, schema));
                let currencies: Vec<Expr> = currencies.filter(|own| get_fixed_currency(own).is_none()).collect();
                call.params.partition_by.extend(currencies);
            }
            Expr::AggregateFunction(call) if call.params.distinct && call.func.name() == "count" => {
                for amount in &mut call.params.args {
                    if let Some(currency) = currency_of(amount, schema).filter(|own| get_fixed_currency(own).is_none())
                    {
                        *amount = when(amount.clone().is_not_null(), r#struct(vec![amount.clone(), currency])).end()?;
                    }
                }
            }
            _ => {}
        }
        compare::by_currency(with_code(node, schema, self.currencies)?, schema, compare::unless_mixed)
    }
}
