//! The open breaks that an action means, each with the request that would mend it.

use std::collections::{BTreeMap, HashSet};

use datafusion::arrow::array::{Array, RecordBatch};
use itertools::Itertools;
use serde_json::{Map, Value, json};

use crate::breaks::{Desk, Selection, Stake, Stakes, column, text};
use crate::error::{Error, Result};
use crate::events::{Item, State};
use crate::job::{FixAction, Job, MASKED};
use crate::limits::FIXES_PER_RUN;
use crate::model::{Amount, CheckFiles, Currencies, DiffColumn, Outcome, Side, short_hash};
use crate::values::{Totals, decimal_at, spell_into};

pub struct Candidate {
    pub item: Item,
    pub outcome: Outcome,
    pub first_seen: String,
    /// Later periods' runs can show that the break is resolved.
    pub carries_on: bool,
    /// None if they cannot be told, so that no cap could hold.
    pub amounts: Option<Vec<Amount>>,
    pub request: Value,
}

/// Those with the least ids, as many as any cap allows and one more; all that are `known`; and how many others there are.
pub fn find(job: &Job, desk: &Desk, action: &FixAction, known: &HashSet<&str>) -> Result<(Vec<Candidate>, u64)> {
    let Some(files) = desk.run.manifest.checks.get(&action.check) else {
        return Err(Error::job(format!("the newest run has no check `{}`", action.check)).help("run the job again"));
    };
    let period = job.schedule.as_ref().map(|schedule| schedule.period(&desk.run.summary.period)).transpose()?;
    let selection = Selection { selector: &action.selector, job, files, period: period.as_ref() };
    let (mut fresh, mut others, mut unlisted) = (BTreeMap::new(), Vec::new(), 0);
    let review = desk.review(&action.check, files);
    desk.for_each_batch(&action.check, |batch, seen| {
        let (ids, standings) = (text(batch, column::BREAK_ID)?, review.of(batch, seen)?);
        let (open, stakes) =
            (standings.in_state(State::Open), Stakes::new(batch, files, &files.weighed(), &job.currencies)?);
        selection.for_each(batch, seen, |row, _| {
            let (id, seen) = (ids.value(row), seen(row)?);
            let candidate = || -> Result<Candidate> {
                let item = review.item(batch, row, seen)?;
                let is_priced = seen.outcome != Outcome::Invalid || files.amounts.is_empty();
                Ok(Candidate {
                    request: request(job, action, &item, seen.outcome, cells(batch, row, files, &job.currencies)?),
                    item,
                    outcome: seen.outcome,
                    first_seen: seen.first_seen.to_owned(),
                    carries_on: carries_on(job, files, seen.outcome),
                    amounts: amounts(&stakes, row, files, &job.currencies)?.filter(|_| is_priced),
                })
            };
            let order = (id.to_owned(), seen.last_seen.to_owned());
            match fresh.last_key_value().filter(|_| fresh.len() > FIXES_PER_RUN) {
                _ if !open.value(row) => {}
                _ if known.contains(id) => others.push(candidate()?),
                Some((last, _)) if order > *last => unlisted += 1,
                full => {
                    if full.is_some() {
                        unlisted += u64::from(fresh.pop_last().is_some());
                    }
                    fresh.insert(order, candidate()?);
                }
            }
            Ok(())
        })
    })?;
    let all = fresh.into_values().chain(others);
    Ok((all.sorted_by_cached_key(|it| (it.item.break_id.clone(), it.item.period.clone())).collect(), unlisted))
}

/// Whether the runs of later periods can show that a break is resolved. Otherwise it stays open whatever a fix did.
fn carries_on(job: &Job, files: &CheckFiles, outcome: Outcome) -> bool {
    job.schedule.is_none() || files.is_snapshot || files.carries_forward && outcome != Outcome::Invalid
}

/// The gross difference. Where the amounts agree, as when only a status differs, the action may move all of them.
fn amounts(stakes: &Stakes, row: usize, files: &CheckFiles, known: &Currencies) -> Result<Option<Vec<Amount>>> {
    let mut stake: Stake = stakes.differences(row)?;
    if stake.iter().all(|(_, amount)| amount.is_zero()) {
        stake = stakes.amounts(row).filter_map(|sides| sides.left.or(sides.right)).collect();
    }
    let mut totals = Totals::<()>::default();
    stake.iter().try_for_each(|(currency, amount)| totals.add((), *currency, amount.abs()))?;
    let amounts = totals.0.into_iter().map(|(((), currency), amount)| known.amount(amount, currency));
    Ok((!stake.is_empty() || files.amounts.is_empty()).then(|| amounts.collect()))
}

type Cells = Map<String, Value>;

/// The key's columns and the others, by their names in the diff. Every value is text, so that none is rounded.
fn cells(batch: &RecordBatch, row: usize, files: &CheckFiles, known: &Currencies) -> Result<(Cells, Cells)> {
    let array = |column: &DiffColumn| batch.column_by_name(&column.name).filter(|array| array.is_valid(row));
    let spelled = |column: &DiffColumn| -> Result<Option<String>> {
        let mut text = String::new();
        array(column).map(|array| spell_into(array, row, &mut text)).transpose().map(|done| done.map(|()| text))
    };
    let (mut key, mut values) = (Cells::new(), Cells::new());
    for column in &files.columns {
        let currency = files.find(&column.field, column.side.unwrap_or(Side::Left), DiffColumn::CURRENCY);
        let code = currency.filter(|_| column.part != DiffColumn::RAW).map(&spelled).transpose()?.flatten();
        let cell = match (code, array(column).and_then(|array| decimal_at(array, row))) {
            _ if files.hides(&column.field) => array(column).map(|_| MASKED.to_owned()),
            (Some(code), Some(amount)) => Some(known.shown(amount, known.find(&code)).to_string()),
            _ => spelled(column)?,
        };
        let cells = if files.key().any(|key| key.field == column.field) && column.side.is_none() {
            &mut key
        } else {
            &mut values
        };
        cells.insert(column.name.clone(), cell.into());
    }
    Ok((key, values))
}

/// The key is made of nothing that may change while the break is the same: not its values, its run or its action.
fn request(job: &Job, action: &FixAction, item: &Item, outcome: Outcome, (key, values): (Cells, Cells)) -> Value {
    let identity = json!(["fix", item.break_id, job.vars]);
    json!({
        "idempotency_key": short_hash(identity.to_string()),
        "action": action.name,
        "job": job.name,
        "vars": job.vars,
        "check": item.check,
        "period": item.period,
        "break_id": item.break_id,
        "outcome": outcome,
        "key": key,
        "values": values,
    })
}
