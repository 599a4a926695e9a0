//! The directory of a history's events. Writers only create files, so they need no lock and lose nothing.
//!
//! In a job with periods, acts on breaks are partitioned by the last period that had a directory when they were
//! recorded. A run therefore finds all acts that its predecessor has not seen in the partitions from that one's on.

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::{Event, Records};
use crate::error::{Error, Result};
use crate::model::{Period, Schedule, Written, json_file, sha256};
use crate::store::{self, Location, Object, Stores};

pub const FILES_AT_ONCE: usize = 64;
const ACTS_DIRECTORY: &str = "acts";

/// An event with its file, whose path is relative to the log's directory.
pub type StoredEvent = (Written, Event);

pub struct Log {
    stores: Stores,
    folder: Location,
    /// The directory that holds the job's periods.
    job_directory: Location,
}

/// The periods that name a subdirectory of `directory` after `prefix`, oldest first.
pub async fn list_periods(
    stores: &Stores,
    directory: &Location,
    prefix: &str,
    schedule: &Schedule,
) -> Result<Vec<Period>> {
    let names = store::folders(stores, directory).await?;
    Ok(names.iter().filter_map(|name| schedule.period(name.strip_prefix(prefix)?).ok()).sorted().collect())
}

impl Log {
    /// `path` is relative to `job_directory`.
    pub fn new(stores: &Stores, job_directory: &Location, path: &str) -> Self {
        Self { stores: stores.clone(), folder: job_directory.join(path), job_directory: job_directory.clone() }
    }

    pub fn folder(&self) -> &Location {
        &self.folder
    }

    /// The events in the folder `kind`, which no run heeds.
    pub fn records(&self, kind: &str) -> Records {
        Records { stores: self.stores.clone(), folder: self.folder.join(kind) }
    }

    /// All events of known kinds.
    pub async fn read(&self) -> Result<Vec<StoredEvent>> {
        let acts_directory = self.folder.join(ACTS_DIRECTORY);
        let (unpartitioned, partitioned) = futures::try_join!(
            store::files_in(&self.stores, &self.folder),
            store::files_below(&self.stores, &acts_directory)
        )?;
        self.read_files(unpartitioned.into_iter().chain(partitioned.into_iter().filter_map(|(_, file)| file))).await
    }

    /// The events outside the partitions, which include all signatures.
    pub async fn read_unpartitioned(&self) -> Result<Vec<StoredEvent>> {
        self.read_files(store::files_in(&self.stores, &self.folder).await?).await
    }

    /// The events at those of `paths` that exist.
    pub async fn read_paths(&self, paths: impl Iterator<Item = &str>) -> Result<Vec<StoredEvent>> {
        let files = stream::iter(paths).map(async |path| store::find(&self.stores, &self.folder.join(path)).await);
        let files: Vec<_> = files.buffered(FILES_AT_ONCE).try_collect().await?;
        self.read_files(files.into_iter().flatten()).await
    }

    /// The event files in the partitions whose period `is_selected`.
    pub async fn list_acts(&self, schedule: &Schedule, is_selected: impl Fn(&Period) -> bool) -> Result<Vec<Object>> {
        let directory = self.folder.join(ACTS_DIRECTORY);
        let partitions = list_periods(&self.stores, &directory, "", schedule).await?.into_iter().filter(is_selected);
        let list_partition =
            async |period: Period| store::files_in(&self.stores, &directory.join(&period.to_string())).await;
        let files: Vec<Object> =
            stream::iter(partitions).map(list_partition).buffered(FILES_AT_ONCE).try_concat().await?;
        Ok(files.into_iter().filter(is_event_file).collect())
    }

    pub async fn read_files(&self, files: impl IntoIterator<Item = Object>) -> Result<Vec<StoredEvent>> {
        let events = stream::iter(files.into_iter().filter(is_event_file)).map(|file| self.read_file(file));
        events.buffered(FILES_AT_ONCE).try_filter_map(async |event| Ok(event)).try_collect().await
    }

    /// The path of `file` relative to the log's directory.
    pub fn get_path<'a>(&self, file: &'a Object) -> &'a str {
        file.location.below(&self.folder).unwrap_or_default()
    }

    /// Records `events` outside the partitions. Returns the events that now hold their ids, which differ if another
    /// writer came first.
    pub async fn append(&self, events: Vec<Event>) -> Result<Vec<Event>> {
        self.create_all(&self.folder, &events).await
    }

    /// Records acts on breaks. If a later period starts meanwhile, its run may miss them, so its partition gets a copy.
    pub async fn append_acts(&self, events: Vec<Event>, schedule: Option<&Schedule>) -> Result<()> {
        let Some(schedule) = schedule.filter(|_| !events.is_empty()) else {
            return self.append(events).await.map(drop);
        };
        let mut written_to = None;
        loop {
            let last_period = list_periods(&self.stores, &self.job_directory, "period=", schedule).await?.pop();
            let Some(partition) = last_period.filter(|period| Some(period) > written_to.as_ref()) else {
                return written_to.map(drop).ok_or_else(|| Error::input(format!("{} has no run", self.job_directory)));
            };
            self.create_all(&self.folder.join(&format!("{ACTS_DIRECTORY}/{partition}")), &events).await?;
            written_to = Some(partition);
        }
    }

    async fn create_all(&self, directory: &Location, events: &[Event]) -> Result<Vec<Event>> {
        stream::iter(events).map(|event| self.create(directory, event)).buffered(FILES_AT_ONCE).try_collect().await
    }

    async fn create(&self, directory: &Location, event: &Event) -> Result<Event> {
        let file = directory.join(&format!("{}.json", event.id));
        if store::create_file(&self.stores, &file, json_file(event)?).await? {
            return Ok(event.clone());
        }
        let lost = || Error::input(format!("{file} exists, but holds no event")).help("restore it from a backup");
        Ok(self.read_file(store::find(&self.stores, &file).await?.ok_or_else(lost)?).await?.ok_or_else(lost)?.1)
    }

    async fn read_file(&self, file: Object) -> Result<Option<StoredEvent>> {
        let bytes = file.read(0..file.size).await?;
        let event = Event::parse(&bytes).map_err(|error| error.within(&file.location))?;
        let (path, sha256) = (self.get_path(&file).to_owned(), sha256(&bytes));
        Ok(event.map(|event| (Written { path, size: file.size, sha256 }, event)))
    }
}

fn is_event_file(file: &Object) -> bool {
    let name = file.location.name();
    name.ends_with(".json") && !name.starts_with('.')
}
