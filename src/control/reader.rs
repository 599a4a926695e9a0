//! Reads the fields that one control needs, from the rows that it speaks of.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use datafusion::arrow::array::Int64Array;
use futures::StreamExt;
use itertools::Itertools;

use super::Delivery;
use crate::error::{Error, Result};
use crate::job::{At, FieldSpec, Input, Source};
use crate::model::{ControlFailure, Currency, Decimal, find_name};
use crate::normalise::{Context, Field, Hint, Kind, Normaliser, Styles, Values};
use crate::source::{Scanned, file_and_row};
use crate::text::DecimalMark;
use crate::values::{Amounts, Sign, Totals};
use crate::workers::{in_parallel, lock, wait};

/// Exact amounts by their currency; a plain number has none.
pub type Sums = BTreeMap<Option<Currency>, Decimal>;

pub struct Reader<'a> {
    delivery: Delivery<'a>,
    /// None if the source has no file with columns.
    normaliser: Option<Normaliser>,
    /// For each wanted field, its place in the normaliser.
    fields: Vec<usize>,
}

/// Rows of one file, in their order there.
pub struct Rows {
    pub file: usize,
    pub fields: Vec<Values>,
    lineage: Int64Array,
}

impl Rows {
    pub fn lines(&self) -> impl Iterator<Item = u64> {
        self.lineage.values().iter().map(|lineage| file_and_row(*lineage).1)
    }
}

/// The rows of each file, and the sum of the reader's first field.
pub struct Tally {
    pub rows: Vec<u64>,
    pub first_lines: BTreeMap<usize, u64>,
    totals: Totals<usize>,
    pub unreadable: Vec<ControlFailure>,
}

impl Tally {
    pub fn sums(&self, files: &[usize]) -> Result<Sums> {
        let mut sums = Totals::default();
        for file in files {
            let mut of_file = self.totals.0.range((*file, None)..(file + 1, None));
            of_file.try_for_each(|((_, currency), sum)| sums.add((), *currency, *sum))?;
        }
        Ok(sums.0.into_iter().map(|(((), currency), sum)| (currency, sum)).collect())
    }
}

/// The field `name` as the files hold it: their figures know nothing of the job's rates and rounding.
pub fn spec_of(delivery: &Delivery, name: &At<String>) -> Result<FieldSpec> {
    let Delivery { source, dataset, .. } = delivery;
    let names = source.fields.iter().map(|spec| spec.name.as_str());
    match find_name(name, names.clone()).one().map(|index| source.fields[index].clone()) {
        // SQL may divide, and then has no value without its `round`.
        Some(spec) if spec.convert.is_none() && matches!(*spec.input, Input::Sql(_)) => Ok(spec),
        Some(spec) => Ok(FieldSpec { convert: None, round: None, ..spec }),
        None if source.other_columns => {
            Ok(FieldSpec { mask: delivery.of([name]).is_masked, ..FieldSpec::of_column(name.clone()) })
        }
        None => {
            let error = Error::job(format!("`{}` has no field `{}`", dataset.name, **name));
            Err(error.at(&name.place).suggest(name, names))
        }
    }
}

impl<'a> Reader<'a> {
    /// Each `wanted` field comes with the kind that it must have, or with [`Kind::Text`] if any will do.
    pub fn new(delivery: Delivery<'a>, wanted: &[(&At<String>, Kind)], filter: Option<At<String>>) -> Result<Self> {
        let Delivery { setting, source, dataset, .. } = delivery;
        let specs: Vec<FieldSpec> = wanted.iter().map(|(name, _)| spec_of(&delivery, name)).try_collect()?;
        if dataset.columns.is_empty() {
            return Ok(Self { delivery, normaliser: None, fields: Vec::new() });
        }
        let hint = |(spec, (_, kind)): (&FieldSpec, &(_, Kind))| {
            (spec.name.value.clone(), Hint { kind: Some(*kind), is_key: false })
        };
        let hints: HashMap<_, _> = specs.iter().zip(wanted).map(hint).collect();
        let dates = specs.iter().flat_map(|spec| &spec.as_of).map(|name| spec_of(&delivery, name));
        let all: Vec<FieldSpec> = specs.iter().cloned().map(Ok).chain(dates).try_collect()?;
        let all: Vec<FieldSpec> = all.into_iter().unique_by(|spec| spec.name.value.clone()).collect();
        let place = |spec: &FieldSpec| all.iter().position(|other| *other.name == *spec.name);
        let fields: Vec<usize> = specs.iter().filter_map(place).collect();

        let source = Source { fields: all, other_columns: false, filter, ..source.clone() };
        let context = Context { job: setting.job, source: &source, period: setting.period, only: None };
        let normaliser =
            Normaliser::surveyed(dataset, &context, &hints, &mut Styles::default(), setting.budget, setting.depth)?;
        for (place, (name, wanted)) in fields.iter().zip(wanted) {
            require(name, normaliser.fields[*place].kind, *wanted)?;
        }
        Ok(Self { delivery, normaliser: Some(normaliser), fields })
    }

