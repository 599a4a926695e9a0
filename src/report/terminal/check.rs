//! The sections of one check.

use anstyle::Style;
use itertools::Itertools;

use super::page::{
    BAD, BOLD, DIM, Figures, Lines, PAGE_WIDTH, PLAIN, WARY, hanging, section, spaced, styled, wrapped, wrapped_to,
};
use super::short;
use crate::model::{BridgeLine, Cause, CheckSummary, Example, Items, Outcome, RollForward, counted, grouped};
use crate::report::words;

/// A bridge of more lines folds those that agree exactly into a sentence.
const MOST_UNFOLDED: usize = 4;
const MOST_BRIDGE_TABLES: usize = 2;
const MOST_LISTED: usize = 8;
const MOST_FIELDS: usize = 5;
const MOST_CAUSES: usize = 4;
const MOST_EXAMPLES: usize = 5;

pub fn render(name: &str, check: &CheckSummary) -> Lines {
    let title = match &check.basis {
        Some(basis) => {
            format!("{name}: {} against {}, by {}", basis.sources.left, basis.sources.right, basis.key.join(", "))
        }
        None => format!("{name}: {}", check.assertion),
    };
    spaced([
        wrapped_to(PAGE_WIDTH, BOLD, &title),
        section("Outcomes", outcomes(check)),
        section("Bridge", bridge(check)),
        section("Differs in", differing_fields(check)),
        section("Causes", causes(check)),
        section("Passes", passes(check)),
        section("Open items", check.open_items.as_ref().map(open_items).unwrap_or_default()),
        section("Attributed", attributed(check)),
        section("Examples", examples(check)),
    ])
}

fn label(outcome: Outcome, check: &CheckSummary) -> String {
    words::outcome(outcome, &words::sources(check).map(|source| short(&source)))
}

fn style(outcome: Outcome) -> Style {
    if outcome.is_break() { BAD } else { PLAIN }
}

/// The first few of `items`, and how many more there are.
fn listed(items: impl ExactSizeIterator<Item = String>, separator: &str) -> String {
    let more = items.len().saturating_sub(MOST_LISTED);
    items.take(MOST_LISTED).chain((more > 0).then(|| format!("and {} more", grouped(more)))).join(separator)
}

fn outcomes(check: &CheckSummary) -> Lines {
    if check.outcomes.is_empty() {
        return wrapped(0, WARY, "none: there were no rows to compare");
    }
    let mut table = Figures::default();
    for (outcome, count) in &check.outcomes {
        table.row(style(*outcome), &label(*outcome, check), [grouped(count)]);
        let splits = [(words::EXPLAINED, &check.reviewed.explained), (words::WRITTEN_OFF, &check.reviewed.written_off)];
        for (state, count) in splits.into_iter().filter_map(|(state, counts)| Some((state, counts.get(outcome)?))) {
            table.row(DIM, &format!("  {state}"), [grouped(count)]);
        }
    }
    table.lines()
}

fn bridge(check: &CheckSummary) -> Lines {
    // A difference of zero may hide outcomes that cancel out, so it is these that tell.
    let (shown, agreeing): (Vec<_>, Vec<_>) = check.bridge.iter().partition(|line| {
        check.bridge.len() <= MOST_UNFOLDED
            || [&line.by_outcome, &line.explained, &line.written_off].iter().any(|it| !it.is_empty())
    });
    let (mut tables, mut rest) = (Vec::new(), &shown[..]);
    while !rest.is_empty() && tables.len() < MOST_BRIDGE_TABLES {
        let table;
        (table, rest) = Figures::fitted(rest, |lines| bridge_table(lines, check));
        tables.push(table);
    }

    let mut remarks = Lines::new();
    if !rest.is_empty() {
        let differences = rest.iter().map(|line| format!("{} {}", heading(line), grouped(line.difference)));
        remarks.extend(wrapped(0, PLAIN, &format!("Other differences: {}", listed(differences, "; "))));
    }
    if !agreeing.is_empty() {
        let label = if words::count_open_items(check) > 0 { "No difference in this period" } else { "Agree exactly" };
        let fields = agreeing.chunk_by(|a, b| a.field == b.field).map(|lines| {
            let currencies = lines.iter().filter_map(|line| line.currency.clone()).collect_vec();
            match currencies.is_empty() {
                true => lines[0].field.clone(),
                false => format!("{} in {}", lines[0].field, listed(currencies.into_iter(), ", ")),
            }
        });
        remarks.extend(wrapped(0, PLAIN, &format!("{label}: {}", listed(fields.collect_vec().into_iter(), "; "))));
    }
    let blanks = words::blank_amounts(check);
    if !blanks.is_empty() {
        let blanks = listed(blanks.iter().map(|(field, rows)| format!("{field} in {rows}")), "; ");
        remarks.extend(wrapped(0, WARY, &format!("Null or unreadable, and counted as zero: {blanks}")));
    }
    spaced(tables.into_iter().chain([remarks]))
}

