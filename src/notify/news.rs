//! Whether a run has anything to tell that people have not been told about its period.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::severity::{Sign, signalled};
use super::{Alert, Courier, Notice};
use crate::error::{Error, Result};
use crate::events::Records;
use crate::job::{Job, Signal};
use crate::model::{Summary, Trigger};

/// One is written whenever what people know about a period changes. Only the last is ever read.
#[derive(Default, Serialize, Deserialize)]
struct Told {
    kind: String,
    sequence: u64,
    /// What people know, and still holds.
    standing: Vec<Trigger>,
    /// None if something has only lessened, or ceased to hold.
    alert: Option<Alert>,
}

/// Sends the one alert that a run calls for, if any, and then those that earlier runs could not deliver.
pub fn after_run(mut courier: Courier, period: &str, result: &Result<Summary>) -> Vec<Notice> {
    let job = courier.job;
    if job.alerts.loudest().is_none() {
        return Vec::new();
    }
    let waiting = courier.waiting();
    let folder = format!("period={period}");
    let last = courier.with_records(async |records| last_told(records, &folder).await);
    // Without the records, no id can be told to be an earlier alert's.
    let last = last.unwrap_or_else(|| Told { sequence: fastrand::u32(..).into(), ..Told::default() });
    let triggers = match result {
        Ok(summary) => summary.severity.iter().flat_map(|severity| severity.triggers.clone()).collect(),
        Err(error) => unfinished(job, error).into_iter().collect_vec(),
    };
    let is_heard = |it: &&Trigger| job.alerts.named(&it.level).is_some_and(|level| !level.channels.is_empty());
    let heard = triggers.iter().filter(is_heard).collect_vec();
    let news = heard.iter().find(|trigger| !last.standing.iter().any(|earlier| trigger.repeats(earlier)));
    let alert = news.map(|news| {
        let alert = Alert::new(job, period, &news.level, triggers.clone(), (courier.clock)(), last.sequence);
        result.iter().fold(alert, Alert::with_figures)
    });
    if let Some(trigger) = heard.first().filter(|_| alert.is_none()) {
        let notice = format!("no new alert: the {} alert of {period} has been raised before", trigger.level);
        courier.notices.push(Notice::Sent(notice));
    }

    // A run that could not finish does not show that anything has ceased.
    let unrefuted = last.standing.iter().filter(|it| result.is_err() && it.rule != Signal::Unfinished.name());
    let standing = heard.into_iter().chain(unrefuted).cloned().collect_vec();
    // The outbox comes first, or a kill could leave an alert that counts as told and is never sent.
    alert.iter().for_each(|alert| courier.enqueue(alert));
    let mut is_first = true;
    if alert.is_some() || standing != last.standing {
        let told = Told { kind: "alert".to_owned(), sequence: last.sequence + 1, standing, alert: alert.clone() };
        let file = format!("{folder}/{:010}", told.sequence);
        is_first = courier.with_records(async |records| records.create(&file, &told).await) != Some(false);
    }
    // If another run took the same step at the same moment, that one sends the alert.
    let is_taken = |courier: &mut Courier, alert: &Alert| {
        let other = courier.with_records(async |records| last_told(records, &folder).await);
        other.and_then(|told| told.alert).is_some_and(|other| other.id == alert.id)
    };
    let alert = alert.filter(|alert| is_first || !is_taken(&mut courier, alert));
    alert.iter().chain(&waiting).unique_by(|alert| &alert.id).for_each(|alert| courier.deliver(alert));
    courier.inspect_channels();
    courier.notices
}

async fn last_told(records: &Records, folder: &str) -> Result<Told> {
    let Some(last) = records.names(folder).await?.pop() else { return Ok(Told::default()) };
    Ok(records.read(&format!("{folder}/{last}")).await?.unwrap_or_default())
}

fn unfinished(job: &Job, error: &Error) -> Option<Trigger> {
    // A retry that fails in the same way has another folder.
    let identity = |cause: &str| cause.split_whitespace().filter(|word| !word.contains("run=")).join(" ");
    let signs = error.causes().zip(error.shareable_causes());
    let signs = signs.map(|(cause, found)| Sign { identity: identity(&cause), found }).collect_vec();
    Some(signalled(job.alerts.level_of(Signal::Unfinished)?, Signal::Unfinished, &signs))
}
