//! Reads stated figures as exact numbers, by the conventions of their source and their field.

use itertools::Itertools;

use super::Delivery;
use super::reader::{Reader, Sums, Tally, spec_of};
use super::stated::{self, Cell};
use crate::error::{Error, Result};
use crate::job::{At, FieldSpec, Figure, Finder, Given, MASKED, Unit};
use crate::model::{ControlFailure, Currency, Decimal, shortened};
use crate::normalise::Kind;
use crate::text::{DecimalMark, readings_of, sign_fits};
use crate::workers::wait;

#[derive(Clone)]
pub struct Stated {
    pub file: String,
    pub line: u64,
    pub value: Decimal,
    pub currency: Option<Currency>,
}

/// At least one figure, or why there is none to go by.
pub type Found = Result<Vec<Stated>, ControlFailure>;

pub struct FigurePlan<'a> {
    delivery: Delivery<'a>,
    figure: &'a Figure,
    /// None for a count of rows.
    field: Option<FieldSpec>,
    mark: Option<DecimalMark>,
    /// Reads the rows of the table that state the figure.
    rows: Option<Reader<'a>>,
}

/// `filter`, less the rows that state one of the `figures`.
pub fn other_rows(filter: Option<&At<String>>, figures: &[Figure]) -> Option<At<String>> {
    let stating = figures.iter().filter_map(|figure| match &figure.finder {
        Finder::Row(sql) => Some(sql.with(format!("({}\n) IS NOT TRUE", **sql))),
        _ => None,
    });
    filter.cloned().into_iter().chain(stating).reduce(|a, b| a.with(format!("({}\n) AND ({}\n)", *a, *b)))
}

impl<'a> FigurePlan<'a> {
    /// `mark` is the one that the field's cells show.
    pub fn new(
        delivery: Delivery<'a>,
        figure: &'a Figure,
        field: Option<&At<String>>,
        mark: Option<DecimalMark>,
    ) -> Result<Self> {
        let rows = match (&figure.finder, field) {
            (Finder::Row(sql), Some(name)) => Some(Reader::new(delivery, &[(name, Kind::Decimal)], Some(sql.clone()))?),
            _ => None,
        };
        let spec = field.map(|name| spec_of(&delivery, name)).transpose()?;
        if let Some((name, spec)) = field.zip(spec.as_ref())
            && spec.currency.is_none()
            && (figure.currency.is_some() || matches!(figure.unit, Some(Unit::Minor)))
        {
            let error = Error::job(format!("the stated figure has a currency, but `{}` is not money", **name));
            return Err(error.at(&name.place).help("give the field a `currency`"));
        }
        let mark = mark.or(spec.as_ref().and_then(|spec| spec.decimal)).or(delivery.source.decimal);
        Ok(Self { delivery, figure, field: spec, mark, rows })
    }

    /// Those of `sums` that the figure speaks of.
    pub fn covered(&self, mut sums: Sums) -> Sums {
        sums.retain(|currency, _| self.figure.currency.is_none() || self.figure.currency == *currency);
        sums
    }

    /// What each of the period's files states. `movements` shows their currencies.
    pub fn in_files(&self, movements: Option<&Tally>) -> Result<Vec<(usize, Found)>> {
        let rows = self.rows.as_ref().map(Reader::tally).transpose()?;
        let sums = |files: &[usize]| movements.map_or(Ok(Sums::new()), |tally| tally.sums(files));
        let of_all = sums(&self.delivery.files().map(|(index, _)| index).collect_vec())?;
        let find = |(index, file): (usize, &crate::source::File)| {
            let found = match &rows {
                Some(rows) => self.in_rows(index, rows)?,
                None => {
                    // A statement without rows is in the currency of the others, if they have just one.
                    let sums = sums(&[index])?;
                    let sums = if sums.is_empty() && of_all.len() == 1 { &of_all } else { &sums };
                    self.in_lines(&self.delivery.path(index), &wait(file.table.margins())?, sums)?
                }
            };
            Ok((index, found))
        };
        self.delivery.files().map(find).collect()
    }

    fn in_rows(&self, file: usize, rows: &Tally) -> Result<Found> {
        let path = self.delivery.path(file);
        if let Some(failure) = rows.unreadable.iter().find(|failure| failure.file.as_ref() == Some(&path)) {
            return Ok(Err(failure.clone()));
        }
        let line = rows.first_lines.get(&file).copied().unwrap_or_default();
        let stated = |(currency, value)| Stated { file: path.clone(), line, value, currency };
        Ok(self.some(&path, self.covered(rows.sums(&[file])?).into_iter().map(stated).collect()))
    }

