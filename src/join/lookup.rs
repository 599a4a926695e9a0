//! Looks up a tile of streamed rows, and settles those that it can.
//!
//! A row waits for memory for its slot, and then for its partner. All rows take a step before any takes the next, and
//! each asks for what a row a little later will need.

use std::hint::select_unpredictable;
use std::sync::atomic::AtomicU64;

use super::bins::bin_of;
use super::column::Ready;
use super::held::Held;
use super::key::{Key, MOST_COPIED_BYTES};
use super::layout::{HEADER_BYTES, Layout, is_apart};
use super::log::NO_SLOT;
use super::pack::{LINE_BYTES, Packed, TILE_ROWS};
use super::table::LINE_WORDS;
use super::{Settling, prefetch};

/// Takes each of `rows`, a while after asking for what it needs.
#[inline(always)]
fn in_advance<T: Copy>(rows: &[T], ask: impl Fn(T), mut take: impl FnMut(usize, T)) {
    /// The processor drops most requests beyond so many.
    const AHEAD: usize = 16;
    rows.iter().take(AHEAD).for_each(|row| ask(*row));
    for (number, row) in rows.iter().enumerate() {
        rows.get(number + AHEAD).inspect(|later| ask(**later));
        take(number, *row);
    }
}

/// Where the search for a row's hash starts.
#[derive(Clone, Copy)]
struct Home<'a> {
    held: &'a Held,
    slot: usize,
    start: &'a AtomicU64,
}

pub struct Lookup<'a> {
    pub bins: &'a [Held],
    pub layout: &'a Layout,
    pub settling: Settling,
    pub rows: &'a Packed,
    /// The batch's summed columns.
    pub summed: &'a [Ready<'a>],
}

impl<'a> Lookup<'a> {
    /// Gives each row the number of the slot that it was settled with, or [`NO_SLOT`].
    pub fn settle(&self, slots: &mut [i64]) {
        let (first, count) = (&self.bins[0], self.rows.len());
        let (keys, slots) = (&mut [Key::FREE; TILE_ROWS][..count], &mut slots[..count]);
        if (self.layout.summed, first.table().width) == (1, LINE_WORDS) {
            // Such a slot is the only one that its hash can have, and holds the start of its row.
            self.find_homes(|row, Home { held, slot, .. }| (keys[row], slots[row]) = held.numbered(slot));
            return self.compare::<true>(keys, slots, Key::prefetch, Key::prefetch);
        }
        let homes = &mut [Home { held: first, slot: 0, start: first.table().start(0) }; TILE_ROWS][..count];
        self.find_homes(|row, home| homes[row] = home);
        self.find_keys(homes, keys, slots);
        let last_byte = self.rows.same_end(0) + 8 * self.layout.near.len();
        let ask_for_row = |key: Key| {
            let partner = key.partner();
            partner.prefetch(0);
            partner.prefetch(last_byte);
            if last_byte > LINE_BYTES {
                partner.prefetch(LINE_BYTES);
            }
        };
        self.compare::<false>(keys, slots, |key| key.partner().prefetch(0), ask_for_row);
    }

    #[inline(never)]
    fn find_homes(&self, mut take: impl FnMut(usize, Home<'a>)) {
        let bins = self.bins;
        let bin = |hash| &bins[bin_of(hash, bins.len())];
        let ask = |hash| bin(hash).table().ask_for_home(hash as u32);
        in_advance(&self.rows.hashes, ask, |row, hash| {
            let (held, slot) = (bin(hash), bin(hash).table().home(hash as u32));
            take(row, Home { held, slot, start: held.table().start(slot) });
        });
    }

    /// For each row the key that has its hash, with the number of its slot, or else a free one.
    #[inline(never)]
    fn find_keys(&self, homes: &[Home<'a>], keys: &mut [Key<'a>], slots: &mut [i64]) {
        let (hashes, mut missed, mut count) = (&self.rows.hashes[..homes.len()], [0; TILE_ROWS], 0);
        let (keys, slots) = (&mut keys[..homes.len()], &mut slots[..homes.len()]);
        let ask = |home: Home| prefetch(home.start);
        in_advance(homes, ask, |row, Home { held, slot, .. }| {
            let (slot, is_likely) = held.table().guess(slot, hashes[row] as u32);
            (keys[row], slots[row]) = held.numbered(slot);
            missed[count % TILE_ROWS] = row;
            count += usize::from(!(is_likely & keys[row].may_have(hashes[row] as u32)));
        });
        // Where a bucket is full, the search goes on in the next.
        let ask = |row: usize| prefetch(std::ptr::from_ref(homes[row].start).wrapping_add(LINE_WORDS));
        in_advance(&missed[..count], ask, |_, row| {
            let (held, hash) = (homes[row].held, hashes[row] as u32);
            let (key, slot) = held.numbered(held.find(hash));
            (keys[row], slots[row]) = (select_unpredictable(key.may_have(hash), key, Key::FREE), slot);
        });
    }

    /// With `COPIES`, slots have the start of their rows, and may be those of other hashes.
    #[inline(never)]
    fn compare<const COPIES: bool>(
        &self,
        keys: &[Key<'a>],
        slots: &mut [i64],
        ask_for_start: impl Fn(Key<'a>),
        ask: impl Fn(Key<'a>),
    ) {
        // A request holds up the processor until its page is found, and it looks for several pages at once only in a
        // loop as short as this. It drops most of these requests, but remembers their pages.
        keys.iter().copied().for_each(ask_for_start);
        in_advance(keys, ask, |row, key| {
            if !(self.agrees::<COPIES>(row, key) && self.take(row, key)) {
                slots[row] = NO_SLOT;
                if key.may_have(self.rows.hashes[row] as u32) {
                    key.contest();
                }
            }
        });
    }

    #[inline(always)]
    fn agrees<const COPIES: bool>(&self, row: usize, key: Key) -> bool {
        let (bytes, same_end) = (self.rows.padded(row), self.rows.same_end(row));
        match bytes[HEADER_BYTES..].first_chunk() {
            Some(cells) if COPIES && same_end - HEADER_BYTES <= MOST_COPIED_BYTES => {
                key.starts_with(cells, same_end - HEADER_BYTES) & !is_apart(bytes)
            }
            _ => self.layout.settles(self.rows.row(row), same_end, key.partner().row()),
        }
    }

    /// Whether the key takes a row that agrees with it.
    #[inline(always)]
    fn take(&self, row: usize, key: Key) -> bool {
        if self.settling != Settling::Pairs {
            return true;
        }
        let mut is_taken = key.settle(self.layout.is_folded);
        for (column, values) in self.summed.iter().enumerate() {
            is_taken = is_taken && key.subtract(column, values.whole(self.rows.first + row));
        }
        is_taken
    }
}
