//! A check's figures, and whether it passes.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::ledger::Tally;
use super::plan::{MatchPlan, Role};
use crate::breaks::Registered;
use crate::check::allowance::beyond_counts;
use crate::check::balance::{Balance, RowBalance};
use crate::check::{UnitemizedAmounts, summary_of};
use crate::error::{Error, Result};
use crate::events::State;
use crate::job::MASKED;
use crate::model::{
    Amount, Basis, BridgeLine, CheckSummary, Decimal, FieldAmount, Measures, RowCounts, Side, Sides, counted,
};
use crate::normalise::Kind;
use crate::pool::{Merge, add_counts};
use crate::text::sign_fits;
use crate::values::Totals;

/// One side's figures, taken as its rows were read, apart from the join.
#[derive(Default, Serialize, Deserialize)]
pub struct Intake {
    pub rows: u64,
    /// By shared field.
    pub totals: Totals<usize>,
    pub blanks: BTreeMap<usize, u64>,
}

impl Merge for Intake {
    fn merge(&mut self, other: Self) -> Result<()> {
        self.rows += other.rows;
        add_counts(&mut self.blanks, other.blanks);
        self.totals.merge(other.totals)
    }
}

impl MatchPlan<'_> {
    /// The fields of the gross difference: money or, where there is none, decimals.
    pub(super) fn weighed(&self) -> Vec<usize> {
        let is_money = |field: &usize| self.shared[*field].kind == Kind::Money;
        let has_money = self.amounts.iter().any(is_money);
        self.amounts.iter().copied().filter(|field| is_money(field) == has_money).collect()
    }

    pub(super) fn has_masked_gross(&self) -> bool {
        self.weighed().into_iter().any(|field| self.is_masked(field))
    }

    pub fn measures(&self) -> Measures {
        let compared = self.shared.iter().filter(|field| field.role != super::plan::Role::Context);
        let amounts = self.amounts.iter().filter(|field| !self.is_masked(**field));
        Measures {
            compared: compared.map(|field| field.name.clone()).collect(),
            amounts: amounts.map(|field| self.shared[*field].name.clone()).collect(),
            has_masked_amounts: self.has_masked_gross(),
            is_partial: self.feeds.iter().any(Option::is_none),
        }
    }

    /// Without the masked fields, whose amounts no stored file has.
    pub(super) fn get_unitemized_amounts(&self, tally: &Tally) -> UnitemizedAmounts {
        let list_amounts = |totals: &Totals<usize>| {
            let unmasked = totals.0.iter().filter(|((field, _), _)| !self.is_masked(*field));
            let amounts = unmasked.map(|((field, currency), amount)| {
                let Amount { currency, amount } = self.setting.job.currencies.amount(*amount, *currency);
                FieldAmount { field: self.shared[*field].name.clone(), currency, amount }
            });
            amounts.collect()
        };
        UnitemizedAmounts {
            tolerated: list_amounts(&tally.tolerated),
            across_cutoff: list_amounts(&tally.across_cutoff),
        }
    }

    pub(super) fn summarise(
        &self,
        mut tally: Tally,
        intake: &Sides<Intake>,
        rows: Sides<RowCounts>,
        registered: &Registered,
    ) -> Result<(CheckSummary, Balance)> {
        tally.outcomes.retain(|_, count| *count > 0);
        let known = &self.setting.job.currencies;
        let gross = tally.gross.0.iter().map(|(((), currency), amount)| Amount {
            currency: currency.map(|currency| known.code(currency).to_owned()),
            amount: known.shown(*amount, *currency),
        });
        let gross: Vec<Amount> = gross.filter(|gross| !gross.amount.is_zero()).collect();
        let mut failures = self.lost_fields();
        failures.extend(self.lost_currencies());
        let mut beyond_allowance = beyond_counts(self.check.allow.as_ref(), &tally.outcomes, &registered.reviewed);
        beyond_allowance.extend(self.beyond_amount(&tally, &gross));

        let name = |field: &usize| self.shared[*field].name.clone();
        let blanks = |field: &usize| Sides::from_fn(|side| intake[side].blanks.get(field).copied().unwrap_or(0));
        let worst_first = tally.differing.iter().sorted_by_key(|(_, count)| std::cmp::Reverse(**count));
        let passes = [super::carried::CUTOFF, super::carried::CARRY_FORWARD]
            .into_iter()
            .chain(self.fallbacks.iter().map(|pass| &pass.name[..]));
        let balance = self.balance(&tally, intake, rows)?;
        let summary = CheckSummary {
            // The line of a masked amount is proved like any other, but left out.
            bridge: balance.lines.iter().filter(|(_, is_masked)| !is_masked).map(|(line, _)| line.clone()).collect(),
            gross: if self.has_masked_gross() { Vec::new() } else { gross },
            blank_amounts: self
                .amounts
                .iter()
                .filter(|field| blanks(field) != Sides::default())
                .map(|field| (name(field), blanks(field)))
                .collect(),
            differing_fields: worst_first.map(|(field, count)| (name(field), *count)).collect(),
            passes: passes
                .filter_map(|pass| Some((pass.to_owned(), *tally.passes.get(pass)?)))
                .collect::<IndexMap<_, _>>(),
            basis: Some(self.basis(rows)),
            ..summary_of(&self.check, tally.outcomes.clone(), registered, failures, beyond_allowance)
        };
        Ok((summary, balance))
    }

    /// Numbers that are compared with no currency, though their cells were written in several.
    fn lost_currencies(&self) -> impl Iterator<Item = String> {
        let known = &self.setting.job.currencies;
        self.shared.iter().filter(|field| field.role != Role::Context).filter_map(|field| {
            let read = |side: Side| self.feeds[side].as_ref()?.normaliser.fields.get(field.fields[side]);
            let signs: BTreeSet<String> =
                Side::BOTH.into_iter().filter_map(read).flat_map(|it| it.loose_signs()).collect();
            let fits_all = |currency| signs.iter().all(|sign| sign_fits(sign, known.code(currency)));
            (signs.len() > 1 && !known.all().any(fits_all)).then(|| {
                let signs = signs.iter().join(", ");
                format!(
                    "`{}` is written in several currencies ({signs}) but compared as a number: give it a `currency`",
                    field.name
                )
            })
        })
    }

    pub(super) fn not_compared(&self) -> Vec<String> {
        let context = self.shared.iter().filter(|field| field.role == Role::Context).map(|field| field.name.clone());
        let one_sided = Side::BOTH.into_iter().flat_map(|side| {
            let is_alone = move |(index, _): &(usize, _)| self.shared.iter().all(|field| field.fields[side] != *index);
            self.shapes[side].fields.iter().enumerate().filter(is_alone).map(|(_, field)| field.name.clone())
        });
        context.chain(one_sided).collect()
    }

    fn basis(&self, rows: Sides<RowCounts>) -> Basis {
        let named = |role| self.shared.iter().filter(move |field| field.role == role).map(|field| field.name.clone());
        Basis {
            sources: self.shapes.as_ref().map(|shape| shape.source.clone()),
            rows,
            key: self.key.iter().map(|field| self.shared[*field].name.clone()).collect(),
            compared: named(Role::Compared).collect(),
            tolerances: self.tolerances(),
            not_compared: self.not_compared(),
        }
    }

    /// The totals come from the rows as they were read, and the outcomes' amounts from the join: they must meet.
    fn balance(&self, tally: &Tally, intake: &Sides<Intake>, rows: Sides<RowCounts>) -> Result<Balance> {
        let known = &self.setting.job.currencies;
        let of_outcomes = tally.differences.0.keys().map(|((field, _), currency)| (*field, *currency));
        let lines = intake.iter().flat_map(|side| side.totals.0.keys().copied()).chain(of_outcomes).sorted().dedup();
        let line = |(field, currency)| {
            let totals = intake.as_ref().map(|side| side.totals.0.get(&(field, currency)).copied().unwrap_or_default());
            let own = tally
                .differences
                .0
                .iter()
                .filter(|(((other, _), of), amount)| (*other, *of) == (field, currency) && !amount.is_zero());
            let by_outcome: BTreeMap<_, _> = own.map(|(((_, outcome), _), amount)| (*outcome, *amount)).collect();
            let name = &self.shared[field].name;
            let too_wide = || Error::internal(format!("the totals of `{name}` are too large to subtract"));
            let difference = totals.left.checked_sub(totals.right).ok_or_else(too_wide)?;
            let splits = [State::Explained, State::WrittenOff].map(|state| {
                let part = |outcome| Some((outcome, *tally.covered.0.get(&((field, outcome, state), currency))?));
                let parts = tally.outcomes.keys().copied().filter_map(part);
                parts.filter(|(_, amount)| !amount.is_zero()).collect::<BTreeMap<_, _>>()
            });
            // The amounts of one line have the same places, so that they stand under each other.
            let places = totals
                .iter()
                .chain(by_outcome.values())
                .chain(splits.iter().flat_map(BTreeMap::values))
                .map(|amount| known.shown(*amount, currency).scale)
                .max()
                .unwrap_or(0);
            let shown = |amounts: BTreeMap<_, Decimal>| {
                amounts.into_iter().map(|(outcome, amount)| (outcome, amount.trimmed(places))).collect()
            };
            let [explained, written_off] = splits.map(shown);
            let line = BridgeLine {
                field: name.clone(),
                currency: currency.map(|currency| known.code(currency).to_owned()),
                left: totals.left.trimmed(places),
                right: totals.right.trimmed(places),
                difference: difference.trimmed(places),
                by_outcome: shown(by_outcome),
                explained,
                written_off,
            };
            Ok((line, self.is_masked(field)))
        };
        let rows = Side::BOTH.map(|side| RowBalance {
            source: self.shapes[side].source.clone(),
            in_scope: rows[side].in_scope(),
            joined: intake[side].rows,
            ended: tally.rows[side],
        });
        Ok(Balance { rows: rows.into(), lines: lines.map(line).collect::<Result<_>>()? })
    }

    fn beyond_amount(&self, tally: &Tally, gross: &[Amount]) -> Vec<String> {
        let Some(allow) = &self.check.allow else { return Vec::new() };
        let mut failures = Vec::new();
        if let Some(most) = allow.amount.as_deref() {
            for Amount { currency, amount } in gross.iter().filter(|gross| gross.amount > *most) {
                let amount = currency.iter().map(String::clone).chain([amount.to_string()]).join(" ");
                let amount = if self.has_masked_gross() { MASKED } else { &amount };
                failures.push(format!("a gross difference of {amount}, more than the {most} allowed"));
            }
            if allow.breaks.is_none() && allow.rate.is_none() && tally.beyond_amounts > 0 {
                let beyond = counted(tally.beyond_amounts, "break");
                failures.push(format!(
                    "{beyond} that an allowed amount does not cover: invalid, or differing in more than amounts"
                ));
            }
        }
        failures
    }
}
