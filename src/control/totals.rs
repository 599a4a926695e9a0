//! Row counts and totals that a file, a side file or a manifest states.

use itertools::Itertools;

use super::Delivery;
use super::figure::{FigurePlan, Found, Stated, other_rows};
use super::reader::{Reader, Sums};
use super::side_files::{SideFiles, lines_of};
use crate::error::Result;
use crate::job::{PathTemplate, Total};
use crate::model::{ControlFailure, Decimal};
use crate::normalise::Kind;
use crate::values::Totals;

pub fn against_manifest(delivery: &Delivery, rows: &[u64]) -> Vec<ControlFailure> {
    let differs = |(index, file): (usize, &crate::source::File)| {
        let stated = file.listed.object.stated_rows.filter(|stated| *stated != rows[index])?;
        let failure = ControlFailure::new("the file has another number of rows than its manifest states");
        Some(failure.of(delivery.path(index)).figures(stated, rows[index]))
    };
    delivery.files().filter_map(differs).collect()
}

pub struct TotalPlan<'a> {
    delivery: Delivery<'a>,
    total: &'a Total,
    side_files: &'a SideFiles,
    figure: FigurePlan<'a>,
    /// None for a count of all rows, which the checks have taken.
    reader: Option<Reader<'a>>,
}

impl<'a> TotalPlan<'a> {
    pub fn new(delivery: Delivery<'a>, total: &'a Total, side_files: &'a SideFiles) -> Result<Self> {
        let filter = other_rows(total.filter.as_ref(), std::slice::from_ref(&total.figure));
        let wanted: Vec<_> = total.field.iter().map(|name| (name, Kind::Decimal)).collect();
        let reads = total.field.is_some() || filter.is_some();
        let reader = reads.then(|| Reader::new(delivery, &wanted, filter)).transpose()?;
        let mark = reader.as_ref().and_then(Reader::mark);
        let figure = FigurePlan::new(delivery, &total.figure, total.field.as_ref(), mark)?;
        Ok(Self { delivery, total, side_files, figure, reader })
    }

    pub fn name(&self) -> String {
        self.total.field.as_ref().map_or("rows".to_owned(), |field| format!("totals.{}", **field))
    }

    pub fn run(&self, all_rows: impl Fn() -> Result<Vec<u64>>) -> Result<Vec<ControlFailure>> {
        let tally = self.reader.as_ref().map(Reader::tally).transpose()?;
        let rows = tally.as_ref().map_or_else(all_rows, |tally| Ok(tally.rows.clone()))?;
        let sums = |files: &[usize]| match tally.as_ref().filter(|_| self.total.field.is_some()) {
            Some(tally) => tally.sums(files).map(|sums| self.figure.covered(sums)),
            None => Ok(Sums::from([(None, files.iter().map(|file| i128::from(rows[*file])).sum::<i128>().into())])),
        };
        let mut failures = tally.iter().flat_map(|tally| tally.unreadable.clone()).collect_vec();
        match &self.total.file {
            Some(path) => {
                let sums = sums(&self.delivery.files().map(|(index, _)| index).collect_vec())?;
                failures.extend(self.compare(self.in_side_files(path, &sums)?, &sums));
            }
            None => {
                for (file, found) in self.figure.in_files(tally.as_ref())? {
                    failures.extend(self.compare(found, &sums(&[file])?));
                }
            }
        }
        Ok(failures)
    }

    /// Several side files, such as one for each day of a month, add up.
    fn in_side_files(&self, path: &PathTemplate, sums: &Sums) -> Result<Found> {
        let (period, mut all) = (self.delivery.setting.period, Vec::new());
        let files = self.side_files.at(path, period);
        for file in &files {
            let lines = lines_of(file, &self.delivery.source.text)?;
            match self.figure.in_lines(&file.location.to_string(), &lines, sums)? {
                Ok(stated) => all.extend(stated),
                Err(failure) => return Ok(Err(failure)),
            }
        }
        let Some(first) = all.first() else {
            let path = path.expand(period).into_iter().next().unwrap_or_default();
            return Ok(Err(ControlFailure::new("the side file does not exist").of(path)));
        };
        let mut totals = Totals::default();
        all.iter().try_for_each(|stated| totals.add((), stated.currency, stated.value))?;
        let file =
            if files.len() > 1 { format!("{} and {} more", first.file, files.len() - 1) } else { first.file.clone() };
        let total = |(((), currency), value)| Stated { file: file.clone(), line: first.line, value, currency };
        Ok(Ok(totals.0.into_iter().map(total).collect()))
    }

    fn compare(&self, found: Found, sums: &Sums) -> Vec<ControlFailure> {
        let all = match found {
            Ok(all) => all,
            Err(failure) => return vec![failure],
        };
        let reason = match &self.total.field {
            Some(field) => format!("`{}` does not add up to the stated total", **field),
            None => "the number of rows is not the stated one".to_owned(),
        };
        let wrong = all.iter().filter_map(|Stated { file, line, value, currency }| {
            let found = sums.get(currency).copied().unwrap_or(Decimal::ZERO);
            let shown = |amount| self.delivery.shown(amount, *currency);
            (found != *value).then(|| ControlFailure::new(&reason).at(file, *line).figures(shown(*value), shown(found)))
        });
        let unstated = sums.iter().filter(|(currency, _)| all.iter().all(|stated| stated.currency != **currency));
        let unstated = unstated.zip(all.iter().take(1).cycle()).map(|((currency, sum), Stated { file, .. })| {
            let sum = self.delivery.shown(*sum, *currency);
            ControlFailure::new(format!("no total is stated for the rows that add up to {sum}")).of(file)
        });
        wrong.chain(unstated).collect()
    }
}
