//! The workbook, read back as a spreadsheet would, and `tieout report`.

use std::fs;
use std::io::{Cursor, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use calamine::{Data, Range, Reader, Xlsx};
use itertools::Itertools;
use regex::Regex;
use serde_json::Value;
use tempfile::TempDir;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

const JOB: &str = "\
name: shop
period: { every: day, timezone: UTC }
sources:
  orders: &columns
    path: orders.csv
    columns:
      id: { from: id, type: integer }
      amount: { from: amount, currency: { from: currency } }
      at: { from: at, type: timestamp }
      note: note
  支付: { <<: *columns, path: payments.csv }
checks:
  paid:
    match: { left: orders, right: 支付, key: [id] }
";
/// As floats, 0.10 + 0.20 is not 0.30. The rupiah have more digits than Excel.
const ORDERS: &str = "\
1,1234567.10,EUR,2026-03-01 10:00:00.250,a
2,0.20,EUR,1899-01-01 00:00:00,a
3,500,JPY,2026-03-01 10:00:00.000001,a
4,12345678901234567.89,IDR,,a
";
const PAYMENTS: &str = "\
1,1234567.00,EUR,2026-03-01 10:00:00.250,a
4,12345678901234567.88,IDR,,a
5,-7.50,USD,,a
";
const HOSTILE: [&str; 7] =
    ["=1+1", "@SUM(A1)", "-2+3", "+cmd|' /C calc'!A0", "https://example.com/a", "<b>支付</b> | [a](b)", "_x0041_\u{1}"];

struct Run {
    home: TempDir,
    folder: PathBuf,
    summary: Value,
}

impl Run {
    fn of(job: &str, orders: &str, payments: &str) -> Self {
        let home = TempDir::new().unwrap();
        fs::write(home.path().join("job.yaml"), job).unwrap();
        for (name, rows) in [("orders.csv", orders), ("payments.csv", payments)] {
            fs::write(home.path().join(name), format!("id,amount,currency,at,note\n{rows}")).unwrap();
        }
        Self::in_home(home, i32::from(orders != payments))
    }

    fn in_home(home: TempDir, exit: i32) -> Self {
        let printed = tieout(home.path(), &["run", "job.yaml", "--period", "2026-03-01", "--json"], exit);
        let summary: Value = serde_json::Deserializer::from_str(&printed).into_iter().next().unwrap().unwrap();
        Self { folder: summary["path"].as_str().unwrap().into(), summary, home }
    }

    /// One mismatch for each note.
    fn with_notes(notes: &[&str]) -> Self {
        let rows = |note: &dyn Fn(&str) -> String| {
            notes.iter().enumerate().map(|(id, own)| format!("{id},-1.50,EUR,,\"{}\"\n", note(own))).join("")
        };
        Self::of(JOB, &rows(&str::to_owned), &rows(&|_| "plain".to_owned()))
    }

    fn bytes(&self) -> Vec<u8> {
        fs::read(self.folder.join("report.xlsx")).unwrap()
    }

    fn book(&self) -> Xlsx<Cursor<Vec<u8>>> {
        Xlsx::new(Cursor::new(self.bytes())).unwrap()
    }

    fn sheet(&self, name: &str) -> Range<Data> {
        self.book().worksheet_range(name).unwrap()
    }

    fn part(&self, name: &str) -> String {
        std::io::read_to_string(ZipArchive::new(Cursor::new(self.bytes())).unwrap().by_name(name).unwrap()).unwrap()
    }

    #[track_caller]
    fn report(&self, flags: &[&str], exit: i32) -> String {
        tieout(self.home.path(), &[&["report", self.folder.to_str().unwrap()], flags].concat(), exit)
    }

    fn rendered(&self, format: &str, file: &str) -> String {
        self.report(&["--format", format, "--out", "again"], 0);
        fs::read_to_string(self.home.path().join("again").join(file)).unwrap()
    }
}

/// Standard output, then standard error.
#[track_caller]
fn tieout(home: &Path, arguments: &[&str], exit: i32) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_tieout")).args(arguments).current_dir(home).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(exit), "{printed}");
    printed
}

