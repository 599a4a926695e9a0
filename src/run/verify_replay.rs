//! Runs a stored job again on what its run read, in a scratch folder, and compares the results.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::time::Instant;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde_json::{Value, json};

use super::chain::Chain;
use super::history::History;
use super::inputs::{Inputs, job_copies};
use super::verify::{Change, Finding, verify};
use super::{Options, run_from};
use crate::breaks::{Hasher, StoredRun, column};
use crate::error::{Error, Result};
use crate::events::{Acts, Event};
use crate::job::{Job, JobFile, MASK_KEY};
use crate::model::{InputFile, JobCopy, Status, Summary, Written};
use crate::store::{self, Location, SUMMARY, Scratch, Stores};
use crate::workers::{Budget, wait};

const FILES_AT_ONCE: usize = 64;

/// What keeps `run`, whose own files are unchanged, from being reproduced. Nothing, if it was.
/// `with_secret` gives the stored job the secret of its masked values.
pub fn replay(
    stores: &Stores,
    run: &StoredRun,
    budget: Budget,
    with_secret: fn(Job) -> Result<Job>,
) -> Result<Vec<Finding>> {
    let history = match History::around(stores, run) {
        Some(history) => history,
        None => History::above(stores, &Location::parse(&run.summary.path, Path::new("/"))?, run),
    };
    let mut findings = wait(changed_files(stores, run))?;
    let previous = wait(previous_run(stores, &history, run, &mut findings))?;
    let events = wait(recorded_events(&history, run, &mut findings))?;
    let files = wait(job_files(stores, run, &mut findings))?;
    if !findings.is_empty() {
        return Ok(findings);
    }

    let mut job = Job::restore(Path::new(&run.manifest.job_folder), files, &run.summary.vars)?;
    if let Some(id) = &run.manifest.mask_key_id {
        job = with_secret(job)?;
        if job.masks.secret.id() != *id {
            return Err(Error::job("the run masked its values with another secret")
                .help(format!("set {MASK_KEY} as it was for the run")));
        }
        let tables = run.manifest.job.iter().zip(job_copies(&job)).filter(|(then, now)| *then != now);
        findings.extend(tables.map(|(table, _)| Finding { what: table.path.clone(), change: Change::Changed }));
        if !findings.is_empty() {
            return Ok(findings);
        }
    }
    let scratch = Scratch::new()?;
    let options = Options {
        period: job.schedule.as_ref().map(|schedule| schedule.period(&run.summary.period)).transpose()?,
        out: scratch.location.clone(),
        budget,
        stores: stores.clone(),
        now: run.summary.started_at,
        watch: None,
        cluster: None,
    };
    let acts = Acts::new(events, job.schedule.as_ref(), options.period.as_ref(), options.now);
    let past = async { Ok((Chain { previous, ..Chain::default() }, acts)) };
    let mut inputs = match Inputs::open_with(&job, &options, Some(&run.manifest), past) {
        Ok(inputs) => inputs,
        // Every file is there, so what led to them is not: a Delta table's log, or an export's manifest.
        Err(error) => {
            let what = format!(
                "the sources no longer lead to the recorded files: {}",
                error.causes().next().unwrap_or_default()
            );
            return Ok(vec![Finding { what, change: Change::Changed }]);
        }
    };
    inputs.recorded_controls =
        Some(run.summary.controls.iter().filter(|it| it.depends_on_history()).cloned().collect());
    let again = run_from(&job, &options, Instant::now(), inputs)?;
    let again = wait(History::new(stores, &options.out, &job).open(&again.period, &again.run))?;
    let is_secret_lost = job.masks.fields().next().is_some() && run.manifest.mask_key_id.is_none();
    differences(run, &again, is_secret_lost)
}

async fn changed_files(stores: &Stores, run: &StoredRun) -> Result<Vec<Finding>> {
    let check = async |read: &InputFile| {
        let change = match store::find(stores, &Location::parse(&read.path, Path::new("/"))?).await? {
            None => Some(Change::Removed),
            Some(file) => (!file.has_content_of(read).await?).then_some(Change::Changed),
        };
        Ok(change.map(|change| Finding { what: read.path.clone(), change }))
    };
    let files = stream::iter(run.manifest.files_read().unique_by(|file| &file.path));
    files.map(check).buffered(FILES_AT_ONCE).try_filter_map(async |finding| Ok(finding)).try_collect().await
}

async fn previous_run(
    stores: &Stores,
    history: &History<'_>,
    run: &StoredRun,
    findings: &mut Vec<Finding>,
) -> Result<Option<StoredRun>> {
    let Some(name) = &run.manifest.previous else { return Ok(None) };
    let location = history.location(&name.period, &name.run);
    if store::find(stores, &location.join(SUMMARY)).await?.is_none() {
        findings.push(Finding { what: location.join(SUMMARY).to_string(), change: Change::Removed });
        return Ok(None);
    }
    let mut changes = verify(stores, &location).await?.findings;
    changes.retain(|finding| finding.change != Change::Added);
    if changes.is_empty() {
        return StoredRun::open(stores, location).await.map(Some);
    }
    findings.extend(changes.into_iter().map(|it| Finding { what: location.join(&it.what).to_string(), ..it }));
    Ok(None)
}

