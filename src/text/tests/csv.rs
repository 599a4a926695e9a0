use std::fmt::Write;

use itertools::Itertools;
use proptest::prelude::*;

use super::{assert_says, open_file, plain, seeded, show, with_margins};
use crate::error::Fault;
use crate::limits::{COLUMNS, MARGIN_LINES, ROW_BYTES};
use crate::text::small::read_csv;
use crate::text::{Header, TextOptions, read_small_table};

#[tokio::test]
async fn a_file_reads_the_same_however_it_was_saved() {
    for (content, lines) in [
        ("id,v\n007,a b\n8,\n", [2, 3]),
        ("\u{feff}id,v\r\n007,a b\r\n8,", [2, 3]),
        ("id,v\r007,a b\r8,\r\u{1a}", [2, 3]),
        ("id\tv\n007\ta b\n\n  \n8\t\n", [2, 5]),
        ("id|v|\n007|a b|\n8||\n", [2, 3]),
        ("id,v\n007,a b,\n8,,\n", [2, 3]),
        ("sep=;\nid;v\n007;a b\n8;\n", [3, 4]),
        ("March;\n;\nid;v\n007;a b\n;\n8;\n;\n", [4, 6]),
        ("\"An open title\n\nid,v\n007,a b\n8,\n", [4, 5]),
        (",,\n,id,v\n,007,a b\n,8,\n", [3, 4]),
        ("\"id\", \"v\"\n\"007\"\t, \" a b\" \n\"8\",\"\"\n", [2, 3]),
        ("id,v\n007,a b\n\u{feff}id,v\n8,\n", [2, 4]),
    ] {
        let expected = format!("id|v {}:007|a b {}:8|~", lines[0], lines[1]);
        for wanted in [&["ID", "v"][..], &[], &["id", "from a folder's name"], &["misspelt"]] {
            assert_eq!(show("a.csv", content, &plain(), wanted).await.unwrap(), expected, "{content:?} {wanted:?}");
        }
    }
}

#[tokio::test]
async fn quotes_headers_and_empty_files() {
    for (content, expected) in [
        ("a,b\n\"x,\n\"\"y\"\"\",1\n5\" pipe,\"Big\" Joe\n", "a|b 2:x,\n\"y\"|1 4:5\" pipe|\"Big\" Joe"),
        ("a;b\n1,5;2,5\n3,5;4,5\n", "a|b 2:1,5|2,5 3:3,5|4,5"),
        ("Account,123\nBank,X\na,b,c\n1,2,3\n", "a|b|c 4:1|2|3"),
        (",a\n0,x\n1,y\n", "column_1|a 2:0|x 3:1|y"),
        ("a,v,v\n1,2,3\n", "a|v_2|v_3 2:1|2|3"),
        ("id\n1\n2\n", "id 2:1 3:2"),
        ("a,b", "a|b"),
        ("", ""),
        ("\u{feff};;\r\n", ""),
    ] {
        assert_eq!(show("a.csv", content, &plain(), &[]).await.unwrap(), expected, "{content:?}");
    }
}

#[tokio::test]
async fn the_job_may_describe_the_file() {
    let with_header = |header| TextOptions { header, ..plain() };
    let encoded = |label: &str| TextOptions { encoding: encoding_rs::Encoding::for_label(label.as_bytes()), ..plain() };
    for (content, options, expected) in [
        (&b"1,5;x\n2,5;\n"[..], with_header(Header::None), "column_1|column_2 1:1,5|x 2:2,5|~"),
        (b"a,b\nc,d\n1,2\n", with_header(Header::Line(2)), "c|d 3:1|2"),
        (b"a:b\n1,5:2\n", TextOptions { delimiter: Some(b':'), ..plain() }, "a|b 2:1,5|2"),
        (b"a,b\n` 1,`\n", TextOptions { strip: Some("`".into()), ..plain() }, "a|b 2:1|~"),
        (b"a\nM\xfcller\n", encoded("windows-1252"), "a 2:Müller"),
        (b"\xff\xfea\0\n\0\xfc\0", plain(), "a 2:ü"),
    ] {
        assert_eq!(show("a.csv", content, &options, &[]).await.unwrap(), expected);
    }
    let error = show("a.csv", "a\n\n1\n", &with_header(Header::Line(2)), &[]).await.unwrap_err();
    assert_says(&error, Fault::Job, &["a.csv", "line 2"]);
}

#[tokio::test]
async fn a_broken_row_is_an_error_with_its_line() {
    let long = format!("a,b\n1,\"{}", "x\n".repeat(ROW_BYTES / 2 + 1));
    let wide = format!("a,b\n1,2\n{}\n", "x,".repeat(COLUMNS));
    for (content, words) in [
        (&b"a,b\n1,\"x\n2,y\n"[..], ["line 2", "quote"]),
        (b"a,b\n1,\"x\n2,\"y\"\n", ["line 2", "quote"]),
        (b"a,\"b\n1,2\n", ["line 1", "quote"]),
        (b"a,b\n1,2\n3,1,234.50\n", ["line 3", "stop_at"]),
        (b"a,b,\n1,2,\n3,1,234.50,\n", ["line 3", "cell 3"]),
        (b"a,b\n1,2,3\n4,5,6\n", ["line 2", "cell 3"]),
        (b"a,b\n1\n2,3\n", ["line 2", "only 1 of 2"]),
        (b"a,b\r\n1,2\r\n3,M\xfcller\r\n", ["line 3", "`encoding`"]),
        (b"a\0,\0b\0\n\0", ["line 1", "`encoding`"]),
        (long.as_bytes(), ["line 2", "limit"]),
        (wide.as_bytes(), ["line 3", "limit"]),
    ] {
        let error = show("a.csv", content, &plain(), &["a", "b"]).await.unwrap_err();
        assert_says(&error, Fault::Input, &["a.csv", words[0], words[1]]);
    }
    let error = show("a.csv", "a,b\n1,2,3\n4,5,6\n", &plain(), &[]).await.unwrap_err();
    assert_says(&error, Fault::Input, &["line 2"]);
}

