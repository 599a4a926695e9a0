//! Which reader a file goes to.

use std::sync::Arc;

use super::stream::{Packed, TextFile};
use super::{TextOptions, csv, jsonl, workbook};
use crate::error::{Error, Result};
use crate::store::Object;
use crate::table::Table;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextFormat {
    Csv,
    Xlsx,
    Jsonl,
}

impl TextFormat {
    /// The format that a file's name shows. A bare `.gz` or `.zip` is taken to hold CSV.
    pub fn of(file_name: &str) -> Option<Self> {
        let name = file_name.to_ascii_lowercase();
        match name.rsplit_once('.')? {
            (inner, "gz" | "zip") if inner.ends_with(".parquet") => None,
            (inner, "gz" | "zip") => Self::of(inner).or(Some(Self::Csv)),
            (_, "csv" | "tsv" | "tab" | "psv" | "txt") => Some(Self::Csv),
            (_, "jsonl" | "ndjson" | "json") => Some(Self::Jsonl),
            // The workbook reader refuses the last three with the right cure.
            (_, "xlsx" | "xlsm" | "xls" | "xlsb" | "ods") => Some(Self::Xlsx),
            _ => None,
        }
    }
}

/// Opens a file and finds its columns. `wanted` holds the names that the job uses, which show where the header is;
/// the caller checks that the table has them.
pub async fn open(
    object: Object,
    format: TextFormat,
    options: &TextOptions,
    wanted: &[String],
) -> Result<Arc<dyn Table>> {
    let packed = Packed::open(object).await?;
    // A zip file's own name seldom says what it holds.
    let format = match packed.member().and_then(TextFormat::of) {
        Some(inner) if format == TextFormat::Csv => inner,
        _ => format,
    };
    let (options, wanted) = (options.clone(), wanted.to_vec());
    match format {
        TextFormat::Xlsx => workbook::open(packed, options, wanted).await,
        _ if packed.is_workbook() => {
            Err(Error::input("this is a workbook, not a text file").within(packed.name()).help("say `format: xlsx`"))
        }
        TextFormat::Csv => csv::open(TextFile::new(packed, options), wanted).await,
        TextFormat::Jsonl => jsonl::open(TextFile::new(packed, options)).await,
    }
}
