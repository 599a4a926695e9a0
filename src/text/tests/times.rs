use jiff::SignedDuration;
use jiff::civil::{DateTime, date};
use proptest::prelude::*;

use super::{assert_says, seeded};
use crate::error::{Fault, Result};
use crate::text::{Read, TimeFormat, TimeStyle, TimeSurvey};

const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

fn settle(cells: &[impl AsRef<str>], format: Option<&str>) -> Result<TimeStyle> {
    let mut survey = TimeSurvey::new(format.map(|format| format.parse().unwrap()));
    cells.iter().for_each(|cell| survey.see(cell.as_ref()));
    survey.settle()
}

fn shown(style: &TimeStyle, cell: &str) -> String {
    match style.read(cell) {
        Read::Value(moment) => {
            let time = EPOCH + SignedDuration::new(moment.seconds, moment.nanos as i32);
            let offset = moment.offset_seconds.map(|seconds| format!(" {}m", seconds / 60)).unwrap_or_default();
            format!("{}{offset}", time.to_string().trim_end_matches("T00:00:00"))
        }
        other => format!("{other:?}"),
    }
}

fn alone(cell: &str, format: Option<&str>) -> String {
    shown(&settle(&[cell], format).unwrap(), cell)
}

#[test]
fn a_day_has_many_spellings() {
    let cells = [
        "2026-03-14",
        " 2026/3/14 ",
        "2026.03.14",
        "14.03.2026",
        "14. 3. 2026",
        "3/14/2026",
        "03-14-26",
        "20260314",
        "14-Mar-2026",
        "14-MAR-26",
        "14MAR2026",
        "14 March 2026",
        "March 14, 2026",
        "Sat, Mar. 14th 2026",
        "2026-Mar-14",
        "2026年3月14日",
    ];
    for cell in cells {
        assert_eq!(alone(cell, None), "2026-03-14", "{cell}");
    }
    assert_eq!([alone("0001-01-01", None), alone("9999-12-31", None)], ["0001-01-01", "9999-12-31"]);
}

#[test]
fn so_have_times_and_offsets() {
    for (cell, expected) in [
        ("2026-03-14T09:05:07Z", "09:05:07 0m"),
        ("2026-03-14 09:05:07.25 UTC", "09:05:07.25 0m"),
        ("2026-03-14 09:05:07+02", "09:05:07 120m"),
        ("2026-03-14 09:05:07 -0330", "09:05:07 -210m"),
        ("2026-03-14T09:05+05:30[Asia/Kolkata]", "09:05:00 330m"),
        ("2026-03-14 09:05:07,123456789000", "09:05:07.123456789"),
        ("2026-03-14 09:05:07 +0000 UTC", "09:05:07 0m"),
        ("3/14/2026 12:05 AM", "00:05:00"),
        ("March 14, 2026 at 1:05:07\u{202f}pm GMT+8", "13:05:07 480m"),
        ("14-MAR-26 09.05.07.000000 PM", "21:05:07"),
        ("20260314090507", "09:05:07"),
        ("20260314T090507Z", "09:05:07 0m"),
    ] {
        assert_eq!(alone(cell, None), format!("2026-03-14T{expected}"), "{cell}");
    }
}

#[test]
fn what_is_not_a_time_is_never_read_as_one() {
    let cells = [
        "",
        "46095",
        "1773479107",
        "2026-02-30",
        "0000-01-01",
        "13/13/2026",
        "14/03-2026",
        "March 2026",
        "2026-03-14 25:00",
        "2026-03-14 13:00 PM",
        "2026-03-14 09:05:07 CST",
        "2026-03-14 09:05:07.1234567891",
        "2026-03-14x",
        "1710120509.05",
    ];
    for cell in cells {
        assert_eq!(alone(cell, None), "Unreadable", "{cell}");
    }
}

