//! Lays judged rows out as the columns of the diff.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, ListArray, ListBuilder, RecordBatch,
    StringViewArray, StringViewBuilder, UInt32Array, new_null_array,
};
use datafusion::arrow::compute::kernels::{cmp, numeric, zip::zip};
use datafusion::arrow::compute::{cast, nullif, take};
use datafusion::arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef, TimeUnit, UInt32Type};
use indexmap::IndexSet;
use itertools::Itertools;

use super::later::Pairing;
use super::plan::{MatchPlan, Role};
use super::{carried, group};
use crate::breaks::{BreakId, column, mask};
use crate::check::Depth;
use crate::check::columns::{Namer, lineage_columns, storable, text_item};
use crate::check::judged::Judged;
use crate::check::shape::Columns;
use crate::error::{Error, Fault, Result};
use crate::join::Cell;
use crate::model::{CheckFiles, DiffColumn, Outcome, Side, Sides};
use crate::normalise::Kind;
use crate::source::file_and_row;
use crate::values::{Operation, as_decimal, calculate, common_number_type, digits_of, relabel, repeated, ticks};

/// Where a column's values come from.
#[derive(Clone, Copy)]
enum Take {
    /// Whichever side has a row.
    Either(Sides<usize>),
    Of(Side, usize),
    /// Of a shared field.
    Delta(usize),
}

pub struct Diff<'a> {
    plan: &'a MatchPlan<'a>,
    pub files: CheckFiles,
    takes: Vec<Take>,
    paths: Sides<StringViewArray>,
    codes: StringViewArray,
    names: StringViewArray,
    schema: std::sync::OnceLock<SchemaRef>,
}

impl<'a> Diff<'a> {
    pub fn new(plan: &'a MatchPlan, paths: &Sides<IndexSet<String>>) -> Self {
        let (mut namer, mut takes) = (Namer::new(&plan.setting.job.masks), Vec::new());
        let mut add = |field: &str, side: Option<Side>, part: &str, take: Take| {
            takes.extend(namer.add(field, side, part).then_some(take))
        };
        for index in &plan.key {
            let (name, columns) = (&plan.shared[*index].name, plan.columns(*index));
            add(name, None, DiffColumn::VALUE, Take::Either(columns.map(|columns| columns.value)));
            columns
                .map(|columns| columns.currency)
                .both()
                .inspect(|both| add(name, None, DiffColumn::CURRENCY, Take::Either(*both)));
        }
        let shared = plan
            .shared
            .iter()
            .enumerate()
            .map(|(index, field)| (&field.name, Some(index), plan.columns(index).map(Some)));
        let one_sided = Side::BOTH.into_iter().flat_map(|side| {
            let is_alone =
                move |(index, _): &(usize, &Columns)| plan.shared.iter().all(|field| field.fields[side] != *index);
            plan.shapes[side]
                .fields
                .iter()
                .enumerate()
                .filter(is_alone)
                .map(move |(_, field)| (&field.name, None, Sides::only(side, field)))
        });
        for (name, index, columns) in shared.chain(one_sided) {
            let role = index.map_or(Role::Context, |index| plan.shared[index].role);
            let sides = || Side::BOTH.into_iter().filter_map(|side| Some((side, columns[side]?)));
            let is_spelled = columns.both().is_some_and(|both| plan.spells_key(both.map(|own| own.value)));
            // A later pass pairs rows whose keys differ.
            if role != Role::Key || !plan.fallbacks.is_empty() || is_spelled {
                sides().for_each(|(side, own)| add(name, Some(side), DiffColumn::VALUE, Take::Of(side, own.value)));
                let has_delta = |index: &usize| {
                    role != Role::Key
                        && (plan.shared[*index].kind.is_number() || plan.shared[*index].kind.is_temporal())
                };
                index.filter(has_delta).inspect(|index| add(name, None, DiffColumn::DELTA, Take::Delta(*index)));
                for (side, own) in sides() {
                    own.currency
                        .inspect(|currency| add(name, Some(side), DiffColumn::CURRENCY, Take::Of(side, *currency)));
                }
            }
            for (side, own) in sides() {
                own.extras.iter().for_each(|(part, extra)| add(name, Some(side), part, Take::Of(side, *extra)));
                let fold = own.fold.filter(|_| plan.check.matching.carry_forward.is_some());
                fold.inspect(|fold| add(name, Some(side), carried::FOLD, Take::Of(side, *fold)));
            }
        }
        let (known, shown) = (&plan.setting.job.currencies, plan.amounts.iter().filter(|it| !plan.is_masked(**it)));
        Self {
            plan,
            files: CheckFiles {
                sealed_with: plan.sealed_with(),
                carries_forward: plan.check.matching.carry_forward.is_some(),
                amounts: shown.map(|index| plan.shared[*index].name.clone()).collect(),
                has_masked_amounts: plan.has_masked_gross(),
                lost_fields: plan.lost_fields(),
                not_compared: plan.not_compared(),
                ..namer.finish()
            },
            takes,
            paths: paths.as_ref().map(StringViewArray::from_iter_values),
            codes: StringViewArray::from_iter_values(known.all().map(|currency| known.code(currency))),
            names: StringViewArray::from_iter_values(plan.shared.iter().map(|field| &field.name)),
            schema: std::sync::OnceLock::new(),
        }
    }

