use clap::Args;
use itertools::Itertools;

use super::args::{JobArgs, PeriodArgs, RunArgs};
use super::{Exit, Printer};
use crate::error::{Error, Fault, Mistakes, Result};
use crate::model::counted;
use crate::report::terminal::{checked, checklist};
use crate::run;

/// Check a job, its tables and its sources' columns, without running it
#[derive(Args)]
#[command(after_help = "Example:\n  tieout validate job.yaml --period 2026-03-01")]
pub struct Validate {
    /// Only list each check with its assertion, sources, schedule, action and owner; no source is opened
    #[arg(long)]
    checklist: bool,
    #[command(flatten)]
    period: PeriodArgs,
    #[command(flatten)]
    job: JobArgs,
}

impl Validate {
    pub fn execute(&self, printer: &Printer) -> Result<Exit> {
        let job = self.job.load()?;
        if self.checklist {
            return printer.text(&checklist(&run::checklist(&job, jiff::Timestamp::now()))).map(|()| Exit::Passed);
        }
        let options = RunArgs::default().options(&job, self.period.of(&job)?, printer)?;
        let parts = [(job.sources.len(), "source"), (job.checks.len(), "check"), (job.files.len() - 1, "table")];
        let mut parts = parts.iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(*count as u64, noun));
        let sound = checked(&format!("the job file {} is sound: {}", self.job.path.display(), parts.join(", ")));

        let validation = match run::validate(&job, &options) {
            Err(error) if error.fault() == Fault::Input => return printer.text(&sound).and(Err(error)),
            validation => validation?,
        };
        let mut mistakes = Mistakes::default();
        validation.failures.iter().for_each(|failure| mistakes.add(Error::job(failure)));
        mistakes.finish()?;

        printer.text(&sound)?;
        let period = options.period.map_or(String::new(), |period| format!(" for {period}"));
        for (source, files) in &validation.sources {
            printer.text(&checked(&format!("`{source}` has {}{period}", counted(*files as u64, "file"))))?;
        }
        printer.text(&checked("the checks fit the sources' columns; no rows were compared"))?;
        Ok(Exit::Passed)
    }
}