#[test]
fn the_order_is_settled_for_the_column_or_asked_for() {
    assert_eq!(shown(&settle(&["02/03/2026", "14/03/2026"], None).unwrap(), "02/03/2026"), "2026-03-02");
    assert_eq!(shown(&settle(&["02/03/2026", "03/14/2026"], None).unwrap(), "02/03/2026"), "2026-02-03");
    assert_eq!(alone("03/03/2026", None), "2026-03-03");
    for (cells, words) in [
        (&["02.03.2026 9:05 PM", "2026-03-14"][..], ["format: \"%d.%m.%Y %I:%M %p\"", "format: \"%m.%d.%Y %I:%M %p\""]),
        (&["14/03/26"], ["%d/%m/%y", "%y/%m/%d"]),
        (&["14/03/2026", "03/14/2026"], ["`03/14/2026`, `14/03/2026`", "format"]),
    ] {
        assert_says(&settle(cells, None).unwrap_err(), Fault::Job, &words);
    }
}

#[test]
fn a_declared_format_reads_every_cell_and_iso_too() {
    for (format, cell, expected) in [
        ("%d/%m/%Y", "02/03/2026", "2026-03-02"),
        ("%d/%m/%Y", "2026-03-02", "2026-03-02"),
        ("%d/%m/%Y", "03/14/2026", "Unreadable"),
        ("%d/%m/%Y", "02/03/26", "Unreadable"),
        ("%Y-%d-%m", "2026-02-03", "2026-03-02"),
        ("%d.%m.%y %I:%M %p %z", "02.03.26 9:05 PM +0100", "2026-03-02T21:05:00 60m"),
        ("%Y%m%d%H%M%S", "20260302090507", "2026-03-02T09:05:07"),
        ("epoch_s", "-0.5", "1969-12-31T23:59:59.5 0m"),
        ("epoch_ms", "1773479107250", "2026-03-14T09:05:07.25 0m"),
        ("epoch_us", "1773479107000001", "2026-03-14T09:05:07.000001 0m"),
        ("excel", "46095", "2026-03-14"),
        ("excel", "46095,3785532407", "2026-03-14T09:05:07"),
        ("excel", "20260314", "Unreadable"),
        ("epoch_s", "1773479107250", "Unreadable"),
    ] {
        assert_eq!(alone(cell, Some(format)), expected, "{format} {cell}");
    }
    for format in ["", "dd/MM/yyyy", "%d/%M/%Y", "%Y-%m", "%F %I:%M", "%F %T %Z", "%F %!", "%", "epoch"] {
        assert!(format.parse::<TimeFormat>().is_err(), "{format}");
    }
}

const PATTERNS: &[&str] =
    &["%Y-%m-%dT%T", "%Y/%-m/%-d %-H:%M:%S", "%B %-d, %Y %-I:%M:%S %p", "%d-%b-%Y %T", "%Y%m%d%H%M%S"];
const CELL: &str = "([0-3]?[0-3]/[01]?[1-3]/(20)?[0-3][12]|2026-03-1[0-9])( 09:05:07(\\.[0-9]{6,7})?(Z|\\+02)?)?";

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_time_is_read_back_as_it_was_written(
        seconds in -62_135_596_800i64..253_402_300_800,
        pattern in prop::sample::select(PATTERNS),
    ) {
        let time = EPOCH + SignedDuration::from_secs(seconds);
        let cell = time.strftime(pattern).to_string();
        prop_assert_eq!(alone(&cell, None), time.to_string().replace("T00:00:00", ""));
    }

    #[test]
    fn order_and_splitting_do_not_change_the_style(cells in prop::collection::vec(CELL, 0..5)) {
        let mut merged = TimeSurvey::new(None);
        for cell in cells.iter().rev() {
            let mut survey = TimeSurvey::new(None);
            survey.see(cell);
            merged.merge(survey);
        }
        prop_assert_eq!(merged.settle().map_err(|e| e.to_string()), settle(&cells, None).map_err(|e| e.to_string()));
    }

    #[test]
    fn a_cell_surprises_exactly_when_it_would_have_changed_the_style(
        mut cells in prop::collection::vec(CELL, 0..3),
        late in prop_oneof![2 => CELL, 1 => "[-0-9/.:, TZ+年]{0,24}", 1 => "\\PC{0,12}"],
    ) {
        let Ok(before) = settle(&cells, None) else { return Ok(()) };
        cells.push(late.clone());
        let after = settle(&cells, None).ok();
        prop_assert_eq!(before.read(&late) == Read::Surprise, after.as_ref() != Some(&before));
        prop_assert!(after.is_none_or(|style| cells.iter().all(|cell| style.read(cell) != Read::Surprise)));
    }
}
