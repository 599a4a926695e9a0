//! The `match` check. The first pass joins on the key; what it leaves unpaired goes on to `cutoff`, `carry_forward`
//! and `then`, in that order.

mod agree;
mod carried;
mod causes;
mod cross_period;
mod diff;
mod fields;
mod first;
mod group;
mod ids;
mod later;
mod ledger;
mod masked;
mod netting;
mod passes;
mod plan;
mod search;
mod verdict;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use datafusion::arrow::array::{Array, AsArray, BinaryViewArray, BooleanArray, Int8Array, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::Int8Type;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use indexmap::IndexSet;

pub use plan::MatchPlan;

use super::feed::Counts;
use super::judged::Judged;
use super::later_rows::ResolvingRows;
use super::scope::Part;
use super::{Checked, Crew};
use crate::breaks::{BreakId, Folder, PreviousItems, column};
use crate::causes::{BaseRows, Kept};
use crate::error::Result;
use crate::job::{Check, Match};
use crate::join::{Join, JoinExec, key_hashes};
use crate::model::{Outcome, Side, Sides};
use crate::pool::{Merge, Pooled};
use crate::source::Progress;
use crate::stage::{self, Plan, Spool};
use crate::store::RunFolder;
use crate::values::{Amounts, Sign};
use crate::workers::{drain, lock};
use diff::Diff;
use later::{Pairing, Tag};
use ledger::{Ledger, Tally};
use passes::Inputs;
use verdict::Intake;

/// A check, with the match that it asserts.
#[derive(Clone, Copy)]
pub struct MatchCheck<'a> {
    pub check: &'a Check,
    pub matching: &'a Match,
}

impl std::ops::Deref for MatchCheck<'_> {
    type Target = Check;

    fn deref(&self) -> &Check {
        self.check
    }
}

/// One check while it runs.
struct Running<'a> {
    plan: &'a MatchPlan<'a>,
    ledger: Ledger<'a>,
    context: Arc<TaskContext>,
    /// The members of broken groups, while a later pass may still mend their group.
    members: Spool,
    tally: Tally,
    /// The previous run left items open that this period's rows may clear.
    has_carried_items: bool,
}

