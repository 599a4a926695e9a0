//! Reads a dataset: pieces are fetched ahead within a budget, and each worker decodes the next one that is ready.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use datafusion::arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::pruning::PrunableStatistics;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::stats::Precision;
use datafusion::common::{ScalarValue, Statistics};
use datafusion::physical_optimizer::pruning::PruningPredicate;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore, mpsc};

use super::columns::{Origin, conform};
use super::{Dataset, File};
use crate::error::{Error, Result};
use crate::table::{Batches, Request, Rows};
use crate::workers::Budget;

const ROW_BITS: u32 = 40;
/// Enough requests in flight to hide the latency of object storage.
const REMOTE_PIECES_AHEAD: usize = 64;

/// Is told of each stored byte that has been read.
pub type Progress = Arc<dyn Fn(u64) + Send + Sync>;

/// One task's turn among `count` that read a source together.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub turn: usize,
    pub count: usize,
}

impl Share {
    pub const ALL: Self = Self { turn: 0, count: 1 };

    fn has(self, piece: usize) -> bool {
        piece % self.count == self.turn
    }
}

/// One number for a file's place among its source's, and a row in it.
pub fn lineage_of(file: usize, row: u64) -> i64 {
    ((file as u64) << ROW_BITS | row) as i64
}

/// The two parts of a value of [`Scanned::lineage`].
pub fn file_and_row(lineage: i64) -> (usize, u64) {
    ((lineage >> ROW_BITS) as usize, lineage as u64 % (1 << ROW_BITS))
}

/// Rows of one file.
pub struct Scanned {
    pub batch: RecordBatch,
    pub file: usize,
    pub lineage: Int64Array,
}

/// A piece that is being fetched.
struct Fetch {
    file: usize,
    /// The file's columns that were asked for; none if its rows are only counted.
    stored: Option<Arc<[usize]>>,
    stored_bytes: u64,
    batches: SpawnedTask<Result<Batches>>,
    room: OwnedSemaphorePermit,
}

/// A piece that is being decoded.
type Begun = Mutex<Box<dyn Iterator<Item = Result<Scanned>> + Send>>;

pub struct Scan {
    shared: Arc<Shared>,
    fetches: Mutex<mpsc::Receiver<Result<Fetch>>>,
    /// The pieces that only one worker has.
    unshared: Mutex<Vec<Weak<Begun>>>,
    _fetching: SpawnedTask<()>,
}

struct Shared {
    dataset: Arc<Dataset>,
    columns: Vec<usize>,
    schema: SchemaRef,
    pruning: Option<Arc<PruningPredicate>>,
    progress: Option<Progress>,
    share: Share,
    /// For each file.
    rows_read: Vec<AtomicU64>,
}

impl Dataset {
    /// The schema of a scan of `columns`.
    pub fn schema_of(&self, columns: &[usize]) -> SchemaRef {
        let field =
            |index: &usize| Field::new(&self.columns[*index].name, self.columns[*index].data_type.clone(), true);
        Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()))
    }
}

impl Scan {
    /// Rows that `pruning` rules out may be counted without being passed on.
    pub fn start(
        dataset: Arc<Dataset>,
        columns: Vec<usize>,
        pruning: Option<Arc<PruningPredicate>>,
        budget: Budget,
        progress: Option<Progress>,
    ) -> Self {
        Self::of_share(dataset, columns, pruning, budget, progress, Share::ALL)
    }

    pub fn of_share(
        dataset: Arc<Dataset>,
        columns: Vec<usize>,
        pruning: Option<Arc<PruningPredicate>>,
        budget: Budget,
        progress: Option<Progress>,
        share: Share,
    ) -> Self {
        let is_local = dataset.files.iter().all(|file| file.listed.object.location.is_local());
        let ahead = if is_local { budget.threads } else { REMOTE_PIECES_AHEAD };
        let rows_read = dataset.files.iter().map(|_| AtomicU64::new(0)).collect();
        let schema = dataset.schema_of(&columns);
        let shared = Arc::new(Shared { dataset, columns, schema, pruning, progress, share, rows_read });
        let (sender, receiver) = mpsc::channel(ahead);
        let fetching = shared.clone().fetch_all(sender, budget, ahead);
        Self {
            shared,
            fetches: Mutex::new(receiver),
            unshared: Mutex::default(),
            _fetching: SpawnedTask::spawn(fetching),
        }
    }

