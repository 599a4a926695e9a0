//! Debits and credits in two columns, as one signed amount.

use itertools::Itertools;

use super::column::{Column, Table};
use super::rule::sql_name;
use crate::model::Decimal;
use crate::source;
use crate::values::decimal_array;

/// How a column that no file has is made of two others.
#[derive(Clone)]
pub struct Net {
    pub parts: [String; 2],
    pub sql: String,
}

/// Each row's amount, or none where it is null or zero.
fn amounts(column: &Column) -> Option<Vec<Option<Decimal>>> {
    let [numbers] = column.numbers() else { return None };
    let amounts = numbers.values.iter().map(|amount| amount.filter(|amount| !amount.is_zero())).collect_vec();
    let is_sparse = amounts.iter().any(Option::is_none) && amounts.iter().any(Option::is_some);
    (is_sparse && numbers.mark.is_none()).then_some(amounts)
}

type Part<'a> = (&'a Column, Vec<Option<Decimal>>);

/// None unless nearly every row has one of the two, and no row both.
fn net((first, debits): &Part, (second, credits): &Part) -> Option<Column> {
    let rows = || debits.iter().zip(credits);
    let empty = rows().filter(|(debit, credit)| debit.is_none() && credit.is_none()).count();
    (rows().all(|(debit, credit)| debit.is_none() || credit.is_none()) && empty * 5 <= debits.len()).then_some(())?;
    let is_negative = |amounts: &[Option<Decimal>]| amounts.iter().flatten().all(|amount| amount.is_negative());
    let are_signed = is_negative(debits) != is_negative(credits);
    let nets = rows().map(|(debit, credit)| {
        Some(debit.or(credit.map(|credit| if are_signed { credit } else { credit.negated() })).unwrap_or_default())
    });
    let places = debits.iter().chain(credits).flatten().map(|amount| amount.scale).max()?;
    let values = decimal_array(nets, Decimal::MAX_DIGITS - places, places);

    let (parts, sign) =
        ([first, second].map(|column| column.name().to_owned()), if are_signed { " + " } else { " - " });
    let sql = parts.iter().map(|name| format!("coalesce({}, 0)", sql_name(name))).join(sign);
    let stored =
        source::Column { name: parts.join(sign), data_type: values.data_type().clone(), ..first.stored.clone() };
    Some(Column::new(&first.source, stored, values).with_net(Net { parts, sql }))
}

/// Adds a column for each two of which a row has only one.
pub fn add_to(table: &mut Table) {
    let measures = table.iter().filter(|column| column.is_measure());
    let parts = measures.filter_map(|column| Some((column, amounts(column)?))).collect_vec();
    let nets = parts.iter().array_combinations().filter_map(|[first, second]| net(first, second)).collect_vec();
    table.extend(nets);
}
