//! A bottom-k sketch of a source's keys, which shows whether they recur from one period to the next.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::Mutex;

use datafusion::arrow::array::{ArrayRef, AsArray};
use foldhash::fast::FixedState;

use crate::workers::lock;

const SAMPLE_SIZE: usize = 32;
/// With fewer distinct keys, a recurrence is too likely to be a coincidence.
const MIN_KEY_COUNT: usize = 3;

#[derive(Default)]
pub struct KeySample(Mutex<BTreeSet<u64>>);

impl KeySample {
    /// Adds the keys that `columns` hold.
    pub fn add_keys<'a>(&self, columns: impl Iterator<Item = &'a ArrayRef>) {
        let mut hashes = Vec::new();
        for column in columns {
            hashes.resize(column.len(), 0);
            if let Some(texts) = column.as_string_view_opt() {
                update_hashes(&mut hashes, texts.bytes_iter());
            } else if let Some(width) = column.data_type().primitive_width() {
                let data = column.to_data();
                update_hashes(&mut hashes, data.buffers()[0][data.offset() * width..].chunks_exact(width));
            }
        }
        let limit = lock(&self.0).iter().nth(SAMPLE_SIZE - 1).copied().unwrap_or(u64::MAX);
        hashes.retain(|hash| *hash < limit);
        self.add_hashes(hashes);
    }

    pub fn add_hashes(&self, hashes: impl IntoIterator<Item = u64>) {
        let mut sample = lock(&self.0);
        for hash in hashes {
            if sample.insert(hash) && sample.len() > SAMPLE_SIZE {
                sample.pop_last();
            }
        }
    }

    pub fn get_hashes(&self) -> BTreeSet<u64> {
        lock(&self.0).clone()
    }
}

fn update_hashes<'a>(hashes: &mut [u64], values: impl Iterator<Item = &'a [u8]>) {
    hashes.iter_mut().zip(values).for_each(|(hash, value)| *hash = FixedState::default().hash_one((*hash, value)));
}

/// Whether more than half of the keys behind the sample `current` are among those behind `previous`.
pub fn do_most_keys_recur(previous: &BTreeSet<u64>, current: &BTreeSet<u64>) -> bool {
    // A full sample says nothing about the hashes above its largest.
    let limit = previous.iter().nth(SAMPLE_SIZE - 1).copied().unwrap_or(u64::MAX);
    let comparable_count = current.range(..=limit).count();
    comparable_count >= MIN_KEY_COUNT && 2 * current.intersection(previous).count() > comparable_count
}
