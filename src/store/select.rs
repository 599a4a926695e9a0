//! Finds what a path names: a file, else a folder, else a glob's matches, else the parts of a prefix.

use std::path::Path;

use futures::future::try_join_all;
use globset::{GlobBuilder, GlobMatcher};

use super::client::{Client, Entry};
use super::failure::is_denied;
use super::names::{is_hidden, is_part};
use super::tables::{DELTA_LOG, Table};
use super::{Location, Stores, disk};
use crate::error::{Error, Result};

const WILDCARDS: [char; 3] = ['*', '?', '['];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    File,
    Folder,
    Glob,
    Prefix,
    DeltaTable,
}

/// Everything that a path names, before any of it is ignored.
pub(super) struct Selection {
    pub client: Client,
    pub shape: Shape,
    /// The deepest folder that the path spells out.
    pub root: Location,
    pub entries: Vec<Entry>,
    /// Names that begin with a prefix but are not its parts.
    pub lookalikes: Vec<Location>,
    /// The tables met below `root`.
    pub tables: Vec<Table>,
    /// The steps of a glob or prefix that themselves start with `_` or `.`.
    pub hidden_steps: Vec<GlobMatcher>,
}

impl Selection {
    pub async fn of(stores: &Stores, pattern: &str, base: &Path) -> Result<Self> {
        let location = Location::parse(pattern, base)?;
        disk::refuse_broken_link(&location)?;
        disk::refuse_special_file(&location)?;
        let client = stores.client(&location).await?;
        let folders_only = pattern.ends_with('/');
        let file = if folders_only { Ok(None) } else { client.head(&location).await };
        // A policy that grants `orders/*` denies the key `orders`, so a denial counts only if there is no such folder.
        let (file, denied) = match file {
            Err(error) if is_denied(&error) => (None, Some(error)),
            file => (file?, None),
        };
        let mut selection = Self {
            client,
            shape: Shape::Folder,
            root: location.clone(),
            entries: Vec::new(),
            lookalikes: Vec::new(),
            tables: Vec::new(),
            hidden_steps: Vec::new(),
        };

        // In a bucket an empty object may be the marker of a folder with the same name.
        if file.as_ref().is_none_or(|file| file.size == 0 && !location.is_local()) {
            if Table::with_log(&selection.client, location.join(DELTA_LOG)).await?.is_some() {
                return Ok(Self { shape: Shape::DeltaTable, ..selection });
            }
            selection.entries = selection.descendants(std::slice::from_ref(&location)).await?;
            if !selection.entries.is_empty() || location.on_disk().is_some_and(|path| path.is_dir()) {
                return Ok(selection);
            }
        }
        if let Some(error) = denied {
            return Err(error);
        }
        if file.is_some() {
            (selection.shape, selection.root) = (Shape::File, location.join(".."));
            selection.entries.push(Entry { location, meta: file });
        } else if let Some(wildcard) = pattern.find(WILDCARDS) {
            let (folder, glob) = pattern.split_at(pattern[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
            (selection.shape, selection.root) = (Shape::Glob, Location::parse(folder, base)?);
            selection.add_matches(glob).await?;
        } else if let Some(folder) = location.parent().filter(|_| !folders_only) {
            (selection.shape, selection.root) = (Shape::Prefix, folder);
            selection.add_parts(location.name()).await?;
        }
        Ok(selection)
    }

    async fn descendants(&mut self, folders: &[Location]) -> Result<Vec<Entry>> {
        let entries = try_join_all(folders.iter().map(|folder| self.client.descendants(folder))).await?;
        let entries: Vec<Entry> = entries.into_iter().flatten().collect();
        self.tables.extend(entries.iter().filter_map(|entry| Table::logged_by(&entry.location)));
        Ok(entries)
    }

    async fn add_parts(&mut self, prefix: &str) -> Result<()> {
        let children = self.client.children(&self.root).await?;
        self.lookalikes.extend(children.folders.into_iter().filter(|folder| folder.name().starts_with(prefix)));
        for file in children.files {
            match file.location.name().strip_prefix(prefix) {
                Some(rest) if is_part(prefix, rest) => self.entries.push(file),
                Some(_) => self.lookalikes.push(file.location),
                None => {}
            }
        }
        if is_hidden(prefix) {
            self.hidden_steps.push(matcher(&format!("{prefix}*"))?);
        }
        Ok(())
    }

    /// Follows `glob` a folder at a time, so that `*/dt=2026-03-01/*` does not list every other day.
    async fn add_matches(&mut self, glob: &str) -> Result<()> {
        let steps: Vec<&str> = glob.split('/').filter(|step| !matches!(*step, "" | ".")).collect();
        if steps.contains(&"..") {
            return Err(
                Error::job(format!("`{glob}` has `..` after a wildcard")).help("put `..` before the first wildcard")
            );
        }
        self.hidden_steps =
            steps.iter().filter(|step| is_hidden(step)).map(|step| matcher(step)).collect::<Result<_>>()?;
        let mut folders = vec![self.root.clone()];
        for (at, &step) in steps.iter().enumerate() {
            if step.contains("**") {
                return self.add_deep_matches(&folders, &steps[at..].join("/"), glob.ends_with('/')).await;
            }
            let takes_files = at + 1 == steps.len() && !glob.ends_with('/');
            let wildcard = matcher(step)?;
            let listed = try_join_all(folders.iter().map(|folder| self.client.children(folder))).await?;
            folders.clear();
            for children in listed {
                for log in children.folders.iter().filter(|folder| Table::is_log(folder)) {
                    self.tables.extend(Table::with_log(&self.client, log.clone()).await?);
                }
                let mut names = children.files.iter().map(|file| &file.location).chain(&children.folders);
                let literal = names.any(|child| child.name() == step);
                let matches =
                    |child: &Location| if literal { child.name() == step } else { wildcard.is_match(child.name()) };
                // A broken link may have been a folder.
                let files = children.files.into_iter().filter(|file| takes_files || file.meta.is_none());
                self.entries.extend(files.filter(|file| matches(&file.location)));
                folders.extend(children.folders.into_iter().filter(matches));
            }
        }
        let below = self.descendants(&folders).await?;
        self.entries.extend(below);
        Ok(())
    }

    /// Takes each file that `glob` matches, or that lies in a folder that it matches.
    async fn add_deep_matches(&mut self, folders: &[Location], glob: &str, folders_only: bool) -> Result<()> {
        // People write `**.parquet` for `**/*.parquet`.
        let glob = glob.replace("**.", "**/*.");
        let (file, folder) = (matcher(&glob)?, matcher(&format!("{glob}/**"))?);
        for entry in self.descendants(folders).await? {
            let path = folders.iter().find_map(|folder| entry.location.below(folder)).unwrap_or_default();
            let lost_folder = || disk::refuse_broken_link(&entry.location).is_err();
            if (!folders_only && file.is_match(path))
                || folder.is_match(path)
                || (entry.meta.is_none() && lost_folder())
            {
                self.entries.push(entry);
            }
        }
        Ok(())
    }
}

fn matcher(glob: &str) -> Result<GlobMatcher> {
    // Braces belong to a job's placeholders; here they are plain characters, as is a bracket that is never closed.
    let plain_braces = glob.replace('{', "[{]").replace('}', "[}]");
    let mut builder = GlobBuilder::new(&plain_braces);
    match builder.literal_separator(true).backslash_escape(false).allow_unclosed_class(true).build() {
        Ok(glob) => Ok(glob.compile_matcher()),
        Err(error) => Err(Error::job(format!("`{glob}` is not a glob: {}", error.kind()))
            .help("the wildcards are `*`, `?`, `**` and `[a-z]`")),
    }
}