    /// One worker's share of the rows.
    pub fn batches(self: Arc<Self>) -> BoxStream<'static, Result<Scanned>> {
        let pieces = stream::try_unfold(self, async |scan| Ok::<_, Error>(scan.next_piece().await?.zip(Some(scan))));
        let next_batch = async |piece: Arc<Begun>| {
            let batch = piece.lock().await.next();
            batch.zip(Some(piece))
        };
        pieces.map_ok(move |piece| stream::unfold(piece, next_batch)).try_flatten().boxed()
    }

    /// When all are begun, a worker joins another in its piece: one decodes a batch while the other uses the last.
    async fn next_piece(&self) -> Result<Option<Arc<Begun>>> {
        let Some(fetch) = self.fetches.lock().await.recv().await else {
            let mut unshared = self.unshared.lock().await;
            return Ok(std::iter::from_fn(|| unshared.pop()).find_map(|piece| piece.upgrade()));
        };
        let Fetch { file, stored, stored_bytes, batches, room } = fetch?;
        let shared = self.shared.clone();
        shared.progress.iter().for_each(|progress| progress(stored_bytes));
        let scanned = batches.join().await??.fuse().filter_map(move |rows| {
            let _held_until_decoded = &room;
            rows.and_then(|rows| shared.conform(file, stored.as_deref(), rows)).transpose()
        });
        // Whoever shares the piece must not read on after a failure, and report what merely follows from it.
        let piece = Arc::new(Begun::new(Box::new(scanned.take_while_inclusive(Result::is_ok))));
        let mut unshared = self.unshared.lock().await;
        unshared.retain(|other| other.strong_count() > 0);
        unshared.push(Arc::downgrade(&piece));
        Ok(Some(piece))
    }

    /// For each file, the rows read so far, also those that were only counted.
    pub fn rows_read(&self) -> Vec<u64> {
        self.shared.rows_read.iter().map(|rows| rows.load(Relaxed)).collect()
    }
}

impl Shared {
    async fn fetch_all(self: Arc<Self>, sender: mpsc::Sender<Result<Fetch>>, budget: Budget, ahead: usize) {
        const KIB: usize = 1024;
        let room_bytes = (budget.memory / 8).clamp(4 * KIB * KIB, 64 * KIB * KIB * (budget.threads + 2));
        let piece_bytes = room_bytes / (budget.threads + 1);
        let room = Arc::new(Semaphore::new(room_bytes / KIB));
        // A text file fetches as it is cut into pieces, so many small ones must be open at once.
        let mean_bytes = self.dataset.stored_bytes() as usize / self.dataset.files.len().max(1);
        let files_at_once = (room_bytes / 8 / mean_bytes.max(1)).clamp(budget.threads.min(ahead), ahead);
        let (shared, share, mut next_piece) = (self.clone(), self.share, 0);
        let files = stream::iter(0..self.dataset.files.len()).map(move |index| {
            let file = &shared.dataset.files[index];
            let (first, fixed) = (next_piece, file.table.fixed_pieces());
            next_piece += fixed.unwrap_or(1);
            if file.is_empty || !(first..next_piece).any(|piece| share.has(piece)) {
                return stream::empty().boxed();
            }
            let (request, wanted) = shared.request(file, piece_bytes);
            let stored = wanted.then(|| Arc::from(&request.columns[..]));
            let own = file.table.pieces(&request).enumerate().filter_map(move |(place, piece)| {
                std::future::ready((fixed.is_none() || piece.is_err() || share.has(first + place)).then_some(piece))
            });
            own.map_ok(move |piece| (index, stored.clone(), piece)).boxed()
        });
        let mut pieces = files.flatten_unordered(files_at_once);
        while let Some(next) = pieces.next().await {
            let Ok(place) = sender.reserve().await else { return };
            let fetch = async {
                let (file, stored, piece) = next?;
                self.rows_read[file].fetch_add(piece.skipped_rows, Relaxed);
                let kibibytes = (piece.held_bytes.min(room_bytes) / KIB) as u32;
                let room = room.clone().acquire_many_owned(kibibytes).await.map_err(Error::internal)?;
                Ok(Fetch {
                    file,
                    stored,
                    stored_bytes: piece.stored_bytes,
                    batches: SpawnedTask::spawn(piece.load),
                    room,
                })
            };
            place.send(fetch.await);
        }
    }

