//! The chain of runs across periods: where it lives, what makes it stale, and what it hands on.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tieout::model::{Manifest, Status};

use crate::cases::files::copy;
use crate::cases::stage::Stage;
use crate::commands::{BACKFILL, Done, JOB, Shop};
use crate::late::list_control_failures;

const MATCHED: &str = "A,10.00,paid\n";

fn get_roll_forward(done: &Done) -> Value {
    done.summaries()[0]["checks"]["paid"]["open_items"].clone()
}

/// A shop whose first `day_count` days have run and match.
fn run_matching_days(day_count: u32) -> Shop {
    let shop = Shop::new();
    (1..=day_count + 2).for_each(|day| shop.day(day, MATCHED, MATCHED));
    shop.tieout(&format!("backfill jobs/job.yaml --from 2026-03-01 --to 2026-03-{day_count:02}"), 0);
    shop
}

#[test]
fn every_working_directory_finds_the_same_history() {
    let shop = Shop::with_breaks();
    let mut command = shop.command("run job.yaml --period 2026-03-02 --json");
    command.current_dir(shop.path("jobs"));
    assert_eq!(get_roll_forward(&Done::of(command, 0))["closing"]["count"], 2);
}

#[test]
fn a_history_in_the_working_directory_continues_unless_there_are_two() {
    let shop = Shop::with_breaks();
    fs::rename(shop.path("jobs/tieout-out"), shop.path("tieout-out")).unwrap();
    let done = shop.run(2, "--json", 0);
    assert_eq!(get_roll_forward(done.says("is in the working directory"))["closing"]["count"], 2);
    copy(&shop.path("tieout-out"), &shop.path("jobs/tieout-out"));
    shop.run(3, "", 2).says("two default histories").says("`--out`");
    shop.run(3, "--out tieout-out", 0);
}

#[test]
fn a_rerun_supersedes_a_run_from_a_clock_that_is_ahead() {
    let stage = Stage::new();
    stage.write("job.yaml", &JOB.into());
    for (source, day) in itertools::iproduct!(["orders", "payments"], [1, 2]) {
        stage.write(&format!("eu/{source}-2026-03-0{day}.csv"), &format!("id,amount,status\n{day},1,paid\n").into());
    }
    let ahead = Timestamp::now() + SignedDuration::from_hours(1);
    assert_eq!(stage.run(Some("2026-03-01"), |options| options.now = ahead).unwrap().status, Status::Pass);
    stage.write("eu/orders-2026-03-01.csv", &"id,amount,status\n1,1,paid\nB,100,paid\n".into());
    let rerun = stage.run(Some("2026-03-01"), |_| ()).unwrap();
    assert_eq!(stage.run(Some("2026-03-02"), |_| ()).unwrap().previous.unwrap().run, rerun.run);
}

#[test]
fn a_rerun_far_back_fails_later_runs_until_the_chain_is_repaired() {
    let shop = run_matching_days(7);
    shop.day(1, "A,10.00,paid\nB,4.00,paid\n", MATCHED);
    shop.run(1, "", 1);
    for day in [8, 9] {
        let [(control, reason)] = &list_control_failures(&shop, day, 1)[..] else { panic!("expected one failure") };
        assert!(control == "history" && reason.contains(&format!("--from 2026-03-02 --to 2026-03-0{day}")), "{reason}");
    }
    assert_eq!(get_roll_forward(&shop.run(9, "--catch-up --json", 0))["closing"]["count"], 1);
}

#[test]
fn a_rerun_with_the_same_inputs_leaves_the_chain_valid() {
    let shop = run_matching_days(3);
    shop.run(2, "", 0);
    shop.run(4, "", 0);
}

#[test]
fn a_skipped_period_fails_only_if_it_has_files() {
    let shop = run_matching_days(1);
    let [(control, reason)] = &list_control_failures(&shop, 3, 1)[..] else { panic!("expected one failure") };
    assert!(control == "history" && reason.starts_with("2026-03-02 never ran"), "{reason}");
    shop.run(3, "--catch-up", 0).says("caught up: 2026-03-02");

    shop.day(6, MATCHED, MATCHED);
    shop.run(6, "--catch-up", 0).says("2026-03-04 was not caught up").says("2 earlier periods from 2026-03-04");
}

