//! The basis of preparation: what was read, how it was changed, and what was compared.

use itertools::Itertools;

use super::{RESULT, Table, count, text};
use crate::model::{CheckSummary, MANIFEST, Manifest, SourceInputs, Summary, counted};
use crate::report::{Dossier, words};

const MOST_FILES: usize = 50;
const SETTINGS: [(&str, u16); 2] = [("Setting", 1), ("Value", 5)];

/// Each heading with the tables under it.
pub fn sections(dossier: &Dossier) -> Vec<(String, Vec<Table>)> {
    let Dossier { summary, manifest, .. } = dossier;
    let checks = summary.checks.iter().map(|(name, check)| (format!("Check {name}"), vec![rules(check)]));
    let sources = manifest.inputs.iter().map(|(name, inputs)| (format!("Source {name}"), source(inputs)));
    let completeness = [("Completeness".to_owned(), completeness(summary))];
    let record = [("Record".to_owned(), record(summary, manifest))];
    completeness.into_iter().chain(checks).chain(sources).chain(record).collect()
}

fn settings<'a>(title: &str, all: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Table {
    let given = all.into_iter().filter_map(|(name, value)| Some([text(name), text(value?)]));
    Table::new(title, &SETTINGS, given)
}

fn completeness(summary: &Summary) -> Vec<Table> {
    let rows = summary.sources.iter().map(|(name, source)| {
        let rows = source.rows;
        let counts = [source.files as u64, rows.rows_read, rows.rows_excluded, rows.rows_superseded, rows.in_scope()];
        [text(name)].into_iter().chain(counts.map(count)).collect_vec()
    });
    let headings = ["Source", "Files", "Rows read", "Excluded", "Superseded", "In scope"].map(|heading| (heading, 1));
    let controls = summary.controls.iter();
    let controls = controls.map(|it| [text(&it.source), text(&it.control), text(words::verdict(it.status))]);
    vec![
        Table::new("Rows", &headings, rows),
        Table::new("Controls", &[("Source", 1), ("Control", 4), (RESULT, 1)], controls),
    ]
}

fn rules(check: &CheckSummary) -> Table {
    let listed = |items: &[String]| Some(if items.is_empty() { "none".to_owned() } else { items.join(", ") });
    let passes = check.passes.iter().map(|(pass, pairs)| format!("{pass} made {}", counted(*pairs, "pair")));
    let own = [
        ("Kind", Some(check.kind.clone())),
        ("Assertion", Some(check.assertion.clone())),
        ("Description", check.description.clone()),
        ("Owner", check.owner.clone()),
    ];
    let compared = check.basis.as_ref().map(|basis| {
        let tolerances = basis.tolerances.iter().map(|(field, tolerance)| format!("{field}: {tolerance}"));
        [
            ("Sources", Some(basis.sources.iter().join(" against "))),
            ("Key", listed(&basis.key)),
            ("Compared", listed(&basis.compared)),
            ("Not compared", listed(&basis.not_compared)),
            ("Tolerances", listed(&tolerances.collect_vec())),
            ("Later passes", listed(&passes.collect_vec())),
        ]
    });
    let allowance = ("Allowance", listed(check.allowance.as_slice()));
    let rules = own.into_iter().chain(compared.into_iter().flatten()).chain([allowance]);
    settings("Rules", rules)
}

fn source(inputs: &SourceInputs) -> Vec<Table> {
    let preparation = &inputs.preparation;
    let scope = [
        ("Filter", preparation.filter.clone()),
        ("Latest row", preparation.latest.clone()),
        ("Period by", preparation.period_by.clone()),
        ("Delta version", inputs.delta_version.map(|version| version.to_string())),
    ];
    let fields = preparation.fields.iter().map(|it| [text(&it.name), text(&it.from), text(it.steps.join("; "))]);
    let others = preparation.other_columns.then(|| "Columns that are not named here are read as they stand.".into());
    let files = inputs.files.iter().take(MOST_FILES).map(|file| [text(&file.path), count(file.size), count(file.rows)]);
    let left_out =
        [(inputs.files.len().saturating_sub(MOST_FILES), "more file"), (inputs.ignored.len(), "ignored file")];
    let left_out = left_out.into_iter().filter(|(files, _)| *files > 0);
    let left_out = left_out.map(|(files, noun)| format!("{MANIFEST} also lists {}.", counted(files as u64, noun)));
    vec![
        settings("Scope", scope),
        Table::new("Fields", &[("Field", 1), ("From", 2), ("Steps", 3)], fields).noting(others),
        Table::new("Files", &[("Path", 4), ("Bytes", 1), ("Rows", 1)], files).noting(left_out),
    ]
}

fn record(summary: &Summary, manifest: &Manifest) -> Vec<Table> {
    let copies = manifest.job.iter().map(|copy| [text(&copy.path), text(&copy.sha256)]);
    let run = [
        ("Kept in", Some(summary.path.clone())),
        ("Time zone", manifest.timezone.clone()),
        ("Previous run", summary.previous.as_ref().map(|run| format!("{}, of {}", run.run, run.period))),
        ("Review job by", summary.review_by.map(|date| date.to_string())),
        ("Versions", Some(manifest.versions.iter().map(|(name, version)| format!("{name} {version}")).join(", "))),
    ];
    vec![Table::new("Job and mapping tables", &[("File", 2), ("SHA-256", 4)], copies), settings("This run", run)]
}
