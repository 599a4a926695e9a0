//! Random cases. Values come from small pools, so that keys repeat and differences land on a tolerance's edge.

use std::collections::BTreeMap;

use fastrand::Rng;
use jiff::civil::{Date, date};
use jiff::{SignedDuration, ToSpan};
use tieout::model::{Side, Sides};

use super::case::{Allow, Case, Field, MARGIN, Pass, Record, Source, Tolerance};
use super::plain::{Expected, ONE, Row};

/// New York's clocks go forward on the second.
pub const DAYS: [Date; 4] = [date(2026, 3, 7), date(2026, 3, 8), date(2026, 3, 9), date(2026, 3, 10)];
const VALUES: [Field; 8] = ["amount", "at", "count", "day", "note", "ratio", "status", "weight"];

/// The keys that a case uses beyond a plain match.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    Latest,
    Convert,
    Group,
    Then,
    PeriodBy,
    Cutoff,
    Version,
    Carry,
}

impl Key {
    pub const ALL: [Key; 8] =
        [Key::Latest, Key::Convert, Key::Group, Key::Then, Key::PeriodBy, Key::Cutoff, Key::Version, Key::Carry];

    pub fn some_of(keys: &[Key], rng: &mut Rng) -> Vec<Key> {
        keys.iter().copied().filter(|_| rng.bool()).collect()
    }
}

/// How many rows there are, and how they fall on keys.
#[derive(Clone, Copy)]
pub struct Size {
    pub events: usize,
    pub ids: usize,
    /// More events, all under one key.
    pub crowd: usize,
}

impl Size {
    pub fn small(rng: &mut Rng) -> Self {
        let events = rng.usize(3..120);
        Self { events, ids: pick(rng, &[events / 3, events, events * 4]), crowd: 0 }
    }

    pub fn crowded(rng: &mut Rng) -> Self {
        Self { events: rng.usize(1..30), ids: 2, crowd: rng.usize(9..=200) }
    }
}

pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    rng.choice(choices).unwrap().clone()
}

fn one_in(rng: &mut Rng, times: usize) -> bool {
    rng.usize(..times) == 0
}

pub fn days(case: &Case) -> Vec<Option<Date>> {
    if case.zone.is_some() { DAYS.map(Some).to_vec() } else { vec![None] }
}

pub fn case(rng: &mut Rng, keys: &[Key], size: Size) -> Case {
    let mut case = job(rng, keys);
    let bad_currency = pick(rng, &[None, Some("ZZZ")]);
    let mut maker =
        Maker { is_wide: one_in(rng, 3), faults: pick(rng, &[8, 30, 1000]), ids: size.ids, bad_currency, rng };
    let changes = pick(maker.rng, &[2, 6, 20]);
    for event in 0..size.crowd + size.events {
        let mut record = maker.record(&case);
        if event < size.crowd {
            (record.id, record.line) = (Some("crowd".to_owned()), Some(1));
        }
        for side in Side::BOTH {
            for _ in 0..if event == size.crowd { 1 } else { pick(maker.rng, &[0, 0, 1, 1, 1, 1, 1, 1, 2]) } {
                let mut copy = record.clone();
                case.compared.iter().chain(&case.ignored).for_each(|field| maker.maybe_set(&mut copy, field, changes));
                if !case.then.is_empty() {
                    maker.maybe_set(&mut copy, "id", 3);
                }
                maker.delay(&case, &mut copy);
                case.sources[side].records.push(copy);
            }
        }
    }
    case
}

/// Which of several invalid rows under one key takes a partner is left open, so this makes them all alike.
pub fn level_invalid_rows(case: &mut Case) {
    for side in Side::BOTH.into_iter().filter(|side| !case.group[*side]).collect::<Vec<_>>() {
        let mut first = BTreeMap::new();
        let mut records = case.sources[side].records.clone();
        for record in &mut records {
            let row = Row::read(case, &case.sources[side], &Default::default(), record);
            let is_misplaced = record.booked.is_none_or(|time| !DAYS.contains(&time.in_tz("UTC").unwrap().date()));
            if let Some(key) = row.key(case).filter(|_| row.is_invalid || case.period_by && is_misplaced) {
                *record = first.entry(key).or_insert(record.clone()).clone();
            }
        }
        case.sources[side].records = records;
    }
}

/// Limits that the expected breaks just meet or just miss.
pub fn allowance(rng: &mut Rng, case: &Case, expected: &Expected) -> Allow {
    let breaks = expected.breaks().count() as u64;
    let rate = (breaks * 10_000).div_ceil(expected.endings.len().max(1) as u64);
    let mut limit = |is_possible: bool| (is_possible && rng.bool()).then(|| u64::from(one_in(rng, 4)));
    Allow {
        breaks: limit(true).map(|less| breaks.saturating_sub(less)),
        per_ten_thousand: limit(true).map(|less| rate.saturating_sub(less)),
        amount: limit(case.amounts() == ["amount"]).map(|less| (expected.gross() - i128::from(less)).max(0)),
    }
}

