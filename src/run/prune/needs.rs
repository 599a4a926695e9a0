//! Which committed runs someone still needs, and how much of each.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, stream};
use itertools::Itertools;
use jiff::Timestamp;

use super::Kept;
use super::folders::RunFiles;
use crate::breaks::Folder;
use crate::error::Result;
use crate::events::Deed;
use crate::job::{Assertion, Job};
use crate::model::{ALL_PERIODS, Outcome, Side};
use crate::run::History;

const RUNS_AT_ONCE: usize = 32;

pub struct Needs {
    /// By id, the runs that stay whole.
    pub whole: HashMap<String, Kept>,
    /// The ids of the runs whose open items another run has taken over, or would if it ran.
    pub followed: HashSet<String>,
}

impl Needs {
    /// `runs` are of one history, and sorted. Those that started after `old` stay whole.
    pub async fn of(history: &History<'_>, job: &Job, runs: &[&RunFiles], old: Timestamp) -> Result<Self> {
        let committed = runs.iter().filter(|run| run.is_committed());
        let speaking: HashMap<&str, &RunFiles> = committed.clone().map(|run| (&*run.period, *run)).collect();
        let period = |run: &&&RunFiles| job.schedule.as_ref()?.period(&run.period).ok();
        let last = speaking.values().max_by_key(|run| (period(run), &run.id)).into_iter();

        let mut whole: HashMap<_, _> =
            last.chain(speaking.get(ALL_PERIODS)).map(|run| (run.id.clone(), Kept::Newest)).collect();
        let events = history.log().read_unpartitioned().await?.into_iter().map(|(_, event)| event);
        let signatures = events.filter(|event| matches!(event.deed, Deed::Signature(_)));
        whole.extend(signatures.map(|event| (event.run.run, Kept::Signed)));
        for run in committed.clone().filter(|run| run.started_at > old) {
            whole.entry(run.id.clone()).or_insert(Kept::Young);
        }

        // A replay reads the run that was the predecessor then, though another may speak for that period now.
        // One that cannot be opened cannot be replayed either.
        let previous = async |run: &&RunFiles| history.open(&run.period, &run.id).await.ok()?.summary.previous;
        let previous = stream::iter(committed.filter(|run| whole.contains_key(&run.id))).map(previous);
        let previous: Vec<_> = previous.buffered(RUNS_AT_ONCE).collect().await;
        let previous = previous.into_iter().flatten().map(|name| name.run);
        let followed = speaking.values().map(|run| run.id.clone()).chain(previous).collect();
        Ok(Self { whole, followed })
    }
}

/// The folders that a run of `job` reads in its predecessor.
pub fn handed_on<'a>(job: &Job, checks: impl Iterator<Item = &'a str>) -> Vec<String> {
    let folders = |check: &'a str| {
        let assertion = job.checks.get(check).map(|check| &check.assertion);
        let has_cutoff = matches!(assertion, Some(Assertion::Match(matching)) if matching.cutoff.is_some());
        let unpaired = Side::BOTH.map(|side| Folder::Diffs(Outcome::only(side)));
        let for_cutoff = unpaired.into_iter().chain([Folder::Pairs]).filter(move |_| has_cutoff);
        for_cutoff.chain([Folder::Open]).map(|folder| folder.path(check))
    };
    checks.flat_map(folders).collect_vec()
}
