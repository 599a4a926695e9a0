//! The order in which a report shows rows. A shortlist holds at most a few times as many as are shown.

use std::cmp::{Ordering, Reverse};

use datafusion::arrow::array::{Array, AsArray, Float64Array, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type, Int32Type};
use itertools::Itertools;

use super::{Folder, column, text};
use crate::error::{Error, Result};
use crate::model::{CheckFiles, Currencies, Currency, DiffColumn, Outcome, Side};

/// A part with this key in its footer has only rows that at least so many others come before.
pub const OUTRANKED_BY: &str = "tieout.outranked_by";

/// Rows of a check that compete for a place in a report.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Listing {
    Breaks,
    OpenItems,
}

impl Listing {
    pub fn of(folder: Folder) -> Option<Self> {
        [Self::Breaks, Self::OpenItems].into_iter().find(|listing| listing.folders().contains(&folder))
    }

    pub fn folders(self) -> Vec<Folder> {
        match self {
            Self::Breaks => Outcome::breaks().map(Folder::Diffs).collect(),
            Self::OpenItems => vec![Folder::Open],
        }
    }

    /// The most rows that any report shows.
    pub fn most(self) -> usize {
        match self {
            Self::Breaks => 2000,
            Self::OpenItems => 1000,
        }
    }
}

/// What the order of a check's rows rests on.
#[derive(Clone, Copy)]
pub struct Ranking<'a> {
    pub files: &'a CheckFiles,
    pub currencies: &'a Currencies,
}

impl Ranking<'_> {
    /// Whether a column has a say in a row's rank.
    pub fn reads(&self, name: &str) -> bool {
        let is_amount = |own: &DiffColumn| {
            self.files.amounts.contains(&own.field)
                && [DiffColumn::VALUE, DiffColumn::DELTA, DiffColumn::CURRENCY].contains(&own.part.as_str())
        };
        [column::BREAK_ID, column::OUTCOME, column::AGE_DAYS].contains(&name)
            || self.files.columns.iter().any(|own| own.name == name && is_amount(own))
    }
}

/// Rows compete only within a group: a yen is not a dollar, and a rare outcome must not be crowded out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Group {
    age_days: Reverse<i32>,
    pub outcome: Outcome,
    pub currency: Option<Currency>,
    /// Pairs that differ only in a status or a time have a group of their own.
    has_difference: bool,
}

/// Which cell of a row holds its amount at stake.
#[derive(Clone, Copy)]
pub struct Stake {
    /// A place in `CheckFiles::amounts`.
    pub field: usize,
    pub side: Side,
    pub part: &'static str,
}

/// The difference, then the larger amount. Floats only order the rows: every figure shown is exact.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct Size(f64, f64);

impl Size {
    fn order(self, other: Self) -> Ordering {
        self.0.total_cmp(&other.0).then(self.1.total_cmp(&other.1))
    }
}

pub struct Candidate {
    pub group: Group,
    pub stake: Option<Stake>,
    pub part: usize,
    pub row: usize,
    size: Size,
    /// The start of its id, which decides between rows of one size.
    id: u128,
}

pub struct Shortlist {
    most: usize,
    candidates: Vec<Candidate>,
    /// For each group, the size and id of the first row that was dropped. No later one can be chosen.
    floors: foldhash::HashMap<Group, (Size, u128)>,
}

impl Shortlist {
    pub fn new(listing: Listing) -> Self {
        Self { most: listing.most(), candidates: Vec::new(), floors: Default::default() }
    }

    /// The first rows of all that any of the `lists` was offered.
    pub fn first_of(listing: Listing, lists: Vec<Self>) -> Vec<Candidate> {
        let mut all =
            Self { candidates: lists.into_iter().flat_map(|list| list.candidates).collect(), ..Self::new(listing) };
        all.cut();
        all.candidates
    }