    /// `outcome` is none for the members of groups.
    pub fn render(
        &self,
        rows: &Judged,
        ids: &[BreakId],
        outcome: Option<Outcome>,
        pairing: Pairing,
    ) -> Result<RecordBatch> {
        let pass = pairing.get_pass_name();
        let mut columns: Vec<(String, ArrayRef)> = Vec::new();
        let mut add = |name: &str, array: ArrayRef| columns.push((name.to_owned(), array));
        add(column::BREAK_ID, Arc::new(BreakId::column(ids.iter().copied().map(Some))));
        for (column, take) in self.files.columns.iter().zip(&self.takes) {
            let values = match *take {
                Take::Of(side, column) => rows.side(side)[column].clone(),
                Take::Either(columns) => {
                    let values = Sides::from_fn(|side| &rows.side(side)[columns[side]]);
                    either(values, &rows.present(Side::Left).into(), self.plan.spells_key(columns))?
                }
                Take::Delta(field) => self.delta(rows, field)?,
            };
            add(
                &column.name,
                match &column.part[..] {
                    _ if self.files.hides(&column.field) => self.hidden(column, values, rows, ids, outcome)?,
                    DiffColumn::CURRENCY => datafusion::arrow::compute::take(&self.codes, &values, None)?,
                    _ => storable(&values)?,
                },
            );
        }
        let (item, marks) = (text_item(), rows.differs());
        add(
            column::DIFFERS,
            Arc::new(ListArray::try_new(
                item.clone(),
                marks.offsets().clone(),
                take(&self.names, marks.values(), None)?,
                None,
            )?),
        );
        add(column::REASON, self.reasons(rows, outcome, pairing)?);
        if let Some(late) = self.plan.shapes.as_ref().map(|shape| shape.late).both() {
            add(
                column::PASS,
                pass.map_or_else(
                    || Ok(new_null_array(&DataType::Utf8View, rows.len())),
                    |pass| repeated(pass, rows.len()),
                )?,
            );
            let listed = Sides::from_fn(|side| rows.side(side)[late[side].candidates].as_string_view());
            let mut lists = ListBuilder::new(StringViewBuilder::new()).with_field(item.clone());
            for (left, right) in listed.left.iter().zip(listed.right) {
                lists.append_option(left.or(right).filter(|_| pass.is_none()).map(|lines| lines.lines().map(Some)));
            }
            add(column::CANDIDATES, Arc::new(lists.finish()));
        }
        for side in Side::BOTH {
            let (shape, arrays) = (&self.plan.shapes[side], rows.side(side));
            let lineage = arrays[shape.lineage].as_primitive::<Int64Type>();
            lineage_columns(side, lineage, &self.paths[side])?
                .into_iter()
                .for_each(|(name, values)| add(&name, values));
            if let Some(group) = shape.group {
                let counts =
                    arrays[group].as_binary_view().iter().map(|cell| Some(group::members(Cell::Bytes(cell?)) as i64));
                add(&column::of_side(side, column::MEMBERS), Arc::new(counts.collect::<Int64Array>()));
                let mut lists = ListBuilder::new(StringViewBuilder::new()).with_field(item.clone());
                for cell in arrays[group].as_binary_view() {
                    let name = |field: u32| Some(self.names.value(field as usize));
                    lists.append_option(cell.map(|cell| group::mixed(Cell::Bytes(cell)).map(name)));
                }
                add(&column::of_side(side, column::MIXED), Arc::new(lists.finish()));
            }
        }
        let fields = || columns.iter().map(|(name, array)| Field::new(name, array.data_type().clone(), true));
        let schema = self.schema.get_or_init(|| Schema::new(fields().collect::<Vec<_>>()).into()).clone();
        Ok(RecordBatch::try_new(schema, columns.into_iter().map(|(_, array)| array).collect())?)
    }

