//! Local times to instants, and times to days.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, Date32Array, Int16Array, Int64Array, RecordBatch};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::{max, min};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp, civil};

use super::chain::Values;
use super::findings::Findings;
use super::lookup::Lookup;
use crate::error::Result;
use crate::model::parse_zone;
use crate::values::{DAY_SECONDS, UTC, relabel, spell_into, ticks};

/// The seconds of the years 0001 to 9999. Times outside them are taken as stored.
const YEARS: std::ops::Range<i64> = -62_135_596_800..253_402_300_800;

#[derive(Clone, Debug)]
pub enum ZoneOf {
    Fixed(TimeZone),
    Lookup(Lookup),
}

/// What a wall clock reading stands for.
enum Reading {
    /// With this offset, or if the clocks were put back, also so many seconds later.
    At {
        offset: i64,
        fold: i16,
    },
    Skipped,
}

/// A zone, with the stretches of local seconds around a batch's times in which its offset is plain.
struct Zone {
    zone: TimeZone,
    /// The start, the end and the offset.
    spans: Vec<(i64, i64, i64)>,
}

impl Zone {
    fn new(zone: TimeZone, first: i64, last: i64) -> Self {
        const MOST_SPANS: usize = 64;
        let (mut start, end) = (first.max(YEARS.start), last.saturating_add(1).min(YEARS.end));
        let mut spans = Vec::new();
        if let Ok(before) = Timestamp::from_second(start - 2 * DAY_SECONDS) {
            let mut offset = i64::from(zone.to_offset(before).seconds());
            let mut changes = zone.following(before);
            while start < end && spans.len() < MOST_SPANS {
                let Some(change) = changes.next() else {
                    spans.push((start, end, offset));
                    break;
                };
                let (at, next) = (change.timestamp().as_second(), i64::from(change.offset().seconds()));
                spans.push((start, (at + offset.min(next)).min(end), offset));
                (start, offset) = (start.max(at + offset.max(next)), next);
            }
            spans.retain(|(start, end, _)| start < end);
        }
        Self { zone, spans }
    }

    fn read(&self, second: i64) -> Reading {
        let plain = |offset| Reading::At { offset, fold: 0 };
        if let Some((_, end, offset)) = self.spans[..self.spans.partition_point(|span| span.0 <= second)].last()
            && second < *end
        {
            return plain(*offset);
        }
        let time = civil::datetime(1970, 1, 1, 0, 0, 0, 0).checked_add(SignedDuration::from_secs(second)).ok();
        match time.filter(|_| YEARS.contains(&second)).map(|time| self.zone.to_ambiguous_timestamp(time).offset()) {
            None => plain(0),
            Some(AmbiguousOffset::Unambiguous { offset }) => plain(offset.seconds().into()),
            Some(AmbiguousOffset::Gap { .. }) => Reading::Skipped,
            Some(AmbiguousOffset::Fold { before, after }) => {
                let fold = i16::try_from(before.seconds() - after.seconds()).unwrap_or(0);
                Reading::At { offset: before.seconds().into(), fold }
            }
        }
    }
}

