//! Times: the zone of a side that has none, the skew between two clocks, and a time against a date.

use itertools::{Itertools, iproduct};
use jiff::SignedDuration;

use super::codes::{self, LEAST_PAIRS};
use super::column::{Column, Table};
use super::names;
use super::reading::{SECOND, Times};
use super::rule::{Agreement, Fit, Rule, Setting, TOKEN};
use super::zones::{HOUR, MOST_SKEW, Zone, usual_offset, well_known};
use crate::model::{Side, Sides, grouped};
use crate::normalise::day_of;

const DAY: i64 = 24 * HOUR;
/// The tolerances that are drafted, in milliseconds.
const STEPS: [i64; 21] = [
    1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 3000, 5000, 10_000, 15_000, 30_000, 45_000, 60_000, 120_000,
    180_000, 300_000,
];
/// Clocks that are kept in time lie closer than this.
const USUAL_SKEW: i64 = 10 * SECOND;
/// A simple explanation that fits this share of the pairs leaves no room for a more elaborate one.
const GOOD_ENOUGH: f64 = 0.98;

fn spell(micros: i64) -> String {
    format!("{:#}", SignedDuration::from_micros(micros))
}

/// The tolerance for the ascending `gaps` between paired times: where their bulk ends. Late rows lie beyond an empty
/// stretch or form a heap of their own, and so stay breaks. Skew touches many rows; a few that differ are faults.
fn skew(gaps: &[i64]) -> Option<i64> {
    let up_to = |limit: i64| gaps.partition_point(|gap| *gap <= limit);
    let (exact, near) = (up_to(0), up_to(MOST_SKEW));
    let usual = *gaps.get(exact.midpoint(near))?;
    // Clocks that show whole seconds hide most of a smaller skew.
    let least = gaps.len() / if usual <= SECOND { 20 } else { 4 };
    (near - exact >= least.max(LEAST_PAIRS)).then_some(())?;
    let mut steps = STEPS.iter().map(|millis| millis * 1000).skip_while(|step| *step < usual);
    let mut tolerance = steps.next()?;
    let mut last_gain = up_to(tolerance) - exact;
    for step in steps.take_while(|step| *step <= 20 * usual) {
        let (gain, is_tail) = (up_to(step) - up_to(tolerance), up_to(tolerance) * 10 >= near * 9);
        if is_tail && (gain == 0 || gain > last_gain) {
            break;
        }
        if gain > 0 {
            (tolerance, last_gain) = (step, gain);
        }
    }
    Some(tolerance)
}

struct Clocks<'a> {
    pair: Sides<&'a Column>,
    times: Sides<&'a Times>,
}

fn both(first: &[Option<i64>], second: &[Option<i64>]) -> Vec<(i64, i64)> {
    first.iter().zip(second).filter_map(|(a, b)| a.zip(*b)).collect()
}

