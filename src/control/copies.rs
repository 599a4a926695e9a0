//! The same file delivered twice.
//!
//! Files are told apart by their size and Hive folders, then by their last bytes, which the run has as a rule read
//! already. Only those that are still alike are read whole.

use std::hash::Hash;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::Delivery;
use crate::error::Result;
use crate::model::{ControlFailure, InputFile};
use crate::store::Object;
use crate::workers::wait;

const FILES_AT_ONCE: usize = 16;

/// Files that may be the same, ascending.
type Alike = Vec<usize>;

fn groups<K: Hash + Eq>(files: impl IntoIterator<Item = (K, usize)>) -> Vec<Alike> {
    files.into_iter().into_group_map().into_values().filter(|files| files.len() > 1).sorted().collect()
}

/// Splits each group by what `mark` gives for its files.
fn split<K: Hash + Eq>(alike: Vec<Alike>, mark: impl AsyncFn(usize) -> Result<K>) -> Result<Vec<Alike>> {
    let files = alike.iter().enumerate().flat_map(|(group, files)| files.iter().map(move |file| (group, *file)));
    let marked = stream::iter(files).map(async |(group, file)| mark(file).await.map(|mark| ((group, mark), file)));
    Ok(groups(wait(marked.buffered(FILES_AT_ONCE).try_collect::<Vec<_>>())?))
}

pub fn find(delivery: &Delivery, rows: impl Fn() -> Result<Vec<u64>>) -> Result<Vec<ControlFailure>> {
    let files = &delivery.dataset.files;
    let object = |file: usize| &files[file].listed.object;
    let shape = |file: usize| (object(file).size, &object(file).partitions, &files[file].listed.deleted);
    let mut alike = groups((0..files.len()).map(|file| (shape(file), file)));
    if !alike.is_empty() {
        let rows = rows()?;
        let filled = alike.into_iter().flatten().filter(|file| rows[*file] > 0);
        alike = groups(filled.map(|file| ((shape(file), rows[file]), file)));
    }
    let alike = split(alike, async |file| object(file).tail_hash().await)?;
    let same = split(alike, async |file| object(file).sha256().await)?;
    let is_own = |same: &&Alike| same.iter().any(|file| files[*file].listed.own);
    let copies = same.iter().filter(is_own).flat_map(|same| same[1..].iter().map(|copy| (same[0], *copy)));
    let failure = |(first, copy)| {
        let reason = format!("the file is a copy of {}, so its rows count twice", delivery.path(first));
        ControlFailure::new(reason).of(delivery.path(copy))
    };
    Ok(copies.map(failure).collect())
}

/// The period's files with rows that have the content of one of the previous run's files.
pub fn find_redelivered(delivery: &Delivery, rows: impl Fn() -> Result<Vec<u64>>) -> Result<Vec<ControlFailure>> {
    let Some((inputs, previous)) = delivery.get_previous_inputs().zip(delivery.setting.previous) else {
        return Ok(Vec::new());
    };
    let by_size =
        inputs.files.iter().filter(|file| !file.is_neighbour && file.rows > 0).into_group_map_by(|file| file.size);
    let candidates = delivery
        .files()
        .filter_map(|(index, file)| Some((index, &file.listed.object, by_size.get(&file.listed.object.size)?)));
    let candidates = candidates.collect_vec();
    if candidates.is_empty() {
        return Ok(Vec::new());
    }
    let (row_counts, source) = (rows()?, delivery.source);
    let find_original = async |(index, object, records): (usize, &Object, &Vec<&InputFile>)| {
        let path = delivery.path(index);
        // `period_by` takes other rows of the same file in each period.
        let is_shared =
            source.period_by.is_some() && (!source.has_dated_path() || records.iter().any(|it| it.path == path));
        let partitions =
            object.partitions.iter().filter_map(|(name, value)| Some(format!("{name}={}/", value.as_ref()?)));
        let partitions = partitions.collect_vec();
        let alike = records.iter().filter(|record| {
            !is_shared && record.rows == row_counts[index] && partitions.iter().all(|it| record.path.contains(it))
        });
        for record in alike {
            if object.has_content_of(record).await? {
                let reason = format!(
                    "the file has the content that {} had in {}, so its rows count twice; if each period restates all rows, \
                     set `snapshot: true`",
                    record.path, previous.summary.period
                );
                return Ok(Some(ControlFailure::new(reason).of(path)));
            }
        }
        Ok(None)
    };
    let failures = stream::iter(candidates).map(find_original).buffered(FILES_AT_ONCE);
    wait(failures.try_filter_map(async |failure| Ok(failure)).try_collect())
}
