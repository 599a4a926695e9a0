//! `summary.json`: every figure of a run. Reports and messages show these, and compute none of their own.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::{Cause, ControlSummary, Cumulative, Decimal, Outcome, Reviewed, RollForward, Side, Sides};

/// The version of the run folder's layout and files.
pub const FORMAT: u32 = 2;
/// The period of a job that has none.
pub const ALL_PERIODS: &str = "all";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Pass,
    Fail,
}

impl Status {
    pub fn of(passed: bool) -> Self {
        if passed { Status::Pass } else { Status::Fail }
    }

    pub fn name(self) -> &'static str {
        match self {
            Status::Pass => "pass",
            Status::Fail => "fail",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub format: u32,
    pub job: String,
    pub period: String,
    pub run: String,
    pub path: String,
    pub status: Status,
    /// None if the run reached no level of the job's `alerts`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub severity: Option<super::Severity>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review_by: Option<Date>,
    /// The values of `--var` that differ from the job's defaults. Each set of them has a history of its own.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub vars: BTreeMap<String, String>,
    pub started_at: Timestamp,
    pub duration_ms: u64,
    /// The run whose open items this one took over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<RunName>,
    /// What a person should know, though it fails nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The completeness controls, the failed ones first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub controls: Vec<ControlSummary>,
    pub sources: IndexMap<String, SourceSummary>,
    pub checks: IndexMap<String, CheckSummary>,
    #[serde(default)]
    pub health: super::Health,
    /// Earlier periods as the previous run knew them, the oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trend: Vec<super::PeriodFigures>,
    pub manifest_sha256: String,
    /// The SHA-256 of this file with this value left empty.
    #[serde(default)]
    pub content_sha256: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunName {
    pub period: String,
    pub run: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowCounts {
    pub rows_read: u64,
    pub rows_excluded: u64,
    pub rows_superseded: u64,
}

impl RowCounts {
    pub fn in_scope(&self) -> u64 {
        self.rows_read - self.rows_excluded - self.rows_superseded
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceSummary {
    #[serde(flatten)]
    pub rows: RowCounts,
    pub files: usize,
    /// Markers, leftovers and the like; the manifest names them.
    pub files_ignored: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckSummary {
    pub kind: String,
    pub status: Status,
    pub breaks: u64,
    /// Why the check failed, a sentence each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<String>,
    /// What the check asserts, as a sentence.
    pub assertion: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review_by: Option<Date>,
    /// In words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowance: Option<String>,
    /// The check has an `allow`, and the period's breaks are within all of its limits.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_within_allowance: bool,
    pub outcomes: BTreeMap<Outcome, u64>,
    #[serde(flatten)]
    pub reviewed: Reviewed,
    pub bridge: Vec<BridgeLine>,
    /// The sum of the open breaks' differences without their signs, which `allow.amount` limits.
    pub gross: Vec<Amount>,
    /// For each field of the bridge that has any: the amounts that were null or unreadable, and count as zero.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub blank_amounts: IndexMap<String, Sides<u64>>,
    /// How many breaks each field differs in, the worst first.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub differing_fields: IndexMap<String, u64>,
    /// How many pairs each later pass made.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub passes: IndexMap<String, u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub open_items: Option<RollForward>,
    /// For a `match` with a period and no snapshot among its sources.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cumulative: Option<Cumulative>,
    /// For a check that compares two sources.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub basis: Option<Basis>,
    /// The likely causes of the breaks, those that explain most first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Cause>,
    pub examples: Vec<Example>,
}

/// What a check compared, and how.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Basis {
    pub sources: Sides<String>,
    /// Every row that was not excluded or superseded is in exactly one outcome.
    pub rows: Sides<RowCounts>,
    pub key: Vec<String>,
    pub compared: Vec<String>,
    /// As the job writes them.
    pub tolerances: IndexMap<String, String>,
    pub not_compared: Vec<String>,
}

/// `left - right = difference =` the sum of `by_outcome`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BridgeLine {
    pub field: String,
    pub currency: Option<String>,
    pub left: Decimal,
    pub right: Decimal,
    pub difference: Decimal,
    pub by_outcome: BTreeMap<Outcome, Decimal>,
    /// The part of each outcome's amount that has a current explanation.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub explained: BTreeMap<Outcome, Decimal>,
    /// The part of each outcome's amount that was written off.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub written_off: BTreeMap<Outcome, Decimal>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amount {
    pub currency: Option<String>,
    pub amount: Decimal,
}

impl std::fmt::Display for Amount {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.currency.iter().try_for_each(|currency| write!(f, "{currency} "))?;
        f.write_str(&super::grouped(self.amount))
    }
}

/// One break, spelled for a person. The same breaks give the same examples.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Example {
    pub outcome: Outcome,
    pub break_id: String,
    pub key: IndexMap<String, Option<String>>,
    /// The fields that differ or, for an unpaired row, its amounts.
    pub values: IndexMap<String, Sides<Option<String>>>,
    pub reason: String,
}

/// What a column of a check's diff holds, where that is a field or a part of one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiffColumn {
    pub name: String,
    pub field: String,
    /// None for a key, and for a difference.
    pub side: Option<Side>,
    /// `value`, `currency`, `delta`, `raw` and so on.
    pub part: String,
}

impl DiffColumn {
    pub const VALUE: &str = "value";
    pub const CURRENCY: &str = "currency";
    pub const DELTA: &str = "delta";
    pub const RAW: &str = "raw";
    pub const CONTEXT: &str = "context";
}
