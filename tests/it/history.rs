//! `tieout history`: the periods, and comparisons of runs.

use serde_json::{Value, json};

use crate::commands::{JOB, Shop};
use crate::health::trade;

fn history(shop: &Shop, flags: &str) -> Vec<Value> {
    shop.tieout(format!("history jobs/job.yaml --json {flags}").trim_end(), 0).summaries()
}

/// Each period with its status.
fn periods(shop: &Shop, flags: &str) -> Vec<String> {
    let period = |it: &Value| format!("{} {}", &it["period"].as_str().unwrap()[8..], it["status"].as_str().unwrap());
    history(shop, flags)[0].as_array().unwrap().iter().map(period).collect()
}

fn counts(comparison: &Value) -> [u64; 4] {
    let breaks = &comparison["checks"]["paid"]["breaks"];
    [&breaks["new"]["count"], &breaks["gone"]["count"], &breaks["changed"]["count"], &breaks["unchanged"]]
        .map(|count| count.as_u64().unwrap())
}

#[test]
fn each_period_shows_its_newest_run_or_that_it_never_ran() {
    let shop = Shop::new();
    shop.tieout("history jobs/job.yaml", 2).says("holds no run");
    shop.run(1, "", 0);
    trade(&shop, 1, 4, 1);
    shop.run(1, "", 1);
    shop.remove_day(2);
    shop.run(3, "", 0);
    shop.write(
        "jobs/tieout-out/shop/period=2026-03-02/run=20260303T000000000000Z-00000000/job/job.yaml",
        "a killed run",
    );
    assert_eq!(periods(&shop, ""), ["01 fail", "02 never_ran", "03 pass", "04 never_ran"]);
    assert_eq!(periods(&shop, "--limit 1 --to 2026-03-03"), ["03 pass"]);
    assert_eq!(periods(&shop, "--from 2026-03-02 --to 2026-03-03"), ["02 never_ran", "03 pass"]);
    assert_eq!(periods(&shop, "--period 2026-03-01"), ["01 pass", "01 fail"]);

    let text = shop.tieout("history jobs/job.yaml --to 2026-03-05", 0).stdout;
    let first: Vec<&str> = text.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!((&first[..6], first.last()), (&["2026-03-01", "FAIL", "1", "25%", "1", "8"][..], Some(&"2")), "{text}");
    assert!(text.contains("FLAG  2 periods never ran, from 2026-03-04 to 2026-03-05"), "{text}");
    trade(&shop, 2, 1, 0);
    shop.run(2, "", 0);
    assert!(!shop.tieout("history jobs/job.yaml --to 2026-03-03", 0).stdout.contains("never ran"));
    shop.tieout("history jobs/job.yaml --var region=us", 2).says("holds no run");
}

/// The first two days have run. The table has changed since, and they have run again under `trial`.
fn with_changed_mapping() -> Shop {
    let shop = Shop::new();
    let job = JOB.replace("status: status }\nchecks", "status: { from: status, map: codes } }\nchecks");
    shop.write("jobs/job.yaml", &format!("{job}mappings: {{ codes: codes.csv }}"));
    shop.write("jobs/codes.csv", "from,to\n1,paid\n2,paid\n3,void\n4,void\n");
    let orders = "new,1.00,paid\ngone,1.00,paid\nchanged,1.00,paid\nsame,1.00,paid\n";
    shop.day(1, orders, "new,1.00,2\ngone,1.00,3\nchanged,1.00,4\nsame,2.00,1\n");
    shop.day(2, "A,1.00,paid\n", "A,1.00,1\n");
    shop.tieout("backfill jobs/job.yaml --from 2026-03-01 --to 2026-03-02", 1);
    shop.write("jobs/codes.csv", "from,to\n1,paid\n2,void\n3,paid\n4,lapsed\n");
    shop.tieout("backfill jobs/job.yaml --from 2026-03-01 --to 2026-03-02 --out trial", 1);
    shop
}

