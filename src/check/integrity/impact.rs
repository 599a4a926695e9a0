//! What deleting some rows would do, by the `on_delete` rules of a job's references. Nothing is changed.

use super::graph::{Graph, all_references};
use crate::check::Setting;
use crate::error::Result;
use crate::job::{At, OnDelete};
use crate::model::{Effect, Impact, Step};

pub fn impact<'a>(setting: Setting<'a>, source: &'a str, condition: &'a At<String>) -> Result<Impact> {
    let (mut reached, mut checks) = (vec![source], Vec::new());
    while let Some((name, spec)) = all_references(setting.job).find(|(name, spec)| {
        reached.contains(&spec.parent.source.as_str()) && checks.iter().all(|(other, _)| other != name)
    }) {
        reached.push(&spec.child.source);
        checks.push((name, spec));
    }
    let graph = Graph::load(setting, checks, Some((source, condition)))?;
    let mut removed: Vec<Vec<bool>> = graph.tables.iter().map(|table| vec![false; table.rows]).collect();
    let chosen = graph.tables[0].chosen.clone();
    chosen.iter().for_each(|row| removed[0][*row as usize] = true);
    let first = Step {
        level: 0,
        from: None,
        source: source.to_owned(),
        check: None,
        effect: Effect::Removed,
        rows: chosen.len() as u64,
    };
    let (mut steps, mut removals) = (vec![first], vec![(0, chosen)]);

    // Cascades come first, since a row that one removes is neither blanked nor in the way.
    for cascades in [true, false] {
        let mut touched: Vec<Vec<bool>> =
            graph.edges.iter().map(|edge| vec![false; if cascades { 0 } else { edge.references.len() }]).collect();
        let mut from = 0;
        while let Some(table) = removals.get(from).map(|(table, _)| *table) {
            let edges = graph
                .edges
                .iter()
                .zip(&mut touched)
                .filter(|(edge, _)| edge.parent == table && (edge.spec.on_delete == OnDelete::Cascade) == cascades);
            for (edge, touched) in edges {
                let children =
                    removals[from].1.iter().flat_map(|row| edge.children(&edge.keys[*row as usize])).copied();
                let rows: Vec<u32> = match cascades {
                    true => children
                        .filter(|row| !std::mem::replace(&mut removed[edge.child][*row as usize], true))
                        .collect(),
                    false => children
                        .filter(|row| {
                            !removed[edge.child][*row as usize] && !std::mem::replace(&mut touched[*row as usize], true)
                        })
                        .collect(),
                };
                let effect = match edge.spec.on_delete {
                    OnDelete::Cascade => Effect::Removed,
                    OnDelete::SetNull if edge.spec.required => Effect::BlankedRequired,
                    OnDelete::SetNull => Effect::Blanked,
                    OnDelete::Restrict => Effect::Blocks,
                };
                if !rows.is_empty() {
                    let (source, check) = (graph.tables[edge.child].source.to_owned(), Some(edge.check.to_owned()));
                    steps.push(Step {
                        level: steps[from].level + 1,
                        from: Some(from),
                        source,
                        check,
                        effect,
                        rows: rows.len() as u64,
                    });
                    removals.extend(cascades.then_some((edge.child, rows)));
                }
            }
            from += 1;
        }
    }
    Ok(Impact { steps })
}