impl Clocks<'_> {
    fn rule(&self, as_date: bool) -> Rule {
        Rule::of(Sides::from_fn(|side| self.times[side].keys(self.pair[side], as_date)))
    }

    /// Completes `rule`, under which the sides have these times, with the skew that is left.
    fn fit(mut rule: Rule, a: &[Option<i64>], b: &[Option<i64>], price: f64) -> Fit {
        let gaps = both(a, b).iter().map(|(a, b)| (a - b).abs()).sorted_unstable().collect_vec();
        let tolerance = skew(&gaps);
        if let Some(tolerance) = tolerance {
            let (within, beyond) = gaps.split_at(gaps.partition_point(|gap| *gap <= tolerance));
            let mut finding = format!("The clocks lie up to {} apart", spell(within.last().copied().unwrap_or(0)));
            finding += &beyond.first().map_or(".".to_owned(), |least| {
                format!("; the {} pairs that lie {} or more apart stay breaks.", grouped(beyond.len()), spell(*least))
            });
            rule.evidence.push(finding);
            let doubt =
                format!("A tolerance of {} is wide for clocks. Remove it if such delays matter.", spell(tolerance));
            rule.doubts.extend((tolerance > USUAL_SKEW).then_some(doubt));
        }
        rule.tolerance = tolerance.map(spell);
        Fit { rule, agreement: Agreement::of(a, b, |a, b| (a - b).abs() <= tolerance.unwrap_or(0)), price }
    }

    fn as_they_stand(&self) -> Fit {
        Self::fit(self.rule(false), &self.times.left.values, &self.times.right.values, 2.0 * TOKEN)
    }

    /// Instants that lie hours apart are the same column, and a fault in every row.
    fn mislabelled(&self) -> Option<Fit> {
        let (left, right) = (&self.times.left.values, &self.times.right.values);
        let offset = usual_offset(&both(left, right)).filter(|offset| *offset != 0)?;
        let mut rule = self.rule(false);
        rule.doubts.push(format!(
            "Both sides state a zone, yet they lie {} apart, so every pair is a break. The count is of the pairs that \
             would agree if one side were moved, as `sql` can.",
            spell(offset.abs())
        ));
        Some(Self::fit(rule, left, &right.iter().map(|time| Some((*time)? + offset)).collect_vec(), 4.0 * TOKEN))
    }

    /// The local times of `side` in the zone that fits the `instants` of the other.
    fn in_one_zone(&self, side: Side, instants: &[Option<i64>], mut rule: Rule, price: f64) -> Option<Fit> {
        let (column, local) = (self.pair[side], &self.times[side].values);
        let zone = Zone::of(&both(local, instants))?;
        rule.keys[side].push(("timezone", Setting::word(&zone.name)));
        match zone.name.as_str() {
            "UTC" => rule.evidence.push(format!("{column} is in UTC.")),
            name if zone.is_fixed() => rule.doubts.push(format!(
                "{column} is at {name} throughout. If its clocks change in summer, write the name of its zone."
            )),
            name => rule.evidence.push(format!("{column} changes its clocks as {name} does.")),
        }
        let own = local.iter().zip(instants).map(|(local, near)| zone.instant((*local)?, near.unwrap_or(0)));
        Some(Self::fit(rule, &own.collect_vec(), instants, price))
    }

    /// The local times of `side` in a zone for each code of `column`, which may be the zone's name.
    fn in_zones_by(&self, side: Side, column: &Column) -> Option<Fit> {
        let (local, instants) = (&self.times[side].values, &self.times[side.other()].values);
        let (groups, usual) = (codes::rows_by_code(column), Zone::of(&both(local, instants))?);
        let are_names = groups.keys().all(|code| Zone::named(code).is_some());
        let (mut own, mut table) = (vec![None; local.len()], Vec::new());
        for (code, rows) in groups {
            let pairs = rows.iter().filter_map(|row| local[*row].zip(instants[*row])).collect_vec();
            let found =
                if are_names { Zone::named(code) } else { Zone::of(&pairs).filter(|_| pairs.len() >= LEAST_PAIRS) };
            let note = codes::note(found.as_ref().map(|zone| zone.fitting(&pairs)), pairs.len());
            let zone = found.unwrap_or_else(|| usual.clone());
            for row in rows {
                own[row] = local[row].and_then(|local| zone.instant(local, instants[row].unwrap_or(0)));
            }
            table.push([code.to_owned(), zone.name, note]);
        }
        let mut rule = self.rule(false);
        let lookup = Setting::Lookup { column: column.name().to_owned(), table: (!are_names).then_some(table) };
        rule.keys[side].push(("timezone", lookup));
        let (sentences, price) =
            if are_names { (&mut rule.evidence, 0.0) } else { (&mut rule.doubts, 1.0 - GOOD_ENOUGH) };
        sentences.push(format!("The zone of {} depends on `{}`.", self.pair[side], column.name()));
        Some(Self::fit(rule, &own, instants, price))
    }

    /// Of two local times only the difference is known, so the other side is taken to be in `reference`.
    fn against(&self, side: Side, reference: &Zone, price: f64) -> Option<Fit> {
        let (other, mut rule) = (side.other(), self.rule(false));
        rule.keys[other].push(("timezone", Setting::word(&reference.name)));
        let is_stated = reference.is_fixed() && names::is_utc(self.pair[other].name());
        let doubt = format!("Neither side states a zone. {} is taken to be in {}.", self.pair[other], reference.name);
        rule.doubts.extend((!is_stated).then_some(doubt));
        let instants = self.times[other].values.iter().map(|time| reference.instant((*time)?, 0)).collect_vec();
        self.in_one_zone(side, &instants, rule, if is_stated { price - TOKEN } else { price })
    }

    fn times_of_day(&self, tables: &Sides<Table>) -> Option<Fit> {
        let needs_more = |fit: &Fit| fit.agreement.share() < GOOD_ENOUGH;
        match Side::BOTH.into_iter().filter(|side| !self.times[*side].is_zoned).collect_vec()[..] {
            [] => Fit::best([self.as_they_stand()].into_iter().chain(self.mislabelled())),
            [side] => {
                let simple = self.in_one_zone(side, &self.times[side.other()].values, self.rule(false), 2.0 * TOKEN)?;
                let is_open = needs_more(&simple);
                let columns = tables[side].iter().filter(|column| is_open && codes::of(column).is_some());
                Fit::best([simple].into_iter().chain(columns.filter_map(|column| self.in_zones_by(side, column))))
            }
            _ => {
                let utc = Zone::fixed(0)?;
                let shifted = Side::BOTH.into_iter().filter_map(|side| self.against(side, &utc, 4.0 * TOKEN));
                let simple = Fit::best([self.as_they_stand()].into_iter().chain(shifted))?;
                let is_open = needs_more(&simple) && simple.agreement.is_telling();
                let others = well_known().filter(|_| is_open).filter_map(|zone| self.against(Side::Left, &zone, 0.005));
                Fit::best([simple].into_iter().chain(others))
            }
        }
    }

    /// The times of `side` against the other's dates.
    fn days(&self, side: Side) -> Option<Fit> {
        let (times, dates) = (self.times[side], &self.times[side.other()].values);
        // If most times are at midnight, one that is not is a difference.
        let at_midnight = Agreement::of(&times.values, dates, i64::eq);
        if !times.is_zoned && at_midnight.share() > 0.5 {
            let mut rule = self.rule(false);
            rule.keys[side.other()].retain(|(key, _)| *key != "type");
            rule.keys[side.other()].insert(0, ("type", Setting::word("timestamp")));
            return Some(Fit { rule, agreement: at_midnight, price: 2.0 * TOKEN });
        }
        let in_zone = |zone: Zone| {
            let day = |time: &Option<i64>| Some(day_of((*time)?.div_euclid(SECOND), &zone.rules) * DAY);
            let agreement = Agreement::of(&times.values.iter().map(day).collect_vec(), dates, i64::eq);
            let mut rule = self.rule(true);
            rule.evidence.push(format!("Only the date of {} is compared.", self.pair[side]));
            if times.is_zoned {
                rule.keys[side].push(("timezone", Setting::word(&zone.name)));
                rule.doubts.push(format!("The dates fit best if the day ends in {}.", zone.name));
            }
            Fit { rule, agreement, price: 2.0 * TOKEN }
        };
        let offsets = (0..=28).flat_map(|halves| [halves * HOUR / 2, -halves * HOUR / 2]).filter_map(Zone::fixed);
        Fit::best(offsets.chain(well_known()).take(if times.is_zoned { usize::MAX } else { 1 }).map(in_zone))
    }
}

pub fn fit(pair: Sides<&Column>, tables: &Sides<Table>) -> Option<Fit> {
    let fit = |(left, right): (&Times, &Times)| {
        let are_times = !(left.is_counted && right.is_counted) || pair.iter().all(|it| names::is_time(it.name()));
        let pairs = both(&left.values, &right.values);
        let are_close = pairs.iter().filter(|(a, b)| (a - b).abs() < 2 * DAY).count() * 2 > pairs.len();
        let clocks = (are_times && are_close).then_some(Clocks { pair, times: Sides::new(left, right) })?;
        match (left.has_time, right.has_time) {
            (true, true) => clocks.times_of_day(tables),
            (true, false) => clocks.days(Side::Left),
            (false, true) => clocks.days(Side::Right),
            (false, false) => None,
        }
    };
    Fit::best(iproduct!(pair.left.times(), pair.right.times()).filter_map(fit))
}
