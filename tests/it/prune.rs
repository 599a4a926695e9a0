//! `tieout prune` removes only what nobody needs, and readers tell that from damage.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};
use tieout::run::Watch;
use tokio::runtime::Runtime;

use crate::cases::files::below;
use crate::cases::stage::Stage;
use crate::commands::{BACKFILL, Shop};
use crate::runs::{DAYS, orders_and_payments};
use crate::servers::{Environment, Server, isolate};
use crate::unattended::{long_job, started};

const PRUNE: &str = "prune jobs/job.yaml --older-than 0s";
const APPLY: &str = "prune jobs/job.yaml --older-than 0s --apply --by ops";

/// Three days and their runs. Order B of the first is paid only on the fourth.
fn three_days() -> (Shop, Vec<PathBuf>) {
    let shop = Shop::new();
    shop.day(1, "A,1.00,paid\nB,2.00,paid\n", "A,1.50,paid\n");
    shop.day(4, "A,1.00,paid\n", "A,1.00,paid\nB,2.00,paid\n");
    let summaries = shop.tieout(&format!("{BACKFILL} --json"), 1).summaries();
    (shop, summaries.iter().map(|summary| summary["path"].as_str().unwrap().into()).collect())
}

fn entries(folder: &Path) -> Vec<String> {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    itertools::sorted(names).collect()
}

fn on(shop: &Shop, command: &str, run: &Path, exit: i32) -> String {
    let done = shop.tieout(&command.replace("RUN", run.to_str().unwrap()), exit);
    done.stdout + &done.stderr
}

