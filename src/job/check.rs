//! A check's keys, checked against each other and against the job's sources.

use std::sync::Arc;

use jiff::SignedDuration;
use jiff::civil::Date;

use super::keys::{AllowKeys, CheckKeys, MatchKeys, PassKeys};
use super::load::{Loader, find};
use super::shape::{Key, Named, Word};
use super::words::{Days, FolderName};
use super::{Allow, Assertion, At, Check, Match, Pass, Tolerance};
use crate::model::{Every, Sides};

const AGEING_DAYS: [u32; 5] = [1, 7, 30, 60, 90];

impl Loader {
    pub(super) fn check(&mut self, name: At<String>, keys: CheckKeys) -> Option<Check> {
        self.parse(&name, FolderName::parse);
        let kinds = [
            (keys.matching.name, &keys.matching.written),
            (keys.unique.name, &keys.unique.written),
            (keys.rows.name, &keys.rows.written),
            (keys.references.name, &keys.references.written),
            (keys.states.name, &keys.states.written),
            (keys.transitions.name, &keys.transitions.written),
            (keys.sequence.name, &keys.sequence.written),
            (keys.balanced.name, &keys.balanced.written),
            (keys.append_only.name, &keys.append_only.written),
            (keys.sql.name, &keys.sql.written),
        ];
        self.exactly_one(&name, "a check", &kinds);
        if let Some(allow) = keys.allow.value.as_ref().filter(|_| !keys.matching.is_written()) {
            let cure = "allow a number of `breaks`";
            allow.amount.refuse_if(true, "needs a `match` check", cure, &mut self.mistakes);
            allow.rate.refuse_if(
                keys.sql.is_written(),
                "has nothing to be a share of in `sql`",
                cure,
                &mut self.mistakes,
            );
        }
        self.needs_period(&keys.overdue_after);
        let (allow, ageing) = (self.allow(keys.allow), self.ageing(keys.ageing));
        let assertions = [
            keys.matching.value.and_then(|keys| Some(Assertion::Match(self.matching(keys)?.into()))),
            keys.unique.value.and_then(|keys| self.unique(keys)),
            keys.rows.value.and_then(|keys| self.row_rule(keys)),
            keys.references.value.and_then(|keys| self.references(keys)),
            keys.states.value.and_then(|keys| self.states(keys)),
            keys.transitions.value.and_then(|keys| self.transitions(keys)),
            keys.sequence.value.and_then(|keys| self.sequence(keys)),
            keys.balanced.value.and_then(|keys| self.balanced(keys)),
            keys.append_only.value.and_then(|keys| self.append_only(keys)),
            keys.sql.value.and_then(|keys| self.sql_check(&name, keys)),
        ];
        let (description, owner, review_by) = (keys.description.value, keys.owner.value, keys.review_by.value);
        let drill = self.fault_sizes(keys.drill);
        Some(Check {
            name,
            assertion: assertions.into_iter().flatten().next()?,
            description,
            owner,
            review_by,
            ageing,
            overdue_after: keys.overdue_after.value,
            allow,
            drill,
        })
    }

    fn allow(&mut self, key: Key<AllowKeys>) -> Option<Allow> {
        let keys = key.value.as_ref()?;
        let has_limit = keys.breaks.is_written() || keys.rate.is_written() || keys.amount.is_written();
        key.refuse_if(!has_limit, "sets no limit", "give `breaks`, `rate` or `amount`", &mut self.mistakes);
        let keys = key.value?;
        Some(Allow {
            breaks: keys.breaks.value,
            rate: keys.rate.value.map(|rate| rate.0),
            amount: keys.amount.value.map(|amount| amount.map(|amount| amount.0)),
        })
    }

    fn matching(&mut self, keys: MatchKeys) -> Option<Match> {
        let sources = Sides::new(&keys.left, &keys.right).map(|side| self.source_named(side.value.as_ref()?));
        self.refuse_contradictions(&keys, &sources);
        let holidays = keys.holidays.value.and_then(|table| self.holidays(table)).unwrap_or_default();
        let passes = keys.then.value.unwrap_or_default();
        let then: Vec<_> = passes.into_iter().filter_map(|keys| self.pass(keys, &holidays)).collect();
        self.distinct_folders(then.iter().map(|pass| pass.with(pass.name.clone())).collect::<Vec<_>>().iter());
        Some(Match {
            key: self.names(keys.key),
            compare: keys.compare.value,
            ignore: keys.ignore.value.unwrap_or_default(),
            tolerance: tolerances(keys.tolerance, &holidays),
            null_keys_match: keys.null_keys.value.is_some_and(|rule| rule.0),
            group: keys.group.value.unwrap_or_default(),
            sum: match keys.sum.value.as_deref() {
                Some([]) => Some(Vec::new()),
                _ => keys.sum.is_written().then(|| self.names(keys.sum)),
            },
            then: then.into_iter().map(|pass| pass.value).collect(),
            cutoff: keys.cutoff.value,
            carry_forward: keys.carry_forward.value,
            version: keys.version.value,
            append_only: false,
            sources: sources.both()?,
        })
    }

