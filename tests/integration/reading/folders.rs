//! Which files make which table.

use lakediff::lake::Lake;

use crate::support::{Scratch, assert_contains};

async fn table_names(scratch: &Scratch) -> Vec<String> {
    let lake = Lake::open(&scratch.ctx, &scratch.path("lake")).await.unwrap();
    lake.tables.iter().map(|table| table.name.clone()).collect()
}

#[tokio::test]
async fn csv_parts_are_matched_by_name() {
    let scratch = Scratch::with(&[("t/part-0.csv", "a,b\n1,x\n"), ("t/part-1.csv", "b,a,c\ny,2,true\n")]);
    assert_eq!(scratch.query("SELECT * FROM '$DIR/t' ORDER BY a").await, ["1|x|NULL", "2|y|true"]);
}

#[tokio::test]
async fn parquet_parts_widen_and_take_columns_from_their_folders() {
    let scratch = Scratch::with(&[("t/_SUCCESS", ""), ("t/.part-0.parquet.crc", "x")]);
    scratch.save("t/r=a%3Db/0.parquet", "SELECT 1::SMALLINT AS x").await;
    scratch.save("t/r=__HIVE_DEFAULT_PARTITION__/0.parquet", "SELECT 'q' AS y, 70000::INT AS x").await;
    assert_eq!(
        scratch.query("SELECT x, y, r FROM read_table('$DIR/t') ORDER BY x").await,
        ["1|NULL|a=b", "70000|q|NULL"]
    );
}

#[tokio::test]
async fn a_folder_is_one_table_if_its_files_agree() {
    let scratch = Scratch::with(&[
        ("lake/days/monday.csv", "a,b\n1,2\n"),
        ("lake/days/tuesday.csv", "a,b\n3,4\n"),
        ("lake/sales/orders.csv", "id,total\n1,2\n"),
        ("lake/sales/shops.csv", "name,town\nx,y\n"),
        ("lake/README.md", "notes"),
    ]);
    assert_eq!(table_names(&scratch).await, ["days", "sales/orders", "sales/shops"]);
}

#[tokio::test]
async fn a_lake_is_listed_once() {
    let scratch = Scratch::with(&[("lake/t/part-0.csv", "a\n1\n")]);
    Lake::open(&scratch.ctx, &scratch.path("lake")).await.unwrap().register(&scratch.ctx).unwrap();
    scratch.write("lake/t/part-1.csv", "a\n2\n");
    assert_eq!(scratch.query("SELECT count(*) FROM t").await, ["1"]);
    assert_eq!(scratch.query("SELECT count(*) FROM read_table('$DIR/lake/t')").await, ["2"]);
}

#[tokio::test]
async fn what_cannot_be_read_rightly_is_refused() {
    let scratch = Scratch::with(&[
        ("delta/part-0.csv", "a\n1\n"),
        ("delta/_delta_log/0.json", "{}"),
        ("twins/t.csv", "a\n1\n"),
        ("twins/t.json", "{\"b\":1}"),
        ("iceberg/data/0.csv", "a\n1\n"),
        ("iceberg/metadata/v1.metadata.json", "{}"),
        ("hudi/0.csv", "a\n1\n"),
        ("hudi/.hoodie/hoodie.properties", ""),
    ]);
    assert_contains(&scratch.error("SELECT * FROM '$DIR/delta'").await, "Delta");
    assert_contains(&scratch.error("SELECT * FROM '$DIR/iceberg'").await, "Iceberg");
    assert_contains(&scratch.error("SELECT * FROM '$DIR/hudi'").await, "Hudi");
    assert_eq!(
        scratch.error("SELECT * FROM schema_diff('$DIR/twins', '$DIR/twins')").await,
        "twins/t.json: this and twins/t.csv would both be the table t"
    );
}