    pub fn first_field(&self) -> Option<&Field> {
        Some(&self.normaliser.as_ref()?.fields[*self.fields.first()?])
    }

    /// The decimal mark that the cells of the first field show.
    pub fn mark(&self) -> Option<DecimalMark> {
        self.first_field()?.decimal_mark()
    }

    /// Gives `take` all rows, from several threads. Returns the first value of each own file that cannot be read.
    pub fn read(&self, take: impl Fn(Rows) -> Result<()> + Sync) -> Result<Vec<ControlFailure>> {
        let Some(normaliser) = &self.normaliser else { return Ok(Vec::new()) };
        let (budget, fields) = (self.delivery.setting.budget, &self.fields);
        let problems = Mutex::new(BTreeMap::<usize, (u64, String)>::new());
        let scan = Arc::new(normaliser.scan(budget, None));
        in_parallel(vec![scan; budget.threads], |scan| {
            let mut batches = scan.batches();
            while let Some(scanned) = wait(batches.next()) {
                let (Scanned { batch, file, lineage }, findings) = normaliser.filter(scanned?)?;
                let fields = fields.iter().map(|place| normaliser.fields[*place].evaluate(&batch));
                let fields: Vec<Values> = fields.try_collect()?;
                let all = fields.iter().map(|values| &values.findings).chain([&findings]);
                if let Some((row, problem)) = all.flat_map(|findings| &findings.problems).min() {
                    let found = (file_and_row(lineage.value(*row)).1, problem.clone());
                    let mut problems = lock(&problems);
                    let first = problems.remove(&file).into_iter().fold(found, Ord::min);
                    problems.insert(file, first);
                }
                take(Rows { file, fields, lineage })?;
            }
            Ok(())
        })?;
        let mut problems = lock(&problems);
        let failure = |(file, _)| {
            let (line, problem) = problems.remove(&file)?;
            let reason = format!("{problem}; if the row does not count, leave it out with the control's own `where`");
            Some(ControlFailure::new(reason).at(self.delivery.path(file), line))
        };
        Ok(self.delivery.files().filter_map(failure).collect())
    }

    pub fn tally(&self) -> Result<Tally> {
        let rows = vec![0; self.delivery.dataset.files.len()];
        let all = Mutex::new((rows, BTreeMap::new(), Totals::default()));
        let unreadable = self.read(|rows| {
            let mut sums = Totals::default();
            if let Some(Values { array, currency, .. }) = rows.fields.first() {
                let amounts = Amounts { values: array, currencies: currency.as_ref(), rows: None };
                sums.add_all(rows.file, amounts, Sign::Plus)?;
            }
            let (counts, first_lines, totals) = &mut *lock(&all);
            counts[rows.file] += rows.lineage.len() as u64;
            if let Some(line) = rows.lines().next() {
                first_lines.entry(rows.file).and_modify(|first| *first = line.min(*first)).or_insert(line);
            }
            totals.merge(sums)
        })?;
        let (rows, first_lines, totals) = std::mem::take(&mut *lock(&all));
        Ok(Tally { rows, first_lines, totals, unreadable })
    }
}

fn require(name: &At<String>, kind: Kind, wanted: Kind) -> Result<()> {
    let (noun, cure) = match wanted {
        Kind::Decimal if !kind.is_exact() => ("an amount", "give the field a `currency` or `type: decimal`"),
        Kind::Date if !kind.is_temporal() => ("a date", "give the field `type: date`"),
        Kind::Time { .. } if !matches!(kind, Kind::Time { .. }) => ("a time", "give the field `type: timestamp`"),
        _ => return Ok(()),
    };
    Err(Error::job(format!("this control needs {noun}, but `{}` is {kind}", **name)).at(&name.place).help(cure))
}
