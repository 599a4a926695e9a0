//! Whole commands, through the binary.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub const JOB: &str = "\
name: shop
period: { every: day, timezone: UTC }
vars: { region: eu }
sources:
  orders:
    path: '{var.region}/orders-{date}.csv'
    columns: { id: id, amount: { from: amount, currency: EUR }, status: status }
  支付:
    path: '{var.region}/payments-{date}.csv'
    columns: { id: id, amount: { from: amount, currency: EUR }, status: status }
checks:
  paid:
    match: { left: orders, right: 支付, key: [id], carry_forward: 30 days }
";
pub const BACKFILL: &str = "backfill jobs/job.yaml --from 2026-03-01 --to 2026-03-03";
const ROW: &str = "A,10.00,paid\n";

/// A working directory, with a job and three days that match in `jobs/`.
pub struct Shop(TempDir);

pub struct Done {
    pub stdout: String,
    pub stderr: String,
}

impl Shop {
    pub fn new() -> Self {
        let shop = Self(TempDir::new().unwrap());
        shop.write("jobs/job.yaml", JOB);
        (1..=3).for_each(|day| shop.day(day, ROW, ROW));
        shop
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// Each day's files end in another number of empty lines, so that equal rows are not a redelivered file.
    pub fn day(&self, day: u32, orders: &str, payments: &str) {
        let padding = "\n".repeat(day as usize - 1);
        for (source, rows) in [("orders", orders), ("payments", payments)] {
            self.write(
                &format!("jobs/eu/{source}-2026-03-{day:02}.csv"),
                &format!("id,amount,status\n{rows}{padding}"),
            );
        }
    }

    pub fn remove_day(&self, day: u32) {
        for source in ["orders", "payments"] {
            fs::remove_file(self.path(&format!("jobs/eu/{source}-2026-03-{day:02}.csv"))).unwrap();
        }
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tieout"));
        command.args(line.split(' ')).current_dir(&self.0).env_remove("CLICOLOR_FORCE");
        command
    }

    #[track_caller]
    pub fn tieout(&self, line: &str, exit: i32) -> Done {
        Done::of(self.command(line), exit)
    }

    #[track_caller]
    pub fn run(&self, day: u32, flags: &str, exit: i32) -> Done {
        self.tieout(format!("run jobs/job.yaml --period 2026-03-{day:02} {flags}").trim_end(), exit)
    }
}

impl Done {
    #[track_caller]
    pub fn of(mut command: Command, exit: i32) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(exit), "{:?}\n{stdout}{stderr}", command.get_args());
        Done { stdout, stderr }
    }

    pub fn summaries(&self) -> Vec<Value> {
        serde_json::Deserializer::from_str(&self.stdout).into_iter().map(Result::unwrap).collect()
    }

    pub fn folder(&self) -> PathBuf {
        self.summaries()[0]["path"].as_str().unwrap().into()
    }

    /// What a backfill did about each period.
    pub fn actions(&self) -> Vec<&str> {
        self.stdout.lines().map(|line| line.split_whitespace().nth(1).unwrap()).collect()
    }

    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        assert!(self.stderr.contains(words), "{}", self.stderr);
        self
    }
}

