//! Reads text by its column's convention wherever an expression uses it as a number or a time.

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{DataType, UInt32Type};
use datafusion::common::Column;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{Expr, cast};

use super::Rewriter;
use super::arithmetic::{literal, number_literal};
use crate::error::{Error, Result};
use crate::normalise::chain::{Chain, Input};
use crate::normalise::convention::Convention;
use crate::normalise::sql::order::is_local_date;
use crate::normalise::sql::{FINDINGS, Operand, ROW, Untyped, json};
use crate::normalise::{Findings, Kind};
use crate::text::DecimalMark;

pub fn text_as_number(field: Option<&str>) -> Error {
    let field = field.map_or("a text field".to_owned(), |name| format!("the text field `{name}`"));
    Error::job(format!("this uses {field} as a number or a time")).help(
        "give the field a `type` under its source's `columns`, such as `{ type: decimal }`; if it is text, put the \
         value that it is compared with in quotes",
    )
}

pub(super) fn row_numbers() -> Expr {
    Expr::Column(Column::new_unqualified(ROW))
}

fn calls_json(expression: &Expr) -> bool {
    expression
        .exists(|node| Ok(matches!(node, Expr::ScalarFunction(call) if call.name() == json::NAME)))
        .unwrap_or(false)
}

impl Rewriter<'_, '_> {
    fn operands_of(&self, expression: &Expr) -> Vec<&Operand> {
        let columns = expression.column_refs();
        self.operands.iter().filter(|operand| columns.iter().any(|column| column.name == operand.name)).collect()
    }

    pub(super) fn is_untyped(&self, expression: &Expr) -> bool {
        calls_json(expression) || self.operands_of(expression).iter().any(|operand| operand.untyped)
    }

    /// The decimal mark that the format of the expression's cells fixes.
    pub(super) fn fixed_mark(&self, expression: &Expr) -> Option<DecimalMark> {
        let of_cells = self.operands_of(expression).iter().find_map(|operand| operand.mark);
        of_cells.or(calls_json(expression).then_some(DecimalMark::Point))
    }

    /// Once all that can be read as a number or a time has been.
    pub(super) fn refuse_text_order(&self, node: &Expr) -> Result<()> {
        let behind = |leaf: &Expr| Some(self.operands_of(leaf).into_iter().find(|own| own.untyped)?.name.clone());
        Untyped { schema: &self.schema, behind: &behind }.refuse_order(node).map_err(|error| match self.binder {
            Some(_) => error.recured("say what it is: CAST(.. AS decimal), or AS date, or AS timestamp"),
            None => error,
        })
    }

    fn read(&mut self, cells: Expr, convention: Convention) -> PlanResult<Expr> {
        let cells = if self.kind(&cells)? == Kind::Text { cast(cells, DataType::Utf8View) } else { cells };
        if self.binder.is_none() {
            return Err(text_as_number(cells.column_refs().into_iter().map(|column| &*column.name).min()).into());
        }
        let chain = Chain { input: Input::Sql(self.program(cells.clone())?.into()), steps: Vec::new() };
        let Some(binder) = &mut self.binder else { return Ok(cells) };
        let style = binder.style(|| Ok(chain), convention, self.place)?;
        if style.is_mixed() {
            let error = Error::job("some of these times have an offset and others have none");
            return Err(error.help("read them as a field with `timezone`").into());
        }
        self.reads_cells = true;
        let forgives = self.forgives;
        self.call(if forgives { "try_read" } else { "read" }, vec![cells, row_numbers()], move |arguments| {
            let (mut findings, rows) = (Findings::default(), arguments[1].as_primitive::<UInt32Type>());
            let values = style.read(&arguments[0], &mut findings)?;
            findings.problems.retain(|_| !forgives);
            FINDINGS.with_borrow_mut(|all| all.absorb(findings, |row| rows.value(row) as usize));
            Ok(values)
        })
    }

    /// `expression` where a number is wanted.
    pub(super) fn number(&mut self, expression: &mut Expr) -> PlanResult<()> {
        *expression = match (self.kind(expression)?, number_literal(expression)) {
            (Kind::Text, Some(number)) => literal(number)?,
            (Kind::Text, None) => {
                let mark = self.fixed_mark(expression).or(self.options.mark);
                self.read(expression.clone(), Convention::Number(mark))?
            }
            (Kind::Float { .. }, _) if self.options.exact => self.read(expression.clone(), Convention::Float)?,
            _ => return Ok(()),
        };
        Ok(())
    }

    /// `expression` where a time is wanted. DataFusion reads an ISO literal itself.
    pub(super) fn time(&mut self, expression: &mut Expr) -> PlanResult<()> {
        if self.kind(expression)? == Kind::Text
            && (!matches!(expression, Expr::Literal(..)) || self.binder.is_some() && is_local_date(expression))
        {
            *expression = self.read(expression.clone(), Convention::Time(self.options.format.clone()))?;
        }
        Ok(())
    }

    pub(super) fn before_cast(&mut self, value: &mut Expr, to: &DataType) -> PlanResult<()> {
        match Kind::of(to) {
            _ if self.binder.is_none() => Ok(()),
            kind if kind.is_number() => self.number(value),
            kind if kind.is_temporal() => self.time(value),
            _ => Ok(()),
        }
    }
}
