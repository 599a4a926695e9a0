//! A source's completeness controls, and their keys checked against each other.

use std::sync::Arc;

use jiff::SignedDuration;
use jiff::civil::Date;
use regex::Regex;

use super::field::find_currency;
use super::keys::{BalanceKeys, ControlKeys, FigureKeys, GapKeys};
use super::load::Loader;
use super::shape::Form;
use super::words::{OptionalStep, Step};
use super::{At, PathTemplate, Unit};
use crate::error::Error;
use crate::model::{Currency, Every};
use crate::text::FigureLines;

#[derive(Clone, Debug, Default)]
pub struct Controls {
    pub totals: Vec<Total>,
    pub balances: Vec<Balance>,
    pub no_gaps: Option<At<NoGaps>>,
    /// By default true, unless the source has `latest`.
    pub distinct_files: Option<bool>,
    /// The job writes `no_gaps`, possibly as `false`, which replaces the default control of that name.
    pub overrides_no_gaps: bool,
    pub lookback: Lookback,
}

/// The earlier periods whose files `restated_inputs` compares.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lookback {
    /// 35 days or 3 periods, whichever is longer.
    #[default]
    Default,
    Span(SignedDuration),
    Disabled,
}

impl Controls {
    pub(super) fn figure_lines(&self) -> FigureLines {
        let balances = self.balances.iter().flat_map(|balance| match &balance.balances {
            Balances::Stated(ends) => &ends[..],
            Balances::Running { .. } => &[],
        });
        let with_cell = |label: &str| {
            let label = regex::escape(label.trim_matches([' ', '#', ':', '：', '=']));
            Regex::new(&format!(r#"(?i)(^|[,;|\t])\W*{label}[\s"]*($|[:：=,;|\t])"#)).ok()
        };
        let mut lines = FigureLines::default();
        for figure in self.totals.iter().map(|total| &total.figure).chain(balances) {
            match &figure.finder {
                Finder::Pattern(pattern) => lines.stating.push(pattern.clone()),
                Finder::Beside(label) => lines.stating.extend(with_cell(label)),
                Finder::Under(label) => lines.heading.extend(with_cell(label)),
                Finder::Row(_) => {}
            }
        }
        lines
    }
}

/// A stated row count or total.
#[derive(Clone, Debug)]
pub struct Total {
    /// None counts rows.
    pub field: Option<At<String>>,
    pub figure: Figure,
    /// The side files that state it for all of the period's files together.
    pub file: Option<At<PathTemplate>>,
    pub filter: Option<At<String>>,
}

#[derive(Clone, Debug)]
pub struct Figure {
    pub finder: Finder,
    pub currency: Option<Currency>,
    /// By default that of the field.
    pub unit: Option<Unit>,
}

/// Where a figure is stated.
#[derive(Clone, Debug)]
pub enum Finder {
    /// Has one group.
    Pattern(Regex),
    Under(String),
    Beside(String),
    /// SQL that is true for the rows of the table that state it.
    Row(At<String>),
}

#[derive(Clone, Debug)]
pub struct Balance {
    pub movement: At<String>,
    pub filter: Option<At<String>>,
    pub balances: Balances,
}

#[derive(Clone, Debug)]
pub enum Balances {
    /// The opening and the closing balance.
    Stated(Box<[Figure; 2]>),
    Running {
        field: At<String>,
        per: Vec<At<String>>,
    },
}

#[derive(Clone, Debug)]
pub struct NoGaps {
    pub every: Every,
    /// The holidays, ascending, if only business days count.
    pub business_days: Option<Arc<[Date]>>,
    /// None goes by the paths.
    pub by: Option<At<String>>,
    pub filter: Option<At<String>>,
}

impl Loader {
    pub(super) fn controls(&mut self, keys: ControlKeys) -> Controls {
        self.needs_period(&keys.no_gaps);
        self.needs_period(&keys.restated_inputs);
        let counts = keys.rows.value.into_iter().flatten().map(|figure| (None, figure));
        let sums = keys.totals.value.unwrap_or_default().sound();
        let sums = sums.flat_map(|(field, all)| all.into_iter().map(move |figure| (Some(field.clone()), figure)));
        Controls {
            totals: counts.chain(sums).filter_map(|(field, figure)| self.total(field, figure)).collect(),
            balances: keys.balance.value.into_iter().flatten().filter_map(|keys| self.balance(keys)).collect(),
            overrides_no_gaps: keys.no_gaps.is_written(),
            no_gaps: keys.no_gaps.value.and_then(|form| form.try_map(|form| self.no_gaps(form))),
            distinct_files: keys.distinct_files.value,
            lookback: match keys.restated_inputs.value {
                Some(Form::Short(false)) => Lookback::Disabled,
                Some(Form::Long(keys)) => keys.lookback.value.map_or(Lookback::Default, Lookback::Span),
                Some(Form::Short(true)) | None => Lookback::Default,
            },
        }
    }

    fn total(&mut self, field: Option<At<String>>, mut keys: At<FigureKeys>) -> Option<Total> {
        let (is_count, why, mistakes) =
            (field.is_none(), "is for amounts, not for a count of rows", &mut self.mistakes);
        keys.row.refuse_if(is_count, why, "end the data before that row with `stop_at`", mistakes);
        keys.currency.refuse_if(is_count, why, "choose the rows to count with `where`", mistakes);
        keys.unit.refuse_if(is_count, why, "remove it", mistakes);
        keys.row.excludes(&keys.file, mistakes);
        let file = keys.value.file.value.take().and_then(|path| self.path(&path));
        let filter = keys.filter.text();
        Some(Total { field, figure: self.figure(keys)?, file, filter })
    }

    fn figure(&mut self, At { value: keys, place }: At<FigureKeys>) -> Option<Figure> {
        let ways = [&keys.pattern.written, &keys.under.written, &keys.beside.written, &keys.row.written];
        if ways.into_iter().flatten().count() != 1 {
            let error = Error::job("a stated figure needs exactly one of `beside`, `under`, `pattern` and `row`");
            self.mistakes.add(error.at(&place).help("write it as `{ beside: Total }`"));
        }
        let lacks_group = keys.pattern.value.as_ref().is_some_and(|pattern| pattern.captures_len() != 2);
        let cure = r"put the figure in brackets, as in `'(\d+) records'`, and write other groups as `(?:...)`";
        keys.pattern.refuse_if(lacks_group, "must have exactly one group", cure, &mut self.mistakes);
        keys.unit.excludes(&keys.row, &mut self.mistakes);
        let known = self.currencies.clone();
        let currency = keys.currency.value.and_then(|code| self.parse(&code, |code| find_currency(&known, code)));
        let finder = (keys.pattern.value.map(Finder::Pattern))
            .or(keys.under.value.map(Finder::Under))
            .or(keys.beside.value.map(Finder::Beside))
            .or(keys.row.text().map(Finder::Row));
        Some(Figure { finder: finder?, currency, unit: keys.unit.value })
    }

    fn balance(&mut self, keys: BalanceKeys) -> Option<Balance> {
        let mistakes = &mut self.mistakes;
        keys.opening.needs(&keys.closing, mistakes);
        keys.closing.needs(&keys.opening, mistakes);
        keys.running.excludes(&keys.opening, mistakes);
        keys.per.needs(&keys.running, mistakes);
        let has_none = !keys.running.is_written() && !keys.opening.is_written() && !keys.closing.is_written();
        let cure = "add `opening` and `closing`, or name the field of the running balance in `running`";
        keys.movement.refuse_if(has_none, "has no balances to lead to", cure, mistakes);
        let [opening, closing] = [keys.opening.value, keys.closing.value].map(|figure| {
            let (figure, why) = (figure?, "does not apply to an opening or closing balance");
            figure.file.refuse_if(true, why, "each statement must state its own", &mut self.mistakes);
            figure.filter.refuse_if(true, why, "put it beside `movement`", &mut self.mistakes);
            self.figure(figure)
        });
        let balances = match keys.running.value {
            Some(field) => Balances::Running { field, per: self.names(keys.per) },
            None => Balances::Stated([opening?, closing?].into()),
        };
        Some(Balance { movement: keys.movement.value?, filter: keys.filter.text(), balances })
    }

    fn no_gaps(&mut self, form: Form<OptionalStep, GapKeys>) -> Option<NoGaps> {
        let keys = match form {
            Form::Long(keys) => keys,
            Form::Short(OptionalStep(step)) => {
                let mut keys = GapKeys::default();
                keys.every.value = step;
                keys
            }
        };
        let Step { every, is_business } = keys.every.value?;
        keys.filter.needs(&keys.by, &mut self.mistakes);
        let (why, cure) = ("has no effect, as every day counts", "write `every: business day`, or remove `holidays`");
        keys.holidays.refuse_if(!is_business, why, cure, &mut self.mistakes);
        let holidays = keys.holidays.value.and_then(|table| self.holidays(table)).unwrap_or_default();
        let business_days = is_business.then_some(holidays);
        Some(NoGaps { every, business_days, by: keys.by.value, filter: keys.filter.text() })
    }
}
