//! A running balance: each row's balance follows from the one before, whether the oldest row is first or last.
//!
//! Oldest first, a row's balance less the movements up to it is always the opening balance. Newest first, its balance
//! plus the movements above it is always the closing one. So a stretch of rows comes down to a few figures, and
//! stretches that were read in any order can be joined.

use std::collections::BTreeMap;
use std::sync::Mutex;

use datafusion::arrow::array::StringViewArray;
use itertools::Itertools;

use super::Delivery;
use super::balance::plus;
use super::figure::Stated;
use super::reader::{Reader, Rows};
use super::statement_links::{Statement, StatementLinker};
use crate::error::Result;
use crate::job::{At, Balance};
use crate::model::{ControlFailure, ControlSummary, Currency, Decimal};
use crate::normalise::Kind;
use crate::values::{as_decimal, decimal_at, spell};
use crate::workers::lock;

const OLDEST_FIRST: usize = 0;
const NEWEST_FIRST: usize = 1;

/// The values of `per`, and the currency.
type Account = (Vec<Option<String>>, Option<Currency>);

/// A row that has a balance.
#[derive(Clone, Copy)]
struct Anchor {
    line: u64,
    balance: Decimal,
    /// The balance that it implies for the top of its stretch.
    top: Decimal,
}

/// A stretch, read in one order.
#[derive(Clone, Copy, Default)]
struct Reading {
    ends: Option<(Anchor, Anchor)>,
    jumps: u64,
    /// The first row whose balance does not follow, and the balance that would.
    first_jump: Option<(Anchor, Decimal)>,
}

impl Reading {
    /// `below` follows these rows, which change the balance at the top by `shift`.
    fn append(&mut self, below: Reading, shift: Decimal) -> Result<()> {
        let Some((first, last)) = below.ends else { return Ok(()) };
        let raised = |anchor: Anchor| plus(anchor.top, shift).map(|top| Anchor { top, ..anchor });
        let (first, last) = (raised(first)?, raised(last)?);
        if let Some((_, above)) = self.ends.filter(|(_, above)| above.top != first.top) {
            self.jumps += 1;
            self.first_jump.get_or_insert((first, plus(first.balance, plus(above.top, first.top.negated())?)?));
        }
        self.jumps += below.jumps;
        self.first_jump = self.first_jump.or(below.first_jump);
        self.ends = Some((self.ends.map_or(first, |(first, _)| first), last));
        Ok(())
    }
}

/// Consecutive rows of one account.
#[derive(Clone, Copy, Default)]
struct Stretch {
    moved: Decimal,
    readings: [Reading; 2],
}

impl Stretch {
    fn of_row(line: u64, moved: Decimal, balance: Option<Decimal>) -> Result<Self> {
        let Some(balance) = balance else { return Ok(Self { moved, ..Self::default() }) };
        let anchors = [plus(balance, moved.negated())?, balance].map(|top| Anchor { line, balance, top });
        Ok(Self { moved, readings: anchors.map(|it| Reading { ends: Some((it, it)), ..Reading::default() }) })
    }

    fn append(&mut self, below: Stretch) -> Result<()> {
        self.readings[OLDEST_FIRST].append(below.readings[OLDEST_FIRST], self.moved.negated())?;
        self.readings[NEWEST_FIRST].append(below.readings[NEWEST_FIRST], self.moved)?;
        self.moved = plus(self.moved, below.moved)?;
        Ok(())
    }
}

fn stretches_of(rows: &Rows) -> Result<BTreeMap<Account, Stretch>> {
    let (movements, balances) = (as_decimal(&rows.fields[0].array)?, as_decimal(&rows.fields[1].array)?);
    let currencies = rows.fields[..2].iter().find_map(|values| values.currency.as_ref());
    let per: Vec<StringViewArray> = rows.fields[2..].iter().map(|values| spell(&values.array)).try_collect()?;
    let mut per: Vec<_> = per.iter().map(StringViewArray::iter).collect();
    let mut stretches = BTreeMap::<Account, Stretch>::new();
    for (row, line) in rows.lines().enumerate() {
        let names = per.iter_mut().map(|names| names.next().flatten().map(str::to_owned)).collect();
        let (moved, balance) = (decimal_at(&movements, row), decimal_at(&balances, row));
        if moved.or(balance).is_some() {
            let stretch = stretches.entry((names, currencies.map(|all| all.value(row)))).or_default();
            stretch.append(Stretch::of_row(line, moved.unwrap_or_default(), balance)?)?;
        }
    }
    Ok(stretches)
}

