//! `tieout explain`, through the binary.

use std::assert_matches;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::commands::Shop;

/// A job in `job.yaml` with these files beside it.
pub fn shop_with(job: &str, files: &[(&str, &str)]) -> Shop {
    let shop = Shop::new();
    shop.write("job.yaml", &format!("name: j\n{job}"));
    files.iter().for_each(|(name, text)| shop.write(name, text));
    shop
}

#[track_caller]
fn story(shop: &Shop, line: &str) -> Value {
    shop.tieout(&format!("explain {line} --json"), 0).summaries().remove(0)
}

#[track_caller]
fn check(shop: &Shop, flags: &str) -> Value {
    story(shop, &format!("job.yaml {flags}"))["checks"]["c"].take()
}

fn each(list: &Value, pointer: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}

/// Two CSV sources with `columns`, and the check `c` between them.
fn two(columns: &str, matching: &str) -> String {
    format!(
        "sources:\n  a: {{ path: a.csv, {columns} }}\n  b: {{ path: b.csv, {columns} }}\n\
         checks:\n  c: {{ match: {{ left: a, right: b, {matching} }} }}\n"
    )
}

const MONEY: &str = "other_columns: keep, columns: { amount: { currency: EUR } }";

#[test]
fn it_shows_cells_conversions_and_a_verdict_for_each_field() {
    let job = "\
mappings: { state: state.csv, usd: usd.csv }
sources:
  a:
    path: a.csv
    columns:
      id: id
      amount: { from: cents, unit: minor, currency: { from: ccy }, convert: { to: USD, rates: usd }, as_of: day }
      day: { type: date }
      state: { from: code, map: state }
      fee: { type: decimal }
      note: note
  b:
    path: b.csv
    columns: { id: id, amount: { currency: USD }, day: { type: date }, state: state, fee: { type: decimal }, note: note }
checks:
  c: { match: { left: a, right: b, key: id, ignore: note, tolerance: { fee: 0.05, day: 1 day } } }
";
    let shop = shop_with(
        job,
        &[
            ("state.csv", "from,to\n1,paid\n"),
            ("usd.csv", "from,to,valid_from,valid_to\nEUR,1.1,,2026-03-01\nEUR,1.2,2026-03-01,\n"),
            ("a.csv", "id,cents,ccy,day,code,fee,note\nB,1,EUR,2026-03-01,9,0,\nA,1000,EUR,2026-03-02,1,0.30,x\n"),
            ("b.csv", "id,amount,day,state,fee,note\nA,11.00,2026-03-03,paid,0.31,y\nB,0.012,2026-03-01,paid,0,\n"),
        ],
    );
    let told = check(&shop, "--key A");
    let row = &told["sources"][0]["rows"][0];
    assert!(row["file"].as_str().unwrap().ends_with("a.csv"));
    assert_eq!(
        [&row["row"], &row["cells"]["cents"], &row["fields"]["amount"]["value"]],
        [&json!(3), &json!("1000"), &json!("USD 12.00")]
    );
    let rate = json!([{ "table": "usd", "from": "EUR", "to": "1.2", "valid_from": "2026-03-01", "valid_to": null }]);
    assert_eq!(row["fields"]["amount"]["mappings"], rate);
    assert_eq!(each(&row["fields"]["state"]["mappings"], "/to"), json!(["paid"]));
    assert_eq!(told["outcomes"], json!({ "mismatch": 1 }));
    let verdicts =
        ["amount", "day", "state", "fee", "note"].map(|field| &told["verdicts"][0]["fields"][field]["verdict"]);
    assert_eq!(verdicts, ["differs", "agrees", "agrees", "tolerated", "not_compared"]);

    let told = check(&shop, "--key B");
    assert_eq!(told["outcomes"], json!({ "invalid": 1 }));
    assert_eq!(told["verdicts"][0]["fields"]["state"]["verdict"], "unreadable");
    assert_eq!(told["sources"][0]["rows"][0]["fields"]["state"]["problem"], "`9` has no row in the table `state`");
    assert!(!shop.path("jobs/tieout-out").exists());
}

