//! Keeps a job's query from showing the values of a masked field.

use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::currencies::is_hidden;
use crate::error::Error;
use crate::job::Masks;

/// A mask goes by the field's name, so what is made from a masked field must have a masked name.
pub fn refuse_unmasking(plan: &LogicalPlan, masks: &Masks) -> PlanResult<()> {
    let is_count = |made: &Expr| matches!(made, Expr::AggregateFunction(call) if call.func.name() == "count");
    let masked =
        |made: &Expr| made.column_refs().into_iter().map(|column| column.name.clone()).find(|name| masks.hides(name));
    let made: Vec<(Option<String>, String)> = match plan {
        LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) | LogicalPlan::Distinct(_) => plan
            .expressions()
            .iter()
            .filter(|made| !is_count(made))
            .map(|made| (masked(made), made.qualified_name().1))
            .collect(),
        LogicalPlan::Window(window) => {
            let argument = |made: &Expr| {
                if let Expr::WindowFunction(call) = made {
                    call.params.args.iter().find_map(masked)
                } else {
                    masked(made)
                }
            };
            window.window_expr.iter().map(|made| (argument(made), made.qualified_name().1)).collect()
        }
        LogicalPlan::Union(_) | LogicalPlan::RecursiveQuery(_) => {
            let names = |plan: &LogicalPlan| {
                plan.schema()
                    .columns()
                    .into_iter()
                    .map(|column| column.name)
                    .filter(|name| !is_hidden(name))
                    .collect::<Vec<_>>()
            };
            let pairs = plan.inputs().into_iter().flat_map(|input| names(input).into_iter().zip(names(plan)));
            pairs.map(|(own, name)| (Some(own).filter(|own| masks.hides(own)), name)).collect()
        }
        _ => Vec::new(),
    };
    match made.into_iter().find_map(|(field, name)| field.filter(|_| !masks.hides(&name))) {
        Some(field) => Err(Error::job(format!("`{field}` is masked, and this query would show it under another name"))
            .help("select it under its own name; a masked field can also be joined on, filtered and counted")
            .into()),
        None => Ok(()),
    }
}
