//! What a generated case consists of, and its job file.

use std::collections::BTreeMap;

use itertools::Itertools;
use jiff::civil::{Date, DateTime, date};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use tieout::model::{Side, Sides};

use super::plain::{ONE, spell};

pub type Field = &'static str;

pub const MARGIN: SignedDuration = SignedDuration::from_mins(10);
pub const HOLIDAY: Date = date(2026, 3, 9);
/// The first day of the euro's second rate.
pub const RATE_CHANGE: Date = date(2026, 3, 8);

pub fn new_york() -> TimeZone {
    TimeZone::get("America/New_York").unwrap()
}

/// The facts of one input row. Its source decides how they are written.
#[derive(Clone, Debug, Default)]
pub struct Record {
    pub id: Option<String>,
    pub line: Option<i64>,
    /// In minor units.
    pub amount: Option<i128>,
    pub currency: Option<&'static str>,
    /// On the clocks of New York, and whether in a repeated hour it is the later reading.
    pub at: Option<(DateTime, bool)>,
    pub booked: Option<Timestamp>,
    pub count: Option<i64>,
    pub day: Option<Date>,
    pub note: Option<String>,
    pub ratio: Option<f64>,
    pub status: Option<&'static str>,
    pub version: i64,
    /// In hundredths.
    pub weight: Option<i128>,
    /// The partition that holds it, if the files are partitioned.
    pub filed: Option<Date>,
}

#[derive(Clone, Debug, Default)]
pub struct Source {
    pub name: &'static str,
    pub records: Vec<Record>,
    pub in_minor_units: bool,
    pub in_local_time: bool,
    pub in_codes: bool,
    /// Decimal places in the files beyond those that the values need.
    pub spare_places: u32,
    /// Keeps the highest version under each key. A `count` of zero marks a deletion.
    pub latest: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Tolerance {
    Amount(i128),
    Minor(i128),
    PerMille(i128),
    Seconds(i64),
    Days(i32),
    BusinessDays(usize),
}

#[derive(Clone, Debug)]
pub struct Pass {
    pub key: Vec<Field>,
    pub within: BTreeMap<Field, Tolerance>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Allow {
    pub breaks: Option<u64>,
    pub per_ten_thousand: Option<u64>,
    pub amount: Option<i128>,
}

#[derive(Clone, Debug, Default)]
pub struct Case {
    pub sources: Sides<Source>,
    pub key: Vec<Field>,
    /// In name order, as is `ignored`.
    pub compared: Vec<Field>,
    pub ignored: Vec<Field>,
    pub tolerance: BTreeMap<Field, Tolerance>,
    pub null_keys_match: bool,
    pub allow: Allow,
    pub convert: bool,
    pub group: Sides<bool>,
    pub sum: Option<Vec<Field>>,
    pub then: Vec<Pass>,
    /// The zone of a job with daily periods.
    pub zone: Option<&'static str>,
    pub partitioned: bool,
    /// By `booked`.
    pub period_by: bool,
    pub cutoff: bool,
    pub version: bool,
    pub carry_days: Option<i32>,
}

impl Case {
    pub fn fields(&self) -> impl Iterator<Item = Field> {
        self.key.iter().chain(&self.compared).chain(&self.ignored).copied()
    }

    pub fn is_grouped(&self) -> bool {
        self.group.left || self.group.right
    }

    /// The fields of the bridge, which are also those that a group sums.
    pub fn amounts(&self) -> Vec<Field> {
        let compared = || ["amount", "weight"].into_iter().filter(|field| self.compared.contains(field)).collect();
        self.sum.clone().unwrap_or_else(compared)
    }

    pub fn start_of(&self, day: Date) -> Timestamp {
        day.in_tz(self.zone.unwrap()).unwrap().timestamp()
    }

    pub fn swapped(&self) -> Self {
        let sources = Sides::from_fn(|side| self.sources[side.other()].clone());
        Self { sources, group: Sides::new(self.group.right, self.group.left), ..self.clone() }
    }

