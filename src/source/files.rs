//! Finds a source's files for one period. They are listed once, and every later read is pinned to that listing.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;

use super::Setting;
use crate::error::{Error, Result};
use crate::job::{At, Format, PathTemplate, Source, TableVersion};
use crate::model::Period;
use crate::store::{self, DeltaAt, DeltaSnapshot, Ignored, Listing, Location, Object};

const LISTINGS_AT_ONCE: usize = 16;

#[derive(Clone)]
pub struct Listed {
    pub object: Object,
    /// The file lies in a path of the run's own period, not only in a neighbour's.
    pub own: bool,
    /// Of the periods around the run's, only the previous one has the file's path, so the next does not read it.
    pub behind: bool,
    /// The times whose periods read the file's path, where not all do.
    pub reach: Option<Range<Timestamp>>,
    /// Ascending rows, from 0, that a Delta table has deleted.
    pub deleted: Option<Arc<[u64]>>,
}

#[derive(Default)]
pub struct Found {
    pub files: Vec<Listed>,
    pub ignored: Vec<Ignored>,
    /// The period's paths that hold no file.
    pub empty_paths: Vec<String>,
    /// Without its files.
    pub delta: Option<Arc<DeltaSnapshot>>,
}

/// The times whose periods read `pattern`: those that spell it, and one more on each side.
fn reach(template: &PathTemplate, pattern: &String, period: &Period) -> Option<Range<Timestamp>> {
    /// A year of hours.
    const MOST_PERIODS: usize = 8800;
    let beyond = |step: fn(&Period) -> Result<Period>| {
        let mut periods = std::iter::successors(Some(period.clone()), |period| step(period).ok()).take(MOST_PERIODS);
        periods.find(|period| !template.expand(Some(period)).contains(pattern))
    };
    template.fixed().is_none().then_some(())?;
    Some(beyond(Period::previous)?.start()..beyond(Period::next)?.end())
}

pub async fn find(source: &Source, setting: &Setting<'_>) -> Result<Found> {
    let mut found = Found::default();
    let mut files: BTreeMap<String, Listed> = BTreeMap::new();
    for template in &source.paths {
        let own = template.expand(setting.period);
        let mut patterns = own.clone();
        let around = setting.period.filter(|_| source.period_by.is_some());
        let mut next = Vec::new();
        if let Some(period) = around {
            next = template.expand(Some(&period.next()?));
            patterns.extend(template.expand(Some(&period.previous()?)).into_iter().chain(next.clone()));
        }
        let patterns = itertools::Itertools::unique(patterns.into_iter());
        let listings = stream::iter(patterns).map(async |pattern| {
            let is_own = own.contains(&pattern);
            let listing = list(source, &pattern, is_own, setting).await.map_err(|error| error.at(&template.place))?;
            Ok::<_, Error>((pattern, is_own, listing))
        });
        let mut any = false;
        for (pattern, is_own, listing) in listings.buffered(LISTINGS_AT_ONCE).try_collect::<Vec<_>>().await? {
            let mut objects: Vec<_> = listing.files.into_iter().map(|object| (object, None)).collect();
            if listing.delta || source.format == Some(Format::Delta) {
                if found.delta.is_some() || source.paths.len() > 1 {
                    return Err(Error::job("a source reads one Delta table, and nothing beside it").at(&template.place));
                }
                let mut table = delta(source, &pattern, setting).await.map_err(|error| error.at(&template.place))?;
                objects = table.files.drain(..).map(|file| (file.object, file.deleted)).collect();
                found.delta = Some(table.into());
            }
            let has_files = !objects.is_empty() || found.delta.is_some();
            any |= is_own && has_files;
            if is_own && !has_files {
                found.empty_paths.push(pattern.clone());
            }
            let reach = around.filter(|_| is_own).and_then(|period| reach(template, &pattern, period));
            let behind = !is_own && !next.contains(&pattern);
            for (object, deleted) in objects {
                let listed = Listed { object, own: is_own, behind, reach: reach.clone(), deleted };
                let listed = files.entry(listed.object.location.to_string()).or_insert(listed);
                (listed.own, listed.behind) = (listed.own || is_own, listed.behind && behind);
            }
            found.ignored.extend(listing.ignored);
        }
        if !any && !source.allow_empty {
            return Err(no_files(source, template, &own, setting));
        }
    }
    if let (Some(snapshot), None) = (&source.table_version, &found.delta) {
        let error = Error::job(format!("`{}` is not a Delta table, so it has no earlier versions", *source.name));
        return Err(error.at(&snapshot.place).help("point `path` at the folder that holds `_delta_log`"));
    }
    if let Some(recorded) = setting.recorded.and_then(|manifest| manifest.inputs.get(&*source.name)) {
        files = recorded.files.iter().filter_map(|file| files.remove_entry(&file.path)).collect();
    }
    found.files = files.into_values().collect();
    Ok(found)
}

