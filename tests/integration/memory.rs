//! The memory limit changes no result, and leaves nothing behind.

use std::fs;
use std::sync::Arc;

use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use lakediff::error_message;

use crate::support::{Scratch, assert_contains, interrupt, query, try_query, wait_until};

pub fn capped(bytes: usize, disk: DiskManagerMode) -> SessionContext {
    let disk = DiskManagerBuilder::default().with_mode(disk);
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(bytes, 1.0).with_disk_manager_builder(disk).build();
    let ctx = SessionContext::new_with_config_rt(SessionConfig::new(), Arc::new(runtime.unwrap()));
    lakediff::register(&ctx).unwrap();
    ctx
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_and_inclusions_spill() {
    let scratch = Scratch::new();
    // The last line repeats a remark, and refers to no order.
    let lines =
        "SELECT value / 4 AS order_id, value % 4 AS line, least(value, 299999) * 7 AS remark FROM range(300001)";
    scratch.save("lines.parquet", lines).await;
    scratch.save("orders.parquet", "SELECT value AS id, value + 1 AS next FROM range(75000)").await;
    let cases = [
        (
            "SELECT * FROM unique_keys('$DIR') WHERE table_name = 'lines'",
            "lines|[order_id, line] lines|[order_id, remark] lines|[line, remark]",
        ),
        (
            "SELECT child_column, parent_column FROM inclusion_dependencies('$DIR') WHERE child_column != 'line'",
            "id|order_id next|order_id",
        ),
    ];
    for (sql, rows) in cases {
        let sql = sql.replace("$DIR", &scratch.path(""));
        assert_eq!(query(&capped(6 << 20, DiskManagerMode::OsTmpDirectory), &sql).await.join(" "), rows);
        let without_disk = try_query(&capped(6 << 20, DiskManagerMode::Disabled), &sql).await.unwrap_err();
        assert_contains(&error_message(&without_disk), "spilling");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_sketches_of_a_wide_table_take_turns() {
    let scratch = Scratch::new();
    let columns: Vec<_> = (1..=60).map(|number| format!("value * {number} + 0.5 AS c{number}")).collect();
    scratch.save("t.parquet", &format!("SELECT {} FROM range(9000)", columns.join(", "))).await;
    let sql = format!("SELECT * FROM profile('{}')", scratch.path("t.parquet"));
    assert_eq!(query(&capped(4 << 20, DiskManagerMode::Disabled), &sql).await, scratch.query(&sql).await);
}

#[test]
fn ctrl_c_removes_the_temporary_files() {
    let scratch = Scratch::new();
    let sort = "SELECT value FROM range(100000000000) ORDER BY -value";
    let mut command = scratch.command(&["sql", "--memory-limit", "40M", "--format", "csv", "-c", sort]);
    let mut process = command.env("TMPDIR", scratch.path("")).stderr(std::process::Stdio::null()).spawn().unwrap();
    let entries = || fs::read_dir(scratch.path("")).unwrap().count();
    wait_until("a spill", || entries() > 0);
    interrupt(&process);
    assert_eq!(process.wait().unwrap().code(), Some(130));
    assert_eq!(entries(), 0);
}
