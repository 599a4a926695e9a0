//! Files and cells as people write them, read through the module's public functions.

mod csv;
mod jsonl;
mod numbers;
mod packed;
mod times;
mod workbooks;

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray};
use futures::TryStreamExt;
use itertools::Itertools;
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;

use super::{TextFormat, TextOptions, open};
use crate::error::{Error, Fault, Result};
use crate::store::{Location, Stores, find};
use crate::table::{DECIMAL_MARK, Request, Table};

fn seeded() -> Config {
    Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

struct Opened {
    table: Arc<dyn Table>,
    folder: TempDir,
}

async fn open_file(name: &str, content: impl AsRef<[u8]>, options: &TextOptions, wanted: &[&str]) -> Result<Opened> {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join(name), content).unwrap();
    let object = find(&Stores::new(), &Location::parse(name, folder.path())?).await?.unwrap();
    let wanted: Vec<String> = wanted.iter().map(ToString::to_string).collect();
    Ok(Opened { table: open(object, TextFormat::of(name).unwrap(), options, &wanted).await?, folder })
}

impl Opened {
    /// Each row as `line:cell|cell`, with `~` for null.
    async fn rows(&self, columns: Vec<usize>) -> Result<Vec<String>> {
        let mut pieces =
            self.table.pieces(&Request { columns, pruning: None, batch_bytes: 1 << 16, piece_bytes: 1 << 20 });
        let mut lines = Vec::new();
        while let Some(piece) = pieces.try_next().await? {
            for rows in piece.load.await? {
                let rows = rows?;
                assert_eq!(rows.batch.num_rows(), rows.numbers.len());
                for (index, number) in rows.numbers.values().iter().enumerate() {
                    let columns = rows.batch.columns().iter().map(|column| column.as_string_view());
                    let mut cells = columns.map(|cells| if cells.is_null(index) { "~" } else { cells.value(index) });
                    lines.push(format!("{number}:{}", cells.join("|")));
                }
            }
        }
        Ok(lines)
    }

    /// The column names, then the rows, with a space between each two.
    async fn show(&self) -> Result<String> {
        let schema = self.table.schema();
        let names = schema.fields().iter().map(|field| field.name()).join("|");
        Ok([names].into_iter().chain(self.rows((0..schema.fields().len()).collect()).await?).join(" "))
    }

    /// Each column's decimal mark, or `~`.
    fn marks(&self) -> String {
        self.table
            .schema()
            .fields()
            .iter()
            .map(|field| field.metadata().get(DECIMAL_MARK).map_or("~", |mark| mark))
            .join("")
    }

    async fn margins(&self) -> Vec<String> {
        self.table.margins().await.unwrap().iter().map(|(number, line)| format!("{number}:{line}")).collect()
    }
}

async fn show(name: &str, content: impl AsRef<[u8]>, options: &TextOptions, wanted: &[&str]) -> Result<String> {
    open_file(name, content, options, wanted).await?.show().await
}

fn plain() -> TextOptions {
    TextOptions::default()
}

fn with_margins() -> TextOptions {
    TextOptions { stop_at: Some("^Total".parse().unwrap()), comment: Some("#".into()), ..plain() }
}

#[track_caller]
fn assert_says(error: &Error, fault: Fault, words: &[&str]) {
    assert_eq!(error.fault(), fault, "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{words:?} not in: {error}");
}
