//! A stored object as a blocking reader, which is what the gzip and zip libraries need.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::{Buf, Bytes};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use crate::error::{Error, Result};
use crate::store::Object;

/// The first read is small, because finding the header seldom needs more.
pub const FIRST_BLOCK_BYTES: u64 = 256 << 10;
const BLOCK_BYTES: u64 = 2 << 20;
const BLOCKS_AHEAD: usize = 4;

/// Reads ahead while it is read in order. It blocks, so it belongs on a thread of `spawn_blocking`.
pub struct ObjectReader {
    object: Object,
    runtime: Handle,
    block: Bytes,
    ahead: VecDeque<JoinHandle<Result<Bytes>>>,
    /// Where `block` and all of `ahead` end.
    requested: u64,
    is_in_order: bool,
    position: Arc<AtomicU64>,
}

impl ObjectReader {
    /// `start` holds the object's first bytes, if they are at hand.
    pub fn new(object: Object, start: Bytes) -> Self {
        Self {
            object,
            runtime: Handle::current(),
            requested: start.len() as u64,
            is_in_order: !start.is_empty(),
            block: start,
            ahead: VecDeque::new(),
            position: Arc::default(),
        }
    }

    /// Tells how far this reader has come after a library has taken it over.
    pub fn position(&self) -> Arc<AtomicU64> {
        self.position.clone()
    }

    fn request_blocks(&mut self) {
        let (count, bytes) = if self.is_in_order { (BLOCKS_AHEAD, BLOCK_BYTES) } else { (1, FIRST_BLOCK_BYTES) };
        while self.ahead.len() < count && self.requested < self.object.size {
            let range = self.requested..self.object.size.min(self.requested + bytes);
            self.requested = range.end;
            let object = self.object.clone();
            self.ahead.push_back(self.runtime.spawn(async move { object.read(range).await }));
        }
        self.is_in_order = true;
    }

    fn cancel_requests(&mut self) {
        self.ahead.drain(..).for_each(|request| request.abort());
    }
}

impl Drop for ObjectReader {
    fn drop(&mut self) {
        self.cancel_requests();
    }
}

impl BufRead for ObjectReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.block.is_empty() {
            self.request_blocks();
            if let Some(request) = self.ahead.pop_front() {
                let block = self.runtime.block_on(request).map_err(Error::from).and_then(|block| block);
                self.block = block.map_err(io::Error::other)?;
            }
        }
        Ok(&self.block)
    }

    fn consume(&mut self, count: usize) {
        self.block.advance(count);
        self.position.fetch_add(count as u64, Ordering::Relaxed);
    }
}

impl Read for ObjectReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl Seek for ObjectReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let now = self.position.load(Ordering::Relaxed);
        let target = match to {
            SeekFrom::Start(target) => Some(target),
            SeekFrom::End(step) => self.object.size.checked_add_signed(step),
            SeekFrom::Current(step) => now.checked_add_signed(step),
        };
        let target = target.ok_or(io::ErrorKind::InvalidInput)?;
        match target.checked_sub(now).filter(|step| *step <= self.block.len() as u64) {
            Some(step) => self.block.advance(step as usize),
            None => {
                self.cancel_requests();
                (self.block, self.requested, self.is_in_order) = (Bytes::new(), target, false);
            }
        }
        self.position.store(target, Ordering::Relaxed);
        Ok(target)
    }
}
