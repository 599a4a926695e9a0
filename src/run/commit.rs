//! Turns a run's findings into its summary, manifest and reports, proves the cumulative invariant, and commits.

use indexmap::IndexMap;
use itertools::Itertools;

use super::invariant::InvariantProof;
use super::{Findings, History, Run, inputs, notes, preparation, prune};
use crate::breaks::StoredRun;
use crate::check::Checked;
use crate::control::find_days_without_files;
use crate::error::Result;
use crate::health::{self, Circumstances};
use crate::job::Job;
use crate::model::{
    ANCESTRY_FILE, ControlSummary, FORMAT, Health, MANIFEST, Manifest, PeriodFigures, SourceSummary, Status, Summary,
    json_file, sha256,
};
use crate::notify::severity;
use crate::report::{Dossier, html, xlsx};
use crate::source::is_snapshot;
use crate::store::Location;
use crate::workers::{in_turns, wait};

type Render = fn(&Dossier) -> Result<Vec<u8>>;

/// The reports that every run holds.
const REPORTS: [(&str, Render); 2] = [(html::FILE, html::render), (xlsx::FILE, xlsx::render)];

/// The figures that `previous` hands on, without the amounts that have been masked since.
fn trend_after(previous: &StoredRun, job: &Job) -> Vec<PeriodFigures> {
    let is_masked = |check: &String| {
        let files = previous.manifest.checks.get(check);
        files.is_some_and(|files| files.amounts.iter().any(|field| job.masks.hides(field)))
    };
    let mut trend = previous.summary.next_trend();
    let checks = trend.iter_mut().flat_map(|period| &mut period.checks);
    checks.filter(|(check, _)| is_masked(check)).for_each(|(_, figures)| figures.gross.clear());
    trend
}

