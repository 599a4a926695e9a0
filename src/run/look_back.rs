//! Finds the files of earlier periods that no run has checked: restated ones, and those of periods that never ran.
//!
//! A hash of each period's listing is handed from run to run. Only a period whose listing has changed costs a manifest,
//! and only a file whose ETag has changed is read.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use jiff::SignedDuration;

use super::history::LISTINGS_AT_ONCE;
use super::{History, Inputs};
use crate::breaks::StoredRun;
use crate::error::{Error, Result};
use crate::job::{Format, Job, Lookback, Source};
use crate::model::{InputFile, Period, Schedule, short_hash};
use crate::source::is_snapshot;
use crate::store::{self, DeltaAt, Location, Object, PrefixListings, Stores};

const DEFAULT_SPAN: SignedDuration = SignedDuration::from_hours(35 * 24);
const DEFAULT_PERIOD_COUNT: usize = 3;
/// The most periods that one run looks at: more than a year of hours.
const MAX_PERIODS: usize = 10_000;

/// A file that no run has checked as it is now.
pub struct UncheckedFile {
    pub source: String,
    pub period: Period,
    pub path: String,
    pub change: FileChange,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileChange {
    Added,
    Removed,
    Changed,
    /// It has another ETag, and its run recorded no checksum.
    Rewritten,
    /// Its period has no run.
    NeverRead,
}

#[derive(Default)]
pub struct LookBackResult {
    /// Oldest first.
    pub unchecked: Vec<UncheckedFile>,
    /// For [`Ancestry::listings`](crate::model::Ancestry::listings).
    pub listings: BTreeMap<String, BTreeMap<String, String>>,
}

pub struct LookBack<'a> {
    pub job: &'a Job,
    pub stores: &'a Stores,
    pub history: &'a History<'a>,
    pub inputs: &'a Inputs,
    pub schedule: &'a Schedule,
    pub period: &'a Period,
}

/// One source's paths in one earlier period.
struct PeriodPaths<'a> {
    source: &'a Source,
    period: Period,
    /// Without those that the next period reads too, where files may still grow.
    patterns: Vec<String>,
    has_all_patterns: bool,
}

impl<'a> LookBack<'a> {
    pub async fn find_unchecked_files(&self) -> Result<LookBackResult> {
        let mut result = LookBackResult::default();
        let Some(previous) = &self.inputs.chain.previous else { return Ok(result) };
        let sources = self.inputs.datasets.keys().map(|name| &self.job.sources[name]).filter(|source| {
            let is_exempt = !source.has_dated_path() || is_snapshot(self.job, &self.inputs.datasets, &source.name);
            !is_exempt && source.controls.lookback != Lookback::Disabled
        });
        let sources = sources.collect_vec();
        let first_run =
            self.history.committed(self.inputs.chain.periods.iter().filter(|_| !sources.is_empty()), 1).await?;
        let Some((first_period, _)) = first_run.first() else { return Ok(result) };

        let mut window = Vec::new();
        for source in sources {
            window.extend(self.list_window(source, previous, first_period)?);
        }
        window.sort_by(|a, b| a.period.cmp(&b.period));
        let patterns = window.iter().filter(|paths| !paths.source.manifest).flat_map(|paths| {
            paths
                .patterns
                .iter()
                .map(|pattern| ((&*paths.source.name.value, paths.period.first_day()), pattern.as_str()))
        });
        let shared =
            PrefixListings::list(self.stores, patterns.into_group_map().into_values(), &self.job.folder).await?;
        let checks = stream::iter(&window).map(async |paths| {
            let context = |error: Error| error.within(format!("comparing the files of {} with its run", paths.period));
            Ok::<_, Error>((paths, self.check_period(paths, &shared).await.map_err(context)?))
        });
        let mut checks = checks.buffered(LISTINGS_AT_ONCE);
        while let Some((PeriodPaths { source, period, .. }, (hash, changes))) = checks.try_next().await? {
            if changes.is_empty() {
                result.listings.entry(period.to_string()).or_default().insert(source.name.value.clone(), hash);
            }
            let describe = |(path, change)| UncheckedFile {
                source: source.name.value.clone(),
                period: period.clone(),
                path,
                change,
            };
            result.unchecked.extend(changes.into_iter().map(describe));
        }
        Ok(result)
    }

    /// The periods within the source's `lookback`, those after `previous`, and those that `previous` found unchecked.
    fn list_window(
        &self,
        source: &'a Source,
        previous: &StoredRun,
        first_period: &Period,
    ) -> Result<Vec<PeriodPaths<'a>>> {
        let (span, min_count) = match source.controls.lookback {
            Lookback::Span(span) => (span, 0),
            Lookback::Default | Lookback::Disabled => (DEFAULT_SPAN, DEFAULT_PERIOD_COUNT),
        };
        // An edit of the job may have shortened `lookback` on purpose.
        let is_same_job = previous.manifest.job.first() == super::inputs::job_copies(self.job).first();
        let unchecked = self.inputs.chain.ancestry.first_unchecked_period.as_deref().filter(|_| is_same_job);
        let after_previous = self.schedule.period(&previous.summary.period)?.next()?;
        let always_from =
            unchecked.and_then(|label| self.schedule.period(label).ok()).into_iter().fold(after_previous, Period::min);

