use clap::Args;

use super::{Exit, Printer};
use crate::error::Result;
use crate::job::json_schema;

/// Print the JSON Schema of job files, for an editor to complete and check them
#[derive(Args)]
#[command(after_help = "Example:\n  tieout schema > job.schema.json")]
pub struct Schema;

impl Schema {
    pub fn execute(&self, printer: &Printer) -> Result<Exit> {
        printer.json(serde_json::to_string_pretty(&json_schema()))?;
        Ok(Exit::Passed)
    }
}
