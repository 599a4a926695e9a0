use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use jiff::SignedDuration;
use jiff::civil::date;

use super::*;
use crate::error::{Fault, Result};
use crate::text::{DecimalMark, Header};

const FULL: &str = r#"name: 对账-1.0
description: Every paid order has one payment.
review_by: 2027-06-30
period: { every: day, timezone: America/New_York }
output: out/{var.region}
vars: { region: eu, snapshot: 7 }
currencies: { btc: 8 }
mappings:
  status: status.csv
  fx: { path: fx.csv, encoding: utf-8 }
sources:
  orders:
    path: ["{var.region}/dt={date}/", "old/{date:%Y%m%d}/{hour}/*.{csv,gz}"]
    where: channel IS DISTINCT FROM 'test'
    period_by: paid_at
    delimiter: tab
    header: 3
    decimal: ","
    latest: { per: id, by: [paid_at], deleted: "op = 'D'" }
    columns: &fields
      id: order_no
      amount: { from: paid, unit: minor, currency: { from: ccy }, convert: { to: BTC, rates: fx }, round: 2 }
      status: { map: Status }
      paid_at: { from: time, timezone: "+08:00", format: epoch_ms }
  payments:
    path: payments/
    format: delta
    version: "{var.snapshot}"
    period_by: paid_at
    columns:
      <<: *fields
      id: { sql: upper(reference) }
checks:
  paid:
    match:
      left: ORDERS
      right: payments
      key: id
      tolerance: { amount: 0.10, fee: 0.5%, tax: 1 minor, paid_at: 500ms, day: 2 days }
      group: left
      then: [{ name: by-amount, key: amount, within: { day: 3 business days } }]
      holidays: holidays.csv
      cutoff: 10m
      carry_forward: 30 days
    ageing: [7 days, 30]
    allow: { rate: 0.01%, breaks: 3 }
"#;

const TABLES: [(&str, &str); 3] = [
    ("status.csv", "from,to\nNO,norway\n010,\n"),
    (
        "fx.csv",
        "\u{feff}From;To;valid_from;valid_to\r\neur;1,08;;14.03.2026\r\nEUR;1,10;14.03.2026;31.12.9999\r\n;;;\r\n",
    ),
    ("holidays.csv", "date,name\n2026-12-25,Christmas\n2026-01-01,New Year\n"),
];

fn load_with(text: &str, files: &[(&str, &str)], vars: &[(&str, &str)]) -> Result<Job> {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files.iter().chain(&[("job.yaml", text)]) {
        fs::write(folder.path().join(name), content).unwrap();
    }
    let vars: BTreeMap<_, _> = vars.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    Job::load(&folder.path().join("job.yaml"), &vars)
}

fn load(text: &str) -> Result<Job> {
    load_with(text, &TABLES, &[])
}

/// A small job with more keys at the top, in the source `a`, and in the check's `match`.
fn small(top: &str, source: &str, matching: &str) -> String {
    format!(
        "name: j\n{top}\nsources:\n  a: {{ path: a.csv, {source} }}\n  b: {{ path: b.csv }}\n\
         checks:\n  main:\n    match: {{ left: a, right: b, key: [id], {matching} }}\n"
    )
}

/// Asserts that a job is refused for exactly one mistake, with a cure, and that the message says `words`.
#[track_caller]
fn assert_refused(result: Result<Job>, words: &str) {
    let error = result.err().unwrap_or_else(|| panic!("accepted, but should say: {words}"));
    let text = error.to_string();
    assert_eq!(error.fault(), Fault::Job, "{text}");
    assert!(text.contains(words) && text.contains("help: "), "should say: {words}\n{text}");
    assert_eq!(text.lines().filter(|line| line.starts_with("error: ")).count(), 1, "{text}");
}