/// Turns local times into instants, but for `zoned_rows`, which are instants already.
pub fn to_instants(
    values: &mut Values,
    of: &ZoneOf,
    zoned_rows: Option<&BooleanArray>,
    batch: &RecordBatch,
) -> Result<()> {
    let DataType::Timestamp(unit, None) = *values.array.data_type() else { return Ok(()) };
    let (local, per_second) = ticks(&values.array)?;
    let [first, last] = [min(&local), max(&local)].map(|ticks| ticks.unwrap_or(0).div_euclid(per_second));
    let is_local = |row: usize| local.is_valid(row) && !zoned_rows.is_some_and(|rows| rows.value(row));
    let mut findings = Findings::default();
    let (zones, places) = match of {
        ZoneOf::Fixed(zone) => (vec![Some(Zone::new(zone.clone(), first, last))], None),
        ZoneOf::Lookup(lookup) => {
            let names = lookup.evaluate(batch, &mut findings)?;
            let zone = |name: Option<&str>| Some(Zone::new(parse_zone(name?)?, first, last));
            let zones: Vec<_> = names.values.iter().map(zone).collect();
            names.check(&mut findings, |place| zones[place].is_none().then(|| "is not a time zone".to_owned()));
            findings.problems.retain(|(row, _)| is_local(*row));
            (zones, Some(names.places))
        }
    };

    let mut folds = vec![0; local.len()];
    let instants: Int64Array = match (&zones[..], zoned_rows) {
        // The usual batch: one offset serves every row.
        ([Some(Zone { spans, .. })], None)
            if let [(start, end, offset)] = spans[..]
                && start <= first
                && last < end
                && [first - DAY_SECONDS, last + DAY_SECONDS]
                    .iter()
                    .all(|second| second.checked_mul(per_second).is_some()) =>
        {
            local.unary::<_, Int64Type>(|ticks| ticks.wrapping_sub(offset * per_second))
        }
        _ => {
            let mut instants = local.values().to_vec();
            let mut readable = vec![true; local.len()];
            for row in (0..local.len()).filter(|row| is_local(*row)) {
                let zone = zones[places.as_ref().map_or(0, |places| places[row] as usize)].as_ref();
                let complaint = match zone.map(|zone| zone.read(instants[row].div_euclid(per_second))) {
                    Some(Reading::At { offset, fold }) => match instants[row].checked_sub(offset * per_second) {
                        Some(instant) => {
                            (instants[row], folds[row]) = (instant, fold);
                            continue;
                        }
                        None => Some("lies too far off to be given a zone"),
                    },
                    Some(Reading::Skipped) => Some("does not exist in its zone: the clocks were put forward"),
                    None => None,
                };
                readable[row] = false;
                if let Some(complaint) = complaint {
                    let mut time = String::new();
                    spell_into(&values.array, row, &mut time)?;
                    findings.problem(row, time, complaint);
                }
            }
            Int64Array::new(instants.into(), NullBuffer::union(local.nulls(), Some(&readable.into())))
        }
    };
    values.findings.absorb(findings, |row| row);
    values.array = relabel(&instants, DataType::Timestamp(unit, Some(UTC.into())))?;
    let never_folds = matches!(of, ZoneOf::Fixed(zone) if zone.to_fixed_offset().is_ok());
    values.fold = (!never_folds).then(|| Int16Array::from(folds));
    Ok(())
}

/// The day on which an instant falls in `zone`.
pub fn day_of(second: i64, zone: &TimeZone) -> i64 {
    let offset = Timestamp::from_second(second).map_or(0, |instant| zone.to_offset(instant).seconds());
    second.saturating_add(offset.into()).div_euclid(DAY_SECONDS)
}

/// The dates of local times as they stand, and of instants in `zone`.
pub fn to_dates(times: &dyn Array, zone: &TimeZone) -> Result<ArrayRef> {
    let zone = if let DataType::Timestamp(_, Some(_)) = times.data_type() { zone } else { &TimeZone::UTC };
    let (ticks, per_second) = ticks(times)?;
    let day = |ticks: i64| day_of(ticks.div_euclid(per_second), zone).clamp(i32::MIN.into(), i32::MAX.into()) as i32;
    let dates: Date32Array = ticks.unary(day);
    Ok(Arc::new(dates))
}

/// Cuts times down to a whole number of milliseconds.
pub fn truncate(times: &dyn Array, milliseconds: i64) -> Result<ArrayRef> {
    let (ticks, per_second) = ticks(times)?;
    let step = (per_second * milliseconds / 1000).max(1);
    relabel(
        &ticks.unary::<_, Int64Type>(|ticks| ticks.saturating_sub(ticks.rem_euclid(step))),
        times.data_type().clone(),
    )
}

/// Cuts instants down to the start of their day in `zone`.
pub fn to_day_starts(instants: &dyn Array, zone: &TimeZone) -> Result<ArrayRef> {
    let (ticks, per_second) = ticks(instants)?;
    let start = |ticks: i64| {
        let time = Timestamp::from_second(ticks.div_euclid(per_second)).ok()?.to_zoned_datetime(zone.clone());
        time.start_of_day().ok()?.timestamp().as_second().checked_mul(per_second)
    };
    relabel(&ticks.unary::<_, Int64Type>(|ticks| start(ticks).unwrap_or(ticks)), instants.data_type().clone())
}
