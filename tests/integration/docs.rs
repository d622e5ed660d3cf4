//! Runs the `console` examples of the README and the docs, and generates the function reference.
//!
//! With `UPDATE_DOCS=1`, their output is written into the pages instead of being compared. Each command must exit
//! with status 0, so an example of a failure shows its status, as in `lakediff diff a b --fail-on any; echo $?`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use itertools::Itertools;
use lakediff::{TABLE_FUNCTIONS, udfs};

use crate::support::{BINARY, Scratch};

const OPENING: &str = "```console\n";
const REFERENCE: &str = "docs/functions.md";
const CLOSING: &str = "```\n";

/// A command starts with `$ `, and goes on while a double quote is open.
fn commands(block: &str) -> Vec<String> {
    let mut commands = Vec::<String>::new();
    for line in block.lines() {
        match commands.last_mut() {
            Some(open) if open.matches('"').count() % 2 == 1 => *open = format!("{open}\n{line}"),
            _ => commands.extend(line.strip_prefix("$ ").map(str::to_owned)),
        }
    }
    commands
}

fn transcript(command: &str, scratch: &Scratch) -> String {
    let script =
        format!("exec 2>&1; lakediff() {{ '{BINARY}' \"$@\"; }}; {}", command.replace("cargo run --", "lakediff"));
    let output =
        Command::new("bash").args(["-o", "pipefail", "-c", &script]).current_dir(scratch.path("")).output().unwrap();
    let transcript = format!("$ {command}\n{}", String::from_utf8(output.stdout).unwrap());
    assert!(output.status.success(), "an example failed with {}:\n{transcript}", output.status);
    transcript
}

#[test]
#[should_panic(expected = "an example failed with exit status: 2")]
fn failing_example_is_not_recorded() {
    transcript("lakediff diff missing_old missing_new | cat", &Scratch::new());
}

/// Each page has a folder of its own, with a copy of the test data.
fn with_real_output(page: &str) -> String {
    let scratch = Scratch::new();
    scratch.copy_from("testdata", "testdata");
    let mut pieces = page.split(OPENING);
    let start = pieces.next().unwrap().to_owned();
    pieces.fold(start, |done, piece| {
        let (block, rest) = piece.split_once(CLOSING).unwrap();
        let shown: String = commands(block).iter().map(|command| transcript(command, &scratch)).collect();
        format!("{done}{OPENING}{shown}{CLOSING}{rest}")
    })
}

fn expect_page(path: &Path, wanted: &str) {
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, wanted).unwrap();
    }
    let page = fs::read_to_string(path).unwrap();
    let difference = page.lines().zip(wanted.lines()).find(|(shown, real)| shown != real);
    assert!(page == wanted, "{} is out of date; run with UPDATE_DOCS=1\n{difference:#?}", path.display());
}

#[test]
fn examples_show_their_real_output() {
    assert!(fs::read_to_string("README.md").unwrap().contains(OPENING));
    let docs = fs::read_dir("docs").unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension() == Some("md".as_ref()) && path != Path::new(REFERENCE));
    for path in pages.chain([PathBuf::from("README.md")]) {
        expect_page(&path, &with_real_output(&fs::read_to_string(&path).unwrap()));
    }
}

fn entry(syntax: &str, description: &str, example: &str) -> String {
    let (name, example) =
        (syntax.split('(').next().unwrap(), example.trim_start_matches("```sql").trim_end_matches('`').trim());
    format!("\n### {name}\n\n`{syntax}`\n\n{description}\n\n{OPENING}$ lakediff sql -c \"{example}\"\n{CLOSING}")
}

/// All below the page's first section heading comes from the functions' own documentation.
#[test]
fn the_function_reference_is_up_to_date() {
    let documented = |documentation: Option<&datafusion::logical_expr::Documentation>| {
        let documentation = documentation.unwrap();
        entry(&documentation.syntax_example, &documentation.description, documentation.sql_example.as_ref().unwrap())
    };
    let aggregates = udfs::aggregate_functions().iter().map(|function| documented(function.documentation())).join("");
    let scalars = udfs::scalar_functions().iter().map(|function| documented(function.documentation())).join("");
    let tables = TABLE_FUNCTIONS
        .iter()
        .map(|function| entry(&function.syntax(), function.description, function.example))
        .join("");

    let page = fs::read_to_string(REFERENCE).unwrap();
    let introduction = page.split("\n## ").next().unwrap();
    let page = format!(
        "{introduction}\n## Aggregates\n{aggregates}\n## Scalar functions\n{scalars}\n## Table functions\n{tables}"
    );
    expect_page(Path::new(REFERENCE), &with_real_output(&page));
}
