//! With no hint, `init` drafts a job that finds exactly what was planted.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tieout::model::parse_zone;

use super::exports::{Fault, exports, write_csv, write_parquet, write_workbook};
use crate::commands::Shop;

fn instant(first_day: &str, days: i64, rng: &mut Rng) -> Timestamp {
    format!("{first_day}T00:00:00Z").parse::<Timestamp>().unwrap()
        + SignedDuration::from_secs(rng.i64(0..days * 86_400))
}

fn local(time: Timestamp, zone: &str, pattern: &str) -> String {
    parse_zone(zone).unwrap().to_datetime(time).strftime(pattern).to_string()
}

/// The other clock: off by up to `skew` milliseconds, and by `delay` seconds more if the record is late.
fn skewed(time: Timestamp, skew: i64, delay: i64, fault: Option<Fault>, rng: &mut Rng) -> Timestamp {
    let delay = if fault == Some(Fault::Late) { delay * 1000 } else { 0 };
    time + SignedDuration::from_millis(rng.i64(-skew..=skew) + delay)
}

fn amount_with(minor: i64, fault: Option<Fault>) -> i64 {
    match fault {
        Some(Fault::Amount) => minor * 10,
        Some(Fault::Cent) => minor + 1,
        _ => minor,
    }
}

fn major(minor: i64, places: usize) -> String {
    format!("{:.places$}", minor as f64 / 10f64.powi(places as i32))
}

/// Runs the drafted job, and gives its text. A wrong code is `invalid` where it has no row in a table.
#[track_caller]
fn finds(shop: &Shop, files: &str, planted: &Value) -> String {
    shop.tieout(&format!("init {files} --out draft"), 0);
    let (job, mut outcomes) = (shop.text("draft/job.yaml"), shop.outcomes("run draft/job.yaml", 1));
    let invalid = outcomes.as_object_mut().unwrap().remove("invalid").and_then(|count| count.as_u64());
    outcomes["mismatch"] = json!(outcomes["mismatch"].as_u64().unwrap_or(0) + invalid.unwrap_or(0));
    assert_eq!(&outcomes, planted, "{job}");
    job
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in:\n{text}"));
}

#[test]
fn sampled_invoices_in_minor_units_across_the_spring_change() {
    let data = exports(60_000, 1, |number, fault, rng| {
        let (currency, places) = [("EUR", 2), ("EUR", 2), ("USD", 2), ("JPY", 0), ("KWD", 3)][rng.usize(..5)];
        let (minor, time) = (rng.i64(100..900_000), instant("2026-03-20", 20, rng));
        let states = [("settled", 2), ("settled", 2), ("settled", 2), ("captured", 2), ("open", 1), ("void", 7)];
        let (state, code) = states[rng.usize(..states.len())];
        let state = if fault == Some(Fault::Lost) && number < 500 { "archived" } else { state };
        let code = if fault == Some(Fault::Status) { 9 } else { code };
        let (id, booked) = (format!("INV-{number:07}"), local(time, "Europe/Berlin", "%Y-%m-%d %H:%M:%S"));
        let (paid, at) = (amount_with(minor, fault).to_string(), skewed(time, 1500, 20, fault, rng).to_string());
        [
            vec![id.clone(), major(minor, places), currency.into(), state.into(), booked],
            vec![at, code.to_string(), currency.to_lowercase(), paid, id],
        ]
    });
    let shop = Shop::new();
    write_csv(&shop.path("erp.csv"), b',', &["Beleg", "Summe", "Waehrung", "Zustand", "Gebucht"], &data.left);
    let instants = DataType::Timestamp(TimeUnit::Millisecond, Some("+00:00".into()));
    let (text, number) = (DataType::Utf8, DataType::Int64);
    let columns = [("c1", instants), ("c2", number.clone()), ("c3", text.clone()), ("c4", number), ("c5", text)];
    write_parquet(&shop.path("psp.parquet"), &columns, &data.right);

    let job = finds(&shop, "erp.csv psp.parquet", &data.outcomes);
    assert_has(&job, &["in a sample", "unit: minor", "timezone: Europe/Berlin", "{ Gebucht: 2s }", "`9` (of "]);
    assert_has(&shop.text("draft/mappings/erp_zustand.csv"), &["captured,settled,", "archived,archived,\"CHECK: "]);
    assert!(!shop.text("draft/mappings/psp_c2.csv").contains("\n9,"), "a wrong status has a row");
}

