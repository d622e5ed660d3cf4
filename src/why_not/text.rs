//! Operators and clauses as SQL.

use std::sync::LazyLock;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, NullEquality, ScalarValue};
use datafusion::logical_expr::expr::{Alias, Cast, Exists, InSubquery, SetComparison};
use datafusion::logical_expr::{Distinct, Expr, JoinType, LogicalPlan, SortExpr, ident};
use datafusion::sql::unparser::Unparser;
use datafusion::sql::unparser::dialect::CustomDialectBuilder;
use itertools::Itertools;
use regex::Regex;

use super::goal::call;
use super::tree::Node;
use crate::planner::AnyItem;

/// What DataFusion puts into the names of columns that the user did not name.
static MACHINE_NAMES: LazyLock<Option<[(Regex, &str); 4]>> = LazyLock::new(|| {
    Some([
        (Regex::new(r"__unnest_placeholder\((.*?)(,depth=\d+)?\)").ok()?, "unnest($1)"),
        (Regex::new(r"count\(Int64\(1\)\)").ok()?, "count(*)"),
        (Regex::new(r#"Utf8\("(.*?)"\)"#).ok()?, "'$1'"),
        (Regex::new(r"\b(?:Int|Float)64\((.*?)\)").ok()?, "$1"),
    ])
});

pub(super) fn sql(expr: &Expr) -> String {
    let plain = expr
        .clone()
        .transform_up(|part| Ok(Transformed::yes(shortened(part))))
        .map_or_else(|_| expr.clone(), |done| done.data);
    let dialect = CustomDialectBuilder::new().build();
    let text = Unparser::new(&dialect)
        .with_pretty(true)
        .expr_to_sql(&plain)
        .map_or_else(|_| plain.human_display().to_string(), |sql| sql.to_string());
    let text = if matches!(expr, Expr::BinaryExpr(_)) { without_brackets(&text).to_owned() } else { text };
    MACHINE_NAMES.iter().flatten().fold(text, |text, (name, readable)| name.replace_all(&text, *readable).into_owned())
}

/// Subqueries have operators of their own, and so are left out here.
fn shortened(expr: Expr) -> Expr {
    let not = |negated: bool| if negated { "NOT " } else { "" };
    match expr {
        // A path would drown out the column.
        Expr::Column(Column { relation: Some(table), name, .. }) if table.table().contains(['/', '.', '(']) => {
            ident(name)
        }
        Expr::OuterReferenceColumn(_, column) => shortened(column.into()),
        Expr::Alias(Alias { expr, .. }) => *expr,
        Expr::Cast(Cast { ref expr, ref field })
            if let Expr::Literal(ScalarValue::Utf8(Some(text)), _) = &**expr
                && field.data_type() == &DataType::Date32 =>
        {
            ident(format!("DATE '{text}'"))
        }
        Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(span)), _)
            if span.nanoseconds == 0 && (span.months == 0 || span.days == 0) =>
        {
            ident(format!("INTERVAL '{}' {}", span.months + span.days, if span.months == 0 { "DAY" } else { "MONTH" }))
        }
        ref length
            if let Some([inner, _]) = call(length, &["coalesce"])
                && let Some([list]) = call(inner, &["array_length"]) =>
        {
            ident(format!("count({})", sql(list)))
        }
        Expr::ScalarSubquery(_) => ident("(SELECT …)"),
        Expr::Exists(Exists { negated, .. }) => ident(format!("{}EXISTS (SELECT …)", not(negated))),
        Expr::InSubquery(InSubquery { expr, negated, .. }) => {
            ident(format!("{} {}IN (SELECT …)", sql(&expr), not(negated)))
        }
        Expr::SetComparison(SetComparison { expr, op, quantifier, .. }) => {
            ident(format!("{} {op} {quantifier} (SELECT …)", sql(&expr)))
        }
        test if let Some(list) = AnyItem::list_of(&test)
            && let Ok(Some(own)) = AnyItem::for_item(&test, &ident(format!("{}[]", sql(list)))) =>
        {
            ident(sql(&own))
        }
        other => other,
    }
}

