//! A full outer join that never multiplies rows, as a DataFusion operator. It knows nothing of money or jobs.
//!
//! Rows are packed into bytes and split into bins by the hash of their key. One side is held; the other streams past
//! it. A key with one row on each side, equal in the exact columns and close in the near ones, is settled and only
//! counted; so is one whose folded rows add up to the other side's.
//! The rows of every other key go, together and sorted, to a [`Rule`], and what it emits is the output.
//! Keys are always compared in full: nothing rests on a hash alone.
//!
//! In memory, within [`Resources::memory`]: as many bins of the held side as fit, with their tables; as much of a log
//! of the settled rows, and as many unsettled rows, as fit; and one bin for each worker that is judging. Everything else waits in
//! nameless temporary files. A bin that is too large for a worker is sorted on disk.

mod bins;
mod cell;
mod column;
mod gather;
mod groups;
mod held;
mod key;
mod keys;
mod layout;
mod log;
mod lookup;
mod output;
mod pack;
mod pilots;
mod probe;
mod sorted;
mod spill;
mod table;
#[cfg(test)]
mod tests;
mod unpack;

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result as PlanResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};

pub use cell::{Cell, whole_to_float};
use gather::Gathered;
pub use groups::Group;
use groups::Grouper;
pub use layout::{Layout, Roles, is_apart, scale_of};
pub use output::{Note, Output, Settled};
pub use pack::key_hashes;
pub use spill::{Extent, Spill};

use crate::error::{Error, Result};
use crate::model::{Side, Sides};
use crate::workers::lock;

/// Decides what becomes of the rows of one key.
pub trait Rule: Send + Sync {
    /// A quick look at a key's rows before they are sorted. If there is nothing to say, the key counts as settled.
    fn is_quiet(&self, _rows: Sides<&[&[u8]]>) -> bool {
        false
    }

    fn judge(&self, rows: Sides<Group>, out: &mut Output) -> Result<()>;
}

/// What may be settled without the rule, which must then agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settling {
    None,
    Pairs,
    /// Any number of streamed rows, by a held row with their key.
    Lookups,
}

#[derive(Clone, Copy, Debug)]
pub struct Resources {
    pub memory: usize,
    pub threads: usize,
    /// The side to hold, best the smaller one.
    pub held: Side,
    /// A guess at the packed size of both sides. It affects speed only.
    pub expected_bytes: usize,
}

#[derive(Clone)]
pub struct Join {
    pub inputs: Sides<Arc<dyn ExecutionPlan>>,
    pub layouts: Sides<Layout>,
    pub rule: Arc<dyn Rule>,
    pub settling: Settling,
    pub resources: Resources,
}

impl Join {
    /// What one worker may use for the bin that it is judging.
    fn judging_memory(&self) -> usize {
        self.resources.memory / 4 / self.resources.threads
    }
}

/// The operator. It runs once; its partitions share the bins among them.
pub struct JoinExec {
    state: Arc<State>,
    properties: Arc<PlanProperties>,
}

struct State {
    join: Join,
    gathered: OnceLock<Result<Gathered>>,
    settled: Mutex<Settled>,
}

impl JoinExec {
    pub fn new(join: Join) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(output::schema(&join.layouts)),
            Partitioning::UnknownPartitioning(join.resources.threads),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        let state = State { join, gathered: OnceLock::new(), settled: Mutex::default() };
        Self { state: Arc::new(state), properties: Arc::new(properties) }
    }

    pub fn join(&self) -> &Join {
        &self.state.join
    }

    /// What was counted and not emitted. It is complete once every partition has ended.
    pub fn settled(&self) -> Settled {
        let gathered = self.state.gathered.get().and_then(|all| all.as_ref().ok());
        *lock(&self.state.settled) + gathered.map(|all| all.settled).unwrap_or_default()
    }
}

impl State {
    fn judge_bins(&self, context: &Arc<TaskContext>, out: &mut Output) -> Result<()> {
        let join = &self.join;
        let gathered = self.gathered.get_or_init(|| join.gather(context)).as_ref().map_err(Error::clone)?;
        let (memory, threads, settles) =
            (join.judging_memory(), join.resources.threads, join.settling == Settling::Pairs);
        let grouper = Grouper { layouts: &join.layouts, rule: &*join.rule, settles, memory, threads };
        for (held, streamed) in std::iter::from_fn(|| gathered.next_bin(threads)) {
            let (rows, held) = (held.rows(), held.into_unsettled());
            out.settled.rows[join.resources.held] += (rows - held.rows) as u64;
            let bins = match join.resources.held {
                Side::Left => Sides::new(held, streamed),
                Side::Right => Sides::new(streamed, held),
            };
            grouper.judge(bins, out)?;
        }
        out.flush()?;
        let mut settled = lock(&self.settled);
        *settled = *settled + out.settled;
        Ok(())
    }
}

impl ExecutionPlan for JoinExec {
    fn name(&self) -> &str {
        "JoinExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.state.join.inputs.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Arc<dyn ExecutionPlan>>) -> PlanResult<Arc<dyn ExecutionPlan>> {
        let [left, right] = inputs.try_into().map_err(|_| Error::internal("a join takes two inputs"))?;
        Ok(Arc::new(Self::new(Join { inputs: Sides::new(left, right), ..self.state.join.clone() })))
    }

    fn execute(&self, _partition: usize, context: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        const MOST_BATCH_BYTES: usize = 2 << 20;
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema(), 1);
        let (state, sender) = (self.state.clone(), stream.tx());
        // The work never waits for the network, and must not hold up the threads that do.
        stream.spawn_blocking(move || {
            let mut send =
                |batch| sender.blocking_send(Ok(batch)).map_err(|_| Error::internal("nobody reads the join"));
            let batch_bytes = (state.join.judging_memory() / 16).min(MOST_BATCH_BYTES);
            Ok(state.judge_bins(&context, &mut Output::new(&state.join.layouts, batch_bytes, &mut send))?)
        });
        Ok(stream.build())
    }
}

impl fmt::Debug for JoinExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "JoinExec: {:?}", self.state.join.resources)
    }
}

impl DisplayAs for JoinExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Asks for the memory at `address` to be brought into the cache.
#[inline(always)]
#[allow(unsafe_code)]
fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint that never faults, whatever the address, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Asks for a row that comes a little after row `number`.
#[inline(always)]
fn prefetch_after(rows: &[&[u8]], number: usize) {
    if let Some(row) = rows.get(number + 16) {
        [0, row.len().min(120)].into_iter().for_each(|at| prefetch(row.as_ptr().wrapping_add(at)));
    }
}