fn text(text: &str) -> Data {
    Data::String(text.to_owned())
}

fn says(sheet: &Range<Data>, words: &str) -> bool {
    sheet.used_cells().any(|(.., cell)| cell.to_string().contains(words))
}

/// The cells below a heading.
fn column(sheet: &Range<Data>, heading: &str) -> Vec<Data> {
    let (row, column, _) = sheet.used_cells().find(|(.., cell)| **cell == text(heading)).expect(heading);
    sheet.rows().skip(row + 1).map(|cells| cells[column].clone()).collect()
}

/// The cell under `heading` in the row that `label` names in the column `labels`.
fn cell(sheet: &Range<Data>, heading: &str, (labels, label): (&str, &str)) -> Data {
    let row = column(sheet, labels).iter().position(|cell| *cell == text(label)).expect(label);
    column(sheet, heading).swap_remove(row)
}

fn figure(sheet: &Range<Data>, heading: &str, label: &str) -> Data {
    let column = sheet.used_cells().find(|(.., cell)| **cell == text(heading)).expect(heading).1;
    sheet.rows().find(|cells| cells[0] == text(label)).expect(label)[column].clone()
}

#[track_caller]
fn assert_same_figures(book: &mut Xlsx<Cursor<Vec<u8>>>, summary: &Value) {
    let [bridge, roll] = ["Bridge", "Roll-forward"].map(|name| book.worksheet_range(name).unwrap());
    let check = &summary["checks"]["paid"];
    assert_eq!(check["bridge"].as_array().unwrap().len(), 4);
    for line in check["bridge"].as_array().unwrap() {
        let heading = format!("amount {}", line["currency"].as_str().unwrap());
        for (label, key) in [
            ("Total of orders", "left"),
            ("Less total of 支付", "right"),
            ("Difference", "difference"),
            ("Total of outcomes", "difference"),
        ] {
            let exact = line[key].as_str().unwrap();
            let expected = if exact.len() > 16 { text(exact) } else { Data::Float(exact.parse().unwrap()) };
            assert_eq!(figure(&bridge, &heading, label), expected, "{heading}: {label}");
        }
        assert_eq!(figure(&bridge, &heading, "Not accounted for"), Data::Float(0.0));
        assert_eq!(figure(&bridge, &heading, "Proof"), text("Balances"));
    }
    let closing = Data::Float(check["open_items"]["closing"]["count"].as_f64().unwrap());
    assert_eq!(figure(&roll, "Items", "Closing"), closing);
    assert_eq!(figure(&roll, "amount EUR", "Total by age"), Data::Float(0.3));
    assert_eq!(figure(&roll, "amount EUR", "Proof"), text("Balances"));
}

#[test]
fn the_bridge_has_formulas_with_the_figures_of_the_summary() {
    let run = Run::of(JOB, ORDERS, PAYMENTS);
    assert_same_figures(&mut run.book(), &run.summary);
    let formulas = run.book().worksheet_formula("Bridge").unwrap();
    let formulas = formulas.used_cells().map(|(.., formula)| formula.as_str()).collect_vec();
    assert!(formulas.contains(&"ROUND(B6-B7,2)") && formulas.contains(&"ROUND(D6-D7,0)"), "{formulas:?}");
    // Column C has the rupiah.
    assert!(!formulas.iter().any(|formula| formula.contains("(C")), "{formulas:?}");
    assert!(says(&run.sheet("Bridge"), "amount IDR has too many digits"));
}

#[test]
fn values_keep_their_types_where_excel_can_hold_them() {
    let breaks = Run::of(JOB, ORDERS, PAYMENTS).sheet("Breaks");
    let of = |id, heading| cell(&breaks, heading, ("id", id));
    assert_eq!(of("1", "amount (orders)"), Data::Float(1234567.1));
    assert_eq!(of("5", "amount (支付)"), Data::Float(-7.5));
    assert_eq!(of("4", "amount (orders)"), text("12345678901234567.89"));
    let Data::DateTime(time) = of("1", "at (orders)") else { panic!("not a time") };
    assert_eq!(time.to_ymd_hms_milli(), (2026, 3, 1, 10, 0, 0, 250));
    assert_eq!(of("2", "at (orders)"), text("1899-01-01 00:00:00"));
    assert_eq!(of("3", "at (orders)"), text("2026-03-01 10:00:00.000001"));
}

