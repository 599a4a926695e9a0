//! One alert: what a plain webhook takes as JSON, and the same as text for people. It holds no value of any row.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::severity::{Sign, signalled};
use crate::job::{Job, Signal};
use crate::model::{ALL_PERIODS, CheckFigures, Status, Summary, Trigger, counted, short_hash, shortened};
use crate::report::{html, printable, words};

const MOST_TITLE_CHARS: usize = 120;
const MOST_LINE_CHARS: usize = 600;
const MOST_PATH_CHARS: usize = 1200;
const CUT: &str = "… and more, which does not fit here";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Alert {
    /// The same each time that this alert is sent.
    pub id: String,
    pub at: Timestamp,
    /// `run`, `unfinished`, `fix_failed` or `test`.
    pub about: String,
    pub level: String,
    pub job: String,
    pub period: String,
    pub vars: BTreeMap<String, String>,
    pub owner: Option<String>,
    pub run: Option<String>,
    pub status: Option<Status>,
    pub report: Option<String>,
    pub triggers: Vec<Trigger>,
    pub checks: IndexMap<String, CheckFigures>,
}

impl Alert {
    /// `occasion` tells it from other alerts with the same triggers.
    pub(super) fn new(
        job: &Job,
        period: &str,
        level: &str,
        triggers: Vec<Trigger>,
        at: Timestamp,
        occasion: u64,
    ) -> Self {
        let findings = triggers.iter().map(|it| (&it.level, &it.rule, &it.check, &it.digest)).collect_vec();
        let identity = serde_json::json!([job.name, job.vars, period, occasion, level, findings]);
        let signals = [Signal::Unfinished, Signal::FixFailed].map(Signal::name);
        let about = signals.into_iter().find(|signal| triggers.iter().any(|trigger| trigger.rule == *signal));
        Self {
            id: short_hash(identity.to_string()),
            at,
            about: about.unwrap_or("run").to_owned(),
            level: level.to_owned(),
            job: job.name.clone(),
            period: period.to_owned(),
            vars: job.vars.clone(),
            owner: job.owner.clone(),
            run: None,
            status: None,
            report: None,
            triggers,
            checks: IndexMap::new(),
        }
    }

    pub(super) fn with_figures(self, summary: &Summary) -> Self {
        Self {
            run: Some(summary.run.clone()),
            status: Some(summary.status),
            report: Some(format!("{}/{}", summary.path, html::FILE)),
            checks: summary.checks.iter().map(|(name, check)| (name.clone(), check.figures())).collect(),
            ..self
        }
    }

    /// That breaks have gone to a person, each given by its id and a sentence. None if no channel is to hear of it.
    pub fn of_failed_fixes(job: &Job, summary: &Summary, breaks: Vec<(String, String)>, at: Timestamp) -> Option<Self> {
        let level = job.alerts.level_of(Signal::FixFailed).filter(|level| !level.channels.is_empty())?;
        let signs = breaks.into_iter().map(|(identity, found)| Sign { identity, found }).collect_vec();
        let triggers = vec![signalled(level, Signal::FixFailed, &signs)];
        Some(Self::new(job, &summary.period, &level.name, triggers, at, 0).with_figures(summary))
    }

    pub(super) fn title(&self) -> String {
        let period = (self.period != ALL_PERIODS).then(|| self.period.clone());
        let vars = self.vars.iter().map(|(name, value)| format!("{name}={value}"));
        let subject = [self.job.clone()].into_iter().chain(period).chain(vars).join(", ");
        let news = match &*self.about {
            "unfinished" => " could not finish",
            "fix_failed" => " needs a person",
            "test" => " test",
            _ => "",
        };
        shortened(&printable(&format!("[{}] tieout{news}: {subject}", self.level)), MOST_TITLE_CHARS)
    }

    /// The lines below the title, each through `escape`, in at most `most_bytes`. The report's place is never cut.
    pub(super) fn body(&self, escape: fn(&str) -> String, most_bytes: usize) -> String {
        let triggers = self.triggers.iter().map(Trigger::to_string);
        let checks = self.checks.iter().map(|(name, check)| {
            let gross = check.gross.iter().map(|gross| format!(", gross difference {gross}")).join("");
            let (breaks, items) = (counted(check.breaks, "break"), counted(check.items, "outcome"));
            let open = check.open.filter(|count| *count > 0).map(|count| format!("; {}", counted(count, "open item")));
            let open = open.unwrap_or_default();
            format!("{} {name}: {breaks} in {items}{gross}{open}", words::verdict(check.status))
        });
        let owner = self.owner.iter().map(|owner| format!("Owner: {owner}"));
        let line = |text: String, most_chars| escape(&shortened(&printable(&text), most_chars));
        let report = self.report.iter().map(|report| line(format!("Report: {report}"), MOST_PATH_CHARS));
        let last = [format!("Raised at {:.0}", self.at)].into_iter().chain(report).join("\n");

        let (mut body, mut is_cut) = (String::new(), false);
        for text in triggers.chain(checks).chain(owner).map(|text| line(text, MOST_LINE_CHARS) + "\n") {
            match body.len() + text.len() + CUT.len() + last.len() < most_bytes {
                true => body.push_str(&text),
                false => is_cut = true,
            }
        }
        body.extend(is_cut.then(|| format!("{CUT}\n")));
        body.push_str(&last);
        body.truncate(body.floor_char_boundary(most_bytes));
        body
    }

    pub(super) fn text(&self, escape: fn(&str) -> String, most_bytes: usize) -> String {
        let title = escape(&self.title());
        format!("{title}\n{}", self.body(escape, most_bytes.saturating_sub(title.len() + 1)))
    }
}
