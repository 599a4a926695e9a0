//! What a completeness control found.

use serde::{Deserialize, Serialize};

use super::Status;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ControlSummary {
    /// For the control `history`, the name of the job.
    pub source: String,
    /// Its key in the job, such as `rows` or `totals.amount`; or `manifest`.
    pub control: String,
    pub status: Status,
    /// The number of failures, of which `failures` lists the first.
    pub failed: u64,
    pub failures: Vec<ControlFailure>,
    /// For `balance`: the balances that the next period's first statements must open with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub closing_balances: Vec<ClosingBalance>,
}

impl ControlSummary {
    /// The control that fails a run on a stale or broken chain of runs.
    pub const HISTORY: &str = "history";
    pub const RESTATED_INPUTS: &str = "restated_inputs";

    /// Counts all `failures`, and lists the first 50.
    pub fn new(source: &str, control: &str, mut failures: Vec<ControlFailure>) -> Self {
        const MAX_LISTED_FAILURES: usize = 50;
        let failed = failures.len() as u64;
        failures.truncate(MAX_LISTED_FAILURES);
        let (source, control, status) = (source.to_owned(), control.to_owned(), Status::of(failed == 0));
        Self { source, control, status, failed, failures, closing_balances: Vec::new() }
    }

    /// Whether the result depends on other periods' runs and files at the time of the run, so no replay repeats it.
    pub fn depends_on_history(&self) -> bool {
        [Self::HISTORY, Self::RESTATED_INPUTS].contains(&self.control.as_str())
    }
}

/// The last balance of one account in one currency. Masked values are replaced by keyed hashes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClosingBalance {
    /// The control's index among the source's `balance` controls.
    pub index: usize,
    /// The values of `per`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub account: Vec<Option<String>>,
    pub currency: Option<String>,
    pub balance: String,
    /// The id of the secret, if `account` and `balance` are hashed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mask_key_id: Option<String>,
    pub file: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ControlFailure {
    pub reason: String,
    pub file: Option<String>,
    pub line: Option<u64>,
    pub stated: Option<String>,
    pub found: Option<String>,
}

impl ControlFailure {
    pub fn new(reason: impl ToString) -> Self {
        Self { reason: reason.to_string(), ..Self::default() }
    }

    pub fn of(self, file: impl ToString) -> Self {
        Self { file: Some(file.to_string()), ..self }
    }

    pub fn at(self, file: impl ToString, line: u64) -> Self {
        Self { line: Some(line), ..self.of(file) }
    }

    pub fn figures(self, stated: impl ToString, found: impl ToString) -> Self {
        Self { stated: Some(stated.to_string()), found: Some(found.to_string()), ..self }
    }
}