#[test]
fn a_run_prints_its_summary_for_a_person() {
    let shop = Shop::new();
    shop.day(1, "A,1200.00,paid\nB,25.00,paid\nC,7.50,paid\n", "A,1200.00,paid\nB,20.00,\"退\u{1b}[2J\n款\"\n");
    let done = shop.run(1, "", 1);
    let (text, files) = done.stdout.split_once("  Files       ").unwrap();
    let expected = "\
FAIL  shop, 2026-03-01
      2 breaks, and none is allowed

paid: orders against 支付, by id

  Outcomes    matched          1
              mismatch         1
              only in orders   1

  Bridge                         amount EUR
              orders               1,232.50
              支付                 1,220.00
              difference              12.50
                mismatch               5.00
                only in orders         7.50

  Differs in  amount   1
              status   1

  Open items                    items   amount EUR
              opening               0
              + new                 2        12.50
              - cleared             0
              = closing             2        12.50
                  0 to 1 days       2        12.50

  Examples    id B — differs: amount, status
                amount: EUR 25.00 against EUR 20.00; status: paid against 退\\u{1b}[2J\\n款
              id C — no partner in 支付
                amount: EUR 7.50

This run

  Rows                 read   excluded   superseded     from
              orders      3          0            0   1 file
              支付        2          0            0   1 file

";
    assert_eq!(text, expected);
    assert!(PathBuf::from(files.lines().next().unwrap()).join("summary.json").is_file());
    assert_eq!(done.says("this run starts a history in").stderr.lines().count(), 1);
}

#[test]
fn a_pass_names_the_allowance_that_covered_its_breaks() {
    let shop = Shop::new();
    shop.write("jobs/job.yaml", &format!("{JOB}    allow: {{ breaks: 2 }}\n"));
    shop.day(1, ROW, "A,11.00,paid\n");
    let top = "PASS  shop, 2026-03-01\n      1 break, and the job allows at most 2 breaks\n";
    assert!(shop.run(1, "", 0).stdout.starts_with(top));
}

#[test]
fn many_currencies_and_long_values_fit_the_page() {
    let shop = Shop::new();
    shop.write("jobs/job.yaml", &JOB.replace("currency: EUR", "currency: { from: status }"));
    let codes = "AUD BRL CAD CHF CNY CZK DKK EUR GBP HKD INR MXN NOK NZD PLN SEK SGD USD ZAR";
    let rows = |amount: &str| -> String {
        codes.split(' ').map(|code| format!("{},{amount},{code}\n", code.repeat(40))).collect()
    };
    shop.day(1, &rows("123456789012.00"), &rows("1.00"));
    let done = shop.run(1, "", 1);
    let (text, _) = done.stdout.split_once("  Files").unwrap();
    assert!(text.lines().all(|line| line.chars().count() <= 100), "{text}");
    assert!(text.contains("Other differences: "), "{text}");
}

#[test]
fn json_is_the_committed_summary() {
    let shop = Shop::new();
    let run = shop.run(1, "--json --memory 64MiB --threads 1", 0);
    assert_eq!(run.stdout, fs::read_to_string(run.folder().join("summary.json")).unwrap());
}

#[test]
fn out_starts_at_the_working_directory_and_output_at_the_job() {
    let shop = Shop::new();
    shop.run(1, "", 0);
    shop.write("jobs/job.yaml", &format!("{JOB}output: kept\n"));
    shop.run(2, "", 0);
    shop.run(3, "--out mine", 0);
    for (day, out) in [(1, "jobs/tieout-out"), (2, "jobs/kept"), (3, "mine")] {
        assert!(shop.path(&format!("{out}/shop/period=2026-03-0{day}")).is_dir(), "{out}");
    }
}

#[test]
fn a_wrong_command_line_is_exit_2_with_a_cure() {
    let shop = Shop::new();
    shop.write(
        "once.yaml",
        "name: a\nsources: { a: { path: a }, b: { path: b } }\nchecks: { c: { match: { left: a, right: b, key: id } } }",
    );
    for (line, cure) in [
        ("run jobs/job.yaml --threads 0", "from 1 to"),
        ("run jobs/job.yaml --memory lots", "`2GiB`"),
        ("run jobs/job.yaml --memory 512", "with its unit"),
        ("run jobs/job.yaml --var region", "`--var region=eu`"),
        ("run jobs/job.yaml --var region=eu --var region=us", "keep one"),
        ("run jobs/job.yaml --var regoin=eu", "did you mean `region`?"),
        ("run jobs/job.yaml --period March", "write it as `2026-03-01`"),
        ("run once.yaml --period 2026-03-01", "every: day"),
        ("backfill once.yaml --from 2026-03-01 --to 2026-03-02", "every: day"),
        ("backfill jobs/job.yaml --from 2026-03-02 --to 2026-03-01", "`--from 2026-03-01 --to 2026-03-02`"),
    ] {
        assert_eq!(shop.tieout(line, 2).says(cure).stdout, "");
    }
    assert!(!shop.path("jobs/tieout-out").exists());
}

#[test]
fn a_missing_input_is_exit_3_and_commits_nothing() {
    let shop = Shop::new();
    let done = shop.run(4, "", 3);
    assert!(!done.says("orders-2026-03-04.csv").stderr.contains('\u{1b}'));
    assert!(done.stdout.is_empty() && !shop.path("jobs/tieout-out").exists());
}

#[test]
fn a_period_that_has_not_ended_is_said() {
    let shop = Shop::new();
    for source in ["orders", "payments"] {
        shop.write(&format!("jobs/eu/{source}-2999-01-01.csv"), &format!("id,amount,status\n{ROW}"));
    }
    shop.tieout("run jobs/job.yaml --period 2999-01-01", 0).says("note: 2999-01-01 has not ended yet");
}

#[test]
fn a_closed_pipe_leaves_the_exit_code_alone() {
    let shop = Shop::new();
    shop.day(2, ROW, "A,11.00,paid\n");
    shop.run(1, "", 0);
    for (day, exit) in [(2, 1), (3, 0)] {
        let (_, closed) = std::io::pipe().unwrap();
        let output = shop.command(&format!("run jobs/job.yaml --period 2026-03-0{day}")).stdout(closed).output();
        let output = output.unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(exit), Vec::new()));
    }
}

