//! From the user's SQL to a plan and a goal.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList, MemorySchemaProvider,
};
use datafusion::common::{DFSchema, DataFusionError, Result, SchemaError, plan_datafusion_err, plan_err};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{ExprSchemable, LogicalPlan};
use datafusion::prelude::{SQLOptions, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;

use super::goal::Goal;
use crate::error::error_message;
use crate::lake::Lake;
use crate::names::no_column;
use crate::syntax::with_all_columns;

const ONLY_QUERIES: &str = "only a query can be explained, such as one SELECT; this statement is refused";

pub(super) fn parse(ctx: &SessionContext, sql: &str) -> Result<Statement> {
    let state = ctx.state();
    match state.sql_to_statement(sql.trim_start_matches('\u{feff}'), &state.config_options().sql_parser.dialect)? {
        Statement::Statement(inner) if matches!(*inner, ast::Statement::Query(_)) => {
            Ok(with_all_columns(Statement::Statement(inner)))
        }
        _ => plan_err!("{ONLY_QUERIES}"),
    }
}

/// A session like `ctx`, in which a bare name is one of the lake's tables.
pub(super) fn with_tables(ctx: &SessionContext, lake: &Lake) -> Result<SessionContext> {
    let (names, catalogs) = (ctx.copied_config().options().catalog.clone(), MemoryCatalogProviderList::new());
    let (old, own) = (ctx.catalog(&names.default_catalog), MemoryCatalogProvider::new());
    for (name, schema) in old
        .iter()
        .flat_map(|old| old.schema_names().into_iter().filter_map(|name| Some((name.clone(), old.schema(&name)?))))
    {
        own.register_schema(&name, schema)?;
    }
    own.register_schema(&names.default_schema, Arc::new(MemorySchemaProvider::new()))?;
    catalogs.register_catalog(names.default_catalog, Arc::new(own));
    let state = SessionStateBuilder::new_from_existing(ctx.state()).with_catalog_list(Arc::new(catalogs));
    let ctx = SessionContext::new_with_state(state.build());
    lake.register(&ctx).map(|()| ctx)
}

/// Before the optimizer, so that blame lands on the user's own clauses.
pub(super) async fn plan(ctx: &SessionContext, statement: Statement) -> Result<LogicalPlan> {
    let plan = ctx.state().statement_to_plan(statement).await?;
    // `SELECT INTO` parses as a query.
    let options = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    options.verify_plan(&plan).map_err(|_| plan_datafusion_err!("{ONLY_QUERIES}"))?;
    Ok(plan)
}

pub(super) fn goal(ctx: &SessionContext, predicate: &str, result: &DFSchema) -> Result<Goal> {
    let expr = ctx.state().create_logical_expr(predicate, result).map_err(|error| match unknown_column(&error) {
        Some(_) => error,
        None => plan_datafusion_err!("cannot read what is expected: {}", error_message(&error)),
    })?;
    for column in expr.column_refs() {
        result.index_of_column(column)?;
    }
    match expr.get_type(result)? {
        DataType::Boolean => Goal::of_predicate(expr.unalias(), result),
        other => plan_err!("what is expected must be true or false, as in id = 7, but {predicate} is {other}"),
    }
}

pub(super) fn unknown_column(error: &DataFusionError) -> Option<&str> {
    match error.find_root() {
        DataFusionError::SchemaError(cause, _) if let SchemaError::FieldNotFound { field, .. } = &**cause => {
            Some(&field.name)
        }
        _ => None,
    }
}

/// Names the nearest columns, if the error is about one that the result lacks.
pub(super) fn in_result(error: DataFusionError, result: &DFSchema) -> DataFusionError {
    let Some(name) = unknown_column(&error) else { return error };
    let hint =
        if name.contains(char::is_uppercase) || name.contains(' ') { ". Text goes in single quotes" } else { "" };
    plan_datafusion_err!("the result has {}{hint}", no_column(name, result.fields().iter().map(|field| field.name())))
}
