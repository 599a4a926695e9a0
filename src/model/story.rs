//! One key's story, as `tieout explain` tells it. Every value is spelled, and masked where it must be.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::Serialize;

use super::{Outcome, RunName, Sides};

#[derive(Debug, Serialize)]
pub struct Story {
    pub job: String,
    pub period: String,
    pub checks: IndexMap<String, CheckStory>,
    /// The checks that have another kind of key, each with its fields.
    pub other_checks: IndexMap<String, Vec<String>>,
    /// The runs that the key was looked for in, the oldest first.
    pub runs: Vec<RunName>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct CheckStory {
    pub assertion: String,
    pub key: IndexMap<String, String>,
    /// Empty if no row of the period has the key.
    pub outcomes: BTreeMap<Outcome, u64>,
    /// The sources of a match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sides: Option<Sides<String>>,
    pub sources: Vec<SourceStory>,
    pub verdicts: Vec<Verdict>,
    pub history: Vec<PastVerdict>,
    pub events: Vec<Remark>,
}

#[derive(Debug, Serialize)]
pub struct SourceStory {
    pub source: String,
    /// False for a source that the check's rows are derived from.
    pub is_checked: bool,
    /// It may be more than `rows` lists.
    pub count: usize,
    pub rows: Vec<RowStory>,
}

/// Where a row is stored.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct RowPlace {
    pub file: String,
    pub row: u64,
}

#[derive(Debug, Serialize)]
pub struct RowStory {
    /// None for a derived row.
    #[serde(flatten)]
    pub place: Option<RowPlace>,
    pub left_out: Option<LeftOut>,
    /// The columns that the check reads, as they are stored.
    pub cells: IndexMap<String, Option<String>>,
    pub fields: IndexMap<String, FieldStory>,
}

/// Why a row does not reach the check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LeftOut {
    Where,
    Latest,
    Deleted,
    PeriodBy,
    Version,
    /// It superseded a row of the key, but has another key itself.
    OtherKey,
}

#[derive(Debug, Default, Serialize)]
pub struct FieldStory {
    pub value: Option<String>,
    /// A column, or SQL over the columns.
    pub from: String,
    /// What was done to the value, in words.
    pub steps: Vec<String>,
    pub mappings: Vec<MappingUse>,
    pub problem: Option<String>,
}

/// A row of a mapping table that a value went through.
#[derive(Debug, Serialize)]
pub struct MappingUse {
    pub table: String,
    pub from: String,
    pub to: Option<String>,
    pub valid_from: Option<Date>,
    pub valid_to: Option<Date>,
}

/// A pair, an unpaired row or a violation.
#[derive(Debug, Serialize)]
pub struct Verdict {
    pub outcome: Outcome,
    /// None for a pair that matched.
    pub break_id: Option<String>,
    pub reason: String,
    /// The later pass that made the pair.
    pub pass: Option<String>,
    pub candidates: Vec<String>,
    pub rows: Sides<Option<RowPlace>>,
    /// How many rows a grouped side has summed.
    pub members: Sides<Option<u64>>,
    pub fields: IndexMap<String, FieldVerdict>,
    pub state: Option<String>,
    pub assignee: Option<String>,
    pub first_seen: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct FieldVerdict {
    #[serde(flatten)]
    pub values: Sides<Option<String>>,
    /// Left minus right, unless that is zero. Seconds end in `s`, and days in `d`.
    pub delta: Option<String>,
    pub tolerance: Option<String>,
    /// None for a row with no partner.
    pub verdict: Option<Accord>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Accord {
    Agrees,
    Tolerated,
    Differs,
    Unreadable,
    NotCompared,
}

/// What a committed run holds about the key.
#[derive(Debug, Serialize)]
pub struct PastVerdict {
    #[serde(flatten)]
    pub run: RunName,
    pub change: Movement,
    #[serde(flatten)]
    pub verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Movement {
    Found,
    /// An earlier period's break is still open.
    StillOpen,
    Cleared,
    WrittenOff,
    /// `allow` covered it in the period before.
    Allowed,
}

/// Something that a person said or did about one of the key's breaks.
#[derive(Debug, Serialize)]
pub struct Remark {
    pub at: Timestamp,
    pub by: String,
    pub period: String,
    pub break_id: String,
    pub what: String,
    pub text: Option<String>,
}
