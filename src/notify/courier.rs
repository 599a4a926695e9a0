//! Delivery. An alert lies in the outbox from before its first try until every channel has it, so neither a failure
//! nor a kill loses it. The outbox holds nothing else, so a long history costs a run nothing.

use std::collections::HashSet;
use std::time::Duration;

use futures::future::join_all;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::email::Mailer;
use super::transport::{Endpoint, Failure};
use super::{Alert, Clock, chat};
use crate::error::{Error, Result};
use crate::events::{Log, Records};
use crate::job::{Channel, Job, Service};
use crate::model::{ALL_PERIODS, Trigger, counted};
use crate::workers::wait;

/// Before the second try and the third.
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(3)];
/// A server that asks for a longer one is left to a later run.
const MOST_PAUSE: Duration = Duration::from_secs(30);
/// A store that hangs may be the very thing to tell of.
const STORE_PATIENCE: Duration = Duration::from_secs(10);
const GIVE_UP_AFTER: SignedDuration = SignedDuration::from_hours(7 * 24);
/// DingTalk bans a bot that sends more than 20 messages in a minute.
const MOST_SENT: usize = 10;

/// What a person should know about a delivery.
pub enum Notice {
    Sent(String),
    Trouble(String),
}

#[derive(Serialize)]
struct Delivery<'a> {
    kind: &'static str,
    alert: &'a str,
    channel: String,
    at: Timestamp,
    tries: usize,
    failure: Option<&'a str>,
}

pub struct Courier<'a> {
    pub(super) job: &'a Job,
    pub(super) clock: Clock,
    /// None once the store has failed: alerts then go out unrecorded.
    records: Option<Records>,
    /// The channels that have failed, which are not tried again with the next alert.
    down: HashSet<String>,
    sent: usize,
    pub(super) notices: Vec<Notice>,
}

impl<'a> Courier<'a> {
    pub fn new(job: &'a Job, log: Option<&Log>, clock: Clock) -> Self {
        let records = log.map(|log| log.records("alerts"));
        Self { job, clock, records, down: HashSet::new(), sent: 0, notices: Vec::new() }
    }

    /// Does `work` on the records, unless they are out of reach.
    pub(super) fn with_records<T>(&mut self, work: impl AsyncFnOnce(&Records) -> Result<T>) -> Option<T> {
        let records = self.records.as_ref()?;
        let done = wait(async { tokio::time::timeout(STORE_PATIENCE, work(records)).await });
        let done = done.unwrap_or_else(|_| Err(Error::input("the store does not answer")));
        done.map_err(|error| {
            self.records = None;
            let cause = error.causes().join("; ");
            self.notices.push(Notice::Trouble(format!("alerts cannot be recorded, so one may be repeated: {cause}")));
        })
        .ok()
    }

    /// The alerts that earlier commands could not deliver, the oldest first.
    pub(super) fn waiting(&mut self) -> Vec<Alert> {
        let waiting = self.with_records(async |records| records.read_all::<Alert>("outbox").await);
        waiting.into_iter().flatten().sorted_by_key(|alert| alert.at).collect()
    }

    pub(super) fn enqueue(&mut self, alert: &Alert) {
        self.with_records(async |records| records.create(&format!("outbox/{}", alert.id), alert).await);
    }

    /// Sends one alert outside a run. The next run that alerts tries again if this fails.
    pub fn post(mut self, alert: &Alert) -> Vec<Notice> {
        self.enqueue(alert);
        self.deliver(alert);
        self.notices
    }

