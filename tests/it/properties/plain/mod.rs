//! The `match` check written to be obviously right, however slow. It shares no logic with the engine.

mod pairing;
mod row;
mod value;

use std::collections::BTreeMap;

use itertools::{Either, Itertools};
use jiff::civil::Date;
use tieout::model::{Outcome, RowCounts, Side, Sides};

use self::pairing::Pairing;
pub use self::pairing::{Ending, OpenItem, Unpaired};
pub use self::row::{Amounts, Origin, Row, add};
pub use self::value::{Agreement, ONE, PLACES, Value, day_number, exponent, spell};
use super::case::{Allow, Case};
use super::files::Written;

/// What a run must give.
pub struct Expected {
    pub endings: Vec<Ending>,
    pub counts: Sides<RowCounts>,
    /// Taken before any pairing.
    pub totals: Sides<Amounts>,
    /// The items that are open at the end of the period, oldest first.
    pub open: Vec<OpenItem>,
    /// Whether the run's `allow` covered its breaks. The caller sets it, since it chooses the allowance last.
    pub is_allowed: bool,
    pub overdue: u64,
    /// Every row or group that a diff may show, under the origin of each of its members.
    pub rows: BTreeMap<Origin, Row>,
}

/// `before` is the result of the period before `day`.
pub fn reconcile(case: &Case, written: &Written, day: Option<Date>, before: Option<&Expected>) -> Expected {
    let earlier = before.map_or(Vec::new(), |before| before.open.clone());
    let is_carried = |item: &OpenItem| case.carry_days.is_some() && item.ending.outcome != Outcome::Invalid;
    let (open, items): (Vec<_>, Vec<_>) =
        earlier.iter().cloned().partition_map(|item| match item.ending.outcome.unpaired_side() {
            Some(side) if is_carried(&item) => Either::Left(Unpaired {
                side,
                row: item.ending.rows[side].clone().unwrap(),
                since: Some(item.first_seen),
            }),
            _ => Either::Right(item),
        });
    let mut counts = Sides::<RowCounts>::default();
    let read = Sides::from_fn(|side| read(case, written, side, day, &mut counts[side]));
    let own = Sides::from_fn(|side| in_period(case, side, &read[side], day, day, &mut counts[side]));
    let totals = own.as_ref().map(|rows| {
        let mut total = Amounts::new();
        rows.iter().for_each(|row| add(&mut total, &row.amounts, 1));
        total
    });
    let earlier_rows = earlier.iter().flat_map(|item| item.ending.rows.iter().flatten());
    let mut shown: Vec<Row> = earlier_rows.chain(own.iter().flatten()).cloned().collect();
    let end = day.map(|day| case.start_of(day.tomorrow().unwrap()));
    let mut pairing = Pairing::first(case, own, end, open);
    pairing.items = items;
    if let Some(day) = day.filter(|_| case.cutoff) {
        for neighbour in [day.yesterday().unwrap(), day.tomorrow().unwrap()] {
            let rows = |side| in_period(case, side, &read[side], Some(neighbour), Some(day), &mut RowCounts::default());
            let mut beyond = Pairing::first(case, Sides::from_fn(rows), end, Vec::new()).unpaired;
            beyond.retain(|other| !before.is_some_and(|before| before.has_spent(&other.row)));
            pairing.across_edge(case.start_of(day.max(neighbour)), neighbour, &beyond);
            shown.extend(beyond.into_iter().map(|it| it.row));
        }
    }
    pairing.with_open_items();
    case.then.iter().enumerate().for_each(|(place, pass)| pairing.later_pass(place, pass));

    let Pairing { mut endings, unpaired, items: mut open, .. } = pairing;
    let was_allowed =
        |item: &OpenItem| before.is_some_and(|before| before.is_allowed) && item.last_seen.tomorrow().ok() == day;
    open.retain(|item| is_carried(item) || !was_allowed(item));
    for Unpaired { side, row, since } in unpaired {
        let ending = Ending::alone(Outcome::only(side), side, row);
        match since {
            Some(first_seen) => open.push(OpenItem { ending, first_seen, last_seen: first_seen }),
            None => endings.push(ending),
        }
    }
    for (ending, day) in endings.iter().filter(|ending| ending.outcome.is_break()).cartesian_product(day) {
        let first_seen = ending.first_seen.filter(|_| before.is_some()).map_or(day, |first_seen| first_seen.min(day));
        open.push(OpenItem { ending: ending.clone(), first_seen, last_seen: day });
    }
    open.sort_by_key(|item| item.first_seen);
    let is_overdue = |item: &&OpenItem| (day.unwrap() - item.first_seen).get_days() > case.carry_days.unwrap_or(30);
    let rows = shown.iter().flat_map(|row| row.members.iter().map(move |origin| (origin.clone(), row.clone())));
    let overdue = open.iter().filter(is_overdue).count() as u64;
    Expected { endings, counts, totals, open, is_allowed: false, overdue, rows: rows.collect() }
}

