//! A text file as a stream of chunks of whole rows.
//!
//! One blocking thread for each scan unpacks, decodes and cuts. It holds the blocks that are read ahead and two
//! chunks, whatever the file's size. The chunks are parsed by whoever takes the pieces.

mod cut;
mod decode;
mod packed;
mod reader;

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

pub use cut::{Body, Chunk, Cutter, row_too_long};
pub use decode::Window;
use futures::future::{self, BoxFuture};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
pub use packed::{Packed, bad_zip, damaged, failed_read, senseless};
use tokio::sync::mpsc;

use super::TextOptions;
use crate::error::Result;
use crate::table::{Batches, Piece};

pub const CHUNK_BYTES: usize = 2 << 20;

#[derive(Clone)]
pub struct TextFile {
    packed: Packed,
    pub options: Arc<TextOptions>,
    pub body: Body,
    /// Known once a scan has run to the end.
    margins: Arc<OnceLock<Vec<(u64, String)>>>,
}

impl TextFile {
    pub fn new(packed: Packed, options: TextOptions) -> Self {
        Self { packed, options: Arc::new(options), body: Body::default(), margins: Arc::default() }
    }

    pub fn name(&self) -> &str {
        self.packed.name()
    }

    /// A copy for the first read, which takes the bytes that are already at hand.
    pub fn for_first_read(&mut self) -> Self {
        let packed = self.packed.for_first_read();
        Self { packed, ..self.clone() }
    }

    /// Lets `look` read from the start of the text.
    pub async fn look<T: Send + 'static>(self, look: impl FnOnce(Window) -> Result<T> + Send + 'static) -> Result<T> {
        let read = move || self.packed.read(|bytes, _| look(Window::new(self.name(), bytes, &self.options)));
        tokio::task::spawn_blocking(read).await?
    }

    /// Each chunk with its share of the stored size. Nothing is read until the stream is polled.
    pub fn chunks(&self) -> BoxStream<'static, Result<(Chunk, u64)>> {
        let file = self.clone();
        let start = async move {
            let (sender, mut receiver) = mpsc::channel(1);
            let cutting = tokio::task::spawn_blocking(move || file.cut(&sender));
            // However the thread ends, the stream must not end as if the file had.
            let failure = stream::once(async { cutting.await? }).filter_map(|end| future::ready(end.err().map(Err)));
            stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok).chain(failure)
        };
        stream::once(start).flatten().boxed()
    }

    fn cut(&self, sender: &mpsc::Sender<(Chunk, u64)>) -> Result<()> {
        self.packed.read(|bytes, position| {
            let window = Window::new(self.name(), bytes, &self.options);
            // A small file gets a small buffer. Text is seldom more than four times as long as it is stored.
            let chunk_bytes = self.packed.stored_bytes().saturating_mul(4).clamp(64 << 10, CHUNK_BYTES as u64);
            let mut cutter = Cutter::new(window, self.body, &self.options, chunk_bytes as usize)?;
            let mut counted = 0;
            while let Some(chunk) = cutter.next_chunk()? {
                let share = position.load(Ordering::Relaxed).saturating_sub(counted);
                counted += share;
                if sender.blocking_send((chunk, share)).is_err() {
                    return Ok(());
                }
            }
            self.margins.get_or_init(|| cutter.margins.into_lines());
            Ok(())
        })
    }

    /// `parse` must leave the work to the iterator that it gives.
    pub fn pieces(&self, parse: impl Fn(Chunk) -> Batches + Send + 'static) -> BoxStream<'static, Result<Piece>> {
        let piece = move |(chunk, stored_bytes): (Chunk, u64)| Piece {
            held_bytes: chunk.text.capacity(),
            stored_bytes,
            skipped_rows: 0,
            load: future::ready(Ok(parse(chunk))).boxed(),
        };
        self.chunks().map_ok(piece).boxed()
    }

    pub fn margins(&self) -> BoxFuture<'static, Result<Vec<(u64, String)>>> {
        let file = self.clone();
        async move {
            if file.margins.get().is_none() {
                file.chunks().try_for_each(|_| future::ready(Ok(()))).await?;
            }
            Ok(file.margins.get().cloned().unwrap_or_default())
        }
        .boxed()
    }
}
