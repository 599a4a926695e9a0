//! The table on one sheet of a workbook.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use itertools::Itertools;

use super::cells::{Book, Cell, Row};
use crate::error::{Error, Result};
use crate::model::find_name;
use crate::table::{Batches, Request};
use crate::text::batch::{Batch, batches, text_field};
use crate::text::header::{Columns, Line};
use crate::text::lines::Margins;
use crate::text::stream::senseless;
use crate::text::trailer::{Look, Trailer, refuse_rows_above_header};
use crate::text::{DecimalMark, Header, NumberSurvey, TextOptions};
use crate::workers::contain;

pub struct Sheet {
    pub schema: SchemaRef,
    pub margins: Margins,
    /// For each column, the mark that its number cells are spelled with.
    pub marks: Vec<Option<DecimalMark>>,
    positions: Vec<usize>,
    rows: Vec<Row>,
}

impl Sheet {
    pub fn read(name: &str, bytes: Bytes, options: &TextOptions, wanted: &[String]) -> Result<Self> {
        let read = || {
            let mut book = Book::open(name, bytes)?;
            let chosen = choose(&mut book, options, wanted)?;
            let rows = chosen.as_ref().map(|sheet| book.rows(sheet, usize::MAX, options)).transpose()?;
            let (columns, rows, margins, look) = separate(name, rows.unwrap_or_default(), options, wanted)?;
            if options.sheet.is_none() {
                refuse_continuation(&mut book, chosen.as_deref(), options, |row| {
                    look.fits(&columns, &row.line().cells)
                })?;
            }
            Ok((columns, rows, margins))
        };
        let (columns, rows, margins) = contain(read, senseless(name))?;
        let marks = marks(&rows, &columns.positions);
        let fields = columns.names.iter().zip(&marks).map(|(name, mark)| text_field(name, *mark));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Ok(Self { schema, margins, marks, positions: columns.positions, rows })
    }

    pub fn held_bytes(&self) -> usize {
        self.rows.iter().flat_map(|row| &row.cells).map(|cell| size_of::<Cell>() + cell.text.len()).sum()
    }

    pub fn into_batches(self, request: &Request) -> Batches {
        let Self { schema, marks, positions, rows, .. } = self;
        let (mut rows, columns) = (rows.into_iter(), request.columns.clone());
        batches(&schema, request, move |batch: &mut Batch| {
            while batch.has_room()
                && let Some(row) = rows.next()
            {
                batch.add_row(row.number);
                for (index, &column) in columns.iter().enumerate() {
                    batch.add_cell(
                        index,
                        &row.cell(positions[column]).map_or("".into(), |cell| spell(cell, marks[column])),
                    );
                }
            }
            Ok(())
        })
    }
}

/// The sheet that the job names, or else the one that holds its columns. `None` if all are empty.
fn choose(book: &mut Book, options: &TextOptions, wanted: &[String]) -> Result<Option<String>> {
    let sheets = book.sheets();
    let names = sheets.iter().map(|(sheet, _)| sheet.as_str());
    if let Some(sheet) = &options.sheet {
        return match find_name(sheet, names.clone()).one() {
            Some(index) => Ok(Some(sheets[index].0.clone())),
            None => Err(Error::job(format!("{} has no sheet `{sheet}`", book.name)).suggest(sheet, names)),
        };
    }
    let mut candidates = Vec::new();
    for (sheet, is_visible) in &sheets {
        let rows = book.rows(sheet, options.header.lines_to_search(), options)?;
        if let Some(held) = rows.iter().map(|row| row.line().holds(wanted)).max() {
            candidates.push(((held, *is_visible), sheet));
        }
    }
    match &candidates.into_iter().max_set_by_key(|(fit, _)| *fit)[..] {
        [] => Ok(None),
        [(_, sheet)] => Ok(Some(sheet.to_string())),
        several => {
            let listed = several.iter().map(|(_, sheet)| sheet).join("`, `");
            Err(Error::job(format!("{} has several sheets that may hold the data: `{listed}`", book.name))
                .help("name the one to read with `sheet`"))
        }
    }
}

/// Fails if another visible sheet starts with a row of the `chosen` one's table, as when an export ran out of rows.
fn refuse_continuation(
    book: &mut Book,
    chosen: Option<&str>,
    options: &TextOptions,
    is_row: impl Fn(&Row) -> bool,
) -> Result<()> {
    for (sheet, _) in book.sheets().iter().filter(|(sheet, is_visible)| *is_visible && Some(&**sheet) != chosen) {
        if book.rows(sheet, 1, options)?.first().is_some_and(&is_row) {
            let (name, chosen) = (book.name, chosen.unwrap_or_default());
            return Err(Error::job(format!(
                "{name} has the sheet `{sheet}`, whose first row looks like data of `{chosen}`"
            ))
            .help("move its rows to that sheet or, if they are not data, name the one to read with `sheet`"));
        }
    }
    Ok(())
}

