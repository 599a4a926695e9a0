//! A listed file. Every read returns the bytes that were there when it was listed, or fails.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures::TryStreamExt;
use futures::future::try_join_all;
use jiff::Timestamp;
use object_store::{GetOptions, ObjectMeta};
use sha2::{Digest, Sha256};

use super::checksum::ReadRanges;
use super::client::{Client, PATIENCE};
use super::failure::failure;
use super::{Location, disk};
use crate::error::{Error, Result};

/// Reading a gap this long from a bucket costs less than another request.
const MOST_GAP_BYTES: u64 = 512 << 10;
/// Longer ranges are split, so that they arrive in parallel and a retry repeats little.
const MOST_REQUEST_BYTES: u64 = 8 << 20;
/// So many of a file's last bytes tell most files of one size apart.
const TAIL_BYTES: u64 = 16 << 10;
/// So much of a file is held while it is hashed.
const HASHED_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug)]
pub struct Object {
    pub location: Location,
    pub size: u64,
    /// Without quotes. On local disk it is made of the inode, the time of the last change and the size.
    pub etag: Option<String>,
    /// The Hive folders between the given path and the file.
    pub partitions: Vec<(String, Option<String>)>,
    /// The row count that a manifest gives.
    pub stated_rows: Option<u64>,
    client: Client,
    listed: ObjectMeta,
    /// Known once a read has held the last bytes.
    tail_hash: Arc<OnceLock<u64>>,
    pub(super) read_ranges: Arc<ReadRanges>,
}

impl Object {
    pub(super) fn new(client: &Client, location: Location, listed: ObjectMeta) -> Self {
        let etag = bare_etag(&listed).map(str::to_owned);
        Self {
            location,
            size: listed.size,
            etag,
            partitions: Vec::new(),
            stated_rows: None,
            client: client.clone(),
            listed,
            tail_hash: Arc::default(),
            read_ranges: Arc::default(),
        }
    }

    /// Stands for rows that are in no store.
    pub fn unstored(name: &str) -> Self {
        let listed = ObjectMeta {
            location: name.into(),
            last_modified: Default::default(),
            size: 0,
            e_tag: None,
            version: None,
        };
        Self::new(&Client::empty(), Location::unstored(name), listed)
    }

    /// By the store's clock.
    pub fn written_at(&self) -> Timestamp {
        Timestamp::from_millisecond(self.listed.last_modified.timestamp_millis()).unwrap_or(Timestamp::MAX)
    }

    pub async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read_ranges(vec![range]).await?.pop().unwrap_or_default())
    }

    /// The bytes of each range, in the order asked. Ranges may overlap.
    pub async fn read_ranges(&self, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        if let Some(Range { start, end }) = ranges.iter().find(|range| range.start > range.end || range.end > self.size)
        {
            let Self { location, size, .. } = self;
            return Err(Error::input(format!("{location} has {size} bytes, so bytes {start} to {end} cannot be read"))
                .help("the file is cut off or damaged; export it again"));
        }
        let answers = self.fetch_ranges(&ranges).await?;
        ranges.iter().zip(&answers).for_each(|(range, bytes)| self.read_ranges.record(range, bytes));
        let tail = self.size.min(TAIL_BYTES) as usize;
        let holds_tail = |(range, bytes): &(&Range<u64>, &Bytes)| range.end == self.size && bytes.len() >= tail;
        if let Some((_, bytes)) = ranges.iter().zip(&answers).find(holds_tail) {
            self.tail_hash
                .get_or_init(|| foldhash::quality::FixedState::default().hash_one(&bytes[bytes.len() - tail..]));
        }
        Ok(answers)
    }

    /// A hash of the last bytes, which costs nothing if they have been read before.
    pub async fn tail_hash(&self) -> Result<u64> {
        if self.tail_hash.get().is_none() {
            self.read(self.size.saturating_sub(TAIL_BYTES)..self.size).await?;
        }
        Ok(self.tail_hash.get().copied().unwrap_or_default())
    }

    /// Of the whole file, in hexadecimal.
    pub async fn sha256(&self) -> Result<String> {
        let mut hash = Sha256::new();
        for start in (0..self.size).step_by(HASHED_BYTES as usize) {
            hash.update(self.read(start..self.size.min(start + HASHED_BYTES)).await?);
        }
        Ok(hex::encode(hash.finalize()))
    }

    pub(super) async fn fetch_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if self.location.is_local() {
            return self.client.in_turn(self.read_from_disk(ranges)).await;
        }
        let requests = plan_requests(ranges);
        let answers = try_join_all(requests.iter().map(|range| self.client.in_turn(self.fetch(range.clone())))).await?;
        Ok(ranges.iter().map(|range| assemble(range, &requests, &answers)).collect())
    }

    /// Checks the file after reading it, which also catches a write in the middle of the read.
    async fn read_from_disk(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let read = disk::read(&self.location, ranges).await;
        let check = GetOptions { head: true, ..self.pinned() };
        self.client.store.get_opts(&self.listed.location, check).await.map_err(|error| self.explain(&error))?;
        read
    }

    async fn fetch(&self, range: Range<u64>) -> Result<Bytes> {
        let length = range.end - range.start;
        let request = self.client.store.get_opts(&self.listed.location, self.pinned().with_range(Some(range)));
        let answer = self.client.within(PATIENCE, request).await.map_err(|error| self.explain(&error))?;
        // Not every S3-compatible server honours If-Match.
        let other_etag = bare_etag(&answer.meta).zip(self.etag.as_deref()).is_some_and(|(now, then)| now != then);
        if other_etag || answer.meta.size != self.size {
            return Err(self.moved("changed"));
        }
        let (mut body, mut bytes) = (answer.into_stream(), Vec::with_capacity(length as usize));
        while let Some(chunk) = self.client.within(PATIENCE, body.try_next()).await.map_err(|it| self.explain(&it))? {
            bytes.extend_from_slice(&chunk);
        }
        if bytes.len() as u64 != length {
            return Err(Error::input(format!(
                "cannot read {}: the store sent {} of {length} bytes",
                self.location,
                bytes.len()
            )));
        }
        Ok(bytes.into())
    }

    fn pinned(&self) -> GetOptions {
        GetOptions {
            if_match: self.listed.e_tag.clone(),
            if_unmodified_since: self.etag.is_none().then_some(self.listed.last_modified),
            ..GetOptions::default()
        }
    }

    fn explain(&self, error: &object_store::Error) -> Error {
        match error {
            object_store::Error::Precondition { .. } => self.moved("changed"),
            object_store::Error::NotFound { .. } => self.moved("was removed"),
            _ => failure("read", &self.location, error),
        }
    }

    fn moved(&self, what: &str) -> Error {
        Error::input(format!("{} {what} during the run", self.location))
            .shareable()
            .help("run again once the export has finished; `ready` makes a job require its marker file")
    }
}

