//! Everything that one run reads, listed and pinned, and the record of it.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use indexmap::IndexMap;
use itertools::Itertools;

use super::Options;
use super::chain::Chain;
use super::history::History;
use super::review_events::EventScope;
use crate::check::{CheckPlan, Depth, Reading, Setting, derive};
use crate::control::{Controls, SideFiles};
use crate::error::{Mistakes, Result};
use crate::events::Acts;
use crate::job::{Check, Job, Source};
use crate::model::{ControlSummary, Found, IgnoredFile, InputFile, JobCopy, Manifest, SourceInputs, find_name, sha256};
use crate::normalise::{Surveys, named_columns};
use crate::notify::refuse_idle_rules;
use crate::source::{self, Dataset};
use crate::store::Object;
use crate::workers::wait;

const FILES_HASHED_AT_ONCE: usize = 16;
/// A file up to this size is hashed whole, whichever of its columns the run has read.
const MAX_ALWAYS_HASHED_BYTES: u64 = 1 << 20;

pub type Datasets = IndexMap<String, Arc<Dataset>>;

/// The stored sources and the derived ones.
pub struct Sources {
    pub datasets: Datasets,
    /// Of the sources that were read to derive others.
    pub readings: Vec<Reading>,
    /// For each check, what its plan has learnt of their cells.
    pub surveys: Vec<Surveys>,
}

pub struct Inputs {
    /// The sources that have files.
    pub datasets: Datasets,
    pub chain: Chain,
    pub acts: Acts,
    pub event_scope: EventScope,
    /// In a replay, the recorded results of the controls that depend on the history.
    pub recorded_controls: Option<Vec<ControlSummary>>,
    side_files: SideFiles,
    /// Of all its sources, the derived ones too.
    names: Vec<String>,
}

pub struct Plans<'a> {
    pub checks: Vec<CheckPlan<'a>>,
    pub controls: Controls<'a>,
}

/// The columns by which the header of a source's text files is known.
fn wanted_columns(job: &Job, source: &Source) -> Vec<String> {
    let fields = job.fields_named(&source.name).into_iter().chain(&source.period_by);
    let is_column = |name: &&crate::job::At<String>| {
        source.other_columns && find_name(name, source.fields.iter().map(|field| field.name.as_str())) == Found::None
    };
    named_columns(source).into_iter().chain(fields.filter(is_column).map(|name| name.value.clone())).unique().collect()
}

impl Inputs {
    /// Lists and opens the sources that the checks use, and reports all that is wrong with them at once.
    pub fn open(job: &Job, options: &Options, depth: Depth) -> Result<Self> {
        let (schedule, period) = (job.schedule.as_ref(), options.period.as_ref());
        let history = History::new(&options.stores, &options.out, job);
        let mut event_scope = EventScope::default();
        let past = async {
            let acts = |events| Acts::new(events, schedule, period, options.now);
            let log = history.log();
            match schedule.zip(period) {
                _ if depth == Depth::SchemasOnly => Ok((Chain::default(), acts(Vec::new()))),
                None => Ok((Chain::default(), acts(log.read().await?))),
                Some((schedule, period)) => {
                    let (mut chain, events);
                    chain = history.load_chain(schedule, period).await?;
                    (events, event_scope) = history.read_review_events(&mut chain, schedule, period).await?;
                    Ok((chain, acts(events)))
                }
            }
        };
        let inputs = Self::open_with(job, options, None, past)?;
        Ok(Self { event_scope, ..inputs })
    }

    /// `past` gives what the history adds to the sources. A replay reads only the `recorded` files.
    pub fn open_with(
        job: &Job,
        options: &Options,
        recorded: Option<&Manifest>,
        past: impl Future<Output = Result<(Chain, Acts)>>,
    ) -> Result<Self> {
        Self::open_sources(job, job.needed_sources(), options, recorded, past)
    }

    /// For a command that looks only at `sources`, and not at the history.
    pub fn without_past(job: &Job, sources: Vec<&Source>, options: &Options) -> Result<Self> {
        let past = async { Ok((Chain::default(), Acts::new(Vec::new(), None, None, options.now))) };
        Self::open_sources(job, sources, options, None, past)
    }

