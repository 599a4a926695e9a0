//! The checksum of a file, combined from the ranges that a run reads anyway, in any order.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use crc_fast::CrcAlgorithm;

use super::Object;
use crate::error::Result;
use crate::model::{Checksum, InputFile};
use crate::workers::lock;

/// An unread range up to this length is read for the checksum. A longer one is recorded as skipped.
const MAX_FILLED_GAP_BYTES: u64 = 256 << 10;
/// The number of bytes in memory while unread ranges are hashed.
const READ_BYTES: u64 = 1 << 20;

/// The end and the CRC of each range that was read, by its start.
#[derive(Debug, Default)]
pub(super) struct ReadRanges(Mutex<BTreeMap<u64, (u64, u64)>>);

impl ReadRanges {
    pub fn record(&self, range: &Range<u64>, bytes: &[u8]) {
        let is_known = lock(&self.0).get(&range.start).is_some_and(|(end, _)| *end >= range.end);
        if !is_known && !range.is_empty() {
            let entry = (range.end, compute_crc(bytes));
            lock(&self.0).entry(range.start).and_modify(|known| *known = entry.max(*known)).or_insert(entry);
        }
    }

    /// The unread ranges longer than [`MAX_FILLED_GAP_BYTES`] in a file of `size` bytes.
    fn find_large_gaps(&self, size: u64) -> Vec<(u64, u64)> {
        let (mut gaps, mut offset) = (Vec::new(), 0);
        for (start, end) in lock(&self.0).iter().map(|(start, (end, _))| (*start, *end)).chain([(size, size)]) {
            gaps.extend((start > offset + MAX_FILLED_GAP_BYTES).then_some((offset, start)));
            offset = offset.max(end);
        }
        gaps
    }

    /// Splits `range` into consecutive parts, each with its CRC if exactly that part was read.
    fn split_range(&self, range: Range<u64>) -> Vec<(Range<u64>, Option<u64>)> {
        let (mut parts, mut offset, ranges) = (Vec::new(), range.start, lock(&self.0));
        let known = ranges.range(range.clone()).map(|(start, (end, crc))| (*start..*end, Some(*crc)));
        for (part, crc) in known.chain([(range.end..range.end, Some(0))]) {
            if part.start >= offset && part.end <= range.end {
                let starts = (offset..part.start).step_by(READ_BYTES as usize);
                parts.extend(starts.map(|start| (start..part.start.min(start + READ_BYTES), None)));
                offset = part.end;
                parts.push((part, crc));
            }
        }
        parts
    }
}

fn compute_crc(bytes: &[u8]) -> u64 {
    crc_fast::checksum(CrcAlgorithm::Crc64Nvme, bytes)
}

/// The product of two polynomials modulo that of CRC-64/NVME, in reflected bit order.
fn multiply_polynomials(a: u64, mut b: u64) -> u64 {
    const POLYNOMIAL: u64 = 0x9a6c_9329_ac4b_c9b5;
    let mut product = 0;
    for bit in (0..64).rev() {
        product ^= b * (a >> bit & 1);
        b = (b >> 1) ^ (POLYNOMIAL * (b & 1));
    }
    product
}

/// The CRC of two concatenated ranges. `crc_fast::checksum_combine` squares a matrix for each bit of `second_length`,
/// which is too slow to call for each column chunk.
fn combine_crcs(mut first: u64, second: u64, mut second_length: u64) -> u64 {
    // x^8, which appends one zero byte.
    let mut power = 1 << (63 - 8);
    while second_length > 0 && first != 0 {
        if second_length & 1 == 1 {
            first = multiply_polynomials(first, power);
        }
        (power, second_length) = (multiply_polynomials(power, power), second_length >> 1);
    }
    first ^ second
}

impl Object {
    /// The checksum of all bytes that were read so far, and of the small ranges between them.
    pub async fn compute_checksum_of_reads(&self) -> Result<Checksum> {
        self.compute_checksum(self.read_ranges.find_large_gaps(self.size)).await
    }

    /// The checksum of the bytes outside the ascending `skipped` ranges. It reads those that were not read yet.
    pub async fn compute_checksum(&self, skipped: Vec<(u64, u64)>) -> Result<Checksum> {
        let (mut parts, mut offset) = (Vec::new(), 0);
        for (start, end) in skipped.iter().copied().chain([(self.size, self.size)]) {
            parts.extend(self.read_ranges.split_range(offset..start.max(offset)));
            offset = end.max(offset);
        }
        let mut total = 0;
        let mut remaining = &parts[..];
        while !remaining.is_empty() {
            let mut unread_bytes = 0;
            let fitting = remaining.iter().take_while(|(part, crc)| {
                let has_capacity = unread_bytes < READ_BYTES;
                unread_bytes += if crc.is_none() { part.end - part.start } else { 0 };
                has_capacity
            });
            let batch;
            (batch, remaining) = remaining.split_at(fitting.count());
            let unread: Vec<_> = batch.iter().filter(|(_, crc)| crc.is_none()).map(|(part, _)| part.clone()).collect();
            let mut contents =
                if unread.is_empty() { Vec::new() } else { self.fetch_ranges(&unread).await? }.into_iter();
            for (part, crc) in batch {
                let crc = crc.unwrap_or_else(|| compute_crc(&contents.next().unwrap_or_default()));
                total = combine_crcs(total, crc, part.end - part.start);
            }
        }
        Ok(Checksum { crc64: format!("{total:016x}"), skipped })
    }

    /// Whether this file has the content that a run recorded as `file`. Without a recorded checksum, only the same
    /// path and ETag prove that.
    pub async fn has_content_of(&self, file: &InputFile) -> Result<bool> {
        Ok(match &file.checksum {
            _ if self.size != file.size => false,
            _ if self.etag.is_some() && self.etag == file.etag && self.location.to_string() == file.path => true,
            Some(checksum) => self.compute_checksum(checksum.skipped.clone()).await? == *checksum,
            None => self.etag.is_none() && file.etag.is_none() && self.location.to_string() == file.path,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{Location, Stores, find};

    #[tokio::test]
    async fn checksum_covers_every_read_byte_for_any_order_of_reads() {
        let (directory, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let mut content = vec![0; 3 << 20];
        random.fill(&mut content);
        std::fs::write(directory.path().join("file"), &content).unwrap();
        let (location, size) = (Location::parse("file", directory.path()).unwrap(), content.len() as u64);
        for read_count in 0..20 {
            let object = find(&Stores::new(), &location).await.unwrap().unwrap();
            let starts: Vec<u64> = (0..read_count).map(|_| random.u64(..size)).collect();
            let reads: Vec<_> = starts.iter().map(|start| *start..size.min(start + random.u64(1..400_000))).collect();
            object.read_ranges(reads.clone()).await.unwrap();

            let Checksum { crc64, skipped } = object.compute_checksum_of_reads().await.unwrap();
            let mut covered = content.clone();
            for (start, end) in skipped.into_iter().rev() {
                assert!(reads.iter().all(|read| read.end <= start || end <= read.start));
                covered.drain(start as usize..end as usize);
            }
            assert_eq!(crc64, format!("{:016x}", compute_crc(&covered)));
            let whole = object.compute_checksum(Vec::new()).await.unwrap();
            assert_eq!(whole.crc64, format!("{:016x}", compute_crc(&content)));
        }
    }
}
