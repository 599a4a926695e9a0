//! What a name alone says: that a file is not data, that a folder is a Hive partition, that a file is a part.

use super::disk::is_staged;

pub(super) const FOLDER_MARKER: &str = "a folder marker";
pub(super) const MANIFEST: &str = "a manifest";

pub(super) fn is_hidden(name: &str) -> bool {
    name.starts_with(['_', '.'])
}

pub(super) fn is_partition(folder: &str) -> bool {
    folder.find('=').is_some_and(|at| at > 0)
}

/// Redshift writes `PREFIXmanifest` and Athena `QUERY_ID-manifest.csv`. A `cargo-manifest.csv` is data.
pub(super) fn is_manifest(name: &str) -> bool {
    let is_query_id = |id: &str| id.len() == 36 && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    name.ends_with("manifest") || name == "manifest.json" || name.strip_suffix("-manifest.csv").is_some_and(is_query_id)
}

/// Why the file at `path`, which is relative to what the user gave, is not data. `spelt_out` tells the hidden names
/// that the user asked for.
pub(super) fn reason_to_ignore(path: &str, spelt_out: impl Fn(&str) -> bool) -> Option<&'static str> {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    let lower = name.to_lowercase();
    let hides = |name: &str| is_hidden(name) && !spelt_out(name);
    if folders.split('/').any(|folder| hides(folder) && !is_partition(folder)) {
        Some("in a folder whose name starts with `_` or `.`")
    } else if name.ends_with("_$folder$") {
        Some(FOLDER_MARKER)
    } else if hides(name) {
        Some("its name starts with `_` or `.`")
    } else if [".crc", ".md5", ".sha1", ".sha256", ".sha512"].iter().any(|end| lower.ends_with(end)) {
        Some("a checksum")
    } else if is_manifest(&lower) {
        Some(MANIFEST)
    } else if lower.ends_with(".metadata") {
        Some("Athena's metadata")
    } else if name.starts_with("~$") {
        Some("an Excel lock file")
    } else if lower == "thumbs.db" || lower == "desktop.ini" {
        Some("a Windows folder setting")
    } else if is_staged(name) && name.contains('.') {
        Some("an unfinished write")
    } else {
        None
    }
}

/// Whether `prefix` + `rest` is a part of the export `prefix`, and not another name that happens to begin with it:
/// `day-1` must not take `day-10.csv`, nor `a.csv` take `a.csv.bak`.
pub(super) fn is_part(prefix: &str, rest: &str) -> bool {
    let after_digits = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    let redshift = match rest.len() - after_digits.len() {
        0 => rest == "manifest",
        3 => rest.starts_with('0') && (after_digits.is_empty() || after_digits.starts_with('.')),
        4 => after_digits.starts_with("_part_"),
        _ => false,
    };
    let numbered = rest.strip_prefix(['_', '-']).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    redshift || numbered || prefix.ends_with(['_', '-'])
}

/// The keys and values of the Hive folders in a file's relative `path`.
pub(super) fn partitions(path: &str) -> Vec<(String, Option<String>)> {
    let folders = path.rsplit_once('/').map_or("", |(folders, _)| folders);
    let decode = |folder: &str| {
        // A form's encoding differs from Hive's only in giving these two a meaning.
        let escaped = folder.replace('+', "%2B").replace('&', "%26");
        let (key, value) = url::form_urlencoded::parse(escaped.as_bytes()).into_owned().next()?;
        Some((key, Some(value).filter(|value| value != "__HIVE_DEFAULT_PARTITION__")))
    };
    folders.split('/').filter(|folder| is_partition(folder)).filter_map(decode).collect()
}
