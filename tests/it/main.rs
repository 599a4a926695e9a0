//! Every integration test, in one binary so that DataFusion is linked once.
//!
//! A test that needs a server, a browser or Python is `#[ignore]`d; `.ci/run` provides them and runs it.

// Clippy lets only the test functions themselves fail this way, not their helpers.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod alerts;
mod cases;
mod causes;
mod chromium;
#[cfg(feature = "cluster")]
mod cluster;
mod commands;
mod controls;
mod damaged_parquet;
mod draft;
mod drill;
mod events;
mod examples;
mod explain;
mod format_1;
mod health;
mod help;
mod history;
mod integrity;
mod late;
mod mask;
mod period_chain;
mod properties;
mod prune;
mod report_html;
mod report_xlsx;
mod runs;
mod runs_outside;
mod servers;
mod sql;
mod store;
mod store_delta;
mod store_faults;
mod store_local;
mod unattended;
mod verify;
