//! Gets the later rows of a recursive query past the planner, which refuses any that are wider than the first rows, as
//! every running sum is. They are cast here, and the rewrite then takes the casts off and judges the exact types.

use std::ops::ControlFlow;

use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection};
use datafusion::sql::sqlparser::ast::{self, SetExpr, SetOperator, Statement, TableFactor, VisitMut, VisitorMut};

use super::money::named_after;
use crate::error::{Error, Result};
use crate::job::grammar;

/// The name under which the later rows come to [`LaterRows`].
const MARK: &str = "the later rows";

/// Puts the second half of each recursive union into a subquery that has the mark.
pub fn mark(statement: &mut Statement) -> Result<()> {
    struct Marker(SetExpr);

    impl VisitorMut for Marker {
        type Break = ();

        fn post_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<()> {
            for table in query.with.iter_mut().filter(|with| with.recursive).flat_map(|with| &mut with.cte_tables) {
                let mut around = self.0.clone();
                if let SetExpr::SetOperation { op: SetOperator::Union, right, .. } = &mut *table.query.body
                    && let SetExpr::Select(select) = &mut around
                    && let TableFactor::Derived { subquery, .. } = &mut select.from[0].relation
                {
                    std::mem::swap(&mut subquery.body, right);
                    **right = around;
                }
            }
            ControlFlow::Continue(())
        }
    }

    let around = grammar::tokens(&format!("SELECT * FROM (SELECT 1) AS \"{MARK}\"")).and_then(grammar::statements);
    let Some(Statement::Query(around)) = around.map_err(Error::internal)?.pop() else {
        return Err(Error::internal("a SELECT is no query"));
    };
    _ = statement.visit(&mut Marker(*around.body));
    Ok(())
}

#[derive(Debug)]
pub struct LaterRows;

impl RelationPlanner for LaterRows {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> PlanResult<RelationPlanning> {
        let TableFactor::Derived { alias, .. } = &mut relation else {
            return Ok(RelationPlanning::Original(relation.into()));
        };
        if alias.take_if(|alias| alias.name.value == MARK).is_none() {
            return Ok(RelationPlanning::Original(relation.into()));
        }
        let (mut later, mut first) = (context.plan(relation)?, None);
        // A union that does not read itself is no recursion, and widens its columns as usual.
        later.exists(|node| {
            let is_itself =
                matches!(node, LogicalPlan::TableScan(scan) if context.get_cte(&scan.table_name) == Some(node));
            first = is_itself.then(|| node.schema().clone());
            Ok(is_itself)
        })?;
        if let Some(first) = first.filter(|first| first.fields().len() == later.schema().fields().len()) {
            let columns = later.schema().columns().into_iter().zip(first.fields()).map(|(column, field)| {
                Ok(Expr::Column(column).cast_to(field.data_type(), later.schema())?.alias(field.name()))
            });
            later = LogicalPlan::Projection(Projection::try_new(columns.collect::<PlanResult<_>>()?, later.into())?);
        }
        Ok(RelationPlanning::Planned(PlannedRelation::new(later, None).into()))
    }
}

/// The planned later rows without the casts of their numbers, which would round.
pub fn uncast(term: &LogicalPlan) -> PlanResult<LogicalPlan> {
    let [LogicalPlan::Projection(Projection { expr, input, .. })] = term.inputs()[..] else {
        return Err(Error::internal("the later rows of a recursive query were not marked").into());
    };
    let bare = |column: &Expr| match column.clone().unalias() {
        Expr::Cast(cast) if cast.expr.get_type(input.schema()).is_ok_and(|own| own.is_numeric()) => {
            named_after(column, str::to_owned, *cast.expr)
        }
        _ => column.clone(),
    };
    Projection::try_new(expr.iter().map(bare).collect(), input.clone()).map(LogicalPlan::Projection)
}
