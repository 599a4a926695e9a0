//! `states`: the combined states that several sources may have for one key. Their rows are stacked in one shape.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int8Array, RecordBatch, new_null_array};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use itertools::Itertools;

use super::audit::{Audit, Reporter};
use super::grace::Grace;
use super::{Integrity, Subject, Violations};
use crate::check::Setting;
use crate::check::feed::NullKeys;
use crate::check::input::{Input, Link, Opened, Request};
use crate::check::shape::{FieldTypes, Shape};
use crate::error::{Error, Result};
use crate::job::{self, ANY};
use crate::join::{Cell, Group, JoinExec, Output, Rule, is_apart};
use crate::model::{Outcome, Sides};
use crate::normalise::Kind;
use crate::source::{Progress, lineage_of};
use crate::stage;

pub struct States<'a> {
    spec: &'a job::States,
    inputs: Vec<(Input<'a>, Option<Grace>)>,
    /// For each state, the input that has it.
    owners: Vec<usize>,
    /// The key, the states, and two marks: the row's input, and whether it is young.
    shape: Arc<Shape>,
}

impl<'a> States<'a> {
    pub fn new(setting: Setting<'a>, spec: &'a job::States) -> Result<Self> {
        let sources: Vec<&str> = spec.fields.iter().map(|own| own.source.as_str()).unique().collect();
        let owners: Vec<usize> =
            spec.fields.iter().filter_map(|own| sources.iter().position(|source| *source == *own.source)).collect();
        let grace_in = |source: &str| {
            spec.grace.as_ref().filter(|grace| grace.source.as_ref().is_none_or(|named| named == source))
        };
        let request = |source: &&str| {
            let states = spec.fields.iter().filter(|own| *own.source == *source).map(|own| &own.field);
            Request::new(&setting, source, spec.key.iter().chain(states))
                .reading(grace_in(source).map(|grace| &grace.field), Kind::Time { zoned: None })
        };
        let links: Vec<Link> =
            spec.key.iter().map(|name| (0..sources.len()).map(|input| (input, name)).collect()).collect();
        let mut opened = Opened::together(setting, &sources.iter().map(request).collect::<Vec<_>>(), &links)?;

        let mut types = Vec::new();
        let keys = spec.key.iter().map(|name| (name.as_str(), 0, name));
        if let Some(own) =
            spec.fields.iter().find(|own| setting.job.masks.hides(&own.field) && !setting.job.masks.hides(&own.name))
        {
            let error = Error::job(format!("`{}` is masked, and would show under the name `{}`", *own.field, own.name));
            return Err(error.at(&own.field.place).help("call the state by the field's own name"));
        }
        for (name, input, field) in
            keys.chain(spec.fields.iter().zip(&owners).map(|(own, input)| (&own.name[..], *input, &own.field)))
        {
            if types.len() >= spec.key.len() {
                opened[input].spell(field)?;
            }
            let own = opened[input].types[opened[input].find(field)?].clone();
            types.push(FieldTypes { name: name.to_owned(), has_fold: false, extras: Vec::new(), ..own });
        }
        let shape = Arc::new(
            Shape::new(&sources.join(", "), &setting.job.masks, &types, false, false)
                .with_marks(&[DataType::Int8, DataType::Boolean]),
        );

        let mut inputs = Vec::new();
        for (opened, source) in opened.into_iter().zip(&sources) {
            let grace = grace_in(source).filter(|grace| grace.source.is_some() || opened.find(&grace.field).is_ok());
            let input = opened.into_input(&spec.key, NullKeys::Invalid)?;
            let grace = grace.map(|grace| Grace::new(&setting, grace, &input)).transpose()?;
            inputs.push((input, grace));
        }
        if let Some(grace) = spec.grace.as_ref().filter(|_| inputs.iter().all(|(_, grace)| grace.is_none())) {
            let error = Error::job(format!("none of this check's sources has a field `{}`", *grace.field));
            return Err(error.at(&grace.field.place).help("name a time field, such as `orders.created_at`"));
        }
        Ok(Self {
            spec,
            inputs: inputs.into_iter().map(|(input, grace)| (input, grace.flatten())).collect(),
            owners,
            shape,
        })
    }

