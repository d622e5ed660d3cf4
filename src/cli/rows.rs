//! Prints rows as a table, as CSV or as JSON.

use std::io::{self, BufWriter, Write};

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use futures::{Stream, TryStreamExt};

use super::arguments::RowFormat;
use crate::report::{JsonWriter, to_csv, to_text};

/// A table is cut off after `max_rows`.
pub async fn print(
    first: RecordBatch,
    mut rest: impl Stream<Item = Result<RecordBatch>> + Unpin,
    format: RowFormat,
    max_rows: usize,
) -> Result<()> {
    let mut output = BufWriter::new(io::stdout());
    match format {
        RowFormat::Json => {
            let mut writer = JsonWriter::new(&mut output);
            writer.write(&first)?;
            while let Some(batch) = rest.try_next().await? {
                writer.write(&batch)?;
            }
            writer.finish()?;
        }
        RowFormat::Csv => {
            output.write_all(&to_csv(&first, true)?)?;
            while let Some(batch) = rest.try_next().await? {
                output.write_all(&to_csv(&batch, false)?)?;
            }
        }
        RowFormat::Table => {
            let (mut batches, mut room) = (Vec::new(), max_rows);
            let mut next = Some(first);
            while let Some(batch) = next.take() {
                let shown = batch.num_rows().min(room);
                batches.push(batch.slice(0, shown));
                room -= shown;
                if shown < batch.num_rows() {
                    log::warn!("showing the first {} rows; COPY or -c gives them all", max_rows);
                } else {
                    next = rest.try_next().await?;
                }
            }
            writeln!(output, "{}", to_text(&batches)?)?;
        }
    }
    Ok(output.flush()?)
}

pub async fn print_all(rows: RecordBatch, format: RowFormat) -> Result<u8> {
    print(rows, futures::stream::empty(), format, usize::MAX).await.map(|()| super::RAN)
}
