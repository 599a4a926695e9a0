use jiff::tz::{Offset, TimeZone, TimeZoneDatabase};

/// Reads an IANA name, `UTC`, `Z`, or an offset such as `+08:00`, `+0800`, `-07` or `UTC+8`.
///
/// Names come from the bundled data, so that a job gives the same answer on every machine.
pub fn parse_zone(text: &str) -> Option<TimeZone> {
    let text = text.trim().to_ascii_uppercase();
    let offset = text.strip_prefix("UTC").or_else(|| text.strip_prefix("GMT")).unwrap_or(&text);
    match offset.split_at_checked(1) {
        Some(("+", size)) => Some(parse_offset(size)?.to_time_zone()),
        Some(("-", size)) => Some(parse_offset(size)?.negate().to_time_zone()),
        _ if text == "Z" => Some(TimeZone::UTC),
        _ => TimeZoneDatabase::bundled().get(&text).ok().filter(|zone| !zone.is_unknown()),
    }
}

fn parse_offset(size: &str) -> Option<Offset> {
    let (hours, minutes) = match size.split_once(':') {
        Some(parts) => parts,
        None if size.len() == 4 => size.split_at_checked(2)?,
        None => (size, "00"),
    };
    if hours.len() > 2 || minutes.len() != 2 || !hours.bytes().chain(minutes.bytes()).all(|b| b.is_ascii_digit()) {
        return None;
    }
    let (hours, minutes) = (hours.parse::<i32>().ok()?, minutes.parse::<i32>().ok()?);
    Offset::from_seconds(hours * 3600 + minutes * 60).ok().filter(|_| hours <= 18 && minutes < 60)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_offsets_are_read_and_nothing_is_guessed() {
        let minutes = |text| Some(parse_zone(text)?.to_offset("2026-01-15T00:00Z".parse().unwrap()).seconds() / 60);
        for text in ["Asia/Shanghai", " asia/shanghai ", "+08:00", "+0800", "+08", "UTC+8", "GMT+8:00", "Etc/GMT-8"] {
            assert_eq!(minutes(text), Some(480), "{text}");
        }
        assert_eq!(["UTC", "Z", "-07", "-03:30"].map(minutes), [0, 0, -420, -210].map(Some));
        for text in ["", "CST", "PDT", "IST", "8", "+", "+530", "+8:5", "+25", "+08:60", "+-8", "+é00", "Etc/Unknown"]
        {
            assert_eq!(minutes(text), None, "{text}");
        }
    }
}
