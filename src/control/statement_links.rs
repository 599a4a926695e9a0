//! Each statement opens at the closing balance of the one before, within a period and from one period to the next.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::Delivery;
use super::figure::Stated;
use crate::job::{At, MASKED, Secret};
use crate::model::{ClosingBalance, ControlFailure, ControlSummary, Decimal};

const CONTROL: &str = "balance";

/// One account's balances in one file and one currency.
pub struct Statement {
    pub account: Vec<Option<String>>,
    pub opening: Stated,
    pub closing: Decimal,
}

pub struct StatementLinker<'a> {
    delivery: Delivery<'a>,
    /// The control's index among the source's `balance` controls.
    index: usize,
    /// Hashes the recorded accounts and balances, if any of them is masked.
    secret: Option<&'a Secret>,
}

impl<'a> StatementLinker<'a> {
    /// `per` are the fields that identify an account.
    pub fn new(delivery: Delivery<'a>, index: usize, per: &[At<String>]) -> Self {
        Self { delivery, index, secret: delivery.of(per).is_masked.then_some(&delivery.setting.job.masks.secret) }
    }

    /// The control's result: `failures`, then one for each of `statements` that does not follow the one before.
    pub fn summarize(&self, mut failures: Vec<ControlFailure>, mut statements: Vec<Statement>) -> ControlSummary {
        // Extracts that overlap on purpose do not follow on from each other.
        statements.retain(|_| self.delivery.source.latest.is_none());
        statements.sort_by_cached_key(|statement| pad_numbers(&statement.opening.file));
        let inherited = self.list_previous_balances(&statements).map(|balance| (balance.clone(), None));
        let mut newest: BTreeMap<_, _> =
            inherited.map(|it| ((it.0.account.clone(), it.0.currency.clone()), it)).collect();
        for statement @ Statement { opening, .. } in &statements {
            let balance = self.record_balance(statement, statement.closing);
            let key = (balance.account.clone(), balance.currency.clone());
            if let Some((before, closing)) = newest.insert(key, (balance, Some(statement.closing)))
                && before.balance != self.record_balance(statement, opening.value).balance
            {
                let closing = closing.or_else(|| before.balance.parse().ok().filter(|_| self.secret.is_none()));
                let format_amount = |amount| self.delivery.shown(amount, opening.currency);
                let failure =
                    ControlFailure::new(format!("the opening balance is not the closing balance of {}", before.file));
                let found = closing.map_or(MASKED.to_owned(), format_amount);
                failures.push(failure.at(&opening.file, opening.line).figures(format_amount(opening.value), found));
            }
        }
        let has_next_run = self.delivery.setting.period.is_some() && self.secret.is_none_or(|secret| secret.is_lasting);
        let closing_balances = newest.into_values().map(|(balance, _)| balance).filter(|_| has_next_run).collect();
        ControlSummary { closing_balances, ..ControlSummary::new(&self.delivery.dataset.name, CONTROL, failures) }
    }

    /// The previous run's closing balances, unless `statements` include one that it read too.
    fn list_previous_balances(&self, statements: &[Statement]) -> impl Iterator<Item = &ClosingBalance> {
        let Delivery { setting, source, dataset, .. } = self.delivery;
        let follows_previous = self.delivery.get_previous_inputs().is_some_and(|inputs| {
            let mut own_files = inputs.files.iter().filter(|file| !file.is_neighbour);
            source.period_by.is_none()
                || !own_files.any(|file| statements.iter().any(|it| it.opening.file == file.path))
        });
        let controls = setting.previous.filter(|_| follows_previous).into_iter().flat_map(|run| &run.summary.controls);
        let own = controls.filter(move |control| control.source == dataset.name && control.control == CONTROL);
        let mask_key_id = self.secret.map(Secret::id);
        own.flat_map(|control| &control.closing_balances)
            .filter(move |it| it.index == self.index && it.mask_key_id == mask_key_id)
    }

    fn record_balance(&self, Statement { account, opening, .. }: &Statement, amount: Decimal) -> ClosingBalance {
        let conceal = |text: &str| self.secret.map_or(text.to_owned(), |secret| secret.digest(text.as_bytes()));
        ClosingBalance {
            index: self.index,
            account: account.iter().map(|value| value.as_deref().map(conceal)).collect(),
            currency: opening.currency.map(|currency| self.delivery.setting.job.currencies.code(currency).to_owned()),
            balance: conceal(&amount.trimmed(0).to_string()),
            mask_key_id: self.secret.map(Secret::id),
            file: opening.file.clone(),
        }
    }
}

/// A sort key that puts `9.csv` before `10.csv`.
fn pad_numbers(path: &str) -> String {
    let runs = path.chars().chunk_by(char::is_ascii_digit);
    let pad_run = |(is_number, run): (bool, String)| if is_number { format!("{run:0>40}") } else { run };
    runs.into_iter().map(|(is_number, run)| pad_run((is_number, run.collect()))).collect()
}
