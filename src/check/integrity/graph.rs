//! The rows of a job's `references` checks as a graph in memory, at about 30 bytes a row and reference. It finds
//! cycles, what hangs below a missing row, and what a delete would reach.

use std::collections::HashMap;
use std::sync::Mutex;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use itertools::Itertools;

use crate::breaks::Hasher;
use crate::check::Setting;
use crate::check::feed::NullKeys;
use crate::check::input::{Input, Opened, Request};
use crate::check::shape::Columns;
use crate::error::{Error, Result};
use crate::job::{Assertion, At, Job, Keyed, References};
use crate::normalise::Findings;
use crate::normalise::sql::Program;
use crate::workers::{drain, lock, task_context};

/// A key's values, hashed. All zeros stand for a key with a null in it.
pub type KeyHash = [u8; 12];
pub const NO_KEY: KeyHash = [0; 12];

pub fn key_hashes(arrays: &[ArrayRef], fields: &[Columns]) -> Result<Vec<KeyHash>> {
    let mut hasher = Hasher::new(&[]);
    let hash = |row: usize| {
        if fields.iter().any(|field| arrays[field.value].is_null(row)) {
            return Ok(NO_KEY);
        }
        fields.iter().try_for_each(|field| hasher.value(&arrays[field.value], row))?;
        Ok(hasher.finish().0.first_chunk().copied().unwrap_or_default())
    };
    (0..arrays[0].len()).map(hash).collect()
}

/// The cycles of a graph in which each node has at most one next.
pub fn cycles<T: Copy + TryInto<usize>>(next: &[Option<T>]) -> Vec<Vec<usize>> {
    let follow = |node: &usize| next[*node]?.try_into().ok();
    // For each node, one more than the node from which it was first reached.
    let (mut reached, mut cycles) = (vec![0u32; next.len()], Vec::new());
    for start in 0..next.len() {
        let mut node = Some(start);
        while let Some(new) = node.filter(|node| reached[*node] == 0) {
            (reached[new], node) = (start as u32 + 1, follow(&new));
        }
        if let Some(first) = node.filter(|node| reached[*node] == start as u32 + 1) {
            cycles
                .push(std::iter::successors(Some(first), |node| follow(node).filter(|node| *node != first)).collect());
        }
    }
    cycles
}

/// One `references` check.
pub struct Edge<'a> {
    pub check: &'a str,
    pub spec: &'a References,
    /// Places in [`Graph::tables`].
    pub child: usize,
    pub parent: usize,
    /// For each child row its reference, and for each parent row its key.
    pub references: Vec<KeyHash>,
    pub keys: Vec<KeyHash>,
    /// For each parent row, whether it is marked as deleted.
    pub deleted: Vec<bool>,
    /// The child rows sorted by their reference, and the parent rows by their key.
    by_reference: Vec<u32>,
    by_key: Vec<u32>,
}

fn with_hash<'a>(sorted: &'a [u32], hashes: &[KeyHash], wanted: &KeyHash) -> &'a [u32] {
    let rest = &sorted[sorted.partition_point(|row| hashes[*row as usize] < *wanted)..];
    &rest[..if *wanted == NO_KEY { 0 } else { rest.partition_point(|row| hashes[*row as usize] == *wanted) }]
}

impl Edge<'_> {
    pub fn children(&self, key: &KeyHash) -> &[u32] {
        with_hash(&self.by_reference, &self.references, key)
    }

    pub fn parents(&self, reference: &KeyHash) -> &[u32] {
        with_hash(&self.by_key, &self.keys, reference)
    }

    /// The references that a row has, and that no parent row, or only a deleted one, answers.
    pub fn is_broken(&self, reference: &KeyHash) -> bool {
        *reference != NO_KEY && self.parents(reference).iter().all(|row| self.deleted[*row as usize])
    }

    /// The rows that are their own ancestors, where the child is the parent.
    pub fn rows_in_cycles(&self) -> Vec<usize> {
        // Both orders ascend, so one walk finds every row's parent.
        let (mut next, mut parents) = (vec![None; self.references.len()], self.by_key.iter().peekable());
        for row in self.by_reference.iter().map(|row| *row as usize).filter(|row| self.references[*row] != NO_KEY) {
            while parents.next_if(|parent| self.keys[**parent as usize] < self.references[row]).is_some() {}
            next[row] = parents
                .peek()
                .map(|parent| **parent)
                .filter(|parent| self.keys[*parent as usize] == self.references[row]);
        }
        cycles(&next).concat()
    }
}

