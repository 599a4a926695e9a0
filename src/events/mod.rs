//! What people decide about breaks and runs. Each act is a file that never changes, and state is their replay.
//!
//! `docs/review.md` states the rules that this module keeps.

mod event;
mod log;
mod records;
mod standing;
mod workbook;

pub use event::{Act, Action, Deed, Event, Item, Role, Signature};
pub use log::{FILES_AT_ONCE, Log, StoredEvent, list_periods};
pub use records::Records;
pub use standing::{Acts, ReopenedWriteOff, Standing, State};
pub use workbook::{Filled, Workpaper};
