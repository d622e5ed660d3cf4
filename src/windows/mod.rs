//! Which window semantics made this table? A simulator of stream engines after the SECRET model, and its inverse.
//!
//! ```
//! use lakediff::windows::{Replay, Settings, Span};
//! # use futures::TryStreamExt;
//! # #[tokio::main]
//! # async fn main() -> datafusion::error::Result<()> {
//! # let ctx = datafusion::prelude::SessionContext::new();
//!
//! let settings = Settings { engine: Some("streambase".parse()?), ..Settings::default() };
//! let replay = Replay::new("testdata/windows/readings.csv", Span::Number(3), Span::Number(3), settings);
//! let reports: Vec<_> = replay.open(&ctx).await?.reports().await?.try_collect().await?;
//! assert_eq!(reports[0].num_rows(), 5);
//! # Ok(())
//! # }
//! ```

mod clock;
mod compare;
mod infer;
mod model;
mod observed;
mod probes;
mod replay;
mod simulator;
mod totals;
mod tuples;

pub use clock::Span;
pub use compare::{Difference, compare};
pub use infer::{Fit, Inference};
pub use model::{Closed, Flags, Preset, Settings, Start, Tick, Unit};
pub use probes::{ProbeTuple, Probes};
pub use replay::{OpenReplay, Replay};
