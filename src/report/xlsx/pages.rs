//! The sheets that are read like a page: Summary and Basis.

use rust_xlsxwriter::Worksheet;

use super::sheet::Sheet;
use super::style::Style;
use super::value::Value;
use super::{Written, subtitle};
use crate::model::{Status, Summary};
use crate::report::dossier::Cell;
use crate::report::tables::{RESULT, Table, basis, overview};
use crate::report::{Dossier, words};

const COLUMNS: u16 = 6;
const COLUMN_WIDTH: f64 = 19.0;
/// Room to sign by hand, in points.
const SIGNATURE_HEIGHT: f64 = 32.0;

fn page(name: &str, summary: &Summary) -> Written<Sheet> {
    let mut sheet = Sheet::new(name, summary, vec![COLUMN_WIDTH; COLUMNS.into()])?;
    sheet.grid.set_screen_gridlines(false).set_print_fit_to_pages(1, 0);
    Ok(sheet)
}

/// `cuts` says what the other sheets leave out.
pub fn summary(summary: &Summary, cuts: &[String]) -> Written<Worksheet> {
    let mut sheet = page("Summary", summary)?;
    sheet.line(&summary.job, Style::Title)?;
    sheet.line(summary.description.as_deref().unwrap_or("Reconciliation workpaper"), Style::Note)?;
    sheet.gap()?;
    let banner = if summary.status == Status::Pass { Style::PassBanner } else { Style::FailBanner };
    sheet.line(&format!("{}   {}", words::verdict(summary.status), overview::headline(summary)), banner)?;
    sheet.gap()?;
    for (label, fact) in overview::facts(summary) {
        sheet.spread(0..1, Value::text(label), Style::Note)?;
        sheet.spread(1..COLUMNS, Value::text(fact), Style::Fact)?;
        sheet.end_row()?;
    }
    overview::of_run(summary).iter().try_for_each(|it| table(&mut sheet, it))?;
    for (name, check) in &summary.checks {
        section(&mut sheet, &overview::title(name, check), &overview::of_check(check))?;
    }
    sheet.gap()?;
    cuts.iter().try_for_each(|cut| sheet.line(cut, Style::Warning))?;
    sign_off(&mut sheet)?;
    sheet.finish()
}

fn sign_off(sheet: &mut Sheet) -> Written {
    let columns = [("Role", 0..1), ("Name", 1..3), ("Signature", 3..5), ("Date", 5..6)];
    sheet.gap()?;
    sheet.line("Sign-off", Style::Section)?;
    for (heading, span) in columns.clone() {
        sheet.spread(span, Value::text(heading), Style::Heading)?;
    }
    sheet.end_row()?;
    for role in ["Prepared by", "Reviewed by"] {
        sheet.spread(0..1, Value::text(role), Style::Body)?;
        columns[1..].iter().try_for_each(|(_, span)| sheet.spread(span.clone(), Value::text(""), Style::Input))?;
        sheet.end_row_at(SIGNATURE_HEIGHT)?;
    }
    sheet.gap()?;
    sheet.line("Fill in a copy of this workbook: the one in the run's folder must stay as it is.", Style::Note)
}

pub fn basis(dossier: &Dossier) -> Written<Worksheet> {
    let mut sheet = page("Basis", &dossier.summary)?;
    sheet.line("Basis of preparation", Style::Title)?;
    sheet.line(&subtitle(&dossier.summary), Style::Note)?;
    basis::sections(dossier).iter().try_for_each(|(title, tables)| section(&mut sheet, title, tables))?;
    sheet.finish()
}

fn section(sheet: &mut Sheet, title: &str, tables: &[Table]) -> Written {
    sheet.end_row()?;
    sheet.line(title, Style::Section)?;
    tables.iter().try_for_each(|it| table(sheet, it))
}

fn table(sheet: &mut Sheet, table: &Table) -> Written {
    if table.is_empty() {
        return Ok(());
    }
    sheet.end_row_at(4.0)?;
    sheet.line(&table.title, Style::Caption)?;
    let spans = table.columns.iter().scan(0, |start, (_, share)| {
        *start += share;
        Some(*start - share..*start)
    });
    let columns: Vec<_> = table.columns.iter().map(|(heading, _)| heading.as_str()).zip(spans).collect();
    if !table.rows.is_empty() {
        for (index, (heading, span)) in columns.iter().enumerate() {
            let value = if table.holds_numbers(index) { Value::figure(*heading) } else { Value::text(*heading) };
            sheet.spread(span.clone(), value, Style::Heading)?;
        }
        sheet.end_row()?;
    }
    for row in &table.rows {
        for (cell, (heading, span)) in row.iter().zip(&columns) {
            let style = match cell {
                Cell::Text(text) if *heading == RESULT && text == words::verdict(Status::Pass) => Style::Pass,
                Cell::Text(_) if *heading == RESULT => Style::Fail,
                _ => Style::Body,
            };
            sheet.spread(span.clone(), Value::of(cell, true), style)?;
        }
        sheet.end_row()?;
    }
    table.notes.iter().try_for_each(|note| sheet.line(note, Style::Note))
}
