//! From records to the rows that a check sees: fields, `latest`, `version` and `group`.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::AmbiguousOffset;

use super::value::{ONE, Value, day_number, exponent};
use crate::properties::case::{Case, Field, RATE_CHANGE, Record, Source, new_york};

/// A file, and a row in it counted from 1.
pub type Origin = (String, u64);
/// By field and currency.
pub type Amounts = BTreeMap<(String, Option<String>), i128>;

/// An input row, or a group of them.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub values: BTreeMap<Field, Value>,
    /// Known even where the amount is null.
    pub currency: String,
    /// What it adds to the totals, which an invalid row does too.
    pub amounts: Amounts,
    pub is_invalid: bool,
    pub booked: Option<Timestamp>,
    pub filed: Option<Date>,
    pub members: Vec<Origin>,
}

impl Row {
    pub fn read(case: &Case, source: &Source, origin: &Origin, record: &Record) -> Self {
        let (amount, currency, total) = money(case, source, record);
        let text = |text: Option<&str>| text.map(|text| Value::Text(text.to_owned()));
        let instant = |time: Timestamp| Value::Time(time.as_microsecond(), time.as_microsecond());
        let value = |field| match field {
            "id" => text(record.id.as_deref()),
            "line" => record.line.map(Value::whole),
            "amount" => Some(amount.clone()),
            "at" => time(source, record),
            "booked" => record.booked.map(instant),
            "count" => record.count.map(Value::whole),
            "day" => record.day.map(day_number).map(Value::Day),
            "note" => text(record.note.as_deref()),
            "ratio" => record.ratio.map(Value::float),
            "status" if source.in_codes && record.status == Some("lost") => Some(Value::Unreadable),
            "status" => text(record.status),
            "version" => Some(Value::whole(record.version)),
            "weight" => record.weight.map(|weight| Value::Number(weight * ONE / 100)),
            _ => panic!("there is no field `{field}`"),
        };
        let values: BTreeMap<_, _> = case.fields().map(|field| (field, value(field).unwrap_or(Value::Null))).collect();
        let in_passes = case.then.iter().flat_map(|pass| pass.key.iter().chain(pass.within.keys()));
        let mut used = case.key.iter().chain(&case.compared).chain(in_passes);
        let total_of = |field: Field| match field {
            "amount" => total.clone().map(|(currency, total)| ((field.to_owned(), Some(currency)), total)),
            _ => record.weight.map(|weight| ((field.to_owned(), None), weight * ONE / 100)),
        };
        Self {
            is_invalid: used.any(|field| values[field] == Value::Unreadable),
            values,
            currency,
            amounts: case.amounts().into_iter().filter_map(total_of).collect(),
            booked: record.booked,
            filed: record.filed,
            members: vec![origin.clone()],
        }
    }

    pub fn pick(&self, fields: &[Field]) -> Vec<Value> {
        fields.iter().map(|field| self.values[field].first_reading()).collect()
    }

    /// None if the row cannot be found by its key.
    pub fn key(&self, case: &Case) -> Option<Vec<Value>> {
        let mut key = self.pick(&case.key);
        key.extend(case.is_grouped().then(|| Value::Text(self.currency.clone())));
        (case.null_keys_match || !key.contains(&Value::Null)).then_some(key)
    }
}

/// The value, its currency, and the currency and amount that it is totalled as.
fn money(case: &Case, source: &Source, record: &Record) -> (Value, String, Option<(String, i128)>) {
    if case.convert && record.amount.is_none() {
        return (Value::Null, "USD".to_owned(), None);
    }
    let Some(exponent) = exponent(record.currency) else {
        let unit = if source.in_minor_units { ONE } else { ONE / 100 };
        let total = record.amount.map(|amount| ("?".to_owned(), amount * unit));
        return (record.amount.map_or(Value::Null, |_| Value::Unreadable), "?".to_owned(), total);
    };
    let own = record.currency.unwrap().to_uppercase();
    let per_ten_thousand = match (own.as_str(), record.day) {
        _ if !case.convert => Some(10_000),
        ("USD", _) => Some(10_000),
        ("EUR", Some(day)) => Some(if day < RATE_CHANGE { 10_800 } else { 10_925 }),
        ("JPY", _) => Some(67),
        _ => None,
    };
    let currency = if case.convert && per_ten_thousand.is_some() { "USD".to_owned() } else { own };
    let major = |minor| minor * (ONE / 10i128.pow(exponent) / 10_000) * per_ten_thousand.unwrap_or(10_000);
    let value = match (record.amount, per_ten_thousand) {
        (None, _) => Value::Null,
        (_, None) => Value::Unreadable,
        (Some(minor), _) => Value::Money(currency.clone(), major(minor)),
    };
    (value, currency.clone(), record.amount.map(|minor| (currency, major(minor))))
}

