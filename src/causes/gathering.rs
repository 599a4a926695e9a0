//! Breaks that gather in one value of a field, one hour or one file, beyond its share of all rows.

use datafusion::arrow::array::{Array, AsArray, StringViewArray};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{is_not_null, nullif};
use datafusion::arrow::datatypes::DataType;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::base::{Facet, HOUR_SECONDS, Rates};
use super::breaks::Breaks;
use super::cure::{cause, quoted};
use super::{Suspect, chance, commonest};
use crate::error::Result;
use crate::model::{Cause, CauseKind, Side, Sides};

const LEAST_GATHERED: usize = 10;
/// A gathering holds at least one in so many breaks.
const LEAST_ONE_IN: usize = 5;

/// Each break's label, from the first of `sides` that has one. A pair that differs in the field has none: its value
/// there is the fault, and not where the fault is.
fn labels(facet: &Facet, sides: Sides<bool>, breaks: &Breaks) -> Result<StringViewArray> {
    let field = match facet {
        Facet::File(side) => return facet.labels(breaks.lineage(*side)?),
        Facet::Value(field) | Facet::Hour(field) => field,
    };
    let of = |side| facet.labels(breaks.values(field, side)?);
    if !(sides.left && sides.right) {
        return of(if sides.left { Side::Left } else { Side::Right });
    }
    let (left, right) = (of(Side::Left)?, of(Side::Right)?);
    let either = zip(&is_not_null(&left)?, &left, &right)?;
    Ok(nullif(&either, &breaks.listing(field)?.into())?.as_string_view().clone())
}

pub(super) fn suspects(sample: &Breaks, base: &Rates) -> Result<Vec<Suspect<'static>>> {
    let mut suspects = Vec::new();
    for facet in base.facets() {
        let rates = base.get(facet);
        let sides = rates.map(|rate| rate.is_some());
        let seen = labels(facet, sides, sample)?;
        let rows = seen.len() - seen.null_count();
        for (label, hits) in commonest(seen.iter().flatten(), LEAST_ONE_IN) {
            let chance = rates.iter().flatten().map(|rate| rate.at_most(label)).fold(0.0, f64::max);
            if hits < LEAST_GATHERED || hits * LEAST_ONE_IN < sample.len() || !chance::is_beyond(hits, rows, chance) {
                continue;
            }
            let side = if sides.left { Side::Left } else { Side::Right };
            let Some(cause) = describe(facet, label, side, sample) else { continue };
            let (facet, label) = (facet.clone(), label.to_owned());
            suspects.push(Suspect::new(cause, move |breaks| {
                Ok(labels(&facet, sides, breaks)?.iter().map(|own| own == Some(&label)).collect())
            }));
        }
    }
    Ok(suspects)
}

fn describe(facet: &Facet, label: &str, side: Side, sample: &Breaks) -> Option<Cause> {
    let subject = sample.subject;
    let (kind, field, place, cure) = match facet {
        Facet::Value(field) => (
            CauseKind::InValue,
            Some(&field[..]),
            format!("where {field} is {}", quoted(label)),
            "Ask what the two systems do differently with these rows. If one leaves them out by design, leave them \
             out of the other with `where`.",
        ),
        Facet::Hour(field) => {
            let start = Timestamp::from_second(label.parse::<i64>().ok()?.checked_mul(HOUR_SECONDS)?).ok()?;
            let hour = match sample.values(field, side).ok()?.data_type() {
                DataType::Timestamp(_, Some(_)) => {
                    start.to_zoned_datetime(subject.job.zone()).strftime("%F %R %:z").to_string()
                }
                _ => start.to_zoned_datetime(TimeZone::UTC).strftime("%F %R").to_string(),
            };
            let cure = "Look for an outage or a release in that hour. If it is the period's first or last, the rows \
                        may only be late: see `cutoff`.";
            (CauseKind::InHour, Some(&field[..]), format!("where {field} is in the hour from {hour}"), cure)
        }
        Facet::File(side) => {
            let (source, path) = (&subject.sources[*side].name, subject.paths[*side].get_index(label.parse().ok()?)?);
            let cure = "Check that this file is the right one, and that its counterpart is whole.";
            (CauseKind::InFile, None, format!("in one file of {}, {path}", **source), cure)
        }
    };
    Some(cause(kind, field, format!("Breaks are far more common {place}."), cure.to_owned(), None))
}
