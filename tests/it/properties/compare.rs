//! Holds a run's summary and files against what the plain implementation expects.

use std::collections::BTreeMap;
use std::fmt::Debug;

use itertools::Itertools;
use jiff::civil::Date;
use tieout::model::{CheckSummary, Decimal, Items, Outcome, Side, Sides, Status, Summary};

use super::case::{Case, Field};
use super::plain::{Agreement, Amounts, Ending, Expected, ONE, OpenItem, Origin, PLACES, Row, Value, add};
use super::workspace::{Cells, Workspace, rows};

pub fn check(summary: &Summary) -> &CheckSummary {
    &summary.checks["main"]
}

pub fn outcomes(summary: &Summary) -> BTreeMap<Outcome, u64> {
    check(summary).outcomes.clone().into_iter().filter(|(_, count)| *count > 0).collect()
}

pub fn diff_folder(outcome: Outcome) -> String {
    format!("diffs/check=main/outcome={}", outcome.name())
}

pub fn exact(number: Decimal) -> i128 {
    number.digits_at(PLACES as u8).and_then(|digits| digits.to_i128()).unwrap()
}

/// Shows only what the two lists do not share.
#[track_caller]
pub fn assert_same_items<T: Ord + Debug>(what: &str, found: Vec<T>, expected: Vec<T>) {
    let mut surplus = BTreeMap::<T, i64>::new();
    found.into_iter().for_each(|item| *surplus.entry(item).or_default() += 1);
    expected.into_iter().for_each(|item| *surplus.entry(item).or_default() -= 1);
    let show =
        |sign| surplus.iter().filter(move |it| it.1.signum() == sign).take(4).map(|it| format!("\n  {:?}", it.0));
    let (unexpected, missing) = (show(1).join(""), show(-1).join(""));
    assert!(surplus.values().all(|count| *count == 0), "{what}\nunexpected:{unexpected}\nmissing:{missing}");
}

fn bridge_part(summary: &Summary, part: impl Fn(&tieout::model::BridgeLine) -> Option<Decimal>) -> Amounts {
    let lines = check(summary).bridge.iter();
    let amounts = lines.map(|line| ((line.field.clone(), line.currency.clone()), part(line).map_or(0, exact)));
    amounts.filter(|(_, amount)| *amount != 0).collect()
}

/// The bridge starts from the input's totals, and its outcomes explain the whole difference.
pub fn assert_balances(summary: &Summary, totals: &Sides<Amounts>) {
    assert_eq!(bridge_part(summary, |line| Some(line.left)), totals.left, "left totals");
    assert_eq!(bridge_part(summary, |line| Some(line.right)), totals.right, "right totals");
    for line in &check(summary).bridge {
        assert_eq!(exact(line.left) - exact(line.right), exact(line.difference), "{line:?}");
        assert_eq!(line.by_outcome.values().copied().map(exact).sum::<i128>(), exact(line.difference), "{line:?}");
    }
}

pub fn item_amounts(items: &Items) -> Amounts {
    let amounts = items.amounts.iter().map(|it| ((it.field.clone(), it.currency.clone()), exact(it.amount)));
    amounts.filter(|(_, amount)| *amount != 0).collect()
}

/// `before` is the newest run of the period before.
pub fn assert_rolls_forward(summary: &Summary, before: Option<&Summary>) {
    let roll = check(summary).open_items.as_ref().unwrap();
    let sum = |parts: &[&Items]| {
        let mut total = Amounts::new();
        parts.iter().for_each(|items| add(&mut total, &item_amounts(items), 1));
        (parts.iter().map(|items| items.count).sum::<u64>(), total)
    };
    let closing = before.map(|before| &check(before).open_items.as_ref().unwrap().closing);
    assert_eq!(sum(&[&roll.opening]), sum(closing.as_slice()), "opening of {}", summary.period);
    assert_eq!(
        sum(&[&roll.opening, &roll.new]),
        sum(&[&roll.cleared, &roll.written_off, &roll.allowed, &roll.closing]),
        "{}",
        summary.period
    );
    assert_eq!(sum(&roll.ageing.iter().map(|bucket| &bucket.items).collect_vec()), sum(&[&roll.closing]), "ageing");
}

