//! Which rows pair, and how each pair ends.

use std::collections::BTreeMap;

use itertools::{EitherOrBoth, Itertools};
use jiff::Timestamp;
use jiff::civil::Date;
use tieout::model::{Outcome, Side, Sides};

use super::{Agreement, Amounts, Row, Value, add};
use crate::properties::case::{Case, Field, MARGIN, Pass, Tolerance};

/// A pair, or an unpaired row.
#[derive(Clone, Debug)]
pub struct Ending {
    pub outcome: Outcome,
    pub rows: Sides<Option<Row>>,
    pub fields: BTreeMap<Field, Agreement>,
    /// The side whose row belongs to another period, and so counts in no total.
    pub outside: Option<Side>,
    /// The name of the later pass that made the pair.
    pub pass: Option<String>,
    /// The first period of the earlier item that the pair replaces.
    pub first_seen: Option<Date>,
}

/// A break of some period that is still open.
#[derive(Clone, Debug)]
pub struct OpenItem {
    pub ending: Ending,
    pub first_seen: Date,
    pub last_seen: Date,
}

/// A row without a partner so far.
#[derive(Clone, Debug)]
pub struct Unpaired {
    pub side: Side,
    pub row: Row,
    /// The period that left it open, if that is an earlier one.
    pub since: Option<Date>,
}

/// The state of one period's pairing.
pub struct Pairing<'a> {
    case: &'a Case,
    /// Of the period.
    end: Option<Timestamp>,
    pub endings: Vec<Ending>,
    /// The oldest first.
    pub unpaired: Vec<Unpaired>,
    /// The earlier periods' items that are not among `unpaired`.
    pub items: Vec<OpenItem>,
}

impl Ending {
    pub fn alone(outcome: Outcome, side: Side, row: Row) -> Self {
        let outcome = if row.is_invalid { Outcome::Invalid } else { outcome };
        Self {
            outcome,
            rows: Sides::only(side, row),
            fields: BTreeMap::new(),
            outside: None,
            pass: None,
            first_seen: None,
        }
    }
}

impl<'a> Pairing<'a> {
    /// Pairs by the check's key.
    pub fn first(case: &'a Case, rows: Sides<Vec<Row>>, end: Option<Timestamp>, open: Vec<Unpaired>) -> Self {
        let mut pairing = Self { case, end, endings: Vec::new(), unpaired: open, items: Vec::new() };
        let mut by_key = BTreeMap::<_, Sides<Vec<Row>>>::new();
        for (side, rows) in [(Side::Left, rows.left), (Side::Right, rows.right)] {
            for row in rows {
                match row.key(case) {
                    Some(key) => by_key.entry(key).or_default()[side].push(row),
                    None if case.then.is_empty() => pairing.endings.push(Ending::alone(Outcome::Invalid, side, row)),
                    None => pairing.leave(side, row),
                }
            }
        }
        by_key.into_values().for_each(|rows| pairing.under_one_key(rows));
        pairing
    }

    fn under_one_key(&mut self, mut rows: Sides<Vec<Row>>) {
        let case = self.case;
        for side in Side::BOTH {
            rows[side].sort_by_cached_key(|row| (row.is_invalid, row.pick(&case.compared), row.pick(&case.ignored)));
        }
        if let Some(side) = Side::BOTH.into_iter().find(|side| rows[side.other()].is_empty()) {
            self.leave(side, rows[side].remove(0));
        }
        self.take_partners(&mut rows, |left, right| left.pick(&case.compared) == right.pick(&case.compared));
        self.take_partners(&mut rows, |left, right| agree(left, right, &case.compared, &case.tolerance));
        for rest in rows.left.into_iter().zip_longest(rows.right) {
            self.endings.push(match rest {
                EitherOrBoth::Both(left, right) => self.judge(left, right, &case.tolerance),
                EitherOrBoth::Left(row) => Ending::alone(Outcome::Duplicate, Side::Left, row),
                EitherOrBoth::Right(row) => Ending::alone(Outcome::Duplicate, Side::Right, row),
            });
        }
    }

    /// Each valid left row takes the first free valid right row that suits it.
    fn take_partners(&mut self, rows: &mut Sides<Vec<Row>>, suits: impl Fn(&Row, &Row) -> bool) {
        for left in std::mem::take(&mut rows.left) {
            match rows.right.iter().position(|right| !left.is_invalid && !right.is_invalid && suits(&left, right)) {
                Some(place) => self.endings.push(self.judge(left, rows.right.remove(place), &self.case.tolerance)),
                None => rows.left.push(left),
            }
        }
    }

