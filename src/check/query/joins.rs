//! Corrects two constructs that DataFusion plans as plain joins.
//!
//! A column of `USING` or `NATURAL` is the value of whichever side has the row, and `EXCEPT ALL` and `INTERSECT ALL`
//! count repeated rows.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::arrow::datatypes::{Field, FieldRef, Metadata};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, DFSchema, NullEquality, TableReference};
use datafusion::error::Result as PlanResult;
use datafusion::functions::expr_fn::coalesce;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{
    Distinct, EmptyRelation, Expr, Join, JoinConstraint, JoinType, LogicalPlan, Projection, Window,
};
use datafusion::sql::sqlparser::ast::{self, JoinOperator, Statement, TableFactor, TableWithJoins, VisitMut};

/// A merged column is in no table, so it has this qualifier in a distinct number of parentheses.
const MERGED_QUALIFIER: &str = "(using)";

fn is_using_join(join: &ast::Join) -> bool {
    use JoinOperator::{FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
    let (Join(constraint)
    | Inner(constraint)
    | Left(constraint)
    | LeftOuter(constraint)
    | Right(constraint)
    | RightOuter(constraint)
    | FullOuter(constraint)) = &join.join_operator
    else {
        return false;
    };
    matches!(constraint, ast::JoinConstraint::Using(_) | ast::JoinConstraint::Natural)
}

fn parenthesize(relation: TableFactor, joins: Vec<ast::Join>) -> TableFactor {
    TableFactor::NestedJoin { table_with_joins: Box::new(TableWithJoins { relation, joins }), alias: None }
}

/// Puts each `USING` join and the tables to its left in double parentheses, which [`UsingPlanner`] recognizes.
pub fn mark_using_joins(statement: &mut Statement) {
    struct Marker;

    fn mark(table: &mut TableWithJoins) {
        for join in std::mem::take(&mut table.joins) {
            let is_using = is_using_join(&join);
            table.joins.push(join);
            if is_using {
                let joined = parenthesize(table.relation.clone(), std::mem::take(&mut table.joins));
                table.relation = parenthesize(joined, Vec::new());
            }
        }
    }

    impl ast::VisitorMut for Marker {
        type Break = ();

        fn post_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<()> {
            select.from.iter_mut().for_each(mark);
            ControlFlow::Continue(())
        }

        fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<()> {
            if let TableFactor::NestedJoin { table_with_joins, .. } = factor {
                mark(table_with_joins);
            }
            ControlFlow::Continue(())
        }
    }

    _ = statement.visit(&mut Marker);
}

fn is_marked(relation: &TableFactor) -> bool {
    let TableFactor::NestedJoin { table_with_joins: outer, alias: None } = relation else { return false };
    let TableFactor::NestedJoin { table_with_joins: inner, .. } = &outer.relation else { return false };
    outer.joins.is_empty() && inner.joins.last().is_some_and(is_using_join)
}

/// Adds a merged column for each key of a `USING` join.
///
/// The planner resolves an unqualified name to the first column of a `USING` join that lists every column of that name.
/// So the merged columns come from a placeholder join, which [`correct_joins`] replaces with a projection.
#[derive(Debug, Default)]
pub struct UsingPlanner {
    join_count: AtomicUsize,
}

impl RelationPlanner for UsingPlanner {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> PlanResult<RelationPlanning> {
        let is_marked = is_marked(&relation);
        let plan = match relation {
            TableFactor::NestedJoin { table_with_joins, .. } if is_marked => context.plan(table_with_joins.relation)?,
            other => return Ok(RelationPlanning::Original(other.into())),
        };
        let plan = match plan {
            LogicalPlan::Join(join) if join.join_constraint == JoinConstraint::Using => self.add_placeholder(join)?,
            other => other,
        };
        Ok(RelationPlanning::Planned(PlannedRelation::new(plan, None).into()))
    }
}

impl UsingPlanner {
    fn add_placeholder(&self, join: Join) -> PlanResult<LogicalPlan> {
        // `*` keeps the column whose qualifier sorts first, and that must be the latest merged one.
        let depth = self.join_count.fetch_add(1, Relaxed);
        let qualifier = TableReference::bare(format!("{}{MERGED_QUALIFIER}{}", "(".repeat(depth), ")".repeat(depth)));
        let (mut fields, mut merged_fields, mut on) = (Vec::new(), Vec::new(), Vec::new());
        for (table, field) in join.schema.iter() {
            if find_key(&join, field.name()).is_some() {
                let merged = (Some(qualifier.clone()), Arc::new(Field::clone(field).with_nullable(true)));
                if !merged_fields.iter().any(|(_, known): &(_, FieldRef)| known.name() == field.name()) {
                    fields.push(merged.clone());
                    merged_fields.push(merged);
                }
                let [merged, original] = [Some(&qualifier), table].map(|table| Column::from((table, field)).into());
                on.push((merged, original));
            }
            fields.push((table.cloned(), field.clone()));
        }
        let create_schema = |fields| DFSchema::new_with_metadata(fields, Metadata::default()).map(Arc::new);
        let merged_columns = EmptyRelation { produce_one_row: true, schema: create_schema(merged_fields)? };
        Ok(LogicalPlan::Join(Join {
            left: LogicalPlan::EmptyRelation(merged_columns).into(),
            right: LogicalPlan::Join(join.clone()).into(),
            schema: create_schema(fields)?,
            on,
            filter: None,
            ..join
        }))
    }
}

fn find_key<'a>(join: &'a Join, name: &str) -> Option<&'a (Expr, Expr)> {
    join.on.iter().find(|(left, _)| left.try_as_col().is_some_and(|column| column.name == name))
}

