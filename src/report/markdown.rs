//! A run in Markdown, short enough to paste in a ticket.

use itertools::Itertools;

use super::dossier::Cell;
use super::tables::listing::{Group, Listing};
use super::tables::statement::{self, Role, Statement};
use super::tables::{Table, overview};
use super::{Dossier, printable, words};
use crate::model::{counted, grouped, shortened};

pub const FILE: &str = "report.md";
const MOST_BREAKS: usize = 10;
const MOST_COLUMNS: usize = 12;
const LONGEST_VALUE: usize = 80;

pub fn render(dossier: &Dossier) -> String {
    let summary = &dossier.summary;
    let facts = overview::facts(summary).into_iter().chain([("Kept in", summary.path.clone())]);
    let mut blocks = vec![format!("# {}", escaped(&summary.job))];
    blocks.push(format!("**{}**: {}", words::verdict(summary.status), overview::headline(summary)));
    blocks.extend(summary.description.iter().map(|description| format!("About: {}", escaped(description.trim()))));
    blocks.push(facts.map(|(label, fact)| format!("- {label}: {}", escaped(&fact))).join("\n"));
    blocks.extend(overview::of_run(summary).iter().flat_map(table));
    for (name, check) in &summary.checks {
        let listing = Listing::new(check, dossier.manifest.checks.get(name), &dossier.checks[name].breaks);
        let statements = [statement::bridge, statement::roll_forward, statement::build_cumulative];
        let statements = statements.into_iter().filter_map(|build| build(check)).map(of_statement);
        let tables = overview::of_check(check).into_iter().chain(statements).chain([of_breaks(&listing)]);
        blocks.push(format!("## {}", escaped(&overview::title(name, check))));
        blocks.extend(tables.flat_map(|it| table(&it)));
    }
    blocks.join("\n\n") + "\n"
}

fn of_statement(statement: Statement) -> Table {
    let rows = statement.lines.into_iter().filter(|line| line.role != Role::Proof).map(|line| {
        let figures = line.figures.into_iter().map(|figure| figure.map_or(Cell::Null, Cell::Number));
        [Cell::Text(line.label)].into_iter().chain(figures).collect()
    });
    let columns = [String::new()].into_iter().chain(statement.headings).map(|heading| (heading, 1)).collect();
    Table { title: statement.title, columns, rows: rows.collect(), notes: statement.notes }
}

fn of_breaks(listing: &Listing) -> Table {
    let rows = &listing.selection.rows[..listing.selection.rows.len().min(MOST_BREAKS)];
    let columns = listing
        .columns
        .iter()
        .filter(|column| column.group < Group::Values || rows.iter().any(|row| listing.differs(row, column)));
    let columns = columns.take(MOST_COLUMNS).collect_vec();
    let cells = rows.iter().map(|row| {
        let cells = columns.iter().map(|column| match listing.cell(row, column).into_owned() {
            amount @ Cell::Number(_) if column.is_amount => amount,
            other => Cell::Text(shortened(&other.to_string(), LONGEST_VALUE)),
        });
        cells.collect()
    });
    let extent = format!(
        "{} of {}, in brief. The diffs folder of the run has them all, with every column.",
        rows.len(),
        counted(listing.selection.total, "break")
    );
    Table {
        title: "Largest breaks".to_owned(),
        columns: columns.iter().map(|column| (column.heading.clone(), 1)).collect(),
        rows: cells.collect(),
        notes: (!rows.is_empty()).then_some(extent).into_iter().collect(),
    }
}

fn table(table: &Table) -> Vec<String> {
    if table.rows.is_empty() {
        return Vec::new();
    }
    let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let cell = |cell: &Cell| if let Cell::Number(number) = cell { grouped(number) } else { escaped(&cell.to_string()) };
    let headings = table.columns.iter().map(|(heading, _)| escaped(heading)).collect();
    let rule = (0..table.columns.len()).map(|it| if table.holds_numbers(it) { "--:" } else { "---" }.to_owned());
    let rows = table.rows.iter().map(|row| row.iter().map(cell).collect());
    let grid = [headings, rule.collect()].into_iter().chain(rows).map(line).join("\n");
    let notes = table.notes.iter().map(|note| format!("Note: {}", escaped(note)));
    [format!("### {}", table.title), grid].into_iter().chain(notes).collect()
}

/// Text that shows as it is. It never starts a line, so only what has a meaning within one is escaped.
fn escaped(text: &str) -> String {
    let text = printable(&text.replace('\n', " ↵ "));
    let mut safe = String::new();
    for (index, c) in text.char_indices() {
        let (before, after) = (&text[..index], &text[index + c.len_utf8()..]);
        let is_markup = match c {
            '_' => !(before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric)),
            // Addresses would become links.
            ':' => after.starts_with("//"),
            '.' => before.ends_with("www"),
            _ => "\\`*[]<>|~&#$@".contains(c),
        };
        safe.extend(is_markup.then_some('\\').into_iter().chain([c]));
    }
    safe
}
