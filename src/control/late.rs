//! Rows of the previous period that came after its run. `period_by` leaves them out of this run too.

use std::collections::HashSet;
use std::ops::Add;

use crate::breaks::StoredRun;
use crate::check::Reading;
use crate::error::Result;
use crate::model::{ControlFailure, Period, PeriodRows, counted};
use crate::source::Dataset;

/// The previous period's rows of one source, where some lie in a file that its run did not read as it is now.
pub struct Arrivals {
    path: String,
    then: PeriodRows,
    now: PeriodRows,
    previous: String,
    period: String,
}

impl Arrivals {
    pub fn find(
        dataset: &Dataset,
        reading: &Reading,
        period: Option<&Period>,
        previous: Option<&StoredRun>,
    ) -> Result<Option<Self>> {
        let Some((period, run)) = period.zip(previous) else { return Ok(None) };
        let (previous, found) = (period.previous()?.to_string(), &reading.by_period.previous);
        let seen = run.manifest.inputs.get(&dataset.name).filter(|seen| seen.preparation.period_by.is_some());
        let Some(seen) = seen.filter(|_| run.summary.period == previous) else { return Ok(None) };
        let known: HashSet<_> = seen.files.iter().map(|file| (file.path.clone(), file.size, &file.etag)).collect();
        let objects = found.keys().map(|file| &dataset.files[*file].listed.object);
        let mut files = objects.map(|object| (object.location.to_string(), object.size, &object.etag));
        // The files are taken together, since rows that a compaction has moved are not late.
        Ok(files.rfind(|file| !known.contains(file)).map(|(path, ..)| Self {
            path,
            then: seen.files.iter().filter_map(|file| file.in_period).fold(PeriodRows::default(), Add::add),
            now: found.values().copied().fold(PeriodRows::default(), Add::add),
            previous,
            period: period.to_string(),
        }))
    }

    /// If there is a row that the run cannot have seen.
    pub fn failure(&self) -> Option<ControlFailure> {
        let Self { then, now, previous, .. } = self;
        let rows = match now.rows.checked_sub(then.rows)? {
            0 if now == then => return None,
            0 => "other rows".to_owned(),
            more => counted(more, "row"),
        };
        let reason =
            format!("{rows} of {previous} came after that period's run, unchecked; {}", cure(previous, &self.period));
        Some(ControlFailure::new(reason).of(&self.path))
    }

    /// Otherwise only values may have changed, as they do every day in a snapshot.
    pub fn note(&self) -> Option<String> {
        let Self { path, previous, .. } = self;
        self.failure().is_none().then(|| {
            format!(
                "{path} has rows of {previous}, and was written after that period's run; {}",
                cure(previous, &self.period)
            )
        })
    }
}

fn cure(previous: &str, period: &str) -> String {
    format!("`tieout backfill JOB --from {previous} --to {period}` checks them")
}