/// Computes the merged columns of `placeholder` over `join`, which is its right input.
fn project_merged_columns(placeholder: &Join, join: &Join) -> PlanResult<LogicalPlan> {
    let compute = |column: Column| match find_key(join, &column.name).cloned() {
        Some((left, right)) if placeholder.left.schema().has_column(&column) => {
            let value = match join.join_type {
                JoinType::Full => coalesce(vec![left, right]),
                JoinType::Right => right,
                _ => left,
            };
            value.alias_qualified(column.relation, column.name)
        }
        _ => column.into(),
    };
    let columns = placeholder.schema.columns().into_iter().map(compute).collect();
    Projection::try_new(columns, placeholder.right.clone()).map(LogicalPlan::Projection)
}

/// `input` with a last column that numbers the copies of each row, and that column.
fn number_copies(input: Arc<LogicalPlan>) -> PlanResult<(Arc<LogicalPlan>, Expr)> {
    let mut function = WindowFunction::new(row_number_udwf(), Vec::new());
    function.params.partition_by = input.schema().columns().into_iter().map(Expr::Column).collect();
    let window = Window::try_new(vec![function.into()], input)?;
    let number = Column::from(window.schema.qualified_field(window.schema.fields().len() - 1));
    Ok((LogicalPlan::Window(window).into(), number.into()))
}

/// Pairs the n-th copy of a left row with the n-th copy of the right one.
fn join_copies(join: Join) -> PlanResult<LogicalPlan> {
    let Join { left, right, mut on, filter, join_type, join_constraint, null_equality, schema, .. } = join;
    let ((left, left_number), (right, right_number)) = (number_copies(left)?, number_copies(right)?);
    on.push((left_number, right_number));
    let join = Join::try_new(left, right, on, filter, join_type, join_constraint, null_equality, false)?;
    let columns = schema.columns().into_iter().map(Expr::Column).collect();
    Projection::try_new(columns, LogicalPlan::Join(join).into()).map(LogicalPlan::Projection)
}

pub fn correct_joins(plan: LogicalPlan) -> PlanResult<LogicalPlan> {
    let correct = |node| {
        let LogicalPlan::Join(join) = node else { return Ok(Transformed::no(node)) };
        let is_merged = |table: &TableReference| table.table().contains(MERGED_QUALIFIER);
        match (&*join.left, &*join.right) {
            (LogicalPlan::EmptyRelation(left), LogicalPlan::Join(inner))
                if left.schema.iter().any(|(table, _)| table.is_some_and(is_merged)) =>
            {
                project_merged_columns(&join, inner).map(Transformed::yes)
            }
            // Only set operations equate nulls, and those without `ALL` have a distinct left input.
            (left, _)
                if join.null_equality == NullEquality::NullEqualsNull
                    && !matches!(left, LogicalPlan::Distinct(Distinct::All(_))) =>
            {
                join_copies(join).map(Transformed::yes)
            }
            _ => Ok(Transformed::no(LogicalPlan::Join(join))),
        }
    };
    Ok(plan.transform_up_with_subqueries(correct)?.data)
}
