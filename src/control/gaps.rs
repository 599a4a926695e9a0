//! Days or hours of the period that have no file, or no row.

use std::collections::BTreeSet;
use std::sync::Mutex;

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::{DataType, Date32Type};
use itertools::Itertools;
use jiff::Timestamp;
use jiff::civil::Weekday;
use jiff::tz::TimeZone;

use super::Delivery;
use super::reader::Reader;
use crate::error::{Error, Result};
use crate::job::{At, NoGaps};
use crate::model::{ControlFailure, Every, Period, Schedule};
use crate::normalise::Kind;
use crate::values::{DAY_SECONDS, ticks};
use crate::workers::lock;

pub struct GapsPlan<'a> {
    delivery: Delivery<'a>,
    gaps: &'a NoGaps,
    /// The days or hours that must be there.
    steps: Vec<Period>,
    reader: Option<Reader<'a>>,
}

impl<'a> GapsPlan<'a> {
    pub fn new(delivery: Delivery<'a>, gaps: &'a At<NoGaps>) -> Result<Self> {
        let (every, schedule) = (gaps.every.name(), Schedule { every: gaps.every, zone: delivery.setting.job.zone() });
        let hours = delivery.setting.period.into_iter().flat_map(Period::hours);
        let mut steps: Vec<Period> = hours.map(|hour| schedule.containing(hour)).try_collect()?;
        steps.dedup();
        if gaps.by.is_none()
            && let Some(step) = steps.first()
        {
            let around = [step.previous()?, step.clone(), step.next()?];
            let paths = &delivery.source.paths;
            if !paths.iter().all(|path| around.iter().flat_map(|step| path.expand(Some(step))).all_unique()) {
                let error = Error::job(format!("`{}` does not have a path for each {every}", delivery.dataset.name));
                let cure = format!("name the field that dates its rows: `{{ every: {every}, by: FIELD }}`");
                return Err(error.at(&gaps.place).help(cure));
            }
        }
        if let Some(holidays) = &gaps.business_days {
            steps.retain(|step| {
                let day = step.first_day();
                !matches!(day.weekday(), Weekday::Saturday | Weekday::Sunday) && holidays.binary_search(&day).is_err()
            });
        }
        let kind = if gaps.every == Every::Hour { Kind::Time { zoned: None } } else { Kind::Date };
        let reader = gaps.by.as_ref().map(|by| Reader::new(delivery, &[(by, kind)], gaps.filter.clone()));
        Ok(Self { delivery, gaps, steps, reader: reader.transpose()? })
    }

    pub fn run(&self) -> Result<Vec<ControlFailure>> {
        self.reader.as_ref().map_or_else(|| Ok(self.without_files()), |reader| self.without_rows(reader))
    }

    fn without_files(&self) -> Vec<ControlFailure> {
        let Delivery { source, dataset, .. } = self.delivery;
        let gaps = self.steps.iter().cartesian_product(&source.paths).filter_map(|(step, template)| {
            let paths = template.expand(Some(step));
            let path = paths.first().filter(|_| paths.iter().all(|path| dataset.empty_paths.contains(path)))?;
            Some(ControlFailure::new(format!("there is no file for {step}")).of(path))
        });
        gaps.collect()
    }

    fn without_rows(&self, reader: &Reader) -> Result<Vec<ControlFailure>> {
        let zone = self.delivery.setting.job.zone();
        let length = if self.gaps.every == Every::Hour { 3600 } else { DAY_SECONDS };
        let seen = Mutex::new(BTreeSet::new());
        // A row with no readable date fills no gap, so it cannot make this control pass.
        reader.read(|rows| {
            let seconds = clock_seconds(&rows.fields[0].array, &zone)?;
            lock(&seen).extend(seconds.into_iter().map(|second| second.div_euclid(length)).dedup());
            Ok(())
        })?;
        let seen = lock(&seen);
        let is_missing = |step: &&Period| !seen.contains(&on_clock(step.start().as_second(), &zone).div_euclid(length));
        let gaps = self.steps.iter().filter(is_missing);
        Ok(gaps.map(|step| ControlFailure::new(format!("there is no row for {step}"))).collect())
    }
}

fn on_clock(second: i64, zone: &TimeZone) -> i64 {
    second.saturating_add(Timestamp::from_second(second).map_or(0, |instant| zone.to_offset(instant).seconds().into()))
}

/// Dates and local times as they stand, and instants as the clocks of `zone` show them.
fn clock_seconds(times: &dyn Array, zone: &TimeZone) -> Result<Vec<i64>> {
    if let Some(days) = times.as_primitive_opt::<Date32Type>() {
        return Ok(days.iter().flatten().map(|day| i64::from(day) * DAY_SECONDS).collect());
    }
    let zone = if let DataType::Timestamp(_, Some(_)) = times.data_type() { zone } else { &TimeZone::UTC };
    let (ticks, per_second) = ticks(times)?;
    Ok(ticks.iter().flatten().map(|ticks| on_clock(ticks.div_euclid(per_second), zone)).collect())
}
