//! Unpaired rows whose keys would meet but for outer spaces, letter case or leading zeros.
//!
//! Rows are known by a hash of their plain key. A slice of the hashes shows whether any meet; only then are all
//! counted, in as many slices as the memory asks for.

use std::hash::{BuildHasher, Hasher};
use std::sync::Mutex;

use datafusion::arrow::array::{Array, StringViewArray};
use datafusion::arrow::buffer::BooleanBuffer;
use foldhash::quality::FixedState;
use itertools::Itertools;

use super::breaks::Breaks;
use super::cure::{cause, keys_to_add, spec};
use super::{Kept, Share, Subject};
use crate::error::Result;
use crate::job::Input;
use crate::model::{Cause, CauseKind, DiffColumn, Outcome, Side, Sides};
use crate::values::spell;
use crate::workers::lock;

const UNPAIRED: [Outcome; 2] = [Outcome::OnlyLeft, Outcome::OnlyRight];
const SAMPLE_ROWS: usize = 8192;
/// What a row may cost in the table, four times over, since the table gets a quarter of the memory.
const ROW_BYTES: usize = 256;
/// So many unpaired rows of a side may have one that meets by chance.
const LEAST_ONE_IN: usize = 100;
const SPACES: usize = 0;
const ZEROS: usize = 1;
const CASE: usize = 2;

/// The rows that share a plain key.
#[derive(Clone, Copy, Default)]
struct Meeting {
    rows: Sides<u8>,
    /// The exclusive or of their spaces, zeros and letters as written: for two rows, zero where they agree.
    differences: [u32; 3],
}

impl Meeting {
    /// With more than one row on a side, nobody can say which belong together.
    fn is_pair(&self) -> bool {
        self.rows == Sides::new(1, 1) && self.differences != [0; 3]
    }
}

type Meetings = foldhash::HashMap<u64, Meeting>;

/// `key` without its spaces, and then without its zeros too.
fn stripped(key: &str) -> (&str, &str) {
    (key.trim(), key.trim().trim_start_matches('0'))
}

/// For each row a hash of its key with `field` made plain, and that field.
fn plain_keys(field: &str, breaks: &Breaks) -> Result<(Vec<Option<u64>>, StringViewArray)> {
    let columns = breaks.subject.files.columns.iter().filter(|it| it.side.is_none() && it.part != DiffColumn::DELTA);
    let others = columns.filter(|column| column.field != field).filter_map(|it| breaks.batch.column_by_name(&it.name));
    let others: Vec<StringViewArray> = others.map(spell).try_collect()?;
    let (keys, mut lower) = (spell(&breaks.batch[key_column(field, breaks.subject)])?, String::new());
    let hash = |(row, key): (usize, Option<&str>)| {
        let core = stripped(key?).1;
        if core.is_ascii() {
            core.clone_into(&mut lower);
            lower.make_ascii_lowercase();
        } else {
            lower = core.to_lowercase();
        }
        let mut hasher = FixedState::default().build_hasher();
        hasher.write(lower.as_bytes());
        others.iter().for_each(|other| hasher.write(other.value(row).as_bytes()));
        Some(hasher.finish())
    };
    Ok((keys.iter().enumerate().map(hash).collect(), keys))
}

fn key_column<'a>(field: &'a str, subject: &'a Subject) -> &'a str {
    subject.files.columns.iter().find(|it| it.field == field && it.side.is_none()).map_or(field, |it| &it.name)
}

