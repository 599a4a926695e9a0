//! A run's health, in its summary, its reports and its metrics.

use std::fs;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::commands::{JOB, Shop};

/// A day with so many orders, of which the first `wrong` were paid short.
pub fn trade(shop: &Shop, day: u32, orders: u32, wrong: u32) {
    let rows = |wrong| -> String {
        (0..orders).map(|row| format!("{day}-{row},{}.00,paid\n", if row < wrong { 9 } else { 10 })).collect()
    };
    shop.day(day, &rows(0), &rows(wrong));
}

fn health(shop: &Shop, day: u32, exit: i32) -> Value {
    shop.run(day, "--json", exit).summaries()[0]["health"].clone()
}

fn flags(health: &Value) -> Vec<String> {
    let flag = |flag: &Value| format!("{} {}", flag["kind"].as_str().unwrap(), flag["subject"].as_str().unwrap());
    health["flags"].as_array().unwrap().iter().map(flag).collect()
}

fn after_three_days(orders: u32, wrong: u32) -> Shop {
    let shop = Shop::new();
    (1..=3).for_each(|day| trade(&shop, day, orders, wrong));
    shop.tieout("backfill jobs/job.yaml --from 2026-03-01 --to 2026-03-03", (wrong > 0).into());
    shop
}

#[test]
fn a_sudden_fall_is_flagged_everywhere_and_fails_nothing() {
    let shop = after_three_days(400, 40);
    trade(&shop, 4, 100, 0);
    let run = shop.run(4, "--json", 0);
    let health = &run.summaries()[0]["health"];
    assert_eq!(flags(health), ["rows_fell orders", "rows_fell 支付", "break_rate_fell paid"]);
    assert_eq!(health["checks"]["paid"], json!({ "break_rate": 0.0, "usual_break_rate": 0.1 }));
    assert_eq!(health["usual_rows"]["orders"], 400);

    let folder = run.folder().display().to_string();
    shop.tieout(&format!("report {folder} --out again --format md"), 0);
    let reports =
        [run.folder().join("report.html"), shop.path("again/report.md")].map(|it| fs::read_to_string(it).unwrap());
    for text in reports.into_iter().chain([shop.run(4, "", 0).stdout, shop.tieout("history jobs/job.yaml", 0).stdout]) {
        assert!(text.contains("has 100 rows, and usually 400") && text.contains("is 0%, and usually 10%"), "{text}");
    }
    shop.tieout(&format!("verify {folder} --replay"), 0);

    shop.write("jobs/job.yaml", &format!("{JOB}health: {{ rows_fall: 80%, break_rate_fall: 100% }}"));
    assert!(flags(&self::health(&shop, 4, 0)).is_empty());
}

#[test]
fn chance_and_quiet_weekdays_are_no_fall() {
    let shop = after_three_days(3, 1);
    trade(&shop, 4, 1, 0);
    assert!(flags(&health(&shop, 4, 0)).is_empty());

    // The 1st and the 8th are Sundays.
    (1..=9).for_each(|day| trade(&shop, day, if [1, 8, 9].contains(&day) { 20 } else { 200 }, 0));
    shop.tieout("backfill jobs/job.yaml --from 2026-03-01 --to 2026-03-07", 0);
    assert!(flags(&health(&shop, 8, 0)).is_empty());
    assert_eq!(flags(&health(&shop, 9, 0)), ["rows_fell orders", "rows_fell 支付"]);
}

#[test]
fn the_run_after_a_gap_flags_it_and_later_ones_count_it() {
    let shop = Shop::new();
    (4..=5).for_each(|day| trade(&shop, day, 1, 0));
    (2..=3).for_each(|day| shop.remove_day(day));
    shop.run(1, "", 0);
    let [next, later] = [4, 5].map(|day| health(&shop, day, 0));
    assert_eq!(next["flags"][0]["message"], "2 periods never ran, from 2026-03-02 to 2026-03-03");
    assert_eq!((flags(&later).len(), &later["periods_never_ran"]), (0, &json!(2)));
}

