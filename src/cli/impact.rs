use clap::Args;

use super::args::{JobArgs, PeriodArgs, RunArgs};
use super::{Exit, Printer};
use crate::error::Result;
use crate::report::terminal;
use crate::run;

/// Show what deleting some rows would remove, blank or be blocked by. Nothing is changed
#[derive(Args)]
#[command(after_help = "Example:\n  tieout impact job.yaml --source categories --where \"name = 'Garden'\"\n\n\
                        It exits with 1 if a `restrict` reference or a required field stands in the way.")]
pub struct Impact {
    /// The source to delete from
    #[arg(long, value_name = "SOURCE")]
    source: String,
    /// SQL over the source's fields that is true for the rows to delete
    #[arg(long = "where", value_name = "SQL")]
    condition: String,
    /// Print the steps as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    period: PeriodArgs,
    #[command(flatten)]
    job: JobArgs,
}

impl Impact {
    pub fn execute(&self, printer: &Printer) -> Result<Exit> {
        let job = self.job.load()?;
        let options = RunArgs::default().options(&job, self.period.of(&job)?, printer)?;
        let impact = run::impact(&job, &options, &self.source, &self.condition)?;
        match self.json {
            true => printer.json(serde_json::to_string_pretty(&impact))?,
            false => printer.text(&terminal::impact(&impact))?,
        }
        Ok(if impact.is_refused() { Exit::Failed } else { Exit::Passed })
    }
}
