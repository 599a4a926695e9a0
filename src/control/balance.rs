//! Opening balance plus movements equals closing balance.

use itertools::Itertools;

use super::Delivery;
use super::figure::{FigurePlan, Stated, other_rows};
use super::reader::Reader;
use super::statement_links::{Statement, StatementLinker};
use crate::error::{Error, Result};
use crate::job::{Balance, Figure};
use crate::model::{ControlFailure, ControlSummary, Decimal};
use crate::normalise::Kind;

pub fn plus(a: Decimal, b: Decimal) -> Result<Decimal> {
    a.checked_add(b).ok_or_else(|| Error::job("a balance needs more than 76 digits").help("give the field a `round`"))
}

pub struct BalancePlan<'a> {
    delivery: Delivery<'a>,
    movements: Reader<'a>,
    /// The opening and the closing balance.
    ends: Box<[FigurePlan<'a>; 2]>,
}

impl<'a> BalancePlan<'a> {
    pub fn new(delivery: Delivery<'a>, balance: &'a Balance, ends: &'a [Figure; 2]) -> Result<Self> {
        let filter = other_rows(balance.filter.as_ref(), ends);
        let movements = Reader::new(delivery, &[(&balance.movement, Kind::Decimal)], filter)?;
        let plan = |figure| FigurePlan::new(delivery, figure, Some(&balance.movement), movements.mark());
        Ok(Self { delivery, ends: [plan(&ends[0])?, plan(&ends[1])?].into(), movements })
    }

    pub fn run(&self, linker: &StatementLinker) -> Result<ControlSummary> {
        let (tally, [opening, closing]) = (self.movements.tally()?, &*self.ends);
        let (mut failures, mut statements) = (tally.unreadable.clone(), Vec::new());
        let files = opening.in_files(Some(&tally))?.into_iter().zip(closing.in_files(Some(&tally))?);
        for ((file, openings), (_, closings)) in files {
            let (Ok(openings), Ok(closings)) = (&openings, &closings) else {
                failures.extend(openings.err().into_iter().chain(closings.err()));
                continue;
            };
            let sums = opening.covered(closing.covered(tally.sums(&[file])?));
            let stated = openings.iter().chain(closings).map(|stated| stated.currency);
            for currency in stated.chain(sums.keys().copied()).unique() {
                let moved = sums.get(&currency).copied().unwrap_or(Decimal::ZERO);
                let shown = |amount| self.delivery.shown(amount, currency);
                // A file that holds several statements runs from its first opening to its last closing.
                let is_alike = |stated: &&Stated| stated.currency == currency;
                let (Some(first), Some(last)) = (openings.iter().find(is_alike), closings.iter().rfind(is_alike))
                else {
                    let reason = format!("the movements of {} lack an opening or a closing balance", shown(moved));
                    failures.push(ControlFailure::new(reason).of(self.delivery.path(file)));
                    continue;
                };
                let found = plus(first.value, moved)?;
                if found != last.value {
                    let reason = format!(
                        "the opening balance of {} plus movements of {} is not the closing balance",
                        shown(first.value),
                        shown(moved)
                    );
                    let failure = ControlFailure::new(reason).at(&last.file, last.line);
                    failures.push(failure.figures(shown(last.value), shown(found)));
                }
                statements.push(Statement { account: Vec::new(), opening: first.clone(), closing: last.value });
            }
        }
        Ok(linker.summarize(failures, statements))
    }
}