/// `tieout prune --json` on a stage's job.
fn prune(stage: &Stage, flags: &str, environment: Environment) -> Value {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tieout"));
    command.args(["prune", "job.yaml", "--json", "--apply", "--by", "ops"]).args(flags.split(' '));
    let output = isolate(command.current_dir(stage.path()), environment).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn kept(plan: &Value) -> Vec<&str> {
    plan["keep"].as_object().unwrap().values().map(|why| why.as_str().unwrap()).collect()
}

#[test]
fn nothing_is_removed_unless_asked_and_old_enough() {
    let (shop, _) = three_days();
    let before = below(&shop.path("jobs/tieout-out"));
    let shown = shop.tieout(PRUNE, 0).stdout;
    for words in
        ["its detail, but for its open items: 4 files", "it is the newest run of the last period", "`--apply` removes"]
    {
        assert!(shown.contains(words) && include_str!("../../docs/pruning.md").contains(words), "{words}: {shown}");
    }
    for flags in ["", " --older-than 1d"] {
        let done = shop.tieout(&format!("prune jobs/job.yaml --apply --by ops{flags}"), 0);
        assert!(done.stdout.starts_with("Nothing to remove."), "{}", done.stdout);
    }
    shop.tieout("prune jobs/job.yaml --older-than 90", 2).says("`90d`");
    shop.tieout("prune jobs/job.yaml --out elsewhere", 0).says("holds no run");
    assert_eq!(below(&shop.path("jobs/tieout-out")), before);
}

#[test]
fn summaries_and_open_items_outlive_the_detail() {
    let (shop, runs) = three_days();
    let newest = below(&runs[2]);
    shop.tieout(APPLY, 0);
    assert_eq!(entries(&runs[0]), ["history.json", "job", "manifest.json", "open", "pruned", "summary.json"]);
    assert_eq!(below(&runs[2]), newest);
    assert!(shop.tieout(APPLY, 0).stdout.ends_with("Nothing to remove.\n"));
    assert_eq!(shop.tieout(BACKFILL, 1).actions(), ["unchanged"; 3]);
    on(&shop, "verify RUN --replay", &runs[2], 0);
    assert_eq!(shop.run(4, "--json", 0).summaries()[0]["checks"]["paid"]["outcomes"]["timing"], 1);

    // Any period can still run again, and then its earlier run hands nothing on.
    assert_eq!(shop.run(2, "--json", 0).summaries()[0]["checks"]["paid"]["open_items"]["opening"]["count"], 2);
    shop.tieout(APPLY, 0);
    assert_eq!(entries(&runs[1]), ["history.json", "job", "manifest.json", "pruned", "summary.json"]);
    assert_eq!(entries(&runs[1].join("pruned")).len(), 2);
    on(&shop, "verify RUN", &runs[1], 0);
}

#[test]
fn a_cutoff_gives_the_same_after_its_predecessor_was_pruned() {
    let (shop, job) = (Shop::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/jobs/across-midnight.yaml"));
    let run = |day| {
        let output = shop.command("run --json --period").args([day, job]).output().unwrap();
        serde_json::from_slice::<Value>(&output.stdout).unwrap()
    };
    let before = ["2026-03-01", "2026-03-02", "2026-03-03"].map(run);
    assert!(shop.command("prune --older-than 0s --apply --by ops").arg(job).output().unwrap().status.success());
    assert!(Path::new(before[0]["path"].as_str().unwrap()).join("pruned").exists());
    assert_eq!(run("2026-03-02")["checks"], before[1]["checks"]);
}

#[test]
fn readers_tell_pruned_from_damaged() {
    let (shop, runs) = three_days();
    shop.tieout(APPLY, 0);
    assert!(on(&shop, "verify RUN", &runs[0], 0).contains("4 other files, pruned on 2"));
    for command in ["report RUN", "verify RUN --replay", "sign RUN --as preparer --by clerk"] {
        assert!(on(&shop, command, &runs[0], 2).contains("was pruned on 2"), "{command}");
    }
    assert!(shop.tieout("breaks list jobs/job.yaml --period 2026-03-01", 0).stdout.contains("2 breaks"));

    fs::remove_dir_all(runs[0].join("open")).unwrap();
    assert!(on(&shop, "verify RUN", &runs[0], 1).contains("removed  open/"));
    shop.tieout("breaks list jobs/job.yaml --period 2026-03-01", 3).says("has lost its file");
    fs::remove_dir_all(runs[1].join("pruned")).unwrap();
    assert!(on(&shop, "verify RUN", &runs[1], 1).contains("removed  report.html"));
}

#[test]
fn a_signed_run_stays_whole_and_can_be_replayed() {
    let (shop, runs) = three_days();
    on(&shop, "sign RUN --as preparer --by clerk", &runs[1], 0);
    (1..=3).for_each(|day| _ = shop.run(day, "", (day == 1).into()));
    let signed = below(&runs[1]);
    assert_eq!(kept(&shop.tieout(&format!("{APPLY} --json"), 0).summaries()[0]), ["signed", "newest"]);
    assert_eq!(below(&runs[1]), signed);
    on(&shop, "verify RUN --replay", &runs[1], 0);

    // Another run's record does not excuse a loss.
    fs::rename(runs[0].join("pruned"), runs[1].join("pruned")).unwrap();
    fs::remove_file(runs[1].join("report.html")).unwrap();
    assert!(on(&shop, "verify RUN", &runs[1], 1).contains("not as it was signed"));
    fs::remove_file(runs[1].join("summary.json")).unwrap();
    assert_eq!(kept(&shop.tieout(&format!("{APPLY} --idle 0s --json"), 0).summaries()[0]), ["damaged", "newest"]);
}

#[test]
fn each_history_keeps_its_newest_run_and_other_files_stay() {
    let (shop, runs) = three_days();
    let other = shop.run(1, "--var region=./eu --json", 1).folder();
    let others = [runs[0].join("notes.txt"), runs[0].with_file_name("run=mine").join("a.csv")];
    others.iter().for_each(|file| shop.write(file.to_str().unwrap(), "mine"));
    shop.tieout(&format!("{APPLY} --idle 0s"), 0);
    assert!(others.iter().all(|file| file.exists()) && other.join("diffs").exists() && !runs[0].join("diffs").exists());
}

#[test]
fn a_live_run_stays_and_a_killed_one_goes_on_record() {
    let stage = long_job();
    let (mut child, _log) = started(&stage, "run job.yaml", |line| line["check"] == "c1");
    let live = prune(&stage, "--out out --idle 0s", Vec::new());
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(kept(&live), ["live"]);
    assert_eq!(kept(&prune(&stage, "--out out", Vec::new())), ["may_be_live"]);

    let run = live["keep"].as_object().unwrap().keys().next().unwrap();
    stage.write(&format!("out/long/{run}/report.html#1"), &"half".into());
    fs::create_dir_all(stage.path().join(format!("out/long/{run}/pairs/check=c1"))).unwrap();
    assert_eq!(prune(&stage, "--out out --idle 0s", Vec::new())["remove"][0]["what"], "leftovers");
    assert_eq!(entries(&stage.path().join("out/long")), ["pruned"]);
    let record = fs::read(&below(&stage.path().join("out/long"))[0]).unwrap();
    let record: Value = serde_json::from_slice(&record).unwrap();
    assert_eq!([&record["by"], &record["run"]], ["ops", run]);
    assert!(record["files"].as_array().unwrap().contains(&json!("job/job.yaml")));
}

#[test]
fn a_run_that_was_taken_for_killed_does_not_commit() {
    /// A copy of the folder has no lock, like a run on another machine.
    struct PruneMeanwhile(Arc<Stage>);
    impl Watch for PruneMeanwhile {
        fn start(&self, _: &str, _: u64) {
            let (out, moved) = (self.0.path().join("out"), self.0.path().join("moved"));
            fs::rename(&out, &moved).unwrap();
            crate::cases::files::copy(&moved, &out);
            assert_eq!(prune(&self.0, "--out out --idle 0s", Vec::new())["remove"][0]["what"], "leftovers");
        }

        fn advance(&self, _: u64) {}
    }
    let stage = Arc::new(orders_and_payments(""));
    let error = stage.run(Some(DAYS[0]), |it| it.watch = Some(Arc::new(PruneMeanwhile(stage.clone())))).unwrap_err();
    assert!(error.to_string().contains("took this run for a killed one"), "{error}");
    assert_eq!(entries(&stage.path().join("out/paid")), ["pruned"]);
}

#[test]
#[ignore = "needs MinIO"]
fn a_bucket_is_pruned_alike() {
    let (stage, runtime) = (orders_and_payments(""), Runtime::new().unwrap());
    let bucket = runtime.block_on(Server::S3.bucket());
    let runs = [DAYS[0], DAYS[1], DAYS[1]].map(|day| stage.run(Some(day), |_| ()).unwrap().run);
    fs::remove_file(stage.committed()[2].join("summary.json")).unwrap();
    runtime.block_on(bucket.upload(&stage.path().join("out"), "out"));

    let flags = format!("--out {}/out --older-than 0s", bucket.url);
    assert_eq!(kept(&prune(&stage, &flags, Server::S3.environment())), ["newest", "may_be_live"]);
    prune(&stage, &format!("{flags} --idle 0s"), Server::S3.environment());
    let keys = runtime.block_on(bucket.keys("out"));
    let of = |run: &str, part: &str| keys.iter().filter(|key| key.contains(run) && key.contains(part)).count();
    assert_eq!([of(&runs[0], "/diffs/"), of(&runs[0], "/open/"), of(&runs[0], "/pruned/")], [0, 1, 1]);
    assert_eq!([of(&runs[2], ""), of(&runs[2], "paid/pruned/"), of(&runs[1], "report.html")], [1, 1, 1]);
}
