//! JSON Lines: an object on each line, whose keys are the columns.
//!
//! Any line may bring a new key, so opening a file reads all of it once.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Schema, SchemaRef};
use futures::TryStreamExt;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::batch::{Batch, batches, text_field};
use super::lines::{bad_line, split_line};
use super::stream::{Chunk, TextFile};
use super::trailer::Trailer;
use super::{DecimalMark, TextOptions};
use crate::error::{Error, Result};
use crate::limits::COLUMNS;
use crate::table::{Batches, Piece, Request, Table};

const CHUNKS_AT_ONCE: usize = 4;

type Keys<T> = IndexMap<String, T, foldhash::fast::RandomState>;

pub async fn open(mut file: TextFile) -> Result<Arc<dyn Table>> {
    let chunks = file.for_first_read().chunks();
    let surveys = chunks.map_ok(|(chunk, _)| {
        let file = file.clone();
        async move { tokio::task::spawn_blocking(move || survey(&file, chunk)).await? }
    });
    let mut surveys = surveys.try_buffered(CHUNKS_AT_ONCE);
    let mut keys = Keys::<bool>::default();
    while let Some(more) = surveys.try_next().await? {
        more.into_iter().for_each(|(key, seen)| *keys.entry(key).or_default() |= seen.has_numbers);
        if keys.len() > COLUMNS {
            return Err(Error::input(format!("it has more keys than the limit of {COLUMNS}")).within(file.name()));
        }
    }
    drop(surveys);
    let fields = keys.iter().map(|(key, has_numbers)| text_field(key, has_numbers.then_some(DecimalMark::Point)));
    Ok(Arc::new(JsonTable { file, schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())) }))
}

struct Seen {
    has_numbers: bool,
    last_line: u64,
}

/// The keys of a chunk, in the order in which they first appear.
fn survey(file: &TextFile, chunk: Chunk) -> Result<Keys<Seen>> {
    let mut keys = Keys::<Seen>::default();
    let mut objects = Objects { chunk, at: 0 };
    while let Some((line, Members(members))) = objects.next(file)? {
        for (Text(key), value) in members {
            let has_numbers = matches!(value.get().as_bytes(), [b'-' | b'0'..=b'9', ..]);
            match keys.get_mut(key.as_ref()) {
                Some(seen) if seen.last_line == line => {
                    return Err(bad_line(file.name(), line, format!("the key `{key}` is there twice")));
                }
                Some(seen) => *seen = Seen { has_numbers: seen.has_numbers | has_numbers, last_line: line },
                None => drop(keys.insert(key.into_owned(), Seen { has_numbers, last_line: line })),
            }
        }
    }
    Ok(keys)
}

struct JsonTable {
    file: TextFile,
    schema: SchemaRef,
}

impl Table for JsonTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn pieces(&self, request: &Request) -> BoxStream<'static, Result<Piece>> {
        let (file, schema, request) = (self.file.clone(), self.schema.clone(), request.clone());
        self.file.pieces(move |chunk| parse(file.clone(), &schema, &request, chunk))
    }

    fn margins(&self) -> BoxFuture<'static, Result<Vec<(u64, String)>>> {
        self.file.margins()
    }
}

fn parse(file: TextFile, schema: &Schema, request: &Request, chunk: Chunk) -> Batches {
    let fields = request.columns.iter().filter_map(|&column| schema.fields().get(column));
    // For each requested key, the last line that had it.
    let mut keys: Keys<u64> = fields.map(|field| (field.name().clone(), 0)).collect();
    let mut objects = Objects { chunk, at: 0 };
    batches(schema, request, move |batch: &mut Batch| {
        while batch.has_room()
            && let Some((line, Members(members))) = objects.next(&file)?
        {
            batch.add_row(line);
            for (Text(key), value) in members {
                if let Some((column, _, last_line)) = keys.get_full_mut(key.as_ref()) {
                    let cell = cell(value.get()).map_err(|error| not_json(&file, line, &error))?;
                    let cell = cell.as_deref();
                    let prefix = file.options.strip.as_deref().unwrap_or_default();
                    batch.add_value(column, cell.map(|cell| cell.strip_prefix(prefix).unwrap_or(cell)));
                    *last_line = line;
                }
            }
            for (column, _) in keys.values().enumerate().filter(|(_, last_line)| **last_line != line) {
                batch.add_cell(column, "");
            }
        }
        Ok(())
    })
}

/// A JSON value as a cell. Numbers keep their spelling, inside nested values too.
fn cell(json: &str) -> serde_json::Result<Option<Cow<'_, str>>> {
    Ok(Some(match json.as_bytes() {
        b"null" => return Ok(None),
        [b'"', inside @ .., b'"'] if !inside.contains(&b'\\') => json[1..json.len() - 1].into(),
        [b'"', ..] => serde_json::from_str::<String>(json)?.into(),
        [b'{' | b'[', ..] => compact(json).into(),
        _ => json.into(),
    }))
}

fn compact(json: &str) -> String {
    let (mut is_in_string, mut is_escaped) = (false, false);
    let matters = |&c: &char| {
        is_in_string ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        is_in_string || !c.is_ascii_whitespace()
    };
    json.chars().filter(matters).collect()
}

/// The objects of a chunk.
struct Objects {
    /// Its `first_line` is the line at `at`.
    chunk: Chunk,
    at: usize,
}

impl Objects {
    fn next(&mut self, file: &TextFile) -> Result<Option<(u64, Members<'_>)>> {
        let Chunk { text, first_line, is_trailer } = &mut self.chunk;
        let options: &TextOptions = &file.options;
        if *is_trailer {
            let is_row = |line: &str| serde_json::from_str::<Members>(options.clean(line)).is_ok();
            return Trailer::new(options).see_all(file.name(), *first_line, text, is_row).map(|()| None);
        }
        while self.at < text.len() {
            let (line, rest) = split_line(&text[self.at..]);
            let number = *first_line;
            (self.at, *first_line) = (text.len() - rest.len(), number + 1);
            if !options.is_comment(line) && !options.clean(line).is_empty() {
                let members =
                    serde_json::from_str(options.clean(line)).map_err(|error| not_json(file, number, &error))?;
                return Ok(Some((number, members)));
            }
        }
        Ok(None)
    }
}

fn not_json(file: &TextFile, line: u64, error: &serde_json::Error) -> Error {
    let cause = match error.is_data() {
        // The library's words would quote the value, which may be masked.
        true => "it is another kind of value".to_owned(),
        false => error.to_string().replace(" at line 1 column ", " at character "),
    };
    bad_line(file.name(), line, format!("this is not a JSON object: {cause}")).help(
        "write one whole object on each line, with no array around them; for other lines use `stop_at` or `comment`",
    )
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's members as written, with any repeats.
struct Members<'a>(Vec<(Text<'a>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::with_capacity(16)))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
