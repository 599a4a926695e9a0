//! Builds the join of each pass.

use std::sync::Arc;

use itertools::Itertools;

use super::agree::Comparison;
use super::cross_period::CrossPeriodPass;
use super::first::FirstPass;
use super::group::Folder;
use super::later::{Fallback, Pass};
use super::netting::Netting;
use super::plan::{FallbackPlan, MatchPlan};
use crate::error::{Error, Result};
use crate::join::{Join, JoinExec, Layout, Resources, Roles, Rule, Settling};
use crate::model::{Period, Side, Sides};
use crate::stage::Plan;

/// What a pass joins.
pub struct Inputs {
    pub plans: Sides<Plan>,
    /// A guess at each side's size.
    pub bytes: Sides<usize>,
    pub memory: usize,
}

impl MatchPlan<'_> {
    fn layouts(&self, roles: &Roles) -> Result<Sides<Layout>> {
        Layout::both(self.shapes.as_ref().map(|shape| shape.schema.clone()), roles)
    }

    fn join(&self, inputs: Inputs, layouts: Sides<Layout>, rule: impl Rule + 'static, settling: Settling) -> JoinExec {
        let Inputs { plans, bytes, memory } = inputs;
        // A held row also has the raw values of its fields, which take no bytes in the files.
        let weight = Sides::from_fn(|side| bytes[side].saturating_mul(self.shapes[side].schema.fields().len()));
        let held = if weight.left <= weight.right { Side::Left } else { Side::Right };
        let resources =
            Resources { memory, threads: self.setting.budget.threads, held, expected_bytes: bytes.left + bytes.right };
        JoinExec::new(Join { inputs: plans, layouts, rule: Arc::new(rule), settling, resources })
    }

    /// The key of the first pass, and of the pass across periods.
    fn own_key(&self) -> Vec<Sides<usize>> {
        let loose = self.shapes.as_ref().map(|shape| shape.loose);
        self.key_columns().into_iter().map(|(columns, _)| columns).chain([loose]).collect()
    }

    /// Layouts whose keys are those of the pass across periods.
    pub(super) fn key_layouts(&self) -> Result<Sides<Layout>> {
        self.layouts(&Roles { key: self.own_key(), ..Roles::default() })
    }

    /// Sorts by `first`, and then by all else, so that nothing depends on the order in which rows were read.
    fn order(&self, side: Side, first: impl Iterator<Item = Sides<usize>>) -> Vec<usize> {
        let shape = &self.shapes[side];
        let others = shape
            .fields
            .iter()
            .sorted_by_cached_key(|field| field.name.to_lowercase())
            .flat_map(|field| field.identity());
        first.map(|columns| columns[side]).chain(others).chain([shape.problem, shape.lineage]).unique().collect()
    }

    pub(super) fn first_pass(&self, inputs: Inputs) -> Result<JoinExec> {
        let (fields, group) = (&self.comparison.fields, self.check.matching.group);
        let mut key = self.own_key();
        key.extend(self.shapes.as_ref().map(|shape| shape.late.map(|late| late.elsewhere)).both());
        let compared = || fields.iter().flat_map(|field| field.currency.into_iter().chain([field.value]));
        // The members of a group must have one value, however close their times are.
        let near = fields.iter().filter_map(|field| Some((field.value, field.near()?)));
        let near: Vec<_> = near.filter(|_| !group.left && !group.right).collect();
        let summed = self.shared.iter().positions(|field| field.is_summed);
        let summed: Vec<_> = summed.map(|field| self.columns(field).map(|columns| columns.value)).collect();
        let others: Vec<_> = key.iter().chain(&summed).chain(near.iter().map(|(columns, _)| columns)).collect();
        let exact = compared().filter(|columns| !others.contains(&columns)).collect();
        let order = Sides::from_fn(|side| if group[side] { Vec::new() } else { self.order(side, compared()) });
        let apart = self.shapes.as_ref().map(|shape| Some(shape.problem));
        let roles = Roles { key, exact, near, folded: group, summed, apart, order };
        let layouts = self.layouts(&roles)?;
        let folder = |side: Side| {
            let key: Vec<usize> = roles.key.iter().map(|columns| columns[side]).collect();
            let summed: Vec<usize> =
                self.shared.iter().filter(|field| field.is_summed).map(|field| field.fields[side]).collect();
            let compared = fields.iter().flat_map(|field| {
                field.currency.into_iter().chain([field.value]).map(|columns| (columns[side], field.index))
            });
            Folder::new(self.shapes[side].clone(), layouts[side].clone(), &key, &summed, compared.collect())
        };
        let folders = Sides::from_fn(|side| group[side].then(|| folder(side)));
        let rule = FirstPass {
            comparison: self.comparison.clone(),
            layouts: layouts.clone(),
            folders,
            append_only: self.check.matching.append_only,
            lists_matches: self.lists_matches,
        };
        Ok(self.join(inputs, layouts, rule, if self.lists_matches { Settling::None } else { Settling::Pairs }))
    }

    fn later_pass(&self, comparison: &Comparison, key: Vec<Sides<usize>>, order: &[Sides<usize>]) -> Result<Pass> {
        let late = self
            .shapes
            .as_ref()
            .map(|shape| shape.late)
            .both()
            .ok_or_else(|| Error::internal("no columns for a later pass"))?;
        // No later pass settles pairs, but only columns with a role are brought to one scale.
        let compared = comparison.fields.iter().map(|field| field.value).chain(order.iter().copied());
        let exact = compared.unique_by(|columns| columns.left).filter(|columns| !key.contains(columns)).collect();
        let first = order.iter().copied().chain([late.map(|late| late.elsewhere)]).chain([late.map(|late| late.id)]);
        let order = Sides::from_fn(|side| self.order(side, first.clone()));
        Ok(Pass {
            comparison: comparison.clone(),
            layouts: self.layouts(&Roles { key, exact, order, ..Roles::default() })?,
            late,
        })
    }

    pub(super) fn across_periods(&self, inputs: Inputs, period: &Period) -> Result<JoinExec> {
        let pass = self.later_pass(&self.comparison, self.own_key(), &[])?;
        let (layouts, previous_period) = (pass.layouts.clone(), period.previous()?.to_string());
        let spent =
            if self.check.matching.cutoff.is_some() { self.spent_rows(&previous_period)? } else { Default::default() };
        let (netting, has_next_pass) = (Netting::new(self), !self.fallbacks.is_empty());
        let rule = CrossPeriodPass { pass, netting, previous_period, spent, has_next_pass };
        Ok(self.join(inputs, layouts, rule, Settling::None))
    }

    pub(super) fn fallback(&self, inputs: Inputs, plan: &FallbackPlan) -> Result<JoinExec> {
        let values = plan.key.iter().map(|field| self.columns(*field).map(|columns| columns.value));
        let currencies =
            plan.key.iter().filter_map(|field| self.columns(*field).map(|columns| columns.currency).both());
        let windows: Vec<_> =
            plan.within.iter().flat_map(|field| field.currency.into_iter().chain([field.value])).collect();
        let needed =
            Sides::from_fn(|side| values.clone().chain(windows.iter().copied()).map(|columns| columns[side]).collect());
        let pass = self.later_pass(&plan.comparison, values.chain(currencies).collect(), &windows)?;
        let layouts = pass.layouts.clone();
        Ok(self.join(inputs, layouts, Fallback { pass, within: plan.within.clone(), needed }, Settling::None))
    }
}
