//! What a scheduler relies on: several jobs, signals, the log, and the example crontab.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Value, json};
use tieout::run::Watch;
use tieout::store::{Brake, Stores};

use crate::cases::files::below;
use crate::cases::stage::Stage;
use crate::commands::{JOB, Shop};
use crate::runs::{DAYS, assert_second_day, large_job, orders_and_payments};

const SEVERAL: &str = "run jobs/late.yaml jobs/wrong.yaml jobs/job.yaml --period 2026-03-01";

fn with_jobs_that_cannot_run() -> Shop {
    let shop = Shop::new();
    shop.write("jobs/late.yaml", &JOB.replace("name: shop", "name: late").replace("orders-", "gone-"));
    shop.write("jobs/wrong.yaml", &JOB.replace("checks", "cheks"));
    shop
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

fn column(lines: &[Value], name: &str) -> Value {
    lines.iter().map(|line| line[name].clone()).collect()
}

#[test]
fn jobs_that_cannot_run_do_not_stop_the_rest() {
    let shop = with_jobs_that_cannot_run();
    let done = shop.tieout(SEVERAL, 3);
    done.says("error: jobs/late.yaml: ").says("did you mean `checks`");
    let ending = "ERROR  exit 3  jobs/late.yaml\nERROR  exit 2  jobs/wrong.yaml\nPASS   exit 0  jobs/job.yaml\n";
    assert!(done.stdout.starts_with("PASS  shop") && done.stdout.ends_with(ending), "{}", done.stdout);
    assert!(include_str!("../../docs/scheduling.md").contains(ending));

    let results = lines(&shop.tieout(&format!("{SEVERAL} --json"), 3).stdout);
    assert_eq!(column(&results, "status"), json!(["error", "error", "pass"]));
    assert_eq!(column(&results[..2], "exit"), json!([3, 2]));
    assert_eq!(results[1]["file"], "jobs/wrong.yaml");
}

#[test]
fn a_failed_job_is_not_hidden_by_a_later_pass_or_a_namesake() {
    let shop = Shop::new();
    shop.day(1, "A,1.00,paid\n", "A,2.00,paid\n");
    let lenient = JOB.replace("carry_forward", "tolerance: { amount: 5 }, carry_forward");
    shop.write("jobs/namesake.yaml", &lenient);
    shop.write("jobs/other.yaml", &lenient.replace("name: shop", "name: other"));
    shop.tieout("run jobs/job.yaml jobs/other.yaml --period 2026-03-01", 1);
    shop.tieout("run jobs/job.yaml jobs/namesake.yaml --period 2026-03-01", 2).says("is called `shop` too");
}

#[test]
fn as_of_picks_the_last_complete_period() {
    let shop = Shop::new();
    for (instant, period) in [("2026-03-02T00:00:00Z", "2026-03-01"), ("2026-03-04T07:59:59+08:00", "2026-03-02")] {
        let done = shop.tieout(&format!("run jobs/job.yaml --as-of {instant} --json"), 0);
        assert_eq!(done.summaries()[0]["period"], period);
    }
    shop.tieout("run jobs/job.yaml --as-of 2026-03-02", 2).says("with its offset");
}

#[test]
fn the_json_log_has_every_message_with_its_job() {
    let shop = with_jobs_that_cannot_run();
    shop.run(2, "", 0);
    let log = lines(&shop.tieout(&format!("{SEVERAL} --log-format json"), 3).stderr);
    assert_eq!(column(&log, "level"), json!(["info", "error", "error", "info", "info", "warning", "warning", "info"]));
    assert_eq!(column(&log, "job"), json!(["late", "late", null, "shop", "shop", "shop", "shop", "shop"]));
    assert_eq!((&log[1]["exit"], &log[2]["file"]), (&json!(3), &json!("jobs/wrong.yaml")));
    assert_eq!((&log[7]["message"], &log[7]["status"]), (&json!("run committed"), &json!("pass")));
    assert!(log.iter().all(|line| line["time"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok()));
}

/// A job with periods that runs for minutes once its first check has started.
pub fn long_job() -> Stage {
    let stage = large_job();
    let checks = (0..200).map(|n| format!("  c{n}: {{ match: {{ left: a, right: b, key: [id] }} }}\n")).join("");
    let sources = "sources: { a: { path: a/ }, b: { path: b/ } }";
    stage.write(
        "job.yaml",
        &format!("name: long\nperiod: {{ every: day, timezone: UTC }}\n{sources}\nchecks:\n{checks}").into(),
    );
    stage
}

/// Starts a command, and returns once `is_far_enough` holds for a line of its log. The rest of the log follows.
pub fn started(
    stage: &Stage,
    line: &str,
    is_far_enough: impl Fn(&Value) -> bool,
) -> (Child, impl Iterator<Item = Value>) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tieout"));
    command.args(line.split(' ')).args(["--out", "out", "--memory", "4MiB", "--log-format", "json"]);
    command.current_dir(stage.path()).env("TMPDIR", stage.path().join("tmp"));
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let log = BufReader::new(child.stderr.take().unwrap()).lines();
    let mut log = log.map(|line| serde_json::from_str(&line.unwrap()).unwrap());
    assert!(log.any(|line| is_far_enough(&line)));
    (child, log)
}

pub fn send(signal: &str, to: &Child) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{signal} {}", to.id())]).status().unwrap().success());
}

