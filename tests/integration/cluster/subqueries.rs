//! Scalar subqueries give the same rows and errors on a cluster as in one process.

use super::nodes::Cluster;
use crate::support::{Scratch, assert_contains};

const TOO_MANY_ROWS: &str = "Scalar subquery returned more than one row";

fn create_tables() -> Scratch {
    Scratch::with(&[("t.csv", "id\n1\n2\n3\n"), ("u.csv", "id\n2\n3\n")])
}

#[test]
fn scalar_subquery_of_several_rows_is_an_error() {
    let (scratch, cluster) = (create_tables(), Cluster::start());
    for sql in [
        "SELECT id, (SELECT id FROM 'u.csv') AS other FROM 't.csv'",
        "SELECT id FROM 't.csv' WHERE id <= (SELECT id FROM 'u.csv')",
        "SELECT id FROM 't.csv' WHERE id = (SELECT max(id) + (SELECT id FROM 't.csv') FROM 'u.csv')",
        "SELECT (SELECT id FROM 'u.csv')",
        "SELECT id FROM 't.csv' WHERE id <= (SELECT value FROM range(3))",
        "CREATE VIEW log AS SELECT id, 'i' AS op, (SELECT id FROM 'u.csv') AS n FROM 't.csv'; \
         SELECT id FROM net_changes('log', 'id', 'op', 'n')",
    ] {
        assert_contains(&cluster.sql(&scratch, sql), TOO_MANY_ROWS);
    }
}

#[test]
fn scalar_subquery_of_at_most_one_row_is_a_value() {
    let (scratch, cluster) = (create_tables(), Cluster::start());
    for (sql, expected) in [
        ("SELECT id FROM 't.csv' WHERE id > (SELECT id FROM 'u.csv' ORDER BY id LIMIT 1)", "3"),
        (
            "SELECT count((SELECT id FROM 'u.csv' WHERE id > 9)), sum(id * (SELECT min(id) FROM 'u.csv')) FROM 't.csv'",
            "0,12",
        ),
        ("SELECT id FROM 't.csv' ORDER BY abs(id - (SELECT max(id) FROM 'u.csv'))", "3 2 1"),
        ("SELECT t.id FROM 't.csv' t JOIN 'u.csv' u ON t.id + (SELECT min(id) FROM 'u.csv') = u.id", "1"),
        ("SELECT id FROM 't.csv' WHERE id = (SELECT max(id) - (SELECT min(id) FROM 't.csv') FROM 'u.csv')", "2"),
        ("SELECT (SELECT count(*) FROM 'u.csv' u WHERE u.id = t.id) FROM 't.csv' t ORDER BY id", "0 1 1"),
    ] {
        assert_eq!(cluster.sql(&scratch, sql).lines().skip(1).collect::<Vec<_>>().join(" "), expected, "{sql}");
    }
}
