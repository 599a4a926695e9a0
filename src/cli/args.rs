//! The arguments that several commands share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use jiff::Timestamp;

use super::budget::BudgetArgs;
use super::cluster::ClusterArgs;
use super::printer::Printer;
use crate::error::{Error, Result};
use crate::job::{Job, MASK_KEY, Secret};
use crate::model::{Period, Schedule};
use crate::run::{Options, Stretch};
use crate::store::{Location, Stores};
use crate::workers::Budget;

const DEFAULT_OUT: &str = "tieout-out";

#[derive(Args)]
pub struct JobArgs {
    /// The job file
    #[arg(value_name = "JOB")]
    pub path: PathBuf,
    #[command(flatten)]
    vars: VarArgs,
}

impl JobArgs {
    pub fn load(&self) -> Result<Job> {
        self.vars.load(&self.path)
    }
}

#[derive(Args)]
pub struct VarArgs {
    /// The value of the job's `{var.NAME}`; may be repeated
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = parse_var)]
    vars: Vec<(String, String)>,
}

impl VarArgs {
    pub fn load(&self, path: &Path) -> Result<Job> {
        let mut vars = BTreeMap::new();
        for (name, value) in &self.vars {
            if vars.insert(name.clone(), value.clone()).is_some_and(|earlier| earlier != *value) {
                return Err(Error::job(format!("`--var {name}` is given two values")).help("keep one of them"));
            }
        }
        with_secret(Job::load(path, &vars)?)
    }

    pub fn salvage(&self, path: &Path) -> Option<Job> {
        Job::salvage(path, &self.vars.iter().cloned().collect())
    }
}

/// Gives a job that masks fields the secret from the environment, if there is one.
pub fn with_secret(mut job: Job) -> Result<Job> {
    let is_needed = job.masks.fields().next().is_some();
    if let Some(secret) = std::env::var_os(MASK_KEY).filter(|secret| is_needed && !secret.is_empty()) {
        job.masks.secret = Secret::new(&secret.to_string_lossy())?;
    }
    Ok(job)
}

fn parse_var(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => Err("write a name, `=` and a value, such as `--var region=eu`"),
    }
}

#[derive(Args)]
pub struct PeriodArgs {
    /// 2026-03-01, 2026-03-01T14, 2026-03 or an instant [default: the last complete period]
    #[arg(long, value_name = "PERIOD")]
    period: Option<String>,
    /// Take the last period that was complete at this instant, such as 2026-03-02T06:00:00Z [default: now]
    #[arg(long, value_name = "INSTANT", conflicts_with = "period", value_parser = parse_instant)]
    as_of: Option<Timestamp>,
}

fn parse_instant(text: &str) -> Result<Timestamp, &'static str> {
    text.trim().parse().map_err(|_| "write a time with its offset, such as `2026-03-02T06:00:00Z`")
}

impl PeriodArgs {
    pub fn is_named(&self) -> bool {
        self.period.is_some()
    }

    /// None for a job without periods.
    pub fn of(&self, job: &Job) -> Result<Option<Period>> {
        match &self.period {
            Some(text) => schedule(job, "--period")?.period(text).map(Some),
            None => {
                let now = self.as_of.unwrap_or_else(Timestamp::now);
                job.schedule.as_ref().map(|schedule| schedule.last_complete(now)).transpose()
            }
        }
    }
}

/// The job's periods, which the argument `wanted_by` cannot do without.
pub fn schedule<'a>(job: &'a Job, wanted_by: &str) -> Result<&'a Schedule> {
    job.schedule.as_ref().ok_or_else(|| {
        Error::job(format!("`{wanted_by}` needs a job with periods, and `{}` has none", job.name))
            .help("use `tieout run` without a period, or give the job one: `period: { every: day, timezone: UTC }`")
    })
}

/// The periods between `--from` and `--to`.
pub fn stretch(job: &Job, from: Option<&str>, to: Option<&str>) -> Result<Stretch> {
    let period = |flag, text: Option<&str>| text.map(|text| schedule(job, flag)?.period(text)).transpose();
    match (period("--from", from)?, period("--to", to)?) {
        (Some(from), Some(to)) if from > to => {
            Err(Error::job(format!("`--from {from}` is after `--to {to}`")).help("swap them"))
        }
        (from, to) => Ok(Stretch { from, to }),
    }
}

