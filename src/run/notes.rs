//! What a run's reader should know, though it fails no check.

use std::sync::Arc;

use itertools::Itertools;

use super::Options;
use super::checklist::overdue_reviews;
use super::inputs::Inputs;
use crate::check::Reading;
use crate::control::Arrivals;
use crate::error::Result;
use crate::job::{Assertion, Job, Lookback, MASK_KEY};
use crate::model::counted;
use crate::source::Dataset;

pub fn of(job: &Job, options: &Options, inputs: &Inputs, readings: &[&Reading]) -> Result<Vec<String>> {
    let Inputs { datasets, chain, .. } = inputs;
    let mut notes: Vec<String> = datasets.values().filter_map(empty_paths).collect();
    notes.extend(same_files(job, inputs));
    notes.extend(chain.notes.iter().chain(&chain.overtaken).cloned());
    notes.extend(late_arrivals(job, options, inputs, readings)?);
    Ok([notes, masks(job), overdue_reviews(job, options.now)].concat())
}

/// The previous period's rows that `period_by` has found in a rewritten file, which `restated_inputs` does not compare.
fn late_arrivals(job: &Job, options: &Options, inputs: &Inputs, readings: &[&Reading]) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    for reading in readings.iter().unique_by(|reading| &reading.source) {
        let Some(dataset) = inputs.datasets.get(&reading.source) else { continue };
        let source = &job.sources[&reading.source];
        if !source.has_dated_path() || source.controls.lookback == Lookback::Disabled {
            let arrivals = Arrivals::find(dataset, reading, options.period.as_ref(), inputs.chain.previous.as_ref())?;
            notes.extend(arrivals.and_then(|arrivals| arrivals.note()));
        }
    }
    Ok(notes)
}

fn empty_paths(dataset: &Arc<Dataset>) -> Option<String> {
    let first = dataset.empty_paths.first().filter(|_| !dataset.files.is_empty())?;
    let count = counted(dataset.empty_paths.len() as u64, "path");
    Some(format!("`{}` has no files in {count} of the period, the first of which is {first}", dataset.name))
}

/// One file may hold both sides, in other rows, columns or sheets, but more often a path was copied and not changed.
fn same_files(job: &Job, inputs: &Inputs) -> Vec<String> {
    let note = |assertion: &Assertion| {
        let Assertion::Match(matching) = assertion else { return None };
        let sides = matching.sources.as_ref().map(|source| inputs.datasets.get(source.as_str())).both()?;
        let is_filtered = matching.sources.iter().any(|source| job.sources[source.as_str()].filter.is_some());
        let is_same = !sides.left.files.is_empty() && sides.left.paths() == sides.right.paths();
        (is_same && !is_filtered).then(|| {
            format!(
                "`{}` and `{}` read the same files; if that is not meant, check their `path`",
                sides.left.name, sides.right.name
            )
        })
    };
    job.checks.values().filter_map(|check| note(&check.assertion)).collect()
}

fn masks(job: &Job) -> Vec<String> {
    let fields = job.masks.fields().join("`, `");
    if fields.is_empty() {
        return Vec::new();
    }
    let shown = format!("masked, so shown neither as values nor in any total: `{fields}`");
    let passing = format!(
        "{MASK_KEY} is not set, so a break with a masked key has a new id in each run, and one with a masked value \
         counts as changed; to keep ages and write-offs, set it to a long random text"
    );
    [shown].into_iter().chain((!job.masks.secret.is_lasting).then_some(passing)).collect()
}
