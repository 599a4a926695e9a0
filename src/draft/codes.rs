//! Mapping tables, from the codes that occur together. A code that merely turns up beside others stays a break.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::census::Codes;
use super::column::Column;
use super::rule::{Agreement, FORGIVING, Fit, Rows, Rule, Setting, TOKEN};
use super::write::MARK;
use crate::model::{Currencies, Side, Sides, counted, grouped, shortened};
use crate::normalise::Kind;

/// Fewer pairs may have met by accident.
pub const LEAST_PAIRS: usize = 3;
const MOST_LISTED: usize = 8;

/// Two codes, and the pairs of rows in which they meet.
type Meeting<'a> = (Sides<&'a str>, usize);

/// Which codes mean the same.
struct Meanings<'a> {
    /// The most frequent first.
    meetings: Vec<Meeting<'a>>,
    /// Each code's pairs.
    totals: Sides<BTreeMap<&'a str, usize>>,
    /// For each settled code, the meeting that stands for its meaning, and the one that settled it.
    settled: Sides<BTreeMap<&'a str, (usize, usize)>>,
    /// Most rows have the same code on both sides, or the sides have the same words.
    is_one_language: bool,
}

fn is_alike(codes: Sides<&str>) -> bool {
    codes.left.eq_ignore_ascii_case(codes.right)
}

/// Then a word means the same on both sides, however seldom the rows agree.
fn have_same_words(all: Sides<&Codes>) -> bool {
    let words = all.map(|codes| codes.keys().map(|code| code.to_lowercase()).collect::<BTreeSet<_>>());
    words.left == words.right && words.left.iter().any(|word| word.contains(char::is_alphabetic))
}

/// Some of `items`, for a sentence.
pub fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = items.len().checked_sub(MOST_LISTED).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    items.take(MOST_LISTED).chain(more).join(", ")
}

pub fn quoted(code: &str) -> String {
    format!("`{}`", shortened(code, 40))
}

impl<'a> Meanings<'a> {
    fn of(rows: &Sides<Vec<Option<&'a str>>>, all: Sides<&Codes>) -> Self {
        let counts = rows.left.iter().zip(&rows.right).filter_map(|(left, right)| left.zip(*right)).counts();
        let sorted = counts.into_iter().sorted_by_key(|(codes, pairs)| (Reverse(*pairs), *codes));
        let meetings = sorted.map(|((left, right), pairs)| (Sides::new(left, right), pairs)).collect_vec();
        let totals = Sides::from_fn(|side| {
            meetings.iter().map(|(codes, pairs)| (codes[side], *pairs)).into_grouping_map().sum().into_iter().collect()
        });
        let all_pairs: usize = meetings.iter().map(|(_, pairs)| pairs).sum();
        let alike: usize = meetings.iter().filter(|(codes, _)| is_alike(*codes)).map(|(_, pairs)| pairs).sum();
        let mut meanings = Self {
            meetings,
            totals,
            settled: Sides::default(),
            is_one_language: alike * 2 >= all_pairs || have_same_words(all),
        };
        for index in 0..meanings.meetings.len() {
            meanings.settle(index, all, all_pairs);
        }
        meanings
    }

    fn settle(&mut self, index: usize, all: Sides<&Codes>, all_pairs: usize) {
        let (codes, pairs) = self.meetings[index];
        let has = |side: Side, percent: usize| pairs * 100 >= self.totals[side][codes[side]] * percent;
        let known = Sides::from_fn(|side| self.settled[side].get(codes[side]).map(|(meaning, _)| *meaning));
        let meaning = match Side::BOTH.into_iter().filter(|side| known[*side].is_none()).collect_vec()[..] {
            [_, _] if self.is_one_language => {
                let is_own_word = |side: Side| has(side, 80) && !all[side.other()].contains_key(codes[side]);
                (is_alike(codes) || pairs >= LEAST_PAIRS && Side::BOTH.into_iter().all(is_own_word)).then_some(index)
            }
            [_, _] => (has(Side::Left, 66) || has(Side::Right, 66)).then_some(index),
            // A second word for one thing looks just like a fault that hits one code, except that it is common.
            [new] if !self.is_one_language && pairs >= LEAST_PAIRS && has(new, 85) => {
                let is_common = has(new.other(), 20) || has(new.other(), 5) && pairs * 100 >= all_pairs * 4;
                known[new.other()].filter(|_| is_common)
            }
            _ => None,
        };
        for (side, meaning) in Side::BOTH.into_iter().cartesian_product(meaning) {
            self.settled[side].entry(codes[side]).or_insert((meaning, index));
        }
    }