#[test]
fn a_slow_run_misses_its_deadline_and_only_a_first_result_is_late() {
    let shop = Shop::new();
    shop.write("jobs/job.yaml", &format!("{JOB}health: {{ deadline: 0s, due: 2h }}"));
    assert_eq!(flags(&health(&shop, 1, 0)), ["missed_deadline 2026-03-01", "late 2026-03-01"]);
    assert_eq!(flags(&health(&shop, 1, 0)), ["missed_deadline 2026-03-01"]);
    shop.write("jobs/job.yaml", &format!("{JOB}health: {{ deadline: 1 day, due: 100000 days }}"));
    assert!(flags(&health(&shop, 2, 0)).is_empty());
}

#[test]
fn detection_counts_from_the_event_of_each_new_break() {
    let shop = Shop::new();
    let job = JOB.replace("status: status", "at: { from: status, timezone: Asia/Shanghai }");
    shop.write("jobs/job.yaml", &job);
    let (old, sound) = ("B,1.00,2026-03-01 08:00:00\n", "A,1.00,2026-02-01 00:00:00\n");
    shop.day(1, &format!("{sound}{old}C,1.00,2026-03-01 10:00:00\n"), sound);
    shop.day(2, &format!("{sound}D,1.00,2026-03-02 08:00:00\n"), sound);
    for (day, breaks, first, spread) in [(1, 2, "2026-03-01T00:00:00Z", 3_600_000), (2, 1, "2026-03-02T00:00:00Z", 0)] {
        let summary = shop.run(day, "--json", 1).summaries().remove(0);
        let (health, started): (_, Timestamp) =
            (&summary["health"], summary["started_at"].as_str().unwrap().parse().unwrap());
        let detection = &health["checks"]["paid"]["detection"];
        let [mean, longest, took] =
            [&detection["mean_ms"], &detection["longest_ms"], &health["run_time_ms"]].map(|it| it.as_i64().unwrap());
        let expected = started.as_millisecond() + took - first.parse::<Timestamp>().unwrap().as_millisecond();
        assert!((longest - expected).abs() <= 1001, "{longest} {expected}");
        assert_eq!((&detection["since"], &detection["breaks"], longest - mean), (&json!("at"), &json!(breaks), spread));
    }
    shop.write("jobs/job.yaml", &format!("{job}health: {{ event_time: att }}"));
    shop.run(1, "", 2).says("did you mean `at`?");
}

#[test]
fn metrics_are_replaced_by_every_run_even_one_that_cannot_finish() {
    let shop = Shop::new();
    let metrics = || fs::read_to_string(shop.path("node/tieout.prom")).unwrap();
    fs::create_dir(shop.path("node")).unwrap();
    trade(&shop, 1, 8, 2);
    shop.run(1, "--metrics node/tieout.prom", 1);
    for line in [
        r#"tieout_exit_code{tieout_job="shop",vars=""} 1.0"#,
        r#"tieout_break_ratio{tieout_job="shop",vars="",check="paid"} 0.25"#,
        r#"tieout_rows{tieout_job="shop",vars="",source="支付"} 8.0"#,
        r#"tieout_health_flags{tieout_job="shop",vars="",kind="rows_fell"} 0.0"#,
        r#"tieout_next_due_timestamp_seconds{tieout_job="shop",vars=""} 1772582400.0"#,
    ] {
        assert!(metrics().lines().any(|other| other == line), "{line}\n{}", metrics());
    }
    let documented = include_str!("../../docs/health.md");
    for name in metrics().lines().filter_map(|line| line.strip_prefix("# TYPE tieout_")?.strip_suffix(" gauge")) {
        assert!(documented.contains(&format!("`{name}`")), "docs/health.md lacks {name}");
    }

    shop.run(9, "--metrics node/tieout.prom --var region=a\"b", 3);
    assert!(metrics().contains(r#"tieout_exit_code{tieout_job="shop",vars="region=a\"b"} 3.0"#), "{}", metrics());
    assert!(!metrics().contains("tieout_breaks"));

    shop.write("broken.yaml", "name: [");
    shop.tieout("run broken.yaml jobs/job.yaml --period 2026-03-02 --metrics node/tieout.prom", 2);
    assert!(metrics().contains(r#"tieout_exit_code{tieout_job="broken",vars=""} 2.0"#), "{}", metrics());
    assert!(metrics().contains(r#"tieout_exit_code{tieout_job="shop",vars=""} 0.0"#));
    assert_eq!(fs::read_dir(shop.path("node")).unwrap().count(), 1);

    shop.run(2, "--metrics nowhere/tieout.prom", 0).says("cannot write nowhere/tieout.prom");
}
