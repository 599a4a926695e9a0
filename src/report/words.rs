//! The wording that every kind of report shares.

use itertools::Itertools;

use crate::model::{
    AgeBucket, Amount, CheckSummary, ControlFailure, ControlSummary, FieldAmount, Items, Outcome, Side, Sides, Status,
    Summary, counted, grouped,
};

pub const EXPLAINED: &str = "explained";
pub const WRITTEN_OFF: &str = "written off";

pub fn verdict(status: Status) -> &'static str {
    match status {
        Status::Pass => "PASS",
        Status::Fail => "FAIL",
    }
}

/// The number of items that are open at the end of the period. Zero in a job without periods.
pub fn count_open_items(check: &CheckSummary) -> u64 {
    check.open_items.as_ref().map_or(0, |roll| roll.closing.count)
}

/// The open items of `checks` that their breaks in this period do not show, such as `2 open items from earlier periods`.
pub fn describe_open_items<'a>(checks: impl Iterator<Item = &'a CheckSummary> + Clone) -> Option<String> {
    let rolls = checks.clone().filter_map(|check| check.open_items.as_ref());
    match rolls.map(|roll| roll.from_earlier_periods.count).sum() {
        0 => {
            let count = checks.filter(|check| check.breaks == 0).map(count_open_items).sum();
            (count > 0).then(|| counted(count, "open item"))
        }
        count => Some(format!("{} from earlier periods", counted(count, "open item"))),
    }
}

/// The first few net amounts of `items`, such as `USD 380.00`. Fields are named if there are several.
pub fn describe_amounts(items: &Items) -> Option<String> {
    const MAX_AMOUNTS: usize = 3;
    let has_one_field = items.amounts.iter().map(|amount| &amount.field).all_equal();
    let amounts = items.amounts.iter().take(MAX_AMOUNTS).map(|FieldAmount { field, currency, amount }| {
        let field = (!has_one_field || currency.is_none()).then_some(field);
        field.into_iter().chain(currency).cloned().chain([grouped(amount)]).join(" ")
    });
    let more = items.amounts.len().checked_sub(MAX_AMOUNTS).filter(|count| *count > 0);
    Some(amounts.chain(more.map(|count| format!("and {count} more"))).join(", ")).filter(|text| !text.is_empty())
}

/// Why a check failed, or why it passed, and what is still open.
pub fn reasons(check: &CheckSummary) -> Vec<String> {
    let (open, covered) = (check.breaks - check.reviewed.covered(), check.reviewed.covered());
    let breaks = check.reviewed.describe_unexplained(check.breaks);
    let mut reasons = match (check.status, open, &check.allowance) {
        (Status::Fail, ..) => check.failures.clone(),
        (Status::Pass, 0, _) if covered > 0 => vec!["no unexplained breaks".to_owned()],
        (Status::Pass, 0, _) if count_open_items(check) > 0 => vec!["no breaks in this period".to_owned()],
        (Status::Pass, 0, _) => vec!["no breaks".to_owned()],
        (Status::Pass, _, Some(allowance)) => vec![format!("{breaks}, and the job allows {allowance}")],
        (Status::Pass, _, None) => vec![breaks],
    };
    for (counts, state) in [(&check.reviewed.explained, EXPLAINED), (&check.reviewed.written_off, WRITTEN_OFF)] {
        let count = counts.values().sum();
        reasons.extend((count > 0).then(|| format!("{} {state}", counted(count, "break"))));
    }
    let amounts = check.open_items.as_ref().and_then(|roll| describe_amounts(&roll.from_earlier_periods));
    let amounts = amounts.map(|amounts| format!(", net {amounts}")).unwrap_or_default();
    reasons.extend(describe_open_items([check].into_iter()).map(|items| items + &amounts));
    let compares_nothing = check.basis.as_ref().is_some_and(|it| it.compared.is_empty() && !it.not_compared.is_empty());
    reasons.extend(compares_nothing.then(|| "only the keys are compared".to_owned()));
    reasons
}

/// What the check calls its sides.
pub fn sources(check: &CheckSummary) -> Sides<String> {
    check.basis.as_ref().map_or_else(|| Sides::from_fn(|side| side.name().to_owned()), |basis| basis.sources.clone())
}

/// A reader knows the sources by their names, not by their sides.
pub fn outcome(outcome: Outcome, sources: &Sides<String>) -> String {
    match outcome.unpaired_side() {
        Some(side) => format!("only in {}", sources[side]),
        None => outcome.name().to_owned(),
    }
}

/// The start of a break's id.
pub fn short_id(id: &str) -> &str {
    /// Enough to tell apart the breaks of any run.
    const ID_CHARS: usize = 12;
    id.get(..ID_CHARS).unwrap_or(id)
}

/// The heading of a field's amounts in one currency.
pub fn amount(field: &str, currency: Option<&str>) -> String {
    currency.map_or(field.to_owned(), |currency| format!("{field} {currency}"))
}

pub fn money(amount: &Amount) -> String {
    amount.currency.iter().cloned().chain([grouped(amount.amount)]).join(" ")
}

/// Each field that has null or unreadable amounts, with where they are, such as `3 rows of orders`.
pub fn blank_amounts(check: &CheckSummary) -> Vec<(&str, String)> {
    let sources = sources(check);
    let blanks = check.blank_amounts.iter().cartesian_product(Side::BOTH).filter(|((_, rows), side)| rows[*side] > 0);
    blanks
        .map(|((field, rows), side)| (&**field, format!("{} of {}", counted(rows[side], "row"), sources[side])))
        .collect()
}

pub fn age(bucket: &AgeBucket) -> String {
    match (bucket.from_days, bucket.to_days) {
        (from, Some(to)) if from == to => counted(to.into(), "day"),
        (from, Some(to)) => format!("{from} to {to} days"),
        (from, None) => format!("{} or more", counted(from.into(), "day")),
    }
}

/// The rules of severity that held. A signal is left out, since it only repeats what the verdict or a flag says.
pub fn rules_held(summary: &Summary) -> Vec<String> {
    let triggers = summary.severity.iter().flat_map(|severity| &severity.triggers);
    triggers.filter(|trigger| trigger.check.is_some()).map(ToString::to_string).collect()
}

/// How many controls failed, if any did.
pub fn failed_controls(controls: &[ControlSummary]) -> Option<String> {
    let failed = controls.iter().filter(|control| control.status == Status::Fail).count() as u64;
    (failed > 0).then(|| format!("{} failed", counted(failed, "completeness control")))
}

/// The file and the line in which a control failed.
pub fn place(failure: &ControlFailure) -> Option<String> {
    let line = failure.line.map(|line| format!(", line {line}")).unwrap_or_default();
    failure.file.as_ref().map(|file| format!("{file}{line}"))
}

pub fn stated_and_found(failure: &ControlFailure) -> Option<String> {
    Some(format!("stated {}, found {}", failure.stated.as_ref()?, failure.found.as_ref()?))
}

/// Our own wording, with a capital. A user's name keeps its case, so this is not for a text that starts with one.
pub fn capital(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}

/// Whether `c` would move the cursor, command a terminal or turn the text after it around.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with each unprintable character spelled out, such as `\n`.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if is_unprintable(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}
