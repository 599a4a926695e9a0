//! Completeness controls, through the binary.

use std::fs;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

const MONEY: &str = "path: in/, columns: { id: id, amount: { currency: EUR } }";
const MARCH: &str = "period: { every: month, timezone: Asia/Shanghai }\n";

/// A source that is matched with itself under another name, so that only a control can fail the run.
struct Case(TempDir);

impl Case {
    fn new(top: &str, source: &str, controls: &str) -> Self {
        let job = format!(
            "name: case\n{top}sources:\n  a: {{ {source}, controls: {{ {controls} }} }}\n  \
             b: {{ {source}, controls: {{ distinct_files: false }} }}\n\
             checks:\n  main: {{ match: {{ left: a, right: b, key: id, compare: [] }}, allow: {{ rate: 100% }} }}\n"
        );
        Self(TempDir::new().unwrap()).with("job.yaml", job)
    }

    fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    fn command(&self, arguments: &[&str]) -> Output {
        let has_period = fs::read_to_string(self.0.path().join("job.yaml")).unwrap().contains("period:");
        let mut command = Command::new(env!("CARGO_BIN_EXE_tieout"));
        command.current_dir(self.0.path()).args(arguments).arg("job.yaml");
        command.args(["--period", "2026-03"].into_iter().filter(|_| has_period)).output().unwrap()
    }

    /// Each failure as `control file:line stated/found`.
    #[track_caller]
    fn fails(self, expected: &[&str]) -> Self {
        let output = self.command(&["run", "--json"]);
        let summary: Value = serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
        let text = |value: &Value| value.as_str().unwrap_or_default().rsplit('/').next().unwrap().to_owned();
        let mut found = Vec::new();
        for control in summary["controls"].as_array().into_iter().flatten() {
            for failure in control["failures"].as_array().unwrap() {
                let [file, stated, sum] = ["file", "stated", "found"].map(|key| text(&failure[key]));
                let line = failure["line"].as_u64().map_or(String::new(), |line| format!(":{line}"));
                let what = if stated.is_empty() { text(&failure["reason"]) } else { format!("{stated}/{sum}") };
                found.push(format!("{} {file}{line} {what}", text(&control["control"])));
            }
        }
        assert_eq!(found.len(), expected.len(), "{found:#?}");
        assert!(found.iter().zip(expected).all(|(found, expected)| found.starts_with(expected)), "{found:#?}");
        assert_eq!(output.status.code(), Some((!expected.is_empty()).into()));
        self
    }

    #[track_caller]
    fn passes(self) -> Self {
        self.fails(&[])
    }
}

#[test]
fn a_two_line_trailer_counts_the_rows_that_where_excludes() {
    let source = format!("{MONEY}, stop_at: ^总交易单数, strip: '`', where: \"id <> 'fee'\"");
    let controls = "rows: { under: 总交易单数 }, totals: { amount: { under: 应结订单总金额 } }";
    let bill = |rows: &str| format!("id,amount\n`a,`10.50\n{rows}总交易单数,应结订单总金额\n`2.0,`10.00\n");
    Case::new("", &source, controls)
        .with("in/1.csv", bill("`fee,`-0.50\n"))
        .passes()
        .with("in/1.csv", bill(""))
        .fails(&["rows 1.csv:4 2/1", "totals.amount 1.csv:4 10.00 EUR/10.50 EUR"]);
}

#[test]
fn a_figure_that_is_missing_or_unreadable_fails() {
    Case::new("", MONEY, r"rows: { pattern: '共(.+)笔记录' }")
        .with("in/1.csv", "共1笔记录\nid,amount\na,1\n")
        .passes()
        .with("in/2.csv", "id,amount\nb,1\n")
        .with("in/3.csv", "共1.5笔记录\nid,amount\nc,1\n")
        .with("in/4.csv", "")
        .fails(&["rows 2.csv no line", "rows 3.csv:1 the stated `1.5` is not a whole", "rows 4.csv no line"]);
}

#[test]
fn the_terminal_shows_a_failed_control_first() {
    let case = Case::new("", MONEY, "rows: { beside: Rows }").with("in/1.csv", "Rows: 2\nid,amount\na,1\n");
    let text = String::from_utf8(case.command(&["run"]).stdout).unwrap();
    let parts = ["1 completeness control failed", "1.csv, line 1", "stated 2, found 1", "matched"];
    assert!(parts.map(|part| text.find(part).expect(&text)).is_sorted(), "{text}");
}

#[test]
fn a_control_has_a_where_of_its_own() {
    let file = "Payments: 1\nTotal: 5\nid,amount\na,5\nnote,n/a\n";
    let filtered = "where: \"id <> 'note'\"";
    let controls =
        format!("rows: {{ beside: Payments, {filtered} }}, totals: {{ amount: {{ beside: Total, {filtered} }} }}");
    Case::new("", MONEY, &controls).with("in/1.csv", file).passes();
    Case::new("", MONEY, "totals: { amount: { beside: Total } }")
        .with("in/1.csv", file)
        .fails(&["totals.amount 1.csv:5"]);
}

