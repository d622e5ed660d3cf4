//! Headers, comments, escapes and short rows of CSV files, and the options that override their detection.

use proptest::prelude::*;

use super::{columns, error, file, rows};
use crate::support::{Outcome, Scratch, assert_contains, block_on, seeded};

fn select_all(name: &str, content: &str, options: &[&str]) -> Outcome {
    let query = format!("FROM '{name}'");
    file(name, content).run(&[&["sql", "--format", "csv", "-c", &query], options].concat())
}

#[tokio::test]
async fn first_row_with_the_types_of_the_others_is_data() {
    for content in [
        "Ines,41\nKofi,29\n",
        "Ines,1984\nKofi,1999\n",
        "Ines,2025-03-01\nKofi,2025-03-02\n",
        "Ines,ines@example.org\nKofi,kofi@example.org\n",
        "00501,a\n00544,b\n",
        "# export\nInes,true\nKofi,false\n",
    ] {
        assert_eq!(rows("t.csv", content).await.len(), 2, "{content:?}");
        assert_contains(&columns("t.csv", content).await[1], "column_2|");
    }
    assert_contains(&select_all("t.csv", "Ines,41\nKofi,29\n", &[]).stderr, "line 1 is read as data");
}

#[tokio::test]
async fn numbers_and_dates_can_be_headings() {
    for header in ["town,2024,2025", "town,2025-01-01,2025-02-01", ",0,1", "town,size,7"] {
        assert_eq!(rows("t.csv", format!("{header}\nFez,3,4\nHue,5,6\n")).await, ["Fez|3|4", "Hue|5|6"], "{header}");
    }
    assert_eq!(rows("t.csv", "town,2024,2025\nFez,1900,2100\nHue,5,6\n").await.len(), 2);
    assert_eq!(rows("t.csv", "Fez,1850,2.5\nHue,12,3.5\nGraz,4000,1.5\n").await.len(), 3);
    assert_contains(&select_all("t.csv", "Fez,1850\nHue,12\nGraz,4000\n", &[]).stderr, "--header false");
    assert_eq!(rows("t.csv", "town,1,2,3\nFez,9,4,7\n").await, ["Fez|9|4|7"]);
}

#[tokio::test]
async fn text_table_whose_heading_recurs_needs_the_header_option() {
    let content = "elm,tree\nivy,vine\nash,tree\n";
    assert_contains(&error("t.csv", content).await, "t.csv: line 1: cannot tell whether this is the header");
    assert_eq!(select_all("t.csv", content, &["--header", "true"]).stdout, content);
    assert_eq!(select_all("t.csv", content, &["--header", "false"]).stdout, format!("column_1,column_2\n{content}"));
}

#[test]
fn parts_and_versions_reveal_a_missing_header() {
    let scratch = Scratch::with(&[
        ("t/part-0.csv", "Ines,Fez\nKofi,Hue\n"),
        ("t/part-1.csv", "Lars,Graz\nMina,Lyon\n"),
        ("old.csv", "Ines,Fez\nKofi,Hue\n"),
        ("new.csv", "Lars,Graz\nInes,Fez\nKofi,Hue\n"),
    ]);
    for arguments in [&["sql", "-c", "FROM read_table('t')"][..], &["diff", "old.csv", "new.csv"]] {
        let outcome = scratch.run(arguments);
        assert_eq!((outcome.status, outcome.stdout.as_str()), (2, ""));
        assert_contains(&outcome.stderr, "--header false");
        assert_eq!(scratch.run(&[arguments, &["--header", "false"]].concat()).status, 0);
    }
}

#[tokio::test]
async fn comments_are_skipped_above_and_among_the_rows() {
    let long_block = "# note\n".repeat(150);
    for content in [
        "# made by hand, once\nid,depth\n1,40\n2,55\n".to_owned(),
        format!("{long_block}id,depth\n1,40\n2,55\n"),
        "#source=buoy\n\nid,depth\n1,40\n# restart, at noon\n2,55\n".to_owned(),
        "id,depth\n1,40\n# restart\n2,55\n".to_owned(),
        "## version 4\n#id,depth\n1,40\n2,55\n".to_owned(),
    ] {
        assert_eq!(rows("t.csv", &content).await, ["1|40", "2|55"], "{content:?}");
    }
    assert_eq!(rows("t.csv", "#,hue\n#1,teal\n#2,plum\n").await, ["#1|teal", "#2|plum"]);
    assert_eq!(rows("t.csv", "hex,hue\n#008080,teal\n# 2,plum\n").await, ["#008080|teal", "# 2|plum"]);
}

#[tokio::test]
async fn header_repeated_by_concatenation_is_not_a_row() {
    assert_eq!(rows("t.csv", "id,depth\n1,40\nid,depth\n2,55\n").await, ["1|40", "2|55"]);
}