impl Run<'_> {
    pub(super) fn commit(&self, findings: Findings) -> Result<Summary> {
        let Self { job, options, inputs, folder, .. } = *self;
        let (checks, readings) = (&findings.checks, || findings.readings());
        let mut notes = notes::of(job, options, inputs, &readings().collect_vec())?;
        let controls = self.complete_controls(&findings, &mut notes)?;
        let statuses = controls.iter().map(|it| it.status).chain(checks.values().map(|check| check.summary.status));
        let status = Status::of(statuses.into_iter().all(|status| status == Status::Pass));
        let (mut sources, mut recorded) = (IndexMap::new(), IndexMap::new());
        let derived = job.needed_sources().into_iter().map(|source| &source.name.value);
        for name in inputs.datasets.keys().chain(derived).unique() {
            // Every check reads a source alike, but that `version` supersedes more rows.
            let readings = readings().filter(|reading| reading.source == *name);
            let Some(reading) = readings.max_by_key(|reading| reading.rows.rows_superseded) else { continue };
            let stored = inputs.datasets.get(name);
            let (files, files_ignored) = stored.map_or((0, 0), |dataset| (dataset.files.len(), dataset.ignored.len()));
            sources.insert(name.clone(), SourceSummary { rows: reading.rows, files, files_ignored });
            recorded.extend(stored.map(|dataset| (name.clone(), inputs::record(job, dataset, Some(reading)))));
        }

        let previous = inputs.chain.previous.as_ref().map(|run| run.name());
        let versions = [("tieout", env!("CARGO_PKG_VERSION")), ("datafusion", datafusion::DATAFUSION_VERSION)];
        let mut manifest = Manifest {
            format: FORMAT,
            versions: versions.into_iter().map(|(name, version)| (name.to_owned(), version.to_owned())).collect(),
            fingerprint: inputs.fingerprint(job),
            job: inputs::job_copies(job),
            job_folder: Location::parse(".", &job.folder)?.to_string(),
            mask_key_id: job.masks.secret.is_lasting.then(|| job.masks.secret.id()),
            previous: previous.clone(),
            timezone: job.schedule.as_ref().map(|schedule| preparation::zone_name(&schedule.zone)),
            currencies: job.currencies.declared().collect(),
            inputs: recorded,
            side_files: inputs.side_files(),
            events: inputs.acts.files.clone(),
            checks: checks.iter().map(|(name, check)| (name.clone(), check.files.clone())).collect(),
            outputs: folder.written(),
        };
        wait(inputs.record_checksums(&mut manifest, options.cluster.is_none()))?;
        let summary = Summary {
            format: FORMAT,
            job: job.name.clone(),
            period: options.label(),
            run: self.id.clone(),
            path: folder.location().to_string(),
            status,
            severity: None,
            description: job.description.clone(),
            owner: job.owner.clone(),
            review_by: job.review_by,
            vars: job.vars.clone(),
            started_at: options.now,
            duration_ms: 0,
            previous,
            notes,
            controls,
            sources,
            health: Health::default(),
            checks: checks.iter().map(|(name, check)| (name.clone(), check.summary.clone())).collect(),
            trend: inputs.chain.previous.as_ref().map(|run| trend_after(run, job)).unwrap_or_default(),
            manifest_sha256: String::new(),
            content_sha256: String::new(),
        };
        let mut draft = StoredRun::draft(&options.stores, folder.location().clone(), summary, manifest);
        self.prove_invariants(&mut draft, checks)?;
        draft.summary.health = self.health(&draft)?;
        draft.summary.severity = severity(job, &draft, options.period.as_ref(), options.budget.threads)?;
        let summary = self.seal(draft)?;
        // A later period may have begun since the history was checked. If this marker is lost, the next runs still
        // check the link, because it is among the most recent.
        if let Some((schedule, period)) = job.schedule.as_ref().zip(options.period.as_ref()) {
            let history = History::new(&options.stores, &options.out, job);
            _ = wait(async { history.mark_rerun(&history.periods(schedule).await?, period, &self.id).await });
        }
        Ok(summary)
    }

    /// The controls of `findings`, and those that span sources or periods, the failed ones first. Writes the ancestry.
    fn complete_controls(&self, findings: &Findings, notes: &mut Vec<String>) -> Result<Vec<ControlSummary>> {
        let Self { job, options, inputs, .. } = *self;
        let mut controls = findings.controls.clone();
        if let Some((schedule, period)) = job.schedule.as_ref().zip(options.period.as_ref()) {
            controls.extend(find_days_without_files(job, &inputs.datasets, period, options.now)?);
            match &inputs.recorded_controls {
                Some(recorded) => controls.extend(recorded.iter().cloned()),
                None => {
                    let report = wait(self.check_history(findings, schedule, period))?;
                    wait(self.folder.put(ANCESTRY_FILE, json_file(&report.ancestry)?))?;
                    controls.extend(report.controls);
                    notes.extend(report.notes);
                }
            }
        }
        controls.sort_by_key(|control| control.status == Status::Pass);
        Ok(controls)
    }

    /// Adds the cumulative figures of each check that reads no snapshot to `draft`.
    fn prove_invariants(&self, draft: &mut StoredRun, checks: &IndexMap<String, Checked>) -> Result<()> {
        let Self { job, options, inputs, .. } = *self;
        for (name, Checked { unitemized, .. }) in checks {
            let check = &job.checks[name];
            if !check.assertion.uses().iter().any(|(source, _)| is_snapshot(job, &inputs.datasets, source)) {
                let (previous, threads) = (inputs.chain.previous.as_ref(), options.budget.threads);
                let cumulative = InvariantProof { job, check, run: draft, previous, unitemized, threads }.prove()?;
                draft.summary.checks[name].cumulative = cumulative;
            }
        }
        Ok(())
    }

    fn health(&self, draft: &StoredRun) -> Result<Health> {
        let Self { job, options, inputs, .. } = *self;
        let circumstances = Circumstances {
            job,
            period: options.period.as_ref(),
            log: &History::new(&options.stores, &options.out, job).log(),
            run_time: self.started.elapsed(),
            is_rerun: inputs.chain.is_rerun,
            periods_never_ran: inputs.chain.periods_never_ran,
            threads: options.budget.threads,
        };
        health::of(draft, circumstances)
    }

    /// Writes the reports, then the manifest with their hashes, then the summary with the manifest's.
    fn seal(&self, draft: StoredRun) -> Result<Summary> {
        let folder = self.folder;
        let threads = self.options.budget.threads;
        let dossier = Dossier::of(&draft, threads)?;
        let write = |_: &mut (), (file, render): (&str, Render)| wait(folder.put(file, render(&dossier)?.into()));
        in_turns(REPORTS.to_vec(), threads, || (), write)?;
        let Dossier { mut summary, mut manifest, .. } = dossier;
        manifest.outputs = folder.written();
        let manifest = json_file(&manifest)?;
        wait(folder.put(MANIFEST, manifest.clone()))?;
        wait(prune::refuse_if_removed(&self.options.stores, folder.location()))?;
        summary.manifest_sha256 = sha256(&manifest);
        summary.duration_ms = self.started.elapsed().as_millis() as u64;
        summary.content_sha256 = sha256(json_file(&summary)?);
        wait(folder.commit(json_file(&summary)?))?;
        Ok(summary)
    }
}
