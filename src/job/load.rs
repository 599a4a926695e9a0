//! The top level of a job, and what its parts share while they are checked.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use bytesize::ByteSize;
use indexmap::IndexMap;

use super::Names;
use super::keys::{JobKeys, SourceKeys};
use super::mapping::Declared;
use super::shape::{Key, Named, Shape};
use super::template::Vars;
use super::words::Places;
use super::{At, Job, JobFile, Masks, PathTemplate, yaml};
use crate::credentials;
use crate::error::{Document, Error, Mistakes, Place, Result};
use crate::limits::JOB_BYTES;
use crate::model::{Currencies, Schedule, find_name};

pub(super) const ADD_PERIOD: &str = "give the job a period, such as `period: { every: day, timezone: UTC }`";

impl Job {
    /// Reads a job file and the tables beside it. `vars` are the values of `--var`. The error holds every mistake.
    pub fn load(path: &Path, vars: &BTreeMap<String, String>) -> Result<Job> {
        // No source has been read yet, so no error can quote one.
        read_file(path, JOB_BYTES).and_then(|bytes| Self::read(path, bytes, vars, None)).map_err(Error::shareable)
    }

    /// The job that a run kept: its file and then its tables, as if they lay in `folder`.
    pub fn restore(folder: &Path, files: Vec<JobFile>, vars: &BTreeMap<String, String>) -> Result<Job> {
        let JobFile { path, bytes, .. } = files.first().ok_or_else(|| Error::input("the run holds no job file"))?;
        Self::read(&folder.join(path), bytes.clone(), vars, Some(files))
    }

    /// As much of a job with mistakes as can be read. It must not be run, but may tell where to alert.
    pub fn salvage(path: &Path, vars: &BTreeMap<String, String>) -> Option<Job> {
        Self::draft(path, read_file(path, JOB_BYTES).ok()?, vars, None).ok()?.0
    }

    fn read(path: &Path, bytes: Bytes, vars: &BTreeMap<String, String>, kept: Option<Vec<JobFile>>) -> Result<Job> {
        let (job, mistakes) = Self::draft(path, bytes, vars, kept)?;
        mistakes.finish()?;
        job.ok_or_else(|| Error::internal("a job was refused with no cause"))
    }

    fn draft(
        path: &Path,
        bytes: Bytes,
        vars: &BTreeMap<String, String>,
        kept: Option<Vec<JobFile>>,
    ) -> Result<(Option<Job>, Mistakes)> {
        let document = document(path, &bytes)?;
        let file_name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();

        refuse_credentials(&document, vars)?;
        let root = yaml::parse(&document)?;
        if matches!(root.value, yaml::Value::Empty) {
            let cure = "a job has a `name`, `sources` and `checks`";
            return Err(Error::job(format!("`{}` is empty", document.name)).help(cure));
        }
        let key = At { value: file_name.clone(), place: Place { document, bytes: 0..0 } };
        let mut mistakes = Mistakes::default();
        let mut keys = JobKeys::read(&key, &root, &mut mistakes).unwrap_or_default();
        let mut loader = Loader {
            currencies: Arc::new(currencies(keys.currencies.value.take().unwrap_or_default(), &mut mistakes)),
            mistakes,
            kept,
            folder: path.parent().unwrap_or(path).to_owned(),
            files: vec![JobFile { path: file_name, mapping: None, bytes }],
            vars: Vars { values: BTreeMap::new(), used: BTreeSet::new() },
            has_period: keys.period.is_written(),
            schedule: None,
            mappings: IndexMap::new(),
            has_period_by: IndexMap::new(),
        };
        Ok((loader.job(keys, vars), loader.mistakes))
    }
}

/// The job file or a query's, as text that errors can quote.
pub(super) fn document(path: &Path, bytes: &[u8]) -> Result<Arc<Document>> {
    let name = path.display().to_string();
    let (text, _, false) = encoding_rs::UTF_8.decode(bytes) else {
        return Err(Error::job(format!("`{name}` is not UTF-8 text")).help("save it as UTF-8"));
    };
    Ok(Arc::new(Document { name, text: text.into_owned() }))
}

/// Every run keeps a copy of the job and its variables.
fn refuse_credentials(document: &Arc<Document>, vars: &BTreeMap<String, String>) -> Result<()> {
    let refuse = |what: &str| {
        Error::job(format!("{what} holds a URL with a password or a signature"))
            .help("take it out; credentials come from the environment")
    };
    if let Some(bytes) = credentials::find(&document.text).into_iter().next() {
        return Err(refuse("the job").at(&Place { document: document.clone(), bytes }));
    }
    match vars.iter().find(|(_, value)| !credentials::find(value).is_empty()) {
        Some((name, _)) => Err(refuse(&format!("`--var {name}`"))),
        None => Ok(()),
    }
}

