use std::io::{Cursor, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::{assert_says, plain, show};
use crate::error::Fault;
use crate::text::TextFormat::{self, Csv, Jsonl, Xlsx};

fn gzip(content: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(content.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

pub fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in members {
        writer.start_file(*name, SimpleFileOptions::default()).unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

#[test]
fn the_name_shows_the_format() {
    let formats = ["A.CSV", "a.tsv.gz", "a.zip", "a.ndjson.GZ", "a.xlsx", "a.gz.parquet", "a.parquet.gz", "csv"];
    assert_eq!(
        formats.map(TextFormat::of),
        [Some(Csv), Some(Csv), Some(Csv), Some(Jsonl), Some(Xlsx), None, None, None]
    );
}

#[tokio::test]
async fn packed_files_read_like_plain_ones() {
    for (name, content) in [
        ("a.csv.gz", [gzip("a\n1\n"), gzip("2\n")].concat()),
        ("unpacked-on-the-way.csv.gz", b"a\n1\n2\n".to_vec()),
        ("a.zip", zip(&[("__MACOSX/._a.csv", b"\0"), ("README.txt", b"hi"), ("out/a.csv", b"a\n1\n2\n")])),
        ("a.zip", zip(&[("a.jsonl", b"\n{\"a\":1}\n{\"a\":2}")])),
    ] {
        assert_eq!(show(name, content, &plain(), &["a"]).await.unwrap(), "a 2:1 3:2", "{name}");
    }
}

#[tokio::test]
async fn a_zip_file_larger_than_one_read_is_whole() {
    let mut random = fastrand::Rng::with_seed(1);
    let ids: Vec<String> = (0..60_000).map(|_| random.u64(..).to_string()).collect();
    let content = zip(&[("a.csv", format!("a\n{}", ids.join("\n")).as_bytes())]);
    let shown = show("a.zip", content, &plain(), &["a"]).await.unwrap();
    assert!(shown.split(' ').filter_map(|row| Some(row.split_once(':')?.1)).eq(&ids));
}

#[tokio::test]
async fn what_cannot_be_read_in_full_is_refused() {
    let (gzipped, zipped) = (gzip("a\n1\n2\n"), zip(&[("a.csv", b"a\n1\n")]));
    let mebibyte = gzip(&format!("{}\n", "x".repeat(1 << 20)));
    for (name, content, word) in [
        ("a.csv.gz", gzipped[..gzipped.len() - 4].to_vec(), "cut off"),
        ("a.zip", zipped[..zipped.len() - 30].to_vec(), "cut off"),
        ("a.zip", zip(&[("1.csv", b"a\n1\n"), ("2.csv", b"a\n2\n")]), "`1.csv`, `2.csv`"),
        ("a.zip", zip(&[]), "no data file"),
        ("a.csv.gz", mebibyte.repeat(100), "limit"),
    ] {
        assert_says(&show(name, content, &plain(), &["a"]).await.unwrap_err(), Fault::Input, &[name, word]);
    }
}
