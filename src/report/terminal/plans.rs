//! What is shown without a run: a job's checklist, and the impact of a delete.

use itertools::Itertools;

use super::page::{BAD, BOLD, DIM, GOOD, Lines, PAGE_WIDTH, PLAIN, WARY, section, spaced, styled, wrapped, wrapped_to};
use crate::model::{ChecklistItem, Effect, Impact, Step, counted};
use crate::report::words::printable;

pub fn checklist(items: &[ChecklistItem]) -> String {
    let item = |item: &ChecklistItem| {
        let facts = [
            ("Assertion", Some(item.description.iter().chain([&item.assertion]).join(" "))),
            ("Sources", Some(item.sources.join(", "))),
            ("Schedule", Some(item.schedule.clone())),
            ("Action", Some(item.action.clone())),
            ("Owner", Some(item.owner.clone().unwrap_or_else(|| "nobody is named".to_owned()))),
            (
                "Review by",
                item.review_by.map(|day| format!("{day}{}", if item.is_overdue { ", which is overdue" } else { "" })),
            ),
        ];
        let facts = facts.into_iter().filter_map(|(label, text)| Some(section(label, wrapped(0, PLAIN, &text?))));
        wrapped_to(PAGE_WIDTH, BOLD, &item.check).into_iter().chain(facts.flatten()).collect()
    };
    spaced(items.iter().map(item)).join("\n")
}

fn step(step: &Step) -> String {
    let (style, effect) = match step.effect {
        Effect::Removed => (PLAIN, "removed"),
        Effect::Blanked => (WARY, "set to null"),
        Effect::BlankedRequired => (BAD, "set to null, but the field is required"),
        Effect::Blocks => (BAD, "in the way"),
    };
    let by =
        step.check.as_ref().map_or(String::new(), |check| styled(DIM, &format!("  level {}, by {check}", step.level)));
    format!("{}: {}{by}", printable(&step.source), styled(style, &format!("{} {effect}", counted(step.rows, "row"))))
}

fn branches(steps: &[Step], from: usize, indent: &str, lines: &mut Lines) {
    /// A chain of rows that refer to each other can be as deep as it is long.
    const MOST_LEVELS: usize = 12;
    let own = steps.iter().positions(|step| step.from == Some(from)).collect_vec();
    for index in &own {
        let (branch, below) = if own.last() == Some(index) { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        if steps[*index].level > MOST_LEVELS {
            return lines.push(format!("{indent}└─ {}", styled(DIM, "deeper levels are in the totals, and in --json")));
        }
        lines.push(format!("{indent}{branch}{}", step(&steps[*index])));
        branches(steps, *index, &format!("{indent}{below}"), lines);
    }
}

pub fn impact(impact: &Impact) -> String {
    let verdict = match impact.is_refused() {
        true => styled(BAD.bold(), "The delete would be refused."),
        false => styled(GOOD.bold(), "The delete would go through."),
    };
    let mut tree: Lines = impact.steps.iter().take(1).map(step).collect();
    branches(&impact.steps, 0, "", &mut tree);
    let totals = impact.steps.iter().map(|own| ((own.effect, &own.source), own.rows)).into_grouping_map().sum();
    let total = |((effect, source), rows): ((Effect, &String), u64)| {
        step(&Step { level: 0, from: None, source: source.clone(), check: None, effect, rows })
    };
    let totals = totals.into_iter().sorted().map(total).collect();
    spaced([vec![format!("{verdict} Nothing was changed.")], tree, section("In all", totals)]).join("\n")
}
