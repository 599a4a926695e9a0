//! What `object_store` leaves undone on local disk: it passes over some names in silence, it syncs only while the
//! writer waits, and it reads into memory that is soon lost to the run.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::Location;
use super::failure::failure;
use crate::error::{Error, Result};

/// Syncs that wait together share one write of the journal.
const SYNCS_AT_ONCE: usize = 8;

/// Whether `name` ends like the local store's own temporary files, `NAME#1`, which it neither lists nor reads.
pub(super) fn is_staged(name: &str) -> bool {
    name.split_once('#').is_some_and(|(_, end)| !end.is_empty() && end.bytes().all(|byte| byte.is_ascii_digit()))
}

/// The broken links and staged names in a local `folder`.
pub(super) async fn unlisted(folder: &Location, recursive: bool) -> Result<Vec<Location>> {
    let Some(top) = folder.on_disk() else { return Ok(Vec::new()) };
    let walk = move || -> io::Result<Vec<PathBuf>> {
        let (mut found, mut folders) = (Vec::new(), vec![top]);
        while let Some(folder) = folders.pop() {
            let entries = match fs::read_dir(folder) {
                Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                    continue;
                }
                entries => entries?,
            };
            for entry in entries {
                let entry = entry?;
                let (path, kind) = (entry.path(), entry.file_type()?);
                if kind.is_dir() || (kind.is_symlink() && path.is_dir()) {
                    folders.extend(recursive.then_some(path));
                } else if (kind.is_symlink() && !path.exists()) || is_staged(&entry.file_name().to_string_lossy()) {
                    found.push(path);
                }
            }
        }
        Ok(found)
    };
    let found = tokio::task::spawn_blocking(walk).await?.map_err(|error| failure("list", folder, &error))?;
    found.iter().map(|path| Location::local(path)).collect()
}

/// The room is set aside before a waiting thread fills it. Were it that thread's, the allocator would keep apart what
/// each of dozens of them has used, and a run would take hundreds of megabytes more.
pub(super) async fn read(location: &Location, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
    let path = location.on_disk().unwrap_or_default();
    let length = |range: &Range<u64>| (range.end - range.start) as usize;
    let (mut room, ranges) = (Vec::with_capacity(ranges.iter().map(length).sum()), ranges.to_vec());
    let read = move || {
        let mut file = File::open(path)?;
        for range in &ranges {
            file.seek(SeekFrom::Start(range.start))?;
            if (&file).take(length(range) as u64).read_to_end(&mut room)? < length(range) {
                return Err(io::Error::from(io::ErrorKind::UnexpectedEof));
            }
        }
        let mut rest = Bytes::from(room);
        Ok(ranges.iter().map(|range| rest.split_to(length(range))).collect())
    };
    tokio::task::spawn_blocking(read).await?.map_err(|error| failure("read", location, &error))
}

/// Fails if the way to `location` leads through a link whose target is gone, as when a share is not mounted.
pub(super) fn refuse_broken_link(location: &Location) -> Result<()> {
    let Some(path) = location.on_disk() else { return Ok(()) };
    match path.ancestors().find(|path| path.is_symlink() && !path.exists()) {
        Some(link) => Err(Error::input(format!("{} is a link to something that does not exist", link.display()))
            .help("restore its target or remove the link")),
        None => Ok(()),
    }
}

/// A pipe or a device has the size 0, so it would pass for an empty file.
pub(super) fn refuse_special_file(location: &Location) -> Result<()> {
    match location.on_disk().and_then(|path| path.metadata().ok()) {
        Some(metadata) if !metadata.is_file() && !metadata.is_dir() => {
            Err(Error::input(format!("{location} is a pipe or a device, and an input must be readable more than once"))
                .help("save it to a file, and give that"))
        }
        _ => Ok(()),
    }
}

/// Makes local `files` durable, with every folder on the way to them from `top`.
pub(super) async fn sync(top: &Location, files: &[Location]) -> Result<()> {
    let Some(top_path) = top.on_disk() else { return Ok(()) };
    let files: Vec<PathBuf> = files.iter().filter_map(Location::on_disk).collect();
    let paths = files.iter().flat_map(|file| file.ancestors()).filter(|path| path.starts_with(&top_path));
    let paths: Vec<PathBuf> = paths.unique().map(Path::to_owned).collect();
    let sync = async |path: PathBuf| {
        tokio::task::spawn_blocking(move || sync_one(&path)).await?.map_err(|error| failure("sync", top, &error))
    };
    stream::iter(paths).map(Ok).try_for_each_concurrent(SYNCS_AT_ONCE, sync).await
}

fn sync_one(path: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(path).and_then(|file| file.sync_all()) {
        // Some network file systems cannot sync a folder, and a drop folder may be writable but not readable.
        Err(error) if path.is_dir() && matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => Ok(()),
        result => result,
    }
}

/// The nearest folder above `location` that exists on local disk.
pub(super) fn existing_parent(location: &Location) -> Option<Location> {
    std::iter::successors(location.parent(), Location::parent)
        .find(|folder| folder.on_disk().is_some_and(|path| path.is_dir()))
}

/// Removes the empty folders above a local `file`, up to but not including `top`.
pub(super) fn remove_empty_folders(top: &Location, file: &Location) {
    let folders = std::iter::successors(file.parent(), Location::parent).take_while(|folder| folder != top);
    for path in folders.filter_map(|folder| folder.on_disk()) {
        // A folder that still holds something refuses, which is what we want.
        let _ = fs::remove_dir(path);
    }
}
