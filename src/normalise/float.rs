//! Floats as the decimals that a spreadsheet would show: 15 significant digits, or the shortest spelling for a 32-bit
//! float and from 10^12 up, where 15 digits would lose cents.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{Float32Type, Float64Type, i256};

use crate::error::Error;
use crate::model::Decimal;
use crate::values::decimal_array;

/// A float that needs more digits than this on either side of the point is not read.
const MOST_DIGITS: u8 = 38;

fn parsed(spelling: String) -> Option<Decimal> {
    let number = spelling.parse::<Decimal>().ok()?.trimmed(0);
    (number.scale <= MOST_DIGITS && number.whole_digits() <= MOST_DIGITS).then_some(number)
}

pub fn of_double(value: f64) -> Option<Decimal> {
    // A decimal of at most 15 digits that gives this very float is what both rules would spell.
    let mut power = 1.0;
    for scale in 0..=6 {
        let digits = (value * power + 0.5f64.copysign(value)) as i64;
        if digits.unsigned_abs() < 10u64.pow(15) && digits as f64 / power == value {
            return Some(Decimal::new(i256::from_i128(digits.into()), scale));
        }
        power *= 10.0;
    }
    parsed(if value.abs() < 1e12 { format!("{value:.14e}") } else { format!("{value:e}") })
}

/// For each row: nothing if it is null, else its decimal or, where it has none, the float.
pub fn decimals(floats: &dyn Array) -> Box<dyn Iterator<Item = Option<Result<Decimal, f64>>> + '_> {
    match floats.as_primitive_opt::<Float32Type>() {
        Some(singles) => Box::new(singles.iter().map(|value| value.map(|v| parsed(format!("{v:e}")).ok_or(v.into())))),
        None => Box::new(floats.as_primitive::<Float64Type>().iter().map(|value| value.map(|v| of_double(v).ok_or(v)))),
    }
}

/// For SQL over fields, which has no survey to learn the places from and no way to mark a row.
pub fn exactly(floats: &dyn Array) -> crate::error::Result<ArrayRef> {
    const PLACES: u8 = 20;
    let fitting = |number: Result<Decimal, f64>| {
        number.ok().filter(|number| number.scale <= PLACES).ok_or_else(|| {
            Error::job("a float that meets a decimal has no exact value of up to 20 places")
                .help("give its field `type: decimal`")
        })
    };
    let numbers: Vec<_> = decimals(floats).map(|number| number.map(fitting).transpose()).collect::<Result<_, _>>()?;
    Ok(decimal_array(numbers.into_iter(), MOST_DIGITS, PLACES))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_goes_and_cents_stay() {
        let shown = |value| of_double(value).map(|number| number.to_string());
        assert_eq!(shown(0.1 + 0.2).unwrap(), "0.3");
        assert_eq!(shown(-1234567.89).unwrap(), "-1234567.89");
        assert_eq!(shown(1.0 / 3.0).unwrap(), "0.333333333333333");
        assert_eq!(shown(70368744177663.99).unwrap(), "70368744177663.99");
        assert_eq!(shown(-0.0).unwrap(), "0");
        assert_eq!([f64::NAN, f64::INFINITY, 1e300, 1e-300].map(shown), [None, None, None, None]);
    }
}
