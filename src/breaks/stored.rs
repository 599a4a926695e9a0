//! A committed run, read back.

use std::borrow::Borrow;
use std::collections::HashMap;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, UInt16Array};
use datafusion::arrow::datatypes::SchemaRef;
use futures::future::try_join_all;
use serde::de::DeserializeOwned;

use super::Folder;
use crate::error::{Error, Result};
use crate::model::{
    ANCESTRY_FILE, Ancestry, CheckFiles, Currencies, DiffColumn, FORMAT, MANIFEST, Manifest, PRUNED, Pruning, RunName,
    Side, Summary,
};
use crate::source::ParquetTable;
use crate::store::{self, Location, Object, SUMMARY, Stores};
use crate::table::Table;
use crate::workers::wait;

#[derive(Clone)]
pub struct StoredRun {
    pub location: Location,
    pub summary: Summary,
    pub manifest: Manifest,
    /// What `tieout prune` has removed, the oldest first. The manifest still lists those files.
    pub prunings: Vec<Pruning>,
    stores: Stores,
    /// For a check that has been renamed since, the name in the run's folders.
    former_names: HashMap<String, String>,
}

async fn object(stores: &Stores, run: &Location, path: &str) -> Result<Object> {
    let lost =
        || Error::input(format!("the run {run} has lost its file {path}")).help("restore it, or run that period again");
    store::find(stores, &run.join(path)).await?.ok_or_else(lost)
}

/// The Parquet file at `path` in the folder `run`.
pub fn open_part(stores: &Stores, run: &Location, path: &str) -> Result<ParquetTable> {
    wait(async { ParquetTable::open(object(stores, run, path).await?, false).await })
}

async fn read_json<T: DeserializeOwned>(stores: &Stores, run: &Location, path: &str) -> Result<T> {
    let object = object(stores, run, path).await?;
    let damaged = |error| {
        Error::input(format!("{} is damaged: {error}", object.location)).help("restore it, or run that period again")
    };
    let value: serde_json::Value = serde_json::from_slice(&object.read(0..object.size).await?).map_err(damaged)?;
    if value["format"].as_u64().is_some_and(|format| format > FORMAT.into()) {
        return Err(Error::input(format!("{run} was written by a newer tieout")).help("upgrade tieout"));
    }
    serde_json::from_value(value).map_err(damaged)
}

/// The records of what was pruned from the run at `run`, the oldest first.
pub async fn prunings(stores: &Stores, run: &Location) -> Result<Vec<Pruning>> {
    let records = store::files_in(stores, &run.join(PRUNED)).await?;
    let paths = records.iter().filter_map(|record| record.location.below(run)).filter(|path| path.ends_with(".json"));
    let mut prunings: Vec<Pruning> = try_join_all(paths.map(|path| read_json(stores, run, path))).await?;
    prunings.sort_by_key(|pruning| pruning.at);
    Ok(prunings)
}

/// Says that these runs, the oldest first, were pruned. None if there is none.
pub fn were_pruned<R: Borrow<StoredRun>>(runs: &[R]) -> Option<String> {
    let [first, last] = [runs.first()?, runs.last()?].map(|run| &R::borrow(run).summary.period);
    Some(match runs.len() {
        1 => format!("the run of period {first} was pruned"),
        count => format!("the runs of {count} periods from {first} to {last} were pruned"),
    })
}

impl StoredRun {
    pub async fn open(stores: &Stores, location: Location) -> Result<Self> {
        let (summary, manifest, prunings) = futures::try_join!(
            read_json(stores, &location, SUMMARY),
            read_json(stores, &location, MANIFEST),
            prunings(stores, &location)
        )?;
        Ok(Self { prunings, ..Self::draft(stores, location, summary, manifest) })
    }

    pub async fn summary_at(stores: &Stores, location: &Location) -> Result<Summary> {
        read_json(stores, location, SUMMARY).await
    }

    /// None for a run of format 1, or of a job without periods.
    pub async fn read_ancestry(&self) -> Result<Option<Ancestry>> {
        if !self.manifest.outputs.iter().any(|file| file.path == ANCESTRY_FILE) {
            return Ok(None);
        }
        read_json(&self.stores, &self.location, ANCESTRY_FILE).await.map(Some)
    }

