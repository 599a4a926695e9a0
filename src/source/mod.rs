//! A source's files, whatever their format, as one table with row lineage.

mod altered;
mod columns;
mod files;
mod nested;
mod parquet;
mod scan;

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use indexmap::IndexMap;

pub use altered::Alteration;
pub use columns::{Column, Role, plain_type};
pub use files::Listed;
pub use parquet::ParquetTable;
pub use scan::{Progress, Scan, Scanned, Share, file_and_row, lineage_of};

use crate::error::{Error, Result};
use crate::job::{Format, Job, Source};
use crate::model::{Found, Manifest, Period, counted, find_name};
use crate::store::{DeltaSnapshot, Ignored, Object, Stores};
use crate::table::Table;
use crate::text::{self, TextFormat};
use columns::Origin;

const FILES_OPENED_AT_ONCE: usize = 64;

/// What every source of a run is opened with.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub job: &'a Job,
    pub period: Option<&'a Period>,
    pub stores: &'a Stores,
    /// For a replay: what the run read. Nothing else is read then.
    pub recorded: Option<&'a Manifest>,
}

#[derive(Clone)]
pub struct File {
    pub listed: Listed,
    pub table: Arc<dyn Table>,
    is_text: bool,
    /// It is known to have no rows.
    is_empty: bool,
    /// For each of the dataset's columns.
    origins: Vec<Origin>,
}

/// A source's files for one period, opened and pinned.
#[derive(Clone)]
pub struct Dataset {
    pub name: String,
    pub files: Vec<File>,
    /// None if there is no file to learn them from.
    pub columns: Vec<Column>,
    pub ignored: Vec<Ignored>,
    /// The period's paths that hold no file.
    pub empty_paths: Vec<String>,
    delta: Option<Arc<DeltaSnapshot>>,
    /// It has masked columns, whose values are taken for names where a text file lacks its header.
    is_masked: bool,
}

/// Whether each period has all rows of the source `name` again. `datasets` has at least the stored sources.
pub fn is_snapshot(job: &Job, datasets: &IndexMap<String, Arc<Dataset>>, name: &str) -> bool {
    let Some(source) = job.sources.get(name) else { return false };
    let get_default = || match &source.derivation {
        Some(derivation) => derivation.uses().iter().all(|(input, _)| is_snapshot(job, datasets, input)),
        None => !source.has_dated_path() && datasets.get(name).is_some_and(|dataset| dataset.delta.is_some()),
    };
    // `period_by` excludes the rows of earlier periods, so their absence proves nothing.
    source.period_by.is_none() && source.is_snapshot.unwrap_or_else(get_default)
}

impl Dataset {
    /// `wanted` are the columns that the job names, by which a text file's header is found.
    pub async fn open(source: &Source, wanted: &[String], setting: &Setting<'_>) -> Result<Self> {
        let is_masked = setting.job.masks.hides_any_of(&source.name);
        Ok(Self { is_masked, ..Self::of(files::find(source, setting).await?, source, wanted, false).await? })
    }

    /// The very same files, opened to learn from all their rows.
    pub async fn thoroughly(&self, source: &Source, wanted: &[String]) -> Result<Self> {
        let files = self.files.iter().map(|file| file.listed.clone()).collect();
        let (ignored, empty_paths, delta) = (self.ignored.clone(), self.empty_paths.clone(), self.delta.clone());
        let found = files::Found { files, ignored, empty_paths, delta };
        Ok(Self { is_masked: self.is_masked, ..Self::of(found, source, wanted, true).await? })
    }

    async fn of(found: files::Found, source: &Source, wanted: &[String], thorough: bool) -> Result<Self> {
        let format = if found.delta.is_some() { Some(Format::Parquet) } else { source.format };
        let (options, wanted) = (Arc::new(source.text.clone()), Arc::<[String]>::from(wanted));
        let opening = stream::iter(found.files).map(|listed| {
            let (options, wanted) = (options.clone(), wanted.clone());
            tokio::spawn(async move { File::open(listed, format, &options, &wanted, thorough).await })
        });
        let mut files: Vec<File> = opening.buffered(FILES_OPENED_AT_ONCE).map(|file| file?).try_collect().await?;
        if source.text.is_set() && !files.is_empty() && !files.iter().any(|file| file.is_text) {
            let error = Error::job(format!("`{}` has keys for text files, but its files are Parquet", *source.name));
            return Err(error
                .at(&source.name.place)
                .help("set `format: csv` if they are text; else remove those keys"));
        }
        let columns = match &found.delta {
            Some(table) => columns::of_delta(table, &mut files),
            None => columns::of_files(&mut files),
        };
        Ok(Self {
            name: source.name.value.clone(),
            files,
            columns,
            ignored: found.ignored,
            empty_paths: found.empty_paths,
            delta: found.delta,
            is_masked: false,
        })
    }

