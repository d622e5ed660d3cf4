//! The same commands on a real scheduler and two executors.

mod failures;
pub mod nodes;
mod subqueries;

use std::fs;

use lakediff::TABLE_FUNCTIONS;

use self::nodes::Cluster;
use crate::support::{Scratch, assert_contains};

const PEOPLE: &str = "SELECT value AS id, md5(value::TEXT) AS name, value % 97 * 1.5 AS score FROM range(3000)";

#[tokio::test]
async fn each_format_has_the_same_diff_and_the_executors_read_it() {
    let (scratch, cluster) = (Scratch::new(), Cluster::start());
    let changed = format!("SELECT id, name AS label, score * 100 AS score FROM ({PEOPLE})");
    let files = [
        ("t.parquet", "STORED AS PARQUET"),
        ("t.csv", "STORED AS CSV"),
        ("t.csv.gz", "STORED AS CSV OPTIONS (compression gzip)"),
        ("t.tsv", "STORED AS CSV OPTIONS (delimiter '\t')"),
        ("t.jsonl", "STORED AS JSON"),
        ("t.jsonl.zst", "STORED AS JSON OPTIONS (compression zstd)"),
        ("t/day=1/part-0.parquet", "STORED AS PARQUET"),
        ("t.json", ""),
    ];
    for (number, (file, how)) in files.into_iter().enumerate() {
        let [old, new] = ["old", "new"].map(|side| format!("{side}{number}"));
        for (lake, rows) in [(&old, PEOPLE), (&new, &changed)] {
            match how {
                "" => scratch
                    .write(&format!("{lake}/{file}"), scratch.run(&["sql", "--format", "json", "-c", rows]).stdout),
                how => drop(scratch.query(&format!("COPY ({rows}) TO '$DIR/{lake}/{file}' {how}")).await),
            }
        }
        let report = cluster.agrees(&scratch, &["diff", &old, &new, "--format", "json"]);
        assert_contains(&report, "RENAME t.name TO t.label");
        assert_contains(&report, "score * 100");
        let logs: String = cluster.executors.iter().map(nodes::Node::log).collect();
        assert!(logs.matches(&format!("reading {new}/{file}")).count() >= 2, "{file}: {logs}");
    }
    assert!(cluster.executors.iter().all(|executor| executor.log().contains("reading")));
    assert!(!cluster.scheduler.log().contains("reading"));
}

