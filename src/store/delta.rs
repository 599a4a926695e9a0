//! A Delta table at one version: the files that its log calls live, and the rows deleted from them.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use datafusion::arrow::datatypes::{Schema, SchemaRef};
use deltalake_core::kernel::Snapshot;
use deltalake_core::kernel::engine::arrow_conversion::TryIntoArrow;
use deltalake_core::logstore::{LogStoreRef, StorageConfig, default_logstore};
use deltalake_core::{DeltaTable, DeltaTableError};
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use object_store::path::Path as Key;
use object_store::prefix::PrefixStore;
use url::Url;

use super::client::MOST_IN_FLIGHT;
use super::failure::describe;
use super::tables::{DELTA_LOG, Table};
use super::{Location, Object, Stores, find};
use crate::error::{Error, Result};

/// The reader features that a caller honours by reading the files as `DeltaSnapshot` describes them.
const READER_FEATURES: [&str; 5] =
    ["columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeltaAt {
    Newest,
    Version(u64),
    /// The last version committed at or before this time.
    Time(Timestamp),
}

#[derive(Clone, Debug)]
pub struct DeltaSnapshot {
    pub version: u64,
    /// With logical names. A file written before a column was added lacks it, and the column is null there.
    pub schema: SchemaRef,
    /// One for each field of `schema`.
    pub columns: Vec<DeltaColumn>,
    /// Sorted by location.
    pub files: Vec<DeltaFile>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeltaColumn {
    pub name: String,
    /// The column's name inside the Parquet files.
    pub physical: String,
    /// The value comes from `Object::partitions`, not from the file.
    pub partition: bool,
}

#[derive(Clone, Debug)]
pub struct DeltaFile {
    pub object: Object,
    /// The ascending numbers, from 0, of the file's rows that are no longer in the table.
    pub deleted: Option<Arc<[u64]>>,
}

pub async fn delta_snapshot(stores: &Stores, table: &Location, at: DeltaAt) -> Result<DeltaSnapshot> {
    let log = Log::open(stores, table).await?;
    let snapshot = log.snapshot(at).await?;
    let columns = log.columns(&snapshot)?;
    let schema: Schema = snapshot.schema().as_ref().try_into_arrow().map_err(|error| log.unreadable(&error))?;
    let version = snapshot.version();

    let scan = snapshot.scan_builder().with_skip_stats(true).build().map_err(|error| log.unreadable(&error))?;
    let engine = log.store.engine();
    let mut live = Vec::new();
    let mut batches = scan.scan_metadata(Arc::clone(&engine));
    while let Some(batch) = batches.try_next().await.map_err(|error| log.unreadable(&error))? {
        live = batch.visit_scan_files(live, |live, file| live.push(file)).map_err(|error| log.unreadable(&error))?;
    }

    let mut pending = Vec::new();
    for file in live {
        let (log, columns, engine, root) = (&log, &columns, Arc::clone(&engine), scan.table_root().clone());
        pending.push(async move {
            let mut object = log.pin(stores, version, &file.path, file.size).await?;
            object.partitions = partitions(columns, &file.partition_values);
            let deleted =
                tokio::task::spawn_blocking(move || file.dv_info.get_row_indexes(engine.as_ref(), &root)).await?;
            let deleted = deleted.map_err(|error| {
                Error::input(format!("cannot read the deletion vector of {}: {}", object.location, describe(&error)))
            })?;
            Ok::<_, Error>(DeltaFile { object, deleted: deleted.map(Arc::from) })
        });
    }
    let mut files: Vec<DeltaFile> = futures::stream::iter(pending).buffered(MOST_IN_FLIGHT).try_collect().await?;
    files.sort_by(|a, b| a.object.location.cmp(&b.object.location));
    Ok(DeltaSnapshot { version, schema: Arc::new(schema), columns, files })
}

/// The protocol makes an empty partition value null.
fn partitions(columns: &[DeltaColumn], values: &HashMap<String, String>) -> Vec<(String, Option<String>)> {
    let value = |column: &DeltaColumn| values.get(&column.physical).filter(|value| !value.is_empty()).cloned();
    columns.iter().filter(|column| column.partition).map(|column| (column.name.clone(), value(column))).collect()
}

struct Log<'a> {
    table: &'a Location,
    store: LogStoreRef,
}

impl<'a> Log<'a> {
    async fn open(stores: &Stores, table: &'a Location) -> Result<Self> {
        let client = stores.client(table).await?;
        if Table::with_log(&client, table.join(DELTA_LOG)).await?.is_none() {
            return Err(Error::input(format!("{table} is not a Delta table: it has no readable `{DELTA_LOG}`")));
        }
        // The library sees the table as the root of a store, so its name never passes through a URL. For `file:` it
        // sorts listings itself, which is right for every store.
        let root = Url::parse("file:///").map_err(Error::internal)?;
        let folder = Arc::new(PrefixStore::new(client.store, table.key()?));
        Ok(Self { table, store: default_logstore(folder.clone(), folder, &root, &StorageConfig::default()) })
    }

