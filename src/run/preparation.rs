//! How each source was read, in words, for the reports' basis of preparation.

use itertools::Itertools;
use jiff::tz::TimeZone;

use crate::job::{At, Case, FieldSpec, Given, Input, Job, Mapping, Source, Truncate, Unit};
use crate::model::{FieldRecipe, Preparation};
use crate::text::TimeFormat;

pub fn of(job: &Job, source: &Source) -> Preparation {
    let listed = |names: &[At<String>]| names.iter().map(|name| name.as_str()).join(", ");
    let latest = source.latest.as_ref().map(|latest| {
        let deleted = latest.deleted.as_deref().map_or(String::new(), |sql| format!(", unless {sql}"));
        format!("the last row per {} by {}{deleted}", listed(&latest.per), listed(&latest.by))
    });
    Preparation {
        filter: source.filter.as_deref().cloned(),
        latest,
        period_by: source.period_by.as_deref().cloned(),
        fields: source.fields.iter().map(|field| recipe(job, field)).collect(),
        other_columns: source.other_columns,
    }
}

/// As a job would write it.
pub fn zone_name(zone: &TimeZone) -> String {
    zone.iana_name().map_or_else(|| zone.to_offset(jiff::Timestamp::UNIX_EPOCH).to_string(), str::to_owned)
}

fn recipe(job: &Job, field: &FieldSpec) -> FieldRecipe {
    let (Input::Column(from) | Input::Sql(from)) = &*field.input;
    let mut tables = Tables::default();
    let steps = [
        field.trim.then(|| "trimmed".to_owned()),
        field.case.map(|case| format!("in {} case", if case == Case::Lower { "lower" } else { "upper" })),
        field.map.as_ref().map(|map| format!("translated by {}", tables.name(map))),
        field.kind.as_deref().map(|kind| format!("read as {kind:?}").to_lowercase()),
        field.format.as_deref().map(|format| match format {
            TimeFormat::Pattern(pattern) => format!("written as {pattern}"),
            TimeFormat::EpochSeconds => "in seconds since 1970".to_owned(),
            TimeFormat::EpochMillis => "in milliseconds since 1970".to_owned(),
            TimeFormat::EpochMicros => "in microseconds since 1970".to_owned(),
            TimeFormat::Excel => "as Excel day numbers".to_owned(),
        }),
        field.timezone.as_ref().map(|zone| format!("time zone {}", tables.given(zone, zone_name))),
        field.currency.as_ref().map(|currency| {
            format!("currency {}", tables.given(currency, |currency| job.currencies.code(*currency).to_owned()))
        }),
        field.unit.as_deref().map(|unit| match unit {
            Unit::Minor => "from minor units".to_owned(),
            Unit::Factor(factor) => format!("multiplied by the factor {}", tables.given(factor, ToString::to_string)),
        }),
        field.convert.as_ref().map(|convert| {
            format!("converted to {} at the rates in {}", job.currencies.code(convert.to), tables.name(&convert.rates))
        }),
        field.as_of.as_deref().map(|date| format!("with the table rows valid on {date}")),
        field.round.as_deref().map(|places| format!("rounded to {}", crate::model::counted((*places).into(), "place"))),
        field.truncate.as_deref().map(|precision| match precision {
            Truncate::Millisecond => "cut to the millisecond".to_owned(),
            Truncate::Second => "cut to the second".to_owned(),
            Truncate::Day => "cut to the day".to_owned(),
        }),
    ];
    FieldRecipe {
        name: field.name.value.clone(),
        from: from.clone(),
        steps: steps.into_iter().flatten().collect(),
        mappings: tables.0.into_iter().unique().collect(),
    }
}

/// The mapping tables that a field's steps have named so far.
#[derive(Default)]
struct Tables(Vec<String>);

impl Tables {
    fn name(&mut self, mapping: &Mapping) -> String {
        self.0.push(mapping.name.clone());
        format!("table {}", mapping.name)
    }

    fn given<T>(&mut self, given: &Given<T>, spell: impl Fn(&T) -> String) -> String {
        match given {
            Given::Fixed(value) => spell(value),
            Given::Lookup(lookup) => {
                let through = lookup.map.as_ref().map_or(String::new(), |map| format!(" through {}", self.name(map)));
                format!("from column {}{through}", *lookup.column)
            }
        }
    }
}