#[test]
fn validate_says_what_it_checked() {
    let shop = Shop::new();
    let sound = "ok  the job file jobs/job.yaml is sound: 2 sources, 1 check\n";
    let rest = "ok  `orders` has 1 file for 2026-03-01\nok  `支付` has 1 file for 2026-03-01\n\
        ok  the checks fit the sources' columns; no rows were compared\n";
    let validate = "validate jobs/job.yaml --period 2026-03-01";
    assert_eq!(shop.tieout(validate, 0).stdout, format!("{sound}{rest}"));
    assert_eq!(shop.tieout(&format!("{validate} --var region=us"), 3).says("us/orders-2026-03-01.csv").stdout, sound);

    shop.write("jobs/job.yaml", &JOB.replacen(", status: status", "", 1));
    assert_eq!(shop.tieout(validate, 2).says("`status` is a field of `支付` but not of `orders`").stdout, "");
    shop.write("jobs/job.yaml", &JOB.replace("from: amount", "from: amuont"));
    shop.tieout(validate, 2).says("jobs/job.yaml:7:").says("did you mean `amount`?");
    assert!(!shop.path("jobs/tieout-out").exists());
}

#[test]
fn schema_prints_the_published_schema() {
    assert_eq!(Shop::new().tieout("schema", 0).stdout, include_str!("../../docs/job.schema.json"));
}

#[test]
fn a_backfill_goes_in_order_and_skips_what_is_unchanged() {
    let shop = Shop::new();
    shop.day(2, ROW, "A,11.00,paid\n");
    let lines = "\
2026-03-01  ran        PASS  paid: no breaks
2026-03-02  ran        FAIL  paid: 1 break, and none is allowed
2026-03-03  ran        PASS  paid: no breaks in this period; 1 open item from earlier periods, net EUR -1.00
";
    assert_eq!(shop.tieout(BACKFILL, 1).stdout, lines);
    assert_eq!(shop.tieout(BACKFILL, 1).stdout, lines.replace("ran      ", "unchanged"));

    let done = shop.tieout(&format!("{BACKFILL} --json"), 1);
    let summaries = done.summaries();
    assert_eq!((done.stdout.lines().count(), summaries.len()), (3, 3));
    assert!(summaries.windows(2).all(|pair| pair[1]["previous"]["run"] == pair[0]["run"]));
}

#[test]
fn a_backfill_reruns_from_a_changed_input_on() {
    let shop = Shop::new();
    shop.tieout(BACKFILL, 0);
    shop.day(2, "B,5.00,paid\n", "B,5.00,paid\n");
    let done = shop.tieout(BACKFILL, 0);
    assert_eq!((done.actions(), &*done.stderr), (vec!["unchanged", "ran", "ran"], ""));
    assert!(shop.tieout(&format!("{BACKFILL} --json"), 0).summaries()[1..].iter().all(|run| run["notes"].is_null()));

    shop.day(1, "C,500.00,paid\n", "C,500.00,paid\n");
    let short = shop.tieout("backfill jobs/job.yaml --from 2026-03-01 --to 2026-03-02", 0);
    short.says("2026-03-01: this run starts a history");
    assert_eq!(short.says("2026-03-02: later periods have run already").stderr.lines().count(), 2);
}