#[test]
fn a_signal_ends_a_command_with_exit_3_and_leaves_nothing() {
    let stage = long_job();
    for (line, signal, words) in [
        ("run job.yaml job.yaml", "TERM", "job.yaml: not started, because of SIGTERM"),
        ("run job.yaml", "INT", "stopped by Ctrl-C; the run was not committed"),
        ("backfill job.yaml --from 2026-03-01 --to 2026-03-02", "TERM", "the backfill stopped at 2026-03-01"),
    ] {
        let (mut child, log) = started(&stage, line, |line| line["check"] == "c1");
        assert!(below(&stage.path().join("out")).len() > 1);
        send(signal, &child);
        let log = Value::from_iter(log).to_string();
        assert!(child.wait().unwrap().code() == Some(3) && log.contains(words), "{line}: {log}");
        assert!(!stage.path().join("out").exists());
        assert_eq!(below(&stage.path().join("tmp")), [] as [&Path; 0]);
    }
}

#[test]
fn a_signal_does_not_wait_for_a_step_to_end() {
    let stage = Stage::new();
    let query = "SELECT a.id FROM t a, t b, t c WHERE a.id + b.id + c.id < 0";
    let checks = format!("checks: {{ main: {{ sql: {{ query: '{query}', key: [id] }} }} }}");
    stage.write("job.yaml", &format!("name: endless\nsources: {{ t: {{ path: t.parquet }} }}\n{checks}").into());
    stage.write("t.parquet", &json!(["id:int", "1..20000: $n"]));
    let (mut child, _log) = started(&stage, "run job.yaml", |line| line["message"] == "run started");
    send("TERM", &child);
    assert_eq!(child.wait().unwrap().code(), Some(3));
}

#[test]
fn a_run_is_either_stopped_or_committed() {
    struct Stop(Arc<Brake>);
    impl Watch for Stop {
        fn start(&self, _: &str, _: u64) {
            assert!(self.0.stop());
        }

        fn advance(&self, _: u64) {}
    }
    let stage = orders_and_payments("");
    let (stores, brake) = Stores::new().with_brake();
    let stopped = stage.run(Some(DAYS[0]), |options| {
        options.stores = stores;
        options.watch = Some(Arc::new(Stop(brake)));
    });
    assert!(stopped.unwrap_err().to_string().contains("stopped") && !stage.path().join("out").exists());

    for day in DAYS {
        let (stores, brake) = Stores::new().with_brake();
        stage.run(Some(day), |options| options.stores = stores).unwrap();
        assert!(!brake.stop());
    }
    assert_second_day(&stage.committed()[1]);
}

/// Runs each command of the example crontab as cron would, and gives what cron would mail.
fn cron(home: &Path) -> String {
    let lines = include_str!("../../integrations/cron/crontab").lines();
    let lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    let (settings, entries): (Vec<_>, Vec<_>) = lines.partition(|line| line.starts_with(char::is_alphabetic));
    let installed = Path::new(env!("CARGO_BIN_EXE_tieout")).parent().unwrap().to_str().unwrap();
    let settings = settings.iter().map(|line| line.replace("/usr/local/bin", installed)).collect_vec();
    let run = |entry: &&str| {
        let command = entry.splitn(6, ' ').last().unwrap();
        assert!(!command.replace("\\%", "").contains('%'), "cron cuts a command at a bare %");
        let mut bare = Command::new("env");
        bare.args(["-i", &format!("HOME={}", home.display())]).args(&settings).current_dir(home);
        let output = bare.args(["/bin/sh", "-c", &command.replace("\\%", "%")]).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    entries.iter().map(run).collect()
}

#[test]
fn the_example_crontab_works_in_a_bare_environment() {
    let home = Shop::new();
    home.write("tieout/env", "TIEOUT_MASK_KEY='a secret that only this test has'\n");
    for (folder, every, right) in [("hourly", "hour", "id,card\n1,4242\n"), ("daily", "day", "id,card\n2,4242\n")] {
        let columns = "columns: { id: id, card: { from: card, mask: true } }";
        let sources = format!("sources: {{ a: {{ path: a.csv, {columns} }}, b: {{ path: b.csv, {columns} }} }}");
        let checks = "checks: { main: { match: { left: a, right: b, key: [id] } } }";
        let job = format!("name: {folder}\nperiod: {{ every: {every}, timezone: Asia/Shanghai }}\n{sources}\n{checks}");
        home.write(&format!("tieout/{folder}/job.yaml"), &job);
        home.write(&format!("tieout/{folder}/a.csv"), "id,card\n1,4242\n");
        home.write(&format!("tieout/{folder}/b.csv"), right);
    }
    assert_eq!(cron(&home.path("")), "");
    let mut runs = lines(&fs::read_to_string(home.path("tieout/log.jsonl")).unwrap());
    runs.retain(|line| line["message"] == "run committed");
    assert_eq!(column(&runs, "status"), json!(["pass", "fail"]));
    let manifest = fs::read_to_string(Path::new(runs[0]["path"].as_str().unwrap()).join("manifest.json")).unwrap();
    assert!(manifest.contains("mask_key_id"), "the file `env` was not heeded");
    assert_eq!(fs::read_to_string(home.path("tieout/pruned.log")).unwrap(), "Nothing to remove.\n".repeat(2));

    fs::remove_file(home.path("tieout/daily/a.csv")).unwrap();
    assert_eq!(cron(&home.path("")), "a daily job could not run: see ~/tieout/log.jsonl\n");
}
