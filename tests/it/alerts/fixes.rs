//! The plan, and each guard on sending it.

use serde_json::{Value, json};

use super::server::failing;
use super::{Server, Site};
use crate::commands::JOB;

pub const APPLY: &str = "fix jobs/job.yaml --apply";
pub const FIXES: &str = "fixes:
  repay:
    when: { outcome: only_left }
    send_to: { webhook: HOOK, timeout: 5m }
    idempotent: true
    reversible: true
    cap: { count: 20, amount: 100 }
";

/// Day 1 has run, with so many unpaid orders of 2.50.
pub fn with_unpaid(keys: &str, unpaid: usize, server: Server) -> Site {
    let site = Site::new(keys, server);
    let orders: String = (0..unpaid).map(|order| format!("U{order},2.50,paid\n")).collect();
    site.shop.day(1, &format!("A,10.00,paid\n{orders}"), "A,10.00,paid\n");
    site.shop.run(1, "", 1);
    site
}

fn plan(site: &Site) -> Value {
    site.tieout("fix jobs/job.yaml --json", 0).summaries().remove(0)
}

/// The next step for each break, sorted.
pub fn steps(site: &Site) -> Vec<String> {
    let mut steps: Vec<_> =
        plan(site)["steps"].as_array().unwrap().iter().map(|it| it["next"].as_str().unwrap().to_owned()).collect();
    steps.sort();
    steps
}

#[test]
fn only_apply_sends_and_a_later_run_shows_the_success() {
    let site = with_unpaid(FIXES, 2, Server::working());
    let planned = site.tieout("fix jobs/job.yaml", 0);
    assert!(
        planned.says("nothing was sent").stdout.contains("repay   only_left  U0   EUR 2.50  0         send"),
        "{}",
        planned.stdout
    );
    assert_eq!((site.server.count(), site.records("plans").len(), site.records("break=").len()), (0, 1, 0));

    site.tieout(&format!("{APPLY} --limit 1 --by billing"), 0);
    let [request] = site.server.requests().try_into().unwrap();
    let sent = request.json();
    assert_eq!(
        [&sent["idempotency_key"], &sent["action"], &sent["values"]["amount_left"]],
        [&request.key(), "repay", "2.50"]
    );
    let records = site.records("break=");
    assert_eq!([&records[0]["kind"], &records[1]["kind"]], ["fix_attempt", "fix_result"]);
    assert!(records.iter().all(|record| record["by"] == "billing" && record["request"] == sent));

    site.tieout(APPLY, 0);
    site.tieout(APPLY, 0);
    assert_eq!((site.server.count(), steps(&site)), (2, vec!["wait".to_owned(); 2]));
    site.shop.day(2, "B,1,paid\n", "B,1,paid\nU0,2.50,paid\n");
    site.shop.run(2, "", 0);
    assert_eq!(
        plan(&site)["earlier"],
        json!({ "attempted": 2, "succeeded": 1, "failed": 1, "to_person": 0, "waiting": 0 })
    );
    assert_eq!(steps(&site), ["send"]);
}

#[test]
fn a_break_that_the_next_period_would_not_show_anyway_is_no_success() {
    let site = Site::new(&FIXES.replace("only_left", "mismatch"), Server::working());
    site.shop.run(1, "", 1);
    site.tieout(APPLY, 0);
    site.shop.run(2, "", 0);
    assert_eq!([&plan(&site)["earlier"]["attempted"], &plan(&site)["earlier"]["succeeded"]], [1, 0]);
    site.tieout("fix jobs/job.yaml --period 2026-03-01", 2).says("run that period again");
    site.shop.day(1, "B,25.00,paid\n", "B,25.00,paid\n");
    site.shop.run(1, "", 0);
    assert!(site.tieout("fix jobs/job.yaml --period 2026-03-01", 0).stdout.contains("to have worked: 1 of 1"));
}

#[test]
fn after_three_attempts_a_person_is_told_once() {
    let keys = format!(
        "owner: finance\n{FIXES}alerts: {{ P1: {{ when: {{ count_over: 9 }}, notify: {{ webhook: OTHER }} }} }}"
    );
    let site = with_unpaid(&keys, 1, Server::replying(vec![failing(500)]));
    for exit in [1, 0, 0, 1, 1] {
        site.tieout(APPLY, exit);
        site.shop.run(1, "", 1);
    }
    let [first, second, third, alert] = site.server.requests().try_into().unwrap();
    assert!(first.body == second.body && first.body == third.body);
    assert_eq!([&alert.json()["about"], &site.records("handover")[0]["to"]], ["fix_failed", "finance"]);
    assert_eq!(plan(&site)["earlier"]["to_person"], 1);

    let story = site.tieout("explain jobs/job.yaml --key U0 --period 2026-03-01", 0).stdout;
    for words in ["attempt 1 of 3, failed", "attempt 3 of 3, accepted", "handed over to finance"] {
        assert!(story.split_whitespace().collect::<Vec<_>>().join(" ").contains(words), "{story}");
    }
}

