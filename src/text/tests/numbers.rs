use itertools::Itertools;
use proptest::prelude::*;

use super::{assert_says, seeded};
use crate::error::{Fault, Result};
use crate::model::Decimal;
use crate::text::DecimalMark::{self, Comma, Point};
use crate::text::{NumberStyle, NumberSurvey, Read, sign_fits};

fn settle(cells: &[impl AsRef<str>], declared: Option<DecimalMark>) -> Result<NumberStyle> {
    let mut survey = NumberSurvey::default();
    cells.iter().for_each(|cell| survey.see(cell.as_ref()));
    survey.settle(declared)
}

fn shown(style: &NumberStyle, cell: &str) -> String {
    match style.read(cell) {
        Read::Value(number) => format!("{}{}", number.value.trimmed(0), number.sign.unwrap_or("")),
        other => format!("{other:?}"),
    }
}

#[test]
fn each_spelling_settles_its_own_column() {
    for (cell, expected) in [
        ("-1234.50", "-1234.5"),
        (" +007 ", "7"),
        (".25", "0.25"),
        ("5.", "5"),
        ("0.500", "0.5"),
        ("1234,567", "1234.567"),
        ("1,234,567", "1234567"),
        ("1.234.567", "1234567"),
        ("1.234,50-", "-1234.5"),
        ("12,34,567.8", "1234567.8"),
        ("1\u{202f}234\u{a0}567,5 €", "1234567.5€"),
        ("CHF 1’234.50", "1234.5CHF"),
        ("\u{2212}3,5", "-3.5"),
        ("($85.00)", "-85$"),
        ("$ (85.00)", "-85$"),
        ("(85,00) EUR", "-85EUR"),
        ("-$.23", "-0.23$"),
        ("R$-5,10", "-5.1R$"),
        ("Rs.50", "50Rs."),
        ("28.50元", "28.5元"),
        ("１２．５", "12.5"),
        ("1.234E+05", "123400"),
        ("1,5e-3", "0.0015"),
        ("123456789012345678901234567890.123456789", "123456789012345678901234567890.123456789"),
    ] {
        assert_eq!(shown(&settle(&[cell], None).unwrap(), cell), expected, "{cell}");
    }
}

#[test]
fn what_is_not_an_amount_is_never_read_as_one() {
    let cells = [
        "",
        "-",
        "n/a",
        "NaN",
        "1e",
        "1e99",
        "--1",
        "-1-",
        "(-1)",
        "(1",
        "1)",
        ")1(",
        "12,-",
        "1,23,4",
        "12 34",
        "1,234 567.5",
        "1.2.3",
        "14.03.2026",
        "2026-03-14",
        "100 DR",
        "INV100",
        "about 5",
        "5%",
        "$5€",
        "1.5.e3",
        "1.234,5.6",
    ];
    for cell in cells {
        assert_eq!(shown(&settle(&[cell], None).unwrap(), cell), "Unreadable", "{cell}");
    }
}

#[test]
fn a_column_is_settled_by_the_cells_that_can_tell() {
    assert_eq!(shown(&settle(&["1.234", "0.500"], None).unwrap(), "1.234"), "1.234");
    assert_eq!(shown(&settle(&["1.234", "7,5"], None).unwrap(), "1.234"), "1234");
    assert_says(&settle(&["1.234", "12"], None).unwrap_err(), Fault::Job, &["`1.234`", "decimal:"]);
    assert_says(&settle(&["1.5", "2,5"], None).unwrap_err(), Fault::Job, &["`1.5`", "`2,5`", "decimal:"]);
    let declared = settle(&["1.234", "1.5"], Some(Comma)).unwrap();
    assert_eq!([shown(&declared, "1.234"), shown(&declared, "1.5")], ["1234", "Unreadable"]);
}

#[test]
fn cells_beyond_the_survey_surprise() {
    let style = settle(&["120.50"], None).unwrap();
    assert_eq!((style.scale, style.whole_digits), (1, 3));
    let read = ["1.25", "1,5", "99999.5000", "1,234", "x"].map(|cell| shown(&style, cell));
    assert_eq!(read, ["Surprise", "Surprise", "99999.5", "1234", "Unreadable"]);
    let whole = settle(&["1"], None).unwrap();
    assert_eq!(["1.000", "1,000,000", "1 000"].map(|cell| shown(&whole, cell)), ["Surprise", "Surprise", "1000"]);
}

#[test]
fn signs_fit_the_currencies_that_use_them() {
    assert!(
        [("$", "HKD"), ("$", "CVE"), ("€", "eur"), ("元", "CNY"), ("usd", "USD")].iter().all(|(a, b)| sign_fits(a, b))
    );
    assert!(
        ![("$", "EUR"), ("€", "USD"), ("HK$", "USD"), ("EUR", "USD"), ("$", "")].iter().any(|(a, b)| sign_fits(a, b))
    );
}

fn outcome(style: Result<NumberStyle>) -> Result<NumberStyle, String> {
    style.map_err(|error| error.to_string())
}

const CELL: &str = "[-($]?[0-9]{0,4}([., ][0-9]{1,3}){0,2}(e-?[0-9])?[-)€]?";

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn an_amount_survives_any_dress(cents: i64, thousands in "[ '.,]?", dress in 0..3, is_comma: bool) {
        let mark = if is_comma { Comma } else { Point };
        prop_assume!(!thousands.contains(mark.as_char()));
        let whole = (cents.unsigned_abs() / 100).to_string();
        let groups = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(&thousands);
        let body = format!("{groups}{}{:02}", mark.as_char(), cents.unsigned_abs() % 100);
        let cell = match dress {
            _ if cents >= 0 => body,
            0 => format!("-{body}"),
            1 => format!("({body})"),
            _ => format!("{body}-"),
        };
        let expected = Decimal { scale: 2, ..i128::from(cents).into() };
        prop_assert_eq!(shown(&settle(&[&cell], None).unwrap(), &cell), expected.trimmed(0).to_string());
    }

    #[test]
    fn order_and_splitting_do_not_change_the_style(cells in prop::collection::vec(CELL, 0..5)) {
        let mut merged = NumberSurvey::default();
        for cell in cells.iter().rev() {
            let mut survey = NumberSurvey::default();
            survey.see(cell);
            merged.merge(survey);
        }
        prop_assert_eq!(outcome(merged.settle(None)), outcome(settle(&cells, None)));
    }

    #[test]
    fn a_cell_surprises_exactly_when_it_would_have_changed_the_style(
        mut cells in prop::collection::vec(CELL, 0..3),
        late in prop_oneof![4 => CELL, 1 => "\\PC{0,8}"],
        declared in prop::option::of(prop_oneof![Just(Point), Just(Comma)]),
    ) {
        let Ok(before) = settle(&cells, declared) else { return Ok(()) };
        cells.push(late.clone());
        let after = settle(&cells, declared).ok().map(|mut style| { style.whole_digits = before.whole_digits; style });
        prop_assert_eq!(before.read(&late) == Read::Surprise, after != Some(before));
        prop_assert!(after.is_none_or(|style| cells.iter().all(|cell| style.read(cell) != Read::Surprise)));
    }
}
