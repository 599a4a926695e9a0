//! `references`: every child row has a parent that is not deleted, and no row is its own ancestor.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::array::{BooleanArray, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::DataType;
use itertools::Itertools;

use super::audit::{Audit, EachRow, Reporter, total_order};
use super::grace::Grace;
use super::graph::{Graph, KeyHash, all_references, key_hashes};
use super::lost::LostParents;
use super::{Integrity, Subject, Violations, Watcher};
use crate::breaks::{PreviousItems, column, text};
use crate::check::Setting;
use crate::check::feed::{NullKeys, holding};
use crate::check::input::{Input, Link, Opened, Request};
use crate::check::later_rows::ResolvingRows;
use crate::check::shape::{Columns, Shape};
use crate::error::Result;
use crate::job::{self, Keyed};
use crate::join::{Cell, Group, Join, JoinExec, Layout, Output, Resources, Roles, Rule, Settling, is_apart};
use crate::model::{Cause, CauseKind, Outcome, Side, Sides, counted};
use crate::normalise::Kind;
use crate::normalise::sql::Program;
use crate::source::Progress;
use crate::stage;
use crate::values::valid;

const MOST_CAUSES: usize = 5;
/// Stored runs hold this reason, which marks the violations that no parent resolves.
const CYCLE_REASON: &str = "the row is its own ancestor";

pub struct References<'a> {
    name: &'a str,
    spec: &'a job::References,
    /// The child is on the left.
    inputs: Sides<Input<'a>>,
    deleted: Sides<Option<Arc<Program>>>,
    grace: Option<Grace>,
    /// Each has one mark. A child's says whether it is young. A parent's is true if it is deleted, false if that cannot
    /// be told, and null if it is live.
    shapes: Sides<Arc<Shape>>,
    lost: LostParents,
}

impl<'a> References<'a> {
    pub fn new(setting: Setting<'a>, name: &'a str, spec: &'a job::References) -> Result<Self> {
        let (ends, conditions) =
            (Sides::new(&spec.child, &spec.parent), Sides::new(&spec.child_deleted, &spec.parent_deleted));
        let [child, parent] = Side::BOTH.map(|side| {
            Request::new(&setting, &ends[side].source, &ends[side].key).with_condition(conditions[side].as_ref())
        });
        let own_key =
            spec.parent.key.iter().filter(|_| *spec.child.source == *spec.parent.source).map(|name| name.value.clone());
        let child =
            child.with(own_key).reading(spec.grace.as_ref().map(|grace| &grace.field), Kind::Time { zoned: None });
        let links: Vec<Link> = spec.child.key.iter().zip(&spec.parent.key).map(|(a, b)| vec![(0, a), (1, b)]).collect();
        let mut opened = Opened::together(setting, &[child, parent], &links)?;
        let inputs = Sides::try_from_fn(|side| opened.remove(0).into_input(&ends[side].key, NullKeys::Match))?;
        let key = spec.child.key.iter().map(|name| inputs.left.field(name).cloned()).collect::<Result<_>>()?;
        Ok(Self {
            name,
            spec,
            deleted: Sides::try_from_fn(|side| inputs[side].condition(conditions[side].as_ref()))?,
            grace: spec.grace.as_ref().map(|grace| Grace::new(&setting, grace, &inputs.left)).transpose()?.flatten(),
            shapes: inputs.as_ref().map(|input| Arc::new(Shape::clone(&input.shape).with_marks(&[DataType::Boolean]))),
            lost: LostParents::new(inputs.left.shape.clone(), key),
            inputs,
        })
    }

