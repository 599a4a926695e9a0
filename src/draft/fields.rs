//! Pairs the columns of paired rows, by their values first and their names second.

use std::sync::LazyLock;

use itertools::{Itertools, iproduct};

use super::amounts::{self, Currency};
use super::column::{Column, Table};
use super::rule::{Fit, Setting};
use super::view::Views;
use super::{codes, names, times};
use crate::model::{Currencies, Side, Sides};

static ISO: LazyLock<Currencies> = LazyLock::new(|| Currencies::new([]));

/// Columns that agree in a smaller share of the pairs may well not be the same thing.
const USUAL_SHARE: f64 = 0.9;

pub fn pair_at(tables: &Sides<Table>, columns: Sides<usize>) -> Sides<&Column> {
    Sides::from_fn(|side| &tables[side][columns[side]])
}

/// Each column of one side with each of the other.
pub fn couples(tables: Sides<&Table>) -> Vec<Sides<usize>> {
    iproduct!(0..tables.left.len(), 0..tables.right.len()).map(|(left, right)| Sides::new(left, right)).collect()
}

/// The rule under which two columns agree best.
fn best_fit(tables: &Sides<Table>, columns: Sides<usize>, currencies: &[Currency]) -> Option<Fit> {
    let pair = pair_at(tables, columns);
    let plain = Views::all(pair).into_iter().filter(|views| views.keeps_apart(pair)).map(|views| views.fit(pair));
    let currencies = currencies.iter().map(Some).chain([None]);
    let scaled = currencies.filter_map(|currency| amounts::fit(pair, tables, currency, &ISO));
    Fit::best(plain.chain(scaled).chain(times::fit(pair, tables)).chain(codes::fit(pair, &ISO)))
}

/// Two columns that hold the same thing.
pub struct Match {
    pub columns: Sides<usize>,
    pub fit: Fit,
}

struct Matching<'a> {
    tables: &'a Sides<Table>,
    /// The couples of which neither column is taken.
    free: Vec<Sides<usize>>,
    found: Vec<Match>,
}

impl<'a> Matching<'a> {
    fn of(tables: &'a Sides<Table>, key: &[Sides<usize>]) -> Self {
        let mut matching = Self { tables, free: couples(tables.as_ref()), found: Vec::new() };
        key.iter().for_each(|columns| matching.take(*columns));
        let is_same = |pair: Sides<&Column>| names::is_same(pair.left.name(), pair.right.name());
        matching.round(is_same, |_, fit| fit.agreement.share() >= USUAL_SHARE);
        matching.round(|_| true, |_, fit| fit.agreement.is_telling());
        // A column with one value agrees by chance too, but hardly with the same word or a like name.
        let is_constant = |pair: Sides<&Column>| {
            pair.left.numbers().is_empty() && pair.left.codes().is_some_and(|codes| codes.keys().any(|it| it.len() > 1))
                || names::likeness(pair.left.name(), pair.right.name()) >= 0.5
        };
        matching.round(is_constant, |_, fit| fit.agreement.rows > 0 && fit.agreement.share() >= USUAL_SHARE);
        // To leave these out would hide what may be the largest break of all.
        matching.round(is_same, |_, _| true);
        let is_measure = |pair: Sides<&Column>| pair.iter().all(|column| column.is_measure());
        let is_money = |pair: Sides<&Column>| is_measure(pair) && pair.iter().all(|it| names::is_money(it.name()));
        for worth in [&is_money as &dyn Fn(Sides<&Column>) -> bool, &is_measure] {
            let known = matching.found.len();
            if !matching.found.iter().any(|found| is_measure(pair_at(tables, found.columns))) {
                matching.round(worth, |_, _| true);
                matching.found.truncate(known + 1);
            }
        }
        matching
    }

    fn take(&mut self, columns: Sides<usize>) {
        let (tables, taken) = (self.tables, pair_at(self.tables, columns));
        let overlap = |a: &Column, b: &Column| a.parts().iter().any(|part| b.parts().contains(part));
        self.free
            .retain(|other| !Side::BOTH.into_iter().any(|side| overlap(pair_at(tables, *other)[side], taken[side])));
    }