#[test]
fn a_job_with_every_kind_of_key_loads() {
    let job = load(FULL).unwrap();
    assert_eq!((&*job.name, job.output.unwrap().as_str()), ("对账-1.0", "out/eu"));
    let files: Vec<_> = job.files.iter().map(|file| (&*file.path, file.mapping.as_deref())).collect();
    let tables = [("status.csv", Some("status")), ("fx.csv", Some("fx")), ("holidays.csv", None)];
    assert_eq!((files[0], &files[1..]), (("job.yaml", None), &tables[..]));

    let (orders, payments) = (&job.sources["orders"], &job.sources["payments"]);
    assert_eq!((orders.text.delimiter, orders.text.header), (Some(b'\t'), Header::Line(3)));
    assert_eq!((orders.decimal, orders.other_columns), (Some(DecimalMark::Comma), false));
    assert!(matches!(payments.table_version.as_deref(), Some(TableVersion::Version(7))));
    let id = payments.fields.iter().find(|field| *field.name == "id").unwrap();
    assert!(payments.fields.len() == 4 && matches!(&*id.input, Input::Sql(_)));
    assert!(matches!(&*orders.fields[2].input, Input::Column(column) if column == "status"));

    let convert = orders.fields[1].convert.as_ref().unwrap();
    assert_eq!(job.currencies.places(convert.to), Some(8));
    let covers = |row: &MappingRow, day| row.valid_from <= Some(day) && row.valid_to.is_none_or(|to| day < to);
    let rate = |day| convert.rates.rows.iter().find(|row| row.from == "EUR" && covers(row, day)).unwrap().to.as_deref();
    assert_eq!([rate(date(2026, 3, 13)), rate(date(2026, 3, 14))], [Some("1.08"), Some("1.1")]);

    let Check { assertion: Assertion::Match(matching), allow, ageing, .. } = &job.checks["paid"] else { panic!() };
    assert_eq!((matching.sources.left.as_str(), &ageing[..]), ("orders", &[7, 30][..]));
    assert_eq!(matching.carry_forward.as_deref(), Some(&SignedDuration::from_hours(720)));
    assert_eq!(allow.as_ref().unwrap().rate.unwrap().to_string(), "0.0001");
    let tolerances = matching.tolerance.iter().chain(&matching.then[0].within).map(|(_, it)| match &it.value {
        Tolerance::Amount(size) => format!("amount {size}"),
        Tolerance::Minor(size) => format!("minor {size}"),
        Tolerance::Share(size) => format!("share {size}"),
        other => format!("{other:?}"),
    });
    let business_days = "BusinessDays(3, [2026-01-01, 2026-12-25])";
    let wanted = ["amount 0.10", "share 0.005", "minor 1", "Time(500ms)", "Days(2)", business_days];
    assert_eq!(tolerances.collect::<Vec<_>>(), wanted);
}

#[test]
fn scalars_keep_their_spelling_however_the_file_was_saved() {
    let names = ["NO", "010", "0.10", "2024", "1e3", "0x1F", "1_000", "True", ".inf", "1e999", "+7", "y"];
    let columns: String = names.iter().map(|name| format!("      {name}: {name} # 金额\n")).collect();
    let text = small("", "", "").replace("{ path: a.csv,  }", &format!("\n    path: a.csv\n    columns:\n{columns}"));
    let aliased = text.replace(": 0.10", ": &n 0.10").replace("key: [id]", "key: *n");
    for text in [text.clone(), format!("\u{feff}{}", text.replace('\n', "\r\n")), aliased.clone()] {
        let job = load(&text).unwrap();
        assert_eq!(job.sources["a"].fields.len(), names.len());
        for (field, name) in job.sources["a"].fields.iter().zip(names) {
            assert!(*field.name == name && matches!(&*field.input, Input::Column(it) if it == name), "{field:?}");
        }
    }
    assert_eq!(**load(&aliased).unwrap().checks["main"].assertion.uses()[0].1[0], "0.10");
}

const MISTAKES: &str = "\
error: `../up` is not safe as the name of a folder
 --> job.yaml:1:7
  |
1 | name: ../up
  |       ^^^^^
  |
help: use letters, digits, `-`, `_` and `.`, with no `.` at either end, in at most 200 bytes

error: `{dat}` is not a placeholder
 --> job.yaml:4:11
  |
4 |     path: dt={dat}/
  |           ^^^^^^^^^
  |
help: did you mean `date`?

error: `unit` is `minor`, which needs `currency`
 --> job.yaml:6:29
  |
6 |       amount: { from: paid, unit: minor }
  |                             ^^^^
  |
help: add `currency`, or give a factor such as `0.01`

error: `pth` is not a key of a source
 --> job.yaml:7:15
  |