#[test]
fn a_workbook_of_receipts_with_a_key_of_three_columns() {
    let data = exports(3000, 2, |number, fault, rng| {
        let (store, till, receipt) = (["Nord", "Süd", "West"][number % 3], number / 3 % 4 + 1, number / 12 + 1);
        let (minor, time, tender) = (rng.i64(50..400_000), instant("2026-06-01", 9, rng), rng.usize(..3));
        let code = ["B", "K", "G"][(tender + usize::from(fault == Some(Fault::Status))) % 3];
        let (till, receipt, sold) = (till.to_string(), receipt.to_string(), local(time, "+05:30", "%Y-%m-%d %H:%M:%S"));
        let booked = local(skewed(time, 4000, 600, fault, rng), "UTC", "%d/%m/%Y %H:%M:%S");
        let credit = major(-amount_with(minor, fault), 2).replace('.', ",");
        let tender = ["cash", "card", "voucher"][tender];
        [
            vec![store.into(), till.clone(), receipt.clone(), major(minor, 2), tender.into(), sold],
            vec![booked, receipt, store.to_uppercase(), till, code.into(), credit],
        ]
    });
    let shop = Shop::new();
    write_workbook(&shop.path("tills.xlsx"), &["Store", "Till", "Receipt #", "Takings", "Tender", "Sold"], &data.left);
    write_csv(&shop.path("ledger.csv"), b';', &["Zeit", "Bon", "Filiale", "Kasse", "Art", "Haben"], &data.right);

    let job = finds(&shop, "tills.xlsx ledger.csv", &data.outcomes);
    assert_has(&job, &["key: [Store, Till, \"Receipt #\"]", "unit: -1", "+05:30", "%d/%m/%Y", "{ Sold: 5s }"]);
}

#[test]
fn rides_with_row_numbers_a_prefixed_key_and_the_repeated_autumn_hour() {
    let data = exports(4000, 3, |number, fault, rng| {
        let (cents, time, is_refund) = (rng.i64(300..20_000), instant("2026-10-31", 3, rng), rng.u8(..10) == 0);
        let (trip, state) = (7_000_000 + number * 13, usize::from(rng.u8(..20) == 0));
        let code = if fault == Some(Fault::Status) { "ERR" } else { ["OK", "NOSHOW"][state] };
        let ended = local(time, "America/New_York", "%m/%d/%Y %I:%M:%S %p");
        let signed = amount_with(cents, fault) * if is_refund { -10_000 } else { 10_000 };
        let stamp = skewed(time, 800, 90, fault, rng).as_millisecond().to_string();
        let (kind, state) = (if is_refund { "refund" } else { "fare" }, ["done", "missed"][state]);
        [
            vec![format!("T-{trip:09}"), format!("${}", major(cents, 2)), kind.into(), state.into(), ended],
            vec![trip.to_string(), signed.to_string(), code.into(), stamp],
        ]
    });
    let numbered = |rows: Vec<Vec<String>>| -> Vec<Vec<String>> {
        rows.into_iter().zip(1..).map(|(row, id)| [vec![format!("{id}")], row].concat()).collect()
    };
    let shop = Shop::new();
    write_csv(&shop.path("rides.csv"), b',', &["id", "trip", "fare", "kind", "state", "ended"], &numbered(data.left));
    write_csv(&shop.path("wallet.tsv"), b'\t', &["no", "origin", "micros", "result", "stamp"], &numbered(data.right));

    let job = finds(&shop, "rides.csv wallet.tsv", &data.outcomes);
    assert_has(&job, &["key: [trip]", "America/New_York", "epoch_ms", "{ ended: 1s }", "not compared: `id`"]);
}