/// A row of the diff, by the input rows that it points at. Rows of equal values stand for each other.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Line {
    values: [Option<BTreeMap<Field, Value>>; 2],
    outcome: Outcome,
    differs: String,
}

pub struct Comparison<'a> {
    pub workspace: &'a Workspace,
    pub case: &'a Case,
    pub summary: &'a Summary,
    pub expected: &'a Expected,
}

impl Comparison<'_> {
    pub fn assert_all(&self, day: Option<Date>) {
        self.assert_counts();
        assert_balances(self.summary, &self.expected.totals);
        self.assert_diff();
        self.assert_outcomes();
        self.assert_later_pairs();
        self.assert_members();
        day.into_iter().for_each(|day| self.assert_open_items(day));
        let status = Status::of(self.expected.passes(self.case.allow));
        assert_eq!((check(self.summary).status, self.summary.status), (status, status), "{:?}", self.case.allow);
    }

    fn assert_counts(&self) {
        assert_eq!(
            check(self.summary).basis.as_ref().expect("a match has a basis").rows,
            self.expected.counts,
            "{}",
            self.summary.period
        );
        for side in Side::BOTH {
            assert_eq!(self.summary.sources[self.case.sources[side].name].rows, self.expected.counts[side]);
        }
    }

    fn assert_outcomes(&self) {
        let by_outcome = self.expected.endings.iter().into_group_map_by(|ending| ending.outcome);
        let counts = by_outcome.iter().map(|(outcome, endings)| (*outcome, endings.len() as u64));
        assert_eq!(outcomes(self.summary), counts.collect());
        assert_eq!(check(self.summary).breaks, self.expected.breaks().count() as u64);
        for outcome in Outcome::ALL {
            let mut difference = Amounts::new();
            by_outcome.get(&outcome).into_iter().flatten().for_each(|it| add(&mut difference, &it.difference(), 1));
            let found = bridge_part(self.summary, |line| line.by_outcome.get(&outcome).copied());
            assert_eq!(found, difference, "the bridge of {outcome:?}");
        }
    }

    fn assert_diff(&self) {
        let (mut found, mut origins, mut ids) = (Vec::new(), Vec::new(), Vec::new());
        for outcome in Outcome::ALL {
            for cells in rows(self.summary, &diff_folder(outcome)) {
                let is_judged = matches!(outcome, Outcome::Mismatch | Outcome::Tolerated);
                let differs =
                    if is_judged { cells["differs"].text().split(',').sorted().join(",") } else { String::new() };
                found.push(Line { values: self.traced(&cells), outcome, differs });
                origins.extend(Side::BOTH.into_iter().filter_map(|side| self.origin(&cells, side)));
                ids.push(cells["break_id"].clone());
            }
        }
        let line = |ending: &Ending| {
            let differs = match ending.outcome {
                Outcome::Mismatch => ending.fields_that(Agreement::Differs).join(","),
                Outcome::Tolerated => ending.fields_that(Agreement::Tolerated).join(","),
                _ => String::new(),
            };
            Line { values: values(ending), outcome: ending.outcome, differs }
        };
        let written = self.expected.endings.iter().filter(|ending| ending.outcome != Outcome::Matched);
        assert_same_items(&format!("the diff of {}", self.summary.period), found, written.map(line).collect());
        assert_eq!(origins.iter().duplicates().next(), None, "an input row is in the diff twice");
        assert_eq!(ids.iter().map(Value::text).duplicates().next(), None, "a `break_id` is in the diff twice");
    }

    fn assert_later_pairs(&self) {
        let found = rows(self.summary, "pairs/check=main");
        let found = found.iter().map(|cells| (cells["pass"].text().to_owned(), self.traced(cells)));
        let expected = self.expected.endings.iter().filter_map(|it| Some((it.pass.clone()?, values(it))));
        assert_same_items("the pairs of later passes", found.collect(), expected.collect());
    }

    fn assert_members(&self) {
        let found = rows(self.summary, "members/check=main");
        let found = found.iter().flat_map(|cells| Side::BOTH.map(|side| self.origin(cells, side))).flatten();
        let mut expected = Vec::new();
        for (ending, side) in self.expected.breaks().cartesian_product(Side::BOTH) {
            let groups = ending.rows[side].iter().filter(|_| self.case.group[side] && ending.outside != Some(side));
            expected.extend(groups.filter(|row| row.key(self.case).is_some()).flat_map(|group| group.members.clone()));
        }
        assert_same_items("the members of broken groups", found.collect(), expected);
    }

    fn assert_open_items(&self, day: Date) {
        let found = rows(self.summary, "open/check=main");
        let found = found.iter().map(|cells| {
            let outcome = Outcome::named(cells["outcome"].text()).unwrap();
            (self.traced(cells), outcome, cells["first_seen"].text().to_owned(), cells["age_days"].clone())
        });
        let expected = self.expected.open.iter().map(|OpenItem { ending, first_seen, .. }| {
            (
                values(ending),
                ending.outcome,
                first_seen.to_string(),
                Value::whole((day - *first_seen).get_days().into()),
            )
        });
        let expected = expected.collect_vec();
        let roll = check(self.summary).open_items.as_ref().unwrap();
        let counts = (expected.len() as u64, self.expected.overdue);
        assert_same_items(&format!("the open items of {day}"), found.collect(), expected);
        assert_eq!((roll.closing.count, roll.overdue), counts);
    }

    fn origin(&self, cells: &Cells, side: Side) -> Option<Origin> {
        let Value::Number(row) = cells.get(&format!("{}_row", side.name()))? else { return None };
        let file = self.workspace.name_of(cells[&format!("{}_file", side.name())].text());
        Some((file.to_owned(), (row / ONE) as u64))
    }

    /// Follows the lineage of both sides, and checks that the cells show the rows found there.
    fn traced(&self, cells: &Cells) -> [Option<BTreeMap<Field, Value>>; 2] {
        let rows = Side::BOTH.map(|side| {
            let origin = self.origin(cells, side)?;
            Some(self.expected.rows.get(&origin).unwrap_or_else(|| panic!("{origin:?} has no place in {cells:?}")))
        });
        let key = self.case.key.iter().map(|field| cells[*field].clone()).collect_vec();
        assert!(rows.iter().flatten().any(|row| row.pick(&self.case.key) == key), "{cells:?} has the wrong key");
        for (side, row) in Side::BOTH.into_iter().zip(rows) {
            let context = self.case.ignored.iter().filter(|_| !self.case.group[side]);
            self.case.compared.iter().chain(context).for_each(|field| assert_shows(cells, field, side, row));
        }
        if let [Some(left), Some(right)] = rows {
            self.case.compared.iter().for_each(|field| assert_delta(cells, field, left, right));
        }
        rows.map(|row| row.map(shown))
    }
}