    fn leave(&mut self, side: Side, row: Row) {
        match row.is_invalid {
            true => self.endings.push(Ending::alone(Outcome::Invalid, side, row)),
            false => self.unpaired.push(Unpaired { side, row, since: None }),
        }
    }

    fn judge(&self, left: Row, right: Row, tolerance: &BTreeMap<Field, Tolerance>) -> Ending {
        let agreement =
            |field: &Field| (*field, left.values[field].against(&right.values[field], tolerance.get(field)));
        let fields: BTreeMap<_, _> = self.case.compared.iter().map(agreement).collect();
        let outcome = match fields.values().max() {
            _ if left.is_invalid || right.is_invalid => Outcome::Invalid,
            _ if self.case.version && self.has_just_moved_on(&left, &right) => Outcome::Timing,
            Some(Agreement::Differs) => Outcome::Mismatch,
            Some(Agreement::Tolerated) => Outcome::Tolerated,
            _ => Outcome::Matched,
        };
        Ending {
            outcome,
            rows: Sides::new(Some(left), Some(right)),
            fields,
            outside: None,
            pass: None,
            first_seen: None,
        }
    }

    fn has_just_moved_on(&self, left: &Row, right: &Row) -> bool {
        let newer = if left.values["version"] > right.values["version"] { left } else { right };
        left.values["version"] != right.values["version"] && is_near(newer, self.end.unwrap())
    }

    /// Ends two unpaired rows, of which one may belong to another period.
    fn join(&mut self, a: Unpaired, b: Unpaired, pass: &str, within: BTreeMap<Field, Tolerance>) {
        let outside = [&a, &b].iter().find(|it| it.since.is_some()).map(|it| it.side);
        let first_seen = a.since.or(b.since);
        let mut tolerance = self.case.tolerance.clone();
        tolerance.extend(within);
        let (left, right) = if a.side == Side::Left { (a.row, b.row) } else { (b.row, a.row) };
        let mut ending =
            Ending { outside, pass: Some(pass.to_owned()), first_seen, ..self.judge(left, right, &tolerance) };
        if outside.is_some() && !ending.outcome.is_break() {
            ending.outcome = Outcome::Timing;
        }
        self.endings.push(ending);
    }

    fn take(&mut self, taken: &Unpaired) {
        self.unpaired.retain(|it| it.row.members != taken.row.members);
    }

    fn own_rows(&self) -> Vec<Unpaired> {
        self.unpaired.iter().filter(|it| it.since.is_none()).cloned().collect()
    }

    fn shares_key(&self, a: &Unpaired, b: &Unpaired) -> bool {
        a.side != b.side && a.row.key(self.case).is_some() && a.row.key(self.case) == b.row.key(self.case)
    }

    /// `beyond` are the rows that have no partner in the period `neighbour`, on the other side of `edge`.
    pub fn across_edge(&mut self, edge: Timestamp, neighbour: Date, beyond: &[Unpaired]) {
        for own in self.own_rows().into_iter().filter(|own| is_near(&own.row, edge)) {
            if let Some(other) = beyond.iter().find(|other| self.shares_key(&own, other) && is_near(&other.row, edge)) {
                self.take(&own);
                // It is an open item if its period was run before this row could be seen.
                self.take(other);
                let has_row =
                    |item: &OpenItem| item.ending.rows.iter().flatten().any(|row| row.members == other.row.members);
                self.items.retain(|item| item.last_seen != neighbour || !has_row(item));
                self.join(own, Unpaired { since: Some(neighbour), ..other.clone() }, "cutoff", BTreeMap::new());
            }
        }
    }

    pub fn with_open_items(&mut self) {
        let Case { compared, tolerance, .. } = self.case;
        self.pair_with_items(|own, item| agree(own, item, compared, tolerance));
        let own_rows = self.endings.iter().flat_map(|ending| ending.rows.iter().flatten()).cloned();
        let keys = own_rows.chain(self.own_rows().into_iter().map(|own| own.row)).filter_map(|row| row.key(self.case));
        keys.sorted().dedup().for_each(|key| self.net_key(&key));
        self.pair_with_items(|_, _| true);
    }

    /// Each unpaired row of this period takes the oldest unpaired item of its key that `is_partner` accepts.
    fn pair_with_items(&mut self, is_partner: impl Fn(&Row, &Row) -> bool) {
        for own in self.own_rows() {
            let mut items = self.unpaired.iter().filter(|item| item.since.is_some() && self.shares_key(&own, item));
            if let Some(item) = items.find(|item| is_partner(&own.row, &item.row)).cloned() {
                self.take(&own);
                self.take(&item);
                self.join(own, item, "carry_forward", BTreeMap::new());
            }
        }
    }

