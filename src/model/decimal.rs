use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use datafusion::arrow::datatypes::i256;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An exact number: `digits / 10^scale`. Equality and order go by value, and overflow is `None`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Decimal {
    pub digits: i256,
    pub scale: u8,
}

impl Decimal {
    pub const ZERO: Self = Self::new(i256::ZERO, 0);
    pub const ONE: Self = Self::new(i256::ONE, 0);
    /// The most digits that a number can have, before and after the point together.
    pub const MAX_DIGITS: u8 = 76;

    pub const fn new(digits: i256, scale: u8) -> Self {
        Self { digits, scale }
    }

    pub fn power_of_ten(exponent: u8) -> Option<i256> {
        match 10i128.checked_pow(exponent.into()) {
            Some(small) => Some(i256::from_i128(small)),
            None => i256::from_i128(10).checked_pow(exponent.into()),
        }
    }

    /// The digits at `scale`, rounded half away from zero where that is fewer places.
    pub fn digits_at(self, scale: u8) -> Option<i256> {
        if scale == self.scale {
            return Some(self.digits);
        }
        if scale > self.scale {
            return self.digits.checked_mul(Self::power_of_ten(scale - self.scale)?);
        }
        let unit = Self::power_of_ten(self.scale - scale)?;
        let half = unit.checked_div(i256::from_i128(2))?;
        self.digits.checked_add(if self.is_negative() { -half } else { half })?.checked_div(unit)
    }

    /// The same value with as few places as it needs, but at least `places`.
    pub fn trimmed(mut self, places: u8) -> Self {
        let ten = i256::from_i128(10);
        while self.scale > places && self.digits.wrapping_rem(ten) == i256::ZERO {
            self = Self::new(self.digits.wrapping_div(ten), self.scale - 1);
        }
        match self.digits_at(places.max(self.scale)) {
            Some(digits) => Self::new(digits, places.max(self.scale)),
            None => self,
        }
    }

    /// How many digits stand before the point.
    pub fn whole_digits(self) -> u8 {
        (self.digits.wrapping_abs().to_string().len() as u8).saturating_sub(self.scale)
    }

    pub fn is_zero(self) -> bool {
        self.digits == i256::ZERO
    }

    pub fn is_negative(self) -> bool {
        self.digits.is_negative()
    }

    pub fn abs(self) -> Self {
        Self::new(self.digits.wrapping_abs(), self.scale)
    }

    pub fn negated(self) -> Self {
        Self::new(self.digits.wrapping_neg(), self.scale)
    }

    pub fn checked_add(self, other: Self) -> Option<Self> {
        let scale = self.scale.max(other.scale);
        Some(Self::new(self.digits_at(scale)?.checked_add(other.digits_at(scale)?)?, scale))
    }

    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.checked_add(other.negated())
    }

    pub fn checked_mul(self, other: Self) -> Option<Self> {
        Some(Self::new(self.digits.checked_mul(other.digits)?, self.scale.checked_add(other.scale)?))
    }

    pub fn to_f64(self) -> f64 {
        self.to_string().parse().unwrap_or(f64::NAN)
    }
}

impl From<i128> for Decimal {
    fn from(whole: i128) -> Self {
        Self::new(i256::from_i128(whole), 0)
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        let scale = self.scale.max(other.scale);
        // Only the one with fewer places is scaled, and if that overflows it is the further from zero.
        match (self.digits_at(scale), other.digits_at(scale)) {
            (Some(a), Some(b)) => a.cmp(&b),
            (None, _) if !self.is_zero() => self.digits.cmp(&i256::ZERO),
            (_, None) if other.is_zero() => self.digits.cmp(&i256::ZERO),
            _ => i256::ZERO.cmp(&other.digits),
        }
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("not an exact number of at most 76 digits")]
pub struct NotADecimal;

/// Reads the plain spelling: a sign, digits with at most one point, and an optional exponent.
impl FromStr for Decimal {
    type Err = NotADecimal;

    fn from_str(text: &str) -> Result<Self, NotADecimal> {
        let read = || {
            let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
            let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
            let spelled = format!("{}{fraction}", whole.trim_prefix(['-', '+']));
            if spelled.is_empty() || !spelled.bytes().all(|byte| byte.is_ascii_digit()) {
                return None;
            }
            let digits = i256::from_string(&spelled)?;
            let scale = i64::try_from(fraction.len()).ok()? - i64::from(exponent.parse::<i32>().ok()?);
            let digits = digits.checked_mul(Self::power_of_ten(u8::try_from((-scale).max(0)).ok()?)?)?;
            let scale = u8::try_from(scale.max(0)).ok()?;
            let fits = scale <= Self::MAX_DIGITS && digits < Self::power_of_ten(Self::MAX_DIGITS)?;
            fits.then(|| Self::new(if whole.starts_with('-') { -digits } else { digits }, scale))
        };
        read().ok_or(NotADecimal)
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scale = usize::from(self.scale);
        let digits = format!("{:0>width$}", self.digits.wrapping_abs().to_string(), width = scale + 1);
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        let sign = if self.is_negative() { "-" } else { "" };
        let point = if scale > 0 { "." } else { "" };
        write!(f, "{sign}{whole}{point}{fraction}")
    }
}

/// Amounts are strings in JSON, so that no reader takes them for floats.
impl Serialize for Decimal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Decimal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(text: &str) -> Decimal {
        text.parse().unwrap()
    }

    #[test]
    fn spelling_survives_and_nonsense_is_refused() {
        for text in ["0", "-0.05", "12.340", "1000000000000000000000000000000000000000.01"] {
            assert_eq!(number(text).to_string(), text);
        }
        assert_eq!(number("1.5e3").to_string(), "1500");
        assert_eq!(number("+.25E-1").to_string(), "0.025");
        for text in ["", "-", ".", "1.2.3", "1e", "1e99", "--1", "1.-2", "NaN", "1 000"] {
            assert_eq!(text.parse::<Decimal>(), Err(NotADecimal), "{text}");
        }
    }

    #[test]
    fn order_goes_by_value_even_where_scaling_overflows() {
        assert_eq!(number("8.40"), number("8.4"));
        assert!(number("1e70") > number("1e-70"));
        assert!(number("-1e70") < number("1e-70"));
        assert!(number("1e-70") > number("-1e70"));
    }

    #[test]
    fn rounding_goes_half_away_from_zero() {
        let rounded = |text| Decimal::new(number(text).digits_at(2).unwrap(), 2).to_string();
        assert_eq!([rounded("1.005"), rounded("-1.005"), rounded("1.0049")], ["1.01", "-1.01", "1.00"]);
        assert_eq!(number("12.3400").trimmed(2).to_string(), "12.34");
        assert_eq!(number("12").trimmed(2).to_string(), "12.00");
    }
}
