//! Where a file or folder is. Names are kept as they were typed: nothing is percent-encoded or decoded.

use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use object_store::path::Path as Key;

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Cloud {
    S3,
    Gcs,
    Azure,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Bucket {
    pub cloud: Cloud,
    /// Such as `s3://lake`.
    pub url: Arc<str>,
}

/// An absolute path on local disk, or a key in a bucket.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Location {
    bucket: Option<Bucket>,
    /// Names joined by `/`, with none at either end.
    path: String,
}

impl Location {
    pub(super) fn unstored(path: &str) -> Self {
        Self { bucket: None, path: path.to_owned() }
    }

    /// Reads a URL or a local path. A relative path starts at `base`.
    pub fn parse(text: &str, base: &Path) -> Result<Self> {
        let is_scheme = |scheme: &str| scheme.chars().all(|c| c.is_ascii_alphanumeric());
        let location = match text.split_once("://").filter(|(scheme, _)| is_scheme(scheme)) {
            None => Self::local(&base.join(text))?,
            Some((scheme, rest)) => Self::from_url(&scheme.to_ascii_lowercase(), rest, base)?,
        };
        location.key()?;
        Ok(location)
    }

    fn from_url(scheme: &str, rest: &str, base: &Path) -> Result<Self> {
        let (scheme, cloud) = match scheme {
            "file" => return Self::local(&base.join(rest.trim_prefix("localhost"))),
            "s3" | "s3a" => ("s3", Cloud::S3),
            "gs" => (scheme, Cloud::Gcs),
            "az" | "abfs" | "abfss" => (scheme, Cloud::Azure),
            _ => {
                return Err(Error::job(format!("`{scheme}://` is not a store that tieout reads"))
                    .help("use a local path, `s3://`, `gs://`, `az://` or `abfss://`"));
            }
        };
        let (name, path) = rest.split_once('/').unwrap_or((rest, ""));
        // Azure writes `container@account.dfs.core.windows.net`. The text is not quoted, as it may hold a secret.
        let allowed =
            |c: char| c.is_ascii_alphanumeric() || "-._".contains(c) || (cloud == Cloud::Azure && "@$".contains(c));
        let signed = !crate::credentials::find(&format!("{scheme}://{rest}")).is_empty();
        if name.is_empty() || !name.chars().all(allowed) || signed {
            return Err(Error::job(format!(
                "this `{scheme}://` URL must hold a bucket's name and a path, and nothing else"
            ))
            .help(format!("write `{scheme}://bucket/path`; credentials and endpoints come from the environment")));
        }
        let bucket = Bucket { cloud, url: format!("{scheme}://{name}").into() };
        Ok(Self { bucket: Some(bucket), path: String::new() }.join(path))
    }

    pub(super) fn local(path: &Path) -> Result<Self> {
        let unusable = |error| Error::input(format!("cannot resolve {}: {error}", path.display()));
        let mut resolved = PathBuf::new();
        for component in std::path::absolute(Path::new(".").join(path)).map_err(unusable)?.components() {
            if component != Component::ParentDir {
                resolved.push(component);
                continue;
            }
            // As in a shell, `link/..` is the parent of the link's target.
            if resolved.is_symlink() {
                resolved = resolved.canonicalize().map_err(unusable)?;
            }
            resolved.pop();
        }
        let Some(text) = resolved.to_str() else {
            return Err(Error::input(format!("the name {} is not UTF-8", resolved.display())).help("rename it"));
        };
        Ok(Self { bucket: None, path: String::new() }.join(text))
    }

    /// The location of `relative`, whose names are separated by `/`, below this one.
    pub fn join(&self, relative: &str) -> Self {
        let mut names: Vec<&str> = self.path.split_terminator('/').collect();
        for name in relative.split('/') {
            match name {
                "" | "." => {}
                ".." => drop(names.pop()),
                _ => names.push(name),
            }
        }
        Self { bucket: self.bucket.clone(), path: names.join("/") }
    }

    /// The last name of the path; empty at the top of a bucket or disk.
    pub fn name(&self) -> &str {
        self.path.rsplit_once('/').map_or(&self.path, |(_, name)| name)
    }

    pub fn is_local(&self) -> bool {
        self.bucket.is_none()
    }

    /// The folder that holds this location.
    pub fn parent(&self) -> Option<Self> {
        (!self.path.is_empty()).then(|| self.join(".."))
    }

    /// The path from `folder` down to this location, if it is that folder or lies below it.
    pub fn below(&self, folder: &Self) -> Option<&str> {
        let rest = self.path.strip_prefix(&folder.path).filter(|_| self.bucket == folder.bucket)?;
        if rest.is_empty() || folder.path.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
    }

    pub(super) fn bucket(&self) -> Option<&Bucket> {
        self.bucket.as_ref()
    }

    pub(super) fn on_disk(&self) -> Option<PathBuf> {
        self.is_local().then(|| Path::new("/").join(&self.path))
    }

    pub(super) fn key(&self) -> Result<Key> {
        Key::parse(&self.path)
            .map_err(|_| Error::job(format!("the path {:?} holds a control character", self.to_string())))
    }

    /// Another key of the same store.
    pub(super) fn with_key(&self, key: &Key) -> Self {
        Self { bucket: self.bucket.clone(), path: key.to_string() }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.bucket.as_ref().map_or("", |bucket| &bucket.url), self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<String> {
        Location::parse(text, Path::new("/jobs/daily")).map(|location| location.to_string())
    }

    #[test]
    fn names_stay_as_they_were_typed() {
        for (text, shown) in [
            ("../data/./a.csv", "/jobs/data/a.csv"),
            ("", "/jobs/daily"),
            ("t=10:00/a%20b #1 [订单].csv", "/jobs/daily/t=10:00/a%20b #1 [订单].csv"),
            ("file:///data/a%2Fb/", "/data/a%2Fb"),
            ("S3A://lake/a/../b c%41/?.csv", "s3://lake/b c%41/?.csv"),
            ("gs://lake", "gs://lake/"),
            ("abfss://lake@shop.dfs.core.windows.net/a", "abfss://lake@shop.dfs.core.windows.net/a"),
        ] {
            assert_eq!(parse(text).unwrap(), shown);
            assert_eq!(parse(shown).unwrap(), shown);
        }
    }

    #[test]
    fn a_url_with_a_secret_is_refused_without_quoting_it() {
        for text in [
            "s3://key:hunter2@lake/a",
            "s3://key:hun/ter2@lake",
            "az://lake/a?sv=1&sig=hunter2",
            "https://u:hunter2@x/a",
        ] {
            let message = parse(text).unwrap_err().to_string();
            assert!(!message.contains("hun"), "{message}");
        }
    }
}
