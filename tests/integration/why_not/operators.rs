//! Each kind of operator, at fault and innocent.

use itertools::Itertools;
use proptest::prelude::*;

use crate::support::{Scratch, block_on, seeded};

const TABLES: &str = "
CREATE TABLE c AS SELECT * FROM (VALUES (1, 'Ada', 'Ely', 30, ['a', 'b']), (2, 'Bo', NULL, 40, []), (3, 'Cy', 'Rye', 0, NULL),
    (4, 'Di', 'Ely', 60, ['c'])) AS t (id, name, town, age, tags);
CREATE TABLE o AS SELECT * FROM (VALUES (10, 1, 5, 'open'), (11, 1, 50, 'paid'), (12, 3, 7, 'paid'), (13, NULL, 9, 'paid'))
    AS t (nr, c_id, total, state);
CREATE VIEW grown AS SELECT * FROM c WHERE age >= 18 AND town IS NOT NULL";

async fn expect(cases: &[(&str, &str, &[&str])]) {
    Scratch::with_tables(TABLES).await.expect_blame(cases).await;
}

#[tokio::test]
async fn filters_scans_and_projections() {
    expect(&[
        ("SELECT * FROM c WHERE age > 35 AND id < 9", "name = 'Bo'", &[]),
        (
            "SELECT * FROM c WHERE id < 9 AND age > 35",
            "name = 'Ada'",
            &["Blocking Filter: c.age > 35 fails for the candidate row"],
        ),
        (
            "SELECT * FROM c WHERE town <> 'Rye'",
            "name = 'Bo'",
            &["Blocking Filter: c.town <> 'Rye' fails for the candidate row: c.town is NULL"],
        ),
        ("SELECT * FROM c WHERE age > 35", "name = 'Zed'", &["Blocking TableScan: no row has c.name = 'Zed'"]),
        (
            "SELECT * FROM c WHERE age > 35 AND id > 1",
            "name = 'Ada' AND age = 99",
            &["Blocking Filter: c.id > 1", "Blocking TableScan: no row that fits otherwise has c.age = 99"],
        ),
        (
            "SELECT name, age * 2 AS twice FROM c",
            "name = 'Ada' AND twice = 61",
            &["Blocking Projection: the row is there, but does not have c.age * 2 = 61"],
        ),
        ("SELECT upper(name) AS loud FROM c WHERE id > 1", "loud = 'ADA'", &["Blocking Filter"]),
        (
            "SELECT name FROM grown WHERE id <> 3",
            "name = 'Cy'",
            &["Blocking Filter: grown.id <> 3", "Blocking Filter: c.age >= 18"],
        ),
        ("SELECT name FROM c WHERE age <> 0 AND 120 / age > 2", "name = 'Cy'", &["Blocking Filter: c.age <> 0"]),
        (
            "SELECT * FROM c WHERE age = 1 OR age = 2",
            "town = 'Ely' OR town = 'Rye'",
            &["Blocking Filter: c.age = 1 OR c.age = 2 fails for 3"],
        ),
        ("SELECT * FROM (VALUES (1), (2)) AS v (n)", "n = 3", &["Blocking Values"]),
        (
            "SELECT * FROM c WHERE random() > 2",
            "id = 1",
            &["Unknown Filter: its condition gives another", "Unknown TableScan"],
        ),
    ])
    .await;
    let recursive =
        "WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM r WHERE n < 3) SELECT n FROM r WHERE n > 1";
    let scratch = Scratch::new();
    assert!(scratch.blame(recursive, "n = 1").await[0].starts_with("Blocking Filter: r.n > 1"));
    assert_eq!(
        scratch.blame(recursive, "n = 7").await[0],
        "Unknown RecursiveQuery: a recursive query cannot be traced"
    );
}