impl MatchPlan<'_> {
    /// Runs this task's part of the check, and writes its rows to `run`.
    pub fn run(&self, crew: &dyn Crew, run: &RunFolder, progress: Option<Progress>) -> Result<Option<Checked>> {
        let (job, matching) = (self.setting.job, self.check.matching);
        let (counts, intake) = (Sides::<Arc<Counts>>::default(), Sides::<Arc<Mutex<Intake>>>::default());
        let base = Sides::from_fn(|side| self.base_rows(side).map(Arc::new));
        let mut joins = vec![self.first_pass(self.inputs(Part::Period, &counts, progress, |side, plan| {
            self.taking_totals(side, plan, intake[side].clone(), base[side].clone())
        })?)?];
        if matching.cutoff.is_some() {
            joins.push(self.first_pass(self.inputs(Part::Neighbours, &Sides::default(), None, |_, plan| Ok(plan))?)?);
        }
        let of_side = |side| [&*counts[side] as &dyn Pooled, &*intake[side]];
        let sampled = base.iter().flatten().map(|base| &**base as _);
        let noticed = self.feeds.iter().flatten().flat_map(|feed| feed.normaliser.noticed());
        let read: Vec<_> = Side::BOTH.into_iter().flat_map(of_side).chain(sampled).chain(noticed).collect();
        if !crew.share(&mut joins, &self.key_layouts()?, &read)? {
            return Ok(None);
        }

        let datasets = matching.sources.as_ref().map(|source| &self.setting.datasets[&**source]);
        let mut paths = datasets.map(|dataset| dataset.paths().into_iter().collect::<IndexSet<_>>());
        let carried_paths = self.list_carried_paths()?;
        Side::BOTH.into_iter().for_each(|side| paths[side].extend(carried_paths[side].iter().cloned()));
        let (diff, kept) = (Diff::new(self, &paths), Kept::new(self.setting.budget));
        let output = self.setting.describe_output(&self.check, &diff.files, self.feeds.iter().any(Option::is_some));
        let writer = self.setting.writer(run, &self.check, &output.files);
        let register = self.setting.create_register(&self.check, &output, &writer, || {
            let no_rows = Judged::new_empty(joins[0].schema(), self.shapes.as_ref().map(|shape| &**shape));
            Ok(diff.render(&no_rows, &[], None, Pairing::FirstPass)?.schema())
        })?;
        let has_carried_items = matching.carry_forward.is_some()
            && register.get_previous_items().is_some()
            && !matching.sources.iter().all(|source| self.setting.is_snapshot(source));
        let ledger = Ledger { plan: self, diff: &diff, writer: &writer, kept: &kept, register };
        let mut running = Running {
            plan: self,
            ledger,
            context: crate::workers::task_context(),
            members: Spool::default(),
            tally: Tally::default(),
            has_carried_items,
        };

        let first = joins.remove(0);
        let is_last = matching.cutoff.is_none() && !has_carried_items && self.fallbacks.is_empty();
        let unpaired = running.pass(&first, Pairing::FirstPass, is_last)?;
        let settled = first.settled();
        drop(first);
        *running.tally.outcomes.entry(Outcome::Matched).or_default() += settled.pairs;
        running.tally.rows = Sides::from_fn(|side| running.tally.rows[side] + settled.rows[side]);
        joins.pop().map_or(Ok(()), |neighbours| running.add_neighbours(neighbours.join(), &unpaired))?;

        let tally = Mutex::new(std::mem::take(&mut running.tally));
        let judged: [&dyn Pooled; _] =
            [&tally, &running.ledger.register, &kept, &running.members, &unpaired.left, &unpaired.right];
        if !crew.pool(&read, &judged)? {
            return writer.finish().map(|()| None);
        }
        running.tally = std::mem::take(&mut *lock(&tally));
        let readings = Sides::try_from_fn(|side| counts[side].reading(&job.sources[&*matching.sources[side]]))?;
        let rows = readings.as_ref().map(|reading| reading.rows);
        running.later_passes(unpaired, &paths)?;

        let Running { ledger, mut tally, .. } = running;
        ledger.register.get_previous_items().map_or(Ok(()), |previous| self.resolve_snapshot_items(previous))?;
        let registered = ledger.register.close(std::mem::take(&mut tally.breaks), &tally.cutoff_partners)?;
        writer.finish()?;
        let intake = intake.as_ref().map(|intake| std::mem::take(&mut *lock(intake)));
        let mut unitemized = self.get_unitemized_amounts(&tally);
        let (mut summary, balance) = self.summarise(tally, &intake, rows, &registered)?;
        if summary.breaks > 0 {
            summary.causes =
                self.causes(&summary, &kept, base.as_ref().map(Option::as_deref), (&diff.files, &paths))?;
        }
        let (cleared_by_cutoff, reviewed_ids) =
            registered.open_items.map(|items| (items.cleared_by_cutoff, items.reviewed_ids)).unwrap_or_default();
        unitemized.across_cutoff.extend(cleared_by_cutoff);
        let (files, readings) = (output.files.clone(), vec![readings.left, readings.right]);
        Ok(Some(Checked { summary, files, readings, balance, unitemized, reviewed_ids }))
    }

    /// Where only one side is a snapshot, marks its unpaired items whose partner is among the other side's rows. The
    /// first pass has paired that partner with the restated row, and only counted the pair.
    fn resolve_snapshot_items(&self, previous: &PreviousItems) -> Result<()> {
        let is_snapshot = self.check.matching.sources.as_ref().map(|source| self.setting.is_snapshot(source));
        let Some(side) = Side::BOTH.into_iter().find(|side| is_snapshot[*side] && !is_snapshot[side.other()]) else {
            return Ok(());
        };
        let Inputs { plans, bytes, memory } = self.inputs(Part::Period, &Sides::default(), None, |_, plan| Ok(plan))?;
        let key = self.key.iter().map(|field| (self.shared[*field].name.as_str(), self.columns(*field)[side.other()]));
        let partners = ResolvingRows {
            plan: plans[side.other()].clone(),
            shape: &self.shapes[side.other()],
            key: key.collect(),
            room: (memory, bytes[side.other()]),
        };
        let is_unpaired = |items: &RecordBatch| column::find_equal(items, column::OUTCOME, Outcome::only(side).name());
        partners.resolve_items(&self.setting, previous, side, is_unpaired)
    }

    /// Both sides' rows, each passed through `finish`.
    fn inputs(
        &self,
        part: Part,
        counts: &Sides<Arc<Counts>>,
        progress: Option<Progress>,
        finish: impl Fn(Side, Plan) -> Result<Plan>,
    ) -> Result<Inputs> {
        // The sides are read one after the other, so only one side's own joins run beside the check's.
        let memory =
            self.setting.join_memory() / (1 + self.feeds.iter().flatten().map(|feed| feed.joins()).max().unwrap_or(0));
        let plans = Sides::try_from_fn(|side| match &self.feeds[side] {
            Some(feed) => finish(side, feed.plan(part, &counts[side], self.setting.budget, memory, progress.clone())?),
            None => stage::empty(&self.shapes[side].schema),
        })?;
        let bytes = self.feeds.as_ref().map(|feed| feed.as_ref().map_or(0, |feed| feed.normaliser.expected_bytes()));
        Ok(Inputs { plans, bytes, memory })
    }

    fn taking_totals(
        &self,
        side: Side,
        plan: Plan,
        intake: Arc<Mutex<Intake>>,
        base: Option<Arc<BaseRows>>,
    ) -> Result<Plan> {
        let amounts: Vec<_> = self.amounts.iter().map(|field| (*field, self.columns(*field)[side].clone())).collect();
        stage::map(plan, &self.shapes[side].schema, move |batch| {
            base.iter().try_for_each(|base| base.see(&batch))?;
            let mut totals = crate::values::Totals::default();
            for (field, columns) in &amounts {
                let currencies = columns.currency.map(|column| batch.column(column).as_primitive());
                totals.add_all(
                    *field,
                    Amounts { values: batch.column(columns.value), currencies, rows: None },
                    Sign::Plus,
                )?;
            }
            let mut intake = lock(&intake);
            intake.rows += batch.num_rows() as u64;
            for (field, columns) in &amounts {
                *intake.blanks.entry(*field).or_default() += batch.column(columns.value).null_count() as u64;
            }
            intake.totals.merge(totals)?;
            Ok(batch)
        })
    }
}

