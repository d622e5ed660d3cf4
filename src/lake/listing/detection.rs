//! Detects the format of a file from its first bytes.

use std::io::{Cursor, Read};

use bytes::Bytes;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use futures::{StreamExt, stream};
use itertools::Itertools;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use super::CONCURRENT_REQUESTS;
use crate::lake::file::{Compression, Format};
use crate::lake::layout::{get_table_name, has_part_name};
use crate::lake::stores;

const HEAD_BYTES: u64 = 64 << 10;
/// Zstandard and bzip2 decode only whole blocks, of up to 900 kB.
const BLOCK_BYTES: u64 = 1 << 20;
/// Of a larger group of files with one table and one extension, a sample is read first.
const MAX_UNSAMPLED_FILES: usize = 256;
const SAMPLED_FILES: usize = 32;
const SAMPLED_RECORDS: usize = 100;
/// The last is the default of Hive and Athena.
const DELIMITERS: [u8; 5] = *b",;\t|\x01";

/// What the first bytes of a file show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Content {
    Data(Format, Compression),
    /// Empty, a script or prose.
    NoData,
    Unrecognized,
}

/// A file's path in the lake, and its metadata.
pub(super) type Candidate = (String, ObjectMeta);

/// Returns each file with its content, or with the reason that it cannot be read. The order is not kept.
pub(super) async fn detect_all(
    store: &dyn ObjectStore,
    candidates: Vec<Candidate>,
) -> Vec<(Candidate, Result<Content, String>)> {
    let groups = candidates.into_iter().into_group_map_by(|(path, meta)| {
        let table = has_part_name(path).then(|| if path.contains('/') { get_table_name(path) } else { "" });
        let directory = table.unwrap_or_else(|| path.rsplit_once('/').map_or("", |(directory, _)| directory));
        (directory.to_owned(), table.is_some(), meta.location.extension().map(str::to_owned), meta.size == 0)
    });
    let (mut detected, mut remaining) = (Vec::new(), Vec::new());
    for group in groups.into_values() {
        if group.len() > MAX_UNSAMPLED_FILES {
            let sample = group.iter().step_by(group.len() / SAMPLED_FILES).cloned().collect();
            let contents = detect_each(store, sample).await.into_iter().map(|(_, content)| content).dedup();
            // A file that differs from the sample is still reported, or else fails when it is read.
            if let [Ok(content @ (Content::Data(..) | Content::Unrecognized))] = contents.collect_vec()[..] {
                detected.extend(group.into_iter().map(|candidate| (candidate, Ok(content))));
                continue;
            }
        }
        remaining.extend(group);
    }
    detected.extend(detect_each(store, remaining).await);
    detected
}

async fn detect_each(store: &dyn ObjectStore, candidates: Vec<Candidate>) -> Vec<(Candidate, Result<Content, String>)> {
    let requests = candidates.into_iter().map(|candidate| async move {
        let content = detect_content(store, &candidate).await.map_err(|error| stores::describe(&error));
        (candidate, content)
    });
    stream::iter(requests.collect_vec()).buffered(CONCURRENT_REQUESTS).collect().await
}

async fn detect_content(store: &dyn ObjectStore, (path, meta): &Candidate) -> object_store::Result<Content> {
    if meta.size == 0 {
        return Ok(Content::NoData);
    }
    let mut head = store.get_range(&meta.location, 0..meta.size.min(HEAD_BYTES)).await?;
    if head.starts_with(b"PAR1") {
        return Ok(Content::Data(Format::Parquet, Compression::None));
    }
    let compression = Compression::from_content(&head);
    if matches!(compression, Compression::Zstd | Compression::Bzip2) && meta.size > HEAD_BYTES {
        head = store.get_range(&meta.location, 0..meta.size.min(BLOCK_BYTES)).await?;
    }
    let is_whole_file = head.len() as u64 == meta.size;
    let (bytes, is_at_end) = decompress_head(head, compression);
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let is_complete = is_whole_file && is_at_end;
    Ok(classify_text(&text, is_complete, has_part_name(path), compression))
}

