//! Brings values that are set against each other to one kind, and to a type that loses nothing of any.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{Expr, ExprSchemable, cast};

use super::Rewriter;
use super::arithmetic::number_literal;
use super::cells::text_as_number;
use crate::error::Result;
use crate::normalise::Kind;
use crate::normalise::sql::order::{is_local_date, written};
use crate::normalise::sql::uses::is_date;
use crate::values;

/// For the keys of a join, and a value and a subquery, which DataFusion would bring to one type: 7 would meet '007'.
pub fn require_alike(a: &DataType, b: &DataType) -> Result<()> {
    match [Kind::of(a), Kind::of(b)] {
        [Kind::Text, other] | [other, Kind::Text] if other.is_number() => Err(text_as_number(None)),
        _ => Ok(()),
    }
}

impl Rewriter<'_, '_> {
    /// Values that are compared with each other, or that stand in for each other. With `by_order`, cells that are
    /// set against a literal such as '2026-03-01' are times: as text, 14.03.2026 would sort before it.
    pub(super) fn alike(&mut self, mut values: Vec<&mut Expr>, by_order: bool) -> PlanResult<()> {
        let kinds: Vec<Kind> = values.iter().map(|value| self.kind(value)).collect::<PlanResult<_>>()?;
        let orders_cells = by_order && values.iter().any(|value| self.is_untyped(value));
        let meets_date =
            orders_cells && values.iter().any(|value| written(value).is_some_and(is_date) || is_local_date(value));
        let meets_number = orders_cells && values.iter().any(|value| number_literal(value).is_some());
        if kinds.iter().any(|kind| kind.is_temporal()) || meets_date {
            values.iter_mut().try_for_each(|value| self.time(value))?;
            self.widen_times(values)
        } else if kinds.iter().any(|kind| kind.is_number()) || meets_number {
            values.iter_mut().try_for_each(|value| self.number(value))?;
            self.exact_beside_exact(&mut values)?;
            self.widen_numbers(values)
        } else {
            Ok(())
        }
    }

    /// Among fields, a float that meets a decimal one is read as a spreadsheet would show it.
    pub(super) fn exact_beside_exact(&self, values: &mut [&mut Expr]) -> PlanResult<()> {
        let is_decimal =
            |value: &&mut Expr| value.any_column_refs() && self.kind(value).is_ok_and(|kind| kind == Kind::Decimal);
        if self.binder.is_none() && values.iter().any(is_decimal) {
            for value in values.iter_mut().filter(|value| matches!(self.kind(value), Ok(Kind::Float { .. }))) {
                **value =
                    self.call("exact", vec![value.clone()], |floats| crate::normalise::float::exactly(&floats[0]))?;
            }
        }
        Ok(())
    }

    /// DataFusion would squeeze the numbers into 38 digits.
    fn widen_numbers(&self, values: Vec<&mut Expr>) -> PlanResult<()> {
        let types = values.iter().map(|value| value.get_type(&self.schema)).collect::<PlanResult<Vec<_>>>()?;
        let common = types.iter().try_fold(DataType::Int8, |common, next| values::common_number_type(&common, next));
        if let Some(wide @ DataType::Decimal256(..)) = common {
            values.into_iter().for_each(|value| *value = cast(value.clone(), wide.clone()));
        }
        Ok(())
    }

    /// DataFusion would cut times to the coarser unit, and read dates and literals as nanoseconds, which end in 2262.
    fn widen_times(&self, values: Vec<&mut Expr>) -> PlanResult<()> {
        let types = values.iter().map(|value| value.get_type(&self.schema)).collect::<PlanResult<Vec<_>>>()?;
        let stored = values.iter().zip(&types).filter_map(|(value, data_type)| match data_type {
            DataType::Timestamp(unit, zone) if value.any_column_refs() => Some((*unit, zone.clone())),
            _ => None,
        });
        let Some((unit, zone)) = stored.max() else { return Ok(()) };
        // DataFusion would move the cast of a column onto the literal, and so cut off its finer digits.
        let digits = values::ticks_per_second(unit).ilog10() as usize;
        let is_finer = |node: &Expr| {
            let fraction = written(node).and_then(|text| text.split_once('.')).map_or("", |(_, rest)| rest);
            Ok(fraction.bytes().take_while(u8::is_ascii_digit).skip(digits).any(|digit| digit != b'0'))
        };
        let has_finer = values.iter().any(|value| value.exists(is_finer).unwrap_or(false));
        let unit = if has_finer { TimeUnit::Nanosecond } else { unit.max(TimeUnit::Microsecond) };
        for (value, data_type) in values.into_iter().zip(types) {
            let zone = if let DataType::Timestamp(_, own) = data_type { own } else { zone.clone() };
            *value = cast(value.clone(), DataType::Timestamp(unit, zone));
            if has_finer {
                *value = self.call("as_it_is", vec![value.clone()], |times| Ok(times[0].clone()))?;
            }
        }
        Ok(())
    }
}
