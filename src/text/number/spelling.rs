//! The value of one cell under a given decimal mark.

use datafusion::arrow::datatypes::i256;

use super::sign::is_sign;
use super::{DecimalMark, Number};
use crate::model::Decimal;

/// A number such as `-1234.50`. Nearly every cell is one, so it is read without allocation or wide arithmetic.
#[derive(Clone, Copy)]
pub struct Plain {
    digits: i64,
    pub scale: u8,
}

impl Plain {
    /// Any 18 digits fit an `i64`.
    const LONGEST: usize = 18;

    #[inline]
    pub fn read(cell: &str, mark: DecimalMark) -> Option<Self> {
        let (negative, body) = match cell.as_bytes() {
            [b'-', body @ ..] => (true, body),
            body => (false, body),
        };
        if body.len() > Self::LONGEST || !body.last()?.is_ascii_digit() {
            return None;
        }
        let (mut digits, mut scale) = (0, 0);
        for (index, &byte) in body.iter().enumerate() {
            if byte.is_ascii_digit() {
                digits = digits * 10 + i64::from(byte - b'0');
            } else if char::from(byte) == mark.as_char() && scale == 0 {
                scale = (body.len() - index - 1) as u8;
            } else {
                return None;
            }
        }
        Some(Self { digits: if negative { -digits } else { digits }, scale })
    }

    /// The same value in at most `places`, if only zeros lie beyond them.
    #[inline]
    pub fn within(mut self, places: u8) -> Option<Self> {
        while self.scale > places {
            if self.digits % 10 != 0 {
                return None;
            }
            self = Self { digits: self.digits / 10, scale: self.scale - 1 };
        }
        Some(self)
    }
}

impl From<Plain> for Decimal {
    #[inline]
    fn from(plain: Plain) -> Self {
        Self::new(i256::from_i128(plain.digits.into()), plain.scale)
    }
}

/// The cell's value under a decimal point and under a decimal comma.
pub fn read_both_ways(cell: &str) -> [Option<Decimal>; 2] {
    match DecimalMark::BOTH.map(|mark| Plain::read(cell, mark)) {
        // Three places may also be a group of thousands.
        [Some(Plain { scale: 3, .. }), _] | [_, Some(Plain { scale: 3, .. })] | [None, None] => {
            DecimalMark::BOTH.map(|mark| read_as(cell, mark).map(|number| number.value))
        }
        plain => plain.map(|plain| plain.map(Decimal::from)),
    }
}

pub fn read_as(cell: &str, mark: DecimalMark) -> Option<Number<'_>> {
    let is_digit = |c: char| narrow(c).is_ascii_digit();
    let mut start = cell.find(is_digit)?;
    let mut end = cell.trim_end_matches(|c| !is_digit(c)).len();
    // The point of `Rs.50` belongs to the sign, and that of `$.50` to the number.
    if let Some(before) = cell[..start].strip_suffix(|c| matches!(narrow(c), '.' | ','))
        && !is_sign(cell[..start].trim_start_matches(is_punctuation))
    {
        start = before.len();
    }
    // A bare mark may end the cell, but `12,-` is twelve to some and minus twelve to others.
    if cell[end..].trim_end().chars().eq([mark.as_char()]) {
        end += 1;
    }

    let (mut before, mut after) = (Affix::read(&cell[..start])?, Affix::read(&cell[end..])?);
    let bracketed = before.take('(');
    if bracketed != after.take(')') || (before.sign.is_some() && after.sign.is_some()) {
        return None;
    }
    let mut punctuation = before.punctuation.into_iter().chain(after.punctuation).flatten();
    let negative = match (bracketed, punctuation.next(), punctuation.next()) {
        (true, None, _) | (false, Some('-'), None) => true,
        (false, None | Some('+'), None) => false,
        _ => return None,
    };
    let plain = plain_spelling(&cell[start..end], mark, negative)?;
    let value = Plain::read(&plain, DecimalMark::Point).map(Decimal::from).or_else(|| plain.parse().ok())?;
    Some(Number { value, sign: before.sign.or(after.sign) })
}

/// What stands before or after the digits.
#[derive(Default)]
struct Affix<'a> {
    sign: Option<&'a str>,
    /// Brackets, pluses and minuses, which may stand on either side of the currency sign.
    punctuation: [Option<char>; 2],
}

impl<'a> Affix<'a> {
    fn read(text: &'a str) -> Option<Self> {
        let sign = Some(text.trim_matches(is_punctuation)).filter(|sign| !sign.is_empty());
        let mut found = text.chars().filter(|&c| is_punctuation(c) && !is_blank(c)).map(narrow);
        let punctuation = [found.next(), found.next()];
        (found.next().is_none() && sign.is_none_or(is_sign)).then_some(Self { sign, punctuation })
    }

    fn take(&mut self, wanted: char) -> bool {
        self.punctuation.iter_mut().find(|found| **found == Some(wanted)).and_then(Option::take).is_some()
    }
}

/// Spells `body` with a decimal point and without thousands marks, if those are in their proper places.
fn plain_spelling(body: &str, mark: DecimalMark, negative: bool) -> Option<String> {
    let whole_end = body.find(|c| narrow(c) == mark.as_char() || matches!(c, 'e' | 'E')).unwrap_or(body.len());
    let (whole, rest) = body.split_at(whole_end);
    if let Some(thousands) = whole.chars().map(narrow).find(|c| !c.is_ascii_digit()) {
        let is_allowed = matches!(thousands, '.' | ',' | ' ' | '\'') && !rest.contains(['e', 'E']);
        if !is_allowed || !is_grouped(whole, thousands) {
            return None;
        }
    }
    let mut plain = String::with_capacity(body.len() + 1);
    plain.extend(negative.then_some('-'));
    plain.extend(whole.chars().map(narrow).filter(char::is_ascii_digit));
    for c in rest.chars().map(narrow) {
        match c {
            _ if c == mark.as_char() => plain.push('.'),
            '0'..='9' | 'e' | 'E' | '+' | '-' => plain.push(c),
            _ => return None,
        }
    }
    Some(plain)
}

/// Whether the digits are grouped as in `1,234,567` or, in India, `12,34,567`.
fn is_grouped(whole: &str, thousands: char) -> bool {
    let digits = |group: &str| group.chars().try_fold(0, |count, c| narrow(c).is_ascii_digit().then_some(count + 1));
    let mut groups = whole.split(|c| narrow(c) == thousands).map(digits);
    let (Some(Some(first @ 1..=3)), Some(Some(3))) = (groups.next(), groups.next_back()) else { return false };
    let all_are = |size| first <= size && groups.clone().all(|group| group == Some(size));
    !whole.starts_with(|c| narrow(c) == '0') && (all_are(3) || (thousands == ',' && all_are(2)))
}

fn is_punctuation(c: char) -> bool {
    is_blank(c) || matches!(narrow(c), '(' | ')' | '+' | '-')
}

/// Spaces, and the invisible direction marks that some locales put around an amount.
fn is_blank(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{200e}' | '\u{200f}')
}

/// The ASCII character that a typographic or full-width one stands for.
#[inline]
fn narrow(c: char) -> char {
    match c {
        _ if c.is_ascii() => c,
        '\u{2212}' | '\u{2010}'..='\u{2013}' => '-',
        '\u{2019}' | '\u{2bc}' => '\'',
        '\u{ff01}'..='\u{ff5e}' => char::from((c as u32 - 0xfee0) as u8),
        _ if c.is_whitespace() => ' ',
        _ => c,
    }
}