    /// Each of `sources` comes after those that it is derived from.
    fn open_sources(
        job: &Job,
        sources: Vec<&Source>,
        options: &Options,
        recorded: Option<&Manifest>,
        past: impl Future<Output = Result<(Chain, Acts)>>,
    ) -> Result<Self> {
        let names = sources.iter().map(|source| source.name.value.clone()).collect();
        let setting = source::Setting { job, period: options.period.as_ref(), stores: &options.stores, recorded };
        let stored = || sources.iter().copied().filter(|source| source.derivation.is_none());
        let open = async |source: &Source| Dataset::open(source, &wanted_columns(job, source), &setting).await;
        let (opened, past) = wait(futures::future::join(futures::future::join_all(stored().map(open)), past));
        let mut mistakes = Mistakes::default();
        let datasets = opened
            .into_iter()
            .filter_map(|dataset| mistakes.keep(dataset))
            .map(|dataset| (dataset.name.clone(), Arc::new(dataset)))
            .collect();
        mistakes.finish()?;
        let side_files = wait(SideFiles::list(stored(), &setting))?;
        let (mut chain, acts) = past?;
        if let Some(previous) = &mut chain.previous {
            chain.notes.extend(super::former_checks::take_over(job, previous, &acts)?);
        }
        Ok(Self {
            datasets,
            chain,
            acts,
            event_scope: EventScope::default(),
            recorded_controls: None,
            side_files,
            names,
        })
    }

    /// The same pinned files, for a second attempt that learns from all their rows.
    pub fn reopened(self, job: &Job) -> Result<Self> {
        let reopen = |(name, dataset): (String, Arc<Dataset>)| {
            let source = &job.sources[&name];
            Ok((name, Arc::new(wait(dataset.thoroughly(source, &wanted_columns(job, source)))?)))
        };
        Ok(Self { datasets: self.datasets.into_iter().map(reopen).collect::<Result<_>>()?, ..self })
    }

    pub fn setting<'a>(
        &'a self,
        job: &'a Job,
        options: &'a Options,
        datasets: &'a Datasets,
        depth: Depth,
    ) -> Setting<'a> {
        let (period, previous) = (options.period.as_ref(), self.chain.previous.as_ref());
        Setting { job, period, datasets, previous, acts: &self.acts, budget: options.budget, depth, surveys: None }
    }

    /// Computes the derived sources, each after those that it reads.
    pub fn derive(&self, job: &Job, options: &Options, depth: Depth) -> Result<Sources> {
        let surveys = job.checks.keys().map(|_| Surveys::default()).collect();
        let mut sources = Sources { datasets: self.datasets.clone(), readings: Vec::new(), surveys };
        for (name, derivation) in
            self.names.iter().filter_map(|name| Some((name, job.sources[name].derivation.as_ref()?)))
        {
            let derived = derive(self.setting(job, options, &sources.datasets, depth), name, derivation)?;
            sources.readings.extend(derived.readings);
            sources.datasets.insert(name.clone(), derived.dataset);
        }
        Ok(sources)
    }

    /// Plans every check and control before any runs, so that all mistakes show at once.
    pub fn plan<'a>(
        &'a self,
        job: &'a Job,
        options: &'a Options,
        sources: &'a Sources,
        depth: Depth,
    ) -> Result<Plans<'a>> {
        let setting = self.setting(job, options, &sources.datasets, depth);
        let mut mistakes = Mistakes::default();
        let plan =
            |(check, surveys)| mistakes.keep(CheckPlan::new(Setting { surveys: Some(surveys), ..setting }, check));
        let checks = job.checks.values().zip(&sources.surveys).filter_map(plan).collect_vec();
        if mistakes.is_empty() {
            mistakes.keep(refuse_idle_rules(job, &checks.iter().map(CheckPlan::measures).collect_vec()));
        }
        let controls = self.controls(job, options, depth).inspect_err(|error| mistakes.add(error.clone()));
        mistakes.finish()?;
        Ok(Plans { checks, controls: controls? })
    }

    pub fn controls<'a>(&'a self, job: &'a Job, options: &'a Options, depth: Depth) -> Result<Controls<'a>> {
        Controls::plan(self.setting(job, options, &self.datasets, depth), &self.side_files)
    }

    /// The stored bytes that a check reads.
    pub fn bytes_of(&self, check: &Check) -> u64 {
        let sources = check.assertion.uses();
        sources.iter().filter_map(|(source, _)| self.datasets.get(*source)).map(|it| it.stored_bytes()).sum()
    }

    pub fn side_files(&self) -> Vec<InputFile> {
        self.side_files.all().map(|file| input_file(file, 0)).collect()
    }

    /// Adds each input's checksum to `manifest`. If `was_read_here` is false, other processes have read the rows, so
    /// this one reads each file whole.
    pub async fn record_checksums(&self, manifest: &mut Manifest, was_read_here: bool) -> Result<()> {
        let of_sources = manifest.inputs.iter_mut().flat_map(|(name, inputs)| {
            inputs.files.iter_mut().zip(self.datasets[name].files.iter().map(|file| &file.listed.object))
        });
        let files = stream::iter(of_sources.chain(manifest.side_files.iter_mut().zip(self.side_files.all())));
        let record_checksum = async |(record, object): (&mut InputFile, &Object)| {
            record.checksum = Some(match was_read_here && object.size > MAX_ALWAYS_HASHED_BYTES {
                true => object.compute_checksum_of_reads().await?,
                false => object.compute_checksum(Vec::new()).await?,
            });
            Ok(())
        };
        files.map(Ok).try_for_each_concurrent(FILES_HASHED_AT_ONCE, record_checksum).await
    }

    /// Equal for two runs of one period only if they must give the same result.
    pub fn fingerprint(&self, job: &Job) -> String {
        let files = |dataset: &Arc<Dataset>| {
            let files = dataset.files.iter().map(|file| &file.listed.object);
            (
                files.map(|object| (object.location.to_string(), object.size, object.etag.clone())).collect::<Vec<_>>(),
                dataset.delta_version(),
            )
        };
        let all = serde_json::json!([
            env!("CARGO_PKG_VERSION"),
            job_copies(job),
            job.vars,
            job.masks.secret.is_lasting.then(|| job.masks.secret.id()),
            self.datasets.values().map(files).collect::<Vec<_>>(),
            self.side_files.all().map(|file| (file.location.to_string(), file.size, &file.etag)).collect_vec(),
            self.chain.previous.as_ref().map(|run| run.name()),
            self.acts.files,
        ]);
        sha256(all.to_string())
    }
}