fn job(rng: &mut Rng, keys: &[Key]) -> Case {
    let has = |key| keys.contains(&key);
    let cutoff = has(Key::Cutoff) || has(Key::Version);
    let period_by = has(Key::PeriodBy) || cutoff;
    let mut case = Case {
        sources: Sides::new("a", "b").map(|name| Source {
            name,
            records: Vec::new(),
            in_minor_units: rng.bool(),
            in_local_time: rng.bool(),
            in_codes: rng.bool(),
            spare_places: rng.u32(..3),
            latest: has(Key::Latest) && !one_in(rng, 4),
        }),
        key: if one_in(rng, 3) { vec!["id", "line"] } else { vec!["id"] },
        null_keys_match: !has(Key::Then) && one_in(rng, 3),
        convert: has(Key::Convert),
        zone: (period_by || has(Key::Carry)).then(|| pick(rng, &["UTC", "America/New_York"])),
        partitioned: if period_by { rng.bool() } else { has(Key::Carry) },
        period_by,
        cutoff,
        version: has(Key::Version),
        carry_days: has(Key::Carry).then(|| pick(rng, &[1, 2, 30])),
        ..Case::default()
    };
    if has(Key::Then) {
        case.then = (0..rng.usize(1..=2)).map(|_| pass(rng)).collect();
    }
    let in_passes = |field| case.then.iter().any(|pass| pass.key.contains(&field) || pass.within.contains_key(field));
    let share = pick(rng, &[1, 2, 5]);
    for field in VALUES {
        let is_needed = in_passes(field) || field == "day" && case.convert || field == "count" && has(Key::Latest);
        if field == "amount" && (!keys.is_empty() || !one_in(rng, 4)) || rng.usize(..6) < share {
            case.compared.push(field);
        } else if is_needed || one_in(rng, 4) {
            case.ignored.push(field);
        }
    }
    case.ignored.extend(period_by.then_some("booked"));
    if case.version {
        case.compared.push("version");
    } else if has(Key::Latest) {
        case.ignored.push("version");
    }
    case.compared.sort_unstable();
    case.ignored.sort_unstable();
    if !one_in(rng, 4) {
        case.tolerance = case.compared.iter().filter_map(|field| Some((*field, tolerance(rng, field)?))).collect();
    }
    if has(Key::Group) {
        case.group = pick(rng, &[Sides::new(true, false), Sides::new(false, true), Sides::new(true, true)]);
        case.sum = one_in(rng, 3).then(|| vec!["amount"]);
    }
    case
}

fn tolerance(rng: &mut Rng, field: Field) -> Option<Tolerance> {
    use Tolerance::*;
    let choices: &[Tolerance] = match field {
        "amount" => &[Amount(ONE / 100), Amount(ONE), Minor(1), Minor(5), PerMille(5)],
        "weight" => &[Amount(ONE / 100), Amount(ONE / 1000), PerMille(5)],
        "count" => &[Amount(ONE), Amount(ONE * 3 / 2), PerMille(250)],
        "ratio" => &[Amount(ONE / 2), PerMille(250)],
        "at" => &[Seconds(3), Seconds(1800), Seconds(3600)],
        "day" => &[Days(1), Days(3), BusinessDays(1), BusinessDays(2)],
        _ => return None,
    };
    let choice = pick(rng, choices);
    (!one_in(rng, 4)).then_some(choice)
}

fn pass(rng: &mut Rng) -> Pass {
    let key = pick(rng, &[&["amount"][..], &["amount"], &["amount", "status"], &["note", "count"]]).to_vec();
    let windows = pick(rng, &[&["day"][..], &["day"], &["at"], &["at", "day"], &["weight"]]);
    Pass { key, within: windows.iter().filter_map(|field| Some((*field, tolerance(rng, field)?))).collect() }
}

struct Maker<'a> {
    rng: &'a mut Rng,
    /// Some numbers pass 64 bits.
    is_wide: bool,
    /// One value in so many is null, and as many cannot be read.
    faults: usize,
    ids: usize,
    bad_currency: Option<&'static str>,
}

