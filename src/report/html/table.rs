//! The two shapes that most of the page is made of: a table, and a list of facts.

use itertools::Itertools;

use crate::model::{Items, grouped};
use crate::report::words;

/// More columns of amounts than this would not fit a printed page.
const MOST_AMOUNT_COLUMNS: usize = 4;

#[derive(Default)]
pub struct Table {
    pub title: String,
    pub head: Vec<Entry>,
    /// Each with its class in the style sheet.
    pub rows: Vec<(&'static str, Vec<Entry>)>,
    pub note: String,
}

#[derive(Clone, Default)]
pub struct Entry {
    pub text: String,
    pub class: &'static str,
    /// The length of a bar, in percent of the cell.
    pub bar: Option<f64>,
}

impl Entry {
    pub fn text(text: impl ToString) -> Self {
        Self { text: text.to_string(), ..Self::default() }
    }

    pub fn quiet(text: impl ToString) -> Self {
        Self { class: "quiet", ..Self::text(text) }
    }

    pub fn code(text: impl ToString) -> Self {
        Self { class: "code", ..Self::text(text) }
    }

    /// Aligned as a number, and shown as it is.
    pub fn figure(text: impl ToString) -> Self {
        Self { class: "number", ..Self::text(text) }
    }

    pub fn number(number: impl ToString) -> Self {
        Self::figure(grouped(number))
    }

    pub fn bar(count: u64, most: u64) -> Self {
        Self { class: "bar", bar: Some(length(count, most)), ..Self::default() }
    }
}

/// In percent of `most`. Anything above zero stays visible.
pub fn length(count: u64, most: u64) -> f64 {
    if count == 0 { 0.0 } else { (1000.0 * count as f64 / most as f64).round().max(10.0) / 10.0 }
}

/// Never rounded to all or to nothing.
pub fn share(count: u64, total: u64) -> String {
    match (10_000.0 * count as f64 / total.max(1) as f64).round() as u64 {
        0 if count > 0 => "< 0.01%".to_owned(),
        10_000 if count < total => "> 99.99%".to_owned(),
        points => format!("{}.{:02}%", points / 100, points % 100),
    }
}

impl Table {
    pub fn new(title: impl ToString, head: impl IntoIterator<Item = Entry>) -> Self {
        Self { title: title.to_string(), head: head.into_iter().collect(), ..Self::default() }
    }

    pub fn row(&mut self, class: &'static str, entries: impl IntoIterator<Item = Entry>) {
        self.rows.push((class, entries.into_iter().collect()));
    }

    /// Counts with their amounts, in as many tables as the currencies need. A line has a class and a label.
    pub fn of_items(title: &str, lines: &[(&'static str, String, &Items)]) -> Vec<Self> {
        let amounts = lines.iter().flat_map(|(_, _, items)| &items.amounts);
        let columns = amounts.map(|amount| (&amount.field, &amount.currency)).sorted().dedup().collect_vec();
        let chunks = columns.chunks(MOST_AMOUNT_COLUMNS).pad_using(1, |_| &[]);
        let table = |(index, columns): (usize, &[(&String, &Option<String>)])| {
            let headings = columns.iter().map(|(field, currency)| words::amount(field, currency.as_deref()));
            let head = [Entry::text(""), Entry::figure("Items")].into_iter().chain(headings.map(Entry::figure));
            let mut table = Table::new(if index == 0 { title.to_owned() } else { format!("{title}, continued") }, head);
            for (class, label, items) in lines {
                let amounts = columns.iter().map(|column| {
                    let own = items.amounts.iter().find(|amount| (&amount.field, &amount.currency) == *column);
                    own.map_or(Entry::figure("–"), |own| Entry::number(own.amount))
                });
                table.row(class, [Entry::text(label), Entry::number(items.count)].into_iter().chain(amounts));
            }
            table
        };
        chunks.enumerate().map(table).collect()
    }
}

#[derive(Default)]
pub struct Facts(pub Vec<(&'static str, String)>);

impl Facts {
    /// An empty value is left out.
    pub fn add(&mut self, label: &'static str, value: impl ToString) {
        self.0.extend(Some((label, value.to_string())).filter(|(_, value)| !value.is_empty()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_all_or_nothing_only_if_it_is() {
        let shares = [0, 1, 9_999_999, 10_000_000].map(|count| share(count, 10_000_000));
        assert_eq!(shares, ["0.00%", "< 0.01%", "> 99.99%", "100.00%"]);
    }
}
