//! The values that a job spells as one scalar: choices, numbers, spans and tolerances.

use std::sync::{Arc, LazyLock};

use encoding_rs::Encoding;
use jiff::SignedDuration;
use jiff::civil::Date;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use regex::Regex;
use schemars::{Schema, json_schema};

use super::shape::{Key, Word};
use super::{At, Case, FieldType, Format, Given, OnDelete, Share, Signal, Tolerance, Truncate, Unit};
use crate::error::{Error, Result};
use crate::model::{Decimal, Every, FaultKind, Outcome, Sides, parse_zone};
use crate::text::{DecimalMark, Header, TimeFormat};

fn not(text: &str, noun: &str) -> Error {
    Error::job(format!("`{text}` is not {noun}"))
}

/// Makes each type a [`Word`] that is one of a few, in any letter case.
macro_rules! choices {
    ($($type:ty, $noun:literal { $($word:literal => $value:expr),* $(,)? })*) => {$(
        impl Word for $type {
            fn parse(text: &str) -> Result<Self> {
                match text.to_lowercase().as_str() {
                    $($word => Ok($value),)*
                    _ => Err(not(text, $noun).suggest(text, [$($word),*])),
                }
            }

            fn schema() -> Schema {
                json_schema!({ "enum": [$($word),*] })
            }
        }
    )*};
}

pub struct NullKeys(pub bool);
pub struct OtherColumns(pub bool);

/// What a period must have each of.
pub struct Step {
    pub every: Every,
    pub is_business: bool,
}

/// A [`Step`], or `false` for none.
pub struct OptionalStep(pub Option<Step>);

impl Word for OptionalStep {
    fn parse(text: &str) -> Result<Self> {
        if matches!(bool::parse(text), Ok(false)) { Ok(Self(None)) } else { Step::parse(text).map(Some).map(Self) }
    }

    fn schema() -> Schema {
        json_schema!({ "anyOf": [Step::schema(), { "const": false }] })
    }
}

choices! {
    Every, "a length of period" { "hour" => Self::Hour, "day" => Self::Day, "month" => Self::Month }
    Format, "a format" {
        "parquet" => Self::Parquet, "csv" => Self::Csv, "xlsx" => Self::Xlsx, "jsonl" => Self::Jsonl,
        "delta" => Self::Delta,
    }
    FieldType, "a type" {
        "text" => Self::Text, "integer" => Self::Integer, "decimal" => Self::Decimal, "float" => Self::Float,
        "timestamp" => Self::Timestamp, "date" => Self::Date, "boolean" => Self::Boolean,
    }
    Case, "a letter case" { "lower" => Self::Lower, "upper" => Self::Upper }
    OnDelete, "a rule for deleting" { "cascade" => Self::Cascade, "set_null" => Self::SetNull, "set null" => Self::SetNull, "restrict" => Self::Restrict }
    Truncate, "a precision of time" { "ms" => Self::Millisecond, "s" => Self::Second, "day" => Self::Day }
    DecimalMark, "a decimal mark" {
        "." => Self::Point, "," => Self::Comma, "point" => Self::Point, "comma" => Self::Comma,
    }
    Sides<bool>, "a side" {
        "left" => Self::new(true, false), "right" => Self::new(false, true), "both" => Self::new(true, true),
    }
    Step, "a step of time" {
        "hour" => Self { every: Every::Hour, is_business: false },
        "day" => Self { every: Every::Day, is_business: false },
        "business day" => Self { every: Every::Day, is_business: true },
    }
    Outcome, "an outcome that the diff holds" {
        "mismatch" => Self::Mismatch, "only_left" => Self::OnlyLeft, "only_right" => Self::OnlyRight,
        "duplicate" => Self::Duplicate, "invalid" => Self::Invalid, "violation" => Self::Violation,
        "tolerated" => Self::Tolerated, "timing" => Self::Timing,
    }
    FaultKind, "a fault of a drill" {
        "lost_row" => Self::LostRow, "repeated_row" => Self::RepeatedRow, "amount" => Self::Amount,
        "clock" => Self::Clock, "code" => Self::Code, "changed_row" => Self::ChangedRow,
        "broken_rule" => Self::BrokenRule, "orphan" => Self::Orphan, "state" => Self::State, "gap" => Self::Gap,
    }
    NullKeys, "a rule for null keys" { "match" => Self(true), "invalid" => Self(false) }
    OtherColumns, "a rule for other columns" { "keep" => Self(true), "drop" => Self(false) }
}

/// Makes each type a [`Word`], from what it is called, a cure, and a function that gives it or `None`.
macro_rules! words {
    ($($type:ty, $noun:literal, $cure:literal, $parse:expr;)*) => {$(
        impl Word for $type {
            fn parse(text: &str) -> Result<Self> {
                let parse: fn(&str) -> Option<Self> = $parse;
                parse(text).ok_or_else(|| not(text, $noun).help($cure))
            }
        }
    )*};
}

