//! Placeholders: `{var.NAME}` is filled in when the job is loaded, and `{date}` and its kin for each period.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};

use crate::error::{Error, Result};
use crate::model::Period;

const PERIOD_PLACEHOLDERS: [(&str, &str); 5] =
    [("date", "%Y-%m-%d"), ("year", "%Y"), ("month", "%m"), ("day", "%d"), ("hour", "%H")];

/// The values of `{var.NAME}`, and which of them the job has used.
pub(super) struct Vars {
    pub values: BTreeMap<String, String>,
    pub used: BTreeSet<String>,
}

/// A path that may depend on the period.
#[derive(Clone, Debug)]
pub struct PathTemplate(Vec<Part>);

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    /// A strftime pattern.
    Time(String),
}

impl PathTemplate {
    /// Gives an error for each placeholder that is wrong.
    pub(super) fn parse(text: &str, vars: &mut Vars) -> Result<Self, Vec<Error>> {
        let mut pieces = text.split('{');
        let mut parts = vec![Ok(Part::Text(pieces.next().unwrap_or_default().to_owned()))];
        for piece in pieces {
            match piece.split_once('}') {
                Some((name, rest)) => parts.extend([placeholder(name, vars), Ok(Part::Text(rest.to_owned()))]),
                None => parts.push(Err(Error::job("a `{` is never closed").help("end the placeholder with `}`"))),
            }
        }
        let (parts, errors): (_, Vec<Error>) = parts.into_iter().partition_result();
        if errors.is_empty() { Ok(Self(parts)) } else { Err(errors) }
    }

    /// The path, if it is the same for every period.
    pub fn fixed(&self) -> Option<String> {
        self.fill(|_| None)
    }

    /// The distinct paths of a period, in time order. A placeholder finer than the period stands for each of its
    /// values. Only a job with a period can hold a path that needs one.
    pub fn expand(&self, period: Option<&Period>) -> Vec<String> {
        match (self.fixed(), period) {
            (None, Some(period)) => {
                let path = |hour| self.fill(|pattern| format(pattern, hour, period.zone()));
                period.hours().filter_map(path).unique().collect()
            }
            (fixed, _) => fixed.into_iter().collect(),
        }
    }

    fn fill(&self, time: impl Fn(&str) -> Option<String>) -> Option<String> {
        let fill = |part: &Part| match part {
            Part::Text(text) => Some(text.clone()),
            Part::Time(pattern) => time(pattern),
        };
        self.0.iter().map(fill).collect()
    }
}

fn format(pattern: &str, instant: Timestamp, zone: &TimeZone) -> Option<String> {
    strtime::format(pattern, &instant.to_zoned_datetime(zone.clone())).ok()
}

fn placeholder(name: &str, vars: &mut Vars) -> Result<Part> {
    if let Some(var) = name.strip_prefix("var.") {
        vars.used.insert(var.to_owned());
        let cure = format!("pass `--var {var}=VALUE`, or give it a default under `vars`");
        let missing = || Error::job(format!("`{{{name}}}` has no value")).help(cure);
        return vars.values.get(var).cloned().map(Part::Text).ok_or_else(missing);
    }
    if let Some(pattern) = name.strip_prefix("date:") {
        return time_pattern(pattern);
    }
    match PERIOD_PLACEHOLDERS.iter().find(|(known, _)| *known == name) {
        Some((_, pattern)) => Ok(Part::Time(pattern.to_string())),
        // A glob's alternatives, as in `*.{csv,txt}`.
        None if name.contains(',') => Ok(Part::Text(format!("{{{name}}}"))),
        None => {
            let known = PERIOD_PLACEHOLDERS.iter().map(|(known, _)| *known).chain(["date:%Y%m%d", "var.NAME"]);
            Err(Error::job(format!("`{{{name}}}` is not a placeholder")).suggest(name, known))
        }
    }
}

/// Paths are made hour by hour, so a pattern that changes within the hour would miss files.
fn time_pattern(pattern: &str) -> Result<Part> {
    let at = |time: civil::Time| {
        let instant = TimeZone::UTC.to_timestamp(civil::date(2026, 3, 1).to_datetime(time)).ok()?;
        format(pattern, instant, &TimeZone::UTC)
    };
    let (first, last) = (at(civil::time(0, 0, 0, 0)), at(civil::time(0, 59, 59, 999_999_999)));
    if first.is_none() || !pattern.contains('%') {
        Err(Error::job(format!("`{pattern}` is not a strftime pattern")).help("write it as `{date:%Y%m%d}`"))
    } else if first != last {
        Err(Error::job(format!("`{pattern}` is finer than an hour")).help("write `*` for the minutes and seconds"))
    } else {
        Ok(Part::Time(pattern.to_owned()))
    }
}
