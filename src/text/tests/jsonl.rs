use super::{assert_says, open_file, plain, show};
use crate::error::Fault;

#[tokio::test]
async fn values_keep_their_spelling() {
    let content = concat!(
        "\u{feff}",
        r#"{"id": "007", "v": 1.230, "tags": { "a b": [1.50, "x \" y\\" ] }}"#,
        "\r\n\n",
        r#"{"v": 12345678901234567890.1e-2, "i\u0064": " \u00fc ", "ok": true, "tags": null}"#,
    );
    let file = open_file("a.jsonl", content, &plain(), &[]).await.unwrap();
    let expected = r#"id|v|tags|ok 1:007|1.230|{"a b":[1.50,"x \" y\\"]}|~ 3: ü |12345678901234567890.1e-2|~|true"#;
    assert_eq!(file.show().await.unwrap(), expected);
    assert_eq!(file.marks(), "~.~~");
    assert_eq!(show("a.ndjson", "\n \n", &plain(), &["id"]).await.unwrap(), "");
}

#[tokio::test]
async fn a_key_on_the_last_line_of_a_large_file_is_a_column() {
    let content = format!("{{\"memo\":\"{}\"}}\n", "x".repeat(1000)).repeat(3000) + "{\"late\":1}\n";
    let rows = open_file("a.jsonl", content, &plain(), &[]).await.unwrap().rows(vec![1]).await.unwrap();
    assert_eq!(rows[2999..], ["3000:~", "3001:1"]);
}

#[tokio::test]
async fn a_bad_line_is_an_error_with_its_number() {
    for (line, word) in [("{\"a\":", "not a JSON object"), ("[{\"a\":1}]", "array"), ("{\"a\":1,\"a\":2}", "twice")] {
        let error = show("a.jsonl", format!("{{\"a\":1}}\n{line}\n"), &plain(), &[]).await.unwrap_err();
        assert_says(&error, Fault::Input, &["a.jsonl, line 2", word]);
    }
}
