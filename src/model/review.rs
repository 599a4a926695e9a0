//! What people have decided about a check's breaks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Items, Outcome};

/// Where the fault lies, in a migration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Attribution {
    /// The old system is wrong
    Old,
    /// The new system is wrong
    New,
    /// The systems mean different things
    Definition,
}

impl Attribution {
    pub fn name(self) -> &'static str {
        match self {
            Attribution::Old => "old",
            Attribution::New => "new",
            Attribution::Definition => "definition",
        }
    }
}

/// Splits of a check's `outcomes`. Explained and written-off breaks are among its `breaks`, but do not fail it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reviewed {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub explained: BTreeMap<Outcome, u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub written_off: BTreeMap<Outcome, u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub attributed: BTreeMap<Attribution, Items>,
}

impl Reviewed {
    /// Those of all `breaks` that count against the check, such as `3 breaks` or `2 unexplained breaks`.
    pub fn describe_unexplained(&self, breaks: u64) -> String {
        super::counted(breaks - self.covered(), if self.covered() > 0 { "unexplained break" } else { "break" })
    }

    /// How many breaks are explained or written off.
    pub fn covered(&self) -> u64 {
        self.explained.values().chain(self.written_off.values()).sum()
    }
}