#[test]
fn lists_can_be_filled_in_and_traced_to_their_run() {
    let run = Run::of(&JOB.replace("id: {", "Comment: {").replace("[id]", "[Comment]"), ORDERS, PAYMENTS);
    for sheet in ["Breaks", "Open items"].map(|name| run.sheet(name)) {
        assert_eq!(column(&sheet, "Check"), vec![text("paid"); 5]);
        assert_eq!(column(&sheet, "Break ID").iter().map(Data::to_string).unique().count(), 5);
        assert!(column(&sheet, "Comment (field)").contains(&text("5")));
        for heading in ["Action", "Assignee", "Comment", "Until", "Attribution"] {
            assert_eq!(column(&sheet, heading), vec![Data::Empty; 5]);
        }
    }
    let breaks = run.part("xl/worksheets/sheet3.xml");
    assert!(
        ["assign,explain,write-off,reopen", "<autoFilter", "state=\"frozen\""].iter().all(|it| breaks.contains(it))
    );
    let id = run.summary["run"].as_str().unwrap();
    assert!(run.sheet("Summary").rows().any(|cells| cells[..2] == [text("Run"), text(id)]));
    assert!(run.part("docProps/custom.xml").contains(&format!("name=\"Run\"><vt:lpwstr>{id}<")));
}

#[test]
fn a_clean_run_says_so() {
    let run = Run::of(JOB, ORDERS, ORDERS);
    assert!(says(&run.sheet("Summary"), "PASS") && says(&run.sheet("Summary"), "Reviewed by"));
    assert!(says(&run.sheet("Breaks"), "There are no breaks."));
    assert_eq!(run.rendered("csv", "breaks-paid.csv"), "\u{feff}outcome,break_id\n");
}

#[test]
fn data_is_never_a_formula_a_link_or_markup() {
    let run = Run::with_notes(&HOSTILE);
    let notes = column(&run.sheet("Breaks"), "note (orders)");
    assert!(HOSTILE.iter().all(|note| notes.contains(&text(note))), "{notes:?}");
    let breaks = run.part("xl/worksheets/sheet3.xml");
    assert!(!breaks.contains("<f>") && !breaks.contains("<hyperlink"));

    let csv = run.rendered("csv", "breaks-paid.csv");
    assert!(HOSTILE[..4].iter().all(|note| csv.contains(&format!(",'{note},"))), "{csv}");
    assert!(csv.contains(",-1.50,") && csv.contains(",https://example.com/a,"), "{csv}");

    let markdown = run.rendered("md", "report.md");
    for escaped in [r"\<b\>支付\</b\> \| \[a\](b)", r"https\://example.com/a", r"\@SUM", "| -10.50 |"] {
        assert!(markdown.contains(escaped), "{escaped}\n{markdown}");
    }
}

#[test]
fn text_too_long_for_a_cell_is_cut_with_a_notice() {
    let long = "😀".repeat(20_000);
    let run = Run::with_notes(&[&long]);
    let shown = column(&run.sheet("Breaks"), "note (orders)")[0].to_string();
    assert!(shown.starts_with("[Cut from 20,000 characters") && shown.encode_utf16().count() <= 32_767);
    assert!(run.rendered("csv", "breaks-paid.csv").contains(&long));
}

