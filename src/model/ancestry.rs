//! `history.json`: the state that the next period's run needs to check the history without reading all of it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::RunName;

pub const ANCESTRY_FILE: &str = "history.json";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ancestry {
    pub format: u32,
    /// The most recent runs that the open items passed through, oldest first.
    pub ancestors: Vec<RunName>,
    /// By period and source, a hash of the last listing that had the content that the period's run read.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub listings: BTreeMap<String, BTreeMap<String, String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub required_reruns: Vec<RequiredRerun>,
    /// The first period with files that no run has checked. Later runs look back at least as far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_unchecked_period: Option<String>,
    /// The paths of the review events on items that are still open. None makes the next run read the whole log.
    pub open_item_events: Option<Vec<String>>,
    /// By check and source, the smallest hashes of the period's keys.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub key_samples: BTreeMap<String, BTreeMap<String, BTreeSet<u64>>>,
}

/// A fault in the history. Every later run fails while `run` is the newest run of `period`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequiredRerun {
    pub period: String,
    /// None if the period has no run.
    pub run: Option<String>,
    pub reason: String,
}
