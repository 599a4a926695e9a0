//! The controls `history` and `restated_inputs`, and the record that lets the next run continue them.

use indexmap::IndexMap;
use itertools::Itertools;

use super::look_back::{FileChange, LookBack, UncheckedFile};
use super::{Findings, History, Run};
use crate::check::do_most_keys_recur;
use crate::control::Arrivals;
use crate::error::Result;
use crate::job::{Assertion, Derivation};
use crate::model::{Ancestry, ControlFailure, ControlSummary, FORMAT, Period, RequiredRerun, Schedule};

/// What a run has found out about the history that it continues.
pub struct HistoryReport {
    /// Only those that failed.
    pub controls: Vec<ControlSummary>,
    pub notes: Vec<String>,
    pub ancestry: Ancestry,
}

impl Run<'_> {
    pub(super) async fn check_history(
        &self,
        findings: &Findings,
        schedule: &Schedule,
        period: &Period,
    ) -> Result<HistoryReport> {
        let Self { job, options, inputs, .. } = *self;
        let chain = &inputs.chain;
        let history = History::new(&options.stores, &options.out, job);
        let look_back = LookBack { job, stores: &options.stores, history: &history, inputs, schedule, period };
        let reviewed_ids = findings.checks.values().flat_map(|check| &check.reviewed_ids).collect();
        let (found, open_item_events, overlap) = futures::try_join!(
            look_back.find_unchecked_files(),
            history.list_open_item_events(&inputs.event_scope, &inputs.acts, reviewed_ids, (schedule, period)),
            self.detect_overlap(&history, schedule, period),
        )?;
        let mut reruns = chain.ancestry.required_reruns.iter().cloned().chain(overlap).collect_vec();
        let (never_ran, late) = self.find_unchecked_rows(findings, period)?;
        reruns.extend(never_ran);

        let rerun_periods = reruns.iter().filter_map(|rerun| schedule.period(&rerun.period).ok());
        let first_unchecked = found.unchecked.first().map(|file| file.period.clone());
        let first_affected = rerun_periods.chain(first_unchecked.clone()).min();
        let repair = first_affected.map(|first| chain.describe_repair(&first, period)).unwrap_or_default();
        let describe_file =
            |file: &UncheckedFile| ControlFailure::new(format!("{}; {repair}", describe_change(file))).of(&file.path);
        let (never_read, restated): (Vec<_>, Vec<_>) =
            found.unchecked.iter().partition(|it| it.change == FileChange::NeverRead);

        let mut notes = self.suggest_snapshots(findings);
        let mut reasons = reruns.iter().map(|rerun| format!("{}; {repair}", rerun.reason)).collect_vec();
        // Every period of a snapshot has all rows, so only the ages of its items depend on the chain.
        if findings.checks.values().all(|check| check.files.is_snapshot) {
            notes.append(&mut reasons);
        }
        let never_read = never_read.into_iter().unique_by(|file| file.period.to_string()).map(describe_file);
        let mut failures = IndexMap::from([(
            (&job.name, ControlSummary::HISTORY),
            reasons.iter().map(ControlFailure::new).chain(never_read).collect_vec(),
        )]);
        for file in restated {
            failures.entry((&file.source, ControlSummary::RESTATED_INPUTS)).or_default().push(describe_file(file));
        }
        let failures = failures.into_iter().filter(|(_, failures)| !failures.is_empty());
        let controls =
            failures.map(|((source, control), failures)| ControlSummary::new(source, control, failures)).collect();

        // The control `late_rows` reports these in this run.
        reruns.extend(late);
        let key_samples = findings.checks.iter().map(|(name, check)| {
            let readings = check.readings.iter().filter(|reading| !reading.key_sample.is_empty());
            (name.clone(), readings.map(|reading| (reading.source.clone(), reading.key_sample.clone())).collect())
        });
        let ancestry = Ancestry {
            format: FORMAT,
            ancestors: chain.ancestry.ancestors.clone(),
            listings: found.listings,
            required_reruns: reruns.into_iter().unique_by(|rerun| rerun.period.clone()).collect(),
            first_unchecked_period: first_unchecked.map(|period| period.to_string()),
            open_item_events,
            key_samples: key_samples.collect(),
        };
        Ok(HistoryReport { controls, notes, ancestry })
    }

    /// Requires a rerun of this run if an earlier period committed while it ran. Marks it if later periods have begun.
    async fn detect_overlap(
        &self,
        history: &History<'_>,
        schedule: &Schedule,
        period: &Period,
    ) -> Result<Option<RequiredRerun>> {
        let periods = history.periods(schedule).await?;
        history.mark_rerun(&periods, period, &self.id).await?;
        let taken = self.inputs.chain.previous.as_ref().map(|run| run.name());
        let newer = history.find_predecessor(&periods, period).await?.filter(|newest| Some(newest) != taken.as_ref());
        Ok(newer.map(|newest| RequiredRerun {
            period: period.to_string(),
            run: Some(self.id.clone()),
            reason: format!(
                "{} was run while {period} was running, whose open items are therefore out of date",
                newest.period
            ),
        }))
    }

    /// The reruns for rows of the preceding period that `period_by` has counted: if it never ran, and if they came late.
    fn find_unchecked_rows(
        &self,
        findings: &Findings,
        period: &Period,
    ) -> Result<(Option<RequiredRerun>, Option<RequiredRerun>)> {
        let Some(previous) = &self.inputs.chain.previous else { return Ok((None, None)) };
        let (label, mut late) = (period.previous()?.to_string(), None);
        for reading in findings.readings().filter(|reading| !reading.by_period.previous.is_empty()) {
            let source = &reading.source;
            if previous.summary.period != label {
                let reason = format!("{label} never ran, so its rows in `{source}` are unchecked");
                return Ok((Some(RequiredRerun { period: label, run: None, reason }), None));
            }
            if let Some(dataset) = self.inputs.datasets.get(source)
                && Arrivals::find(dataset, reading, Some(period), Some(previous))?
                    .is_some_and(|it| it.failure().is_some())
            {
                let reason = format!("`{source}` has rows of {label} that came after that period's run");
                late = Some(RequiredRerun { period: label.clone(), run: Some(previous.summary.run.clone()), reason });
            }
        }
        Ok((None, late))
    }

    /// A note for each source whose keys identify its rows and were mostly in the previous period too.
    fn suggest_snapshots(&self, findings: &Findings) -> Vec<String> {
        let checks = findings.checks.iter().filter(|(name, _)| match &self.job.checks[*name].assertion {
            Assertion::Match(matching) => !matching.group.left && !matching.group.right,
            Assertion::Unique(_) | Assertion::Rows(..) | Assertion::States(_) => true,
            _ => false,
        });
        let readings = checks.flat_map(|(name, check)| check.readings.iter().map(move |reading| (name, reading)));
        // A replay has the same keys in every period, but starts from a state that may include an earlier error.
        let is_replay = |source: &String| {
            matches!(self.job.sources.get(source).and_then(|it| it.derivation.as_ref()), Some(Derivation::Replay(_)))
        };
        let recurring = readings.filter(|(_, reading)| !is_replay(&reading.source)).filter(|(check, reading)| {
            let previous = self.inputs.chain.ancestry.key_samples.get(*check).and_then(|all| all.get(&reading.source));
            previous.is_some_and(|previous| do_most_keys_recur(previous, &reading.key_sample))
        });
        let describe = |source| {
            format!(
                "most keys of `{source}` were in the previous period too; if each period restates all its rows, set \
                 `snapshot: true`, or each unresolved break opens again in every period"
            )
        };
        recurring.map(|(_, reading)| &reading.source).unique().map(describe).collect()
    }
}

fn describe_change(UncheckedFile { period, change, .. }: &UncheckedFile) -> String {
    match change {
        FileChange::Added => format!("the file was added after the run of {period}"),
        FileChange::Removed => format!(
            "the file was removed after the run of {period}; restore it or, if files are archived on purpose, set a shorter \
             `lookback` in `restated_inputs`"
        ),
        FileChange::Changed => format!("the file's content changed after the run of {period}"),
        FileChange::Rewritten => {
            format!("the file was rewritten after the run of {period}, which recorded no checksum")
        }
        FileChange::NeverRead => format!("{period} never ran, so its files are unchecked"),
    }
}