fn without_brackets(text: &str) -> &str {
    let step = |depth: usize, c| (depth + usize::from(c == '(')).checked_sub(usize::from(c == ')'));
    let inner = text.strip_prefix('(').and_then(|text| text.strip_suffix(')'));
    inner.filter(|inner| inner.chars().try_fold(0, step).is_some()).unwrap_or(text)
}

/// With brackets where it has an `OR`, as it stands among others.
pub(super) fn clause(node: &Node, number: usize) -> String {
    match &node.clauses[number] {
        Expr::BinaryExpr(binary) if binary.op.is_logic_operator() && node.clauses.len() > 1 => {
            format!("({})", sql(&node.clauses[number]))
        }
        other => sql(other),
    }
}

pub(super) fn operator(node: &Node) -> String {
    let list = |exprs: &[Expr]| exprs.iter().map(named).join(", ");
    let clauses = (0..node.clauses.len()).map(|number| clause(node, number)).join(" AND ");
    let (kind, text) = match &node.plan {
        LogicalPlan::Projection(projection) => ("Projection".into(), list(&projection.expr)),
        LogicalPlan::Filter(_) => ("Filter".into(), clauses),
        LogicalPlan::Join(join) if join.join_type == JoinType::Inner && clauses.is_empty() => {
            ("Cross Join".into(), clauses)
        }
        LogicalPlan::Join(join) if join.null_equality == NullEquality::NullEqualsNull && join.filter.is_none() => {
            (if join.join_type == JoinType::LeftAnti { "Except" } else { "Intersect" }.into(), clauses)
        }
        LogicalPlan::Join(join) => (format!("{} Join", join.join_type), clauses),
        LogicalPlan::Aggregate(aggregate) => {
            let groups =
                (!aggregate.group_expr.is_empty()).then(|| format!("GROUP BY {}", list(&aggregate.group_expr)));
            ("Aggregate".into(), [list(&aggregate.aggr_expr)].into_iter().chain(groups).join(" ").trim().to_owned())
        }
        LogicalPlan::Window(window) => ("Window".into(), list(&window.window_expr)),
        LogicalPlan::Sort(sort) => ("Sort".into(), order(&sort.expr)),
        LogicalPlan::Limit(limit) => {
            let parts = [("LIMIT", &limit.fetch), ("OFFSET", &limit.skip)];
            (
                "Limit".into(),
                parts.iter().filter_map(|(word, number)| Some(format!("{word} {}", sql(number.as_ref()?)))).join(" "),
            )
        }
        LogicalPlan::Distinct(Distinct::On(distinct)) => {
            ("Distinct".into(), format!("ON ({})", list(&distinct.on_expr)))
        }
        LogicalPlan::Unnest(unnest) => {
            ("Unnest".into(), unnest.exec_columns.iter().map(|column| sql(&column.clone().into())).join(", "))
        }
        LogicalPlan::TableScan(scan) => ("TableScan".into(), scan.table_name.to_string()),
        LogicalPlan::SubqueryAlias(alias) => ("SubqueryAlias".into(), alias.alias.to_string()),
        LogicalPlan::RecursiveQuery(query) => ("RecursiveQuery".into(), query.name.clone()),
        other => (other.display().to_string().split(':').take(1).collect::<String>(), String::new()),
    };
    if text.is_empty() { kind } else { format!("{kind}: {text}") }
}

fn named(expr: &Expr) -> String {
    match expr {
        Expr::Alias(Alias { name, .. }) if !name.contains('(') => format!("{} AS {name}", sql(expr)),
        _ => sql(expr),
    }
}

fn order(keys: &[SortExpr]) -> String {
    keys.iter().map(|key| format!("{}{}", sql(&key.expr), if key.asc { "" } else { " DESC" })).join(", ")
}
