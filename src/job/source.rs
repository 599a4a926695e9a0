//! A source's keys, checked against each other.

use super::keys::{FieldKeys, SourceKeys};
use super::load::{ADD_PERIOD, Loader};
use super::shape::{Form, Word};
use super::{At, Derivation, Format, Latest, Source, TableVersion};
use crate::error::{Error, Mistakes, Place};
use crate::text::{Header, TextOptions};

impl Loader {
    /// A source has files, or is derived from others; and then it has none of the keys that are about files.
    pub(super) fn refuse_other_origins(&mut self, name: &At<String>, keys: &SourceKeys) {
        let origins = [("path", &keys.path.written), ("query", &keys.query.written), ("replay", &keys.replay.written)];
        self.exactly_one(name, "a source", &origins);
        let of_files = [&keys.manifest.written, &keys.format.written, &keys.ready.written, &keys.controls.written];
        let others = of_formats(keys).map(|(_, written, _)| written);
        let is_derived = keys.query.is_written() || keys.replay.is_written();
        for place in of_files.into_iter().chain(others).flatten().filter(|_| is_derived) {
            let error = Error::job("this key is about files, and a derived source has none");
            self.mistakes.add(error.at(place).help("give it to the source that this one is derived from"));
        }
    }

    pub(super) fn source(&mut self, name: At<String>, keys: SourceKeys) -> Source {
        refuse_keys_of_other_formats(&keys, &mut self.mistakes);
        keys.as_of.excludes(&keys.version, &mut self.mistakes);
        self.needs_period(&keys.period_by);
        let is_filtered = keys.snapshot.value == Some(true) && keys.period_by.is_written();
        let why = "cannot be true with `period_by`, which leaves out the rows of earlier periods";
        keys.snapshot.refuse_if(is_filtered, why, "remove one of them", &mut self.mistakes);

        let other_columns = keys.other_columns.value.as_ref().map_or(!keys.columns.is_written(), |keep| keep.0);
        let columns = if other_columns {
            keys.columns.value.unwrap_or_default()
        } else {
            keys.other_columns.needs(&keys.columns, &mut self.mistakes);
            self.entries(keys.columns, "name the fields, or remove it to make every column a field")
        };
        let field = |(name, form)| match form {
            Form::Long(keys) => self.field(name, keys),
            Form::Short(column) => {
                let mut keys = FieldKeys::default();
                keys.from.value = Some(column);
                self.field(name, keys)
            }
        };
        let fields = columns.sound().map(field).collect();
        let version = keys.version.value.and_then(|version| self.version(&version));
        let as_of = keys.as_of.value.and_then(|as_of| self.as_of(&as_of));
        let controls = keys.controls.value.map(|keys| self.controls(keys)).unwrap_or_default();
        Source {
            name,
            paths: self.names(keys.path).iter().filter_map(|path| self.path(path)).collect(),
            derivation: match (keys.query.text(), keys.replay.value) {
                (Some(query), _) => self.query(query).map(Derivation::Query),
                (_, replay) => {
                    replay.and_then(|keys| self.replay(keys)).map(|replay| Derivation::Replay(replay.into()))
                }
            },
            manifest: keys.manifest.value.unwrap_or(false),
            format: keys.format.value,
            table_version: version.or(as_of),
            is_snapshot: keys.snapshot.value,
            fields,
            other_columns,
            filter: keys.filter.text(),
            latest: keys.latest.value.map(|latest| Latest {
                per: self.names(latest.per),
                by: self.names(latest.by),
                deleted: latest.deleted.text(),
            }),
            period_by: keys.period_by.value,
            allow_empty: keys.allow_empty.value.unwrap_or(false),
            ready: keys.ready.value.and_then(|marker| self.path(&marker)),
            text: TextOptions {
                encoding: keys.encoding.value,
                delimiter: keys.delimiter.value.map(|delimiter| delimiter.0),
                header: keys.header.value.unwrap_or(Header::Find),
                sheet: keys.sheet.value.and_then(|sheet| Some(self.filled(&sheet)?.value)),
                stop_at: keys.stop_at.value,
                figure_lines: controls.figure_lines(),
                comment: keys.comment.value,
                strip: keys.strip.value,
            },
            controls,
            decimal: keys.decimal.value,
        }
    }

    fn version(&mut self, text: &At<String>) -> Option<At<TableVersion>> {
        let text = self.filled(text)?;
        Some(text.with(TableVersion::Version(self.parse(&text, u64::parse)?)))
    }

    fn as_of(&mut self, text: &At<String>) -> Option<At<TableVersion>> {
        let text = self.filled(text)?;
        let has_period = self.has_period;
        let snapshot = self.parse(&text, |text| match text {
            "period_end" if has_period => Ok(TableVersion::PeriodEnd),
            "period_end" => Err(Error::job("`as_of: period_end` needs `period`").help(ADD_PERIOD)),
            _ => text.parse().map(TableVersion::AsOf).map_err(|_| {
                let cure = "write it with its offset, as `2026-03-01T00:00:00Z`, or write `period_end`";
                Error::job(format!("`{text}` is not an instant")).help(cure)
            }),
        });
        Some(text.with(snapshot?))
    }
}

/// The keys that only some formats have.
fn of_formats(keys: &SourceKeys) -> [(&str, &Option<Place>, &[Format]); 10] {
    use Format::{Csv, Delta, Jsonl, Parquet, Xlsx};
    [
        (keys.manifest.name, &keys.manifest.written, &[Parquet, Csv, Xlsx, Jsonl]),
        (keys.version.name, &keys.version.written, &[Delta]),
        (keys.as_of.name, &keys.as_of.written, &[Delta]),
        (keys.encoding.name, &keys.encoding.written, &[Csv, Jsonl]),
        (keys.delimiter.name, &keys.delimiter.written, &[Csv]),
        (keys.sheet.name, &keys.sheet.written, &[Xlsx]),
        (keys.header.name, &keys.header.written, &[Csv, Xlsx]),
        (keys.stop_at.name, &keys.stop_at.written, &[Csv, Xlsx, Jsonl]),
        (keys.comment.name, &keys.comment.written, &[Csv, Xlsx, Jsonl]),
        (keys.strip.name, &keys.strip.written, &[Csv, Xlsx, Jsonl]),
    ]
}

/// Without `format` the files decide, and they are not known yet.
fn refuse_keys_of_other_formats(keys: &SourceKeys, mistakes: &mut Mistakes) {
    let Some(format) = keys.format.value else { return };
    for (name, written, formats) in of_formats(keys) {
        if let Some(place) = written.as_ref().filter(|_| !formats.contains(&format)) {
            let error = Error::job(format!("`{name}` does not apply to this source's `format`"));
            mistakes.add(error.at(place).help("remove it, or change `format`"));
        }
    }
}