#[tokio::test]
async fn joins() {
    expect(&[
        ("SELECT * FROM c JOIN o ON id = c_id", "name = 'Bo'", &["Blocking Inner Join: c.id = o.c_id finds no partner"]),
        ("SELECT * FROM c JOIN o ON id = c_id", "nr = 13", &["Blocking Inner Join: c.id = o.c_id finds no partner: o.c_id is NULL"]),
        ("SELECT * FROM c JOIN o ON id = c_id AND total > 20", "name = 'Cy'", &["Blocking Inner Join: o.total > 20"]),
        ("SELECT * FROM c JOIN (SELECT * FROM o WHERE total > 20) ON id = c_id", "name = 'Cy'", &["Blocking Filter: o.total > 20"]),
        ("SELECT * FROM c JOIN o ON id = c_id WHERE age > 50 AND total > 8", "name = 'Bo'", &["Blocking Filter: c.age > 50 fails for the candidate row", "Blocking Inner Join"]),
        ("SELECT * FROM c, o WHERE id = c_id AND state = 'open'", "name = 'Cy'", &["Blocking Filter: o.state = 'open'"]),
        ("SELECT * FROM c, o WHERE id = nr", "name = 'Cy' AND total = 7", &["Blocking Filter: c.id = o.nr finds no partner"]),
        ("SELECT * FROM c JOIN o ON age < total", "name = 'Di'", &["Blocking Inner Join: c.age < o.total fails for 4"]),
        ("SELECT * FROM c CROSS JOIN (SELECT * FROM o WHERE nr = 0)", "name = 'Di'", &["Blocking Filter: o.nr = 0"]),
        ("SELECT * FROM c JOIN (SELECT c_id AS id FROM o) AS x USING (id)", "name = 'Di'", &["Blocking Inner Join"]),
        ("SELECT * FROM c LEFT JOIN o ON id = c_id", "name = 'Bo' AND nr IS NULL", &[]),
        ("SELECT * FROM c LEFT JOIN o ON id = c_id", "name = 'Bo' AND nr = 10", &["Blocking Left Join"]),
        ("SELECT * FROM c LEFT JOIN o ON id = c_id", "name = 'Ada' AND nr IS NULL", &["Blocking Left Join: the row is there"]),
        ("SELECT * FROM c LEFT JOIN o ON id = c_id WHERE total > 0", "name = 'Bo'", &["Blocking Filter: o.total > 0 fails for the candidate row: o.total is NULL, as on a row for which the outer"]),
        ("SELECT * FROM c RIGHT JOIN o ON id = c_id", "name = 'Bo'", &["Blocking Right Join"]),
        ("SELECT * FROM c RIGHT JOIN o ON id = c_id", "nr = 13", &[]),
        ("SELECT * FROM c FULL JOIN o ON id = c_id WHERE age > 0", "nr = 13", &["Blocking Filter: c.age > 0"]),
        ("SELECT * FROM c FULL JOIN o ON id = c_id", "name IS NULL", &[]),
        ("SELECT * FROM c FULL JOIN o ON id = c_id", "name = 'Bo' AND nr = 13", &["Blocking Full Join"]),
        ("SELECT * FROM c LEFT SEMI JOIN o ON id = c_id", "name = 'Bo'", &["Blocking LeftSemi Join"]),
        ("SELECT * FROM c LEFT ANTI JOIN o ON id = c_id", "name = 'Cy'", &["Blocking LeftAnti Join"]),
        ("SELECT name, count(nr) AS n FROM c JOIN o ON id = c_id GROUP BY name", "n = 0", &["Blocking Inner Join: it drops the rows that have no partner; a LEFT JOIN"]),
    ])
    .await;
}