7 |   payments: { pth: payments/ }
  |               ^^^
  |
help: did you mean `path`?

error: `order` is not one of the job's sources
  --> job.yaml:10:20
   |
10 |     match: { left: order, right: payments, key: [] }
   |                    ^^^^^
   |
help: did you mean `orders`?

error: `key` is empty
  --> job.yaml:10:44
   |
10 |     match: { left: order, right: payments, key: [] }
   |                                            ^^^
   |
help: name at least one";

#[test]
fn all_mistakes_are_shown_at_once_in_the_order_of_the_file() {
    let text = "\
name: ../up
sources:
  orders:
    path: dt={dat}/
    columns:
      amount: { from: paid, unit: minor }
  payments: { pth: payments/ }
checks:
  main:
    match: { left: order, right: payments, key: [] }
";
    let shown = load(text).unwrap_err().to_string();
    // The folder differs from run to run.
    let shown = regex::Regex::new(r"--> .*job\.yaml").unwrap().replace_all(&shown, "--> job.yaml");
    assert_eq!(shown, MISTAKES);
}

#[test]
fn each_mistake_is_named_once() {
    let daily = "period: { every: day, timezone: UTC }";
    for (top, source, matching, says) in [
        ("name: again", "", "", "`name` is given twice"),
        ("vars:\n\tx: 1", "", "", "not tabs"),
        ("owner: 财务财务财务\noutput: @x", "", "", "job.yaml:3:9"),
        ("owner: [a, b]", "", "", "takes one value, not a list"),
        ("owner:", "", "", "`owner` has no value"),
        ("period: daily", "", "", "has the keys `every`, `timezone`"),
        ("period: { every: day }", "", "", "needs `timezone`"),
        ("period: { every: week, timezone: UTC }", "period_by: t", "", "`hour`, `day`, `month`"),
        ("period: { every: day, timezone: Europe/Berln }", "", "", "did you mean `Europe/Berlin`"),
        ("output: out/{date}", "", "", "cannot depend on the period"),
        ("output: out/{var.team}", "", "", "--var team=VALUE"),
        ("mappings: { m: nowhere.csv }", "columns: { s: { map: m } }", "", "nowhere.csv"),
        ("mappings: { fx: fx.csv }", "columns: { s: { map: fx } }", "", "has dated rows"),
        ("", "ready: '{date}/_SUCCESS'", "", "the job has no `period`"),
        (daily, "ready: '{date:%H%M}'", "", "finer than an hour"),
        (daily, "ready: '{date:YYYYMMDD}'", "", "not a strftime pattern"),
        ("", "period_by: t", "", "`period_by` needs `period`"),
        ("", "as_of: period_end", "", "needs `period`"),
        ("", "as_of: 2026-03-01", "", "not an instant"),
        ("", "version: 1, as_of: 2026-03-01T00:00Z", "", "cannot be used with `version`"),
        ("", "format: parquet, delimiter: ';'", "", "does not apply"),
        ("", "where: \"r = '{var.r}'\"", "", "not filled in within SQL"),
        ("", "stop_at: '('", "", "unclosed group"),
        ("", "other_columns: drop", "", "needs `columns`"),
        ("", "columns: {}", "", "`columns` is empty"),
        ("", "query: SELECT 1", "", "`query` cannot be used with `path`"),
        ("", "columns: { v: { from: v, sql: v } }", "", "`sql` cannot be used with `from`"),
        ("", "columns: { v: { unit: minor, curency: USD } }", "", "did you mean `currency`"),
        ("", "columns: { v: { unit: minor, currency: XAU } }", "", "no minor unit"),
        ("", "columns: { v: { currency: BTC } }", "", "currencies: { BTC: 2 }"),
        ("", "columns: { v: { type: text, currency: USD } }", "", "does not fit this field's `type`"),
        ("", "columns: { v: { timezone: CST } }", "", "not a time zone"),
        ("", "columns: { v: { map: codes } }", "", "declare it under `mappings`"),
        ("", "columns: { v: { as_of: day } }", "", "uses no table"),
        ("", "", "tolerence: { v: 1 }", "did you mean `tolerance`"),
        ("", "", "tolerance: { v: -1 }", "not a tolerance"),
        ("", "", "tolerance: { v: 100% }", "not a tolerance"),
        ("", "", "tolerance: { v: 1M }", "not a tolerance"),
        ("", "", "tolerance: { v: 0,01 }", "has no value"),
        ("", "", "compare: v, ignore: w", "cannot be used with `compare`"),
        ("", "", "sum: v", "`sum` needs `group`"),
        ("", "", "version: n", "`version` needs `cutoff`"),
        ("", "", "carry_forward: 3 days", "needs `period`"),
        (daily, "", "carry_forward: 0 days", "carries nothing"),
        (daily, "period_by: t", "cutoff: 10m", "needs `period_by` in `b`"),
        ("", "", "holidays: holidays.csv", "has no effect"),
        ("", "", "then: [{ name: p, key: v }, { name: P, key: w }]", "given twice"),
        ("", "", "then: { name: a/b, key: v }", "name of a folder"),
    ] {
        assert_refused(load(&small(top, source, matching)), says);
    }
    let job = small("", "", "");
    assert_refused(load(&format!("{job}    ageing: [30, 7]")), "ascending");
    assert_refused(load(&job.replace("match: { left: a,", "unique: { source: a,")), "`right` is not a key of `unique`");
    assert_refused(load(&job.replace("right: b", "right: a")), "the same source");
    assert_refused(load(&format!("{job}    allow: {{ rate: 0.5 }}")), "not a percentage");
    assert_refused(load(&format!("{job}---\n{job}")), "more than one job");
    assert_refused(load("name: j\nsources: { a: { path: a } }\nchecks:"), "`checks` is empty");
    assert_refused(load(""), "job.yaml` is empty");
}