#[test]
fn totals_go_by_currency_and_by_the_conventions_of_the_column() {
    let source = "path: in/, stop_at: ^Total, columns: { id: id, amount: { currency: { from: code } } }";
    let file = |trailer: &str| format!("id;amount;code\na;999,50;EUR\nb;0,50;EUR\nc;7;USD\n{trailer}");
    Case::new("", source, "totals: { amount: { beside: Total } }")
        .with("in/1.csv", file("Total;1.000;EUR\nTotal;$7,00;\n"))
        .passes()
        .with("in/1.csv", file("Total;EUR;1.000\n"))
        .fails(&["totals.amount 1.csv no total is stated for the rows that add up to 7.00 USD"])
        .with("in/1.csv", file("Total;1.007\n"))
        .fails(&["totals.amount 1.csv:5 the stated `1.007` may be in any"]);
}

#[test]
fn a_figure_is_in_the_unit_of_its_column_unless_the_job_says() {
    let source = "path: in/, header: 3, columns: { id: id, amount: { currency: EUR, unit: minor } }";
    Case::new("", source, "totals: { amount: [{ beside: Cents }, { beside: Euros, unit: 1 }] }")
        .with("in/1.csv", "Cents,150\nEuros,1.50\nid,amount\na,150\n")
        .passes();
}

#[test]
fn a_workbook_states_figures_as_numbers_or_as_text() {
    let mut book = rust_xlsxwriter::Workbook::new();
    let sheet = book.add_worksheet();
    sheet.write_row(0, 0, ["Total", "1,234.50"]).unwrap().write_row(1, 0, ["id", "amount"]).unwrap();
    sheet.write(2, 0, "a").unwrap().write(2, 1, 1234.5).unwrap().write(3, 0, "Rows").unwrap().write(3, 1, 2).unwrap();
    let controls = "rows: { beside: Rows }, totals: { amount: { beside: Total } }";
    Case::new("", &format!("{MONEY}, header: 2, stop_at: ^Rows"), controls)
        .with("in/1.xlsx", book.save_to_buffer().unwrap())
        .fails(&["rows 1.xlsx:4 2/1"]);
}

