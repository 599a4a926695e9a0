//! `tieout diff` and `tieout init`, through the binary.

mod diff;
mod exports;
mod false_passes;
mod init;
mod manual;
mod planted;

use std::fs;

use serde_json::Value;

use crate::commands::Shop;

impl Shop {
    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The outcomes of the only check.
    #[track_caller]
    fn outcomes(&self, line: &str, exit: i32) -> Value {
        let summary = self.tieout(&format!("{line} --json"), exit).summaries().remove(0);
        summary["checks"].as_object().unwrap().values().next().unwrap()["outcomes"].clone()
    }
}

fn with_files(left: &str, right: &str) -> Shop {
    let shop = Shop::new();
    shop.write("a.csv", left);
    shop.write("b.csv", right);
    shop
}

/// A header, and a line for each of so many numbers.
fn lines(header: &str, rows: usize, line: impl Fn(usize) -> String) -> String {
    [header.to_owned()].into_iter().chain((0..rows).map(line)).map(|line| line + "\n").collect()
}
