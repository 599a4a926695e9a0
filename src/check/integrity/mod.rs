//! The integrity checks. Each finds its violations with the join; from there on they are breaks like any other.

mod audit;
mod balanced;
mod grace;
mod graph;
mod impact;
mod lost;
mod references;
mod rows;
mod sequence;
mod states;
mod transitions;
mod violations;

pub use audit::total_order;
pub use impact::impact;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::allowance::beyond_counts;
use super::balance::Balance;
use super::feed::Feed;
use super::input::Input;
use super::{Checked, Crew, Reading, Setting, query};
use crate::breaks::PreviousItems;
use crate::error::{Error, Result};
use crate::job::{Assertion, Check};
use crate::join::JoinExec;
use crate::model::{CheckSummary, Outcome};
use crate::pool::Pooled;
use crate::source::Progress;
use crate::store::RunFolder;
use violations::{DiffRenderer, Subject, Violations, Watcher};

trait Integrity {
    fn inputs(&self) -> Vec<&Input<'_>>;

    /// The rows that violations are.
    fn subject(&self) -> Subject {
        Subject::of(self.inputs()[0])
    }

    /// The join that reports the violations.
    fn join(&self, setting: &Setting, progress: Option<Progress>) -> Result<JoinExec>;

    /// Is shown the rows that the join reports.
    fn watcher(&self) -> Option<&dyn Watcher> {
        None
    }

    /// Whether a violation may net to zero with open items, so that it must wait for [`Self::resolve_items`].
    fn defers_violations(&self) -> bool {
        false
    }

    /// Once the join has run: marks the `previous` items that this period's rows resolve.
    fn resolve_items(&self, _: &Setting, _previous: &PreviousItems, _: &Violations) -> Result<()> {
        Ok(())
    }

    /// Once the join has run: adds any further violations, and tells how many rows or keys were judged.
    fn conclude(&self, _: &Setting, _: &Violations) -> Result<u64> {
        Ok(self.inputs()[0].reading()?.rows.in_scope())
    }
}

pub struct IntegrityPlan<'a> {
    setting: Setting<'a>,
    pub check: &'a Check,
    kind: Box<dyn Integrity + 'a>,
    /// Of the sources that a `sql` check's query has read.
    readings: Vec<Reading>,
}

impl<'a> IntegrityPlan<'a> {
    pub fn new(setting: Setting<'a>, check: &'a Check) -> Result<Self> {
        let mut readings = Vec::new();
        let kind: Box<dyn Integrity> = match &check.assertion {
            Assertion::Unique(keyed) => Box::new(rows::Unique::new(setting, keyed)?),
            Assertion::Rows(keyed, condition) => Box::new(rows::RowRule::new(setting, keyed, condition)?),
            Assertion::Balanced(keyed, field) => Box::new(balanced::Balanced::new(setting, keyed, field)?),
            Assertion::References(spec) => Box::new(references::References::new(setting, &check.name, spec)?),
            Assertion::States(spec) => Box::new(states::States::new(setting, spec)?),
            Assertion::Transitions(keyed, steps) => Box::new(transitions::Transitions::new(setting, keyed, steps)?),
            Assertion::Sequence(keyed, spec) => Box::new(sequence::Sequence::new(setting, keyed, spec)?),
            Assertion::Sql { query, result, key } => {
                let derived = query::derive(setting, &result.name, query)?;
                readings = derived.readings;
                Box::new(rows::RowRule::of_query(setting, result, derived.dataset, key)?)
            }
            Assertion::Match(_) => return Err(Error::internal("a match is no integrity check")),
        };
        Ok(Self { setting, check, kind, readings })
    }

    pub(super) fn feeds(&self) -> Vec<Arc<Feed>> {
        self.kind.inputs().into_iter().filter_map(Input::feed).collect()
    }

    pub fn run(&self, crew: &dyn Crew, run: &RunFolder, progress: Option<Progress>) -> Result<Option<Checked>> {
        let mut joins = [self.kind.join(&self.setting, progress)?];
        let read: Vec<_> = self.kind.inputs().into_iter().map(|input| &*input.counts as &dyn Pooled).collect();
        let keys = joins[0].join().layouts.clone();
        if !crew.share(&mut joins, &keys, &read)? {
            return Ok(None);
        }
        let subject = self.kind.subject();
        let renderer = DiffRenderer::new(self.setting.job, &subject);
        let output = self.setting.describe_output(self.check, &renderer.files, !subject.paths.is_empty());
        let writer = self.setting.writer(run, self.check, &output.files);
        let register = self.setting.create_register(self.check, &output, &writer, || renderer.get_schema())?;
        let previous = register.get_previous_items().filter(|previous| previous.needs_later_rows());
        let defers = previous.is_some() && self.kind.defers_violations();
        let violations = Violations::new(&self.setting, self.check, &renderer, &register, defers);
        let watcher = self.kind.watcher();
        violations.take(&joins[0], watcher)?;
        drop(joins);
        let found = [&violations.tally as &dyn Pooled, &register, &violations.deferred];
        let found = found.into_iter().chain(watcher.map(Watcher::seen));
        if !crew.pool(&read, &found.collect::<Vec<_>>())? {
            return writer.finish().map(|()| None);
        }
        previous.iter().try_for_each(|previous| self.kind.resolve_items(&self.setting, previous, &violations))?;
        let judged = self.kind.conclude(&self.setting, &violations)?;
        let mut readings = self.readings.clone();
        if !matches!(self.check.assertion, Assertion::Sql { .. }) {
            readings = self.kind.inputs().into_iter().map(Input::reading).collect::<Result<_>>()?;
        }
        let (tally, causes) = violations.finish();
        let registered = register.close(tally.breaks, &HashSet::new())?;
        writer.finish()?;

        let mut outcomes: BTreeMap<Outcome, u64> = tally.outcomes;
        let sound = judged.saturating_sub(outcomes.values().sum());
        outcomes.extend((sound > 0).then_some((Outcome::Matched, sound)));
        let beyond_allowance = beyond_counts(self.check.allow.as_ref(), &outcomes, &registered.reviewed);
        let summary = super::summary_of(self.check, outcomes, &registered, Vec::new(), beyond_allowance);
        Ok(Some(Checked {
            summary: CheckSummary { causes, ..summary },
            files: output.files.clone(),
            readings,
            balance: Balance::default(),
            unitemized: Default::default(),
            reviewed_ids: registered.open_items.map(|items| items.reviewed_ids).unwrap_or_default(),
        }))
    }
}
