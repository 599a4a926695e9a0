//! A committed run's breaks as they stand now, and the acts that people add to them.

use std::collections::{BTreeMap, HashMap, HashSet};

use datafusion::arrow::array::RecordBatch;
use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::examples::example;
use super::mask::starred_since;
use super::review::{Review, Sighting};
use super::{Folder, StoredRun, column, text};
use crate::error::{Error, Mistakes, Result};
use crate::events::{Act, Action, Acts, Deed, Event, Item, Log, Standing, State};
use crate::job::Job;
use crate::model::{CheckFiles, Example, Outcome, counted};
use crate::workers::wait;

/// A shorter start of an id is too easily typed by mistake.
const LEAST_PREFIX: usize = 4;

#[derive(Serialize)]
pub struct Break {
    pub check: String,
    #[serde(flatten)]
    pub shown: Example,
    pub first_seen: String,
    #[serde(flatten)]
    pub standing: Standing,
    #[serde(skip)]
    item: Item,
}

/// A break before it is spelled out.
pub struct Glimpse<'a> {
    pub check: &'a str,
    pub id: &'a str,
    pub outcome: Outcome,
    pub standing: &'a Standing,
}

/// Acts on one break.
pub struct Request {
    /// Its id, or the start of it.
    pub id: String,
    pub check: Option<String>,
    /// Of several items with that id, the one that was first seen in this period is meant.
    pub first_seen: Option<String>,
    /// The sheet and row, if it comes from the run's workpaper.
    pub place: Option<String>,
    pub acts: Vec<Act>,
}

/// What came of one act.
pub struct Receipt {
    pub item: Item,
    pub act: Act,
    /// False for a repeat.
    pub is_new: bool,
    /// It is an explanation that ended before the run's period did.
    pub has_expired: bool,
    /// The first period of the write-off that it reopened.
    pub reopened_from: Option<String>,
}

pub struct Desk<'a> {
    job: &'a Job,
    pub run: StoredRun,
    log: Log,
    acts: Acts,
    /// By break id, the highest sequence number in any period.
    sequences: HashMap<String, u64>,
    now: Timestamp,
}

impl<'a> Desk<'a> {
    pub fn open(job: &'a Job, run: StoredRun, log: Log, now: Timestamp) -> Result<Self> {
        let events = wait(log.read())?;
        let sequences = events.iter().filter_map(|(_, event)| match &event.deed {
            Deed::Break { item, sequence, .. } => Some((item.break_id.clone(), *sequence)),
            _ => None,
        });
        let sequences = sequences.into_grouping_map().max();
        let period = job.schedule.as_ref().map(|schedule| schedule.period(&run.summary.period)).transpose()?;
        let acts = Acts::new(events, job.schedule.as_ref(), period.as_ref(), now);
        Ok(Self { job, run, log, acts, sequences, now })
    }

    pub fn require_check(&self, name: &str) -> Result<()> {
        let checks = &self.run.manifest.checks;
        let unknown =
            || Error::job(format!("the run has no check `{name}`")).suggest(name, checks.keys().map(|it| &**it));
        checks.get(name).map(drop).ok_or_else(unknown)
    }

