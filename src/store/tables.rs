//! Recognises Delta, Iceberg and Hudi tables. Their folders keep dead files, so reading one as plain Parquet would
//! count rows twice.

use futures::future::try_join_all;

use super::Location;
use super::client::Client;
use super::names::is_partition;
use crate::error::{Error, Result};

/// Delta comes first: a Delta table may also publish the others' metadata.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Format {
    Delta,
    Iceberg,
    Hudi,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Table {
    pub folder: Location,
    pub format: Format,
}

pub(super) const DELTA_LOG: &str = "_delta_log";
const HUDI_LOG: &str = ".hoodie";
const ICEBERG_LOG: &str = "metadata";

impl Table {
    /// The table whose log `file` belongs to.
    pub fn logged_by(file: &Location) -> Option<Self> {
        let log = file.parent()?;
        let format = match log.name() {
            DELTA_LOG => Format::Delta,
            HUDI_LOG => Format::Hudi,
            ICEBERG_LOG if file.name().contains(".metadata.json") || file.name().ends_with(".avro") => Format::Iceberg,
            _ => return None,
        };
        Some(Self { folder: log.parent()?, format })
    }

    pub fn is_log(folder: &Location) -> bool {
        [DELTA_LOG, HUDI_LOG, ICEBERG_LOG].contains(&folder.name())
    }

    /// The table that has `log` as its log folder.
    pub async fn with_log(client: &Client, log: Location) -> Result<Option<Self>> {
        let files = client.glance(&log).await?;
        Ok(match log.name() {
            _ if files.is_empty() => None,
            DELTA_LOG => Some(Self { folder: log.join(".."), format: Format::Delta }),
            HUDI_LOG => Some(Self { folder: log.join(".."), format: Format::Hudi }),
            // Plain data may have a folder named `metadata` too.
            _ => files.iter().filter(|file| file.parent().as_ref() == Some(&log)).find_map(Self::logged_by),
        })
    }

    /// The table at `folder` or around it, looking up through any partition folders and a few others.
    pub async fn around(client: &Client, folder: &Location) -> Result<Option<Self>> {
        const MOST_PLAIN_FOLDERS: usize = 3;
        let mut logs = Vec::new();
        let mut climbed = 0;
        for above in std::iter::successors(Some(folder.clone()), Location::parent) {
            let may_be_iceberg =
                folder.below(&above).is_some_and(|path| matches!(path.split('/').next(), Some("" | "data")));
            logs.push(above.join(DELTA_LOG));
            logs.extend(may_be_iceberg.then(|| above.join(ICEBERG_LOG)));
            logs.push(above.join(HUDI_LOG));
            climbed += usize::from(!is_partition(above.name()));
            if climbed > MOST_PLAIN_FOLDERS {
                break;
            }
        }
        let tables = try_join_all(logs.into_iter().map(|log| Self::with_log(client, log))).await?;
        Ok(tables.into_iter().flatten().next())
    }

    pub fn refusal(&self) -> Error {
        let Self { folder, format } = self;
        let cause = format!(
            "{folder} is a table in {format:?} format, and its files read as plain Parquet would include dead rows"
        );
        Error::job(cause).help(match format {
            Format::Delta => "give exactly the table's folder as the path, and choose rows with `where`",
            Format::Iceberg | Format::Hudi => {
                "tieout does not read this format; export a snapshot to Parquet and give that"
            }
        })
    }
}
