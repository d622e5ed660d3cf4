//! Reads two versions of a data lake and says what happened to the columns.
//!
//! [`register`] adds lakediff's functions to a DataFusion session:
//!
//! ```
//! use datafusion::prelude::SessionContext;
//! # #[tokio::main]
//! # async fn main() -> datafusion::error::Result<()> {
//!
//! let ctx = SessionContext::new();
//! lakediff::register(&ctx)?;
//!
//! let query = "SELECT statement FROM schema_diff('testdata/demo/old', 'testdata/demo/new') WHERE op = 'move'";
//! assert_eq!(ctx.sql(query).await?.count().await?, 1);
//! # Ok(())
//! # }
//! ```
//!
//! [`schema_diff`] gives the same result as Rust values:
//!
//! ```
//! use lakediff::diff::Op;
//! # #[tokio::main]
//! # async fn main() -> datafusion::error::Result<()> {
//! # let ctx = datafusion::prelude::SessionContext::new();
//!
//! let diff = lakediff::schema_diff(&ctx, "testdata/demo/old", "testdata/demo/new").await?;
//! let recode = diff.operations.iter().find(|operation| operation.op == Op::Recode).unwrap();
//! assert_eq!(recode.transform.as_deref(), Some("price * 100"));
//! # Ok(())
//! # }
//! ```
//!
//! Warnings, such as skipped rows, and progress go to the [`log`] crate.

mod choices;
#[cfg(feature = "cli")]
pub mod cli;
#[cfg(feature = "cluster")]
pub mod cluster;
pub mod diff;
mod engine;
mod error;
mod functions;
pub mod history;
pub mod keys;
pub mod lake;
mod names;
mod options;
mod output;
mod phrases;
mod planner;
mod profile;
pub mod report;
pub mod rows;
mod runtime;
mod sensitive;
pub mod similarity;
mod syntax;
mod tasks;
#[cfg(feature = "watch")]
pub mod watch;
pub mod why_not;
pub mod windows;
mod wire;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;

pub use diff::schema_diff;
pub use engine::{Engine, Script};
pub use error::{InputError, error_message, one_line};
pub use functions::{TABLE_FUNCTIONS, TableFunction, with_file_tables};
pub use lakediff_udfs as udfs;
pub use options::Options;
pub use profile::{ColumnProfile, profile};
pub use similarity::{compare_columns, similar_columns};

/// Adds the aggregates, the table functions and the `lakediff.*` settings to a session.
pub fn register(ctx: &SessionContext) -> Result<()> {
    let mut state = ctx.state();
    let options = Options::of(state.config());
    state.config_mut().options_mut().extensions.insert(options);
    functions::register(&mut state)?;
    udfs::register_all(&mut state)?;
    *ctx.state_ref().write() = SessionStateBuilder::new_from_existing(state)
        .with_session_id(ctx.session_id())
        .with_physical_optimizer_rule(Arc::new(planner::ReadStoredTypes))
        .build();
    Ok(())
}

#[cfg(doctest)]
#[doc = include_str!("../docs/recipes.md")]
struct Recipes;
