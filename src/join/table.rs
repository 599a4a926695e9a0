//! Finds a slot by a hash. A slot has some words that any number of workers may change.
//!
//! Slots of one word lie in buckets of one cache line, which starts with a byte of each one's hash. Wider slots are
//! found by [`Pilots`], which take longer to set up, but leave one place in memory to wait for.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::bins::scaled;
use super::pilots::Pilots;

pub const LINE_WORDS: usize = 8;
/// The slots of a bucket. A table of either kind has a multiple of this.
pub const BUCKET_SLOTS: usize = LINE_WORDS;
const EACH_BYTE: u64 = u64::MAX / 255;
/// The byte of the slot whose place holds its bucket's bytes.
const NOT_A_SLOT: u8 = u8::MAX;

pub struct Table {
    words: Vec<AtomicU64>,
    /// The first word that starts a cache line.
    first_word: usize,
    /// The words of one slot.
    pub width: usize,
    buckets: usize,
    /// Without them, a hash takes the first free slot from its own bucket on. The byte of a free slot is zero.
    pilots: Option<Pilots>,
}

#[inline(always)]
fn tag(hash: u32) -> u64 {
    u64::from((hash as u8).clamp(1, NOT_A_SLOT - 1))
}

/// The top bit of each byte that is zero.
#[inline(always)]
fn zero_bytes(word: u64) -> u64 {
    const LOW_BITS: u64 = 0x7f * EACH_BYTE;
    !(((word & LOW_BITS) + LOW_BITS) | word | LOW_BITS)
}

/// The place of the first byte that has its top bit, or else of the last.
#[inline(always)]
fn first_byte(bits: u64) -> usize {
    (bits | 1 << 63).trailing_zeros() as usize / 8
}

impl Table {
    /// What a key costs, with its share of the free slots.
    pub fn key_bytes(width: usize) -> usize {
        if width == 1 { 12 } else { 9 * width + 1 }
    }

    /// With room for `rows`, which have these hashes.
    pub fn new(rows: usize, hashes: impl Iterator<Item = u32>, width: usize) -> Self {
        let pilots = (width > 1).then(|| Pilots::new(hashes.collect()));
        let buckets = match &pilots {
            Some(pilots) => pilots.slots().div_ceil(BUCKET_SLOTS),
            None => rows * 4 / 3 / (BUCKET_SLOTS - 1) + 1,
        };
        let words: Vec<_> = (0..LINE_WORDS + buckets * BUCKET_SLOTS * width).map(|_| AtomicU64::new(0)).collect();
        let first_word = words.as_ptr().align_offset(8 * LINE_WORDS) % LINE_WORDS;
        let table = Self { words, first_word, width, buckets, pilots };
        if table.pilots.is_none() {
            (0..buckets).for_each(|bucket| table.start(bucket * BUCKET_SLOTS).store(NOT_A_SLOT.into(), Relaxed));
        }
        table
    }

    /// More than the number of any slot.
    pub fn slots(&self) -> usize {
        self.buckets * BUCKET_SLOTS
    }

    /// The slots of a bucket, free or not.
    #[inline(always)]
    pub fn slots_of(&self, bucket: usize) -> std::ops::Range<usize> {
        bucket * BUCKET_SLOTS + usize::from(self.pilots.is_none())..(bucket + 1) * BUCKET_SLOTS
    }

    pub fn buckets(&self) -> std::ops::Range<usize> {
        0..self.buckets
    }

    /// `slot` is one that [`Self::guess`], [`Self::find`] or [`Self::slots_of`] gave.
    #[inline(always)]
    pub fn words(&self, slot: usize) -> &[AtomicU64] {
        &self.words[self.first_word + slot * self.width..][..self.width]
    }

    /// Where the search for a hash starts.
    #[inline(always)]
    pub fn home(&self, hash: u32) -> usize {
        self.pilots.as_ref().map_or_else(|| scaled(hash, self.buckets) * BUCKET_SLOTS, |pilots| pilots.slot(hash))
    }

    /// Asks for what [`Self::home`] reads.
    #[inline(always)]
    pub fn ask_for_home(&self, hash: u32) {
        self.pilots.iter().for_each(|pilots| pilots.ask_for(hash));
    }

    /// What a search from `home` reads first.
    #[inline(always)]
    pub fn start(&self, home: usize) -> &AtomicU64 {
        &self.words[self.first_word + home * self.width]
    }

    /// The first slot that [`Self::find`] would offer, if that is at `home`. It takes no branch on what it reads.
    #[inline(always)]
    pub fn guess(&self, home: usize, hash: u32) -> (usize, bool) {
        if self.pilots.is_some() {
            return (home, true);
        }
        let likely = zero_bytes(self.start(home).load(Relaxed) ^ (tag(hash) * EACH_BYTE));
        (home + first_byte(likely), likely != 0)
    }

    /// The first slot that may have this hash and that `accepts`, or else the one that the hash would take.
    #[inline(always)]
    pub fn find(&self, hash: u32, accepts: impl Fn(usize) -> bool) -> usize {
        let mut home = self.home(hash);
        while self.pilots.is_none() {
            let tags = self.start(home).load(Relaxed);
            let mut likely = zero_bytes(tags ^ (tag(hash) * EACH_BYTE));
            while likely != 0 {
                if accepts(home + first_byte(likely)) {
                    return home + first_byte(likely);
                }
                likely &= likely - 1;
            }
            if zero_bytes(tags) != 0 {
                return home + first_byte(zero_bytes(tags));
            }
            home = if home + BUCKET_SLOTS == self.slots() { 0 } else { home + BUCKET_SLOTS };
        }
        home
    }

    /// `slot` is the free one that [`Self::find`] gave.
    #[inline(always)]
    pub fn take(&mut self, slot: usize, hash: u32) {
        if self.pilots.is_none() {
            let place = slot % BUCKET_SLOTS;
            *self.words[self.first_word + slot - place].get_mut() |= tag(hash) << (8 * place);
        }
    }
}
