//! Sixty days of orders and payments, with late, lost and repeated rows whose fate is planted.

use std::collections::BTreeMap;

use fastrand::Rng;
use jiff::civil::{Date, date};
use jiff::{SignedDuration, ToSpan};
use tieout::model::{Outcome, Side, Sides, Summary};

use super::case::{Case, Record, Source};
use super::compare::{assert_rolls_forward, assert_same_items, check, item_amounts, outcomes};
use super::files::{batch, write_job};
use super::for_seeds;
use super::generate::pick;
use super::plain::{Amounts, ONE, Value, add};
use super::workspace::{ROOMY, Workspace, rows};

const DAYS: usize = 60;
const SPAN_DAYS: usize = 5;

fn date_of(day: usize) -> Date {
    date(2026, 2, 1) + (day as i64).days()
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    OnTime,
    /// The second side books it so many days later.
    Late(usize),
    /// Five minutes before midnight on the first side, and five after it on the second.
    Midnight,
    Lost,
}

struct Event {
    id: String,
    cents: i128,
    day: usize,
    /// The side that books it first.
    side: Side,
    fate: Fate,
    /// The second side books it once more, so many days after it first did.
    repeat: Option<usize>,
}

impl Event {
    fn second_day(&self) -> Option<usize> {
        match self.fate {
            Fate::OnTime => Some(self.day),
            Fate::Late(days) => Some(self.day + days),
            Fate::Midnight => Some(self.day + 1),
            Fate::Lost => None,
        }
    }

    fn repeat_day(&self) -> Option<usize> {
        Some(self.second_day()? + self.repeat?)
    }
}

struct Simulation {
    workspace: Workspace,
    case: Case,
    events: Vec<Event>,
    /// How many days have their files.
    delivered: usize,
    /// The newest run of each day.
    runs: BTreeMap<usize, Summary>,
}

impl Simulation {
    fn new(rng: &mut Rng, cutoff: bool) -> Self {
        let event = |number: usize| {
            let late = Fate::Late(rng.usize(1..=8));
            Event {
                id: format!("order-{number}"),
                cents: rng.i128(1..100_000),
                day: number / 8,
                side: pick(rng, &Side::BOTH),
                fate: pick(rng, &[Fate::OnTime, Fate::OnTime, Fate::OnTime, late, late, Fate::Midnight, Fate::Lost]),
                repeat: pick(rng, &[None, None, None, None, None, None, Some(0), Some(3)]),
            }
        };
        let case = Case {
            sources: Sides::new("orders", "payments").map(|name| Source { name, ..Source::default() }),
            key: vec!["id"],
            compared: vec!["amount"],
            ignored: vec!["booked"],
            zone: Some("America/New_York"),
            partitioned: true,
            period_by: cutoff,
            cutoff,
            carry_days: Some(SPAN_DAYS as i32),
            ..Case::default()
        };
        let workspace = Workspace::new();
        write_job(&workspace, &case);
        Self { workspace, case, events: (0..DAYS * 8).map(event).collect(), delivered: 0, runs: BTreeMap::new() }
    }

    fn write_day(&self, day: usize) {
        let mut records = Sides::<Vec<Record>>::default();
        for event in &self.events {
            let mut book = |side: Side, on: Option<usize>, at_midnight: SignedDuration| {
                let after = if event.fate == Fate::Midnight { at_midnight } else { SignedDuration::from_hours(12) };
                let edge = self.case.start_of(date_of(day + usize::from(after.is_negative())));
                records[side].extend((on == Some(day)).then(|| Record {
                    id: Some(event.id.clone()),
                    amount: Some(event.cents),
                    currency: Some("USD"),
                    booked: Some(edge + after),
                    ..Record::default()
                }));
            };
            book(event.side, Some(event.day), SignedDuration::from_mins(-5));
            book(event.side.other(), event.second_day(), SignedDuration::from_mins(5));
            book(event.side.other(), event.repeat_day(), SignedDuration::from_mins(6));
        }
        for side in Side::BOTH {
            let source = &self.case.sources[side];
            let file = format!("{}/dt={}/0.parquet", source.name, date_of(day));
            self.workspace.write_parquet(&file, &batch(source, &records[side], &file), 100);
        }
    }

    fn deliver_through(&mut self, day: usize) {
        (self.delivered..=day).for_each(|day| self.write_day(day));
        self.delivered = self.delivered.max(day + 1);
    }

