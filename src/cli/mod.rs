//! Arguments and printing, with one file for each command. Only this module reads the clock.

mod alert;
mod args;
mod backfill;
mod breaks;
mod breaks_list;
mod budget;
#[cfg_attr(not(feature = "cluster"), path = "no_cluster.rs")]
mod cluster;
mod completions;
mod diff;
mod drill;
mod exit;
mod explain;
mod exports;
mod files;
mod fix;
mod history;
mod impact;
mod init;
mod log;
mod metrics;
mod printer;
mod progress;
mod prune;
mod report;
mod run;
mod schema;
mod sign;
mod signals;
mod sql;
mod validate;
mod verify;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::error::{Error, Result};
use crate::workers::contain;
use exit::Exit;
use log::LogFormat;
use printer::Printer;

/// They only wait for storage: computing happens on plain threads.
const RUNTIME_WORKERS: usize = 2;

const AFTER_HELP: &str = "\
Examples:
  tieout validate job.yaml
  tieout run job.yaml --period 2026-03-01

Exit codes:
  0  Every check passed
  1  The run was committed and a check failed
  2  The job or the command line is wrong
  3  An input is missing, unreadable or changed, or storage failed
  4  An internal error";

#[derive(Parser)]
#[command(version, about, after_help = AFTER_HELP, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How messages are written to standard error
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text", display_order = 100)]
    log_format: LogFormat,
}

#[derive(Subcommand)]
enum Command {
    Diff(diff::Diff),
    Init(init::Init),
    Run(run::Run),
    Validate(validate::Validate),
    Backfill(backfill::Backfill),
    #[command(subcommand)]
    Breaks(breaks::Breaks),
    Fix(fix::Fix),
    Sign(sign::Sign),
    Verify(verify::Verify),
    Report(report::Report),
    Prune(prune::Prune),
    Drill(drill::Drill),
    History(history::History),
    Impact(impact::Impact),
    #[command(subcommand)]
    Cluster(cluster::Cluster),
    Explain(explain::Explain),
    Sql(sql::Sql),
    Schema(schema::Schema),
    Completions(completions::Completions),
}

impl Command {
    fn execute(&self, printer: &Printer) -> Result<Exit> {
        match self {
            Command::Diff(command) => command.execute(printer),
            Command::Init(command) => command.execute(printer),
            Command::Run(command) => command.execute(printer),
            Command::Validate(command) => command.execute(printer),
            Command::Backfill(command) => command.execute(printer),
            Command::Breaks(command) => command.execute(printer),
            Command::Fix(command) => command.execute(printer),
            Command::Sign(command) => command.execute(printer),
            Command::Verify(command) => command.execute(printer),
            Command::Report(command) => command.execute(printer),
            Command::Prune(command) => command.execute(printer),
            Command::Drill(command) => command.execute(printer),
            Command::History(command) => command.execute(printer),
            Command::Impact(command) => command.execute(printer),
            Command::Cluster(command) => command.execute(printer),
            Command::Explain(command) => command.execute(printer),
            Command::Sql(command) => command.execute(printer),
            Command::Schema(command) => command.execute(printer),
            Command::Completions(command) => command.execute(printer),
        }
    }
}

/// Every command with its arguments and its help.
pub fn command() -> clap::Command {
    Cli::command()
}

pub fn main() -> ExitCode {
    let Cli { command, log_format } = Cli::parse();
    // A panic becomes an error, which is printed like any other.
    if std::env::var_os("RUST_BACKTRACE").is_none_or(|level| level != "full") {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let printer = Printer::new(log_format);
    let exit = in_runtime(|| command.execute(&printer)).unwrap_or_else(|error| printer.error(&error));
    ExitCode::from(exit as u8)
}

fn in_runtime(work: impl FnOnce() -> Result<Exit>) -> Result<Exit> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(RUNTIME_WORKERS).enable_all().build();
    let runtime = runtime.map_err(Error::internal)?;
    let result = {
        let _entered = runtime.enter();
        signals::ignore_file_size_signal().and_then(|()| contain(work, |panic| Error::internal(panic)))
    };
    // Reads that nobody waits for any more must not hold up the exit.
    runtime.shutdown_background();
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_exit_4_with_its_message() {
        let error = in_runtime(|| panic!("lost a row")).unwrap_err();
        assert_eq!(Exit::from(error.fault()) as u8, 4);
        assert!(error.to_string().starts_with("error: lost a row\nhelp: this is a bug"), "{error}");
    }
}
