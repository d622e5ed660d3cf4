//! What must hold for any tables and any log.

use std::collections::BTreeMap;

use datafusion::execution::disk_manager::DiskManagerMode;
use datafusion::prelude::SessionContext;
use itertools::Itertools;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;

use crate::cluster::nodes::Cluster;
use crate::memory::capped;
use crate::support::{Scratch, assert_contains, block_on, query, seeded, session, try_query};

fn shown(value: Option<u8>) -> String {
    value.map_or("NULL".to_owned(), |value| value.to_string())
}

async fn create(ctx: &SessionContext, table: &str, rows: impl Iterator<Item = String>) {
    query(ctx, &format!("CREATE TABLE {table}")).await;
    let rows = rows.map(|row| format!("({})", row.replace('|', ","))).join(", ");
    if !rows.is_empty() {
        query(ctx, &format!("INSERT INTO {} VALUES {rows}", table.split(' ').next().unwrap())).await;
    }
}

fn table() -> impl Strategy<Value = Vec<String>> {
    let row = [option::of(0..4u8), option::of(0..2u8), option::of(0..3u8)].prop_map(|row| row.map(shown).join("|"));
    vec(row, 0..25)
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn the_diff_turns_the_old_table_into_the_new(old in table(), new in table(), key in 0..3usize) {
        block_on(async {
            let ctx = session();
            create(&ctx, "a (k INT, j TEXT, v INT)", old.iter().cloned()).await;
            create(&ctx, "b (k BIGINT, j TEXT, v DOUBLE)", new.iter().rev().cloned()).await;
            let call = format!("row_diff('a', 'b', '{}')", ["", "k", "k, j"][key]);
            let leaving = query(&ctx, &format!("SELECT old.k, old.j, old.v FROM {call} WHERE change != 'insert'")).await;
            let coming = query(&ctx, &format!("SELECT new.k, new.j, new.v::INT FROM {call} WHERE change != 'delete'")).await;

            let mut rows = old.clone();
            for row in &leaving {
                rows.remove(rows.iter().position(|other| other == row).unwrap());
                assert!(!coming.contains(row), "equal rows were not paired");
            }
            assert_eq!(rows.iter().chain(&coming).sorted().collect_vec(), new.iter().sorted().collect_vec());
        });
    }

    #[test]
    fn the_net_changes_have_the_effect_of_the_log_and_no_more(
        first in proptest::collection::btree_map(0..6u8, 0..3u8, 0..6),
        steps in vec((0..6u8, option::of(0..3u8)), 0..30),
        has_images: bool,
    ) {
        let (mut last, mut log) = (first.clone(), Vec::new());
        for (n, &(k, v)) in steps.iter().enumerate() {
            let mut note = |op: &str, v: Option<u8>| log.push(format!("{n}|'{op}'|{k}|{}", shown(v)));
            match (if let Some(v) = v { last.insert(k, v) } else { last.remove(&k) }, v) {
                (None, None) => {}
                (None, _) => note("insert", v),
                (earlier, None) => note("delete", earlier.filter(|_| has_images)),
                (earlier, _) if has_images => [("update_preimage", earlier), ("update_postimage", v)].into_iter().for_each(|(op, v)| note(op, v)),
                _ => note("update", v),
            }
        }
        block_on(async {
            let ctx = session();
            for (name, rows) in [("first", &first), ("last", &last)] {
                create(&ctx, &format!("{name} (k INT, v INT)"), rows.iter().map(|(k, v)| format!("{k}|{v}"))).await;
            }
            create(&ctx, "log (n INT, op TEXT, k INT, v INT)", log.iter().sorted_by_key(|row| &row[2..]).cloned()).await;
            let least = query(&ctx, "SELECT change, coalesce(old.k, new.k) FROM row_diff('first', 'last', 'k') ORDER BY 2").await;
            for base in ["NULL", "'first'"] {
                let net = query(&ctx, &format!("SELECT op, k, v FROM net_changes('log', 'k', 'op', 'n', {base}) ORDER BY k")).await;
                let mut replayed: BTreeMap<u8, u8> = first.clone();
                for (op, k, v) in net.iter().map(|row| row.split('|').collect_tuple().unwrap()) {
                    let k = k.parse().unwrap();
                    let earlier = if op == "delete" { replayed.remove(&k) } else { replayed.insert(k, v.parse().unwrap()) };
                    assert_eq!(earlier.is_none(), op == "insert");
                }
                assert_eq!(replayed, last);
                if has_images || base != "NULL" {
                    assert_eq!(net.iter().map(|row| row.rsplit_once('|').unwrap().0).collect_vec(), least);
                }
            }
        });
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn spilling_and_a_cluster_give_the_same_rows() {
    let (scratch, cluster) = (Scratch::new(), Cluster::start());
    let save = async |name: &str, rows: &str| {
        scratch.query(&format!("COPY ({rows}) TO '$DIR/{name}.parquet' OPTIONS (max_row_group_size 20000)")).await
    };
    save("old", "SELECT 'k' || value AS k, value AS n, md5(value::TEXT) AS v FROM range(100000)").await;
    save(
        "new",
        "SELECT 'k' || value AS k, value + (value % 4 = 0)::INT AS n, md5(value::TEXT) AS v FROM range(500, 100700)",
    )
    .await;
    save("log", "SELECT value AS seq, ['I', 'U', 'D'][value / 7 % 3 + 1] AS op, value % 30011 AS k, md5(value::TEXT) AS v FROM range(100000)").await;
    let queries = [
        "SELECT change, count(*) c, sum(old.n) o, max(new.v) v FROM row_diff('$DIR/old.parquet', '$DIR/new.parquet') GROUP BY 1 ORDER BY 1",
        "SELECT op, count(*) c, sum(seq) s, max(v) v FROM net_changes('$DIR/log.parquet', 'k', 'op', 'seq') GROUP BY 1 ORDER BY 1",
    ];
    for sql in queries.map(|sql| sql.replace("$DIR/", &scratch.path(""))) {
        let rows = scratch.query(&sql).await;
        assert_eq!(rows.len(), 3);
        let unsorted = sql.trim_end_matches(" ORDER BY 1");
        assert!(query(&capped(3 << 20, DiskManagerMode::OsTmpDirectory), unsorted).await.iter().sorted().eq(&rows));
        let without_disk = try_query(&capped(3 << 20, DiskManagerMode::Disabled), unsorted).await.unwrap_err();
        assert_contains(&without_disk.to_string(), "spilling");
        assert_contains(&cluster.sql(&scratch, &sql), &rows[2].replace('|', ","));
    }
    let report = cluster.agrees(&scratch, &["rows", "old.parquet", "new.parquet", "--show", "5"]);
    assert_contains(&report, "700 inserted, 24875 updated, 500 deleted");
}