/// Azure quotes an ETag in a header but not in a listing.
fn bare_etag(meta: &ObjectMeta) -> Option<&str> {
    meta.e_tag.as_deref().map(|etag| etag.trim_matches('"'))
}

/// Ascending, disjoint requests that cover `ranges`.
fn plan_requests(ranges: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut sorted: Vec<_> = ranges.iter().filter(|range| !range.is_empty()).collect();
    sorted.sort_by_key(|range| range.start);
    let mut requests: Vec<Range<u64>> = Vec::new();
    for range in sorted {
        let mut start = range.start;
        if let Some(last) = requests.last_mut() {
            if start <= last.end + MOST_GAP_BYTES && range.end <= last.start + MOST_REQUEST_BYTES {
                last.end = last.end.max(range.end);
            }
            start = start.max(last.end);
        }
        while start < range.end {
            let end = range.end.min(start + MOST_REQUEST_BYTES);
            requests.push(start..end);
            start = end;
        }
    }
    requests
}

/// Cuts `range` out of the answers, copying only if it spans several.
fn assemble(range: &Range<u64>, requests: &[Range<u64>], answers: &[Bytes]) -> Bytes {
    let first = requests.partition_point(|request| request.end <= range.start);
    let pieces: Vec<Bytes> = (requests.iter().zip(answers).skip(first))
        .take_while(|(request, _)| request.start < range.end)
        .map(|(request, bytes)| {
            let offset = |at: u64| (at.clamp(request.start, request.end) - request.start) as usize;
            bytes.slice(offset(range.start)..offset(range.end))
        })
        .collect();
    match pieces.as_slice() {
        [whole] => whole.clone(),
        _ => pieces.concat().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_ranges_share_a_request_and_long_ones_are_split() {
        const MIB: u64 = 1 << 20;
        let requests = plan_requests(&[2 * MIB..11 * MIB, 100..200, 0..10, 5..5]);
        assert_eq!(requests, [0..200, 2 * MIB..10 * MIB, 10 * MIB..11 * MIB]);
    }

    #[test]
    fn any_ranges_come_back_whole() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut file = vec![0; 20 << 20];
        random.fill(&mut file);
        let file = Bytes::from(file);
        let cut = |range: &Range<u64>| file.slice(range.start as usize..range.end as usize);
        for _ in 0..100 {
            let mut range = |_| {
                let (start, longest) = (random.u64(..=file.len() as u64), 1 << random.u32(..25));
                start..(start + random.u64(..longest)).min(file.len() as u64)
            };
            let ranges: Vec<_> = (0..8).map(&mut range).collect();
            let requests = plan_requests(&ranges);
            assert!(requests.iter().all(|request| (1..=MOST_REQUEST_BYTES).contains(&(request.end - request.start))));
            let answers: Vec<_> = requests.iter().map(cut).collect();
            assert!(ranges.iter().all(|range| assemble(range, &requests, &answers) == cut(range)), "{ranges:?}");
        }
    }
}
