//! CSV as people save it.

use proptest::prelude::*;

use super::{columns, error, file, rows};
use crate::support::{assert_contains, block_on, seeded};

#[tokio::test]
async fn csv_as_people_save_it_reads_alike() {
    for content in [
        "id,price,day\n1,2.5,2024-01-31\n2,,2024-02-01\n",
        "\u{feff}id;price;day\r\n1;2,50;31.01.2024\r\n2;;01.02.2024\r\n",
        "id\tprice\tday\r1\t2.5\t1/31/2024\r2\tNA\t2/1/2024",
        "id, price, day\n1, 2.5, \"Jan 31, 2024\"\n2, , \"Feb 1, 2024\"\n",
        "sep=;\nid;price;day;\n1;2,5;2024/01/31;\n2;-;2024/02/01;\n",
        "Prices, by day\nid,price,day\n1,2.5,2024-1-31\n2,\\N,2024-2-1\n",
        "Prices\n\nid|price|day\n1|2.5|31 Jan 2024\n\n2|NULL|1 Feb 2024\n||\n",
    ] {
        assert_eq!(rows("t.csv", content).await, ["1|2.5|2024-01-31", "2|NULL|2024-02-01"], "{content:?}");
    }
}

#[tokio::test]
async fn codes_and_doubtful_dates_stay_text() {
    let content = "zip,card,day\n00501,12345678901234567890123,01/02/2024\n7,1,03/04/2024\n";
    assert_eq!(rows("t.csv", content).await, ["00501|12345678901234567890123|01/02/2024", "7|1|03/04/2024"]);
}

#[tokio::test]
async fn the_last_record_counts_towards_the_type() {
    let content = format!("a,b\n{}x,0.5\n", "1,1\n".repeat(400_000));
    assert_eq!(columns("t.csv", content).await, ["a|Utf8View", "b|Float64"]);
}

#[tokio::test]
async fn headings_are_made_distinct() {
    assert_eq!(
        columns("t.csv", "a,,a,a_2,\n1,2,3,4,\n").await,
        ["a|Int64", "column_2|Int64", "a_3|Int64", "a_2|Int64"]
    );
}

#[tokio::test]
async fn clear_columns_settle_the_notation_of_doubtful_ones() {
    assert_eq!(rows("t.csv", "a;b;c\n1.250;0,5;1,250\n").await, ["1250|0.5|1.25"]);
    assert_eq!(rows("t.csv", "a;b;c\n1.250;0.5;1,250\n").await, ["1.25|0.5|1250"]);
    assert_eq!(rows("t.csv", "a;b\n1,250;x\n").await, ["1,250|x"]);
    assert_eq!(rows("t.csv", "a,b\n\"1,250,000\",\"1,10\"\n7,\"1,1\"\n").await, ["1250000|1,10", "7|1,1"]);
    assert_eq!(rows("t.csv", "a,b\n\"2,05\",\"1,5\"\n").await, ["2.05|1.5"]);
    assert_eq!(rows("t.csv", "a;b\n−7;−1.250,5\n").await, ["-7|-1250.5"]);
}

#[tokio::test]
async fn a_marker_is_null_among_text_if_the_numbers_use_it() {
    let content = "n,name,country\nNA,NA,NA\n1,None,US\n2,\\N,DE\n3,Ada,FR\n";
    let found = file("t.csv", content).query("SELECT count(n), count(name), count(country) FROM '$DIR/t.csv'").await;
    assert_eq!(found, ["3|2|4"]);
}

#[tokio::test]
async fn times_with_zones_are_instants() {
    let content = "at\n2024-03-01T00:30:00+01:00\n2024-02-29 23:30Z\n2024-02-29 18:00:00 -0530\n";
    assert_eq!(rows("t.csv", content).await, ["2024-02-29T23:30:00Z"; 3]);
}