#[test]
fn a_job_over_the_limits_is_refused() {
    assert_refused(load(&"#".repeat(crate::limits::JOB_BYTES + 1)), "larger than the limit");
    assert_refused(load(&format!("name: {}{}", "[".repeat(100), "]".repeat(100))), "nested more than");
    let levels = (1..12).map(|n| format!("k{n}: &k{n} [{}]\n", format!("*k{}, ", n - 1).repeat(9)));
    assert_refused(load(&format!("k0: &k0 x\n{}", levels.collect::<String>())), "aliases repeat too much");
}

#[test]
fn a_wrong_table_is_refused_with_its_file_and_lines() {
    let (codes, rates) = ("map: m", "currency: USD, convert: { to: EUR, rates: m }");
    for (field, table, says) in [
        (codes, "from,to\n1,x\n2,x\n1,y\n", "m.csv: lines 2 and 4 overlap"),
        (codes, "from,to,valid_from,valid_to\n1,x,2026-03-01,\n1,y,,2026-03-02\n", "lines 2 and 3 overlap"),
        (codes, "from,to,valid_from,valid_to\n1,x,2026-03-01,2026-03-01\n", "line 2: `valid_from` is not before"),
        (codes, "From,To,Valid From,Valid To\n1,x,2026-03-01,2026-03-01\n", "line 2: `valid_from` is not before"),
        (codes, "from,to\n1,\"x\n", "line 2: a quote is opened"),
        (codes, "from,to,valid_from\n1,x,soon\n", "`soon`, not a date"),
        (codes, "from,to,valid_from\n1,x,2026-03-01 12:00\n", "no time of day"),
        (codes, "from,to,valid_from\n1,x,03/04/2026\n", "format"),
        (codes, "from,to,valid until\n1,x,2026-03-01\n", "`valid until` would have no effect"),
        (codes, "from,to\n,x\n", "`from` is blank"),
        (rates, "from,to\nusd,1\nUSD,2\n", "lines 2 and 3 overlap"),
        (rates, "from,to\nUSD,0\n", "not a rate above zero"),
        ("unit: { from: u, map: m }", "from,to\ng,\n", "blank, not a factor"),
        ("timezone: { from: z, map: m }", "from,to\nx,PDT\n", "m.csv: line 2: `PDT` is not a time zone"),
        ("currency: { from: c, map: m }", "from,to\n156,RMB\n", "`RMB` is not a known currency"),
    ] {
        let job = small("mappings: { m: m.csv }", &format!("columns: {{ v: {{ {field}, as_of: day }} }}"), "");
        assert_refused(load_with(&job, &[("m.csv", table)], &[]), says);
    }
    for table in ["", "code,meaning\n1,x\n", "from,to\n1,\"x\n2,y,z\",\"\n"] {
        let error = load_with(&small("mappings: { m: m.csv }", "", ""), &[("m.csv", table)], &[]).unwrap_err();
        assert!(error.fault() == Fault::Job && error.to_string().contains("m.csv"), "{error}");
    }
}

