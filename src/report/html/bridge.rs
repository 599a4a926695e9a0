//! The bridge as a table whose rows are also a waterfall. It starts at the right total, so that each step has the
//! sign that it has in the summary.

use itertools::Itertools;

use super::check::label;
use super::table::{Entry, Table};
use crate::model::{BridgeLine, CheckSummary, Decimal, Outcome, Sides, grouped};
use crate::report::words;

/// Further waterfalls are folded away.
const MOST_UNFOLDED: usize = 2;
/// The axis is cut when zero is further from the steps than this many times their span.
const MOST_SPANS_FROM_ZERO: f64 = 3.0;
/// The percent of a cut axis that the totals' stumps take.
const STUMP: f64 = 22.0;
/// In percent of the axis.
const LEAST_WIDTH: f64 = 0.4;

#[derive(Default)]
pub struct Bridge {
    pub waterfalls: Vec<Waterfall>,
    pub folded: Vec<Waterfall>,
    /// Every line, where there are several.
    pub totals: Table,
}

pub struct Waterfall {
    pub title: String,
    pub steps: Vec<Step>,
    /// Where the totals' bars are cut, in percent, if they are.
    pub cut_at: Option<f64>,
}

pub struct Step {
    pub class: &'static str,
    pub label: String,
    pub amount: String,
    pub bar: Option<Bar>,
    /// Where the lines from the row above and to the row below stand.
    pub joins: (Option<f64>, Option<f64>),
}

pub struct Bar {
    pub x: f64,
    pub width: f64,
}

impl Bridge {
    pub fn new(check: &CheckSummary, sources: &Sides<String>) -> Self {
        // A difference of zero may hide outcomes that cancel out, so it is these that tell.
        let drawn = check.bridge.iter().filter(|line| check.bridge.len() == 1 || !line.by_outcome.is_empty());
        let breaks = |line: &&BridgeLine| line.by_outcome.keys().filter(|outcome| outcome.is_break()).count();
        let drawn = drawn.sorted_by_key(|line| std::cmp::Reverse(breaks(line)));
        let mut waterfalls = drawn.map(|line| waterfall(line, check, sources)).collect_vec();
        let folded = waterfalls.split_off(MOST_UNFOLDED.min(waterfalls.len()));

        let figures = [sources.left.as_str(), &sources.right, "Difference"].map(Entry::figure);
        let mut totals = Table::new("All totals", [Entry::text("")].into_iter().chain(figures));
        for line in check.bridge.iter().filter(|_| check.bridge.len() > 1) {
            let figures = [line.left, line.right, line.difference].map(Entry::number);
            totals.row("", [Entry::text(title(line))].into_iter().chain(figures));
        }
        Self { waterfalls, folded, totals }
    }
}

fn title(line: &BridgeLine) -> String {
    match line.currency.as_deref() {
        Some("?") => format!("{}, currency unknown", line.field),
        currency => words::amount(&line.field, currency),
    }
}

/// Places amounts, given as their distance from the right total: a float could not tell the totals apart.
struct Axis {
    from: f64,
    span: f64,
    /// The percents that `from` and `from + span` stand at.
    ends: (f64, f64),
    zero: f64,
    cut_at: Option<f64>,
}

impl Axis {
    fn new(line: &BridgeLine) -> Self {
        let (mut level, mut low, mut high) = (0.0, 0.0f64, 0.0f64);
        for amount in line.by_outcome.values() {
            level += amount.to_f64();
            (low, high) = (low.min(level), high.max(level));
        }
        let zero = -line.right.to_f64();
        let reach = MOST_SPANS_FROM_ZERO * (high - low);
        let (from, to, ends, cut_at) = match () {
            () if high > low && zero < low - reach => (low, high, (STUMP, 100.0), Some(STUMP / 2.0)),
            () if high > low && zero > high + reach => (low, high, (0.0, 100.0 - STUMP), Some(100.0 - STUMP / 2.0)),
            () => (low.min(zero), high.max(zero), (0.0, 100.0), None),
        };
        Self { from, span: (to - from).max(f64::MIN_POSITIVE), ends, zero, cut_at }
    }

    fn at(&self, level: f64) -> f64 {
        let percent = self.ends.0 + (level - self.from) / self.span * (self.ends.1 - self.ends.0);
        (percent.clamp(0.0, 100.0) * 100.0).round() / 100.0
    }

    fn bar(&self, from: f64, to: f64) -> Option<Bar> {
        let (x, end) = (self.at(from.min(to)), self.at(from.max(to)));
        let width = ((end - x) * 100.0).round() / 100.0;
        (from != to).then(|| Bar { x: x.min(100.0 - LEAST_WIDTH), width: width.max(LEAST_WIDTH) })
    }
}

fn signed(amount: Decimal) -> String {
    format!("{}{}", if amount > Decimal::ZERO { "+" } else { "" }, grouped(amount))
}

fn waterfall(line: &BridgeLine, check: &CheckSummary, sources: &Sides<String>) -> Waterfall {
    let axis = Axis::new(line);
    let total = |source: &str, amount: Decimal, level: f64, joins| Step {
        class: "total",
        label: format!("Total in {source}"),
        amount: grouped(amount),
        bar: axis.bar(axis.zero, level),
        joins,
    };
    let class = |outcome: &Outcome| if outcome.is_break() { "break" } else { "step" };
    let mut steps = vec![total(&sources.right, line.right, 0.0, (None, Some(axis.at(0.0))))];
    let mut level = 0.0;
    for (outcome, amount) in &line.by_outcome {
        let from = level;
        level += amount.to_f64();
        let end = Some(axis.at(level));
        steps.push(Step {
            class: class(outcome),
            label: label(*outcome, check),
            amount: signed(*amount),
            bar: axis.bar(from, level),
            joins: (Some(axis.at(from)), end),
        });
        for (name, split) in [("of which explained", &line.explained), ("of which written off", &line.written_off)] {
            steps.extend(split.get(outcome).map(|amount| Step {
                class: "split",
                label: name.to_owned(),
                amount: signed(*amount),
                bar: None,
                joins: (end, end),
            }));
        }
    }
    steps.push(total(&sources.left, line.left, level, (Some(axis.at(level)), None)));
    let label = "Net difference".to_owned();
    steps.push(Step { class: "sum", label, amount: signed(line.difference), bar: None, joins: (None, None) });
    Waterfall { title: title(line), steps, cut_at: axis.cut_at }
}
