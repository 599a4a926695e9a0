//! No fix is sent under two keys, more than three times or unrecorded, whatever the server does and whoever is killed.

use std::assert_matches;
use std::sync::Mutex;
use std::time::Duration;

use itertools::Itertools;

use super::fixes::{APPLY, FIXES, steps, with_unpaid};
use super::server::{Reply, failing, hanging_up, ok, twice};
use super::{Server, Site};

/// How often each break that was sent has been.
fn sendings(site: &Site) -> Vec<usize> {
    let attempts = site.records("-attempt");
    let by_order = site.server.requests().into_iter().into_group_map_by(|request| request.json()["key"].to_string());
    assert!(by_order.values().map(|requests| requests[0].key()).all_unique());
    let check = |requests: &Vec<super::server::Request>| {
        assert!(requests.iter().map(|request| (request.key(), &request.body)).all_equal());
        let recorded = attempts.iter().filter(|attempt| attempt["request"] == requests[0].json()).count();
        assert!(requests.len() <= recorded && recorded <= 3, "{} sent, {recorded} recorded", requests.len());
        requests.len()
    };
    by_order.values().map(check).collect()
}

fn at_once(site: &Site, lines: &[&str]) {
    for mut child in lines.iter().map(|line| site.spawn(line)).collect_vec() {
        assert_matches!(child.wait().unwrap().code(), Some(0 | 1));
    }
}

#[test]
fn commands_at_once_send_each_fix_once_and_share_the_cap() {
    let site = with_unpaid(FIXES, 20, Server::working());
    at_once(&site, &[APPLY; 3]);
    assert_eq!(sendings(&site), [1; 20]);

    let site = with_unpaid(&FIXES.replace("count: 20", "count: 6"), 20, Server::working());
    at_once(&site, &["fix jobs/job.yaml --apply --limit 6"; 4]);
    assert_eq!(sendings(&site), [1; 6]);
}

#[test]
fn an_attempt_under_way_is_left_to_its_sender() {
    let site = with_unpaid(FIXES, 2, Server::replying(vec![Reply::Hang]));
    let mut hanging = site.spawn(APPLY);
    site.server.await_count(1);
    assert!(site.tieout(APPLY, 0).stdout.contains("being sent"));
    hanging.kill().unwrap();
    hanging.wait().unwrap();
    assert_eq!(sendings(&site), [1, 1]);
}

#[test]
fn a_second_answer_is_not_taken_for_the_next_fix() {
    let site = with_unpaid(FIXES, 2, Server::replying(vec![twice(ok(), ok()), twice(failing(500), ok())]));
    site.tieout(APPLY, 1);
    assert_eq!(steps(&site), ["send", "wait"]);
}

#[test]
fn a_webhook_that_is_down_does_not_use_up_every_attempt() {
    let site = with_unpaid(FIXES, 9, Server::http(|_| failing(503)));
    site.tieout(APPLY, 1).says("failed 5 times in a row");
    assert_eq!(sendings(&site), [1; 5]);
}

#[test]
fn kills_at_random_moments_and_a_wayward_server_break_no_bound() {
    let random = Mutex::new(fastrand::Rng::with_seed(7));
    let replies = [ok(), failing(500), failing(409), Reply::Hang, hanging_up(), twice(ok(), failing(500))];
    let server = Server::http(move |_| random.lock().unwrap().choice(&replies).unwrap().clone());
    let site = with_unpaid(&FIXES.replace("5m", "300ms"), 20, server);
    let mut random = fastrand::Rng::with_seed(8);
    for round in 0..24 {
        let (before, mut children) = (site.server.count(), [site.spawn(APPLY), site.spawn(APPLY)]);
        // Counting from a request puts the kills among the writes on a machine of any speed.
        while site.server.count() == before && children[0].try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        for child in &mut children {
            std::thread::sleep(Duration::from_micros(random.u64(..30_000)));
            child.kill().unwrap();
            child.wait().unwrap();
        }
        sendings(&site);
        if round % 6 == 5 {
            site.shop.run(1, "", 1);
        }
    }
    assert!(site.records("-attempt").len() > site.records("-result").len(), "no kill fell within an attempt");
    for _ in 0..50 {
        if site.records("handover").len() < 20 {
            site.shop.run(1, "", 1);
            at_once(&site, &[APPLY; 2]);
        }
    }
    assert_eq!((site.records("handover").len(), site.records("-attempt").len()), (20, 60));
    assert!(sendings(&site).iter().sum::<usize>() > 20);
}