fn no_files(source: &Source, template: &At<PathTemplate>, patterns: &[String], setting: &Setting) -> Error {
    let shown =
        |pattern: &String| Location::parse(pattern, &setting.job.folder).map_or(pattern.clone(), |l| l.to_string());
    let place = match patterns {
        [first, .., last] => format!("{} to {}", shown(first), shown(last)),
        _ => patterns.iter().map(shown).collect(),
    };
    Error::input(format!("`{}` has no files at {place}", *source.name))
        .shareable()
        .at(&template.place)
        .help("check the path and the period; if an empty source is normal, set `allow_empty: true`")
}

async fn list(source: &Source, pattern: &str, is_own: bool, setting: &Setting<'_>) -> Result<Listing> {
    let (stores, base) = (setting.stores, &setting.job.folder);
    // The marker comes first: a listing taken before it appeared may lack files.
    if let Some(marker) = source.ready.as_ref().filter(|_| is_own && setting.recorded.is_none()) {
        for name in marker.expand(setting.period) {
            require_marker(&name, pattern, setting).await.map_err(|error| error.at(&marker.place))?;
        }
    }
    if source.manifest {
        store::list_manifest(stores, pattern, base).await
    } else {
        store::list(stores, pattern, base).await
    }
}

/// A marker lies in the folder that the path names or, for a file, a prefix or a glob, in the folder around it.
async fn require_marker(name: &str, pattern: &str, setting: &Setting<'_>) -> Result<()> {
    let (stores, base) = (setting.stores, &setting.job.folder);
    let literal = &pattern[..pattern.find(['*', '?', '[', '{']).unwrap_or(pattern.len())];
    let around = &literal[..literal.rfind('/').map_or(0, |slash| slash + 1)];
    let is_folder = pattern.ends_with('/') && literal == pattern || {
        let whole = Location::parse(pattern, base)?;
        let inside = store::list(stores, pattern, base).await?;
        inside.delta || inside.files.iter().any(|file| file.location.below(&whole).is_some_and(|rest| !rest.is_empty()))
    };
    let path = match (name.contains("://") || std::path::Path::new(name).is_absolute(), is_folder) {
        (true, _) => name.to_owned(),
        (false, true) => format!("{}/{name}", pattern.trim_end_matches('/')),
        (false, false) => format!("{around}{name}"),
    };
    let marker = Location::parse(&path, base)?;
    match store::find(stores, &marker).await? {
        Some(_) => Ok(()),
        None => Err(Error::input(format!("the export is not ready: {marker} does not exist"))
            .shareable()
            .help("run again when the export has finished")),
    }
}

async fn delta(source: &Source, pattern: &str, setting: &Setting<'_>) -> Result<DeltaSnapshot> {
    let recorded = setting.recorded.and_then(|manifest| manifest.inputs.get(&*source.name)?.delta_version);
    let at = match (source.table_version.as_deref(), setting.period) {
        _ if let Some(version) = recorded => DeltaAt::Version(version),
        (Some(TableVersion::Version(version)), _) => DeltaAt::Version(*version),
        (Some(TableVersion::AsOf(time)), _) => DeltaAt::Time(*time),
        (Some(TableVersion::PeriodEnd), Some(period)) => DeltaAt::Time(period.end()),
        _ => DeltaAt::Newest,
    };
    store::delta_snapshot(setting.stores, &Location::parse(pattern, &setting.job.folder)?, at).await
}
