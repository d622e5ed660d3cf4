//! Why is my row missing? Names the clauses of a query that lost an expected row.
//!
//! ```
//! use lakediff::why_not::{Expected, Verdict, WhyNot};
//! # #[tokio::main]
//! # async fn main() -> datafusion::error::Result<()> {
//! # let ctx = datafusion::prelude::SessionContext::new();
//! # lakediff::register(&ctx)?;
//! lakediff::lake::Lake::open(&ctx, "testdata/demo/new").await?.register(&ctx)?;
//!
//! let query = "SELECT id FROM coffees WHERE id > 0 AND price < 50";
//! let answer = WhyNot::new(query, Expected::Predicate("id = 3".into())).run(&ctx).await?;
//! let blamed = answer.operators.iter().find(|operator| operator.verdict == Verdict::Blocking).unwrap();
//! assert_eq!(blamed.clauses, ["coffees.price < 50"]);
//! # Ok(())
//! # }
//! ```

mod check;
mod explain;
mod findings;
mod goal;
mod lineage;
mod pattern;
mod query;
mod repairs;
mod search;
mod since;
mod text;
mod trace;
mod tree;

use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use serde::Serialize;

use self::since::Changes;
use self::tree::Tree;
use crate::lake::Lake;

/// A question about a query.
#[derive(Clone, Debug)]
pub struct WhyNot {
    /// One `SELECT`, over the session's tables or over paths.
    pub query: String,
    /// What its result should hold.
    pub expected: Expected,
    /// The lake on which the query still worked. A fault is then put down to a change since.
    pub since: Option<String>,
    /// The lake whose tables the query names. By default they are the session's.
    pub lake: Option<String>,
}

/// What a result should hold.
#[derive(Clone, Debug)]
pub enum Expected {
    /// A row that meets this SQL predicate over the result's columns.
    Predicate(String),
    /// Rows that fit this tree pattern, which can also speak of list elements and counts.
    Pattern(String),
}

/// What became of the expected rows.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Answer {
    /// Each comes before its inputs and subqueries.
    pub operators: Vec<Operator>,
    /// Whether the result holds what was expected after all.
    pub is_in_result: bool,
}

/// One operator of the query's plan, as it was written.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Operator {
    /// It counts from 0.
    pub id: usize,
    /// `None` for the one that gives the result.
    pub parent_id: Option<usize>,
    /// Its kind and its SQL text.
    pub operator: String,
    /// Whether it is at fault.
    pub verdict: Verdict,
    /// What it did wrong, or why that cannot be told. It holds no values of the data.
    pub reason: Option<String>,
    /// The candidate rows that reached it, had all before it let them through. `None` if it was not traced.
    pub rows_in: Option<u64>,
    /// Those that it let through.
    pub rows_out: Option<u64>,
    /// The SQL of the conjuncts at fault.
    pub clauses: Vec<String>,
    /// Whether the row appeared when the query ran with the blamed clauses relaxed. `None` if that was not tried.
    pub checked: Option<bool>,
    /// The operations since the old lake that concern the columns at fault.
    pub causes: Vec<String>,
}

/// What an operator did to the expected rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It is not at fault.
    Passing,
    /// It cannot be traced.
    Unknown,
    /// It is the first whose count of rows is certainly wrong.
    WrongCount,
    /// A required row is in its input but not in its output. For a scan, it is not in the data.
    Blocking,
}

impl WhyNot {
    /// With no old lake.
    pub fn new(query: impl Into<String>, expected: Expected) -> Self {
        Self { query: query.into(), expected, since: None, lake: None }
    }

    /// A statement that is not a query is refused before anything runs.
    pub async fn run(&self, ctx: &SessionContext) -> Result<Answer> {
        let statement = query::parse(ctx, &self.query)?;
        let ctx = &match &self.lake {
            Some(lake) => query::with_tables(ctx, &Lake::resolve(ctx, lake).await?)?,
            None => ctx.clone(),
        };
        let changes = async || match &self.since {
            Some(old) => Changes::between(ctx, old, self.lake.as_deref()).await.map(Some),
            None => Ok(None),
        };
        let tree = match query::plan(ctx, statement).await {
            Ok(plan) => Tree::new(plan)?,
            Err(error) => return Err(since::with_cause(error, "the query no longer runs", changes).await),
        };
        let goals = match &self.expected {
            Expected::Predicate(sql) => match query::goal(ctx, sql, tree.schema(0)) {
                Ok(goal) => vec![goal],
                Err(error) => {
                    let error = since::with_cause(error, "what is expected no longer fits", changes).await;
                    return Err(query::in_result(error, tree.schema(0)));
                }
            },
            Expected::Pattern(pattern) => pattern::goals(pattern, tree.schema(0))?,
        };
        let findings = explain::explain(ctx, &tree, &goals).await?;
        let changes = if findings.faults.is_empty() { None } else { changes().await? };
        Ok(findings.into_answer(&tree, changes.as_ref()))
    }
}