    /// The name as `sources` spells it.
    pub(super) fn source_named(&mut self, name: &At<String>) -> Option<At<String>> {
        let found = find(name, &self.has_period_by, "sources");
        let index = self.parse(name, |_| found)?;
        Some(name.with(self.has_period_by.get_index(index)?.0.clone()))
    }

    fn refuse_contradictions(&mut self, keys: &MatchKeys, sources: &Sides<Option<At<String>>>) {
        self.needs_period(&keys.carry_forward);
        let mistakes = &mut self.mistakes;
        keys.ignore.excludes(&keys.compare, mistakes);
        keys.sum.needs(&keys.group, mistakes);
        keys.version.needs(&keys.cutoff, mistakes);

        let is_itself = sources.left.is_some() && sources.left.as_deref() == sources.right.as_deref();
        keys.right.refuse_if(is_itself, "is the same source as `left`", "name the source to compare it with", mistakes);

        let is_zero = keys.carry_forward.value.as_ref().is_some_and(|span| span.is_zero());
        keys.carry_forward.refuse_if(is_zero, "of zero carries nothing", "give a span such as `30 days`", mistakes);

        for source in sources.iter().flatten() {
            let lacks = self.has_period_by.get(&source.value) == Some(&Some(false));
            let cure = format!("name the time field of `{}` in its `period_by`", source.value);
            keys.cutoff.refuse_if(lacks, &format!("needs `period_by` in `{}`", source.value), &cure, mistakes);
        }
        // Only the neighbouring periods are read.
        if let (Some(margin), Some(schedule)) = (&keys.cutoff.value, &self.schedule) {
            let period = SignedDuration::from_hours(match schedule.every {
                Every::Hour => 1,
                Every::Day => 24,
                Every::Month => 28 * 24,
            });
            let cure = "use `carry_forward` for rows that come so late";
            keys.cutoff.refuse_if(margin.value > period, "is longer than a period", cure, mistakes);
        }

        let windows = keys.then.value.iter().flatten().map(|pass| &pass.within).chain([&keys.tolerance]);
        let mut tolerances = windows.flat_map(|key| &key.value).flat_map(|named| &named.0);
        // One that could not be read may have been meant as business days.
        let has_use = tolerances.any(|(_, it)| matches!(it.as_deref(), None | Some(Tolerance::BusinessDays(..))));
        let cure = "write a window such as `3 business days`, or remove `holidays`";
        keys.holidays.refuse_if(!has_use, "has no effect, as nothing counts business days", cure, mistakes);
    }

    /// The pass, at the place of its name.
    fn pass(&mut self, keys: PassKeys, holidays: &Arc<[Date]>) -> Option<At<Pass>> {
        let key = self.names(keys.key);
        Some(keys.name.value?.map(|name| Pass { name: name.0, key, within: tolerances(keys.within, holidays) }))
    }

    fn ageing(&mut self, key: Key<Vec<Days>>) -> Vec<u32> {
        let Some(days) = &key.value else { return AGEING_DAYS.to_vec() };
        let days: Vec<u32> = days.iter().map(|days| days.0).collect();
        let ascends = !days.is_empty() && days.is_sorted_by(|a, b| a < b);
        key.refuse_if(!ascends, "must list days in ascending order", "write it as `[7, 30, 60]`", &mut self.mistakes);
        days
    }
}

fn tolerances(key: Key<Named<At<Tolerance>>>, holidays: &Arc<[Date]>) -> Vec<(At<String>, At<Tolerance>)> {
    let with_holidays = |tolerance| match tolerance {
        Tolerance::BusinessDays(days, _) => Tolerance::BusinessDays(days, holidays.clone()),
        other => other,
    };
    key.value.unwrap_or_default().sound().map(|(field, tolerance)| (field, tolerance.map(with_holidays))).collect()
}