/// Returns up to [`HEAD_BYTES`] of output, and whether the stream ended without an error.
fn decompress_head(head: Bytes, compression: Compression) -> (Vec<u8>, bool) {
    let mut output = Vec::new();
    let decoder = FileCompressionType::from(compression).convert_read(Cursor::new(head));
    let is_valid = decoder.is_ok_and(|decoder| decoder.take(HEAD_BYTES).read_to_end(&mut output).is_ok());
    let is_at_end = is_valid && (output.len() as u64) < HEAD_BYTES;
    (output, is_at_end)
}

/// `is_complete` says that `text` is the whole file, and `is_part` that an engine generated the file's name.
fn classify_text(text: &str, is_complete: bool, is_part: bool, compression: Compression) -> Content {
    let text = text.trim_ascii_start();
    let is_binary = text.bytes().any(|byte| byte < b' ' && !b"\t\n\r\x0c\x01\x02\x03".contains(&byte));
    let records = text.strip_prefix('[').unwrap_or(text).trim_ascii_start();
    let is_json = records.strip_prefix('{').is_some_and(|fields| fields.trim_ascii_start().starts_with(['"', '}']));
    if is_binary {
        Content::Unrecognized
    } else if is_json {
        Content::Data(Format::Json, compression)
    } else if text.starts_with("#!") || (is_complete && text.is_empty()) {
        Content::NoData
    } else if DELIMITERS.iter().any(|&delimiter| is_delimited(text, delimiter, is_complete, is_part)) {
        Content::Data(Format::Csv, compression)
    } else if !is_part && is_prose(text, is_complete) {
        Content::NoData
    } else {
        Content::Unrecognized
    }
}

/// Returns whether nine in ten records have as many fields as the first, which has at least two.
fn is_delimited(text: &str, delimiter: u8, is_complete: bool, is_part: bool) -> bool {
    let mut is_quoted = false;
    let unquoted = text.bytes().filter(|&byte| {
        is_quoted ^= byte == b'"';
        !is_quoted
    });
    let unquoted = unquoted.collect_vec();
    let mut records = unquoted.split(|byte| b"\r\n".contains(byte)).collect_vec();
    if !is_complete {
        records.pop();
    }
    records.retain(|record| !record.is_empty());
    records.truncate(SAMPLED_RECORDS);
    let count_delimiters = |record: &[u8]| record.iter().filter(|&&byte| byte == delimiter).count();
    let Some(first) = records.first() else {
        return false;
    };
    // In a sentence, a space or the line's end follows each comma.
    let has_fields = first.array_windows().any(|&[byte, next]| byte == delimiter && next != b' ');
    let expected_count = count_delimiters(first);
    let matching_count = records.iter().filter(|record| count_delimiters(record) == expected_count).count();
    has_fields && (is_part || records.len() > 1) && 10 * matching_count >= 9 * records.len()
}

/// Returns whether `text` is one short line, or lines of words with few digits and field delimiters.
fn is_prose(text: &str, is_complete: bool) -> bool {
    let line_count = text.lines().filter(|line| !line.trim().is_empty()).count();
    let word_count = text.split_whitespace().filter(|word| word.contains(char::is_alphabetic)).count();
    let digit_count = text.bytes().filter(u8::is_ascii_digit).count();
    let pairs = text.lines().flat_map(|line| line.trim_start().as_bytes().array_windows());
    let delimiter_count = pairs.filter(|[byte, next]| DELIMITERS.contains(byte) && !next.is_ascii_whitespace()).count();
    let is_one_line = is_complete && line_count == 1 && text.len() <= 200;
    let has_sentences = word_count >= 4 * line_count && 10 * digit_count < text.len();
    line_count > 0 && 2 * delimiter_count < line_count && (is_one_line || has_sentences)
}
