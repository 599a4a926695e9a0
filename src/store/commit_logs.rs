//! The commit logs that Spark's file sink and Databricks keep beside plain files. A file that they do not list was
//! never committed, or has been replaced.

use std::collections::{HashMap, HashSet};

use futures::future::try_join_all;
use itertools::Itertools;
use object_store::path::Path as Key;
use serde::Deserialize;

use super::{Location, Object};
use crate::error::{Error, Result};

const SPARK_LOG: &str = "_spark_metadata";
const STARTED: &str = "_started_";
const COMMITTED: &str = "_committed_";

/// One line of a batch in Spark's log.
#[derive(Deserialize)]
struct SinkEntry {
    path: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Transaction {
    added: HashSet<String>,
    removed: HashSet<String>,
}

#[derive(Default)]
pub(super) struct CommitLogs {
    /// For each directory with Spark's log, the committed paths, under their file names.
    sinks: HashMap<Location, HashMap<String, Vec<String>>>,
    /// By directory and transaction id. None if it has started and not committed.
    transactions: HashMap<(Location, String), Option<Transaction>>,
    removed: HashSet<Location>,
}

fn is_spark_batch(file: &Location) -> bool {
    let number = file.name().strip_suffix(".compact").unwrap_or(file.name());
    file.parent().is_some_and(|log| log.name() == SPARK_LOG) && number.parse::<u64>().is_ok()
}

pub(super) fn is_log_file(file: &Location) -> bool {
    let transaction_id = file.name().strip_prefix(STARTED).or(file.name().strip_prefix(COMMITTED));
    is_spark_batch(file) || transaction_id.is_some_and(|id| id.parse::<u64>().is_ok())
}

impl CommitLogs {
    pub async fn read(log_files: &[Object]) -> Result<Self> {
        let contents = try_join_all(log_files.iter().map(|file| file.read(0..file.size))).await?;
        let mut logs = Self::default();
        for (Object { location, .. }, content) in log_files.iter().zip(contents) {
            logs.add(location, &content).map_err(|error| {
                Error::input(format!("{location} is not readable as a commit log: {error}"))
                    .help("run again once its writer has finished")
            })?;
        }
        Ok(logs)
    }

    fn add(&mut self, file: &Location, content: &[u8]) -> serde_json::Result<()> {
        let directory = file.join("..");
        if let Some(id) = file.name().strip_prefix(STARTED) {
            self.transactions.entry((directory, id.to_owned())).or_default();
        } else if let Some(id) = file.name().strip_prefix(COMMITTED) {
            let transaction: Transaction = serde_json::from_slice(content)?;
            self.removed.extend(transaction.removed.iter().map(|name| directory.join(name)));
            self.transactions.insert((directory, id.to_owned()), Some(transaction));
        } else {
            let paths = self.sinks.entry(directory.join("..")).or_default();
            // The first line is the log's version.
            for line in content.split(|byte| *byte == b'\n').skip(1).filter(|line| !line.is_empty()) {
                let SinkEntry { path } = serde_json::from_slice(line)?;
                // Without the scheme, whose `//` a key cannot have.
                let encoded = path.split_once(':').map_or(&*path, |(_, rest)| rest).trim_start_matches('/');
                let path = Key::from_url_path(encoded).map_or(path.clone(), |key| format!("/{key}"));
                paths.entry(path.rsplit('/').next().unwrap_or_default().to_owned()).or_default().push(path);
            }
        }
        Ok(())
    }

    /// Why `file` is not part of the data.
    pub fn get_reason_to_ignore(&self, file: &Location) -> Option<&'static str> {
        // The log has absolute paths, but the directory may have been copied since.
        let is_absent = |(directory, paths): (&Location, &HashMap<String, Vec<String>>)| {
            let is_logged = |relative: &str| {
                paths.get(file.name()).into_iter().flatten().any(|path| path.ends_with(&format!("/{relative}")))
            };
            file.below(directory).is_some_and(|relative| !is_logged(relative))
        };
        if self.sinks.iter().any(is_absent) {
            return Some("Spark's log does not list it");
        }
        if self.removed.contains(file) {
            return Some("a later transaction replaced it");
        }
        let (_, id) = file.name().split('-').tuple_windows().find(|(label, _)| *label == "tid")?;
        let transaction = self.transactions.get(&(file.join(".."), id.to_owned()))?;
        let is_committed = transaction.as_ref().is_some_and(|transaction| transaction.added.contains(file.name()));
        (!is_committed).then_some("its transaction did not commit it")
    }
}
