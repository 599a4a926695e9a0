//! The layout: labels in a gutter, and beside them tables and wrapped text. Every text is made printable here.

use anstyle::{AnsiColor, Style};
use comfy_table::presets::NOTHING;
use comfy_table::{CellAlignment, ContentArrangement, Table};

use crate::report::printable;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARY: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

pub const PAGE_WIDTH: usize = 100;
pub const GUTTER: usize = 14;
pub const BODY_WIDTH: usize = PAGE_WIDTH - GUTTER;
const COLUMN_GAP: u16 = 3;

/// Lines that are printable and styled.
pub type Lines = Vec<String>;

pub fn styled(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", printable(text))
}

/// `text` in lines of at most `width` columns.
pub fn wrapped_to(width: usize, style: Style, text: &str) -> Lines {
    let mut table = Table::new();
    table.load_style(NOTHING).set_content_arrangement(ContentArrangement::Dynamic).set_width(width as u16);
    table.add_row([printable(text)]).column_iter_mut().for_each(|column| _ = column.set_padding((0, 0)));
    table.lines().map(|line| styled(style, line.trim())).collect()
}

/// `text` as it fits beside the gutter, `indent` columns in.
pub fn wrapped(indent: usize, style: Style, text: &str) -> Lines {
    hanging("", indent, wrapped_to(BODY_WIDTH - indent, style, text))
}

/// `lines` moved `indent` columns in, with `head`, which is that wide, before the first.
pub fn hanging(head: &str, indent: usize, lines: Lines) -> Lines {
    let line = |(index, line): (usize, String)| match index {
        _ if line.is_empty() => line,
        0 if !head.is_empty() => format!("{head}{line}"),
        _ => format!("{:indent$}{line}", ""),
    };
    lines.into_iter().enumerate().map(line).collect()
}

pub fn section(label: &str, lines: Lines) -> Lines {
    hanging(&styled(BOLD, &format!("  {label:0$}", GUTTER - 2)), GUTTER, lines)
}

/// The parts that have any lines, with a blank line between them.
pub fn spaced(parts: impl IntoIterator<Item = Lines>) -> Lines {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(&String::new())
}

/// Rows of texts in columns, each row in its style.
pub fn aligned(rows: impl IntoIterator<Item = (Style, Vec<String>)>) -> Lines {
    let (styles, rows): (Vec<Style>, Vec<Vec<String>>) = rows.into_iter().unzip();
    let mut table = Table::new();
    table.load_style(NOTHING).add_rows(rows.iter().map(|row| row.iter().map(|cell| printable(cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, COLUMN_GAP)));
    table.lines().zip(styles).map(|(line, style)| styled(style, line.trim_end())).collect()
}

/// Rows of a label and numbers.
#[derive(Default)]
pub struct Figures {
    table: Table,
    styles: Vec<Style>,
}

impl Figures {
    pub fn row(&mut self, style: Style, label: &str, numbers: impl IntoIterator<Item = String>) {
        self.table.add_row([label.to_owned()].into_iter().chain(numbers).map(|cell| printable(&cell)));
        self.styles.push(style);
    }

    /// The table of as many of `columns` as fit side by side, but at least one, and the columns that are left.
    pub fn fitted<T>(columns: &[T], make: impl Fn(&[T]) -> Figures) -> (Lines, &[T]) {
        let fitting = (2..=columns.len()).take_while(|count| make(&columns[..*count]).width() <= BODY_WIDTH);
        let (shown, rest) = columns.split_at(fitting.last().unwrap_or(columns.len().min(1)));
        (make(shown).lines(), rest)
    }

    fn width(&self) -> usize {
        let columns = self.table.column_max_content_widths();
        let spaced: usize = columns.into_iter().map(|width| usize::from(width) + usize::from(COLUMN_GAP)).sum();
        spaced.saturating_sub(COLUMN_GAP.into())
    }

    pub fn lines(mut self) -> Lines {
        self.table.load_style(NOTHING);
        for column in self.table.column_iter_mut() {
            match column.index {
                0 => _ = column.set_padding((0, 0)),
                _ => column.set_padding((COLUMN_GAP, 0)).set_cell_alignment(CellAlignment::Right),
            }
        }
        self.table.lines().zip(self.styles).map(|(line, style)| styled(style, line.trim_end())).collect()
    }
}
