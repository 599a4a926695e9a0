//! Numbers of which one side is a multiple of the other: a unit, a sign, or a fee or tax.
//!
//! Floats only decide which pairs fit a rule. The amounts that a cause explains are added up exactly.

use std::cmp::Reverse;

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::buffer::BooleanBuffer;
use itertools::Itertools;

use super::breaks::{Breaks, as_floats};
use super::cure::{cause, keys_to_add, spec};
use super::{Subject, Suspect, chance, commonest};
use crate::error::Result;
use crate::model::{Cause, CauseKind, Decimal, DiffColumn, Side, Sides, grouped};
use crate::values::digits_of;

/// A rate counts thousandths of a percent.
const RATE_ONE: i32 = 100_000;
const MOST_FACTOR: f64 = 1e12;
const FLOAT_ERROR: f64 = 1e-13;
/// No exact factor is taken to be rarer than this among random pairs.
const LEAST_CHANCE: f64 = 1e-3;
const RULES_TRIED: usize = 12;
const MOST_RULES: usize = 4;
/// In so many ways are the sample's values dealt out anew, to see how often a rule fits by chance.
const DEALS: usize = 4;

#[derive(Clone, Copy)]
struct Pair {
    values: Sides<f64>,
    /// What a computed amount is rounded to; zero for floats.
    unit: f64,
    is_money: bool,
}

/// Where two rules fit the same pairs, the earlier is the better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Rule {
    Sign,
    /// This side is in minor units of each row's currency.
    Minor(Side),
    /// This side is so many times the other.
    Factor(Side, i64),
    /// The other side is this side plus `rate` of it, rounded in any way. `digits` are those that the rate needs.
    Rate {
        digits: u8,
        of: Side,
        rate: i32,
    },
}

impl Rule {
    fn fits(self, pair: &Pair) -> bool {
        let is = |side: Side, times: f64, slack: f64| {
            let (own, other) = (pair.values[side], pair.values[side.other()]);
            (own - other * times).abs() < slack.max(own.abs() * FLOAT_ERROR)
        };
        match self {
            Rule::Sign => is(Side::Left, -1.0, 0.0),
            Rule::Minor(side) => pair.is_money && is(side, (1.0 / pair.unit).round(), 0.0),
            Rule::Factor(side, times) => is(side, times as f64, 0.0),
            Rule::Rate { of, rate, .. } => {
                is(of.other(), 1.0 + f64::from(rate) / f64::from(RATE_ONE), pair.unit * 0.9999)
            }
        }
    }

    /// The rules that `pair` fits.
    fn of(pair: &Pair) -> impl Iterator<Item = Rule> {
        let of_side = |side: Side| {
            let ratio = pair.values[side] / pair.values[side.other()];
            let factor = (1.5..MOST_FACTOR).contains(&ratio.abs()).then(|| Rule::Factor(side, ratio.round() as i64));
            let rates = (0..4).filter_map(move |digits| {
                let step = RATE_ONE / 100 / 10i32.pow(digits.into());
                let steps = ((ratio - 1.0).clamp(-1.0, 1.0) * f64::from(RATE_ONE / step)).round() as i32;
                let is_new = steps != 0 && (digits == 0 || steps % 10 != 0) && (steps * step).abs() < RATE_ONE / 2;
                is_new.then_some(Rule::Rate { digits, of: side.other(), rate: steps * step })
            });
            rates.chain(factor).chain([Rule::Minor(side)])
        };
        Side::BOTH.into_iter().flat_map(of_side).chain([Rule::Sign]).filter(|rule| rule.fits(pair))
    }

    /// Groups of rules that scattered differences would fit as often as this one.
    fn neighbours(self) -> Vec<Vec<Rule>> {
        match self {
            Rule::Sign | Rule::Minor(_) => Vec::new(),
            Rule::Factor(side, times) => vec![[1, 2].map(|by| Rule::Factor(side, times + times.signum() * by)).into()],
            Rule::Rate { digits, of, rate } => {
                let around = |step: i32| {
                    let rates = [-3, -2, -1, 1, 2, 3].into_iter().map(|steps| rate + step * steps);
                    rates.map(|rate| Rule::Rate { digits, of, rate }).collect()
                };
                vec![around(rate / 5), around(RATE_ONE / 100), around(RATE_ONE / 20)]
            }
        }
    }

