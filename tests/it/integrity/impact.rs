//! `tieout impact` over random references between three tables, against deleting row by row.

use std::collections::{BTreeMap, HashSet};
use std::process::Command;

use itertools::{Itertools, iproduct};
use serde_json::Value;

use super::SEEDS;
use super::trial::{Cell, Trial, cell, key_type};
use crate::properties::for_seeds;

struct Reference {
    child: usize,
    column: usize,
    parent: usize,
    on_delete: &'static str,
    is_required: bool,
}

/// A table and a row's id in it.
type Row = (usize, Cell);

impl Reference {
    fn name(&self) -> String {
        format!("t{}-c{}", self.child, self.column)
    }

    /// The rows that are not removed themselves, but refer to one that is.
    fn reaches(&self, tables: &[Vec<[Cell; 4]>], removed: &HashSet<Row>) -> Vec<Row> {
        let rows = tables[self.child].iter().filter(|row| removed.contains(&(self.parent, row[self.column])));
        rows.map(|row| (self.child, row[0])).filter(|row| !removed.contains(row)).collect()
    }
}

#[test]
fn impact_counts_what_a_delete_would_do() {
    for_seeds(SEEDS, |rng| {
        let mut table = |_| (0..25).map(|id| [Some(id), cell(rng, 30), cell(rng, 60), cell(rng, 6)]).collect_vec();
        let tables = (0..3).map(&mut table).collect_vec();
        let mut references = iproduct!(0..3, 1..3)
            .map(|(child, column)| Reference {
                child,
                column,
                parent: rng.usize(..3),
                on_delete: rng.choice(["cascade", "cascade", "cascade", "set_null", "set_null", "restrict"]).unwrap(),
                is_required: rng.usize(..4) == 0,
            })
            .collect_vec();
        references[2].parent = 0;

        let (mut removed, mut wanted, mut is_refused) = (HashSet::new(), BTreeMap::new(), false);
        let mut next: HashSet<Row> = tables[0].iter().filter(|row| row[3] == Some(0)).map(|row| (0, row[0])).collect();
        for level in 0..tables.concat().len() {
            next.iter().for_each(|(table, _)| *wanted.entry(format!("t{table} at {level}")).or_default() += 1);
            removed.extend(next);
            let cascades = references.iter().filter(|reference| reference.on_delete == "cascade");
            next = cascades.flat_map(|reference| reference.reaches(&tables, &removed)).collect();
        }
        for reference in &references {
            for _ in reference.reaches(&tables, &removed) {
                *wanted.entry(reference.name()).or_default() += 1;
                is_refused |= reference.on_delete == "restrict" || reference.is_required;
            }
        }

        let (kind, mut trial) = (key_type(rng), Trial::default());
        for (number, rows) in tables.iter().enumerate() {
            trial = trial.table(&format!("t{number}"), &format!("id:{kind} c1:{kind} c2:{kind} v:int"), rows);
        }
        for reference @ Reference { child, column, parent, on_delete, is_required } in &references {
            let keys = format!("child: t{child}, key: [c{column}], parent: t{parent}, parent_key: [id]");
            let keys = format!("references: {{ {keys}, on_delete: {on_delete}, required: {is_required} }}");
            trial = trial.check(&reference.name(), &keys);
        }
        let stage = trial.stage(rng);
        let arguments = ["impact", "job.yaml", "--source", "t0", "--where", "v = 0", "--json"];
        let output = Command::new(env!("CARGO_BIN_EXE_tieout")).current_dir(stage.path()).args(arguments).output();
        let output = output.unwrap();
        assert_eq!(output.status.code(), Some(is_refused.into()), "{}", String::from_utf8_lossy(&output.stderr));

        let (impact, mut got) = (serde_json::from_slice::<Value>(&output.stdout).unwrap(), BTreeMap::new());
        for step in impact["steps"].as_array().unwrap().iter().filter(|step| step["rows"] != 0) {
            let place = match step["effect"] == "removed" {
                true => format!("{} at {}", step["source"].as_str().unwrap(), step["level"]),
                false => step["check"].as_str().unwrap().to_owned(),
            };
            *got.entry(place).or_insert(0) += step["rows"].as_u64().unwrap();
        }
        assert_eq!(got, wanted);
    });
}
