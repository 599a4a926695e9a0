//! `report.html`: one file that asks nothing of the network and reads well without its script.
//!
//! The modules here turn a dossier into plain texts, and the templates place them. Only the templates write markup.

mod basis;
mod breaks;
mod bridge;
mod check;
mod table;
mod trend;

use std::fmt;

use askama::Template;
use askama::filters::{Escaper, Html};
use itertools::Itertools;

use super::words::capital;
use super::{Dossier, health, is_unprintable, printable, words};
use crate::error::{Error, Result};
use crate::model::{ALL_PERIODS, ControlSummary, Status, Summary, counted, grouped, short_hash};
use basis::Basis;
use check::{Check, amounts};
use table::{Entry, Facts, Table};

pub const FILE: &str = "report.html";

pub fn render(dossier: &Dossier) -> Result<Vec<u8>> {
    let summary = &dossier.summary;
    let failed_first = summary.checks.iter().sorted_by_key(|(_, check)| check.status == Status::Pass);
    let page = Page {
        summary,
        // The run's id is random and younger than the data, so no data can hold this.
        nonce: short_hash(&summary.run),
        period: Some(summary.period.as_str()).filter(|period| *period != ALL_PERIODS),
        headline: headline(summary),
        facts: facts(dossier),
        rules_held: words::rules_held(summary),
        health: Facts(health::facts(summary)),
        failed_controls: summary.controls.iter().filter(|it| it.status == Status::Fail).map(failures).collect(),
        checks: failed_first.map(|(name, check)| Check::new(dossier, name, check)).collect(),
        basis: Basis::new(dossier),
    };
    page.render().map(String::into_bytes).map_err(Error::internal)
}

/// Every text in a template goes through this, as `askama.toml` says.
#[derive(Clone, Copy)]
pub struct PlainText;

impl Escaper for PlainText {
    fn write_escaped_str<W: fmt::Write>(&self, out: W, text: &str) -> fmt::Result {
        match text.contains(is_unprintable) {
            true => Html.write_escaped_str(out, &printable(text)),
            false => Html.write_escaped_str(out, text),
        }
    }
}

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    summary: &'a Summary,
    nonce: String,
    period: Option<&'a str>,
    headline: String,
    facts: Facts,
    rules_held: Vec<String>,
    health: Facts,
    failed_controls: Vec<Table>,
    checks: Vec<Check<'a>>,
    basis: Basis,
}

impl Page<'_> {
    const STYLE: &'static str = include_str!("templates/page.css");
    const SCRIPT: &'static str = include_str!("templates/page.js");

    fn has_earlier_items(&self) -> bool {
        self.checks.iter().any(|check| check.earlier_item_count > 0)
    }
}

fn headline(summary: &Summary) -> String {
    let checks = || summary.checks.values();
    let breaks: u64 = checks().map(|check| check.breaks).sum();
    let open_items = words::describe_open_items(checks());
    let failed = checks().filter(|check| check.status == Status::Fail).count();
    match (summary.status, failed, breaks, open_items) {
        (Status::Fail, 0, ..) => "The data is not proven complete".to_owned(),
        (Status::Fail, ..) if summary.checks.len() > 1 => format!("{failed} of {} checks failed", summary.checks.len()),
        (Status::Fail, ..) => "The records do not agree".to_owned(),
        (Status::Pass, _, 0, Some(items)) => format!("No breaks in this period, and {items}"),
        (Status::Pass, _, _, Some(items)) => format!("Passed, with {} and {items}", counted(breaks, "break")),
        _ if checks().all(|check| check.figures().items == 0) => "There were no records to compare".to_owned(),
        (Status::Pass, _, 0, None) => "The records agree".to_owned(),
        (Status::Pass, ..) => format!("Passed, with {}", counted(breaks, "break")),
    }
}

fn facts(dossier: &Dossier) -> Facts {
    let (summary, mut facts) = (&dossier.summary, Facts::default());
    let zone = dossier.manifest.timezone.as_ref();
    summary.severity.iter().for_each(|severity| facts.add("Severity", &severity.level));
    facts.add("Period", zone.map_or("All data".to_owned(), |zone| format!("{}, {zone}", summary.period)));
    facts.add("For", summary.vars.iter().map(|(name, value)| format!("{name} = {value}")).join(", "));
    facts.add("Owner", summary.owner.clone().unwrap_or_default());
    facts.add("Prepared", summary.started_at.strftime("%Y-%m-%d %H:%M UTC"));
    facts
}

fn failures(control: &ControlSummary) -> Table {
    let head = [Entry::text("Finding"), Entry::text("Where"), Entry::figure("Stated"), Entry::figure("Found")];
    let mut table = Table::new(format!("{}: {}", control.source, control.control), head);
    for failure in &control.failures {
        let place = words::place(failure).unwrap_or_default();
        let [stated, found] = [&failure.stated, &failure.found].map(|it| Entry::figure(it.as_deref().unwrap_or("")));
        table.row("", [Entry::text(sentence(&failure.reason)), Entry::quiet(place), stated, found]);
    }
    if control.failed > control.failures.len() as u64 {
        table.note = format!("The first {} of {}.", control.failures.len(), counted(control.failed, "failure"));
    }
    table
}

fn sentence(text: &str) -> String {
    format!("{}.", capital(text).trim_end_matches('.'))
}

fn money(currency: Option<&str>, amount: impl ToString) -> String {
    currency.into_iter().chain([grouped(amount).as_str()]).join("\u{a0}")
}

fn verdict(status: Status) -> Entry {
    Entry { class: if status == Status::Pass { "pass" } else { "fail" }, ..Entry::text(words::verdict(status)) }
}
