//! How a part is encoded as Parquet.

use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, KeyValue};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::schema::types::ColumnPath;

use super::column;
use super::rank::{Listing, OUTRANKED_BY};
use crate::model::Side;

/// So many rows show which columns are worth compressing.
const TRIAL_ROWS: usize = 512;

pub type Encoder = ArrowWriter<Vec<u8>>;

/// An empty part for rows like `first`. `outranked` is the listing that will show none of them.
pub fn begin(first: &RecordBatch, outranked: Option<Listing>) -> Result<Encoder> {
    // Dictionaries cost more time than they save bytes, but for the columns that repeat a few long texts.
    let repeating = Side::BOTH.map(|side| column::of_side(side, column::FILE)).into_iter().chain(
        [column::REASON, column::STATE, column::OUTCOME, column::FIRST_SEEN, column::LAST_SEEN].map(str::to_owned),
    );
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        // Rows come in the order of their hashes, so their least and greatest values would rule nothing out.
        .set_statistics_enabled(EnabledStatistics::None)
        .set_dictionary_enabled(false);
    let properties =
        repeating.fold(properties, |all, name| all.set_column_dictionary_enabled(ColumnPath::new(vec![name]), true));
    let properties = match outranked {
        Some(listing) => properties
            .set_data_page_row_count_limit(4096)
            .set_key_value_metadata(Some(vec![KeyValue::new(OUTRANKED_BY.into(), listing.most().to_string())])),
        // A report needs a few rows from all over, and passes over the other pages.
        None => properties.set_data_page_row_count_limit(1024),
    };
    let plain = incompressible(first, properties.clone())?.into_iter();
    encoder(first, plain.fold(properties, |all, path| all.set_column_compression(path, Compression::UNCOMPRESSED)))
}

fn encoder(like: &RecordBatch, properties: WriterPropertiesBuilder) -> Result<Encoder> {
    // With no Arrow schema in the file, every reader sees plain strings where we have views.
    let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
    ArrowWriter::try_new_with_options(Vec::new(), like.schema(), options)
}

/// The columns that Snappy does not halve, such as ids and times. On those it is slowest, too.
fn incompressible(rows: &RecordBatch, properties: WriterPropertiesBuilder) -> Result<Vec<ColumnPath>> {
    if rows.num_rows() < TRIAL_ROWS {
        return Ok(Vec::new());
    }
    let mut trial = encoder(rows, properties)?;
    trial.write(&rows.slice(0, TRIAL_ROWS))?;
    let written = trial.close()?;
    // A column that is empty so far may not stay so.
    let resists = |chunk: &&ColumnChunkMetaData| {
        chunk.compressed_size() > TRIAL_ROWS as i64 && 2 * chunk.compressed_size() > chunk.uncompressed_size()
    };
    Ok(written.row_group(0).columns().iter().filter(resists).map(|chunk| chunk.column_path().clone()).collect())
}

pub fn finish(mut encoder: Encoder) -> Result<Bytes> {
    let room = encoder.in_progress_size();
    encoder.inner_mut().reserve(room + room / 8);
    Ok(encoder.into_inner()?.into())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use datafusion::arrow::array::{ArrayRef, Int64Array, StringViewArray, new_null_array};
    use datafusion::arrow::datatypes::DataType;

    use super::*;

    #[test]
    fn only_columns_that_shrink_or_are_still_empty_are_compressed() {
        let mut random = fastrand::Rng::with_seed(1);
        let columns: [(&str, ArrayRef); 3] = [
            ("random", Arc::new(Int64Array::from_iter_values((0..1000).map(|_| random.i64(..))))),
            ("status", Arc::new(StringViewArray::from_iter_values((0..1000).map(|row| ["paid", "refunded"][row % 2])))),
            ("empty", new_null_array(&DataType::Utf8View, 1000)),
        ];
        let rows = RecordBatch::try_from_iter(columns).unwrap();
        let mut part = begin(&rows, None).unwrap();
        part.write(&rows).unwrap();
        let codecs: Vec<_> = part.close().unwrap().row_group(0).columns().iter().map(|it| it.compression()).collect();
        assert_eq!(codecs, [Compression::UNCOMPRESSED, Compression::SNAPPY, Compression::SNAPPY]);
    }
}
