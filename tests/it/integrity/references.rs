//! `references`, between two sources and within one.

use std::iter::successors;

use itertools::Itertools;

use super::SEEDS;
use super::trial::{Findings, Trial, cell, key_type};
use crate::properties::for_seeds;

#[test]
fn every_live_child_needs_a_live_parent() {
    for_seeds(SEEDS, |rng| {
        let mut table =
            |least| (0..rng.usize(least..90)).map(|_| [cell(rng, 20), cell(rng, 2), cell(rng, 4)]).collect_vec();
        let (parents, children) = (table(0), table(1));
        let (is_required, is_soft) = (rng.bool(), rng.bool());
        let is_live = |row: &[Option<i64>; 3]| !is_soft || row[2] != Some(0);
        let mut wanted = Findings::default();
        for child in &children {
            let has_parent = match child[..2].contains(&None) {
                true => !is_required,
                false => parents.iter().any(|parent| parent[..2] == child[..2] && is_live(parent)),
            };
            wanted.judge(has_parent || !is_live(child), &child[..2]);
        }
        let kind = key_type(rng);
        let soft = if is_soft { ", parent_deleted: state = 0, child_deleted: state = 0" } else { "" };
        let keys = format!("child: c, key: [p, q], parent: p, parent_key: [id, line], required: {is_required}{soft}");
        Trial::default()
            .table("p", &format!("id:{kind} line:Int16 state:int"), &parents)
            .table("c", &format!("p:{kind} q:int state:int"), &children)
            .check("main", &format!("references: {{ {keys} }}"))
            .finds(rng, &["p", "q"], wanted);
    });
}

#[test]
fn a_tree_has_no_orphan_and_no_cycle() {
    for_seeds(SEEDS, |rng| {
        let count = rng.i64(1..60);
        let rows = (0..count).map(|id| [Some(id), cell(rng, count + 3), cell(rng, 12)]).collect_vec();
        let live = |id: Option<i64>| rows.iter().find(|row| row[0] == id && row[2] != Some(0));
        let mut wanted = Findings::default();
        for [id, parent, _] in &rows {
            let mut ancestors = successors(live(*parent), |row| live(row[1])).take(rows.len());
            let is_on_cycle = ancestors.any(|row| row[0] == *id);
            let is_sound = live(*id).is_none() || parent.is_none() || live(*parent).is_some() && !is_on_cycle;
            wanted.judge(is_sound, &[*parent]);
        }
        let (kind, keys) =
            (key_type(rng), "child: t, key: [up], parent: t, parent_key: [id], parent_deleted: state = 0");
        Trial::default()
            .table("t", &format!("id:{kind} up:{kind} state:int"), &rows)
            .check("main", &format!("references: {{ {keys} }}"))
            .finds(rng, &["up"], wanted);
    });
}