#[test]
fn a_rate_that_could_be_thousands_needs_a_number_cell_or_a_declared_mark() {
    let folder = tempfile::tempdir().unwrap();
    let mut workbook = rust_xlsxwriter::Workbook::new();
    let sheet = workbook.add_worksheet();
    sheet.write_row(0, 0, ["from", "to"]).unwrap().write(1, 0, "EUR").unwrap().write(1, 1, 1.085).unwrap();
    workbook.save(folder.path().join("fx.xlsx")).unwrap();
    let load = |table: &str| {
        let field = "columns: { v: { currency: EUR, convert: { to: USD, rates: fx } } }";
        load_with(
            &small(&format!("mappings: {{ fx: {table} }}"), field, ""),
            &[("fx.csv", "from;to\nEUR;1,085\n")],
            &[],
        )
    };
    for table in [&format!("'{}'", folder.path().join("fx.xlsx").display()), "{ path: fx.csv, decimal: comma }"] {
        let job = load(table).unwrap();
        assert_eq!(job.sources["a"].fields[0].convert.as_ref().unwrap().rates.rows[0].to.as_deref(), Some("1.085"));
    }
    assert_refused(load("fx.csv"), "{ path: fx.csv, ... }");
}

#[test]
fn paths_stand_for_each_value_within_the_period() {
    let job = load_with(FULL, &TABLES, &[("region", "{us}"), ("snapshot", "7")]).unwrap();
    assert_eq!(job.vars, BTreeMap::from([("region".to_owned(), "{us}".to_owned())]));
    let expand = |index: usize, day| {
        job.sources["orders"].paths[index].expand(Some(&job.schedule.as_ref().unwrap().period(day).unwrap()))
    };
    assert_eq!(expand(0, "2026-03-08"), ["{us}/dt=2026-03-08/"]);
    assert_eq!(expand(1, "2026-03-08")[1..3], ["old/20260308/01/*.{csv,gz}", "old/20260308/03/*.{csv,gz}"]);
    assert_eq!([expand(1, "2026-03-08").len(), expand(1, "2026-11-01").len()], [23, 24]);
    assert_eq!(job.sources["payments"].paths[0].expand(None), ["payments/"]);
    assert_refused(load_with(FULL, &TABLES, &[("regoin", "us")]), "did you mean `region`");
}

#[test]
fn a_mutated_job_loads_or_is_a_job_error() {
    let pieces: Vec<&str> =
        "{|}|[|]|: |,|\n|\r|\t| |'|\"|#|*fields|&a |<<: |!x |- |? |%|~|é|\u{feff}|\0|-|9e99|99999999999"
            .split('|')
            .collect();
    let folder = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(2026);
    for round in 0..500 {
        let mut files = [("job.yaml", FULL), TABLES[0], TABLES[1], TABLES[2]].map(|(name, it)| (name, it.to_owned()));
        let text = &mut files[if round % 5 == 0 { random.usize(1..4) } else { 0 }].1;
        for _ in 0..random.usize(1..4) {
            let start = text.floor_char_boundary(random.usize(..=text.len()));
            let end = text.floor_char_boundary(start + random.usize(..8));
            text.replace_range(start..end, if random.bool() { pieces[random.usize(..pieces.len())] } else { "" });
        }
        for (name, text) in &files {
            fs::write(folder.path().join(name), text).unwrap();
        }
        if let Err(error) = Job::load(&folder.path().join("job.yaml"), &BTreeMap::new()) {
            let shown = error.to_string();
            assert!(error.fault() == Fault::Job && shown.starts_with("error: "), "{shown}\n{files:?}");
        }
    }
}

#[test]
fn the_schema_in_the_docs_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/job.schema.json");
    let current = format!("{:#}\n", json_schema());
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(&path, &current).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == current, "run `UPDATE_SCHEMA=1 cargo test schema` to renew it");
}
