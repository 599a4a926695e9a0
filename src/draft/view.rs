//! The ways in which two columns may hold the same values: as they stand, by value, or spelled another way.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;
use itertools::{Itertools, iproduct};

use super::column::Column;
use super::rule::{Agreement, FORGIVING, Fit, Keys, Rule, Setting, TOKEN, sql_name};
use crate::model::{Side, Sides};
use crate::normalise::Kind;
use crate::text::read_boolean;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum View {
    Text,
    /// Without outer spaces.
    Trimmed,
    /// Without outer spaces, in lower case.
    Folded,
    /// From the first digit on, without leading zeros.
    Digits,
    Boolean,
    /// One of the column's readings.
    Number(usize),
    Time(usize),
}

/// A column's values in one view.
pub struct Hashed {
    pub rows: Vec<Option<u64>>,
    /// Ascending.
    pub distinct: Vec<u64>,
}

impl Hashed {
    fn of(values: impl Iterator<Item = Option<impl Hash>>) -> Self {
        let rows = values.map(|value| Some(FixedState::default().hash_one(value?))).collect_vec();
        Self { distinct: rows.iter().flatten().copied().sorted_unstable().dedup().collect(), rows }
    }

    /// About how many distinct values both have.
    pub fn shared(&self, other: &Self) -> f64 {
        const PROBES: usize = 256;
        let (few, many) = if self.distinct.len() < other.distinct.len() { (self, other) } else { (other, self) };
        let probes = &few.distinct[..few.distinct.len().min(PROBES)];
        let hits = probes.iter().filter(|hash| many.distinct.binary_search(hash).is_ok()).count();
        (hits * few.distinct.len()) as f64 / probes.len().max(1) as f64
    }
}

fn from_first_digit(cell: &str) -> &str {
    let Some(first) = cell.find(|c: char| c.is_ascii_digit()) else { return cell };
    let zeros = cell.as_bytes()[first..].windows(2).take_while(|it| it[0] == b'0' && it[1].is_ascii_digit()).count();
    &cell[first + zeros..]
}

impl View {
    pub fn hashed(self, column: &Column) -> Hashed {
        let cells = column.cells().iter();
        match self {
            View::Text => Hashed::of(cells),
            View::Trimmed => Hashed::of(cells.map(|cell| cell.map(str::trim))),
            View::Folded => Hashed::of(cells.map(|cell| Some(cell?.trim().to_lowercase()))),
            View::Digits => Hashed::of(cells.map(|cell| cell.map(from_first_digit))),
            View::Boolean => Hashed::of(cells.map(|cell| read_boolean(cell?))),
            View::Number(reading) => {
                let numbers = column.numbers()[reading].values.iter().map(|number| Some(number.as_ref()?.trimmed(0)));
                Hashed::of(numbers.map(|number| number.map(|it| (it.digits, it.scale))))
            }
            View::Time(reading) => Hashed::of(column.times()[reading].values.iter().copied()),
        }
    }

    /// What makes a run see the `side` of `pair` so.
    fn keys(self, pair: Sides<&Column>, side: Side) -> Keys {
        let (column, kind) = (pair[side], pair[side].kind());
        let typed = |name: &str, is_needed: bool| -> Keys {
            (is_needed || column.stored.mixed.is_some()).then(|| ("type", Setting::word(name))).into_iter().collect()
        };
        let as_text = || typed("text", kind != Kind::Text && kind != Kind::Unknown);
        match self {
            View::Text if kind == pair[side.other()].kind() || pair[side.other()].kind() == Kind::Unknown => {
                typed("text", false)
            }
            View::Text => as_text(),
            View::Digits if kind == Kind::Text => {
                let sql = format!("regexp_replace({}, '^[^0-9]*0*([0-9])', '${{1}}')", sql_name(column.name()));
                vec![("sql", Setting::word(sql))]
            }
            View::Digits => as_text(),
            View::Trimmed | View::Folded => {
                let trim = column.filled().any(|cell| cell != cell.trim()).then(|| ("trim", Setting::word(true)));
                let case = (self == View::Folded).then(|| ("case", Setting::word("lower")));
                as_text().into_iter().chain(trim).chain(case).collect()
            }
            View::Boolean => typed("boolean", kind != Kind::Boolean),
            View::Number(reading) => {
                let is_measure = pair.iter().any(|column| column.is_measure());
                let mut keys = match kind {
                    _ if is_measure => typed("decimal", kind != Kind::Decimal),
                    _ => typed("integer", !kind.is_exact()),
                };
                keys.extend(column.numbers()[reading].keys());
                keys
            }
            View::Time(reading) => column.times()[reading].keys(column, false),
        }
    }
}

