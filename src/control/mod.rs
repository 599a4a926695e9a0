//! Completeness controls: proof that each source arrived whole, and once.
//!
//! They speak of files as they were delivered, so a source's `where`, `latest` and `period_by` have no say. They run
//! after the checks, whose scans have by then counted each file's rows and kept the lines around its table. Only a
//! control that needs the values of fields reads the source again.

mod balance;
mod copies;
mod empty_days;
mod figure;
mod gaps;
mod late;
mod reader;
mod running;
mod side_files;
mod stated;
mod statement_links;
mod totals;

use std::sync::Arc;

pub use empty_days::find_days_without_files;
pub use late::Arrivals;
pub use side_files::SideFiles;

use crate::check::{Reading, Setting};
use crate::error::{Mistakes, Result};
use crate::job::{At, Balances, MASKED, Source};
use crate::model::{ControlSummary, Currency, Decimal, SourceInputs, Status};
use crate::source::{Dataset, File, is_snapshot};
use balance::BalancePlan;
use gaps::GapsPlan;
use reader::Reader;
use running::RunningPlan;
use statement_links::StatementLinker;
use totals::TotalPlan;

/// A source as it was delivered.
#[derive(Clone, Copy)]
struct Delivery<'a> {
    setting: Setting<'a>,
    source: &'a Source,
    dataset: &'a Arc<Dataset>,
    /// The control at hand adds up a masked field.
    is_masked: bool,
}

impl<'a> Delivery<'a> {
    /// The period's own files, with their places in the dataset. A neighbour's are for its own run to control.
    fn files(&self) -> impl Iterator<Item = (usize, &'a File)> + use<'a> {
        self.dataset.files.iter().enumerate().filter(|(_, file)| file.listed.own)
    }

    fn path(&self, file: usize) -> String {
        self.dataset.files[file].listed.object.location.to_string()
    }

    /// What the previous run recorded of the source, unless each period restates its rows.
    fn get_previous_inputs(&self) -> Option<&'a SourceInputs> {
        let Setting { job, datasets, previous, .. } = self.setting;
        previous?.manifest.inputs.get(&self.dataset.name).filter(|_| !is_snapshot(job, datasets, &self.dataset.name))
    }

    /// For a control of these fields.
    fn of<'f>(self, fields: impl IntoIterator<Item = &'f At<String>>) -> Self {
        let masks = &self.setting.job.masks;
        let is_masked = |name: &At<String>| masks.hides(name) || masks.hides_column(&self.source.name, name);
        Self { is_masked: self.is_masked || fields.into_iter().any(is_masked), ..self }
    }

    fn shown(&self, amount: Decimal, currency: Option<Currency>) -> String {
        if self.is_masked {
            return MASKED.to_owned();
        }
        let known = &self.setting.job.currencies;
        let amount = known.shown(amount, currency);
        currency.map_or(amount.to_string(), |currency| format!("{amount} {}", known.code(currency)))
    }
}

enum Plan<'a> {
    Total(Box<TotalPlan<'a>>),
    Balance(Box<BalancePlan<'a>>, StatementLinker<'a>),
    Running(RunningPlan<'a>, StatementLinker<'a>),
    Gaps(GapsPlan<'a>),
}

/// The controls of all sources, with their fields compiled.
pub struct Controls<'a> {
    sources: Vec<(Delivery<'a>, Vec<Plan<'a>>)>,
}

impl<'a> Controls<'a> {
    /// Reports every mistake at once.
    pub fn plan(setting: Setting<'a>, side_files: &'a SideFiles) -> Result<Self> {
        let mut mistakes = Mistakes::default();
        let plan = |dataset: &'a Arc<Dataset>| {
            let source = setting.job.sources.get(&dataset.name)?;
            let (delivery, controls) = (Delivery { setting, source, dataset, is_masked: false }, &source.controls);
            let totals = controls
                .totals
                .iter()
                .map(|it| TotalPlan::new(delivery.of(&it.field), it, side_files).map(|plan| Plan::Total(plan.into())));
            let balances = controls.balances.iter().enumerate().map(|(index, balance)| match &balance.balances {
                Balances::Stated(ends) => {
                    let delivery = delivery.of([&balance.movement]);
                    let plan = BalancePlan::new(delivery, balance, ends)?;
                    Ok(Plan::Balance(plan.into(), StatementLinker::new(delivery, index, &[])))
                }
                Balances::Running { field, per } => {
                    let delivery = delivery.of([&balance.movement, field]);
                    let plan = RunningPlan::new(delivery, balance, field, per)?;
                    Ok(Plan::Running(plan, StatementLinker::new(delivery, index, per)))
                }
            });
            let gaps = controls.no_gaps.iter().map(|gaps| GapsPlan::new(delivery, gaps).map(Plan::Gaps));
            Some((delivery, totals.chain(balances).chain(gaps).filter_map(|plan| mistakes.keep(plan)).collect()))
        };
        let sources = setting.datasets.values().filter_map(plan).collect();
        mistakes.finish().map(|()| Self { sources })
    }

    /// The failed controls come first. `readings` say what the checks counted in the sources that they read.
    pub fn run(&self, readings: &[&Reading]) -> Result<Vec<ControlSummary>> {
        let mut summaries = Vec::new();
        for (delivery, plans) in &self.sources {
            let Delivery { setting, source, dataset, .. } = *delivery;
            let reading = readings.iter().find(|reading| reading.source == dataset.name);
            let rows = || match reading.filter(|reading| reading.rows_of_files.len() == dataset.files.len()) {
                Some(reading) => Ok(reading.rows_of_files.clone()),
                None => Ok(Reader::new(*delivery, &[], None)?.tally()?.rows),
            };
            let mut add =
                |control: &str, failures| summaries.push(ControlSummary::new(&dataset.name, control, failures));
            if delivery.files().any(|(_, file)| file.listed.object.stated_rows.is_some()) {
                add("manifest", totals::against_manifest(delivery, &rows()?));
            }
            if source.controls.distinct_files.unwrap_or(source.latest.is_none()) {
                let mut copies = copies::find(delivery, rows)?;
                copies.extend(copies::find_redelivered(delivery, rows)?);
                // A job that never asked for this control hears of it only when it fails.
                if !copies.is_empty() || source.controls.distinct_files.is_some() {
                    add("distinct_files", copies);
                }
            }
            if let Some(reading) = reading
                && let Some(arrivals) = Arrivals::find(dataset, reading, setting.period, setting.previous)?
                && let Some(failure) = arrivals.failure()
            {
                add("late_rows", vec![failure]);
            }
            for plan in plans {
                summaries.push(match plan {
                    Plan::Total(plan) => ControlSummary::new(&dataset.name, &plan.name(), plan.run(rows)?),
                    Plan::Balance(plan, linker) => plan.run(linker)?,
                    Plan::Running(plan, linker) => plan.run(linker)?,
                    Plan::Gaps(plan) => ControlSummary::new(&dataset.name, "no_gaps", plan.run()?),
                });
            }
        }
        summaries.sort_by_key(|summary| summary.status == Status::Pass);
        Ok(summaries)
    }
}