/// Its methods give `None` only after a mistake has been noted, and go on to find the others.
pub(super) struct Loader {
    pub mistakes: Mistakes,
    pub folder: PathBuf,
    pub files: Vec<JobFile>,
    /// A run's copies, which stand in for the files beside the job.
    kept: Option<Vec<JobFile>>,
    pub currencies: Arc<Currencies>,
    vars: Vars,
    /// True even where a mistake in `period` leaves no `schedule`.
    pub has_period: bool,
    pub schedule: Option<Schedule>,
    /// Every mapping, and its table if that could be read.
    pub mappings: IndexMap<String, Option<Declared>>,
    /// Every source, and whether it has `period_by` if that is known.
    pub has_period_by: IndexMap<String, Option<bool>>,
}

impl Loader {
    fn job(&mut self, keys: JobKeys, given: &BTreeMap<String, String>) -> Option<Job> {
        let defaults = keys.vars.value.unwrap_or_default().sound().map(|(name, default)| (name.value, default.0));
        self.vars.values.extend(defaults);
        let mut vars = given.clone();
        vars.retain(|name, value| self.vars.values.get(name) != Some(value));
        self.vars.values.extend(vars.clone());
        self.schedule =
            keys.period.value.and_then(|keys| Some(Schedule { every: keys.every.value?, zone: keys.timezone.value? }));

        for (name, keys) in keys.mappings.value.unwrap_or_default().0 {
            let table = keys.and_then(|keys| self.declare_mapping(&name, keys));
            self.mappings.insert(name.value, table);
        }
        let sources = self.entries(keys.sources, "add one, such as `orders: { path: orders/ }`");
        let note = |(name, keys): &(At<String>, Option<SourceKeys>)| {
            (name.value.clone(), keys.as_ref().map(|keys| keys.period_by.is_written()))
        };
        self.has_period_by = sources.0.iter().map(note).collect();
        let source = |(name, keys): (At<String>, SourceKeys)| {
            self.refuse_other_origins(&name, &keys);
            (name.value.clone(), self.source(name, keys))
        };
        let sources = sources.sound().map(source).collect();
        self.refuse_circles(&sources);
        let health = self.health(keys.health, &sources);

        let checks = self.entries(keys.checks, "add one, such as `main: { match: { left: a, right: b, key: id } }`");
        self.distinct_folders(checks.0.iter().map(|(name, _)| name));
        let check =
            |(name, keys): (At<String>, Option<_>)| (name.value.clone(), keys.and_then(|it| self.check(name, it)));
        let checks: IndexMap<_, _> = checks.0.into_iter().map(check).collect();
        let (alerts, fixes) = (self.alerts(keys.alerts, &checks), self.fixes(keys.fixes, &checks));
        let output = keys.output.value.and_then(|output| self.filled(&output));

        if checks.values().any(Option::is_none) && self.mistakes.is_empty() {
            self.mistakes.add(Error::internal("a check was refused with no cause"));
        }
        for name in given.keys().filter(|name| !self.vars.used.contains(*name)) {
            let error = Error::job(format!("the job never uses `--var {name}`"));
            let error = error.suggest(name, self.vars.used.iter().map(String::as_str));
            self.mistakes.add(error.help(format!("leave it out, or write `{{var.{name}}}` in a path")));
        }
        Some(Job {
            name: keys.name.value?.0,
            description: keys.description.value,
            owner: keys.owner.value,
            review_by: keys.review_by.value,
            schedule: self.schedule.clone(),
            health,
            output,
            vars,
            currencies: self.currencies.clone(),
            masks: Masks::of(&sources),
            sources,
            checks: checks.into_iter().filter_map(|(name, check)| Some((name, check?))).collect(),
            alerts,
            fixes,
            folder: self.folder.clone(),
            files: std::mem::take(&mut self.files),
        })
    }

    /// A file beside the job, by the path that the job gives.
    pub fn read(&self, path: &str, limit: usize) -> Result<Bytes> {
        let Some(kept) = &self.kept else { return read_file(&self.folder.join(path), limit) };
        let copy = kept.iter().find(|file| file.path == path).map(|file| file.bytes.clone());
        copy.ok_or_else(|| Error::job(format!("the run holds no copy of `{path}`")))
    }

    /// The entries of a key that must have some.
    pub fn entries<T>(&mut self, key: Key<Named<T>>, cure: &str) -> Named<T> {
        let is_empty = key.value.as_ref().is_some_and(|entries| entries.0.is_empty());
        key.refuse_if(is_empty, "is empty", cure, &mut self.mistakes);
        key.value.unwrap_or_default()
    }

    /// The items of a list that must have some, each once.
    pub fn names(&mut self, key: Key<Names>) -> Names {
        let is_empty = key.value.as_ref().is_some_and(Vec::is_empty);
        key.refuse_if(is_empty, "is empty", "name at least one", &mut self.mistakes);
        let names = key.value.unwrap_or_default();
        self.distinct(&names, str::to_owned);
        names
    }

