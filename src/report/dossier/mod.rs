//! Everything that a report shows, read from a run's own files, so that a report made later is the same.

mod cell;

use datafusion::arrow::array::RecordBatch;
use indexmap::IndexMap;
use itertools::Itertools;
use jiff::tz::TimeZone;

use crate::breaks::rank::{Candidate, Listing, OUTRANKED_BY, Ranking, Shortlist};
use crate::breaks::{Folder, StoredRun};
use crate::error::Result;
use crate::model::{Amount, CheckFiles, Currencies, DiffColumn, Manifest, Outcome, Side, Summary, parse_zone};
use crate::source::ParquetTable;
use crate::table::Table;
use crate::workers::in_turns;
pub use cell::Cell;

/// A run makes its reports before it commits. So they show neither `summary.manifest_sha256` nor
/// `summary.duration_ms`, and `manifest.outputs` may lack the reports themselves.
#[derive(Clone, Debug)]
pub struct Dossier {
    pub summary: Summary,
    pub manifest: Manifest,
    /// One for each of `summary.checks`.
    pub checks: IndexMap<String, CheckRows>,
}

#[derive(Clone, Debug, Default)]
pub struct CheckRows {
    /// The largest of each outcome and currency, then the second largest of each, and so on.
    pub breaks: Selection,
    /// The oldest first, and those of one age in the order of `breaks`.
    pub open_items: Selection,
}

/// The first rows in an order that does not depend on how the files were split. Any shorter start of it is as fair.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// How many rows there are in the run.
    pub total: u64,
    /// The names of the files' columns; empty if there are no rows. [`CheckFiles`] says which belong to fields.
    pub columns: indexmap::IndexSet<String>,
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub outcome: Outcome,
    /// The largest difference in any of the row's amounts, without its sign. None if it has no amount.
    pub at_stake: Option<Amount>,
    /// One for each of [`Selection::columns`].
    pub cells: Vec<Cell>,
}

impl Selection {
    /// Null if there is no such column.
    pub fn cell<'a>(&self, row: &'a Row, column: &str) -> &'a Cell {
        self.columns.get_index_of(column).map_or(&Cell::Null, |index| &row.cells[index])
    }
}

impl Dossier {
    pub fn of(run: &StoredRun, threads: usize) -> Result<Self> {
        let (currencies, zone) = conventions(&run.manifest);
        let mut checks = IndexMap::new();
        for name in run.summary.checks.keys() {
            let Some(files) = run.manifest.checks.get(name) else {
                checks.insert(name.clone(), CheckRows::default());
                continue;
            };
            let reader = Reader { run, check: name, files, currencies: &currencies, zone: &zone, threads };
            let (breaks, open_items) = (reader.select(Listing::Breaks)?, reader.select(Listing::OpenItems)?);
            checks.insert(name.clone(), CheckRows { breaks, open_items });
        }
        Ok(Self { summary: run.summary.clone(), manifest: run.manifest.clone(), checks })
    }
}

fn conventions(manifest: &Manifest) -> (Currencies, TimeZone) {
    let zone = manifest.timezone.as_deref().and_then(parse_zone).unwrap_or(TimeZone::UTC);
    (Currencies::new(manifest.currencies.clone()), zone)
}

/// Hands every break of a check to `take`, with the names of its columns, in the order of the files.
pub fn for_each_break(
    run: &StoredRun,
    check: &str,
    mut take: impl FnMut(&indexmap::IndexSet<String>, Outcome, &[Cell]) -> Result<()>,
) -> Result<()> {
    let Some(files) = run.manifest.checks.get(check) else { return Ok(()) };
    let (currencies, zone) = conventions(&run.manifest);
    let reader = Reader { run, check, files, currencies: &currencies, zone: &zone, threads: 1 };
    Outcome::breaks().try_for_each(|outcome| {
        run.for_each_batch(check, Folder::Diffs(outcome), |batch| {
            let columns = batch.schema().fields().iter().map(|field| field.name().clone()).collect();
            let placed = reader.placed(&columns);
            (0..batch.num_rows()).try_for_each(|row| take(&columns, outcome, &reader.cells(&batch, row, &placed)?))
        })
    })
}

struct Reader<'a> {
    run: &'a StoredRun,
    check: &'a str,
    files: &'a CheckFiles,
    currencies: &'a Currencies,
    zone: &'a TimeZone,
    threads: usize,
}

/// A column of a field, with those of its currency, as places in a batch.
struct Placed<'a> {
    index: usize,
    part: &'a str,
    is_amount: bool,
    currencies: [Option<usize>; 2],
}

