//! Likely causes: each kind planted among random breaks, and random breaks alone.

use std::assert_matches;
use std::fmt::Write;
use std::fs;
use std::process::Command;

use fastrand::Rng;
use serde_json::{Value, json};
use tempfile::TempDir;

const JOB: &str = "\
name: shop
sources:
  a:
    path: a/
    columns: { id: id, amount: { currency: { from: currency } }, status: status, at: { timezone: UTC }, shop: shop }
  b:
    path: b/
    columns: { id: id, amount: { currency: { from: currency } }, status: status, at: { timezone: UTC }, shop: shop }
checks:
  main: { match: { left: a, right: b, key: id, tolerance: { at: 3s } } }
";
const STATUSES: [&str; 4] = ["paid", "open", "void", "held"];
const MARCH_FIRST: i64 = 1_772_323_200;

#[derive(Clone)]
struct Row {
    id: String,
    cents: i64,
    currency: &'static str,
    status: &'static str,
    second: i64,
    shop: &'static str,
    file: usize,
}

/// A left and a right row, or one of them.
type Pair = [Option<Row>; 2];

/// Rows that agree, with most of them in one status, one shop, one file and one hour.
fn agreeing(count: usize, rng: &mut Rng) -> Vec<Pair> {
    let pair = |number| {
        let mut skewed = |of: usize| if rng.bool() { 0 } else { rng.usize(..of) };
        let (status, shop) = (STATUSES[skewed(4)], ["north", "south", "east", "west"][skewed(4)]);
        let (file, hour) = (skewed(4), skewed(24) as i64);
        let (cents, second) = (rng.i64(500..50_000), MARCH_FIRST + hour * 3600 + rng.i64(0..3600));
        let row = Row { id: format!("K{number}"), cents, currency: "EUR", status, second, shop, file };
        [Some(row.clone()), Some(row)]
    };
    (0..count).map(pair).collect()
}

fn break_at_random(pairs: &mut [Pair], rng: &mut Rng) {
    // Each run of faults has its own manner.
    let (manner, reach) = (rng.u8(..4), rng.choice([3, 50, 5000]).unwrap());
    for pair in pairs {
        let side = rng.usize(..2);
        let (row, sign) = (pair[side].as_mut().unwrap(), if rng.bool() { 1 } else { -1 });
        match (rng.u8(..5), manner) {
            (0 | 1, 0) => row.cents = rng.i64(500..50_000),
            (0 | 1, 1) => row.cents += row.cents * rng.i64(-300..300) / 1000,
            (0 | 1, _) => row.cents += sign * rng.i64(1..=reach),
            (2, _) => row.status = STATUSES[rng.usize(..4)],
            (3, 0) => row.second += sign * 3600 * rng.i64(1..12),
            (3, 1) => row.second += 60 * rng.i64(1..200),
            (3, _) => row.second += sign * rng.i64(4..40_000),
            _ => pair[side] = None,
        }
    }
}

fn euros(cents: i64) -> String {
    format!("{}{}.{:02}", if cents < 0 { "-" } else { "" }, cents.abs() / 100, cents.abs() % 100)
}

