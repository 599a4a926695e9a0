//! The decoder fills as much memory as a page's header asks for, so a damaged header is refused before it gets there.

use parquet::errors::{ParquetError, Result};

/// Holds the numbers that a header starts with.
pub const START_BYTES: u64 = 48;
/// Some writers understate a column chunk's size, so a page this small is never doubted.
const HARMLESS_BYTES: u64 = 16 << 20;
const DICTIONARY_PAGE: u64 = 2;

/// Takes the next field off a Thrift struct, if that is a 32-bit integer.
fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    const NEXT_FIELD_IS_I32: u8 = 0x15;
    let rest = bytes.strip_prefix(&[NEXT_FIELD_IS_I32])?;
    let (digits, rest) = rest.split_at(rest.iter().position(|byte| byte & 0x80 == 0)? + 1);
    *bytes = rest;
    let zigzag = digits.iter().rev().fold(0u64, |number, byte| number << 7 | u64::from(byte & 0x7f));
    Some(zigzag >> 1)
}

/// `chunk_bytes` is the decoded size of the page's whole column chunk. Any other flaw is for the decoder to find.
pub fn check_header(mut start: &[u8], chunk_bytes: u64) -> Result<()> {
    let [kind, bytes, _stored_bytes, _checksum] = [(); 4].map(|()| take_number(&mut start));
    let (Some(kind), Some(bytes)) = (kind, bytes) else { return Ok(()) };
    if bytes > chunk_bytes.max(HARMLESS_BYTES) {
        return Err(ParquetError::General(format!("a page states {bytes} bytes, in a column of {chunk_bytes}")));
    }
    // The header for the page's kind comes next, and starts with the number of values.
    match start.get(1..).and_then(|mut inner| take_number(&mut inner)) {
        Some(values) if kind == DICTIONARY_PAGE && values > bytes.max(1) => {
            Err(ParquetError::General(format!("a dictionary states {values} values, in {bytes} bytes")))
        }
        _ => Ok(()),
    }
}
