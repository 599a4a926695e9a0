//! What every kind of check leaves in a run: Parquet files of breaks, and the open items that runs hand on.

mod changes;
mod desk;
mod encoding;
mod examples;
mod id;
mod items;
mod key;
pub mod mask;
mod open_items;
pub mod rank;
mod register;
mod review;
mod search;
mod select;
mod stored;
mod writer;

use datafusion::arrow::array::{AsArray, RecordBatch, StringViewArray};
use datafusion::arrow::compute::filter_record_batch;

pub use changes::changes;
pub use desk::{Break, Desk, Glimpse, Receipt, Request};
pub use id::{BreakId, Hasher};
pub use key::KeyPart;
pub use open_items::{ClosedItems, ItemOutput, OpenItemRules, PreviousItems, find_allowed};
pub use register::{BreakTally, Register, Registered};
pub use review::{Review, Sighting, Standings};
pub use search::{Search, Sought};
pub use select::{Selection, Stake, Stakes};
pub use stored::{StoredRun, amounts_of, open_part, prunings, were_pruned};
pub use writer::Writer;

use crate::error::{Error, Result};
use crate::model::Outcome;

/// One of the columns that do not come from fields.
pub fn text<'a>(batch: &'a RecordBatch, name: &str) -> Result<&'a StringViewArray> {
    let column = batch.column_by_name(name).and_then(|column| column.as_string_view_opt());
    column.ok_or_else(|| Error::input(format!("a stored run's rows lack `{name}`")).help("run that period again"))
}

pub fn ids_in(breaks: &RecordBatch) -> Result<Vec<BreakId>> {
    let parse =
        |id: Option<&str>| id.and_then(BreakId::parse).ok_or_else(|| Error::input("a stored break has no `break_id`"));
    text(breaks, column::BREAK_ID)?.iter().map(parse).collect()
}

/// The rows that have `value` in such a column.
pub fn rows_with(batch: &RecordBatch, name: &str, value: &str) -> Result<RecordBatch> {
    Ok(filter_record_batch(batch, &column::find_equal(batch, name, value)?.into())?)
}

/// The names of the columns that do not come from fields.
pub mod column {
    use datafusion::arrow::array::{RecordBatch, StringViewArray};
    use datafusion::arrow::buffer::BooleanBuffer;
    use datafusion::arrow::compute::kernels::cmp::not_distinct;

    pub const BREAK_ID: &str = "break_id";
    pub const DIFFERS: &str = "differs";
    pub const REASON: &str = "reason";
    pub const PASS: &str = "pass";
    pub const CANDIDATES: &str = "candidates";
    pub const OUTCOME: &str = "outcome";
    pub const FIRST_SEEN: &str = "first_seen";
    pub const LAST_SEEN: &str = "last_seen";
    pub const AGE_DAYS: &str = "age_days";
    pub const OVERDUE: &str = "overdue";
    /// `open`, `explained` or `written_off`; null for a row that is no break.
    pub const STATE: &str = "review_state";
    pub const ASSIGNEE: &str = "review_assignee";
    pub const COMMENT: &str = "review_comment";
    pub const ATTRIBUTION: &str = "review_attribution";
    /// Each follows `left_` and `right_`.
    pub const FILE: &str = "file";
    pub const ROW: &str = "row";
    pub const MEMBERS: &str = "members";
    pub const MIXED: &str = "mixed";
    pub const ID: &str = "id";

    /// Names that a field's column must not take, in any letter case: the diff's own, and those of its Hive folders.
    pub fn reserved() -> std::collections::HashSet<String> {
        let own = [
            BREAK_ID, DIFFERS, REASON, PASS, CANDIDATES, OUTCOME, FIRST_SEEN, AGE_DAYS, OVERDUE, "check", "period",
            "run",
        ];
        let of_sides = itertools::iproduct!(crate::model::Side::BOTH, [FILE, ROW, MEMBERS, MIXED, ID])
            .map(|(side, name)| of_side(side, name));
        own.into_iter()
            .chain([LAST_SEEN, STATE, ASSIGNEE, COMMENT, ATTRIBUTION])
            .map(str::to_owned)
            .chain(of_sides)
            .collect()
    }

    /// The rows of `batch` that have `value` in the text column `name`.
    pub fn find_equal(batch: &RecordBatch, name: &str, value: &str) -> crate::error::Result<BooleanBuffer> {
        Ok(not_distinct(super::text(batch, name)?, &StringViewArray::new_scalar(value))?.into_parts().0)
    }

    /// The columns that hold ids of breaks.
    pub fn ids() -> impl Iterator<Item = String> {
        crate::model::Side::BOTH.map(|side| of_side(side, ID)).into_iter().chain([BREAK_ID.to_owned()])
    }

    pub fn of_side(side: crate::model::Side, name: &str) -> String {
        format!("{}_{name}", side.name())
    }
}

/// The kinds of rows that a check writes, each to a folder of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Folder {
    Diffs(Outcome),
    Members,
    Pairs,
    Open,
    Cleared,
    /// The previous run's open items that have been written off.
    WrittenOff,
    /// The previous run's open items that its `allow` covered.
    Allowed,
}

impl Folder {
    /// Relative to the run's folder, with a slash at its end.
    pub fn path(self, check: &str) -> String {
        match self {
            Folder::Diffs(outcome) => format!("diffs/check={check}/outcome={}/", outcome.name()),
            Folder::Members => format!("members/check={check}/"),
            Folder::Pairs => format!("pairs/check={check}/"),
            Folder::Open => format!("open/check={check}/"),
            Folder::WrittenOff => format!("written-off/check={check}/"),
            Folder::Allowed => format!("allowed/check={check}/"),
            Folder::Cleared => format!("cleared/check={check}/"),
        }
    }
}