fn heading(line: &BridgeLine) -> String {
    words::amount(&short(&line.field), line.currency.as_deref())
}

fn bridge_table(lines: &[&BridgeLine], check: &CheckSummary) -> Figures {
    let (mut table, sources) = (Figures::default(), words::sources(check));
    table.row(DIM, "", lines.iter().map(|line| heading(line)));
    table.row(PLAIN, &short(&sources.left), lines.iter().map(|line| grouped(line.left)));
    table.row(PLAIN, &short(&sources.right), lines.iter().map(|line| grouped(line.right)));
    table.row(BOLD, "difference", lines.iter().map(|line| grouped(line.difference)));
    let parts = lines.iter().flat_map(|line| [&line.by_outcome, &line.explained, &line.written_off]);
    for outcome in parts.flat_map(|amounts| amounts.keys()).sorted().dedup() {
        let amounts = lines.iter().map(|line| line.by_outcome.get(outcome).map(grouped).unwrap_or_default());
        table.row(style(*outcome), &format!("  {}", label(*outcome, check)), amounts);
        let explained = lines.iter().map(|line| line.explained.get(outcome)).collect_vec();
        let written_off = lines.iter().map(|line| line.written_off.get(outcome)).collect_vec();
        for (state, amounts) in [(words::EXPLAINED, explained), (words::WRITTEN_OFF, written_off)] {
            if amounts.iter().any(Option::is_some) {
                table.row(
                    DIM,
                    &format!("    {state}"),
                    amounts.into_iter().map(|it| it.map(grouped).unwrap_or_default()),
                );
            }
        }
    }
    table
}

fn differing_fields(check: &CheckSummary) -> Lines {
    let mut table = Figures::default();
    for (field, breaks) in check.differing_fields.iter().take(MOST_FIELDS) {
        table.row(PLAIN, &short(field), [grouped(breaks)]);
    }
    let more = check.differing_fields.len().saturating_sub(MOST_FIELDS) as u64;
    let more = (more > 0).then(|| wrapped(0, DIM, &format!("and {}", counted(more, "more field"))));
    [table.lines(), more.unwrap_or_default()].concat()
}

fn causes(check: &CheckSummary) -> Lines {
    let more = check.causes.len().saturating_sub(MOST_CAUSES) as u64;
    let more = (more > 0).then(|| wrapped(0, DIM, &format!("and {} in summary.json", counted(more, "more cause"))));
    spaced(check.causes.iter().take(MOST_CAUSES).map(cause).chain(more))
}

fn cause(cause: &Cause) -> Lines {
    let amounts = cause.amounts.iter().map(words::money);
    let size = [counted(cause.breaks, "break")].into_iter().chain(amounts).collect_vec();
    let yaml = cause.yaml.iter().flat_map(|yaml| yaml.lines()).map(|line| styled(DIM, line));
    [
        wrapped(0, WARY, &format!("{} ({})", cause.finding.trim_end_matches('.'), listed(size.into_iter(), "; "))),
        wrapped(2, PLAIN, &cause.cure),
        hanging("", 4, yaml.collect()),
    ]
    .concat()
}

fn passes(check: &CheckSummary) -> Lines {
    let pass = |(pass, pairs): (&String, &u64)| wrapped(0, PLAIN, &format!("{pass} made {}", counted(*pairs, "pair")));
    check.passes.iter().flat_map(pass).collect()
}

