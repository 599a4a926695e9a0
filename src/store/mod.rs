//! Local disk and object storage: locations, credentials, listing, pinned reads and committing a run.
//!
//! `docs/storage.md` states the rules that this module keeps.

mod brake;
mod checksum;
mod client;
mod cloud;
mod commit_logs;
mod delta;
mod disk;
mod failure;
mod listing;
mod location;
mod manifest;
mod names;
mod object;
mod prefix_listings;
mod removal;
mod run_folder;
mod scratch;
mod select;
mod tables;

pub use brake::Brake;
pub use client::Stores;
pub use delta::{DeltaAt, DeltaColumn, DeltaFile, DeltaSnapshot, delta_snapshot};
pub use listing::{Ignored, Listing, files_below, files_in, find, folders, list};
pub use location::Location;
pub use manifest::list_manifest;
pub use object::Object;
pub use prefix_listings::PrefixListings;
pub use removal::{is_held, remove_empty_below, remove_files};
pub use run_folder::{RunFolder, SUMMARY, SUMMARY_DRAFT, create_file};
pub use scratch::Scratch;
