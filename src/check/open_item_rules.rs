//! Derives the rules for a check's open items from the job and its sources.

use datafusion::arrow::datatypes::SchemaRef;
use itertools::Itertools;

use super::Setting;
use crate::breaks::{ItemOutput, OpenItemRules, Register, Writer};
use crate::error::Result;
use crate::job::{Assertion, Check};
use crate::model::{CheckFiles, Sides};
use crate::source::is_snapshot;

impl<'a> Setting<'a> {
    pub(super) fn is_snapshot(&self, source: &str) -> bool {
        is_snapshot(self.job, self.datasets, source)
    }

    /// Whether an open item of `check` that this period does not find again has cleared.
    fn clears_when_absent(&self, check: &Check) -> bool {
        // Against a newer baseline, `append_only` no longer finds a row that is still lost.
        let has_same_baseline = match &check.assertion {
            Assertion::Match(matching) if matching.append_only => self.has_previous_files(&matching.sources.left),
            _ => true,
        };
        self.reads_only_snapshots(check) && has_same_baseline
    }

    fn reads_only_snapshots(&self, check: &Check) -> bool {
        check.assertion.uses().iter().all(|(source, _)| self.is_snapshot(source))
    }

    /// Whether the stored sources behind `source` have the paths, sizes and ETags that the previous run read.
    fn has_previous_files(&self, source: &str) -> bool {
        let stored = self.job.sources_behind([source].into_iter());
        stored.iter().filter(|source| source.derivation.is_none()).all(|source| {
            let recorded = self.previous.and_then(|run| run.manifest.inputs.get(&*source.name));
            let recorded = recorded.into_iter().flat_map(|inputs| &inputs.files);
            let objects = self.datasets[&*source.name].files.iter().map(|file| &file.listed.object);
            let current = objects.map(|object| (object.location.to_string(), object.size, &object.etag));
            current.eq(recorded.map(|file| (file.path.clone(), file.size, &file.etag)))
        })
    }

    fn get_open_item_rules<'b>(&self, check: &'b Check) -> Option<OpenItemRules<'b>>
    where
        'a: 'b,
    {
        let is_snapshot = match &check.assertion {
            Assertion::Match(matching) => matching.sources.as_ref().map(|source| self.is_snapshot(source)),
            Assertion::References(references) => Sides::new(self.is_snapshot(&references.child.source), false),
            _ => Sides::new(self.reads_only_snapshots(check), false),
        };
        Some(OpenItemRules {
            schedule: self.job.schedule.as_ref()?,
            period: self.period?,
            buckets: &check.ageing,
            overdue_age: check.get_overdue_age(),
            can_restated_be_overdue: check.allow.is_none() || check.overdue_after.is_some(),
            carries_forward: check.get_carry_forward().is_some(),
            is_snapshot,
            clears_when_absent: self.clears_when_absent(check),
            opens_timing: check.has_grace() && !is_snapshot.left,
        })
    }

    /// The description of the check's Parquet files. If `has_input_files` is false, the fields' types are unknown and
    /// the check has no rows, so the previous run's description stays in force for its open items.
    pub(super) fn describe_output(&self, check: &Check, files: &CheckFiles, has_input_files: bool) -> OutputFiles {
        let has_same_masks = |previous: &&CheckFiles| {
            let mut fields = previous.columns.iter().map(|column| &column.field).unique();
            fields.all(|field| previous.hides(field) == self.job.masks.hides(field))
        };
        let run = self.previous.filter(|_| !has_input_files);
        let inherited = run.and_then(|run| run.manifest.checks.get(&*check.name)).filter(has_same_masks);
        let CheckFiles { carries_forward, lost_fields, .. } = files.clone();
        let is_snapshot = self.period.is_some() && self.reads_only_snapshots(check);
        let files = CheckFiles { is_snapshot, carries_forward, lost_fields, ..inherited.unwrap_or(files).clone() };
        OutputFiles { files, is_inherited: inherited.is_some() }
    }

    /// `get_diff_schema` is called only if there are previous items to convert.
    pub(super) fn create_register<'b>(
        &self,
        check: &'b Check,
        output: &'b OutputFiles,
        writer: &'b Writer,
        get_diff_schema: impl FnOnce() -> Result<SchemaRef>,
    ) -> Result<Register<'b>>
    where
        'a: 'b,
    {
        let (review, currencies) = (self.review(check, &output.files), &*self.job.currencies);
        let get_diff_schema = || (!output.is_inherited).then(get_diff_schema).transpose();
        let item_output = ItemOutput { review, currencies, writer, budget: self.budget };
        Register::new(item_output, self.get_open_item_rules(check), self.previous, get_diff_schema)
    }
}

pub(super) struct OutputFiles {
    pub files: CheckFiles,
    /// `files` is the previous run's.
    is_inherited: bool,
}
