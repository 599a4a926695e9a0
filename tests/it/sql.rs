//! `tieout sql`, through the binary.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use datafusion::arrow::util::pretty::pretty_format_batches;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};

use crate::commands::{Done, JOB, Shop};
use crate::explain::{follow_page, shop_with};

const SHOP: &str = "jobs/job.yaml";

/// `line` has the job and the flags.
#[track_caller]
fn sql(shop: &Shop, line: &str, query: &str, exit: i32) -> Done {
    let output = shop.command(&format!("sql {line}")).arg(query).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(exit), "{query}\n{stdout}{stderr}");
    Done { stdout, stderr }
}

/// The values of each row.
#[track_caller]
fn rows(shop: &Shop, line: &str, query: &str) -> Value {
    let all = sql(shop, &format!("{line} --json"), query, 0).summaries().remove(0);
    all.as_array().unwrap().iter().map(|row| row.as_object().unwrap().values().cloned().collect::<Value>()).collect()
}

/// One source `a`, with these keys and rows.
fn one_source(keys: &str, rows: &str) -> Shop {
    let job = format!(
        "sources:\n  a: {{ path: a.csv, {keys} }}\n  lost: {{ path: lost.csv }}\nchecks:\n  c: {{ unique: {{ source: a, key: id }} }}\n"
    );
    shop_with(&job, &[("a.csv", rows)])
}

/// The first day was run again with one break less, and the second with none. A later run of the third was killed, and
/// another had other variables.
fn shop_with_reruns() -> Shop {
    let shop = Shop::new();
    shop.write(SHOP, &JOB.replace(", carry_forward: 30 days", ""));
    shop.day(1, "A,10.00,paid\nB,5.00,paid\n", "A,9.00,paid\n");
    shop.run(1, "", 1);
    shop.day(1, "A,10.00,paid\nB,5.00,paid\n", "A,10.00,paid\n");
    shop.run(1, "", 1);
    shop.day(2, "A,10.00,paid\n", "A,7.00,paid\n");
    shop.run(2, "", 1);
    shop.day(2, "A,10.00,paid\n", "A,10.00,paid\n");
    shop.run(2, "", 0);
    shop.day(3, "A,10.1255,paid\nC,1,paid\n", "A,10.00,paid\n");
    shop.run(3, "", 1);
    fs::remove_file(shop.run(3, "--json", 1).folder().join("summary.json")).unwrap();
    shop.run(3, "--var region=./eu", 1);
    shop
}

#[test]
fn diffs_and_history_hold_the_newest_committed_run_of_each_period() {
    let shop = shop_with_reruns();
    let all = json!([
        ["2026-03-01", "paid", "only_left", "B", "5.0000"],
        ["2026-03-03", "paid", "mismatch", "A", "10.1255"],
        ["2026-03-03", "paid", "only_left", "C", "1.0000"]
    ]);
    assert_eq!(rows(&shop, SHOP, "SELECT period, check, outcome, id, amount_left FROM diffs ORDER BY 1, 4"), all);
    assert_eq!(rows(&shop, SHOP, "SELECT count(*) FROM diffs"), json!([[3]]));
    assert_eq!(rows(&shop, SHOP, "SELECT id FROM diffs WHERE array_has(differs, 'amount')"), json!([["A"]]));
    assert_eq!(rows(&shop, SHOP, "SELECT count(*) FROM diffs a JOIN diffs b USING (period)"), json!([[5]]));
    let only_second = format!("{SHOP} --from 2026-03-02 --to 2026-03-02");
    assert_eq!(rows(&shop, &only_second, "SELECT count(reason), sum(amount_delta) FROM diffs"), json!([[0, null]]));
    assert_eq!(
        rows(&shop, SHOP, "SELECT period, status, breaks, matched FROM history ORDER BY period"),
        json!([["2026-03-01", "fail", 1, 1], ["2026-03-02", "pass", 0, 1], ["2026-03-03", "fail", 2, 0]])
    );
    let joined = "SELECT o.id, d.outcome FROM orders o JOIN diffs d ON o.id = d.id AND d.period = '2026-03-01'";
    assert_eq!(rows(&shop, &format!("{SHOP} --period 2026-03-01"), joined), json!([["B", "only_left"]]));
    sql(&shop, &format!("{SHOP} --out elsewhere"), "SELECT count(*) FROM diffs", 2).says("holds no run");
    sql(&shop, &format!("{SHOP} --check piad"), "SELECT count(*) FROM diffs", 2).says("did you mean `paid`");
}

