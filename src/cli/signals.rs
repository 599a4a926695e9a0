//! SIGTERM and Ctrl-C. A run works on a thread of its own, so that it need not look out for them, and can be left
//! behind in the middle of any step.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use super::Printer;
use super::args::note_unfinished_period;
use crate::error::{Error, Result};
use crate::job::Job;
use crate::run::Options;
use crate::scratch;
use crate::workers::{contain, wait};

/// How long a stopped run may take to remove its files: well within the 30 seconds that schedulers give before SIGKILL.
const CLEAN_UP: Duration = Duration::from_secs(10);
/// As much as the main thread has, since planning SQL recurses.
const STACK_BYTES: usize = 8 << 20;

/// Yields the name of the first signal.
type Signal = Shared<BoxFuture<'static, &'static str>>;

static SIGNAL: OnceLock<std::io::Result<Signal>> = OnceLock::new();

/// From the first call on, the signals no longer end the process.
fn listen() -> Result<Signal> {
    let first = SIGNAL.get_or_init(|| {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let first = async move {
            tokio::select! {
                _ = terminate.recv() => "SIGTERM",
                _ = interrupt.recv() => "Ctrl-C",
            }
        };
        Ok(first.boxed().shared())
    });
    first.as_ref().cloned().map_err(Error::internal)
}

/// Makes a write past `ulimit -f` fail with an error. By default its signal terminates the process.
pub fn ignore_file_size_signal() -> Result<()> {
    signal(SignalKind::from_raw(libc::SIGXFSZ)).map(drop).map_err(Error::internal)
}

/// The signal that has asked the command to stop, if one has.
pub fn received() -> Option<&'static str> {
    SIGNAL.get()?.as_ref().ok()?.clone().now_or_never()
}

/// Does `work`, which commits at most one run. A signal before the commit is an error, and the run's files are removed.
pub fn unless_stopped<T: Send + 'static>(
    job: &Arc<Job>,
    options: &Options,
    printer: &Printer,
    work: impl FnOnce(&Job, &Options) -> Result<T> + Send + 'static,
) -> Result<T> {
    let signal = listen()?;
    if let Some(name) = received() {
        return Err(stopped_by(name));
    }
    printer.run_started(job, options);
    note_unfinished_period(options, printer);
    let (stores, brake) = options.stores.with_brake();
    let (job, options, runtime) = (job.clone(), Options { stores, ..options.clone() }, Handle::current());
    let (sender, mut done) = oneshot::channel();
    let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        let _entered = runtime.enter();
        _ = sender.send(contain(|| work(&job, &options), |panic| Error::internal(panic)));
    });
    worker.map_err(Error::internal)?;
    wait(async {
        let name = tokio::select! {
            result = &mut done => return result.map_err(Error::internal)?,
            name = signal => name,
        };
        if !brake.stop() {
            return done.await.map_err(Error::internal)?;
        }
        let cleaned = tokio::time::timeout(CLEAN_UP, brake.clean_up()).await;
        scratch::remove();
        Err(match cleaned {
            Ok(()) => stopped_by(name),
            Err(_) => stopped_by(name).help("the store did not answer in time; `tieout prune` removes what is left"),
        })
    })
}

fn stopped_by(signal: &str) -> Error {
    Error::input(format!("stopped by {signal}; the run was not committed")).shareable()
}
