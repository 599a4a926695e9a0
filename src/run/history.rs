//! A job's committed runs. There is no index to keep in step: the folders are the history.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use super::Stretch;
use crate::breaks::StoredRun;
use crate::error::{Error, Result};
use crate::events::{Log, list_periods};
use crate::job::Job;
use crate::model::{ALL_PERIODS, Period, Schedule, Summary, sha256};
use crate::store::{self, Location, SUMMARY, Stores};

/// How a run's id starts.
pub(super) const ID_TIME: &str = "%Y%m%dT%H%M%S%6fZ";
pub(super) const LISTINGS_AT_ONCE: usize = 32;

/// The runs of one job with one set of `--var` values.
#[derive(Clone)]
pub struct History<'a> {
    stores: &'a Stores,
    folder: Location,
    /// Ends the id of each run that has other values than the job's defaults.
    variant: Option<String>,
}

fn variant_of(vars: &BTreeMap<String, String>) -> Option<String> {
    (!vars.is_empty()).then(|| sha256(serde_json::json!(vars).to_string())[..12].to_owned())
}

pub(super) fn variant_in(run: &str) -> Option<&str> {
    run.split_once("-v").map(|(_, variant)| variant)
}

/// None for a name that is not a run's id.
pub(super) fn started_at(run: &str) -> Option<Timestamp> {
    let (time, _) = run.split_once('-').filter(|_| is_id(run))?;
    let (seconds, micros) = time.strip_suffix('Z')?.split_at_checked("20260301T000000".len())?;
    let seconds = Offset::UTC.to_timestamp(DateTime::strptime("%Y%m%dT%H%M%S", seconds).ok()?).ok()?;
    seconds.checked_add(SignedDuration::from_micros(micros.parse().ok()?)).ok()
}

