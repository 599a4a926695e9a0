//! One key's story: for each check the verdict, the rows behind it, and the past.

use anstyle::Style;
use itertools::Itertools;

use super::page::{
    BAD, BOLD, DIM, GOOD, Lines, PAGE_WIDTH, PLAIN, WARY, aligned, section, spaced, styled, wrapped, wrapped_to,
};
use crate::model::{
    ALL_PERIODS, Accord, CheckStory, FieldStory, FieldVerdict, LeftOut, MappingUse, Movement, Outcome, PastVerdict,
    Remark, RowPlace, RowStory, Side, SourceStory, Story, Verdict, counted, grouped, shortened,
};
use crate::report::words;

const MOST_VALUE_CHARS: usize = 40;

pub fn story(story: &Story) -> String {
    let period = Some(&story.period).filter(|period| *period != ALL_PERIODS);
    let title = wrapped_to(PAGE_WIDTH, BOLD, &[&story.job].into_iter().chain(period).join(", "));
    let checks = story.checks.iter().sorted_by_key(|(_, check)| check.outcomes.is_empty());
    let others = story.other_checks.iter().map(|(name, key)| match &key[..] {
        [] => format!("{name} (no key)"),
        _ => format!("{name} (by {})", key.join(", ")),
    });
    let others = (others.len() > 0).then(|| format!("Checks with another key: {}.", others.format(", ")));
    let others = others.map(|text| wrapped_to(PAGE_WIDTH, DIM, &text));
    spaced([title].into_iter().chain(checks.map(|(name, own)| check(story, name, own))).chain(others)).join("\n")
}

fn check(story: &Story, name: &str, check: &CheckStory) -> Lines {
    let key = check.key.iter().map(|(field, value)| format!("{field} {value}")).join(", ");
    let count = |(outcome, count): (&Outcome, &u64)| match count {
        1 => label(*outcome, check),
        _ => format!("{} {}", grouped(count), label(*outcome, check)),
    };
    let has_rows = check.sources.iter().any(|source| source.count > 0);
    let (style, ending) = match check.outcomes.keys().max() {
        Some(worst) => (style(*worst), check.outcomes.iter().map(count).join(", ")),
        None if has_rows => (WARY, "none of its rows reaches the check".to_owned()),
        None => (WARY, "no row has this key".to_owned()),
    };
    let mut head = vec![format!("{}{}", styled(BOLD, &format!("{name}, {key}: ")), styled(style.bold(), &ending))];
    head.extend(wrapped_to(PAGE_WIDTH, DIM, &check.assertion));
    let verdicts = section("Verdict", spaced(check.verdicts.iter().map(|own| verdict(own, check))));
    let rows = section("Rows", spaced(check.sources.iter().filter(|_| has_rows).map(source)));
    let events = section("People", check.events.iter().flat_map(remark).collect());
    spaced([head, verdicts, rows, section("Runs", runs(story, check)), events])
}

fn style(outcome: Outcome) -> Style {
    if outcome.is_break() { BAD } else { GOOD }
}

fn label(outcome: Outcome, check: &CheckStory) -> String {
    match &check.sides {
        Some(sides) => words::outcome(outcome, sides),
        None if outcome == Outcome::Matched => "no violation".to_owned(),
        None => outcome.name().to_owned(),
    }
}

fn value(value: &Option<String>) -> String {
    value.as_ref().map_or("null".to_owned(), |text| shortened(text, MOST_VALUE_CHARS))
}

fn place(RowPlace { file, row }: &RowPlace) -> String {
    format!("{file}:{row}")
}

/// The break's id, and where it stands.
fn standing(verdict: &Verdict) -> Option<String> {
    let id = verdict.break_id.as_ref().filter(|_| verdict.outcome.is_break())?;
    let state = verdict.state.iter().map(|state| state.replace('_', " "));
    let assignee = verdict.assignee.iter().map(|name| format!("with {name}"));
    Some([format!("break {}", words::short_id(id))].into_iter().chain(state).chain(assignee).join(", "))
}

