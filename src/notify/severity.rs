//! The levels that a run reaches. Only breaks that are neither explained nor written off count.

use datafusion::arrow::array::{Array, RecordBatch};
use itertools::Itertools;

use crate::breaks::{BreakId, Folder, Selection, Sighting, StoredRun, column, text};
use crate::error::Result;
use crate::events::State;
use crate::job::{Job, Level, Rule, Selector, Share, Signal};
use crate::model::{Decimal, DiffColumn, Period, Severity, Status, Summary, Trigger, counted, short_hash};
use crate::report::words;
use crate::source::ParquetTable;
use crate::values::Totals;
use crate::workers::in_turns;

pub fn severity(job: &Job, run: &StoredRun, period: Option<&Period>, threads: usize) -> Result<Option<Severity>> {
    let mut triggers = Vec::new();
    for level in &job.alerts.0 {
        for (rule, (check, files)) in level.rules.iter().cartesian_product(&run.manifest.checks) {
            let weighs = rule.amount_over.is_some() || rule.selector.difference_over.is_some();
            if rule.selector.takes_check(check) && !(weighs && files.amounts.is_empty()) {
                let selection = Selection { selector: &rule.selector, job, files, period };
                let found = Found::among(run, check, &selection, threads)?;
                triggers.extend(found.judge(job, level, rule, check, &run.summary));
            }
        }
        let is_own = |signal: &Signal| job.alerts.level_of(*signal).is_some_and(|own| own.name == level.name);
        for signal in Signal::all().filter(is_own) {
            let found = signs(signal, run);
            triggers.extend((!found.is_empty()).then(|| signalled(level, signal, &found)));
        }
    }
    let level = triggers.first().map(|trigger| trigger.level.clone());
    Ok(level.map(|level| Severity { level, triggers }))
}

/// One thing that a signal is about.
pub(super) struct Sign {
    /// Equal in a rerun that has nothing new to tell.
    pub identity: String,
    pub found: String,
}

fn signs(signal: Signal, run: &StoredRun) -> Vec<Sign> {
    let (summary, lost_fields) = (&run.summary, run.manifest.checks.values().flat_map(|files| &files.lost_fields));
    let plain = |found: String| Sign { identity: found.clone(), found };
    let controls = summary.controls.iter().filter(|control| control.status == Status::Fail).map(|control| {
        let reason = control.failures.first().map_or("", |failure| &failure.reason);
        plain(format!("the control `{}` of `{}` failed: {reason}", control.control, control.source))
    });
    match signal {
        Signal::Failed => {
            let checks = summary.checks.iter().filter(|(_, check)| check.status == Status::Fail);
            let checks = checks.map(|(name, check)| Sign {
                identity: name.clone(),
                found: format!("{name} failed: {}", words::reasons(check).join("; ")),
            });
            checks.chain(words::failed_controls(&summary.controls).map(plain)).collect()
        }
        Signal::Incomplete => controls.chain(lost_fields.cloned().map(plain)).collect(),
        Signal::Flag(kind) => {
            let flags = summary.health.flags.iter().filter(|flag| flag.kind == kind);
            flags.map(|flag| Sign { identity: flag.subject.clone(), found: flag.message.clone() }).collect()
        }
        Signal::Unfinished | Signal::FixFailed | Signal::Unhealthy => Vec::new(),
    }
}

pub(super) fn signalled(level: &Level, signal: Signal, signs: &[Sign]) -> Trigger {
    Trigger {
        level: level.name.clone(),
        rule: signal.name().to_owned(),
        check: None,
        found: signs.iter().map(|sign| &sign.found).join("; "),
        count: signs.len() as u64,
        digest: short_hash(signs.iter().map(|sign| &sign.identity).join("\n")),
    }
}

/// The selected breaks of one check.
#[derive(Default)]
struct Found {
    count: u64,
    gross: Totals<()>,
    /// The sum of their ids, which does not depend on their order.
    ids: u128,
}