fn is_id(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

/// A run's folder, relative to its job's.
pub(super) fn folder(period: &str, run: &str) -> String {
    format!("period={period}/run={run}")
}

impl<'a> History<'a> {
    pub fn new(stores: &'a Stores, out: &Location, job: &Job) -> Self {
        Self { stores, folder: out.join(&job.name), variant: variant_of(&job.vars) }
    }

    /// The history that holds `run`, unless its folder was taken out of one.
    pub fn around(stores: &'a Stores, run: &StoredRun) -> Option<Self> {
        let history = Self::above(stores, &run.location, run);
        (history.location(&run.summary.period, &run.summary.run) == run.location).then_some(history)
    }

    /// The history of `run` if its folder were `location`.
    pub(super) fn above(stores: &'a Stores, location: &Location, run: &StoredRun) -> Self {
        Self { stores, folder: location.join("../.."), variant: variant_of(&run.summary.vars) }
    }

    /// The same job's history with other `--var` values.
    pub(super) fn with_variant(self, variant: Option<&str>) -> Self {
        Self { variant: variant.map(str::to_owned), ..self }
    }

    pub fn log(&self) -> Log {
        let variant = self.variant.as_ref().map_or(String::new(), |variant| format!("vars={variant}"));
        Log::new(self.stores, &self.folder, &format!("events/{variant}"))
    }

    /// An id that sorts by time, and that no run at the same moment has.
    pub fn new_id(&self, now: Timestamp) -> String {
        let variant = self.variant.as_ref().map_or(String::new(), |variant| format!("-v{variant}"));
        format!("{}-{:08x}{variant}", now.strftime(ID_TIME), fastrand::u32(..))
    }

    /// An id that sorts after those of all runs of `period`, even if one came from a clock that is ahead of `now`.
    pub async fn create_id(&self, period: &str, now: Timestamp) -> Result<String> {
        let ids = self.names(&self.folder.join(&format!("period={period}")), "run=").await?;
        let newest_start = ids.iter().filter(|id| self.is_ours(id)).filter_map(|id| started_at(id)).max();
        let earliest = newest_start.and_then(|start| start.checked_add(SignedDuration::from_micros(1)).ok());
        Ok(self.new_id(now.max(earliest.unwrap_or(now))))
    }

    pub fn get_directory(&self) -> &Location {
        &self.folder
    }

    pub fn location(&self, period: &str, run: &str) -> Location {
        self.folder.join(&folder(period, run))
    }

    async fn names(&self, folder: &Location, key: &str) -> Result<Vec<String>> {
        Ok(store::folders(self.stores, folder)
            .await?
            .iter()
            .filter_map(|name| name.strip_prefix(key))
            .map(str::to_owned)
            .collect())
    }

    /// The id of the run that speaks for `period`: the newest that was committed.
    pub async fn newest(&self, period: &str) -> Result<Option<String>> {
        Ok(self.last_runs(period, 1).await?.pop())
    }

    /// The ids of all of a period's committed runs, the oldest first.
    pub async fn runs(&self, period: &str) -> Result<Vec<String>> {
        self.last_runs(period, usize::MAX).await
    }

    async fn last_runs(&self, period: &str, most: usize) -> Result<Vec<String>> {
        let names = self.names(&self.folder.join(&format!("period={period}")), "run=").await?;
        let runs = stream::iter(names.into_iter().rev().filter(|run| self.is_ours(run))).map(async |run| {
            Ok(store::find(self.stores, &self.location(period, &run).join(SUMMARY)).await?.map(|_| run))
        });
        let runs = runs.buffered(LISTINGS_AT_ONCE.min(most)).filter_map(async |run: Result<_>| run.transpose());
        Ok(runs.take(most).try_collect::<Vec<_>>().await?.into_iter().rev().collect())
    }

    pub async fn summary(&self, period: &str, run: &str) -> Result<Summary> {
        StoredRun::summary_at(self.stores, &self.location(period, run)).await
    }

    pub async fn open(&self, period: &str, run: &str) -> Result<StoredRun> {
        StoredRun::open(self.stores, self.location(period, run)).await
    }

    /// The periods that have a folder, the oldest first.
    pub async fn periods(&self, schedule: &Schedule) -> Result<Vec<Period>> {
        list_periods(self.stores, &self.folder, "period=", schedule).await
    }

    /// The run that speaks for `period` or, if none is given, for the last period that has run.
    pub async fn speaking(&self, schedule: Option<&Schedule>, period: Option<&Period>) -> Result<StoredRun> {
        let label = match (schedule, period) {
            (Some(schedule), None) => {
                let last = self.committed(self.periods(schedule).await?.iter().rev(), 1).await?.pop();
                last.map(|(period, _)| period.to_string())
            }
            _ => Some(period.map_or(ALL_PERIODS.to_owned(), Period::to_string)),
        };
        if let Some(label) = label
            && let Some(run) = self.newest(&label).await?
        {
            return self.open(&label, &run).await;
        }
        Err(self.lacks(&period.map_or(String::new(), |period| format!(" of {period}"))))
    }

    /// The runs that speak for the last `most` periods of `stretch` that have one, the oldest first.
    pub async fn newest_of_each(
        &self,
        schedule: Option<&Schedule>,
        stretch: &Stretch,
        most: usize,
    ) -> Result<Vec<StoredRun>> {
        let names: Vec<(String, String)> = match schedule {
            Some(schedule) => {
                let periods = self.periods(schedule).await?;
                let wanted = periods.iter().rev().filter(|period| stretch.holds(period));
                let runs = self.committed(wanted, most).await?;
                runs.into_iter().rev().map(|(period, run)| (period.to_string(), run)).collect()
            }
            None => self.newest(ALL_PERIODS).await?.map(|run| (ALL_PERIODS.to_owned(), run)).into_iter().collect(),
        };
        stream::iter(&names).map(|(period, run)| self.open(period, run)).buffered(LISTINGS_AT_ONCE).try_collect().await
    }

    /// The run with this id, in whatever period.
    pub async fn with_id(&self, run: &str) -> Result<StoredRun> {
        let labels = self.names(&self.folder, "period=").await?;
        let is_id = is_id(run) && self.is_ours(run);
        let summaries = stream::iter(labels.iter().rev().filter(|_| is_id)).map(async |label| {
            Ok::<_, Error>(store::find(self.stores, &self.location(label, run).join(SUMMARY)).await?.map(|_| label))
        });
        let mut summaries = summaries.buffered(LISTINGS_AT_ONCE);
        while let Some(found) = summaries.try_next().await? {
            if let Some(label) = found {
                return self.open(label, run).await;
            }
        }
        Err(self.lacks(&format!(" `{run}`")))
    }

    pub fn lacks(&self, which: &str) -> Error {
        Error::job(format!("{} holds no run{which}", self.folder))
            .help("run the job first, and give the same `--out` and `--var` here")
    }

    fn is_ours(&self, run: &str) -> bool {
        variant_in(run) == self.variant.as_deref()
    }

    /// Up to `most` of `periods` that have a run, each with its id.
    pub(super) async fn committed(
        &self,
        periods: impl Iterator<Item = &Period>,
        most: usize,
    ) -> Result<Vec<(Period, String)>> {
        let runs = stream::iter(periods)
            .map(async |period| Ok(self.newest(&period.to_string()).await?.map(|run| (period.clone(), run))));
        runs.buffered(LISTINGS_AT_ONCE.min(most))
            .filter_map(async |run: Result<_>| run.transpose())
            .take(most)
            .try_collect()
            .await
    }
}
