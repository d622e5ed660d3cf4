//! The table functions: arguments in, request out.

mod arguments;
mod catalogue;
mod read_table;
mod staged;
mod windows;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use datafusion::catalog::{Session, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{Result, plan_err};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use datafusion::prelude::{DataFrame, SessionContext};

use self::arguments::{Arguments, NamedArguments};
pub use self::catalogue::TABLE_FUNCTIONS;
use self::read_table::while_planning;
pub use self::read_table::with_file_tables;
use self::staged::Staged;

/// One of lakediff's table functions.
#[derive(Debug)]
pub struct TableFunction {
    /// Its name in SQL.
    pub name: &'static str,
    /// What it returns.
    pub description: &'static str,
    /// A query that shows it at work on the demo lake.
    pub example: &'static str,
    required: &'static [&'static str],
    /// Each with its default.
    optional: &'static [(&'static str, &'static str)],
    call: fn(&Arguments, &dyn Session) -> Result<Arc<dyn TableProvider>>,
}

impl TableFunction {
    /// How it is called.
    pub fn syntax(&self) -> String {
        let optional: String = self.optional.iter().map(|(name, default)| format!(" [, {name} = {default}]")).collect();
        format!("{}({}{optional})", self.name, self.required.join(", "))
    }

    /// Its rows, as SQL gives them for these arguments. NULL stands for a default.
    pub fn call(&self, ctx: &SessionContext, arguments: &[Expr]) -> Result<DataFrame> {
        ctx.read_table((self.call)(&Arguments::new(self, arguments)?, &ctx.state())?)
    }

    /// The names of its arguments, in order.
    pub fn parameters(&self) -> impl Iterator<Item = &'static str> {
        self.required.iter().chain(self.optional.iter().map(|(name, _)| name)).copied()
    }
}

impl TableFunctionImpl for &'static TableFunction {
    /// The scan is named after the arguments. DataFusion takes two scans of one name for the same,
    /// so two subqueries that call one function would otherwise both get the first answer.
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let provider = (self.call)(&Arguments::new(self, args.exprs())?, args.session())?;
        let mut hasher = DefaultHasher::new();
        args.exprs().hash(&mut hasher);
        let scan = LogicalPlanBuilder::scan(
            format!("{}_{:x}", self.name, hasher.finish()),
            provider_as_source(provider),
            None,
        )?;
        Ok(Arc::new(ViewTable::new(scan.build()?, None)))
    }
}

pub(crate) fn register(state: &mut SessionState) -> Result<()> {
    TABLE_FUNCTIONS.iter().for_each(|function| state.register_udtf(function.name, Arc::new(function)));
    state.register_relation_planner(Arc::new(NamedArguments))
}

/// A context for a function's own stages, with the caller's settings, stores and query planner.
fn context_of(session: &dyn Session) -> Result<SessionContext> {
    match session.as_any().downcast_ref::<SessionState>() {
        Some(state) => Ok(SessionContext::new_with_state(state.clone())),
        None => plan_err!("lakediff's table functions need DataFusion's own SessionState"),
    }
}
