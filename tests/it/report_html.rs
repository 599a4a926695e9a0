//! `report.html`: what it holds, and how it behaves in Chromium.

use std::assert_matches;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use itertools::Itertools;
use parquet::file::metadata::FileMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader};
use regex::Regex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tieout::model::grouped;

use crate::chromium::Chromium;

const JOB: &str = "\
name: shop
period: { every: day, timezone: UTC }
mappings: { states: states.csv }
sources:
  orders:
    path: orders-{date}.csv
    where: id IS DISTINCT FROM 'test'
    columns: { id: id, amount: { from: amount, currency: { from: currency } }, note: note }
  支付:
    path: payments-{date}.csv
    columns:
      id: id
      amount: { from: amount, unit: minor, currency: { from: currency } }
      note: { from: note, map: states }
checks:
  paid:
    match: { left: orders, right: 支付, key: [id], carry_forward: 60 days }
";
const MARKUP: &str = "</script><img src=x onerror=alert(1)>'&";

struct Shop(TempDir);

struct Run {
    summary: Value,
    path: PathBuf,
    page: String,
}

impl Shop {
    fn new(job: &str) -> Self {
        let shop = Self(TempDir::new().unwrap());
        fs::write(shop.0.path().join("job.yaml"), job).unwrap();
        fs::write(shop.0.path().join("states.csv"), "from,to\nok,ok\n").unwrap();
        shop
    }

    /// Each side also has one row that matches.
    fn run(&self, day: u32, orders: &str, payments: &str) -> Run {
        let period = format!("2026-03-{day:02}");
        for (source, same, rows) in [("orders", "5000000.00", orders), ("payments", "500000000", payments)] {
            // The empty lines keep equal rows from being a redelivered file.
            let text = format!("id,amount,currency,note\nsame,{same},EUR,ok\n{rows}{}", "\n".repeat(day as usize));
            fs::write(self.0.path().join(format!("{source}-{period}.csv")), text).unwrap();
        }
        let mut command = Command::new(env!("CARGO_BIN_EXE_tieout"));
        let output = command
            .args(["run", "job.yaml", "--json", "--threads", "2", "--period", &period])
            .current_dir(&self.0)
            .output()
            .unwrap();
        assert_matches!(output.status.code(), Some(0 | 1), "{}", String::from_utf8_lossy(&output.stderr));
        let summary: Value = serde_json::from_slice(&output.stdout).unwrap();
        let path = self.0.path().join(summary["path"].as_str().unwrap()).join("report.html");
        Run { page: fs::read_to_string(&path).unwrap(), summary, path }
    }
}

impl Run {
    #[track_caller]
    fn shows(&self, texts: &[&str]) {
        let words = Regex::new("(?s)<style.*</style>|<script.*</script>|<[^>]*>")
            .unwrap()
            .replace_all(&self.page, " ")
            .split_whitespace()
            .join(" ");
        texts.iter().for_each(|text| assert!(words.contains(text), "no `{text}` in {words}"));
    }