fn headline(verdict: &Verdict, check: &CheckStory) -> String {
    let pass = verdict.pass.as_ref().map_or(String::new(), |pass| format!(", paired by {pass}"));
    let standing = standing(verdict).map_or(String::new(), |standing| format!(" ({standing})"));
    format!("{}{pass} — {}{standing}", label(verdict.outcome, check), verdict.reason)
}

fn verdict(verdict: &Verdict, check: &CheckStory) -> Lines {
    let mut lines = wrapped(0, style(verdict.outcome), &headline(verdict, check));
    for side in Side::BOTH {
        let name = check.sides.as_ref().map_or(String::new(), |sides| format!("{}: ", sides[side]));
        let rows = match verdict.members[side] {
            Some(count @ 2..) => Some(format!("a group of {}", counted(count, "row"))),
            _ => verdict.rows[side].as_ref().map(place),
        };
        lines.extend(rows.map(|rows| styled(DIM, &format!("{name}{rows}"))));
    }
    lines.extend(verdict.candidates.iter().map(|row| styled(DIM, &format!("might pair with {row}"))));
    let Some(sides) = &check.sides else { return lines };
    let shown = Side::BOTH
        .into_iter()
        .filter(|side| verdict.fields.values().any(|it| it.verdict.is_some() || it.values[*side].is_some()));
    let shown = shown.collect_vec();
    let heading = [String::new()].into_iter().chain(shown.iter().map(|side| sides[*side].clone())).collect();
    let rows = verdict.fields.iter().map(|(name, field)| {
        let (style, words) = accord(field);
        let values = shown.iter().map(|side| value(&field.values[*side]));
        (style, [name.clone()].into_iter().chain(values).chain([words]).collect())
    });
    if !shown.is_empty() {
        lines.extend(aligned([(DIM, heading)].into_iter().chain(rows)));
    }
    lines
}

fn accord(field: &FieldVerdict) -> (Style, String) {
    let (style, words) = match field.verdict {
        None => (PLAIN, ""),
        Some(Accord::Agrees) => (PLAIN, "agrees"),
        Some(Accord::Tolerated) => (WARY, "tolerated"),
        Some(Accord::Differs) => (BAD, "differs"),
        Some(Accord::Unreadable) => (BAD, "unreadable"),
        Some(Accord::NotCompared) => (DIM, "not compared"),
    };
    let tolerance = field.tolerance.as_ref().map_or(String::new(), |most| format!(", tolerance {most}"));
    (style, field.delta.as_ref().map_or(words.to_owned(), |delta| format!("{words}: off by {delta}{tolerance}")))
}

fn source(source: &SourceStory) -> Lines {
    let role = if source.is_checked { "" } else { ", which the check's rows are derived from" };
    let count = if source.count == 0 { "no row".to_owned() } else { counted(source.count as u64, "row") };
    let head = styled(BOLD, &format!("{}{role}: {count}", source.source));
    [head].into_iter().chain(spaced(source.rows.iter().map(row))).collect()
}

fn row(row: &RowStory) -> Lines {
    let left_out = row.left_out.map(|step| match step {
        LeftOut::Where => "left out: `where` is not true for it",
        LeftOut::Latest => "left out: `latest` keeps a later row, or an equal one",
        LeftOut::Deleted => "left out: it is a deletion, by `latest`",
        LeftOut::PeriodBy => "left out: by `period_by` it belongs to another period",
        LeftOut::Version => "left out: the key has a newer `version`",
        LeftOut::OtherKey => "this is the row that `latest` keeps, and it has another key",
    });
    let cells = row.cells.iter().map(|(name, cell)| format!("{name}={}", value(cell))).join(", ");
    // The path is never wrapped, so that it can be copied.
    let mut lines = vec![styled(PLAIN, &row.place.as_ref().map_or("a derived row".to_owned(), place))];
    lines.extend(left_out.into_iter().flat_map(|words| wrapped(2, WARY, words)));
    lines.extend(wrapped(2, DIM, &cells));
    let is_made = |(name, field): &(&String, &FieldStory)| {
        row.cells.get(*name) != Some(&field.value) || !field.mappings.is_empty() || field.problem.is_some()
    };
    let fields = aligned(row.fields.iter().filter(is_made).flat_map(|(name, own)| field(name, own)));
    lines.extend(fields.into_iter().map(|line| format!("  {line}")));
    lines
}

