//! Events that no run heeds, such as deliveries and fixes. They lie in folders of their own below the log, so they are
//! in no fingerprint, and reading the log does not even list them.

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::log::FILES_AT_ONCE;
use crate::error::{Error, Result};
use crate::model::{Period, Schedule, json_file};
use crate::store::{self, Location, Stores};

/// A record's name is its path in the folder, without `.json`.
pub struct Records {
    pub(super) stores: Stores,
    pub(super) folder: Location,
}

fn name_of(path: &str) -> Option<String> {
    path.strip_suffix(".json").filter(|name| !name.starts_with('.') && !name.contains("/.")).map(str::to_owned)
}

impl Records {
    pub fn file(&self, name: &str) -> Location {
        self.folder.join(&format!("{name}.json"))
    }

    /// False if another record has the name.
    pub async fn create(&self, name: &str, record: &impl Serialize) -> Result<bool> {
        store::create_file(&self.stores, &self.file(name), json_file(record)?).await
    }

    pub async fn has(&self, name: &str) -> Result<bool> {
        Ok(store::find(&self.stores, &self.file(name)).await?.is_some())
    }

    pub async fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let Some(file) = store::find(&self.stores, &self.file(name)).await? else { return Ok(None) };
        let bytes = match file.read(0..file.size).await {
            Err(_) if !self.has(name).await? => return Ok(None),
            bytes => bytes?,
        };
        serde_json::from_slice(&bytes).map_err(|error| {
            Error::input(format!("{} is damaged: {error}", file.location)).help("restore it from a backup")
        })
    }

    /// The names directly in `folder`, sorted.
    pub async fn names(&self, folder: &str) -> Result<Vec<String>> {
        let files = store::files_in(&self.stores, &self.folder.join(folder)).await?;
        Ok(files.iter().filter_map(|file| name_of(file.location.name())).sorted().collect())
    }

    /// The periods that name a subdirectory, oldest first.
    pub async fn list_partitions(&self, schedule: &Schedule) -> Result<Vec<Period>> {
        super::list_periods(&self.stores, &self.folder, "", schedule).await
    }

    /// The names at any depth below `folder`.
    pub async fn names_below(&self, folder: &str) -> Result<Vec<String>> {
        let folder = self.folder.join(folder);
        let files = store::files_below(&self.stores, &folder).await?;
        Ok(files.iter().filter_map(|(file, _)| name_of(file.below(&folder)?)).collect())
    }

    pub async fn read_all<T: DeserializeOwned>(&self, folder: &str) -> Result<Vec<T>> {
        let records =
            stream::iter(self.names(folder).await?).map(async |name| self.read(&format!("{folder}/{name}")).await);
        records.buffered(FILES_AT_ONCE).try_filter_map(async |record| Ok(record)).try_collect().await
    }

    pub async fn remove(&self, name: &str) -> Result<()> {
        let file = self.file(name);
        // Its folder stays, as another writer may be about to use it.
        store::remove_files(&self.stores, &file.join(".."), &[file]).await
    }
}
