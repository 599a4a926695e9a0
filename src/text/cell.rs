//! What the readers of numbers, times and booleans share.

/// What a style makes of a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Read<T> {
    Value(T),
    Unreadable,
    /// Had the survey seen this cell, it would have settled differently or failed.
    Surprise,
}

pub fn read_boolean(cell: &str) -> Option<bool> {
    let is_among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(cell.trim()));
    if is_among(["true", "t", "yes", "y", "1"]) {
        Some(true)
    } else {
        is_among(["false", "f", "no", "n", "0"]).then_some(false)
    }
}

/// Whether a spreadsheet would run `text` unless it has a `'` in front.
pub fn looks_like_formula(text: &str) -> bool {
    const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let is_negative_number = || text.starts_with('-') && text.parse::<crate::model::Decimal>().is_ok();
    text.starts_with(['\t', '\r', '\n']) || (text.trim_start().starts_with(FORMULA_STARTS) && !is_negative_number())
}

/// A cell to quote in a message. It keeps the least that it is offered, so that row order never changes the message.
#[derive(Clone, Debug, Default)]
pub(super) struct Example(Option<String>);

impl Example {
    pub fn offer(&mut self, cell: &str) {
        if self.get().is_none_or(|kept| cell < kept) {
            self.0 = Some(cell.to_owned());
        }
    }

    pub fn merge(&mut self, other: &Self) {
        if let Some(cell) = other.get() {
            self.offer(cell);
        }
    }

    pub fn get(&self) -> Option<&str> {
        self.0.as_deref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn booleans_come_in_any_letter_case() {
        let read = ["TRUE", " y ", "1", "False", "NO", "2", ""].map(read_boolean);
        assert_eq!(read, [Some(true), Some(true), Some(true), Some(false), Some(false), None, None]);
    }
}
