//! Lists a source. Each file that its path names is read, ignored for a stated reason, or an error.

use std::path::Path;

use futures::future::try_join_all;

use super::client::{Client, Entry};
use super::commit_logs::{CommitLogs, is_log_file};
use super::names::{FOLDER_MARKER, partitions, reason_to_ignore};
use super::select::{Selection, Shape};
use super::tables::Table;
use super::{Location, Object, Stores, disk};
use crate::error::{Error, Result};

#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// Sorted by location.
    pub files: Vec<Object>,
    pub ignored: Vec<Ignored>,
    /// The path is a Delta table, whose log names its files; `files` is empty.
    pub delta: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ignored {
    pub location: Location,
    pub reason: &'static str,
}

/// The files that `pattern` names: a file, a folder, a glob or a name prefix. Nothing there is not an error.
pub async fn list(stores: &Stores, pattern: &str, base: &Path) -> Result<Listing> {
    let Selection { client, shape, root, entries, lookalikes, mut tables, hidden_steps } =
        Selection::of(stores, pattern, base).await?;
    if shape == Shape::DeltaTable {
        return Ok(Listing { delta: true, ..Listing::default() });
    }
    if let Some(table) = Table::around(&client, &root).await? {
        return Err(table.refusal());
    }

    let reason = "its name only begins like the path; end the path with `*` to read it";
    let mut ignored: Vec<_> = lookalikes.into_iter().map(|location| Ignored { location, reason }).collect();
    let (mut files, mut log_files) = (Vec::new(), Vec::new());
    for entry in entries {
        let path = entry.location.below(&root).unwrap_or_default();
        let spelt_out = |name: &str| hidden_steps.iter().any(|step| step.is_match(name));
        match reason_to_ignore(path, spelt_out).filter(|_| shape != Shape::File) {
            Some(reason) => {
                ignored.push(Ignored { location: entry.location.clone(), reason });
                if is_log_file(&entry.location) {
                    log_files.push(pin(&client, entry)?);
                }
            }
            None => {
                let partitions = partitions(path);
                let mut file = pin(&client, entry)?;
                file.partitions = partitions;
                files.push(file);
            }
        }
    }
    let logs = CommitLogs::read(&log_files).await?;
    files.retain(|Object { location, .. }| {
        let reason = logs.get_reason_to_ignore(location);
        ignored.extend(reason.map(|reason| Ignored { location: location.clone(), reason }));
        reason.is_none()
    });
    files.sort_by(|a, b| a.location.cmp(&b.location));

    let markers = try_join_all(files.iter().map(|file| is_folder_marker(&client, file))).await?;
    let mut markers = markers.into_iter();
    let markers = files.extract_if(.., |_| markers.next() == Some(true));
    ignored.extend(markers.map(|marker| Ignored { location: marker.location, reason: FOLDER_MARKER }));
    ignored.sort_by(|a, b| a.location.cmp(&b.location));

    tables.sort();
    tables.dedup();
    match tables.iter().find(|table| files.iter().any(|file| file.location.below(&table.folder).is_some())) {
        Some(table) => Err(table.refusal()),
        None => Ok(Listing { files, ignored, delta: false }),
    }
}

pub(super) fn pin(client: &Client, Entry { location, meta }: Entry) -> Result<Object> {
    match meta {
        Some(meta) => Ok(Object::new(client, location, meta)),
        None => {
            disk::refuse_broken_link(&location)?;
            Err(Error::input(format!("{location} cannot be read, because its name ends in `#` and a number"))
                .help("rename it, for example by adding its extension"))
        }
    }
}

/// A listing drops the `/` that ends a marker's key, so only the store can tell a marker from an empty file.
async fn is_folder_marker(client: &Client, file: &Object) -> Result<bool> {
    if file.size > 0 || file.location.is_local() {
        return Ok(false);
    }
    let holds_files = client.glance(&file.location).await?.iter().any(|below| *below != file.location);
    Ok(holds_files || client.head(&file.location).await?.is_none())
}

/// The file at exactly `location`, whatever its name.
pub async fn find(stores: &Stores, location: &Location) -> Result<Option<Object>> {
    let client = stores.client(location).await?;
    Ok(client.head(location).await?.map(|meta| Object::new(&client, location.clone(), meta)))
}

/// The files directly in `location`, whatever their names, but for writes that are under way.
pub async fn files_in(stores: &Stores, location: &Location) -> Result<Vec<Object>> {
    let client = stores.client(location).await?;
    let files = client.children(location).await?.files.into_iter();
    Ok(files.filter_map(|Entry { location, meta }| Some(Object::new(&client, location, meta?))).collect())
}

/// Every name below `location` that is not a folder, with its file if that can be read.
pub async fn files_below(stores: &Stores, location: &Location) -> Result<Vec<(Location, Option<Object>)>> {
    let client = stores.client(location).await?;
    let file = |Entry { location, meta }| (location.clone(), meta.map(|meta| Object::new(&client, location, meta)));
    Ok(client.descendants(location).await?.into_iter().map(file).collect())
}

/// The names of the folders directly in `location`, sorted.
pub async fn folders(stores: &Stores, location: &Location) -> Result<Vec<String>> {
    let children = stores.client(location).await?.children(location).await?;
    let mut names: Vec<String> = children.folders.iter().map(|folder| folder.name().to_owned()).collect();
    names.sort();
    Ok(names)
}