#[test]
fn catch_up_never_reruns_a_past_period_on_an_overwritten_file() {
    let shop = run_matching_days(1);
    shop.write("jobs/job.yaml", &JOB.replace("payments-{date}", "payments-2026-03-03"));
    shop.run(3, "--catch-up", 2).says("the same `path` in every period");
}

#[test]
fn a_manifest_lists_only_the_events_on_open_items_and_the_new_ones() {
    let shop = Shop::with_breaks();
    shop.act("write-off", "B");
    shop.act("explain", "C");
    let count_events = |day| {
        let manifest = fs::read(shop.run(day, "--json", 0).folder().join("manifest.json")).unwrap();
        serde_json::from_slice::<Manifest>(&manifest).unwrap().events.len()
    };
    assert_eq!([2, 3].map(count_events), [2, 1]);
    assert_eq!(shop.tieout("breaks list jobs/job.yaml --json", 0).summaries()[0][0]["state"], "explained");
}

#[test]
fn an_act_on_an_old_run_reaches_the_next_period() {
    let shop = Shop::with_breaks();
    shop.tieout(BACKFILL, 1);
    let id =
        shop.tieout("breaks list jobs/job.yaml --json", 0).summaries()[0][0]["break_id"].as_str().unwrap().to_owned();
    shop.tieout(&format!("breaks write-off jobs/job.yaml {id} --period 2026-03-01 --reason old --by clerk"), 0);
    shop.day(4, MATCHED, MATCHED);
    let roll = get_roll_forward(&shop.run(4, "--json", 0));
    assert_eq!([&roll["written_off"]["count"], &roll["closing"]["count"]], [1, 1]);
}

#[test]
fn no_report_says_that_the_records_agree_while_items_are_open() {
    let shop = Shop::with_breaks();
    let terminal = shop.run(2, "", 0).stdout;
    assert!(
        terminal.contains("no breaks in this period; 2 open items from earlier periods, net EUR 12.50"),
        "{terminal}"
    );
    let run = shop.run(2, "--json", 0).folder();
    shop.tieout(&format!("report {} --out report", run.display()), 0);
    for file in ["report/report.html", "report/report.md"] {
        let text = fs::read_to_string(shop.path(file)).unwrap();
        assert!(!text.contains("records agree") && !text.contains(">Nil<"), "{file}");
        assert!(
            text.contains("2 open items from earlier periods") && text.contains("All periods since 2026-03-01"),
            "{file}"
        );
    }
}

#[test]
fn a_snapshot_keeps_the_ages_of_more_items_than_fit_in_memory() {
    const ROW_COUNT: usize = 12_000;
    let stage = Stage::new();
    stage.write("job.yaml", &JOB.replace("status: status }", "status: status }\n    snapshot: true").into());
    let run_day = |day: usize, ids: std::ops::Range<usize>| {
        let rows: String = ids.map(|id| format!("{id},{},paid\n", if id < 2000 { day } else { 1 })).collect();
        stage.write(&format!("eu/orders-2026-03-0{day}.csv"), &format!("id,amount,status\nA,1,paid\n{rows}").into());
        stage.write(&format!("eu/payments-2026-03-0{day}.csv"), &"id,amount,status\nA,1,paid\n".into());
        let summary = stage.run(Some(&format!("2026-03-0{day}")), |options| options.budget.memory = 1 << 20).unwrap();
        let roll = summary.checks["paid"].open_items.clone().unwrap();
        json!([roll.new.count, roll.cleared.count, roll.from_earlier_periods.count, roll.closing.count])
    };
    run_day(1, 0..ROW_COUNT);
    // 1,000 items are gone, 1,000 have another amount, and 500 are new.
    assert_eq!(run_day(2, 1000..ROW_COUNT + 500), json!([1500, 2000, 11_000, 11_500]));
}