    /// Sends an alert from the outbox to each channel that does not have it yet.
    pub(super) fn deliver(&mut self, alert: &Alert) {
        if self.sent >= MOST_SENT {
            return;
        }
        let (alerts, clock) = (&self.job.alerts, self.clock);
        // The job may have changed since.
        let level = alerts.named(&alert.level).filter(|level| !level.channels.is_empty()).or(alerts.loudest());
        let record =
            |channel: &Channel| format!("deliveries/{}/{}-{}", alert.id, channel.service.name(), channel.address);
        let mut channels = level.iter().flat_map(|level| &level.channels).unique_by(|it| it.to_string()).collect_vec();
        channels.retain(|it| self.with_records(async |records| records.has(&record(it)).await) != Some(true));
        let (skipped, channels): (Vec<_>, Vec<_>) =
            channels.into_iter().partition(|channel| self.down.contains(&channel.to_string()));
        self.sent += usize::from(!channels.is_empty());

        let (name, mut is_delivered) = (format!("the {} alert of {}", alert.level, alert.period), skipped.is_empty());
        let is_stale = clock().duration_since(alert.at) > GIVE_UP_AFTER;
        let results = wait(join_all(channels.iter().map(|channel| persist(channel, alert, clock))));
        for (channel, (tries, result)) in channels.into_iter().zip(results) {
            let (at, failure) = (clock(), result.as_ref().err().map(|failure| failure.cause.as_str()));
            let delivery =
                Delivery { kind: "delivery", alert: &alert.id, channel: channel.to_string(), at, tries, failure };
            let is_sent = result.as_ref().err().is_none_or(|failure| failure.is_partial);
            let suffix = if is_sent { String::new() } else { format!("-failed-{}", at.as_microsecond()) };
            let file = record(channel) + &suffix;
            let is_kept = self.with_records(async |records| records.create(&file, &delivery).await).is_some();
            let next = if is_kept && !is_stale { "; the next run tries again" } else { "" };
            self.notices.push(match failure {
                None => Notice::Sent(format!("sent {name} to {channel}")),
                Some(cause) if is_sent => Notice::Trouble(format!("sent {name} to {channel}, but {cause}")),
                Some(cause) => {
                    is_delivered = false;
                    self.down.insert(channel.to_string());
                    let tries = counted(tries as u64, "attempt");
                    Notice::Trouble(format!("{name} was not delivered to {channel} in {tries}: {cause}{next}"))
                }
            });
        }
        if is_stale && !is_delivered {
            self.notices.push(Notice::Trouble(format!("{name} is over a week old, and is given up")));
        }
        if is_stale || is_delivered {
            // If the store refuses, the records of delivery still keep the alert from being sent again.
            self.with_records(async |records| Ok(records.remove(&format!("outbox/{}", alert.id)).await.is_ok()));
        }
    }

    /// Tells of channels that could not be used, before the day on which they are needed.
    pub(super) fn inspect_channels(&mut self) {
        let channels = self.job.alerts.0.iter().flat_map(|level| &level.channels).unique_by(|it| it.to_string());
        for channel in channels.filter(|channel| !self.down.contains(&channel.to_string())) {
            let failure = match channel.service {
                Service::Email => Mailer::of(channel).err(),
                _ => Endpoint::of(channel).err(),
            };
            self.notices.extend(failure.map(|it| Notice::Trouble(format!("{channel} is unusable: {}", it.cause))));
        }
    }
}

/// Sends a test alert down each of the job's channels, and records nothing. It gives each channel with its first level,
/// such as `P0 slack ONCALL_URL`, and why it failed if it did.
pub fn test(job: &Job, clock: Clock) -> Vec<(String, Result<(), String>)> {
    let channels = job.alerts.0.iter().flat_map(|level| level.channels.iter().map(move |channel| (level, channel)));
    let tests = channels.unique_by(|(_, channel)| channel.to_string()).map(async |(level, channel)| {
        let trigger = Trigger {
            level: level.name.clone(),
            rule: "test".to_owned(),
            check: None,
            found: "alerts will come here. This is a test, and nothing is wrong.".to_owned(),
            count: 0,
            digest: String::new(),
        };
        let alert = Alert::new(job, ALL_PERIODS, &level.name, vec![trigger], clock(), fastrand::u64(..));
        let (_, result) = persist(channel, &Alert { about: "test".to_owned(), ..alert }, clock).await;
        (format!("{} {channel}", level.name), result.map_err(|failure| failure.cause))
    });
    wait(join_all(tests))
}

/// Tries until it works, or cannot, and tells how often.
async fn persist(channel: &Channel, alert: &Alert, clock: Clock) -> (usize, Result<(), Failure>) {
    let mut tries = 0;
    loop {
        let result = send(channel, alert, clock()).await;
        let asked = result.as_ref().err().and_then(|failure| failure.retry_after).filter(|it| *it <= MOST_PAUSE);
        match asked.zip(PAUSES.get(tries)) {
            Some((asked, least)) => tokio::time::sleep(asked.max(*least)).await,
            None => return (tries + 1, result),
        }
        tries += 1;
    }
}

async fn send(channel: &Channel, alert: &Alert, now: Timestamp) -> Result<(), Failure> {
    let endpoint = || Endpoint::of(channel);
    match channel.service {
        Service::Webhook => {
            let mut json = serde_json::json!(alert);
            json["text"] = alert.text(str::to_owned, usize::MAX).into();
            endpoint()?.call(&alert.id, &json, now).await
        }
        Service::Slack => chat::slack(&endpoint()?, alert).await,
        Service::Feishu => chat::feishu(&endpoint()?, alert, now).await,
        Service::DingTalk => chat::dingtalk(&endpoint()?, alert, now).await,
        Service::Email => Mailer::of(channel)?.send(alert).await,
    }
}
