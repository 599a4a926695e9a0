//! The review events that one period's run reads: those on the previous run's open items, and those recorded since.

use std::collections::{BTreeSet, HashSet};

use futures::{StreamExt, TryStreamExt, stream};

use super::History;
use super::chain::Chain;
use crate::error::Result;
use crate::events::{Action, Acts, Deed, ReopenedWriteOff, StoredEvent};
use crate::model::{Period, RequiredRerun, Schedule, Written};

/// Which part of the log a run has read.
#[derive(Default)]
pub struct EventScope {
    /// The first partition that was listed; none if all were.
    first_partition: Option<Period>,
    /// The paths of all events that were read.
    paths: HashSet<String>,
    /// An event outside the partitions applies only to later periods, which must then read it themselves.
    has_pending_events: bool,
}

impl History<'_> {
    /// Also adds the reruns that a reopened write-off requires to `chain`.
    pub async fn read_review_events(
        &self,
        chain: &mut Chain,
        schedule: &Schedule,
        period: &Period,
    ) -> Result<(Vec<StoredEvent>, EventScope)> {
        let log = self.log();
        let checkpoint = chain.previous.as_ref().zip(chain.ancestry.open_item_events.take());
        let (mut events, mut scope, mut whole_log) = (Vec::new(), EventScope::default(), None);
        match checkpoint {
            Some((previous, open_item_events)) => {
                let first_partition = schedule.period(&previous.summary.period)?;
                let files = log.list_acts(schedule, |partition| *partition >= first_partition).await?;
                let listed: HashSet<String> = files.iter().map(|file| log.get_path(file).to_owned()).collect();
                let unlisted = open_item_events.iter().filter(|path| !listed.contains(*path));
                events.extend(log.read_paths(unlisted.map(String::as_str)).await?);
                events.extend(log.read_files(files).await?);
                scope.first_partition = Some(first_partition);

                // The write-off that a new reopening undoes may be in any partition.
                let heeded: HashSet<&String> = previous.manifest.events.iter().map(|file| &file.path).collect();
                let is_new_reopening = |(file, event): &StoredEvent| {
                    matches!(&event.deed, Deed::Break { act, .. } if act.action == Action::Reopen)
                        && !heeded.contains(&file.path)
                };
                if events.iter().any(is_new_reopening) {
                    whole_log = Some(log.read().await?);
                }
            }
            None => {
                events = log.read().await?;
                whole_log = Some(events.clone());
            }
        }
        scope.paths = events.iter().map(|(file, _)| file.path.clone()).collect();
        scope.has_pending_events = events.iter().any(|(file, event)| match &event.deed {
            Deed::Break { from, .. } => {
                !file.path.contains('/') && schedule.period(from).is_ok_and(|from| from > *period)
            }
            _ => false,
        });
        if let Some(events) = whole_log {
            let acts = Acts::new(events, Some(schedule), Some(period), period.end());
            self.require_reopened_items(chain, &acts.find_reopened_write_offs(), schedule, period).await?;
        }
        Ok((events, scope))
    }

    /// Requires a rerun of the first period whose run dropped an item for a write-off that has been reopened since.
    async fn require_reopened_items(
        &self,
        chain: &mut Chain,
        reopened: &[ReopenedWriteOff<'_>],
        schedule: &Schedule,
        period: &Period,
    ) -> Result<()> {
        let Some(first) = reopened.iter().filter_map(|it| schedule.period(it.from).ok()).min() else { return Ok(()) };
        let candidates = chain.periods.iter().filter(|other| first <= **other && *other < period);
        let runs = self.committed(candidates, usize::MAX).await?;
        let manifests = stream::iter(&runs).map(async |(period, run)| self.open(&period.to_string(), run).await);
        let mut manifests = manifests.buffered(super::history::LISTINGS_AT_ONCE);
        while let Some(run) = manifests.try_next().await? {
            let heeded: HashSet<&str> = run.manifest.events.iter().map(get_event_id).collect();
            if let Some(write_off) =
                reopened.iter().find(|it| heeded.contains(it.write_off_id) && !heeded.contains(it.reopening_id))
            {
                let (from, dropped_in) = (write_off.from, &run.summary.period);
                let reason =
                    format!("a write-off of {from} was reopened after {dropped_in} ran, so an open item is missing");
                chain.require_rerun(RequiredRerun {
                    period: dropped_in.clone(),
                    run: Some(run.summary.run.clone()),
                    reason,
                });
                break;
            }
        }
        Ok(())
    }

    /// The paths of the events on the open items `reviewed_ids`. None if the next run cannot rely on this run's view of
    /// the partitions before `period`, and must read the whole log.
    pub async fn list_open_item_events(
        &self,
        scope: &EventScope,
        acts: &Acts,
        reviewed_ids: BTreeSet<&String>,
        (schedule, period): (&Schedule, &Period),
    ) -> Result<Option<Vec<String>>> {
        let log = self.log();
        let was_listed = |partition: &Period| partition < period && Some(partition) >= scope.first_partition.as_ref();
        let has_new_events =
            log.list_acts(schedule, was_listed).await?.iter().any(|it| !scope.paths.contains(log.get_path(it)));
        let paths = reviewed_ids.into_iter().flat_map(|id| acts.get_paths(id)).cloned();
        Ok((!has_new_events && !scope.has_pending_events).then(|| paths.collect::<BTreeSet<_>>().into_iter().collect()))
    }
}

fn get_event_id(file: &Written) -> &str {
    file.path.rsplit('/').next().unwrap_or_default().trim_suffix(".json")
}
