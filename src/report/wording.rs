//! The words that all reports of a diff share.

use itertools::Itertools;

use crate::diff::{Basis, Diff, Op, Operation};
use crate::error::one_line;
use crate::lake::Omission;
use crate::phrases::{counted, some_of};

const SHOWN_FILES: usize = 3;

/// Such as `7 changes in 4 of 4 tables, 5 breaking.` The count of breaking changes goes through `stress`.
pub(super) fn summary(diff: &Diff, stress: impl Fn(&str) -> String) -> String {
    let Diff { operations, tables, .. } = diff;
    let breaking = match diff.breaking() {
        0 => "none breaking".to_owned(),
        count => stress(&format!("{count} breaking")),
    };
    let (changed, tables) = (operations.chunk_by(|a, b| a.table == b.table).count(), counted(*tables, "table"));
    let changes = match operations.len() {
        0 => format!("No schema changes in {tables}."),
        changes => format!("{} in {changed} of {tables}, {breaking}.", counted(changes, "change")),
    };
    changes + &summarize_omissions(&diff.omissions, stress)
}

/// Such as ` 2 tables not fully compared.`, or empty if no omission fails the gate. The count goes through `stress`.
pub(super) fn summarize_omissions<'a>(
    omissions: impl IntoIterator<Item = &'a Omission>,
    stress: impl Fn(&str) -> String,
) -> String {
    match omissions.into_iter().filter(|omission| omission.fails_gate).unique_by(|omission| &omission.table).count() {
        0 => String::new(),
        count => format!(" {}.", stress(&format!("{} not fully compared", counted(count, "table")))),
    }
}

/// Empty if no file was passed over. Each name goes through `quote`.
pub(super) fn passed_over(diff: &Diff, quote: impl Fn(&str) -> String) -> String {
    match some_of(diff.passed_over.iter().map(|file| quote(file)), SHOWN_FILES) {
        files if files.is_empty() => files,
        files => format!(" Passed over: {files}."),
    }
}

/// The operations by table, those with breaking changes first.
pub(super) fn by_table(diff: &Diff) -> impl Iterator<Item = &[Operation]> {
    diff.operations.chunk_by(|a, b| a.table == b.table).sorted_by_key(|table| !table[0].breaking)
}

pub(super) fn verb(operation: &Operation) -> String {
    operation.op.to_string().replace("_table", "")
}

/// The lines of a join and its condition, each with `where` or `and`.
pub(super) fn join(operation: &Operation) -> impl Iterator<Item = String> {
    let tests = operation.join_on.iter().map(ToString::to_string).chain(operation.condition.clone());
    tests.enumerate().map(|(number, test)| one_line(&format!("{} {test}", if number == 0 { "where" } else { "and" })))
}

pub(super) fn description(operation: &Operation) -> String {
    let Operation { from_table, from_column, from_type, to_table, to_column, to_type, .. } = operation;
    let [from_table, from, from_type, to_table, to, to_type] =
        [from_table, from_column, from_type, to_table, to_column, to_type]
            .map(|name| name.as_deref().unwrap_or_default());
    let description = match operation.op {
        Op::RenameTable => format!("table {from_table} → {to_table}"),
        Op::DropTable => format!("table {from_table}"),
        Op::AddTable => format!("table {to_table}"),
        Op::Retype => return one_line(&format!("{to}: {from_type} → {to_type}")),
        Op::Split | Op::Merge if operation.from_column.is_none() => format!("table {from_table} → {to_table}"),
        Op::Recode if operation.transform.is_none() && operation.basis == Basis::Rows => {
            format!("{to}: other labels or format")
        }
        Op::Recode if operation.transform.is_none() => format!("{to}: {from_type} → {to_type}"),
        Op::Recode => to.to_owned(),
        Op::Rename | Op::Split | Op::Merge => format!("{from} → {to}"),
        Op::Move => format!("{from} → {to_table}.{to}"),
        Op::Copy if operation.join_on.is_empty() => format!("{from} → {to}"),
        Op::Copy => format!("{from_table}.{from} → {to}"),
        Op::Drop => from.to_owned(),
        Op::Add => to.to_owned(),
        Op::Anomaly => operation.statement.clone(),
    };
    one_line(&operation.transform.iter().fold(description, |start, transform| format!("{start} = {transform}")))
}

pub(super) fn evidence(operation: &Operation) -> String {
    match (operation.basis, operation.agreement.zip(operation.rows_checked), operation.op) {
        (_, Some((1.0, 1)), _) => "the one row agrees".to_owned(),
        (_, Some((1.0, rows)), _) => format!("all {rows} rows checked agree"),
        (_, Some((share, rows)), _) => format!("{}% of {rows} rows checked agree", (100.0 * share + 1e-9).floor()),
        (Basis::Hint, ..) => "as the hints say".to_owned(),
        (Basis::Distribution, _, Op::Move) => "same values, but no join found".to_owned(),
        (Basis::Distribution, ..) => "judged by distribution".to_owned(),
        (.., Op::Rename) => "judged by name".to_owned(),
        (.., Op::Recode) => "no cast gives the old values".to_owned(),
        _ => String::new(),
    }
}
