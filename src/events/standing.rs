//! The replay: where a break stands in one period, after the acts on it.

use std::collections::HashMap;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{Act, Action, Deed, Event, Item};
use crate::model::{ALL_PERIODS, Attribution, Period, Schedule, Written};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum State {
    #[default]
    Open,
    Explained,
    #[value(alias = "written_off")]
    WrittenOff,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            State::Open => "open",
            State::Explained => "explained",
            State::WrittenOff => "written_off",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Standing {
    pub state: State,
    pub assignee: Option<String>,
    /// Why it is explained or written off; else the last thing said about it.
    pub comment: Option<String>,
    /// The last day of its explanation, which may have passed.
    pub until: Option<Date>,
    pub attribution: Option<Attribution>,
    /// The last thing said, even where `comment` does not show it.
    #[serde(skip)]
    remark: Option<String>,
    /// The first period in which it is written off.
    #[serde(skip)]
    pub written_off_from: Option<String>,
}

impl Standing {
    /// `day` is the one that explanations must last through.
    fn apply(&mut self, act: &Act, from: &str, day: Date) {
        match &act.action {
            Action::Assign { to } => self.assignee = Some(to.clone()),
            Action::Comment => {}
            Action::Explain { until } => {
                self.state = if until.is_some_and(|until| until < day) { State::Open } else { State::Explained };
                (self.until, self.written_off_from) = (*until, None);
            }
            Action::WriteOff => {
                (self.state, self.until) = (State::WrittenOff, None);
                self.written_off_from.get_or_insert_with(|| from.to_owned());
            }
            Action::Reopen => *self = Self { assignee: self.assignee.take(), ..Self::default() },
        }
        self.attribution = act.attribution.or(self.attribution);
        if act.reason.is_some() {
            self.remark = act.reason.clone();
            if self.state == State::Open || act.action.rivals(&Action::Reopen) {
                self.comment = act.reason.clone();
            }
        }
    }
}

/// The acts on breaks that bear on one period.
pub struct Acts {
    schedule: Option<Schedule>,
    day: Date,
    /// By break id, in the order of the replay.
    events: HashMap<String, Vec<Event>>,
    /// The files that they came from, sorted.
    pub files: Vec<Written>,
    /// By break id, the paths of its events.
    paths: HashMap<String, Vec<String>>,
}

/// The ids of a write-off and of the event that reopened it.
pub struct ReopenedWriteOff<'a> {
    pub write_off_id: &'a str,
    pub reopening_id: &'a str,
    /// The first period that the reopening changes.
    pub from: &'a str,
}

impl Acts {
    /// `now` matters only where there is no period.
    pub fn new(
        log: Vec<(Written, Event)>,
        schedule: Option<&Schedule>,
        period: Option<&Period>,
        now: Timestamp,
    ) -> Self {
        let day = period.map_or_else(|| TimeZone::UTC.to_datetime(now).date(), Period::last_day);
        let (events, files, paths) = Default::default();
        let mut acts = Self { schedule: schedule.cloned(), day, events, files, paths };
        let start = period.map_or(Timestamp::MIN, Period::start);
        for (file, event) in log {
            if let Deed::Break { item, from, .. } = &event.deed
                && acts.start(from).is_some_and(|from| from <= start)
            {
                acts.paths.entry(item.break_id.clone()).or_default().push(file.path.clone());
                acts.files.push(file);
                acts.events.entry(item.break_id.clone()).or_default().push(event);
            }
        }
        acts.files.sort_by(|a, b| a.path.cmp(&b.path));
        for events in acts.events.values_mut() {
            events.sort_by_cached_key(|event| match event.deed {
                Deed::Break { sequence, .. } => (sequence, event.at, event.id.clone()),
                _ => Default::default(),
            });
            // An event that was recorded while a period started has a file in two partitions.
            events.dedup_by(|a, b| a.id == b.id);
        }
        acts
    }

    /// None for a period that the job no longer has.
    fn start(&self, label: &str) -> Option<Timestamp> {
        match &self.schedule {
            Some(schedule) => schedule.period(label).ok().map(|period| period.start()),
            None => (label == ALL_PERIODS).then_some(Timestamp::MIN),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    /// The events on any break with this id.
    pub fn on(&self, break_id: &str) -> &[Event] {
        self.events.get(break_id).map_or(&[], Vec::as_slice)
    }

    /// The paths of the events on any break with this id.
    pub fn get_paths(&self, break_id: &str) -> &[String] {
        self.paths.get(break_id).map_or(&[], Vec::as_slice)
    }

    /// `first_seen` is the period since which the item has been open without a pause.
    pub fn standing(&self, now: &Item, first_seen: &str) -> Standing {
        let mut standing = Standing::default();
        for event in self.on(&now.break_id) {
            let Deed::Break { item: then, from, act, .. } = &event.deed else { continue };
            // Rows of another period may be the same rows seen again, or a new difference that looks alike. Nothing
            // tells which, so a write-off never reaches them.
            let is_found_again = || {
                let starts = [first_seen, &then.period, &now.period].map(|label| self.start(label));
                act.action != Action::WriteOff && starts[0].is_some() && starts.is_sorted()
            };
            if then.period != now.period && !is_found_again() {
                continue;
            }
            match &act.action {
                _ if then.values == now.values => standing.apply(act, from, self.day),
                Action::Assign { to } => standing.assignee = Some(to.clone()),
                _ => {}
            }
        }
        standing
    }

    /// Where a break would stand after one more act.
    pub fn after(&self, standing: &Standing, act: &Act, from: &str) -> Standing {
        let mut standing = standing.clone();
        standing.apply(act, from, self.day);
        standing
    }

    pub fn find_reopened_write_offs(&self) -> Vec<ReopenedWriteOff<'_>> {
        let mut reopened = Vec::new();
        for events in self.events.values() {
            let mut write_offs = HashMap::new();
            for event in events {
                let Deed::Break { item, from, act, .. } = &event.deed else { continue };
                match act.action {
                    Action::WriteOff => _ = write_offs.entry(item).or_insert(&event.id),
                    Action::Reopen if let Some(write_off_id) = write_offs.remove(item) => {
                        reopened.push(ReopenedWriteOff { write_off_id, reopening_id: &event.id, from });
                    }
                    _ => {}
                }
            }
        }
        reopened
    }
}
