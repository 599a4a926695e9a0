//! Excel workbooks.
//!
//! A sheet is read whole, as one piece. It is read again for each scan, so that a folder of workbooks is never in
//! memory all at once.

mod cells;
mod sheet;

use std::io::Read;
use std::sync::Arc;

pub use cells::{Book, Row};
use datafusion::arrow::datatypes::SchemaRef;
use futures::future::{self, BoxFuture};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
pub use sheet::Sheet;

use super::TextOptions;
use super::stream::{Packed, failed_read};
use crate::error::Result;
use crate::limits::WORKBOOK_BYTES;
use crate::table::{Piece, Request, Table};
use cells::too_large;

pub async fn open(mut packed: Packed, options: TextOptions, wanted: Vec<String>) -> Result<Arc<dyn Table>> {
    let first = Workbook { packed: packed.for_first_read(), options, wanted };
    let sheet = first.clone().read().await?;
    let (workbook, held_bytes) = (Workbook { packed, ..first }, sheet.held_bytes());
    Ok(Arc::new(SheetTable { workbook, held_bytes, schema: sheet.schema, margins: sheet.margins.into_lines() }))
}

#[derive(Clone)]
struct Workbook {
    packed: Packed,
    options: TextOptions,
    wanted: Vec<String>,
}

impl Workbook {
    async fn read(self) -> Result<Sheet> {
        tokio::task::spawn_blocking(move || {
            let name = self.packed.name();
            let mut bytes = Vec::new();
            if self.packed.stored_bytes() <= WORKBOOK_BYTES {
                self.packed.read(|content, _| {
                    content.take(WORKBOOK_BYTES + 1).read_to_end(&mut bytes).map_err(|error| failed_read(name, error))
                })?;
            }
            if self.packed.stored_bytes().max(bytes.len() as u64) > WORKBOOK_BYTES {
                return Err(too_large(name, WORKBOOK_BYTES));
            }
            Sheet::read(name, bytes.into(), &self.options, &self.wanted)
        })
        .await?
    }
}

struct SheetTable {
    workbook: Workbook,
    schema: SchemaRef,
    margins: Vec<(u64, String)>,
    held_bytes: usize,
}

impl Table for SheetTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn pieces(&self, request: &Request) -> BoxStream<'static, Result<Piece>> {
        let (workbook, request) = (self.workbook.clone(), request.clone());
        let stored_bytes = workbook.packed.stored_bytes();
        let load = async move { Ok(workbook.read().await?.into_batches(&request)) }.boxed();
        stream::iter([Ok(Piece { held_bytes: self.held_bytes, stored_bytes, skipped_rows: 0, load })]).boxed()
    }

    fn margins(&self) -> BoxFuture<'static, Result<Vec<(u64, String)>>> {
        future::ready(Ok(self.margins.clone())).boxed()
    }
}
