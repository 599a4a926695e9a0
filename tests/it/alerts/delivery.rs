//! When an alert is sent, and that neither it nor the run is lost.

use super::server::{Reply, failing, hanging_up, ok, status, twice};
use super::{RUN, Server, Site};
use crate::cases::stage::whole_run;

const ALERTS: &str = "alerts:
  P0: { when: { count_over: 2 }, notify: { webhook: OTHER } }
  P1: { when: { count_over: 0 }, notify: { webhook: HOOK, timeout: 5m } }
  P2: { when: failed }";

/// The level and the subject of each alert so far.
fn heard(site: &Site) -> Vec<String> {
    let words = |alert: serde_json::Value| format!("{} {}", alert["level"], alert["about"]).replace('"', "");
    site.server.requests().iter().map(|request| words(request.json())).collect()
}

#[test]
fn a_rerun_alerts_only_with_news() {
    let site = Site::new(ALERTS, Server::working());
    let rerun = |orders: &str, exit| {
        site.shop.day(1, &format!("A,10.00,paid\n{orders}"), "A,10.00,paid\n");
        site.tieout(RUN, exit)
    };
    rerun("B,1,paid\nC,1,paid\n", 1);
    rerun("C,1,paid\nB,1,paid\n", 1).says("has been raised before");
    rerun("B,1,paid\n", 1);
    assert_eq!(heard(&site), ["P1 run"], "the same, and then less of it");
    rerun("B,1,paid\nD,1,paid\n", 1);
    rerun("B,1,paid\nD,1,paid\nE,1,paid\n", 1);
    assert_eq!(heard(&site), ["P1 run", "P1 run", "P0 run"]);
    assert!(site.server.requests()[2].target.starts_with("/other"));
    rerun("", 0);
    rerun("B,1,paid\n", 1);
    assert_eq!(site.server.count(), 4, "it came back");
    rerun("B,1,paid\nD,1,paid\nE,1,paid\nF,1,paid\n", 1);
    rerun("B,1,paid\nD,1,paid\nE,1,paid\n", 1);
    assert_eq!(site.server.count(), 5);
    rerun("B,1,paid\nD,1,paid\nE,1,paid\nF,1,paid\n", 1);
    assert_eq!(site.server.count(), 6, "it had lessened, and has grown again");
}

#[test]
fn ad_hoc_runs_and_backfills_are_silent_unless_asked() {
    let site = Site::new(ALERTS, Server::working());
    site.tieout("run jobs/job.yaml --period 2026-03-01", 1).says("this ad hoc run sends no P1 alert");
    site.tieout("run jobs/job.yaml --no-alert", 3);
    site.tieout(crate::commands::BACKFILL, 1);
    assert_eq!(site.server.count(), 0);
    site.tieout(&format!("{} --alert", crate::commands::BACKFILL), 1);
    site.tieout("run jobs/job.yaml", 3);
    assert_eq!(heard(&site), ["P1 run", "P0 unfinished"]);
}

#[test]
fn a_run_that_could_not_finish_alerts_once() {
    let site = Site::new(ALERTS, Server::working());
    site.tieout(RUN, 1);
    let orders = site.shop.path("jobs/eu/orders-2026-03-01.csv");
    std::fs::rename(&orders, site.shop.path("away")).unwrap();
    site.tieout(RUN, 3);
    site.tieout(RUN, 3);
    std::fs::rename(site.shop.path("away"), &orders).unwrap();
    site.tieout(RUN, 1);
    assert_eq!(heard(&site), ["P1 run", "P0 unfinished"]);
    assert!(site.server.requests()[1].body.contains("orders-2026-03-01.csv"));

    site.keys(&format!("  broken: {{ mtach: 1 }}\n{ALERTS}"));
    site.tieout(RUN, 2);
    site.tieout(RUN, 2);
    assert_eq!(site.server.count(), 3);
    assert!(site.server.requests()[2].body.contains("`mtach` is not a key"));
}

#[test]
fn a_store_that_fails_does_not_keep_its_alert_back() {
    let site = Site::new(ALERTS, Server::working());
    site.shop.write("blocked", "a file, where the folder of the runs should be");
    site.tieout(&format!("{RUN} --out blocked"), 3).says("alerts cannot be recorded");
    assert_eq!(heard(&site), ["P0 unfinished"]);
}

