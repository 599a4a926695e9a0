//! What can be said of a job without running it.

use jiff::civil::Date;
use serde::Serialize;

/// One check, as someone who reviews a job wants to know it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ChecklistItem {
    pub check: String,
    pub description: Option<String>,
    pub assertion: String,
    pub sources: Vec<String>,
    pub schedule: String,
    pub action: String,
    pub owner: Option<String>,
    pub review_by: Option<Date>,
    pub is_overdue: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Removed,
    Blanked,
    /// Blanked, but the reference is required.
    BlankedRequired,
    Blocks,
}

/// The rows that one reference leads to from the rows that another step removes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Step {
    /// Zero for the chosen rows.
    pub level: usize,
    /// The place of the step that leads here.
    pub from: Option<usize>,
    pub source: String,
    /// The check that declares the reference.
    pub check: Option<String>,
    pub effect: Effect,
    pub rows: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Impact {
    /// Each comes after the one that leads to it. A row is removed once, at the first level that reaches it.
    pub steps: Vec<Step>,
}

impl Impact {
    /// Whether a database would refuse the delete.
    pub fn is_refused(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.effect, Effect::Blocks | Effect::BlankedRequired))
    }
}
