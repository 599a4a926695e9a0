//! A bar on standard error for the check at work. indicatif draws it only on a terminal.

use std::sync::Mutex;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::report::printable;
use crate::run::Watch;
use crate::workers::lock;

const TEMPLATE: &str = "{spinner:.cyan} {msg}  {bar:30.cyan/dim} {percent:>3}% of {binary_total_bytes}  {elapsed:.dim}";
const TICK: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Progress(Mutex<Option<ProgressBar>>);

impl Progress {
    pub fn clear(&self) {
        lock(&self.0).take();
    }
}

impl Watch for Progress {
    fn start(&self, check: &str, bytes: u64) {
        self.clear();
        let bar = ProgressBar::new(bytes).with_finish(ProgressFinish::AndClear);
        if let (false, Ok(style)) = (bar.is_hidden(), ProgressStyle::with_template(TEMPLATE)) {
            let bar = bar.with_style(style.progress_chars("━╸─")).with_message(printable(check));
            // The spinner shows that work goes on after the last byte is read.
            bar.enable_steady_tick(TICK);
            *lock(&self.0) = Some(bar);
        }
    }

    fn advance(&self, bytes: u64) {
        if let Some(bar) = &*lock(&self.0) {
            bar.inc(bytes);
        }
    }
}
