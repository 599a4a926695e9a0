//! YAML as a tree in which every scalar is the text that was typed, so `NO`, `010` and `0.10` keep their spelling.

use std::fmt;
use std::sync::Arc;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{Location, MessageFormatter, NonFiniteFloatPolicy, Spanned, UserMessageFormatter};

use super::At;
use crate::error::{Document, Error, Place, Result};
use crate::limits::JOB_DEPTH;

pub type Node = At<Value>;

pub enum Value {
    Empty,
    Text(String),
    List(Vec<Node>),
    Map(Vec<(At<String>, Node)>),
}

pub fn parse(document: &Arc<Document>) -> Result<Node> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_depth: JOB_DEPTH, enforce_alias_anchor_ratio: false },
        leading_zero_numbers_as_strings: true,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        null_as_string: true,
        reject_unsupported_tags: true,
        with_snippet: false,
    };
    match serde_saphyr::from_str_with_options(&document.text, options) {
        Ok(root) => Ok(node(document, root)),
        Err(error) => Err(explain(document, &error)),
    }
}

fn explain(document: &Arc<Document>, error: &serde_saphyr::Error) -> Error {
    let place = place(document, error.location().unwrap_or(Location::UNKNOWN));
    let line_start = document.text[..place.bytes.start].rfind('\n').map_or(0, |newline| newline + 1);
    let mut indent = document.text[line_start..].chars().take_while(|c| matches!(c, ' ' | '\t'));
    let cure = match error {
        serde_saphyr::Error::DuplicateMappingKey { key, .. } => {
            let cause = format!("the key `{}` is given twice", key.as_deref().unwrap_or_default());
            return Error::job(cause).at(&place).help("remove one, or give it another name");
        }
        _ if error.budget_breach().is_some() => {
            let cause = format!("the job is nested more than {JOB_DEPTH} deep, or its aliases repeat too much");
            return Error::job(cause).at(&place).help("simplify it, or split it into several jobs");
        }
        serde_saphyr::Error::MultipleDocuments { .. } => {
            return Error::job("the file holds more than one job").at(&place).help("keep each job in its own file");
        }
        _ if document.text.contains('\u{a0}') => {
            "the file has no-break spaces, as text copied from a web page does; type plain spaces in their place"
        }
        _ if indent.any(|c| c == '\t') => "indent with spaces, not tabs",
        _ => "check the indentation, and put quotes around text that holds any of { } [ ] , : # * & ! | % `",
    };
    Error::job(format!("this is not valid YAML: {}", UserMessageFormatter.format_message(error))).at(&place).help(cure)
}

fn place(document: &Arc<Document>, location: Location) -> Place {
    let span = location.span();
    // A syntax error counts its position in characters only.
    let by_characters = || document.text.chars().take(span.offset() as usize).map(char::len_utf8).sum();
    let start = span.byte_offset().map_or_else(by_characters, |start| start as usize);
    let end = start + span.byte_len().unwrap_or(0) as usize;
    let bytes = document.text.floor_char_boundary(start)..document.text.floor_char_boundary(end);
    Place { document: document.clone(), bytes }
}

fn node(document: &Arc<Document>, parsed: Spanned<Parsed>) -> Node {
    let at = place(document, parsed.defined);
    let entry = |(key, value): (Spanned<String>, _)| {
        (At { place: place(document, key.defined), value: key.value }, node(document, value))
    };
    let value = match parsed.value {
        Parsed::Null => Value::Empty,
        Parsed::Inferred => Value::Text(document.text[at.bytes.clone()].trim_matches(['"', '\'']).to_owned()),
        Parsed::Text(text) => Value::Text(text),
        Parsed::List(items) => Value::List(items.into_iter().map(|item| node(document, item)).collect()),
        Parsed::Map(entries) => Value::Map(entries.into_iter().map(entry).collect()),
    };
    At { value, place: at }
}

enum Parsed {
    Null,
    /// YAML took it for a number or a boolean and lost its spelling, which the document still has.
    Inferred,
    Text(String),
    List(Vec<Spanned<Parsed>>),
    Map(Vec<(Spanned<String>, Spanned<Parsed>)>),
}

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

macro_rules! inferred {
    ($($visit:ident($type:ty)),*) => {$(
        fn $visit<E>(self, _: $type) -> Result<Parsed, E> {
            Ok(Parsed::Inferred)
        }
    )*};
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Parsed;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a list or keys")
    }

    inferred!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_i128(i128), visit_u128(u128), visit_f64(f64));

    fn visit_unit<E>(self) -> Result<Parsed, E> {
        Ok(Parsed::Null)
    }

    fn visit_str<E>(self, text: &str) -> Result<Parsed, E> {
        Ok(Parsed::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Parsed, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Parsed::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Parsed, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Parsed::Map)
    }
}