    /// The outcomes of an event on `day`, and what of it is then open: outcome, side and the day first seen.
    fn planted(&self, event: &Event, day: usize) -> (Vec<Outcome>, Vec<(Outcome, Side, usize)>) {
        let (mut outcomes, mut open) = (Vec::new(), Vec::new());
        let mut unpaired = |outcome: Outcome, side: Side, since: usize| {
            outcomes.extend((since == day).then_some(outcome));
            open.push((outcome, side, since));
        };
        let (first, second) = (event.side, event.side.other());
        let is_in_flight =
            self.case.cutoff && event.fate == Fate::Midnight && day == event.day && self.delivered > day + 1;
        if event.day <= day && event.second_day().is_none_or(|second| second > day) && !is_in_flight {
            unpaired(Outcome::only(first), first, event.day);
        }
        match event.repeat_day() {
            Some(on) if event.repeat == Some(0) && on <= day => unpaired(Outcome::Duplicate, second, on),
            Some(on) if event.repeat != Some(0) && on <= day => unpaired(Outcome::only(second), second, on),
            _ => {}
        }
        if is_in_flight || event.second_day() == Some(day) {
            outcomes.push(if event.fate == Fate::OnTime { Outcome::Matched } else { Outcome::Timing });
        }
        (outcomes, open)
    }

    fn run(&mut self, day: usize) {
        let summary = self.workspace.run(Some(date_of(day)), ROOMY);
        let (mut counts, mut open, mut closing) = (BTreeMap::new(), Vec::new(), Amounts::new());
        for event in &self.events {
            let (outcomes, items) = self.planted(event, day);
            outcomes.into_iter().for_each(|outcome| *counts.entry(outcome).or_default() += 1);
            for (outcome, side, since) in items {
                let texts =
                    [&event.id, outcome.name(), &date_of(since).to_string(), &(day - since > SPAN_DAYS).to_string()];
                open.push((texts.map(str::to_owned), Value::whole((day - since) as i64)));
                let amount = Amounts::from([(("amount".to_owned(), Some("USD".to_owned())), event.cents * ONE / 100)]);
                add(&mut closing, &amount, if side == Side::Left { 1 } else { -1 });
            }
        }
        let found = rows(&summary, "open/check=main").into_iter().map(|cells| {
            let texts = ["id", "outcome", "first_seen", "overdue"].map(|name| cells[name].text().to_owned());
            (texts, cells["age_days"].clone())
        });
        assert_same_items(&format!("the open items of {}", summary.period), found.collect(), open);
        assert_eq!(outcomes(&summary), counts, "{}", summary.period);
        assert_eq!(item_amounts(&check(&summary).open_items.as_ref().unwrap().closing), closing);
        assert_rolls_forward(&summary, day.checked_sub(1).map(|before| &self.runs[&before]));
        self.runs.insert(day, summary);
    }

    /// A lost row turns up in a corrected export of an earlier day. That day and the later ones are run again.
    fn correct(&mut self, earlier: usize, today: usize) {
        if let Some(event) = self.events.iter_mut().find(|event| event.day == earlier && event.fate == Fate::Lost) {
            (event.fate, event.repeat) = (Fate::OnTime, None);
        }
        self.write_day(earlier);
        (earlier..=today).for_each(|day| self.run(day));
    }
}

fn simulate(rng: &mut Rng, cutoff: bool) {
    let mut simulation = Simulation::new(rng, cutoff);
    for day in 0..DAYS {
        simulation.deliver_through(day + rng.usize(..2));
        simulation.run(day);
        match rng.usize(..12) {
            0 => simulation.run(day),
            1 => simulation.correct(day.saturating_sub(rng.usize(1..=4)), day),
            2 => {
                simulation.deliver_through(day + 1);
                simulation.run(day);
            }
            _ => {}
        }
    }
    assert!(check(&simulation.runs[&(DAYS - 1)]).open_items.as_ref().unwrap().overdue > 0, "nothing was lost");
}

#[test]
fn exactly_the_planted_items_stay_open() {
    for_seeds(1, |rng| simulate(rng, false));
}

#[test]
fn exactly_the_planted_items_stay_open_with_a_cutoff() {
    for_seeds(1, |rng| simulate(rng, true));
}
