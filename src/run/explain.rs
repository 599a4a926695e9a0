//! One key's story: what each check makes of it now, and what earlier runs and people have said about it.

use std::collections::HashSet;

use indexmap::IndexMap;
use itertools::Itertools;

use super::inputs::Inputs;
use super::{History, Options, Stretch, preparation, unknown_check, with_surveys};
use crate::breaks::{Folder, KeyPart, Search, Sought, StoredRun, were_pruned};
use crate::check::{self, Depth};
use crate::error::{Error, Result};
use crate::events::{Deed, Event};
use crate::fix::{Attempt, Fix, Ledger, MOST_ATTEMPTS, Reply};
use crate::job::{Check, Job};
use crate::model::{
    CheckStory, Found, Movement, Outcome, PastVerdict, Remark, SourceStory, Story, Written, counted, find_name,
};
use crate::workers::{in_turns, wait};

/// What `tieout explain` is asked.
pub struct Question<'a> {
    /// As it was typed: see [`KeyPart::parse`].
    pub key: &'a [String],
    /// The only check to tell of.
    pub check: Option<&'a str>,
    pub most_rows: usize,
    /// How many periods' runs are searched.
    pub most_runs: usize,
}

pub fn explain(job: &Job, options: &Options, question: &Question) -> Result<Story> {
    let keyed = keyed_checks(job, question)?;
    let mut checks: IndexMap<String, CheckStory> =
        with_surveys(job, options, Inputs::open(job, options, Depth::FirstRows)?, |inputs, depth| {
            let sources = inputs.derive(job, options, depth)?;
            let setting = inputs.setting(job, options, &sources.datasets, depth);
            let story = |check, key| check::story(setting, check, key, question.most_rows);
            keyed.iter().map(|(check, key)| Ok((check.name.value.clone(), story(check, key)?))).collect()
        })?;

    let history = History::new(&options.stores, &options.out, job);
    let log = history.log();
    let stretch = Stretch { from: None, to: options.period.clone() };
    let runs = history.newest_of_each(job.schedule.as_ref(), &stretch, question.most_runs.saturating_add(1));
    let (mut runs, events) = wait(async { futures::try_join!(runs, log.read()) })?;
    let events: Vec<_> = events.into_iter().unique_by(|(_, event)| event.id.clone()).collect();
    let mut notes = Vec::new();
    if runs.len() > question.most_runs {
        let unread = runs.remove(0).summary.period;
        notes.push(format!("the runs of {unread} and before were not searched; `--back` reaches further"));
    }
    let pruned = runs.extract_if(.., |run| run.is_pruned()).collect_vec();
    notes.extend(were_pruned(&pruned).map(|runs| format!("{runs}, and could not be searched")));
    let past = Past { job, runs: &runs, events: &events, fixes: Ledger::new(&log), threads: options.budget.threads };
    for ((check, key), story) in keyed.iter().zip(checks.values_mut()) {
        story.sources.iter_mut().for_each(|source| add_recipes(job, source));
        past.add_to(story, check, key)?;
        let verdicts = story.verdicts.iter_mut().chain(story.history.iter_mut().map(|past| &mut past.verdict));
        verdicts.filter(|verdict| verdict.outcome == Outcome::Matched).for_each(|verdict| verdict.break_id = None);
        let judged = story.verdicts.len();
        story.verdicts.sort_by_key(|verdict| !verdict.outcome.is_break());
        story.verdicts.truncate(question.most_rows);
        if judged > story.verdicts.len() || story.sources.iter().any(|source| source.count > source.rows.len()) {
            notes.push(format!(
                "this lists at most {}; `--limit` shows more",
                counted(question.most_rows as u64, "row")
            ));
        }
        if !runs.is_empty() && key.iter().any(|part| job.masks.hides(part.field)) {
            notes.push(
                "runs hold no masked key, so they were searched only for the ids that it has in this period".into(),
            );
        }
    }
    let others = job.checks.values().filter(|check| question.check.is_none() && !checks.contains_key(&*check.name));
    let fields = |check: &Check| check.assertion.key().iter().map(|name| name.value.clone()).collect();
    Ok(Story {
        job: job.name.clone(),
        period: options.label(),
        other_checks: others.map(|check| (check.name.value.clone(), fields(check))).collect(),
        checks,
        runs: runs.iter().map(StoredRun::name).collect(),
        notes: notes.into_iter().unique().collect(),
    })
}

/// What has been recorded about a job's breaks.
struct Past<'a> {
    job: &'a Job,
    runs: &'a [StoredRun],
    events: &'a [(Written, Event)],
    fixes: Ledger,
    threads: usize,
}