#[tokio::test]
async fn a_short_row_passes_only_if_it_ends_and_lacks_nothing_that_is_read() {
    let rows = async |content| open_file("a.csv", content, &plain(), &["a"]).await.unwrap().rows(vec![0]).await;
    assert_eq!(rows("a,note\n1\n2,x\n").await.unwrap(), ["2:1", "3:2"]);
    assert_says(&rows("a,note\n1,x\n2").await.unwrap_err(), Fault::Input, &["line 3", "cut off"]);

    let typed = read_small_table("m.csv", "Codes\nfrom;to;valid_to\n1;x".into(), &["from", "to"], &plain()).unwrap();
    assert_eq!(typed.columns, ["from", "to", "valid_to"]);
    assert_eq!(typed.rows, [(3, vec![Some("1".into()), Some("x".into()), None])]);
}

#[tokio::test]
async fn titles_comments_and_trailers_are_margins() {
    let content = "Total due\n,\na,b\n1,\"x\n# kept\nTotal kept\"\n# it's \"odd\n2,y\n\"Total\",2,more\n\"end";
    let file = open_file("a.csv", content, &with_margins(), &["a", "b"]).await.unwrap();
    assert_eq!(file.margins().await, ["1:Total due", "7:# it's \"odd", "9:\"Total\",2,more", "10:\"end"]);
    assert_eq!(file.show().await.unwrap(), "a|b 4:1|x\n# kept\nTotal kept 8:2|y");

    let content = format!("a\n{}Total\n", "# note\n".repeat(3 * MARGIN_LINES));
    let file = open_file("a.csv", content, &with_margins(), &["a"]).await.unwrap();
    assert_eq!(file.show().await.unwrap(), "a");
    drop(file.folder);
    let margins = file.table.margins().await.expect("the scan kept them, so the file is not needed");
    assert_eq!((margins.len(), margins.last().unwrap().1.as_str()), (2 * MARGIN_LINES, "Total"));
}

#[tokio::test]
async fn a_large_file_comes_in_pieces_with_only_the_requested_columns() {
    const ROWS: usize = 40_000;
    let mut content = "id,memo,n\r\n".to_owned();
    (0..ROWS).for_each(|id| write!(content, "{id},\"{}\r\nü\",{}\r\n", "x".repeat(120), id % 7).unwrap());
    let file = open_file("a.csv", content, &plain(), &["id"]).await.unwrap();
    let expected: Vec<String> = (0..ROWS).map(|id| format!("{}:{id}|{}", 2 + 2 * id, id % 7)).collect();
    assert!(file.rows(vec![0, 2]).await.unwrap() == expected);
    assert_eq!(file.rows(Vec::new()).await.unwrap().len(), ROWS);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_chunk_size_gives_the_same_rows_or_the_same_error(
        body in "(,|\"|\"\"|,\"|\",|\n|\n|\r\n|\r| |\t|x|ü|#|Total){0,40}",
        chunk_bytes in 1usize..24,
        has_margins: bool,
    ) {
        let options = TextOptions { delimiter: Some(b','), ..if has_margins { with_margins() } else { plain() } };
        let content = format!("a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p\n{body}");
        let read = |size| read_csv("a.csv", content.as_bytes(), &["a".into()], &options, size);
        let rows = |size| read(size).map(|table| table.rows).map_err(|error| error.to_string());
        prop_assert_eq!(rows(chunk_bytes), rows(1 << 10));
    }

    #[test]
    fn what_the_csv_crate_writes_is_read_back(
        rows in prop::collection::vec(["x[ ,;\"\r\n\tü#]{0,70}y", "([a-z\"]{1,9})?"], 0..8),
        delimiter in prop::sample::select(&b",;\t|"[..]),
        chunk_bytes in 1usize..200,
    ) {
        let mut writer = ::csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
        writer.write_record(["a", "b"]).unwrap();
        rows.iter().for_each(|row| writer.write_record(row).unwrap());
        let content = writer.into_inner().unwrap();
        let table = read_csv("a.csv", &content, &["a".into(), "b".into()], &plain(), chunk_bytes).unwrap();
        let cells = table.rows.into_iter().flat_map(|(_, cells)| cells).map(Option::unwrap_or_default);
        prop_assert_eq!(cells.collect_vec(), rows.concat());
    }

    #[test]
    fn any_text_gives_whole_rows_or_names_the_file(content in "(sep=|[,;|\t\"\n\r a1ü\u{feff}]){0,30}") {
        match read_small_table("a.csv", content.into(), &[], &plain()) {
            Ok(table) => prop_assert!(table.rows.iter().all(|(_, cells)| cells.len() == table.columns.len())),
            Err(error) => prop_assert!(error.to_string().contains("a.csv"), "{}", error),
        }
    }
}
