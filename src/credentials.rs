//! Passwords and signatures that were written into a URL.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// The user and password before a host, or a query that signs or authorises.
static IN_URL: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let query = r#"\?((?:[^\s'"]*&)?[a-z0-9_-]*(?:sig|signature|token|password|secret|credential|key)=[^\s'"]+)"#;
    Regex::new(&format!(r#"(?i)://([^\s/:@{{]*:[^\s@]+)@|://[^\s?]*{query}"#)).ok()
});

/// Where `text` holds credentials.
pub fn find(text: &str) -> Vec<Range<usize>> {
    let may_hold = text.contains("://") && text.contains(['@', '?']);
    let pattern = may_hold.then(|| IN_URL.as_ref()).flatten();
    let found = pattern.into_iter().flat_map(|pattern| pattern.captures_iter(text));
    found.filter_map(|parts| Some(parts.get(1).or(parts.get(2))?.range())).collect()
}

/// `text` with a star for each byte of a credential, so that places in it stay where they are.
pub fn starred(text: &str) -> String {
    let mut text = text.to_owned();
    find(&text).into_iter().for_each(|bytes| text.replace_range(bytes.clone(), &"*".repeat(bytes.len())));
    text
}

#[cfg(test)]
mod tests {
    use super::starred;

    #[test]
    fn only_credentials_are_starred() {
        assert_eq!(starred("s3://me:a/b@lake/x"), "s3://******@lake/x");
        assert_eq!(starred("'az://c/x?sv=1&SIG=ab', b"), "'az://c/x?***********', b");
        for harmless in ["abfss://c@account.dfs.core.windows.net/{date:%Y}/a@b", "s3://lake/part-?.csv"] {
            assert_eq!(starred(harmless), harmless);
        }
    }
}