    fn keys(&self) -> Vec<String> {
        let key = Regex::new(r#"class="key"><details><summary>([^<]*)"#).unwrap();
        key.captures_iter(&self.page).map(|found| found[1].to_owned()).collect()
    }

    fn manifest(&self) -> Value {
        serde_json::from_slice(&fs::read(self.path.with_file_name("manifest.json")).unwrap()).unwrap()
    }
}

fn unpaid(numbers: impl Iterator<Item = u32>) -> String {
    numbers.map(|number| format!("E{number},{number}.00,EUR,ok\n")).collect()
}

#[test]
fn a_clean_run_states_its_basis_and_is_in_the_manifest() {
    let shop = Shop::new(JOB);
    let run = shop.run(1, "test,1.00,EUR,ok\n", "");
    let manifest = run.manifest();
    run.shows(&[
        "PASS The records agree",
        "Total in 支付 5,000,000.00 Total in orders 5,000,000.00 Net difference 0.00",
        "orders 2 1 0 1",
        "Only rows where id IS DISTINCT FROM",
        "currency from column currency, from minor units",
        "translated by table states",
        manifest["job"][1]["sha256"].as_str().unwrap(),
    ]);
    assert!(!run.page.contains("Largest breaks") && !run.page.contains("The axis is cut"));
    let listed = manifest["outputs"].as_array().unwrap().iter().find(|file| file["path"] == "report.html");
    assert_eq!(listed.unwrap()["size"], run.page.len());
}

#[test]
fn a_break_shows_its_values_and_where_they_came_from() {
    Shop::new(JOB).run(1, "A,1012.50,EUR,ok\n", "A,101000,EUR,ok\n").shows(&[
        "FAIL The records do not agree",
        "At stake, EUR 2.50",
        "Total in 支付 5,001,010.00 Mismatch +2.50 Total in orders 5,001,012.50",
        "The axis is cut",
        "amount EUR 1,010.00 payments-2026-03-01.csv, row 3 EUR 2.50",
        "in the file: 101000",
    ]);
}

#[test]
fn a_failed_control_comes_before_the_checks() {
    let run = Shop::new(
        &JOB.replace("    where:", "    stop_at: ^Rows\n    controls: { rows: { beside: Rows } }\n    where:"),
    )
    .run(1, "Rows,7\n", "");
    run.shows(&["FAIL The data is not proven complete"]);
    assert!(run.page.find("Failed controls").unwrap() < run.page.find("<article").unwrap());
}

fn run_with_markup() -> (Shop, Run) {
    let shop = Shop::new(&format!("description: {MARKUP}\nowner: {MARKUP}\n{JOB}"));
    let orders = format!("{MARKUP},1.00,EUR,ok\nB,1.00,EUR,{MARKUP}\u{202e}\nC,1.00,{MARKUP},ok\n{}", unpaid(2..40));
    let run = shop.run(1, &orders, "B,100,EUR,ok\n退款,700,JPY,ok\n");
    (shop, run)
}

#[test]
fn data_never_becomes_markup() {
    let (_shop, run) = run_with_markup();
    assert!(!run.page.contains("<img") && !run.page.contains('\u{202e}'));
    assert_eq!(run.page.matches("</script>").count(), 1);
    run.shows(&["&#60;/script&#62;&#60;img src=x onerror=alert(1)&#62;&#39;&#38;\\u{202e}"]);
}

#[test]
fn a_cut_is_stated_and_fair_whatever_the_order_of_the_rows() {
    let others = "yen,1,JPY,ok\ncent,1.01,EUR,ok\nnote,1.00,EUR,late\n";
    let [run, reversed] = [unpaid(1..=9000), unpaid((1..=9000).rev())]
        .map(|rows| Shop::new(JOB).run(1, &(rows + others), "cent,100,EUR,ok\nnote,100,EUR,ok\n"));
    run.shows(&["This page holds 300 of 9,003 breaks", "diffs/check=paid/ has all"]);
    let largest = (8704..9000).rev().map(|number| format!("E{number}"));
    assert_eq!(
        run.keys(),
        ["E9000", "cent", "note", "yen"].map(str::to_owned).into_iter().chain(largest).collect_vec()
    );
    assert_eq!(run.keys(), reversed.keys());
}

#[test]
fn rows_that_are_set_apart_as_outranked_are_counted_but_never_missed() {
    const ROWS: u32 = 40_000;
    let shop = Shop::new(JOB);
    let runs = [shop.run(1, &unpaid((0..ROWS).map(|row| row * 7919 % ROWS + 1)), ""), shop.run(2, "", "")];
    let listings = [(300, "breaks", "diffs/check=paid/outcome=only_left"), (100, "open items", "open/check=paid")];
    for (run, (shown, noun, folder)) in runs.iter().zip(listings) {
        run.shows(&[&format!("{shown} of 40,000 {noun}")]);
        assert_eq!(run.keys(), (1..=ROWS).rev().take(shown).map(|number| format!("E{number}")).collect_vec());
        let footer = |part: std::io::Result<fs::DirEntry>| {
            let part = SerializedFileReader::new(fs::File::open(part.unwrap().path()).unwrap()).unwrap();
            part.metadata().file_metadata().clone()
        };
        let footers = fs::read_dir(run.path.with_file_name(folder)).unwrap().map(footer);
        let is_outranked = |it: &FileMetaData| {
            it.key_value_metadata().is_some_and(|pairs| pairs.iter().any(|pair| pair.key == "tieout.outranked_by"))
        };
        assert!(footers.filter(is_outranked).map(|it| it.num_rows()).sum::<i64>() > 1000, "{folder}");
    }
}

#[test]
fn the_trend_is_bounded_and_the_oldest_items_come_first() {
    let shop = Shop::new(JOB);
    shop.run(1, "old,1.00,EUR,ok\n", "");
    let first = shop.run(2, "new,9.00,EUR,ok\n", "");
    assert_eq!(first.keys(), ["new", "old", "new"]);
    first.shows(&["Open at the start 1 1.00 Add: new 1 9.00 Less: cleared 0 – Open at the end 2 10.00"]);
    first.shows(&["2026-03-02 FAIL 1 50.00% 2 EUR 9.00 2026-03-01 FAIL 1 50.00% 1 EUR 1.00"]);

    shop.run(3, "", "").shows(&["PASS No breaks in this period, and 2 open items from earlier periods"]);

    let mut summary: tieout::model::Summary = serde_json::from_value(first.summary).unwrap();
    for day in 0..40 {
        summary.period = day.to_string();
        summary.trend = summary.next_trend();
    }
    assert_eq!(summary.trend.iter().map(|it| it.period.parse::<u32>().unwrap()).collect_vec(), (10..40).collect_vec());
}

fn visible_keys(browser: &mut Chromium) -> Vec<String> {
    let keys = "[...document.querySelectorAll('.key')].filter(key => key.checkVisibility()).map(key => key.innerText)";
    serde_json::from_value(browser.evaluate(keys)).unwrap()
}

fn url(path: &Path) -> String {
    url::Url::from_file_path(path).unwrap().into()
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_works_in_chromium() {
    let (_shop, run) = run_with_markup();
    let (check, mut browser) = (&run.summary["checks"]["paid"], Chromium::start());
    browser.open(&url(&run.path));
    let text = browser.evaluate("document.body.textContent");
    let lines = check["bridge"].as_array().unwrap();
    let figures = lines.iter().flat_map(|line| ["left", "right", "difference"].map(|name| &line[name]));
    for figure in figures.chain(check["gross"].as_array().unwrap().iter().map(|gross| &gross["amount"])) {
        assert!(text.as_str().unwrap().contains(&grouped(figure.as_str().unwrap())), "{figure}");
    }
    assert_eq!(browser.evaluate("parseInt(document.querySelector('.tiles dd').innerText)"), check["breaks"]);
    assert_eq!(browser.evaluate("document.querySelector('.lead p').innerText"), MARKUP);
    assert_eq!(visible_keys(&mut browser).len(), 20);

    let search = |browser: &mut Chromium, text: &str| {
        let input = "document.querySelector('input')";
        browser.evaluate(&format!("{input}.value = {}; {input}.dispatchEvent(new Event('input'))", json!(text)));
        visible_keys(browser)
    };
    assert_eq!(search(&mut browser, "退款"), ["退款"]);
    assert_eq!(search(&mut browser, "eur 37.00"), ["E37"]);
    assert!(search(&mut browser, "no such text").is_empty());
    search(&mut browser, "only in orders");
    let by_amount = "document.querySelector('.listing th.number:last-child button').click()";
    browser.evaluate(by_amount);
    assert_eq!(visible_keys(&mut browser)[..2], ["E39", "E38"]);
    browser.evaluate(by_amount);
    assert_eq!(visible_keys(&mut browser)[..3], [MARKUP, "E2", "E3"]);

    let details = "document.querySelector('.listing tbody:not([hidden]) > .more').checkVisibility()";
    assert_eq!(browser.evaluate(details), false);
    browser.evaluate("document.querySelector('.listing tbody:not([hidden]) summary').click()");
    assert_eq!(browser.evaluate(details), true);

    // The width of A4 inside the margins. Letter is wider.
    browser.call("Emulation.setEmulatedMedia", json!({ "media": "print" }));
    let paper = json!({ "width": 688, "height": 1000, "deviceScaleFactor": 1, "mobile": false });
    browser.call("Emulation.setDeviceMetricsOverride", paper);
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);

    let requests = browser.events("Network.requestWillBeSent").map(|event| event["request"]["url"].clone());
    assert_eq!(requests.collect_vec(), [url(&run.path)]);
    for trouble in ["Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening"] {
        assert_eq!(browser.events(trouble).next(), None);
    }

    browser.call("Emulation.setScriptExecutionDisabled", json!({ "value": true }));
    browser.open(&url(&run.path));
    assert_eq!(visible_keys(&mut browser).len(), check["breaks"]);
}
