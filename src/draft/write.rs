//! A draft as the text of a job file and its tables.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::names::slug;
use super::rule::{Field, Rows, Setting};
use crate::error::{Error, Result};
use crate::job::JobFile;
use crate::model::{Side, Sides, yaml_word};
use crate::report::printable;
use crate::text::looks_like_formula;

/// Stands before whatever the user has to settle.
pub const MARK: &str = "CHECK: ";
const COMMENT_WIDTH: usize = 110;

#[derive(Clone)]
pub struct Source {
    pub name: String,
    /// `path`, and those that the user gave.
    pub keys: Vec<(String, String)>,
}

#[derive(Clone)]
pub struct Draft {
    pub name: String,
    /// The comment at the top.
    pub heading: String,
    pub sources: Sides<Source>,
    pub fields: Vec<Field>,
    /// The columns that `fields` does not name are fields too.
    pub keeps_other_columns: bool,
    pub check: &'static str,
    pub key: Vec<String>,
    pub ignore: Vec<String>,
    /// By field, beside those of `fields`.
    pub tolerances: Vec<(String, String)>,
    /// The side whose rows are summed per key, and the fields that are.
    pub group: Option<(Side, Vec<String>)>,
    /// Sentences on the check.
    pub evidence: Vec<String>,
    pub doubts: Vec<String>,
}

/// Sentences as lines of comment. Nothing in them can end the comment.
fn comments<'a>(indent: usize, mark: &str, sentences: impl IntoIterator<Item = &'a String>) -> String {
    let mut lines: Vec<String> = Vec::new();
    for sentence in sentences {
        lines.push(format!("{:indent$}# {mark}", "").trim_end().to_owned());
        for word in printable(sentence).split_whitespace() {
            match lines.last_mut().filter(|line| line.chars().count() + word.chars().count() < COMMENT_WIDTH) {
                Some(line) => *line += &format!(" {word}"),
                None => lines.push(format!("{:indent$}#   {word}", "")),
            }
        }
    }
    lines.into_iter().map(|line| line + "\n").collect()
}

/// Numbers and spans read better without quotes, and need none.
fn scalar(text: &str) -> String {
    let is_number = text.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
    if is_number { text.to_owned() } else { yaml_word(text) }
}

fn list(names: &[String]) -> String {
    format!("[{}]", names.iter().map(|name| yaml_word(name)).join(", "))
}

/// The mapping tables that the fields have asked for so far, by name.
#[derive(Default)]
struct Tables<'a>(Vec<(String, &'a Rows)>);

impl<'a> Tables<'a> {
    fn name(&mut self, wish: &str, rows: &'a Rows) -> String {
        if let Some((name, _)) = self.0.iter().find(|(_, known)| *known == rows) {
            return yaml_word(name);
        }
        let mut name = wish.trim_end_matches('_').to_owned();
        while self.0.iter().any(|(known, _)| *known == name) {
            name.push('_');
        }
        self.0.push((name.clone(), rows));
        yaml_word(&name)
    }

    fn spec(&mut self, source: &str, field: &'a Field, side: Side) -> String {
        let (column, keys) = (yaml_word(&field.columns[side]), &field.rule.keys[side]);
        let from = keys.iter().all(|(key, _)| *key != "sql").then(|| format!("from: {column}"));
        let entry = |(key, setting): &'a (&str, Setting)| match setting {
            Setting::Word(word) => format!("{key}: {}", scalar(word)),
            Setting::Table(rows) => {
                format!("{key}: {}", self.name(&format!("{source}_{}", slug(&field.columns[side])), rows))
            }
            Setting::Lookup { column, table } => {
                let table = table.as_ref().map(|rows| self.name(&format!("{source}_{key}"), rows));
                let map = table.map_or(String::new(), |name| format!(", map: {name}"));
                format!("{key}: {{ from: {}{map} }}", yaml_word(column))
            }
        };
        if keys.is_empty() {
            column
        } else {
            format!("{{ {} }}", from.into_iter().chain(keys.iter().map(entry)).join(", "))
        }
    }
}

fn table_file((name, rows): &(String, &Rows)) -> Result<JobFile> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(["from", "to", "note"]).map_err(Error::internal)?;
    let escape = |cell: &String| if looks_like_formula(cell) { format!("'{cell}") } else { cell.clone() };
    rows.iter().try_for_each(|row| csv.write_record(row.iter().map(escape))).map_err(Error::internal)?;
    let bytes = csv.into_inner().map_err(Error::internal)?.into();
    Ok(JobFile { path: format!("mappings/{name}.csv"), mapping: Some(name.clone()), bytes })
}

