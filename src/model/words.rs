//! Numbers and texts as they stand in a sentence.

/// A number with its thousands set apart, such as `-1,234.50`.
pub fn grouped(number: impl ToString) -> String {
    let mut text = number.to_string();
    let first_digit = usize::from(text.starts_with('-'));
    let mut end = text.find('.').unwrap_or(text.len());
    while end > first_digit + 3 {
        end -= 3;
        text.insert(end, ',');
    }
    text
}

/// Such as `1 break` or `1,200 breaks`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// A share of 1 to three digits, such as `0.00125%`.
pub fn percent(share: f64) -> String {
    let rounded: f64 = format!("{:.2e}", share * 100.0).parse().unwrap_or_default();
    if rounded == 100.0 && share < 1.0 { "over 99.9%".to_owned() } else { format!("{rounded}%") }
}

/// A span in its two largest units, such as `2h 5m`.
pub fn lasting(ms: u64) -> String {
    let seconds = ms / 1000;
    let parts = [(seconds / 86_400, "d"), (seconds / 3600 % 24, "h"), (seconds / 60 % 60, "m"), (seconds % 60, "s")];
    let largest = parts.iter().skip_while(|(count, _)| *count == 0).take(2).filter(|(count, _)| *count > 0);
    match ms {
        ..1000 => format!("{ms}ms"),
        1000..60_000 => format!("{}s", (ms / 100) as f64 / 10.0),
        _ => largest.map(|(count, unit)| format!("{count}{unit}")).collect::<Vec<_>>().join(" "),
    }
}

/// A span as a job writes it, such as `30 days` or `2h 30m`.
pub fn format_span(span: jiff::SignedDuration) -> String {
    match span.as_secs() % 86_400 {
        0 => counted(span.as_secs() as u64 / 86_400, "day"),
        _ => format!("{span:#}"),
    }
}

pub fn shortened(text: &str, most_chars: usize) -> String {
    match text.char_indices().nth(most_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// `text` as YAML needs it, also inside `{ }` and `[ ]`.
pub fn yaml_word(text: &str) -> String {
    let is_plain = text.starts_with(char::is_alphabetic)
        && text.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c))
        && !text.eq_ignore_ascii_case("null");
    let escaped = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}') => {
            format!("\\u{:04x}", u32::from(c))
        }
        _ => c.to_string(),
    };
    if is_plain { text.to_owned() } else { format!("\"{}\"", text.chars().map(escaped).collect::<String>()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_digits_are_grouped() {
        assert_eq!(
            ["-123", "-1234.5678", "123456", "1234567"].map(grouped),
            ["-123", "-1,234.5678", "123,456", "1,234,567"]
        );
    }
}
