//! The part of the page for one check.

use itertools::Itertools;

use super::breaks::Listing;
use super::bridge::Bridge;
use super::table::{Entry, Table, share};
use super::trend::Trend;
use super::{capital, money, sentence};
use crate::model::{Amount, Attribution, CheckSummary, Items, Outcome, RollForward, counted, grouped};
use crate::report::tables::statement::{self, Role, Statement};
use crate::report::{Dossier, words};

const MOST_FIELDS: usize = 12;

pub struct Check<'a> {
    pub name: &'a str,
    pub summary: &'a CheckSummary,
    /// What was checked, in a few words.
    pub subject: String,
    pub reasons: String,
    /// The number of open items that were first seen before this period.
    pub earlier_item_count: u64,
    /// The large figures, each a label, a value and a remark.
    pub tiles: Vec<[String; 3]>,
    pub bridge: Bridge,
    pub outcomes: Table,
    pub breakdowns: Vec<Table>,
    pub review: Vec<Table>,
    pub open_items: Vec<Table>,
    pub trend: Option<Trend>,
    pub listings: Vec<Listing>,
}

pub fn label(outcome: Outcome, check: &CheckSummary) -> String {
    capital(&check.basis.as_ref().map_or(outcome.name().to_owned(), |basis| words::outcome(outcome, &basis.sources)))
}

pub fn amounts(amounts: &[Amount]) -> String {
    amounts.iter().map(|own| money(own.currency.as_deref(), own.amount)).join(", ")
}

impl<'a> Check<'a> {
    pub fn new(dossier: &'a Dossier, name: &'a str, check: &'a CheckSummary) -> Self {
        let sources = check.basis.as_ref().map(|basis| &basis.sources);
        let roll = check.open_items.as_ref().filter(|roll| roll.opening.count + roll.new.count > 0);
        Self {
            name,
            summary: check,
            subject: sources.map_or(check.kind.clone(), |it| format!("{} against {}", it.left, it.right)),
            reasons: words::reasons(check).iter().map(|reason| sentence(reason)).join(" "),
            earlier_item_count: roll.map_or(0, |roll| roll.from_earlier_periods.count),
            tiles: tiles(check, dossier.manifest.checks.get(name).is_some_and(|files| !files.masked.is_empty())),
            bridge: sources.map(|sources| Bridge::new(check, sources)).unwrap_or_default(),
            outcomes: outcomes(check),
            breakdowns: [fields(check)].into_iter().chain(roll.map(ages)).collect(),
            review: review(check),
            open_items: roll.map(roll_forward).into_iter().flatten().chain(build_cumulative_table(check)).collect(),
            trend: Trend::new(&dossier.summary, name, &check.figures()),
            listings: Listing::all(dossier, name, check),
        }
    }
}

/// With masked fields, an amount may be at stake that the summary does not hold.
fn tiles(check: &CheckSummary, has_masks: bool) -> Vec<[String; 3]> {
    let items = check.figures().items;
    let remark = match check.breaks {
        0 => format!("in {}", counted(items, "outcome")),
        breaks => format!("{} of {}", share(breaks, items), counted(items, "outcome")),
    };
    let mut tiles = vec![["Breaks".to_owned(), grouped(check.breaks), remark]];
    for Amount { currency, amount } in &check.gross {
        let label = currency.as_ref().map_or("At stake".to_owned(), |currency| format!("At stake, {currency}"));
        tiles.push([label, grouped(amount), String::new()]);
    }
    if check.gross.is_empty() && !check.bridge.is_empty() && !has_masks && words::count_open_items(check) == 0 {
        tiles.push(["At stake".to_owned(), "Nil".to_owned(), String::new()]);
    }
    if let Some([_, _, remark]) = tiles.get_mut(1).filter(|_| check.breaks > 0) {
        let is_whole = check.reviewed.covered() == 0;
        *remark = if is_whole { "all breaks, without netting" } else { "neither explained nor written off" }.to_owned();
    }
    if let Some(items) = check.open_items.as_ref().map(|roll| &roll.from_earlier_periods).filter(|it| it.count > 0) {
        let remark = words::describe_amounts(items).map(|amounts| format!("net {amounts}")).unwrap_or_default();
        tiles.push(["Open items from earlier periods".to_owned(), grouped(items.count), remark]);
    }
    tiles
}

fn meaning(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Matched => "No difference found",
        Outcome::Tolerated => "Differs, but within the tolerance",
        Outcome::Timing => "Belongs to another period, or is in flight",
        Outcome::Mismatch => "On both sides, with different values",
        Outcome::OnlyLeft | Outcome::OnlyRight => "Has no partner on the other side",
        Outcome::Duplicate => "A surplus row under the same key",
        Outcome::Invalid => "Lacks its key, or has an unreadable value",
        Outcome::Violation => "Breaks the rule of this check",
    }
}

