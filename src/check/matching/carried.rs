//! `carry_forward`: brings the previous run's open items back into the shape of this run's rows.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, BinaryViewArray, Int8Array, Int64Array, RecordBatch, UInt16Array, new_null_array,
};
use datafusion::arrow::compute::{cast, filter, filter_record_batch};
use datafusion::arrow::datatypes::{DataType, Int64Type, TimeUnit};
use indexmap::IndexSet;
use itertools::Itertools;

use super::MatchCheck;
use super::group;
use super::plan::MatchPlan;
use crate::breaks::{BreakId, Folder, PreviousItems, Sighting, StoredRun, column, text};
use crate::check::Setting;
use crate::check::shape::FieldTypes;
use crate::error::{Error, Result};
use crate::events::State;
use crate::model::{CheckFiles, DiffColumn, Outcome, Side, Sides, find_name};
use crate::normalise::Kind;
use crate::source::lineage_of;
use crate::stage::Spool;
use crate::values::{common_number_type, valid};

/// The fields of one side as the previous run's open items hold them.
pub type StoredFields = Vec<FieldTypes>;

pub const CUTOFF: &str = "cutoff";
pub const CARRY_FORWARD: &str = "carry_forward";
/// The part of a local time that an open item needs to keep both of its readings: the seconds between them.
pub const FOLD: &str = "fold";

/// The run to carry rows from, if the check does.
pub fn source<'a>(setting: &Setting<'a>, check: MatchCheck) -> Option<(&'a StoredRun, &'a CheckFiles)> {
    let run = setting.previous.filter(|_| check.matching.carry_forward.is_some())?;
    Some((run, run.manifest.checks.get(&*check.name)?))
}

pub fn stored_fields(setting: &Setting, check: MatchCheck) -> Result<Sides<StoredFields>> {
    let Some((run, files)) = source(setting, check) else { return Ok(Sides::default()) };
    let Some(schema) = run.schema(&check.name, Folder::Open)? else { return Ok(Sides::default()) };
    let type_of = |column: &DiffColumn| Some(schema.field_with_name(&column.name).ok()?.data_type().clone());
    Ok(Sides::from_fn(|side| {
        let field = |name: &String| {
            let value = type_of(files.find(name, side, DiffColumn::VALUE)?)?;
            let kind =
                if files.find(name, side, DiffColumn::CURRENCY).is_some() { Kind::Money } else { Kind::of(&value) };
            let is_extra = |column: &&DiffColumn| {
                column.field == *name
                    && column.side == Some(side)
                    && ![DiffColumn::VALUE, DiffColumn::CURRENCY, FOLD].contains(&&*column.part)
            };
            let extras = files
                .columns
                .iter()
                .filter(is_extra)
                .filter_map(|column| Some((column.part.clone(), type_of(column)?)));
            let has_fold = files.find(name, side, FOLD).is_some();
            Some(FieldTypes { name: name.clone(), is_aside: false, kind, value, has_fold, extras: extras.collect() })
        };
        files.columns.iter().map(|column| &column.field).unique().filter_map(field).collect()
    }))
}

/// Widens this run's types where the stored rows need more digits.
pub fn make_room(
    types: &mut Sides<Vec<FieldTypes>>,
    stored: &Sides<StoredFields>,
    setting: &Setting,
    check: MatchCheck,
) -> Result<()> {
    for side in Side::BOTH {
        for field in types[side].iter_mut().filter(|field| !setting.job.masks.hides(&field.name)) {
            let Some(index) = find_name(&field.name, stored[side].iter().map(|old| old.name.as_str())).one() else {
                continue;
            };
            let old = &stored[side][index];
            let wider = match (&field.value, &old.value) {
                _ if (field.kind == Kind::Money) != (old.kind == Kind::Money) => None,
                (new, old) if new == old => continue,
                (DataType::Timestamp(new, zone), DataType::Timestamp(old, other))
                    if zone.is_some() == other.is_some() =>
                {
                    Some(DataType::Timestamp(TimeUnit::max(*new, *old), zone.clone()))
                }
                // A column of nothing but nulls has whatever type its writer made up.
                _ if matches!(field.kind, Kind::Unknown | Kind::Time { zoned: None }) => Some(old.value.clone()),
                (new, old) if new.is_floating() && old.is_floating() => Some(DataType::Float64),
                (new, old) => common_number_type(new, old),
            };
            let is_used = !super::fields::is_named(&field.name, check.matching.ignore.iter(), &[&field.name]);
            match wider {
                Some(wider) => {
                    field.kind =
                        if matches!(field.kind, Kind::Money | Kind::Decimal) { field.kind } else { Kind::of(&wider) };
                    field.value = wider;
                }
                None if is_used => {
                    let period = setting.previous.map_or("", |run| &run.summary.period);
                    return Err(Error::job(format!(
                        "`{}` is {} now, but {} in the items left open in {period}",
                        field.name, field.kind, old.kind
                    ))
                    .at(&check.name.place)
                    .help("run the earlier periods again with this job: tieout backfill JOB --from FIRST --to LAST"));
                }
                None => {}
            }
        }
    }
    Ok(())
}

