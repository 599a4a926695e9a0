//! Every version reads the history in `fixtures/format-1/` whole. If one of these fails, mend the code, not the fixture.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tieout::events::Event;
use tieout::model::{Manifest, Pruning, Summary};

use crate::cases::files::{below, copy};
use crate::commands::Shop;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/format-1");

/// A copy of the fixture, and the folders of its pruned run and its signed one.
fn history() -> (Shop, [String; 2]) {
    let shop = Shop::new();
    copy(Path::new(FIXTURE), &shop.path(""));
    let run = |day| fs::read_dir(shop.path(&format!("out/shop/period=2026-03-0{day}"))).unwrap().next().unwrap();
    let runs = [1, 2].map(|day| run(day).unwrap().path().display().to_string());
    (shop, runs)
}

/// Later versions may add to what they read, but lose nothing.
fn holds(read: &Value, stored: &Value) -> bool {
    match (read, stored) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, value)| holds(&read[name], value)),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| holds(a, b)),
        _ => read == stored,
    }
}

/// How many files are `wanted`, each of which must come through a `T` whole.
fn read_whole<T: Serialize + DeserializeOwned>(wanted: impl Fn(&PathBuf) -> bool) -> usize {
    let check = |file: &PathBuf| {
        let stored: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
        let read = json!(serde_json::from_value::<T>(stored.clone()).unwrap());
        assert!(holds(&read, &stored), "{} is read as {read:#}", file.display());
    };
    below(&Path::new(FIXTURE).join("out")).into_iter().filter(wanted).inspect(check).count()
}

#[test]
fn no_field_is_lost() {
    let counts = [
        read_whole::<Summary>(|file| file.ends_with("summary.json")),
        read_whole::<Manifest>(|file| file.ends_with("manifest.json")),
        read_whole::<Pruning>(|file| file.parent().unwrap().ends_with("pruned")),
        read_whole::<Event>(|file| file.parent().unwrap().ends_with("events")),
    ];
    assert_eq!(counts, [2, 2, 1, 7]);
}

#[test]
fn the_runs_verify_and_give_their_reports() {
    let (shop, [pruned, signed]) = history();
    assert!(shop.tieout(&format!("verify {pruned}"), 0).stdout.contains("pruned on"));
    let signatures = shop.tieout(&format!("sign {signed}"), 0).stdout;
    assert!(signatures.contains("preparer  payments-ops") && signatures.contains("reviewer  finance"), "{signatures}");

    assert_eq!(shop.tieout(&format!("report {signed} --out report"), 0).stdout.lines().count(), 6);
    let breaks = fs::read_to_string(shop.path("report/breaks-paid.csv")).unwrap();
    assert!(breaks.lines().count() == 3 && breaks.contains(",G,70.00,65.00,5.00,EUR,EUR,"), "{breaks}");
    let periods = shop.tieout("history job.yaml", 0).stdout;
    assert_eq!(periods.matches("FAIL").count(), 2, "{periods}");
}

#[test]
fn the_acts_and_the_fix_still_stand() {
    let (shop, _) = history();
    let breaks = shop.tieout("breaks list job.yaml --check paid --json", 0).summaries().remove(0);
    let standing = |it: &Value| json!([it["key"]["id"], it["state"], it["assignee"]]);
    let expected = json!([
        ["G", "open", null],
        ["C", "written_off", null],
        ["D", "explained", null],
        ["F", "open", null],
        ["E", "open", "support"],
    ]);
    assert_eq!(Value::from_iter(breaks.as_array().unwrap().iter().map(standing)), expected);
    let plan = shop.tieout("fix job.yaml", 0).stdout;
    assert!(plan.contains("accepted; a later run must show it gone"), "{plan}");
}

#[test]
fn the_next_period_takes_over_the_open_items() {
    let (shop, [_, signed]) = history();
    let summary = shop.tieout("run job.yaml --period 2026-03-03 --json", 1).summaries().remove(0);
    assert!(signed.ends_with(summary["previous"]["run"].as_str().unwrap()));
    assert_eq!(summary["trend"].as_array().unwrap().len(), 2);
    let paid = &summary["checks"]["paid"];
    assert_eq!(paid["outcomes"], json!({ "matched": 1, "timing": 1 }));
    let line =
        |name: &str| json!([paid["open_items"][name]["count"], paid["open_items"][name]["amounts"][0]["amount"]]);
    assert_eq!(
        ["opening", "cleared", "closing"].map(line),
        [json!([4, "35.00"]), json!([1, "40.00"]), json!([3, "-5.00"])]
    );
}
