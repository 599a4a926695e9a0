//! The bridge and the roll-forward: lines of figures, some of which are sums of those above them.

use itertools::Itertools;

use crate::model::{BridgeLine, CheckSummary, CumulativeLine, Decimal, Items, RollForward, counted};
use crate::report::words;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Figure,
    /// One of the figures that make up the total above them.
    Part,
    /// A share of the part above it.
    Split,
    Total,
    /// A sum that must be zero.
    Proof,
}

pub struct Line {
    pub label: String,
    pub role: Role,
    /// One for each heading.
    pub figures: Vec<Option<Decimal>>,
    /// The lines whose sum this one is; none if its figures are given.
    pub plus: Vec<usize>,
    pub minus: Vec<usize>,
}

#[derive(Default)]
pub struct Statement {
    pub title: String,
    pub headings: Vec<String>,
    pub lines: Vec<Line>,
    pub notes: Vec<String>,
}

impl Statement {
    /// Returns the line's place, as `sum` does.
    fn given(&mut self, label: &str, role: Role, figures: Vec<Option<Decimal>>) -> usize {
        self.lines.push(Line { label: label.to_owned(), role, figures, plus: Vec::new(), minus: Vec::new() });
        self.lines.len() - 1
    }

    /// The sum is taken here, so that it is what a spreadsheet's formula over the same lines gives.
    fn sum(&mut self, label: &str, role: Role, plus: Vec<usize>, minus: Vec<usize>) -> usize {
        let figures = (0..self.headings.len()).map(|column| {
            let figure = |line: &usize| self.lines[*line].figures[column];
            let mut terms = plus.iter().filter_map(figure).chain(minus.iter().filter_map(figure).map(Decimal::negated));
            let places = self.lines[0].figures[column].map_or(0, |first| first.scale);
            terms.try_fold(Decimal { scale: places, ..Decimal::ZERO }, Decimal::checked_add)
        });
        self.lines.push(Line { label: label.to_owned(), role, figures: figures.collect(), plus, minus });
        self.lines.len() - 1
    }
}

/// None for a check without amounts.
pub fn bridge(check: &CheckSummary) -> Option<Statement> {
    if check.bridge.is_empty() {
        return None;
    }
    let sources = &words::sources(check);
    let each = |figure: &dyn Fn(&BridgeLine) -> Option<Decimal>| check.bridge.iter().map(figure).collect_vec();
    let headings = check.bridge.iter().map(|line| words::amount(&line.field, line.currency.as_deref())).collect();
    let mut bridge = Statement { title: "Bridge".to_owned(), headings, ..Statement::default() };
    let left = bridge.given(&format!("Total of {}", sources.left), Role::Figure, each(&|line| Some(line.left)));
    let right = bridge.given(&format!("Less total of {}", sources.right), Role::Figure, each(&|line| Some(line.right)));
    let difference = bridge.sum("Difference", Role::Total, vec![left], vec![right]);

    let mut parts = Vec::new();
    let outcomes = check.bridge.iter().flat_map(|line| [&line.by_outcome, &line.explained, &line.written_off]);
    for outcome in outcomes.flat_map(|amounts| amounts.keys()).sorted().dedup() {
        let amounts = each(&|line| line.by_outcome.get(outcome).copied());
        parts.push(bridge.given(&words::outcome(*outcome, sources), Role::Part, amounts));
        for (label, split) in [
            ("of which explained", each(&|line| line.explained.get(outcome).copied())),
            ("of which written off", each(&|line| line.written_off.get(outcome).copied())),
        ] {
            if split.iter().any(Option::is_some) {
                bridge.given(label, Role::Split, split);
            }
        }
    }
    let accounted = (!parts.is_empty()).then(|| bridge.sum("Total of outcomes", Role::Total, parts, Vec::new()));
    bridge.sum("Not accounted for", Role::Proof, vec![difference], accounted.into_iter().collect());

    let note = |(field, rows)| format!("{field} is null or unreadable in {rows}, and counts as zero.");
    bridge.notes.extend(words::blank_amounts(check).into_iter().map(note));
    Some(bridge)
}

