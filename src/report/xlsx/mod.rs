//! `report.xlsx`: the workpaper. The same run gives the same bytes.

mod lists;
mod pages;
mod sheet;
mod statements;
mod style;
mod value;

use rust_xlsxwriter::{DocProperties, ExcelDateTime, Workbook, XlsxError};

use super::{Dossier, printable};
use crate::error::{Error, Result};
use crate::model::{ALL_PERIODS, Summary, shortened};

pub const FILE: &str = "report.xlsx";
/// Every run waits for its workbook, and higher levels save few bytes.
const COMPRESSION_LEVEL: u8 = 2;

type Written<T = ()> = std::result::Result<T, XlsxError>;

pub fn render(dossier: &Dossier) -> Result<Vec<u8>> {
    workbook(dossier).map_err(|error| Error::internal(format!("cannot make {FILE}: {error}")))
}

fn workbook(dossier: &Dossier) -> Written<Vec<u8>> {
    let (summary, mut cuts) = (&dossier.summary, Vec::new());
    let breaks = lists::sheets(&lists::BREAKS, dossier, &mut cuts)?;
    let open_items = lists::sheets(&lists::OPEN_ITEMS, dossier, &mut cuts)?;
    let first = [pages::summary(summary, &cuts)?, statements::bridge(summary)?];
    let last = [statements::roll_forward(summary)?, pages::basis(dossier)?];

    let mut workbook = Workbook::new();
    first.into_iter().chain(breaks).chain(open_items).chain(last).for_each(|sheet| workbook.push_worksheet(sheet));
    let properties = DocProperties::new()
        .set_title(shortened(&printable(&subtitle(summary)), 200))
        .set_author("tieout")
        .set_creation_datetime(&ExcelDateTime::from_timestamp(summary.started_at.as_second())?)
        .set_custom_property("Run", summary.run.as_str());
    workbook.set_properties(&properties).set_zip_compression_level(COMPRESSION_LEVEL).save_to_buffer()
}

fn subtitle(summary: &Summary) -> String {
    if summary.period == ALL_PERIODS { summary.job.clone() } else { format!("{}, {}", summary.job, summary.period) }
}
