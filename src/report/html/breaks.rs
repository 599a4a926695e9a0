//! The largest breaks and the oldest open items, each with all that the run knows of it.

use indexmap::IndexMap;
use itertools::Itertools;

use super::check::label;
use super::table::Facts;
use super::{capital, money};
use crate::breaks::column;
use crate::model::{CheckSummary, DiffColumn, Outcome, Side, Sides, counted, grouped, shortened};
use crate::report::Dossier;
use crate::report::dossier::{Cell, Row, Selection};

const MOST_BREAKS: usize = 300;
const MOST_OPEN_ITEMS: usize = 100;
/// The fields in a break's own line, and those in its details.
const MOST_IN_BRIEF: usize = 3;
const MOST_FIELDS: usize = 30;
const MOST_CHARS: usize = 200;

pub struct Listing {
    pub title: &'static str,
    /// Which rows these are, and where the others are.
    pub caption: String,
    /// One for each side that the check has.
    pub sources: Vec<String>,
    pub has_ages: bool,
    pub items: Vec<Item>,
}

pub struct Item {
    pub key: String,
    pub outcome: String,
    /// Whether someone has dealt with it, and its reason where the outcome does not tell.
    pub remarks: Vec<String>,
    pub age_days: String,
    pub currency: String,
    pub amount: String,
    pub at_stake: String,
    /// In the order of [`Listing::sources`]. None where the side has no row.
    pub places: Vec<Option<Place>>,
    /// Those that differ come first.
    pub fields: Vec<Field>,
    /// How many of `fields` stand in the item's own line.
    pub brief: usize,
    pub facts: Facts,
}

pub struct Place {
    pub path: String,
    pub file_name: String,
    pub row: String,
}

pub struct Field {
    pub name: String,
    pub differs: bool,
    /// In the order of [`Listing::sources`].
    pub values: Vec<Value>,
}

pub struct Value {
    /// None for a null, and for a value that could not be read.
    pub text: Option<String>,
    /// What the file holds, and the rate if it was converted.
    pub origin: String,
}

impl Listing {
    pub fn all(dossier: &Dossier, name: &str, check: &CheckSummary) -> Vec<Self> {
        let (Some(rows), Some(files)) = (dossier.checks.get(name), dossier.manifest.checks.get(name)) else {
            return Vec::new();
        };
        let sources =
            check.basis.as_ref().map_or(vec!["Values".to_owned()], |basis| basis.sources.iter().cloned().collect());
        let (keys, others): (Vec<_>, Vec<_>) =
            files.columns.iter().partition(|own| own.side.is_none() && own.part == DiffColumn::VALUE);
        let mut fields: IndexMap<&str, Vec<&DiffColumn>> = IndexMap::new();
        for own in others.into_iter().filter(|own| own.part != DiffColumn::DELTA) {
            fields.entry(&own.field).or_default().push(own);
        }
        fields.sort_by_key(|field, _| !files.amounts.iter().any(|amount| amount == field));
        let layout = Layout { check, sides: &Side::BOTH[..sources.len()], keys, fields };

        let listing = |title, selection: &Selection, most, [noun, order, folder]: [&str; 3]| {
            let items = selection.rows.iter().take(most).map(|row| layout.item(selection, row)).collect_vec();
            let mut caption = format!("{order} come first. Select a key for all its values, files and rows.");
            if selection.total > items.len() as u64 {
                let (shown, total) = (grouped(items.len()), counted(selection.total, noun));
                caption = format!(
                    "This page holds {shown} of {total}. report.xlsx has up to {}, and the run’s folder \
                     {folder}/check={name}/ has all. {caption}",
                    grouped(selection.rows.len())
                );
            }
            let has_ages = selection.columns.contains(column::AGE_DAYS);
            Listing { title, caption, sources: sources.clone(), has_ages, items }
        };
        let order = "The largest of each outcome and currency";
        let mut all = vec![listing("Largest breaks", &rows.breaks, MOST_BREAKS, ["break", order, "diffs"])];
        // Unless some are older than this period, the open items are the breaks again.
        let oldest = rows.open_items.rows.first().map(|row| rows.open_items.cell(row, column::FIRST_SEEN));
        if oldest.is_some_and(|period| period.text() != Some(&dossier.summary.period)) {
            let wording = ["open item", "The oldest", "open"];
            all.push(listing("Oldest open items", &rows.open_items, MOST_OPEN_ITEMS, wording));
        }
        all.retain(|listing| !listing.items.is_empty());
        all
    }
}