#[tokio::test]
async fn aggregates_sets_and_orders() {
    let totals = "SELECT c_id, sum(total) AS sum FROM o WHERE state = 'paid' GROUP BY c_id HAVING count(*) < 2 AND sum(total) > 8";
    let ranked = "SELECT * FROM (SELECT name, rank() OVER (PARTITION BY town ORDER BY age) AS place FROM c WHERE id <> 3) WHERE place = 1";
    expect(&[
        (totals, "c_id = 3", &["Blocking Filter: sum(o.total) > 8"]),
        (totals, "c_id = 1 AND sum = 50", &[]),
        (totals, "c_id = 1 AND sum = 51", &["Blocking Aggregate: the row is there"]),
        (
            "SELECT c_id, sum(total) AS sum FROM o WHERE state = 'paid' GROUP BY 1",
            "c_id = 1 AND sum = 55",
            &["Blocking Filter: o.state = 'paid'"],
        ),
        (
            "SELECT sum(total) AS sum FROM o WHERE total > 9",
            "sum = 12",
            &["Blocking Filter: o.total > 9 points the wrong way; o.total < 9"],
        ),
        ("SELECT count(*) AS n FROM o WHERE total > 6", "n = 4", &["Blocking Filter: o.total > 6"]),
        ("SELECT count(*) AS n FROM c JOIN o ON id = c_id", "n = 2", &["WrongCount Inner Join: it gives 3"]),
        ("SELECT max(total) AS most FROM o WHERE total > 99", "most > 0", &["Blocking Filter"]),
        ("SELECT town, count(*) FROM c WHERE age > 9 GROUP BY ROLLUP (town)", "town = 'Rye'", &["Blocking Filter"]),
        ("SELECT DISTINCT town FROM c WHERE age > 9", "town = 'Rye'", &["Blocking Filter"]),
        (
            "SELECT DISTINCT ON (town) name FROM c ORDER BY town, age",
            "name = 'Di'",
            &["Blocking Distinct: another row"],
        ),
        ("SELECT id FROM c WHERE id > 1 UNION SELECT nr FROM o", "id = 1", &["Blocking Filter"]),
        ("SELECT id FROM c WHERE id > 1 UNION ALL SELECT c_id FROM o", "id = 1", &[]),
        ("SELECT id FROM c UNION ALL SELECT nr FROM o", "id = 99", &["Blocking TableScan", "Blocking TableScan"]),
        ("SELECT id FROM c EXCEPT SELECT c_id FROM o", "id = 3", &["Blocking Except: the other side has"]),
        ("SELECT id FROM c EXCEPT SELECT id FROM c WHERE age > 35", "id = 1", &[]),
        (
            "SELECT id FROM c INTERSECT SELECT c_id FROM o WHERE total > 20",
            "id = 3",
            &["Blocking Filter: o.total > 20"],
        ),
        ("SELECT id FROM c INTERSECT SELECT c_id FROM o", "id = 2", &["Blocking Intersect"]),
        (
            "SELECT name FROM c ORDER BY age DESC LIMIT 2",
            "name = 'Ada'",
            &["Blocking Limit: the row is cut off: it is number 3"],
        ),
        (
            "SELECT name FROM c ORDER BY age LIMIT 2 OFFSET 1",
            "name = 'Cy'",
            &["Blocking Limit: the row is cut off: it is number 1"],
        ),
        ("SELECT name FROM c WHERE id < 4 ORDER BY age DESC LIMIT 1", "name = 'Di'", &["Blocking Filter"]),
        (
            "SELECT name FROM c WHERE id > 1 ORDER BY age DESC LIMIT 1",
            "name = 'Ada'",
            &["Blocking Limit", "Blocking Filter"],
        ),
        (ranked, "name = 'Di'", &["Blocking Filter: place = 1"]),
        (ranked, "name = 'Cy'", &["Blocking Filter: c.id <> 3"]),
        ("SELECT name, rank() OVER (ORDER BY age) AS place FROM c", "name = 'Ada' AND place = 1", &["Blocking Window"]),
        ("SELECT name FROM c QUALIFY row_number() OVER (ORDER BY age) < 3", "name = 'Di'", &["Blocking Filter"]),
    ])
    .await;
}