    async fn snapshot(&self, at: DeltaAt) -> Result<Snapshot> {
        let newest = || async { Snapshot::try_new(&self.store, None).await.map_err(|error| self.unreadable(&error)) };
        match at {
            DeltaAt::Newest => newest().await,
            DeltaAt::Time(time) => self.as_of(time).await,
            DeltaAt::Version(version) => match Snapshot::try_new(&self.store, Some(version)).await {
                Ok(snapshot) => Ok(snapshot),
                Err(error) => {
                    let (table, newest) = (self.table, newest().await?.version());
                    Err(match version > newest {
                        true => Error::input(format!("{table} has no version {version}; its newest is {newest}")),
                        false => {
                            Error::input(format!("cannot read version {version} of {table}: {}", describe(&error)))
                                .help("the log may no longer reach back that far; choose a later version")
                        }
                    })
                }
            },
        }
    }

    async fn as_of(&self, time: Timestamp) -> Result<Snapshot> {
        let since_epoch = Duration::from_millis(time.as_millisecond().try_into().unwrap_or(0));
        let load = async {
            let mut table = DeltaTable::new(Arc::clone(&self.store));
            table.load_with_datetime((UNIX_EPOCH + since_epoch).into()).await?;
            let snapshot = Snapshot::try_new(&self.store, table.version()).await?;
            let kernel = Arc::clone(snapshot.scan_builder().build()?.snapshot());
            Ok::<_, DeltaTableError>((snapshot, kernel))
        };
        let (snapshot, kernel) = load.await.map_err(|error| self.unreadable(&error))?;
        let file_ms = kernel.log_segment().listed.latest_commit_file.as_ref().map(|file| file.location.last_modified);
        let engine = self.store.engine();
        let stated_ms = tokio::task::spawn_blocking(move || kernel.get_in_commit_timestamp(engine.as_ref())).await?;
        let committed_ms = stated_ms.map_err(|error| self.unreadable(&error))?.or(file_ms).ok_or_else(|| {
            Error::input(format!("the log of {} does not date version {}", self.table, snapshot.version()))
                .help("choose a `version` in place of a time")
        })?;
        // For a time before the whole log, the library answers with the oldest version.
        if committed_ms > time.as_millisecond() {
            let committed = Timestamp::from_millisecond(committed_ms).map_err(|error| self.unreadable(&error))?;
            return Err(Error::job(format!(
                "{} has no version as of {time}; its oldest dates from {committed}",
                self.table
            ))
            .help("choose a later time, or a `version`: copying a table gives its commits the time of the copy"));
        }
        Ok(snapshot)
    }

    fn columns(&self, snapshot: &Snapshot) -> Result<Vec<DeltaColumn>> {
        let mut features = snapshot.protocol().reader_features().unwrap_or_default().iter().map(ToString::to_string);
        if let Some(feature) = features.find(|feature| !READER_FEATURES.contains(&feature.as_str())) {
            return Err(self.unsupported(format_args!("the reader feature `{feature}`")));
        }
        if snapshot.metadata().configuration().get("delta.columnMapping.mode").is_some_and(|mode| mode == "id") {
            return Err(self.unsupported("column mapping by id"));
        }
        let mode = snapshot.table_configuration().column_mapping_mode();
        let schema = snapshot.schema();
        let columns = schema.fields().map(|field| DeltaColumn {
            name: field.name().clone(),
            physical: field.physical_name(mode).to_owned(),
            partition: snapshot.metadata().partition_columns().contains(field.name()),
        });
        Ok(columns.collect())
    }

    /// The file that the log calls `path`: a percent-encoded URL, relative except in a shallow clone.
    async fn pin(&self, stores: &Stores, version: u64, path: &str, size: i64) -> Result<Object> {
        let decode = |path: &str| Key::from_url_path(path).map_err(|error| self.unreadable(&error));
        let location = match Url::parse(path) {
            Ok(url) => Location::parse(
                &format!("{}://{}/{}", url.scheme(), url.authority(), decode(url.path())?),
                Path::new("/"),
            )?,
            Err(_) => self.table.join(decode(path)?.as_ref()),
        };
        let broken =
            |cause: &str| Error::input(format!("version {version} of {} needs {location}, {cause}", self.table));
        if location.is_local() && !self.table.is_local() {
            return Err(broken("but a table in a bucket may not name local files"));
        }
        match find(stores, &location).await? {
            Some(object) if u64::try_from(size) == Ok(object.size) => Ok(object),
            Some(object) => Err(broken(&format!("which has {} bytes in place of {size}", object.size))),
            None => {
                Err(broken("which is missing").help("VACUUM removes the files of old versions; choose a later one"))
            }
        }
    }

    fn unreadable(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        let cause = describe(error);
        match cause.split_once("Unsupported: ") {
            Some((_, feature)) => self.unsupported(format_args!("a newer protocol ({feature})")),
            None => Error::input(format!("cannot read the Delta log of {}: {cause}", self.table)),
        }
    }

    fn unsupported(&self, what: impl Display) -> Error {
        Error::job(format!("{} uses {what}, which tieout does not read", self.table))
            .help("export the snapshot to Parquet and give that")
    }
}
