//! The versions of a lake, and what happened between them.
//!
//! ```
//! use lakediff::history::{Checkout, Commit};
//! # #[tokio::main]
//! # async fn main() -> datafusion::error::Result<()> {
//! # let ctx = datafusion::prelude::SessionContext::new();
//! # lakediff::register(&ctx)?;
//! # let scratch = tempfile::tempdir()?;
//! # let [store, folder] = ["store", "copy"].map(|name| scratch.path().join(name).display().to_string());
//! ctx.sql(&format!("SET lakediff.store = '{store}'")).await?;
//!
//! let first = Commit::new("testdata/demo/old", "As delivered").run(&ctx).await?;
//! assert_eq!(first.version, 1);
//! Checkout::new("testdata/demo/old@1", folder).run(&ctx).await?;
//! # Ok(())
//! # }
//! ```

mod checkout;
mod commit;
mod convert;
mod coverage;
mod follow;
mod line;
mod restore;
mod sharing;
mod steps;
mod timeline;
mod union;
mod unread;
mod verify;

pub use checkout::{CheckedOut, Checkout};
pub use commit::{Commit, Committed};
#[cfg(feature = "watch")]
pub(crate) use commit::{Failures, Lenience, changed_tables, table_of};
pub use convert::TableFormat;
#[cfg(feature = "watch")]
pub(crate) use coverage::{find_baseline, open_readable_tables};
pub use line::{LogEntry, log};
#[cfg(feature = "watch")]
pub(crate) use line::{heads, stream_ancestors};
#[cfg(feature = "watch")]
pub(crate) use steps::Comparer;
pub use steps::{History, HistoryRequest, Step};
pub use timeline::VersionsBy;
pub use verify::{Damage, Verified, verify};