    /// One input's rows in the common shape. Its files follow the `first_file` of those before.
    fn stacked(&self, number: usize, first_file: usize, progress: Option<Progress>) -> Result<stage::Plan> {
        let ((input, grace), shape) = (&self.inputs[number], self.shape.clone());
        let (keys, states) = shape.fields.split_at(self.spec.key.len());
        let mut moves: Vec<(usize, usize)> =
            input.key_columns().into_iter().zip(keys.iter().flat_map(|key| key.identity())).collect();
        for ((own, state), _) in
            self.spec.fields.iter().zip(states).zip(&self.owners).filter(|(_, owner)| **owner == number)
        {
            moves.push((input.field(&own.field)?.value, state.value));
        }
        moves.extend([(input.shape.problem, shape.problem), (input.shape.loose, shape.loose)]);
        let (grace, lineage, offset) = (grace.clone(), input.shape.lineage, lineage_of(first_file, 0));
        stage::map(input.plan(progress)?, &self.shape.schema, move |rows| {
            let mut arrays: Vec<Option<ArrayRef>> = vec![None; shape.schema.fields().len()];
            moves.iter().for_each(|(from, to)| arrays[*to] = Some(rows.column(*from).clone()));
            arrays[shape.lineage] = Some(Arc::new(
                rows.column(lineage).as_primitive::<Int64Type>().unary::<_, Int64Type>(|own| own + offset),
            ));
            arrays[shape.marks[0]] = Some(Arc::new(Int8Array::from_value(number as i8, rows.num_rows())));
            arrays[shape.marks[1]] =
                grace.as_ref().map(|grace| grace.is_young(&rows)).transpose()?.map(|young| Arc::new(young) as _);
            let filled = arrays
                .into_iter()
                .zip(shape.schema.fields())
                .map(|(array, field)| array.unwrap_or_else(|| new_null_array(field.data_type(), rows.num_rows())));
            Ok(RecordBatch::try_new(shape.schema.clone(), filled.collect())?)
        })
    }
}

/// A list that is made for every key, so not on the heap.
type Few<T> = smallvec::SmallVec<T, 4>;

struct Whitelist {
    reporter: Reporter,
    /// For each state, its input and its field in the shape.
    states: Vec<(usize, usize)>,
    inputs: usize,
    allowed: Vec<Vec<Option<String>>>,
}

impl Whitelist {
    fn input_of(&self, row: &[u8]) -> usize {
        self.reporter.layout.cell(row, self.reporter.shape.marks[0]).whole().unwrap_or(0) as usize
    }

    /// None where the state's source has no row.
    fn state<'a>(&self, rows: &[Option<&'a [u8]>], (input, field): (usize, usize)) -> Option<Cell<'a>> {
        rows[input].map(|row| self.reporter.layout.cell(row, self.reporter.shape.fields[field].value))
    }

    /// `rows` has at most one of each input.
    fn allows(&self, rows: &[Option<&[u8]>]) -> bool {
        let states: Few<Option<Cell>> = self.states.iter().map(|state| self.state(rows, *state)).collect();
        let fits = |(allowed, state): (&Option<String>, &Option<Cell>)| match (allowed, state) {
            (Some(allowed), Some(state)) => allowed == ANY || *state == Cell::Bytes(allowed.as_bytes()),
            _ => allowed.is_none() && state.is_none(),
        };
        self.allowed.iter().any(|allowed| allowed.iter().zip(&states).all(fits))
    }
}

