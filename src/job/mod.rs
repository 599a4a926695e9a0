//! A job file and the tables beside it, read into a validated [`Job`].
//!
//! `yaml` gives a tree of text with places. `keys` declares what the tree may hold, for the reader in `shape` and
//! for the JSON Schema alike. `load` and the files that it calls then check the keys against each other. No step
//! stops at a mistake, so a person learns of them all at once.

mod alert;
mod alert_keys;
mod assertion;
mod check;
mod control;
mod drill;
mod field;
mod fix;
pub mod grammar;
mod health;
mod integrity;
mod integrity_keys;
mod keys;
mod load;
mod mapping;
mod mask;
mod needs;
mod query;
mod shape;
mod source;
mod table;
mod template;
#[cfg(test)]
mod tests;
mod types;
mod words;
mod yaml;

pub use alert::{Alerts, Channel, Difference, Level, Rule, Selector, Service, Share, Signal};
pub use assertion::*;
pub use control::{Balance, Balances, Controls, Figure, Finder, Lookback, NoGaps, Total};
pub use drill::{AmountError, FaultSizes};
pub use fix::{Cap, FixAction};
pub use health::Expectations;
pub use keys::json_schema;
pub use mask::{MASK_KEY, MASKED, Masks, Secret};
pub use query::sources_of;
pub use shape::Word;
pub use template::PathTemplate;
pub use types::*;
