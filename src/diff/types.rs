//! What a change of type means.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{cast, lit};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::unparser::expr_to_sql;

use super::sql::Operand;
use crate::lake::{JsonKind, Typing};
use crate::planner::Column;

/// Whether the writer changed the type. A change of file format alone brings other types too, and
/// the types of a CSV file follow from whatever values it has today.
pub(super) fn has_new_type(old: &Column, new: &Column) -> bool {
    let is_text = |column: &Column| column.data_type.is_string();
    match (old.table.typing(&old.path), new.table.typing(&new.path)) {
        _ if old.data_type.is_null() || new.data_type.is_null() => false,
        (Typing::Declared, Typing::Declared) => !is_same_type(&old.data_type, &new.data_type),
        (Typing::Json(old), Typing::Json(new)) => old != new,
        (Typing::Json(kind), Typing::Declared) => kind != JsonKind::String && is_text(new),
        (Typing::Declared, Typing::Json(kind)) => kind != JsonKind::String && is_text(old),
        (Typing::Inferred, _) | (_, Typing::Inferred) => false,
    }
}

fn is_same_type(old: &DataType, new: &DataType) -> bool {
    let utc = |zone: &Option<Arc<str>>| matches!(zone.as_deref(), Some("UTC" | "+00:00" | "Etc/UTC"));
    match (old, new) {
        (DataType::Timestamp(a, zone), DataType::Timestamp(b, other)) if utc(zone) && utc(other) => a == b,
        _ => old == new,
    }
}

/// Whether the new type holds every old value and computes alike.
pub(super) fn is_widening(old: &DataType, new: &DataType) -> bool {
    let is_wider = old.primitive_width() < new.primitive_width();
    match (old, new) {
        (&DataType::Decimal128(p, s), &DataType::Decimal128(q, t)) => {
            t >= s && i16::from(q) - i16::from(t) >= i16::from(p) - i16::from(s)
        }
        (DataType::Timestamp(a, zone), DataType::Timestamp(b, other)) => a <= b && zone == other,
        _ if old.is_integer() => {
            is_wider && (new.is_signed_integer() || (new.is_integer() && old.is_unsigned_integer()))
        }
        _ => old.is_floating() && new.is_floating() && is_wider,
    }
}

pub(super) fn cast_transform(source: &Column, target: &Column) -> Option<String> {
    let ast::Expr::Cast { data_type, .. } =
        expr_to_sql(&cast(lit(ScalarValue::Null), target.data_type.clone())).ok()?
    else {
        return None;
    };
    Some(format!("CAST({} AS {data_type})", Operand::of(source).sql))
}
