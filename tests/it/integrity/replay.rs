//! `replay`, matched against a snapshot that a plain fold makes.

use itertools::Itertools;
use tieout::model::Outcome;

use super::SEEDS;
use super::trial::{Cell, Findings, Trial, cell, key_type};
use crate::properties::for_seeds;

#[derive(Clone, Copy)]
struct Event {
    id: i64,
    at: i64,
    amount: Cell,
    state: Cell,
    reverses: Cell,
}

/// The balance and the state after `events`, which are in order, of which the first `done` are already in `start`.
fn fold(start: (i64, Cell), events: &[Event], done: usize) -> (i64, Cell) {
    let is_reversed = |event: &Event| events.iter().any(|other| other.reverses == Some(event.id));
    let counted = events[done..].iter().filter(|event| event.reverses.is_none() && !is_reversed(event));
    counted.fold(start, |(sum, state), event| (sum + event.amount.unwrap_or(0), event.state.or(state)))
}

#[test]
fn a_replay_is_the_fold_of_its_events() {
    for_seeds(SEEDS, |rng| {
        let (mut log, mut opening, mut snapshot) = (Vec::new(), Vec::new(), Vec::new());
        let mut wanted = Findings::default();
        for account in (0..rng.i64(1..40)).map(Some) {
            // Accounts share ids, as they do when one event touches several.
            let has_start = rng.usize(..4) > 0;
            let event =
                |id| Event { id, at: rng.i64(0..4), amount: cell(rng, 99), state: cell(rng, 4), reverses: None };
            let mut events = (7..7 + account.unwrap() % 7 + i64::from(!has_start)).map(event).collect_vec();
            events.iter_mut().for_each(|event| event.state = event.state.filter(|state| *state > 0));
            events.sort_by_key(|event| (event.at, event.id));
            let done = if has_start { rng.usize(..=events.len()) } else { 0 };
            if let Some(&undone) = events.get(done + 1 + rng.usize(..6)) {
                let amount = undone.amount.map(|amount| -amount);
                events.push(Event { id: 50, at: 9, amount, state: Some(9), reverses: Some(undone.id) });
            }
            let start = if has_start { (rng.i64(-50..50), cell(rng, 3)) } else { (0, None) };
            let last_done = done.checked_sub(1).map(|last| events[last].id);
            opening.extend(has_start.then_some([account, Some(start.0), start.1, last_done]));
            let (balance, state) = fold(start, &events, done);
            let error = i64::from(rng.usize(..8) == 0);
            snapshot.push([account, Some(balance + error), state]);

            let row =
                |event: &Event| [account, Some(event.id), Some(event.at), event.amount, event.state, event.reverses];
            log.extend(events.iter().flat_map(|event| vec![row(event); 1 + rng.usize(..6) / 4]));
            let rival = events.get(done).filter(|_| rng.usize(..10) == 0);
            log.extend(rival.map(|event| row(&Event { amount: Some(1000), ..*event })));
            let outcome = [Outcome::Matched, Outcome::Mismatch][error as usize];
            wanted.add(rival.map_or(outcome, |_| Outcome::Invalid), &[account]);
        }
        let account = format!("account:{}", key_type(rng));
        Trial::default()
            .table("log", &format!("{account} id:int at:int balance:dec state undoes:int"), &log)
            .table("opening", &format!("{account} balance:dec9.3 state upto:int"), &opening)
            .table("snapshot", &format!("{account} balance:dec state"), &snapshot)
            .derived(
                "rebuilt: { replay: { events: log, id: id, key: [account], order_by: [at], start: opening, \
                 after: upto, reverses: undoes, sum: [balance], last: [state] } }",
            )
            .check("main", "match: { left: rebuilt, right: snapshot, key: [account] }")
            .finds(rng, &["account"], wanted);
    });
}
