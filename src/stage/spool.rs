//! Batches that wait for later, in memory or on disk.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{StreamExt, TryStreamExt, stream};

use super::{Plan, partitions};
use crate::error::{Error, Result};
use crate::join::{Extent, Spill};
use crate::pool::{Outbox, Pooled};
use crate::workers::lock;

/// The same rows, without the text that their views bring along from the batch that they were taken from.
pub fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    let compact = |array: &ArrayRef| match array.data_type() {
        DataType::Utf8View => Arc::new(array.as_string_view().gc()) as ArrayRef,
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        _ => array.clone(),
    };
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(batch.schema(), batch.columns().iter().map(compact).collect(), &options)?)
}

/// The batch with its schema.
pub fn to_bytes(batch: &RecordBatch) -> Result<Vec<u8>> {
    let mut writer = StreamWriter::try_new(Vec::new(), &batch.schema())?;
    writer.write(batch)?;
    Ok(writer.into_inner()?)
}

pub fn from_bytes(bytes: &[u8]) -> Result<RecordBatch> {
    Ok(StreamReader::try_new(bytes, None)?.next().ok_or_else(|| Error::internal("a stored batch is empty"))??)
}

#[derive(Clone)]
pub enum Spooled {
    Held(RecordBatch),
    Spilled(Extent),
}

impl Spooled {
    pub fn read(self) -> Result<RecordBatch> {
        match self {
            Spooled::Held(batch) => Ok(batch),
            Spooled::Spilled(extent) => from_bytes(&extent.read()?),
        }
    }
}

/// Batches that wait for later, by default all on disk.
#[derive(Default)]
pub struct Spool {
    /// How many more bytes may stay in memory.
    room: AtomicUsize,
    entries: Mutex<(Spill, Vec<Spooled>)>,
}

impl Spool {
    pub fn holding(bytes: usize) -> Self {
        Self { room: bytes.into(), entries: Mutex::default() }
    }

    pub fn push(&self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let entry = self.keep(batch)?;
        lock(&self.entries).1.push(entry);
        Ok(())
    }

    /// Finds room for `batch`, which the caller will ask for by itself.
    pub fn keep(&self, batch: &RecordBatch) -> Result<Spooled> {
        let batch = compact(batch)?;
        if self.room.try_update(Relaxed, Relaxed, |room| room.checked_sub(batch.get_array_memory_size() + 1)).is_ok() {
            return Ok(Spooled::Held(batch));
        }
        let bytes = to_bytes(&batch)?;
        Ok(Spooled::Spilled(lock(&self.entries).0.write(&bytes)?))
    }

    pub fn entries(&self) -> Vec<Spooled> {
        lock(&self.entries).1.clone()
    }

    pub fn append(&self, other: &Spool) {
        lock(&self.entries).1.extend(other.entries());
    }

    pub fn is_held(&self) -> bool {
        lock(&self.entries).1.iter().all(|entry| matches!(entry, Spooled::Held(_)))
    }

    pub fn bytes(&self) -> usize {
        let bytes = |entry: &Spooled| match entry {
            Spooled::Held(batch) => batch.get_array_memory_size(),
            Spooled::Spilled(extent) => extent.bytes(),
        };
        lock(&self.entries).1.iter().map(bytes).sum()
    }

    pub fn batches(&self) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
        self.entries().into_iter().map(Spooled::read)
    }

    pub fn partitions(&self, schema: &SchemaRef, count: usize) -> Vec<Arc<dyn PartitionStream>> {
        let entries = self.entries();
        let begin = move |partition, _| {
            let own: Vec<Spooled> = entries.iter().skip(partition).step_by(count).cloned().collect();
            stream::iter(own).map(Spooled::read).err_into().boxed()
        };
        partitions(schema, count, Arc::new(begin))
    }

    pub fn plan(&self, schema: &SchemaRef, partitions: usize) -> Result<Plan> {
        let partitions = self.partitions(schema, partitions);
        Ok(Arc::new(StreamingTableExec::try_new(schema.clone(), partitions, None, [], false, None)?))
    }
}

impl Pooled for Spool {
    fn hand_over(&self, send: Outbox) -> Result<()> {
        self.batches().try_for_each(|batch| send(to_bytes(&batch?)?))
    }

    fn take_in(&self, parcel: &[u8]) -> Result<()> {
        self.push(&from_bytes(parcel)?)
    }
}