#[test]
fn a_key_may_match_repeat_or_be_nowhere() {
    let files = [("a.csv", "id,amount\nA,1\nB,2\nB,2\n\"x,y=z\",4\n,5\n"), ("b.csv", "id,amount\nA,1\nB,2\n")];
    let shop = shop_with(&two(MONEY, "key: id"), &files);
    let told = check(&shop, "--key A");
    assert_eq!((&told["outcomes"], &told["verdicts"][0]["break_id"]), (&json!({ "matched": 1 }), &Value::Null));
    assert_eq!(check(&shop, "--key B")["outcomes"], json!({ "matched": 1, "duplicate": 1 }));
    assert_eq!(check(&shop, "--key x,y=z")["outcomes"], json!({ "only_left": 1 }));
    assert_eq!(check(&shop, "--key id=")["outcomes"], json!({ "invalid": 1 }));
    assert_eq!(check(&shop, "--key a")["outcomes"], json!({}));
    assert!(shop.tieout("explain job.yaml --key Z", 0).stdout.contains("c, id Z: no row has this key"));
    shop.tieout("explain job.yaml --key B --limit 1", 0).says("`--limit` shows more");
    shop.tieout("explain job.yaml --key A --key B", 2).says("write `--key id=VALUE`");
    shop.tieout("explain job.yaml --key A --check d", 2).says("no check `d`");
}

#[test]
fn a_key_of_several_typed_fields_is_given_in_order_or_by_name() {
    let columns = "columns: { n: { type: integer }, day: { type: date }, size: { type: decimal }, v: v }";
    let rows = "n,day,size,v\n007,2026-03-01,1.50,a\n7,2026-03-02,1.5,b\nx7,2026-03-01,1,c\n";
    let shop = shop_with(&two(columns, "key: [n, day, size]"), &[("a.csv", rows), ("b.csv", rows)]);
    for key in ["7,2026-03-01,1.5", "7 --key 2026-03-01 --key 1.500", "size=1.5,DAY=2026-03-01,n=7", "day=2026-03-02"] {
        assert_eq!(check(&shop, &format!("--key {key}"))["outcomes"], json!({ "matched": 1 }), "{key}");
    }
    assert_eq!(check(&shop, "--key n=7")["outcomes"], json!({ "matched": 2 }));
    assert_eq!(check(&shop, "--key size=1.501")["outcomes"], json!({}));
    assert_eq!(check(&shop, "--key n=x7")["outcomes"], json!({ "invalid": 2 }));
}

#[test]
fn it_names_the_step_that_left_a_row_out() {
    let job = "\
period: { every: day, timezone: UTC }
sources:
  a:
    path: a.csv
    where: kind <> 'test'
    latest: { per: row_id, by: v, deleted: op = 'D' }
    period_by: at
    columns: { id: id, row_id: row_id, v: { type: integer }, op: op, at: { timezone: UTC } }
  b: { path: b.csv, columns: { id: { type: integer } } }
checks:
  c: { match: { left: a, right: b, key: id, ignore: [row_id, v, op, at] } }
";
    let rows = "id,row_id,v,op,kind,at\n\
                1,r1,1,U,test,2026-03-01 10:00\n1,r2,1,U,sale,2026-03-01 10:00\n1,r2,2,U,sale,2026-03-01 10:00\n\
                1,r3,1,D,sale,2026-03-01 10:00\n1,r4,1,U,sale,2026-03-02 10:00\n1,r5,1,U,sale,2026-03-01 10:00\n\
                2,r5,2,U,sale,2026-03-01 10:00\n007,r6,1,U,test,never\n";
    let shop = shop_with(job, &[("a.csv", rows), ("b.csv", "id\n1\n")]);
    let told = check(&shop, "--key 1 --period 2026-03-01");
    let steps = json!(["where", "latest", null, "deleted", "period_by", "latest", "other_key"]);
    assert_eq!(each(&told["sources"][0]["rows"], "/left_out"), steps);
    assert_eq!(told["outcomes"], json!({ "matched": 1 }));
    let told = check(&shop, "--key 007 --period 2026-03-01");
    assert_eq!((each(&told["sources"][0]["rows"], "/left_out"), &told["outcomes"]), (json!(["where"]), &json!({})));
}

#[test]
fn groups_show_their_members_and_their_sums() {
    let files = [("a.csv", "id,amount\nA,10\nA,20\nB,1\nB,2\n"), ("b.csv", "id,amount\nA,30\nB,4\n")];
    let shop = shop_with(&two(MONEY, "key: id, group: left"), &files);
    for (key, outcome, sum) in [("A", "matched", "EUR 30.00"), ("B", "mismatch", "EUR 3.00")] {
        let told = check(&shop, &format!("--key {key}"));
        let verdict = &told["verdicts"][0];
        assert_eq!([&verdict["outcome"], &verdict["fields"]["amount"]["left"]], [outcome, sum]);
        assert_eq!([&verdict["members"]["left"], &told["sources"][0]["count"]], [2, 2]);
    }
}

