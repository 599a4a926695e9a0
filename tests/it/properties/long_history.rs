//! 200 days of one job, with planted differences that are resolved in every possible way, or never.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use fastrand::Rng;
use itertools::Itertools;
use jiff::ToSpan;
use jiff::civil::date;
use tieout::model::{Side, Status, Summary};
use tieout::run::Watch;

use super::compare::{assert_same_items, check, exact};
use super::for_seeds;
use super::plain::{ONE, Value};
use super::workspace::rows;
use crate::cases::stage::Stage;

const DAY_COUNT: usize = 200;
const JOB: &str = "
name: long
period: { every: day, timezone: UTC }
output: out
sources:
  left: { path: 'left/{date}.csv', columns: &fields { id: id, amount: { unit: minor, currency: EUR } } }
  right: { path: 'right/{date}.csv', columns: *fields }
checks:
  main: { match: { left: left, right: right, key: [id], carry_forward: 365 days } }
";

fn format_day(day: usize) -> String {
    (date(2026, 1, 1) + (day as i64).days()).to_string()
}

/// One row, and the number of items that its order has open from that day on.
struct Booking {
    day: usize,
    side: Side,
    cents: i128,
    open_count: usize,
}

#[derive(Default)]
struct Order {
    bookings: Vec<Booking>,
    /// The day whose run is the first without the item.
    written_off_on: Option<usize>,
    /// The day on which the missing row is added to the file of the order's own day.
    restated_on: Option<usize>,
}

fn generate_order(day: usize, rng: &mut Rng) -> Order {
    use Side::{Left, Right};
    let (total, second_day) = (rng.i128(300..100_000), day + rng.usize(1..10));
    let (part, third_day) = (rng.i128(1..total / 2), second_day + rng.usize(1..10));
    let mut order = Order::default();
    let later_rows = match rng.usize(..11) {
        0 => vec![(day, Right, part, 1)],
        1 => vec![(day, Right, part, 1), (second_day, Right, total - part, 0)],
        2 => vec![(day, Right, part, 1), (second_day, Right, part, 2), (third_day, Right, total - 2 * part, 0)],
        3 => vec![(second_day, Right, part, 1), (third_day, Right, total - part, 0)],
        4 => vec![(second_day, Right, part, 1), (second_day, Right, total - part, 0)],
        5 => vec![(second_day, Left, -total, 0)],
        6 => vec![(day, Right, total, 0), (day, Right, total, 1)],
        7 => vec![(day, Right, total, 0), (day, Right, total, 1), (second_day, Right, -total, 0)],
        8 => vec![(second_day, Right, total, 0)],
        _ => {
            match rng.usize(..4) {
                0 => order.written_off_on = Some(second_day),
                1 => order.restated_on = Some(second_day.min(day + 3)),
                _ => {}
            }
            Vec::new()
        }
    };
    let all_rows = [(day, Left, total, 1)].into_iter().chain(later_rows);
    order.bookings = all_rows.map(|(day, side, cents, open_count)| Booking { day, side, cents, open_count }).collect();
    order
}

/// Runs a command of another process while a check of this one has begun.
struct ConcurrentRun {
    directory: PathBuf,
    period: String,
}

impl Watch for ConcurrentRun {
    fn start(&self, _: &str, _: u64) {
        run_command(&self.directory, &["run", "job.yaml", "--period", &self.period]);
    }

    fn advance(&self, _: u64) {}
}

