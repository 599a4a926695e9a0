use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use jiff::Timestamp;
use serde_json::json;

use super::alert::{self, AlertArgs};
use super::args::{PeriodArgs, RunArgs, VarArgs, schedule};
use super::metrics::{self, MetricsArgs};
use super::{Exit, Printer, signals};
use crate::error::{Error, Fault, Result};
use crate::health::metrics::Metrics;
use crate::job::Job;
use crate::model::{ALL_PERIODS, Period, Summary};
use crate::report::{printable, terminal};
use crate::run::{self, CatchUpPeriod, Options, Refreshed};
use crate::store::Location;

/// Run one period of a job, or of several
#[derive(Args)]
#[command(after_help = "Examples:\n  tieout run job.yaml --period 2026-03-01 --out s3://lake/reconciliation\n  \
    tieout run jobs/*.yaml --log-format json")]
pub struct Run {
    #[command(flatten)]
    period: PeriodArgs,
    /// The job files. They run in turn, whatever becomes of the others, and the highest exit code counts
    #[arg(value_name = "JOB", required = true)]
    jobs: Vec<PathBuf>,
    #[command(flatten)]
    vars: VarArgs,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    alerts: AlertArgs,
    #[command(flatten)]
    metrics: MetricsArgs,
    /// First run the earlier periods that were restated or never ran, and those after them
    #[arg(long)]
    catch_up: bool,
    /// Print summary.json in place of the summary for people; for several jobs, one on a line
    #[arg(long)]
    json: bool,
}

/// The file of each job so far, by the folder of its runs.
type Taken<'a> = HashMap<Location, &'a Path>;

impl Run {
    pub fn execute(&self, printer: &Printer) -> Result<Exit> {
        let (mut taken, mut exits) = (Taken::new(), Vec::new());
        let mut metrics = Metrics::default();
        for path in &self.jobs {
            printer.turn_to_file(path);
            let job = self.vars.load(path).map(Arc::new);
            let readable = job.clone().ok().or_else(|| self.vars.salvage(path).map(Arc::new));
            // A run may fail long after its period has ceased to be the last.
            let period = readable.as_ref().and_then(|job| self.period.of(job).ok().flatten());
            let mut catch_up_exit = Exit::Passed;
            let result = job.and_then(|job| self.run_job(path, &job, &mut taken, &mut catch_up_exit, printer));
            metrics::record(&mut metrics, path, readable.as_deref(), &result);
            exits.push(match &result {
                Ok(summary) => show(summary, self.json, self.jobs.len(), printer).max(catch_up_exit),
                Err(error) => self.show_error(path, error.clone(), printer),
            });
            readable.inspect(|job| self.alert(job, period, &result, printer));
        }
        self.metrics.write(&metrics, printer);
        if self.jobs.len() > 1 && !self.json {
            let line = |(path, exit): (&PathBuf, &Exit)| {
                format!("{:5}  exit {}  {}", exit.verdict(), *exit as u8, printable(&path.to_string_lossy()))
            };
            printer.after_commit(self.jobs.iter().zip(&exits).try_for_each(|job| printer.text(&line(job))));
        }
        Ok(exits.into_iter().max().unwrap_or(Exit::Passed))
    }

    /// An error, which a signal is too, means that the period was not committed. `catch_up_exit` receives the highest
    /// exit code of the earlier periods that `--catch-up` ran.
    fn run_job<'a>(
        &self,
        path: &'a Path,
        job: &Arc<Job>,
        taken: &mut Taken<'a>,
        catch_up_exit: &mut Exit,
        printer: &Printer,
    ) -> Result<Summary> {
        if let Some(signal) = signals::received() {
            return Err(Error::input(format!("not started, because of {signal}")));
        }
        let options = self.run.options(job, self.period.of(job)?, printer)?;
        if let Some(first) = taken.insert(options.out.join(&job.name), path) {
            return Err(Error::job(format!("{} is called `{}` too", first.display(), job.name))
                .help("give each job a `name` of its own, or its runs would take the place of the other's"));
        }
        self.run.local.out.describe_misplaced_history(job).inspect(|note| printer.note(note));
        if self.catch_up {
            *catch_up_exit = self.run_earlier_periods(job, &options, printer)?;
        }
        let now = if self.catch_up { Timestamp::now() } else { options.now };
        signals::unless_stopped(job, &Options { now, ..options }, printer, run::run)
    }

    /// Returns the highest exit code of the runs that it commits.
    fn run_earlier_periods(&self, job: &Arc<Job>, options: &Options, printer: &Printer) -> Result<Exit> {
        schedule(job, "--catch-up")?;
        let mut worst = Exit::Passed;
        for CatchUpPeriod { period, is_optional } in run::plan_catch_up(job, options)? {
            let last = options.period.clone().unwrap_or(period.clone());
            let earlier = Options { period: Some(period.clone()), now: Timestamp::now(), ..options.clone() };
            match signals::unless_stopped(job, &earlier, printer, move |job, options| run::refresh(job, options, &last))
            {
                Ok((summary, Refreshed::Ran)) => {
                    printer.note(&format!(
                        "caught up: {}",
                        anstream::adapter::strip_str(&terminal::one_line(&summary, "ran"))
                    ));
                    printer.run_ended("run committed", &summary);
                    worst = worst.max(summary.status.into());
                    self.alert(job, Some(period), &Ok(summary), printer);
                }
                Ok((_, Refreshed::Unchanged)) => {}
                Err(error) if is_optional && error.fault() == Fault::Input && signals::received().is_none() => {
                    printer.note(&format!("{period} was not caught up: {}", error.causes().next().unwrap_or_default()));
                }
                Err(error) => return Err(error.within(format!("catching up {period}"))),
            }
        }
        Ok(worst)
    }

    fn alert(&self, job: &Job, period: Option<Period>, result: &Result<Summary>, printer: &Printer) {
        if !self.alerts.are_wanted(self.period.is_named()) {
            return self.alerts.note_silence(job, result, printer);
        }
        let period = match result {
            Ok(summary) => summary.period.clone(),
            Err(_) => period.map_or(ALL_PERIODS.to_owned(), |period| period.to_string()),
        };
        alert::send(job, self.run.local.out.of(job).ok().as_ref(), &period, result, printer);
    }

    fn show_error(&self, path: &Path, error: Error, printer: &Printer) -> Exit {
        if self.jobs.len() == 1 {
            return printer.error(&error);
        }
        let exit = printer.error(&error.clone().within(path.display()));
        if self.json {
            let (file, error) = (path.to_string_lossy(), error.to_string());
            let line = json!({ "file": file, "status": "error", "exit": exit as u8, "error": error });
            printer.after_commit(printer.json(serde_json::to_string(&line)));
        }
        exit
    }
}

/// Prints a committed run, as one of so many `jobs`.
pub fn show(summary: &Summary, as_json: bool, jobs: usize, printer: &Printer) -> Exit {
    printer.after_commit(match (as_json, jobs) {
        (true, 1) => printer.json(serde_json::to_string_pretty(summary)),
        (true, _) => printer.json(serde_json::to_string(summary)),
        (false, 1) => printer.text(&terminal::render(summary)),
        (false, _) => printer.text(&(terminal::render(summary) + "\n")),
    });
    let job = if jobs > 1 { format!("{}: ", summary.job) } else { String::new() };
    summary.notes.iter().for_each(|note| printer.note(&format!("{job}{note}")));
    printer.run_ended("run committed", summary);
    summary.status.into()
}