async fn recorded_events(
    history: &History<'_>,
    run: &StoredRun,
    findings: &mut Vec<Finding>,
) -> Result<Vec<(Written, Event)>> {
    let (log, recorded) = (history.log(), &run.manifest.events);
    let events = log.read_paths(recorded.iter().map(|file| file.path.as_str())).await?;
    let found: HashMap<_, _> = events.iter().map(|(file, _)| (&file.path, file)).collect();
    for file in recorded {
        let change =
            found.get(&file.path).map_or(Some(Change::Removed), |now| (*now != file).then_some(Change::Changed));
        findings.extend(change.map(|change| Finding { what: log.folder().join(&file.path).to_string(), change }));
    }
    Ok(events)
}

/// A table that lists masked values has no copy in the run, so it is read where the job had it.
async fn job_files(stores: &Stores, run: &StoredRun, findings: &mut Vec<Finding>) -> Result<Vec<JobFile>> {
    let mut files = Vec::new();
    for JobCopy { path, mapping, copy, withheld, .. } in &run.manifest.job {
        let location = if *withheld {
            Location::parse(path, Path::new(&run.manifest.job_folder))?
        } else {
            run.location.join(copy)
        };
        match store::find(stores, &location).await? {
            Some(file) => files.push(JobFile {
                path: path.clone(),
                mapping: mapping.clone(),
                bytes: file.read(0..file.size).await?,
            }),
            None => findings.push(Finding { what: location.to_string(), change: Change::Removed }),
        }
    }
    Ok(files)
}

/// If the run's secret is lost, what was made with it cannot be compared: ids, masked values and the choice of examples.
fn differences(run: &StoredRun, again: &StoredRun, is_secret_lost: bool) -> Result<Vec<Finding>> {
    let read_again: HashSet<_> = again.manifest.files_read().map(|file| (&file.path, file.size)).collect();
    let unread = run.manifest.files_read().filter(|file| !read_again.contains(&(&file.path, file.size)));
    let mut findings = unread.map(|file| Finding { what: file.path.clone(), change: Change::Changed }).collect_vec();

    let mut different = Vec::new();
    let [then, now] = [run, again].map(|it| figures(&it.summary, is_secret_lost, run.summary.format));
    compare("", &then, &now, &mut different);
    let (rows, rows_again) = (rows_of(run, is_secret_lost)?, rows_of(again, is_secret_lost)?);
    let folders = rows.keys().chain(rows_again.keys()).unique().filter(|it| rows.get(*it) != rows_again.get(*it));
    let is_comparable = |folder: &&&str| {
        run.summary.format > 1 || ["diffs/", "pairs/", "members/"].iter().any(|it| folder.starts_with(it))
    };
    different.extend(folders.filter(is_comparable).map(|folder| format!("the rows in {folder}")));
    findings.extend(different.into_iter().map(|what| Finding { what, change: Change::Differs }));
    Ok(findings)
}

/// What a summary says of the rows, as against the run. Format 1 had other rules for open items and fewer controls, so
/// for that `format` only the period's own figures count.
fn figures(summary: &Summary, is_secret_lost: bool, format: u32) -> Value {
    let mut checks = summary.checks.clone();
    checks.values_mut().filter(|_| is_secret_lost).for_each(|check| check.examples.clear());
    let sources: BTreeMap<_, _> = summary.sources.iter().map(|(name, source)| (name, source.rows)).collect();
    if format == 1 {
        for check in checks.values_mut() {
            (check.open_items, check.cumulative, check.is_within_allowance) = (None, None, false);
            (check.status, check.failures) = (Status::Pass, Vec::new());
        }
        return json!({ "sources": sources, "checks": checks });
    }
    json!({ "status": summary.status, "controls": summary.controls, "sources": sources, "checks": checks })
}

fn compare(path: &str, then: &Value, now: &Value, different: &mut Vec<String>) {
    match (then, now) {
        _ if then == now => {}
        (Value::Object(a), Value::Object(b)) => {
            for key in a.keys().chain(b.keys()).unique() {
                compare(&format!("{path}/{key}"), &then[key], &now[key], different);
            }
        }
        (Value::Array(_), _) | (_, Value::Array(_)) => different.push(format!("{path} in {SUMMARY}")),
        _ => different.push(format!("{path} in {SUMMARY}: {then} then, {now} now")),
    }
}

/// For each folder of rows, the sum of their hashes, which does not depend on their order or their parts.
fn rows_of(run: &StoredRun, is_secret_lost: bool) -> Result<BTreeMap<&str, u128>> {
    let masked =
        run.manifest.checks.values().flat_map(|files| files.columns.iter().filter(|it| files.hides(&it.field)));
    let skipped: HashSet<_> =
        masked.map(|column| column.name.clone()).chain(column::ids()).filter(|_| is_secret_lost).collect();
    let parts = run.manifest.outputs.iter().map(|file| &file.path).filter(|path| !path.starts_with("job/"));
    let folders = parts.filter_map(|path| Some(&path[..=path.strip_suffix(".parquet")?.rfind('/')?])).unique();
    let sum = |folder: &str| {
        let (mut hasher, mut sum) = (Hasher::default(), 0u128);
        for part in run.parts_in(folder.to_owned()) {
            for batch in part?.batches(|name| !skipped.contains(name)) {
                let batch = batch?;
                for row in 0..batch.num_rows() {
                    batch.columns().iter().try_for_each(|values| hasher.value(values, row))?;
                    sum = sum.wrapping_add(u128::from_le_bytes(hasher.finish().0));
                }
            }
        }
        Ok::<_, Error>(sum)
    };
    folders.map(|folder| Ok((folder, sum(folder)?))).collect()
}
