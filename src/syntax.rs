//! Completes the SQL that DataFusion parses but would misread.

use std::ops::ControlFlow;

use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use datafusion::sql::sqlparser::ast::{Select, SelectFlavor, SelectItem, VisitMut, VisitorMut};

/// DataFusion reads a bare `FROM t` as a query for no columns, which would print or write nothing.
pub(crate) fn with_all_columns(mut statement: Statement) -> Statement {
    complete(&mut statement);
    statement
}

fn complete(statement: &mut Statement) {
    let _ = match statement {
        Statement::Statement(inner) => inner.visit(&mut AllColumns),
        Statement::CopyTo(CopyToStatement { source: CopyToSource::Query(query), .. }) => query.visit(&mut AllColumns),
        Statement::Explain(explain) => return complete(&mut explain.statement),
        _ => return,
    };
}

struct AllColumns;

impl VisitorMut for AllColumns {
    type Break = ();

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            select.projection.push(SelectItem::Wildcard(Default::default()));
            select.flavor = SelectFlavor::Standard;
        }
        ControlFlow::Continue(())
    }
}
