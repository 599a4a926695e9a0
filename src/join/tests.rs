//! Keys that share a hash, which the tables of the held side do not tell apart.

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use datafusion::arrow::datatypes::Int64Type;
use itertools::Itertools;

use super::*;
use crate::workers::{drain, task_context};

struct EmitAll;

impl Rule for EmitAll {
    fn judge(&self, rows: Sides<Group>, out: &mut Output) -> Result<()> {
        Side::BOTH.into_iter().try_for_each(|side| {
            rows[side].rows().try_for_each(|row| out.emit(Sides::only(side, &row?), Note::default()))
        })
    }
}

/// Each a key and a value.
type Rows<'a> = &'a [(i64, i64)];

fn batch(rows: Rows) -> RecordBatch {
    let (keys, values): (Vec<i64>, Vec<i64>) = rows.iter().copied().unzip();
    let column = |numbers| Arc::new(Int64Array::from(numbers)) as ArrayRef;
    RecordBatch::try_from_iter([("key", column(keys)), ("value", column(values))]).unwrap()
}

fn layouts(roles: Roles) -> Sides<Layout> {
    let roles = Roles { key: vec![Sides::new(0, 0)], ..roles };
    Layout::both(Sides::from_fn(|_| batch(&[]).schema()), &roles).unwrap()
}

/// Two keys with one hash, in one of four bins.
fn twins() -> (i64, i64) {
    let rows = (0..500_000).map(|key| (key, 0)).collect_vec();
    let hashes = key_hashes(&layouts(Roles::default()).left, &batch(&rows)).unwrap();
    let mut seen = foldhash::HashMap::default();
    let twin = |(hash, key): (u64, i64)| Some((seen.insert((bins::bin_of(hash, 4), hash as u32), key)?, key));
    hashes.into_iter().zip(0..).find_map(twin).unwrap()
}

/// The number of settled pairs, and the keys of the rows that went to the rule.
fn joined(roles: &Roles, held: Rows, streamed: Rows, expected_bytes: usize) -> (u64, Vec<i64>) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _entered = runtime.enter();
    let join = JoinExec::new(Join {
        inputs: Sides::new(held, streamed).map(|rows| crate::stage::of_batch(batch(rows)).unwrap()),
        layouts: layouts(roles.clone()),
        rule: Arc::new(EmitAll),
        settling: Settling::Pairs,
        resources: Resources { memory: 1 << 30, threads: 1, held: Side::Left, expected_bytes },
    });
    let take = |keys: &mut Vec<i64>, rows: RecordBatch| {
        keys.extend([0, 2].iter().flat_map(|side| rows.column(*side).as_primitive::<Int64Type>()).flatten());
        Ok(())
    };
    let keys = drain(&join, &task_context(), Vec::new, take).unwrap().concat();
    (join.settled().pairs, keys.into_iter().sorted().collect())
}

#[test]
fn keys_with_one_hash_settle_only_with_their_own() {
    let ((a, b), value) = (twins(), vec![Sides::new(1, 1)]);
    let pairs = Roles { exact: value.clone(), ..Roles::default() };
    let sums = Roles { summed: value, folded: Sides::new(false, true), ..Roles::default() };
    // Many expected bytes give each slot a copy of its key.
    for (roles, bytes) in [(&pairs, 0), (&sums, 0), (&sums, 1 << 20)] {
        assert_eq!(joined(roles, &[(a, 1), (b, 2)], &[(b, 2), (a, 1)], bytes), (2, vec![]));
        assert_eq!(joined(roles, &[(a, 1)], &[(b, 1)], bytes), (0, vec![a, b]));
        assert_eq!(joined(roles, &[(a, 1)], &[(a, 1), (b, 1)], bytes), (1, vec![b]));
        assert_eq!(joined(roles, &[(a, 1), (b, 1)], &[(b, 1)], bytes), (1, vec![a]));
        assert_eq!(joined(roles, &[(a, 1), (b, 2)], &[(a, 2), (b, 1)], bytes), (0, vec![a, a, b, b]));
    }
    assert_eq!(joined(&sums, &[(a, 3)], &[(a, 1), (b, 2)], 1 << 20), (0, vec![a, a, b]));
}