impl Running<'_> {
    fn split(&self, joined: &RecordBatch) -> Result<Vec<Judged<'_>>> {
        Judged::split(joined, self.plan.shapes.as_ref().map(|shape| &**shape))
    }

    /// Runs one pass, and returns the rows that it leaves to the next.
    fn pass(&mut self, join: &JoinExec, pairing: Pairing, is_last: bool) -> Result<Sides<Spool>> {
        let remaining = Sides::<Spool>::default();
        let take = |tally: &mut Tally, joined: RecordBatch| {
            self.split(&joined)?.iter().try_for_each(|rows| self.route_rows(rows, pairing, is_last, &remaining, tally))
        };
        let tallies = drain(join, &self.context, Tally::default, take)?;
        tallies.into_iter().try_for_each(|tally| self.tally.merge(tally))?;
        Ok(remaining)
    }

    /// Enters `rows` in the ledger, or adds them to `remaining` for the next pass.
    fn route_rows(
        &self,
        rows: &Judged,
        pairing: Pairing,
        is_last: bool,
        remaining: &Sides<Spool>,
        tally: &mut Tally,
    ) -> Result<()> {
        let ledger = &self.ledger;
        match (Tag::decode(rows.tag)?, pairing) {
            (Tag::Outcome(outcome), _) if let Some(side) = outcome.unpaired_side() => match is_last {
                true => ledger.enter(&rows.only(&rows.inside(side))?, outcome, Pairing::FirstPass, tally),
                false => remaining[side].push(&self.named(rows, side, None)?),
            },
            (Tag::Outcome(outcome @ (Outcome::Mismatch | Outcome::Duplicate)), Pairing::FirstPass)
                if self.has_carried_items =>
            {
                Side::BOTH.into_iter().try_for_each(|side| {
                    remaining[side].push(&self.named(&rows.only(&rows.present(side))?, side, Some(outcome))?)
                })
            }
            (Tag::Outcome(outcome), _) => ledger.enter(rows, outcome, pairing, tally),
            (Tag::AcrossCutoff(outcome), _) => ledger.enter(rows, outcome, Pairing::Cutoff, tally),
            (Tag::FromFirstPass(outcome), _) => ledger.enter(rows, outcome, Pairing::FirstPass, tally),
            (Tag::Netted, _) => ledger.enter(rows, Outcome::Timing, Pairing::Netting, tally),
            (Tag::NettedItem, _) => {
                ledger.mark_items_resolved(rows);
                Ok(())
            }
            (Tag::Member, _) => {
                let members = ledger.diff.render(rows, &self.plan.break_ids(rows)?, None, Pairing::FirstPass)?;
                if is_last { ledger.writer.write(Folder::Members, members) } else { self.members.push(&members) }
            }
        }
    }

    /// One side's rows with the id and the label that later passes know them by. `outcome` is none for unpaired rows.
    fn named(&self, rows: &Judged, side: Side, outcome: Option<Outcome>) -> Result<RecordBatch> {
        let (shape, mut arrays) = (&self.plan.shapes[side], rows.side(side).to_vec());
        if let Some(late) = shape.late {
            arrays[late.id] =
                Arc::new(BinaryViewArray::from_iter_values(self.plan.break_ids(rows)?.iter().map(|id| id.0)));
            if let Some(outcome) = outcome {
                arrays[late.outcome] = Arc::new(Int8Array::from_value(outcome as i8, rows.len()));
            } else if !self.plan.fallbacks.is_empty() && arrays[late.label].null_count() > 0 {
                arrays[late.label] = self.ledger.diff.labels(side, &arrays)?;
            }
        }
        Ok(RecordBatch::try_new(shape.schema.clone(), arrays)?)
    }

    fn later_passes(&mut self, mut unpaired: Sides<Spool>, paths: &Sides<IndexSet<String>>) -> Result<()> {
        let (plan, matching) = (self.plan, &self.plan.check.matching);
        let inputs = |spools: Sides<Spool>| -> Result<Inputs> {
            let plans =
                Sides::try_from_fn(|side| spools[side].plan(&plan.shapes[side].schema, plan.setting.budget.threads))?;
            Ok(Inputs { plans, bytes: spools.map(|spool| spool.bytes()), memory: plan.setting.join_memory() })
        };
        let has_rows = unpaired.iter().any(|spool| spool.bytes() > 0);
        if let Some(previous) = self.ledger.register.get_previous_items().filter(|_| self.has_carried_items && has_rows)
        {
            plan.restore_carried_items(previous, paths, &unpaired)?;
        }
        if let Some(period) = plan.setting.period.filter(|_| matching.cutoff.is_some() || self.has_carried_items) {
            let join = plan.across_periods(inputs(unpaired)?, period)?;
            unpaired = self.pass(&join, Pairing::CarryForward, plan.fallbacks.is_empty())?;
        }
        for (index, fallback) in plan.fallbacks.iter().enumerate() {
            let (join, is_last) = (plan.fallback(inputs(unpaired)?, fallback)?, index + 1 == plan.fallbacks.len());
            unpaired = self.pass(&join, Pairing::Fallback(&fallback.name), is_last)?;
        }
        self.members.batches().try_for_each(|members| {
            let members = members?;
            let is_broken = |id: &str| BreakId::parse(id).is_none_or(|id| !self.tally.mended.contains(&id));
            let broken = BooleanArray::from_unary(members.column(0).as_string_view(), is_broken);
            self.ledger.writer.write(Folder::Members, filter_record_batch(&members, &broken)?)
        })
    }

    /// Adds the rows that lie just beyond the period's edges and have no partner in their own period. The sources are
    /// read again for that, but only the keys that are wanted go through a first pass.
    fn add_neighbours(&self, neighbours: &Join, unpaired: &Sides<Spool>) -> Result<()> {
        let (plan, layouts) = (self.plan, self.plan.key_layouts()?);
        let near_edge = |side: Side, rows: &RecordBatch| {
            let Some(late) = plan.shapes[side].late else { return Ok(rows.clone()) };
            filter_record_batch(
                rows,
                &BooleanArray::from_unary(rows.column(late.edges).as_primitive::<Int8Type>(), |edges| edges != 0),
            )
        };
        let mut wanted = HashSet::new();
        for side in Side::BOTH {
            for rows in unpaired[side].batches() {
                wanted.extend(key_hashes(&layouts[side], &near_edge(side, &rows?)?)?);
            }
        }
        if wanted.is_empty() {
            return Ok(());
        }
        let wanted = Arc::new(wanted);
        let inputs = Sides::try_from_fn(|side| {
            let (wanted, layout) = (wanted.clone(), layouts[side].clone());
            stage::map(neighbours.inputs[side].clone(), &plan.shapes[side].schema, move |rows| {
                let is_wanted: BooleanArray =
                    key_hashes(&layout, &rows)?.iter().map(|hash| Some(wanted.contains(hash))).collect();
                Ok(filter_record_batch(&rows, &is_wanted)?)
            })
        })?;
        let take = |(): &mut (), joined: RecordBatch| {
            for rows in self.split(&joined)? {
                if let Some(side) = Outcome::ALL.get(usize::from(rows.tag)).and_then(|outcome| outcome.unpaired_side())
                {
                    unpaired[side].push(&near_edge(side, &self.named(&rows, side, None)?)?)?;
                }
            }
            Ok(())
        };
        drain(&JoinExec::new(Join { inputs, ..neighbours.clone() }), &self.context, || (), take).map(drop)
    }
}
