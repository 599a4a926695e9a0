//! The chain of runs that hands open items from period to period, and the checks that it is neither stale nor broken.
//!
//! A link is stale if its earlier period has a newer run than the one that the later period took its items from. Each
//! run checks the last few links. A run that has later periods leaves a marker, so that older links are checked too.

use std::collections::{BTreeSet, HashMap};

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::History;
use super::history::LISTINGS_AT_ONCE;
use crate::breaks::StoredRun;
use crate::error::Result;
use crate::model::{Ancestry, FORMAT, Period, RequiredRerun, RunName, Schedule, counted};

/// The number of earlier runs that a run records.
const MAX_ANCESTORS: usize = 100;
/// The number of most recent links that every run checks.
const RECENT_LINKS: usize = 3;
const MARKERS_DIRECTORY: &str = "reruns";

/// Where a period stands among the runs so far.
#[derive(Default)]
pub struct Chain {
    pub previous: Option<StoredRun>,
    /// The previous run's, with that run added to its ancestors and the required reruns brought up to date.
    pub ancestry: Ancestry,
    /// The periods that have a directory, oldest first.
    pub periods: Vec<Period>,
    /// The last period that has a run, if it is later than this one.
    pub last_period: Option<Period>,
    pub notes: Vec<String>,
    /// The note that later periods have run already.
    pub overtaken: Option<String>,
    pub periods_never_ran: u64,
    /// The period has had a run since it ended.
    pub is_rerun: bool,
}

impl Chain {
    /// The command that runs `first` and all later periods again, as part of a sentence. `period` is the run's.
    pub fn describe_repair(&self, first: &Period, period: &Period) -> String {
        format!(
            "`tieout backfill JOB --from {first} --to {}` repairs that",
            self.last_period.as_ref().unwrap_or(period)
        )
    }

    /// Adds `rerun`, unless its period is required already.
    pub fn require_rerun(&mut self, rerun: RequiredRerun) {
        if self.ancestry.required_reruns.iter().all(|known| known.period != rerun.period) {
            self.ancestry.required_reruns.push(rerun);
        }
    }

    /// Counts the periods that never ran between the ancestors, and notes the first.
    fn note_gaps(&mut self, schedule: &Schedule, period: &Period) -> Result<()> {
        let ran: Vec<Period> =
            self.ancestry.ancestors.iter().filter_map(|run| schedule.period(&run.period).ok()).collect();
        let gaps = ran.iter().chain([period]).tuple_windows();
        let mut missing = gaps.flat_map(|(before, after)| before.following().take_while(move |other| other < after));
        let Some(first) = missing.next() else { return Ok(()) };
        self.periods_never_ran = 1 + missing.count() as u64;
        self.notes.push(format!(
            "{} from {first} on never ran, so open items may be missing or may have cleared; {}",
            counted(self.periods_never_ran, "earlier period"),
            self.describe_repair(&first, period)
        ));
        Ok(())
    }
}

