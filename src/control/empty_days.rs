//! The default `no_gaps`: a day for which no source of a check has a file gives no break, and would pass unnoticed.

use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use jiff::Timestamp;

use crate::error::Result;
use crate::job::{Job, Source};
use crate::model::{ControlFailure, ControlSummary, Every, Period, Schedule};
use crate::source::Dataset;

/// One failed control for each set of sources that has such days. Only the days that have ended by `now` count.
pub fn find_days_without_files(
    job: &Job,
    datasets: &IndexMap<String, Arc<Dataset>>,
    period: &Period,
    now: Timestamp,
) -> Result<Vec<ControlSummary>> {
    let first_day = Schedule { every: Every::Day, zone: job.zone() }.containing(period.start())?;
    let days = [first_day.clone()].into_iter().chain(first_day.following());
    let days = days.take_while(|day| period.start() <= day.start() && day.end() <= period.end().min(now)).collect_vec();
    let list_stored_sources = |check: &crate::job::Check| {
        let sources = job.sources_behind(check.assertion.uses().into_iter().map(|(name, _)| name));
        sources.into_iter().filter(|source| source.derivation.is_none()).collect_vec()
    };
    let get_names = |sources: &Vec<&Source>| sources.iter().map(|source| source.name.as_str()).join("`, `");
    let groups = job.checks.values().map(list_stored_sources).unique_by(get_names);
    let find_gaps = |sources: Vec<&Source>| {
        let is_empty_on = |day: &Period, source: &Source| {
            let mut paths = source.paths.iter().flat_map(|template| template.expand(Some(day)));
            source.has_dated_path() && paths.all(|path| datasets[&*source.name].empty_paths.contains(&path))
        };
        let first = sources.first().filter(|_| sources.iter().all(|source| !source.controls.overrides_no_gaps))?;
        let empty_days = days.iter().filter(|day| sources.iter().all(|source| is_empty_on(day, source)));
        let failures = empty_days.map(|day| {
            ControlFailure::new(format!(
                "there is no file for {day} in any of `{}`; if that is normal, set `no_gaps` to `business day` or `false`",
                get_names(&sources)
            ))
        });
        let failures = failures.collect_vec();
        (!failures.is_empty()).then(|| ControlSummary::new(&first.name, "no_gaps", failures))
    };
    Ok(groups.filter_map(find_gaps).collect())
}