/// The doubt about reading `pair` as numbers.
pub fn lost_zeros(pair: Sides<&Column>) -> Option<String> {
    let has_zeros = pair.iter().any(|column| !column.is_measure() && column.has_leading_zeros());
    has_zeros.then(|| "Leading zeros are dropped, so 007 is taken for 7.".to_owned())
}

/// A view of each of two columns.
#[derive(Clone, Copy)]
pub struct Views {
    pub of: Sides<View>,
    pub price: f64,
}

impl Views {
    fn both(view: View, price: f64) -> Self {
        Self { of: Sides::new(view, view), price }
    }

    /// All that `pair` can be seen in, by their price. The first takes nothing for granted.
    pub fn all(pair: Sides<&Column>) -> Vec<Self> {
        let are_texts = pair.iter().all(|column| column.kind() == Kind::Text);
        let is_measure = pair.iter().any(|column| column.is_measure());
        let mut all = vec![Self::both(View::Text, TOKEN)];
        for (left, right) in iproduct!(pair.left.times().iter().enumerate(), pair.right.times().iter().enumerate()) {
            let (of, a, b) = (Sides::new(View::Time(left.0), View::Time(right.0)), left.1, right.1);
            if (a.is_zoned, a.has_time) == (b.is_zoned, b.has_time) && !(a.is_counted && b.is_counted) {
                all.push(Self { of, price: if a.format.is_none() && b.format.is_none() { 0.0 } else { 5.0 * TOKEN } });
            }
        }
        for (left, right) in iproduct!(pair.left.numbers().iter().enumerate(), pair.right.numbers().iter().enumerate())
        {
            let price = match are_texts {
                // `007` may not mean 7.
                true if !is_measure && pair.iter().any(|column| column.has_leading_zeros()) => FORGIVING / 2.0,
                true if !is_measure && pair.iter().all(|column| column.is_digits()) => continue,
                _ if left.1.mark.is_some() || right.1.mark.is_some() => 5.0 * TOKEN,
                _ => 0.0,
            };
            all.push(Self { of: Sides::new(View::Number(left.0), View::Number(right.0)), price });
        }
        let are_booleans = || pair.iter().all(|column| column.filled().all(|cell| read_boolean(cell).is_some()));
        if pair.iter().any(|column| column.kind() == Kind::Boolean) && are_booleans() {
            all.push(Self::both(View::Boolean, 0.0));
        }
        let are_names = pair.iter().all(|column| matches!(column.kind(), Kind::Text | Kind::Integer));
        if are_names && !is_measure && pair.iter().any(|column| column.numbers().is_empty()) {
            // Folding trims too, so it must explain more rows than trimming does.
            let is_padded = pair.iter().any(|column| column.filled().any(|cell| cell != cell.trim()));
            all.extend(is_padded.then(|| Self::both(View::Trimmed, FORGIVING / 2.0)));
            all.extend([Self::both(View::Folded, FORGIVING), Self::both(View::Digits, 2.0 * FORGIVING)]);
        }
        all.sort_by(|a, b| a.price.total_cmp(&b.price));
        all
    }

    /// False if it takes different values of one column for the same, as `INV-1` and `CRN-1`.
    pub fn keeps_apart(self, pair: Sides<&Column>) -> bool {
        let distinct = |column: &Column, view| column.hashed(view).distinct.len();
        self.of.left != View::Digits || pair.iter().all(|it| distinct(it, View::Digits) == distinct(it, View::Text))
    }

    pub fn rule(self, pair: Sides<&Column>) -> Rule {
        let mut rule = Rule::of(Sides::from_fn(|side| self.of[side].keys(pair, side)));
        match self.of.left {
            View::Trimmed => rule.evidence.push("The sides differ in outer spaces.".to_owned()),
            View::Folded => rule.evidence.push("The sides differ in letter case.".to_owned()),
            View::Digits => rule.doubts.push("The sides agree only without a prefix and leading zeros.".to_owned()),
            View::Number(_) => rule.doubts.extend(lost_zeros(pair)),
            _ => {}
        }
        rule
    }

    pub fn fit(self, pair: Sides<&Column>) -> Fit {
        let hashed = Sides::from_fn(|side| pair[side].hashed(self.of[side]));
        let agreement = Agreement::of(&hashed.left.rows, &hashed.right.rows, u64::eq);
        Fit { rule: self.rule(pair), agreement, price: self.price }
    }
}
