//! Masked values and credentials are planted in the inputs, and looked for in every byte of every output.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use datafusion::arrow::util::pretty::pretty_format_batches;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};
use tempfile::TempDir;

/// Every masked text holds the first, and every masked amount, total and difference the second.
const MARKERS: [&str; 2] = ["zqx", "7373"];
const SECRET: &str = "zqx-a-long-enough-secret";

pub struct Desk {
    folder: TempDir,
    secret: Option<&'static str>,
}

fn text_of(path: &Path) -> String {
    let file = || File::open(path).unwrap();
    let mut bytes = fs::read(path).unwrap();
    match path.extension().and_then(|it| it.to_str()) {
        Some("parquet") => {
            let batches = ParquetRecordBatchReaderBuilder::try_new(file()).unwrap().build().unwrap();
            let batches: Vec<_> = batches.map(Result::unwrap).collect();
            bytes.extend(pretty_format_batches(&batches).unwrap().to_string().bytes());
        }
        Some("xlsx") => {
            let mut book = zip::ZipArchive::new(file()).unwrap();
            bytes.clear();
            (0..book.len()).for_each(|part| _ = book.by_index(part).unwrap().read_to_end(&mut bytes).unwrap());
        }
        _ => {}
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

fn files_below(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_below(&entry.unwrap().path())).collect(),
        Err(_) => path.exists().then(|| path.to_owned()).into_iter().collect(),
    }
}

#[track_caller]
fn holds_no_marker(text: &str, place: &str) {
    // Hashes, times and the names of folders hold digits by chance, but not before these cents.
    let amount = regex::Regex::new(&format!(r"{}\.\d\d(\D|$)|7,373", MARKERS[1])).unwrap();
    assert!(!text.to_lowercase().contains(MARKERS[0]) && !amount.is_match(text), "{place}:\n{text}");
}

