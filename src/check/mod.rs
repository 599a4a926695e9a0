//! Checks. Each becomes a DataFusion plan whose rows end in outcomes, and proves that no row or amount went missing.

mod allowance;
mod balance;
mod columns;
mod crew;
mod derived;
mod feed;
mod input;
mod integrity;
mod judged;
mod key_sample;
mod later_rows;
mod latest;
mod matching;
mod open_item_rules;
mod query;
mod sample;
mod scope;
mod shape;
mod story;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

pub use crate::normalise::Depth;
pub use allowance::in_words as allowance_in_words;
pub use crew::Crew;
pub use derived::derive;
pub use feed::Feed;
pub use integrity::impact;
pub use key_sample::do_most_keys_recur;
pub use query::{Cells, Heading, Offered, RowWriter, RunRows, ask, offered};
pub use sample::{SampledKey, SampledRow};
pub use scope::Clock;
pub use story::story;

use crate::breaks::rank::Ranking;
use crate::breaks::{Hasher, Registered, Review, StoredRun, Writer};
use crate::error::{Error, Fault, Result};
use crate::events::Acts;
use crate::job::{Assertion, Check, Job};
use crate::model::{
    CheckFiles, CheckSummary, FieldAmount, Measures, Outcome, Period, RowCounts, Status, counted, format_span,
};
use crate::normalise::{Context, Hint, Normaliser, Styles, Surveys};
use crate::source::{Dataset, Progress};
use crate::store::RunFolder;
use crate::workers::Budget;
use balance::Balance;
use integrity::IntegrityPlan;
use matching::{MatchCheck, MatchPlan};

/// What the checks of one run are planned with.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub job: &'a Job,
    pub period: Option<&'a Period>,
    pub datasets: &'a IndexMap<String, Arc<Dataset>>,
    /// The newest run of the last period before this one that has a run.
    pub previous: Option<&'a StoredRun>,
    /// What people have decided about breaks, up to this period.
    pub acts: &'a Acts,
    pub budget: Budget,
    pub depth: Depth,
    /// Those of the check that is being planned.
    pub surveys: Option<&'a Surveys>,
}

impl<'a> Setting<'a> {
    fn normaliser(
        &self,
        dataset: &Arc<Dataset>,
        context: &Context,
        hints: &HashMap<String, Hint>,
        styles: &mut Styles,
        depth: Depth,
    ) -> Result<Normaliser> {
        let survey = |styles: &mut Styles| Normaliser::surveyed(dataset, context, hints, styles, self.budget, depth);
        match self.surveys {
            Some(surveys) => surveys.around(styles, survey),
            None => survey(styles),
        }
    }

    fn review<'b>(&self, check: &'b Check, files: &'b CheckFiles) -> Review<'b>
    where
        'a: 'b,
    {
        Review { check: &check.name, files, acts: self.acts }
    }

    fn writer<'b>(&self, run: &'b RunFolder, check: &'b Check, files: &'b CheckFiles) -> Writer<'b>
    where
        'a: 'b,
    {
        Writer::new(run, &check.name, Ranking { files, currencies: &self.job.currencies }, self.budget)
    }

    /// Starts the id of each of a check's breaks. With the secret in it, a masked key cannot be guessed from one.
    fn break_hasher(&self, check: &Check, has_masked_key: bool) -> Hasher {
        let secret = has_masked_key.then(|| self.job.masks.secret.text());
        Hasher::new(&secret.into_iter().chain([&*self.job.name, &**check.name]).collect::<Vec<_>>())
    }

    /// What the joins may hold. The rest is for reading ahead, decoding and writing, and for the allocator's slack.
    fn join_memory(&self) -> usize {
        let memory = self.budget.memory;
        (memory / 2).max((memory / 4 * 3).saturating_sub(256 << 20))
    }
}