fn days_apart(a: Date, b: Date) -> i32 {
    (a - b).get_days().abs()
}

/// The rows in the paths that a run reads, after `latest`.
fn read(case: &Case, written: &Written, side: Side, day: Option<Date>, counts: &mut RowCounts) -> Vec<Row> {
    let source = &case.sources[side];
    let is_read = |filed: Date| days_apart(filed, day.unwrap()) <= i32::from(case.period_by);
    let records = written[side].iter().filter(|(_, record)| record.filed.is_none_or(is_read));
    let rows: Vec<Row> = records.map(|(origin, record)| Row::read(case, source, origin, record)).collect();
    counts.rows_read = rows.len() as u64;
    let rows = if source.latest { row::latest(case, rows) } else { rows };
    counts.rows_superseded = counts.rows_read - rows.len() as u64;
    rows
}

/// The rows of `period` as the run of `day` sees them, after `version` and `group`.
fn in_period(
    case: &Case,
    side: Side,
    read: &[Row],
    period: Option<Date>,
    day: Option<Date>,
    counts: &mut RowCounts,
) -> Vec<Row> {
    let place = |row: &Row| {
        let own = row.booked.map(|time| time.in_tz(case.zone.unwrap()).unwrap().date());
        match own.filter(|own| row.filed.is_none_or(|filed| days_apart(filed, *own) <= 1)) {
            Some(own) => (Some(own) == period).then(|| row.clone()),
            None => (period == day && row.filed.or(day) == day).then(|| Row { is_invalid: true, ..row.clone() }),
        }
    };
    let rows: Vec<Row> = if case.period_by { read.iter().filter_map(place).collect() } else { read.to_vec() };
    let inside = rows.len();
    let rows = if case.version { row::newest(case, rows) } else { rows };
    counts.rows_excluded += (read.len() - inside) as u64;
    counts.rows_superseded += (inside - rows.len()) as u64;
    if case.group[side] { row::groups(case, rows) } else { rows }
}

impl Ending {
    /// Left minus right.
    pub fn difference(&self) -> Amounts {
        let mut difference = Amounts::new();
        for (side, sign) in [(Side::Left, 1), (Side::Right, -1)] {
            let counted = self.rows[side].iter().filter(|_| self.outside != Some(side));
            counted.for_each(|row| add(&mut difference, &row.amounts, sign));
        }
        difference
    }

    pub fn fields_that(&self, agreement: Agreement) -> Vec<&str> {
        self.fields.iter().filter(|(_, it)| **it == agreement).map(|(field, _)| *field).collect()
    }
}

impl Expected {
    /// Whether the row has cleared an open item or paired by another key. No row pairs twice.
    fn has_spent(&self, row: &Row) -> bool {
        let pairs = self.endings.iter().filter(|ending| ending.pass.as_ref().is_some_and(|pass| pass != "cutoff"));
        pairs.flat_map(|pair| pair.rows.iter().flatten()).any(|paired| paired.members == row.members)
    }

    pub fn breaks(&self) -> impl Iterator<Item = &Ending> {
        self.endings.iter().filter(|ending| ending.outcome.is_break())
    }

    /// The highest gross difference of the breaks in any currency.
    pub fn gross(&self) -> i128 {
        let mut gross = BTreeMap::<String, i128>::new();
        let of_both_rows = |ending: &Ending| Ending { outside: None, ..ending.clone() }.difference();
        for ((_, currency), amount) in self.breaks().flat_map(of_both_rows) {
            currency.into_iter().for_each(|currency| *gross.entry(currency).or_default() += amount.abs());
        }
        gross.into_values().max().unwrap_or(0)
    }

    pub fn passes(&self, allow: Allow) -> bool {
        self.overdue == 0 && (self.breaks().count() == 0 || self.is_covered_by(allow))
    }

    pub fn is_covered_by(&self, allow: Allow) -> bool {
        let (breaks, outcomes) = (self.breaks().count() as u64, self.endings.len() as u64);
        let is_money_alone = |ending: &Ending| {
            ending.outcome != Outcome::Invalid
                && ending.fields_that(Agreement::Differs).iter().all(|it| *it == "amount")
        };
        let is_counted = allow.breaks.is_some() || allow.per_ten_thousand.is_some();
        (is_counted || allow.amount.is_some() && self.breaks().all(is_money_alone))
            && allow.breaks.is_none_or(|most| breaks <= most)
            && allow.per_ten_thousand.is_none_or(|most| breaks * 10_000 <= most * outcomes)
            && allow.amount.is_none_or(|most| self.gross() <= most)
    }
}