fn time(source: &Source, record: &Record) -> Option<Value> {
    let (clock, is_later) = record.at?;
    let readings = new_york().to_ambiguous_timestamp(clock);
    let [earlier, later] = [readings.earlier(), readings.later()].map(|time| time.unwrap().as_microsecond());
    Some(match readings.offset() {
        _ if !source.in_local_time && is_later => Value::Time(later, later),
        _ if !source.in_local_time => Value::Time(earlier, earlier),
        AmbiguousOffset::Gap { .. } => Value::Unreadable,
        _ => Value::Time(earlier, later),
    })
}

/// The rows under each key. A row without a key stands alone.
fn by_key(rows: Vec<Row>, key: impl Fn(&Row) -> Option<Vec<Value>>) -> Vec<Vec<Row>> {
    let mut lists = BTreeMap::<_, Vec<Row>>::new();
    for (place, row) in rows.into_iter().enumerate() {
        lists.entry(key(&row).ok_or(place)).or_default().push(row);
    }
    lists.into_values().collect()
}

fn highest_version(rows: Vec<Row>) -> Vec<Row> {
    rows.into_iter().max_set_by_key(|row| row.values["version"].clone())
}

pub fn latest(case: &Case, rows: Vec<Row>) -> Vec<Row> {
    let (keyless, rows): (Vec<_>, _) = rows.into_iter().partition(|row| row.pick(&case.key).contains(&Value::Null));
    let last = by_key(rows, |row| Some(row.pick(&case.key))).into_iter().flat_map(highest_version);
    let (mut seen, fields) = (BTreeSet::new(), case.fields().collect_vec());
    last.filter(|row| seen.insert((row.key(case), row.pick(&fields), row.amounts.clone(), row.is_invalid)))
        .filter(|row| row.values["count"] != Value::whole(0))
        .chain(keyless)
        .collect()
}

pub fn newest(case: &Case, rows: Vec<Row>) -> Vec<Row> {
    by_key(rows, |row| row.key(case).map(|_| row.pick(&case.key))).into_iter().flat_map(highest_version).collect()
}

pub fn groups(case: &Case, rows: Vec<Row>) -> Vec<Row> {
    by_key(rows, |row| row.key(case)).iter().map(|members| group(case, members)).collect()
}

fn group(case: &Case, members: &[Row]) -> Row {
    let mut group = members[0].clone();
    if group.key(case).is_none() {
        return group;
    }
    for member in &members[1..] {
        for (field, value) in &mut group.values {
            let is_summed = case.amounts().contains(field);
            *value = match (&*value, &member.values[field]) {
                (Value::Number(a), Value::Number(b)) if is_summed => Value::Number(a + b),
                (Value::Money(currency, a), Value::Money(_, b)) if is_summed => Value::Money(currency.clone(), a + b),
                _ if is_summed => Value::Unreadable,
                (a, b) if a == b => a.clone(),
                _ => Value::Mixed,
            };
        }
        add(&mut group.amounts, &member.amounts, 1);
        group.members.extend(member.members.clone());
    }
    let lacks_a_sum = |row: &Row| row.pick(&case.amounts()).contains(&Value::Null);
    for field in case.amounts().into_iter().filter(|field| members[0].values[field] == Value::Null) {
        group.values.insert(field, Value::Unreadable);
    }
    group.is_invalid = members.iter().any(|member| member.is_invalid || lacks_a_sum(member));
    group
}

/// Leaves out what comes to zero.
pub fn add(total: &mut Amounts, amounts: &Amounts, sign: i128) {
    amounts.iter().for_each(|(line, amount)| *total.entry(line.clone()).or_default() += sign * amount);
    total.retain(|_, amount| *amount != 0);
}