    /// A valid child that is deleted or refers to nothing needs no parent, and a parent with no key answers nobody.
    fn rows(&self, side: Side, plan: stage::Plan) -> Result<stage::Plan> {
        let (shape, deleted, grace) = (self.shapes[side].clone(), self.deleted[side].clone(), self.grace.clone());
        let key: Vec<usize> = self.inputs[side].key.iter().map(|field| shape.fields[*field].value).collect();
        let needs_key = side == Side::Right || !self.spec.required;
        stage::map(plan, &self.shapes[side].schema, move |rows| {
            let count = rows.num_rows();
            let (is_deleted, mut arrays) = match &deleted {
                Some(deleted) => holding(deleted, &rows, shape.problem, "")?,
                None => (BooleanBuffer::new_unset(count), rows.columns().to_vec()),
            };
            let (all, is_invalid) = (BooleanBuffer::new_set(count), valid(&arrays[shape.problem]));
            let has_key = key.iter().filter(|_| needs_key).fold(all, |all, column| &all & &valid(rows.column(*column)));
            let (mark, keep) = match side {
                Side::Left => {
                    let young = grace.as_ref().map(|grace| grace.is_young(&rows)).transpose()?;
                    (young.unwrap_or_else(|| BooleanArray::new_null(count)), &(&has_key & &!&is_deleted) | &is_invalid)
                }
                Side::Right => {
                    let may_be_deleted = if deleted.is_some() { &is_deleted | &is_invalid } else { is_deleted.clone() };
                    (BooleanArray::new(is_deleted, Some(may_be_deleted.into())), has_key)
                }
            };
            arrays.push(Arc::new(mark));
            Ok(filter_record_batch(&RecordBatch::try_new(shape.schema.clone(), arrays)?, &keep.into())?)
        })
    }

    fn fields(&self, keyed: &Keyed) -> Result<Vec<Columns>> {
        keyed.key.iter().map(|name| self.inputs.left.field(name).cloned()).collect()
    }

    /// Reports the rows of a source that refers to itself that are their own ancestors.
    fn cycles(&self, graph: &Graph, setting: &Setting, violations: &Violations) -> Result<()> {
        let Some(edge) = graph.edges.iter().find(|edge| edge.check == self.name && edge.child == edge.parent) else {
            return Ok(());
        };
        let rows: HashSet<_> =
            edge.rows_in_cycles().into_iter().map(|row| (edge.keys[row], edge.references[row])).collect();
        if rows.is_empty() {
            return Ok(());
        }
        let (input, shape, problem) = (&self.inputs.left, &self.shapes.left, self.shapes.left.problem);
        let (own, reference) = (self.fields(&self.spec.parent)?, self.fields(&self.spec.child)?);
        let on_cycle = stage::map(self.rows(Side::Left, input.plan_again()?)?, &shape.schema, move |batch| {
            let links = key_hashes(batch.columns(), &own)?.into_iter().zip(key_hashes(batch.columns(), &reference)?);
            // The invalid rows have been reported.
            let keep =
                &links.map(|link| rows.contains(&link)).collect::<BooleanBuffer>() & &!&valid(batch.column(problem));
            Ok(filter_record_batch(&batch, &keep.into())?)
        })?;
        let audit = Audit::new(shape, &input.key_columns(), &[])?;
        let rule =
            EachRow { reporter: audit.reporter.clone(), reason: CYCLE_REASON.to_owned(), first_ordinal: 1 << 31 };
        violations.take(&audit.join(on_cycle, rule, setting, input.room())?, None)
    }