fn open_items(roll: &RollForward) -> Lines {
    if roll.opening.count == 0 && roll.new.count == 0 {
        return Lines::new();
    }
    let [late, overdue, explained] = [roll.cleared_by_late_rows, roll.overdue, roll.overdue_explained]
        .map(|count| Items { count, amounts: Vec::new() });
    let mut rows = vec![
        (PLAIN, "opening".to_owned(), &roll.opening),
        (PLAIN, "+ new".to_owned(), &roll.new),
        (PLAIN, "- cleared".to_owned(), &roll.cleared),
    ];
    rows.extend((roll.cleared.count > 0).then(|| (PLAIN, "    by late rows".to_owned(), &late)));
    rows.extend((roll.written_off.count > 0).then(|| (PLAIN, format!("- {}", words::WRITTEN_OFF), &roll.written_off)));
    rows.extend((roll.allowed.count > 0).then(|| (PLAIN, "- allowed".to_owned(), &roll.allowed)));
    rows.push((BOLD, "= closing".to_owned(), &roll.closing));
    let ages = roll.ageing.iter().filter(|bucket| bucket.items.count > 0);
    rows.extend(ages.map(|bucket| (PLAIN, format!("    {}", words::age(bucket)), &bucket.items)));
    rows.extend((roll.overdue > 0).then(|| (BAD, "    overdue".to_owned(), &overdue)));
    rows.extend((explained.count > 0).then(|| (DIM, format!("      {}", words::EXPLAINED), &explained)));
    items_table(&rows)
}

fn attributed(check: &CheckSummary) -> Lines {
    let rows = check.reviewed.attributed.iter().map(|(to, items)| (PLAIN, to.name().to_owned(), items)).collect_vec();
    if rows.is_empty() { Lines::new() } else { items_table(&rows) }
}

fn items_table(rows: &[(Style, String, &Items)]) -> Lines {
    let amounts = rows.iter().flat_map(|(_, _, items)| &items.amounts);
    let columns = amounts.map(|amount| (&amount.field, &amount.currency)).sorted().dedup().collect_vec();

    let (mut lines, rest) = Figures::fitted(&columns, |columns| {
        let mut table = Figures::default();
        let headings = columns.iter().map(|(field, currency)| words::amount(&short(field), currency.as_deref()));
        table.row(DIM, "", ["items".to_owned()].into_iter().chain(headings));
        for (style, label, items) in rows {
            let amounts = columns.iter().map(|column| {
                let amount = items.amounts.iter().find(|amount| (&amount.field, &amount.currency) == *column);
                amount.map(|amount| grouped(amount.amount)).unwrap_or_default()
            });
            table.row(*style, label, [grouped(items.count)].into_iter().chain(amounts));
        }
        table
    });
    if !rest.is_empty() {
        lines.extend(wrapped(0, DIM, &format!("and {} in summary.json", counted(rest.len() as u64, "more amount"))));
    }
    lines
}

/// One example of each outcome comes before a second of any.
fn examples(check: &CheckSummary) -> Lines {
    let ranked = check.examples.chunk_by(|a, b| a.outcome == b.outcome).flat_map(|alike| alike.iter().enumerate());
    let chosen = ranked.sorted_by_key(|(rank, _)| *rank).take(MOST_EXAMPLES).map(|(_, example)| example);
    chosen.sorted_by_key(|example| example.outcome).flat_map(example).collect()
}

pub fn example(example: &Example) -> Lines {
    let spelled = |value: &Option<String>| value.clone().unwrap_or_else(|| "null".to_owned());
    let key = example.key.iter().map(|(field, value)| format!("{field} {}", spelled(value))).join(", ");
    let values =
        example.values.iter().filter_map(|(field, sides)| match (example.outcome, &sides.left, &sides.right) {
            (Outcome::Mismatch, left, right) | (_, left @ Some(_), right @ Some(_)) => {
                Some(format!("{field}: {} against {}", spelled(left), spelled(right)))
            }
            (_, left, right) => Some(format!("{field}: {}", left.as_ref().or(right.as_ref())?)),
        });
    let values = values.collect_vec().join("; ");
    let values = if values.is_empty() { Lines::new() } else { wrapped(2, DIM, &values) };
    [wrapped(0, PLAIN, &format!("{key} — {}", example.reason)), values].concat()
}