fn values(ending: &Ending) -> [Option<BTreeMap<Field, Value>>; 2] {
    Side::BOTH.map(|side| ending.rows[side].as_ref().map(shown))
}

fn shown(row: &Row) -> BTreeMap<Field, Value> {
    row.values.iter().map(|(field, value)| (*field, value.first_reading())).collect()
}

fn assert_shows(cells: &Cells, field: Field, side: Side, row: Option<&Row>) {
    let cell = |part: &str| &cells[&format!("{field}{part}_{}", side.name())];
    let is_shown = match row.map_or(&Value::Null, |row| &row.values[field]) {
        Value::Unreadable | Value::Mixed => true,
        Value::Money(currency, amount) => *cell("") == Value::Number(*amount) && cell("_currency").text() == currency,
        Value::Time(earlier, later) => [*earlier, *later].iter().any(|time| *cell("") == Value::Time(*time, *time)),
        value => cell("") == value,
    };
    assert!(is_shown, "`{field}` on the {side:?} of {cells:?} is not that of {row:?}");
}

fn assert_delta(cells: &Cells, field: Field, left: &Row, right: &Row) {
    let delta = match (&left.values[field], &right.values[field]) {
        (Value::Number(a), Value::Number(b)) => Value::Number(a - b),
        (Value::Money(currency, a), Value::Money(other, b)) if currency == other => Value::Number(a - b),
        (Value::Money(..), Value::Money(..)) => Value::Null,
        _ => return,
    };
    assert_eq!(cells[&format!("{field}_delta")], delta, "the delta of `{field}` in {cells:?}");
}