pub enum CheckPlan<'a> {
    Match(Box<MatchPlan<'a>>),
    Integrity(IntegrityPlan<'a>),
}

impl<'a> CheckPlan<'a> {
    pub fn new(setting: Setting<'a>, check: &'a Check) -> Result<Self> {
        Ok(match &check.assertion {
            Assertion::Match(matching) => Self::Match(MatchPlan::new(setting, MatchCheck { check, matching })?.into()),
            _ => Self::Integrity(IntegrityPlan::new(setting, check)?),
        })
    }

    /// Why the check will fail whatever the rows hold.
    pub fn lost_fields(&self) -> Vec<String> {
        if let Self::Match(plan) = self { plan.lost_fields() } else { Vec::new() }
    }

    pub fn measures(&self) -> Measures {
        if let Self::Match(plan) = self { plan.measures() } else { Measures::default() }
    }

    /// How it reads each source that has files. For `sql`, that is the result of its query.
    pub fn feeds(&self) -> Vec<Arc<Feed>> {
        match self {
            Self::Match(plan) => plan.feeds(),
            Self::Integrity(plan) => plan.feeds(),
        }
    }

    /// Runs the check, and writes its rows to `run`.
    pub fn run(&self, run: &RunFolder, progress: Option<Progress>) -> Result<Checked> {
        let checked = self.run_in(&crew::Alone, run, progress)?;
        let checked = checked.ok_or_else(|| Error::internal("a check was left unfinished"))?;
        checked.balance.prove().map(|()| checked)
    }

    /// Runs this task's part of the check. The one that finishes it has the result, whose balance is yet to be proved.
    pub fn run_in(&self, crew: &dyn Crew, run: &RunFolder, progress: Option<Progress>) -> Result<Option<Checked>> {
        let (check, result) = match self {
            Self::Match(plan) => (plan.check.check, plan.run(crew, run, progress)),
            Self::Integrity(plan) => (plan.check, plan.run(crew, run, progress)),
        };
        result.map_err(|error| if error.fault() == Fault::Job { error.at(&check.name.place) } else { error })
    }
}

/// Whether a check can be spread over a cluster. A query's or a replay's rows exist only where they were derived.
pub fn can_spread(job: &Job, check: &Check) -> bool {
    let reads_files =
        |check: &Check| check.assertion.uses().iter().all(|(source, _)| job.sources[*source].derivation.is_none());
    let is_reference = |check: &&Check| matches!(check.assertion, Assertion::References(_));
    match check.assertion {
        Assertion::Sql { .. } => false,
        // Its graph holds the rows of all the job's references.
        Assertion::References(_) => job.checks.values().filter(is_reference).all(reads_files),
        _ => reads_files(check),
    }
}

/// The part of a summary that every kind of check has. `beyond_allowance` are the failures that `allow` decides.
fn summary_of(
    check: &Check,
    outcomes: BTreeMap<Outcome, u64>,
    registered: &Registered,
    mut failures: Vec<String>,
    beyond_allowance: Vec<String>,
) -> CheckSummary {
    let open_items = registered.open_items.as_ref().map(|items| items.roll_forward.clone());
    let is_within_allowance = check.allow.is_some() && beyond_allowance.is_empty();
    failures.extend(beyond_allowance);
    let overdue = open_items.as_ref().map_or(0, |items| items.overdue - items.overdue_explained);
    if overdue > 0 {
        let (items, span) = (counted(overdue, "open item"), format_span(check.get_overdue_age()));
        failures.push(format!("{items} overdue, unresolved for more than {span}"));
    }
    CheckSummary {
        kind: check.assertion.kind().to_owned(),
        status: Status::of(failures.is_empty()),
        breaks: allowance::breaks_among(&outcomes),
        failures,
        assertion: check.assertion.in_words(),
        description: check.description.clone(),
        owner: check.owner.clone(),
        review_by: check.review_by,
        allowance: check.allow.as_ref().map(allowance::in_words),
        outcomes,
        is_within_allowance,
        reviewed: registered.reviewed.clone(),
        open_items,
        cumulative: None,
        examples: registered.examples.clone(),
        bridge: Vec::new(),
        gross: Vec::new(),
        blank_amounts: IndexMap::new(),
        differing_fields: IndexMap::new(),
        passes: IndexMap::new(),
        basis: None,
        causes: Vec::new(),
    }
}

#[derive(Serialize, Deserialize)]
pub struct Checked {
    pub summary: CheckSummary,
    pub files: CheckFiles,
    pub readings: Vec<Reading>,
    pub balance: Balance,
    pub unitemized: UnitemizedAmounts,
    /// The ids of the open items that have review events.
    pub reviewed_ids: BTreeSet<String>,
}

/// The parts of a period's difference that never become open items. A field and currency may occur more than once.
#[derive(Default, Serialize, Deserialize)]
pub struct UnitemizedAmounts {
    pub tolerated: Vec<FieldAmount>,
    pub across_cutoff: Vec<FieldAmount>,
}

/// What a check found when it read one source.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reading {
    pub source: String,
    pub rows: RowCounts,
    pub rows_of_files: Vec<u64>,
    pub by_period: scope::ByPeriod,
    /// Empty unless the source might be a snapshot that the job does not declare.
    pub key_sample: BTreeSet<u64>,
}