/// The name of a job, a check or a pass.
pub struct FolderName(pub String);
pub struct Amount(pub Decimal);
pub struct Days(pub u32);
pub struct Delimiter(pub u8);
pub struct Places(pub u8);
/// A percentage, as a share of 1.
pub struct Rate(pub Decimal);

words! {
    bool, "true or false", "write `true` or `false`", |text| match text.to_lowercase().as_str() {
        "true" | "yes" => Some(true),
        "false" | "no" => Some(false),
        _ => None,
    };
    u64, "a whole number", "write digits only, such as `10`", |text| text.parse().ok();
    Date, "a date", "write it as `2027-06-30`", |text| Date::strptime("%Y-%m-%d", text).ok();
    &'static Encoding, "an encoding", "name one such as `windows-1252`, `gb18030`, `shift_jis` or `utf-16le`",
        |text| Encoding::for_label_no_replacement(text.as_bytes());
    Header, "a header", "give the header's line number, from 1, or `false` if there is none",
        |text| match text.to_lowercase().as_str() {
            "true" => Some(Header::Find),
            "false" => Some(Header::None),
            line => line.parse().ok().filter(|line| *line > 0).map(Header::Line),
        };
    Delimiter, "a delimiter", "give one ASCII character in quotes, such as \";\" or \"|\", or `tab`",
        |text| match text.as_bytes() {
            b"tab" | b"\\t" => Some(Delimiter(b'\t')),
            [byte] if !b"\"\r\n".contains(byte) => Some(Delimiter(*byte)),
            _ => None,
        };
    FolderName, "safe as the name of a folder",
        "use letters, digits, `-`, `_` and `.`, with no `.` at either end, in at most 200 bytes",
        |text| is_folder_name(text).then(|| FolderName(text.to_owned()));
    Amount, "an amount", "write a plain number that is not negative, such as `1000.50`", |text| size(text).map(Amount);
    Places, "a number of decimal places", "give a whole number from 0 to 38",
        |text| text.parse().ok().filter(|places| *places <= 38).map(Places);
    Rate, "a percentage", "write it with its sign, from `0%` to `100%`, such as `0.01%`",
        |text| share(text).filter(|share| *share <= Decimal::ONE).or(size(text).filter(|n| n.is_zero())).map(Rate);
    Share, "a share", "write it as `0.01%` or `1 in 10000`", part_of_whole;
    Unit, "a unit", "write `minor`, a factor other than zero such as `0.01` or `-1`, or `{ from: COLUMN, map: TABLE }`",
        |text| match text.parse::<Decimal>() {
            Ok(factor) => (!factor.is_zero()).then_some(Unit::Factor(Given::Fixed(factor))),
            Err(_) => text.eq_ignore_ascii_case("minor").then_some(Unit::Minor),
        };
    Days, "a number of days", "write a whole number above zero, such as `30` or `30 days`",
        |text| match quantity(text)? {
            (days, unit) if matches!(&*unit, "" | "d" | "day" | "days") => whole(days).filter(|n| *n > 0).map(Days),
            _ => None,
        };
    SignedDuration, "a span of time", "write it as `500ms`, `3s`, `10m`, `2h` or `30 days`", span;
    Tolerance, "a tolerance",
        "write `0.01`, `1 minor`, `0.5%` (below 100%), `3s`, `10m`, `2 days` or `3 business days`", tolerance;
}

fn is_folder_name(text: &str) -> bool {
    // Unicode's word characters include the marks that many scripts spell with.
    static NAME: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"^[\w-]([\w.-]*[\w-])?$").ok());
    text.len() <= 200 && NAME.as_ref().is_some_and(|name| name.is_match(text))
}

fn size(text: &str) -> Option<Decimal> {
    text.trim().parse().ok().filter(|number: &Decimal| !number.is_negative())
}

fn share(text: &str) -> Option<Decimal> {
    size(text.strip_suffix('%')?)?.checked_mul(Decimal::new(Decimal::ONE.digits, 2))
}

fn part_of_whole(text: &str) -> Option<Share> {
    let (part, whole) = match text.split_once(" in ") {
        Some((part, whole)) => (size(part)?, whole.trim().replace('_', "").parse().ok()?),
        None => (<Rate as Word>::parse(text).ok()?.0, 1),
    };
    (part < i128::from(whole).into()).then(|| Share { part, whole, as_written: text.to_owned() })
}