    fn hits(self, pairs: &[Pair]) -> usize {
        pairs.iter().filter(|pair| self.fits(pair)).count()
    }

    /// How likely a pair is to fit by chance: the most that any kind of random fault would give.
    fn chance(self, pairs: &[Pair]) -> f64 {
        let rows = pairs.len() as f64;
        let dealt = |deal: fn(Sides<f64>, Sides<f64>) -> Sides<f64>| {
            let others = (1..=DEALS)
                .flat_map(|by| pairs.iter().zip(pairs.iter().cycle().skip(1 + (by - 1) % (pairs.len() - 1))));
            let pairs = others.map(|(own, other)| Pair { values: deal(own.values, other.values), ..*own });
            let pairs = pairs.filter(|pair| pair.values.left != pair.values.right).collect_vec();
            self.hits(&pairs) as f64 / pairs.len().max(1) as f64
        };
        let wrong_value = dealt(|own, other| Sides::new(own.left, other.right));
        let off_right = dealt(|own, other| Sides::new(own.left, own.left + other.right - other.left));
        let off_left = dealt(|own, other| Sides::new(own.right + other.left - other.right, own.right));
        let nearby = self
            .neighbours()
            .into_iter()
            .map(|rules| rules.iter().map(|rule| rule.hits(pairs)).sum::<usize>() as f64 / rules.len() as f64 / rows);
        // A few pairs cannot show how often a small difference fits a rate through rounding alone.
        let by_rounding = |pair: &Pair| 2.0 * pair.unit / (pair.values.left - pair.values.right).abs();
        let few = matches!(self, Rule::Rate { .. }).then(|| pairs.iter().map(by_rounding).sum::<f64>().min(1.0) / rows);
        nearby.chain([wrong_value, off_right, off_left]).chain(few).fold(LEAST_CHANCE, f64::max)
    }

    /// It is a well-known fault, which needs no more proof if nearly all pairs have it.
    fn is_usual(self) -> bool {
        match self {
            Rule::Factor(_, times) => is_power_of_ten(times),
            other => !matches!(other, Rule::Rate { .. }),
        }
    }
}

fn is_power_of_ten(times: i64) -> bool {
    10i64.pow(times.abs().ilog10()) == times.abs()
}

/// For each break, its numbers if they differ and are of one currency.
fn pairs_of(field: &str, breaks: &Breaks) -> Result<Vec<Option<Pair>>> {
    let rows = breaks.differing_in(field)?;
    let mut pairs = vec![None; breaks.len()];
    if rows.count_set_bits() == 0 {
        return Ok(pairs);
    }
    let (Subject { job, files, .. }, deltas) = (breaks.subject, breaks.part(field, Side::Left, DiffColumn::DELTA)?);
    let values = Sides::try_from_fn(|side| as_floats(breaks.values(field, side)?))?;
    let codes =
        files.find(field, Side::Left, DiffColumn::CURRENCY).and_then(|it| breaks.batch.column_by_name(&it.name));
    let currencies = codes.map(|codes| job.currencies.of_codes(codes.as_string_view().iter()));
    let own_places = digits_of(deltas.data_type()).map(|(_, scale)| scale.min(2));
    for row in rows.set_indices().filter(|row| deltas.is_valid(*row)) {
        let places = currencies.as_ref().and_then(|all| job.currencies.places(all[row]));
        let unit = places.or(own_places).map_or(0.0, |places| 0.1f64.powi(places.into()));
        pairs[row] = Some(Pair { values: values.as_ref().map(|all| all.value(row)), unit, is_money: places.is_some() });
    }
    Ok(pairs)
}

