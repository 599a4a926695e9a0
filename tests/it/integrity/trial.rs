//! A job over tables of small numbers, and what its check must find however those tables are laid out.

use std::collections::BTreeSet;
use std::path::Path;

use fastrand::Rng;
use itertools::Itertools;
use serde_json::json;
use tieout::model::{Outcome, Summary};
use tieout::workers::Budget;

use crate::cases::stage::{Stage, spelled};

pub type Cell = Option<i64>;

/// A number below `end`, and now and then null.
pub fn cell(rng: &mut Rng, end: i64) -> Cell {
    let number = rng.i64(0..end);
    (rng.usize(..15) > 0).then_some(number)
}

/// One of the types that a key can have, since each is hashed and sorted by other code.
pub fn key_type(rng: &mut Rng) -> &'static str {
    rng.choice(["int", "text", "Int32", "dec"]).unwrap()
}

fn spell(cell: &Cell) -> String {
    cell.map_or("~".to_owned(), |number| number.to_string())
}

/// What a plain implementation finds.
#[derive(Debug, Default, PartialEq)]
pub struct Findings {
    pub matched: u64,
    /// The outcome and the key of each row of the diff.
    pub diff: Vec<(Outcome, Vec<String>)>,
}

impl Findings {
    pub fn add(&mut self, outcome: Outcome, key: &[Cell]) {
        match outcome {
            Outcome::Matched => self.matched += 1,
            _ => self.diff.push((outcome, key.iter().map(spell).collect())),
        }
    }

    pub fn judge(&mut self, is_sound: bool, key: &[Cell]) {
        self.add(if is_sound { Outcome::Matched } else { Outcome::Violation }, key);
    }
}

#[derive(Default)]
pub struct Trial {
    sources: Vec<String>,
    checks: Vec<String>,
    tables: Vec<(String, String, Vec<String>)>,
    texts: Vec<(String, String)>,
}

impl Trial {
    /// `columns` are as in a behaviour case. One named `amount` is money if there is a `currency`, 0 or 1.
    pub fn table<const N: usize>(mut self, name: &str, columns: &str, rows: &[[Cell; N]]) -> Self {
        let field = |column: &str| match column.split(':').next().unwrap() {
            "amount" if columns.contains("currency") => {
                "amount: { currency: { from: currency, map: currency } }".to_owned()
            }
            field => format!("{field}: {field}"),
        };
        let fields = columns.split(' ').map(field).join(", ");
        self.sources.push(format!("{name}: {{ path: {name}/, allow_empty: true, columns: {{ {fields} }} }}"));
        let lines = rows.iter().map(|row| row.iter().map(spell).join(" ")).collect();
        self.tables.push((name.to_owned(), columns.to_owned(), lines));
        self
    }

    pub fn derived(mut self, source: &str) -> Self {
        self.sources.push(source.to_owned());
        self
    }

    pub fn check(mut self, name: &str, keys: &str) -> Self {
        self.checks.push(format!("{name}: {{ {keys} }}"));
        self
    }

    pub fn text(mut self, path: &str, text: String) -> Self {
        self.texts.push((path.to_owned(), text));
        self
    }

    /// Writes the job, with the order of the rows, the files and the row groups left to chance.
    pub fn stage(&self, rng: &mut Rng) -> Stage {
        let stage = Stage::new();
        let [sources, checks] = [&self.sources, &self.checks].map(|lines| lines.join("\n  "));
        let job = format!("name: trial\nmappings: {{ currency: c.csv }}\nsources:\n  {sources}\nchecks:\n  {checks}\n");
        stage.write("job.yaml", &json!(job));
        stage.write("c.csv", &json!("from,to\n0,USD\n1,EUR\n"));
        self.texts.iter().for_each(|(path, text)| stage.write(path, &json!(text)));
        for (name, columns, lines) in &self.tables {
            let mut lines = lines.clone();
            rng.shuffle(&mut lines);
            let files = rng.usize(1..=3).min(lines.len().max(1));
            for file in 0..files {
                // The last column keeps one file from being taken for a copy of another.
                let top = [format!("row groups of {}", rng.usize(5..200)), format!("{columns} file")];
                let rows = lines.iter().skip(file).step_by(files).map(|line| format!("{line} {file}"));
                stage.write(&format!("{name}/{file}.parquet"), &top.into_iter().chain(rows).collect());
            }
        }
        stage
    }

    /// Runs the check `main` in two layouts, one of them with hardly any memory. They must agree on every `break_id`.
    pub fn run(&self, rng: &mut Rng, key: &[&str]) -> (Findings, Summary) {
        let tight = Budget { memory: rng.choice([1, 10_000]).unwrap(), threads: rng.choice([1, 3]).unwrap() };
        let columns = [&["break_id"], key].concat();
        let [(diff, summary), (again, other)] = [Budget { memory: 1 << 30, threads: 2 }, tight].map(|budget| {
            let stage = self.stage(rng);
            let summary = stage.run(None, |options| options.budget = budget).unwrap_or_else(|error| panic!("{error}"));
            (diff(&summary, &columns), summary)
        });
        assert_eq!(diff, again, "under {tight:?}");
        assert_eq!(
            summary.sources.values().map(|it| it.rows).collect_vec(),
            other.sources.values().map(|it| it.rows).collect_vec()
        );
        assert_eq!(summary.checks["main"].outcomes, other.checks["main"].outcomes, "under {tight:?}");
        assert_eq!(diff.iter().map(|(_, row)| &row[0]).duplicates().next(), None, "a break_id is given twice");
        let matched = summary.checks["main"].outcomes.get(&Outcome::Matched).copied().unwrap_or_default();
        let diff = diff.into_iter().map(|(outcome, row)| (outcome, row[1..].to_vec())).sorted().collect();
        (Findings { matched, diff }, summary)
    }

    pub fn finds(&self, rng: &mut Rng, key: &[&str], mut wanted: Findings) -> Summary {
        let (got, summary) = self.run(rng, key);
        wanted.diff.sort();
        let (got_counts, wanted_counts) = (got.diff.iter().counts(), wanted.diff.iter().counts());
        let differ = got.diff.iter().chain(&wanted.diff).filter(|row| got_counts.get(row) != wanted_counts.get(row));
        let differ: BTreeSet<_> = differ.map(|row| (row, got_counts.get(row), wanted_counts.get(row))).collect();
        assert!(differ.is_empty(), "row, got, wanted: {differ:?}\n{:?}\n{:?}", self.checks, self.tables);
        assert_eq!(got.matched, wanted.matched, "matched, in {:?}", self.checks);
        summary
    }
}

fn diff(summary: &Summary, columns: &[&str]) -> Vec<(Outcome, Vec<String>)> {
    let mut diff = Vec::new();
    for (outcome, count) in summary.checks["main"].outcomes.iter().filter(|(outcome, _)| **outcome != Outcome::Matched)
    {
        let folder = Path::new(&summary.path).join(format!("diffs/check=main/outcome={}", outcome.name()));
        let rows = spelled(&folder, columns);
        assert_eq!(rows.len() as u64, *count, "the rows of {outcome:?}");
        diff.extend(rows.into_iter().map(|row| (*outcome, row)));
    }
    diff
}
