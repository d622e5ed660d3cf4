//! Rows as a file, in any format that lakediff reads.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Fields, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::parquet::arrow::arrow_writer::ArrowWriterOptions;
use datafusion::parquet::arrow::{ArrowWriter, add_encoded_arrow_schema_to_metadata};
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterProperties;

use super::{JsonWriter, json_objects};
use crate::choices::choices;
use crate::lake::{FileName, Format};
use crate::planner::plain;

const ROW_GROUP_BYTES: usize = 32 << 20;

choices! {
    /// How a table is written. Each word is also the extension of its files.
    TableFormat "the format" {
        /// The only one that keeps every type.
        Parquet "parquet",
        /// With a header.
        Csv "csv",
        /// One array of objects.
        Json "json",
        /// One object on each line.
        JsonLines "jsonl",
    }
}

impl TableFormat {
    /// That of a lake's file.
    pub(crate) fn of(path: &str) -> Self {
        match FileName::parse(path) {
            Some(FileName { format: Format::Csv, .. }) => Self::Csv,
            Some(FileName { format: Format::Json, stem, .. }) => {
                path[stem.len()..].split('.').find_map(|extension| extension.parse().ok()).unwrap_or(Self::JsonLines)
            }
            _ => Self::Parquet,
        }
    }
}

/// Gives the text of some rows, with or without a header.
pub(crate) type ToCsv = Box<dyn Fn(&RecordBatch, bool) -> Result<Vec<u8>> + Send>;

pub(crate) enum TableWriter {
    Parquet(Box<ArrowWriter<File>>),
    Csv(File, ToCsv),
    Json(JsonWriter<BufWriter<File>>),
    JsonLines(File),
}

impl TableWriter {
    pub fn new(mut file: File, format: TableFormat, schema: &SchemaRef, to_csv: ToCsv) -> Result<Self> {
        Ok(match format {
            TableFormat::Parquet => {
                let properties = WriterProperties::builder()
                    .set_compression(Compression::SNAPPY)
                    .set_max_row_group_bytes(Some(ROW_GROUP_BYTES));
                // Arrow's metadata would make other programs read text as views, which few of them know.
                let options = ArrowWriterOptions::new().with_skip_arrow_metadata(true);
                let fields = schema.fields().iter().map(|field| plain(field));
                let mut properties = properties.build();
                add_encoded_arrow_schema_to_metadata(&Schema::new(fields.collect::<Fields>()), &mut properties);
                Self::Parquet(
                    ArrowWriter::try_new_with_options(file, Arc::clone(schema), options.with_properties(properties))?
                        .into(),
                )
            }
            TableFormat::Csv => {
                file.write_all(&to_csv(&RecordBatch::new_empty(Arc::clone(schema)), true)?)?;
                Self::Csv(file, to_csv)
            }
            TableFormat::Json => Self::Json(JsonWriter::new(BufWriter::new(file))),
            TableFormat::JsonLines => Self::JsonLines(file),
        })
    }

    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        match self {
            _ if rows.num_rows() == 0 => {}
            Self::Parquet(writer) => writer.write(rows)?,
            Self::Csv(file, to_csv) => file.write_all(&to_csv(rows, false)?)?,
            Self::Json(writer) => writer.write(rows)?,
            Self::JsonLines(file) => {
                file.write_all((json_objects(&rows.clone().into())?.join("\n") + "\n").as_bytes())?
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        match self {
            Self::Parquet(writer) => Ok(writer.close().map(drop)?),
            Self::Json(writer) => writer.finish(),
            Self::Csv(..) | Self::JsonLines(_) => Ok(()),
        }
    }
}