/// Tells the header and the data from the titles, comments and trailer.
fn separate(
    name: &str,
    rows: Vec<Row>,
    options: &TextOptions,
    wanted: &[String],
) -> Result<(Columns, Vec<Row>, Margins, Look)> {
    let left = rows.iter().filter_map(|row| row.cells.first()).map(|cell| cell.position).min().unwrap_or(0);
    let is_comment = |row: &Row| options.is_comment(&row.text(left)) && options.header != Header::Line(row.number);
    let head = rows.iter().filter(|row| !is_comment(row)).take(options.header.lines_to_search());
    let head: Vec<Line> = head.map(Row::line).collect();
    let start = options.header.find(&head, wanted).map_err(|error| error.within(name))?;
    let first = start.map(|start| &head[start.index]);
    let header = start.filter(|start| start.has_header).and(first);
    let named = header.map(|header| Columns::named(header, &[])).unwrap_or_default();
    let edge = named.positions.first().copied().unwrap_or(left);

    let (mut margins, mut has_values, mut has_stopped) = (Margins::default(), Vec::new(), false);
    let (mut is_data, mut after_stop) = (Vec::with_capacity(rows.len()), Vec::new());
    for row in &rows {
        let is_title = first.is_none_or(|first| row.number < first.number);
        let is_header = named.is_header(|position| row.text(position));
        has_stopped |= !is_title && !is_header && options.stop_at.is_some() && options.stops_at(&row.joined(edge));
        after_stop.extend(has_stopped.then_some(row));
        let is_margin = is_title || has_stopped || is_comment(row);
        if is_margin {
            margins.add(row.number, &row.joined(edge));
        } else if !is_header {
            has_values.resize(has_values.len().max(row.reach()), false);
            row.cells.iter().for_each(|cell| has_values[cell.position] = true);
        }
        is_data.push(!is_margin && !is_header);
    }
    let columns =
        header.map_or_else(|| Columns::numbered(has_values.len()), |header| Columns::named(header, &has_values));
    let data = rows.iter().zip(&is_data).filter(|(_, is_data)| **is_data);
    let (look, mut trailer) = (Look::of(&columns, data.map(|(row, _)| row.line().cells)), Trailer::new(options));
    if let Some((start, header)) = start.zip(header) {
        refuse_rows_above_header(name, &head[..start.index], header, |line| look.fits(&columns, &line.cells), options)?;
    }
    for row in after_stop {
        trailer.see(name, row.number, &row.joined(edge), || look.fits(&columns, &row.line().cells))?;
    }
    let rows = rows.into_iter().zip(is_data).filter_map(|(row, is_data)| is_data.then_some(row)).collect();
    Ok((columns, rows, margins, look))
}

/// For each column with number cells, the decimal mark of its text cells, so that the two kinds agree. There is none
/// where the text cells leave it in doubt: the job must then say.
fn marks(rows: &[Row], positions: &[usize]) -> Vec<Option<DecimalMark>> {
    let cells = || rows.iter().flat_map(|row| &row.cells);
    let mut surveys: Vec<Option<NumberSurvey>> = vec![None; positions.last().map_or(0, |last| last + 1)];
    for cell in cells().filter(|cell| cell.is_number) {
        surveys[cell.position].get_or_insert_default();
    }
    for cell in cells().filter(|cell| !cell.is_number) {
        if let Some(survey) = &mut surveys[cell.position] {
            survey.see(&cell.text);
        }
    }
    let mark = |&position: &usize| Some(surveys[position].as_ref()?.mark().ok()?.unwrap_or(DecimalMark::Point));
    positions.iter().map(mark).collect()
}

fn spell(cell: &Cell, mark: Option<DecimalMark>) -> Cow<'_, str> {
    match (cell.text.split_once('.').filter(|_| cell.is_number), mark) {
        (None, _) | (_, Some(DecimalMark::Point)) => Cow::Borrowed(&cell.text),
        (Some((whole, fraction)), Some(DecimalMark::Comma)) => format!("{whole},{fraction}").into(),
        // This has the same value whichever mark the job declares.
        (Some((whole, fraction)), None) => format!("{whole}{fraction}e-{}", fraction.len()).into(),
    }
}
