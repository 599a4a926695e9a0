//! Lists the directories that many paths share, so that those paths need no requests of their own.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::client::MOST_IN_FLIGHT;
use super::failure::is_denied;
use super::{Location, Object, Stores};
use crate::error::{Error, Result};

/// A group with fewer patterns is cheaper to list pattern by pattern.
const MIN_GROUP_SIZE: usize = 2;

/// The files of one directory, sorted by location, and its subdirectories if they were not listed.
struct DirectoryListing {
    files: Vec<(String, Object)>,
    subdirectories: Vec<String>,
}

#[derive(Default)]
pub struct PrefixListings {
    directories: BTreeMap<Location, DirectoryListing>,
    /// For each pattern, its directory and the absolute form of its text up to the first wildcard.
    patterns: HashMap<String, (Location, String)>,
}

impl PrefixListings {
    /// Lists the common directory of each of the `groups` of patterns, such as the hours of one day. A directory that
    /// several groups share may hold much else, so its subdirectories are not listed. Relative patterns start at `base`.
    pub async fn list<'a>(stores: &Stores, groups: impl Iterator<Item = Vec<&'a str>>, base: &Path) -> Result<Self> {
        let (mut listings, mut group_counts) = (Self::default(), BTreeMap::<Location, usize>::new());
        for patterns in groups.filter(|patterns| patterns.len() >= MIN_GROUP_SIZE) {
            let prefixes = patterns.iter().map(|pattern| pattern.split(['*', '?', '[']).next().unwrap_or_default());
            let prefixes = prefixes.collect_vec();
            let common = prefixes.iter().copied().reduce(get_common_prefix).unwrap_or_default();
            let directory_length = common.rfind('/').map_or(0, |slash| slash + 1);
            let Ok(directory) = Location::parse(&common[..directory_length], base) else { continue };
            *group_counts.entry(directory.clone()).or_default() += 1;
            for (pattern, prefix) in patterns.into_iter().zip(prefixes) {
                let prefix = directory.join(&prefix[directory_length..]).to_string();
                listings.patterns.insert(pattern.to_owned(), (directory.clone(), prefix));
            }
        }
        let has_several = group_counts.len() > 1;
        let directories = stream::iter(group_counts).map(async |(directory, group_count)| {
            match list_directory(stores, &directory, has_several && group_count == 1).await {
                // A policy may grant only the patterns' own prefixes.
                Err(error) if is_denied(&error) => Ok::<_, Error>(None),
                listing => Ok(Some((directory, listing?))),
            }
        });
        let directories = directories.buffered(MOST_IN_FLIGHT).try_filter_map(async |listing| Ok(listing));
        Ok(Self { directories: directories.try_collect().await?, ..listings })
    }

    /// A superset of the files that `pattern` names, or none if these listings do not cover it.
    pub fn get_candidates(&self, pattern: &str) -> Option<impl Iterator<Item = &Object>> {
        let (directory, prefix) = self.patterns.get(pattern)?;
        let DirectoryListing { files, subdirectories } = self.directories.get(directory)?;
        let overlaps =
            |subdirectory: &String| subdirectory.starts_with(prefix) || prefix.starts_with(&format!("{subdirectory}/"));
        let from_prefix = files[files.partition_point(|(path, _)| path < prefix)..].iter();
        let candidates = from_prefix.take_while(move |(path, _)| path.starts_with(prefix)).map(|(_, file)| file);
        (!subdirectories.iter().any(overlaps)).then_some(candidates)
    }
}

fn get_common_prefix<'a>(a: &'a str, b: &'a str) -> &'a str {
    let length = a.chars().zip(b.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum();
    &a[..length]
}

async fn list_directory(stores: &Stores, directory: &Location, is_recursive: bool) -> Result<DirectoryListing> {
    let client = stores.client(directory).await?;
    let (entries, subdirectories) = match is_recursive {
        true => (client.descendants(directory).await?, Vec::new()),
        false => client.children(directory).await.map(|children| (children.files, children.folders))?,
    };
    let files = entries.into_iter().filter_map(|entry| Some(Object::new(&client, entry.location, entry.meta?)));
    Ok(DirectoryListing {
        files: files.map(|file| (file.location.to_string(), file)).sorted_by(|a, b| a.0.cmp(&b.0)).collect(),
        subdirectories: subdirectories.iter().map(Location::to_string).collect(),
    })
}
