//! What the store's JSON files hold. A change here is a change of the format.

use std::fmt::{self, Display, Formatter};
use std::path::{Component, Path};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::Readers;
use crate::lake::file::{Compression, FileName, Format};
use crate::lake::parquet::ValueSummary;

/// The checksum of a file, which is also its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Id(pub u128);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Data,
    Manifest,
}

/// The file `store`, without which nothing would show that the newest versions are gone.
#[derive(Serialize, Deserialize)]
pub(crate) struct Marker {
    pub latest: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Version {
    pub number: u64,
    pub parents: Vec<u64>,
    /// When the lake was listed.
    pub time: DateTime<Utc>,
    pub message: String,
    /// The checkout that was committed, if it was not the lake itself.
    pub checkout: Option<Id>,
    pub is_one_table: bool,
    pub passed_over: Vec<String>,
    /// Each is a list of [`Entry`].
    pub manifests: Vec<Id>,
}

/// What a checkout leaves in its folder, so that it can be committed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Checkout {
    pub id: Id,
    /// `None` for the folder's own.
    pub store: Option<String>,
    pub versions: Vec<u64>,
    /// The latest version when it was made.
    pub after: u64,
    /// Those that it wrote.
    pub files: Vec<String>,
}

/// One file of one version.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub path: String,
    /// Format 1 has neither this nor `compression`. [`Entry::upgrade`] derives both from `path`.
    pub format: Option<Format>,
    pub compression: Option<Compression>,
    /// The users who could read the file in its lake. Format 1 does not record them.
    pub readers: Option<Readers>,
    pub stamp: Stamp,
    /// Whether the file was so old that any later change shows in its stamp.
    pub is_settled: bool,
    pub body: Body,
    pub segments: Vec<Segment>,
}

/// What the listing said of a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub size: u64,
    pub modified: DateTime<Utc>,
    pub tag: Option<String>,
}

/// What the columns of a file's segments mean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Body {
    Parquet {
        /// A Parquet file with the same schema and metadata, and no rows.
        shell: Id,
        codec: String,
        /// The columns that were not stored as codes into a small dictionary.
        plain: Vec<String>,
        /// Empty in format 1.
        #[serde(default)]
        summary: ValueSummary,
    },
    /// Each record is its line ending and its pieces, between which the separator stood.
    Text { separator: String },
}

/// Some consecutive rows of a file.
///
/// Each row has a slot, which it keeps from version to version. The layers give values to slots, and the later one wins.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub(crate) struct Segment {
    pub rows: usize,
    pub slots: usize,
    pub columns: usize,
    pub layers: Vec<Layer>,
    /// Hashes by which a commit finds this segment. Reading does not need them.
    pub marks: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub(crate) struct Layer {
    pub object: Id,
    pub bytes: u64,
    /// Whether it has a row for each slot from the first, and not patches.
    pub is_base: bool,
    /// Whether it lists the slots of the segment's rows. If no layer does, they count from 0.
    pub has_order: bool,
    /// For each of the segment's columns, its number in this layer. `None` if they are all the same.
    pub columns: Option<Vec<Option<usize>>>,
}

impl Id {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(xxh3_128(bytes.as_ref()))
    }

    pub fn name(self, kind: Kind) -> String {
        format!("{}/{self}", kind.folder())
    }
}

impl Kind {
    pub fn folder(self) -> &'static str {
        if self == Self::Data { "data" } else { "manifests" }
    }
}

impl Display for Id {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl From<Id> for String {
    fn from(id: Id) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for Id {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u128::from_str_radix(&text, 16).map(Self)
    }
}

impl Version {
    pub const FOLDER: &str = "versions";

    pub fn name(number: u64) -> String {
        format!("{}/{number}", Self::FOLDER)
    }
}

impl Entry {
    /// Completes an entry of format 1. The next commit reads its file again, to store what that format left out.
    pub(super) fn upgrade(&mut self) {
        if self.format.is_none() {
            let name = FileName::parse(&self.path);
            (self.format, self.compression) = name.map(|name| (name.format, name.compression)).unzip();
            self.is_settled = false;
        }
    }

    /// Files that share this have the same content.
    pub fn identity(&self) -> u128 {
        let mut hasher = xxhash_rust::xxh3::Xxh3::new();
        // Which columns get a dictionary is up to each writer.
        let frame = match &self.body {
            Body::Parquet { shell, codec, .. } => (Some(shell), codec),
            Body::Text { separator } => (None, separator),
        };
        std::hash::Hash::hash(&(frame, &self.segments), &mut hasher);
        hasher.digest128()
    }

    /// All the data files that it needs.
    pub fn objects(&self) -> impl Iterator<Item = Id> {
        let shell = if let Body::Parquet { shell, .. } = self.body { Some(shell) } else { None };
        shell.into_iter().chain(self.segments.iter().flat_map(|segment| &segment.layers).map(|layer| layer.object))
    }

    pub(super) fn stays_inside(&self) -> bool {
        Path::new(&self.path).components().all(|part| matches!(part, Component::Normal(_)))
    }
}

impl Layer {
    pub fn column(&self, column: usize) -> Option<usize> {
        self.columns.as_ref().map_or(Some(column), |columns| *columns.get(column)?)
    }
}
