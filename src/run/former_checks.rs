//! The open items of checks that the previous run had, and the job no longer has.

use itertools::Itertools;

use crate::breaks::{Folder, Review, StoredRun, find_allowed};
use crate::error::{Error, Result};
use crate::events::{Acts, State};
use crate::job::{Assertion, Check, Job};
use crate::model::counted;

/// Hands the items of a renamed check to its new name, and returns a note for each former check that had any. No later
/// period has the rows of an item again, so a job that would drop one is an error.
pub fn take_over(job: &Job, previous: &mut StoredRun, acts: &Acts) -> Result<Vec<String>> {
    let gone = previous.summary.checks.iter().filter(|(name, _)| !job.checks.contains_key(*name));
    let gone = gone.filter_map(|(name, check)| Some((name.clone(), check.open_items.as_ref()?.closing.count)));
    let (period, mut notes) = (previous.summary.period.clone(), Vec::new());
    for (name, count) in gone.filter(|(_, count)| *count > 0).collect_vec() {
        let items = format!("{} from {period}", counted(count, "open item"));
        if let Some(new_name) = find_new_name(job, previous, &name) {
            previous.rename_check(&name, new_name);
            notes.push(format!("`{new_name}` takes over the {items} of `{name}`, as that check's new name"));
            continue;
        }
        match count_unresolved_items(previous, &name, acts)? {
            0 => notes.push(format!("the job no longer has the check `{name}`, so its {items} stay in that run")),
            count => {
                let items = counted(count, "open item");
                let cause = format!("the job no longer has the check `{name}`, which has {items} from {period}");
                return Err(Error::job(cause).help(format!(
                    "restore the check, write its items off (`tieout breaks list JOB --period {period}` shows them), or \
                     run the earlier periods again with this job: tieout backfill JOB --from FIRST --to LAST"
                )));
            }
        }
    }
    Ok(notes)
}

/// The one new check that asserts what `name` did, and can continue its items.
fn find_new_name<'a>(job: &'a Job, previous: &StoredRun, name: &str) -> Option<&'a str> {
    let (summary, files) = (&previous.summary.checks[name], previous.manifest.checks.get(name)?);
    // `cutoff` and snapshots recognise earlier rows by their ids, which are made from the check's name.
    let needs_ids =
        |check: &Check| files.is_snapshot || matches!(&check.assertion, Assertion::Match(it) if it.cutoff.is_some());
    let new = job.checks.values().filter(|check| !previous.manifest.checks.contains_key(&*check.name));
    let candidates = new.filter(|check| !needs_ids(check) && check.assertion.in_words() == summary.assertion);
    Some(candidates.exactly_one().ok()?.name.as_str())
}

/// The number of items that the next run of `check` would have kept open.
fn count_unresolved_items(run: &StoredRun, check: &str, acts: &Acts) -> Result<u64> {
    let Some(files) = run.manifest.checks.get(check).filter(|files| !files.is_snapshot) else { return Ok(0) };
    let mut count = 0;
    run.for_each_batch(check, Folder::Open, |items| {
        let standings = Review { check, files, acts }.of_open_items(&items)?;
        let mut unresolved = !&standings.in_state(State::WrittenOff);
        if !files.carries_forward {
            unresolved &= &!&find_allowed(run, check, &items, &standings)?;
        }
        count += unresolved.count_set_bits() as u64;
        Ok(())
    })?;
    Ok(count)
}