#[test]
fn a_failed_delivery_is_visible_and_a_later_run_makes_it_good() {
    // The hang takes as long, but no other request must on a busy machine.
    let alerts = ALERTS.replace("5m", "8s");
    let site = Site::new(&alerts, Server::replying(vec![failing(500), Reply::Hang, hanging_up()]));
    let done = site.tieout(&format!("{RUN} --json"), 1);
    done.says("was not delivered to webhook HOOK in 3 attempts").says("the next run tries again");
    whole_run(&done.folder());
    assert_eq!(site.records("-failed-")[0]["tries"], 3);

    site.tieout("run jobs/job.yaml --period 2026-03-02 --alert", 0).says("sent the P1 alert of 2026-03-01");
    site.tieout(RUN, 1);
    let requests = site.server.requests();
    assert!(requests.len() == 4 && requests.iter().all(|request| request.body == requests[0].body));
    assert!(site.records("outbox").is_empty());
}

#[test]
fn only_the_channel_that_failed_is_tried_again() {
    let mut site =
        Site::new("alerts: { P0: { when: failed, notify: [{ slack: HOOK }, { slack: LATE }] } }", Server::working());
    site.tieout(RUN, 1).says("the environment variable LATE is not set");
    site.variables.push(("LATE", site.server.url("late")));
    site.tieout(RUN, 1);
    let targets: Vec<_> = site.server.requests().iter().map(|request| request.target[..5].to_owned()).collect();
    assert_eq!(targets, ["/hook", "/late"]);
    site.variables.pop();
    site.tieout("run jobs/job.yaml --period 2026-03-02 --alert", 0).says("slack LATE is unusable");
}

#[test]
fn a_redirect_is_not_followed_and_a_second_answer_is_ignored() {
    let elsewhere = Server::working();
    let redirect = status(307, &format!("Location: {}\r\n", elsewhere.url("moved")), "");
    let site = Site::new(
        ALERTS,
        Server::replying(vec![redirect, status(429, "Retry-After: 999\r\n", ""), twice(ok(), failing(500))]),
    );
    site.tieout(RUN, 1).says("redirects are not followed");
    site.tieout(RUN, 1).says("in 1 attempt: HTTP 429");
    site.tieout(RUN, 1).says("sent the P1");
    assert_eq!((site.server.count(), elsewhere.count()), (3, 0));
}

#[test]
fn a_kill_during_delivery_loses_neither_the_run_nor_the_alert() {
    let site = Site::new(ALERTS, Server::replying(vec![Reply::Hang]));
    let mut child = site.spawn(RUN);
    site.server.await_count(1);
    child.kill().unwrap();
    child.wait().unwrap();
    site.tieout("breaks list jobs/job.yaml", 0);
    site.tieout(RUN, 1).says("sent the P1");
    assert_eq!(site.server.requests()[0].key(), site.server.requests()[1].key());
}

#[test]
fn deliveries_leave_the_fingerprint_alone() {
    let site = Site::new(ALERTS, Server::working());
    site.tieout(RUN, 1);
    let backfill = site.tieout("backfill jobs/job.yaml --from 2026-03-01 --to 2026-03-01", 1);
    assert_eq!((backfill.actions(), site.records("deliveries").len()), (vec!["unchanged"], 1));
}

#[test]
fn a_run_that_is_stopped_alerts() {
    let (site, stage) = (Site::new("", Server::working()), crate::unattended::long_job());
    let job = std::fs::read_to_string(stage.path().join("job.yaml")).unwrap();
    stage.write("job.yaml", &format!("{job}{ALERTS}").into());
    let mut child = site.spawn(&format!("run {}", stage.path().join("job.yaml").display()));
    while !stage.path().join("tieout-out").exists() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    crate::unattended::send("TERM", &child);
    assert_eq!((child.wait().unwrap().code(), heard(&site)), (Some(3), vec!["P0 unfinished".to_owned()]));
    assert!(site.server.requests()[0].body.contains("stopped by SIGTERM"));
}