    /// Clears the items of `key` with this period's breaks of it, if they net to zero.
    fn net_key(&mut self, key: &[Value]) {
        let case = self.case;
        let has_key = |row: &Row| row.key(case).as_deref() == Some(key);
        let can_net = |ending: &Ending| {
            matches!(ending.outcome, Outcome::Mismatch | Outcome::Duplicate)
                && ending.rows.iter().flatten().any(has_key)
        };
        let is_own_break = |ending: &Ending| ending.pass.is_none() && can_net(ending);
        let (mut own, mut earlier) = (Vec::new(), Vec::new());
        for Unpaired { side, row, since } in self.unpaired.iter().filter(|unpaired| has_key(&unpaired.row)) {
            let ending = Ending::alone(Outcome::only(*side), *side, row.clone());
            if since.is_none() { own.push(ending) } else { earlier.push(ending) }
        }
        own.extend(self.endings.iter().filter(|ending| is_own_break(ending)).cloned());
        earlier.extend(self.items.iter().map(|item| item.ending.clone()).filter(can_net));
        let sided = own.iter().chain(&earlier).cartesian_product(Side::BOTH);
        let rows = sided.filter_map(|(ending, side)| Some((side, ending.rows[side].as_ref()?))).collect_vec();
        let is_netted = !own.is_empty() && !earlier.is_empty() && rows.iter().all(|(_, row)| has_key(row));
        if case.carry_days.is_some() && is_netted && nets_to_zero(case, &rows) {
            self.unpaired.retain(|unpaired| !has_key(&unpaired.row));
            self.endings.retain(|ending| !is_own_break(ending));
            self.items.retain(|item| !can_net(&item.ending));
            let pass = Some("carry_forward".to_owned());
            self.endings.extend(own.into_iter().map(|ending| Ending {
                outcome: Outcome::Timing,
                pass: pass.clone(),
                ..ending
            }));
        }
    }

    pub fn later_pass(&mut self, place: usize, pass: &Pass) {
        let pool = self.unpaired.clone();
        let windows: Vec<Field> = pass.within.keys().copied().collect();
        let keys: Vec<_> = pool.iter().map(|it| it.row.pick(&pass.key)).collect();
        let is_candidate = |a: usize, b: usize| {
            pool[a].side != pool[b].side
                && keys[a] == keys[b]
                && !keys[a].iter().any(|part| matches!(part, Value::Null | Value::Mixed))
                && !pool[a].row.pick(&windows).contains(&Value::Null)
                && agree(&pool[a].row, &pool[b].row, &windows, &pass.within)
        };
        let sole = |a: usize| (0..pool.len()).filter(|b| is_candidate(a, *b)).exactly_one().ok();
        for a in (0..pool.len()).filter(|a| pool[*a].side == Side::Left) {
            let is_current = |b: &usize| pool[a].since.is_none() || pool[*b].since.is_none();
            if let Some(b) = sole(a).filter(|b| sole(*b) == Some(a)).filter(is_current) {
                self.take(&pool[a]);
                self.take(&pool[b]);
                self.join(pool[a].clone(), pool[b].clone(), &format!("pass-{place}"), pass.within.clone());
            }
        }
    }
}

fn nets_to_zero(case: &Case, rows: &[(Side, &Row)]) -> bool {
    let (amounts, mut total, mut surplus_rows) = (case.amounts(), Amounts::new(), 0);
    for (side, row) in rows {
        let sign = if *side == Side::Left { 1 } else { -1 };
        add(&mut total, &row.amounts, sign);
        surplus_rows += sign;
    }
    let has_amounts = rows.iter().all(|(_, row)| !row.pick(&amounts).contains(&Value::Null));
    let do_all_agree = |field: &Field| {
        let values = rows.iter().map(|(_, row)| row.values[field].first_reading());
        values
            .clone()
            .cartesian_product(values)
            .all(|(a, b)| a.against(&b, case.tolerance.get(field)) != Agreement::Differs)
    };
    let is_zero = if amounts.is_empty() { surplus_rows == 0 } else { has_amounts && total.is_empty() };
    is_zero && case.compared.iter().filter(|field| !amounts.contains(field)).all(do_all_agree)
}

fn agree(a: &Row, b: &Row, fields: &[Field], tolerance: &BTreeMap<Field, Tolerance>) -> bool {
    fields.iter().all(|field| a.values[field].against(&b.values[field], tolerance.get(field)) != Agreement::Differs)
}

fn is_near(row: &Row, edge: Timestamp) -> bool {
    row.booked.is_some_and(|time| time.duration_since(edge).abs() <= MARGIN)
}
