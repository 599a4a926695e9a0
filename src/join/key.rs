//! What the table of a held bin knows of one key.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::layout::{HEADER_BYTES, LONE_HEADER, length_of};
use super::prefetch;
use super::table::LINE_WORDS;

// The first word is zero for a free slot. Else it has the address of the key's first row, some of its hash, and these.
/// A streamed row was settled with the key.
const SETTLED: u64 = 1 << 63;
/// The key has a row that cannot be settled, so all its rows go to the rule.
const CONTESTED: u64 = 1 << 62;
const ADDRESS_BITS: u32 = 48;
pub const MOST_ADDRESS: u64 = (1 << ADDRESS_BITS) - 1;
const HASH_MASK: u64 = !(SETTLED | CONTESTED | MOST_ADDRESS);

/// The most bytes of a row that a slot can have a copy of.
pub const MOST_COPIED_BYTES: usize = 8 * (LINE_WORDS - 2);

/// The words of a slot: the first, then for each summed column the held rows minus the streamed ones. Any further
/// words are a copy of the start of the first row's cells.
#[derive(Clone, Copy)]
pub struct Key<'a>(&'a [AtomicU64]);

#[inline(always)]
fn hash_part(hash: u32) -> u64 {
    u64::from(hash >> 8) << ADDRESS_BITS & HASH_MASK
}

impl<'a> Key<'a> {
    pub const FREE: Key<'static> = {
        static WORDS: [AtomicU64; LINE_WORDS] = [const { AtomicU64::new(0) }; LINE_WORDS];
        Key(&WORDS)
    };

    /// # Safety
    /// The words are all zero, or were filled by [`Self::fill`] with a row that neither moves nor changes for `'a`.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub unsafe fn new(words: &'a [AtomicU64]) -> Self {
        Self(words)
    }

    #[inline(always)]
    pub fn fill(self, row: &[u8], hash: u32, summed: usize) {
        self.0[0].store(row.as_ptr().expose_provenance() as u64 | hash_part(hash), Relaxed);
        if let words @ [_, ..] = &self.0[1 + summed..] {
            let (mut copy, length) = ([0; MOST_COPIED_BYTES], MOST_COPIED_BYTES.min(row.len() - HEADER_BYTES));
            copy[..length].copy_from_slice(&row[HEADER_BYTES..][..length]);
            words.iter().zip(copy.as_chunks().0).for_each(|(word, own)| word.store(u64::from_le_bytes(*own), Relaxed));
        }
    }

    #[inline(always)]
    pub fn prefetch(self) {
        prefetch(self.0.as_ptr());
    }

    #[inline(always)]
    fn state(self) -> u64 {
        self.0[0].load(Relaxed)
    }

    #[inline(always)]
    pub fn may_have(self, hash: u32) -> bool {
        self.state() & HASH_MASK == hash_part(hash)
    }

    #[inline(always)]
    pub fn is_free(self) -> bool {
        self.state() == 0
    }

    /// Zero for a free slot.
    #[inline(always)]
    pub fn address(self) -> usize {
        (self.state() & MOST_ADDRESS) as usize
    }

    /// Its first row, which this does not read. A table of chunks would cost each look-up a cache miss.
    #[inline(always)]
    pub fn partner(self) -> Partner<'a> {
        let start = std::ptr::with_exposed_provenance::<u8>(self.address());
        if start.is_null() { Partner::NONE } else { Partner { start, rows: PhantomData } }
    }

    /// Whether the copy in the slot, which fills a cache line, starts with the first `length` of `cells`.
    #[inline(always)]
    pub fn starts_with(self, cells: &[u8; MOST_COPIED_BYTES], length: usize) -> bool {
        const MASKS: [[u8; MOST_COPIED_BYTES]; 2] = [[255; MOST_COPIED_BYTES], [0; MOST_COPIED_BYTES]];
        let masks = MASKS.as_flattened()[MOST_COPIED_BYTES - length..][..MOST_COPIED_BYTES].as_chunks().0;
        let (copy, cells) = (&self.0[2..LINE_WORDS], cells.as_chunks().0);
        let differ =
            |at: usize| (copy[at].load(Relaxed) ^ u64::from_le_bytes(cells[at])) & u64::from_le_bytes(masks[at]);
        (0..copy.len()).fold(0, |bits, at| bits | differ(at)) == 0
    }

    /// Adds a held row's value to a balance. False if it is no plain number, or if the balance overflows.
    #[inline(always)]
    pub fn add(self, column: usize, value: Option<i64>) -> bool {
        value.is_some_and(|value| {
            (self.0[1 + column].fetch_add(value as u64, Relaxed) as i64).checked_add(value).is_some()
        })
    }

    /// The same for a streamed row.
    #[inline(always)]
    pub fn subtract(self, column: usize, value: Option<i64>) -> bool {
        self.add(column, value.and_then(i64::checked_neg))
    }

    /// Takes a streamed row that agrees with the key's, if the key may have one more.
    #[inline(always)]
    pub fn settle(self, is_folded: bool) -> bool {
        let marks = match self.state() {
            0 => return false,
            state if state & (SETTLED | CONTESTED) == 0 => self.0[0].fetch_or(SETTLED, Relaxed) & SETTLED,
            state => state & (SETTLED | CONTESTED),
        };
        marks == 0 || marks == SETTLED && is_folded
    }

    /// Sends all rows of the key to the rule. A free slot stays free.
    pub fn contest(self) {
        if !self.is_free() && self.state() & CONTESTED == 0 {
            self.0[0].fetch_or(CONTESTED, Relaxed);
        }
    }

    /// Once every row has streamed past: contests the key if its sums differ.
    #[inline(always)]
    pub fn close(self, summed: usize) {
        if self.0[1..1 + summed].iter().any(|balance| balance.load(Relaxed) != 0) {
            self.contest();
        }
    }

    #[inline(always)]
    pub fn is_settled(self) -> bool {
        self.state() & (SETTLED | CONTESTED) == SETTLED
    }

    /// Whether rows were settled with it that must now go to the rule.
    #[inline(always)]
    pub fn is_recalled(self) -> bool {
        self.state() & (SETTLED | CONTESTED) == SETTLED | CONTESTED
    }
}

/// A held row, or else one that settles no other.
#[derive(Clone, Copy)]
pub struct Partner<'a> {
    start: *const u8,
    rows: PhantomData<&'a [u8]>,
}

impl<'a> Partner<'a> {
    const NONE: Self = Self { start: LONE_HEADER.as_slice().as_ptr(), rows: PhantomData };

    /// At most the row's length.
    #[inline(always)]
    #[allow(unsafe_code)]
    fn first(self, bytes: usize) -> &'a [u8] {
        // SAFETY: `start` is that of a whole row, which begins with a header that has its length: `LONE_HEADER`, or an
        // address from a `Key`, whose row stays as it is for `'a`.
        unsafe { std::slice::from_raw_parts(self.start, bytes) }
    }

    /// Asks for one of the row's bytes.
    #[inline(always)]
    pub fn prefetch(self, byte: usize) {
        prefetch(self.start.wrapping_add(byte));
    }

    #[inline(always)]
    pub fn row(self) -> &'a [u8] {
        self.first(length_of(self.first(HEADER_BYTES)))
    }
}