    /// The job file and its tables.
    pub fn job_files(&self) -> [(&'static str, String); 4] {
        let mut job = vec!["name: generated\nmappings: { codes: codes.csv, rates: rates.csv }".to_owned()];
        job.extend(self.zone.map(|zone| format!("period: {{ every: day, timezone: {zone} }}")));
        job.push("sources:".to_owned());
        job.extend(self.sources.iter().flat_map(|source| self.source_lines(source)));
        job.push("checks:\n  main:\n    match:".to_owned());
        job.extend(self.match_lines().iter().map(|line| format!("      {line}")));
        let limits = [
            self.allow.breaks.map(|breaks| format!("breaks: {breaks}")),
            self.allow.per_ten_thousand.map(|rate| format!("rate: {}%", spell(i128::from(rate) * ONE / 100))),
            self.allow.amount.map(|amount| format!("amount: {}", spell(amount))),
        ];
        let limits = limits.iter().flatten().join(", ");
        job.extend((!limits.is_empty()).then(|| format!("    allow: {{ {limits} }}")));
        let rates = format!("EUR,1.08,,{RATE_CHANGE}\nEUR,1.0925,{RATE_CHANGE},\nJPY,0.0067,,\n");
        [
            ("job.yaml", job.join("\n") + "\n"),
            ("codes.csv", "from,to\nP,paid\nO,open\nV,void\n".to_owned()),
            ("rates.csv", format!("from,to,valid_from,valid_to\n{rates}")),
            ("holidays.csv", format!("date\n{HOLIDAY}\n")),
        ]
    }

    fn source_lines(&self, source: &Source) -> Vec<String> {
        let (name, key) = (source.name, self.key.join(", "));
        let mut lines = vec![
            format!("  {name}:\n    allow_empty: true"),
            format!("    path: \"{name}/{}\"", when(self.partitioned, "dt={date}/")),
        ];
        lines.extend(self.zone.map(|_| "    controls: { no_gaps: false, distinct_files: false }".to_owned()));
        lines.extend(self.period_by.then(|| "    period_by: booked".to_owned()));
        lines.extend(
            source.latest.then(|| format!("    latest: {{ per: [{key}], by: [version], deleted: count = 0 }}")),
        );
        lines.push("    columns:".to_owned());
        for field in self.fields() {
            let spec = match field {
                "amount" => [
                    ", currency: { from: currency }",
                    when(source.in_minor_units, ", unit: minor"),
                    when(self.convert, ", convert: { to: USD, rates: rates }, as_of: day"),
                ]
                .concat(),
                "at" => when(source.in_local_time, ", timezone: America/New_York").to_owned(),
                "status" => when(source.in_codes, ", map: codes").to_owned(),
                _ => String::new(),
            };
            lines.push(format!("      {field}: {{ from: {field}{spec} }}"));
        }
        lines
    }

    fn match_lines(&self) -> Vec<String> {
        let pass = |(place, pass): (usize, &Pass)| {
            let within = (!pass.within.is_empty()).then(|| format!(", within: {}", tolerances(&pass.within)));
            format!("{{ name: pass-{place}, key: [{}]{} }}", pass.key.join(", "), within.unwrap_or_default())
        };
        let mut windows = self.then.iter().flat_map(|pass| pass.within.values()).chain(self.tolerance.values());
        let group = Side::BOTH.into_iter().filter(|side| self.group[*side]).exactly_one().map_or("both", Side::name);
        let lines = [
            Some(format!("left: {}", self.sources.left.name)),
            Some(format!("right: {}", self.sources.right.name)),
            Some(format!("key: [{}]", self.key.join(", "))),
            (!self.ignored.is_empty()).then(|| format!("ignore: [{}]", self.ignored.join(", "))),
            (!self.tolerance.is_empty()).then(|| format!("tolerance: {}", tolerances(&self.tolerance))),
            windows.any(|it| matches!(it, Tolerance::BusinessDays(_))).then(|| "holidays: holidays.csv".to_owned()),
            self.null_keys_match.then(|| "null_keys: match".to_owned()),
            self.is_grouped().then(|| format!("group: {group}")),
            self.sum.as_ref().map(|fields| format!("sum: [{}]", fields.join(", "))),
            (!self.then.is_empty()).then(|| format!("then: [{}]", self.then.iter().enumerate().map(pass).join(", "))),
            self.cutoff.then(|| format!("cutoff: {}m", MARGIN.as_mins())),
            self.version.then(|| "version: version".to_owned()),
            self.carry_days.map(|days| format!("carry_forward: {days} days")),
        ];
        lines.into_iter().flatten().collect()
    }
}

fn when(condition: bool, text: &str) -> &str {
    if condition { text } else { "" }
}

fn tolerances(by_field: &BTreeMap<Field, Tolerance>) -> String {
    let mut entries = by_field.iter().map(|(field, tolerance)| match *tolerance {
        Tolerance::Amount(amount) => format!("{field}: {}", spell(amount)),
        Tolerance::Minor(units) => format!("{field}: {units} minor"),
        Tolerance::PerMille(share) => format!("{field}: {}%", spell(share * ONE / 10)),
        Tolerance::Seconds(seconds) => format!("{field}: {seconds}s"),
        Tolerance::Days(days) => format!("{field}: {days} days"),
        Tolerance::BusinessDays(days) => format!("{field}: {days} business days"),
    });
    format!("{{ {} }}", entries.join(", "))
}
