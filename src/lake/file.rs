//! A data file, and what its name says about it.

mod role;

use std::fmt::Display;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::common::{DataFusionError, Result};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::execution::object_store::ObjectStoreUrl;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

pub(super) use self::role::{FileRole, STAGING_DIRECTORY, is_hidden, is_underscored};
use super::archive::{Archived, Stamp};
use crate::error::input_error;

const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Format {
    Parquet,
    Csv,
    Json,
}

/// The codec that compresses a text file as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Compression {
    None,
    Gzip,
    Zstd,
    Bzip2,
    Xz,
}

impl Compression {
    /// Splits `orders.csv.gz` into `orders.csv` and gzip.
    pub(super) fn split_extension(name: &str) -> (&str, Self) {
        let (rest, extension) = name.rsplit_once('.').unwrap_or((name, ""));
        match extension.to_ascii_lowercase().as_str() {
            "gz" | "gzip" => (rest, Self::Gzip),
            "zst" | "zstd" => (rest, Self::Zstd),
            "bz2" => (rest, Self::Bzip2),
            "xz" => (rest, Self::Xz),
            _ => (name, Self::None),
        }
    }
}

impl Compression {
    /// Recognises a codec by the magic number at the start of `head`.
    pub fn from_content(head: &[u8]) -> Self {
        match head {
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Self::Zstd,
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Self::Bzip2,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            _ => Self::None,
        }
    }
}

impl From<Compression> for FileCompressionType {
    fn from(compression: Compression) -> Self {
        match compression {
            Compression::None => Self::UNCOMPRESSED,
            Compression::Gzip => Self::GZIP,
            Compression::Zstd => Self::ZSTD,
            Compression::Bzip2 => Self::BZIP2,
            Compression::Xz => Self::XZ,
        }
    }
}

/// A file as it was when the lake was listed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DataFile {
    /// The path for messages.
    pub shown: String,
    /// The path inside the lake, with `/` between its parts.
    pub relative: String,
    pub format: Format,
    /// The compression of the file in its lake. A version store holds the uncompressed text.
    pub compression: Compression,
    pub store: String,
    pub location: String,
    pub size: u64,
    pub modified: DateTime<Utc>,
    /// The entity tag of a remote file, or the inode and change time of a local one.
    pub tag: Option<String>,
    /// Files that share this have the same bytes, and are read in the same way.
    pub identity: u128,
    /// Set for a file of an earlier version, which has no store or location of its own.
    pub archived: Option<Arc<Archived>>,
}

/// A file name taken apart: `orders.csv.gz` is `orders`, CSV and gzip.
pub(crate) struct FileName<'a> {
    pub stem: &'a str,
    pub format: Format,
    pub compression: Compression,
}

impl<'a> FileName<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        let split = |name: &'a str| name.rsplit_once('.').map(|(rest, last)| (rest, last.to_ascii_lowercase()));
        let (name, compression) = Compression::split_extension(name);
        let (stem, extension) = split(name)?;
        let (stem, format) = match extension.as_str() {
            // Spark names the codec inside the file, as in `orders.snappy.parquet`.
            "parquet" | "parq" | "pq" if compression == Compression::None => match split(stem) {
                Some((stem, codec)) if ["snappy", "zstd", "gz", "lz4"].contains(&codec.as_str()) => {
                    (stem, Format::Parquet)
                }
                _ => (stem, Format::Parquet),
            },
            "csv" | "tsv" | "psv" | "tab" => (stem, Format::Csv),
            "json" | "jsonl" | "ndjson" | "geojson" => (stem, Format::Json),
            _ => return None,
        };
        Some(Self { stem, format, compression })
    }
}

/// Whether a file is documentation or code, and so surely not a table in an unknown format.
pub(crate) fn is_prose(path: &str) -> bool {
    FileRole::from_path(path) == FileRole::Document
}

impl DataFile {
    pub fn compression(&self) -> FileCompressionType {
        if self.archived.is_none() { self.compression } else { Compression::None }.into()
    }

    pub fn stamp(&self) -> Stamp {
        Stamp { size: self.size, modified: self.modified, tag: self.tag.clone() }
    }

    /// The columns that `key=value` folders give to all of the file's rows.
    pub fn partition(&self) -> impl Iterator<Item = (String, Option<String>)> {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let folders = self.relative.rsplit_once('/').map_or("", |(folders, _)| folders);
        let pairs = folders.split('/').filter_map(|folder| folder.split_once('='));
        pairs.map(move |(key, value)| (decode(key), (value != HIVE_NULL).then(|| decode(value))))
    }

    pub fn store_url(&self) -> Result<ObjectStoreUrl> {
        ObjectStoreUrl::parse(&self.store)
    }

    pub fn is_local(&self) -> bool {
        self.store.starts_with("file:")
    }

    pub fn error(&self, cause: impl Display) -> DataFusionError {
        input_error(&self.shown, cause)
    }
}
