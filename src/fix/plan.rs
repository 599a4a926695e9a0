//! What is to be done about each open break that an action means. Making the plan sends and records nothing.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::candidates::{self, Candidate};
use super::{Fix, Ledger, MOST_ATTEMPTS};
use crate::breaks::{Desk, StoredRun};
use crate::error::Result;
use crate::events::{Item, Log};
use crate::job::{Assertion, Cap, FixAction, Job};
use crate::model::{Amount, FixFigures, Outcome, RunName, Status, counted, grouped};
use crate::values::Totals;
use crate::workers::wait;

#[derive(Serialize)]
pub struct Plan {
    pub job: String,
    #[serde(flatten)]
    pub run: RunName,
    /// By action, then by id. Two commands at once so pick the same breaks, and stay within the cap together.
    pub steps: Vec<Step>,
    /// Breaks beyond the most that a plan lists for one action.
    pub unlisted: u64,
    /// Why an action sends nothing, a sentence each.
    pub holds: Vec<String>,
    /// What this run says of earlier fixes.
    pub earlier: FixFigures,
}

#[derive(Serialize)]
pub struct Step {
    pub action: String,
    pub break_id: String,
    pub outcome: Outcome,
    pub next: Next,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// So far.
    pub attempts: usize,
    pub amounts: Vec<Amount>,
    pub request: Value,
    #[serde(skip)]
    pub(super) item: Item,
    #[serde(skip)]
    pub(super) first_seen: String,
    #[serde(skip)]
    pub(super) carries_on: bool,
    #[serde(skip)]
    pub(super) is_handed_over: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Next {
    Send,
    /// It is left to a later command.
    Later,
    /// A guard of its action keeps it back.
    Held,
    /// The last attempt may yet work.
    Wait,
    Person,
    /// What `Send` becomes.
    Sent,
    Failed,
}

impl Next {
    pub fn name(self) -> &'static str {
        match self {
            Next::Send => "send",
            Next::Later => "later",
            Next::Held => "held",
            Next::Wait => "wait",
            Next::Person => "to a person",
            Next::Sent => "sent",
            Next::Failed => "failed",
        }
    }
}

impl Step {
    pub(super) fn becomes(&mut self, next: Next, why: impl ToString) {
        (self.next, self.why) = (next, Some(why.to_string()));
    }
}

impl Plan {
    /// `is_last` tells whether the desk's run is of the last period that has run. `limit` is the most to send.
    pub fn new(job: &Job, desk: &Desk, log: &Log, is_last: bool, limit: usize, now: Timestamp) -> Result<Self> {
        let (ledger, run) = (Ledger::new(log), &desk.run);
        let index = wait(ledger.index())?;
        let known: HashSet<&str> = index.iter().map(|(id, _)| &**id).collect();
        let (mut found, mut unlisted, mut taken) = (Vec::new(), 0, HashSet::new());
        for action in &job.fixes {
            let (mut candidates, more) = candidates::find(job, desk, action, &known)?;
            // The first action that means a break takes it.
            candidates.retain(|candidate| taken.insert(candidate.item.clone()));
            found.push((action, candidates));
            unlisted += more;
        }
        let open: HashSet<&str> = taken.iter().map(|item| &*item.break_id).collect();
        let fixes = wait(ledger.of_each(open.intersection(&known).copied()))?;
        let same: HashSet<(&str, &str)> = taken.iter().map(|item| (&*item.break_id, &*item.values)).collect();
        let dealt_with = index.iter().map(|(id, values)| (&**id, &**values));
        let past = Past {
            fixes: fixes.iter().map(|fix| (&*fix.break_id, fix)).collect(),
            gone: dealt_with.filter(|item| !same.contains(item)).map(|(id, values)| (values, id)).collect(),
        };

        let of_period = wait(ledger.of_periods(&[&run.summary.period]))?;
        let (mut steps, mut holds, mut room, mut keys) = (Vec::new(), Vec::new(), limit, HashSet::new());
        for (action, candidates) in found {
            let mut own = candidates.into_iter().map(|it| past.step(action, it, run, is_last, now)).collect_vec();
            // Open items of several periods may share an id, and so a key, which can stand for only one of them.
            for step in own.iter_mut().filter(|step| step.next == Next::Send && !keys.insert(step.break_id.clone())) {
                step.becomes(Next::Later, "another break with this id comes first");
            }
            let mut due = own.iter_mut().filter(|step| step.next == Next::Send).collect_vec();
            due.drain(room.min(due.len())..).for_each(|step| step.becomes(Next::Later, "beyond `--limit`"));
            let hold = match (unfit(job, action, run), &action.cap) {
                (None, Some(cap)) => beyond_cap(job, action, cap, run, &of_period, &due)?,
                (hold, _) => hold,
            };
            match hold.filter(|_| !due.is_empty()) {
                Some(hold) => {
                    due.into_iter().for_each(|step| step.next = Next::Held);
                    holds.push(format!("`{}` sends nothing: {hold}", action.name));
                }
                None => room -= due.len(),
            }
            steps.extend(own);
        }
        Ok(Self { job: job.name.clone(), run: run.name(), steps, unlisted, holds, earlier: super::figures(log, run)? })
    }
}

