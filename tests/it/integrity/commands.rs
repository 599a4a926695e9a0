//! `impact`, the checklist and the review of violations, through the binary.

use std::fs;

use itertools::Itertools;

use crate::commands::Shop;

const JOB: &str = "\
name: shop
owner: platform
period: { every: day, timezone: UTC }
sources:
  categories: { path: categories.csv }
  products: { path: products.csv }
  reviews: { path: reviews.csv }
  sales: { path: sales.csv }
checks:
  tree:
    references: { child: categories, key: [up], parent: categories, parent_key: [id], on_delete: cascade }
  filed:
    description: Every product is in a category.
    owner: catalogue
    review_by: 2020-01-31
    references: { child: products, key: [category], parent: categories, parent_key: [id], on_delete: cascade }
  reviewed:
    references: { child: reviews, key: [product], parent: products, parent_key: [id], on_delete: set_null }
  sold:
    references: { child: sales, key: [product], parent: products, parent_key: [id] }
    allow: { breaks: 3 }
";
const IMPACT: &str = "impact jobs/job.yaml --period 2026-03-01 --source";

fn catalogue() -> Shop {
    let shop = Shop::new();
    shop.write("jobs/job.yaml", JOB);
    shop.write("jobs/categories.csv", "id,up\ngarden,\ntools,garden\nbooks,\n");
    shop.write("jobs/products.csv", "id,category\nspade,tools\nrake,tools\nseed,garden\natlas,books\n");
    shop.write("jobs/reviews.csv", "id,product\n1,spade\n2,spade\n3,atlas\n");
    shop.write("jobs/sales.csv", "id,product\n1,atlas\n");
    shop
}

fn steps(shop: &Shop, condition: &str, exit: i32) -> Vec<String> {
    let impact = shop.tieout(&format!("{IMPACT} categories --where {condition} --json"), exit).summaries().remove(0);
    let steps = impact["steps"].as_array().unwrap().iter();
    let line = |step: &serde_json::Value| ["level", "source", "effect", "rows"].map(|key| &step[key]).iter().join(" ");
    steps.map(|step| line(step).replace('"', "")).sorted().collect()
}

#[test]
fn impact_follows_cascades_and_writes_nothing() {
    let shop = catalogue();
    let wanted = [
        "0 categories removed 1",
        "1 categories removed 1",
        "1 products removed 1",
        "2 products removed 2",
        "3 reviews blanked 2",
    ];
    assert_eq!(steps(&shop, "id='garden'", 0), wanted);
    assert_eq!(steps(&shop, "id='none'", 0), ["0 categories removed 0"]);
    let tree = shop.tieout(&format!("{IMPACT} categories --where id='garden'"), 0).stdout;
    assert!(["categories", "products", "reviews"].iter().all(|source| tree.contains(source)), "{tree}");
    assert!(!fs::exists(shop.path("jobs/tieout-out")).unwrap());
}

#[test]
fn impact_fails_on_restrict_and_on_a_required_field() {
    let shop = catalogue();
    assert!(steps(&shop, "id='books'", 1).contains(&"2 sales blocks 1".to_owned()));
    shop.write("jobs/job.yaml", &JOB.replace("on_delete: set_null", "on_delete: set_null, required: true"));
    let tree = shop.tieout(&format!("{IMPACT} categories --where id='garden'"), 1).stdout;
    assert!(tree.contains("required"), "{tree}");
}

#[test]
fn impact_names_a_mistake_in_its_arguments() {
    let shop = catalogue();
    shop.tieout(&format!("{IMPACT} categorys --where true"), 2).says("`categories`");
    shop.tieout(&format!("{IMPACT} products --where categry='tools'"), 2).says("`category`");
    shop.tieout(&format!("{IMPACT} products --where id="), 2);
}

#[test]
fn the_checklist_says_what_each_check_asserts_and_who_owns_it() {
    let list = catalogue().tieout("validate jobs/job.yaml --checklist", 0).stdout;
    for words in ["tree", "Every product is in a category.", "reviews", "catalogue", "platform", "2020-01-31", "day"] {
        assert!(list.contains(words), "no `{words}` in:\n{list}");
    }
}

#[test]
fn an_overdue_review_is_a_note_that_fails_nothing() {
    let summary = catalogue().run(1, "--json", 0).summaries().remove(0);
    let notes = summary["notes"].to_string();
    assert!(notes.contains("filed") && notes.contains("2020-01-31"), "{notes}");
    assert_eq!(summary["checks"]["filed"]["owner"], "catalogue");
}

#[test]
fn violations_are_grouped_under_their_lost_ancestor() {
    let shop = catalogue();
    shop.write("jobs/categories.csv", "id,up\ntools,garden\nbooks,\n");
    shop.write("jobs/products.csv", "id,category\nspade,tools\nseed,garden\nbulb,garden\natlas,books\n");
    let summary = shop.run(1, "--json", 1).summaries().remove(0);
    let causes = summary["checks"]["filed"]["causes"].as_array().unwrap();
    assert_eq!(causes.iter().map(|cause| &cause["breaks"]).collect_vec(), [2]);
    assert!(causes[0]["finding"].as_str().unwrap().contains("garden"), "{causes:?}");
}

#[test]
fn a_violation_can_be_written_off_and_its_run_replayed() {
    let shop = catalogue();
    shop.write("jobs/reviews.csv", "id,product\n1,hoe\n");
    let run = shop.run(1, "--json", 1).folder();
    shop.tieout(&format!("verify {} --replay", run.display()), 0);
    let listed = shop.tieout("breaks list jobs/job.yaml --json", 0).summaries().remove(0);
    let id = listed[0]["break_id"].as_str().unwrap();
    shop.tieout(&format!("breaks write-off jobs/job.yaml {id} --reason withdrawn --by clerk"), 0);
    let summary = shop.run(1, "--json", 0).summaries().remove(0);
    assert_eq!(summary["checks"]["reviewed"]["written_off"]["violation"], 1);
}