#[tokio::test]
async fn lists_and_subqueries() {
    let tags = "SELECT name, unnest(tags) AS tag FROM c";
    expect(&[
        (tags, "name = 'Bo'", &["Blocking Unnest: the list in unnest(c.tags) is empty"]),
        (tags, "name = 'Cy' AND tag = 'a'", &["Blocking Unnest: the list in unnest(c.tags) is NULL"]),
        (tags, "name = 'Ada' AND tag = 'z'", &["Blocking TableScan"]),
        (tags, "tag = 'c'", &[]),
        (
            "SELECT * FROM (SELECT unnest({n: name, a: age}) FROM c) AS t (n, a) WHERE a > 35",
            "n = 'Ada'",
            &["Blocking Filter"],
        ),
        (
            "SELECT town, array_agg(name) AS names FROM c WHERE age < 50 GROUP BY town",
            "town = 'Ely' AND array_has(names, 'Di')",
            &["Blocking Filter"],
        ),
        ("SELECT * FROM c WHERE id IN (SELECT c_id FROM o)", "name = 'Bo'", &["Blocking Filter: c.id IN (SELECT …)"]),
        (
            "SELECT * FROM c WHERE id IN (SELECT c_id FROM o WHERE state = 'open')",
            "name = 'Cy'",
            &["Blocking Filter: o.state = 'open'"],
        ),
        (
            "SELECT * FROM c WHERE id NOT IN (SELECT c_id FROM o)",
            "name = 'Bo'",
            &["Blocking Filter: c.id NOT IN (SELECT …) fails for the candidate row: the subquery gives a NULL"],
        ),
        (
            "SELECT * FROM c WHERE EXISTS (SELECT 1 FROM o WHERE c_id = id AND total > 20)",
            "name = 'Cy'",
            &["Blocking Filter: o.total > 20"],
        ),
        (
            "SELECT * FROM c WHERE EXISTS (SELECT 1 FROM o WHERE c_id = id AND total > 20)",
            "name = 'Bo'",
            &["Blocking Filter: EXISTS"],
        ),
        (
            "SELECT * FROM c WHERE NOT EXISTS (SELECT 1 FROM o WHERE c_id = id) AND age > 9",
            "name = 'Ada'",
            &["Blocking Filter: NOT EXISTS"],
        ),
        (
            "SELECT * FROM c WHERE age > (SELECT avg(age) FROM c WHERE id > 1)",
            "name = 'Ada'",
            &["Blocking Filter: c.age > (SELECT …)"],
        ),
        ("SELECT * FROM c WHERE age > ALL (SELECT total FROM o)", "name = 'Ada'", &["Blocking Filter: c.age > ALL"]),
        (
            "SELECT name, (SELECT max(total) FROM o WHERE c_id = id) AS most FROM c",
            "name = 'Ada' AND most = 5",
            &["Blocking Projection"],
        ),
    ])
    .await;
}

#[tokio::test]
async fn candidates_are_counted_as_if_the_faults_below_were_mended() {
    let scratch = Scratch::with_tables(TABLES).await;
    let query = "SELECT name FROM (SELECT * FROM c WHERE age > 99) JOIN o ON id = c_id";
    let rows = scratch
        .query(&format!(
            "SELECT id, parent_id, verdict, rows_in, rows_out, checked FROM why_not('{query}', 'name = ''Ada''')"
        ))
        .await;
    let expected = [
        "0|NULL|passing|2|2|NULL",
        "1|0|passing|3|2|NULL",
        "2|1|passing|1|1|NULL",
        "3|2|blocking|1|0|true",
        "4|3|passing|1|1|NULL",
        "5|1|passing|2|2|NULL",
    ];
    assert_eq!(rows, expected);
}

const CLAUSES: [&str; 8] = [
    "age > 35",
    "town = 'Ely'",
    "total < 8",
    "state = 'paid'",
    "age < total",
    "nr IS NULL",
    "id IN (SELECT c_id FROM o WHERE nr > 11)",
    "id <> 2",
];
const SHAPES: [&str; 5] = [
    "SELECT name, nr FROM $FROM",
    "SELECT name, max(nr) AS nr FROM $FROM GROUP BY name HAVING count(*) < 2",
    "SELECT DISTINCT name, nr FROM $FROM ORDER BY 1, 2 LIMIT 2",
    "SELECT name, nr FROM $FROM EXCEPT SELECT 'Ada', 10",
    "SELECT name, nr FROM $FROM UNION ALL SELECT name, age FROM c WHERE id = 2",
];

proptest! {
    #![proptest_config(seeded(120))]

    /// The query itself is the oracle.
    #[test]
    fn blame_falls_exactly_when_the_row_is_missing(
        shape in prop::sample::select(&SHAPES[..]),
        join in prop::sample::select(&["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"][..]),
        clauses in prop::sample::subsequence(&CLAUSES[..], 0..3),
        asked in prop::sample::select(&["name = 'Ada'", "name = 'Bo'", "nr = 12", "name = 'Cy' AND nr = 10", "nr IS NULL", "name = 'Di' OR nr = 13"][..]),
    ) {
        block_on(async {
            let scratch = Scratch::with_tables(TABLES).await;
            let query = shape.replace("$FROM", &format!("c {join} o ON id = c_id WHERE {}", clauses.iter().chain(&["true"]).join(" AND ")));
            let (answer, rows) = (scratch.why_not(&query, asked).await, scratch.query(&format!("SELECT * FROM ({query}) WHERE {asked}")).await);
            assert_eq!(answer.is_in_result, !rows.is_empty(), "{query} / {asked}: {answer:#?}");
            assert!(answer.operators.iter().all(|operator| operator.verdict != lakediff::why_not::Verdict::Unknown), "{query} / {asked}: {answer:#?}");
        });
    }
}

