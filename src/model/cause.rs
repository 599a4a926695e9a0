//! A pattern among a check's breaks that points to why they happened.

use serde::{Deserialize, Serialize};

use super::Amount;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CauseKind {
    Factor,
    Sign,
    Percentage,
    TimeShift,
    CodePair,
    KeySpelling,
    InValue,
    InFile,
    InHour,
    LostAncestor,
}

impl CauseKind {
    /// A heading for the cause.
    pub fn title(self) -> &'static str {
        match self {
            CauseKind::LostAncestor => "Lost parent",
            CauseKind::Factor => "Unit",
            CauseKind::Sign => "Sign",
            CauseKind::Percentage => "Fee or tax",
            CauseKind::TimeShift => "Time zone",
            CauseKind::CodePair => "Codes",
            CauseKind::KeySpelling => "Spelling of keys",
            CauseKind::InValue => "One value",
            CauseKind::InFile => "One file",
            CauseKind::InHour => "One hour",
        }
    }
}

/// No break counts towards two causes of one field, but it may towards causes of different fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    pub kind: CauseKind,
    /// None for a file.
    pub field: Option<String>,
    /// What was seen, as one sentence without the count and the amounts.
    pub finding: String,
    /// How many breaks it explains.
    pub breaks: u64,
    /// Their share of the check's `gross`.
    pub amounts: Vec<Amount>,
    /// What to do about it, as a sentence.
    pub cure: String,
    /// The lines of the job to change, where a change would cure it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub yaml: Option<String>,
}