/// None if nothing was or is open.
pub fn roll_forward(check: &CheckSummary) -> Option<Statement> {
    let roll: &RollForward = check.open_items.as_ref().filter(|roll| roll.opening.count + roll.new.count > 0)?;
    let amounts = [&roll.opening, &roll.new, &roll.cleared, &roll.written_off, &roll.allowed, &roll.closing]
        .into_iter()
        .flat_map(|it| &it.amounts);
    let columns = amounts.unique_by(|it| (&it.field, &it.currency)).sorted_by_key(|it| (&it.field, &it.currency));
    let columns = columns.collect_vec();
    let figures = |items: &Items| {
        let amounts = columns.iter().map(|column| {
            let own = items.amounts.iter().find(|it| it.field == column.field && it.currency == column.currency);
            own.map_or(Decimal { scale: column.amount.scale, ..Decimal::ZERO }, |own| own.amount)
        });
        [i128::from(items.count).into()].into_iter().chain(amounts).map(Some).collect_vec()
    };
    let headings = columns.iter().map(|column| words::amount(&column.field, column.currency.as_deref()));
    let headings = ["Items".to_owned()].into_iter().chain(headings).collect();
    let mut statement = Statement { title: "Open items".to_owned(), headings, ..Statement::default() };
    let [opening, new, cleared, written_off] = [
        ("Opening", &roll.opening),
        ("New", &roll.new),
        ("Less cleared", &roll.cleared),
        ("Less written off", &roll.written_off),
    ]
    .map(|(label, items)| statement.given(label, Role::Figure, figures(items)));
    let allowed =
        (roll.allowed.count > 0).then(|| statement.given("Less allowed", Role::Figure, figures(&roll.allowed)));
    let outflows = [cleared, written_off].into_iter().chain(allowed).collect();
    let closing = statement.sum("Closing", Role::Total, vec![opening, new], outflows);
    let ages = roll.ageing.iter().map(|age| statement.given(&words::age(age), Role::Part, figures(&age.items)));
    let ages = ages.collect();
    let aged = statement.sum("Total by age", Role::Total, ages, Vec::new());
    statement.sum("Not accounted for", Role::Proof, vec![closing], vec![aged]);
    if roll.cleared.count > 0 {
        let late = counted(roll.cleared_by_late_rows, "item");
        statement.notes.push(format!(
            "Late rows cleared {late}. Any other cleared item has changed in a snapshot, or is gone from it."
        ));
    }
    statement.notes.extend((roll.overdue > 0).then(|| format!("Overdue: {}.", counted(roll.overdue, "item"))));
    Some(statement)
}

/// The differences of all periods, and where each part of them is now. None if every figure is zero.
pub fn build_cumulative(check: &CheckSummary) -> Option<Statement> {
    type Row = (&'static str, fn(&CumulativeLine) -> Decimal);
    const TOTALS: [Row; 2] =
        [("Brought forward", |line| line.brought_forward), ("Differences", |line| line.difference)];
    const PARTS: [Row; 5] = [
        ("open", |line| line.closing),
        ("written off", |line| line.written_off),
        ("allowed", |line| line.allowed),
        ("tolerated", |line| line.tolerated),
        ("across a cut-off", |line| line.across_cutoff),
    ];
    let cumulative = check.cumulative.as_ref()?;
    let is_used =
        |line: &&CumulativeLine| TOTALS.iter().chain(&PARTS).any(|(_, get_amount)| !get_amount(line).is_zero());
    let lines = Some(cumulative.lines.iter().filter(is_used).collect_vec()).filter(|lines| !lines.is_empty())?;
    let headings = lines.iter().map(|line| words::amount(&line.field, line.currency.as_deref())).collect();
    let mut statement =
        Statement { title: format!("All periods since {}", cumulative.since), headings, ..Statement::default() };
    let add_rows = |statement: &mut Statement, rows: &[Row], role| {
        let add_row = |(label, get_amount): &Row| {
            statement.given(label, role, lines.iter().map(|line| Some(get_amount(line))).collect())
        };
        rows.iter().map(add_row).collect()
    };
    let totals = add_rows(&mut statement, &TOTALS, Role::Figure);
    let total = statement.sum("Total difference", Role::Total, totals, Vec::new());
    let parts = add_rows(&mut statement, &PARTS, Role::Part);
    let accounted = statement.sum("Total accounted for", Role::Total, parts, Vec::new());
    statement.sum("Not accounted for", Role::Proof, vec![total], vec![accounted]);
    Some(statement)
}
