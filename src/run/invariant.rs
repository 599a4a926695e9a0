//! Proves, before the commit, that no difference of any period is unaccounted for.
//!
//! One side of the proof is the bridge, whose totals are taken as rows are read. The other is read back from the Parquet
//! files that the run has written. Neither goes through the code that keeps the open items.

use std::collections::BTreeMap;

use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use itertools::Itertools;

use crate::breaks::{Folder, StoredRun, column};
use crate::check::UnitemizedAmounts;
use crate::error::{Error, Result};
use crate::events::State;
use crate::job::{Assertion, Check, Job};
use crate::model::{
    CheckFiles, Cumulative, CumulativeLine, Decimal, DiffColumn, FieldAmount, Outcome, RollForward, Side,
};
use crate::source::ParquetTable;
use crate::values::{as_decimal, decimal_at};
use crate::workers::in_turns;

/// Left minus right, by field and currency.
type Sums = BTreeMap<(String, Option<String>), Decimal>;

/// The proof for one check whose sources are not snapshots.
pub struct InvariantProof<'a> {
    pub job: &'a Job,
    pub check: &'a Check,
    /// The run that is about to be committed.
    pub run: &'a StoredRun,
    pub previous: Option<&'a StoredRun>,
    pub unitemized: &'a UnitemizedAmounts,
    pub threads: usize,
}

