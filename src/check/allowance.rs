//! `allow`, as far as it speaks of counts, which every kind of check has.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::job::Allow;
use crate::model::{Decimal, Outcome, Reviewed, counted};

fn percent(share: Decimal) -> String {
    format!("{}%", share.checked_mul(100.into()).unwrap_or(share).trimmed(0))
}

pub fn in_words(allow: &Allow) -> String {
    let breaks = allow.breaks.map(|most| format!("at most {}", counted(most, "break")));
    let rate = allow.rate.map(|most| format!("a break rate of at most {}", percent(most)));
    let amount = allow.amount.as_deref().map(|most| format!("a gross difference of at most {most} per currency"));
    [breaks, rate, amount].into_iter().flatten().join(" and ")
}

pub fn breaks_among(outcomes: &BTreeMap<Outcome, u64>) -> u64 {
    outcomes.iter().filter(|(outcome, _)| outcome.is_break()).map(|(_, count)| count).sum()
}

/// Why the breaks that are neither explained nor written off are too many, a sentence each.
pub fn beyond_counts(allow: Option<&Allow>, outcomes: &BTreeMap<Outcome, u64>, reviewed: &Reviewed) -> Vec<String> {
    let breaks = breaks_among(outcomes) - reviewed.covered();
    let (found, all) = (reviewed.describe_unexplained(breaks_among(outcomes)), outcomes.values().sum::<u64>());
    let allow = match allow {
        _ if breaks == 0 => return Vec::new(),
        None => return vec![format!("{found}, and none is allowed")],
        Some(allow) => allow,
    };
    let exceeds = |rate: &Decimal| {
        rate.checked_mul(i128::from(all).into()).is_none_or(|most| Decimal::from(i128::from(breaks)) > most)
    };
    let count = allow.breaks.filter(|most| breaks > *most).map(|most| format!("{found}, more than the {most} allowed"));
    let rate = allow
        .rate
        .filter(exceeds)
        .map(|most| format!("{found} in {}, more than the {} allowed", counted(all, "outcome"), percent(most)));
    count.into_iter().chain(rate).collect()
}
