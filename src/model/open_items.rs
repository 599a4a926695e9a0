//! The figures of a check's open items: one period's roll-forward, and the totals of all periods.

use serde::{Deserialize, Serialize};

use super::Decimal;

/// `opening + new - cleared - written_off - allowed = closing`, in count and in amount.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RollForward {
    pub opening: Items,
    pub new: Items,
    pub cleared: Items,
    #[serde(default)]
    pub written_off: Items,
    /// The previous period's breaks that `allow` covered and `carry_forward` does not carry.
    #[serde(default)]
    pub allowed: Items,
    pub closing: Items,
    /// The closing items that were first seen before this period. Format 1 does not record them.
    #[serde(default)]
    pub from_earlier_periods: Items,
    /// The number of cleared items that a row of this period resolved. The others are gone from a snapshot.
    pub cleared_by_late_rows: u64,
    /// The number of closing items that are older than `overdue_after`.
    pub overdue: u64,
    /// The number of overdue items with a current explanation, which do not fail the check.
    #[serde(default)]
    pub overdue_explained: u64,
    /// The closing items by age.
    pub ageing: Vec<AgeBucket>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Items {
    pub count: u64,
    /// Left minus right.
    pub amounts: Vec<FieldAmount>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FieldAmount {
    pub field: String,
    pub currency: Option<String>,
    pub amount: Decimal,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgeBucket {
    pub from_days: u32,
    /// Inclusive; none for the last bucket.
    pub to_days: Option<u32>,
    #[serde(flatten)]
    pub items: Items,
}

/// The totals of all periods from `since` up to and including the run's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cumulative {
    pub since: String,
    pub lines: Vec<CumulativeLine>,
}

/// `brought_forward + difference = closing + written_off + allowed + tolerated + across_cutoff`.
/// Every amount is left minus right.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CumulativeLine {
    pub field: String,
    pub currency: Option<String>,
    /// The items that were already open when these totals began.
    pub brought_forward: Decimal,
    /// The sum of the periods' bridge differences.
    pub difference: Decimal,
    pub closing: Decimal,
    pub written_off: Decimal,
    pub allowed: Decimal,
    pub tolerated: Decimal,
    /// Rows whose partner, or whose partner's newer version, is in a period outside these totals.
    pub across_cutoff: Decimal,
}
