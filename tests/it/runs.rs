//! A run is whole or absent, reads no more than it needs, and records what it read.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use tieout::error::Fault;
use tieout::model::{Outcome, Summary};
use tieout::run::Watch;

use crate::cases::files::below;
use crate::cases::stage::{Stage, sha256, spelled, whole_run};
use crate::store_faults::Faults;

pub const DAYS: [&str; 2] = ["2026-05-01", "2026-05-02"];

/// The main job over two days, with its inputs below `top`. Order 2 is paid a day late.
pub fn orders_and_payments(top: &str) -> Stage {
    let stage = Stage::new();
    let job = format!(
        "name: paid
period: {{ every: day, timezone: UTC }}
mappings: {{ states: tables/states.csv }}
sources:
  orders:
    path: '{top}orders/dt={{date}}/'
    columns: {{ id: id, amount: {{ from: total, currency: USD }}, state: {{ from: state, map: states }} }}
  payments:
    path: '{top}payments/dt={{date}}/'
    columns:
      id: {{ from: id, type: integer }}
      amount: {{ from: cents, unit: minor, currency: USD }}
      state: state
checks:
  main:
    match: {{ left: orders, right: payments, key: [id], carry_forward: 30 days }}
"
    );
    stage.write("job.yaml", &job.into());
    stage.write("tables/states.csv", &"from,to\n1,paid\n".into());
    let (orders, payments) = ("id:int total:dec state:int", "id:int cents:int state");
    stage.write("orders/dt=2026-05-01/0.parquet", &json!([orders, "1 10 1", "2 20 1", "3 30 1"]));
    stage.write("payments/dt=2026-05-01/0.parquet", &json!([payments, "1 1000 paid"]));
    stage.write("orders/dt=2026-05-02/0.parquet", &json!([orders, "4 40 1", "5 50 1"]));
    stage.write("payments/dt=2026-05-02/0.parquet", &json!([payments, "2 2000 paid"]));
    stage.write("payments/dt=2026-05-02/1.csv.gz", &"id,cents,state\n4,4000,paid\n5,5001,paid\n".into());
    stage
}

/// Fails unless `run` is whole, and is the right result of the second day.
pub fn assert_second_day(run: &Path) {
    let (summary, _) = whole_run(run);
    let main = &summary.checks["main"];
    assert_eq!(main.outcomes, [(Outcome::Matched, 1), (Outcome::Timing, 1), (Outcome::Mismatch, 1)].into());
    assert_eq!([main.bridge[0].left.to_string(), main.bridge[0].right.to_string()], ["90.00", "110.01"]);
    assert_eq!(spelled(&run.join("open"), &["id", "first_seen"]), [["3", DAYS[0]], ["5", DAYS[1]]]);
    assert!(summary.notes.is_empty(), "{:?}", summary.notes);
}

fn run(stage: &Stage, period: Option<&str>) -> Summary {
    stage.run(period, |_| ()).unwrap()
}

/// A job without periods that matches `a/` against `b/`.
fn plain_job(read: &str) -> Stage {
    let stage = Stage::new();
    let sources = format!("sources: {{ a: {{ path: a/, {read} }}, b: {{ path: b/, {read} }} }}");
    let checks = "checks: { main: { match: { left: a, right: b, key: [id] } } }";
    stage.write("job.yaml", &format!("name: plain\n{sources}\n{checks}").into());
    stage
}

const DIFFERING_ROWS: u64 = 30_000;

/// Every row differs, and there are enough to spill.
pub fn large_job() -> Stage {
    let stage = plain_job("");
    for side in ["a", "b"] {
        let rows = format!("1..{DIFFERING_ROWS}: $n {}$n", side.repeat(200));
        stage.write(&format!("{side}/0.parquet"), &json!(["row groups of 5000", "id:int note", rows]));
    }
    std::fs::create_dir(stage.path().join("tmp")).unwrap();
    stage
}

/// The binary on a [`large_job`], started by a shell that first runs `setup`.
fn binary(stage: &Stage, setup: &str, memory: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{setup} exec \"$@\""), "sh", env!("CARGO_BIN_EXE_tieout")]);
    command.args(["run", "job.yaml", "--out", "out", "--threads", "2", "--memory", memory]);
    command.current_dir(stage.path()).env("TMPDIR", stage.path().join("tmp")).stdout(Stdio::null());
    command
}

const LITTLE_MEMORY: &str = "4MiB";

