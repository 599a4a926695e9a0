//! A bin of the held side with its table, which has a slot for each key and knows what has become of it.
//!
//! The table goes by hashes alone, so a few keys in a million share a slot. Their rows disagree, and all go to the rule.

use super::bins::Bin;
use super::cell::Cell;
use super::key::{Key, MOST_ADDRESS};
use super::layout::{Layout, first_row, hash_of, is_apart, rows_of};
use super::table::{BUCKET_SLOTS, Table};
use super::{Extent, prefetch};

pub struct Held {
    /// Slots point into its chunks, so nothing may change it.
    bin: Bin,
    table: Table,
    /// If not, the table is empty.
    is_indexed: bool,
    /// The addresses of the rows of a slot after its first, each with the slot.
    repeats: Vec<(usize, usize)>,
    /// The number of the first slot among the slots of all bins.
    pub first_slot: usize,
}

impl Held {
    /// What a held row costs beyond its bytes, with slots of `width` words.
    pub fn row_overhead(layout: &Layout, width: usize) -> usize {
        Table::key_bytes(width) + if layout.is_folded { size_of::<(usize, usize)>() } else { 0 }
    }

    pub fn new(bin: Bin, layout: &Layout, width: usize) -> Self {
        let is_far = |chunk: &Vec<u8>| chunk.as_ptr_range().end.addr() as u64 > MOST_ADDRESS;
        if !bin.disk.is_empty() || bin.memory.iter().any(is_far) {
            return Self::unindexed(bin, width);
        }
        let table = Table::new(bin.rows, bin.memory.iter().flat_map(|chunk| rows_of(chunk).map(hash_of)), width);
        let mut held = Self { table, is_indexed: true, ..Self::unindexed(Bin::default(), width) };
        for chunk in &bin.memory {
            let mut later = rows_of(chunk).skip(6);
            for row in rows_of(chunk) {
                prefetch(row.as_ptr().wrapping_add(1536));
                later.next().inspect(|later| prefetch(held.table.start(held.table.home(hash_of(later)))));
                held.add(row, layout);
            }
        }
        Self { bin, ..held }
    }

    /// `row` is in the bin's chunks.
    #[inline(always)]
    fn add(&mut self, row: &[u8], layout: &Layout) {
        let slot = self.find(hash_of(row));
        let agrees = if self.key(slot).is_free() {
            self.table.take(slot, hash_of(row));
            self.key(slot).fill(row, hash_of(row), layout.summed);
            !is_apart(row)
        } else {
            self.repeats.push((row.as_ptr().addr(), slot));
            layout.is_folded && layout.settles(row, layout.same_end(row), self.key(slot).partner().row())
        };
        let (key, mut sums) = (self.key(slot), &row[if layout.summed > 0 { layout.same_end(row) } else { 0 }..]);
        if !agrees || !(0..layout.summed).all(|column| key.add(column, Cell::take(true, &mut sums).whole())) {
            key.contest();
        }
    }

    /// A bin that settles nothing.
    pub fn unindexed(bin: Bin, width: usize) -> Self {
        Self {
            bin,
            table: Table::new(0, std::iter::empty(), width),
            is_indexed: false,
            repeats: Vec::new(),
            first_slot: 0,
        }
    }

    pub fn spilled(&self) -> &[Extent] {
        &self.bin.disk
    }

    pub fn rows(&self) -> usize {
        self.bin.rows
    }

    #[inline(always)]
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// The one slot that the rows with this hash have, or would have.
    #[inline(always)]
    pub fn find(&self, hash: u32) -> usize {
        self.table.find(hash, |slot| self.key(slot).may_have(hash))
    }

    #[inline(always)]
    #[allow(unsafe_code)]
    pub fn key(&self, slot: usize) -> Key<'_> {
        // SAFETY: only `add` fills slots, with rows in the chunks of `bin`, which stay as they are while it is borrowed.
        unsafe { Key::new(self.table.words(slot)) }
    }

    /// A slot's key, and its number among the slots of all bins.
    #[inline(always)]
    pub fn numbered(&self, slot: usize) -> (Key<'_>, i64) {
        (self.key(slot), (self.first_slot + slot) as i64)
    }

    /// Once every row has streamed past. Gives the number of keys that stay settled, and a bit for each slot whose
    /// settled rows must be recalled.
    pub fn close(&self, summed: usize) -> (u64, Vec<u8>) {
        let mut pairs = 0;
        let close = |bucket| {
            self.table.slots_of(bucket).fold(0, |recalled, slot| {
                let key = self.key(slot);
                key.close(summed);
                pairs += u64::from(key.is_settled());
                recalled | u8::from(key.is_recalled()) << (slot % BUCKET_SLOTS)
            })
        };
        let recalled = self.table.buckets().map(close).collect();
        (pairs, recalled)
    }

    /// The rows of the keys that are not settled.
    pub fn into_unsettled(self) -> Bin {
        let keys = self.table.buckets().flat_map(|bucket| self.table.slots_of(bucket)).map(|slot| self.key(slot));
        let firsts = keys.filter(|key| !key.is_free() & !key.is_settled()).map(Key::address);
        let repeats = self.repeats.iter().filter(|(_, slot)| !self.key(*slot).is_settled());
        let mut addresses: Vec<usize> = firsts.chain(repeats.map(|(address, _)| *address)).collect();
        if !self.is_indexed || addresses.len() == self.bin.rows {
            return self.bin;
        }
        addresses.sort_unstable();
        let mut kept = Bin::default();
        for chunk in self.bin.memory {
            let start = chunk.as_ptr().addr();
            let own = addresses[addresses.partition_point(|address| *address < start)..].iter();
            let own = own.map_while(|address| chunk.get(address - start..).filter(|rest| !rest.is_empty()));
            let rows: Vec<&[u8]> = own.map(first_row).collect();
            if !rows.is_empty() {
                kept.push(rows.concat(), rows.len());
            }
        }
        kept
    }
}