#[derive(Args, Default)]
pub struct OutArgs {
    /// The folder or URL that keeps the runs [default: the job's `output`, else tieout-out beside the job file]
    #[arg(long, value_name = "URL", value_parser = NonEmptyStringValueParser::new())]
    out: Option<String>,
}

impl OutArgs {
    pub fn of(&self, job: &Job) -> Result<Location> {
        match (&self.out, &job.output) {
            (None, Some(output)) => Location::parse(output, &job.folder).map_err(|error| error.at(&output.place)),
            (Some(out), _) => Location::parse(out, Path::new(".")),
            (None, None) => Location::parse(DEFAULT_OUT, find_default_base(job)?),
        }
    }

    /// A note if the job's runs go to the working directory, where a run from any other directory would not find them.
    pub fn describe_misplaced_history(&self, job: &Job) -> Option<String> {
        let is_misplaced = self.out.is_none() && job.output.is_none() && find_default_base(job).ok()? != job.folder;
        is_misplaced.then(|| {
            let target = job.folder.join(DEFAULT_OUT);
            format!(
                "the history of `{0}` is in the working directory; move {DEFAULT_OUT}/{0} to {1}, so that every directory finds it",
                job.name,
                target.display()
            )
        })
    }
}

/// The directory of the job file, unless only the working directory holds a default history of the job.
fn find_default_base(job: &Job) -> Result<&Path> {
    let find_history = |base: &Path| base.join(DEFAULT_OUT).join(&job.name).canonicalize().ok();
    match (find_history(&job.folder), find_history(Path::new("."))) {
        (None, Some(_)) => Ok(Path::new(".")),
        (Some(beside_job), Some(in_working_directory)) if beside_job != in_working_directory => {
            let (first, second) = (beside_job.display(), in_working_directory.display());
            Err(Error::job(format!("`{}` has two default histories: {first} and {second}", job.name))
                .help("choose one with `--out` or the job's `output`, and move the other away"))
        }
        _ => Ok(&job.folder),
    }
}

#[derive(Args)]
pub struct ByArgs {
    /// Who does this [default: your login]
    #[arg(long, value_name = "NAME", value_parser = parse_words)]
    by: Option<String>,
}

impl ByArgs {
    pub fn name(&self) -> Result<String> {
        let login = || ["USER", "LOGNAME", "USERNAME"].iter().find_map(|it| parse_words(&std::env::var(it).ok()?).ok());
        let unknown = || Error::job("the environment does not tell your login").help("give your name with `--by`");
        self.by.clone().or_else(login).ok_or_else(unknown)
    }
}

pub fn parse_words(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|words| !words.is_empty()).ok_or("it is blank")
}

/// Where a job's runs are, and how much of this machine a command may use.
#[derive(Args, Default)]
pub struct LocalArgs {
    #[command(flatten)]
    pub out: OutArgs,
    #[command(flatten)]
    budget: BudgetArgs,
}

impl LocalArgs {
    pub fn options(&self, job: &Job, period: Option<Period>, printer: &Printer) -> Result<Options> {
        let out = self.out.of(job)?;
        let (budget, watch) = (self.budget.budget(), Some(printer.watch()));
        Ok(Options { period, out, budget, stores: Stores::new(), now: Timestamp::now(), watch, cluster: None })
    }
}

/// Where and with what a job runs.
#[derive(Args, Default)]
pub struct RunArgs {
    #[command(flatten)]
    pub local: LocalArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl RunArgs {
    pub fn budget(&self) -> Budget {
        self.local.budget.budget()
    }

    pub fn options(&self, job: &Job, period: Option<Period>, printer: &Printer) -> Result<Options> {
        let options = self.local.options(job, period, printer)?;
        Ok(Options { cluster: self.cluster.client()?, ..options })
    }
}

pub fn note_unfinished_period(options: &Options, printer: &Printer) {
    if let Some(period) = options.period.as_ref().filter(|period| options.now < period.end()) {
        printer.note(&format!("{period} has not ended yet, so its rows may be incomplete"));
    }
}
