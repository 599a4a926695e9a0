//! A check's breaks over the earlier periods and this one.

use itertools::Itertools;

use super::table::{Entry, Table, length, share};
use super::{money, verdict};
use crate::model::{CheckFigures, Status, Summary, counted, grouped};

const MOST_LISTED: usize = 6;
/// Fewer periods than this leave room, so that two do not make two huge columns.
const LEAST_SLOTS: usize = 14;

pub struct Trend {
    pub columns: Vec<Column>,
    /// Of each column, in percent.
    pub width: f64,
    pub caption: String,
    pub table: Table,
}

/// In percent of the chart.
pub struct Column {
    pub x: f64,
    pub height: f64,
    pub has_failed: bool,
    pub title: String,
}

impl Trend {
    /// None if no earlier period had the check.
    pub fn new(summary: &Summary, name: &str, own: &CheckFigures) -> Option<Self> {
        let earlier = summary.trend.iter().filter_map(|period| Some((&period.period, period.checks.get(name)?)));
        let periods = earlier.chain([(&summary.period, own)]).collect_vec();
        let [(first, _), _, ..] = periods[..] else { return None };
        let most = periods.iter().map(|(_, figures)| figures.breaks).max()?;
        let slot = 100.0 / periods.len().max(LEAST_SLOTS) as f64;
        let column = |(index, (period, figures)): (usize, &(&String, &CheckFigures))| Column {
            x: index as f64 * slot,
            height: length(figures.breaks, most).max(1.0),
            has_failed: figures.status == Status::Fail,
            title: format!("{period}: {}", counted(figures.breaks, "break")),
        };

        let figures = ["Breaks", "Rate", "Open", "At stake"].map(Entry::figure);
        let mut table = Table::new("", ["Period", "Result"].map(Entry::text).into_iter().chain(figures));
        for (period, figures) in periods.iter().rev().take(MOST_LISTED) {
            let gross = figures.gross.iter().map(|gross| money(gross.currency.as_deref(), gross.amount)).join(", ");
            let entries = [
                Entry { class: "whole", ..Entry::text(period) },
                verdict(figures.status),
                Entry::number(figures.breaks),
                Entry::figure(share(figures.breaks, figures.items)),
                figures.open.map_or(Entry::figure("–"), Entry::number),
                Entry { class: "amounts", ..Entry::text(if gross.is_empty() { "–" } else { &gross }) },
            ];
            table.row(if **period == summary.period { "strong" } else { "" }, entries);
        }
        if periods.len() > MOST_LISTED {
            table.note = format!("The last {MOST_LISTED} periods. summary.json has all {}.", periods.len());
        }
        let caption = format!(
            "Breaks in each period that ran, from {first} to {}. The tallest column is {}; solid columns failed.",
            summary.period,
            grouped(most)
        );
        let columns = periods.iter().enumerate().map(column).collect();
        Some(Self { columns, width: slot * 0.7, caption, table })
    }
}