#[test]
fn a_later_pass_sees_all_the_other_rows() {
    let files = [("a.csv", "id,amount\nA,10\nB,20\nC,20\n"), ("b.csv", "id,amount\nX,10\nY,20\n")];
    let shop = shop_with(&two(MONEY, "key: id, then: [{ name: by-amount, key: amount }]"), &files);
    for key in ["A", "X"] {
        let verdicts = check(&shop, &format!("--key {key}"))["verdicts"].take();
        assert_eq!((each(&verdicts, "/outcome"), each(&verdicts, "/pass")), (json!(["matched"]), json!(["by-amount"])));
    }
    let told = check(&shop, "--key Y");
    assert_eq!(told["outcomes"], json!({ "only_right": 1 }));
    assert_eq!(told["verdicts"][0]["candidates"].as_array().unwrap().len(), 2);
}

#[test]
fn the_past_has_each_period_once_and_what_people_said() {
    let shop = Shop::new();
    shop.day(1, "A,10.00,paid\nB,5.00,paid\nC,1.00,paid\n", "A,10.00,paid\n");
    shop.day(3, "A,10.00,paid\n", "A,10.00,paid\nB,5.00,paid\n");
    shop.run(1, "", 1);
    shop.run(1, "", 1);
    let id =
        story(&shop, "jobs/job.yaml --key B --period 2026-03-01")["checks"]["paid"]["verdicts"][0]["break_id"].take();
    shop.tieout(&format!("breaks explain jobs/job.yaml {} --reason late --by analyst", id.as_str().unwrap()), 0);
    (2..=3).for_each(|day| _ = shop.run(day, "", 0));

    let told = story(&shop, "jobs/job.yaml --key B --period 2026-03-03")["checks"]["paid"].take();
    assert_eq!((&told["outcomes"], &told["verdicts"][0]["pass"]), (&json!({ "timing": 1 }), &json!("carry_forward")));
    assert_eq!(each(&told["history"], "/period"), json!(["2026-03-01", "2026-03-02", "2026-03-03", "2026-03-03"]));
    assert_eq!(each(&told["history"], "/change"), json!(["found", "still_open", "cleared", "found"]));
    assert_eq!(
        [each(&told["events"], "/what"), each(&told["events"], "/text")],
        [json!(["explained"]), json!(["late"])]
    );
    assert_eq!(story(&shop, "jobs/job.yaml --key C --period 2026-03-03")["checks"]["paid"]["events"], json!([]));
    shop.tieout("explain jobs/job.yaml --key B --period 2026-03-03 --back 1", 0).says("2026-03-02 and before");
}

#[test]
fn masked_values_stay_masked_in_cells_mappings_and_earlier_runs() {
    let job = |mask: &str| {
        let columns = format!(
            "columns: {{ card: {{ from: pan{mask} }}, pay: {{ currency: EUR{mask} }}, grade: {{ map: grades{mask} }}, \
             end: {{ sql: 'right(pan, 4)' }}, team: team }}"
        );
        format!(
            "mappings: {{ grades: grades.csv }}\n{}",
            two(&columns, "key: card") + "  d: { unique: { source: a, key: team } }\n"
        )
    };
    let shop = shop_with(
        &job(""),
        &[
            ("grades.csv", "from,to\nzqxg,zqxh\n"),
            ("a.csv", "pan,pay,grade,team\n1zqx1,7373.10,zqxg,t\n2zqx2,zqx,zqxu,t\n"),
            ("b.csv", "pan,pay,grade,team\n1zqx1,14746.20,zqxg,t\n2zqx2,1,zqxg,t\n"),
        ],
    );
    shop.tieout("run job.yaml", 1);
    shop.write("job.yaml", &format!("name: j\n{}", job(", mask: true")));
    for (key, outcome) in [("card=1zqx1", "mismatch"), ("card=2zqx2", "invalid"), ("team=t", "violation")] {
        for format in ["", " --json"] {
            let done = shop.tieout(&format!("explain job.yaml --key {key}{format}"), 0);
            let all = done.stdout + &done.stderr;
            assert!(
                all.contains(outcome) && !all.contains("zqx") && !all.contains("7373.1") && !all.contains("14746.2"),
                "{all}"
            );
        }
    }
}

/// Runs the binary in the project's folder.
pub fn in_project(arguments: &[&str], out: &Path) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tieout"));
    let done = command.current_dir(env!("CARGO_MANIFEST_DIR")).args(arguments).arg("--out").arg(out).output().unwrap();
    assert_matches!(done.status.code(), Some(0 | 1), "{arguments:?}\n{}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8(done.stdout).unwrap()
}

