//! Exact totals per currency.

use std::collections::BTreeMap;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, UInt16Array};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::arrow::datatypes::{Decimal128Type, i256};
use serde::{Deserialize, Serialize};

use super::{as_decimal, decimal_at, digits_of};
use crate::error::{Error, Result};
use crate::model::{Currency, Decimal};

/// Totals by whatever `K` tells apart, and then by currency; a plain decimal has none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(bound(serialize = "K: Serialize", deserialize = "K: Deserialize<'de> + Ord"))]
pub struct Totals<K>(#[serde(with = "crate::pool::pairs")] pub BTreeMap<(K, Option<Currency>), Decimal>);

impl<K> Default for Totals<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

/// A column of amounts, or some of its rows.
#[derive(Clone, Copy)]
pub struct Amounts<'a> {
    pub values: &'a ArrayRef,
    pub currencies: Option<&'a UInt16Array>,
    pub rows: Option<&'a BooleanBuffer>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    Plus,
    Minus,
    Absolute,
}

impl<K: Ord + Clone> Totals<K> {
    pub fn add(&mut self, key: K, currency: Option<Currency>, amount: Decimal) -> Result<()> {
        let total = self.0.entry((key, currency)).or_default();
        let too_wide = || Error::job("a total needs more than 76 digits").help("give the field a `round`");
        *total = total.checked_add(amount).ok_or_else(too_wide)?;
        Ok(())
    }

    pub fn merge(&mut self, other: Self) -> Result<()> {
        other.0.into_iter().try_for_each(|((key, currency), amount)| self.add(key, currency, amount))
    }

    /// Null amounts add nothing, not even their currency.
    pub fn add_all(&mut self, key: K, amounts: Amounts, sign: Sign) -> Result<()> {
        let values = as_decimal(amounts.values)?;
        let wanted = amounts.rows.map(|rows| NullBuffer::new(rows.clone()));
        let counted = NullBuffer::union(values.nulls(), wanted.as_ref()).filter(|rows| rows.null_count() > 0);
        let currencies = amounts.currencies.map(|currencies| &currencies.values()[..]);
        let signed = |number: Decimal| match sign {
            Sign::Plus => number,
            Sign::Minus => number.negated(),
            Sign::Absolute => number.abs(),
        };
        let narrow = values.as_primitive_opt::<Decimal128Type>().map(|values| match sign {
            // No decimal has as many digits as the one number that would saturate.
            Sign::Absolute => values.unary::<_, Decimal128Type>(i128::saturating_abs),
            _ => values.clone(),
        });
        let quick = narrow.and_then(|values| match &counted {
            Some(rows) => narrow_sums(values.values(), currencies, rows.valid_indices()),
            None => narrow_sums(values.values(), currencies, 0..values.len()),
        });
        if let Some(sums) = quick {
            let scale = digits_of(values.data_type()).unwrap_or_default().1;
            for (currency, sum) in sums.into_iter().enumerate().filter(|(_, (rows, _))| *rows) {
                let sum = Decimal::new(i256::from_i128(sum.1), scale);
                self.add(key.clone(), currencies.map(|_| currency as Currency), signed(sum))?;
            }
            return Ok(());
        }
        let mut sums = Totals::<()>::default();
        for row in (0..values.len()).filter(|row| counted.as_ref().is_none_or(|rows| rows.is_valid(*row))) {
            sums.add((), currencies.map(|all| all[row]), signed(decimal_at(&values, row).unwrap_or_default()))?;
        }
        sums.0.into_iter().try_for_each(|(((), currency), sum)| self.add(key.clone(), currency, sum))
    }
}

/// For each currency, whether it has rows and their sum; nothing if 128 bits do not hold one.
fn narrow_sums(
    values: &[i128],
    currencies: Option<&[Currency]>,
    mut rows: impl Iterator<Item = usize>,
) -> Option<Vec<(bool, i128)>> {
    let all = currencies.unwrap_or_default().iter().copied();
    let (least, most) = (all.clone().min().unwrap_or(0), all.max().unwrap_or(0));
    let mut sums = vec![(false, 0i128); usize::from(most) + 1];
    if least == most {
        // One sum stays in a register, and need not wait for memory at each row.
        let add = |(_, sum): (bool, i128), row: usize| Some((true, sum.checked_add(values[row])?));
        sums[usize::from(most)] = rows.try_fold((false, 0), add)?;
        return Some(sums);
    }
    for row in rows {
        let sum = &mut sums[currencies.map_or(0, |all| all[row].into())];
        *sum = (true, sum.1.checked_add(values[row])?);
    }
    Some(sums)
}