/// The rows in one of `slices` slices of the hashes.
fn meetings(field: &str, (slice, slices): (u64, u64), subject: &Subject, kept: &Kept) -> Result<Meetings> {
    let all = Mutex::new(Meetings::default());
    kept.scan(&UNPAIRED, subject, |breaks| {
        let (hashes, keys) = plain_keys(field, &breaks)?;
        let side = if breaks.lineage(Side::Left)?.null_count() == 0 { Side::Left } else { Side::Right };
        let own =
            hashes.into_iter().enumerate().filter_map(|(row, it)| Some((row, it.filter(|it| it % slices == slice)?)));
        let (own, mut all) = (own.collect_vec(), lock(&all));
        for (row, hash) in own {
            let (key, meeting) = (keys.value(row), all.entry(hash).or_default());
            let (trimmed, core) = stripped(key);
            let spaces = (key.len() - trimmed.len(), key.len() - key.trim_start().len());
            meeting.rows[side] = meeting.rows[side].saturating_add(1);
            meeting.differences[SPACES] ^= FixedState::default().hash_one(spaces) as u32;
            meeting.differences[ZEROS] ^= (trimmed.len() - core.len()) as u32;
            meeting.differences[CASE] ^= FixedState::default().hash_one(core) as u32;
        }
        Ok(())
    })?;
    Ok(std::mem::take(&mut *lock(&all)))
}

pub(super) fn find(subject: &Subject, kept: &Kept) -> Result<Vec<Cause>> {
    let (rows, mut causes) = (kept.count(&UNPAIRED), Vec::new());
    let fewer = UNPAIRED.map(|outcome| kept.count(&[outcome])).into_iter().min().unwrap_or(0);
    let (sampled, slices) =
        (fewer.div_ceil(SAMPLE_ROWS / 2), (rows * ROW_BYTES).div_ceil(subject.budget.memory.max(1)));
    for field in subject.text_keys.iter().filter(|_| fewer > 0) {
        // A sample that one side's rows would swell beyond the memory is cut to a size that no budget changes.
        let sampled = sampled.max(rows.div_ceil(SAMPLE_ROWS * 32));
        let met = meetings(field, (0, sampled as u64), subject, kept)?.values().filter(|it| it.is_pair()).count();
        if met * sampled * LEAST_ONE_IN < fewer {
            continue;
        }
        let (share, mut needs) = (Mutex::new(Share::default()), [false; 3]);
        for slice in 0..slices as u64 {
            let mut met = meetings(field, (slice, slices as u64), subject, kept)?;
            met.retain(|_, meeting| meeting.is_pair());
            needs = std::array::from_fn(|way| needs[way] || met.values().any(|it| it.differences[way] != 0));
            kept.scan(&UNPAIRED, subject, |breaks| {
                let hashes = plain_keys(field, &breaks)?.0;
                let rows: BooleanBuffer = hashes.iter().map(|it| it.is_some_and(|it| met.contains_key(&it))).collect();
                let own = breaks.share(&rows, None)?;
                lock(&share).add(own)
            })?;
        }
        causes.push(lock(&share).given_to(describe(field, needs, subject), subject.job));
    }
    Ok(causes)
}

fn describe(field: &str, needs: [bool; 3], subject: &Subject) -> Cause {
    let ways = ["outer spaces", "leading zeros", "letter case"].into_iter().zip(needs).filter(|(_, needed)| *needed);
    let finding = format!("Unpaired rows have the same {field} but for {}.", ways.map(|(way, _)| way).join(" or "));
    let changes = subject.sources.iter().map(|source| {
        let zeros = needs[ZEROS].then(|| {
            let own = match spec(source, field).map(|spec| &*spec.input) {
                Some(Input::Sql(sql)) => sql.clone(),
                Some(Input::Column(name)) => format!("\"{name}\""),
                None => format!("\"{field}\""),
            };
            format!("sql: {}", serde_json::Value::from(format!("ltrim(trim({own}), '0')")))
        });
        let keys = [zeros, needs[SPACES].then(|| "trim: true".into()), needs[CASE].then(|| "case: lower".into())];
        (*source, keys.into_iter().flatten().join(", "))
    });
    let instead = if needs[ZEROS] { ", with `sql` in place of `from`" } else { "" };
    let cure = format!("If they are the same keys, spell them alike on both sides{instead}.");
    cause(CauseKind::KeySpelling, Some(field), finding, cure, Some(keys_to_add(field, changes)))
}
