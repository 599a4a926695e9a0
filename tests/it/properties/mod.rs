//! Seeded tests of the `match` check: against a plain implementation, against itself, and against planted answers.
//!
//! `TIEOUT_CASES=1000` runs that many seeds of each property, and `TIEOUT_SEED=17` only that one. A case that fails
//! leaves its job and files in a folder that it names.

mod agreement;
mod case;
mod compare;
mod files;
mod generate;
mod invariance;
mod long_history;
mod plain;
mod shapes;
mod simulation;
mod workspace;

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

pub fn for_seeds(cases: u64, property: impl Fn(&mut Rng)) {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let seeds = number("TIEOUT_SEED").map_or(0..number("TIEOUT_CASES").unwrap_or(cases), |seed| seed..seed + 1);
    let fails = |seed: &u64| {
        let has_failed = catch_unwind(AssertUnwindSafe(|| property(&mut Rng::with_seed(*seed)))).is_err();
        if has_failed {
            eprintln!("repeat this with TIEOUT_SEED={seed}\n");
        }
        has_failed
    };
    let failed: Vec<u64> = seeds.filter(fails).take(3).collect();
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
}