pub struct Table<'a> {
    pub source: &'a str,
    pub rows: usize,
    /// The rows that the selection chose.
    pub chosen: Vec<u32>,
}

pub struct Graph<'a> {
    pub tables: Vec<Table<'a>>,
    pub edges: Vec<Edge<'a>>,
    /// The keys and references of the rows that are marked as deleted, spelled.
    pub labels: HashMap<KeyHash, String>,
}

pub fn all_references(job: &Job) -> impl Iterator<Item = (&str, &References)> + Clone {
    job.checks.iter().filter_map(|(name, check)| match &check.assertion {
        Assertion::References(spec) => Some((name.as_str(), spec)),
        _ => None,
    })
}

fn holds(condition: Option<&Program>, rows: &RecordBatch) -> Result<Vec<bool>> {
    Ok(match condition {
        Some(condition) => condition
            .evaluate(rows, &mut Findings::default())?
            .as_boolean()
            .iter()
            .map(|verdict| verdict == Some(true))
            .collect(),
        None => vec![false; rows.num_rows()],
    })
}

impl<'a> Graph<'a> {
    /// `selection` names a source, and a condition that chooses some of its rows.
    pub fn load(
        setting: Setting<'a>,
        checks: Vec<(&'a str, &'a References)>,
        selection: Option<(&'a str, &'a At<String>)>,
    ) -> Result<Self> {
        let named = checks.iter().flat_map(|(_, spec)| [spec.child.source.as_str(), spec.parent.source.as_str()]);
        let sources: Vec<&str> = selection.map(|(source, _)| source).into_iter().chain(named).unique().collect();
        let place = |keyed: &Keyed| sources.iter().position(|source| *source == *keyed.source).unwrap_or(0);
        let mut requests: Vec<Request> = sources.iter().map(|source| Request::new(&setting, source, [])).collect();
        let (mut links, mut edges) = (Vec::new(), Vec::new());
        for (check, spec) in checks {
            let (child, parent) = (place(&spec.child), place(&spec.parent));
            requests[child] = requests[child].clone().with(spec.child.key.iter().map(|name| name.value.clone()));
            requests[parent] = requests[parent]
                .clone()
                .with(spec.parent.key.iter().map(|name| name.value.clone()))
                .with_condition(spec.parent_deleted.as_ref());
            links.extend(spec.child.key.iter().zip(&spec.parent.key).map(|(a, b)| vec![(child, a), (parent, b)]));
            let (references, keys, deleted, by_reference, by_key) = Default::default();
            edges.push(Edge { check, spec, child, parent, references, keys, deleted, by_reference, by_key });
        }
        requests[0] = requests[0].clone().with_condition(selection.map(|(_, condition)| condition));
        let tables = sources.iter().map(|source| Table { source, rows: 0, chosen: Vec::new() }).collect();
        let mut graph = Self { tables, edges, labels: HashMap::new() };
        for (table, opened) in Opened::together(setting, &requests, &links)?.into_iter().enumerate() {
            let input = opened.into_input(&[], NullKeys::Match)?;
            graph.read(table, &input, selection.map(|(_, condition)| condition).filter(|_| table == 0))?;
            input.reading()?;
        }
        let sorts = graph
            .edges
            .iter_mut()
            .flat_map(|edge| [(&edge.references, &mut edge.by_reference), (&edge.keys, &mut edge.by_key)]);
        crate::workers::in_parallel(sorts.collect(), |(hashes, sorted)| {
            // Sorting the first bytes beside each row spares nearly every look at the hashes themselves.
            let first_bytes = |hash: &KeyHash| u64::from(u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]));
            let mut rows: Vec<u64> = hashes.iter().zip(0..).map(|(hash, row)| first_bytes(hash) << 32 | row).collect();
            rows.sort_unstable();
            rows.chunk_by_mut(|a, b| a >> 32 == b >> 32)
                .for_each(|alike| alike.sort_by_key(|row| hashes[*row as u32 as usize]));
            *sorted = rows.into_iter().map(|row| row as u32).collect();
            Ok(())
        })?;
        Ok(graph)
    }

    fn read(&mut self, table: usize, input: &Input, selection: Option<&At<String>>) -> Result<()> {
        let fields =
            |keyed: &Keyed| keyed.key.iter().map(|name| input.field(name).cloned()).collect::<Result<Vec<_>>>();
        // Each end of an edge at this table: the edge, whether it is the parent's end, and its fields.
        let (mut ends, mut conditions) = (Vec::new(), Vec::new());
        for (index, edge) in self.edges.iter().enumerate() {
            if edge.child == table {
                ends.push((index, false, fields(&edge.spec.child)?));
            }
            if edge.parent == table {
                ends.push((index, true, fields(&edge.spec.parent)?));
                conditions.push((index, input.condition(edge.spec.parent_deleted.as_ref())?));
            }
        }
        let (selection, graph) = (input.condition(selection)?, Mutex::new(self));
        let take = |(): &mut (), rows: RecordBatch| {
            let hashes: Vec<_> =
                ends.iter().map(|(.., fields)| key_hashes(rows.columns(), fields)).collect::<Result<_>>()?;
            let deleted: Vec<_> =
                conditions.iter().map(|(_, condition)| holds(condition.as_deref(), &rows)).collect::<Result<_>>()?;
            let chosen = holds(selection.as_deref(), &rows)?;
            let graph = &mut **lock(&graph);
            for row in (0..rows.num_rows()).filter(|row| deleted.iter().any(|deleted| deleted[*row])) {
                for ((.., fields), hashes) in ends.iter().zip(&hashes) {
                    graph.labels.insert(hashes[row], input.shape.spell_key(rows.columns(), fields, row)?);
                }
            }
            let own = &mut graph.tables[table];
            let too_many = |_| Error::job(format!("`{}` has too many rows to follow its references", own.source));
            let end = u32::try_from(own.rows + rows.num_rows()).map_err(too_many)?;
            own.chosen.extend((own.rows as u32..end).zip(chosen).filter(|(_, chosen)| *chosen).map(|(row, _)| row));
            own.rows = end as usize;
            for ((edge, is_parent, _), hashes) in ends.iter().zip(hashes) {
                let edge = &mut graph.edges[*edge];
                if *is_parent { edge.keys.extend(hashes) } else { edge.references.extend(hashes) }
            }
            conditions.iter().zip(deleted).for_each(|((edge, _), deleted)| graph.edges[*edge].deleted.extend(deleted));
            Ok(())
        };
        drain(&*input.plan(None)?, &task_context(), || (), take).map(drop)
    }

    /// The topmost missing or deleted row above a broken `reference`, as an edge and its key. A missing row has no
    /// ancestors that anyone can know.
    pub fn lost_ancestor(&self, edge: usize, reference: KeyHash) -> (usize, KeyHash) {
        let above = |(edge, reference): &(usize, KeyHash)| {
            let own = &self.edges[*edge];
            let rows = own.parents(reference).iter().map(|row| *row as usize);
            let ups = self.edges.iter().enumerate().filter(|(_, up)| up.child == own.parent).cartesian_product(rows);
            ups.map(|((index, up), row)| (index, up.references[row]))
                .filter(|(up, reference)| self.edges[*up].is_broken(reference))
                .min()
        };
        let mut seen = std::collections::BTreeSet::new();
        let path: Vec<_> =
            std::iter::successors(Some((edge, reference)), above).take_while(|step| seen.insert(*step)).collect();
        path.last().copied().unwrap_or((edge, reference))
    }

    /// For each table, how many rows hang below the row with this key of `edge`'s parent, at any depth.
    pub fn rows_below(&self, edge: usize, key: KeyHash) -> Vec<u64> {
        let mut reached: Vec<Vec<bool>> = self.tables.iter().map(|table| vec![false; table.rows]).collect();
        let same_key = |other: &&Edge| {
            other.parent == self.edges[edge].parent
                && other.spec.parent.key.iter().map(|name| &name.value).eq(self.edges[edge]
                    .spec
                    .parent
                    .key
                    .iter()
                    .map(|name| &name.value))
        };
        let mut keys: Vec<(&Edge, KeyHash)> = self.edges.iter().filter(same_key).map(|edge| (edge, key)).collect();
        while let Some((edge, key)) = keys.pop() {
            for row in edge.children(&key).iter().map(|row| *row as usize) {
                if !std::mem::replace(&mut reached[edge.child][row], true) {
                    keys.extend(
                        self.edges.iter().filter(|down| down.parent == edge.child).map(|down| (down, down.keys[row])),
                    );
                }
            }
        }
        reached.iter().map(|rows| rows.iter().filter(|reached| **reached).count() as u64).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_nodes_on_a_cycle_are_found() {
        let next: [Option<usize>; 7] = [Some(1), Some(2), Some(1), None, Some(4), Some(3), Some(0)];
        assert_eq!(cycles(&next), [vec![1, 2], vec![4]]);
    }
}
