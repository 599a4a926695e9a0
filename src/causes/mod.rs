//! Likely causes: patterns among a check's breaks that chance does not explain.
//!
//! The breaks are kept as they are written. A sample of them, picked by their ids, suggests patterns and tests them.
//! One pass over all the breaks then counts exactly what each pattern explains. Masked fields take no part.

mod base;
mod breaks;
mod chance;
mod codes;
mod cure;
mod gathering;
mod kept;
mod keys;
mod numbers;
mod shifts;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Mutex;

use datafusion::arrow::buffer::BooleanBuffer;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

pub use base::BaseRows;
pub use kept::Kept;

use crate::error::Result;
use crate::job::{Job, Source};
use crate::model::{Amount, Cause, CauseKind, CheckFiles, Outcome, Sides};
use crate::normalise::Kind;
use crate::values::Totals;
use crate::workers::{Budget, lock};
use breaks::Breaks;

/// Only so many of the fields that differ most often are looked into.
const MOST_FIELDS: usize = 8;
const MOST_CAUSES: usize = 10;
/// Fewer breaks make no pattern.
const LEAST_BREAKS: usize = 3;

/// A check whose breaks are to be explained.
pub struct Subject<'a> {
    pub job: &'a Job,
    pub sources: Sides<&'a Source>,
    pub files: &'a CheckFiles,
    pub paths: &'a Sides<IndexSet<String>>,
    /// The fields of the key that are text.
    pub text_keys: Vec<&'a str>,
    /// The worst first.
    pub differing: Vec<Differing<'a>>,
    /// The fields of the gross difference.
    pub weighed: Vec<&'a str>,
    /// None for a grouped side, whose breaks are not rows.
    pub base: Sides<Option<&'a BaseRows>>,
    pub budget: Budget,
}

/// A field that pairs differ in.
#[derive(Clone, Copy)]
pub struct Differing<'a> {
    pub name: &'a str,
    pub kind: Kind,
    /// The tolerance of a time.
    pub skew_seconds: f64,
}

type Claim<'a> = Box<dyn Fn(&Breaks) -> Result<BooleanBuffer> + Sync + 'a>;

/// A pattern that the sample has shown.
struct Suspect<'a> {
    /// With no breaks or amounts yet.
    cause: Cause,
    claim: Claim<'a>,
}

impl<'a> Suspect<'a> {
    fn new(cause: Cause, claim: impl Fn(&Breaks) -> Result<BooleanBuffer> + Sync + 'a) -> Self {
        Self { cause, claim: Box::new(claim) }
    }

    /// It speaks of where breaks are, and not of how one field differs.
    fn is_gathering(&self) -> bool {
        matches!(self.cause.kind, CauseKind::InValue | CauseKind::InFile | CauseKind::InHour)
    }
}

/// What a cause explains.
#[derive(Default)]
struct Share {
    breaks: u64,
    gross: Totals<()>,
}

impl Share {
    fn add(&mut self, other: Share) -> Result<()> {
        self.breaks += other.breaks;
        self.gross.merge(other.gross)
    }

    fn given_to(&self, cause: Cause, job: &Job) -> Cause {
        let amounts = self.gross.0.iter().filter(|(_, amount)| !amount.is_zero()).map(|(((), of), amount)| Amount {
            currency: of.map(|currency| job.currencies.code(currency).to_owned()),
            amount: job.currencies.shown(*amount, *of),
        });
        Cause { breaks: self.breaks, amounts: amounts.collect(), ..cause }
    }
}

/// Those that explain most come first.
pub fn find(subject: &Subject, kept: &Kept) -> Result<Vec<Cause>> {
    let mut causes = keys::find(subject, kept)?;
    if kept.count(&Outcome::ALL) < LEAST_BREAKS {
        return Ok(causes);
    }
    let (base, mut suspects) = (base::Rates::of(subject)?, Vec::new());
    if let Some(pairs) = kept.sample(&[Outcome::Mismatch], subject)? {
        for field in subject.differing.iter().take(MOST_FIELDS) {
            suspects.extend(match field.kind {
                Kind::Time { .. } => shifts::suspects(*field, &pairs)?,
                Kind::Text | Kind::Boolean => codes::suspects(field.name, &pairs, &base)?,
                Kind::Integer => {
                    let scaled = numbers::suspects(field.name, &pairs)?;
                    if scaled.is_empty() { codes::suspects(field.name, &pairs, &base)? } else { scaled }
                }
                kind if kind.is_number() => numbers::suspects(field.name, &pairs)?,
                _ => Vec::new(),
            });
        }
    }
    if let Some(breaks) = kept.sample(&Outcome::ALL, subject)? {
        let is_free = |suspect: &Suspect| causes.iter().all(|cause| cause.field != suspect.cause.field);
        suspects.extend(gathering::suspects(&breaks, &base)?.into_iter().filter(is_free));
    }
    let shares = count(&suspects, subject, kept)?;
    let counted = suspects.into_iter().zip(shares).filter(|(_, share)| share.breaks >= LEAST_BREAKS as u64);
    causes.extend(counted.map(|(suspect, share)| share.given_to(suspect.cause, subject.job)));
    Ok(causes.into_iter().sorted_by_key(|cause| (Reverse(cause.breaks), cause.kind)).take(MOST_CAUSES).collect())
}

/// Of the suspects in one field, a break goes to the first that claims it.
fn count(suspects: &[Suspect], subject: &Subject, kept: &Kept) -> Result<Vec<Share>> {
    let shares = Mutex::new(suspects.iter().map(|_| Share::default()).collect_vec());
    let outcomes: &[Outcome] = match suspects {
        [] => &[],
        _ if suspects.iter().any(Suspect::is_gathering) => &Outcome::ALL,
        _ => &[Outcome::Mismatch],
    };
    kept.scan(outcomes, subject, |breaks| {
        let mut unclaimed = HashMap::new();
        for (index, suspect) in suspects.iter().enumerate() {
            let field = suspect.cause.field.as_deref();
            let free = unclaimed.entry(field).or_insert_with(|| BooleanBuffer::new_set(breaks.len()));
            let rows = &(suspect.claim)(&breaks)? & free;
            *free = &*free & &!&rows;
            let share = breaks.share(&rows, field.filter(|_| !suspect.is_gathering()))?;
            lock(&shares)[index].add(share)?;
        }
        Ok(())
    })?;
    Ok(std::mem::take(&mut *lock(&shares)))
}

/// The `most` items that occur most often, with their counts. A tie goes to the least item.
fn commonest<T: Ord + std::hash::Hash>(items: impl Iterator<Item = T>, most: usize) -> Vec<(T, usize)> {
    let mut counts = IndexMap::<T, usize, foldhash::fast::RandomState>::default();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    let common = counts.into_iter().filter(|(_, count)| *count >= LEAST_BREAKS);
    common.k_smallest_by(most, |a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0))).collect()
}