struct Past<'a> {
    fixes: HashMap<&'a str, &'a Fix>,
    /// By the hash of their values, the ids of breaks that were dealt with and are not open now, or name another row.
    gone: HashMap<&'a str, &'a str>,
}

impl Past<'_> {
    fn step(&self, action: &FixAction, found: Candidate, run: &StoredRun, is_last: bool, now: Timestamp) -> Step {
        let fix = self.fixes.get(&*found.item.break_id);
        let (attempts, handover) = fix.map_or((&[][..], None), |fix| (&fix.attempts[..], fix.handover.as_ref()));
        let decision = match (attempts.first().zip(attempts.last()), handover) {
            (_, Some(handover)) => Some((Next::Person, handover.reason.clone())),
            _ if found.carries_on && !is_last => Some((Next::Later, "it is the last period's to show".to_owned())),
            (Some((first, _)), _) if first.item.values != found.item.values || first.action != action.name => {
                Some((Next::Person, "its values or its action have changed since a fix was sent".to_owned()))
            }
            (Some((first, _)), _) if first.first_seen != found.first_seen => {
                Some((Next::Person, format!("a fix was sent for a break just like it in {}", first.item.period)))
            }
            (Some((_, last)), _) if !last.is_spent(&run.summary, now) => Some(match last.reply {
                Some(_) => (Next::Wait, "accepted; a later run must show it gone".to_owned()),
                None => (Next::Wait, format!("being sent, until {:.0}", last.held_until)),
            }),
            (Some((_, last)), _)
                if !found.carries_on
                    && found.item.period != run.summary.period
                    && last.reply.as_ref().is_some_and(|reply| reply.failure.is_none()) =>
            {
                Some((Next::Wait, format!("accepted; a rerun of {} must show it gone", found.item.period)))
            }
            _ if attempts.len() >= MOST_ATTEMPTS => Some((Next::Person, out_of_attempts())),
            _ if found.amounts.is_none() => Some((Next::Person, "its amount cannot be told".to_owned())),
            // Renaming a check, or one more duplicate, gives the same row another id, and so another key.
            (None, _) => {
                self.gone.get(&*found.item.values).map(|id| (Next::Person, format!("it may be break {id} again")))
            }
            _ => None,
        };
        let (next, why) = decision.map_or((Next::Send, None), |(next, why)| (next, Some(why)));
        Step {
            action: action.name.clone(),
            break_id: found.item.break_id.clone(),
            outcome: found.outcome,
            next,
            why,
            attempts: attempts.len(),
            amounts: found.amounts.unwrap_or_default(),
            // A receiver may refuse a known key with another body.
            request: attempts.first().map_or(found.request, |first| first.request.clone()),
            item: found.item,
            first_seen: found.first_seen,
            carries_on: found.carries_on,
            is_handed_over: handover.is_some(),
        }
    }
}

pub(super) fn out_of_attempts() -> String {
    format!("{} did not mend it", counted(MOST_ATTEMPTS as u64, "attempt"))
}

/// Why nothing of an action may be sent for this run.
fn unfit(job: &Job, action: &FixAction, run: &StoredRun) -> Option<String> {
    let files = run.manifest.checks.get(&action.check)?;
    let is_match = matches!(job.checks[&action.check].assertion, Assertion::Match(_));
    let guards = [
        (action.webhook.is_none(), "it has no `send_to`"),
        (!action.is_safe, "it is not declared `idempotent: true` and `reversible: true`"),
        (
            run.summary.controls.iter().any(|control| control.status == Status::Fail),
            "a completeness control failed, so the breaks may be rows that have yet to arrive",
        ),
        (files.key().any(|key| files.hides(&key.field)), "the check's key is masked, so a request could name no row"),
        (is_match && files.has_masked_amounts, "the check's amounts are masked, so no cap could hold"),
    ];
    guards.into_iter().find(|(applies, _)| *applies).map(|(_, why)| why.to_owned())
}

/// More breaks than the cap more likely mean a broken export than so many repairs, so then none is sent.
fn beyond_cap(
    job: &Job,
    action: &FixAction,
    cap: &Cap,
    run: &StoredRun,
    of_period: &[Fix],
    due: &[&mut Step],
) -> Result<Option<String>> {
    let attempts = of_period.iter().flat_map(|fix| &fix.attempts);
    let sent = attempts.filter(|attempt| attempt.run.run == run.summary.run && attempt.action == action.name);
    let sent = sent.map(|attempt| (&attempt.item.break_id, &attempt.amounts));
    let all: BTreeMap<_, _> = sent.chain(due.iter().map(|step| (&step.break_id, &step.amounts))).collect();
    let mut totals = Totals::<()>::default();
    for Amount { currency, amount } in all.values().copied().flatten() {
        totals.add((), currency.as_deref().and_then(|code| job.currencies.find(code)), *amount)?;
    }
    let count = (all.len() as u64 > cap.count).then(|| (counted(all.len() as u64, "break"), grouped(cap.count)));
    let amount = cap.amount.and_then(|most| {
        let (((), currency), total) = totals.0.iter().find(|(_, total)| **total > most)?;
        Some((job.currencies.amount(*total, *currency).to_string(), grouped(most)))
    });
    Ok(count.or(amount).map(|(total, most)| {
        format!("that would make {total} for this run, and the cap is {most}; check the inputs, or send fewer with `--limit`")
    }))
}
