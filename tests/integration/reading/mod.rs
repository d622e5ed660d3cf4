//! How files become tables.

mod csv;
mod csv_layout;
mod damage;
mod folders;
mod json;
mod json_layout;
mod numbers;
mod round_trip;

use crate::support::Scratch;

fn file(name: &str, content: impl AsRef<[u8]>) -> Scratch {
    let scratch = Scratch::new();
    scratch.write(name, content);
    scratch
}

async fn rows(name: &str, content: impl AsRef<[u8]>) -> Vec<String> {
    file(name, content).query(&format!("SELECT * FROM '$DIR/{name}'")).await
}

/// Each column as `name|type`.
async fn columns(name: &str, content: impl AsRef<[u8]>) -> Vec<String> {
    let described = file(name, content).query(&format!("DESCRIBE '$DIR/{name}'")).await;
    described.iter().map(|column| column.trim_end_matches("|YES").to_owned()).collect()
}

async fn error(name: &str, content: impl AsRef<[u8]>) -> String {
    file(name, content).error(&format!("SELECT * FROM '$DIR/{name}'")).await
}