    /// The rows of a derived source, as if they were one file. `roles` are for its columns.
    pub fn derived(name: &str, table: Arc<dyn Table>, roles: Vec<Role>) -> Self {
        let schema = table.schema();
        let columns: Vec<Column> = schema
            .fields()
            .iter()
            .zip(roles)
            .map(|(field, role)| Column { role, ..Column::new(field, false) })
            .collect();
        let listed = Listed { object: Object::unstored(name), own: true, behind: false, reach: None, deleted: None };
        let file = File {
            listed,
            table,
            is_text: false,
            is_empty: false,
            origins: (0..columns.len()).map(Origin::Stored).collect(),
        };
        Self {
            name: name.to_owned(),
            files: vec![file],
            columns,
            ignored: Vec::new(),
            empty_paths: Vec::new(),
            delta: None,
            is_masked: false,
        }
    }

    /// The column that says why a row of a derived source is invalid.
    pub fn problems(&self) -> Option<&Column> {
        self.columns.last().filter(|column| column.role == Role::Problem)
    }

    /// Each file as lineage names it. A derived source has its own name there.
    pub fn paths(&self) -> Vec<String> {
        let path = |file: &File| self.problems().map_or(file.listed.object.location.to_string(), |_| self.name.clone());
        self.files.iter().map(path).collect()
    }

    pub fn delta_version(&self) -> Option<u64> {
        self.delta.as_ref().map(|table| table.version)
    }

    pub fn stored_bytes(&self) -> u64 {
        self.files.iter().map(|file| file.listed.object.size).sum()
    }

    /// A guess at the size of `columns` in memory.
    pub fn expected_bytes(&self, columns: &[usize]) -> usize {
        let bytes =
            |file: &File| file.table.expected_bytes(&file.stored(columns)).unwrap_or(file.listed.object.size as usize);
        self.files.iter().filter(|file| !file.is_empty).map(bytes).sum()
    }

    /// The source and its files, for a message about its cells.
    pub fn describe(&self) -> String {
        match &self.files[..] {
            [_] => self.paths().concat(),
            files => format!("the {} of `{}`", counted(files.len() as u64, "file"), self.name),
        }
    }

    /// The column that a job means by `name`.
    pub fn column(&self, name: &str) -> Result<usize> {
        let names = self.columns.iter().map(|column| column.name.as_str());
        match find_name(name, names.clone()) {
            Found::One(index) => self.columns[index].lacking.clone().map_or(Ok(index), Err),
            Found::None if self.is_masked && self.files.iter().any(|file| file.is_text) => {
                Err(Error::job(format!("`{}` has no column `{name}`", self.name))
                    .help("compare the name with the file's header, which is not quoted in case it is a masked row"))
            }
            Found::None => Err(Error::job(format!("`{}` has no column `{name}`", self.name)).suggest(name, names)),
            Found::Several(indexes) => {
                let alike: Vec<&str> = indexes.iter().map(|index| self.columns[*index].name.as_str()).collect();
                Err(Error::job(format!("`{name}` may be column `{}` of `{}`", alike.join("` or `"), self.name))
                    .help("spell it exactly as the file does, and give columns of one name different names there"))
            }
        }
    }
}

impl File {
    /// The file's own columns, ascending, that hold these columns of the dataset.
    fn stored(&self, columns: &[usize]) -> Vec<usize> {
        let stored =
            |column: &usize| if let Origin::Stored(index) = self.origins[*column] { Some(index) } else { None };
        itertools::Itertools::sorted_unstable(columns.iter().filter_map(stored)).collect()
    }

    async fn open(
        listed: Listed,
        format: Option<Format>,
        options: &text::TextOptions,
        wanted: &[String],
        thorough: bool,
    ) -> Result<Self> {
        let object = listed.object.clone();
        let text_format = match format {
            Some(Format::Csv) => Some(TextFormat::Csv),
            Some(Format::Xlsx) => Some(TextFormat::Xlsx),
            Some(Format::Jsonl) => Some(TextFormat::Jsonl),
            Some(Format::Parquet | Format::Delta) => None,
            None => TextFormat::of(object.location.name()),
        };
        let (table, is_empty): (Arc<dyn Table>, bool) = match text_format {
            Some(format) => {
                let folders = || object.partitions.iter().map(|(name, _)| name.as_str());
                let wanted: Vec<String> =
                    wanted.iter().filter(|name| find_name(name, folders()) == Found::None).cloned().collect();
                let table = text::open(object, format, options, &wanted).await?;
                let is_empty = table.schema().fields().is_empty();
                (table, is_empty)
            }
            None => {
                let table = parquet::ParquetTable::open(object, thorough).await?;
                let is_empty = table.is_empty();
                (Arc::new(table), is_empty)
            }
        };
        Ok(Self { listed, table, is_text: text_format.is_some(), is_empty, origins: Vec::new() })
    }
}
