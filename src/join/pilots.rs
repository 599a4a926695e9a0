//! A perfect hash in the manner of PTHash: it gives each of a set of hashes a slot of its own, with no search.
//!
//! The hashes fall into small groups. Each group has a pilot, a byte that was tried out so that it sends the group's
//! hashes to free slots. The pilots are few enough to stay in the cache.

use std::cmp::Reverse;

use itertools::Itertools;

use super::bins::scaled;

pub struct Pilots {
    pilots: Vec<u8>,
    slots: usize,
}

#[inline(always)]
fn place(hash: u32, pilot: u8, slots: usize) -> usize {
    let stirred = u64::from(hash) ^ u64::from(pilot).wrapping_mul(0x517c_c1b7_2722_0a95);
    scaled((stirred.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32, slots)
}

impl Pilots {
    /// Very rarely no pilot fits a group. Its hashes then share slots with others.
    pub fn new(mut hashes: Vec<u32>) -> Self {
        hashes.sort_unstable();
        hashes.dedup();
        let (mut pilots, slots) = (vec![0; hashes.len() / 2 + 1], hashes.len() * 9 / 8 + 1);
        let (mut is_taken, count) = (vec![false; slots], pilots.len());
        let groups = hashes.chunk_by(|a, b| scaled(*a, count) == scaled(*b, count));
        // The largest groups are the hardest to fit, so they go while most slots are free.
        for group in groups.sorted_unstable_by_key(|group| Reverse(group.len())) {
            let places = |pilot| group.iter().map(move |hash| place(*hash, pilot, slots));
            let fits = |pilot: &u8| {
                !places(*pilot).fold(false, |any, slot| any | is_taken[slot])
                    && places(*pilot).enumerate().all(|(done, slot)| places(*pilot).take(done).all(|it| it != slot))
            };
            let pilot = (0..u8::MAX).find(fits).unwrap_or(0);
            places(pilot).for_each(|slot| is_taken[slot] = true);
            pilots[scaled(group[0], count)] = pilot;
        }
        Self { pilots, slots }
    }

    pub fn slots(&self) -> usize {
        self.slots
    }

    #[inline(always)]
    pub fn ask_for(&self, hash: u32) {
        super::prefetch(self.pilots.as_ptr().wrapping_add(scaled(hash, self.pilots.len())));
    }

    /// A hash that is not in the set gets a slot too.
    #[inline(always)]
    pub fn slot(&self, hash: u32) -> usize {
        place(hash, self.pilots[scaled(hash, self.pilots.len())], self.slots)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_hash_has_a_slot_of_its_own() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in [0, 1, 2, 7, 100, 50_000] {
            let hashes: Vec<u32> = (0..count).map(|_| random.u32(..)).unique().collect();
            let pilots = Pilots::new(hashes.repeat(2));
            assert!(hashes.iter().map(|hash| pilots.slot(*hash)).all_unique(), "{count}");
            assert!(hashes.iter().chain(&[0, u32::MAX]).all(|hash| pilots.slot(*hash) < pilots.slots()));
        }
    }
}