    /// One of its small files, such as the job's copy.
    pub async fn read(&self, path: &str) -> Result<bytes::Bytes> {
        let file = object(&self.stores, &self.location, path).await?;
        file.read(0..file.size).await
    }

    /// A run that is about to be committed, with the files that it has so far.
    pub fn draft(stores: &Stores, location: Location, summary: Summary, manifest: Manifest) -> Self {
        Self { location, summary, manifest, prunings: Vec::new(), stores: stores.clone(), former_names: HashMap::new() }
    }

    /// Makes the files of the check `then` those of `now` too.
    pub fn rename_check(&mut self, then: &str, now: &str) {
        let files = self.manifest.checks.get(then).cloned();
        self.manifest.checks.extend(files.map(|files| (now.to_owned(), files)));
        let summary = self.summary.checks.get(then).cloned();
        self.summary.checks.extend(summary.map(|summary| (now.to_owned(), summary)));
        self.former_names.insert(now.to_owned(), then.to_owned());
    }

    pub fn name(&self) -> RunName {
        RunName { period: self.summary.period.clone(), run: self.summary.run.clone() }
    }

    /// Whether its rows were removed on purpose. Its summary and manifest are whole, and its open items may be.
    pub fn is_pruned(&self) -> bool {
        !self.prunings.is_empty()
    }

    /// An error that says so, if the run was pruned.
    pub fn require_detail(&self) -> Result<()> {
        self.prunings.last().map_or(Ok(()), |pruning| Err(self.was_pruned(pruning)))
    }

    /// The record of the removal of the file at `path` in the manifest.
    pub fn pruning_of(&self, path: &str) -> Option<&Pruning> {
        self.prunings.iter().find(|pruning| pruning.removed(path))
    }

    fn was_pruned(&self, pruning: &Pruning) -> Error {
        Error::job(format!("the detail of the run {} was {}", self.location, pruning.in_words()))
            .help(format!("its {SUMMARY} still has every figure; for the rows, run that period again"))
    }

    /// The parts that the manifest lists in one folder.
    pub fn parts(&self, check: &str, folder: Folder) -> impl Iterator<Item = Result<ParquetTable>> {
        self.parts_in(folder.path(self.former_names.get(check).map_or(check, String::as_str)))
    }

    /// `prefix` is relative to the run's folder, with a slash at its end.
    pub fn parts_in(&self, prefix: String) -> impl Iterator<Item = Result<ParquetTable>> {
        let listed = self.manifest.outputs.iter().filter(move |file| file.path.starts_with(&prefix));
        listed.map(|file| {
            if let Some(pruning) = self.pruning_of(&file.path) {
                return Err(self.was_pruned(pruning));
            }
            open_part(&self.stores, &self.location, &file.path)
        })
    }

    /// None if the folder has no rows.
    pub fn schema(&self, check: &str, folder: Folder) -> Result<Option<SchemaRef>> {
        self.parts(check, folder).next().map(|part| Ok(part?.schema())).transpose()
    }

    pub fn for_each_batch(
        &self,
        check: &str,
        folder: Folder,
        mut take: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        self.parts(check, folder).try_for_each(|part| part?.batches(|_| true).try_for_each(|batch| take(batch?)))
    }
}

impl CheckFiles {
    /// The column with a part of a field as `side` has it. A key's column serves both sides.
    pub fn find(&self, field: &str, side: Side, part: &str) -> Option<&DiffColumn> {
        let columns = self.columns.iter().filter(|column| column.field == field && column.part == part);
        columns
            .clone()
            .find(|column| column.side == Some(side))
            .or(columns.clone().find(|column| column.side.is_none()))
    }
}

/// One side's amounts of a field in rows of the diff, with their currencies.
pub fn amounts_of<'a>(
    batch: &'a RecordBatch,
    files: &CheckFiles,
    (field, side): (&str, Side),
    known: &Currencies,
) -> Option<(&'a ArrayRef, Option<UInt16Array>)> {
    let column = |part| batch.column_by_name(&files.find(field, side, part)?.name);
    let currencies = column(DiffColumn::CURRENCY).map(|codes| known.of_codes(codes.as_string_view().iter()).into());
    Some((column(DiffColumn::VALUE)?, currencies))
}