#[test]
fn a_trial_under_another_out_shows_what_a_mapping_change_would_have_done() {
    let shop = with_changed_mapping();
    let both = history(&shop, "--compare trial");
    assert_eq!(both.iter().map(counts).collect::<Vec<_>>(), [[1, 1, 1, 1], [0; 4]]);
    let (first, breaks) = (&both[0], &both[0]["checks"]["paid"]["breaks"]);
    assert_eq!([&breaks["new"]["listed"][0]["key"]["id"], &breaks["gone"]["listed"][0]["key"]["id"]], ["new", "gone"]);
    assert_eq!(breaks["changed"]["listed"][0]["after"]["values"]["status"]["right"], "lapsed");
    assert_eq!(first["job"][0]["added_lines"], json!([[3, "2,void"], [4, "3,paid"], [5, "4,lapsed"]]));
    assert_eq!((first["job"].as_array().unwrap().len(), &first["inputs"]), (1, &json!([])));

    let (id, folder) = (first["before"]["run"].as_str().unwrap(), first["after"]["path"].as_str().unwrap());
    for same in ["2026-03-01 trial", "trial --period 2026-03-01", folder, &format!("{id} {folder}")] {
        assert_eq!(history(&shop, &format!("--compare {same}")), std::slice::from_ref(first), "{same}");
    }
    let text = shop.tieout("history jobs/job.yaml --compare 2026-03-01 trial", 0).stdout;
    assert!(
        text.contains("paid: 1 new, 1 gone, 1 changed, 1 unchanged") && text.contains("+    5  4,lapsed"),
        "{text}"
    );
    shop.tieout("history jobs/job.yaml --compare 2026-03-03 trial", 2).says("holds no run of 2026-03-03");
    shop.tieout("history jobs/job.yaml --compare jobs/job.yaml", 2).says("is a file, not a run");
    shop.tieout("history jobs/job.yaml --compare trail", 2).says("`trail` names no run");
}

#[test]
fn one_run_alone_is_compared_with_the_run_before_it() {
    let shop = Shop::new();
    shop.run(1, "", 0);
    shop.tieout("history jobs/job.yaml --compare 2026-03-01", 2).says("no other run of 2026-03-01");
    shop.write("jobs/eu/orders-2026-03-01.csv", "id,amount,status\nA,10.00,paid\nB,1.00,paid\n");
    shop.run(1, "", 1);
    let comparison = history(&shop, "--compare 2026-03-01").remove(0);
    assert_eq!(counts(&comparison), [1, 0, 0, 0]);
    let files = json!({ shop.path("jobs/eu/orders-2026-03-01.csv").to_str().unwrap(): "changed" });
    assert_eq!(
        comparison["inputs"],
        json!([{ "source": "orders", "rows": { "before": 1, "after": 2 }, "files": files }])
    );
}

#[test]
fn what_is_masked_now_is_not_shown_from_earlier_runs() {
    let shop = with_changed_mapping();
    let job = std::fs::read_to_string(shop.path("jobs/job.yaml")).unwrap();
    shop.write("jobs/job.yaml", &job.replace("map: codes", "map: codes, mask: true"));
    for flags in ["", " --json"] {
        let text = shop.tieout(&format!("history jobs/job.yaml --compare 2026-03-01 trial{flags}"), 0).stdout;
        assert!(text.contains("codes.csv") && !text.contains("lapsed") && !text.contains("void"), "{text}");
    }
}

#[test]
fn a_pruned_run_is_listed_and_compared_by_its_counts() {
    let shop = with_changed_mapping();
    shop.tieout("prune jobs/job.yaml --older-than 0s --apply --by ops", 0);
    assert_eq!(periods(&shop, "--to 2026-03-02"), ["01 fail", "02 pass"]);
    let done = shop.tieout("history jobs/job.yaml --compare 2026-03-01 trial --json", 0);
    let comparison = done.says("so only its counts are compared").summaries().remove(0);
    let check = &comparison["checks"]["paid"];
    assert_eq!((&check["breaks"], &check["before"]["outcomes"]["mismatch"]), (&Value::Null, &json!(3)));
    assert_eq!(comparison["job"][0]["path"], "codes.csv");
}