impl InvariantProof<'_> {
    /// Returns the cumulative figures of a `match`, or an internal error if the invariant does not hold.
    pub fn prove(&self) -> Result<Option<Cumulative>> {
        let Some(roll) = &self.run.summary.checks[&*self.check.name].open_items else { return Ok(None) };
        self.prove_counts(roll)?;
        if !matches!(&self.check.assertion, Assertion::Match(matching) if !matching.append_only) {
            return Ok(None);
        }
        let cumulative = self.accumulate(roll)?;
        for line in &cumulative.lines {
            let sum_amounts =
                |amounts: &[Decimal]| amounts.iter().try_fold(Decimal::ZERO, |sum, it| add_exactly(sum, *it));
            let total = sum_amounts(&[line.brought_forward, line.difference])?;
            let accounted =
                sum_amounts(&[line.closing, line.written_off, line.allowed, line.tolerated, line.across_cutoff])?;
            if total != accounted {
                let (field, currency) = (&line.field, line.currency.as_deref().unwrap_or("no currency"));
                return Err(self.describe_violation(format!(
                    "a total of {total} in `{field}` ({currency}), but {accounted} accounted for"
                )));
            }
        }
        Ok(Some(cumulative))
    }

    fn describe_violation(&self, figures: String) -> Error {
        Error::internal(format!("the differences of `{}` over all periods have {figures}", *self.check.name))
    }

    fn get_previous_closing(&self) -> Option<&crate::model::Items> {
        Some(&self.previous?.summary.checks.get(&*self.check.name)?.open_items.as_ref()?.closing)
    }

    /// Every previous item and every break of this period must be in exactly one directory, or written off.
    fn prove_counts(&self, roll: &RollForward) -> Result<()> {
        let summary = &self.run.summary.checks[&*self.check.name];
        let in_flight = summary.outcomes.get(&Outcome::Timing).copied().filter(|_| self.check.has_grace()).unwrap_or(0);
        let expected = self.get_previous_closing().map_or(0, |items| items.count) + summary.breaks + in_flight;
        let parts =
            [Folder::Open, Folder::Cleared, Folder::Allowed].map(|folder| self.run.parts(&self.check.name, folder));
        let stored: u64 = parts.into_iter().flatten().map_ok(|part| part.row_count()).sum::<Result<_>>()?;
        let found = stored + roll.written_off.count;
        if found == expected {
            Ok(())
        } else {
            Err(self.describe_violation(format!("{expected} items, but {found} accounted for")))
        }
    }

    fn accumulate(&self, roll: &RollForward) -> Result<Cumulative> {
        let name = &*self.check.name;
        let (summary, files) = (&self.run.summary.checks[name], &self.run.manifest.checks[name]);
        let previous_files = self.previous.and_then(|run| run.manifest.checks.get(name)).unwrap_or(files);
        let previous = self.previous.and_then(|run| run.summary.checks.get(name)?.cumulative.as_ref());
        let earlier_lines = previous.into_iter().flat_map(|cumulative| &cumulative.lines);
        let mut lines: BTreeMap<_, _> = earlier_lines
            .map(|line| {
                ((line.field.clone(), line.currency.clone()), CumulativeLine { closing: Decimal::ZERO, ..line.clone() })
            })
            .collect();
        let mut add_to = |select: fn(&mut CumulativeLine) -> &mut Decimal, sums: Sums| {
            sums.into_iter().try_for_each(|(key, amount)| {
                let total = select(lines.entry(key).or_default());
                add_exactly(*total, amount).map(|sum| *total = sum)
            })
        };

        // The previous items' amounts that no cumulative figure has yet: all of them, or those of a new field.
        let unaccounted =
            self.get_previous_closing().filter(|_| previous.is_none()).into_iter().flat_map(|items| &items.amounts);
        let of_new_fields =
            roll.opening.amounts.iter().filter(|amount| !previous_files.amounts.contains(&amount.field));
        add_to(|line| &mut line.brought_forward, sum_field_amounts(unaccounted.chain(of_new_fields))?)?;
        let differences =
            summary.bridge.iter().map(|line| ((line.field.clone(), line.currency.clone()), line.difference));
        add_to(|line| &mut line.difference, differences.collect())?;
        add_to(|line| &mut line.tolerated, sum_field_amounts(&self.unitemized.tolerated)?)?;
        add_to(|line| &mut line.across_cutoff, sum_field_amounts(&self.unitemized.across_cutoff)?)?;
        add_to(|line| &mut line.closing, self.sum_stored_rows(Folder::Open, files)?)?;
        add_to(|line| &mut line.allowed, self.sum_stored_rows(Folder::Allowed, previous_files)?)?;
        add_to(|line| &mut line.written_off, self.sum_stored_rows(Folder::WrittenOff, previous_files)?)?;
        for outcome in summary.reviewed.written_off.keys() {
            add_to(|line| &mut line.written_off, self.sum_stored_rows(Folder::Diffs(*outcome), files)?)?;
        }

        let unmasked = lines.into_iter().filter(|((field, _), _)| !self.job.masks.hides(field));
        let lines =
            unmasked.map(|((field, currency), line)| self.format_line(CumulativeLine { field, currency, ..line }));
        let since = previous.map_or(&self.run.summary.period, |cumulative| &cumulative.since).clone();
        Ok(Cumulative { since, lines: lines.collect() })
    }

    /// Gives each amount at least the decimal places of its currency.
    fn format_line(&self, mut line: CumulativeLine) -> CumulativeLine {
        let currency = line.currency.as_deref().and_then(|code| self.job.currencies.find(code));
        let CumulativeLine {
            brought_forward, difference, closing, written_off, allowed, tolerated, across_cutoff, ..
        } = &mut line;
        for amount in [brought_forward, difference, closing, written_off, allowed, tolerated, across_cutoff] {
            *amount = self.job.currencies.shown(*amount, currency);
        }
        line
    }

    /// The amounts in one directory of the run, whose columns `files` describes. Of a diff, only the written-off rows.
    fn sum_stored_rows(&self, folder: Folder, files: &CheckFiles) -> Result<Sums> {
        let is_needed = |name: &str| match files.columns.iter().find(|column| column.name == name) {
            Some(it) => {
                files.amounts.contains(&it.field) && [DiffColumn::VALUE, DiffColumn::CURRENCY].contains(&&*it.part)
            }
            None => name == column::STATE || Side::BOTH.iter().any(|side| column::of_side(*side, column::ROW) == name),
        };
        let sum_part = |sums: &mut Sums, part: ParquetTable| {
            part.batches(is_needed).try_for_each(|batch| {
                let mut batch = batch?;
                if let Folder::Diffs(_) = folder {
                    batch = filter_record_batch(
                        &batch,
                        &column::find_equal(&batch, column::STATE, State::WrittenOff.name())?.into(),
                    )?;
                }
                self.add_rows(sums, &batch, files)
            })
        };
        let parts = self.run.parts(&self.check.name, folder).filter(|_| !files.amounts.is_empty()).try_collect()?;
        let mut total = Sums::new();
        for (key, amount) in in_turns(parts, self.threads, Sums::new, sum_part)?.into_iter().flatten() {
            add_sum(&mut total, key, amount)?;
        }
        Ok(total)
    }

    fn add_rows(&self, sums: &mut Sums, batch: &RecordBatch, files: &CheckFiles) -> Result<()> {
        for (field, side) in files.amounts.iter().cartesian_product(Side::BOTH) {
            let get_column = |part| batch.column_by_name(&files.find(field, side, part)?.name);
            let row_numbers = batch.column_by_name(&column::of_side(side, column::ROW));
            let Some((values, row_numbers)) = get_column(DiffColumn::VALUE).zip(row_numbers) else { continue };
            let (values, codes) = (as_decimal(values)?, get_column(DiffColumn::CURRENCY).map(AsArray::as_string_view));
            let mut by_currency = BTreeMap::<Option<&str>, Decimal>::new();
            for row in (0..batch.num_rows()).filter(|row| row_numbers.is_valid(*row)) {
                if let Some(amount) = decimal_at(&values, row) {
                    let sum = by_currency.entry(codes.map(|codes| codes.value(row))).or_default();
                    *sum = add_exactly(*sum, amount)?;
                }
            }
            for (currency, sum) in by_currency {
                let signed = if side == Side::Left { sum } else { sum.negated() };
                add_sum(sums, (field.clone(), currency.map(str::to_owned)), signed)?;
            }
        }
        Ok(())
    }
}

fn add_exactly(a: Decimal, b: Decimal) -> Result<Decimal> {
    a.checked_add(b)
        .ok_or_else(|| Error::job("a cumulative total needs more than 76 digits").help("give the field a `round`"))
}

fn add_sum(sums: &mut Sums, key: (String, Option<String>), amount: Decimal) -> Result<()> {
    let sum = sums.entry(key).or_default();
    add_exactly(*sum, amount).map(|total| *sum = total)
}

fn sum_field_amounts<'a>(amounts: impl IntoIterator<Item = &'a FieldAmount>) -> Result<Sums> {
    let mut sums = Sums::new();
    for FieldAmount { field, currency, amount } in amounts {
        add_sum(&mut sums, (field.clone(), currency.clone()), *amount)?;
    }
    Ok(sums)
}
