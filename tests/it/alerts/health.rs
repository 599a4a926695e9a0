//! What health and drills have to do with fixes and channels.

use std::fs;

use super::Site;
use super::fixes::{APPLY, FIXES, with_unpaid};
use super::server::{Server, failing};

#[test]
fn the_run_after_a_fix_gives_its_success_rate() {
    let site = with_unpaid(FIXES, 2, Server::working());
    site.tieout(APPLY, 0);
    site.shop.day(2, "B,1,paid\n", "B,1,paid\nU0,2.50,paid\n");
    let run = site.shop.run(2, "--json --metrics run.prom", 0);
    let fixes = &run.summaries()[0]["health"]["fixes"];
    assert_eq!([&fixes["attempted"], &fixes["succeeded"]], [2, 1]);
    let holds = |path, words: &str| assert!(fs::read_to_string(path).unwrap().contains(words), "{words}");
    holds(run.folder().join("report.html"), "50% success: 1 succeeded, 1 failed");
    holds(site.shop.path("run.prom"), r#"tieout_fix_success_ratio{tieout_job="shop",vars=""} 0.5"#);
    let history = site.tieout("history jobs/job.yaml --from 2026-03-02 --to 2026-03-02", 0).stdout;
    assert!(history.contains("fixed") && history.contains("50%"), "{history}");
    site.tieout(&format!("verify {} --replay", run.folder().display()), 0);
}

#[test]
fn a_drill_tests_the_channels_only_on_request() {
    let (alerts, drill) =
        ("alerts: { P0: { when: failed, notify: [{ webhook: HOOK }] } }", "drill jobs/job.yaml --period 2026-03-01");
    let site = Site::new(alerts, Server::working());
    site.tieout(drill, 0);
    assert_eq!(site.server.count(), 0);
    let drill = format!("{drill} --test-alerts");
    assert!(site.tieout(&drill, 0).stdout.contains("HOOK was delivered"));
    assert!(site.server.requests()[0].body.contains("This is a test") && !site.shop.path("jobs/tieout-out").exists());

    let refusing = Site::new(alerts, Server::http(|_| failing(403)));
    assert!(refusing.tieout(&drill, 1).stdout.contains("1 test alert not delivered"));
    site.keys("");
    site.tieout(&drill, 2).says("no channel to test");
}
