//! The jobs in `jobs/` find what was planted in their fixtures, and the README's example is true.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Map, Value, json};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(ROOT).join(path)).unwrap()
}

/// For each job, its runs in order, as `fixtures/examples/make.py` planted them.
pub fn answers() -> Map<String, Value> {
    serde_json::from_str(&read("fixtures/examples/answers.json")).unwrap()
}

fn tieout(arguments: &[&str], out: &Path) -> Output {
    Command::new(env!("CARGO_BIN_EXE_tieout")).current_dir(ROOT).args(arguments).arg("--out").arg(out).output().unwrap()
}

/// The checks of a summary, in the form of the answers.
fn findings(summary: &Value) -> Value {
    let finding = |(name, check): (&String, &Value)| {
        let total = |line: &Value| {
            (line["currency"].as_str().unwrap_or_default().to_owned(), json!([line["left"], line["right"]]))
        };
        let totals: Map<_, _> = check["bridge"].as_array().unwrap().iter().map(total).collect();
        (name.clone(), json!({ "outcomes": check["outcomes"], "totals": totals }))
    };
    Value::Object(summary["checks"].as_object().unwrap().iter().map(finding).collect())
}

#[test]
fn every_job_has_an_answer_and_a_recipe() {
    let paths = fs::read_dir(Path::new(ROOT).join("jobs")).unwrap().map(|entry| entry.unwrap().path());
    let jobs: BTreeSet<_> =
        paths.filter(|path| path.is_file()).map(|path| path.file_name().unwrap().display().to_string()).collect();
    assert_eq!(jobs, answers().keys().map(|job| format!("{job}.yaml")).collect());
    let recipes = read("docs/recipes.md");
    for job in jobs {
        assert!(recipes.contains(&format!("(../jobs/{job})")), "docs/recipes.md does not list {job}");
    }
}

#[test]
fn every_job_finds_what_was_planted() {
    let out = tempfile::tempdir().unwrap();
    for (job, runs) in answers() {
        let (path, runs) = (format!("jobs/{job}.yaml"), runs.as_array().unwrap());
        assert!(!runs.is_empty(), "{job} has no run");
        for run in runs {
            let mut arguments = vec!["run", &path, "--json"];
            arguments.extend(run["period"].as_str().into_iter().flat_map(|period| ["--period", period]));
            let output = tieout(&arguments, out.path());
            let place = format!("{arguments:?}\n{}", String::from_utf8_lossy(&output.stderr));
            assert_eq!(output.status.code(), Some((run["status"] == "fail").into()), "{place}");
            let summary: Value = serde_json::from_slice(&output.stdout).unwrap();
            // Planted breaks fail a run anyway, so the exit code would hide a failed control.
            for control in summary["controls"].as_array().into_iter().flatten() {
                assert_eq!(control["status"], "pass", "{place}{control}");
            }
            assert_eq!(findings(&summary), run["checks"], "{place}");
            for (name, count) in run["open_items"].as_object().into_iter().flatten() {
                assert_eq!(&summary["checks"][name]["open_items"]["closing"]["count"], count, "{place}{name}");
            }
        }
    }
}

#[test]
fn the_manual_shows_what_impact_prints() {
    let arguments = ["impact", "jobs/restored-database.yaml", "--source", "categories", "--where", "id = 1"];
    let output = Command::new(env!("CARGO_BIN_EXE_tieout")).current_dir(ROOT).args(arguments).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{}", String::from_utf8_lossy(&output.stderr));
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(read("docs/commands.md").contains(&format!("\"id = 1\"\n{printed}```")), "it prints:\n{printed}");
}

#[test]
fn the_readme_shows_what_its_command_prints() {
    let readme = read("README.md");
    let command = readme.lines().find_map(|line| line.strip_prefix("cargo run --locked --all-features -- ")).unwrap();
    let out = tempfile::tempdir().unwrap();
    let output = tieout(&command.split(' ').collect::<Vec<_>>(), out.path());
    assert_eq!(output.status.code(), Some(0), "{}", String::from_utf8_lossy(&output.stderr));

    let printed = String::from_utf8(output.stdout).unwrap();
    let shown = readme.split_once("```text\n").and_then(|(_, rest)| rest.split_once("```")).unwrap().0;
    // The README cuts a line short with `...` where it changes from run to run.
    for line in shown.lines().map(|line| line.split("...").next().unwrap()) {
        assert!(printed.contains(line), "the README has `{line}`, but the command prints:\n{printed}");
    }
}
