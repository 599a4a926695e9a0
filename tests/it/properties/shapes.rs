//! Inputs of awkward shapes, under a memory limit that they do not fit in.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Date32Array, Int64Array, RecordBatch, StringArray};
use tieout::model::Outcome::{self, Duplicate, Matched, Mismatch, OnlyLeft, OnlyRight, Tolerated};
use tieout::model::{Sides, Summary};
use tieout::workers::Budget;

use super::compare::{check, diff_folder, outcomes};
use super::plain::Value;
use super::workspace::{Workspace, batches, rows};

const ROWS: i64 = 20_000;
const HALF: i64 = ROWS / 2;

fn integers(count: i64, value: impl Fn(i64) -> i64) -> ArrayRef {
    Arc::new((0..count).map(value).collect::<Int64Array>())
}

fn table<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

/// Checks the outcomes in the summary and in the diff. `more` is further keys of the match.
#[track_caller]
fn run(tables: Sides<RecordBatch>, more: &str, expected: &[(Outcome, i64)]) -> (Workspace, Summary) {
    let workspace = Workspace::new();
    workspace.write_parquet("a.parquet", &tables.left, 7_000);
    workspace.write_parquet("b.parquet", &tables.right, 11_000);
    let sources = "sources: { a: { path: a.parquet }, b: { path: b.parquet } }";
    let checks = format!("checks: {{ main: {{ match: {{ left: a, right: b, key: [id], {more} }} }} }}");
    workspace.write_text("job.yaml", &format!("name: shape\n{sources}\n{checks}\n"));
    let summary = workspace.run(None, Budget { memory: 256 << 10, threads: 2 });
    assert_eq!(outcomes(&summary), expected.iter().map(|(outcome, count)| (*outcome, *count as u64)).collect());
    for (outcome, count) in expected.iter().filter(|(outcome, _)| *outcome != Matched) {
        let written: usize = batches(&summary, &diff_folder(*outcome)).iter().map(RecordBatch::num_rows).sum();
        assert_eq!(written as i64, *count, "{outcome:?}");
    }
    (workspace, summary)
}

/// The even rows share a key. `value` gives theirs, from their place among them.
fn half_under_one_key(rows: i64, value: impl Fn(i64) -> i64) -> RecordBatch {
    table([
        ("id", integers(rows, |row| row % 2 * row)),
        ("value", integers(rows, |row| if row % 2 == 0 { value(row / 2) } else { row })),
    ])
}

#[test]
fn one_key_holds_half_of_the_rows() {
    let tables =
        Sides::new(half_under_one_key(ROWS, |place| place), half_under_one_key(ROWS + 1, |place| HALF + 99 - place));
    run(tables, "", &[(Matched, ROWS - 99), (Mismatch, 99), (Duplicate, 1)]);
}

#[test]
fn one_key_holds_half_of_the_rows_within_tolerance() {
    let right = |place: i64| place * 10 + if place % 4 == 0 { 5 } else { 1 };
    let tables = Sides::new(half_under_one_key(ROWS, |place| (HALF - 1 - place) * 10), half_under_one_key(ROWS, right));
    run(tables, "tolerance: { value: 1 }", &[(Matched, HALF), (Tolerated, HALF / 4 * 3), (Mismatch, HALF / 4)]);
}

#[test]
fn one_key_holds_half_of_the_rows_and_only_the_second_tolerance_tells_them_apart() {
    let side = |first: i64, second: fn(i64) -> i64| {
        let id = integers(ROWS, |row| row % 2 * row);
        table([("id", id), ("first", integers(ROWS, |row| first + row / 2 % 2)), ("second", integers(ROWS, second))])
    };
    let tables =
        Sides::new(side(0, |row| row * 10), side(2, |row| if row % 2 == 0 { (ROWS - 2 - row) * 10 + 1 } else { 0 }));
    run(tables, "tolerance: { first: 3, second: 1 }", &[(Tolerated, HALF), (Mismatch, HALF)]);
}

#[test]
fn every_row_differs() {
    let side = |shift| table([("id", integers(ROWS, |row| row)), ("value", integers(ROWS, |row| row + shift))]);
    run(Sides::new(side(0), side(1)), "", &[(Mismatch, ROWS)]);
}

#[test]
fn values_and_keys_of_a_megabyte() {
    let long = |ending: i64| format!("{}{ending}", "x".repeat(1 << 20));
    let texts =
        |ending: fn(i64) -> i64| -> ArrayRef { Arc::new(StringArray::from_iter_values((0..6).map(ending).map(long))) };
    let left = table([("id", texts(|row| row)), ("text", texts(|row| row))]);
    let right = table([("id", texts(|row| row.min(4))), ("text", texts(|row| row.max(1)))]);
    let (_workspace, summary) =
        run(Sides::new(left, right), "", &[(Matched, 4), (Mismatch, 1), (OnlyLeft, 1), (Duplicate, 1)]);
    let cells = rows(&summary, &diff_folder(Mismatch)).remove(0);
    assert!(cells["text_left"] == Value::Text(long(0)) && cells["text_right"] == Value::Text(long(1)));
}

#[test]
fn a_thousand_columns() {
    // Every tenth row differs, each in a column of its own.
    let side = |shift: i64| {
        let cell =
            move |row: i64, column: i64| row + column + if row % 10 == 9 && column == row * 5 + 4 { shift } else { 0 };
        let columns = (0..1000).map(|column| (format!("c{column}"), integers(200, |row| cell(row, column))));
        RecordBatch::try_from_iter(columns.chain([("id".to_owned(), integers(200, |row| row))])).unwrap()
    };
    let (_workspace, summary) = run(Sides::new(side(0), side(1)), "", &[(Matched, 180), (Mismatch, 20)]);
    for cells in rows(&summary, &diff_folder(Mismatch)) {
        let row = (0..200).find(|row| cells["id"] == Value::whole(*row)).unwrap();
        assert_eq!(cells["differs"].text(), format!("c{}", row * 5 + 4));
    }
}

#[test]
fn many_rows_of_one_amount_in_a_later_pass() {
    const EACH: i64 = 2_500;
    // The first half lie ten days apart and pair. The others fall on one day, where each has thousands of candidates.
    let side = |shift: i64| {
        let days = (0..2 * EACH).map(|row| (row.min(EACH) * 10 + shift) as i32);
        let day: ArrayRef = Arc::new(Date32Array::from_iter_values(days));
        table([
            ("id", integers(2 * EACH, |row| row * 4 + shift)),
            ("amount", integers(2 * EACH, |_| 999)),
            ("day", day),
        ])
    };
    let pass = "ignore: [day], then: [{ name: by-amount, key: [amount], within: { day: 3 days } }]";
    let expected = [(Matched, EACH), (OnlyLeft, EACH), (OnlyRight, EACH)];
    let (_workspace, summary) = run(Sides::new(side(0), side(3)), pass, &expected);
    assert_eq!(check(&summary).passes["by-amount"] as i64, EACH);
}