        let expand_paths =
            |period: &Period| source.paths.iter().flat_map(|path| path.expand(Some(period))).unique().collect_vec();
        let (mut window, mut period, mut next_patterns) =
            (Vec::new(), self.period.previous()?, expand_paths(self.period));
        while period >= *first_period
            && window.len() < MAX_PERIODS
            && (window.len() < min_count || self.period.since(&period) <= span || period >= always_from)
        {
            let all = expand_paths(&period);
            let patterns = all.iter().filter(|pattern| !next_patterns.contains(pattern)).cloned().collect_vec();
            let (has_all_patterns, earlier) = (patterns.len() == all.len(), period.previous()?);
            window.push(PeriodPaths { source, period, patterns, has_all_patterns });
            (period, next_patterns) = (earlier, all);
        }
        window.retain(|paths| !paths.patterns.is_empty());
        Ok(window)
    }

    /// Returns the hash of the period's listing, and its unchecked files.
    async fn check_period(
        &self,
        paths: &PeriodPaths<'_>,
        shared: &PrefixListings,
    ) -> Result<(String, Vec<(String, FileChange)>)> {
        let label = paths.period.to_string();
        let known_hash = self.inputs.chain.ancestry.listings.get(&label).and_then(|all| all.get(&*paths.source.name));
        let superset: Option<Vec<_>> = paths.patterns.iter().map(|pattern| shared.get_candidates(pattern)).collect();
        let superset_hash =
            superset.filter(|_| !paths.source.manifest).map(|files| hash_listing(files.into_iter().flatten()));
        if let Some(hash) = superset_hash.clone().filter(|hash| Some(hash) == known_hash) {
            return Ok((hash, Vec::new()));
        }
        let files = self.list_files(paths).await?;
        let hash = superset_hash.unwrap_or_else(|| hash_listing(files.iter()));
        if Some(&hash) == known_hash {
            return Ok((hash, Vec::new()));
        }
        let changes = match self.history.newest(&label).await? {
            Some(run) => self.compare_files(paths, &files, &self.history.open(&label, &run).await?).await?,
            None => files.first().map(|file| (file.location.to_string(), FileChange::NeverRead)).into_iter().collect(),
        };
        Ok((hash, changes))
    }

    async fn list_files(&self, PeriodPaths { source, patterns, .. }: &PeriodPaths<'_>) -> Result<Vec<Object>> {
        let (stores, base) = (self.stores, &self.job.folder);
        let list_pattern = async |pattern: &String| {
            let listing = match source.manifest {
                true => store::list_manifest(stores, pattern, base).await?,
                false => store::list(stores, pattern, base).await?,
            };
            if !listing.delta && (source.format != Some(Format::Delta) || listing.files.is_empty()) {
                return Ok::<_, Error>(listing.files);
            }
            let table = store::delta_snapshot(stores, &Location::parse(pattern, base)?, DeltaAt::Newest).await?;
            Ok(table.files.into_iter().map(|file| file.object).collect())
        };
        stream::iter(patterns).map(list_pattern).buffered(LISTINGS_AT_ONCE).try_concat().await
    }

    /// The differences between the `files` that are in `paths` now and those that `run` read.
    async fn compare_files(
        &self,
        paths: &PeriodPaths<'_>,
        files: &[Object],
        run: &StoredRun,
    ) -> Result<Vec<(String, FileChange)>> {
        let Some(inputs) = run.manifest.inputs.get(&*paths.source.name) else { return Ok(Vec::new()) };
        let (old_base, base) = (&run.manifest.job_folder, Location::parse(".", &self.job.folder)?.to_string());
        let recorded: HashMap<&str, &InputFile> = inputs.files.iter().map(|file| (file.path.as_str(), file)).collect();
        let (mut changes, mut found) = (Vec::new(), HashSet::new());
        for file in files {
            let path = file.location.to_string();
            // The job's directory may have moved, with its inputs.
            let old_path = path.strip_prefix(&base).map(|rest| format!("{old_base}{rest}"));
            let Some(record) = recorded.get(path.as_str()).or_else(|| recorded.get(old_path.as_deref()?)) else {
                changes.push((path, FileChange::Added));
                continue;
            };
            found.insert(&record.path);
            let is_unprovable = record.checksum.is_none() && record.size == file.size;
            if !file.has_content_of(record).await? && !(is_unprovable && record.path != path) {
                changes.push((path, if is_unprovable { FileChange::Rewritten } else { FileChange::Changed }));
            }
        }
        // Format 1 does not mark the files of neighbouring periods.
        let knows_own_files =
            paths.has_all_patterns && (run.manifest.format > 1 || inputs.preparation.period_by.is_none());
        for record in
            inputs.files.iter().filter(|file| knows_own_files && !file.is_neighbour && !found.contains(&file.path))
        {
            // After an edit of `path`, the file is no longer listed though it is still there.
            let file = store::find(self.stores, &Location::parse(&record.path, Path::new("/"))?).await?;
            let is_intact = match file.filter(|_| !paths.source.manifest) {
                Some(file) => file.has_content_of(record).await?,
                None => false,
            };
            if !is_intact {
                changes.push((record.path.clone(), FileChange::Removed));
            }
        }
        Ok(changes)
    }
}

fn hash_listing<'a>(files: impl Iterator<Item = &'a Object>) -> String {
    short_hash(files.map(|file| format!("{} {} {:?}", file.location, file.size, file.etag)).join("\n"))
}
