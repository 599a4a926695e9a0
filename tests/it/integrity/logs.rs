//! `sequence` and `append_only`.

use itertools::Itertools;
use tieout::model::Outcome;

use super::SEEDS;
use super::trial::{Findings, Trial, cell, key_type};
use crate::properties::for_seeds;

#[test]
fn sequence_finds_every_gap_and_fork_in_numbers() {
    for_seeds(SEEDS, |rng| {
        let rows = (0..rng.usize(1..150)).map(|_| [cell(rng, 15), cell(rng, 6).map(|n| n + 7), cell(rng, 2)]);
        let (rows, first) = (rows.collect_vec(), rng.bool().then_some(7));
        let mut wanted = Findings::default();
        for (at, row @ [id, number, _]) in rows.iter().enumerate() {
            let earlier = rows.iter().filter(|other| other[0] == *id && other[1] < *number).filter_map(|row| row[1]);
            let next = earlier.max().map(|last| last + 1).or(first);
            let is_fork = rows[..at].iter().any(|other| other[..2] == row[..2]);
            match row[..2].contains(&None) {
                true => wanted.add(Outcome::Invalid, &[*id]),
                false => {
                    wanted.judge(rows[..at].contains(row) || !is_fork && (next.is_none() || next == *number), &[*id])
                }
            }
        }
        let first = first.map_or(String::new(), |first| format!(", first: {first}"));
        Trial::default()
            .table("t", &format!("id:{} n:int v:int", key_type(rng)), &rows)
            .check("main", &format!("sequence: {{ source: t, key: [id], number: n{first} }}"))
            .finds(rng, &["id"], wanted);
    });
}

#[test]
fn sequence_finds_each_fault_planted_in_a_chain() {
    for_seeds(SEEDS, |rng| {
        let (mut rows, mut wanted) = (Vec::new(), Findings::default());
        for key in (0..rng.i64(1..40)).map(Some) {
            let mut ids = (0..rng.i64(3..9)).map(Some).collect_vec();
            rng.shuffle(&mut ids);
            let links = [None].into_iter().chain(ids.iter().copied()).tuple_windows();
            let mut chain = links.map(|(previous, id)| [key, id, previous, Some(0)]).collect_vec();
            let fault = rng.usize(..9);
            match fault {
                0 => _ = chain.remove(1),
                1 => chain.push([key, Some(20), ids[0], Some(0)]),
                2 => chain.push([key, Some(20), None, Some(0)]),
                3 => chain.extend([[key, Some(20), Some(21), Some(0)], [key, Some(21), Some(20), Some(0)]]),
                4 => chain.push([key, ids[1], ids[0], Some(1)]),
                5 => chain[0][2] = ids[ids.len() - 1],
                _ => {}
            }
            chain.extend(chain.clone().into_iter().filter(|_| rng.usize(..5) == 0));
            (0..chain.len()).for_each(|row| wanted.judge(row > 0 || fault > 5, &[key]));
            rows.extend(chain);
        }
        let kind = key_type(rng);
        Trial::default()
            .table("t", &format!("resource:{} id:{kind} previous:{kind} v:int", key_type(rng)), &rows)
            .check("main", "sequence: { source: t, key: [resource], id: id, previous: previous }")
            .finds(rng, &["resource"], wanted);
    });
}

#[test]
fn append_only_finds_every_row_that_was_removed_or_rewritten() {
    for_seeds(SEEDS, |rng| {
        let (mut before, mut after, mut wanted) = (Vec::new(), Vec::new(), Findings::default());
        for id in (0..rng.i64(1..80)).map(Some) {
            let value = cell(rng, 3);
            let [old, kept, other] = [[id, value, Some(0)], [id, value, cell(rng, 3)], [id, Some(7), Some(0)]];
            let (was, is, is_sound) = match rng.usize(..10) {
                0 => (vec![old], vec![], false),
                1 => (vec![old], vec![other], false),
                2 => (vec![old], vec![kept, other], false),
                3 => (vec![], vec![kept, other], false),
                4 => (vec![], vec![kept], true),
                5 => (vec![old], vec![kept, kept], true),
                _ => (vec![old], vec![kept], true),
            };
            (0..is.len().max(1)).for_each(|row| wanted.judge(row > 0 || is_sound, &[id]));
            before.extend(was);
            after.extend(is);
        }
        let columns = format!("id:{} v:dec loaded:int", key_type(rng));
        Trial::default()
            .table("old", &columns, &before)
            .table("new", &columns, &after)
            .check("main", "append_only: { before: old, after: new, key: [id], ignore: [loaded] }")
            .finds(rng, &["id"], wanted);
    });
}
