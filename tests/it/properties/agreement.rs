//! The engine gives what the plain implementation gives.

use fastrand::Rng;

use super::compare::{Comparison, assert_balances, assert_rolls_forward};
use super::files::{write_case, write_job};
use super::generate::{self, Key, Size};
use super::workspace::{ROOMY, Workspace};
use super::{for_seeds, plain};

fn agrees(rng: &mut Rng, keys: &[Key], size: fn(&mut Rng) -> Size) {
    let size = size(rng);
    let mut case = generate::case(rng, keys, size);
    generate::level_invalid_rows(&mut case);
    let workspace = Workspace::new();
    let written = write_case(&workspace, &case, rng);
    let (mut expected_before, mut before) = (None, None);
    for day in generate::days(&case) {
        let mut expected = plain::reconcile(&case, &written, day, expected_before.as_ref());
        case.allow = generate::allowance(rng, &case, &expected);
        expected.is_allowed = expected.is_covered_by(case.allow);
        write_job(&workspace, &case);
        let summary = workspace.run(day, ROOMY);
        Comparison { workspace: &workspace, case: &case, summary: &summary, expected: &expected }.assert_all(day);
        if day.is_some() {
            assert_rolls_forward(&summary, before.as_ref());
        }
        (expected_before, before) = (Some(expected), Some(summary));
    }
}

#[test]
fn on_a_plain_match() {
    for_seeds(40, |rng| agrees(rng, &[], Size::small));
}

#[test]
fn on_many_rows_under_one_key() {
    for_seeds(25, |rng| agrees(rng, &[], Size::crowded));
}

#[test]
fn on_latest() {
    for_seeds(10, |rng| agrees(rng, &[Key::Latest], Size::small));
}

#[test]
fn on_convert() {
    for_seeds(10, |rng| agrees(rng, &[Key::Convert], Size::small));
}

#[test]
fn on_groups() {
    for_seeds(25, |rng| agrees(rng, &[Key::Group], Size::small));
}

#[test]
fn on_later_passes() {
    for_seeds(25, |rng| agrees(rng, &[Key::Then], Size::small));
}

#[test]
fn on_period_by() {
    for_seeds(3, |rng| agrees(rng, &[Key::PeriodBy], Size::small));
}

#[test]
fn on_cutoff() {
    for_seeds(6, |rng| agrees(rng, &[Key::Cutoff], Size::small));
}

#[test]
fn on_versions() {
    for_seeds(6, |rng| agrees(rng, &[Key::Version], Size::small));
}

#[test]
fn on_carry_forward() {
    for_seeds(6, |rng| agrees(rng, &[Key::Carry], Size::small));
}

#[test]
fn on_mixes_without_groups() {
    for_seeds(10, |rng| {
        let mut keys = Key::some_of(&Key::ALL, rng);
        keys.retain(|key| *key != Key::Group);
        agrees(rng, &keys, Size::small);
    });
}

/// A group has no one time or version, so the plain implementation does not say how it pairs by them.
#[test]
fn on_mixes_with_groups() {
    for_seeds(12, |rng| {
        let mut keys = Key::some_of(&[Key::Latest, Key::Convert, Key::Then, Key::PeriodBy, Key::Carry], rng);
        keys.push(Key::Group);
        agrees(rng, &keys, Size::small);
    });
}

#[test]
fn the_bridge_balances_under_every_mix() {
    for_seeds(10, |rng| {
        let (keys, size) = (Key::some_of(&Key::ALL, rng), Size::small(rng));
        let case = generate::case(rng, &keys, size);
        let workspace = Workspace::new();
        let written = write_case(&workspace, &case, rng);
        let mut before = None;
        for day in generate::days(&case) {
            let summary = workspace.run(day, ROOMY);
            assert_balances(&summary, &plain::reconcile(&case, &written, day, None).totals);
            if day.is_some() {
                assert_rolls_forward(&summary, before.as_ref());
            }
            before = Some(summary);
        }
    });
}
