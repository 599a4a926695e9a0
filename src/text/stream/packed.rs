//! A file's content, out of the gzip or zip file that it may be packed in.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use zip::ZipArchive;
use zip::result::ZipError;

use super::reader::{FIRST_BLOCK_BYTES, ObjectReader};
use crate::error::{Error, Result};
use crate::limits;
use crate::store::Object;
use crate::workers::contain;

const BUFFER_BYTES: usize = 256 << 10;
/// What may lie beside the data in a zip file.
const NOT_DATA: [&str; 7] = [".pdf", ".md", ".html", ".md5", ".sha256", ".sig", "readme.txt"];

#[derive(Clone)]
enum Packing {
    None,
    Gzip,
    Zip {
        index: usize,
        member: String,
    },
    /// A zip file too, but one that is read as a whole.
    Workbook,
}

#[derive(Clone)]
pub struct Packed {
    object: Object,
    name: String,
    packing: Packing,
    /// The first bytes, kept only until the first read, since thousands of files may be open.
    start: Bytes,
}

impl Packed {
    pub async fn open(object: Object) -> Result<Self> {
        let start = match object.size {
            0 => Bytes::new(),
            size => object.read(0..size.min(FIRST_BLOCK_BYTES)).await?,
        };
        let name = object.location.to_string();
        let packing = match start[..] {
            [0x1f, 0x8b, ..] => Packing::Gzip,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => {
                let (reader, name) = (ObjectReader::new(object.clone(), start.clone()), name.clone());
                tokio::task::spawn_blocking(move || contain(|| look_into_zip(&name, reader), senseless(&name)))
                    .await??
            }
            _ => Packing::None,
        };
        Ok(Self { object, name, packing, start })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn stored_bytes(&self) -> u64 {
        self.object.size
    }

    /// The name of the data file inside a zip file.
    pub fn member(&self) -> Option<&str> {
        match &self.packing {
            Packing::Zip { member, .. } => Some(member),
            _ => None,
        }
    }

    pub fn is_workbook(&self) -> bool {
        matches!(self.packing, Packing::Workbook)
    }

    /// A copy for the first read, which takes the bytes that are already at hand.
    pub fn for_first_read(&mut self) -> Self {
        let start = std::mem::take(&mut self.start);
        Self { start, ..self.clone() }
    }

    /// Gives `read` the content, and a count of the stored bytes used so far. This blocks.
    pub fn read<T>(&self, read: impl FnOnce(&mut dyn BufRead, &AtomicU64) -> Result<T>) -> Result<T> {
        let mut stored = ObjectReader::new(self.object.clone(), self.start.clone());
        let position = &*stored.position();
        match self.packing {
            Packing::None | Packing::Workbook => read(&mut stored, position),
            Packing::Gzip => read(&mut Expanded::buffered(MultiGzDecoder::new(stored), position), position),
            Packing::Zip { index, .. } => contain(
                || {
                    let mut zip = ZipArchive::new(stored).map_err(|error| bad_zip(&self.name, error))?;
                    let member = zip.by_index(index).map_err(|error| bad_zip(&self.name, error))?;
                    read(&mut Expanded::buffered(member, position), position)
                },
                senseless(&self.name),
            ),
        }
    }
}

fn look_into_zip(name: &str, reader: ObjectReader) -> Result<Packing> {
    const MOST_LISTED: usize = 5;
    let zip = ZipArchive::new(reader).map_err(|error| bad_zip(name, error))?;
    if zip.index_for_name("[Content_Types].xml").or(zip.index_for_name("mimetype")).is_some() {
        return Ok(Packing::Workbook);
    }
    if zip.has_duplicate_names() {
        return Err(Error::input("the zip file holds two files of one name").within(name).help("unpack it"));
    }
    let is_data = |member: &str| {
        !member.ends_with('/')
            && !member
                .split('/')
                .any(|part| (part.starts_with('.') && part != ".") || matches!(part, "__MACOSX" | "_SUCCESS"))
            && !NOT_DATA.iter().any(|ending| member.to_ascii_lowercase().ends_with(ending))
    };
    let members = zip.file_names_raw().map(|member| String::from_utf8_lossy(member).into_owned());
    let members: Vec<(usize, String)> = members.enumerate().filter(|(_, member)| is_data(member)).collect();
    match &members[..] {
        [(index, member)] => Ok(Packing::Zip { index: *index, member: member.clone() }),
        [] => Err(Error::input("the zip file holds no data file").within(name)),
        several => {
            let listed: Vec<&str> = several.iter().take(MOST_LISTED).map(|(_, member)| member.as_str()).collect();
            let cause =
                format!("the zip file holds {} data files, among them `{}`", several.len(), listed.join("`, `"));
            Err(Error::input(cause).within(name).help("unpack it, and name the files to read in `path`"))
        }
    }
}

/// Refuses content that grows far beyond the stored bytes behind it.
struct Expanded<'a, R> {
    inner: R,
    bytes: u64,
    position: &'a AtomicU64,
}

impl<'a, R: Read> Expanded<'a, R> {
    fn buffered(inner: R, position: &'a AtomicU64) -> BufReader<Self> {
        BufReader::with_capacity(BUFFER_BYTES, Self { inner, bytes: 0, position })
    }
}

impl<R: Read> Read for Expanded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.bytes += count as u64;
        if self.bytes > limits::expanded_bytes(self.position.load(Ordering::Relaxed)) {
            let cause =
                format!("it expands to more than {} times its size, which is the limit", limits::EXPANSION_RATIO);
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
        }
        Ok(count)
    }
}

/// Describes a library's panic over a malformed file.
pub fn senseless(name: &str) -> impl FnOnce(&str) -> Error {
    move |_| damaged(name, "its structure makes no sense")
}

pub fn damaged(name: &str, cause: impl std::fmt::Display) -> Error {
    Error::input(format!("{name} is damaged or cut off: {cause}")).help("export or copy the file again")
}

/// The store's own error, if that is what failed.
pub fn failed_read(name: &str, error: io::Error) -> Error {
    match error.downcast::<Error>() {
        Ok(ours) => ours,
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
            Error::input(error).within(name).help("if it is a real export, unpack it first")
        }
        Err(error) => damaged(name, error),
    }
}

pub fn bad_zip(name: &str, error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => failed_read(name, error),
        ZipError::InvalidArchive(_) => damaged(name, error),
        _ => Error::input(error).within(name).help("unpack the zip file first"),
    }
}
