//! No kind of check and no derived source lets a masked value out, in a key, a reason or a cause.

use crate::mask::Desk;

const SOURCES: &str = "\
name: pay
sources:
  a: { path: a.csv, columns: &fields { id: id, card: { mask: true }, up: { mask: true }, n: { type: integer },
                                       pay: { currency: EUR, mask: true } } }
  b: { path: b.csv, columns: *fields }
  changed: { query: 'SELECT id, upper(card) AS card, pay * 1 AS pay FROM a' }
  rebuilt: { replay: { events: a, id: card, key: [id], order_by: [n], sum: [pay], last: [up] } }
";

fn desk(check: &str) -> Desk {
    Desk::new(&[
        ("job.yaml", &format!("{SOURCES}checks:\n  c: {{ {check} }}\n")),
        ("a.csv", "id,card,up,n,pay\n1,zqx1,zqx8,1,7373.10\n1,zqx1,zqx9,3,0.05\n2,zqx2,zqx2,1,7373.20\n"),
        ("b.csv", "id,card,up,n,pay\n1,zqx3,zqx4,1,0.01\n2,zqx2,zqx5,1,0.02\n"),
        ("ok.csv", "card,up\nnew,paid\n"),
        ("steps.csv", "from,to\n,new\n"),
    ])
}

#[test]
fn a_violation_never_shows_a_masked_value() {
    let checks = [
        "unique: { source: a, key: [card] }",
        "rows: { source: a, key: [id], assert: pay < 0 AND card = up }",
        "references: { child: a, key: [up], parent: b, parent_key: [card] }",
        "references: { child: a, key: [up], parent: a, parent_key: [card] }",
        "references: { child: b, key: [card], parent: a, parent_key: [id] }",
        "states: { key: [id], fields: { card: a.card, up: b.up }, allowed: ok.csv }",
        "transitions: { source: a, key: [id], order_by: [n], field: up, allowed: steps.csv }",
        "sequence: { source: a, key: [card], number: n }",
        "sequence: { source: a, key: [id], id: card, previous: up }",
        "balanced: { source: a, key: [id], field: pay }",
        "append_only: { before: a, after: b, key: [id] }",
        "sql: { query: 'SELECT * FROM b UNION SELECT * FROM a', key: [card] }",
        "rows: { source: changed, key: [card], assert: pay < 0 }",
        "match: { left: rebuilt, right: b, key: [id], compare: [pay, up] }",
    ];
    for check in checks {
        eprintln!("{check}");
        assert_ne!(desk(check).check("", 1)["breaks"], 0);
    }
}

#[test]
fn a_query_can_neither_rename_a_masked_value_nor_quote_it_in_an_error() {
    let queries = [
        "SELECT max(card) AS id FROM a",
        "SELECT sum(pay) OVER () AS id FROM a",
        "SELECT id FROM b UNION SELECT card FROM a",
        "SELECT (SELECT max(card) AS card FROM b) AS id FROM a",
        "SELECT x AS id FROM (SELECT card FROM a) AS t (x)",
        "SELECT unnest([card]) AS id FROM a",
        "SELECT id FROM a WHERE CAST(upper(card) AS INT) > 0",
    ];
    for query in queries {
        eprintln!("{query}");
        desk(&format!("sql: {{ query: '{query}', key: [id] }}")).run("", 2);
    }
}