impl Desk {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let desk =
            Self { folder: tempfile::Builder::new().rand_bytes(2).prefix("mask-").tempdir().unwrap(), secret: None };
        files.iter().for_each(|(name, text)| desk.write(name, text));
        desk
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Standard output and standard error, which like all of the new run's files must hold no marker.
    #[track_caller]
    pub fn run(&self, flags: &str, exit: i32) -> [String; 2] {
        let (mut command, out) = (Command::new(env!("CARGO_BIN_EXE_tieout")), self.folder.path().join("tieout-out"));
        command.args(["run", "job.yaml"]).args(flags.split_whitespace()).current_dir(&self.folder);
        let before = files_below(&out);
        let done = command.env("TIEOUT_MASK_KEY", self.secret.unwrap_or("")).output().unwrap();
        let texts = [done.stdout, done.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(done.status.code(), Some(exit), "{texts:?}");
        texts.iter().for_each(|text| holds_no_marker(text, "the terminal"));
        for path in files_below(&out).into_iter().filter(|path| !before.contains(path)) {
            holds_no_marker(&text_of(&path), &path.display().to_string());
        }
        texts
    }

    #[track_caller]
    pub fn check(&self, flags: &str, exit: i32) -> Value {
        serde_json::from_str::<Value>(&self.run(&format!("{flags} --json"), exit)[0]).unwrap()["checks"]["c"].take()
    }
}

fn job(left: &str, right: &str, matching: &str) -> String {
    format!(
        "name: pay\nperiod: {{ every: day, timezone: UTC }}\nsources:\n  a: {{ path: 'a{{day}}.csv', {left} }}\n  \
         b: {{ path: 'b{{day}}.csv', {right} }}\nchecks:\n  c: {{ match: {{ left: a, right: b, {matching} }} }}\n"
    )
}

const FIRST: &str = "--period 2026-03-01";
const SECOND: &str = "--period 2026-03-02";

#[test]
fn masked_values_are_compared_but_never_shown() {
    let left = "stop_at: total, controls: { totals: { pay: { pattern: 'total (.*)' } } }, columns: { card: { mask: true }, \
                pay: { currency: EUR, mask: true }, copy: { sql: upper(card) }, grade: { map: grades, mask: true }, team: team }";
    let right = "columns: { card: card, pay: { currency: EUR }, grade: grade, team: team }";
    let matching = "key: card, ignore: copy, group: right, then: [{ name: team, key: team }]";
    let desk = Desk::new(&[
        (
            "job.yaml",
            &(job(left, right, matching) + "    \nmappings: { grades: grades.csv }\n")
                .replace("}] } }", "}] }, allow: { amount: 1 } }"),
        ),
        ("grades.csv", "from,to\nzqx1,zqxA\n"),
        (
            "a01.csv",
            "card,pay,grade,team\nzqx-same,10000.00,zqx1,s\nzqx-off,17373.50,zqx1,o\nzqx-bad,zqx,zqx9,x\n\
             zqx-late,10000.00,zqx1,l\nzqx-one,10000.00,zqx1,m\n,10000.00,zqx1,m\ntotal 97373.00\n",
        ),
        (
            "b01.csv",
            "card,pay,grade,team\nzqx-same,10000.00,zqxA,s\nzqx-off,5000.00,zqxB,o\nzqx-off,5000.00,zqxB,o\n\
             zqx-other,10000.00,zqxA,l\nzqx-two,10000.00,zqxA,m\n",
        ),
    ]);
    let check = desk.check(FIRST, 1);
    let outcomes = json!({ "matched": 2, "mismatch": 1, "only_left": 2, "only_right": 1, "invalid": 1 });
    assert_eq!((&check["outcomes"], &check["bridge"], &check["gross"]), (&outcomes, &json!([]), &json!([])));
    let [stdout, stderr] = desk.run(FIRST, 1);
    assert!(stdout.contains("card *** — differs: grade, pay"), "{stdout}");
    assert!(stderr.contains("TIEOUT_MASK_KEY is not set"), "{stderr}");
}

#[test]
fn an_id_needs_the_secret_and_lasts_with_it() {
    let masked = job("columns: { card: { mask: true } }", "allow_empty: true", "key: card");
    let mut desk = Desk::new(&[("job.yaml", &masked), ("a01.csv", "card\nzqx\n"), ("a02.csv", "card\nzqx\n")]);
    let id = |desk: &Desk, period| desk.check(period, 1)["examples"][0]["break_id"].as_str().unwrap().to_owned();
    assert_ne!(id(&desk, FIRST), id(&desk, FIRST));
    desk.secret = Some(SECRET);
    let lasting = id(&desk, FIRST);
    assert_eq!(id(&desk, SECOND), lasting);
    desk.secret = Some("another secret that is long");
    assert_ne!(id(&desk, FIRST), lasting);
    desk.secret = Some("zqx");
    assert!(desk.run(FIRST, 2)[1].contains("fewer than 16"));
}

#[test]
fn the_id_of_a_row_without_a_key_says_nothing_of_its_masked_values() {
    let masked = job("columns: { id: id, card: { mask: true } }", "allow_empty: true", "key: id");
    let desk = Desk::new(&[("job.yaml", &masked), ("a01.csv", "id,card\n,zqx1\n"), ("a02.csv", "id,card\n,zqx2\n")]);
    let ids = [FIRST, SECOND].map(|period| desk.check(period, 1)["examples"][0]["break_id"].take());
    assert!(ids[0].is_string() && ids[0] == ids[1]);
}

#[test]
fn open_items_pair_and_compare_by_their_seals() {
    let columns = "columns: { card: { mask: true }, name: { mask: true }, pay: { currency: EUR } }";
    let mut desk = Desk::new(&[
        ("job.yaml", &job(columns, columns, "key: card, carry_forward: 9 days")),
        ("a01.csv", "card,name,pay\nzqx1,zqxA,1\nzqx2,zqxB,2\nzqx3,zqxC,3\n"),
        ("b01.csv", "card,name,pay\nzqx3,zqxC,3\n"),
        ("a02.csv", "card,name,pay\nzqx4,zqxD,4\n"),
        ("b02.csv", "card,name,pay\nzqx4,zqxD,4\nzqx1,zqxA,1\nzqx2,zqxZ,2\n"),
    ]);
    assert!(desk.run(FIRST, 2)[1].contains("set TIEOUT_MASK_KEY"));
    desk.secret = Some(SECRET);
    desk.run(FIRST, 1);
    assert_eq!(desk.check(SECOND, 1)["outcomes"], json!({ "matched": 1, "timing": 1, "mismatch": 1 }));
    desk.secret = Some("another secret that is long");
    assert!(desk.run(SECOND, 2)[1].contains("another TIEOUT_MASK_KEY"));
    desk.write(
        "job.yaml",
        &job(&columns.replace("EUR", "EUR, mask: true"), columns, "key: card, carry_forward: 9 days"),
    );
    assert!(desk.run(FIRST, 2)[1].contains("needs the values of `pay`"));
}

#[test]
fn items_from_before_the_mask_stay_open_without_their_values() {
    let (columns, empty) = ("columns: { card: card, pay: { currency: EUR } }", "allow_empty: true");
    let desk = Desk::new(&[
        ("job.yaml", &job(columns, empty, "key: card")),
        ("a01.csv", "card,pay\nzqx,7373.00\n"),
        ("a02.csv", "card,pay\nzqx2,1.00\n"),
    ]);
    let mut unmasked = Command::new(env!("CARGO_BIN_EXE_tieout"));
    unmasked.args(["run", "job.yaml"]).args(FIRST.split(' ')).current_dir(&desk.folder).output().unwrap();
    let columns = "columns: { card: { mask: true }, pay: { currency: EUR, mask: true } }";
    desk.write("job.yaml", &job(columns, empty, "key: card"));
    let mut list = Command::new(env!("CARGO_BIN_EXE_tieout"));
    let listed = list.args(["breaks", "list", "job.yaml", "--json"]).current_dir(&desk.folder).output().unwrap().stdout;
    let listed = String::from_utf8(listed).unwrap();
    assert!(listed.contains("***"), "{listed}");
    holds_no_marker(&listed, "the list");
    assert_eq!(desk.check(SECOND, 1)["open_items"]["closing"], json!({ "count": 2, "amounts": [] }));
}

#[test]
fn no_error_quotes_a_masked_cell() {
    let cases = [
        ("columns: { id: id, v: { type: decimal, mask: true } }", "id,v\n1,\"7,373\"\n", "decimal:"),
        ("columns: { id: id, v: { sql: \"arrow_cast(v, 'Int32')\", mask: true } }", "id,v\n1,zqx\n", "masked"),
        ("where: \"arrow_cast(v, 'Int32') > 0\", columns: { id: id, v: { mask: true } }", "id,v\n1,zqx\n", "masked"),
        ("columns: { id: { mask: true }, v: v }", "id,v\n07373.00,1\n", "type: integer"),
        ("columns: { id: id, v: { mask: true } }", "a,zqx\nb,zqx\n", "no column"),
    ];
    for (left, rows, words) in cases {
        let job = job(left, "columns: { id: { type: integer }, v: v }", "key: id");
        let stderr = &Desk::new(&[("job.yaml", &job), ("a01.csv", rows), ("b01.csv", "id,v\n1,1\n")]).run(FIRST, 2)[1];
        assert!(stderr.contains(words), "{stderr}");
    }
}

#[test]
fn a_json_line_that_is_a_bare_value_is_not_quoted() {
    let job = job("format: jsonl, columns: { id: { mask: true } }", "allow_empty: true", "key: id");
    let desk = Desk::new(&[("job.yaml", &job), ("a01.csv", "{\"id\":1}\n\"zqx\"\n")]);
    assert!(desk.run(FIRST, 3)[1].contains("line 2: this is not a JSON object"));
}

#[test]
fn a_write_off_lapses_when_a_masked_cell_or_currency_changes() {
    let columns = "columns: { id: id, pay: { currency: { from: code }, mask: true } }";
    let matching = job(columns, columns, "key: id");
    let rows = matching.replace("match: { left: a, right: b,", "rows: { source: a, assert: pay < 0,");
    let changes = [["zqx1,EUR", "zqx2,EUR"], ["1,USD", "1,GBP"]];
    for (job, [before, after]) in itertools::iproduct!([&matching, &rows], changes) {
        let desk = Desk::new(&[("job.yaml", job), ("b01.csv", "id,pay,code\nk,1,EUR\n")]);
        let desk = Desk { secret: Some(SECRET), ..desk };
        desk.write("a01.csv", &format!("id,pay,code\nk,{before}\n"));
        let id = desk.check(FIRST, 1)["examples"][0]["break_id"].take();
        let mut write_off = Command::new(env!("CARGO_BIN_EXE_tieout"));
        write_off.args(["breaks", "write-off", "job.yaml", id.as_str().unwrap(), "--reason", "why", "--by", "clerk"]);
        assert!(write_off.current_dir(&desk.folder).output().unwrap().status.success());
        desk.run(FIRST, 0);
        desk.write("a01.csv", &format!("id,pay,code\nk,{after}\n"));
        desk.run(FIRST, 1);
    }
}

#[test]
fn credentials_in_a_url_are_refused_and_not_repeated() {
    let plain = job("format: csv", "format: csv", "key: id");
    for url in ["s3://me:zqx@lake/x", "az://lake/x?sv=1&sig=zqx", "gs://lake/x?X-Goog-Signature=zqx"] {
        for (job, flags) in [
            (plain.replace("a{day}.csv", url), String::new()),
            (format!("{plain}output: '{url}'\n"), "--out tieout-out".to_owned()),
            (plain.replace("a{day}.csv", "{var.from}"), format!("--var from={url}")),
            (plain.clone(), format!("--out {url}")),
        ] {
            assert!(Desk::new(&[("job.yaml", &job)]).run(&flags, 2)[1].contains("from the environment"));
        }
    }
}