#[tokio::test]
async fn another_key_is_proposed_only_where_the_written_one_points_elsewhere() {
    let tables = "CREATE TABLE staff AS SELECT * FROM (VALUES (1, NULL, 'boss'), (2, 1, 'clerk')) AS t (staff_id, reports_to, title);
                  CREATE TABLE sales AS SELECT * FROM (VALUES (1, 2, 1)) AS t (sale_id, staff_id, approver)";
    let sales = |key| format!("SELECT sale_id FROM sales s JOIN staff e ON s.{key} = e.staff_id WHERE title = 'clerk'");
    let managed = "SELECT e.title FROM staff e JOIN staff m ON e.reports_to = m.staff_id WHERE m.title <> 'boss'";
    let cases: [(&str, &str, &[&str]); 3] = [
        (managed, "title = 'clerk'", &["Blocking Filter"]),
        (&sales("approver"), "sale_id = 1", &["Blocking Filter"]),
        (
            &sales("sale_id"),
            "sale_id = 1",
            &["Blocking Inner Join: s.sale_id = e.staff_id pairs the wrong rows; e.staff_id = s.staff_id fits"],
        ),
    ];
    Scratch::with_tables(tables).await.expect_blame(&cases).await;
}

#[tokio::test]
async fn clauses_that_spoil_a_value_from_afar() {
    let spoils = |operator| format!("Blocking {operator}: o.state = 'paid' drops rows that the expected value needs");
    let (filter, join) = (spoils("Filter"), spoils("Left Join"));
    expect(&[
        (
            "SELECT nr, sum(total) OVER (PARTITION BY c_id) AS s FROM o WHERE nr > 0 AND state = 'paid'",
            "nr = 11 AND s = 55",
            &[&filter],
        ),
        (
            "SELECT id, (SELECT sum(total) FROM o WHERE c_id = id AND state = 'paid') AS s FROM c",
            "id = 1 AND s = 55",
            &[&filter],
        ),
        (
            "SELECT id, count(nr) AS n FROM c LEFT JOIN o ON c_id = id AND state = 'paid' GROUP BY id",
            "id = 1 AND n = 2",
            &[&join],
        ),
        (
            "SELECT c_id, count(*) FILTER (WHERE total > 9) AS n FROM o GROUP BY c_id",
            "c_id = 1 AND n = 2",
            &["WrongCount Aggregate"],
        ),
    ])
    .await;
}

#[tokio::test]
async fn a_null_in_the_query_a_random_clause_and_a_count_of_rows() {
    let fails = |test: &str, cause| format!("Blocking Filter: {test} fails for the candidate row: {cause}");
    expect(&[
        (
            "SELECT * FROM c WHERE id NOT IN (2, NULL)",
            "id = 1",
            &[&fails("c.id NOT IN (2, NULL)", "the list has a NULL")],
        ),
        ("SELECT * FROM c WHERE town = NULL", "id = 2", &[&fails("c.town = NULL", "a comparison with NULL")]),
        ("SELECT * FROM c WHERE random() < 2 AND age > 35", "id = 1", &["Blocking Filter: c.age > 35"]),
        ("SELECT * FROM c WHERE random() > 2 AND age > 0", "id = 1", &["Unknown Filter", "Unknown TableScan"]),
        ("SELECT * FROM c WHERE age > 35", "town = 'Ely' AND count(*) = 2", &["WrongCount Filter"]),
        ("SELECT * FROM c", "town = 'Ely' AND count(*) = 2", &[]),
    ])
    .await;
    let refusal = Scratch::with_tables(TABLES).await.refusal("SELECT * FROM c", "sum(age) = 3").await;
    assert!(refusal.contains("no aggregate but count(*)"), "{refusal}");
}
