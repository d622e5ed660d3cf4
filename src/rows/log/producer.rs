//! Recognizes the producer of a change log, and completes the order with the producer's log position.

use datafusion::arrow::datatypes::Fields;
use itertools::{Itertools, iproduct};

use super::{find_operand, to_operand};
use crate::planner::{Operand, OrderColumn, Producer};
use crate::rows::columns::Leaf;

/// The log positions of Debezium's connectors for PostgreSQL, MySQL and SQL Server, most significant column first.
const DEBEZIUM_POSITIONS: &[&[&str]] =
    &[&["lsn"], &["file", "pos", "row"], &["commit_lsn", "change_lsn", "command_id", "event_serial_no"]];
/// The prefixes of those columns in an envelope, and after the `ExtractNewRecordState` transformation.
const DEBEZIUM_PREFIXES: &[&str] = &["source.", "__source_", "__"];
const DELTA_POSITIONS: &[&[&str]] = &[&["_commit_version"], &["_change_ordinal"]];
const SQL_SERVER_POSITIONS: &[&[&str]] = &[&["start_lsn", "command_id", "seqval"]];
/// Exporters replace or drop the `$` of SQL Server's prefix.
const SQL_SERVER_PREFIXES: &[&str] = &["__$", "___", "__", "_"];

/// Returns the producer of a flat log that has these `fields`, of which `operation_column` is one.
pub(super) fn detect_producer(operation_column: &str, fields: &Fields) -> Producer {
    let has_sql_server_name =
        |column: &str, name| SQL_SERVER_PREFIXES.iter().any(|prefix| column.strip_prefix(prefix) == Some(name));
    match operation_column {
        "__op" => Producer::Debezium,
        "_change_type" => Producer::Delta,
        _ if has_sql_server_name(operation_column, "operation")
            || fields.iter().any(|field| has_sql_server_name(field.name(), "start_lsn")) =>
        {
            Producer::SqlServer
        }
        "Op" => Producer::Dms,
        _ => Producer::Unknown,
    }
}

/// Returns `explicit_order` with the other columns of the producer's log position, and whether that is complete.
///
/// Each position column is preceded by the more significant ones, as MySQL's `pos` restarts in each `file`. The
/// remaining ones come last, and break ties.
pub(super) fn complete_order(producer: Producer, explicit_order: &[Leaf], leaves: &[Leaf]) -> (Vec<OrderColumn>, bool) {
    let (position, is_complete) = find_position(producer, leaves).unwrap_or_default();
    let explicit = explicit_order.iter().map(|(path, _)| to_operand(path)).collect_vec();
    let with_more_significant = |operand: &Operand| {
        let count = position.iter().position(|other| other.path == operand.path).unwrap_or(0);
        position[..count].iter().chain([operand]).cloned().collect_vec()
    };
    let operands = explicit.iter().flat_map(with_more_significant).chain(position.iter().cloned());
    let order = operands
        .unique_by(|operand| operand.path.clone())
        .map(|operand| OrderColumn { is_implicit: explicit.iter().all(|other| other.path != operand.path), operand });
    (order.collect(), is_complete)
}

/// Returns the columns of the producer's log position among `leaves`, and whether the least significant is there.
fn find_position(producer: Producer, leaves: &[Leaf]) -> Option<(Vec<Operand>, bool)> {
    let (prefixes, positions): (&[&str], _) = match producer {
        Producer::Debezium => (DEBEZIUM_PREFIXES, DEBEZIUM_POSITIONS),
        Producer::Delta => (&[""], DELTA_POSITIONS),
        Producer::SqlServer => (SQL_SERVER_PREFIXES, SQL_SERVER_POSITIONS),
        Producer::Dms | Producer::Unknown => return None,
    };
    iproduct!(prefixes, positions).find_map(|(prefix, names)| {
        let columns = names.iter().map(|name| find_operand(&format!("{prefix}{name}"), leaves)).collect_vec();
        let is_complete = columns.last()?.is_some();
        columns[0].is_some().then(|| (columns.into_iter().flatten().collect(), is_complete))
    })
}
