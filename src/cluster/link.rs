//! Talking to a scheduler: its address, its version, and plans that go there and errors that come back.

use std::fmt;
use std::net::{SocketAddr, TcpListener};
use std::str::FromStr;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use ballista_core::config as setting;
use ballista_core::execution_plans::execute_physical_plan;
use ballista_core::extension::SessionConfigExt;
use datafusion::arrow::datatypes::Schema;
use datafusion::error::{DataFusionError, Result as PlanResult};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::TryStreamExt;

use super::operator::{Codec, TaskExec};
use super::order::Step;
use super::task::Task;
use super::wire::{self, Parcel};
use crate::error::{Error, Result};
use crate::pool::{pack, unpack};
use crate::stage::Plan;
use crate::workers::wait;

/// Nodes must agree on the hash of a key, which only the same code for the same processor is sure to do.
pub static VERSION: LazyLock<String> =
    LazyLock::new(|| [concat!(env!("CARGO_PKG_VERSION"), " built for "), std::env::consts::ARCH].concat());
/// Ballista's own limit of 16 MiB is too low for an order that lists very many files.
pub const MESSAGE_BYTES: u32 = 1 << 30;
/// For executors that were started a moment ago.
const EXECUTOR_PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(100);
/// Ballista passes on only the text of an error. What is ours in it follows one of these, and ends with `>`.
const ERROR_MARK: &str = "<tieout-error ";
const VERSION_MARK: &str = "<tieout-version ";

#[derive(Clone, Debug)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.rsplit_once(':').filter(|(host, _)| url::Host::parse(host).is_ok());
        let address = parts.and_then(|(host, port)| Some(Self { host: host.to_owned(), port: port.parse().ok()? }));
        address.ok_or("write a host and a port, such as `127.0.0.1:50050`")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

pub fn carrying(error: &Error) -> DataFusionError {
    DataFusionError::Execution(format!("{ERROR_MARK}{}>", hex::encode(pack(error).unwrap_or_default())))
}

/// Says which version this node has. Its form must stay the same in all versions.
pub fn other_version() -> DataFusionError {
    DataFusionError::Execution(format!("{VERSION_MARK}{}>", *VERSION))
}

fn marked<'a>(text: &'a str, mark: &str) -> Option<&'a str> {
    Some(text.split_once(mark)?.1.split_once('>')?.0)
}

fn refusal(node: &str, version: &str) -> Error {
    Error::job(format!("{node} runs tieout {version}, but this is tieout {}", *VERSION))
        .help("use the same binary for the scheduler, every executor and the client")
}

pub fn session() -> SessionConfig {
    // At this size Ballista passes shuffled batches on as they are: each has one sender, and parcels never heap up.
    let config = SessionConfig::new_with_ballista().with_batch_size(1).with_target_partitions(1);
    config
        .set_u64(setting::BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, 1)
        .set_u64(setting::BALLISTA_CLIENT_GRPC_MAX_MESSAGE_SIZE, MESSAGE_BYTES.into())
        .set_u64(setting::BALLISTA_CLIENT_GRPC_HTTP2_KEEPALIVE_INTERVAL_SECONDS, 10)
        .set_u64(setting::BALLISTA_CLIENT_IO_RETRY_WAIT_TIME_MS, 500)
}

/// Asks until the answer is something, or `patience` is spent.
fn persist<T>(patience: Duration, mut ask: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        let answer = ask();
        if answer.is_some() || started.elapsed() >= patience {
            return answer;
        }
        std::thread::sleep(PAUSE);
    }
}

impl Address {
    /// With the port that it got, if this one is 0.
    pub(super) fn listen(&self) -> Result<(TcpListener, SocketAddr)> {
        let bound = TcpListener::bind(self.to_string()).and_then(|it| it.local_addr().map(|address| (it, address)));
        bound.map_err(|error| {
            Error::input(format!("cannot listen on {self}: {error}"))
                .help("give `--listen` an address of this machine, with a free port")
        })
    }

    fn submit(&self, plan: Plan, codec: &Codec) -> PlanResult<SendableRecordBatchStream> {
        let (url, config) = (format!("http://{self}"), session());
        let settings = config.ballista_config();
        wait(execute_physical_plan::<PhysicalPlanNode>(url, &settings, plan, codec, "tieout".to_owned(), config))
    }

    /// Makes sure that a scheduler of this very version is there.
    pub(super) fn greet(&self, patience: Duration) -> Result<()> {
        let task = Task { run: String::new(), step: Step::Plan, count: 1, order: Default::default() };
        let plan = TaskExec::stage(task, wire::schema(&Schema::empty()), Vec::new())?;
        let ask =
            || Some(marked(&self.submit(plan.clone(), &Codec::asking()).err()?.to_string(), VERSION_MARK)?.to_owned());
        match persist(patience, ask) {
            Some(version) if version == *VERSION => Ok(()),
            Some(version) => Err(refusal(&format!("the scheduler at {self}"), &version)),
            None => Err(Error::input(format!("no scheduler answers at {self}"))
                .help("check the address, or start one with `tieout cluster scheduler`")),
        }
    }

    /// Ballista would keep a job waiting for ever.
    fn require_executor(&self) -> Result<()> {
        let client = reqwest::Client::builder().no_proxy().timeout(EXECUTOR_PATIENCE).tls_certs_only([]);
        let (client, url) = (client.build().map_err(Error::internal)?, format!("http://{self}/readyz"));
        let ask = || match wait(client.get(&url).send()) {
            Ok(answer) => answer.status().is_success().then_some(Ok(())),
            Err(_) => Some(Err(self.lost())),
        };
        persist(EXECUTOR_PATIENCE, ask).unwrap_or_else(|| {
            Err(Error::input(format!("the scheduler at {self} has no executor"))
                .help(format!("start one with `tieout cluster executor --scheduler {self}`")))
        })
    }

    /// Runs `plan` until `accept` takes the parcels of its last stage. Ballista makes up for most losses of an executor,
    /// but not for one while the result is fetched, nor for a late task that overwrites the file of its successor.
    pub(super) fn run<T>(&self, plan: &Plan, accept: impl Fn(Vec<Parcel>) -> Result<T>) -> Result<T> {
        const ATTEMPTS: usize = 3;
        let mut attempts = 0;
        loop {
            self.require_executor()?;
            let batches = self.submit(plan.clone(), &Codec::default());
            let result = match batches.and_then(|batches| wait(batches.try_collect::<Vec<_>>())) {
                Ok(batches) => accept(batches.iter().flat_map(Parcel::all_in).collect()),
                Err(failure) => Err(self.mishap(&failure.message())?),
            };
            attempts += 1;
            if result.is_ok() || attempts == ATTEMPTS {
                return result;
            }
        }
    }

    /// A failure of the cluster itself, which another attempt may not meet. Any other is an error at once.
    fn mishap(&self, text: &str) -> Result<Error> {
        if let Some(error) = marked(text, ERROR_MARK).and_then(|error| unpack(&hex::decode(error).ok()?).ok()) {
            return Err(error);
        }
        if let Some(version) = marked(text, VERSION_MARK) {
            return Err(refusal("an executor", version));
        }
        self.greet(Duration::ZERO).map_err(|_| self.lost())?;
        Ok(Error::input(format!("the cluster at {self} could not finish the run: {}", text.trim()))
            .help("see that its executors have room on disk and that every node can reach them, then run again"))
    }

    fn lost(&self) -> Error {
        Error::input(format!("the scheduler at {self} was lost, and nothing was committed"))
            .help("start it again, then run again")
    }
}
