//! Which level a run reaches.

use serde_json::Value;

use super::{Server, Site};
use crate::commands::JOB;

fn severity(site: &Site, day: u32, exit: i32) -> Value {
    site.shop.run(day, "--json", exit).summaries()[0]["severity"].clone()
}

/// The number of breaks by which each rule holds, with a level for each.
#[track_caller]
fn assert_counts(site: &Site, day: u32, rules: &[(&str, u64)]) {
    let levels = rules.iter().enumerate().map(|(index, (rule, _))| format!("  L{index}: {{ when: {{ {rule} }} }}\n"));
    site.keys(&format!("alerts:\n{}", levels.collect::<String>()));
    let output = site.command(&format!("run jobs/job.yaml --period 2026-03-0{day} --json")).output().unwrap();
    let summary: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    for (index, (rule, count)) in rules.iter().enumerate() {
        let mut triggers = summary["severity"]["triggers"].as_array().into_iter().flatten();
        let found = triggers.find(|trigger| trigger["level"] == format!("L{index}"));
        assert_eq!(found.map_or(0, |trigger| trigger["count"].as_u64().unwrap()), *count, "{rule}");
    }
}

#[test]
fn the_manuals_rule_records_a_cent_and_pages_for_more() {
    let manual = include_str!("../../../docs/alerts.md");
    let site = Site::new(manual.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap(), Server::working());
    let day = |larger: usize| {
        let paid = |row: usize| if row < larger { "9.98" } else { ["9.99", "10.00"][usize::from(row > 99)] };
        let rows = |amount: &dyn Fn(usize) -> &'static str| -> String {
            (0..20_000).map(|row| format!("{row},{},paid\n", amount(row))).collect()
        };
        site.shop.day(1, &rows(&|_| "10.00"), &rows(&paid));
        severity(&site, 1, 1)
    };
    assert_eq!(day(2), Value::Null, "2 in 20,000 is not more than 1 in 10,000");
    let reached = day(3);
    assert_eq!(reached["level"], "P0");
    assert_eq!(reached["triggers"][0]["found"], "3 breaks in 20,000 outcomes with a gross difference of EUR 0.06");
}

#[test]
fn each_key_of_a_rule_narrows_it() {
    let site = Site::new("", Server::working());
    let (orders, payments) =
        ("B,25.00,paid\nC,7.50,paid\nD,1.00,paid\nE,1.00,paid\n", "B,20.00,paid\nD,1.00,new\nE,1.01,paid\n");
    site.shop.day(1, &format!("A,1,paid\n{orders}"), &format!("A,1,paid\n{payments}"));
    let rules = [
        ("check: PAID", 4),
        ("outcome: only_left", 1),
        ("outcome: [duplicate, tolerated]", 0),
        ("field: status", 1),
        ("field: amount", 2),
        ("difference_over: 1 minor", 2),
        ("difference_over: 0", 3),
        ("field: amount, difference_over: 5", 0),
        ("count_over: 3", 4),
        ("count_over: 4", 0),
        ("rate_over: 79%", 4),
        ("rate_over: 4 in 5", 0),
        ("amount_over: 12.50", 4),
        ("amount_over: 12.51", 0),
        ("outcome: mismatch, amount_over: 5.01", 0),
    ];
    assert_counts(&site, 1, &rules);
    site.shop.act("explain", "B");
    assert_counts(&site, 1, &[("outcome: mismatch", 2), ("amount_over: 7.51", 0), ("age_over: 0s", 0)]);
    assert_counts(&site, 2, &[("count_over: 0", 0), ("age_over: 23h", 3), ("age_over: 1 day", 0)]);
    assert_counts(&site, 3, &[("age_over: 1 day, outcome: only_left, amount_over: 7", 1)]);
}

#[test]
fn an_amount_that_cannot_be_read_is_over_any_difference() {
    let site = Site::new("", Server::working());
    site.shop.day(1, "A,10.00,paid\nB,n/a,paid\n", "A,10.00,paid\nB,0.00,paid\n");
    assert_counts(&site, 1, &[("difference_over: 100", 1)]);
}

#[test]
fn a_lost_field_reaches_the_loudest_level_unless_another_names_it() {
    let site = Site::new("", Server::working());
    let job = JOB.replacen(", status: status", "", 1);
    let alerts =
        "alerts:\n  P0: { when: { count_over: 9 } }\n  P1: { when: { count_over: 8 }, notify: { slack: HOOK } }\n";
    site.shop.write("jobs/job.yaml", &format!("{job}{alerts}"));
    assert_eq!(severity(&site, 2, 1)["level"], "P1");
    site.shop.write("jobs/job.yaml", &format!("{job}{alerts}  P2: {{ when: incomplete }}"));
    assert_eq!(severity(&site, 2, 1)["level"], "P2");
}

#[test]
fn a_rule_that_could_never_hold_is_refused() {
    let site = Site::new("", Server::working());
    for (level, words) in [
        ("when: { field: amuont }", "did you mean `amount`?"),
        ("when: { check: piad }", "not one of the job's checks"),
        ("when: { outcome: matched }", "not an outcome that the diff holds"),
        ("when: { field: status, amount_over: 1 }", "neither money nor a decimal"),
        ("when: { field: amount, outcome: only_left }", "only pairs differ"),
        ("when: { difference_over: 3s }", "takes an amount"),
        ("when: { rate_over: 0.0001 }", "1 in 10000"),
        ("when: { rate_over: 1 in 10,000 }", "is not a key of a rule"),
        ("when: unfinshed", "did you mean `unfinished`?"),
        ("when: failed, notify: { slack: A, email: B }", "cannot be used with"),
        ("when: failed, notify: { slack: A, secret: B }", "of no use to `slack`"),
        ("when: failed, notify: { slack: 'https://hooks.example/t0ps3cr3t' }", "job.yaml:14: `slack` takes the name"),
    ] {
        site.keys(&format!("alerts: {{ P0: {{ {level} }} }}"));
        site.tieout("validate jobs/job.yaml --period 2026-03-01", 2).says(words);
    }
    let masked = JOB.replace(", carry_forward: 30 days", "").replace("currency: EUR", "currency: EUR, mask: true");
    site.shop.write("jobs/job.yaml", &format!("{masked}alerts: {{ P0: {{ when: {{ amount_over: 1 }} }} }}"));
    site.shop.run(1, "", 2).says("are masked");
}

#[test]
fn a_flag_of_health_alerts_unless_a_silent_level_names_it() {
    let loud = "alerts:\n  P0: { when: { count_over: 9 }, notify: { webhook: HOOK } }\n";
    let site = Site::new(loud, Server::working());
    site.shop.run(1, "", 1);
    site.shop.remove_day(2);
    site.tieout("run jobs/job.yaml --period 2026-03-03 --alert", 0).says("sent the P0");
    assert_eq!(site.server.requests()[0].json()["triggers"][0]["rule"], "never_ran");
    site.keys(&format!("{loud}  P1: {{ when: unhealthy }}"));
    assert_eq!(severity(&site, 3, 0)["level"], "P1");
    site.keys(&format!("{loud}  P1: {{ when: unhealthy }}\n  P2: {{ when: never_ran }}"));
    assert_eq!(severity(&site, 3, 0)["level"], "P2");
}