#[test]
fn every_table_function_agrees() {
    let (scratch, cluster) = (Scratch::new(), Cluster::start());
    for function in TABLE_FUNCTIONS {
        let example = function.example.replace("testdata/", concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/"));
        let rows = cluster.sql(&scratch, &example);
        assert!(rows.lines().count() > 1 && !rows.contains("error"), "{}: {rows}", function.name);
    }
}

#[tokio::test]
async fn exact_work_is_shuffled_and_spills_on_the_executors() {
    let (scratch, cluster) = (Scratch::new(), Cluster::with(2, &["--memory-limit", "24M"]));
    let lines = "SELECT value / 4 AS order_id, value % 4 AS line, md5(value::TEXT) AS remark FROM range(120000)";
    scratch.query(&format!("COPY ({lines}) TO '$DIR/lake/lines.parquet' OPTIONS (max_row_group_size 10000)")).await;
    scratch.save("lake/orders.parquet", "SELECT value AS id FROM range(30001)").await;

    let keys = cluster.sql(&scratch, "SELECT * FROM unique_keys('lake')");
    assert_eq!(keys, "table_name,columns\nlines,[remark]\nlines,\"[order_id, line]\"\norders,[id]\n");
    let inclusions = cluster.sql(&scratch, "SELECT child_column, parent_column FROM inclusion_dependencies('lake')");
    assert_eq!(inclusions, "child_column,parent_column\norder_id,id\nline,order_id\nline,id\n");
    let sums = "SELECT count(*) AS n, sum(line) AS s, round(jaccard(line, order_id), 5) AS j FROM 'lake/lines.parquet'";
    assert_eq!(cluster.sql(&scratch, sums), "n,s,j\n120000,180000,0.00013\n");
}

#[test]
fn what_the_engines_get_wrong_by_default_is_right() {
    let late = format!("{}{{\"n\": 1.75, \"late\": true}}\n", "{\"n\": 1}\n".repeat(1500));
    let scratch = Scratch::with(&[
        ("t.csv", "id\n1\n2\n2\n3\n"),
        ("u.csv", "id\n1\n2\n3\n"),
        ("p[01].csv", "id\n7\n"),
        ("p0.csv", "id\n8\n"),
        ("parts/part-0.csv", "a,b\n1,x\n"),
        ("parts/part-1.csv", "b,a\ny,2\n"),
        ("late.jsonl", &late),
    ]);
    let cluster = Cluster::start();
    let branch = |n| format!("SELECT {n} AS n, sum(id + {n}) AS s FROM 't.csv'");
    let cases = [
        (format!("{} UNION ALL {} UNION ALL {} ORDER BY n", branch(1), branch(2), branch(3)), "1,12 2,16 3,20"),
        ("SELECT * FROM read_table('p[01].csv')".into(), "7"),
(r#"SELECT count(*) FROM 't.csv' "A b" JOIN 'u.csv' USING (id) WHERE "A b".id IN (SELECT id + 1 FROM 'u.csv')"#.into(), "3"),
        ("SELECT id FROM 't.csv' EXCEPT ALL SELECT id FROM 'u.csv'".into(), "2"),
        ("SELECT id FROM 't.csv' INTERSECT ALL SELECT id FROM 'u.csv' ORDER BY id".into(), "1 2 3"),
        ("SELECT count(*) FROM (SELECT id FROM 't.csv' EXCEPT SELECT id FROM 'u.csv')".into(), "0"),
        ("SELECT (SELECT max(rows) FROM profile('t.csv')) a, (SELECT max(rows) FROM profile('u.csv')) b".into(), "4,3"),
        (
            "SELECT (SELECT count(*) FROM read_table('t.csv')) a, (SELECT count(*) FROM read_table('u.csv')) b".into(),
            "4,3",
        ),
        ("SELECT a, b FROM read_table('parts') ORDER BY a".into(), "1,x 2,y"),
        ("SELECT max(n), count(late) FROM 'late.jsonl'".into(), "1.75,1"),
    ];
    for (sql, rows) in cases {
        assert_eq!(cluster.sql(&scratch, &sql).lines().skip(1).collect::<Vec<_>>().join(" "), rows, "{sql}");
    }
    assert_contains(&cluster.sql(&scratch, "SELECT * FROM 't.csv' TABLESAMPLE (10 PERCENT)"), "TABLESAMPLE");
}

#[tokio::test]
async fn a_join_keeps_its_shuffle_where_an_earlier_stage_made_two_keys_equal() {
    let (scratch, cluster) = (Scratch::new(), Cluster::start());
    scratch.save("t.parquet", "SELECT value AS a, value % 900 AS b FROM range(5000)").await;
    scratch.save("u.parquet", "SELECT value % 5000 AS k FROM range(10000)").await;
    for (setting, filter, rows) in [("true", "a = 5 AND b = 5", 2), ("true", "a = b", 200), ("false", "a = b", 200)] {
        let script = format!(
            "SET datafusion.optimizer.repartition_joins = {setting}; SELECT count(*) AS n FROM 't.parquet', 'u.parquet' \
             WHERE k = a AND {filter} AND b IN (SELECT b FROM 't.parquet' WHERE a < 100)"
        );
        assert_eq!(cluster.sql(&scratch, &script), format!("n\n{rows}\n"));
    }
}

#[test]
fn a_session_sees_new_files_and_writes_where_it_is() {
    let (scratch, cluster) = (Scratch::with(&[("t/part-0.csv", "id\n1\n")]), Cluster::start());
    let script = "CREATE TABLE before AS SELECT * FROM read_table('t');
                  COPY (SELECT id + 1 AS id FROM read_table('t')) TO 't/part-1.csv';
                  SELECT sum(t.id) AS s, count(before.id) AS n FROM read_table('t') t LEFT JOIN before USING (id)";
    let outcome = scratch.run(&["sql", "--format", "csv", "--cluster", &cluster.address, "-c", script]);
    assert_eq!(outcome.stdout, "s,n\n3,1\n", "{}", outcome.stderr);
    assert_eq!(fs::read_to_string(scratch.path("t/part-1.csv")).unwrap(), "id\n2\n");
}

#[test]
fn nodes_listen_on_loopback() {
    let cluster = Cluster::with(1, &[]);
    assert!(cluster.address.starts_with("127.0.0.1:"));
    assert_contains(&cluster.executors[0].log(), "listening on 127.0.0.1");
}