    /// Many file systems take folders that differ only in letter case for one.
    pub fn distinct_folders<'a>(&mut self, names: impl IntoIterator<Item = &'a At<String>>) {
        self.distinct(names, str::to_lowercase);
    }

    fn distinct<'a>(&mut self, names: impl IntoIterator<Item = &'a At<String>>, identity: fn(&str) -> String) {
        let mut seen = BTreeSet::new();
        for name in names.into_iter().filter(|name| !seen.insert(identity(name))) {
            let error = Error::job(format!("`{}` is given twice", name.value));
            self.mistakes.add(error.at(&name.place).help("remove one, or give it another name"));
        }
    }

    /// `keys` are the ways to say what `noun` is, each with the place where the job does.
    pub fn exactly_one(&mut self, name: &At<String>, noun: &str, keys: &[(&str, &Option<Place>)]) {
        let mut written = keys.iter().filter_map(|(key, place)| Some((key, place.as_ref()?)));
        let Some((first, _)) = written.next() else {
            let others: Vec<&str> = keys[1..].iter().map(|(key, _)| *key).collect();
            let error = Error::job(format!("{noun} needs `{}`", keys[0].0)).at(&name.place);
            return self.mistakes.add(error.help(format!("add it, or one of `{}`", others.join("`, `"))));
        };
        for (key, place) in written {
            self.mistakes
                .add(Error::job(format!("`{key}` cannot be used with `{first}`")).at(place).help("keep one of them"));
        }
    }

    /// Turns `text` into a value, or notes why not at its place.
    pub fn parse<T>(&mut self, text: &At<String>, parse: impl FnOnce(&str) -> Result<T>) -> Option<T> {
        self.mistakes.keep(parse(text).map_err(|error| error.at(&text.place)))
    }

    pub fn needs_period<T>(&mut self, key: &Key<T>) {
        key.refuse_if(!self.has_period, "needs `period`", ADD_PERIOD, &mut self.mistakes);
    }

    pub fn path(&mut self, text: &At<String>) -> Option<At<PathTemplate>> {
        let template = self.template(text)?;
        if template.fixed().is_none() && !self.has_period {
            let error = Error::job("this path depends on the period, but the job has no `period`");
            self.mistakes.add(error.at(&text.place).help(ADD_PERIOD));
        }
        Some(text.with(template))
    }

    /// Text in which only `{var.NAME}` may stand.
    pub fn filled(&mut self, text: &At<String>) -> Option<At<String>> {
        let filled = self.template(text)?.fixed();
        let cure = "only `{var.NAME}` works here; the period's placeholders are for `path` and `ready`";
        let refuse = || Error::job("this cannot depend on the period").help(cure);
        self.parse(text, |_| filled.ok_or_else(refuse)).map(|filled| text.with(filled))
    }

    fn template(&mut self, text: &At<String>) -> Option<PathTemplate> {
        let note = |errors: Vec<Error>| errors.into_iter().for_each(|error| self.mistakes.add(error.at(&text.place)));
        PathTemplate::parse(text, &mut self.vars).map_err(note).ok()
    }
}

/// The position of `name` among the job's sources or mappings, which are `declared` under the key `section`.
pub(super) fn find<T>(name: &str, declared: &IndexMap<String, T>, section: &str) -> Result<usize> {
    let names = declared.keys().map(String::as_str);
    find_name(name, names.clone()).one().ok_or_else(|| {
        let error = Error::job(format!("`{name}` is not one of the job's {section}"));
        error.suggest(name, names).help(format!("declare it under `{section}`"))
    })
}

fn currencies(declared: Named<Places>, mistakes: &mut Mistakes) -> Currencies {
    // Leaves room for ISO 4217 among the values of a `Currency`.
    const MOST: usize = 60_000;
    if let Some((code, _)) = declared.0.get(MOST) {
        let error = Error::job(format!("a job can declare at most {MOST} currencies"));
        mistakes.add(error.at(&code.place).help("keep those that the data uses"));
    }
    let declared = declared.0.into_iter().take(MOST);
    Currencies::new(declared.map(|(code, places)| (code.trim().to_owned(), places.map_or(0, |places| places.0))))
}

/// Reads a job file or a table beside it. A retry will not bring a missing one back, so it is the job's fault.
fn read_file(path: &Path, limit: usize) -> Result<Bytes> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes)).map_err(|error| {
        Error::job(format!("cannot read `{}`: {error}", path.display())).help("check the path and its permissions")
    })?;
    if bytes.len() > limit {
        let cause = format!("`{}` is larger than the limit of {}", path.display(), ByteSize(limit as u64));
        return Err(Error::job(cause).help("check that it is the right file, or split it"));
    }
    Ok(bytes.into())
}
