//! Writes a stored file again.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::file_options::parquet_writer::parse_compression_string;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::parquet::arrow::arrow_writer::{ArrowColumnChunk, compute_leaves};
use datafusion::parquet::column::writer::ColumnCloseResult;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use crate::lake::archive::{Archive, Body, Entry, Segment};
use crate::lake::{DataFile, Shell, archived_text, conform, write_categorical};
use crate::tasks::{blocking, spawn};

enum Chunk {
    Plain(ArrowColumnChunk),
    Categorical(Bytes, ColumnCloseResult),
}

pub(super) async fn restore(archive: &Archive, stored: &DataFile, mut file: File, parallelism: usize) -> Result<()> {
    let Some(Entry { body, segments, .. }) = stored.archived.as_ref().map(|archived| &archived.entry) else {
        return Err(stored.error("is not in a store"));
    };
    match body {
        Body::Parquet { shell, codec, .. } => {
            restore_parquet(archive, Shell::load(archive, *shell).await?, codec, segments, file, parallelism).await
        }
        Body::Text { separator } => {
            let text = archived_text(archive, segments, separator);
            let mut bytes = FileCompressionType::from(stored.compression).convert_to_compress_stream(text)?;
            while let Some(piece) = bytes.try_next().await? {
                file.write_all(&piece)?;
            }
            Ok(())
        }
    }
}

/// Each segment becomes a row group, and several are encoded side by side.
async fn restore_parquet(
    archive: &Archive,
    shell: Shell,
    codec: &str,
    segments: &[Segment],
    file: File,
    parallelism: usize,
) -> Result<()> {
    // A file does not say at which level it was compressed.
    let compression = parse_compression_string(codec).or_else(|_| parse_compression_string(&format!("{codec}(3)")))?;
    let schema = shell.raw_schema()?;
    let (mut writer, factory) = shell.create_writer(file, compression)?;
    let (shell, leaves) = (Arc::new(shell), writer.schema_descr().columns().to_vec());
    let encode = |(number, segment): (usize, Segment)| {
        let (archive, schema, writers) = (archive.clone(), Arc::clone(&schema), factory.create_column_writers(number));
        let (shell, leaves) = (Arc::clone(&shell), leaves.clone());
        spawn(async move {
            let decoded = segment.read(&archive, &(0..segment.columns).collect_vec()).await?;
            blocking(move || {
                let (mut writers, mut chunks) = (writers?.into_iter().zip(leaves), Vec::new());
                for (field, column) in schema.fields().iter().zip(decoded.columns) {
                    let column = conform(&column, field.data_type())?;
                    let categories =
                        shell.categories(field.name()).filter(|_| *field.data_type() == DataType::Utf8View);
                    for (values, (mut writer, leaf)) in compute_leaves(field, &column)?.iter().zip(&mut writers) {
                        chunks.push(match categories {
                            Some(categories) => {
                                let (bytes, chunk) = write_categorical(leaf, compression, categories, &column)?;
                                Chunk::Categorical(bytes, chunk)
                            }
                            None => {
                                writer.write(values)?;
                                Chunk::Plain(Shell::retype_chunk(writer.close()?, leaf)?)
                            }
                        });
                    }
                }
                Ok(chunks)
            })
            .await
        })
    };
    let mut groups =
        stream::iter(segments.iter().cloned().enumerate().collect_vec()).map(encode).buffered(parallelism + 1);
    while let Some(chunks) = groups.try_next().await? {
        let mut group = writer.next_row_group()?;
        chunks.into_iter().try_for_each(|chunk| match chunk {
            Chunk::Plain(chunk) => chunk.append_to_row_group(&mut group),
            Chunk::Categorical(bytes, chunk) => group.append_column(&bytes, chunk),
        })?;
        group.close()?;
    }
    Ok(writer.close().map(drop)?)
}
