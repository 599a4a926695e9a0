//! Data that differs must not pass `diff`, nor a job that `init` drafts from it.

use rust_xlsxwriter::{Formula, Workbook};
use serde_json::{Value, json};

use super::{lines, with_files};
use crate::commands::Shop;

const DIFF: &str = "diff a.csv b.csv";

/// The outcomes of a draft for 100 rows whose last cells are `create_left` and `create_right` of their index.
fn run_draft(create_left: impl Fn(usize) -> String, create_right: impl Fn(usize) -> String) -> Value {
    let create_file = |create_cell: &dyn Fn(usize) -> String| {
        let create_line = |index| json!({ "id": index, "quantity": index * 7 % 101, "note": create_cell(index) });
        (0..100).map(|index| format!("{}\n", create_line(index))).collect::<String>()
    };
    let shop = Shop::new();
    shop.write("a.jsonl", &create_file(&create_left));
    shop.write("b.jsonl", &create_file(&create_right));
    shop.tieout("init a.jsonl b.jsonl --out draft", 0);
    shop.outcomes("run draft/job.yaml", 1)
}

#[test]
fn padding_does_not_excuse_letter_case() {
    let create_padded = |index| format!("{} {index} North   ", if index < 3 { "STREET" } else { "Street" });
    assert_eq!(run_draft(|index| format!("Street {index} North"), create_padded)["mismatch"], 3);
}

#[test]
fn a_date_is_compared_with_the_time_of_day_if_that_is_usually_midnight() {
    let create_date = |index: usize| format!("2026-{:02}-{:02}", 1 + index / 20, 1 + index % 20);
    let create_time = |index| format!("{} 0{}:00:00", create_date(index), if index < 3 { 5 } else { 0 });
    assert_eq!(run_draft(create_date, create_time)["mismatch"], 3);
}

#[test]
fn columns_of_one_name_are_compared_though_they_never_agree() {
    let outcomes = run_draft(|index| format!("user{index}@example.test"), |index| format!("{:x}??", index * 7919));
    assert_eq!(outcomes["mismatch"], 100);
}

#[test]
fn no_row_is_taken_for_a_header_or_a_title() {
    let rows = lines("id,amount,\nA,5.50,\nB,1.00,", 6, |index| format!("K{index},{index}.25,checked"));
    let shop = with_files(&rows, &rows.replace("5.50", "9.50"));
    assert_eq!(shop.outcomes(DIFF, 1), json!({ "matched": 7, "mismatch": 1 }));

    let rows = "2026-03-14;Grocer;-326,03\n2026-03-15;Bakery;-143,00\n2026-03-16;Kiosk;-17,00\n";
    assert_eq!(with_files(rows, rows).outcomes(DIFF, 0), json!({ "matched": 3 }));

    with_files("id\nv0\na;b\n", "id\nv1\na;b\n").tieout(DIFF, 3).says("delimiter");
}

#[test]
fn an_identifier_is_not_a_number_with_an_exponent() {
    let shop = with_files("id,code\nA,219E01\nB,12E3\nC,55\n", "id,code\nA,2190\nB,12000\nC,55\n");
    assert_eq!(shop.outcomes(DIFF, 1), json!({ "matched": 1, "mismatch": 2 }));
}

#[test]
fn a_workbook_hides_no_formula_and_no_continuation_sheet() {
    let (shop, mut workbook) = (with_files("", "id,amount\nA,0\n"), Workbook::new());
    let sheet = workbook.add_worksheet();
    sheet.write_row(0, 0, ["id", "amount"]).unwrap().write(1, 0, "A").unwrap();
    sheet.write(1, 1, Formula::new("=100-3")).unwrap();
    workbook.save(shop.path("a.xlsx")).unwrap();
    assert_eq!(shop.outcomes("diff a.xlsx b.csv --key id", 1)["matched"], Value::Null);

    workbook.add_worksheet().write(0, 0, "B").unwrap().write(0, 1, 700).unwrap();
    workbook.save(shop.path("a.xlsx")).unwrap();
    shop.tieout("diff a.xlsx b.csv --key id", 2).says("`Sheet2`");
}
