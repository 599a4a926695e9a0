//! The sheets of breaks and of open items, with the columns that people fill in.

use std::collections::HashSet;

use rust_xlsxwriter::{DataValidation, Worksheet};

use super::sheet::{Sheet, in_margin};
use super::style::Style;
use super::value::{Content, Shape, Value, width};
use super::{Written, subtitle};
use crate::breaks::column;
use crate::model::{counted, grouped};
use crate::report::dossier::{CheckRows, Selection};
use crate::report::tables::listing::{Column, Group, Listing};
use crate::report::{Dossier, printable};

/// Excel's limits.
const MOST_COLUMNS: usize = 16_384;
const LONGEST_NAME: usize = 31;
/// However many or wide the checks are.
const LEAST_ROWS: usize = 100;
const HEADING_ROW: u32 = 3;
/// Two lines, and the filter's button below them, in points.
const HEADING_HEIGHT: f64 = 42.0;
/// So many digits fit a printed page at a size that can be read.
const PAGE_WIDTH: f64 = 230.0;

/// `tieout breaks import` finds these columns by their headings.
const IDENTITY: [&str; 2] = ["Check", "Break ID"];
const INPUTS: [Input; 5] = [
    Input {
        heading: "Action",
        width: 12.0,
        shape: Shape::Text,
        choices: &["assign", "explain", "write-off", "reopen"],
    },
    Input { heading: "Assignee", width: 14.0, shape: Shape::Text, choices: &[] },
    Input { heading: "Comment", width: 32.0, shape: Shape::Text, choices: &[] },
    Input { heading: "Until", width: 11.0, shape: Shape::Date, choices: &[] },
    Input { heading: "Attribution", width: 12.0, shape: Shape::Text, choices: &["old", "new", "definition"] },
];

struct Input {
    heading: &'static str,
    width: f64,
    shape: Shape,
    choices: &'static [&'static str],
}

pub struct Kind {
    title: &'static str,
    noun: &'static str,
    chosen: &'static str,
    /// Where the full data is.
    rest: &'static str,
    /// For all checks together. The time to write a workbook goes by its cells.
    most_cells: usize,
    select: fn(&CheckRows) -> &Selection,
}

pub const BREAKS: Kind = Kind {
    title: "Breaks",
    noun: "break",
    chosen: "the largest of each outcome and currency",
    rest: "in the run's diffs/ folder, and “tieout report RUN --format csv” lists them",
    most_cells: 40_000,
    select: |rows| &rows.breaks,
};

pub const OPEN_ITEMS: Kind = Kind {
    title: "Open items",
    noun: "open item",
    chosen: "the oldest",
    rest: "in the run's open/ folder",
    most_cells: 15_000,
    select: |rows| &rows.open_items,
};

/// A sheet for each check that has rows. What is left out is said on that sheet, and added to `cuts`.
pub fn sheets(kind: &Kind, dossier: &Dossier, cuts: &mut Vec<String>) -> Written<Vec<Worksheet>> {
    let Dossier { summary, manifest, checks } = dossier;
    let selections = checks.iter().map(|(check, rows)| (check, (kind.select)(rows)));
    let selections: Vec<_> = selections.filter(|(_, selection)| selection.total > 0).collect();
    if selections.is_empty() {
        let mut sheet = Sheet::new(kind.title, summary, vec![80.0])?;
        sheet.grid.set_screen_gridlines(false);
        sheet.line(kind.title, Style::Title)?;
        sheet.line(&subtitle(summary), Style::Note)?;
        sheet.gap()?;
        sheet.line(&format!("There are no {}s.", kind.noun), Style::Caption)?;
        return Ok(vec![sheet.finish()?]);
    }
    let mut sheets = Vec::new();
    for (number, (check, selection)) in (1..).zip(&selections) {
        let name = if checks.len() == 1 { kind.title.to_owned() } else { sheet_name(kind.title, number, check) };
        let mut listing = Listing::new(&summary.checks[*check], manifest.checks.get(*check), selection);
        let (all_columns, own_columns) = (listing.columns.len(), IDENTITY.len() + INPUTS.len());
        listing.columns.truncate(MOST_COLUMNS - own_columns);
        let columns = listing.columns.len() + own_columns;
        let rows = (kind.most_cells / selections.len() / columns / LEAST_ROWS).max(1) * LEAST_ROWS;
        let rows = rows.min(selection.rows.len());

        let all = counted(selection.total, kind.noun);
        let mut left_out = Vec::new();
        if (rows as u64) < selection.total {
            left_out.push(format!("{} of {all} are listed: {}.", grouped(rows), kind.chosen));
        }
        if listing.columns.len() < all_columns {
            left_out.push(format!("Excel has no room for the last {} columns.", all_columns - listing.columns.len()));
        }
        let cut = (!left_out.is_empty()).then(|| format!("{} All are {}.", left_out.join(" "), kind.rest));
        cuts.extend(cut.iter().map(|cut| format!("Sheet {name}: {cut}")));

        let mut sheet = Sheet::new(&name, summary, vec![0.0; columns])?;
        table(&mut sheet, check, &listing, rows)?;
        let whole = format!("{}. {all}, with none left out.", subtitle(summary));
        let extent = cut.map_or((whole, Style::Note), |cut| (cut, Style::Warning));
        let title = format!("{}: {check}", kind.title);
        head(&mut sheet, &title, extent)?;
        sheet.grid.set_header(format!("&L&B{}&R{} of {all}", in_margin(&title), grouped(rows)));
        sheets.push(sheet.finish()?);
    }
    Ok(sheets)
}