    /// The word of the `naming` side for what `code` means.
    fn word(&self, side: Side, code: &str, naming: Side) -> Option<&'a str> {
        Some(self.meetings[self.settled[side].get(code)?.0].0[naming])
    }

    /// The table for one side. `rule` learns what is left open.
    fn table(&self, side: Side, column: &Column, naming: Side, rule: &mut Rule) -> Rows {
        let (mut rows, mut merged, mut strays, mut rare) = (Rows::new(), Vec::new(), Vec::new(), Vec::new());
        for (code, all_rows) in column.codes().into_iter().flatten() {
            let seen = self.totals[side].get(code.as_str()).copied().unwrap_or(0);
            let (to, note) = match self.settled[side].get(code.as_str()) {
                Some(&(meaning, own)) => {
                    let ((codes, pairs), main) = (self.meetings[own], self.meetings[meaning].0);
                    let is_rare = pairs < LEAST_PAIRS && !is_alike(codes);
                    rare.extend(is_rare.then(|| quoted(code)));
                    merged.extend((own != meaning).then(|| format!("{} as {}", quoted(code), quoted(main[side]))));
                    let mark = if is_rare || own != meaning { MARK } else { "" };
                    let (partner, pairs, seen) = (codes[side.other()], grouped(pairs), counted(seen as u64, "pair"));
                    (main[naming].to_owned(), format!("{mark}meets {partner} in {pairs} of its {seen}"))
                }
                None if seen > 0 => {
                    let partners = self.meetings.iter().filter(|(codes, _)| codes[side] == code).take(3);
                    let partner = |(codes, pairs): &Meeting| format!("{} in {pairs}", quoted(codes[side.other()]));
                    let (partners, seen) = (partners.map(partner).join(", "), counted(seen as u64, "pair"));
                    strays.push(format!("{} (of {seen}, it meets {partners})", quoted(code)));
                    continue;
                }
                None => {
                    rare.push(quoted(code));
                    let is_taken = !self.is_one_language && self.totals[side.other()].contains_key(code.as_str());
                    let to = if is_taken { format!("{code} ({})", side.name()) } else { code.clone() };
                    (to, format!("{MARK}in {}, but in none of the pairs that were seen", counted(*all_rows, "row")))
                }
            };
            rows.push([code.clone(), to, note]);
        }
        let doubts = [
            (merged, format!("{column} has more codes than the other side, so the table counts")),
            (strays, format!("These codes of {column} have no counterpart, so their rows are breaks:")),
            (rare, format!("Too few pairs show what these codes of {column} mean:")),
        ];
        let doubts = doubts.into_iter().filter(|(codes, _)| !codes.is_empty());
        rule.doubts.extend(doubts.map(|(codes, words)| format!("{words} {}.", listed(codes.into_iter()))));
        rows
    }
}

/// The codes of a column that holds no amounts or dates.
pub fn of(column: &Column) -> Option<&Codes> {
    column.codes().filter(|_| !column.is_measure() && column.times().iter().all(|times| times.is_counted))
}

pub fn fit(pair: Sides<&Column>, currencies: &Currencies) -> Option<Fit> {
    let (all, rows) = (pair.map(of).both()?, pair.map(Column::trimmed));
    let meanings = Meanings::of(&rows, all);
    // Any two columns can be mapped to each other if their values do not repeat.
    meanings.totals.iter().all(|codes| codes.len() * 2 <= rows.left.len()).then_some(())?;
    let clarity = |side: Side| {
        let letters = meanings.totals[side].keys().flat_map(|code| code.chars()).filter(|c| c.is_alphabetic()).count();
        (pair[side].holds_currencies(currencies), letters / meanings.totals[side].len().max(1))
    };
    let naming = if clarity(Side::Right) > clarity(Side::Left) { Side::Right } else { Side::Left };
    let words = Sides::from_fn(|side| {
        rows[side].iter().map(|code| code.map(|code| meanings.word(side, code, naming))).collect_vec()
    });
    let agreement = Agreement::of(&words.left, &words.right, |a, b| a.is_some() && a == b);
    (agreement.is_telling() && agreement.share() >= 0.75).then_some(())?;

    let mut rule = Rule::default();
    for side in Side::BOTH {
        let table = meanings.table(side, pair[side], naming, &mut rule);
        // Without a table a stray code stays as it is, and so must not be a word that the other side is mapped to.
        let is_needed = table.iter().any(|[from, to, _]| from != to)
            || side != naming && !meanings.is_one_language && table.len() < all[side].len();
        let is_text = pair[side].kind() == Kind::Text && pair[side].stored.mixed.is_none();
        let has_spaces = pair[side].filled().any(|cell| cell != cell.trim());
        rule.keys[side].extend(has_spaces.then(|| ("trim", Setting::word(true))));
        rule.keys[side].extend(is_needed.then_some(("map", Setting::Table(table))));
        rule.keys[side].extend((!is_text).then(|| ("type", Setting::word("text"))));
    }
    rule.evidence.push("The tables hold the codes that occur together, each with its count.".to_owned());
    let is_respelled = meanings.is_one_language && meanings.meetings.first().is_some_and(|it| it.0.left == it.0.right);
    Some(Fit { rule, agreement, price: if is_respelled { 10.0 * TOKEN } else { FORGIVING + TOKEN } })
}

/// For each code of `column`, the rows that have it.
pub fn rows_by_code(column: &Column) -> BTreeMap<&str, Vec<usize>> {
    let mut rows: BTreeMap<_, _> =
        column.codes().into_iter().flatten().map(|(code, _)| (&**code, Vec::new())).collect();
    for (row, code) in column.cells().iter().enumerate() {
        code.and_then(|code| rows.get_mut(code)).into_iter().for_each(|rows| rows.push(row));
    }
    rows
}

/// The note beside a code's factor or zone, which so many of its pairs fit.
pub fn note(fitting: Option<usize>, pairs: usize) -> String {
    match fitting {
        Some(fitting) => format!("fits {} of its {}", grouped(fitting), counted(pairs as u64, "pair")),
        None => format!("{MARK}too few pairs show it, so it is taken to be like most"),
    }
}
