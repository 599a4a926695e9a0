//! Severity, alerts and fixes, through the binary and against servers on loopback.

mod channels;
mod delivery;
mod fix_faults;
mod fixes;
mod health;
mod server;
mod severity;

use std::fs;
use std::process::{Command, Stdio};

use crate::cases::files::below;
use crate::commands::{Done, JOB, Shop};
use server::{SECRET_PATH, Server};

const SIGNING_SECRET: &str = "SECs1gn1ng";
const RUN: &str = "run jobs/job.yaml --period 2026-03-01 --alert";

/// A shop whose job ends in `keys`, and whose environment has the address of `server` as HOOK and OTHER.
struct Site {
    shop: Shop,
    server: Server,
    variables: Vec<(&'static str, String)>,
}

impl Site {
    /// On day 1, B differs by 5.00, and C, of 7.50, is unpaired.
    fn new(keys: &str, server: Server) -> Self {
        let shop = Shop::new();
        shop.day(1, "A,10.00,paid\nB,25.00,paid\nC,7.50,paid\n", "A,10.00,paid\nB,20.00,paid\n");
        let variables =
            vec![("HOOK", server.url("hook")), ("OTHER", server.url("other")), ("KEY", SIGNING_SECRET.into())];
        let site = Self { shop, server, variables };
        site.keys(keys);
        site
    }

    fn keys(&self, keys: &str) {
        self.shop.write("jobs/job.yaml", &format!("{JOB}{keys}\n"));
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.shop.command(line);
        command.envs(self.variables.iter().cloned()).env("NO_PROXY", "*").env("USER", "clerk").stdin(Stdio::null());
        command
    }

    fn spawn(&self, line: &str) -> std::process::Child {
        self.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    }

    /// Also fails if a secret is printed or stored.
    #[track_caller]
    fn tieout(&self, line: &str, exit: i32) -> Done {
        let done = Done::of(self.command(line), exit);
        let files = below(&self.shop.path("jobs/tieout-out"));
        let stored = files.iter().map(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned());
        for text in stored.chain([done.stdout.clone(), done.stderr.clone()]) {
            assert!(!text.contains(SECRET_PATH) && !text.contains(SIGNING_SECRET), "a secret is in:\n{text}");
        }
        done
    }

    /// The records below `events/` whose path holds `part`.
    fn records(&self, part: &str) -> Vec<serde_json::Value> {
        let files =
            below(&self.shop.path("jobs/tieout-out/shop/events")).into_iter().map(|file| file.display().to_string());
        let files = files.filter(|file| file.contains(part) && file.ends_with(".json"));
        files.map(|file| serde_json::from_slice(&fs::read(file).unwrap()).unwrap()).collect()
    }
}
