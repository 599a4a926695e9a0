//! Who has signed a run. A signature is an event that holds the hash of the run's summary.

use itertools::Itertools;
use jiff::Timestamp;

use super::History;
use crate::breaks::StoredRun;
use crate::error::{Error, Result};
use crate::events::{Deed, Event, Log, Role, Signature};
use crate::store::Stores;

pub struct SignOff<'a> {
    run: &'a StoredRun,
    log: Log,
    summary_sha256: String,
    /// Every signature under the run's id, the oldest first.
    events: Vec<Event>,
    /// The run that now speaks for the period, if that is another.
    pub superseded_by: Option<String>,
}

impl<'a> SignOff<'a> {
    /// None for a run whose folder was taken out of its history, where the signatures are.
    pub async fn of(stores: &Stores, run: &'a StoredRun, summary_sha256: &str) -> Result<Option<Self>> {
        let Some(history) = History::around(stores, run) else { return Ok(None) };
        let log = history.log();
        let (events, newest) = futures::try_join!(log.read_unpartitioned(), history.newest(&run.summary.period))?;
        let is_own = |event: &Event| matches!(event.deed, Deed::Signature(_)) && event.run.run == run.summary.run;
        let events =
            events.into_iter().map(|(_, event)| event).filter(is_own).sorted_by_key(|event| event.at).collect();
        let superseded_by = newest.filter(|newest| *newest != run.summary.run);
        Ok(Some(Self { run, log, summary_sha256: summary_sha256.to_owned(), events, superseded_by }))
    }

    fn signatures(&self) -> impl Iterator<Item = (&Event, &Signature)> {
        self.events.iter().filter_map(|event| match &event.deed {
            Deed::Signature(signature) => Some((event, signature)),
            _ => None,
        })
    }

    pub fn signed_as(&self, role: Role) -> impl Iterator<Item = (&Event, &Signature)> {
        self.signatures().filter(move |(_, signature)| signature.role == role)
    }

    /// Someone signed another summary under this run's id: it was rewritten, hashes and all.
    pub fn is_of_another_summary(&self) -> bool {
        self.signatures().any(|(_, signature)| signature.summary_sha256 != self.summary_sha256)
    }

    pub fn is_signed(&self) -> bool {
        !self.events.is_empty()
    }

    /// Signing again in the same role changes nothing.
    pub async fn sign(&mut self, role: Role, by: &str, comment: Option<String>, now: Timestamp) -> Result<()> {
        let signature = Signature { role, summary_sha256: self.summary_sha256.clone(), comment };
        let event = Event::new(Deed::Signature(signature), self.run.name(), by, now);
        for stored in self.log.append(vec![event]).await? {
            if let Deed::Signature(Signature { role: taken, .. }) = stored.deed
                && taken != role
            {
                return Err(Error::job(format!("{} has signed this run as {}", stored.by, taken.name()))
                    .help("the preparer and the reviewer must be different people"));
            }
            if !self.events.contains(&stored) {
                self.events.push(stored);
            }
        }
        Ok(())
    }
}
