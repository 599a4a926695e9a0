//! What the search for likely causes needs to know of a `match` check.

use indexmap::IndexSet;

use super::fields::is_named;
use super::plan::{MatchPlan, Role};
use crate::causes::{self, BaseRows, Differing, Kept, Subject};
use crate::error::Result;
use crate::job::Tolerance;
use crate::model::{Cause, CheckFiles, CheckSummary, Side, Sides};
use crate::normalise::Kind;

impl MatchPlan<'_> {
    /// An empty sample of a side's rows. A field that both sides have goes by its shared name.
    /// A grouped side has none, since its breaks are not rows.
    pub(super) fn base_rows(&self, side: Side) -> Option<BaseRows> {
        let fields = self.shapes[side].fields.iter().enumerate().filter_map(|(index, own)| {
            let shared = self.shared.iter().position(|field| field.fields[side] == index);
            let name = shared.map_or(&own.name, |shared| &self.shared[shared].name);
            let is_whole_key = shared.is_some_and(|shared| self.key == [shared]);
            (!is_whole_key && !self.setting.job.masks.hides(name)).then_some((name.as_str(), own.kind, own.value))
        });
        (!self.check.matching.group[side]).then(|| BaseRows::new(side, self.shapes[side].lineage, fields))
    }

    pub(super) fn causes(
        &self,
        summary: &CheckSummary,
        kept: &Kept,
        base: Sides<Option<&BaseRows>>,
        (files, paths): (&CheckFiles, &Sides<IndexSet<String>>),
    ) -> Result<Vec<Cause>> {
        let (job, matching) = (self.setting.job, self.check.matching);
        let differing = summary.differing_fields.keys().filter(|name| !files.hides(name)).filter_map(|name| {
            let field = self.shared.iter().find(|field| field.name == *name)?;
            let tolerance = matching.tolerance.iter().find(|(own, _)| is_named(name, [own].into_iter(), &[name]));
            let skew_seconds = match tolerance.map(|(_, tolerance)| &**tolerance) {
                Some(Tolerance::Time(skew)) => skew.as_secs_f64(),
                _ => 0.0,
            };
            // A later pass may compare a field of the first key, which has no column for its difference.
            (field.role == Role::Compared).then_some(Differing { name, kind: field.kind, skew_seconds })
        });
        let name = |field: usize| self.shared[field].name.as_str();
        let is_text = |field: &usize| self.shared[*field].kind == Kind::Text;
        let subject = Subject {
            job,
            sources: matching.sources.as_ref().map(|source| &job.sources[&**source]),
            files,
            paths,
            // Of a masked key the diff holds nothing that tells rows apart.
            text_keys: self.key.iter().copied().filter(|it| is_text(it) && !self.has_masked_key()).map(name).collect(),
            differing: differing.collect(),
            weighed: self.weighed().into_iter().filter(|_| !self.has_masked_gross()).map(name).collect(),
            base,
            budget: self.setting.budget,
        };
        causes::find(&subject, kept)
    }
}
