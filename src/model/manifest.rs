//! `manifest.json`: what a run read and wrote, so that it can be checked and repeated.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{DiffColumn, RunName};

pub const MANIFEST: &str = "manifest.json";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    /// tieout's own, and those of the libraries and data that a result depends on.
    pub versions: IndexMap<String, String>,
    /// A hash of the job, its tables, the inputs, the events and the previous run. Equal hashes give equal results.
    pub fingerprint: String,
    /// The job file, then its tables.
    pub job: Vec<JobCopy>,
    /// Where the job's relative paths started.
    #[serde(default)]
    pub job_folder: String,
    /// Tells apart the secrets of masked values, if the run was given one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mask_key_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<RunName>,
    /// The zone of the job's periods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
    /// The decimal places of the currencies that the job declares.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub currencies: IndexMap<String, u8>,
    pub inputs: IndexMap<String, SourceInputs>,
    /// The files that controls took their figures from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub side_files: Vec<InputFile>,
    /// The acts on breaks that the run heeded, relative to the folder of events.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<Written>,
    pub checks: IndexMap<String, CheckFiles>,
    /// Every file of the run but the manifest and the summary.
    pub outputs: Vec<Written>,
}

impl Manifest {
    /// The sources' files and the side files.
    pub fn files_read(&self) -> impl Iterator<Item = &InputFile> {
        self.inputs.values().flat_map(|source| &source.files).chain(&self.side_files)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobCopy {
    /// As the job writes it.
    pub path: String,
    /// The job's name for a mapping table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mapping: Option<String>,
    /// Relative to the run's folder.
    pub copy: String,
    /// The table lists masked values, so the run has no copy of it, and `sha256` is a keyed hash.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withheld: bool,
    pub sha256: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceInputs {
    pub files: Vec<InputFile>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<IgnoredFile>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delta_version: Option<u64>,
    #[serde(default)]
    pub preparation: Preparation,
}

/// How a source's rows were chosen and its fields made.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preparation {
    #[serde(default, rename = "where", skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    /// In words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latest: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub period_by: Option<String>,
    pub fields: Vec<FieldRecipe>,
    /// The columns that `fields` does not use are fields too, as they stand.
    pub other_columns: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FieldRecipe {
    pub name: String,
    /// A column, or SQL over the columns.
    pub from: String,
    /// What was done to the value, in words.
    pub steps: Vec<String>,
    /// The tables that the steps use. [`Manifest::job`] has the hash of each that is a file of its own.
    pub mappings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputFile {
    pub path: String,
    pub size: u64,
    pub etag: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<Checksum>,
    pub rows: u64,
    /// The file is only in a path of the previous or the next period, and was read for `period_by`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_neighbour: bool,
    /// What `period_by` kept of a file that the next period reads too. That run tells by it whether rows came late.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_period: Option<PeriodRows>,
}

/// The checksum of a file's content, apart from the `skipped` byte ranges.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checksum {
    /// CRC-64/NVME in hexadecimal.
    pub crc64: String,
    /// The start and end of each large range that the run did not read, such as an unused Parquet column.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<(u64, u64)>,
}

/// Some rows of one period.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PeriodRows {
    pub rows: u64,
    /// The wrapping sum of their times in nanoseconds, or 0 if those are masked.
    pub checksum: u64,
}

impl std::ops::Add for PeriodRows {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { rows: self.rows + other.rows, checksum: self.checksum.wrapping_add(other.checksum) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IgnoredFile {
    pub path: String,
    pub reason: String,
}

/// How to read a check's Parquet files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckFiles {
    pub columns: Vec<DiffColumn>,
    /// The fields of the bridge.
    pub amounts: Vec<String>,
    /// The fields that may change without making it another break.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_compared: Vec<String>,
    /// The fields that one side lacks and that were therefore not compared, a sentence each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lost_fields: Vec<String>,
    /// The fields whose columns hold stars.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub masked: Vec<String>,
    /// Some of them are amounts, so `amounts` and the gross difference lack those.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_masked_amounts: bool,
    /// The id of the secret with which the open items' masked values can be paired.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sealed_with: Option<String>,
    /// The check has `carry_forward`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub carries_forward: bool,
    /// The check's sources are all snapshots, so an item that the next run does not find has cleared.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_snapshot: bool,
}

impl CheckFiles {
    pub fn key(&self) -> impl Iterator<Item = &DiffColumn> {
        self.columns.iter().filter(|column| column.side.is_none() && column.part == DiffColumn::VALUE)
    }

    pub fn hides(&self, field: &str) -> bool {
        super::find_name(field, self.masked.iter().map(String::as_str)) != super::Found::None
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Written {
    /// Relative to the run's folder.
    pub path: String,
    pub size: u64,
    pub sha256: String,
}