    /// Matches the free couples that are `worth` a try and whose fit is `good`, the best first.
    fn round(&mut self, worth: impl Fn(Sides<&Column>) -> bool, good: impl Fn(Sides<&Column>, &Fit) -> bool) {
        let tried = |&columns: &Sides<usize>| {
            let pair = Some(pair_at(self.tables, columns)).filter(|pair| worth(*pair))?;
            let fit = best_fit(self.tables, columns, &[]).filter(|fit| good(pair, fit))?;
            // A net is as good as its part in the pairs that were seen, and better in the others.
            let nets = pair.iter().filter(|column| column.net.is_some()).count() as f64;
            let bonus = 0.05 * (names::likeness(pair.left.name(), pair.right.name()) + nets);
            Some((fit.score() + bonus, Match { columns, fit }))
        };
        for (_, found) in self.free.iter().filter_map(tried).sorted_by(|a, b| b.0.total_cmp(&a.0)) {
            if self.free.contains(&found.columns) {
                self.take(found.columns);
                self.found.push(found);
            }
        }
    }
}

/// How many columns agree beyond chance.
pub fn telling(tables: &Sides<Table>) -> usize {
    Matching::of(tables, &[]).found.iter().filter(|found| found.fit.agreement.is_telling()).count()
}

/// The currency that two columns state, if every code of theirs is one or is mapped to one.
fn currency(tables: &Sides<Table>, Match { columns, fit }: &Match) -> Option<Currency> {
    let pair = pair_at(tables, *columns);
    let stating = *pair.iter().find(|column| column.holds_currencies(&ISO))?;
    let lookup = |side: Side| {
        let table = fit.rule.keys[side]
            .iter()
            .find_map(|(_, it)| if let Setting::Table(rows) = it { Some(rows) } else { None });
        let is_known = match table {
            Some(rows) => rows.iter().all(|[_, to, _]| ISO.find(to).is_some()),
            None => pair[side].holds_currencies(&ISO),
        };
        is_known.then(|| Setting::Lookup { column: pair[side].name().to_owned(), table: table.cloned() })
    };
    Some(Currency {
        lookups: Sides::from_fn(lookup).both().filter(|_| fit.agreement.share() >= USUAL_SHARE)?,
        places: ISO.of_codes(stating.cells().iter()).into_iter().map(|currency| ISO.places(currency)).collect(),
        codes: codes::listed(stating.codes()?.keys().map(|code| code.to_uppercase())),
    })
}

/// The matches outside the `key`, in the order of the left columns. They are found among the `first` pairs, and each
/// then gets its rule from `all`.
pub fn matches(first: &Sides<Table>, all: &Sides<Table>, key: &[Sides<usize>]) -> Vec<Match> {
    let found = Matching::of(first, key).found.into_iter().map(|found| found.columns).sorted_by_key(|it| it.left);
    let found = found.collect_vec();
    let fitted = |columns, currencies: &[Currency]| Some(Match { columns, fit: best_fit(all, columns, currencies)? });
    let has_currencies = |columns: &&Sides<usize>| pair_at(all, **columns).iter().any(|it| it.holds_currencies(&ISO));
    let stated =
        found.iter().chain(key).filter(has_currencies).filter_map(|columns| fitted(*columns, &[])).collect_vec();
    let finish = |columns: Sides<usize>| {
        // Of several currencies that fit an amount, its own stands nearest.
        let nearest = stated.iter().sorted_by_key(|it| (2 * it.columns.left).abs_diff(2 * columns.left + 1));
        let mut found = fitted(columns, &nearest.filter_map(|it| currency(all, it)).collect_vec())?;
        found.finish(all);
        Some(found)
    };
    found.iter().copied().filter_map(finish).collect()
}

impl Match {
    /// Adds what holds under any rule.
    fn finish(&mut self, tables: &Sides<Table>) {
        let (pair, Fit { rule, agreement, .. }) = (pair_at(tables, self.columns), &mut self.fit);
        rule.evidence.insert(0, agreement.describe());
        if agreement.share() < USUAL_SHARE {
            rule.doubts
                .push(format!("{} and {} often differ. Remove the field if they should.", pair.left, pair.right));
        }
        for side in Side::BOTH {
            let (own, partner) = (pair[side], pair[side.other()]);
            if let Some(net) = &own.net {
                rule.keys[side].insert(0, ("sql", Setting::word(&net.sql)));
                rule.evidence.push(format!("No row has both `{}` and `{}`.", net.parts[0], net.parts[1]));
            }
            let is_namesake = |other: &&Column| names::is_same(own.name(), other.name());
            if let Some(namesake) = tables[side.other()].iter().find(is_namesake).filter(|_| !is_namesake(&partner)) {
                rule.doubts.push(format!("{own} agrees with {partner}, and not with its namesake {namesake}."));
            }
            if rule.keys[side].iter().any(|(key, _)| *key == "decimal") {
                rule.doubts.push(format!("The cells of {own} fit either decimal mark. This one fits the other side."));
            }
        }
    }
}