#[test]
fn a_side_file_speaks_of_all_files() {
    Case::new("", MONEY, r#"rows: { file: count.json, pattern: '"rows": (\d+)' }"#)
        .with("in/1.csv", "id,amount\na,1\n")
        .fails(&["rows count.json the side file does not exist"])
        .with("count.json", "{\n\"rows\": 2 }")
        .fails(&["rows count.json:2 2/1"])
        .with("in/2.csv", "id,amount\nb,1\n")
        .passes();
}

#[test]
fn a_manifests_row_counts_need_no_key() {
    let manifest = |rows| format!(r#"{{"entries": [{{"url": "1.csv", "meta": {{"record_count": {rows}}}}}]}}"#);
    Case::new("", "path: in/manifest, manifest: true", "")
        .with("in/1.csv", "id\na\nb\n")
        .with("in/manifest", manifest(2))
        .passes()
        .with("in/manifest", manifest(3))
        .fails(&["manifest 1.csv 3/2"; 2]);
}

#[test]
fn statements_add_up_and_follow_on() {
    let controls = "balance: { movement: amount, opening: { beside: Opening }, closing: { beside: Closing } }";
    let statement = |opening, moved, closing| format!("Opening:,{opening}\nid,amount\na,{moved}\nClosing,{closing}\n");
    Case::new("", &format!("{MONEY}, header: 2, stop_at: ^Closing"), controls)
        .with("in/9.csv", statement(100, -30, 70))
        .with("in/10.csv", statement(70, 5, 75))
        .passes()
        .with("in/12.csv", statement(80, 1, 82))
        .fails(&["balance 12.csv:4 82.00 EUR/81.00 EUR", "balance 12.csv:1 80.00 EUR/75.00 EUR"]);
}

#[test]
fn a_statement_without_rows_must_follow_on_and_rounding_has_no_say() {
    let source = "path: in/, columns: { id: id, amount: { currency: { from: code }, round: 0 } }";
    Case::new("", source, "balance: { movement: amount, opening: { beside: From }, closing: { beside: To } }")
        .with("in/1.csv", "From: 1\nTo: 1.25\nid,amount,code\na,0.25,EUR\n")
        .with("in/2.csv", "From: 7\nTo: 7\nid,amount,code\n")
        .fails(&["balance 2.csv:1 7.00 EUR/1.25 EUR"]);
}

#[test]
fn balances_may_be_rows_of_the_table() {
    let controls = "balance: { movement: amount, opening: { row: id = 'open' }, closing: { row: id = 'close' } }";
    Case::new("", &format!("{MONEY}, where: id = 'a'"), controls)
        .with("in/1.csv", "id,amount\nopen,10\na,5\nfee,-1\nclose,14\n")
        .passes()
        .with("in/1.csv", "id,amount\nopen,10\na,5\nclose,14\n")
        .fails(&["balance 1.csv:4 14.00 EUR/15.00 EUR"])
        .with("in/1.csv", "id,amount\nopen,10\na,5\n")
        .fails(&["balance 1.csv no row with"]);
}

#[test]
fn a_running_balance_holds_in_either_order() {
    let file = |rows: &str| format!("id,amount,left\n{}\n", rows.replace(' ', "\n"));
    Case::new("", "path: in/", "balance: { movement: amount, running: left, per: id }")
        .with("in/1.csv", file("a,5,105 b,1,1 a,2, a,-3,104"))
        .with("in/2.csv", file("a,-5,104 a,5,109"))
        .with("in/3.csv", file("a,1,107 a,2,106 b,1,2"))
        .passes()
        .with("in/4.csv", file("a,1,108 a,2,110 a,3,120 a,4,124"))
        .with("in/5.csv", file("b,1,9"))
        .fails(&["balance 4.csv:4 120/113", "balance 5.csv:2 8/2"]);
}

#[test]
fn a_long_statement_is_joined_from_its_batches_and_survives_a_late_decimal() {
    let rows = |lost| (1..=200_000).filter(move |row| *row != lost).map(|row| format!("{row},2,{}\n", 2 * row));
    let file = |lost| format!("id,amount,left\n{}0,0.5,400000.5\n", rows(lost).collect::<String>());
    Case::new("", "path: in/", "balance: { movement: amount, running: left }")
        .with("in/1.csv", file(150_000))
        .fails(&["balance 1.csv:150001 300002.0/300000.0"]);
}

#[test]
fn a_file_delivered_twice_fails_unless_that_is_on_purpose() {
    let twice = |case: Case| case.with("in/1.csv", "id\na\n").with("in/2.csv", "id\na\n");
    twice(Case::new("", "path: in/", "")).fails(&["distinct_files 2.csv"]);
    twice(Case::new("", "path: in/", "distinct_files: false")).passes();
    twice(Case::new("", "path: in/, columns: { id: { type: text } }, latest: { per: id, by: id }", "")).passes();

    let same_ending = |first: char| format!("id\n{first}\n{}", "x\n".repeat(20_000));
    Case::new("", "path: in/", "")
        .with("in/shop=1/empty.csv", "id\n")
        .with("in/shop=1/empty-too.csv", "id\n")
        .with("in/shop=1/a.csv", same_ending('a'))
        .with("in/shop=1/b.csv", same_ending('b'))
        .with("in/shop=2/a.csv", same_ending('a'))
        .passes();
}

#[test]
fn a_day_may_lack_its_file() {
    let month = |controls| {
        let days = (1..=31).filter(|day| ![1, 9].contains(day));
        let case = Case::new(MARCH, "path: 'in/{date}.csv'", controls).with("holidays.csv", "date\n2026-03-09\n");
        days.fold(case, |case, day| case.with(&format!("in/2026-03-{day:02}.csv"), format!("id\n{day}\n")))
    };
    month("no_gaps: day").fails(&["no_gaps 2026-03-01.csv", "no_gaps 2026-03-09.csv"]);
    month("no_gaps: business day").fails(&["no_gaps 2026-03-09.csv"]);
    month("no_gaps: { every: business day, holidays: holidays.csv }").passes();
}

#[test]
fn a_day_or_an_hour_may_lack_rows_in_the_jobs_zone() {
    let start: jiff::Timestamp = "2026-02-28T16:30Z".parse().unwrap();
    let hours = (0..31 * 24).filter(|hour| !(24..48).contains(hour));
    let rows = hours.map(|hour| format!("{hour},{}\n", start + jiff::SignedDuration::from_hours(hour)));
    let file = format!("id,at\n{}", rows.collect::<String>());
    let month = |controls| Case::new(MARCH, "path: in/", controls).with("in/1.csv", &file);
    month("no_gaps: { every: day, by: at }").fails(&["no_gaps  there is no row for 2026-03-02"]);
    month("no_gaps: { every: hour, by: at }").fails(&["no_gaps  there is no row for 2026-03-02T"; 24]);
}

#[test]
fn validate_refuses_a_control_that_cannot_work() {
    for (top, controls, says) in [
        ("", "totals: { amuont: { beside: Total } }", "did you mean `amount`"),
        ("", "rows: { pattern: 'Total' }", "exactly one group"),
        ("", "rows: { beside: a, under: b }", "exactly one of"),
        ("", "rows: { beside: a, where: kind = 1 }", "no column `kind`"),
        ("", "balance: { movement: amount }", "has no balances"),
        ("", "no_gaps: day", "needs `period`"),
        (MARCH, "no_gaps: day", "does not have a path for each day"),
        (MARCH, "no_gaps: { every: day, by: amount }", "needs a date"),
    ] {
        let output = Case::new(top, MONEY, controls).with("in/1.csv", "id,amount\na,1\n").command(&["validate"]);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && message.contains(says), "{controls}: {message}");
    }
}
