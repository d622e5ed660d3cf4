//! The language of tree patterns.

use std::sync::LazyLock;

use lakediff::why_not::{Expected, WhyNot};
use proptest::prelude::*;

use crate::support::{Scratch, assert_contains, block_on, seeded};

const TABLES: &str = "CREATE TABLE t AS SELECT * FROM (VALUES
    ('Ely', {zip: 1200}, [{name: 'Ada', age: 36, pets: ['cat', 'dog']}, {name: 'Bo', age: 7, pets: ['cat']}], 'Ada', 'Ada', DATE '2024-02-29'),
    ('Rye', {zip: 900}, [{name: 'Cy', age: 50, pets: ['eel']}], 'Di', 'Ada', NULL)) AS t (town, home, people, owner, driver, \"Due Day\")";
const ALL: &str = "SELECT * FROM t";

#[tokio::test]
async fn each_form_fits_what_it_should() {
    let scratch = Scratch::with_tables(TABLES).await;
    let fitting = [
        r#"town["Ely"] AND home/zip[>1000]"#,
        r#"TOWN[!="Ely"] and "Due Day"[null] AND home/zip[<=900.5]"#,
        r#"`due day`["2024-02-29"]"#,
        r#"people//name["Ada"] AND people//name["Bo"]"#,
        r#"people//name["Ada"] AND people[*]"#,
        r#"(people//name["Ada"] AND people//age[36]) AND people//age[<9]"#,
        r#"(people//name["Ada"] AND people//pets//["cat"] AND people//pets//["dog"]) AND people[*]"#,
        r#"people//pets//["dog"] AND people[*] AND people//pets[*]"#,
        r#"owner[?x] AND driver[?x] AND town["Ely"]"#,
        r#"(people//name[?x] AND people//age[36]) AND owner[?x] AND people[*]"#,
        r#"{town["Ely"] AND driver[?d]} {town["Rye"] AND driver[?d]}"#,
        r#"count(people) = 2 AND people//name["Bo"]"#,
        r#"count(*) >= 2 AND driver["Ada"]"#,
        r#"count(*) = 0 AND town["Ash"]"#,
    ];
    for pattern in fitting {
        assert_eq!(scratch.blame(ALL, pattern).await, [""; 0], "{pattern}");
    }
    scratch
        .expect_blame(&[
            (ALL, r#"town["Ely"] AND home/zip[<1000]"#, &["Blocking TableScan: no row that fits otherwise has"]),
            (ALL, r#"people//name["Ada"]"#, &["WrongCount TableScan"]),
            (ALL, r#"(people//name["Bo"] AND people//age[36]) AND people[*]"#, &["Blocking TableScan"]),
            (ALL, r#"people//name["Ada"] AND people//name["Cy"]"#, &["Blocking TableScan"]),
            (ALL, r#"people//pets//["dog"] AND people[*]"#, &["Blocking TableScan"]),
            (ALL, r#"owner[?x] AND driver[?x] AND town["Rye"]"#, &["Blocking TableScan"]),
            (ALL, r#"{town["Ely"] AND owner[?o]} {town["Rye"] AND owner[?o]}"#, &["Blocking TableScan"]),
            (
                ALL,
                r#"{town["Ely"]} {town["Ely"]}"#,
                &["WrongCount TableScan: it gives 1 candidate row, but count(*) >= 2"],
            ),
            (
                "SELECT * FROM t WHERE town = 'Ely'",
                r#"count(*) = 2 AND driver["Ada"]"#,
                &["WrongCount Filter: t.town = 'Ely'"],
            ),
            (
                "SELECT a.town FROM t a JOIN t b ON a.driver = b.driver",
                r#"count(*) = 1 AND town["Ely"]"#,
                &["WrongCount Inner Join"],
            ),
            (
                "SELECT * FROM t WHERE town = 'Ash'",
                r#"{town["Ely"]} {town["Nowhere"]}"#,
                &["Blocking Filter", "Blocking TableScan"],
            ),
            (
                "SELECT driver, array_agg(town) AS towns FROM t WHERE town <> 'Rye' GROUP BY 1",
                "count(towns) = 2",
                &["WrongCount Filter"],
            ),
        ])
        .await;
}

#[tokio::test]
async fn a_malformed_pattern_gets_its_position_and_what_was_expected() {
    let scratch = Scratch::with_tables(TABLES).await;
    let deep = format!("{}town[1]{}", "(".repeat(100_000), ")".repeat(100_000));
    for (pattern, message) in [
        (r#"town["Ely" AND"#, "at character 12 of the pattern: expected ], but found AND"),
        ("town[Ely]", "at character 6 of the pattern: expected a number, text in quotes"),
        (r#"town["Ely]"#, "at character 6 of the pattern: expected a closing \""),
        (r#"town["é"] OR x[1]"#, "at character 11 of the pattern: expected AND or the end, but found OR"),
        ("{town[1]", "expected AND or }, but it ends"),
        ("count(people) = many", "expected a whole number"),
        ("town[1] AND hom/zip[1]", "at character 13 of the pattern: there is no column hom; the nearest are home"),
        ("people//nam[1]", "the nearest are name"),
        ("people/name[1]", "step into a list with //"),
        ("town//[1]", "// needs a list"),
        (r#"home/zip["x"]"#, "x is no value of the type Int64"),
        ("{people//name[?x]} {owner[?x]}", "?x is in several rows"),
        (&deep, "nested more than 32 levels deep"),
    ] {
        assert_contains(&scratch.refusal(ALL, pattern).await, message);
    }
}

fn pieces() -> impl Strategy<Value = String> {
    let known = [
        "town", "home", "people", "pets", "name", "zip", "/", "//", "[", "]", "(", ")", "{", "}", " AND ", "count",
        "*", "?x", "\"a\"", "1", ">", "=", "\"", "\\", "null", "-1e999",
    ];
    prop_oneof![20 => prop::sample::select(known.map(String::from).to_vec()), 1 => ".{0,3}"]
}

/// Patterns that follow the grammar, whether or not they fit the table.
fn well_formed() -> impl Strategy<Value = String> {
    let path =
        "(town|owner|home|people|people//|people//pets|people//pets//|people//age|home/zip|people////|people///name)";
    let term = format!(r#"({path}\[(\*|\?x|\?y|"cat"|>7|null)\]|count\((\*|{path})\) (=|>|<) [0-2])"#);
    let row = prop::string::string_regex(&term).unwrap().prop_recursive(3, 6, 3, |inner| {
        prop::collection::vec(inner, 1..3).prop_map(|terms| format!("({})", terms.join(" AND ")))
    });
    prop::collection::vec(row, 1..3)
        .prop_flat_map(|rows| prop::sample::select(vec![rows.join(" AND "), format!("{{{}}}", rows.join("}{"))]))
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn any_text_gets_an_answer_or_a_position(pattern in prop_oneof![4 => prop::collection::vec(pieces(), 0..12).prop_map(|pieces| pieces.concat()), 1 => well_formed()]) {
        static SCRATCH: LazyLock<Scratch> = LazyLock::new(|| block_on(Scratch::with_tables(TABLES)));
        let ctx = &SCRATCH.ctx;
        match block_on(WhyNot::new(ALL, Expected::Pattern(pattern.clone())).run(ctx)) {
            Ok(answer) => prop_assert!(answer.operators.iter().all(|operator| operator.verdict != lakediff::why_not::Verdict::Unknown), "{pattern}: {answer:?}"),
            Err(error) => prop_assert!(error.to_string().contains("at character"), "{pattern}: {error}"),
        }
    }
}

/// Without its key, this join would have ten thousand million rows.
#[tokio::test]
async fn a_large_join_below_a_list_is_checked_on_the_element_alone() {
    let query = "SELECT a.value % 2 AS side, array_agg(p.item['id']) AS people \
                 FROM (SELECT unnest([{'id': value}]) AS item FROM range(100000)) p \
                 JOIN range(100000) a ON p.item['id'] = a.value GROUP BY 1";
    let answer = Scratch::new().why_not(query, "side[1] AND people//[2] AND people[*]").await;
    let checked = answer.operators.iter().filter(|operator| operator.checked == Some(true));
    assert_eq!(checked.flat_map(|operator| &operator.clauses).collect::<Vec<_>>(), ["p.item.id = a.value"]);
}