impl Past<'_> {
    fn add_to(&self, story: &mut CheckStory, check: &Check, key: &[KeyPart]) -> Result<()> {
        let Self { job, runs, events, fixes, threads } = self;
        let mut ids: HashSet<String> = story.verdicts.iter().filter_map(|verdict| verdict.break_id.clone()).collect();
        let search = |found: &mut Vec<_>, (place, run)| {
            found.push((place, past_verdicts(job, run, check, key, &ids)?));
            Ok(())
        };
        let found = in_turns(runs.iter().enumerate().collect(), *threads, Vec::new, search)?;
        story.history = found.into_iter().flatten().sorted_by_key(|(place, _)| *place).flat_map(|it| it.1).collect();
        ids.extend(story.history.iter().filter_map(|past| past.verdict.break_id.clone()));
        let remarks = events.iter().filter_map(|(_, event)| remark(event));
        let fixes = wait(fixes.of_each(ids.iter().map(String::as_str)))?;
        let remarks = remarks.filter(|it| ids.contains(&it.break_id)).chain(fixes.into_iter().flat_map(remarks_on_fix));
        story.events = remarks.sorted_by_key(|it| it.at).collect();
        Ok(())
    }
}

/// The checks whose key the typed one fits.
fn keyed_checks<'a>(job: &'a Job, question: &Question) -> Result<Vec<(&'a Check, Vec<KeyPart<'a>>)>> {
    let mut checks = job.checks.values().collect_vec();
    if let Some(name) = question.check {
        let names = job.checks.keys().map(String::as_str);
        let unknown = || unknown_check(name, job.checks.keys());
        checks = vec![checks[find_name(name, names).one().ok_or_else(unknown)?]];
    }
    let fields = job.checks.values().flat_map(|check| check.assertion.key()).map(|field| field.as_str());
    let is_field = |name: &str| find_name(name, fields.clone()) != Found::None;
    let fit = |check: &&'a Check| Some((*check, KeyPart::parse(question.key, check.assertion.key(), is_field)?));
    let keyed = checks.iter().filter_map(fit).collect_vec();
    if keyed.is_empty() {
        let keys = checks.iter().map(|check| check.assertion.key()).filter(|key| !key.is_empty());
        let mut forms = keys.map(|key| key.iter().map(|field| format!("--key {}=VALUE", **field)).join(" ")).unique();
        let cure = match forms.join("` or `") {
            forms if forms.is_empty() => "give a check a `key`".to_owned(),
            forms => format!("write `{forms}`"),
        };
        return Err(Error::job("no check has a key of this form").help(cure));
    }
    Ok(keyed)
}

fn add_recipes(job: &Job, story: &mut SourceStory) {
    let recipes = job.sources.get(&story.source).map(|source| preparation::of(job, source).fields).unwrap_or_default();
    for (name, field) in story.rows.iter_mut().flat_map(|row| &mut row.fields) {
        (field.from, field.steps) = match recipes.iter().find(|recipe| recipe.name == *name) {
            Some(recipe) => (recipe.from.clone(), recipe.steps.clone()),
            None => (name.clone(), Vec::new()),
        };
    }
}

/// `ids` are those that the key has now, by which alone it is known where it is masked.
fn past_verdicts(
    job: &Job,
    run: &StoredRun,
    check: &Check,
    key: &[KeyPart],
    ids: &HashSet<String>,
) -> Result<Vec<PastVerdict>> {
    let Some((files, summary)) = run.manifest.checks.get(&*check.name).zip(run.summary.checks.get(&*check.name)) else {
        return Ok(Vec::new());
    };
    let is_masked = key.iter().any(|part| files.hides(part.field));
    let sought = if is_masked { Sought::Ids(ids.clone()) } else { Sought::Key(key) };
    let parts = |folder: Folder| run.parts(&check.name, folder).collect();
    let mut search = Search { job, files, basis: summary.basis.as_ref(), parts: &parts, sought };
    let all = [
        (Movement::Cleared, search.in_folder(Folder::Cleared)?),
        (Movement::WrittenOff, search.in_folder(Folder::WrittenOff)?),
        (Movement::Allowed, search.in_folder(Folder::Allowed)?),
        (Movement::StillOpen, search.carried_into(&run.summary.period)?),
        (Movement::Found, search.verdicts()?),
    ];
    let past = |change| move |verdict| PastVerdict { run: run.name(), change, verdict };
    Ok(all.into_iter().flat_map(|(change, verdicts)| verdicts.into_iter().map(past(change))).collect())
}

fn remark(event: &Event) -> Option<Remark> {
    let Deed::Break { item, act, .. } = &event.deed else { return None };
    let (break_id, what, text) = (item.break_id.clone(), act.action.in_words(), act.reason.clone());
    Some(Remark { at: event.at, by: event.by.clone(), period: event.run.period.clone(), break_id, what, text })
}

fn remarks_on_fix(Fix { attempts, handover, .. }: Fix) -> impl Iterator<Item = Remark> {
    let attempts = attempts.into_iter().map(|Attempt { number, action, at, by, run, item, reply, .. }| {
        let (ending, text) = match reply {
            Some(Reply { failure: None, .. }) => ("accepted", None),
            Some(Reply { failure, .. }) => ("failed", failure),
            None => ("not answered", None),
        };
        let what = format!("fix {action}, attempt {number} of {MOST_ATTEMPTS}, {ending}");
        Remark { at, by, period: run.period, break_id: item.break_id, what, text }
    });
    attempts.chain(handover.map(|it| Remark {
        at: it.at,
        by: it.by,
        period: it.run.period,
        break_id: it.item.break_id,
        what: format!("fix handed over to {}", it.to.as_deref().unwrap_or("a person")),
        text: Some(it.reason),
    }))
}