    /// Takes rows of `folder` that lie in `part` from `start` on, and tells which may be among the first.
    pub fn offer(
        &mut self,
        ranking: Ranking,
        batch: &RecordBatch,
        folder: Folder,
        (part, start): (usize, usize),
    ) -> Result<BooleanBuffer> {
        let (ids, outcomes) = (text(batch, column::BREAK_ID)?, outcomes(batch, folder)?);
        let id = |row| ids.value(row).as_bytes().first_chunk().map_or(0, |start| u128::from_be_bytes(*start));
        let ages = batch.column_by_name(column::AGE_DAYS).and_then(|ages| ages.as_primitive_opt::<Int32Type>());
        let amounts: Vec<_> = ranking.files.amounts.iter().map(|it| Amounts::of(ranking, batch, it)).try_collect()?;
        let mut last = None;
        let leading = BooleanBuffer::collect_bool(batch.num_rows(), |row| {
            let fields = amounts.iter().enumerate().filter_map(|(field, amounts)| amounts.at(field, row));
            let largest = fields.reduce(|best, next| if next.0 > best.0 { next } else { best });
            let (size, currency) = largest.map_or((Size::default(), None), |(size, _, currency)| (size, currency));
            let age_days = Reverse(ages.map_or(0, |ages| ages.value(row)));
            let group = Group { age_days, outcome: outcomes[row], currency, has_difference: size.0 > 0.0 };
            let (_, floor) =
                *last.insert(last.filter(|(own, _)| *own == group).unwrap_or_else(|| (group, self.floors.get(&group))));
            let leads = floor.is_none_or(|floor| size.order(floor.0).then_with(|| floor.1.cmp(&id(row))).is_ge());
            if leads {
                let stake = largest.map(|(_, stake, _)| stake);
                self.candidates.push(Candidate { group, stake, part, row: start + row, size, id: id(row) });
            }
            leads
        });
        if self.candidates.len() > 3 * self.most {
            self.cut();
        }
        Ok(leading)
    }

    /// Keeps the first `most` in the order of a listing.
    fn cut(&mut self) {
        self.candidates.sort_unstable_by(|a, b| {
            a.group.cmp(&b.group).then_with(|| b.size.order(a.size)).then_with(|| a.id.cmp(&b.id))
        });
        let groups = self.candidates.drain(..).chunk_by(|candidate| candidate.group);
        let mut ranked: Vec<_> = groups.into_iter().flat_map(|(_, group)| group.enumerate()).collect();
        drop(groups);
        ranked.sort_by(|a, b| {
            let round = |(rank, own): &(usize, Candidate)| (own.group.age_days, *rank, own.group.currency);
            round(a).cmp(&round(b)).then_with(|| b.1.size.order(a.1.size))
        });
        let dropped = ranked.drain(self.most.min(ranked.len())..).rev();
        self.floors.extend(dropped.map(|(_, candidate)| (candidate.group, (candidate.size, candidate.id))));
        self.candidates.extend(ranked.into_iter().map(|(_, candidate)| candidate));
    }
}

fn outcomes(batch: &RecordBatch, folder: Folder) -> Result<Vec<Outcome>> {
    if let Folder::Diffs(outcome) = folder {
        return Ok(vec![outcome; batch.num_rows()]);
    }
    let named: Option<_> = text(batch, column::OUTCOME)?.iter().map(|name| Outcome::named(name?)).collect();
    named.ok_or_else(|| Error::input("an open item has no outcome").help("restore the run, or run that period again"))
}

/// One field's amounts in a batch. A masked field has none.
struct Amounts {
    delta: Option<Float64Array>,
    sides: [(Option<Float64Array>, Option<Vec<Currency>>); 2],
}

impl Amounts {
    fn of(ranking: Ranking, batch: &RecordBatch, field: &str) -> Result<Self> {
        let array = |side, part| batch.column_by_name(&ranking.files.find(field, side, part)?.name);
        let floats = |side, part| -> Result<_> {
            let numbers = array(side, part).filter(|it| it.data_type().is_numeric() && it.null_count() < it.len());
            let floats = numbers.map(|numbers| cast(numbers, &DataType::Float64)).transpose()?;
            Ok(floats.map(|floats| floats.as_primitive::<Float64Type>().clone()))
        };
        let of_side = |side| -> Result<_> {
            let values = floats(side, DiffColumn::VALUE)?;
            let codes = values.as_ref().and_then(|_| array(side, DiffColumn::CURRENCY)?.as_string_view_opt());
            Ok((values, codes.map(|codes| ranking.currencies.of_codes(codes.iter()))))
        };
        Ok(Self { delta: floats(Side::Left, DiffColumn::DELTA)?, sides: [of_side(Side::Left)?, of_side(Side::Right)?] })
    }

    /// Without a difference, as in an unpaired row, the whole of the larger amount is at stake.
    #[inline]
    fn at(&self, field: usize, row: usize) -> Option<(Size, Stake, Option<Currency>)> {
        let value = |floats: &Option<Float64Array>| {
            floats.as_ref().filter(|floats| floats.is_valid(row)).map(|floats| floats.value(row).abs())
        };
        let present =
            Side::BOTH.into_iter().zip(&self.sides).filter_map(|(side, own)| Some((value(&own.0)?, side, &own.1)));
        let (amount, side, currencies) = present.max_by(|a, b| a.0.total_cmp(&b.0))?;
        let (difference, part) =
            value(&self.delta).map_or((amount, DiffColumn::VALUE), |delta| (delta, DiffColumn::DELTA));
        Some((Size(difference, amount), Stake { field, side, part }, currencies.as_ref().map(|all| all[row])))
    }
}
