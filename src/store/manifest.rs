//! Lists a source from the manifest that Redshift or Athena wrote beside it.

use std::path::Path;

use futures::future::try_join_all;
use itertools::Itertools;
use serde::Deserialize;

use super::listing::pin;
use super::names::{MANIFEST, is_manifest, partitions};
use super::select::{Selection, Shape};
use super::{Ignored, Listing, Location, Object, Stores, find};
use crate::error::{Error, Result};

/// Room for about a million files. A larger file is data that was taken for a manifest.
const MOST_BYTES: u64 = 256 << 20;

#[derive(Deserialize)]
struct Manifest {
    entries: Vec<Promise>,
}

#[derive(Deserialize)]
struct Promise {
    url: String,
    #[serde(default)]
    meta: Stated,
}

#[derive(Default, Deserialize)]
struct Stated {
    content_length: Option<u64>,
    record_count: Option<u64>,
}

/// The files named by the manifests at `pattern`. In a folder or under a prefix, manifests are known by their names.
pub async fn list_manifest(stores: &Stores, pattern: &str, base: &Path) -> Result<Listing> {
    let Selection { client, shape, entries, .. } = Selection::of(stores, pattern, base).await?;
    let mut listing = Listing::default();
    for entry in entries {
        if matches!(shape, Shape::File | Shape::Glob) || is_manifest(entry.location.name()) {
            let manifest = pin(&client, entry)?;
            let promises = read(&manifest).await?;
            listing
                .files
                .extend(try_join_all(promises.iter().map(|promise| keep(stores, &manifest.location, promise))).await?);
            listing.ignored.push(Ignored { location: manifest.location, reason: MANIFEST });
        }
    }
    listing.files.sort_by(|a, b| a.location.cmp(&b.location));
    match listing.files.iter().map(|file| &file.location).duplicates().next() {
        Some(twice) => {
            Err(Error::input(format!("{twice} is named twice by the manifest, so its rows would count twice")))
        }
        None => Ok(listing),
    }
}

async fn read(manifest: &Object) -> Result<Vec<Promise>> {
    let wrong = |cause: &dyn std::fmt::Display| {
        Error::input(format!("{} is not a manifest: {cause}", manifest.location))
            .help("a manifest is Redshift's JSON with `entries`, or a list of URLs, one on each line")
    };
    if manifest.size > MOST_BYTES {
        return Err(wrong(&format_args!("it has more than {MOST_BYTES} bytes")));
    }
    let bytes = manifest.read(0..manifest.size).await?;
    let text = str::from_utf8(&bytes).map_err(|error| wrong(&error))?.trim_start_matches('\u{feff}').trim();
    if text.starts_with('{') {
        return Ok(serde_json::from_str::<Manifest>(text).map_err(|error| wrong(&error))?.entries);
    }
    let urls = text.lines().map(str::trim).filter(|line| !line.is_empty());
    Ok(urls.map(|url| Promise { url: url.to_owned(), meta: Stated::default() }).collect())
}

/// The file that `promise` names, if it is as promised.
async fn keep(stores: &Stores, manifest: &Location, promise: &Promise) -> Result<Object> {
    let Promise { url, meta } = promise;
    let folder = manifest.join("..");
    let location = match url.contains("://") || url.starts_with('/') {
        true => Location::parse(url, Path::new("/")).map_err(|error| error.within(manifest))?,
        false => folder.join(url),
    };
    let broken = |cause: String| Error::input(format!("{manifest} names {location}, {cause}"));
    if location.is_local() && !manifest.is_local() {
        return Err(broken("but a manifest in a bucket may not name local files".to_owned()));
    }
    let cure = "the export is unfinished or was overwritten; export it again";
    let mut file = find(stores, &location).await?.ok_or_else(|| broken("which is missing".to_owned()).help(cure))?;
    if let Some(stated) = meta.content_length.filter(|&stated| stated != file.size) {
        return Err(broken(format!("which has {} bytes in place of {stated}", file.size)).help(cure));
    }
    file.partitions = location.below(&folder).map(partitions).unwrap_or_default();
    file.stated_rows = meta.record_count;
    Ok(file)
}
