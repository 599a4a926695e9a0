//! Parses an expression, and binds its names by the job's rule: exactly, else ignoring case and outer spaces.

use std::ops::ControlFlow;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::{
    self, AccessExpr, BinaryOperator, ExprWithAlias, Ident, UnaryOperator, visit_expressions_mut,
};
use datafusion::sql::sqlparser::parser::ParserError;

use super::{Operand, SESSION, json, schema_of, wrong};
use crate::error::{Error, Mistakes, Result};
use crate::job::At;
use crate::job::grammar::{syntax, visit_columns};
use crate::model::find_name;

/// Turns `a -> b` and `a ->> b` into calls, and `-a` into a subtraction, which DataFusion also plans for text.
pub fn replace_operators(expression: &mut impl ast::VisitMut) -> ControlFlow<ParserError> {
    visit_expressions_mut(expression, |node| {
        let replacement = match node {
            ast::Expr::BinaryOp { left, op: BinaryOperator::Arrow | BinaryOperator::LongArrow, right } => {
                format!("{}({left}, {right})", json::NAME)
            }
            ast::Expr::UnaryOp { op: UnaryOperator::Minus, expr }
                if !matches!(**expr, ast::Expr::Value(_) | ast::Expr::Interval(_)) =>
            {
                format!("(0 - {expr})")
            }
            _ => return ControlFlow::Continue(()),
        };
        *node = syntax(&replacement).map_or_else(ControlFlow::Break, ControlFlow::Continue)?;
        ControlFlow::Continue(())
    })
}

/// Spells the members in `chain` as the structs in `data_type` do.
fn bind_members(mut data_type: &DataType, chain: &mut [AccessExpr]) -> Option<()> {
    for access in chain {
        data_type = match (data_type, access) {
            (DataType::List(item) | DataType::LargeList(item), _) => item.data_type(),
            (
                DataType::Struct(members),
                AccessExpr::Subscript(ast::Subscript::Index { index: ast::Expr::Value(name) }),
            ) => {
                let names = members.iter().map(|member| member.name().as_str());
                let member = &members[find_name(&name.value.clone().into_string()?, names).one()?];
                name.value = ast::Value::SingleQuotedString(member.name().clone());
                member.data_type()
            }
            _ => return None,
        };
    }
    Some(())
}

pub fn parse(text: &At<&str>, operand: &mut dyn FnMut(&str) -> Result<Operand>) -> Result<(Expr, Vec<Operand>)> {
    let unparsable = |error: ParserError| {
        Error::job(format!("this is not one SQL expression: {error}"))
            .at(&text.place)
            .help("put a column's name in \"double quotes\" if it has spaces or signs, and text in 'single quotes'")
    };
    let mut expr = syntax(text).map_err(unparsable)?;
    replace_operators(&mut expr).break_value().map_or(Ok(()), |error| Err(unparsable(error)))?;
    let (mut operands, mut mistakes) = (Vec::<Operand>::new(), Mistakes::default());
    visit_columns(&mut expr, |name| {
        if let Some(found) = mistakes.keep(operand(&name.value).map_err(|error| error.at(&text.place))) {
            *name = Ident::with_quote('"', &found.name);
            if operands.iter().all(|known| known.place != found.place) {
                operands.push(found);
            }
        }
    });
    mistakes.finish()?;
    _ = visit_expressions_mut(&mut expr, |node| {
        if let ast::Expr::CompoundFieldAccess { root, access_chain } = node
            && let ast::Expr::Identifier(name) = &**root
            && let Some(column) = operands.iter().find(|column| column.name == name.value)
        {
            // DataFusion reports a member that is not found.
            bind_members(&column.data_type, access_chain);
        }
        ControlFlow::<()>::Continue(())
    });
    let planned = DFSchema::try_from(schema_of(&operands))
        .and_then(|schema| SESSION.create_logical_expr_from_sql_expr(ExprWithAlias { expr, alias: None }, &schema));
    let planned = planned.map_err(|error| wrong(error, &text.place))?;
    if planned.exists(|node| Ok(matches!(node, Expr::AggregateFunction(_) | Expr::WindowFunction(_))))? {
        return Err(Error::job("this SQL sees one row at a time, so it can have no aggregate or window")
            .at(&text.place)
            .help("to work on several rows, use a `query` source or a `sql` check"));
    }
    Ok((planned, operands))
}