/// The example jobs have every kind of check, later passes, cut-offs and derived sources.
#[test]
fn it_agrees_with_the_run_on_the_breaks_of_every_example_job() {
    let answers: Value = serde_json::from_str(include_str!("../../fixtures/examples/answers.json")).unwrap();
    let (out, mut compared) = (tempfile::tempdir().unwrap(), 0);
    for (job, runs) in answers.as_object().unwrap() {
        for run in runs.as_array().unwrap() {
            let path = format!("jobs/{job}.yaml");
            let period = run["period"].as_str().into_iter().flat_map(|period| ["--period", period]);
            let common: Vec<&str> = [path.as_str(), "--json"].into_iter().chain(period).collect();
            let json = |command: &[&str]| -> Value {
                serde_json::from_str(&in_project(&[command, &common].concat(), out.path())).unwrap()
            };
            for (name, check) in json(&["run"])["checks"].as_object().unwrap() {
                let examples = check["examples"].as_array().into_iter().flatten();
                for example in itertools::Itertools::unique_by(examples, |example| example["outcome"].to_string()) {
                    let key = example["key"].as_object().unwrap().iter();
                    let key: Vec<_> =
                        key.map(|(field, it)| format!("--key={field}={}", it.as_str().unwrap_or(""))).collect();
                    let arguments = ["explain", "--check", name].into_iter().chain(key.iter().map(String::as_str));
                    let told = json(&arguments.collect::<Vec<_>>())["checks"][name].take();
                    let is_same =
                        |own: &Value| ["break_id", "outcome", "reason"].iter().all(|key| own[key] == example[key]);
                    for list in ["verdicts", "history"] {
                        assert!(
                            told[list].as_array().unwrap().iter().any(is_same),
                            "{job} {list}: {example}\n{told:#}"
                        );
                    }
                    compared += 1;
                }
            }
        }
    }
    assert!(compared > 30, "{compared}");
}

#[test]
fn integrity_checks_and_derived_sources_show_the_stored_rows() {
    let job = "\
sources:
  a: { path: a.csv }
  b: { path: b.csv }
  paid: { query: SELECT * FROM a WHERE state = 'paid' }
checks:
  c: { references: { child: paid, key: id, parent: b, parent_key: ref } }
  q: { sql: { query: SELECT id FROM a WHERE state = 'odd', key: id } }
  other: { unique: { source: a, key: [id, state] } }
";
    let shop = shop_with(job, &[("a.csv", "id,state\nA,paid\nB,paid\nC,odd\n"), ("b.csv", "ref\nA\n")]);
    let outcomes =
        |key| ["c", "q"].map(|name| story(&shop, &format!("job.yaml --key {key}"))["checks"][name]["outcomes"].take());
    let (fine, broken) = (json!({ "matched": 1 }), json!({ "violation": 1 }));
    assert_eq!(
        ["A", "B", "C"].map(outcomes),
        [[fine.clone(), fine.clone()], [broken.clone(), fine], [json!({}), broken]]
    );
    let told = story(&shop, "job.yaml --key A");
    assert_eq!(each(&told["checks"]["c"]["sources"], "/source"), json!(["a", "paid", "b"]));
    assert_eq!(each(&told["checks"]["c"]["sources"], "/rows/0/row"), json!([2, null, 2]));
    assert_eq!(told["other_checks"], json!({ "other": ["id", "state"] }));
}

/// Runs each command in a page's `console` blocks, and expects the lines below it.
pub fn follow_page(page: &str) {
    let (root, out) = (env!("CARGO_MANIFEST_DIR"), tempfile::tempdir().unwrap());
    let page = fs::read_to_string(Path::new(root).join(page)).unwrap();
    let blocks = page.split("```console").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let steps: Vec<&str> = blocks.flat_map(|block| block.split("\n$ tieout ").skip(1)).collect();
    assert!(!steps.is_empty());
    for step in steps {
        let step = step.replace("\\\n", "");
        let (line, shown) = step.split_once('\n').unwrap_or((&step, ""));
        let arguments = crate::help::arguments(line);
        let printed = in_project(&arguments.iter().map(String::as_str).collect::<Vec<_>>(), out.path());
        let printed = printed.replace(&format!("{root}/fixtures/examples"), "...");
        assert!(printed.starts_with(shown.trim_end().trim_end_matches("...")), "`tieout {line}` prints:\n{printed}");
    }
}

#[test]
fn the_manual_shows_what_it_prints() {
    follow_page("docs/explain.md");
}
