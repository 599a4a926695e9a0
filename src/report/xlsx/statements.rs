//! The sheets whose totals are formulas: Bridge and Roll-forward.

use std::ops::Range;

use itertools::Itertools;
use rust_xlsxwriter::utility::row_col_to_cell;
use rust_xlsxwriter::{ConditionalFormatCell, ConditionalFormatCellRule, Format, Worksheet};

use super::sheet::Sheet;
use super::style::{BAD, Style};
use super::value::{Value, is_safe_to_add};
use super::{Written, subtitle};
use crate::model::{CheckSummary, Decimal, Summary};
use crate::report::tables::overview;
use crate::report::tables::statement::{self, Line, Role, Statement};

/// So many columns of figures fit a page; more start a new block below.
const MOST_COLUMNS: usize = 4;
const LABEL_WIDTH: f64 = 36.0;
const FIGURE_WIDTH: f64 = 19.0;
const BALANCES: &str = "Balances";
const IMBALANCE: &str = "Does not balance";

type BuildStatement = fn(&CheckSummary) -> Option<Statement>;

pub fn bridge(summary: &Summary) -> Written<Worksheet> {
    let about = "The outcomes add up to the difference between the two totals.";
    sheet("Bridge", about, "No check compares amounts.", summary, &[statement::bridge])
}

pub fn roll_forward(summary: &Summary) -> Written<Worksheet> {
    let about = "Open items from the previous period to this one, and by age.";
    sheet(
        "Roll-forward",
        about,
        "Nothing was open before this period, and nothing is now.",
        summary,
        &[statement::roll_forward, statement::build_cumulative],
    )
}

fn sheet(name: &str, about: &str, if_none: &str, summary: &Summary, builders: &[BuildStatement]) -> Written<Worksheet> {
    let widths = [LABEL_WIDTH].into_iter().chain([FIGURE_WIDTH; MOST_COLUMNS]).collect();
    let mut sheet = Sheet::new(name, summary, widths)?;
    sheet.grid.set_screen_gridlines(false).set_print_fit_to_pages(1, 0);
    sheet.line(name, Style::Title)?;
    sheet.line(&format!("{}. {about}", subtitle(summary)), Style::Note)?;
    let build_statement = |((check_name, check), (index, build)): ((&String, _), (usize, &BuildStatement))| {
        let statement = build(check)?;
        let title =
            if index == 0 { overview::title(check_name, check) } else { format!("{check_name}: {}", statement.title) };
        Some((title, statement))
    };
    let statements =
        summary.checks.iter().cartesian_product(builders.iter().enumerate()).filter_map(build_statement).collect_vec();
    if statements.is_empty() {
        sheet.gap()?;
        sheet.line(if_none, Style::Caption)?;
    }
    for (title, statement) in statements {
        sheet.gap()?;
        sheet.line(&title, Style::Section)?;
        let columns = statement.headings.len();
        for first in (0..columns).step_by(MOST_COLUMNS) {
            block(&mut sheet, &statement, first..columns.min(first + MOST_COLUMNS))?;
        }
        statement.notes.iter().try_for_each(|note| sheet.line(note, Style::Note))?;
    }
    sheet.finish()
}

/// The places that a column's formulas round to; none if Excel's arithmetic would not be exact.
fn places(statement: &Statement, column: usize) -> Option<u8> {
    let mut figures = statement.lines.iter().filter_map(|line| line.figures[column]);
    let places = figures.clone().map(|figure| figure.scale).max()?;
    figures.all(|figure| is_safe_to_add(figure, places)).then_some(places)
}

fn block(sheet: &mut Sheet, statement: &Statement, indices: Range<usize>) -> Written {
    let columns = (1..).zip(indices).map(|(column, index)| (column, index, places(statement, index))).collect_vec();
    sheet.spread(0..1, Value::text(""), Style::Heading)?;
    for &(column, index, _) in &columns {
        sheet.spread(column..column + 1, Value::figure(&statement.headings[index]), Style::Heading)?;
    }
    sheet.end_row()?;

    let top = sheet.row;
    for line in &statement.lines {
        let style = match line.role {
            Role::Figure | Role::Proof => Style::Body,
            Role::Part => Style::Part,
            Role::Split => Style::Split,
            Role::Total => Style::Total,
        };
        sheet.spread(0..1, Value::text(&line.label), style)?;
        for &(column, index, places) in &columns {
            let value = line.figures[index].map_or(Value::text(""), |figure| Value::number(figure, true));
            match places.filter(|_| !line.plus.is_empty()) {
                Some(places) => sheet.formula(column, &sum(line, top, column, places), value, style)?,
                None => sheet.put(column, value, style)?,
            }
        }
        sheet.end_row()?;
        if line.role == Role::Proof {
            proof(sheet, line, &columns)?;
        }
    }
    for (_, index, _) in columns.iter().filter(|(_, _, places)| places.is_none()) {
        let heading = &statement.headings[*index];
        let note =
            format!("{heading} has too many digits for Excel to add up. Its totals are exact values, not formulas.");
        sheet.line(&note, Style::Warning)?;
    }
    sheet.gap()
}

fn sum(line: &Line, top: u32, column: u16, places: u8) -> String {
    let cell = |line: &usize| row_col_to_cell(top + *line as u32, column);
    let minus = line.minus.iter().map(|line| format!("-{}", cell(line))).join("");
    format!("=ROUND({}{minus},{places})", line.plus.iter().map(cell).join("+"))
}

/// Says in words whether `line`, which was just written, is zero.
fn proof(sheet: &mut Sheet, line: &Line, columns: &[(u16, usize, Option<u8>)]) -> Written {
    sheet.spread(0..1, Value::text("Proof"), Style::Body)?;
    for &(column, index, places) in columns {
        let verdict =
            Value::figure(if line.figures[index].is_some_and(Decimal::is_zero) { BALANCES } else { IMBALANCE });
        let formula = format!("=IF({}=0,\"{BALANCES}\",\"{IMBALANCE}\")", row_col_to_cell(sheet.row - 1, column));
        match places {
            Some(_) => sheet.formula(column, &formula, verdict, Style::Pass)?,
            None => sheet.put(column, verdict, Style::Pass)?,
        }
    }
    let alarm = ConditionalFormatCell::new().set_rule(ConditionalFormatCellRule::NotEqualTo(BALANCES));
    let alarm = alarm.set_format(Format::new().set_font_color(BAD));
    sheet.grid.add_conditional_format(sheet.row, 1, sheet.row, columns.len() as u16, &alarm)?;
    sheet.end_row()
}