pub struct RunningPlan<'a> {
    delivery: Delivery<'a>,
    reader: Reader<'a>,
}

impl<'a> RunningPlan<'a> {
    pub fn new(delivery: Delivery<'a>, balance: &Balance, field: &At<String>, per: &[At<String>]) -> Result<Self> {
        let amounts = [&balance.movement, field].map(|name| (name, Kind::Decimal));
        let wanted = amounts.into_iter().chain(per.iter().map(|name| (name, Kind::Text))).collect_vec();
        Ok(Self { delivery, reader: Reader::new(delivery, &wanted, balance.filter.clone())? })
    }

    pub fn run(&self, linker: &StatementLinker) -> Result<ControlSummary> {
        let (batches, files) = (Mutex::new(BTreeMap::new()), &self.delivery.dataset.files);
        let unreadable = self.reader.read(|rows| {
            if let Some(line) = rows.lines().next().filter(|_| files[rows.file].listed.own) {
                let stretches = stretches_of(&rows)?;
                lock(&batches).insert((rows.file, line), stretches);
            }
            Ok(())
        })?;
        let mut whole = BTreeMap::<(usize, Account), Stretch>::new();
        for ((file, _), stretches) in std::mem::take(&mut *lock(&batches)) {
            for (account, stretch) in stretches {
                whole.entry((file, account)).or_default().append(stretch)?;
            }
        }
        // Rows such as +5 and -5 fit both orders, and only the statements around them can tell which it is.
        let summarize = |preferred| -> Result<ControlSummary> {
            let (failures, statements) = self.judge(&whole, preferred)?;
            Ok(linker.summarize([unreadable.clone(), failures].concat(), statements))
        };
        let (oldest, newest) = (summarize(OLDEST_FIRST)?, summarize(NEWEST_FIRST)?);
        Ok(if newest.failed < oldest.failed { newest } else { oldest })
    }

    /// Reads each statement in the order that fits it better, or in the `preferred` one.
    fn judge(
        &self,
        whole: &BTreeMap<(usize, Account), Stretch>,
        preferred: usize,
    ) -> Result<(Vec<ControlFailure>, Vec<Statement>)> {
        let (mut failures, mut statements) = (Vec::new(), Vec::new());
        for ((file, (account, currency)), Stretch { moved, readings }) in whole {
            let (file, shown) = (self.delivery.path(*file), |amount| self.delivery.shown(amount, *currency));
            let order =
                if readings[1 - preferred].jumps < readings[preferred].jumps { 1 - preferred } else { preferred };
            let Reading { ends: Some((first, last)), jumps, first_jump } = readings[order] else {
                let reason = format!("no row gives a balance for the movements of {}", shown(*moved));
                failures.push(ControlFailure::new(reason).of(file));
                continue;
            };
            if let Some((row, found)) = first_jump {
                let more = if jumps > 1 { format!(", here and in {} more", jumps - 1) } else { String::new() };
                let failure = ControlFailure::new(format!("the balance does not follow from the row above{more}"));
                failures.push(failure.at(&file, row.line).figures(shown(row.balance), shown(found)));
            }
            let (line, value, closing) = match order {
                OLDEST_FIRST => (first.line, first.top, plus(last.top, *moved)?),
                _ => (last.line, plus(last.top, moved.negated())?, first.top),
            };
            let opening = Stated { file, line, value, currency: *currency };
            statements.push(Statement { account: account.clone(), opening, closing });
        }
        Ok((failures, statements))
    }
}