#[test]
#[ignore = "needs Python"]
fn the_recipe_for_a_warehouse_counts_the_same_rows() {
    let shop = shop_with_reruns();
    let page = include_str!("../../docs/sql.md").split_once("## In a warehouse").unwrap().1;
    let recipe = page.split_once("```sql\n").unwrap().1.split_once("```").unwrap().0;
    shop.write("recipe.sql", &recipe.replace("OUT/JOB", "jobs/tieout-out/shop").replace("NAME", "paid"));
    let query = "SELECT period, run, outcome, break_id FROM diffs ORDER BY 1, 4";
    let script = format!(
        "import duckdb, json; duckdb.execute(open('recipe.sql').read()); print(json.dumps(duckdb.execute('{query}').fetchall()))"
    );
    let found: Value = serde_json::from_str(&crate::runs_outside::python(&shop.path(""), &script)).unwrap();
    assert_eq!((found.as_array().unwrap().len(), &found), (3, &rows(&shop, SHOP, query)));
}

#[test]
fn pruned_runs_are_named_and_keep_their_history() {
    let shop = shop_with_reruns();
    shop.tieout(&format!("prune {SHOP} --older-than 0s --apply --by ops"), 0);
    sql(&shop, SHOP, "SELECT count(*) FROM diffs", 0).says("`diffs` is incomplete").says("2026-03-01");
    assert_eq!(rows(&shop, SHOP, "SELECT breaks, pruned FROM history WHERE period = '2026-03-01'"), json!([[1, true]]));
    shop.tieout(&format!("explain {SHOP} --key B --period 2026-03-01"), 0).says("was pruned");
}

#[test]
fn open_items_stand_as_they_do_now() {
    let shop = Shop::new();
    shop.day(1, "A,10.00,paid\nB,5.00,paid\nC,2.00,paid\n", "A,10.00,paid\n");
    shop.run(1, "", 1);
    shop.run(2, "", 0);
    let query = "SELECT id, first_seen, age_days, review_state FROM open_items ORDER BY id";
    assert_eq!(rows(&shop, SHOP, query), json!([["B", "2026-03-01", 1, "open"], ["C", "2026-03-01", 1, "open"]]));
    let ids = rows(&shop, SHOP, "SELECT break_id FROM open_items ORDER BY id");
    for (act, id) in [("explain", &ids[0][0]), ("write-off", &ids[1][0])] {
        shop.tieout(&format!("breaks {act} {SHOP} {} --reason r --by analyst", id.as_str().unwrap()), 0);
    }
    assert_eq!(rows(&shop, SHOP, query), json!([["B", "2026-03-01", 1, "explained"]]));
}

#[test]
fn checks_share_the_tables_and_a_source_keeps_its_name() {
    let job = "\
sources:
  history: { path: a.csv, columns: { id: { type: integer } } }
  b: { path: a.csv, columns: { id: word } }
checks:
  numbers: { unique: { source: history, key: id } }
  words: { unique: { source: b, key: id } }
";
    let shop = shop_with(job, &[("a.csv", "id,word\n1,x\n1,x\n")]);
    shop.tieout("run job.yaml", 1);
    assert_eq!(rows(&shop, "job.yaml", "SELECT id FROM open_items ORDER BY check"), json!([["1"], ["x"]]));
    assert_eq!(rows(&shop, "job.yaml --check numbers", "SELECT id FROM Diffs"), json!([[1]]));
    assert_eq!(rows(&shop, "job.yaml", "SELECT max(id) FROM history"), json!([[1]]));
    assert_eq!(rows(&shop, "job.yaml", "SELECT sum(violation) FROM tieout_history"), json!([["2"]]));
}

