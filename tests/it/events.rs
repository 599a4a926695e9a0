//! Acts on breaks, and what later runs make of them.

use std::fs;
use std::process::Stdio;

use rust_xlsxwriter::{ExcelDateTime, Format, Workbook};
use serde_json::{Value, json};

use crate::commands::{BACKFILL, Done, JOB, Shop};

const A: &str = "A,10.00,paid\n";
const EVENTS: &str = "jobs/tieout-out/shop/events";

impl Shop {
    /// Day 1 has run. B differs by 5.00, and C, of 7.50, is unpaired.
    pub fn with_breaks() -> Self {
        let shop = Self::new();
        shop.day(1, "A,10.00,paid\nB,25.00,paid\nC,7.50,paid\n", "A,10.00,paid\nB,20.00,paid\n");
        shop.run(1, "", 1);
        shop
    }

    #[track_caller]
    fn check(&self, day: u32, exit: i32) -> Value {
        self.run(day, "--json", exit).summaries()[0]["checks"]["paid"].clone()
    }

    #[track_caller]
    fn breaks(&self, flags: &str) -> Vec<Value> {
        let listed = self.tieout(format!("breaks list jobs/job.yaml --json {flags}").trim_end(), 0);
        serde_json::from_str(&listed.stdout).unwrap()
    }

    #[track_caller]
    fn listed(&self, key: &str) -> Value {
        self.breaks("").into_iter().find(|listed| listed["key"]["id"] == key).unwrap()
    }

