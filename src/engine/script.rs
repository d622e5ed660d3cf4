//! Runs several statements, one after another.

use std::collections::VecDeque;

use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::dialect::{GenericDialect, dialect_from_str};
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::writes::execute_statement;
use crate::syntax::with_all_columns;

/// SQL statements with semicolons between them.
#[derive(Debug)]
pub struct Script(VecDeque<Vec<TokenWithSpan>>);

impl Script {
    /// Each statement is parsed only in its turn, as it may set the dialect of the next.
    pub fn new(text: &str) -> Result<Self> {
        let tokens = Tokenizer::new(&GenericDialect, text.trim_start_matches('\u{feff}')).tokenize_with_location();
        Ok(Self(
            tokens.map_err(ParserError::from)?.split(|token| token.token == Token::SemiColon).map(Vec::from).collect(),
        ))
    }

    /// Runs the statements that have no rows, up to the next that has, and gives that.
    pub async fn next_query(&mut self, ctx: &SessionContext) -> Result<Option<DataFrame>> {
        while let Some(tokens) = self.0.pop_front() {
            let Some(statement) = parse(ctx, tokens)? else {
                continue;
            };
            let plan = ctx.state().statement_to_plan(with_all_columns(statement)).await?;
            let is_silent = matches!(plan, LogicalPlan::Dml(_) | LogicalPlan::Copy(_));
            let frame = ctx.execute_logical_plan(plan).await?;
            if !is_silent && !frame.schema().fields().is_empty() {
                return Ok(Some(frame));
            }
            execute_statement(frame).await?;
        }
        Ok(None)
    }
}

fn parse(ctx: &SessionContext, tokens: Vec<TokenWithSpan>) -> Result<Option<Statement>> {
    let dialect = dialect_from_str(ctx.copied_config().options().sql_parser.dialect);
    let parser = DFParserBuilder::new(tokens).with_dialect(dialect.as_deref().unwrap_or(&GenericDialect));
    Ok(parser.build()?.parse_statements()?.pop_front())
}