    /// What stands for a masked field's values. All that a run shows of its rows is taken from the diff.
    fn hidden(
        &self,
        column: &DiffColumn,
        values: ArrayRef,
        rows: &Judged,
        ids: &[BreakId],
        outcome: Option<Outcome>,
    ) -> Result<ArrayRef> {
        let (plan, secret) = (self.plan, &self.plan.setting.job.masks.secret);
        let Some(index) = plan.shared.iter().position(|field| field.name == column.field) else {
            return mask::starred(&values);
        };
        let field = &plan.shared[index];
        let shown = match field.role {
            _ if plan.sealed.left.contains(&field.fields.left) => values,
            Role::Compared => mask::sealed(&values, &field.name, Some(ids), secret)?,
            Role::Key => mask::starred(&values)?,
            Role::Context => return mask::starred(&values),
        };
        let sides = Side::BOTH.into_iter().filter(|side| column.side.is_none_or(|own| own == *side));
        let is_invalid = outcome == Some(Outcome::Invalid);
        let parts = sides.map(|side| plan.columns(index)[side].beside_value(rows.side(side), &self.codes, is_invalid));
        mask::sealed_with(shown, &parts.collect::<Result<Vec<_>>>()?.concat(), &field.name, ids, secret)
    }

    /// Left minus right: in seconds for times and in days for dates. Null if a value is, or the currencies differ.
    pub fn exact_delta(&self, rows: &Judged, field: usize) -> Result<ArrayRef> {
        let columns = self.plan.columns(field);
        let number = |side: Side| match &rows.side(side)[columns[side].value] {
            times if matches!(times.data_type(), DataType::Timestamp(..)) => {
                let (ticks, per_second) = ticks(times)?;
                relabel(
                    &as_decimal(&(Arc::new(ticks) as ArrayRef))?,
                    DataType::Decimal128(19, per_second.ilog10() as i8),
                )
            }
            dates if *dates.data_type() == DataType::Date32 => as_decimal(&relabel(dates, DataType::Int32)?),
            numbers => as_decimal(numbers),
        };
        let delta = calculate(&number(Side::Left)?, Operation::Subtract, &number(Side::Right)?)?;
        Ok(match columns.map(|columns| columns.currency).both() {
            Some(currencies) => nullif(
                &delta,
                &cmp::neq(&rows.side(Side::Left)[currencies.left], &rows.side(Side::Right)[currencies.right])?,
            )?,
            None => delta,
        })
    }

    fn delta(&self, rows: &Judged, field: usize) -> Result<ArrayRef> {
        let values = Sides::from_fn(|side| &rows.side(side)[self.plan.columns(field)[side].value]);
        if matches!(self.plan.shared[field].kind, Kind::Float { .. }) {
            let floats = Sides::try_from_fn(|side| cast(values[side], &DataType::Float64))?;
            return Ok(Arc::new(Float64Array::from(numeric::sub(&floats.left, &floats.right)?.to_data())));
        }
        let delta = self.exact_delta(rows, field)?;
        let is_wide = |array: &&ArrayRef| matches!(array.data_type(), DataType::Decimal256(..));
        // Most readers take a decimal of more than 38 digits for a float, so only wide values get a wide difference.
        Ok(match digits_of(delta.data_type()) {
            Some((_, scale)) if is_wide(&&delta) && !values.iter().any(is_wide) => {
                cast(&delta, &DataType::Decimal128(38, scale as i8))?
            }
            _ => delta,
        })
    }

