//! Small files beside an export that state its row count or its totals.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use itertools::Itertools;

use crate::error::{Error, Result};
use crate::job::{PathTemplate, Source};
use crate::limits::SIDE_FILE_BYTES;
use crate::model::Period;
use crate::source::Setting;
use crate::store::{self, Object};
use crate::text::{TextOptions, read_lines};
use crate::workers::wait;

/// The files at each path, listed and pinned with the run's other inputs.
#[derive(Default)]
pub struct SideFiles(BTreeMap<String, Vec<Object>>);

impl SideFiles {
    pub async fn list(sources: impl Iterator<Item = &Source>, setting: &Setting<'_>) -> Result<Self> {
        let templates = sources.flat_map(|source| &source.controls.totals).flat_map(|total| &total.file);
        let paths = templates.flat_map(|it| it.expand(setting.period).into_iter().map(|path| (path, &it.place)));
        let listings = paths.unique_by(|(path, _)| path.clone()).map(async |(path, place)| {
            let listing = store::list(setting.stores, &path, &setting.job.folder).await;
            let mut files = listing.map_err(|error| error.at(place))?.files;
            if let Some(recorded) = setting.recorded {
                files.retain(|file| recorded.side_files.iter().any(|read| read.path == file.location.to_string()));
            }
            Ok::<_, Error>((path, files))
        });
        Ok(Self(futures::future::try_join_all(listings).await?.into_iter().collect()))
    }

    pub fn all(&self) -> impl Iterator<Item = &Object> {
        self.0.values().flatten()
    }

    pub(super) fn at(&self, template: &PathTemplate, period: Option<&Period>) -> Vec<&Object> {
        let files = template.expand(period).into_iter().filter_map(|path| self.0.get(&path)).flatten();
        files.unique_by(|file| file.location.to_string()).collect()
    }
}

pub(super) fn lines_of(file: &Object, options: &TextOptions) -> Result<Vec<(u64, String)>> {
    if file.size > SIDE_FILE_BYTES {
        let cause = format!("{} is larger than a side file's limit of {}", file.location, ByteSize(SIDE_FILE_BYTES));
        return Err(Error::input(cause).help("point the control's `file` at the file that states the figure"));
    }
    read_lines(&file.location.to_string(), &wait(file.read(0..file.size))?, options)
}