impl Maker<'_> {
    fn record(&mut self, case: &Case) -> Record {
        let mut record = Record::default();
        VALUES.iter().chain(&["id", "line", "version"]).for_each(|field| self.maybe_set(&mut record, field, 1));
        if case.zone.is_some() {
            let tick = SignedDuration::from_micros(1);
            let after = [SignedDuration::ZERO, tick, MARGIN / 2, MARGIN, MARGIN + tick, SignedDuration::from_hours(9)];
            let edge = case.start_of(pick(self.rng, &DAYS[1..]));
            record.booked = Some(edge + pick(self.rng, &after) * pick(self.rng, &[1, -1]));
        }
        record
    }

    /// Makes some rows late, and puts each in a partition, which is not always its own.
    fn delay(&mut self, case: &Case, record: &mut Record) {
        let (Some(zone), Some(time)) = (case.zone, record.booked) else { return };
        let time = time + SignedDuration::from_mins(pick(self.rng, &[0, 0, 0, 0, 0, 5, 10, -10, 1440, 2880]));
        let time = time.min(case.start_of(DAYS[3]) + SignedDuration::from_hours(12));
        let own = time.in_tz(zone).unwrap().date();
        let shift = if case.period_by && one_in(self.rng, 10) { pick(self.rng, &[-1, 1]) } else { 0 };
        record.filed = case.partitioned.then(|| own + shift.days());
        record.booked = match case.period_by && self.is_faulty() {
            true => self.rng.bool().then(|| time - SignedDuration::from_hours(24 * 9)),
            false => Some(time),
        };
    }

    fn is_faulty(&mut self) -> bool {
        one_in(self.rng, self.faults)
    }

    fn maybe_set(&mut self, record: &mut Record, field: Field, times: usize) {
        if !one_in(self.rng, times) {
            return;
        }
        let (is_there, is_bad) = (!self.is_faulty(), self.is_faulty());
        let rng = &mut *self.rng;
        match field {
            "id" => record.id = Some(rng.usize(..self.ids)).map(|id| text(id, id % 7)).filter(|_| is_there),
            "line" => record.line = is_there.then(|| pick(rng, &[1, 1, -1, i64::MAX])),
            "amount" => {
                if record.currency.is_none() || one_in(rng, 4) {
                    record.currency = Some(pick(rng, &["USD", "USD", "USD", "USD", "usd", "EUR", "JPY", "KWD"]));
                }
                if is_bad {
                    record.currency = self.bad_currency;
                }
                record.amount = is_there.then_some(number(rng, record.amount, self.is_wide));
            }
            "at" => {
                let autumn = date(2026, 11, 1).at(pick(rng, &[0, 1, 1, 1, 2]), pick(rng, &[0, 30, 59]), 57, 0);
                let near =
                    record.at.map_or(autumn, |(clock, _)| clock) + pick(rng, &[0, 0, 3000, -3000, 3001]).milliseconds();
                let clock = if is_bad { date(2026, 3, 8).at(2, 30, 0, 0) } else { pick(rng, &[near, near, autumn]) };
                record.at = is_there.then(|| (clock, rng.bool()));
            }
            "count" => record.count = is_there.then(|| pick(rng, &[0, 1, 2, 3, 3, 4, 4, -1, i64::MAX, i64::MIN])),
            "day" => record.day = is_there.then(|| date(2026, 3, rng.i8(4..=12))),
            "note" => {
                record.note =
                    is_there.then(|| if is_bad { String::new() } else { text(rng.usize(..2), rng.usize(..7)) })
            }
            "ratio" => {
                let floats =
                    [0.0, -0.0, 0.5, 1.0, 1.5, 2.0, -0.25, f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
                record.ratio = is_there.then(|| pick(rng, &floats));
            }
            "status" => {
                record.status = is_there.then(|| if is_bad { "lost" } else { pick(rng, &["paid", "open", "void"]) })
            }
            "version" => record.version = rng.i64(1..=3),
            "weight" => record.weight = is_there.then_some(number(rng, record.weight, self.is_wide)),
            _ => {}
        }
    }
}

/// Texts that differ only at their end, with lengths on both sides of where their storage changes.
fn text(ending: usize, length: usize) -> String {
    format!("{}{ending}", "é".repeat([0, 0, 5, 6, 24, 126, 150][length]) + &"-".repeat(length % 2))
}

/// Mostly a neighbour of `old`. 995 is 0.5% below 1000.
fn number(rng: &mut Rng, old: Option<i128>, is_wide: bool) -> i128 {
    match old.filter(|_| !one_in(rng, 4)) {
        Some(old) => old + pick(rng, &[1, -1, 2, 5, -5, -6, 100]),
        None if is_wide && one_in(rng, 4) => pick(rng, &[1 << 63, -(1 << 63), 1 << 64, (1 << 70) + 1000]),
        None if rng.bool() => rng.i128(-20..2000),
        None => pick(rng, &[0, 995, 1000, 1000, 1001, -1000]),
    }
}
