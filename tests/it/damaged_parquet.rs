//! Parquet files that are cut off or have wrong bytes.

use std::fs;
use std::process::Command;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Decimal128Array, Int64Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

const JOB: &str = "name: case
sources: { good: { path: good.parquet }, bad: { path: bad.parquet } }
checks: { main: { match: { left: good, right: bad, key: id } } }";

fn sound_file(compression: Compression) -> Vec<u8> {
    let names = (0..50).map(|row| (row % 5 > 0).then(|| format!("customer number {}", row % 7)));
    let columns: [(_, ArrayRef); 3] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..50))),
        ("name", Arc::new(names.collect::<StringArray>())),
        ("amount", Arc::new(Decimal128Array::from_iter_values(0..50))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_compression(compression).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

/// The exit code and the message.
fn run(good: &[u8], bad: &[u8]) -> (Option<i32>, String) {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in [("job.yaml", JOB.as_bytes()), ("good.parquet", good), ("bad.parquet", bad)] {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    let output = Command::new(env!("CARGO_BIN_EXE_tieout")).current_dir(&folder).args(["run", "job.yaml"]).output();
    let output = output.unwrap();
    (output.status.code(), String::from_utf8_lossy(&output.stderr).into_owned())
}

#[test]
fn a_file_that_is_cut_off_or_lacks_its_middle_is_refused() {
    let (good, mut random) = (sound_file(Compression::SNAPPY), fastrand::Rng::with_seed(1));
    for _ in 0..10 {
        let (end, hole) = (random.usize(..good.len()), random.usize(4..100));
        for bad in [&good[..end], &[&good[..hole], &good[hole + 200..]].concat()] {
            let (code, message) = run(&good, bad);
            assert!(code == Some(3) && message.contains("bad.parquet"), "{end} {hole}: {code:?} {message}");
        }
    }
}

/// Without checksums, a wrong byte may also give a sound file with another value or name.
#[test]
fn wrong_bytes_never_crash_a_run() {
    let (files, mut refused) = ([Compression::SNAPPY, Compression::UNCOMPRESSED].map(sound_file), 0);
    for seed in 0..100 {
        let (good, mut random) = (&files[seed % 2], fastrand::Rng::with_seed(seed as u64));
        let mut bad = good.clone();
        for _ in 0..random.usize(1..5) {
            bad[random.usize(..good.len())] ^= random.u8(1..);
        }
        let (code, message) = run(good, &bad);
        assert!(matches!(code, Some(0..=3)) && !message.contains("panicked"), "seed {seed}: {code:?} {message}");
        refused += usize::from(code == Some(3));
    }
    assert!(refused > 30, "{refused}");
}

#[test]
fn a_page_cannot_ask_for_gigabytes() {
    const BILLION: [u8; 5] = [0x80, 0xa8, 0xd6, 0xb9, 0x07];
    let good = sound_file(Compression::SNAPPY);
    // The first page is the dictionary of `id`: its size follows its kind, and its 50 values open an inner struct.
    let values = good.windows(3).position(|bytes| bytes == [0x4c, 0x15, 100]).unwrap() + 2;
    for (at, length, says) in [(7, 2, "states 1000000000 bytes"), (values, 1, "states 1000000000 values")] {
        let (code, message) = run(&good, &[&good[..at], &BILLION, &good[at + length..]].concat());
        assert!(code == Some(3) && message.contains(says), "{code:?} {message}");
    }
}
