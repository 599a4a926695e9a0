//! One spelling for each value, whatever its width, scale or unit. Nested values are spelled as JSON with sorted keys.

use core::fmt::NumBuffer;
use std::fmt::Write;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringViewArray, StringViewBuilder};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::*;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use jiff::SignedDuration;
use jiff::civil::DateTime;

use super::{decimal_at, ticks};
use crate::error::Result;
use crate::model::Decimal;

pub fn spell(array: &ArrayRef) -> Result<StringViewArray> {
    let data_type = array.data_type();
    if data_type.is_integer() || data_type.is_string() || data_type.is_null() {
        return Ok(cast(array, &DataType::Utf8View)?.as_string_view().clone());
    }
    let (mut spelled, mut text) = (StringViewBuilder::with_capacity(array.len()), String::new());
    let nulls = array.logical_nulls();
    for row in 0..array.len() {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            spelled.append_null();
        } else {
            text.clear();
            spell_into(array, row, &mut text)?;
            spelled.append_value(&text);
        }
    }
    Ok(spelled.finish())
}

/// A value for a person: its spelling, but that a decimal keeps its places. None for a null.
pub fn shown(array: &dyn Array, row: usize) -> Result<Option<String>> {
    if array.data_type().is_null() || array.is_null(row) {
        return Ok(None);
    }
    let mut text = String::new();
    match decimal_at(array, row) {
        Some(number) => text = number.to_string(),
        None => spell_into(array, row, &mut text)?,
    }
    Ok(Some(text))
}

/// Appends the spelling of a value that is not null.
pub fn spell_into(array: &dyn Array, row: usize, out: &mut String) -> Result<()> {
    use DataType::*;
    let mut put = |value: &dyn std::fmt::Display| _ = write!(out, "{value}");
    let mut put_bytes = |bytes: &[u8]| match std::str::from_utf8(bytes) {
        Ok(text) if !text.starts_with("0x") => put(&text),
        _ => put(&format_args!("0x{}", hex::encode(bytes))),
    };
    match array.data_type() {
        Binary => put_bytes(array.as_binary::<i32>().value(row)),
        LargeBinary => put_bytes(array.as_binary::<i64>().value(row)),
        BinaryView => put_bytes(array.as_binary_view().value(row)),
        FixedSizeBinary(16) => {
            let hex = hex::encode(array.as_fixed_size_binary().value(row));
            put(&[&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"));
        }
        FixedSizeBinary(_) => put_bytes(array.as_fixed_size_binary().value(row)),
        Utf8View => out.push_str(array.as_string_view().value(row)),
        Int64 => out.push_str(array.as_primitive::<Int64Type>().value(row).format_into(&mut NumBuffer::new())),
        Int32 => out.push_str(array.as_primitive::<Int32Type>().value(row).format_into(&mut NumBuffer::new())),
        // Adding zero turns -0.0 into 0.0.
        Float64 => put(&(array.as_primitive::<Float64Type>().value(row) + 0.0)),
        Float32 => put(&(array.as_primitive::<Float32Type>().value(row) + 0.0)),
        Decimal128(..) | Decimal256(..) => put(&decimal_at(array, row).unwrap_or_default().trimmed(0)),
        Decimal32(digits, scale) | Decimal64(digits, scale) => {
            spell_into(&cast(&array.slice(row, 1), &Decimal128(*digits, *scale))?, 0, out)?;
        }
        Timestamp(_, zone) => {
            let (ticks, per_second) = ticks(&array.slice(row, 1))?;
            let seconds = ticks.value(0).div_euclid(per_second);
            let nanos = ticks.value(0).rem_euclid(per_second) * (1_000_000_000 / per_second);
            match DateTime::constant(1970, 1, 1, 0, 0, 0, 0).checked_add(SignedDuration::new(seconds, nanos as i32)) {
                Ok(time) => put(&time),
                Err(_) => put(&format_args!("{seconds}.{nanos:09}")),
            }
            out.push_str(if zone.is_some() { "Z" } else { "" });
        }
        Duration(unit) => {
            let ticks = ticks(&array.slice(row, 1))?.0.value(0);
            let seconds = Decimal::new(i256::from_i128(ticks.into()), super::ticks_per_second(*unit).ilog10() as u8);
            put(&format_args!("{}s", seconds.trimmed(0)));
        }
        Dictionary(_, values) => spell_into(&cast(&array.slice(row, 1), values)?, 0, out)?,
        List(_) => spell_list(&array.as_list::<i32>().value(row), out)?,
        LargeList(_) => spell_list(&array.as_list::<i64>().value(row), out)?,
        FixedSizeList(..) => spell_list(&array.as_fixed_size_list().value(row), out)?,
        ListView(_) => spell_list(&array.as_list_view::<i32>().value(row), out)?,
        LargeListView(_) => spell_list(&array.as_list_view::<i64>().value(row), out)?,
        Struct(fields) => {
            let members = fields.iter().zip(array.as_struct().columns());
            spell_object(members.map(|(field, values)| Ok((quoted(field.name()), nested(values, row)?))), out)?;
        }
        Map(..) => {
            let entries = array.as_map().value(row);
            let entry = |row| Ok((nested(entries.column(0), row)?, nested(entries.column(1), row)?));
            spell_object((0..entries.len()).map(entry), out)?;
        }
        _ => ArrayFormatter::try_new(array, &FormatOptions::default())?.value(row).write(out)?,
    }
    Ok(())
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// A value inside another, where text needs quotes and null a spelling.
fn nested(array: &dyn Array, row: usize) -> Result<String> {
    if array.data_type().is_null() || array.is_null(row) {
        return Ok("null".to_owned());
    }
    let mut text = String::new();
    spell_into(array, row, &mut text)?;
    let kind = if let DataType::Dictionary(_, values) = array.data_type() { values } else { array.data_type() };
    Ok(if kind.is_numeric() || kind.is_nested() || *kind == DataType::Boolean { text } else { quoted(&text) })
}

fn spell_list(items: &dyn Array, out: &mut String) -> Result<()> {
    let items: Vec<String> = (0..items.len()).map(|row| nested(items, row)).collect::<Result<_>>()?;
    _ = write!(out, "[{}]", items.join(","));
    Ok(())
}

fn spell_object(members: impl Iterator<Item = Result<(String, String)>>, out: &mut String) -> Result<()> {
    let mut members: Vec<(String, String)> = members.collect::<Result<_>>()?;
    members.sort_by(|a, b| a.0.cmp(&b.0));
    let members: Vec<String> = members.into_iter().map(|(key, value)| format!("{key}:{value}")).collect();
    _ = write!(out, "{{{}}}", members.join(","));
    Ok(())
}