    pub fn review<'b>(&'b self, check: &'b str, files: &'b CheckFiles) -> Review<'b> {
        Review { check, files, acts: &self.acts }
    }

    /// The first `most` of the breaks and open items that are `wanted`, by check and id, and how many there are.
    pub fn find(&self, wanted: impl Fn(Glimpse) -> bool, most: usize) -> Result<(Vec<Break>, u64)> {
        let (mut found, mut count, untouched) = (BTreeMap::new(), 0, Standing::default());
        for (place, (check, files)) in self.run.manifest.checks.iter().enumerate() {
            let review = self.review(check, files);
            self.for_each_batch(check, |batch, seen| {
                let (ids, standings) = (text(batch, column::BREAK_ID)?, review.of(batch, seen)?);
                let shown = starred_since(batch.clone(), files, |field| self.job.masks.hides(field))?;
                for row in 0..batch.num_rows() {
                    let (id, seen) = (ids.value(row), seen(row)?);
                    let standing = standings.reviewed.get(&row).unwrap_or(&untouched);
                    if !wanted(Glimpse { check, id, outcome: seen.outcome, standing }) {
                        continue;
                    }
                    count += 1;
                    let order = (place, id.to_owned(), seen.last_seen.to_owned());
                    if found.len() < most || found.last_key_value().is_some_and(|(last, _)| order < *last) {
                        let spelled = Break {
                            check: check.clone(),
                            shown: example(seen.outcome, &shown, row, files, &self.job.currencies)?,
                            first_seen: seen.first_seen.to_owned(),
                            standing: standing.clone(),
                            item: review.item(batch, row, seen)?,
                        };
                        found.insert(order, spelled);
                    }
                    if found.len() > most {
                        found.pop_last();
                    }
                }
                Ok(())
            })?;
        }
        Ok((found.into_values().collect(), count))
    }

    /// Each of a check's breaks once: its open items, and those that are not among them.
    pub fn for_each_batch(
        &self,
        check: &str,
        mut take: impl for<'b> FnMut(&'b RecordBatch, &'b dyn Fn(usize) -> Result<Sighting<'b>>) -> Result<()>,
    ) -> Result<()> {
        let (run, period) = (&self.run, self.run.summary.period.as_str());
        let Some(summary) = run.summary.checks.get(check) else { return Ok(()) };
        for folder in [Folder::Open, Folder::WrittenOff] {
            run.for_each_batch(check, folder, |items| take(&items, &|row| Sighting::of_open_item(&items, row)))?;
        }
        let is_aged = summary.open_items.is_some();
        let outcomes = if is_aged { &summary.reviewed.written_off } else { &summary.outcomes };
        outcomes.keys().copied().filter(|outcome| outcome.is_break()).try_for_each(|outcome| {
            run.for_each_batch(check, Folder::Diffs(outcome), |diff| {
                let diff =
                    if is_aged { super::rows_with(&diff, column::STATE, State::WrittenOff.name())? } else { diff };
                take(&diff, &|_| Ok(Sighting { outcome, first_seen: period, last_seen: period }))
            })
        })
    }

    /// Writes nothing unless every request is sound and there are no other `mistakes`.
    pub fn record(mut self, requests: &[Request], by: &str, mut mistakes: Mistakes) -> Result<Vec<Receipt>> {
        let prefixes: HashSet<String> = requests.iter().map(Request::prefix).collect();
        let lengths = prefixes.iter().map(String::len).filter(|length| *length >= LEAST_PREFIX).unique().collect_vec();
        let is_named =
            |id: &str| lengths.iter().filter_map(|length| id.get(..*length)).any(|start| prefixes.contains(start));
        let (mut breaks, _) = self.find(|glimpse| is_named(glimpse.id), usize::MAX)?;
        breaks.sort_by(|a, b| a.item.break_id.cmp(&b.item.break_id));

        let mut chosen: BTreeMap<usize, Vec<(&Act, &Request)>> = BTreeMap::new();
        for request in requests {
            let outcome = self.choose(request, &breaks).and_then(|index| {
                let acts = chosen.entry(index).or_default();
                request.acts.iter().try_for_each(|act| {
                    self.refuse_if_written_off(&breaks[index], act, request)?;
                    add(acts, act, request)
                })
            });
            mistakes.keep(outcome.map_err(|error| request.place.iter().fold(error, Error::within)));
        }
        mistakes.finish()?;

        let (mut events, mut receipts) = (Vec::new(), Vec::new());
        for (index, acts) in chosen {
            for (act, request) in acts {
                let (event, receipt) = self.decide(&mut breaks[index], act, request.place.is_some(), by);
                events.extend(event);
                receipts.push(receipt);
            }
        }
        wait(self.log.append_acts(events, self.job.schedule.as_ref()))?;
        Ok(receipts)
    }

    /// The place in `breaks`, which are sorted by id, of the one that is meant.
    fn choose(&self, request: &Request, breaks: &[Break]) -> Result<usize> {
        let (prefix, period) = (request.prefix(), &self.run.summary.period);
        request.check.iter().try_for_each(|check| self.require_check(check))?;
        if prefix.len() < LEAST_PREFIX {
            return Err(Error::job(format!("`{}` is too short for a break's id", request.id))
                .help(format!("give at least its first {LEAST_PREFIX} characters")));
        }
        let alike = breaks.partition_point(|other| other.item.break_id < prefix)..breaks.len();
        let mut alike = alike.take_while(|index| breaks[*index].item.break_id.starts_with(&prefix)).collect_vec();
        alike.retain(|index| request.check.as_ref().is_none_or(|check| *check == breaks[*index].check));
        let ids = alike.iter().map(|index| &breaks[*index].item.break_id).dedup().count() as u64;
        if ids > 1 {
            return Err(
                Error::job(format!("`{prefix}` is the start of {}", counted(ids, "id"))).help("give more of it")
            );
        }
        let mut prefer = |wanted: &dyn Fn(&Break) -> bool| {
            if alike.iter().any(|index| wanted(&breaks[*index])) {
                alike.retain(|index| wanted(&breaks[*index]));
            }
        };
        prefer(&|it| Some(&it.first_seen) == request.first_seen.as_ref());
        let reopens = request.acts.iter().any(|act| act.action == Action::Reopen);
        prefer(&|it| if reopens { it.standing.state != State::Open } else { it.standing.state != State::WrittenOff });
        match alike[..] {
            [index] => Ok(index),
            [] => {
                Err(Error::job(format!("the run {} of period {period} has no break `{prefix}`", self.run.summary.run))
                    .help("`tieout breaks list` shows the ids, and `--period` picks an earlier run"))
            }
            _ => {
                let periods = alike.iter().map(|index| &breaks[*index].first_seen).join(" and ");
                Err(Error::job(format!("`{prefix}` names the open items of {periods}"))
                    .help("pick one with `--period`"))
            }
        }
    }

    fn refuse_if_written_off(&self, on: &Break, act: &Act, request: &Request) -> Result<()> {
        let is_repeat = request.place.is_some() && self.last_imported(&on.item, act) == Some(act);
        if matches!(act.action, Action::Explain { .. }) && on.standing.state == State::WrittenOff && !is_repeat {
            return Err(Error::job(format!("break {} is written off", on.item.break_id)).help("reopen it first"));
        }
        Ok(())
    }

    /// No event if the act would change nothing.
    fn decide(&mut self, on: &mut Break, act: &Act, imported: bool, by: &str) -> (Option<Event>, Receipt) {
        // A write-off is undone from where it began, or the item would be missing from the periods between.
        let reopened_from = on.standing.written_off_from.clone().filter(|_| act.action == Action::Reopen);
        let from = reopened_from.clone().unwrap_or_else(|| self.run.summary.period.clone());
        let after = self.acts.after(&on.standing, act, &from);
        let is_idle = act.action == Action::Reopen && on.standing.state == State::Open;
        let is_new = !(after == on.standing || is_idle || imported && self.last_imported(&on.item, act) == Some(act));
        let has_expired = matches!(act.action, Action::Explain { .. }) && after.state == State::Open;
        let event = is_new.then(|| {
            on.standing = after;
            let sequence = self.sequences.entry(on.item.break_id.clone()).or_default();
            *sequence = sequence.saturating_add(1);
            let deed = Deed::Break { item: on.item.clone(), from, sequence: *sequence, imported, act: act.clone() };
            Event::new(deed, self.run.name(), by, self.now)
        });
        let reopened_from = reopened_from.filter(|_| is_new);
        (event, Receipt { item: on.item.clone(), act: act.clone(), is_new, has_expired, reopened_from })
    }

    /// What this run's workpaper said last in the place of `act`. Saying it again must not undo what happened since.
    fn last_imported(&self, on: &Item, act: &Act) -> Option<&Act> {
        let mut own = self.acts.on(&on.break_id).iter().rev().filter(|event| event.run.run == self.run.summary.run);
        own.find_map(|event| match &event.deed {
            Deed::Break { item, imported: true, act: last, .. } if item == on && last.action.rivals(&act.action) => {
                Some(last)
            }
            _ => None,
        })
    }
}

impl Request {
    fn prefix(&self) -> String {
        self.id.trim().to_lowercase()
    }
}

/// Adds `act` to the `acts` on one break, unless it is there already.
fn add<'a>(acts: &mut Vec<(&'a Act, &'a Request)>, act: &'a Act, request: &'a Request) -> Result<()> {
    match acts.iter().find(|(other, _)| other.action.rivals(&act.action)) {
        None => acts.push((act, request)),
        Some((other, _)) if *other == act => {}
        Some((_, other)) => {
            let other = other.place.as_deref().unwrap_or("another row");
            return Err(Error::job(format!("{other} says something else about this break")).help("keep one of them"));
        }
    }
    Ok(())
}