    pub fn in_lines(&self, file: &str, lines: &[(u64, String)], sums: &Sums) -> Result<Found> {
        let mut all = Vec::new();
        for cell in stated::find(&self.figure.finder, lines, &self.delivery.source.text) {
            let read = self.read(&cell, sums).map_err(|error| error.within(format!("{file}, line {}", cell.line)))?;
            match read {
                Ok((value, currency)) => all.push(Stated { file: file.to_owned(), line: cell.line, value, currency }),
                Err(complaint) => {
                    let reason = format!("the stated `{}` {complaint}", self.quoted(&cell));
                    return Ok(Err(ControlFailure::new(reason).at(file, cell.line)));
                }
            }
        }
        Ok(self.some(file, all))
    }

    fn quoted(&self, cell: &Cell) -> String {
        shortened(if self.delivery.is_masked { MASKED } else { &cell.text }, 60)
    }

    fn some(&self, file: &str, all: Vec<Stated>) -> Found {
        if all.is_empty() { Err(ControlFailure::new(stated::missing(&self.figure.finder)).of(file)) } else { Ok(all) }
    }

    /// The figure, or a complaint about it. An error asks the job to settle its decimal mark.
    fn read(&self, cell: &Cell, sums: &Sums) -> Result<Result<(Decimal, Option<Currency>), &'static str>> {
        let mut readings = readings_of(&cell.text);
        readings.retain(|(_, number)| self.field.is_some() || number.value.trimmed(0).scale == 0);
        if !readings.iter().map(|(_, number)| number.value).all_equal() {
            let mark = self.mark.ok_or_else(|| {
                Error::job(format!(
                    "cannot tell whether `{}` has a decimal mark or a thousands mark",
                    self.quoted(cell)
                ))
                .at(&self.delivery.source.name.place)
                .help("say which is the decimal mark with `decimal: \".\"` or `decimal: \",\"`")
            })?;
            readings.retain(|(read_with, _)| *read_with == mark);
        }
        Ok(match (readings.first(), &self.field) {
            (None, None) => Err("is not a whole number"),
            (None, Some(_)) => Err("is not a number"),
            (Some((_, number)), None) => Ok((number.value.trimmed(0), None)),
            (Some((_, number)), Some(field)) => self
                .currency(field, number.sign.or(cell.sign.as_deref()), sums)
                .and_then(|currency| Ok((self.scaled(field, number.value, currency)?, currency))),
        })
    }

    fn currency(&self, field: &FieldSpec, sign: Option<&str>, sums: &Sums) -> Result<Option<Currency>, &'static str> {
        let known = &self.delivery.setting.job.currencies;
        let candidates: Vec<Currency> = match (self.figure.currency, field.currency.as_deref()) {
            (_, None) => return Ok(None),
            (Some(currency), _) | (None, Some(&Given::Fixed(currency))) => vec![currency],
            (None, Some(Given::Lookup(_))) => match sign.and_then(|sign| known.find(sign)) {
                Some(currency) => vec![currency],
                None if sums.is_empty() => return Ok(None),
                None => sums.keys().flatten().copied().collect(),
            },
        };
        let fits = |currency: &Currency| sign.is_none_or(|sign| sign_fits(sign, known.code(*currency)));
        match candidates.into_iter().filter(fits).at_most_one() {
            Ok(Some(currency)) => Ok(Some(currency)),
            Ok(None) => Err("is in another currency than the rows"),
            Err(_) => Err("may be in any of the rows' currencies; give the figure a `currency`"),
        }
    }

    /// A file states its figures as it writes its rows, unless the job says otherwise.
    fn scaled(&self, field: &FieldSpec, value: Decimal, currency: Option<Currency>) -> Result<Decimal, &'static str> {
        let places = currency.and_then(|currency| self.delivery.setting.job.currencies.places(currency));
        let factor = match self.figure.unit.as_ref().or(field.unit.as_deref()) {
            Some(Unit::Minor) => Decimal::new(Decimal::ONE.digits, places.unwrap_or(0)),
            Some(Unit::Factor(Given::Fixed(factor))) => *factor,
            Some(Unit::Factor(Given::Lookup(_))) | None => Decimal::ONE,
        };
        value.checked_mul(factor).ok_or("has too many digits")
    }
}