impl Draft {
    fn source<'a>(&'a self, side: Side, tables: &mut Tables<'a>) -> String {
        let Source { name, keys } = &self.sources[side];
        let mut text = format!("  {}:\n", yaml_word(name));
        text.extend(keys.iter().map(|(key, value)| format!("    {}: {}\n", yaml_word(key), scalar(value))));
        let is_implied = |field: &Field| field.name == field.columns[side] && field.rule.keys[side].is_empty();
        let fields = self.fields.iter().filter(|field| !(self.keeps_other_columns && is_implied(field))).collect_vec();
        if !fields.is_empty() {
            text += if self.keeps_other_columns { "    other_columns: keep\n    columns:\n" } else { "    columns:\n" };
        }
        for field in fields {
            // Each comment stands once, where the reader has seen both columns.
            if side == Side::Right {
                text += &(comments(6, "", &field.rule.evidence) + &comments(6, MARK, &field.rule.doubts));
            }
            text += &format!("      {}: {}\n", yaml_word(&field.name), tables.spec(name, field, side));
        }
        text
    }

    fn check(&self) -> String {
        let mut text = format!("  {}:\n    match:\n", self.check);
        text.extend(Side::BOTH.map(|side| format!("      {}: {}\n", side.name(), yaml_word(&self.sources[side].name))));
        text += &format!("{}      key: {}\n", comments(6, "", &self.evidence), list(&self.key));
        if let Some((side, summed)) = &self.group {
            text += &format!("      group: {}\n      sum: {}\n", side.name(), list(summed));
        }
        if !self.ignore.is_empty() {
            text += &format!("      ignore: {}\n", list(&self.ignore));
        }
        let found = self.fields.iter().filter_map(|field| Some((&field.name, field.rule.tolerance.as_ref()?)));
        let tolerances = found.chain(self.tolerances.iter().map(|(field, size)| (field, size)));
        let tolerances = tolerances.map(|(field, size)| format!("{}: {}", yaml_word(field), scalar(size))).join(", ");
        if !tolerances.is_empty() {
            text += &format!("      tolerance: {{ {tolerances} }}\n");
        }
        text + &comments(6, MARK, &self.doubts)
    }

    /// The job, as the file `name`, and then its tables.
    pub fn files(&self, name: &str) -> Result<Vec<JobFile>> {
        let mut tables = Tables::default();
        let sources = Side::BOTH.map(|side| self.source(side, &mut tables)).concat();
        let files: Vec<JobFile> = tables.0.iter().map(table_file).try_collect()?;
        let mut text = format!("{}name: {}\n", comments(0, "", [&self.heading]), yaml_word(&self.name));
        if !files.is_empty() {
            let entry = |((name, _), file): (&(String, _), &JobFile)| format!("  {}: {}\n", yaml_word(name), file.path);
            text += &format!("\nmappings:\n{}", tables.0.iter().zip(&files).map(entry).join(""));
        }
        text += &format!("\nsources:\n{sources}\nchecks:\n{}", self.check());
        Ok([JobFile { path: name.to_owned(), mapping: None, bytes: text.into() }].into_iter().chain(files).collect())
    }

    /// The key and each field, a line each.
    pub fn findings(&self) -> Vec<String> {
        let line = |field: &Field| {
            let role = if self.key.contains(&field.name) { "Key  " } else { "Field" };
            let line = format!("{role}  {} = {}", field.columns.left, field.columns.right);
            let keys = field.rule.keys.iter().flatten().map(|(key, setting)| match setting {
                Setting::Word(word) if ["unit", "timezone", "round"].contains(key) => format!("{key} {word}"),
                _ => (*key).to_owned(),
            });
            let tolerance = field.rule.tolerance.iter().map(|size| format!("tolerance {size}"));
            let keys = keys.filter(|key| key != "type").chain(tolerance).unique().join(", ");
            if keys.is_empty() { line } else { format!("{line}  ({keys})") }
        };
        self.fields.iter().map(line).collect()
    }

    /// Everything that the job marks.
    pub fn all_doubts(&self) -> Vec<String> {
        let of_field = |field: &Field| field.rule.doubts.iter().map(|it| format!("{}: {it}", field.name)).collect_vec();
        self.fields.iter().flat_map(of_field).chain(self.doubts.iter().cloned()).collect()
    }
}

pub fn refuse_existing(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Ok(_) => {
            Err(Error::job(format!("{} exists already", path.display())).help("move it away, or choose another place"))
        }
        Err(_) => Ok(()),
    }
}

/// Writes the files into `folder`, unless one of them is there. The job comes last, so it never lacks a table.
pub fn save(folder: &Path, files: &[JobFile]) -> Result<Vec<PathBuf>> {
    let paths = files.iter().map(|file| folder.join(&file.path)).collect_vec();
    paths.iter().try_for_each(|path| refuse_existing(path))?;
    for (path, file) in paths.iter().zip(files).rev() {
        let written = fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| File::create_new(path)?.write_all(&file.bytes));
        written.map_err(|error| Error::input(format!("cannot write {}: {error}", path.display())))?;
    }
    Ok(paths)
}