fn column_of<'a>(batch: &'a RecordBatch, name: &str) -> Result<&'a ArrayRef> {
    batch
        .column_by_name(name)
        .ok_or_else(|| Error::input(format!("the previous run's rows lack `{name}`")).help("run that period again"))
}

impl MatchPlan<'_> {
    /// The files that the rows of the previous run's open items came from, if the check carries them.
    pub(super) fn list_carried_paths(&self) -> Result<Sides<IndexSet<String>>> {
        let mut paths = Sides::<IndexSet<String>>::default();
        let Some((run, _)) = source(&self.setting, self.check) else { return Ok(paths) };
        let names = Sides::from_fn(|side| column::of_side(side, column::FILE));
        for part in run.parts(&self.check.name, Folder::Open) {
            for batch in part?.batches(|name| names.iter().any(|own| own == name)) {
                let batch = batch?;
                for side in Side::BOTH {
                    let files = batch.column_by_name(&names[side]).into_iter().flat_map(|files| files.as_string_view());
                    for path in files.flatten().dedup() {
                        if !paths[side].contains(path) {
                            paths[side].insert(path.to_owned());
                        }
                    }
                }
            }
        }
        Ok(paths)
    }

    /// Adds the rows of the items that later rows may clear to `spools`. `paths` includes the files of those rows.
    pub(super) fn restore_carried_items(
        &self,
        previous: &PreviousItems,
        paths: &Sides<IndexSet<String>>,
        spools: &Sides<Spool>,
    ) -> Result<()> {
        previous.for_each_carried(|items, indexes| {
            Side::BOTH.into_iter().try_for_each(|side| {
                let has_side = valid(column_of(&items, &column::of_side(side, column::ROW))?).into();
                let (items, indexes) = (filter_record_batch(&items, &has_side)?, filter(&indexes, &has_side)?);
                spools[side].push(&self.restore(side, &items, indexes, previous.get_files(), &paths[side])?)
            })
        })
    }

    fn restore(
        &self,
        side: Side,
        items: &RecordBatch,
        indexes: ArrayRef,
        files: &CheckFiles,
        paths: &IndexSet<String>,
    ) -> Result<RecordBatch> {
        let (shape, known) = (&self.shapes[side], &self.setting.job.currencies);
        let mut arrays: Vec<ArrayRef> =
            shape.schema.fields().iter().map(|field| new_null_array(field.data_type(), items.num_rows())).collect();
        let stored_names: Vec<&str> = files.columns.iter().map(|column| column.field.as_str()).unique().collect();
        for field in &shape.fields {
            let Some(name) = find_name(&field.name, stored_names.iter().copied()).one() else { continue };
            let stored = |part: &str| items.column_by_name(&files.find(stored_names[name], side, part)?.name);
            let extras = field.extras.iter().map(|(part, column)| (&part[..], *column));
            for (part, column) in
                extras.chain([(DiffColumn::VALUE, field.value)]).chain(field.fold.map(|it| (FOLD, it)))
            {
                // Only context can have changed beyond what a cast bridges: see `make_room`.
                if let Some(Ok(values)) = stored(part).map(|values| cast(values, shape.data_type(column))) {
                    arrays[column] = values;
                }
            }
            if let Some((column, codes)) = field.currency.zip(stored(DiffColumn::CURRENCY)) {
                let currencies = known.of_codes(codes.as_string_view().iter());
                arrays[column] = Arc::new(UInt16Array::new(currencies.into(), codes.nulls().cloned()));
            }
        }
        let of_side = |name| column_of(items, &column::of_side(side, name));
        let rows =
            of_side(column::FILE)?.as_string_view().iter().zip(of_side(column::ROW)?.as_primitive::<Int64Type>());
        let lineage = rows.map(|(path, row)| {
            lineage_of(paths.get_index_of(path.unwrap_or("")).unwrap_or(0), row.unwrap_or(0) as u64)
        });
        arrays[shape.lineage] = Arc::new(lineage.collect::<Int64Array>());
        if let Some((column, counts)) = shape.group.zip(of_side(column::MEMBERS).ok()) {
            let cell = |(count, mixed): (Option<i64>, Option<ArrayRef>)| {
                let place = |name| find_name(name, self.shared.iter().map(|field| field.name.as_str())).one();
                let fields = mixed.iter().flat_map(|names| names.as_string_view()).flatten().filter_map(place);
                Some(group::cell_of(count? as u64, fields.map(|field| field as u32)))
            };
            let mixed = cast(of_side(column::MIXED)?, &DataType::new_list(DataType::Utf8View, true))?;
            let cells = counts.as_primitive::<Int64Type>().iter().zip(mixed.as_list::<i32>().iter()).map(cell);
            arrays[column] = Arc::new(cells.collect::<BinaryViewArray>());
        }
        let ids: BinaryViewArray = column_of(items, column::BREAK_ID)?
            .as_string_view()
            .iter()
            .map(|id| Some(BreakId::parse(id?)?.0))
            .collect();
        let lacks_key = |row: usize| self.key.iter().any(|field| arrays[self.columns(*field)[side].value].is_null(row));
        let loose = ids
            .iter()
            .enumerate()
            .map(|(row, id)| id.filter(|_| !self.check.matching.null_keys_match && lacks_key(row)));
        arrays[shape.loose] = Arc::new(loose.collect::<BinaryViewArray>());
        if let Some(late) = shape.late {
            (arrays[late.id], arrays[late.elsewhere]) = (Arc::new(ids), column_of(items, column::FIRST_SEEN)?.clone());
            let outcomes = text(items, column::OUTCOME)?.iter().map(|name| Outcome::named(name?));
            let outcomes = outcomes.map(|outcome| outcome.filter(|it| !it.is_unpaired()).map(|it| it as i8));
            (arrays[late.outcome], arrays[late.item]) = (Arc::new(outcomes.collect::<Int8Array>()), indexes);
        }
        Ok(RecordBatch::try_new(shape.schema.clone(), arrays)?)
    }

    /// The rows of the period before this one that its run paired with an open item or by `then`, or that were
    /// written off. They have no partner in their own period, yet must not pair again across its end.
    pub(super) fn spent_rows(&self, previous_period: &str) -> Result<HashSet<(Side, BreakId)>> {
        let mut spent = HashSet::new();
        let Some(run) = self.setting.previous.filter(|run| run.summary.period == previous_period) else {
            return Ok(spent);
        };
        run.for_each_batch(&self.check.name, Folder::Pairs, |batch| {
            let passes = column_of(&batch, column::PASS)?.as_string_view();
            for side in Side::BOTH {
                let ids = column_of(&batch, &column::of_side(side, column::ID))?.as_string_view();
                let own = ids.iter().zip(passes).filter(|(_, pass)| *pass != Some(CUTOFF));
                spent.extend(own.filter_map(|(id, _)| Some((side, BreakId::parse(id?)?))));
            }
            Ok(())
        })?;
        let Some(files) = run.manifest.checks.get(&*self.check.name).filter(|_| !self.setting.acts.is_empty()) else {
            return Ok(spent);
        };
        for side in Side::BOTH {
            let seen =
                Sighting { outcome: Outcome::only(side), first_seen: previous_period, last_seen: previous_period };
            run.for_each_batch(&self.check.name, Folder::Diffs(seen.outcome), |diff| {
                let ids = text(&diff, column::BREAK_ID)?;
                let written_off =
                    self.setting.review(&self.check, files).of(&diff, |_| Ok(seen))?.in_state(State::WrittenOff);
                spent.extend(written_off.set_indices().filter_map(|row| Some((side, BreakId::parse(ids.value(row))?))));
                Ok(())
            })?;
        }
        Ok(spent)
    }
}