#[test]
fn sources_are_fields_with_exact_arithmetic_and_their_currencies() {
    let columns = "where: id <> 'x', columns: { id: id, n: { type: integer }, Amount: { from: cents, unit: minor, currency: { from: ccy } } }";
    let shop = one_source(
        columns,
        "id,n,cents,ccy\na,9223372036854775807,10,EUR\nb,1,20,EUR\nc,0,5,JPY\nd,0,ten,EUR\nx,1,1,EUR\n",
    );
    assert_eq!(rows(&shop, "job.yaml", "SELECT sum(n), 0.1 + 0.2 FROM a"), json!([["9223372036854775808", "0.3"]]));
    let by_currency =
        sql(&shop, "job.yaml", "SELECT sum(amount) AS total FROM a GROUP BY currency(amount) ORDER BY 1", 0);
    assert_eq!(by_currency.says("1 invalid row of `a`").stdout, "   total\n0.30 EUR\n   5 JPY\n    null\n(3 rows)\n");
    sql(&shop, "job.yaml", "SELECT sum(amount) FROM a", 0).says("mixes currencies");
    let all = sql(&shop, "job.yaml --format csv", "SELECT * FROM a", 0);
    assert!(all.says("several currencies").stdout.starts_with("\u{feff}id,n,Amount\n"));
    let unreadable =
        rows(&shop, "job.yaml", "SELECT id, _row, _file LIKE '%a.csv', _problem FROM a WHERE _problem IS NOT NULL");
    assert!(unreadable.to_string().starts_with(r#"[["d",5,true,"Amount: `ten`"#), "{unreadable}");
    sql(&shop, "job.yaml", "SELECT amont FROM a", 2).says("a.amount");
    sql(&shop, "job.yaml", "SELECT * FROM lost", 3).says("lost.csv");
}

#[test]
fn a_query_only_reads_and_only_the_jobs_tables() {
    let shop = one_source("", "id\n1\n");
    for query in [
        "COPY a TO 'copy.csv'",
        "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'a.csv'",
        "SELECT * INTO t FROM a",
        "INSERT INTO a VALUES ('2')",
        "SET datafusion.execution.batch_size = 1",
        "SELECT 1; SELECT 2",
        "SELECT * FROM 'a.csv'",
        "SELECT * FROM read_csv('a.csv')",
        "SELECT * FROM information_schema.df_settings",
        "",
    ] {
        assert_eq!(sql(&shop, "job.yaml", query, 2).stdout, "");
    }
    assert!(!shop.path("copy.csv").exists() && !shop.path("jobs/tieout-out").exists());
}

#[test]
fn a_masked_field_is_only_ever_stars() {
    let job = |mask: &str| {
        let columns = format!("columns: {{ id: id, card: {{ from: pan{mask} }}, pay: {{ currency: EUR{mask} }} }}");
        format!(
            "sources:\n  a: {{ path: a.csv, {columns} }}\n  b: {{ path: b.csv, {columns} }}\n  copy: {{ query: SELECT * FROM a }}\n\
             checks:\n  c: {{ match: {{ left: a, right: b, key: id }} }}\n"
        )
    };
    let files = [("a.csv", "id,pan,pay\n1,zqx1,7373.10\n2,,zqx\n"), ("b.csv", "id,pan,pay\n1,zqx2,1\n2,,1\n")];
    let shop = shop_with(&job(""), &files);
    shop.tieout("run job.yaml", 1);
    shop.write("job.yaml", &format!("name: j\n{}", job(", mask: true")));
    assert_eq!(rows(&shop, "job.yaml", "SELECT * FROM a ORDER BY id"), json!([["1", "***", "***"], ["2", null, null]]));
    assert_eq!(rows(&shop, "job.yaml", "SELECT count(card) FROM a WHERE pay IS NOT NULL"), json!([[1]]));
    assert_eq!(rows(&shop, "job.yaml", "SELECT card_left FROM diffs ORDER BY id"), json!([["***"], [null]]));
    let shown = [
        "SELECT *, _problem FROM a",
        "SELECT *, _problem FROM copy",
        "SELECT * FROM diffs",
        "SELECT * FROM open_items",
    ];
    let refused = [
        "SELECT id FROM a WHERE card LIKE 'z%'",
        "SELECT upper(card) AS card FROM a",
        "SELECT card AS other FROM copy",
        "SELECT id FROM a ORDER BY pay",
        "SELECT sum(pay) FROM a",
        "SELECT CAST(card AS int) FROM a",
        "SELECT count(DISTINCT card) FROM a",
        "SELECT DISTINCT card FROM a",
        "SELECT a.id FROM a JOIN b USING (card)",
        "SELECT id FROM a WHERE EXISTS (SELECT 1 FROM b WHERE b.id = a.card)",
        "SELECT id FROM a WHERE id IN (SELECT card FROM b)",
        "SELECT id FROM diffs WHERE card_left < 'zr'",
        "SELECT max(pay_delta) FROM diffs",
    ];
    for (query, exit) in shown.map(|query| (query, 0)).into_iter().chain(refused.map(|query| (query, 2))) {
        let done = sql(&shop, "job.yaml", query, exit);
        let all = format!("{}{}", done.stdout, done.stderr);
        assert!(!all.contains("zqx") && !all.contains("7373.1") && !all.contains("7372.1"), "{all}");
        assert!(exit == 0 || all.contains("masked"), "{all}");
    }
}

#[test]
fn each_format_keeps_the_values() {
    let shop = one_source("columns: { id: id, n: { type: decimal } }", "id,n\n=1+1,-1.25\n\"a,\u{1b}b\",\n");
    let query = "SELECT id, n, [1, 2] AS \"@list\" FROM a ORDER BY id";
    let printed = |format: &str| sql(&shop, &format!("job.yaml --format {format}"), query, 0).stdout;
    assert_eq!(printed("csv"), "\u{feff}id,n,'@list\n'=1+1,-1.25,\"[1,2]\"\n\"a,\u{1b}b\",,\"[1,2]\"\n");
    assert_eq!(rows(&shop, "job.yaml", query), json!([["=1+1", "-1.25", [1, 2]], ["a,\u{1b}b", null, [1, 2]]]));
    assert!(!printed("table").contains('\u{1b}'));
    assert_eq!(rows(&shop, "job.yaml", "SELECT id FROM a WHERE false"), json!([]));
    assert!(
        sql(&shop, "job.yaml --json", "SELECT * FROM a x JOIN a y ON x.id = y.id", 0)
            .stdout
            .contains(r#""y.n":"-1.25""#)
    );

    let file = File::create(shop.path("out.parquet")).unwrap();
    let query = "SELECT sum(n) AS total FROM a";
    assert!(shop.command("sql job.yaml --format parquet").arg(query).stdout(file).status().unwrap().success());
    let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(shop.path("out.parquet")).unwrap()).unwrap();
    let batches: Vec<_> = reader.build().unwrap().map(Result::unwrap).collect();
    assert!(pretty_format_batches(&batches).unwrap().to_string().contains("| -1.25 |"));
}

#[test]
fn a_long_result_is_whole_though_a_late_cell_has_more_places_and_its_reader_may_leave() {
    let text: String = (0..40_000).map(|row| format!("{row},1.5\n")).collect();
    let shop = one_source("columns: { id: id, n: { type: decimal } }", &format!("id,n\n{text}last,0.1234567891\n"));
    let done = sql(&shop, "job.yaml --format csv", "SELECT * FROM a", 0);
    assert_eq!((done.stdout.lines().count(), done.stdout.matches("last,0.1234567891\n").count()), (40_002, 1));
    assert!(sql(&shop, "job.yaml", "SELECT id FROM a", 0).stdout.ends_with("(40,001 rows)\n"));

    let mut command = shop.command("sql job.yaml");
    let mut child = command.arg("SELECT * FROM a").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn the_query_may_come_from_standard_input_and_without_one_the_tables_are_listed() {
    let shop = one_source("columns: { id: id, pay: { currency: EUR }, card: { mask: true } }", "id,pay,card\n1,2,3\n");
    shop.write("query.sql", "\u{feff}-- all of them\r\nSELECT count(*) AS n\r\nFROM a;\r\n");
    let output = shop.command("sql job.yaml --format csv").stdin(File::open(shop.path("query.sql")).unwrap()).output();
    assert_eq!(String::from_utf8(output.unwrap().stdout).unwrap(), "\u{feff}n\n1\n");

    let listed = shop.tieout("sql job.yaml --format csv", 0);
    for line in
        ["a,id,text", "a,pay,money", "a,card,masked", "lost,*,", "diffs,break_id,text", "history,breaks,integer"]
    {
        assert!(listed.says("lost.csv").stdout.lines().any(|own| own == line), "{line}\n{}", listed.stdout);
    }
}

#[test]
fn the_manual_shows_what_it_prints() {
    follow_page("docs/sql.md");
}

#[test]
#[ignore = "needs Python"]
fn random_queries_agree_with_duckdb() {
    let python = std::env::var("TIEOUT_TEST_PYTHON").expect("TIEOUT_TEST_PYTHON is not set: use .ci/run");
    let mut command = std::process::Command::new(python);
    command.args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sql_differential.py"), env!("CARGO_BIN_EXE_tieout")]);
    Done::of(command, 0);
}

#[test]
fn nullif_and_set_operations_distinguish_currencies() {
    let columns = "columns: { id: id, amount: { currency: { from: code } } }";
    let shop = one_source(columns, "id,amount,code\nA,10,EUR\nB,10,USD\nC,,EUR\nD,,USD\nE,0,EUR\n");
    let count = |query: &str| rows(&shop, "job.yaml", &format!("SELECT count(*) FROM ({query})"))[0][0].clone();
    let pair = "FROM a x, a y WHERE x.id = 'A' AND y.id IN ('A', 'B')";
    assert_eq!(count(&format!("SELECT 1 {pair} AND nullif(x.amount, y.amount) IS NOT NULL")), 1);
    assert_eq!(count("SELECT DISTINCT amount FROM a"), 4);
    assert_eq!(count("SELECT DISTINCT coalesce(amount, 0) FROM a"), 4);
    assert_eq!(count("SELECT amount FROM a EXCEPT ALL SELECT amount FROM a WHERE id IN ('A', 'D')"), 3);
}

/// Either expression took minutes to plan when each term retyped the terms before it.
#[test]
fn long_sums_and_conditions_are_planned() {
    let shop = one_source("columns: { id: id, amount: { currency: { from: code } } }", "id,amount,code\nc499,1,EUR\n");
    let sum = vec!["amount"; 200].join(" + ");
    let condition = (0..500).map(|index| format!("id = 'c{index}'")).collect::<Vec<_>>().join(" OR ");
    assert_eq!(rows(&shop, "job.yaml", &format!("SELECT {sum} AS total FROM a WHERE {condition}")), json!([["200"]]));
}
