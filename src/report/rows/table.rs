//! Rows in columns, for a person. A long result is laid out a page at a time, and its columns only ever widen.

use comfy_table::presets::NOTHING;
use comfy_table::{CellAlignment, ColumnConstraint, Width};

use super::{Cells, Heading, Out, RowWriter, failed, rows};
use crate::error::Result;
use crate::model::{Currencies, counted};
use crate::report::printable;
use crate::values::{decimal_at, shown};

const PAGE_ROWS: usize = 1000;
const COLUMN_GAP: u16 = 2;

pub struct Table<'a> {
    out: Out<'a>,
    known: &'a Currencies,
    /// The alignment of each column, and its width so far.
    columns: Vec<(CellAlignment, u16)>,
    page: Vec<Vec<String>>,
    count: u64,
}

impl<'a> Table<'a> {
    pub fn new(out: Out<'a>, known: &'a Currencies) -> Self {
        Self { out, known, columns: Vec::new(), page: Vec::new(), count: 0 }
    }

    fn cell(&self, (values, currencies): &Cells, row: usize) -> Result<String> {
        let currency = currencies.and_then(|all| all.slice(row, 1).iter().next().flatten());
        Ok(match decimal_at(values, row).zip(currency) {
            Some((amount, it)) => format!("{} {}", self.known.shown(amount, Some(it)), self.known.code(it)),
            None => shown(values, row)?.map_or("null".to_owned(), |text| printable(&text)),
        })
    }

    fn print_page(&mut self) -> Result<()> {
        let mut table = comfy_table::Table::new();
        table.load_style(NOTHING).add_rows(std::mem::take(&mut self.page));
        let widths = table.column_max_content_widths();
        for ((column, (alignment, width)), own) in table.column_iter_mut().zip(&mut self.columns).zip(widths) {
            *width = own.max(*width);
            column.set_constraint(ColumnConstraint::LowerBoundary(Width::Fixed(width.saturating_add(COLUMN_GAP))));
            column.set_padding((0, COLUMN_GAP)).set_cell_alignment(*alignment);
        }
        table.lines().try_for_each(|line| writeln!(self.out, "{}", line.trim_end())).map_err(failed)
    }
}

impl RowWriter for Table<'_> {
    fn start(&mut self, headings: &[Heading]) -> Result<()> {
        let alignment =
            |own: &Heading| if own.data_type.is_numeric() { CellAlignment::Right } else { CellAlignment::Left };
        self.columns = headings.iter().map(|own| (alignment(own), 0)).collect();
        self.page.push(headings.iter().map(|own| printable(&own.name)).collect());
        Ok(())
    }

    fn write(&mut self, columns: &[Cells]) -> Result<()> {
        for row in rows(columns) {
            if self.page.len() == PAGE_ROWS {
                self.print_page()?;
            }
            let cells = columns.iter().map(|cells| self.cell(cells, row)).collect::<Result<_>>()?;
            self.page.push(cells);
            self.count += 1;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.print_page()?;
        writeln!(self.out, "({})", counted(self.count, "row")).map_err(failed)
    }

    fn names_currencies(&self) -> bool {
        true
    }
}