    /// Groups the violations under their lost ancestors, the costliest first.
    fn causes(&self, lost: BTreeMap<KeyHash, (String, u64)>, graph: Option<&Graph>) -> Vec<Cause> {
        let edge = graph.and_then(|graph| Some((graph, graph.edges.iter().position(|edge| edge.check == self.name)?)));
        let mut ancestors = BTreeMap::<(usize, KeyHash), (String, u64)>::new();
        for (key, (label, count)) in lost {
            let top = edge.map_or((0, key), |(graph, edge)| graph.lost_ancestor(edge, key));
            let label = graph.and_then(|graph| graph.labels.get(&top.1)).cloned().unwrap_or(label);
            ancestors.entry(top).or_insert((label, 0)).1 += count;
        }
        let cause = |((edge, key), (label, breaks)): ((usize, KeyHash), (String, u64))| {
            let parent = graph.map_or(&self.spec.parent.source, |graph| &graph.edges[edge].spec.parent.source).as_str();
            let below = graph
                .iter()
                .flat_map(|graph| graph.tables.iter().zip(graph.rows_below(edge, key)))
                .filter(|(_, rows)| *rows > 0);
            let below: Vec<_> =
                below.map(|(table, rows)| (rows, format!("{} of {}", counted(rows, "row"), table.source))).collect();
            let reach = match below.iter().map(|(rows, _)| rows).sum::<u64>() {
                all if all > breaks => {
                    format!(", and with it the way to {}", below.iter().map(|(_, words)| words).join(" and "))
                }
                _ if breaks > 1 => String::new(),
                _ => return None,
            };
            Some(Cause {
                kind: CauseKind::LostAncestor,
                field: self.spec.child.key.first().map(|name| name.value.clone()),
                finding: format!("{parent} has lost {label}{reach}."),
                breaks,
                amounts: Vec::new(),
                cure: format!("Restore that row of {parent}, or remove what hangs below it."),
                yaml: None,
            })
        };
        ancestors
            .into_iter()
            .k_largest_by_key(MOST_CAUSES, |(top, (_, breaks))| (*breaks, *top))
            .filter_map(cause)
            .collect()
    }
}

struct HasParent {
    reporter: Reporter,
    /// The child's columns.
    key: Vec<usize>,
    parent: Reporter,
}

impl HasParent {
    /// Why a parent may or may not be deleted, if one's row cannot be read.
    fn doubt(&self, parents: &Group) -> Result<Option<String>> {
        let Reporter { shape, layout } = &self.parent;
        let problem = |row: &[u8]| match (layout.cell(row, shape.marks[0]), layout.cell(row, shape.problem)) {
            (Cell::Whole(0), Cell::Bytes(problem)) => Some(String::from_utf8_lossy(problem).into_owned()),
            _ => None,
        };
        let problem = parents.rows().process_results(|rows| rows.filter_map(|row| problem(&row)).min())?;
        Ok(problem.map(|problem| format!("its row in {} may be deleted: {problem}", shape.source)))
    }
}

impl Rule for HasParent {
    fn is_quiet(&self, rows: Sides<&[&[u8]]>) -> bool {
        rows.left.is_empty()
            || rows.right.iter().any(|parent| !is_apart(parent)) && !rows.left.iter().any(|child| is_apart(child))
    }

    fn judge(&self, rows: Sides<Group>, out: &mut Output) -> Result<()> {
        let Reporter { shape, layout } = &self.reporter;
        let valid = if rows.left.is_empty() { 0 } else { self.reporter.invalid_rows(&rows.left, out)? };
        if rows.right.rows().process_results(|mut parents| parents.any(|parent| !is_apart(&parent)))? {
            return Ok(());
        }
        let (parent, doubt) = (&self.parent.shape.source, self.doubt(&rows.right)?);
        let lost = match rows.right.is_empty() {
            true => format!("{parent} has no such row"),
            false => format!("its row in {parent} is deleted"),
        };
        for (ordinal, row) in rows.left.rows().take(valid).enumerate() {
            let row = row?;
            let cells = layout.cells(&row);
            let outcome = if cells[shape.marks[0]] == Cell::Whole(1) { Outcome::Timing } else { Outcome::Violation };
            let (outcome, reason) = match &doubt {
                Some(doubt) => (Outcome::Invalid, doubt.as_str()),
                None if self.key.iter().any(|column| cells[*column].is_null()) => {
                    (outcome, "the reference is required")
                }
                None => (outcome, lost.as_str()),
            };
            self.reporter.report(&cells, outcome, ordinal, reason, out)?;
        }
        Ok(())
    }
}

