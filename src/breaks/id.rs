use datafusion::arrow::array::{Array, AsArray, LargeStringArray, StringViewArray};
use datafusion::arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::Result;
use crate::values::spell_into;

/// The first half of a SHA-256. Stored runs hold these, so how they are made must never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BreakId(pub [u8; 16]);

impl BreakId {
    pub fn parse(text: &str) -> Option<Self> {
        let mut bytes = [0; 16];
        hex::decode_to_slice(text, &mut bytes).ok().map(|()| Self(bytes))
    }

    /// In hexadecimal.
    pub fn column(ids: impl Iterator<Item = Option<Self>>) -> StringViewArray {
        let ids: Vec<Option<Self>> = ids.collect();
        let digit = |half: u8| half + if half < 10 { b'0' } else { b'a' - 10 };
        let spelled =
            |id: &Option<Self>| id.map_or([0; 16], |id| id.0).map(|byte| [digit(byte >> 4), digit(byte & 15)]);
        let text = ids.iter().map(spelled).collect::<Vec<_>>().into_flattened().into_flattened();
        let nulls = Some(ids.iter().map(Option::is_some).collect::<NullBuffer>()).filter(|it| it.null_count() > 0);
        let offsets = OffsetBuffer::from_repeated_length(32, ids.len());
        StringViewArray::from(&LargeStringArray::new(offsets, Buffer::from_vec(text), nulls))
    }
}

/// Hashes a run of values by their spelling, so that neither width nor scale nor unit changes the result.
#[derive(Clone, Default)]
pub struct Hasher {
    bytes: Vec<u8>,
    /// How many of the bytes start every hash.
    prefix: usize,
    spelling: String,
}

impl Hasher {
    pub fn new(prefix: &[&str]) -> Self {
        let mut hasher = Self::default();
        prefix.iter().for_each(|part| hasher.bytes(Some(part.as_bytes())));
        Self { prefix: hasher.bytes.len(), ..hasher }
    }

    pub fn bytes(&mut self, bytes: Option<&[u8]>) {
        self.bytes.extend_from_slice(&bytes.map_or(u32::MAX, |bytes| bytes.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(bytes.unwrap_or_default());
    }

    pub fn value(&mut self, array: &dyn Array, row: usize) -> Result<()> {
        if let Some(texts) = array.as_string_view_opt() {
            self.bytes(texts.is_valid(row).then(|| texts.value(row).as_bytes()));
            return Ok(());
        }
        let mut spelling = std::mem::take(&mut self.spelling);
        spelling.clear();
        if array.is_valid(row) {
            spell_into(array, row, &mut spelling)?;
        }
        self.bytes(array.is_valid(row).then_some(spelling.as_bytes()));
        self.spelling = spelling;
        Ok(())
    }

    /// Returns a fast hash that is valid only in this process, and starts the next.
    pub fn finish_transient(&mut self) -> u64 {
        let hash = std::hash::BuildHasher::hash_one(&foldhash::quality::FixedState::default(), &self.bytes);
        self.bytes.truncate(self.prefix);
        hash
    }

    /// Gives the hash, and starts the next.
    pub fn finish(&mut self) -> BreakId {
        let mut id = [0; 16];
        id.copy_from_slice(&Sha256::digest(&self.bytes)[..16]);
        self.bytes.truncate(self.prefix);
        BreakId(id)
    }
}
