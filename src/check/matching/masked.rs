//! What `mask` means for a `match` check.
//!
//! Values are compared as they are, and hidden when [`Diff`](super::diff::Diff) lays them out. Only `carry_forward`
//! reads them back from a run, so there they give way to their seals as soon as they are read.

use datafusion::arrow::datatypes::DataType;

use super::MatchCheck;
use super::fields::{Compiled, is_left_out, is_named};
use super::plan::{MatchPlan, Role};
use crate::breaks::Folder;
use crate::check::shape::FieldTypes;
use crate::check::{Depth, Setting};
use crate::error::{Error, Result};
use crate::job::MASK_KEY;
use crate::model::{Side, Sides};
use crate::normalise::{Kind, sql};

fn needs_secret(check: MatchCheck, why: &str) -> Error {
    Error::job(format!("`{}` {why}, which needs the same secret in every run", *check.name))
        .at(&check.name.place)
        .help(format!("set {MASK_KEY} to a long random text, and keep it"))
}

/// Makes text of the fields that travel as seals, and tells which those are.
pub fn seal_types(compiled: &mut Compiled, setting: &Setting, check: MatchCheck) -> Result<Sides<Vec<usize>>> {
    let (matching, masks) = (check.matching, &setting.job.masks);
    let Some(span) = &matching.carry_forward else { return Ok(Sides::default()) };
    let names = compiled.types.as_ref().map(|fields| fields.iter().map(|it| it.name.as_str()).collect::<Vec<_>>());
    let sealed = Sides::try_from_fn(|side| {
        let (source, all) = (&setting.job.sources[&*matching.sources[side]], &names[side]);
        let latest = source.latest.as_ref();
        let in_sql = latest.iter().flat_map(|latest| &latest.deleted).flat_map(|sql| sql::names_in(sql));
        let in_sql: Vec<_> = in_sql.map(|name| span.with(name)).collect();
        let windows = matching.then.iter().flat_map(|pass| &pass.within).chain(&matching.tolerance);
        let measured = windows.map(|(name, _)| name).chain(matching.sum.iter().flatten()).chain(&matching.version);
        let measured = measured.chain(latest.into_iter().flat_map(|latest| &latest.by)).chain(&in_sql);
        let is_used = |(index, field): &(usize, &FieldTypes)| {
            !is_left_out(matching, &names, side, *index) || is_named(&field.name, matching.required_names(), all)
        };
        let seal = |(index, field): (usize, &FieldTypes)| {
            let is_code = matches!(field.kind, Kind::Text | Kind::Integer | Kind::Date | Kind::Boolean | Kind::Unknown);
            if is_code && !is_named(&field.name, measured.clone().chain(&source.period_by), all) {
                return Ok(index);
            }
            Err(Error::job(format!("`carry_forward` needs the values of `{}`, which is masked", field.name))
                .at(&span.place)
                .help("a masked field can be carried only as text, an integer, a date or a boolean that must be equal: list it in `ignore`, or remove its `mask` or `carry_forward`"))
        };
        let masked = compiled.types[side].iter().enumerate().filter(|(_, field)| masks.hides(&field.name));
        masked.filter(is_used).map(seal).collect::<Result<Vec<_>>>()
    })?;
    for side in Side::BOTH {
        for index in &sealed[side] {
            let field = &mut compiled.types[side][*index];
            (field.kind, field.value) = (Kind::Text, DataType::Utf8View);
        }
    }
    Ok(sealed)
}

impl MatchPlan<'_> {
    pub(super) fn is_masked(&self, shared: usize) -> bool {
        self.setting.job.masks.hides(&self.shared[shared].name)
    }

    /// Whether the ids of breaks come from masked values.
    pub(super) fn has_masked_key(&self) -> bool {
        self.key.iter().any(|field| self.is_masked(*field))
    }

    /// The secret's id, if a later run needs the same secret to read this one's open items.
    pub(super) fn sealed_with(&self) -> Option<String> {
        self.sealed.iter().any(|fields| !fields.is_empty()).then(|| self.setting.job.masks.secret.id())
    }

    /// Refuses to go on from the previous run where its rows would not be known again.
    pub(super) fn require_same_masks(&self) -> Result<()> {
        let (matching, masks) = (self.check.matching, &self.setting.job.masks);
        if !masks.secret.is_lasting && self.setting.depth != Depth::SchemasOnly {
            if self.sealed_with().is_some() {
                return Err(needs_secret(self.check, "carries masked fields forward"));
            }
            if self.has_masked_key() && matching.cutoff.is_some() && !matching.then.is_empty() {
                return Err(needs_secret(self.check, "has `cutoff` and `then` with a masked key"));
            }
        }
        let Some((run, files)) = super::carried::source(&self.setting, self.check) else { return Ok(()) };
        let mut used = self.shared.iter().filter(|field| field.role != Role::Context || field.kind != Kind::Unknown);
        let is_same = files.sealed_with == self.sealed_with()
            && used.all(|field| files.hides(&field.name) == masks.hides(&field.name));
        if is_same || run.schema(&self.check.name, Folder::Open)?.is_none() {
            return Ok(());
        }
        let period = &run.summary.period;
        Err(Error::job(format!("the items left open in {period} have other masked fields, or another {MASK_KEY}"))
            .at(&self.check.name.place)
            .help("restore them, or run the earlier periods again: tieout backfill JOB --from FIRST --to LAST"))
    }
}
