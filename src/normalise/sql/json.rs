//! `json_extract(text, path)`: a member of a JSON document, as text. Numbers keep their exact spelling.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringViewArray};
use datafusion::arrow::datatypes::{DataType, UInt32Type};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use serde_json::value::RawValue;

use super::{FINDINGS, Findings};
use crate::error::{Error, Result};
use crate::values::spell;

pub const NAME: &str = "json_extract";

/// What SQL may call. The rewriter puts [`evaluate`] in its place, which also learns the rows.
pub fn extract() -> ScalarUDF {
    let never_called = Arc::new(|_: &[ColumnarValue]| Err(Error::internal("json_extract was not rewritten").into()));
    create_udf(NAME, vec![DataType::Utf8View; 2], DataType::Utf8View, Volatility::Immutable, never_called)
        .with_aliases(["json_extract_string", "json_extract_scalar", "json_value", "get_json_object"])
}

/// The steps of `$.a.b[0]` or `$."a.b"`. Anything that does not start with `$` is one member or index.
fn steps(path: &str) -> Vec<&str> {
    let Some(mut rest) = path.strip_prefix('$') else {
        return vec![path];
    };
    let mut steps = Vec::new();
    loop {
        rest = rest.trim_start_matches(['.', '[', ']']);
        let step = match rest.chars().next() {
            None => return steps,
            Some(quote @ ('"' | '\'')) => rest[1..].split_once(quote).unwrap_or((&rest[1..], "")),
            Some(_) => rest.split_at(rest.find(['.', '[', ']']).unwrap_or(rest.len())),
        };
        steps.push(step.0);
        rest = step.1;
    }
}

fn member<'a>(document: &'a str, path: &str) -> serde_json::Result<Option<Cow<'a, str>>> {
    let mut value: &RawValue = serde_json::from_str(document)?;
    for step in steps(path) {
        let next = match value.get().as_bytes()[0] {
            b'{' => serde_json::from_str::<HashMap<Cow<str>, &RawValue>>(value.get())?.get(step).copied(),
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(value.get())?;
                step.parse().ok().and_then(|index: usize| items.get(index).copied())
            }
            _ => None,
        };
        let Some(next) = next else { return Ok(None) };
        value = next;
    }
    Ok(match value.get() {
        "null" => None,
        text if text.starts_with('"') => Some(serde_json::from_str::<String>(text)?.into()),
        text => Some(text.into()),
    })
}

/// Takes documents, paths and perhaps rows. A document that is not JSON makes its row invalid, or else is an error.
pub fn evaluate(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let (documents, paths, mut findings) = (spell(&arguments[0])?, spell(&arguments[1])?, Findings::default());
    let members = documents.iter().zip(&paths).enumerate().map(|(row, (document, path))| {
        let document = document.filter(|document| !document.trim().is_empty())?;
        member(document, path?).map_err(|_| findings.problem(row, document, "is not JSON")).ok()?
    });
    let members: StringViewArray = members.collect();
    match (arguments.get(2).map(|rows| rows.as_primitive::<UInt32Type>()), findings.problems.first()) {
        (Some(rows), _) => FINDINGS.with_borrow_mut(|all| all.absorb(findings, |row| rows.value(row) as usize)),
        (None, Some((_, problem))) => {
            return Err(Error::job(problem).help("extract it in a field's `sql`, where that makes one row invalid"));
        }
        (None, None) => {}
    }
    Ok(Arc::new(members))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_keep_their_spelling() {
        let document = r#"{"a": {"b.c": [1.10, "x\ny", null]}, "big": 12345678901234567890.12}"#;
        let get = |path| member(document, path).unwrap().map(String::from);
        assert_eq!(get("$.a.\"b.c\"[0]").unwrap(), "1.10");
        assert_eq!(get("$['a']['b.c'][1]").unwrap(), "x\ny");
        assert_eq!(get("big").unwrap(), "12345678901234567890.12");
        assert_eq!([get("$.a.\"b.c\"[2]"), get("$.a.z"), get("$.big.z")], [None, None, None]);
        assert!(member("{", "$.a").is_err());
    }
}
