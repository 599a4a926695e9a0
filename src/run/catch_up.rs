//! The earlier periods that `run --catch-up` runs first.

use std::collections::BTreeSet;

use super::look_back::LookBack;
use super::{History, Inputs, Options};
use crate::check::Depth;
use crate::error::{Error, Result};
use crate::job::{Job, Source, TableVersion};
use crate::model::Period;
use crate::source::is_snapshot;
use crate::workers::wait;

pub struct CatchUpPeriod {
    pub period: Period,
    /// It never ran, and may have no input, as on a weekend.
    pub is_optional: bool,
}

/// The periods before that of `options`, oldest first, that are restated, stale or missing, or follow such a period.
pub fn plan_catch_up(job: &Job, options: &Options) -> Result<Vec<CatchUpPeriod>> {
    let Some((schedule, period)) = job.schedule.as_ref().zip(options.period.as_ref()) else { return Ok(Vec::new()) };
    let (inputs, stores) = (Inputs::open(job, options, Depth::FirstRows)?, &options.stores);
    let Some(previous) = &inputs.chain.previous else { return Ok(Vec::new()) };
    let history = History::new(stores, &options.out, job);
    let found =
        wait(LookBack { job, stores, history: &history, inputs: &inputs, schedule, period }.find_unchecked_files())?;

    let reruns = inputs.chain.ancestry.required_reruns.iter().filter_map(|rerun| schedule.period(&rerun.period).ok());
    let mut required: BTreeSet<Period> = reruns.chain(found.unchecked.into_iter().map(|file| file.period)).collect();
    let followers = inputs
        .chain
        .periods
        .iter()
        .filter(|other| required.first().is_some_and(|first| first < *other && *other < period));
    let followers = wait(history.committed(followers, usize::MAX))?;
    required.extend(followers.into_iter().map(|(period, _)| period));

    let sources = || inputs.datasets.keys().map(|name| &job.sources[name]);
    let overwritten =
        sources().find(|source| !keeps_past_periods(source) && !is_snapshot(job, &inputs.datasets, &source.name));
    if let Some((source, first)) = overwritten.zip(required.first()) {
        return Err(Error::job(format!("`--catch-up` cannot run {first} again: `{}` has the same `path` in every period", *source.name))
            .at(&source.name.place)
            .help("restore each period's file and run that period, or declare the source with `snapshot: true` or `period_by`"));
    }
    let can_run_gaps = overwritten.is_none() && sources().any(keeps_past_periods);
    let gaps =
        schedule.period(&previous.summary.period)?.following().take_while(|other| can_run_gaps && other < period);
    let periods: BTreeSet<Period> = gaps.chain(required.iter().cloned()).collect();
    Ok(periods.into_iter().map(|period| CatchUpPeriod { is_optional: !required.contains(&period), period }).collect())
}

/// Whether a run of a past period reads that period's rows of `source`.
fn keeps_past_periods(source: &Source) -> bool {
    source.has_dated_path()
        || source.period_by.is_some()
        || matches!(source.table_version.as_deref(), Some(TableVersion::PeriodEnd))
}
