//! `states` and `transitions`.

use std::collections::BTreeSet;

use fastrand::Rng;
use itertools::{Itertools, iproduct};
use tieout::model::Outcome;

use super::SEEDS;
use super::trial::{Cell, Findings, Trial, cell, key_type};
use crate::properties::for_seeds;

/// Some of the lines that can be made of blanks, stars and the states 0 to 2.
fn some_lines(rng: &mut Rng, width: usize, percent: usize) -> Vec<Vec<&'static str>> {
    let all = vec![["", "*", "0", "1", "2"]; width].into_iter().multi_cartesian_product();
    // A star allows so much that it has to be rare.
    let mut keeps = |line: &Vec<&str>| rng.usize(..if line.contains(&"*") { 500 } else { 100 }) < percent;
    all.filter(|line| line.iter().all(|cell| *cell == "0") || !line.concat().is_empty() && keeps(line)).collect()
}

/// `state` is none where there is no row.
fn fits(pattern: &str, state: Option<Cell>) -> bool {
    match pattern {
        "" => state.is_none(),
        "*" => state.is_some(),
        _ => state.flatten() == pattern.parse().ok(),
    }
}

fn csv(header: &str, lines: &[Vec<&str>]) -> String {
    format!("{header}\n{}\n", lines.iter().map(|line| line.join(",")).join("\n"))
}

#[test]
fn states_allows_only_the_listed_combinations() {
    for_seeds(SEEDS, |rng| {
        let names = &["a", "b", "c"][..rng.usize(2..=3)];
        let allowed = some_lines(rng, names.len(), 60);
        let mut table = |_| (0..rng.usize(..50)).map(|_| [cell(rng, 40), cell(rng, 3)]).collect_vec();
        let tables = names.iter().map(&mut table).collect_vec();
        let mut wanted = Findings::default();
        for (id, count) in tables.iter().flatten().map(|row| row[0]).counts() {
            if id.is_none() {
                (0..count).for_each(|_| wanted.add(Outcome::Invalid, &[id]));
                continue;
            }
            let states = tables.iter().map(|rows| {
                let states = rows.iter().filter(|row| row[0] == id).map(|row| Some(row[1]));
                states.pad_using(1, |_| None).collect_vec()
            });
            let is_allowed = |states: Vec<Option<Cell>>| {
                allowed.iter().any(|line| line.iter().zip(&states).all(|(pattern, state)| fits(pattern, *state)))
            };
            wanted.judge(states.multi_cartesian_product().all(is_allowed), &[id]);
        }
        let columns = format!("id:{} state:{}", key_type(rng), rng.choice(["int", "text"]).unwrap());
        let fields = names.iter().map(|name| format!("{name}: {name}.state")).join(", ");
        let trial =
            names.iter().zip(&tables).fold(Trial::default(), |all, (name, rows)| all.table(name, &columns, rows));
        trial
            .text("ok.csv", csv(&names.join(","), &allowed))
            .check("main", &format!("states: {{ key: [id], fields: {{ {fields} }}, allowed: ok.csv }}"))
            .finds(rng, &["id"], wanted);
    });
}

fn some_steps(rng: &mut Rng) -> Vec<Vec<&'static str>> {
    let mut steps = some_lines(rng, 2, 60);
    steps.retain(|step| !step[1].is_empty());
    steps.push(vec!["", "0"]);
    steps.into_iter().unique().collect()
}

/// For each state of a history, whether the step into it is allowed.
fn steps_allowed(steps: &[Vec<&str>], history: impl Iterator<Item = Cell>) -> Vec<bool> {
    let states = [None].into_iter().chain(history.map(Some)).tuple_windows();
    states.map(|(from, to)| steps.iter().any(|step| fits(step[0], from) && fits(step[1], to))).collect()
}

fn transitions(rng: &mut Rng, steps: &[Vec<&str>], rows: &[[Cell; 3]]) -> Trial {
    Trial::default()
        .table("t", &format!("id:{} n:int state", key_type(rng)), rows)
        .text("ok.csv", csv("from,to", steps))
        .check("main", "transitions: { source: t, key: [id], order_by: [n], field: state, allowed: ok.csv }")
}

#[test]
fn transitions_finds_every_step_that_is_not_listed() {
    for_seeds(SEEDS, |rng| {
        let (steps, mut rows, mut wanted) = (some_steps(rng), Vec::new(), Findings::default());
        for id in (0..rng.i64(1..30)).map(Some) {
            let history = (0..rng.usize(1..7)).map(|_| Some(rng.i64(0..3))).collect_vec();
            let verdicts = steps_allowed(&steps, history.iter().copied());
            for ((n, state), is_sound) in (8..).zip(history).zip(verdicts) {
                let redeliveries = rng.usize(..6) / 4;
                rows.extend(vec![[id, Some(n), state]; 1 + redeliveries]);
                wanted.judge(is_sound, &[id]);
                wanted.matched += redeliveries as u64;
            }
        }
        for row in [[None, Some(1), Some(0)], [Some(99), None, Some(0)]] {
            rows.push(row);
            wanted.add(Outcome::Invalid, &row[..1]);
        }
        transitions(rng, &steps, &rows).finds(rng, &["id"], wanted);
    });
}

#[test]
fn rows_that_tie_take_an_allowed_order_if_there_is_one() {
    for_seeds(SEEDS, |rng| {
        let steps = some_steps(rng);
        let all = iproduct!(0..40, 0..3, 0..3).filter(|_| rng.usize(..5) < 2);
        let rows = all.map(|(id, n, state)| [id, n, state].map(Some)).collect_vec();
        let mut wanted = BTreeSet::new();
        for history in rows.chunk_by(|a, b| a[0] == b[0]) {
            let ties = history.chunk_by(|a, b| a[1] == b[1]).map(|tie| tie.iter().permutations(tie.len()));
            let mut orders = ties.multi_cartesian_product();
            if orders.all(|order| steps_allowed(&steps, order.iter().flatten().map(|row| row[2])).contains(&false)) {
                wanted.insert((Outcome::Violation, vec![history[0][0].unwrap().to_string()]));
            }
        }
        let (got, _) = transitions(rng, &steps, &rows).run(rng, &["id"]);
        assert_eq!(BTreeSet::from_iter(got.diff), wanted, "{steps:?}\n{rows:?}");
    });
}
