//! Whether chance explains what was seen.

use super::LEAST_BREAKS;

/// A pattern counts if chance would give it less than once in so many tries. Some thousands are tried in a check.
const TRIES: f64 = 1e7;
/// Among enough breaks any small excess is beyond chance, so it must also have so many times the odds.
const LEAST_ODDS_RATIO: f64 = 3.0;
/// A pattern among pairs must explain one in so many.
const LEAST_ONE_IN: usize = 100;
/// An estimated rate is raised by so many standard errors.
const MARGIN: f64 = 4.0;

/// Whether `hits` in `rows` are too many where each row hits with probability `chance`, by Chernoff's bound on the
/// binomial tail.
pub fn is_beyond(hits: usize, rows: usize, chance: f64) -> bool {
    let (seen, chance) = (hits as f64 / rows as f64, chance.min(1.0));
    let term = |seen: f64, chance: f64| if seen > 0.0 { seen * (seen / chance).ln() } else { 0.0 };
    is_sizeable(hits, rows)
        && seen > chance
        && seen * (1.0 - chance) >= LEAST_ODDS_RATIO * chance * (1.0 - seen)
        && rows as f64 * (term(seen, chance) + term(1.0 - seen, 1.0 - chance)) >= TRIES.ln()
}

pub fn is_sizeable(hits: usize, rows: usize) -> bool {
    hits >= LEAST_BREAKS && hits * LEAST_ONE_IN >= rows
}

/// Nine in ten.
pub fn is_nearly_all(hits: usize, rows: usize) -> bool {
    hits >= LEAST_BREAKS && hits * 10 >= rows * 9
}

/// The highest rate that `hits` in a sample of `rows` may stand for: the upper end of Wilson's interval.
pub fn at_most(hits: usize, rows: usize) -> f64 {
    let (hits, rows, square) = (hits as f64, rows.max(1) as f64, MARGIN * MARGIN);
    (hits + square / 2.0 + MARGIN * (hits * (rows - hits) / rows + square / 4.0).sqrt()) / (rows + square)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excess_must_be_both_unlikely_and_large() {
        assert!(is_beyond(30, 30, 0.5));
        assert!(!is_beyond(10, 10, 0.5));
        assert!(!is_beyond(60_000, 100_000, 0.5));
        assert!(!is_beyond(50, 50, 1.0));
    }
}