#[test]
fn a_guard_that_fails_sends_nothing() {
    let site = with_unpaid(FIXES, 3, Server::working());
    for (from, to, exit, words) in [
        ("    idempotent: true\n", "", 1, "not declared"),
        ("reversible: true", "reversible: false", 1, "not declared"),
        ("    send_to: { webhook: HOOK, timeout: 5m }\n", "", 1, "has no `send_to`"),
        ("count: 20", "count: 2", 1, "3 breaks for this run, and the cap is 2"),
        ("amount: 100", "amount: 7.49", 1, "EUR 7.50 for this run, and the cap is 7.49"),
        ("HOOK", "UNSET", 2, "UNSET is not set"),
        (", amount: 100", "", 2, "`cap` needs `amount`"),
        ("    cap: { count: 20, amount: 100 }\n", "", 2, "needs `cap`"),
        ("outcome: only_left", "check: paid", 2, "needs the `outcome`"),
        ("webhook:", "slack:", 2, "needs `webhook`"),
    ] {
        site.keys(&FIXES.replace(from, to));
        site.tieout(APPLY, exit).says(words);
    }
    for (from, to, words) in [
        ("currency: EUR", "currency: EUR, mask: true", "amounts are masked"),
        ("id: id", "id: { mask: true }", "key is masked"),
        ("    columns", "    controls: { rows: { file: count.txt, beside: rows } }\n    columns", "control failed"),
    ] {
        site.shop.write("jobs/count.txt", "rows 77");
        site.shop.write("jobs/job.yaml", &(JOB.replace(", carry_forward: 30 days", "").replace(from, to) + FIXES));
        site.shop.run(1, "", 1);
        site.tieout(APPLY, 1).says(words);
    }
    assert_eq!((site.server.count(), site.records("break=").len()), (0, 0));
}

#[test]
fn small_batches_count_towards_the_cap() {
    let site = with_unpaid(&FIXES.replace("count: 20", "count: 3"), 5, Server::working());
    for (limit, exit) in [(2, 0), (2, 1), (1, 0), (1, 1)] {
        site.tieout(&format!("{APPLY} --limit {limit}"), exit);
    }
    assert_eq!(site.server.count(), 3);
}

#[test]
fn a_break_that_is_explained_or_too_young_is_left_alone() {
    let site = with_unpaid(&FIXES.replace("only_left", "only_left, age_over: 12h"), 3, Server::working());
    assert!(steps(&site).is_empty());
    site.shop.run(2, "", 0);
    site.shop.act("explain", "U0");
    site.shop.act("write-off", "U1");
    site.tieout(APPLY, 0);
    let [request] = site.server.requests().try_into().unwrap();
    assert_eq!(request.json()["key"], json!({ "id": "U2" }));
}

#[test]
fn a_break_that_has_changed_or_has_another_id_goes_to_a_person() {
    let site = with_unpaid(FIXES, 1, Server::working());
    site.tieout(APPLY, 0);
    site.shop.write("jobs/job.yaml", &(JOB.replace("  paid:", "  renamed:") + FIXES));
    site.shop.run(1, "", 1);
    assert!(site.tieout(APPLY, 1).stdout.contains("it may be break"));
    site.keys(FIXES);
    site.shop.day(1, "A,10.00,paid\nU0,9.50,paid\n", "A,10.00,paid\n");
    site.shop.run(1, "", 1);
    assert!(site.tieout(APPLY, 1).stdout.contains("have changed"));
    assert_eq!(site.server.count(), 1);
}

#[test]
fn a_duplicate_that_another_has_pushed_to_a_new_id_is_not_sent_again() {
    let site = Site::new(&FIXES.replace("only_left", "duplicate"), Server::working());
    for (payments, exit) in [("K,10,paid\nK,5,paid\n", 0), ("K,10,paid\nK,5,paid\nK,3,paid\n", 1)] {
        site.shop.day(1, "K,10,paid\n", payments);
        site.shop.run(1, "", 1);
        site.tieout(APPLY, exit);
    }
    assert_eq!(site.server.count(), 1);
}

#[test]
fn a_small_item_does_not_take_a_large_one_with_its_id_past_the_cap() {
    let site = Site::new(FIXES, Server::working());
    for (day, amount) in [(1, 9000), (2, 10)] {
        site.shop.day(day, &format!("A{day},1,paid\nK,{amount},paid\n"), &format!("A{day},1,paid\n"));
        site.shop.run(day, "", 1);
    }
    site.command(APPLY).output().unwrap();
    assert!(site.server.requests().iter().all(|request| request.json()["values"]["amount_left"] == "10.00"));
    assert_eq!(steps(&site).len(), 2);
}

#[test]
fn the_example_job_plans_a_refund_and_reaches_its_level() {
    let site = Site::new("", Server::working());
    let job = concat!(env!("CARGO_MANIFEST_DIR"), "/jobs/alerts-and-fixes.yaml");
    let tieout = |line: &str| {
        let mut command = site.command(line);
        command.arg(job);
        crate::commands::Done::of(command, 0).summaries().remove(0)
    };
    assert_eq!(tieout("run --period 2026-03-01 --json")["severity"]["level"], "P0");
    let steps = tieout("fix --json")["steps"].clone();
    assert_eq!(
        [&steps[0]["next"], &steps[0]["amounts"][0]["amount"], &steps[1]],
        [&json!("send"), &json!("467.70"), &json!(null)]
    );
}