#[test]
fn whichever_store_call_fails_the_run_is_whole_or_absent() {
    let fail_each = |length: usize, lose_reply: bool| {
        let stage = orders_and_payments("");
        run(&stage, Some(DAYS[0]));
        let (second, mut refused) = (stage.path().join("out/paid/period=2026-05-02"), 0);
        for first in 0.. {
            let faults = Faults::new(first..first + length, lose_reply);
            let result = stage.run(Some(DAYS[1]), |options| options.stores = faults.stores());
            let committed = &stage.committed()[1..];
            committed.iter().for_each(|run| assert_second_day(run));
            match result {
                Ok(_) => assert_eq!(committed.len(), 1, "call {first}"),
                Err(error) => {
                    refused += 1;
                    assert_eq!(error.fault(), Fault::Input, "call {first}: {error}");
                    // If the store falls silent after taking the summary, nothing can tell whether it did.
                    let is_unknown = lose_reply && length > 1 && error.to_string().contains("could not find out");
                    assert!(committed.is_empty() || is_unknown, "call {first}: {error}");
                }
            }
            if !faults.struck() {
                return assert!(refused > 10 && committed.len() == 1, "{refused} of {first} calls stopped the run");
            }
            _ = std::fs::remove_dir_all(&second);
        }
    };
    std::thread::scope(|scope| {
        for (length, lose_reply) in itertools::iproduct!([1, usize::MAX / 2], [false, true]) {
            scope.spawn(move || fail_each(length, lose_reply));
        }
    });
}

#[test]
fn an_input_that_is_replaced_during_the_run_fails_it() {
    struct Replace(Arc<Stage>);
    impl Watch for Replace {
        fn start(&self, _: &str, _: u64) {
            self.0.write("new.parquet", &json!(["id:int", "2"]));
            std::fs::rename(self.0.path().join("new.parquet"), self.0.path().join("a/0.parquet")).unwrap();
        }

        fn advance(&self, _: u64) {}
    }
    let stage = Arc::new(plain_job(""));
    stage.write("a/0.parquet", &json!(["id:int", "1"]));
    stage.write("b/0.parquet", &json!(["id:int", "2"]));
    let error = stage.run(None, |options| options.watch = Some(Arc::new(Replace(stage.clone())))).unwrap_err();
    assert_eq!(error.fault(), Fault::Input);
    assert!(error.to_string().contains("a/0.parquet"), "{error}");
    assert_eq!(below(&stage.path().join("out")), [] as [&Path; 0]);
}

#[test]
fn a_kill_leaves_a_whole_run_or_none_and_no_spill_file() {
    let (stage, started) = (large_job(), Instant::now());
    assert_eq!(binary(&stage, "", LITTLE_MEMORY).status().unwrap().code(), Some(1));
    let (mut whole, mut random, mut killed) = (started.elapsed(), fastrand::Rng::with_seed(2), 0);
    while killed < 5 {
        let mut child = binary(&stage, "", LITTLE_MEMORY).spawn().unwrap();
        std::thread::sleep(whole.mul_f64((f64::from(killed) + random.f64()) / 5.0));
        child.kill().unwrap();
        match child.wait().unwrap().code() {
            None => killed += 1,
            // The machine is less busy than it was.
            Some(1) => whole /= 2,
            Some(code) => panic!("exit {code}"),
        }
    }
    assert_eq!(below(&stage.path().join("tmp")), [] as [&Path; 0]);
    for run in stage.committed() {
        assert_eq!(whole_run(&run).0.checks["main"].outcomes, [(Outcome::Mismatch, DIFFERING_ROWS)].into());
    }
}

#[test]
fn a_full_disk_commits_nothing() {
    let stage = large_job();
    for (memory, words) in [("2GiB", "/out/plain/"), (LITTLE_MEMORY, "cannot spill")] {
        let output = binary(&stage, "ulimit -f 64;", memory).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(3) && message.contains(words), "{}: {message}", output.status);
        assert_eq!([below(&stage.path().join("out")), below(&stage.path().join("tmp"))].concat(), [] as [&Path; 0]);
    }
}

#[test]
fn runs_at_the_same_moment_all_commit() {
    let (stage, now) = (orders_and_payments(""), jiff::Timestamp::now());
    run(&stage, Some(DAYS[0]));
    std::thread::scope(|scope| {
        (0..4).for_each(|_| _ = scope.spawn(|| stage.run(Some(DAYS[1]), |options| options.now = now).unwrap()));
    });
    assert_eq!(stage.committed()[1..].iter().inspect(|run| assert_second_day(run)).count(), 4);
}