#[tokio::test]
async fn backslash_escapes_are_detected_anywhere_in_a_file() {
    let filler = "0,plain\n".repeat(200_000);
    for (field, expected) in
        [(r#""a \"b\" \\ c""#, r#"a "b" \ c"#), (r#""6\"""#, "6\""), (r"a\, b", "a, b"), ("a\\\nb", "a\nb")]
    {
        let scratch = file("t.csv", format!("id,text\n{filler}1,{field}\n2,last\n"));
        assert_eq!(scratch.query("SELECT text FROM '$DIR/t.csv' WHERE id > 0 ORDER BY id").await, [expected, "last"]);
    }
}

#[tokio::test]
async fn backslashes_in_valid_csv_are_text() {
    assert_eq!(rows("t.csv", "path,n\n\"C:\\a\\\",1\nD:\\\\b\\,2\n").await, ["C:\\a\\|1", "D:\\\\b\\|2"]);
}

#[test]
fn escape_quote_and_delimiter_options_override_detection() {
    let content = "a^b\n1^'x~'^y'\n";
    let outcome = select_all("t.csv", content, &["--delimiter", "^", "--quote", "'", "--escape", "~"]);
    assert_eq!(outcome.stdout, "a,b\n1,x'^y\n");
    assert_contains(&select_all("t.csv", content, &["--delimiter", "ab"]).stderr, "delimiter must be one ASCII");
}

#[tokio::test]
async fn stray_quotes_swallow_no_rows() {
    assert_eq!(rows("t.tsv", "id\titem\n1\t\"Big pan\n2\tlid\n3\trule 12\"\n").await.len(), 3);
    assert_contains(&error("t.csv", "id,item\n1,\"Big pan\n2,rule 12\"\n").await, "--quote none");
    assert_eq!(rows("t.csv", "id,item\n1,\"Big pan\nand, lid\"\n").await, ["1|Big pan\nand, lid"]);
}

#[tokio::test]
async fn omitted_trailing_fields_are_null_only_if_the_writer_omits_them() {
    assert_eq!(rows("t.csv", "id,n,note\n1,4,zinc\n2,5\n3,6,tin\n4,7\n").await[3], "4|7|NULL");
    let escaped = "a,b,c,d\nx,y\\, z\\\nw,u,v\nx,y,z,w\n";
    assert_eq!(rows("t.csv", escaped).await, ["x|y, z\nw|u|v", "x|y|z|w"]);
    assert_eq!(rows("t.csv", "id,n,\n1,4\n2,5").await, ["1|4", "2|5"]);
    for content in [
        "id,n,note\n1,4,zinc\n2,5\n",
        "id,n,note\n1,4,\n2,5\n3,6\n",
        "id,n,note\n1,4,zinc\n2,tin\n3,4,lead\n4,iron\n",
        "id,note,n\n1,zinc,4\n2,split\nline,5\n",
        "id,n,note\n1,4\n2,5,tin\n3,6\n4,7,lead\n5,8",
    ] {
        assert_contains(&error("t.csv", content).await, "--pad-short-rows");
    }
    assert_eq!(select_all("t.csv", "id,n\n1,4\n2\n", &["--pad-short-rows"]).stdout, "id,n\n1,4\n2,\n");
}

#[tokio::test]
async fn row_names_of_r_get_a_column() {
    let content = "\"bird\" \"mass\"\n\"a\" \"wren\" 9.5\n\"b\" \"rook\" 410\n".replace(' ', ",");
    assert_eq!(columns("t.csv", content).await, ["column_1|Utf8View", "bird|Utf8View", "mass|Float64"]);
    assert_contains(&error("t.csv", "id,name\n1,Doe, Jo\n2,Roe, Al\n").await, "3 fields, but the header has 2");
}

#[tokio::test]
async fn single_column_of_lists_is_not_split() {
    assert_eq!(rows("t.csv", "tags\na;big\nb;small\na;small\n").await, ["a;big", "b;small", "a;small"]);
    assert_eq!(rows("t.csv", "Plants\nname;kind\nelm;tree\nivy;vine\n").await, ["elm|tree", "ivy|vine"]);
}

#[tokio::test]
async fn quoted_empty_field_is_a_string_only_if_the_writer_quotes_selectively() {
    assert_eq!(rows("t.csv", "id,note\n1,\"\"\n2,\n3,x\n").await, ["1|", "2|NULL", "3|x"]);
    assert_eq!(rows("t.csv", "id,note\n1,\"\"\n2,x\n").await, ["1|", "2|x"]);
    assert_eq!(rows("t.csv", "\"id\",\"note\"\n1,\"\"\n2,\"x\"\n").await, ["1|NULL", "2|x"]);
    assert_eq!(rows("t.csv", "n,note\n\"\",y\n1,\"\"\n").await, ["NULL|y", "1|NULL"]);
}

#[tokio::test]
async fn headings_that_differ_in_case_between_parts_are_one_column() {
    let scratch = Scratch::with(&[("t/part-0.csv", "id,toll\n1,2\n"), ("t/part-1.csv", "id,Toll\n2,3.5\n")]);
    assert_eq!(scratch.query("SELECT * FROM read_table('$DIR/t') ORDER BY id").await, ["1|2.0", "2|3.5"]);
}

#[tokio::test]
async fn compressed_content_under_a_plain_name_is_named() {
    assert_contains(&error("t.csv", b"\x1f\x8b\x08\0\0\0\0\0").await, "t.csv: the content is compressed; add .gz");
}

proptest! {
    #![proptest_config(seeded(24))]

    /// The rows are repeated so as to fill several blocks, whose ends then fall anywhere.
    #[test]
    fn escaped_fields_read_back_equal(
        texts in prop::collection::vec("x[xé ,\"\\\\\n]{0,8}", 1..6),
        is_quoted in any::<bool>(),
    ) {
        let escape = |text: &String| {
            let escaped = text.replace('\\', "\\\\").replace('"', "\\\"");
            if is_quoted { format!("\"{escaped}\"") } else { escaped.replace(',', "\\,").replace('\n', "\\\n") }
        };
        let lines: String = texts.iter().map(|text| format!("{},7\n", escape(text))).collect();
        let repeat_count = 20_000 / lines.len();
        let scratch = file("t.csv", format!("text,n\n{}", lines.repeat(repeat_count)));
        block_on(scratch.query("SET datafusion.execution.batch_size = 7"));
        block_on(scratch.query(r"SET lakediff.escape = '\'"));
        let expected: Vec<_> = texts.iter().cloned().cycle().take(repeat_count * texts.len()).collect();
        prop_assert_eq!(block_on(scratch.query("SELECT text FROM '$DIR/t.csv'")), expected);
    }
}