#[test]
fn a_gap_is_said_and_then_repaired() {
    let shop = Shop::new();
    shop.day(2, &format!("{ROW}LATE,5.00,paid\n"), ROW);
    shop.day(3, ROW, &format!("{ROW}LATE,5.00,paid\n"));
    shop.run(1, "", 0);
    let gap = shop.run(3, "--json", 1);
    gap.says("1 earlier period from 2026-03-02 on never ran").says("--from 2026-03-02 --to 2026-03-03");
    assert_eq!(gap.summaries()[0]["checks"]["paid"]["outcomes"]["only_right"], 1);

    let repair = shop.tieout(&format!("{BACKFILL} --json"), 1);
    let last = &repair.summaries()[2]["checks"]["paid"];
    assert_eq!((&last["outcomes"]["timing"], &last["open_items"]["closing"]["count"]), (&1.into(), &0.into()));
    assert_eq!(repair.stderr, "");
}

#[test]
fn a_rerun_of_an_earlier_period_is_said_and_then_repaired() {
    let shop = Shop::new();
    shop.tieout(BACKFILL, 0);
    shop.day(1, "B,5.00,paid\n", "B,5.00,paid\n");
    shop.run(1, "", 0).says("later periods have run already").says("--from 2026-03-02 --to 2026-03-03");
    let stale = shop.run(3, "", 1).stdout;
    assert!(stale.contains("2026-03-01 was run after 2026-03-02"), "{stale}");
    assert_eq!(shop.tieout(BACKFILL, 0).actions(), ["unchanged", "ran", "ran"]);
    assert_eq!(shop.run(3, "", 0).stderr, "");
}

#[test]
fn a_backfill_stops_at_an_error_and_resumes() {
    let shop = Shop::new();
    fs::remove_file(shop.path("jobs/eu/orders-2026-03-02.csv")).unwrap();
    assert_eq!(shop.tieout(BACKFILL, 3).says("stopped at 2026-03-02; to resume").actions(), ["ran"]);
    shop.day(2, ROW, ROW);
    assert_eq!(shop.tieout(BACKFILL, 0).actions(), ["unchanged", "ran", "ran"]);
}

#[test]
fn a_backfill_resumes_after_a_kill() {
    let shop = Shop::new();
    (4..=9).for_each(|day| shop.day(day, ROW, ROW));
    let backfill = "backfill jobs/job.yaml --from 2026-03-01 --to 2026-03-09";
    let mut child = shop.command(backfill).stdout(Stdio::piped()).spawn().unwrap();
    std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();

    // Wherever the kill fell, the periods before it are whole, and the others run now.
    let resumed = shop.tieout(backfill, 0);
    let actions = resumed.actions();
    assert_eq!((actions[0], actions.len()), ("unchanged", 9));
    assert!(actions.is_sorted_by_key(|action| *action == "ran"), "{actions:?}");
}

#[test]
fn a_run_without_its_summary_does_not_count() {
    let shop = Shop::new();
    shop.run(1, "", 0);
    fs::remove_file(shop.run(2, "--json", 0).folder().join("summary.json")).unwrap();
    assert_eq!(shop.tieout(BACKFILL, 0).actions(), ["unchanged", "ran", "ran"]);
}

#[test]
fn another_out_or_other_vars_leave_the_scheduled_history_alone() {
    let shop = Shop::new();
    shop.write("jobs/us/orders-2026-03-02.csv", "id,amount,status\nX,1.00,paid\n");
    shop.write("jobs/us/payments-2026-03-02.csv", "id,amount,status\nY,2.00,paid\n");
    shop.tieout(BACKFILL, 0);
    for (flags, exit) in [("--json --out mine", 0), ("--json --var region=us", 1)] {
        let done = shop.run(2, flags, exit);
        assert_eq!(done.says("starts a history").summaries()[0]["previous"], Value::Null);
    }
    assert_eq!(shop.tieout(BACKFILL, 0).actions(), ["unchanged"; 3]);
}