struct Layout<'a> {
    check: &'a CheckSummary,
    sides: &'a [Side],
    keys: Vec<&'a DiffColumn>,
    /// The amounts first.
    fields: IndexMap<&'a str, Vec<&'a DiffColumn>>,
}

fn spelled(cell: &Cell) -> Option<String> {
    (!cell.is_null()).then(|| shortened(&cell.to_string(), MOST_CHARS))
}

impl Layout<'_> {
    fn item(&self, selection: &Selection, row: &Row) -> Item {
        let cell = |name: &str| selection.cell(row, name);
        let differs = |field: &str| cell(column::DIFFERS).items().iter().any(|name| name == field);
        let fields = self.fields.iter().sorted_by_key(|(name, _)| !differs(name)).take(MOST_FIELDS);
        let fields = fields.map(|(name, columns)| Field {
            name: (*name).to_owned(),
            differs: differs(name),
            values: self.sides.iter().map(|side| value(selection, row, columns, *side)).collect(),
        });
        let fields = fields.collect_vec();

        let mut facts = Facts::default();
        let told = [
            ("Reason", column::REASON),
            ("Possible partners", column::CANDIDATES),
            ("First seen", column::FIRST_SEEN),
            ("Assigned to", column::ASSIGNEE),
            ("Comment", column::COMMENT),
            ("Attributed to", column::ATTRIBUTION),
            ("Break id", column::BREAK_ID),
        ];
        told.into_iter().for_each(|(label, name)| facts.add(label, shortened(&cell(name).to_string(), 5 * MOST_CHARS)));
        if self.fields.len() > MOST_FIELDS {
            facts.add("Not shown", counted((self.fields.len() - MOST_FIELDS) as u64, "further field"));
        }
        let places = Sides::from_fn(|side| {
            let path = cell(&column::of_side(side, column::FILE)).to_string();
            let row = spelled(cell(&column::of_side(side, column::ROW)));
            row.map(|row| Place { file_name: path.rsplit('/').next().unwrap_or_default().to_owned(), path, row })
        });
        let stake = row.at_stake.as_ref();
        let state = cell(column::STATE).text().filter(|state| *state != "open");
        let reason = spelled(cell(column::REASON)).filter(|_| row.outcome >= Outcome::Invalid);
        Item {
            key: self.keys.iter().map(|key| spelled(cell(&key.name)).unwrap_or("(no key)".to_owned())).join(" · "),
            outcome: label(row.outcome, self.check),
            remarks: state.map(|state| capital(&state.replace('_', " "))).into_iter().chain(reason).collect(),
            age_days: cell(column::AGE_DAYS).to_string(),
            currency: stake.and_then(|stake| stake.currency.clone()).unwrap_or_default(),
            amount: stake.map(|stake| stake.amount.to_string()).unwrap_or_default(),
            at_stake: stake.map_or("–".to_owned(), |stake| money(stake.currency.as_deref(), stake.amount)),
            places: [places.left, places.right].into_iter().take(self.sides.len()).collect(),
            brief: fields.iter().filter(|field| field.differs).count().clamp(1, MOST_IN_BRIEF),
            fields,
            facts,
        }
    }
}

/// A field as one side has it. A column of no side serves each.
fn value(selection: &Selection, row: &Row, columns: &[&DiffColumn], side: Side) -> Value {
    let (mut shown, mut currency, mut origin) = (&Cell::Null, None, Vec::new());
    for own in columns.iter().filter(|own| own.side.is_none_or(|own| own == side)) {
        let cell = selection.cell(row, &own.name);
        match own.part.as_str() {
            DiffColumn::CURRENCY => currency = cell.text(),
            part if part == DiffColumn::VALUE || own.side.is_none() => shown = cell,
            "raw" => origin.extend(spelled(cell).map(|raw| format!("in the file: {raw}"))),
            part => origin.extend(spelled(cell).map(|text| format!("{}: {text}", part.replace('_', " ")))),
        }
    }
    let text = match shown {
        Cell::Number(amount) if currency.is_some() => Some(money(currency, amount)),
        other => spelled(other),
    };
    Value { text, origin: origin.join(", ") }
}
