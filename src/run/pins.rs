//! The inputs of a run, as another process opens the very same ones.

use std::collections::HashSet;

use super::chain::Chain;
use super::history::History;
use super::inputs::{Inputs, record};
use super::{Options, Run};
use crate::error::{Error, Result};
use crate::events::Acts;
use crate::job::Job;
use crate::model::Manifest;

impl Inputs {
    /// The part of a manifest that names what the run reads.
    fn pins(&self, job: &Job) -> Manifest {
        Manifest {
            fingerprint: self.fingerprint(job),
            previous: self.chain.previous.as_ref().map(|run| run.name()),
            inputs: self.datasets.iter().map(|(name, dataset)| (name.clone(), record(job, dataset, None))).collect(),
            side_files: self.side_files(),
            events: self.acts.files.clone(),
            ..Manifest::default()
        }
    }

    /// Opens what `pins` names and nothing that has come since, or fails if any of it has changed.
    pub fn pinned(job: &Job, options: &Options, pins: &Manifest) -> Result<Self> {
        let history = History::new(&options.stores, &options.out, job);
        let past = async {
            let previous = match &pins.previous {
                Some(name) => Some(history.open(&name.period, &name.run).await?),
                None => None,
            };
            let events = history.log().read_paths(pins.events.iter().map(|file| file.path.as_str())).await?;
            let acts = Acts::new(events, job.schedule.as_ref(), options.period.as_ref(), options.now);
            Ok((Chain { previous, ..Chain::default() }, acts))
        };
        let inputs = Self::open_with(job, options, Some(pins), past)?;
        let found = inputs.pins(job);
        if found.fingerprint == pins.fingerprint {
            return Ok(inputs);
        }
        let files: HashSet<_> = found.files_read().map(|file| (&file.path, file.size, &file.etag)).collect();
        let changed = pins.files_read().find(|file| !files.contains(&(&file.path, file.size, &file.etag)));
        let what = changed.map_or("an input", |file| &file.path);
        Err(Error::input(format!("{what} has changed or gone since the run listed it"))
            .help("run again when the export has finished; every node must reach the same files by the same paths"))
    }
}

impl Run<'_> {
    pub fn pins(&self) -> Manifest {
        self.inputs.pins(self.job)
    }
}
