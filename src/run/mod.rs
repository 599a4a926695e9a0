//! The pipeline: list and pin the inputs, plan the checks, run them, and commit the run with its summary.

mod catch_up;
mod chain;
mod checklist;
mod commit;
mod compare;
mod drill;
mod explain;
mod former_checks;
mod history;
mod history_controls;
mod impact;
mod inputs;
mod invariant;
mod look_back;
mod notes;
mod pins;
mod preparation;
pub mod prune;
mod review_events;
pub mod sign;
mod sql;
mod timeline;
mod validate;
pub mod verify;
pub mod verify_replay;

use std::sync::Arc;
use std::time::Instant;

use indexmap::IndexMap;
use itertools::Itertools;
use jiff::Timestamp;

use crate::check::{Checked, Depth, Reading};
use crate::error::{Error, Fault, Result};
use crate::job::Job;
use crate::model::{ALL_PERIODS, ControlSummary, Period, Summary};
use crate::source::Progress;
use crate::store::{Location, RunFolder, Stores};
use crate::workers::{Budget, contain, wait};
pub use catch_up::{CatchUpPeriod, plan_catch_up};
pub use checklist::checklist;
pub use compare::compare;
pub use drill::drill;
pub use explain::{Question, explain};
pub use history::History;
pub use impact::impact;
pub use inputs::Inputs;
pub use sql::Tables;
pub use timeline::Stretch;
pub use validate::{Validation, validate};

/// The functions here block. Their thread must have entered a multi-threaded tokio runtime.
#[derive(Clone)]
pub struct Options {
    /// None for a job without periods.
    pub period: Option<Period>,
    pub out: Location,
    pub budget: Budget,
    pub stores: Stores,
    pub now: Timestamp,
    pub watch: Option<Arc<dyn Watch>>,
    /// Reads the rows in the place of this process.
    pub cluster: Option<Arc<dyn Cluster>>,
}

pub trait Cluster: Send + Sync {
    /// Runs the checks and the controls, and brings their files into the run's folder.
    fn find(&self, run: &Run) -> Result<Findings>;
}

/// What a run has found in its rows.
#[derive(Default)]
pub struct Findings {
    pub checks: IndexMap<String, Checked>,
    /// Of the sources that were read to derive others.
    pub derived_from: Vec<Reading>,
    pub controls: Vec<ControlSummary>,
}

impl Findings {
    pub fn readings(&self) -> impl Iterator<Item = &Reading> {
        self.checks.values().flat_map(|check| &check.readings).chain(&self.derived_from)
    }
}

/// Is told how far a run has come.
pub trait Watch: Send + Sync {
    /// A check is about to read so many stored bytes.
    fn start(&self, check: &str, bytes: u64);
    fn advance(&self, bytes: u64);
}

impl Options {
    /// The period as a run's folder names it.
    pub fn label(&self) -> String {
        self.period.as_ref().map_or(ALL_PERIODS.to_owned(), Period::to_string)
    }

    /// Tells the watch that a check is about to read so many stored bytes.
    fn progress(&self, check: &str, bytes: u64) -> Option<Progress> {
        let watch = self.watch.clone().inspect(|watch| watch.start(check, bytes))?;
        Some(Arc::new(move |bytes| watch.advance(bytes)))
    }
}

/// For a `--check` that is none of those `known`.
fn unknown_check<'a>(name: &str, known: impl Iterator<Item = &'a String>) -> Error {
    Error::job(format!("the job has no check `{name}`")).suggest(name, known.map(String::as_str))
}

/// Learns conventions from the first rows and, if a later cell is a surprise, starts again and learns from all.
fn with_surveys<T>(
    job: &Job,
    options: &Options,
    inputs: Inputs,
    attempt: impl Fn(&Inputs, Depth) -> Result<T>,
) -> Result<T> {
    match attempt(&inputs, Depth::FirstRows) {
        // To reopen the files is to read rows, which executors do for themselves.
        Err(error) if error.fault() == Fault::Surprise => match options.cluster {
            Some(_) => attempt(&inputs, Depth::AllRows),
            None => attempt(&inputs.reopened(job)?, Depth::AllRows),
        },
        other => other,
    }
}