impl Found {
    fn among(run: &StoredRun, check: &str, selection: &Selection, threads: usize) -> Result<Self> {
        let outcomes = run.summary.checks[check].outcomes.keys().filter(|it| selection.selector.takes_outcome(**it));
        let folders = match selection.selector.age_over {
            Some(_) => vec![Folder::Open],
            None => outcomes.map(|outcome| Folder::Diffs(*outcome)).collect(),
        };
        let parts = folders.into_iter().flat_map(|it| run.parts(check, it).map_ok(move |part| (it, part)));
        let weighed = selection.weighed();
        let is_needed = |name: &str| match selection.files.columns.iter().find(|column| column.name == name) {
            Some(it) => weighed.contains(&&*it.field) && [DiffColumn::VALUE, DiffColumn::CURRENCY].contains(&&*it.part),
            None => name != column::REASON,
        };
        let scan = |found: &mut Self, (folder, part): (Folder, ParquetTable)| {
            part.batches(is_needed).try_for_each(|batch| found.add(&batch?, folder, &run.summary.period, selection))
        };
        let mut all = Self::default();
        for found in in_turns(parts.try_collect()?, threads, Self::default, scan)? {
            (all.count, all.ids) = (all.count + found.count, all.ids.wrapping_add(found.ids));
            all.gross.merge(found.gross)?;
        }
        Ok(all)
    }

    fn add(&mut self, batch: &RecordBatch, folder: Folder, period: &str, selection: &Selection) -> Result<()> {
        let (ids, states) = (text(batch, column::BREAK_ID)?, text(batch, column::STATE)?);
        let seen = |row| match folder {
            Folder::Diffs(outcome) => Ok(Sighting { outcome, first_seen: period, last_seen: period }),
            _ => Sighting::of_open_item(batch, row),
        };
        selection.for_each(batch, &seen, |row, stake| {
            if states.is_valid(row) && states.value(row) != State::Open.name() {
                return Ok(());
            }
            self.count += 1;
            self.ids = self.ids.wrapping_add(BreakId::parse(ids.value(row)).map_or(0, |id| u128::from_le_bytes(id.0)));
            stake.iter().try_for_each(|(currency, amount)| self.gross.add((), *currency, *amount))
        })
    }

    fn judge(&self, job: &Job, level: &Level, rule: &Rule, check: &str, summary: &Summary) -> Option<Trigger> {
        let all: u64 = summary.checks[check].outcomes.values().sum();
        let times = |number: Decimal, factor: u64| number.checked_mul(i128::from(factor).into());
        let is_over = |share: &Share| times(i128::from(self.count).into(), share.whole) > times(share.part, all);
        let holds = self.count > rule.count_over.unwrap_or(0)
            && rule.rate_over.as_ref().is_none_or(is_over)
            && rule.amount_over.as_deref().is_none_or(|most| self.gross.0.values().any(|gross| gross > most));
        let gross = self.gross.0.iter().filter(|(_, gross)| !gross.is_zero());
        let gross = gross.map(|(((), currency), gross)| job.currencies.amount(*gross, *currency)).join(" and ");
        let figures = [
            Some(counted(self.count, if rule.selector.age_over.is_some() { "open item" } else { "break" })),
            rule.rate_over.as_ref().map(|_| format!("in {}", counted(all, "outcome"))),
            (!gross.is_empty()).then(|| format!("with a gross difference of {gross}")),
        ];
        // Without a lasting secret, a break with a masked key has a new id in each run.
        let are_ids_stable = job.masks.secret.is_lasting || job.masks.fields().next().is_none();
        holds.then(|| Trigger {
            level: level.name.clone(),
            rule: in_words(rule),
            check: Some(check.to_owned()),
            found: figures.into_iter().flatten().join(" "),
            count: self.count,
            digest: format!("{:032x}", if are_ids_stable { self.ids } else { self.count.into() }),
        })
    }
}

fn in_words(rule: &Rule) -> String {
    let Selector { outcomes, fields, difference_over, age_over, .. } = &rule.selector;
    let parts = [
        Some(if outcomes.is_empty() { "breaks".to_owned() } else { outcomes.iter().map(|it| it.name()).join(" or ") }),
        (!fields.is_empty()).then(|| format!("field {}", fields.iter().map(|field| &field.value).join(" or "))),
        difference_over
            .as_ref()
            .map(|it| format!("difference over {}{}", it.size, if it.is_minor { " minor" } else { "" })),
        age_over.map(|age| format!("age over {}", crate::model::format_span(age))),
        rule.count_over.map(|count| format!("count over {count}")),
        rule.rate_over.as_ref().map(|share| format!("rate over {}", share.as_written)),
        rule.amount_over.as_deref().map(|amount| format!("amount over {amount}")),
    ];
    parts.into_iter().flatten().join(", ")
}
