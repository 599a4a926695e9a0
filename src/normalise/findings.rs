use std::fmt::Display;

use crate::model::shortened;

/// What reading a batch's values brought to light, by row.
#[derive(Debug, Default)]
pub struct Findings {
    /// Why a value cannot be read or mapped.
    pub problems: Vec<(usize, String)>,
    /// The currency signs that amounts were written with, each with its rows.
    pub signs: Vec<(String, Vec<usize>)>,
}

impl Findings {
    /// `complaint` follows the value in a sentence.
    pub fn problem(&mut self, row: usize, value: impl Display, complaint: impl Display) {
        self.problems.push((row, format!("`{}` {complaint}", shortened(&value.to_string(), 60))));
    }

    /// Takes the values out of the problems.
    pub fn mask(&mut self) {
        self.problems.iter_mut().for_each(|(_, problem)| "a masked value cannot be read or mapped".clone_into(problem));
    }

    pub fn sign(&mut self, row: usize, sign: &str) {
        match self.signs.iter_mut().find(|(known, _)| known == sign) {
            Some((_, rows)) => rows.push(row),
            None => self.signs.push((sign.to_owned(), vec![row])),
        }
    }

    /// Takes in the findings about some of the rows, which `row_of` places among all.
    pub fn absorb(&mut self, other: Findings, row_of: impl Fn(usize) -> usize) {
        self.problems.extend(other.problems.into_iter().map(|(row, problem)| (row_of(row), problem)));
        self.signs.extend(other.signs.into_iter().map(|(sign, rows)| (sign, rows.into_iter().map(&row_of).collect())));
    }
}