impl Integrity for References<'_> {
    fn inputs(&self) -> Vec<&Input<'_>> {
        self.inputs.iter().collect()
    }

    fn subject(&self) -> Subject {
        Subject { shape: self.shapes.left.clone(), ..Subject::of(&self.inputs.left) }
    }

    fn join(&self, setting: &Setting, progress: Option<Progress>) -> Result<JoinExec> {
        let (shapes, keys) = (&self.shapes, self.inputs.as_ref().map(Input::key_columns));
        let loose = shapes.as_ref().map(|shape| shape.loose);
        let roles = Roles {
            key: keys.left.iter().zip(&keys.right).map(|(a, b)| Sides::new(*a, *b)).chain([loose]).collect(),
            apart: Sides::new(Some(shapes.left.problem), Some(shapes.right.marks[0])),
            order: Sides::new(total_order(&shapes.left, &[]), Vec::new()),
            ..Roles::default()
        };
        let layouts = Layout::both(shapes.as_ref().map(|shape| shape.schema.clone()), &roles)?;
        let [reporter, parent] =
            Side::BOTH.map(|side| Reporter { shape: shapes[side].clone(), layout: layouts[side].clone() });
        let rule = HasParent { reporter, key: keys.left, parent };
        let rooms = self.inputs.as_ref().map(Input::room);
        let (memory, expected_bytes) = (rooms.left.0.min(rooms.right.0), rooms.left.1 + rooms.right.1);
        let resources = Resources { memory, threads: setting.budget.threads, held: Side::Right, expected_bytes };
        let inputs = Sides::try_from_fn(|side| self.rows(side, self.inputs[side].plan(progress.clone())?))?;
        Ok(JoinExec::new(Join { inputs, layouts, rule: Arc::new(rule), settling: Settling::Lookups, resources }))
    }

    fn watcher(&self) -> Option<&dyn Watcher> {
        Some(&self.lost)
    }

    fn resolve_items(&self, setting: &Setting, previous: &PreviousItems, _: &Violations) -> Result<()> {
        let (Sides { left: children, right: parents }, shape) = (&self.inputs, &self.shapes.right);
        let deletion_mark = shape.marks[0];
        let plan = stage::map(self.rows(Side::Right, parents.plan_again()?)?, &shape.schema, move |rows| {
            Ok(filter_record_batch(&rows, &(!&valid(rows.column(deletion_mark))).into())?)
        })?;
        let key = children.key.iter().zip(&parents.key);
        let key = key.map(|(child, parent)| (children.shape.fields[*child].name.as_str(), &shape.fields[*parent]));
        let lacks_parent = |items: &RecordBatch| {
            Ok(text(items, column::REASON)?.iter().map(|reason| reason.is_some_and(|it| it != CYCLE_REASON)).collect())
        };
        let live_parents = ResolvingRows { plan, shape, key: key.collect(), room: parents.room() };
        live_parents.resolve_items(setting, previous, Side::Left, lacks_parent)
    }

    fn conclude(&self, setting: &Setting, violations: &Violations) -> Result<u64> {
        let rows = self.inputs.left.reading()?.rows.in_scope();
        let lost = self.lost.take();
        let (child, parent, any_lost) = (&*self.spec.child.source, &*self.spec.parent.source, !lost.is_empty());

        // The graph is loaded only where there are levels: above a deleted parent, or below the child.
        let all = all_references(setting.job);
        let is_above = |other: &job::References| *other.child.source == *parent && self.spec.parent_deleted.is_some();
        let has_levels = any_lost && all.clone().any(|(_, other)| *other.parent.source == *child || is_above(other));
        let wanted: Vec<_> = all.filter(|(name, _)| has_levels || *name == self.name && child == parent).collect();
        let graph = (!wanted.is_empty()).then(|| Graph::load(*setting, wanted, None)).transpose()?;
        graph.iter().try_for_each(|graph| self.cycles(graph, setting, violations))?;
        violations.explain(self.causes(lost, graph.as_ref()));
        Ok(rows)
    }
}