impl History<'_> {
    pub async fn load_chain(&self, schedule: &Schedule, period: &Period) -> Result<Chain> {
        let periods = self.periods(schedule).await?;
        let earlier = || periods.iter().rev().filter(|other| *other < period);
        let (mut recent, later, own) = futures::try_join!(
            self.committed(earlier(), RECENT_LINKS + 1),
            self.committed(periods.iter().rev().filter(|other| *other > period), 1),
            self.committed(periods.iter().filter(|other| *other == period), 1),
        )?;
        let mut chain = Chain {
            last_period: later.into_iter().next().map(|(last, _)| last),
            is_rerun: own.iter().any(|(_, run)| *run > self.new_id(period.end())),
            periods: periods.clone(),
            ..Chain::default()
        };
        if chain.last_period.is_some() {
            let repair = chain.describe_repair(&period.next()?, period);
            chain.overtaken = Some(format!(
                "later periods have run already, and their open items do not follow from this run; {repair}"
            ));
        }
        let Some((previous_period, run)) = recent.first().cloned() else {
            chain
                .notes
                .push(format!("this run starts a history in {}, with no earlier open items", self.get_directory()));
            return Ok(chain);
        };

        let previous = self.open(&previous_period.to_string(), &run).await?;
        match previous.read_ancestry().await? {
            Some(ancestry) => chain.ancestry = ancestry,
            // Format 1 has no record of its ancestors, and leaves no markers.
            None => {
                recent = self.committed(earlier(), MAX_ANCESTORS).await?;
                let names = recent[1..]
                    .iter()
                    .rev()
                    .map(|(period, run)| RunName { period: period.to_string(), run: run.clone() });
                chain.ancestry.ancestors = names.collect();
            }
        }
        let ancestors = &mut chain.ancestry.ancestors;
        ancestors.push(previous.name());
        ancestors.drain(..ancestors.len().saturating_sub(MAX_ANCESTORS));
        (chain.ancestry.format, chain.previous) = (FORMAT, Some(previous));
        chain.note_gaps(schedule, period)?;

        for rerun in std::mem::take(&mut chain.ancestry.required_reruns) {
            if self.newest(&rerun.period).await? == rerun.run {
                chain.require_rerun(rerun);
            }
        }
        let mut suspects = self.list_marked_periods(schedule, &previous_period, &chain.ancestry.ancestors).await?;
        suspects.extend(recent.into_iter().skip(1).map(|(period, _)| period));
        let stale_links = stream::iter(&suspects).map(|suspect| self.check_link(suspect, &periods, &previous_period));
        let stale_links: Vec<_> = stale_links.buffered(LISTINGS_AT_ONCE).try_collect().await?;
        stale_links.into_iter().flatten().for_each(|rerun| chain.require_rerun(rerun));
        Ok(chain)
    }

    /// The periods before `previous` with a marker that no earlier run has followed up.
    async fn list_marked_periods(
        &self,
        schedule: &Schedule,
        previous: &Period,
        ancestors: &[RunName],
    ) -> Result<BTreeSet<Period>> {
        let (markers, mut periods) = (self.log().records(MARKERS_DIRECTORY), BTreeSet::new());
        let ancestors: HashMap<&str, &str> = ancestors.iter().map(|name| (&*name.period, &*name.run)).collect();
        for partition in markers.list_partitions(schedule).await?.iter().filter(|partition| *partition >= previous) {
            for name in markers.names(&partition.to_string()).await? {
                let marker =
                    name.split_once('_').filter(|(period, run)| ancestors.get(period).is_none_or(|known| known < run));
                periods.extend(marker.and_then(|(period, _)| schedule.period(period).ok()).filter(|it| it < previous));
            }
        }
        Ok(periods)
    }

    /// The run after `period`, up to `last`, if it has not taken its open items from the newest run of `period`.
    async fn check_link(&self, period: &Period, periods: &[Period], last: &Period) -> Result<Option<RequiredRerun>> {
        let (label, later) = (period.to_string(), periods.iter().filter(|other| period < *other && *other <= last));
        let (newest, mut successors) = futures::try_join!(self.newest(&label), self.committed(later, 1))?;
        let Some((newest, (successor, run))) = newest.zip(successors.pop()) else { return Ok(None) };
        let is_current = match self.summary(&successor.to_string(), &run).await?.previous {
            Some(taken) if taken.period == label && taken.run == newest => true,
            Some(taken) if taken.period == label => {
                let (taken, newest) = futures::join!(self.open(&label, &taken.run), self.open(&label, &newest));
                let fingerprint = newest?.manifest.fingerprint;
                taken.is_ok_and(|taken| taken.manifest.fingerprint == fingerprint)
            }
            // The run that it followed has been deleted.
            Some(taken) if taken.period > label => true,
            Some(_) => false,
            // The history started after `period`, which has nothing to hand on.
            None => self.summary(&label, &newest).await?.checks.values().all(|check| check.figures().open == Some(0)),
        };
        Ok((!is_current).then(|| RequiredRerun {
            reason: format!("{period} was run after {successor}, whose open items are therefore out of date"),
            period: successor.to_string(),
            run: Some(run),
        }))
    }

    /// The newest run of the last period before `period` that has one.
    pub async fn find_predecessor(&self, periods: &[Period], period: &Period) -> Result<Option<RunName>> {
        let mut runs = self.committed(periods.iter().rev().filter(|other| *other < period), 1).await?;
        Ok(runs.pop().map(|(period, run)| RunName { period: period.to_string(), run }))
    }

    /// If `periods` has one after `period`, tells its successors to check the link from `run`.
    pub async fn mark_rerun(&self, periods: &[Period], period: &Period, run: &str) -> Result<()> {
        let Some(last) = periods.last().filter(|last| *last > period) else { return Ok(()) };
        let name = RunName { period: period.to_string(), run: run.to_owned() };
        self.log().records(MARKERS_DIRECTORY).create(&format!("{last}/{period}_{run}"), &name).await.map(drop)
    }
}
