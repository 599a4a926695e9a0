//! Verifying, replaying and signing a committed run.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::commands::{JOB, Shop};

const DIFF: &str = "diffs/check=paid/outcome=mismatch/part-0.parquet";

impl Shop {
    /// The folder of a new run, from the working directory.
    #[track_caller]
    fn committed(&self, day: u32, exit: i32) -> String {
        let summary = self.run(day, "--json", exit).summaries().remove(0);
        format!("jobs/tieout-out/shop/period=2026-03-{day:02}/run={}", summary["run"].as_str().unwrap())
    }

    #[track_caller]
    fn findings(&self, line: &str) -> Vec<String> {
        let stdout = self.tieout(line, 1).stdout;
        let lines = stdout.lines().skip_while(|line| !line.starts_with("FAIL")).skip(1);
        lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
    }

    #[track_caller]
    fn replay_names(&self, run: &str, change: &str, file: &str) {
        let findings = self.findings(&format!("verify {run} --replay"));
        assert!(findings.len() == 1 && findings[0].starts_with(change) && findings[0].ends_with(file), "{findings:?}");
    }

    fn edit(&self, file: &str, from: &str, to: &str) {
        let text = fs::read_to_string(self.path(file)).unwrap();
        assert!(text.contains(from), "{text}");
        self.write(file, &text.replacen(from, to, 1));
    }

    /// Gives an edited summary the hash that fits it.
    fn reseal(&self, run: &str) {
        let file = format!("{run}/summary.json");
        let text = fs::read_to_string(self.path(&file)).unwrap();
        let old = serde_json::from_str::<Value>(&text).unwrap()["content_sha256"].as_str().unwrap().to_owned();
        self.edit(&file, &old, &hex::encode(Sha256::digest(text.replace(&old, ""))));
    }
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy(&entry.path(), &to.join(entry.file_name())),
            false => fs::write(to.join(entry.file_name()), fs::read(entry.path()).unwrap()).unwrap(),
        }
    }
}

#[test]
fn every_changed_added_and_removed_file_is_named() {
    let shop = Shop::with_breaks();
    let run = shop.committed(1, 1);
    shop.tieout(&format!("verify {run}/"), 0);
    shop.edit(&format!("{run}/job/job.yaml"), "30 days", "31 days");
    shop.edit(&format!("{run}/summary.json"), "\"fail\"", "\"pass\"");
    fs::remove_file(shop.path(&format!("{run}/{DIFF}"))).unwrap();
    [".hidden", "diffs/_x/more#1"].iter().for_each(|file| shop.write(&format!("{run}/{file}"), ""));
    let removed = format!("removed {DIFF}");
    assert_eq!(
        shop.findings(&format!("verify {run}")),
        ["added .hidden", "added diffs/_x/more#1", &removed, "changed job/job.yaml", "changed summary.json"]
    );
    shop.tieout("verify jobs/tieout-out/shop", 2).says("not a run's folder");
}

#[test]
fn a_kill_just_after_the_commit_leaves_a_run_that_verifies() {
    let shop = Shop::new();
    let run = shop.committed(1, 0);
    let draft = format!("{run}/.summary.json.draft");
    fs::copy(shop.path(&format!("{run}/summary.json")), shop.path(&draft)).unwrap();
    shop.tieout(&format!("verify {run}"), 0);
    shop.edit(&draft, "\"pass\"", "\"fail\"");
    assert_eq!(shop.findings(&format!("verify {run}")), ["added .summary.json.draft"]);
}

#[test]
fn the_summary_and_the_manifest_are_covered_to_the_byte() {
    let shop = Shop::new();
    for file in ["summary.json", "manifest.json"] {
        let run = shop.committed(1, 0);
        shop.edit(&format!("{run}/{file}"), "\n", " \n");
        assert_eq!(shop.findings(&format!("verify {run}")), [format!("changed {file}")]);
        fs::remove_file(shop.path(&format!("{run}/{file}"))).unwrap();
        assert_eq!(shop.findings(&format!("verify {run}")), [format!("removed {file}")]);
    }
}

#[test]
fn a_replay_reads_only_what_was_recorded_and_leaves_the_history_alone() {
    let shop = Shop::with_breaks();
    let job = JOB.replace("-{date}.csv", "-{date}*.csv").replace("status: status", "status: { from: status, map: m }");
    shop.write("jobs/job.yaml", &format!("{job}mappings: {{ m: ../status.csv }}\n"));
    shop.write("status.csv", "from,to\npaid,done\n");
    let first = shop.committed(1, 1);
    shop.act("explain", "B");
    shop.day(2, "B,25.00,paid\nD,1.00,paid\nD,1.00,paid\n", "B,20.00,paid\nC,7.50,paid\n");
    let run = shop.committed(2, 1);

    shop.act("write-off --period 2026-03-02", "B");
    shop.committed(1, 1);
    shop.write("jobs/eu/orders-2026-03-02b.csv", "id,amount,status\nZ,1.00,paid\n");
    ["jobs/job.yaml", "status.csv"].iter().for_each(|file| fs::remove_file(shop.path(file)).unwrap());
    copy(&shop.path(&run), &shop.path("elsewhere"));
    for run in [&run, "elsewhere"] {
        assert!(shop.tieout(&format!("verify {run} --replay"), 0).stdout.contains("the same figures and rows"));
    }
    assert_eq!(fs::read_dir(shop.path("jobs/tieout-out/shop/period=2026-03-02")).unwrap().count(), 1);

    shop.edit(&format!("{first}/manifest.json"), "\n", " \n");
    shop.replay_names(&run, "changed", &format!("{first}/manifest.json"));
}