fn output(job: &str, pairs: &[Pair], flags: &[&str]) -> String {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("job.yaml"), job).unwrap();
    for (side, name) in ["a", "b"].into_iter().enumerate() {
        let mut files = vec!["id,amount,currency,status,at,shop\n".to_owned(); 4];
        for Row { id, cents, currency, status, second, shop, file } in pairs.iter().flat_map(|pair| &pair[side]) {
            let at = jiff::Timestamp::from_second(*second).unwrap().strftime("%F %T");
            writeln!(files[*file], "{id},{},{currency},{status},{at},{shop}", euros(*cents)).unwrap();
        }
        fs::create_dir(folder.path().join(name)).unwrap();
        for (number, text) in files.iter().enumerate() {
            fs::write(folder.path().join(format!("{name}/{number}.csv")), text).unwrap();
        }
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_tieout"));
    let done = command.args(["run", "job.yaml"]).args(flags).current_dir(&folder).output().unwrap();
    assert_matches!(done.status.code(), Some(0 | 1), "{}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8(done.stdout).unwrap()
}

fn causes_with(job: &str, pairs: &[Pair], flags: &[&str]) -> Vec<Value> {
    let summary: Value = serde_json::from_str(&output(job, pairs, &[flags, &["--json"]].concat())).unwrap();
    summary["checks"]["main"]["causes"].as_array().cloned().unwrap_or_default()
}

/// 150 pairs with the `fault`, then 200 with random ones, among 2,000.
fn planted(fault: impl Fn(&mut Row, &mut Row, &mut Rng)) -> Vec<Pair> {
    let mut rng = Rng::with_seed(7);
    let mut pairs = agreeing(2000, &mut rng);
    for [left, right] in &mut pairs[..150] {
        fault(left.as_mut().unwrap(), right.as_mut().unwrap(), &mut rng);
    }
    break_at_random(&mut pairs[150..350], &mut rng);
    pairs
}

/// The one cause, which must have this kind and the YAML that ends so.
#[track_caller]
fn only_cause(pairs: &[Pair], kind: &str, yaml: &str) -> Value {
    let causes = causes_with(JOB, pairs, &[]);
    let [cause] = &causes[..] else { panic!("{causes:#?}") };
    assert_eq!(cause["kind"], kind, "{cause:#}");
    assert!(cause["yaml"].as_str().unwrap_or("").ends_with(yaml), "{cause:#}");
    cause.clone()
}

/// The cause explains exactly the pairs that `fit`, and their gross difference.
#[track_caller]
fn explains(cause: &Value, pairs: &[Pair], fit: impl Fn(&Row, &Row) -> bool) {
    let pairs = pairs.iter().filter_map(|[left, right]| left.as_ref().zip(right.as_ref()));
    let gaps: Vec<i64> = pairs.filter(|(a, b)| fit(a, b)).map(|(a, b)| (a.cents - b.cents).abs()).collect();
    let gross = Some(gaps.iter().sum()).filter(|sum| *sum > 0);
    let amounts: Vec<_> = gross.into_iter().map(|sum| json!({ "currency": "EUR", "amount": euros(sum) })).collect();
    assert_eq!((&cause["breaks"], &cause["amounts"]), (&json!(gaps.len()), &json!(amounts)), "{cause:#}");
}

#[test]
fn a_factor_is_a_unit() {
    let pairs = planted(|_, right, _| right.cents *= 1000);
    let cause = only_cause(&pairs, "factor", "  b:\n    columns:\n      amount: { unit: 0.001 }");
    explains(&cause, &pairs, |left, right| right.cents == left.cents * 1000);
    assert!(output(JOB, &pairs, &[]).contains("amount in b is 1,000 times that in a (150 breaks; EUR "));
}

#[test]
fn a_factor_that_follows_the_currency_is_the_minor_unit() {
    let pairs = planted(|left, right, rng| {
        let (currency, times) = if rng.bool() { ("EUR", 100) } else { ("KWD", 1000) };
        (left.currency, right.currency, left.cents) = (currency, currency, left.cents * times);
    });
    let cause = only_cause(&pairs, "factor", "  a:\n    columns:\n      amount: { unit: minor }");
    assert_eq!((&cause["breaks"], cause["amounts"].as_array().unwrap().len()), (&json!(150), 2));
}

#[test]
fn a_sign_flip() {
    let pairs = planted(|_, right, _| right.cents *= -1);
    explains(&only_cause(&pairs, "sign", "{ unit: -1 }"), &pairs, |left, right| left.cents == -right.cents);
}

#[test]
fn a_fee_that_is_rounded_to_the_cent() {
    let pairs = planted(|_, right, _| right.cents -= (right.cents * 38 + 5000) / 10_000);
    let cause = only_cause(&pairs, "percentage", "{ unit: 0.9962, round: 2 }");
    assert_eq!(cause["finding"], "amount in b is 0.38% less than in a, like a fee.");
    explains(&cause, &pairs, |left, right| (right.cents * 10_000 - left.cents * 9962).abs() < 9999);
}

#[test]
fn a_zone_with_clocks_that_differ_within_the_tolerance() {
    let pairs = planted(|left, _, rng| left.second += 19_800 + rng.i64(-3..=3));
    let cause = only_cause(&pairs, "time_shift", "30\" }");
    assert_eq!(cause["finding"], "at in a is 5 hours 30 minutes later than in b.");
    explains(&cause, &pairs, |left, right| (left.second - right.second - 19_800).abs() <= 3);
}

#[test]
fn a_pair_of_codes() {
    let pairs = planted(|left, right, _| (left.status, right.status) = ("void", "CANCELLED"));
    explains(&only_cause(&pairs, "code_pair", "{ map: status }"), &pairs, |_, right| right.status == "CANCELLED");
}

#[test]
fn keys_that_differ_in_case_or_zeros_and_the_cure_that_pairs_them() {
    let pairs = planted(|_, right, rng| {
        right.id = if rng.bool() { right.id.to_lowercase() } else { format!("00{}", right.id) };
    });
    let cause = only_cause(&pairs, "key_spelling", "case: lower }");
    let gross: i64 = pairs[..150].iter().flatten().flatten().map(|row| row.cents).sum();
    assert_eq!((&cause["breaks"], &cause["amounts"][0]["amount"]), (&json!(300), &json!(euros(gross))));
    let cured = JOB.replace("id: id", cause["yaml"].as_str().unwrap().lines().last().unwrap().trim());
    assert_eq!(causes_with(&cured, &pairs, &[]), [] as [Value; 0]);
}

#[test]
fn breaks_that_gather_in_a_value_an_hour_or_a_file() {
    type Place = fn(&Row) -> bool;
    let places: [(&str, &str, Place); 3] = [
        ("in_value", "shop is `east`", |row| row.shop == "east"),
        ("in_hour", "from 2026-03-01 05:00 +00:00", |row| (row.second - MARCH_FIRST) / 3600 == 5),
        ("in_file", "a/2.csv", |row| row.file == 2),
    ];
    for (kind, words, is_there) in places {
        let mut rng = Rng::with_seed(3);
        let mut pairs = agreeing(6000, &mut rng);
        for [left, right] in &mut pairs {
            right.take_if(|_| is_there(left.as_ref().unwrap()) || rng.u8(..100) == 0);
        }
        let cause = only_cause(&pairs, kind, "");
        let lost: Vec<_> = pairs.iter().flat_map(|pair| &pair[0]).filter(|row| is_there(row)).collect();
        assert!(cause["finding"].as_str().unwrap().contains(words), "{cause:#}");
        assert_eq!(cause["breaks"], lost.len());
        assert_eq!(cause["amounts"][0]["amount"], euros(lost.iter().map(|row| row.cents).sum()));
    }
}

#[test]
fn neither_order_nor_threads_nor_memory_change_a_cause() {
    let mut rng = Rng::with_seed(11);
    let mut pairs = agreeing(40_000, &mut rng);
    break_at_random(&mut pairs[..5000], &mut rng);
    pairs[5000..25_000].iter_mut().flat_map(|pair| &mut pair[1]).for_each(|row| row.cents *= 100);
    pairs[25_000..35_000].iter_mut().flat_map(|pair| &mut pair[1]).for_each(|row| row.id.make_ascii_lowercase());
    let causes = causes_with(JOB, &pairs, &["--threads", "3"]);
    assert_eq!(causes.iter().map(|cause| &cause["breaks"]).collect::<Vec<_>>(), [20_000, 20_000]);
    rng.shuffle(&mut pairs);
    assert_eq!(causes_with(JOB, &pairs, &["--threads", "1", "--memory", "64MiB"]), causes);
}

#[test]
fn random_breaks_have_no_cause() {
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let (rows, broken) = [(40, 12), (300, 60), (1000, 400), (5000, 3000)][seed as usize % 4];
        let mut pairs = agreeing(rows, &mut rng);
        break_at_random(&mut pairs[..broken], &mut rng);
        assert_eq!(causes_with(JOB, &pairs, &[]), [] as [Value; 0], "seed {seed}");
    }
}
