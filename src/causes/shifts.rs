//! Times that lie whole or half hours apart, as when one side's zone is wrong.

use datafusion::arrow::buffer::BooleanBuffer;
use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::breaks::{Breaks, as_floats};
use super::cure::{cause, keys_to_add, spec};
use super::{Differing, Suspect, chance, commonest};
use crate::error::Result;
use crate::job::Given;
use crate::model::{Cause, CauseKind, DiffColumn, Side, Sides, counted};
use crate::normalise::Kind;
use crate::values::ticks;

/// In minutes, as are all shifts.
const QUARTER: i64 = 15;
const HOUR: i64 = 60;
const DAY: i64 = 24 * HOUR;
const FURTHEST_OFFSET: i64 = 14 * HOUR;
/// Nepal, Eucla and the Chatham Islands.
const ODD_OFFSETS: [i64; 3] = [345, 525, 765];
const MOST_SHIFTS: usize = 3;
const LEAST_CHANCE: f64 = 1e-3;

fn is_between_zones(shift: i64) -> bool {
    shift != 0 && shift.abs() < DAY && (shift % (HOUR / 2) == 0 || ODD_OFFSETS.contains(&shift.abs()))
}

/// Whether the times would agree once they are moved. No tolerance reaches from one shift to the next.
fn fits(seconds: f64, shift: i64, field: Differing) -> bool {
    (seconds - (shift * 60) as f64).abs() <= field.skew_seconds.min((QUARTER * 30) as f64) + 1e-9
}

/// Left minus right, and the rows in which that counts.
fn seconds(field: &str, breaks: &Breaks) -> Result<(Vec<f64>, BooleanBuffer)> {
    let deltas = as_floats(breaks.part(field, Side::Left, DiffColumn::DELTA)?)?;
    Ok((deltas.values().to_vec(), breaks.differing_in(field)?))
}

pub(super) fn suspects<'a>(field: Differing<'a>, sample: &Breaks) -> Result<Vec<Suspect<'a>>> {
    let (all, rows) = seconds(field.name, sample)?;
    let apart = rows.set_indices().map(|row| all[row]).collect_vec();
    let nearest = |seconds: &f64| {
        let shift = (seconds / (QUARTER * 60) as f64).round() as i64 * QUARTER;
        (is_between_zones(shift) && fits(*seconds, shift, field)).then_some(shift)
    };
    let share = |shift: i64| apart.iter().filter(|it| fits(**it, shift, field)).count() as f64 / apart.len() as f64;
    let mut suspects = Vec::new();
    for (shift, hits) in commonest(apart.iter().filter_map(nearest), MOST_SHIFTS) {
        // Random delays, be they of any length or of whole hours, would fit the shifts around it as often.
        let around =
            |step: i64| [-3, -2, -1, 1, 2, 3].map(|steps| share(shift + step * steps)).iter().sum::<f64>() / 6.0;
        let few = (2.0 * field.skew_seconds / (HOUR * 60) as f64).min(1.0 / apart.len() as f64);
        let chance = [around(QUARTER), around(HOUR), few].into_iter().fold(LEAST_CHANCE, f64::max);
        let row = rows.set_indices().find(|row| fits(all[*row], shift, field));
        let is_cause = chance::is_nearly_all(hits, apart.len()) || chance::is_beyond(hits, apart.len(), chance);
        let Some(row) = row.filter(|_| is_cause) else { continue };
        let (times, per_second) = ticks(sample.values(field.name, Side::Left)?)?;
        let when = Timestamp::from_second(times.value(row) / per_second).unwrap_or_default();
        suspects.push(Suspect::new(describe(shift, field, when, sample), move |breaks| {
            let (all, rows) = seconds(field.name, breaks)?;
            Ok(&rows & &BooleanBuffer::collect_bool(all.len(), |row| fits(all[row], shift, field)))
        }));
    }
    Ok(suspects)
}

fn timezone(offset: i64) -> String {
    format!("timezone: \"{}{:02}:{:02}\"", if offset < 0 { '-' } else { '+' }, offset.abs() / HOUR, offset.abs() % HOUR)
}

/// `when` is the time of one of the pairs, at which the job's zones have their offsets.
fn describe(shift: i64, Differing { name, kind, .. }: Differing, when: Timestamp, sample: &Breaks) -> Cause {
    let (sources, later) = (sample.subject.sources, if shift > 0 { Side::Left } else { Side::Right });
    let parts = [(shift.abs() / HOUR, "hour"), (shift.abs() % HOUR, "minute")].into_iter().filter(|part| part.0 > 0);
    let span = parts.map(|(count, unit)| counted(count as u64, unit)).join(" ");
    let finding =
        format!("{name} in {} is {span} later than in {}.", *sources[later].name, *sources[later.other()].name);

    let offset = |zone: &TimeZone| i64::from(zone.to_offset(when).seconds() / 60);
    let ahead = Sides::new(shift, -shift);
    let stated = Side::BOTH.into_iter().filter_map(|side| match spec(sources[side], name)?.timezone.as_deref()? {
        Given::Fixed(zone) => Some((side, offset(zone) + ahead[side])),
        Given::Lookup(_) => None,
    });
    let mut changes = match kind {
        Kind::Time { zoned: Some(false) } => vec![(later, shift.abs()), (later.other(), 0)],
        _ => stated.min_by_key(|(_, offset)| offset.abs()).into_iter().collect(),
    };
    if changes.iter().any(|(_, offset)| offset.abs() > FURTHEST_OFFSET) {
        changes.clear();
    }
    let cure = match changes.is_empty() {
        true => "One export writes local times as if they were UTC. Correct it there, or shift the field with `sql`.",
        false => {
            "Say which zone the times are in. Where clocks change in summer, write its name in place of the offset."
        }
    };
    let keys = changes.iter().map(|(side, offset)| (sources[*side], timezone(*offset)));
    cause(
        CauseKind::TimeShift,
        Some(name),
        finding,
        cure.to_owned(),
        (!changes.is_empty()).then(|| keys_to_add(name, keys)),
    )
}