impl Reader<'_> {
    /// Ranks the rows by a few columns, then reads the other columns of the parts that hold the chosen ones.
    fn select(&self, listing: Listing) -> Result<Selection> {
        let parts_of = |folder| self.run.parts(self.check, folder).map_ok(move |part| (folder, part));
        let parts: Vec<(Folder, ParquetTable)> = listing.folders().into_iter().flat_map(parts_of).try_collect()?;
        let Some((_, first)) = parts.first() else { return Ok(Selection::default()) };
        let columns = first.schema().fields().iter().map(|field| field.name().clone()).collect();
        let (total, chosen) = (parts.iter().map(|(_, part)| part.row_count()).sum(), self.choose(&parts, listing)?);

        let by_part = chosen.iter().enumerate().into_group_map_by(|(_, candidate)| candidate.part);
        let fetch = |rows: &mut Vec<_>, (part, wanted): (usize, _)| {
            rows.extend(self.fetch(&parts[part].1, wanted, &columns)?);
            Ok(())
        };
        let fetched = in_turns(by_part.into_iter().collect(), self.threads, Vec::new, fetch)?;
        let rows = fetched.into_iter().flatten().sorted_by_key(|(place, _)| *place).map(|(_, row)| row).collect();
        Ok(Selection { total, columns, rows })
    }

    fn choose(&self, parts: &[(Folder, ParquetTable)], listing: Listing) -> Result<Vec<Candidate>> {
        let ranking = Ranking { files: self.files, currencies: self.currencies };
        let scan = |list: &mut Shortlist, part: usize| {
            let mut start = 0;
            parts[part].1.batches(|name| ranking.reads(name)).try_for_each(|batch| {
                let batch = batch?;
                list.offer(ranking, &batch, parts[part].0, (part, start))
                    .map_err(|it| it.within(&self.run.location))?;
                start += batch.num_rows();
                Ok(())
            })
        };
        let outranked_by = |part: &ParquetTable| part.stated(OUTRANKED_BY)?.parse().ok();
        let leading = parts.iter().positions(|(_, part)| outranked_by(part) < Some(listing.most())).collect();
        Ok(Shortlist::first_of(listing, in_turns(leading, self.threads, || Shortlist::new(listing), scan)?))
    }

    /// Each of `wanted` keeps its place in the selection.
    fn fetch(
        &self,
        part: &ParquetTable,
        mut wanted: Vec<(usize, &Candidate)>,
        columns: &indexmap::IndexSet<String>,
    ) -> Result<Vec<(usize, Row)>> {
        wanted.sort_by_key(|(_, candidate)| candidate.row);
        let batches = part.rows(&wanted.iter().map(|(_, candidate)| candidate.row).collect_vec())?;
        let placed = self.placed(columns);
        let found = batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch, row)));
        let rows = found.zip(wanted).map(|((batch, row), (place, candidate))| {
            Ok((place, self.row(candidate, self.cells(batch, row, &placed)?, columns)))
        });
        rows.collect()
    }

    fn placed(&self, columns: &indexmap::IndexSet<String>) -> Vec<Placed<'_>> {
        let index_of =
            |field: &str, side| columns.get_index_of(&self.files.find(field, side, DiffColumn::CURRENCY)?.name);
        let placed = self.files.columns.iter().filter_map(|own| {
            let sides = own.side.map_or(Side::BOTH, |side| [side; 2]);
            let (index, is_amount) = (columns.get_index_of(&own.name)?, self.files.amounts.contains(&own.field));
            Some(Placed { index, part: &own.part, is_amount, currencies: sides.map(|side| index_of(&own.field, side)) })
        });
        placed.collect()
    }

    /// Amounts get the places of their currencies.
    fn cells(&self, batch: &RecordBatch, row: usize, placed: &[Placed]) -> Result<Vec<Cell>> {
        let mut cells: Vec<Cell> = batch.columns().iter().map(|array| Cell::of(array, row, self.zone)).try_collect()?;
        for &Placed { index, part, is_amount, currencies } in placed {
            let Cell::Number(number) = cells[index] else { continue };
            let mut codes = currencies.into_iter().filter_map(|index| cells[index?].text());
            let currency = codes.next().and_then(|code| self.currencies.find(code));
            cells[index] = Cell::Number(match part {
                DiffColumn::VALUE | DiffColumn::DELTA if currency.is_some() || is_amount => {
                    self.currencies.shown(number, currency)
                }
                DiffColumn::DELTA => number.trimmed(0),
                _ => number,
            });
        }
        Ok(cells)
    }

    fn row(&self, candidate: &Candidate, cells: Vec<Cell>, columns: &indexmap::IndexSet<String>) -> Row {
        let index_of = |field: &str, side, part| columns.get_index_of(&self.files.find(field, side, part)?.name);
        let at_stake = candidate.stake.and_then(|stake| {
            let Cell::Number(amount) = cells[index_of(&self.files.amounts[stake.field], stake.side, stake.part)?]
            else {
                return None;
            };
            let currency = candidate.group.currency.map(|currency| self.currencies.code(currency).to_owned());
            Some(Amount { currency, amount: amount.abs() })
        });
        Row { outcome: candidate.group.outcome, at_stake, cells }
    }
}