    fn reasons(&self, rows: &Judged, outcome: Option<Outcome>, pairing: Pairing) -> Result<ArrayRef> {
        let sources = self.plan.shapes.as_ref().map(|shape| shape.source.as_str());
        let (left, problems) = (
            rows.present(Side::Left),
            Sides::from_fn(|side| rows.side(side)[self.plan.shapes[side].problem].as_string_view()),
        );
        let (offsets, marks) =
            (rows.differs().value_offsets(), rows.differs().values().as_primitive::<UInt32Type>().values());
        let differs = |row: usize| &marks[offsets[row] as usize..offsets[row + 1] as usize];
        let listed = |row: usize| {
            differs(row).iter().map(|field| self.names.value(*field as usize)).collect::<Vec<_>>().join(", ")
        };
        let reason = |row: usize| match outcome {
            Some(Outcome::Invalid) | None => {
                let own = Side::BOTH.into_iter().filter(|side| problems[*side].is_valid(row));
                own.map(|side| format!("{}: {}", sources[side], problems[side].value(row)))
                    .collect::<Vec<_>>()
                    .join("; ")
            }
            Some(Outcome::Matched) => "the rows agree".to_owned(),
            Some(Outcome::Tolerated) => format!("within tolerance: {}", listed(row)),
            Some(Outcome::Mismatch) => format!("differs: {}", listed(row)),
            Some(Outcome::Timing) if pairing == Pairing::Netting => "nets to zero with earlier open items".to_owned(),
            Some(Outcome::Timing) if rows.inside(Side::Left).value(row) && rows.inside(Side::Right).value(row) => {
                "one side has a newer version from the end of the period".to_owned()
            }
            Some(Outcome::Timing) => "the partner lies in another period".to_owned(),
            Some(Outcome::OnlyLeft) => format!("no partner in {}", sources.right),
            Some(Outcome::OnlyRight) => format!("no partner in {}", sources.left),
            Some(Outcome::Violation) if !differs(row).is_empty() => format!("changed: {}", listed(row)),
            Some(Outcome::Violation) if left.value(row) => format!("removed from {}", sources.right),
            Some(Outcome::Violation) => "a different row has the same key".to_owned(),
            Some(Outcome::Duplicate) => format!(
                "a surplus row under this key in {}",
                if left.value(row) { sources.left } else { sources.right }
            ),
        };
        // Neighbouring rows mostly share their reason, and then its text too.
        let is_own = matches!(outcome, Some(Outcome::Invalid | Outcome::Timing) | None);
        let (mut texts, mut places) = (StringViewBuilder::new(), Vec::with_capacity(rows.len()));
        let mut known = foldhash::HashMap::default();
        let kinds = (0..rows.len()).map(|row| (is_own.then_some(row), left.value(row), differs(row)));
        for (alike, kind) in kinds.dedup_by_with_count(|a, b| (a.0, a.1) == (b.0, b.1) && a.2.iter().eq(b.2)) {
            let count = known.len() as u32;
            let place = known.entry(kind).or_insert_with(|| {
                texts.append_option(Some(reason(places.len())).filter(|reason| !reason.is_empty()));
                count
            });
            places.resize(places.len() + alike, *place);
        }
        Ok(take(&texts.finish(), &UInt32Array::from(places), None)?)
    }

    /// How rows are named among the candidates of another: by key, file and row.
    pub fn labels(&self, side: Side, arrays: &[ArrayRef]) -> Result<ArrayRef> {
        let keys = self.plan.key.iter().map(|field| match &arrays[self.plan.columns(*field)[side].value] {
            keys if self.plan.is_masked(*field) => crate::values::spell(&mask::starred(keys)?),
            keys => crate::values::spell(keys),
        });
        let keys: Vec<StringViewArray> = keys.collect::<Result<_>>()?;
        let label = |(row, lineage): (usize, &i64)| {
            let key: Vec<&str> =
                keys.iter().map(|key| if key.is_valid(row) { key.value(row) } else { "no key" }).collect();
            let (file, number) = file_and_row(*lineage);
            format!("{} ({}:{number})", key.join(", "), self.paths[side].value(file)).replace(['\n', '\r'], " ")
        };
        let lineage = arrays[self.plan.shapes[side].lineage].as_primitive::<Int64Type>();
        Ok(Arc::new(StringViewArray::from_iter_values(lineage.values().iter().enumerate().map(label))))
    }
}

impl MatchPlan<'_> {
    /// Nanoseconds end in 2262, so no type of time holds both them and a key in the year 9999. Such a key is a
    /// surprise, after which the diff has these columns of the key as text.
    fn spells_key(&self, columns: Sides<usize>) -> bool {
        let is_finest = |side: Side| {
            matches!(self.shapes[side].data_type(columns[side]), DataType::Timestamp(TimeUnit::Nanosecond, _))
        };
        self.setting.depth == Depth::AllRows && is_finest(Side::Left) != is_finest(Side::Right)
    }
}

/// The left value where `has_left`, else the right, in a type that holds both.
fn either(values: Sides<&ArrayRef>, has_left: &BooleanArray, as_text: bool) -> Result<ArrayRef> {
    if as_text {
        return Ok(zip(has_left, &crate::values::spell(values.left)?, &crate::values::spell(values.right)?)?);
    }
    let common = match (values.left.data_type(), values.right.data_type()) {
        (left, right) if left == right => left.clone(),
        (DataType::Timestamp(left, zone), DataType::Timestamp(right, other)) => {
            DataType::Timestamp(TimeUnit::max(*left, *right), zone.clone().or(other.clone()))
        }
        (left, _) if left.is_floating() => DataType::Float64,
        (left, right) => common_number_type(left, right).unwrap_or(DataType::BinaryView),
    };
    let alike = Sides::try_from_fn(|side| cast(values[side], &common))?;
    if Side::BOTH.into_iter().any(|side| alike[side].null_count() > values[side].logical_null_count()) {
        return Err(Error::new(Fault::Surprise, "a key does not fit the type that both sides' keys are shown in"));
    }
    Ok(zip(has_left, &alike.left, &alike.right)?)
}