fn run_command(directory: &std::path::Path, arguments: &[&str]) -> Vec<u8> {
    let output = Command::new(env!("CARGO_BIN_EXE_tieout")).current_dir(directory).args(arguments).output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn list_failed_controls(summary: &Summary) -> Vec<&str> {
    summary.controls.iter().filter(|it| it.status == Status::Fail).map(|it| it.control.as_str()).unique().collect()
}

struct History {
    stage: Stage,
    orders: Vec<Order>,
    /// The kinds of fault that were injected.
    faults: BTreeSet<&'static str>,
}

impl History {
    fn write_files(&self, day: usize) {
        for side in Side::BOTH {
            let bookings =
                self.orders.iter().enumerate().flat_map(|(id, order)| order.bookings.iter().map(move |it| (id, it)));
            let own = bookings.filter(|(_, booking)| booking.day == day && booking.side == side);
            let lines = own.map(|(id, booking)| format!("order-{id},{}\n", booking.cents)).join("");
            let path = format!("{}/{}.csv", side.name(), format_day(day));
            self.stage.write(&path, &format!("id,amount\nmatched-{day},1\n{lines}").into());
        }
    }

    /// Adds the rows that are due on `today` to earlier files, and returns the first day that changed.
    fn restate_files(&mut self, today: usize) -> Option<usize> {
        let mut days = BTreeSet::new();
        for order in self.orders.iter_mut().filter(|order| order.restated_on == Some(today)) {
            let Booking { day, cents, .. } = order.bookings[0];
            order.bookings.push(Booking { day, side: Side::Right, cents, open_count: 0 });
            days.insert(day);
        }
        days.iter().for_each(|day| self.write_files(*day));
        days.first().copied()
    }

    fn write_off_items(&mut self, today: usize, previous: &Summary) {
        let items = rows(previous, "open/check=main");
        for id in self.orders.iter().positions(|order| order.written_off_on == Some(today)) {
            let item = items.iter().find(|item| item["id"].text() == format!("order-{id}")).unwrap();
            let arguments =
                ["breaks", "write-off", "job.yaml", item["break_id"].text(), "--reason", "lost", "--by", "clerk"];
            run_command(self.stage.path(), &arguments);
            self.faults.insert("write-off");
        }
    }

    /// Runs `today` amid whatever faults are due, and then repairs the history if a control has failed.
    fn run_day(&mut self, today: usize, rng: &mut Rng) -> Summary {
        let (period, restated) = (format_day(today), self.restate_files(today));
        let (mut watch, mut expected) = (None::<Arc<dyn Watch>>, None);
        match restated {
            Some(day) if day + 1 == today => {
                watch =
                    Some(Arc::new(ConcurrentRun { directory: self.stage.path().to_owned(), period: format_day(day) }));
                expected = Some(("overlap", "history"));
            }
            Some(day) if rng.bool() => {
                self.stage.run(Some(&format_day(day)), |_| ()).unwrap();
                expected = Some(("stale rerun", "history"));
            }
            Some(_) => expected = Some(("restatement", "restated_inputs")),
            None if today > 0 && rng.usize(..10) == 0 => {
                self.stage.run(Some(&format_day(today - 1)), |_| ()).unwrap();
                self.faults.insert("rerun");
            }
            None => {}
        }
        let summary = self.stage.run(Some(&period), |options| options.watch = watch).unwrap();
        let Some((fault, control)) = expected else { return summary };
        assert!(list_failed_controls(&summary).contains(&control), "{period} has not noticed the {fault}");
        self.faults.insert(fault);
        let arguments = ["run", "job.yaml", "--period", &period, "--catch-up", "--json"];
        serde_json::from_slice(&run_command(self.stage.path(), &arguments)).unwrap()
    }

    fn assert_state(&self, today: usize, summary: &Summary) {
        let (mut expected, mut difference, mut written_off) = (Vec::new(), 0, 0);
        for (id, order) in self.orders.iter().enumerate() {
            let mut bookings = order.bookings.iter().filter(|booking| booking.day <= today);
            let net: i128 = bookings.clone().map(|it| if it.side == Side::Left { it.cents } else { -it.cents }).sum();
            difference += net;
            match bookings.next_back().map(|booking| booking.open_count) {
                _ if order.written_off_on.is_some_and(|day| day <= today) => written_off += net,
                Some(count @ 1..) => expected.push((format!("order-{id}"), (count, net))),
                _ => {}
            }
        }
        let mut found = BTreeMap::<String, (usize, i128)>::new();
        for item in rows(summary, "open/check=main") {
            let get_cents = |name: &str| if let Value::Number(amount) = item[name] { amount * 100 / ONE } else { 0 };
            let (count, net) = found.entry(item["id"].text().to_owned()).or_default();
            (*count, *net) = (*count + 1, *net + get_cents("amount_left") - get_cents("amount_right"));
        }
        assert_same_items(&format!("the open items of {}", summary.period), found.into_iter().collect(), expected);
        assert_eq!(list_failed_controls(summary), [""; 0], "{}", summary.period);

        let line = &check(summary).cumulative.as_ref().unwrap().lines[0];
        let figures =
            [line.difference, line.closing, line.written_off, line.allowed, line.tolerated, line.across_cutoff];
        let expected = [difference, difference - written_off, written_off, 0, 0, 0];
        assert_eq!(figures.map(|amount| exact(amount) * 100 / ONE), expected, "{}", summary.period);
    }
}

#[test]
fn exactly_the_planted_items_are_open_in_each_of_200_periods() {
    for_seeds(1, |rng| {
        let orders = (0..DAY_COUNT * 4).map(|index| generate_order(index / 4, rng)).collect();
        let mut history = History { stage: Stage::new(), orders, faults: BTreeSet::new() };
        history.stage.write("job.yaml", &JOB.into());
        let mut previous = None;
        for today in 0..DAY_COUNT {
            history.write_files(today);
            previous.iter().for_each(|previous| history.write_off_items(today, previous));
            let summary = history.run_day(today, rng);
            history.assert_state(today, &summary);
            previous = Some(summary);
        }
        assert_eq!(history.faults, BTreeSet::from(["overlap", "rerun", "restatement", "stale rerun", "write-off"]));
    });
}