#[tokio::test]
async fn repetitive_text_counts_the_same_as_codes() {
    let scratch = Scratch::new();
    let rows =
        "SELECT nullif('label ' || (value * value % 31), 'label 4') AS a, (value % 7)::TEXT AS b FROM range(20000)";
    scratch.save("t/part-0.parquet", rows).await;
    scratch.save("t/part-1.parquet", "SELECT value % 9 AS c, 'label 1' AS a FROM range(3000)").await;
    let calls = "kl_divergence(a, b, 1), inclusion(b, c), column_sketch(a), edit_similarity(a, b, 6)";
    let as_codes = scratch.query(&format!("SELECT {calls} FROM '$DIR/t'")).await;
    let as_strings = scratch.query(&format!("SELECT {calls}, min(a), max(b) FROM '$DIR/t'")).await;
    assert_eq!(as_strings, [format!("{}|label 0|6", as_codes[0])]);
}

#[tokio::test]
async fn an_empty_part_adds_nothing() {
    let scratch = Scratch::with(&[("t/part-0.csv", ""), ("t/part-1.csv", "a\n1\n"), ("t/part-2.csv", "a\n")]);
    assert_eq!(scratch.query("SELECT * FROM '$DIR/t'").await, ["1"]);
    assert_contains(&scratch.error("SELECT * FROM '$DIR/t/part-0.csv'").await, "part-0.csv: the file is empty");
}

#[tokio::test]
async fn integers_widen_to_floats_only_without_loss() {
    let scratch = Scratch::new();
    scratch.save("t/part-0.parquet", "SELECT 0.5::DOUBLE AS x").await;
    scratch.save("t/part-1.parquet", "SELECT 9007199254740992 AS x").await;
    assert_eq!(scratch.query("SELECT x FROM '$DIR/t' ORDER BY x").await, ["0.5", "9007199254740992.0"]);
    scratch.save("t/part-2.parquet", "SELECT 9007199254740993 AS x").await;
    assert_contains(&scratch.error("SELECT x FROM '$DIR/t'").await, "t/part-2.parquet: x may hold integers too long");
}

#[tokio::test]
async fn projections_and_filters_reach_the_parquet_scan() {
    let scratch = Scratch::new();
    scratch.save("t.parquet", "SELECT 1 AS a, 2 AS b, 3 AS c").await;
    let plan = scratch.query("EXPLAIN SELECT a FROM '$DIR/t.parquet' WHERE b > 1").await.concat();
    assert_contains(&plan, "ReadExec: projection=[a, b], predicate=b@1 > 1");
}

#[tokio::test]
async fn a_filter_on_partition_columns_reads_only_their_folders() {
    let scratch = Scratch::with(&[
        ("lake/t/year=2023/shop=a/0.csv", "x\n1\n"),
        ("lake/t/year=2024/shop=a/0.csv", "x\n2\n3\n"),
        ("lake/t/year=2024/shop=__HIVE_DEFAULT_PARTITION__/0.csv", "x\n4\n"),
    ]);
    Lake::open(&scratch.ctx, &scratch.path("lake")).await.unwrap().register(&scratch.ctx).unwrap();
    std::fs::remove_dir_all(scratch.path("lake/t/year=2023")).unwrap();
    assert_eq!(scratch.query("SELECT x FROM t WHERE year > 2023 AND shop = 'a' AND x > 2").await, ["3"]);
    assert_eq!(scratch.query("SELECT x FROM t WHERE shop IS NULL").await, ["4"]);
    assert_eq!(scratch.query("SELECT count(*) FROM t WHERE year = 1999").await, ["0"]);
    assert_contains(&scratch.error("SELECT x FROM t WHERE year > 2023 OR x = 1").await, "year=2023");
}

#[tokio::test]
async fn an_emptied_file_does_not_merge_with_its_one_neighbour() {
    let scratch = Scratch::with(&[("lake/raw/shops.csv", "id\n1\n"), ("lake/raw/sales.csv", "")]);
    assert_contains(&scratch.error("SELECT * FROM profile('$DIR/lake')").await, "raw/sales.csv: the file is empty");
}