#[test]
fn a_replay_names_the_input_that_changed_or_is_gone() {
    let shop = Shop::with_breaks();
    shop.act("explain", "B");
    let run = shop.committed(1, 1);
    fs::rename(shop.path("jobs/tieout-out/shop/events"), shop.path("aside")).unwrap();
    shop.replay_names(&run, "removed", ".json");
    fs::rename(shop.path("aside"), shop.path("jobs/tieout-out/shop/events")).unwrap();
    shop.edit("jobs/eu/orders-2026-03-01.csv", "7.50", "7.505");
    shop.replay_names(&run, "changed", "orders-2026-03-01.csv");
    fs::remove_file(shop.path("jobs/eu/orders-2026-03-01.csv")).unwrap();
    shop.replay_names(&run, "removed", "orders-2026-03-01.csv");
    shop.tieout(&format!("verify {run}"), 0);
}

#[test]
fn a_replay_reads_a_delta_table_at_the_recorded_version() {
    let shop = Shop::new();
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/delta/orders"), &shop.path("jobs/table"));
    let log = fs::read_dir(shop.path("jobs/table/_delta_log")).unwrap().map(|entry| entry.unwrap().path());
    let newest = log.filter(|file| file.extension().is_some_and(|it| it == "json")).max().unwrap();
    fs::rename(&newest, shop.path("aside")).unwrap();
    let sources = "sources: { a: { path: table }, b: { path: table } }";
    let checks = "checks: { same: { match: { left: a, right: b, key: [id] } } }";
    shop.write("jobs/job.yaml", &format!("name: shop\nperiod: {{ every: day, timezone: UTC }}\n{sources}\n{checks}\n"));
    let run = shop.committed(1, 0);
    fs::rename(shop.path("aside"), &newest).unwrap();
    shop.tieout(&format!("verify {run} --replay"), 0);
}

#[test]
fn a_summary_that_was_rewritten_with_its_hash_fails_a_replay_and_a_signature() {
    let shop = Shop::with_breaks();
    let [unsigned, signed] = [(); 2].map(|()| shop.committed(1, 1));
    shop.tieout(&format!("sign {signed} --as preparer --by clerk"), 0).says("this run failed");
    for run in [&unsigned, &signed] {
        shop.edit(&format!("{run}/summary.json"), "\"breaks\": 2", "\"breaks\": 0");
        shop.reseal(run);
    }
    assert_eq!(
        shop.findings(&format!("verify {unsigned} --replay")),
        ["differs /checks/paid/breaks in summary.json: 0 then, 2 now"]
    );
    assert_eq!(shop.findings(&format!("verify {signed}")), ["changed summary.json"]);
}

#[test]
fn a_masked_run_replays_with_the_secret_that_it_had() {
    let shop = Shop::with_breaks();
    let job = JOB.replace("id: id", "id: { from: id, mask: true }").replace(", carry_forward: 30 days", "");
    let job = job.replace("status: status", "status: { from: status, map: m, mask: true }");
    shop.write("jobs/job.yaml", &format!("{job}mappings: {{ m: status.csv }}\n"));
    shop.write("jobs/status.csv", "from,to\npaid,done\n");
    shop.tieout(&format!("verify {} --replay", shop.committed(1, 1)), 0);

    let keyed = |line: &str| shop.command(line).env("TIEOUT_MASK_KEY", "sixteen characters").output().unwrap();
    let summary: Value = serde_json::from_slice(&keyed("run jobs/job.yaml --period 2026-03-01 --json").stdout).unwrap();
    let replay =
        format!("verify jobs/tieout-out/shop/period=2026-03-01/run={} --replay", summary["run"].as_str().unwrap());
    shop.tieout(&replay, 2).says("TIEOUT_MASK_KEY");
    assert!(keyed(&replay).status.success());
    shop.write("jobs/status.csv", "from,to\npaid,over\n");
    assert!(String::from_utf8(keyed(&replay).stdout).unwrap().contains("changed  status.csv"));
}

#[test]
fn two_people_sign_one_run() {
    let shop = Shop::new();
    let run = shop.committed(1, 0);
    let sign = |run: &str, role: &str, by: &str| {
        shop.command(&format!("sign {run} --as {role} --comment agreed")).args(["--by", by]).output().unwrap()
    };
    let exits =
        [("preparer", "Month End"), ("preparer", "Month End"), ("reviewer", " MONTH  end"), ("reviewer", "Billing")]
            .map(|(role, by)| sign(&run, role, by).status.code().unwrap());
    assert_eq!(exits, [0, 0, 2, 0]);
    let state = shop.tieout(&format!("sign {run}"), 0).stdout;
    assert!(state.matches("preparer  Month End, ").count() == 1 && state.contains("reviewer  Billing, "), "{state}");

    let newer = shop.committed(1, 0);
    assert!(shop.tieout(&format!("sign {newer}"), 0).stdout.ends_with("preparer  unsigned\nreviewer  unsigned\n"));
    shop.tieout(&format!("sign {run} --as reviewer --by treasury"), 0).says("superseded");
    shop.write(&format!("{newer}/note.txt"), "");
    assert_eq!(shop.findings(&format!("sign {newer} --as preparer --by clerk")), ["added note.txt"]);
    assert_eq!(fs::read_dir(shop.path("jobs/tieout-out/shop/events")).unwrap().count(), 3);
}

#[test]
fn one_person_cannot_take_both_roles_at_the_same_moment() {
    let shop = Shop::new();
    let run = shop.committed(1, 0);
    let start = |role| {
        let mut command = shop.command(&format!("sign {run} --as {role} --by clerk"));
        command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    };
    let mut exits = ["preparer", "reviewer"].map(start).map(|mut signer| signer.wait().unwrap().code());
    exits.sort();
    assert_eq!(exits, [Some(0), Some(2)]);
}
