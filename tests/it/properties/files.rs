//! Writes a case's records as Parquet, each source in its own units, zones and codes.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, Date32Array, Decimal128Array, Float64Array, Int64Array, RecordBatch, StringArray,
    TimestampMicrosecondArray,
};
use fastrand::Rng;
use itertools::Itertools;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use tieout::model::Sides;

use super::case::{Case, Record, Source, new_york};
use super::plain::{Origin, day_number, exponent};
use super::workspace::Workspace;

/// Each record, and where it was written.
pub type Written = Sides<Vec<(Origin, Record)>>;

/// Writes the job and its sources, with the order of the rows, the files and the row groups left to chance.
pub fn write_case(workspace: &Workspace, case: &Case, rng: &mut Rng) -> Written {
    write_job(workspace, case);
    case.sources.as_ref().map(|source| {
        let mut records = source.records.clone();
        rng.shuffle(&mut records);
        let files = rng.usize(1..=3);
        let by_file = records.into_iter().into_group_map_by(|record| {
            let partition = record.filed.map_or(String::new(), |day| format!("dt={day}/"));
            format!("{}/{partition}{}.parquet", source.name, rng.usize(..files))
        });
        let mut written = Vec::new();
        for (file, records) in by_file.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)) {
            let rows_per_group = records.len().div_ceil(rng.usize(1..=4));
            workspace.write_parquet(&file, &batch(source, &records, &file), rows_per_group);
            written.extend((1..).zip(records).map(|(row, record)| ((file.clone(), row), record)));
        }
        written
    })
}

pub fn write_job(workspace: &Workspace, case: &Case) {
    case.job_files().iter().for_each(|(name, text)| workspace.write_text(name, text));
}

/// A column holds the name of the `file`, so that no file is taken for a copy of another.
pub fn batch(source: &Source, records: &[Record], file: &str) -> RecordBatch {
    let records = || records.iter();
    let decimals = |places: u32, digits: &dyn Fn(&Record) -> Option<i128>| -> ArrayRef {
        let digits = records().map(|record| Some(digits(record)? * 10i128.pow(source.spare_places)));
        let precision = if source.records.iter().any(is_wide) { 34 } else { 15 };
        let scale = (places + source.spare_places) as i8;
        Arc::new(digits.collect::<Decimal128Array>().with_precision_and_scale(precision, scale).unwrap())
    };
    let amounts = match source.in_minor_units {
        true if source.records.iter().any(is_wide) => decimals(0, &|record| record.amount),
        true => Arc::new(records().map(|record| record.amount.map(|amount| amount as i64)).collect::<Int64Array>()),
        false => decimals(3, &|record| Some(record.amount? * 10i128.pow(3 - exponent(record.currency).unwrap_or(2)))),
    };
    let zone = if source.in_local_time { TimeZone::UTC } else { new_york() };
    let stored = |(clock, is_later): (DateTime, bool)| {
        let readings = zone.to_ambiguous_timestamp(clock);
        if is_later { readings.later() } else { readings.earlier() }.unwrap().as_microsecond()
    };
    let times: TimestampMicrosecondArray = records().map(|record| record.at.map(stored)).collect();
    let booked: TimestampMicrosecondArray = records().map(|record| Some(record.booked?.as_microsecond())).collect();
    let status = |status: &str| if source.in_codes { status[..1].to_uppercase() } else { status.to_owned() };
    let columns: [(&str, ArrayRef); 14] = [
        ("file", Arc::new(StringArray::from_iter_values(records().map(|_| file)))),
        ("id", Arc::new(records().map(|record| record.id.as_deref()).collect::<StringArray>())),
        ("line", Arc::new(records().map(|record| record.line).collect::<Int64Array>())),
        ("amount", amounts),
        ("currency", Arc::new(records().map(|record| record.currency).collect::<StringArray>())),
        ("at", Arc::new(times.with_timezone_opt((!source.in_local_time).then_some("UTC")))),
        ("booked", Arc::new(booked.with_timezone("UTC"))),
        ("count", Arc::new(records().map(|record| record.count).collect::<Int64Array>())),
        ("day", Arc::new(records().map(|record| record.day.map(day_number)).collect::<Date32Array>())),
        ("note", Arc::new(records().map(|record| record.note.as_deref()).collect::<StringArray>())),
        ("ratio", Arc::new(records().map(|record| record.ratio).collect::<Float64Array>())),
        ("status", Arc::new(records().map(|record| record.status.map(status)).collect::<StringArray>())),
        ("version", Arc::new(records().map(|record| record.version).collect::<Int64Array>())),
        ("weight", decimals(2, &|record| record.weight)),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn is_wide(record: &Record) -> bool {
    record.amount.iter().chain(&record.weight).any(|digits| digits.abs() > 1_000_000_000)
}