impl Word for Signal {
    fn parse(text: &str) -> Result<Self> {
        let unknown = || not(text, "something to alert on").suggest(text, Signal::all().map(Signal::name));
        Signal::all().find(|signal| signal.name().eq_ignore_ascii_case(text)).ok_or_else(unknown)
    }

    fn schema() -> Schema {
        json_schema!({ "enum": Signal::all().map(Signal::name).collect::<Vec<_>>() })
    }
}

fn whole<T: std::str::FromStr>(number: Decimal) -> Option<T> {
    number.trimmed(0).to_string().parse().ok()
}

/// A number that is not negative, and the words after it in lower case.
fn quantity(text: &str) -> Option<(Decimal, String)> {
    let number = text.trim_end_matches(|c: char| c.is_alphabetic() || c == ' ');
    Some((size(number)?, text[number.len()..].trim().to_lowercase()))
}

fn span(text: &str) -> Option<SignedDuration> {
    const SECOND: i128 = 1_000_000_000;
    let (count, unit) = quantity(text)?;
    let nanoseconds = match unit.as_str() {
        "us" | "microsecond" | "microseconds" => SECOND / 1_000_000,
        "ms" | "millisecond" | "milliseconds" => SECOND / 1000,
        "s" | "sec" | "secs" | "second" | "seconds" => SECOND,
        // `1M` is as likely a month or a million.
        "m" if text.ends_with('M') => return None,
        "m" | "min" | "mins" | "minute" | "minutes" => 60 * SECOND,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3600 * SECOND,
        "d" | "day" | "days" => 86_400 * SECOND,
        _ => return None,
    };
    whole(count.checked_mul(nanoseconds.into())?).map(SignedDuration::from_nanos)
}

fn tolerance(text: &str) -> Option<Tolerance> {
    if let Some(share) = share(text) {
        return (share < Decimal::ONE).then_some(Tolerance::Share(share));
    }
    let (count, unit) = quantity(text)?;
    match unit.as_str() {
        "" => Some(Tolerance::Amount(count)),
        "minor" | "minor unit" | "minor units" => Some(Tolerance::Minor(count)),
        "d" | "day" | "days" => whole(count).map(Tolerance::Days),
        "business day" | "business days" => Some(Tolerance::BusinessDays(whole(count)?, Arc::default())),
        _ => span(text).map(Tolerance::Time),
    }
}

impl Word for String {
    fn parse(text: &str) -> Result<Self> {
        if text.trim().is_empty() {
            return Err(Error::job("this is blank").help("write a name or a value, or remove the key"));
        }
        Ok(text.to_owned())
    }
}

/// Text that may be blank.
pub struct Verbatim(pub String);

impl Word for Verbatim {
    fn parse(text: &str) -> Result<Self> {
        Ok(Self(text.to_owned()))
    }
}

pub struct Sql(pub String);

impl Key<At<Sql>> {
    pub fn text(&self) -> Option<At<String>> {
        self.value.as_ref().map(|sql| sql.with(sql.0.clone()))
    }
}

impl Word for Sql {
    fn parse(text: &str) -> Result<Self> {
        // Left alone, `region = '{var.region}'` would be valid SQL that quietly selects nothing.
        if ["{var.", "{date}", "{date:%", "{year}", "{month}", "{day}", "{hour}"].iter().any(|it| text.contains(it)) {
            let cure = "put the placeholder in `path`, or select the period's rows with `period_by`";
            return Err(Error::job("placeholders are not filled in within SQL").help(cure));
        }
        String::parse(text).map(Self)
    }
}

impl Word for TimeZone {
    fn parse(text: &str) -> Result<Self> {
        parse_zone(text).ok_or_else(|| {
            let error = not(text, "a time zone");
            let zones = TimeZoneDatabase::bundled();
            let is_near = |name: &String| name.contains('/') && strsim::osa_distance(name, text) <= 2;
            match zones.available().map(|name| name.to_string()).find(is_near) {
                Some(name) => error.help(format!("did you mean `{name}`?")),
                None => error.help("give an IANA name such as `America/Chicago`, `UTC`, or an offset such as `+08:00`"),
            }
        })
    }
}

impl Word for TimeFormat {
    fn parse(text: &str) -> Result<Self> {
        let cure = "write a strftime pattern such as \"%d.%m.%Y\", or `epoch_s`, `epoch_ms`, `epoch_us` or `excel`";
        text.parse().map_err(|cause: String| Error::job(cause).help(cure))
    }
}

impl Word for Regex {
    fn parse(text: &str) -> Result<Self> {
        Regex::new(&String::parse(text)?).map_err(|error| {
            let cause = error.to_string();
            let cause = cause.rsplit("error: ").next().unwrap_or_default();
            not(text, &format!("a regular expression: {cause}")).help("put `\\` before a sign that stands for itself")
        })
    }
}