/// Runs one period. An error means that nothing was committed.
pub fn run(job: &Job, options: &Options) -> Result<Summary> {
    run_from(job, options, Instant::now(), Inputs::open(job, options, Depth::FirstRows)?)
}

/// How [`refresh`] came by its summary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refreshed {
    Ran,
    Unchanged,
}

/// Runs one period, unless its newest run had the same job, inputs, events and predecessor. The caller goes on to refresh
/// each period up to `last`, so only that one's run says that later periods are out of date.
pub fn refresh(job: &Job, options: &Options, last: &Period) -> Result<(Summary, Refreshed)> {
    let (started, mut inputs) = (Instant::now(), Inputs::open(job, options, Depth::FirstRows)?);
    inputs.chain.overtaken.take_if(|_| options.period.as_ref() != Some(last));
    let (history, period) = (History::new(&options.stores, &options.out, job), options.label());
    if let Some(newest) = wait(history.newest(&period))? {
        let newest = wait(history.open(&period, &newest))?;
        let failed_on_history = newest.summary.controls.iter().any(ControlSummary::depends_on_history);
        if newest.manifest.fingerprint == inputs.fingerprint(job) && !failed_on_history {
            return Ok((newest.summary, Refreshed::Unchanged));
        }
    }
    Ok((run_from(job, options, started, inputs)?, Refreshed::Ran))
}

fn run_from(job: &Job, options: &Options, started: Instant, inputs: Inputs) -> Result<Summary> {
    with_surveys(job, options, inputs, |inputs, depth| {
        let history = History::new(&options.stores, &options.out, job);
        let id = wait(history.create_id(&options.label(), options.now))?;
        let folder = RunFolder::new(options.stores.clone(), history.location(&options.label(), &id));
        let run = Run { job, options, inputs, depth, folder: &folder, id, started };
        contain(|| run.commit(run.find()?), |panic| Error::internal(panic)).inspect_err(|_| wait(folder.abandon()))
    })
}

/// A run that is not yet committed.
pub struct Run<'a> {
    pub job: &'a Job,
    pub options: &'a Options,
    pub inputs: &'a Inputs,
    pub depth: Depth,
    pub folder: &'a RunFolder,
    pub id: String,
    started: Instant,
}

impl Run<'_> {
    fn find(&self) -> Result<Findings> {
        let Self { job, options, inputs, depth, .. } = *self;
        if let Some(cluster) = &options.cluster {
            self.copy_job()?;
            return cluster.find(self);
        }
        let sources = inputs.derive(job, options, depth)?;
        let plans = inputs.plan(job, options, &sources, depth)?;
        self.copy_job()?;
        let mut findings = Findings { derived_from: sources.readings.clone(), ..Findings::default() };
        for (name, plan) in job.checks.keys().zip(&plans.checks) {
            let progress = options.progress(name, self.bytes_of(name));
            findings.checks.insert(name.clone(), plan.run(self.folder, progress)?);
        }
        findings.controls = plans.controls.run(&findings.readings().collect_vec())?;
        Ok(findings)
    }

    /// The job's copy comes first: a place that cannot be written to shows before the work is done.
    fn copy_job(&self) -> Result<()> {
        let (copies, folder) = (inputs::job_copies(self.job), self.folder);
        let distinct =
            copies.iter().zip(&self.job.files).filter(|(copy, _)| !copy.withheld).unique_by(|(copy, _)| &copy.copy);
        wait(futures::future::join_all(distinct.map(|(copy, file)| folder.put(&copy.copy, file.bytes.clone()))))
            .into_iter()
            .collect()
    }

    /// The stored bytes that a check reads.
    pub fn bytes_of(&self, check: &str) -> u64 {
        self.inputs.bytes_of(&self.job.checks[check])
    }

    /// Tells whoever watches that a check starts.
    pub fn announce(&self, check: &str) -> Option<Arc<dyn Watch>> {
        self.options.watch.clone().inspect(|watch| watch.start(check, self.bytes_of(check)))
    }
}
