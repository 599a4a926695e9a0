use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use comfy_table::Table;
use comfy_table::presets::NOTHING;
use itertools::Itertools;

use super::breaks::DeskArgs;
use super::{Exit, Printer};
use crate::breaks::{Break, Glimpse};
use crate::error::Result;
use crate::events::State;
use crate::model::{Attribution, Outcome, counted, grouped, shortened};
use crate::report::{printable, short_id};

pub const TABLE_ROWS: usize = 50;
const MOST_CELL_CHARS: usize = 60;
const HEADINGS: [&str; 10] =
    ["break", "check", "outcome", "key", "values", "first seen", "state", "assignee", "attribution", "comment"];

/// List the breaks and open items of a run, as they stand now
#[derive(Args)]
pub struct List {
    #[command(flatten)]
    desk: DeskArgs,
    /// Only breaks in these states
    #[arg(long, value_name = "STATE", value_delimiter = ',')]
    state: Vec<State>,
    /// Only breaks with these outcomes
    #[arg(long, value_name = "OUTCOME", value_delimiter = ',', value_parser = outcome_parser())]
    outcome: Vec<Outcome>,
    /// Only breaks that this person has
    #[arg(long, value_name = "NAME")]
    assignee: Option<String>,
    /// Only breaks with this attribution
    #[arg(long, value_name = "TO")]
    attribute: Option<Attribution>,
    /// At most so many [default: 50, or all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print a JSON array in place of the table
    #[arg(long)]
    json: bool,
}

fn outcome_parser() -> impl TypedValueParser<Value = Outcome> {
    let names = Outcome::breaks().map(Outcome::name);
    PossibleValuesParser::new(names).try_map(|name| Outcome::named(&name).ok_or("it is no outcome"))
}

impl List {
    pub fn execute(&self, printer: &Printer) -> Result<Exit> {
        let job = self.desk.job.load()?;
        let desk = self.desk.open(&job)?;
        let most = self.limit.unwrap_or(if self.json { usize::MAX } else { TABLE_ROWS });
        let (breaks, count) = desk.find(|glimpse| self.wants(glimpse), most)?;
        if self.json {
            printer.json(serde_json::to_string_pretty(&breaks))?;
        } else {
            let (run, period) = (&desk.run.summary.run, &desk.run.summary.period);
            let table = table(HEADINGS, &breaks.iter().map(cells).collect_vec());
            printer.text(&format!("{table}{} in period {period}, run {run}", counted(count, "break")))?;
        }
        if count > breaks.len() as u64 {
            printer.note(&format!("this shows {} of {}; `--limit` shows more", grouped(breaks.len()), grouped(count)));
        }
        Ok(Exit::Passed)
    }

    fn wants(&self, Glimpse { check, outcome, standing, .. }: Glimpse) -> bool {
        let is_assignee = |name: &String| {
            standing.assignee.as_ref().is_some_and(|it| it.to_lowercase() == name.trim().to_lowercase())
        };
        self.desk.check.as_ref().is_none_or(|wanted| wanted == check)
            && (self.state.is_empty() || self.state.contains(&standing.state))
            && (self.outcome.is_empty() || self.outcome.contains(&outcome))
            && self.assignee.as_ref().is_none_or(is_assignee)
            && self.attribute.is_none_or(|wanted| standing.attribution == Some(wanted))
    }
}

fn cells(Break { check, shown, first_seen, standing, .. }: &Break) -> [String; 10] {
    let values = shown.values.iter().map(|(field, sides)| {
        format!("{field} {}", sides.iter().map(|value| value.as_deref().unwrap_or("-")).join(" / "))
    });
    let state = match (standing.state, standing.until) {
        (State::Open, Some(until)) => format!("open, expired {until}"),
        (state, Some(until)) => format!("{} until {until}", state.name()),
        (state, None) => state.name().replace('_', " "),
    };
    [
        short_id(&shown.break_id).to_owned(),
        check.clone(),
        shown.outcome.name().to_owned(),
        shown.key.values().map(|value| value.as_deref().unwrap_or("null")).join(", "),
        values.collect_vec().join("; "),
        first_seen.clone(),
        state,
        standing.assignee.clone().unwrap_or_default(),
        standing.attribution.map_or("", Attribution::name).to_owned(),
        standing.comment.clone().unwrap_or_default(),
    ]
}

/// Without the columns that no break fills.
pub fn table<const N: usize>(headings: [&str; N], rows: &[[String; N]]) -> String {
    let filled = (0..N).filter(|column| rows.iter().any(|row| !row[*column].is_empty())).collect_vec();
    let mut table = Table::new();
    for row in [headings.map(str::to_owned)].iter().chain(rows).filter(|_| !rows.is_empty()) {
        table.add_row(filled.iter().map(|column| printable(&shortened(&row[*column], MOST_CELL_CHARS))));
    }
    table.load_style(NOTHING).column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.lines().map(|line| line.trim_end().to_owned() + "\n").collect()
}