#[test]
fn a_cut_list_says_so_and_the_csv_has_every_break() {
    let run = Run::with_notes(&["other"; 2500]);
    let listed = column(&run.sheet("Breaks"), "Break ID").len();
    let notice = format!("{},{:03} of 2,500 breaks are listed", listed / 1000, listed % 1000);
    assert!(says(&run.sheet("Breaks"), &notice) && says(&run.sheet("Summary"), &notice));
    assert_eq!(run.rendered("csv", "breaks-paid.csv").lines().unique().count(), 2501);
    assert!(run.rendered("md", "report.md").contains("10 of 2,500 breaks"));
}

#[test]
fn checks_with_long_names_get_sheets_of_their_own() {
    let names = ["a", "b"].map(|end| format!("paid-orders-against-the-gateway-{end}"));
    let checks =
        names.iter().map(|name| format!("  {name}: {{ match: {{ left: orders, right: 支付, key: [id] }} }}\n"));
    let run = Run::of(&format!("{JOB}{}", checks.collect::<String>()), ORDERS, PAYMENTS);
    assert_eq!(column(&run.sheet("Breaks 2 paid-orders-against-t…"), "Check")[0], text(&names[0]));
    assert_eq!(column(&run.sheet("Breaks 3 paid-orders-against-t…"), "Check")[0], text(&names[1]));
}

#[test]
fn report_gives_the_same_bytes_and_spares_a_changed_workbook() {
    let run = Run::of(JOB, ORDERS, PAYMENTS);
    for name in ["job.yaml", "orders.csv", "payments.csv"] {
        fs::remove_file(run.home.path().join(name)).unwrap();
    }
    let again = run.home.path().join("report-shop-2026-03-01/report.xlsx");
    for _ in 0..2 {
        run.report(&[], 0);
        assert!(fs::read(&again).unwrap() == run.bytes());
    }
    assert!(fs::read(again.with_extension("html")).unwrap() == fs::read(run.folder.join("report.html")).unwrap());
    fs::write(&again, "comments").unwrap();
    assert!(run.report(&[], 2).contains("--force"));
    run.report(&["--format", "md,csv"], 0);
    assert_eq!(fs::read(&again).unwrap(), b"comments");
    run.report(&["--force"], 0);
    assert!(fs::read(&again).unwrap() == run.bytes());
}

#[test]
fn report_never_writes_into_a_run() {
    let [run, other] = [(); 2].map(|()| Run::of(JOB, ORDERS, PAYMENTS));
    let link = run.home.path().join("link");
    std::os::unix::fs::symlink(run.folder.join("diffs"), &link).unwrap();
    for place in [run.folder.clone(), other.folder.join("new/deeper"), link.join("new")] {
        assert!(run.report(&["--format", "md", "--out", place.to_str().unwrap()], 2).contains("a run never changes"));
        assert!(!place.join("report.md").exists());
    }
    assert!(tieout(run.home.path(), &["report", "tieout-out"], 3).contains("is not a committed run"));
}

#[test]
fn a_filled_in_copy_is_imported_and_shows_as_splits_in_the_next_bridge() {
    let run = Run::of(JOB, ORDERS, PAYMENTS);
    let home = run.home.path();
    let breaks = run.sheet("Breaks");
    let mut copy = rust_xlsxwriter::Workbook::new();
    for sheet in [&run.sheet("Summary"), &breaks] {
        let written = copy.add_worksheet();
        for (row, column, cell) in sheet.used_cells() {
            written.write_string(row as u32, column as u16, cell.to_string()).unwrap();
        }
    }
    let place = |value: &str| breaks.used_cells().find(|(.., cell)| **cell == text(value)).unwrap();
    for (id, action) in [("1", "explain"), ("5", "write-off")] {
        for (heading, value) in [("Action", action), ("Comment", "a bank fee")] {
            copy.worksheets_mut()[1].write_string(place(id).0 as u32, place(heading).1 as u16, value).unwrap();
        }
    }
    copy.save(home.join("filled.xlsx")).unwrap();
    tieout(home, &["breaks", "import", "job.yaml", "filled.xlsx", "--by", "preparer"], 0);

    let next = Run::in_home(run.home, 1);
    assert_same_figures(&mut next.book(), &next.summary);
    let bridge = next.sheet("Bridge");
    assert_eq!(figure(&bridge, "amount EUR", "of which explained"), Data::Float(0.1));
    assert_eq!(figure(&bridge, "amount USD", "of which written off"), Data::Float(7.5));
    assert_eq!(cell(&next.sheet("Breaks"), "Review comment", ("id", "1")), text("a bank fee"));
}