#[test]
fn only_the_needed_columns_and_row_groups_are_fetched() {
    let bytes_read = |read: &str, matched: u64| {
        let stage = plain_job(read);
        let table = json!(["row groups of 10000", "id:int note", format!("1..40000: $n {}$n", "x".repeat(100))]);
        stage.write("a/0.parquet", &table);
        stage.write("b/0.parquet", &table);
        // Linux adds what a process has read to its parent's count.
        let mut shell = Command::new("sh");
        shell.args(["-c", "\"$0\" run job.yaml --out out >/dev/null && cat /proc/$$/io", env!("CARGO_BIN_EXE_tieout")]);
        let counts = String::from_utf8(shell.current_dir(stage.path()).output().unwrap().stdout).unwrap();
        assert_eq!(whole_run(&stage.committed()[0]).0.checks["main"].outcomes, [(Outcome::Matched, matched)].into());
        counts.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap().parse::<u64>().unwrap()
    };
    let all = bytes_read("", 40_000);
    let (one_column, one_group) = (bytes_read("columns: { id: id }", 40_000), bytes_read("where: id > 39990", 10));
    assert!(one_column < all / 5 && one_group < all / 3, "{one_column} and {one_group} of {all} bytes");
}

#[test]
fn many_files_are_opened_at_once() {
    let (stage, faults) = (plain_job(""), Faults::slow(Duration::from_millis(200)));
    (1..=40).for_each(|id| stage.write(&format!("a/{id}.parquet"), &json!(["id:int", id])));
    stage.write("b/0.parquet", &json!(["id:int", "1..40: $n"]));
    let summary = stage.run(None, |options| options.stores = faults.stores()).unwrap();
    assert_eq!(summary.checks["main"].outcomes, [(Outcome::Matched, 40)].into());
    assert!(faults.most_in_flight() >= 16, "{faults:?}");
}

#[test]
fn a_run_records_its_job_inputs_and_predecessor() {
    let stage = orders_and_payments("");
    let [first, second] = DAYS.map(|day| run(&stage, Some(day)));
    let folder = stage.path().join(format!("out/paid/period={}/run={}", DAYS[1], second.run));
    let (_, manifest) = whole_run(&folder);
    assert_eq!(manifest.previous.unwrap().run, first.run);
    assert_eq!(manifest.job.len(), 2);
    for (copy, name) in manifest.job.iter().zip(["job.yaml", "tables/states.csv"]) {
        assert_eq!([sha256(&stage.path().join(name)), sha256(&folder.join("job").join(name))], [&*copy.sha256; 2]);
    }
    let payments = &manifest.inputs["payments"].files;
    assert_eq!(payments.iter().map(|file| file.rows).collect::<Vec<_>>(), [1, 2]);
    assert!(
        payments.iter().all(|file| file.etag.is_some() && std::fs::metadata(&file.path).unwrap().len() == file.size)
    );

    let columns = ["amount_right", "amount_raw_right", "state_left", "state_raw_left", "right_file", "right_row"];
    let mismatches = spelled(&folder.join("diffs/check=main/outcome=mismatch"), &columns);
    assert_eq!(mismatches, [["50.01", "5001", "paid", "1", &payments[1].path, "3"]]);
}

#[test]
fn a_break_keeps_its_id_across_runs_periods_and_column_types() {
    let stage = plain_job("");
    let job = std::fs::read_to_string(stage.path().join("job.yaml")).unwrap();
    stage.write("job.yaml", &format!("{job}\nperiod: {{ every: day, timezone: UTC }}").into());
    let ids = |day, key: &str, value| {
        stage.write("a/0.parquet", &json!([format!("id:{key} v:int"), "7 1", format!("7 {value}")]));
        stage.write("b/0.parquet", &json!([format!("id:{key} v:int"), "7 1"]));
        spelled(&Path::new(&run(&stage, Some(day)).path).join("diffs"), &["break_id"])
    };
    // Stored runs and events name their breaks by these ids, so this one must never change.
    let pinned = [["8ea83d675e15a979b4f6ccfaee9c5100"]];
    for (day, key, value) in [(DAYS[0], "int", 2), (DAYS[0], "Int8", 2), (DAYS[1], "dec38.9", 3), (DAYS[1], "text", 1)]
    {
        assert_eq!(ids(day, key, value), pinned, "{day} {key}");
    }
}

#[test]
fn a_verdict_on_keys_alone_says_so() {
    let stage = plain_job("");
    let job = std::fs::read_to_string(stage.path().join("job.yaml")).unwrap();
    stage.write("job.yaml", &job.replace("key: [id]", "key: [id], compare: []").into());
    stage.write("a/0.parquet", &json!(["id v", "k 1"]));
    stage.write("b/0.parquet", &json!(["id v", "k 2"]));
    let shown = tieout::report::terminal::render(&stage.run(None, |_| ()).unwrap());
    assert!(shown.contains("no breaks; only the keys are compared"), "{shown}");
}