    /// What to ask of a file, and whether its rows are wanted or only their number.
    fn request(&self, file: &File, piece_bytes: usize) -> (Request, bool) {
        let wanted = self.pruning.as_ref().is_none_or(|pruning| self.folders_allow(file, pruning).unwrap_or(true));
        let columns = if wanted { file.stored(&self.columns) } else { Vec::new() };
        // Statistics speak of the file's own names and types, and count deleted rows.
        let unmixed = self.columns.iter().all(|column| self.dataset.columns[*column].mixed.is_none());
        let is_renamed =
            self.dataset.delta.iter().flat_map(|table| &table.columns).any(|column| column.name != column.physical);
        let applies = unmixed && !is_renamed && file.listed.deleted.is_none();
        let pruning = self.pruning.clone().filter(|_| applies);
        (Request { columns, pruning, batch_bytes: 2 << 20, piece_bytes }, wanted)
    }

    /// Whether the values of the file's Hive folders leave room for a wanted row.
    fn folders_allow(&self, file: &File, pruning: &PruningPredicate) -> Result<bool> {
        let mut statistics = Statistics::new_unknown(&self.schema).with_num_rows(Precision::Exact(1));
        for (column, known) in self.columns.iter().zip(&mut statistics.column_statistics) {
            if let Origin::Constant(value) = &file.origins[*column] {
                let value =
                    ScalarValue::try_from_array(&conform(&value.to_array()?, &self.dataset.columns[*column])?, 0)?;
                known.null_count = Precision::Exact(value.is_null().into());
                (known.min_value, known.max_value) = (Precision::Exact(value.clone()), Precision::Exact(value));
            }
        }
        Ok(pruning.prune(&PrunableStatistics::new(vec![statistics.into()], self.schema.clone()))?[0])
    }

    fn conform(&self, index: usize, stored: Option<&[usize]>, rows: Rows) -> Result<Option<Scanned>> {
        let file = &self.dataset.files[index];
        let Rows { mut batch, numbers } = rows;
        let mut lineage: Vec<i64> = numbers.values().iter().map(|row| lineage_of(index, *row)).collect();
        if let Some(deleted) = &file.listed.deleted {
            let is_live = |lineage: &i64| deleted.binary_search(&(file_and_row(*lineage).1 - 1)).is_err();
            batch = filter_record_batch(&batch, &lineage.iter().map(is_live).collect::<BooleanArray>())?;
            lineage.retain(is_live);
        }
        self.rows_read[index].fetch_add(lineage.len() as u64, Relaxed);
        let Some(stored) = stored else {
            return Ok(None);
        };
        let array = |column: &usize| -> Result<ArrayRef> {
            let values = match &file.origins[*column] {
                Origin::Stored(index) => batch.column(stored.partition_point(|other| other < index)),
                Origin::Constant(value) => &value.to_array_of_size(lineage.len())?,
            };
            conform(values, &self.dataset.columns[*column]).map_err(|error| error.within(&file.listed.object.location))
        };
        let arrays = self.columns.iter().map(array).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(lineage.len()));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?;
        Ok(Some(Scanned { batch, file: index, lineage: lineage.into() }))
    }
}
