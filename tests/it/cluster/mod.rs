//! Runs on a cluster give what local runs give, or fail with nothing committed.

mod examples;
mod failures;
pub mod nodes;

use std::assert_matches;
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Output;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::cases::stage::{batches, spelled, whole_run};

/// The figures of the run in `folder`, and the rows in each of its folders. Its files must be those of its manifest.
fn result_of(folder: &Path) -> (Value, BTreeMap<String, Vec<Vec<String>>>) {
    let (summary, manifest) = whole_run(folder);
    let parts = manifest.outputs.iter().filter_map(|file| Some(file.path.rsplit_once("/part-")?.0));
    let rows = parts.unique().map(|name| {
        let schema = batches(&folder.join(name))[0].schema();
        (name.to_owned(), spelled(&folder.join(name), &schema.fields().iter().map(|it| it.name()).collect_vec()))
    });
    let figures =
        json!([summary.status, summary.sources, summary.controls, summary.checks, manifest.inputs, manifest.checks]);
    (figures, rows.collect())
}

/// The summary that a run printed.
fn summary(output: &Output) -> Value {
    assert_matches!(output.status.code(), Some(0 | 1), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}
