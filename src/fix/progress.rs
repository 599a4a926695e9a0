//! What a run says of earlier fixes. An accepted request proves nothing: only a run that shows the break gone does.

use std::collections::HashSet;

use itertools::Itertools;
use serde::Serialize;

use super::{Fix, Ledger, MOST_ATTEMPTS};
use crate::breaks::{Folder, StoredRun, column, text};
use crate::error::Result;
use crate::events::{Action, Deed, Log, StoredEvent};
use crate::model::{FixFigures, Outcome};
use crate::workers::wait;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    Succeeded,
    /// The break is still there, and has attempts left.
    Failed,
    ToPerson,
    /// The run began before the last attempt.
    Waiting,
}

/// Of the fixes that were made on the period of `run`, which may be a draft, and on the one before. The cost does not
/// grow with the history.
pub fn figures(log: &Log, run: &StoredRun) -> Result<FixFigures> {
    let periods = run.summary.previous.iter().map(|previous| &*previous.period).chain([&*run.summary.period]);
    let fixes = wait(Ledger::new(log).of_periods(&periods.collect_vec()))?;
    let heeded_paths = run.manifest.events.iter().map(|file| file.path.as_str()).filter(|_| !fixes.is_empty());
    let judged = judge(&wait(log.read_paths(heeded_paths))?, run, &fixes)?.into_iter().flatten().collect_vec();
    let count = |wanted| judged.iter().filter(|progress| **progress == wanted).count() as u64;
    Ok(FixFigures {
        attempted: judged.len() as u64,
        succeeded: count(Progress::Succeeded),
        failed: count(Progress::Failed),
        to_person: count(Progress::ToPerson),
        waiting: count(Progress::Waiting),
    })
}

/// For each of `fixes`: none if it was never sent, or if `run` is of a period that would not show its break anyway.
/// `events` include the write-offs of their breaks.
pub fn judge(events: &[StoredEvent], run: &StoredRun, fixes: &[Fix]) -> Result<Vec<Option<Progress>>> {
    let (summary, present) = (&run.summary, present(run, fixes)?);
    let written_off = find_written_off_ids(events);
    let progress = |fix: &Fix| {
        let last = fix.attempts.last()?;
        let is_own = summary.period == *if last.carries_on { &last.run.period } else { &last.item.period };
        let is_shown = is_own || last.carries_on && last.run.period < summary.period;
        Some(match present.contains(&fix.break_id) {
            _ if !is_shown || !summary.checks.contains_key(&last.item.check) => return None,
            _ if fix.handover.is_some() => Progress::ToPerson,
            _ if last.run.run == summary.run || summary.started_at < last.at => Progress::Waiting,
            // A write-off takes an item out of later periods too.
            false if is_own || !written_off.contains(&*fix.break_id) => Progress::Succeeded,
            true if fix.attempts.len() < MOST_ATTEMPTS && !written_off.contains(&*fix.break_id) => Progress::Failed,
            _ => Progress::ToPerson,
        })
    };
    Ok(fixes.iter().map(progress).collect())
}

/// The ids among those of `fixes` that `run` has, in whatever state.
fn present(run: &StoredRun, fixes: &[Fix]) -> Result<HashSet<String>> {
    let wanted: HashSet<&str> = fixes.iter().map(|fix| &*fix.break_id).collect();
    let checks = fixes.iter().filter_map(|fix| Some(&fix.attempts.last()?.item.check)).unique();
    let diffs = Outcome::breaks().map(Folder::Diffs);
    let mut present = HashSet::new();
    for (check, folder) in checks.cartesian_product(diffs.chain([Folder::Open, Folder::WrittenOff, Folder::Allowed])) {
        for part in run.parts(check, folder) {
            for batch in part?.batches(|name| name == column::BREAK_ID) {
                let batch = batch?;
                let ids = text(&batch, column::BREAK_ID)?.iter().flatten();
                present.extend(ids.filter(|id| wanted.contains(id)).map(str::to_owned));
            }
        }
    }
    Ok(present)
}

fn find_written_off_ids(events: &[StoredEvent]) -> HashSet<&str> {
    let ids = events.iter().filter_map(|(_, event)| match &event.deed {
        Deed::Break { item, act, .. } if act.action == Action::WriteOff => Some(item.break_id.as_str()),
        _ => None,
    });
    ids.collect()
}
