//! `lakediff sql`: runs statements and prints their rows.

use std::fs;
use std::io::{self, IsTerminal};

use crate::Script;
use crate::error::input_error;
use crate::lake::Lake;
use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;

use super::arguments::{RowFormat, SqlArguments};
use super::{RAN, console, rows, shell};

pub fn is_interactive(arguments: &SqlArguments) -> bool {
    arguments.file.is_empty() && arguments.command.is_empty() && io::stdin().is_terminal()
}

pub async fn run(ctx: &SessionContext, arguments: &SqlArguments) -> Result<u8> {
    let runner = Runner { ctx: ctx.clone(), format: arguments.format, max_rows: usize::MAX };
    for path in &arguments.lake {
        console::with_progress(Lake::open(&runner.ctx, path)).await?.register(&runner.ctx)?;
    }
    let mut scripts = Vec::new();
    for path in &arguments.file {
        scripts.push(fs::read_to_string(path).map_err(|cause| input_error(&path.to_string_lossy(), cause))?);
    }
    scripts.extend_from_slice(&arguments.command);
    if is_interactive(arguments) {
        return shell::run(runner).await.map(|()| RAN);
    } else if scripts.is_empty() {
        scripts.push(io::read_to_string(io::stdin())?);
    }
    for script in scripts {
        runner.run(&script).await?;
    }
    Ok(RAN)
}

#[derive(Clone)]
pub struct Runner {
    pub ctx: SessionContext,
    pub format: RowFormat,
    /// Where a table is cut off.
    pub max_rows: usize,
}

impl Runner {
    pub async fn run(&self, script: &str) -> Result<()> {
        let mut script = Script::new(script)?;
        while let Some((first, rest)) = console::with_progress(self.start(&mut script)).await? {
            rows::print(first, rest, self.format, self.max_rows).await?;
        }
        Ok(())
    }

    /// Runs the script up to its next rows.
    async fn start(&self, script: &mut Script) -> Result<Option<(RecordBatch, SendableRecordBatchStream)>> {
        let Some(query) = script.next_query(&self.ctx).await? else {
            return Ok(None);
        };
        let mut rows = query.execute_stream().await?;
        let first = rows.try_next().await?.unwrap_or_else(|| RecordBatch::new_empty(rows.schema()));
        Ok(Some((first, rows)))
    }
}
