//! A store's error as a message that names the place and holds no credential.

use itertools::Itertools;

use super::Location;
use crate::error::Error;

pub(super) fn failure(verb: &str, location: &Location, error: &(dyn std::error::Error + 'static)) -> Error {
    let cause = describe(error);
    let failure = Error::input(format!("cannot {verb} {location}: {cause}")).shareable();
    match location.is_local() {
        true => failure,
        false if is_denied(error) => failure.help("check the credentials, and that they give access to this path"),
        false => failure.help("check the bucket's name, the region, the endpoint and the credentials"),
    }
}

/// Whether the store answered that access is not allowed. A listing reports that only in its text.
pub(super) fn is_denied(error: &(dyn std::error::Error + 'static)) -> bool {
    let text = error.to_string();
    ["403 Forbidden", "401 Unauthorized", "Permission denied"].iter().any(|sign| text.contains(sign))
}

/// The error and its root cause.
pub(super) fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let text = error.to_string();
    let root = std::iter::successors(error.source(), |error| error.source()).last().map(ToString::to_string);
    match root.filter(|root| !text.contains(root)) {
        Some(root) => format!("{}: {}", redact(&text), redact(&root)),
        None => redact(&text),
    }
}

/// A URL may carry a password or a signature, and a server's XML answer may echo keys and tokens.
fn redact(text: &str) -> String {
    let (text, answer) = text.split_at(text.find("<?xml").or_else(|| text.find("<Error")).unwrap_or(text.len()));
    let element = |name: &str| answer.split_once(&format!("<{name}>"))?.1.split(['<', '\n']).next();
    let words = text.split_whitespace().map(|word| match word.split_once("://") {
        Some((scheme, rest)) if scheme.ends_with("http") || scheme.ends_with("https") => {
            let rest = rest.split_once('?').map_or(rest, |(rest, _)| rest);
            format!("{scheme}://{}", rest.rsplit_once('@').map_or(rest, |(_, rest)| rest))
        }
        _ => word.to_owned(),
    });
    words.chain(element("Code").map(|code| format!("{code}."))).chain(element("Message").map(str::to_owned)).join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn secrets_are_taken_out() {
        let text = "GET https://me:secret@host/a?sig=secret failed: <?xml version=\"1.0\"?><Error><Code>BadKey</Code>\
                    <Message>No such key.</Message><AWSAccessKeyId>secret</AWSAccessKeyId></Error>";
        assert_eq!(super::redact(text), "GET https://host/a failed: BadKey. No such key.");
    }
}