pub(super) fn suspects<'a>(field: &'a str, sample: &Breaks) -> Result<Vec<Suspect<'a>>> {
    let (mut pairs, mut suspects) = (pairs_of(field, sample)?.into_iter().flatten().collect_vec(), Vec::new());
    let all = pairs.len();
    let mut rules = commonest(pairs.iter().flat_map(Rule::of), RULES_TRIED);
    while suspects.len() < MOST_RULES && !rules.is_empty() {
        rules.iter_mut().for_each(|(rule, hits)| *hits = rule.hits(&pairs));
        rules.retain(|(_, hits)| chance::is_sizeable(*hits, all));
        rules.sort_by_key(|(rule, hits)| (*hits, Reverse(*rule)));
        let Some((rule, hits)) = rules.pop() else { break };
        if rule.is_usual() && chance::is_nearly_all(hits, all)
            || chance::is_beyond(hits, pairs.len(), rule.chance(&pairs))
        {
            let fitting = pairs.extract_if(.., |pair| rule.fits(pair)).collect_vec();
            suspects.push(Suspect::new(describe(rule, field, &fitting, sample.subject), move |breaks| {
                let pairs = pairs_of(field, breaks)?;
                Ok(BooleanBuffer::collect_bool(pairs.len(), |row| pairs[row].is_some_and(|pair| rule.fits(&pair))))
            }));
        }
    }
    Ok(suspects)
}

fn describe(rule: Rule, field: &str, pairs: &[Pair], subject: &Subject) -> Cause {
    let name = |side: Side| &subject.sources[side].name.value;
    let decimal = |digits: i64, scale: u32| Decimal::new(i128::from(digits).into(), scale as u8).trimmed(0);
    // The side to change, and the keys that would do it.
    let (kind, finding, side, keys) = match rule {
        Rule::Sign => {
            let negatives = pairs.iter().filter(|pair| pair.values.left < 0.0).count();
            let side = if negatives * 2 > pairs.len() { Side::Left } else { Side::Right };
            let finding = format!("{field} has opposite signs in {} and {}.", name(Side::Left), name(Side::Right));
            (CauseKind::Sign, finding, side, Some("unit: -1".to_owned()))
        }
        Rule::Minor(side) => {
            let times = pairs.iter().map(|pair| (1.0 / pair.unit).round() as i64).sorted().dedup().map(grouped);
            let (times, own, other) = (times.format(" or "), name(side), name(side.other()));
            let finding = format!("{field} in {own} is {times} times that in {other}, as if in minor units.");
            (CauseKind::Factor, finding, side, Some("unit: minor".to_owned()))
        }
        Rule::Factor(side, times) => {
            let finding =
                format!("{field} in {} is {} times that in {}.", name(side), grouped(times), name(side.other()));
            match is_power_of_ten(times) {
                true => (
                    CauseKind::Factor,
                    finding,
                    side,
                    Some(format!("unit: {}", decimal(times.signum(), times.abs().ilog10()))),
                ),
                false => (CauseKind::Factor, finding, side.other(), Some(format!("unit: {times}"))),
            }
        }
        Rule::Rate { of, rate, .. } => {
            let (percent, factor) =
                (decimal(rate.abs().into(), 3), decimal((RATE_ONE + rate).into(), RATE_ONE.ilog10()));
            let (way, like) = if rate < 0 { ("less", "fee") } else { ("more", "tax") };
            let finding =
                format!("{field} in {} is {percent}% {way} than in {}, like a {like}.", name(of.other()), name(of));
            let unit = pairs.iter().map(|pair| pair.unit).all_equal_value().ok().filter(|unit| *unit > 0.0);
            let keys = unit.map(|unit| format!("unit: {factor}, round: {}", unit.log10().abs().round()));
            (CauseKind::Percentage, finding, of, keys)
        }
    };
    let source = subject.sources[side];
    let keys = keys.filter(|_| spec(source, field).is_none_or(|spec| spec.unit.is_none()));
    let cure = match keys {
        Some(_) => format!(
            "If that holds for every row by design, scale {field} in {}; if for some, look `unit` up by row.",
            name(side)
        ),
        None => {
            format!("If that is by design, correct the `unit` of {field} in {}, or compute it with `sql`.", name(side))
        }
    };
    cause(kind, Some(field), finding, cure, keys.map(|keys| keys_to_add(field, [(source, keys)])))
}