fn outcomes(check: &CheckSummary) -> Table {
    let head =
        [Entry::text("Outcome"), Entry::text(""), Entry::figure("Count"), Entry::figure("Share"), Entry::text("")];
    let mut table = Table::new("By outcome", head);
    let items = check.figures().items;
    for (is_break, group) in &check.outcomes.iter().chunk_by(|(outcome, _)| outcome.is_break()) {
        for (outcome, count) in group {
            let bar = if is_break { Entry::bar(*count, check.breaks) } else { Entry::text("") };
            let names = [Entry::text(label(*outcome, check)), Entry::quiet(meaning(*outcome))];
            table.row("", names.into_iter().chain([Entry::number(count), Entry::figure(share(*count, items)), bar]));
        }
        let (name, count) = if is_break { ("Breaks", check.breaks) } else { ("Not breaks", items - check.breaks) };
        if check.breaks > 0 && (is_break || table.rows.len() > 1) {
            let figures = [Entry::number(count), Entry::figure(share(count, items)), Entry::text("")];
            table.row("sum", [name, ""].map(Entry::text).into_iter().chain(figures));
        }
    }
    table
}

fn counts(title: &str, head: [&str; 2], counts: &[(String, u64)]) -> Table {
    let mut table = Table::new(title, [Entry::text(head[0]), Entry::figure(head[1]), Entry::text("")]);
    let most = counts.iter().map(|(_, count)| *count).max().unwrap_or(0);
    for (label, count) in counts {
        table.row("", [Entry::text(label), Entry::number(count), Entry::bar(*count, most)]);
    }
    table
}

fn fields(check: &CheckSummary) -> Table {
    let all = &check.differing_fields;
    let first = all.iter().take(MOST_FIELDS).map(|(field, breaks)| (field.clone(), *breaks)).collect_vec();
    let mut table = counts("By field", ["Differs in", "Breaks"], &first);
    if all.len() > MOST_FIELDS {
        table.note = format!("The first {MOST_FIELDS} of {} fields. summary.json has them all.", grouped(all.len()));
    }
    table
}

fn ages(roll: &RollForward) -> Table {
    let used = roll.ageing.iter().rposition(|bucket| bucket.items.count > 0).map_or(0, |oldest| oldest + 1);
    let buckets = roll.ageing.iter().take(used);
    counts("By age", ["Open for", "Open items"], &buckets.map(|it| (words::age(it), it.items.count)).collect_vec())
}

fn roll_forward(roll: &RollForward) -> Vec<Table> {
    let line = |class, label: &str, items| (class, label.to_owned(), items);
    let mut lines = vec![
        line("", "Open at the start", &roll.opening),
        line("", "Add: new", &roll.new),
        line("", "Less: cleared", &roll.cleared),
    ];
    lines.extend((roll.written_off.count > 0).then(|| line("", "Less: written off", &roll.written_off)));
    lines.extend((roll.allowed.count > 0).then(|| line("", "Less: allowed", &roll.allowed)));
    lines.push(line("sum", "Open at the end", &roll.closing));
    let aged = roll.ageing.iter().filter(|bucket| bucket.items.count > 0);
    lines.extend(aged.map(|bucket| ("split", words::age(bucket), &bucket.items)));
    let mut tables = Table::of_items("Roll-forward", &lines);
    let remarks = [(roll.cleared_by_late_rows, "Cleared by late rows"), (roll.overdue, "Overdue")];
    let remarks = remarks.iter().filter(|(count, _)| *count > 0);
    tables[0].note = remarks.map(|(count, what)| format!("{what}: {}.", counted(*count, "item"))).join(" ");
    tables
}

fn build_cumulative_table(check: &CheckSummary) -> Option<Table> {
    let Statement { title, headings, lines, .. } = statement::build_cumulative(check)?;
    let mut table = Table::new(title, [Entry::text("")].into_iter().chain(headings.iter().map(Entry::figure)));
    for line in lines.into_iter().filter(|line| line.role != Role::Proof) {
        let figures = line.figures.iter().map(|figure| Entry::figure(figure.map(grouped).unwrap_or_default()));
        table.row(
            if line.role == Role::Total { "sum" } else { "" },
            [Entry::text(&line.label)].into_iter().chain(figures),
        );
    }
    Some(table)
}

fn review(check: &CheckSummary) -> Vec<Table> {
    let (reviewed, mut tables) = (&check.reviewed, Vec::new());
    if reviewed.covered() > 0 {
        let figures = ["Breaks", "Explained", "Written off"].map(Entry::figure);
        let mut table = Table::new("Explained and written off", [Entry::text("Outcome")].into_iter().chain(figures));
        for (outcome, count) in check.outcomes.iter().filter(|(outcome, _)| outcome.is_break()) {
            let splits = [&reviewed.explained, &reviewed.written_off].map(|split| split.get(outcome).unwrap_or(&0));
            let figures = [count].into_iter().chain(splits).map(Entry::number);
            table.row("", [Entry::text(label(*outcome, check))].into_iter().chain(figures));
        }
        table.note = "These remain breaks, but do not fail the check. The bridge has their amounts.".to_owned();
        tables.push(table);
    }
    let blame = |attribution: &Attribution| match attribution {
        Attribution::Old => "The old system",
        Attribution::New => "The new system",
        Attribution::Definition => "A difference of definition",
    };
    let lines: Vec<(_, _, &Items)> =
        reviewed.attributed.iter().map(|(to, own)| ("", blame(to).to_owned(), own)).collect();
    tables.extend(Table::of_items("Attributed to", &lines).into_iter().filter(|table| !table.rows.is_empty()));
    tables
}