    #[track_caller]
    fn id(&self, key: &str) -> String {
        self.listed(key)["break_id"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn act(&self, action: &str, key: &str) -> Done {
        self.tieout(&format!("breaks {action} jobs/job.yaml {} --reason why --by clerk", &self.id(key)[..10]), 0)
    }

    fn events(&self) -> usize {
        crate::cases::files::below(&self.path(EVENTS))
            .iter()
            .filter(|file| file.to_string_lossy().contains("/acts/"))
            .count()
    }

    /// Each row is the check, the id, the action, the assignee, the comment, `until` and the attribution.
    fn workpaper(&self, run: &Value, rows: &[[&str; 7]]) {
        let mut book = Workbook::new();
        book.add_worksheet().write(0, 0, "A sheet and a column were inserted").unwrap();
        book.add_worksheet().write_row(3, 1, ["Run", "checked", run["run"].as_str().unwrap()]).unwrap();
        let sheet = book.add_worksheet().set_name("Breaks").unwrap();
        sheet.write_row(1, 0, ["Check", "Break ID", "Action", "Assignee", "Comment", "Until", "Attribution"]).unwrap();
        for (row, cells) in (2..).zip(rows) {
            sheet.write_row(row, 0, *cells).unwrap();
            if let Ok(date) = ExcelDateTime::parse_from_str(cells[5]) {
                sheet.write_with_format(row, 5, &date, &Format::new().set_num_format("dd/mm/yyyy")).unwrap();
            }
        }
        book.save(self.path("paper.xlsx")).unwrap();
    }
}

fn counts(check: &Value) -> [u64; 5] {
    ["opening", "new", "cleared", "written_off", "closing"]
        .map(|line| check["open_items"][line]["count"].as_u64().unwrap())
}

#[test]
fn covered_breaks_keep_their_outcome_and_split_the_figures() {
    let shop = Shop::with_breaks();
    shop.act("explain --attribute old", "B");
    assert_eq!(shop.check(1, 1)["failures"], json!(["1 unexplained break, and none is allowed"]));
    shop.act("write-off", "C");
    let check = shop.check(1, 0);
    assert_eq!(check["outcomes"], json!({ "matched": 1, "mismatch": 1, "only_left": 1 }));
    assert_eq!([&check["explained"], &check["written_off"]], [&json!({ "mismatch": 1 }), &json!({ "only_left": 1 })]);
    let line = &check["bridge"][0];
    assert_eq!(line["by_outcome"], json!({ "mismatch": "5.00", "only_left": "7.50" }));
    assert_eq!([&line["explained"]["mismatch"], &line["written_off"]["only_left"]], ["5.00", "7.50"]);
    assert_eq!(check["attributed"]["old"]["amounts"][0]["amount"], "5.00");
    assert_eq!((counts(&check), &check["gross"]), ([0, 2, 0, 1, 1], &json!([])));
    assert!(shop.run(1, "", 0).stdout.contains("no unexplained breaks; 1 break explained; 1 break written off"));
    assert_eq!(shop.breaks("--state written-off")[0]["key"]["id"], "C");
    assert_eq!(shop.breaks("--outcome mismatch --attribute old").len(), 1);
    assert!(shop.tieout("breaks list jobs/job.yaml", 0).stdout.contains("amount EUR 25.00 / EUR 20.00"));
}

#[test]
fn an_allowance_counts_only_open_breaks() {
    let shop = Shop::with_breaks();
    shop.write("jobs/job.yaml", &format!("{JOB}    allow: {{ amount: 5.00, breaks: 1 }}\n"));
    shop.run(1, "", 1);
    shop.act("explain", "C");
    shop.run(1, "", 0);
}

#[test]
fn a_repeat_is_harmless_but_an_act_can_be_made_again() {
    let shop = Shop::with_breaks();
    for (action, events, state) in [
        ("reopen", 0, "open"),
        ("explain", 1, "explained"),
        ("explain", 1, "explained"),
        ("reopen", 2, "open"),
        ("reopen", 2, "open"),
        ("explain", 3, "explained"),
        ("assign --to billing", 4, "explained"),
        ("assign --to billing", 4, "explained"),
    ] {
        shop.act(action, "B");
        assert_eq!((shop.events(), shop.listed("B")["state"].as_str().unwrap()), (events, state), "{action}");
    }
    assert_eq!(shop.breaks("--assignee Billing").len(), 1);
}

#[test]
fn writers_at_the_same_moment_lose_nothing() {
    let shop = Shop::with_breaks();
    let (b, c) = (shop.id("B"), shop.id("C"));
    // Twins share an id only if they saw the same acts on their break, so theirs gets no other act.
    let acts = [("explain", &b), ("explain", &b), ("write-off", &c), ("assign --to treasury", &c)];
    let start = |(action, id)| {
        let mut command = shop.command(&format!("breaks {action} jobs/job.yaml {id} --reason why --by clerk"));
        command.stdout(Stdio::null()).spawn().unwrap()
    };
    assert!(acts.map(start).iter_mut().all(|writer| writer.wait().unwrap().success()));
    let (b, c) = (shop.listed("B"), shop.listed("C"));
    assert_eq!([&b["state"], &c["state"], &c["assignee"]], ["explained", "written_off", "treasury"]);
    assert_eq!(shop.events(), 3);
}

#[test]
fn a_write_off_never_covers_a_later_period_and_no_late_row_clears_it() {
    for is_rerun in [false, true] {
        let shop = Shop::with_breaks();
        shop.act("write-off", "B");
        shop.act("write-off", "C");
        if is_rerun {
            shop.run(1, "", 0);
        }
        shop.day(2, "B,25.00,paid\n", "B,20.00,paid\nC,7.50,paid\n");
        let check = shop.check(2, 1);
        assert_eq!(check["outcomes"], json!({ "mismatch": 1, "only_right": 1 }));
        assert_eq!(check["failures"], json!(["2 breaks, and none is allowed"]));
        assert_eq!(counts(&check), if is_rerun { [0, 2, 0, 0, 2] } else { [2, 2, 0, 2, 2] });
        assert!(shop.breaks("--state open").iter().all(|listed| listed["first_seen"] == "2026-03-02"));
    }
}

#[test]
fn no_row_across_the_cutoff_clears_a_write_off() {
    let shop = Shop::new();
    let job = JOB.replace("status: status }", "at: { from: status, timezone: UTC } }\n    period_by: at");
    shop.write("jobs/job.yaml", &job.replace("carry_forward: 30 days", "cutoff: 10m, tolerance: { at: 10m }"));
    let noon = |day| format!("A,1.00,2026-03-0{day} 12:00:00\n");
    (2..=3).for_each(|day| shop.day(day, &noon(day), &noon(day)));
    shop.day(1, &(noon(1) + "C,7.50,2026-03-01 23:59:00\n"), &noon(1));
    shop.run(1, "", 1);
    shop.day(2, &noon(2), &(noon(2) + "C,7.50,2026-03-02 00:01:00\n"));
    shop.act("write-off", "C");
    assert_eq!(shop.check(2, 1)["outcomes"], json!({ "matched": 1, "only_right": 1 }));
}

#[test]
fn an_explanation_follows_its_break_until_it_expires_or_the_values_change() {
    let shop = Shop::with_breaks();
    let job = JOB.replace(", carry_forward: 30 days", "").replace("    columns:", "    snapshot: true\n    columns:");
    shop.write("jobs/job.yaml", &job);
    shop.run(1, "", 1);
    shop.act("explain --until 2026-03-02", "B");
    (2..=3).for_each(|day| shop.day(day, "B,25.00,paid\n", "B,20.00,paid\n"));
    shop.run(2, "", 0);
    shop.run(3, "", 1);
    shop.act("write-off", "B");
    assert_eq!(counts(&shop.check(3, 0)), [1, 0, 0, 1, 0]);
    for day in 2..=3 {
        shop.day(day, "B,25.00,paid\n", "B,20.01,paid\n");
        shop.run(day, "", 1);
    }
}

#[test]
fn a_field_that_is_not_compared_may_change_in_a_job_without_periods() {
    let shop = Shop::with_breaks();
    let job = JOB.replace("period: { every: day, timezone: UTC }\n", "").replace("{date}", "2026-03-01");
    shop.write("jobs/job.yaml", &job.replace("carry_forward: 30 days", "ignore: [status]"));
    shop.tieout("run jobs/job.yaml", 1);
    shop.act("write-off", "C");
    shop.act("explain --until 2001-01-01", "B").says("expired");
    shop.tieout("run jobs/job.yaml", 1);
    shop.act("explain --until 9000-01-01", "B");
    shop.day(1, "B,25.00,sent\nC,7.50,sent\n", "B,20.00,paid\n");
    shop.tieout("run jobs/job.yaml", 0);
}

#[test]
fn an_overdue_item_passes_while_it_is_covered() {
    let shop = Shop::with_breaks();
    shop.write("jobs/job.yaml", &JOB.replace("30 days", "1 day"));
    shop.act("write-off", "B");
    shop.run(2, "", 0);
    shop.run(3, "", 1);
    shop.act("explain", "C");
    let roll = &shop.check(3, 0)["open_items"];
    assert_eq!([&roll["overdue"], &roll["overdue_explained"]], [1, 1]);
    shop.act("write-off", "C");
    assert_eq!(counts(&shop.check(3, 0)), [1, 0, 0, 1, 0]);
    shop.act("reopen", "C");
    shop.run(3, "", 1);
}

#[test]
fn a_backfill_reruns_only_from_the_period_of_an_act() {
    let shop = Shop::with_breaks();
    shop.act("write-off", "B");
    shop.tieout(BACKFILL, 1);
    shop.act("write-off --period 2026-03-02", "C");
    assert_eq!(shop.tieout(BACKFILL, 1).actions(), ["unchanged", "ran", "ran"]);
    assert!(shop.breaks("").is_empty());

    let id = shop.breaks("--period 2026-03-02")[0]["break_id"].as_str().unwrap().to_owned();
    shop.tieout(&format!("breaks reopen jobs/job.yaml {id} --period 2026-03-02 --reason why --by clerk"), 0);
    let stale = shop.run(3, "", 1).stdout;
    assert!(stale.contains("a write-off of 2026-03-02 was reopened"), "{stale}");
    assert_eq!(shop.tieout(BACKFILL, 1).actions(), ["unchanged", "ran", "ran"]);
    assert_eq!(shop.listed("C")["first_seen"], "2026-03-01");
}

#[test]
fn items_that_share_an_id_are_told_apart_by_their_period() {
    let shop = Shop::with_breaks();
    shop.day(2, "A,10.00,paid\nC,7.50,paid\n", A);
    shop.run(2, "", 1);
    let line = format!("breaks write-off jobs/job.yaml {} --reason why --by clerk", shop.id("C"));
    shop.tieout(&line, 2).says("2026-03-01 and 2026-03-02");
    shop.tieout(&format!("{line} --period 2026-03-01"), 0);
    assert_eq!(counts(&shop.check(2, 1)), [2, 1, 0, 1, 2]);
}

#[test]
fn other_vars_have_their_own_acts() {
    let shop = Shop::with_breaks();
    shop.act("explain", "B");
    shop.act("explain", "C");
    fs::rename(shop.path("jobs/eu"), shop.path("jobs/us")).unwrap();
    shop.run(1, "--var region=us", 1);
    let ids = [shop.id("B"), shop.id("C")].join(" ");
    shop.tieout(&format!("breaks write-off jobs/job.yaml {ids} --var region=us --reason why --by clerk"), 0);
    shop.run(1, "--var region=us", 0);
    assert_eq!(shop.breaks("--state explained").len(), 2);
}

#[test]
fn unknown_events_are_skipped_and_damaged_ones_stop_a_run() {
    let shop = Shop::with_breaks();
    shop.write(&format!("{EVENTS}/acts/2026-03-01/later.json"), r#"{ "format": 7, "kind": "fix", "attempt": 1 }"#);
    shop.run(1, "", 1);
    shop.write(&format!("{EVENTS}/acts/2026-03-01/cut.json"), r#"{ "format": 1, "kind": "break" }"#);
    shop.run(1, "", 3).says("cut.json");
}

#[test]
fn a_wrong_act_is_exit_2_and_records_nothing() {
    let shop = Shop::with_breaks();
    let b = shop.id("B");
    for (rest, words) in [
        (format!("{b} 00000000 --reason why"), "no break `00000000`"),
        ("a --reason why".to_owned(), "too short"),
        (format!("{b} --check payd --reason why"), "did you mean `paid`"),
        (format!("{b} --period 2026-03-02 --reason why"), "holds no run of 2026-03-02"),
        (format!("{b} --reason="), "blank"),
        (b.clone(), "--reason"),
    ] {
        shop.tieout(&format!("breaks explain jobs/job.yaml --by clerk {rest}"), 2).says(words);
    }
    assert_eq!(shop.events(), 0);
}

#[test]
fn a_workpaper_is_imported_whole_or_not_at_all() {
    const IMPORT: &str = "breaks import jobs/job.yaml paper.xlsx --by clerk";
    let shop = Shop::with_breaks();
    let (run, b, c) = (shop.run(1, "--json", 1).summaries().remove(0), shop.id("B"), shop.id("C"));
    let explained = ["paid", &b, " Explain", "billing", "a fee", "2026-03-31", "Definition"];
    shop.workpaper(
        &run,
        &[
            explained,
            ["paid", &c, "writeof", "", "small", "", ""],
            ["paid", "00000000", "assign", "billing", "", "", ""],
            ["paid", &c, "explain", "", "", "soon", ""],
            ["paid", &b, "write-off", "", "small", "", ""],
        ],
    );
    let refused = shop.tieout(IMPORT, 2);
    refused.says("sheet `Breaks`, row 4: `writeof` is not an action").says("row 5: the run");
    refused.says("row 6: `Comment` is empty").says("row 6: `soon` is not a date").says("row 7: sheet `Breaks`, row 3");
    assert_eq!(shop.events(), 0);

    shop.write("paper.xlsx", "Check,Break ID\n");
    shop.tieout(IMPORT, 3).says("copy of report.xlsx");

    shop.workpaper(&run, &[explained, explained, ["paid", &c, "", "", "looks fine", "", ""]]);
    shop.tieout(IMPORT, 0);
    let parts = |key, parts: [&str; 3]| parts.map(|part| shop.listed(key)[part].clone());
    assert_eq!(parts("B", ["until", "assignee", "attribution"]), ["2026-03-31", "billing", "definition"]);
    assert_eq!(parts("C", ["state", "comment", "assignee"]), [json!("open"), json!("looks fine"), Value::Null]);
    assert_eq!(shop.check(1, 1)["explained"], json!({ "mismatch": 1 }));

    shop.act("reopen", "B");
    assert!(shop.tieout(IMPORT, 0).stdout.contains("0 acts recorded"));
    assert_eq!((shop.events(), shop.listed("B")["state"].as_str()), (4, Some("open")));
}
