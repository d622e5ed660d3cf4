//! Every file is read, reported or known to hold no data.

mod detection;
mod parts;
mod reports;
mod watch;

use serde_json::Value;

use crate::support::Scratch;

const ORDERS: &str = "id,total\n1,20\n2,35\n3,12\n";

/// Runs `command`, whose arguments are separated by spaces, checks its exit status and returns its stdout.
#[track_caller]
fn run_command(scratch: &Scratch, expected_status: i32, command: &str) -> String {
    let outcome = scratch.run(&command.split(' ').collect::<Vec<_>>());
    assert_eq!(outcome.status, expected_status, "{command}: {outcome:?}");
    outcome.stdout
}

/// Returns the text of `field` in each object of the JSON array `objects`.
fn list_field<'a>(objects: &'a Value, field: &str) -> Vec<&'a str> {
    objects.as_array().unwrap().iter().map(|object| object[field].as_str().unwrap_or("NULL")).collect()
}

/// Writes the rows of `select` as Parquet, whatever the extension of `name`.
async fn write_parquet(scratch: &Scratch, name: &str, select: &str) {
    scratch.save(".draft.parquet", select).await;
    scratch.write(name, std::fs::read(scratch.path(".draft.parquet")).unwrap());
}

async fn list_tables(scratch: &Scratch, lake: &str) -> Vec<String> {
    let lake = lakediff::lake::Lake::open(&scratch.ctx, &scratch.path(lake)).await.unwrap();
    lake.tables.iter().map(|table| table.name.clone()).collect()
}