impl Rule for Whitelist {
    fn is_quiet(&self, rows: Sides<&[&[u8]]>) -> bool {
        let mut of_input: Few<_> = std::iter::repeat_n(None, self.inputs).collect();
        rows.left.iter().all(|row| !is_apart(row) && of_input[self.input_of(row)].replace(*row).is_none())
            && self.allows(&of_input)
    }

    /// Where a source has several rows for the key, every combination must be allowed.
    fn judge(&self, rows: Sides<Group>, out: &mut Output) -> Result<()> {
        let (rows, Reporter { shape, layout }) = (rows.left, &self.reporter);
        if self.reporter.invalid_rows(&rows, out)? < rows.len() {
            return Ok(());
        }
        let (mut distinct, mut is_young) = (vec![Vec::<Vec<u8>>::new(); self.inputs], false);
        for row in rows.rows() {
            let row = row?;
            let same = |other: &Vec<u8>| {
                self.states
                    .iter()
                    .map(|(_, field)| shape.fields[*field].value)
                    .all(|c| layout.cell(&row, c) == layout.cell(other, c))
            };
            is_young |= layout.cell(&row, shape.marks[1]) == Cell::Whole(1);
            let own = &mut distinct[self.input_of(&row)];
            if !own.last().is_some_and(same) {
                own.push(row.into_owned());
            }
        }
        let choices = distinct.iter().map(|rows| (0..rows.len().max(1)).map(|row| rows.get(row).map(Vec::as_slice)));
        let Some(combination) = choices.multi_cartesian_product().find(|combination| !self.allows(combination)) else {
            out.settle(Sides::new(rows.len() as u64, 0));
            return Ok(());
        };
        let Some(first) = combination.iter().flatten().next() else { return Ok(()) };
        let (mut cells, mut words) = (layout.cells(first), Vec::new());
        for (input, field) in &self.states {
            let (state, field) = (self.state(&combination, (*input, *field)), &shape.fields[*field]);
            cells[field.value] = state.unwrap_or(Cell::Null);
            words.push(match state {
                Some(state) => format!("{} {}", field.name, self.reporter.spell(field, state)?),
                None => format!("no {}", field.name),
            });
        }
        let outcome = if is_young { Outcome::Timing } else { Outcome::Violation };
        self.reporter.report(&cells, outcome, 0, &format!("{} is not allowed", words.join(" with ")), out)
    }
}

impl Integrity for States<'_> {
    fn inputs(&self) -> Vec<&Input<'_>> {
        self.inputs.iter().map(|(input, _)| input).collect()
    }

    fn subject(&self) -> Subject {
        let key: Vec<usize> = (0..self.spec.key.len()).collect();
        let key_columns = key.iter().flat_map(|field| self.shape.fields[*field].identity()).collect();
        Subject {
            shape: self.shape.clone(),
            key,
            key_columns,
            paths: self.inputs.iter().flat_map(|(input, _)| input.paths()).collect(),
        }
    }

    fn join(&self, setting: &Setting, progress: Option<Progress>) -> Result<JoinExec> {
        let (mut plans, mut files) = (Vec::new(), 0);
        for (number, (input, _)) in self.inputs.iter().enumerate() {
            plans.push(self.stacked(number, files, progress.clone())?);
            files += input.paths().len();
        }
        let audit = Audit::new(&self.shape, &self.subject().key_columns, &[self.shape.marks[0]])?;
        let states = self.owners.iter().copied().zip(self.spec.key.len()..).collect();
        let rule = Whitelist {
            reporter: audit.reporter.clone(),
            states,
            inputs: self.inputs.len(),
            allowed: self.spec.allowed.clone(),
        };
        let rooms = self.inputs.iter().map(|(input, _)| input.room());
        let room = rooms.fold((usize::MAX, 0), |all, own| (all.0.min(own.0), all.1 + own.1));
        audit.join(stage::chain(plans, &self.shape.schema, setting.budget.threads)?, rule, setting, room)
    }

    fn conclude(&self, _: &Setting, violations: &Violations) -> Result<u64> {
        Ok(violations.keys())
    }
}