#[tokio::test]
async fn a_null_in_a_table_of_one_column_is_a_row() {
    assert_eq!(rows("t.csv", "a\n1\n\"\"\n\n2\n").await, ["1", "NULL", "2"]);
}

#[tokio::test]
async fn stray_quotes_lose_nothing() {
    assert_eq!(rows("t.tsv", "a\tb\n5\" nail\t\"Up\" again\n").await, ["5\" nail|\"Up\" again"]);
    assert_contains(&error("t.csv", "a,b,c\n1,\"x,2\n3,\"y,4\n").await, "t.csv: line 2: a quote opens");
}

#[tokio::test]
async fn a_byte_order_mark_names_the_encoding() {
    let units = "\u{feff}name\tn\r\nKöln 🙂\t1\r\n".encode_utf16();
    assert_eq!(rows("t.csv", units.clone().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).await, ["Köln 🙂|1"]);
    assert_eq!(rows("t.csv", units.flat_map(u16::to_be_bytes).collect::<Vec<_>>()).await, ["Köln 🙂|1"]);
}

#[tokio::test]
async fn other_encodings_must_be_named() {
    let scratch = file("t.csv", b"town\nBonn\nK\xf6ln\n");
    let message = scratch.error("SELECT * FROM '$DIR/t.csv'").await;
    assert_eq!(message, "t.csv: line 3: the text is not UTF-8; name its encoding, as in --encoding windows-1252");
    scratch.query("SET lakediff.encoding = 'latin1'").await;
    assert_eq!(scratch.query("SELECT * FROM '$DIR/t.csv'").await, ["Bonn", "Köln"]);
}

#[test]
fn lines_that_may_not_be_what_they_are_taken_for_are_named() {
    let rows = "a,1\n".repeat(5);
    for (content, warning) in [
        (format!("Report\nname,n\n{rows}"), "the header is taken to be line 2"),
        (format!("1,2.5\n{rows}"), "line 1 is read as data"),
        (format!("name,weight\n,kg\n{rows}"), "looks like units"),
        (format!("name,n\n,-\n{rows}"), "looks like units"),
        ("name;year\na;2.013\n".to_owned(), "year is read with decimal points, although they could mark thousands"),
        (format!("name,n\n{rows}Total,5\n"), "looks like a row of totals"),
    ] {
        assert_contains(&file("t.csv", content).run(&["sql", "-c", "FROM 't.csv'"]).stderr, warning);
    }
    assert_eq!(file("t.csv", format!("name,n\nb,NA\n{rows}")).run(&["sql", "-c", "FROM 't.csv'"]).stderr, "");
}

proptest! {
    #![proptest_config(seeded(32))]

    /// The records are repeated so as to fill several blocks, whose ends then fall anywhere.
    #[test]
    fn fields_are_those_that_the_csv_crate_finds(
        records in prop::collection::vec(["x[x\"]{0,4}|\"x([xé, \r\n]|\"\"){0,9}\"", "y[y \"]{0,4}|\"y([y,\n]|\"\"){0,9}\""], 1..8),
        line_end in "\n|\r\n|\r|\n\n",
    ) {
        let lines = records.iter().map(|record| record.join(",") + &line_end).collect::<String>();
        let content = format!("a,b{line_end}{}", lines.repeat(20_000 / lines.len()));
        let records = csv::Reader::from_reader(content.as_bytes()).into_records();
        let expected: Vec<_> = records.map(|record| record.unwrap().iter().collect::<Vec<_>>().join("|")).collect();

        let scratch = file("t.csv", &content);
        block_on(scratch.query("SET datafusion.execution.batch_size = 7"));
        prop_assert_eq!(block_on(scratch.query("SELECT * FROM '$DIR/t.csv'")), expected);
    }
}

#[tokio::test]
async fn a_byte_order_mark_is_no_part_of_a_heading() {
    assert_eq!(columns("t.csv", "a,\u{feff}b\n1,2\n").await, ["a|Int64", "b|Int64"]);
}
