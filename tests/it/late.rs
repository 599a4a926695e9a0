//! What comes for a period after it has run.

use serde_json::json;
use tieout::model::Summary;

use crate::commands::{BACKFILL, JOB, Shop};

const CURE: &str = "`tieout backfill JOB --from 2026-03-01 --to 2026-03-02` checks them";
const FIRST: &str = "A,10.00,2026-03-01\n";
const SECOND: &str = "B,5.00,2026-03-02\n";

/// The control and the reason of each failure in the run of `day`.
#[track_caller]
pub fn list_control_failures(shop: &Shop, day: u32, exit: i32) -> Vec<(String, String)> {
    let summary: Summary = serde_json::from_str(&shop.run(day, "--json", exit).stdout).unwrap();
    let failures = summary
        .controls
        .iter()
        .flat_map(|it| it.failures.iter().map(|failure| (it.control.clone(), failure.reason.clone())));
    failures.collect()
}

#[test]
fn a_restated_file_fails_every_run_until_its_period_runs_again() {
    const ORDERS: &str = "jobs/eu/orders-2026-03-01.csv";
    type Change = fn(&Shop);
    let changes: [(Change, &str); 3] = [
        (|shop| shop.write(ORDERS, "id,amount,status\nA,90.00,paid\n"), "content changed"),
        (|shop| shop.write("jobs/eu/orders-2026-03-01-b.csv", "id,amount,status\nB,1.00,paid\n"), "was added"),
        (|shop| std::fs::remove_file(shop.path("jobs/eu/orders-2026-03-01-a.csv")).unwrap(), "was removed"),
    ];
    for (change, expected) in changes {
        let shop = Shop::new();
        shop.write("jobs/job.yaml", &JOB.replace("{date}.csv", "{date}*.csv"));
        shop.write("jobs/eu/orders-2026-03-01-a.csv", "id,amount,status\n");
        shop.run(1, "", 0);
        assert_eq!(shop.run(2, "", 0).stderr, "");
        change(&shop);
        for _ in 0..2 {
            let [(control, reason)] = &list_control_failures(&shop, 3, 1)[..] else { panic!("expected one failure") };
            assert_eq!(control, "restated_inputs");
            assert!(reason.contains(expected) && reason.contains("--from 2026-03-01 --to 2026-03-03"), "{reason}");
        }
        let has_breaks = expected != "was removed";
        shop.run(3, "--catch-up", has_breaks.into()).says("caught up: 2026-03-01").says("caught up: 2026-03-02");
        assert_eq!(list_control_failures(&shop, 3, 0), []);
    }
}

#[test]
fn a_file_restored_with_the_same_bytes_passes_the_control_and_the_replay() {
    let shop = Shop::new();
    let first_run = shop.run(1, "--json", 0).folder();
    let path = shop.path("jobs/eu/orders-2026-03-01.csv");
    std::fs::copy(&path, shop.path("backup")).unwrap();
    std::fs::rename(shop.path("backup"), &path).unwrap();
    let second_run = shop.run(2, "--json", 0).folder();
    for run in [first_run, second_run] {
        shop.tieout(&format!("verify {} --replay", run.display()), 0);
    }
}

#[test]
fn lookback_bounds_the_periods_that_are_compared() {
    for (setting, exit) in [("{ lookback: 2 days }", 1), ("{ lookback: 1 day }", 0), ("false", 0)] {
        let shop = Shop::new();
        let controls = format!("status: status }}\n    controls: {{ restated_inputs: {setting} }}");
        shop.write("jobs/job.yaml", &JOB.replace("status: status }", &controls));
        shop.tieout(BACKFILL, 0);
        shop.day(1, "A,11.00,paid\n", "A,10.00,paid\n");
        shop.run(3, "", exit);
    }
}

#[test]
fn an_hourly_job_notices_a_restated_hour_in_any_layout() {
    for layout in ["{date}T{hour}.csv", "{date}/{hour}.csv", "dt={date}/hour={hour}/part.csv", "{date}T{hour}/part.csv"]
    {
        let shop = Shop::new();
        let pattern = layout.trim_end_matches("part.csv");
        let job = JOB.replace("every: day", "every: hour").replace("-{date}.csv", &format!("/{pattern}"));
        shop.write("jobs/job.yaml", &job);
        let write_file = |source: &str, (date, hour): (&str, &str), amount: u32| {
            let path = layout.replace("{date}", date).replace("{hour}", hour);
            shop.write(
                &format!("jobs/eu/{source}/{path}"),
                &format!("id,amount,status\n{date}-{hour},{amount},paid\n"),
            );
        };
        let hours = [
            ("2026-03-01", "22"),
            ("2026-03-01", "23"),
            ("2026-03-02", "00"),
            ("2026-03-02", "01"),
            ("2026-03-02", "02"),
        ];
        itertools::iproduct!(["orders", "payments"], hours).for_each(|(source, hour)| write_file(source, hour, 1));
        shop.tieout("backfill jobs/job.yaml --from 2026-03-01T22 --to 2026-03-02T01", 0);
        shop.tieout("run jobs/job.yaml --period 2026-03-02T02", 0);
        write_file("orders", hours[1], 2);
        let printed = shop.tieout("run jobs/job.yaml --period 2026-03-02T02 --json", 1).stdout;
        assert!(printed.contains("--from 2026-03-01T23 --to 2026-03-02T02"), "{layout}: {printed}");
    }
}

/// The first day has run, and `status` dates the rows.
fn dated_by_rows() -> Shop {
    let shop = Shop::new();
    let job = JOB.replace("status: status }", "status: { type: date } }\n    period_by: status");
    shop.write("jobs/job.yaml", &job);
    shop.day(1, FIRST, FIRST);
    shop.day(2, SECOND, SECOND);
    shop.day(3, "", "");
    shop.run(1, "", 0);
    shop
}

#[test]
fn a_late_row_fails_the_next_run_until_its_period_runs_again() {
    let shop = dated_by_rows();
    shop.day(2, &format!("{SECOND}C,1.00,2026-03-01\n"), SECOND);
    let control = &shop.run(2, "--json", 1).summaries()[0]["controls"][0];
    assert_eq!([&control["source"], &control["control"]], [&json!("orders"), &json!("late_rows")]);
    assert!(control["failures"][0]["reason"].as_str().unwrap().ends_with(CURE));
    shop.run(1, "", 1);
    assert!(!shop.run(2, "", 0).stdout.contains("late_rows"));
}

#[test]
fn late_rows_keep_failing_later_periods_until_they_are_checked() {
    let shop = dated_by_rows();
    shop.day(2, &format!("{SECOND}C,1.00,2026-03-01\n"), SECOND);
    shop.day(3, "D,1.00,2026-03-03\n", "D,1.00,2026-03-03\n");
    shop.run(2, "", 1);
    let [(control, reason)] = &list_control_failures(&shop, 3, 1)[..] else { panic!("expected one failure") };
    assert!(control == "history" && reason.contains("--from 2026-03-01 --to 2026-03-03"), "{control}: {reason}");
    shop.run(3, "--catch-up", 1);
    assert_eq!(list_control_failures(&shop, 3, 0), []);
}

#[test]
fn a_restated_value_fails_with_period_by_too() {
    let shop = dated_by_rows();
    shop.write("jobs/eu/orders-2026-03-01.csv", "id,amount,status\nA,110.00,2026-03-01\n");
    assert_eq!(list_control_failures(&shop, 2, 1)[0].0, "restated_inputs");
}
