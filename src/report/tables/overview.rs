//! What a reader wants first: whether the books agree, by how much not, and why.

use itertools::Itertools;

use super::{RESULT, Table, count, text};
use crate::model::{CheckSummary, ControlFailure, Status, Summary, counted, grouped};
use crate::report::dossier::Cell;
use crate::report::{health, words};

/// The verdict in a sentence.
pub fn headline(summary: &Summary) -> String {
    let failed = summary.checks.values().filter(|check| check.status == Status::Fail).count() as u64;
    let checks = counted(summary.checks.len() as u64, "check");
    let breaks = match summary.checks.values().map(|check| check.breaks).sum() {
        0 if summary.checks.values().any(|check| words::count_open_items(check) > 0) => {
            "no breaks in this period".to_owned()
        }
        0 => "no breaks".to_owned(),
        breaks => counted(breaks, "break"),
    };
    let checks = match failed {
        0 => format!("{checks} passed, with {breaks}"),
        _ if failed == summary.checks.len() as u64 => format!("{checks} failed, with {breaks}"),
        _ => format!("{failed} of {checks} failed, with {breaks}"),
    };
    words::failed_controls(&summary.controls)
        .into_iter()
        .chain([checks])
        .chain(words::describe_open_items(summary.checks.values()))
        .join("; ")
}

/// Labels and values that say which run this is.
pub fn facts(summary: &Summary) -> Vec<(&'static str, String)> {
    let vars = summary.vars.iter().map(|(name, value)| format!("{name} = {value}")).join(", ");
    let facts = [
        ("Period", summary.period.clone()),
        ("Variables", vars),
        ("Owner", summary.owner.clone().unwrap_or_default()),
        ("Run", summary.run.clone()),
        ("Started", summary.started_at.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()),
    ];
    let severity = summary.severity.iter().map(|severity| ("Severity", severity.level.clone()));
    let severity = severity.chain(words::rules_held(summary).into_iter().map(|rule| ("Rule", rule)));
    let notes = summary.notes.iter().map(|note| ("Note", note.clone()));
    let flags = summary.health.flags.iter().map(|flag| ("Flag", flag.message.clone()));
    facts.into_iter().chain(severity).chain(flags).chain(notes).filter(|(_, value)| !value.is_empty()).collect()
}

/// Failed controls come first: if the inputs are not whole, no other figure can be trusted.
pub fn of_run(summary: &Summary) -> [Table; 3] {
    let failures = summary.controls.iter().flat_map(|control| {
        let more = control.failed.saturating_sub(control.failures.len() as u64);
        let more = (more > 0).then(|| format!("and {} more", grouped(more)));
        let findings = control.failures.iter().map(failure).chain(more);
        findings.map(|finding| [text(&control.source), text(&control.control), text(finding)])
    });
    let checks = summary.checks.iter().map(|(name, check)| {
        [text(name), text(words::verdict(check.status)), text(words::reasons(check).join("\n")), count(check.breaks)]
    });
    let health = health::facts(summary).into_iter().map(|(label, fact)| [text(label), text(fact)]);
    [
        Table::new("Failed completeness controls", &[("Source", 1), ("Control", 1), ("Finding", 4)], failures),
        Table::new("Checks", &[("Check", 1), (RESULT, 1), ("Why", 3), ("Breaks", 1)], checks),
        Table::new("Health", &[("Measure", 1), ("Value", 5)], health),
    ]
}

fn failure(failure: &ControlFailure) -> String {
    [failure.reason.clone()].into_iter().chain(words::stated_and_found(failure)).chain(words::place(failure)).join("\n")
}

pub fn title(name: &str, check: &CheckSummary) -> String {
    match &check.basis {
        Some(basis) => format!("{name}: {} against {}", basis.sources.left, basis.sources.right),
        None => format!("{name}: {}", check.assertion),
    }
}

pub fn of_check(check: &CheckSummary) -> [Table; 5] {
    let stakes = check.gross.iter().filter(|gross| !gross.amount.is_zero());
    let stakes = stakes.map(|gross| [text(gross.currency.as_deref().unwrap_or("none")), Cell::Number(gross.amount)]);
    let causes = check.causes.iter().map(|cause| {
        let advice = [&cause.finding, &cause.cure].into_iter().chain(&cause.yaml).join("\n");
        [
            text(cause.kind.title()),
            text(advice),
            text(cause.amounts.iter().map(words::money).join("\n")),
            count(cause.breaks),
        ]
    });
    let attributed = check.reviewed.attributed.iter().map(|(to, items)| [text(to.name()), count(items.count)]);
    [
        Table::new("At stake", &[("Currency", 4), ("Differences of breaks, without signs", 2)], stakes),
        Table::new("Likely causes", &[("Cause", 1), ("Finding and cure", 3), ("Amount", 1), ("Breaks", 1)], causes),
        totals(check),
        outcomes(check),
        Table::new("Attribution", &[("Attributed to", 5), ("Breaks", 1)], attributed),
    ]
}

fn totals(check: &CheckSummary) -> Table {
    let sources = &words::sources(check);
    let rows = check.bridge.iter().map(|line| {
        let [left, right, difference] = [line.left, line.right, line.difference].map(Cell::Number);
        [text(words::amount(&line.field, line.currency.as_deref())), left, right, difference]
    });
    Table::new("Totals", &[("Amount", 3), (&sources.left, 1), (&sources.right, 1), ("Difference", 1)], rows)
}

fn outcomes(check: &CheckSummary) -> Table {
    let splits =
        [("Of which explained", &check.reviewed.explained), ("Of which written off", &check.reviewed.written_off)];
    let splits = splits.into_iter().filter(|(_, split)| !split.is_empty()).collect_vec();
    let rows = check.outcomes.iter().map(|(outcome, all)| {
        let parts = splits.iter().map(|(_, split)| split.get(outcome).map_or(Cell::Null, |part| count(*part)));
        [text(words::outcome(*outcome, &words::sources(check))), count(*all)].into_iter().chain(parts).collect_vec()
    });
    let columns = [("Outcome", 5 - splits.len() as u16), ("Count", 1)];
    let columns = columns.into_iter().chain(splits.iter().map(|(heading, _)| (*heading, 1))).collect_vec();
    Table::new("Outcomes", &columns, rows)
}
