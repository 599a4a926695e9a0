//! A job after validation: every name that the file alone can check is known to exist.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexMap;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::PathTemplate;
use crate::error::{Document, Place};
use crate::model::{Currencies, Currency, Decimal, Schedule, Sides};
use crate::text::{DecimalMark, TextOptions, TimeFormat};

/// A value and where the job file gives it.
#[derive(Clone, Debug)]
pub struct At<T> {
    pub value: T,
    pub place: Place,
}

impl At<String> {
    /// A text from the command line, which errors quote under the name of its `argument`.
    pub fn typed(argument: &str, text: &str) -> Self {
        let document = Document { name: argument.to_owned(), text: text.to_owned() }.into();
        Self { value: text.to_owned(), place: Place { document, bytes: 0..text.len() } }
    }
}

impl<T> At<T> {
    /// Another value at the same place.
    pub fn with<U>(&self, value: U) -> At<U> {
        At { value, place: self.place.clone() }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> At<U> {
        At { value: change(self.value), place: self.place }
    }

    pub fn try_map<U>(self, change: impl FnOnce(T) -> Option<U>) -> Option<At<U>> {
        Some(At { value: change(self.value)?, place: self.place })
    }
}

impl<T> Deref for At<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

#[derive(Debug)]
pub struct Job {
    pub name: String,
    pub description: Option<String>,
    pub owner: Option<String>,
    pub review_by: Option<Date>,
    pub schedule: Option<Schedule>,
    pub health: super::Expectations,
    pub output: Option<At<String>>,
    /// The values of `--var` that differ from the job's defaults.
    pub vars: BTreeMap<String, String>,
    pub currencies: Arc<Currencies>,
    pub sources: IndexMap<String, Source>,
    pub checks: IndexMap<String, Check>,
    pub alerts: super::Alerts,
    pub fixes: Vec<super::FixAction>,
    pub masks: super::Masks,
    /// Where relative paths start.
    pub folder: PathBuf,
    /// The job file, then each table beside it, exactly as they were read.
    pub files: Vec<JobFile>,
}

impl Job {
    /// The zone in which an instant has a date.
    pub fn zone(&self) -> TimeZone {
        self.schedule.as_ref().map_or(TimeZone::UTC, |schedule| schedule.zone.clone())
    }
}

#[derive(Clone, Debug)]
pub struct JobFile {
    /// The path as the job writes it; for the job file, its file name.
    pub path: String,
    /// The name that the job gives a mapping table.
    pub mapping: Option<String>,
    pub bytes: Bytes,
}

#[derive(Clone, Debug)]
pub struct Source {
    pub name: At<String>,
    /// Empty for a derived source.
    pub paths: Vec<At<PathTemplate>>,
    pub derivation: Option<super::Derivation>,
    /// `paths` name manifests that list the files.
    pub manifest: bool,
    pub format: Option<Format>,
    /// Which state of a Delta table to read; by default the newest.
    pub table_version: Option<At<TableVersion>>,
    /// The key `snapshot`. The default depends on the source's files.
    pub is_snapshot: Option<bool>,
    pub fields: Vec<FieldSpec>,
    /// Columns that `fields` does not use are fields too.
    pub other_columns: bool,
    pub filter: Option<At<String>>,
    pub latest: Option<Latest>,
    pub period_by: Option<At<String>>,
    pub allow_empty: bool,
    pub ready: Option<At<PathTemplate>>,
    pub controls: super::Controls,
    pub text: TextOptions,
    pub decimal: Option<DecimalMark>,
}

impl Source {
    /// Whether any of its paths has a period placeholder.
    pub fn has_dated_path(&self) -> bool {
        self.paths.iter().any(|path| path.fixed().is_none())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Parquet,
    Csv,
    Xlsx,
    Jsonl,
    Delta,
}

/// Source keys `version` and `as_of`. Both may hold `{var.NAME}`, which is filled in when the job is loaded.
#[derive(Clone, Copy, Debug)]
pub enum TableVersion {
    Version(u64),
    AsOf(Timestamp),
    /// `as_of: period_end`
    PeriodEnd,
}

#[derive(Clone, Debug)]
pub struct Latest {
    pub per: Vec<At<String>>,
    pub by: Vec<At<String>>,
    pub deleted: Option<At<String>>,
}

/// How a source makes one field from its columns.
#[derive(Clone, Debug)]
pub struct FieldSpec {
    pub name: At<String>,
    pub input: At<Input>,
    pub kind: Option<At<FieldType>>,
    pub currency: Option<At<Given<Currency>>>,
    pub unit: Option<At<Unit>>,
    pub timezone: Option<At<Given<TimeZone>>>,
    pub map: Option<At<Arc<Mapping>>>,
    pub format: Option<At<TimeFormat>>,
    /// Overrides the source's `decimal`.
    pub decimal: Option<DecimalMark>,
    pub trim: bool,
    pub case: Option<Case>,
    pub round: Option<At<u8>>,
    pub truncate: Option<At<Truncate>>,
    pub convert: Option<At<Convert>>,
    pub as_of: Option<At<String>>,
    /// As the job writes it. [`Job::masks`] knows all the fields that it spreads to.
    pub mask: bool,
}

impl FieldSpec {
    /// The field that a column is when the job says nothing about it.
    pub fn of_column(name: At<String>) -> Self {
        Self {
            input: name.with(Input::Column(name.value.clone())),
            name,
            kind: None,
            currency: None,
            unit: None,
            timezone: None,
            map: None,
            format: None,
            decimal: None,
            trim: false,
            case: None,
            round: None,
            truncate: None,
            convert: None,
            as_of: None,
            mask: false,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Input {
    Column(String),
    Sql(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldType {
    Text,
    Integer,
    Decimal,
    Float,
    Timestamp,
    Date,
    Boolean,
}

/// The same for every row, or looked up for each.
#[derive(Clone, Debug)]
pub enum Given<T> {
    Fixed(T),
    Lookup(Lookup),
}

#[derive(Clone, Debug)]
pub struct Lookup {
    pub column: At<String>,
    pub map: Option<Arc<Mapping>>,
}

#[derive(Clone, Debug)]
pub enum Unit {
    Minor,
    Factor(Given<Decimal>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Case {
    Lower,
    Upper,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Truncate {
    Millisecond,
    Second,
    Day,
}

#[derive(Clone, Debug)]
pub struct Convert {
    pub to: Currency,
    pub rates: Arc<Mapping>,
}

/// A table of codes, units, zones or rates. No two rows with one `from` overlap in time.
///
/// Where a job uses it for factors or rates, each `to` is a plain [`Decimal`]; for zones, one that
/// [`crate::model::parse_zone`] reads; for currencies, a known code. In a table of rates each `from` is upper case.
#[derive(Debug)]
pub struct Mapping {
    pub name: String,
    pub rows: Vec<MappingRow>,
}

#[derive(Clone, Debug)]
pub struct MappingRow {
    pub from: String,
    /// A blank cell maps to null. Only a table of codes may have one.
    pub to: Option<String>,
    pub valid_from: Option<Date>,
    pub valid_to: Option<Date>,
}

#[derive(Debug)]
pub struct Check {
    pub name: At<String>,
    pub assertion: super::Assertion,
    pub description: Option<String>,
    pub owner: Option<String>,
    pub review_by: Option<Date>,
    /// The upper ends of the ageing buckets in days, ascending.
    pub ageing: Vec<u32>,
    /// As the job writes it.
    pub overdue_after: Option<SignedDuration>,
    pub allow: Option<Allow>,
    pub drill: super::FaultSizes,
}

impl Check {
    /// The age above which an open item fails the check.
    pub fn get_overdue_age(&self) -> SignedDuration {
        self.overdue_after.or(self.get_carry_forward()).unwrap_or(SignedDuration::from_hours(30 * 24))
    }

    pub fn get_carry_forward(&self) -> Option<SignedDuration> {
        let super::Assertion::Match(matching) = &self.assertion else { return None };
        matching.carry_forward.as_deref().copied()
    }

    /// Whether `grace` reports recent violations as `timing`.
    pub fn has_grace(&self) -> bool {
        match &self.assertion {
            super::Assertion::References(references) => references.grace.is_some(),
            super::Assertion::States(states) => states.grace.is_some(),
            _ => false,
        }
    }
}

#[derive(Debug)]
pub struct Match {
    /// Keys of [`Job::sources`].
    pub sources: Sides<At<String>>,
    /// The right side may have more keys, and every break but an invalid row is a violation.
    pub append_only: bool,
    pub key: Vec<At<String>>,
    pub compare: Option<Vec<At<String>>>,
    pub ignore: Vec<At<String>>,
    pub tolerance: Vec<(At<String>, At<Tolerance>)>,
    pub null_keys_match: bool,
    pub group: Sides<bool>,
    pub sum: Option<Vec<At<String>>>,
    pub then: Vec<Pass>,
    pub cutoff: Option<At<SignedDuration>>,
    pub carry_forward: Option<At<SignedDuration>>,
    pub version: Option<At<String>>,
}

#[derive(Debug)]
pub struct Pass {
    pub name: String,
    pub key: Vec<At<String>>,
    pub within: Vec<(At<String>, At<Tolerance>)>,
}

/// Inclusive, and never negative.
#[derive(Clone, Debug)]
pub enum Tolerance {
    Amount(Decimal),
    /// Minor units of the row's currency.
    Minor(Decimal),
    /// A share of the larger absolute value, below 1: `0.5%` is 0.005.
    Share(Decimal),
    /// Up to hours, such as `3s`.
    Time(SignedDuration),
    Days(u32),
    /// Monday to Friday, less the holidays, which are ascending. They come from the check's `holidays` table.
    BusinessDays(u32, Arc<[Date]>),
}

#[derive(Debug)]
pub struct Allow {
    pub breaks: Option<u64>,
    /// A share of all outcomes: `0.01%` is 0.0001.
    pub rate: Option<Decimal>,
    pub amount: Option<At<Decimal>>,
}