/// The number keeps names apart that are cut or that differ only in case. The sheet's title has the whole name.
fn sheet_name(title: &str, number: usize, check: &str) -> String {
    let check = printable(check).replace(['*', '?', ':', '[', ']', '\\', '/', '\''], "_");
    let mut name = format!("{title} {number} {check}");
    if name.encode_utf16().count() > LONGEST_NAME {
        while name.encode_utf16().count() >= LONGEST_NAME {
            name.pop();
        }
        name.push('…');
    }
    name
}

fn table(sheet: &mut Sheet, check: &str, listing: &Listing, rows: usize) -> Written {
    // What people fill in follows the values that they judge by, and comes before the trace to the sources.
    let first_input = listing.columns.partition_point(|column| column.group < Group::Trace) as u16;
    let check_column = first_input + INPUTS.len() as u16;
    let places = (0..first_input).chain(check_column + IDENTITY.len() as u16..);
    let columns: Vec<(&Column, u16)> = listing.columns.iter().zip(places).collect();

    sheet.row = HEADING_ROW + 1;
    for row in &listing.selection.rows[..rows] {
        for &(column, place) in &columns {
            let cell = listing.cell(row, column);
            let style = if listing.differs(row, column) { Style::Differing } else { Style::Item };
            sheet.put(place, Value::of(&cell, column.is_amount), style)?;
        }
        for (place, input) in (first_input..).zip(&INPUTS) {
            sheet.write(place, Value { shape: input.shape, ..Value::text("") }, Style::Input)?;
        }
        sheet.put(check_column, Value::text(check), Style::Item)?;
        sheet.put(check_column + 1, Value::of(listing.selection.cell(row, column::BREAK_ID), false), Style::Item)?;
        sheet.end_row()?;
    }
    let last_row = sheet.row - 1;

    sheet.row = HEADING_ROW;
    for (place, input) in (first_input..).zip(&INPUTS) {
        sheet.widen(place, input.width);
        heading(sheet, place, Value::text(input.heading), Style::InputHeading)?;
        if !input.choices.is_empty() {
            let choices = DataValidation::new().allow_list_strings(input.choices)?;
            sheet.grid.add_data_validation(HEADING_ROW + 1, place, last_row, place, &choices)?;
        }
    }
    (check_column..)
        .zip(IDENTITY)
        .try_for_each(|(place, text)| heading(sheet, place, Value::text(text), Style::ListHeading))?;
    // A field named `comment` must not be read back as someone's comment.
    let reserved: HashSet<_> = INPUTS.iter().map(|it| it.heading).chain(IDENTITY).map(str::to_lowercase).collect();
    for (column, place) in columns {
        let mark = if reserved.contains(&column.heading.trim().to_lowercase()) { " (field)" } else { "" };
        let text = format!("{}{mark}", column.heading);
        let first = listing.selection.rows.iter().map(|row| listing.cell(row, column)).find(|cell| !cell.is_null());
        let is_text = first
            .map_or(!column.is_amount, |cell| matches!(Value::of(&cell, false).shape, Shape::Text | Shape::Guarded));
        heading(sheet, place, if is_text { Value::text(text) } else { Value::figure(text) }, Style::ListHeading)?;
    }
    sheet.end_row_at(HEADING_HEIGHT)?;
    sheet.row = last_row;

    // Paper has no use for the trace, whose paths would double the pages.
    let last_printed = check_column + 1;
    let pages = (sheet.widths[..=last_printed.into()].iter().sum::<f64>() / PAGE_WIDTH).ceil() as u16;
    sheet.grid.set_print_area(HEADING_ROW, 0, last_row, last_printed)?;
    sheet.grid.autofilter(HEADING_ROW, 0, last_row, sheet.widths.len() as u16 - 1)?;
    // A frozen column that fills the window would leave nothing to scroll.
    let frozen_columns = u16::from(sheet.widths[0] < PAGE_WIDTH / 5.0);
    sheet.grid.set_freeze_panes(HEADING_ROW + 1, frozen_columns)?.set_default_row_height(17);
    sheet.grid.set_repeat_rows(HEADING_ROW, HEADING_ROW)?.set_repeat_columns(0, 0)?;
    sheet.grid.set_landscape().set_print_fit_to_pages(pages, 0).set_page_order(false).set_screen_gridlines(false);
    Ok(())
}

/// A heading may take two lines.
fn heading(sheet: &mut Sheet, column: u16, heading: Value, style: Style) -> Written {
    if let Content::Text(text) = &heading.content {
        let longest_word = text.split(' ').map(width).fold(0.0, f64::max);
        sheet.widen(column, longest_word.max(width(text) * 0.65));
    }
    sheet.spread(column..column + 1, heading, style)
}

/// The rows above the table. They are written last, when the widths are known.
fn head(sheet: &mut Sheet, title: &str, (extent, style): (String, Style)) -> Written {
    let how = "To act on a row, fill in its yellow cells in a copy of this workbook, and give that to “tieout breaks import”.";
    let mut room = 0.0;
    let on_screen = sheet.widths.iter().take_while(|width| {
        room += *width;
        room < PAGE_WIDTH * 0.75
    });
    let (columns, last_row) = (on_screen.count().max(1) as u16, std::mem::take(&mut sheet.row));
    for (text, style) in [(title, Style::Title), (&extent, style), (how, Style::Note)] {
        sheet.spread(0..columns, Value::text(text), style)?;
        sheet.end_row_at(20.0)?;
    }
    sheet.row = last_row;
    Ok(())
}