fn field(name: &str, field: &FieldStory) -> Vec<(Style, Vec<String>)> {
    let from = field.from.split_whitespace().join(" ");
    let recipe = [format!("from {}", shortened(&from, MOST_VALUE_CHARS))].iter().chain(&field.steps).join(", ");
    let below = |style, text: String| (style, vec![String::new(), String::new(), text]);
    let mappings = field.mappings.iter().map(|used| below(PLAIN, mapping(used)));
    let first = (PLAIN, vec![name.to_owned(), value(&field.value), recipe]);
    [first].into_iter().chain(mappings).chain(field.problem.clone().map(|problem| below(BAD, problem))).collect()
}

fn mapping(MappingUse { table, from, to, valid_from, valid_to }: &MappingUse) -> String {
    let start = valid_from.map_or(String::new(), |day| format!(", from {day}"));
    let end = valid_to.map_or(String::new(), |day| format!(", before {day}"));
    format!("{table}: {from} → {}{start}{end}", value(to))
}

fn runs(story: &Story, check: &CheckStory) -> Lines {
    let mut lines: Lines = check.history.iter().flat_map(|own| past(own, check)).collect();
    let silent = story.runs.iter().filter(|run| check.history.iter().all(|past| past.run != **run));
    let periods = match silent.map(|run| run.period.as_str()).collect_vec()[..] {
        [] => return lines,
        [ALL_PERIODS] => "the newest run".to_owned(),
        [only] => only.to_owned(),
        ref all @ [first, .., last] => format!("{} from {first} to {last}", counted(all.len() as u64, "period")),
    };
    lines.extend(wrapped(0, DIM, &format!("no difference is recorded in {periods}")));
    lines
}

fn past(PastVerdict { run, change, verdict }: &PastVerdict, check: &CheckStory) -> Lines {
    let since = verdict.first_seen.as_ref().map_or(String::new(), |period| format!(" since {period}"));
    let item = format!("{}{since}", label(verdict.outcome, check));
    let (style, text) = match change {
        Movement::Found => (style(verdict.outcome), headline(verdict, check)),
        Movement::StillOpen => (BAD, format!("still open: {item}")),
        Movement::Cleared => (GOOD, format!("cleared: {item}")),
        Movement::Allowed => (PLAIN, format!("allowed: {item}")),
        Movement::WrittenOff => (PLAIN, format!("written off: {item}")),
    };
    let differing =
        verdict.fields.iter().filter(|(_, it)| *change == Movement::Found && it.verdict == Some(Accord::Differs));
    let values =
        differing.map(|(name, it)| format!("{name}: {} against {}", value(&it.values.left), value(&it.values.right)));
    let period = if run.period == ALL_PERIODS { "newest run" } else { &run.period };
    let mut lines = wrapped(0, style, &format!("{period}: {text}"));
    lines.extend(values.flat_map(|text| wrapped(2, DIM, &text)));
    lines
}

fn remark(Remark { at, by, break_id, what, text, .. }: &Remark) -> Lines {
    let (at, text) =
        (at.strftime("%Y-%m-%d %H:%M UTC"), text.as_ref().map_or(String::new(), |text| format!(": {text}")));
    wrapped(0, PLAIN, &format!("{at}, {by}, break {} — {what}{text}", words::short_id(break_id)))
}
