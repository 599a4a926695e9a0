//! The counts and amounts of the roll-forward.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::breaks::items::ItemTotals;
use crate::error::Result;
use crate::model::{AgeBucket, Currencies, RollForward};
use crate::values::Totals;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Line {
    Opening,
    New,
    Cleared,
    WrittenOff,
    Allowed,
    Closing,
    /// The part of `Cleared` that `cutoff` paired.
    ClearedByCutoff,
    /// Parts of `Closing`.
    FromEarlierPeriods,
    Bucket(usize),
}

const INFLOWS: [Line; 2] = [Line::Opening, Line::New];
const OUTFLOWS: [Line; 4] = [Line::Cleared, Line::WrittenOff, Line::Allowed, Line::Closing];

/// One worker's share of the roll-forward.
#[derive(Default, Serialize, Deserialize)]
pub struct OpenTally {
    pub(super) lines: ItemTotals<Line>,
    pub(super) cleared_by_late_rows: u64,
    pub(super) overdue: u64,
    pub(super) overdue_explained: u64,
    /// The ids of the closing items that have review events.
    pub(super) reviewed_ids: BTreeSet<String>,
}

impl OpenTally {
    pub fn merge(&mut self, other: Self) -> Result<()> {
        self.cleared_by_late_rows += other.cleared_by_late_rows;
        self.overdue += other.overdue;
        self.overdue_explained += other.overdue_explained;
        self.reviewed_ids.extend(other.reviewed_ids);
        self.lines.merge(other.lines)
    }

    /// Whether the inflows equal the outflows, in count and in every amount.
    pub(super) fn is_balanced(&self) -> Result<bool> {
        let mut remainders = Totals::<&str>::default();
        for (((line, field), currency), amount) in &self.lines.amounts.0 {
            if INFLOWS.contains(line) {
                remainders.add(field, *currency, *amount)?;
            } else if OUTFLOWS.contains(line) {
                remainders.add(field, *currency, amount.negated())?;
            }
        }
        let count_items = |lines: &[Line]| lines.iter().map(|line| self.lines.count(*line)).sum::<u64>();
        Ok(count_items(&INFLOWS) == count_items(&OUTFLOWS) && remainders.0.values().all(|amount| amount.is_zero()))
    }

    /// `buckets` are the upper ends of the ageing buckets, in days.
    pub(super) fn to_roll_forward(&self, buckets: &[u32], currencies: &Currencies) -> RollForward {
        let get_items = |line| self.lines.items(line, currencies);
        let get_bucket = |index: usize| AgeBucket {
            from_days: index.checked_sub(1).map_or(0, |before| buckets[before] + 1),
            to_days: buckets.get(index).copied(),
            items: get_items(Line::Bucket(index)),
        };
        RollForward {
            opening: get_items(Line::Opening),
            new: get_items(Line::New),
            cleared: get_items(Line::Cleared),
            written_off: get_items(Line::WrittenOff),
            allowed: get_items(Line::Allowed),
            closing: get_items(Line::Closing),
            from_earlier_periods: get_items(Line::FromEarlierPeriods),
            cleared_by_late_rows: self.cleared_by_late_rows,
            overdue: self.overdue,
            overdue_explained: self.overdue_explained,
            ageing: (0..=buckets.len()).map(get_bucket).collect(),
        }
    }
}