/// Opens the workbook in LibreOffice after `change` has been made to its sheets' XML. Every cached value is spoilt
/// first, so a right figure can only have been calculated.
fn recalculated(run: &Run, change: impl Fn(String) -> String) -> Xlsx<Cursor<Vec<u8>>> {
    let home = run.home.path();
    let (cached, mut spoilt) = (Regex::new("</f><v>[^<]*</v>").unwrap(), 0);
    let mut original = ZipArchive::new(Cursor::new(run.bytes())).unwrap();
    let mut copy = ZipWriter::new(fs::File::create(home.join("spoilt.xlsx")).unwrap());
    for index in 0..original.len() {
        let (mut part, mut xml) = (original.by_index(index).unwrap(), String::new());
        part.read_to_string(&mut xml).unwrap();
        spoilt += cached.find_iter(&xml).count();
        copy.start_file(part.name().unwrap(), SimpleFileOptions::default()).unwrap();
        copy.write_all(change(cached.replace_all(&xml, "</f><v>987</v>").into_owned()).as_bytes()).unwrap();
    }
    copy.finish().unwrap();
    assert!(spoilt > 0);

    let always_recalculate = r#"<oor:items xmlns:oor="http://openoffice.org/2001/registry">
        <item oor:path="/org.openoffice.Office.Calc/Formula/Load"><prop oor:name="OOXMLRecalcMode"><value>0</value></prop></item>
        </oor:items>"#;
    fs::create_dir_all(home.join("profile/user")).unwrap();
    fs::write(home.join("profile/user/registrymodifications.xcu"), always_recalculate).unwrap();
    let output = Command::new("soffice")
        .arg(format!("-env:UserInstallation=file://{}", home.join("profile").display()))
        .args(["--headless", "--convert-to", "xlsx", "--outdir", "opened", "spoilt.xlsx"])
        .current_dir(home)
        .output()
        .expect("soffice is not installed");
    assert!(output.status.success(), "{output:?}");
    Xlsx::new(Cursor::new(fs::read(home.join("opened/spoilt.xlsx")).unwrap())).unwrap()
}

#[test]
#[ignore = "needs LibreOffice Calc"]
fn libreoffice_recalculates_the_figures_of_the_summary() {
    let run = Run::of(JOB, ORDERS, PAYMENTS);
    assert_same_figures(&mut recalculated(&run, |xml| xml), &run.summary);

    let mut one_cent_off = recalculated(&run, |xml| xml.replace("<v>1234567.3</v>", "<v>1234567.31</v>"));
    let bridge = one_cent_off.worksheet_range("Bridge").unwrap();
    assert_eq!(figure(&bridge, "amount EUR", "Not accounted for"), Data::Float(0.01));
    assert_eq!(figure(&bridge, "amount EUR", "Proof"), text("Does not balance"));
}

#[test]
fn every_report_shows_the_severity_and_its_rule() {
    let run = Run::of(&format!("{JOB}alerts: {{ Urgent: {{ when: {{ outcome: only_right }} }} }}"), ORDERS, PAYMENTS);
    let rule = "Urgent: paid has 1 break with a gross difference of USD 7.50 (rule: only_right)";
    let sheet = run.sheet("Summary");
    for (label, fact) in [("Severity", "Urgent"), ("Rule", rule)] {
        assert!(sheet.rows().any(|row| row[..2] == [text(label), text(fact)]), "{label}");
    }
    let page = fs::read_to_string(run.folder.join("report.html")).unwrap();
    assert!(page.contains("<dt>Severity</dt><dd>Urgent</dd>") && page.contains(rule));
    assert!(run.rendered("md", "report.md").contains(&format!("- Severity: Urgent\n- Rule: {rule}")));
}
