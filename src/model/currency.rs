use std::collections::BTreeMap;

use iso_currency::IntoEnumIterator;

use super::Decimal;

/// A currency, as its place in a job's [`Currencies`]. Places follow the order of the codes.
pub type Currency = u16;

/// The offshore yuan, and the Netherlands Antillean guilder, which ISO 4217 withdrew in 2025.
const IN_USE_BEYOND_ISO: [&str; 2] = ["ANG", "CNH"];

/// The currencies that a job knows: ISO 4217 and those that it declares.
#[derive(Clone, Debug)]
pub struct Currencies(Vec<(String, Option<u8>)>);

impl Currencies {
    /// Stands for a null or unknown currency, and is spelled `?`.
    pub const UNKNOWN: Currency = 0;

    /// `declared` gives codes with the decimal places of their minor unit, and overrides ISO 4217.
    pub fn new(declared: impl IntoIterator<Item = (String, u8)>) -> Self {
        let mut known: BTreeMap<String, Option<u8>> = iso_currency::Currency::iter()
            .map(|currency| (currency.code().to_owned(), currency.exponent().map(|places| places as u8)))
            .collect();
        known.extend(IN_USE_BEYOND_ISO.map(|code| (code.to_owned(), Some(2))));
        known.extend(declared.into_iter().map(|(code, places)| (code.to_uppercase(), Some(places))));
        Self([("?".to_owned(), None)].into_iter().chain(known).collect())
    }

    /// What [`Self::new`] needs to make these again.
    pub fn declared(&self) -> impl Iterator<Item = (String, u8)> {
        let standard = Self::new([]);
        let own = self.0.iter().filter(move |currency| standard.0.binary_search(currency).is_err());
        own.filter_map(|(code, places)| Some((code.clone(), (*places)?)))
    }

    /// Finds a code in any letter case.
    pub fn find(&self, code: &str) -> Option<Currency> {
        let code = code.trim().to_uppercase();
        self.0[1..].binary_search_by(|(known, _)| known.cmp(&code)).ok().map(|index| index as Currency + 1)
    }

    /// The currency of each code; [`Self::UNKNOWN`] where there is none.
    pub fn of_codes<'a>(&self, codes: impl Iterator<Item = Option<&'a str>>) -> Vec<Currency> {
        let mut seen = foldhash::HashMap::default();
        codes
            .map(|code| {
                *seen.entry(code).or_insert_with(|| code.and_then(|code| self.find(code)).unwrap_or(Self::UNKNOWN))
            })
            .collect()
    }

    /// `amount` with the places of its currency, or more if it needs them.
    pub fn shown(&self, amount: Decimal, currency: Option<Currency>) -> Decimal {
        amount.trimmed(currency.map_or(Some(amount.scale.min(2)), |currency| self.places(currency)).unwrap_or(0))
    }

    /// `amount` as a summary holds it.
    pub fn amount(&self, amount: Decimal, currency: Option<Currency>) -> super::Amount {
        let code = currency.map(|currency| self.code(currency).to_owned());
        super::Amount { currency: code, amount: self.shown(amount, currency) }
    }

    /// Such as `EUR 12.50`.
    pub fn spelled(&self, amount: Decimal, code: &str) -> String {
        format!("{code} {}", self.shown(amount, self.find(code)))
    }

    pub fn code(&self, currency: Currency) -> &str {
        &self.0[usize::from(currency)].0
    }

    /// The decimal places of the minor unit. Gold and the like have none.
    pub fn places(&self, currency: Currency) -> Option<u8> {
        self.0[usize::from(currency)].1
    }

    /// Every currency, [`Self::UNKNOWN`] first.
    pub fn all(&self) -> std::ops::Range<Currency> {
        0..self.0.len() as Currency
    }
}