fn input_file(object: &Object, rows: u64) -> InputFile {
    let (path, size, etag) = (object.location.to_string(), object.size, object.etag.clone());
    InputFile { path, size, etag, checksum: None, rows, is_neighbour: false, in_period: None }
}

pub fn record(job: &Job, dataset: &Dataset, reading: Option<&Reading>) -> SourceInputs {
    let file = |(index, file): (usize, &source::File)| InputFile {
        is_neighbour: !file.listed.own,
        in_period: reading.and_then(|it| it.by_period.own.get(&index)).copied().filter(|_| !file.listed.behind),
        ..input_file(&file.listed.object, reading.and_then(|it| it.rows_of_files.get(index)).copied().unwrap_or(0))
    };
    let ignored = dataset
        .ignored
        .iter()
        .map(|file| IgnoredFile { path: file.location.to_string(), reason: file.reason.to_owned() });
    SourceInputs {
        files: dataset.files.iter().enumerate().map(file).collect(),
        ignored: ignored.collect(),
        delta_version: dataset.delta_version(),
        preparation: super::preparation::of(job, &job.sources[&dataset.name]),
    }
}

/// Each of [`Job::files`]. A copy lies where the job's own path leads from the job's copy, unless that is outside it.
pub fn job_copies(job: &Job) -> Vec<JobCopy> {
    let copy = |(index, file): (usize, &crate::job::JobFile)| {
        let names: Vec<&str> = file.path.split(['/', '\\']).filter(|name| *name != ".").collect();
        let copy = match names.iter().any(|name| ["", ".."].contains(name) || name.contains(':')) {
            true => format!("job/elsewhere/{index}-{}", names.last().unwrap_or(&"")),
            false => format!("job/{}", names.join("/")),
        };
        let withheld = file.mapping.as_ref().is_some_and(|mapping| job.withholds(mapping));
        JobCopy {
            path: file.path.clone(),
            mapping: file.mapping.clone(),
            copy,
            withheld,
            sha256: if withheld { job.masks.secret.digest(&file.bytes) } else { sha256(&file.bytes) },
        }
    };
    job.files.iter().enumerate().map(copy).collect()
}
