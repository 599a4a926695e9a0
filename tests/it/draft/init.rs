//! What `init` leaves to the user, and how it treats their files and names.

use serde_json::json;

use super::{lines, with_files};

const INIT: &str = "init a.csv b.csv --out draft";
const RUN: &str = "run draft/job.yaml";

#[test]
fn nothing_is_overwritten() {
    let status = |words: [&'static str; 2]| move |row: usize| format!("K{row},{}", words[row % 2]);
    let shop = with_files(&lines("id,state", 20, status(["paid", "open"])), &lines("id,s", 20, status(["1", "2"])));
    shop.write("draft/mappings/b_s.csv", "mine");
    shop.tieout(INIT, 2).says("b_s.csv exists already");
    assert!(!shop.path("draft/job.yaml").exists());
    assert_eq!(shop.text("draft/mappings/b_s.csv"), "mine");

    shop.write("other/job.yaml", "mine");
    shop.tieout("init a.csv b.csv --out other", 2).says("job.yaml exists already");
    assert_eq!(shop.text("other/job.yaml"), "mine");
}

#[test]
fn names_and_codes_may_hold_anything() {
    let words = ["\"a, \"\"b\"\"\"", "\"two\nlines: #\"", "null"];
    let left =
        lines("no: #1,\"{a}, [b]\",null,\"x\ny\"", 30, |row| format!("K{row},{},{row}.5,é{row}", words[row % 3]));
    let right =
        lines("*ref,'code',~,\"\"\"q\"\"\"", 30, |row| format!("K{row},- {},{row}50,é{row}", ["*", "&", "%"][row % 3]));
    let shop = with_files(&left, &right);
    let printed = shop.tieout(INIT, 0).stdout;
    assert_eq!(printed.lines().filter(|line| line.starts_with("Field")).count(), 3, "{printed}");
    assert_eq!(shop.outcomes(RUN, 0), json!({ "matched": 30 }));
}

#[test]
fn a_fault_that_hits_one_code_is_not_mapped_away() {
    let left = lines("id,state", 400, |row| format!("K{row},{}", if row % 10 == 0 { "open" } else { "paid" }));
    let code = |row| {
        if row % 10 == 0 {
            "O"
        } else if row % 50 == 1 {
            "X"
        } else {
            "P"
        }
    };
    let shop = with_files(&left, &lines("id,code", 400, |row| format!("K{row},{}", code(row))));
    assert!(shop.tieout(INIT, 0).stdout.contains("`X` (of 8 pairs, it meets `paid` in 8)"));
    assert_eq!(shop.outcomes(RUN, 1), json!({ "matched": 392, "invalid": 8 }));
}

#[test]
fn a_code_that_both_sides_know_is_not_mapped_to_another() {
    let side = |words: [&'static str; 4]| lines("id,state", 80, move |row| format!("K{row},{}", words[row % 4]));
    let shop =
        with_files(&side(["paid", "open", "refunded", "canceled"]), &side(["paid", "open", "paid", "cancelled"]));
    shop.tieout(INIT, 0);
    assert_eq!(shop.outcomes(RUN, 1)["matched"], 60);
}

#[test]
fn words_or_currencies_that_differ_in_every_row_are_breaks() {
    for (left, right) in [(["paid", "failed"], ["failed", "paid"]), (["EUR"; 2], ["USD"; 2])] {
        let side = |words: [&'static str; 2]| {
            lines("id,n,state", 40, move |row| format!("K{row},{row}.50,{}", words[row % 2]))
        };
        let shop = with_files(&side(left), &side(right));
        shop.tieout(INIT, 0);
        assert_eq!(shop.outcomes(RUN, 1), json!({ "mismatch": 40 }), "{left:?}");
    }
}

#[test]
fn a_lost_zero_or_a_turned_sign_under_one_name_is_marked() {
    let cases = [("id,zip", ["0", ""], "", "Leading zeros"), ("id,amount", ["", "-"], ".25", "another unit or sign")];
    for (header, [left, right], places, doubt) in cases {
        let side = |start| lines(header, 40, move |row| format!("K{row},{start}{}{places}", 1000 + row * 7));
        assert!(with_files(&side(left), &side(right)).tieout(INIT, 0).stdout.contains(doubt), "{doubt}");
    }
}

#[test]
fn a_few_late_rows_get_no_tolerance_and_a_fee_no_factor() {
    let left = lines("id,at,amount", 60, |row| format!("K{row},2026-03-01 10:{row:02}:00,{}.00", 100 * (row + 1)));
    let second = |row| if row % 10 == 0 { 2 } else { 0 };
    let right =
        lines("id,time,net", 60, |row| format!("K{row},2026-03-01 10:{row:02}:0{},{}.00", second(row), 97 * (row + 1)));
    let shop = with_files(&left, &right);
    assert!(shop.tieout(INIT, 0).stdout.contains("`amount` in a and `net` in b often differ"));
    let job = shop.text("draft/job.yaml");
    assert!(job.contains("from: time") && !job.contains("tolerance") && !job.contains("unit:"), "{job}");
    assert_eq!(shop.outcomes(RUN, 1), json!({ "mismatch": 60 }));
}

#[test]
fn lines_that_add_up_to_a_total_are_summed() {
    let left = lines("payout,amount", 90, |row| format!("P{},{}.25", row / 3, row));
    let right = lines("ref,credit", 30, |row| format!("P{row},{}.75", 9 * row + 3 + usize::from(row == 4)));
    let shop = with_files(&left, &right);
    shop.tieout(INIT, 0);
    assert_eq!(shop.outcomes(RUN, 1), json!({ "matched": 29, "mismatch": 1 }));
}

#[test]
fn debits_and_credits_become_one_amount() {
    let entry =
        |row: usize| if row.is_multiple_of(3) { format!("K{row},{row}1.50,") } else { format!("K{row},,{row}1.50") };
    let sign = |row: usize| if row.is_multiple_of(3) || row == 4 { "-" } else { "" };
    let shop = with_files(
        &lines("id,Soll,Haben", 30, entry),
        &lines("id,x", 30, |row| format!("K{row},{}{row}150", sign(row))),
    );
    shop.tieout(INIT, 0);
    assert_eq!(shop.outcomes(RUN, 1), json!({ "matched": 29, "mismatch": 1 }));
}

#[test]
fn amounts_that_never_agree_are_still_compared() {
    let side = |header, rate: usize| lines(header, 20, move |row| format!("K{row},{}.25", (row + 1) * rate));
    let shop = with_files(&side("id,EUR", 100), &side("id,USD", 117));
    shop.tieout(INIT, 0);
    assert_eq!(shop.outcomes(RUN, 1), json!({ "mismatch": 20 }));
}

#[test]
fn small_numbers_that_overlap_by_chance_are_not_taken_for_a_part_of_the_key() {
    let items = |row: usize| (row * row + row / 7) % 5;
    let left = lines("a,b,c,d", 200, |row| format!("{},{},{},{}.5", row % 5, row / 5, items(row), row * 37));
    let right = lines("w,x,y,z", 200, |row| format!("{},{}50,{},{}", items(row), row * 37, row / 5, row % 5));
    let shop = with_files(&left, &right);
    let printed = shop.tieout(INIT, 0).stdout;
    assert!(printed.starts_with("Key    a = z\nKey    b = y\n") && !printed.contains("just as well"), "{printed}");
    assert_eq!(shop.outcomes(RUN, 0), json!({ "matched": 200 }));
}

#[test]
fn a_tie_between_keys_of_several_columns_is_marked() {
    let row = |row: usize| format!("S{},P{},T{},{}.5", row / 5, row % 5, (row + row / 5) % 5, row * 37);
    let side = lines("store,product,till,amount", 200, row);
    let shop = with_files(&side, &side);
    let printed = shop.tieout(INIT, 0).stdout;
    assert!(printed.starts_with("Key    store = store\nKey    product = product\n"), "{printed}");
    assert!(printed.contains("`store` with `till`"), "{printed}");
    assert!(shop.text("draft/job.yaml").contains("# CHECK: Other keys fit just as well"));
}

#[test]
fn each_shop_may_have_its_own_zone() {
    let left = lines("id,shop,at", 40, |row| {
        format!("K{row},{},2026-01-05 {}:{row:02}", ["A", "B"][row % 2], [13, 20][row % 2])
    });
    let shop = with_files(&left, &lines("id,utc", 40, |row| format!("K{row},2026-01-05T12:{row:02}:00Z")));
    shop.tieout(INIT, 0);
    assert!(shop.text("draft/mappings/a_timezone.csv").contains("B,'+08:00,"));
    assert_eq!(shop.outcomes(RUN, 0), json!({ "matched": 40 }));
}

#[test]
fn exports_with_nothing_in_common_get_no_job() {
    let shop = with_files("id\nA\nB\n", "id\nC\nD\n");
    shop.tieout(INIT, 2).says("no key");
    assert!(!shop.path("draft").exists());
    shop.write("b.csv", "id\n");
    shop.tieout(INIT, 3).says("no rows");
}
