//! Writes a case's inputs from their readable form.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BinaryArray, FixedSizeBinaryArray, NullArray, RecordBatch, StringArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::arrow::json::reader::{ReaderBuilder, infer_json_schema};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use serde_json::Value;

/// Every file below `folder`, sorted; none if it does not exist.
pub fn below(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    itertools::sorted(paths.flat_map(|path| if path.is_dir() { below(&path) } else { vec![path] })).collect()
}

pub fn copy(from: &Path, to: &Path) {
    for file in below(from) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
}

pub fn write(path: &Path, content: &Value) {
    let folder = path.parent().unwrap();
    fs::create_dir_all(folder).unwrap();
    match content {
        Value::Null => fs::remove_file(path).unwrap(),
        Value::Array(lines) => {
            write_parquet(path, lines.iter().map(|line| line.as_str().map_or(line.to_string(), String::from)))
        }
        Value::String(text) => {
            let text = repeated(text.split('\n').map(String::from)).join("\n");
            let text = text.replace("$HERE", &folder.display().to_string());
            if path.extension().is_some_and(|extension| extension == "gz") {
                let mut packed = flate2::write::GzEncoder::new(File::create(path).unwrap(), Default::default());
                packed.write_all(text.as_bytes()).unwrap();
            } else {
                fs::write(path, text).unwrap();
            }
        }
        _ => match (content["copy"].as_str(), content["modified"].as_str()) {
            (Some(fixture), None) => copy(&super::fixtures().join(fixture), path),
            (None, Some(time)) => {
                let since = time.parse::<jiff::Timestamp>().unwrap().as_duration().unsigned_abs();
                File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH + since).unwrap();
            }
            _ => panic!("{content} is no content for a file"),
        },
    }
}

/// Spells out each line of the form `1..9: row $n`.
fn repeated(lines: impl Iterator<Item = String>) -> Vec<String> {
    let range = |line: &str| {
        let ((first, last), row) =
            line.split_once(": ").and_then(|(range, row)| Some((range.split_once("..")?, row)))?;
        let numbers = first.parse::<u32>().ok()?..=last.parse().ok()?;
        Some(numbers.map(|number| row.replace("$n", &number.to_string())).collect())
    };
    lines.flat_map(|line| range(&line).unwrap_or(vec![line])).collect()
}

/// The words of a line. One with spaces, or an empty one, stands in backticks.
pub fn cells(line: &str) -> Vec<String> {
    let parts = line.split('`').enumerate();
    let words = parts.flat_map(|(at, part)| if at % 2 == 1 { vec![part] } else { part.split_whitespace().collect() });
    words.map(String::from).collect()
}

fn write_parquet(path: &Path, lines: impl Iterator<Item = String>) {
    let (mut rows, mut group_rows) = (repeated(lines), None);
    if let Some(count) = rows[0].strip_prefix("row groups of ") {
        group_rows = Some(count.parse().unwrap());
        rows.remove(0);
    }
    let rows: Vec<_> = rows.iter().map(|row| cells(row)).collect();
    assert!(rows.iter().all(|row| row.len() == rows[0].len()), "the rows of {} differ in length", path.display());
    let columns = rows[0].iter().enumerate().map(|(place, heading)| {
        let (name, kind) = heading.split_once(':').unwrap_or((heading, "text"));
        (name, column(kind, rows[1..].iter().map(|row| Some(&row[place]).filter(|cell| *cell != "~")).collect()), true)
    });
    let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(group_rows).build();
    let mut writer = ArrowWriter::try_new(File::create(path).unwrap(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
}

fn column(kind: &str, cells: StringArray) -> ArrayRef {
    let bytes = || cells.iter().map(|cell| Some(hex::decode(cell?.replace('-', "")).unwrap()));
    let time = |unit| DataType::Timestamp(unit, kind.starts_with("utc").then(|| "+00:00".into()));
    let data_type = match kind {
        "null" => return Arc::new(NullArray::new(bytes().count())),
        "bytes" => return Arc::new(bytes().collect::<BinaryArray>()),
        "uuid" => return Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(bytes(), 16).unwrap()),
        "nested" => return nested(&cells),
        "text" => DataType::Utf8,
        "int" => DataType::Int64,
        "float" => DataType::Float64,
        "bool" => DataType::Boolean,
        "date" => DataType::Date32,
        "dec" => DataType::Decimal128(18, 2),
        "local" | "utc" => time(TimeUnit::Microsecond),
        "local_ms" | "utc_ms" => time(TimeUnit::Millisecond),
        "local_ns" | "utc_ns" => time(TimeUnit::Nanosecond),
        _ => match kind.strip_prefix("dec").and_then(|size| size.split_once('.')) {
            Some((digits, scale)) => match (digits.parse().unwrap(), scale.parse().unwrap()) {
                (digits @ ..=38, scale) => DataType::Decimal128(digits, scale),
                (digits, scale) => DataType::Decimal256(digits, scale),
            },
            None => kind.parse().unwrap(),
        },
    };
    cast_with_options(&cells, &data_type, &CastOptions { safe: false, ..CastOptions::default() }).unwrap()
}

/// Structs and lists, from JSON.
fn nested(cells: &StringArray) -> ArrayRef {
    let lines = itertools::join(cells.iter().map(|cell| format!("{{\"v\":{}}}", cell.unwrap_or("null"))), "\n");
    let schema = infer_json_schema(lines.as_bytes(), None).unwrap().0;
    ReaderBuilder::new(schema.into()).build(lines.as_bytes()).unwrap().next().unwrap().unwrap().column(0).clone()
}
