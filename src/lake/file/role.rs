//! Classifies a file by its path alone, which is all that a stored version has of a file that was not read.

use super::{Compression, FileName, Format};

/// The staging directory of Hadoop's `FileOutputCommitter`, which exists until the job commits.
pub(in crate::lake) const STAGING_DIRECTORY: &str = "_temporary";

/// What operating systems and file servers create.
const SYSTEM_NAMES: [&str; 10] = [
    "$RECYCLE.BIN",
    "@eaDir",
    "Icon\r",
    "System Volume Information",
    "Thumbs.db",
    "__MACOSX",
    "__pycache__",
    "desktop.ini",
    "ehthumbs.db",
    "lost+found",
];
/// An underscore-prefixed name that contains one of these holds a writer's bookkeeping.
const METADATA_WORDS: &str = "_dlt_ checkpoint manifest metadata schema success";
/// Matched in any letter case.
const DOCUMENT_STEMS: &str = "changelog codeowners copying dockerfile licence license makefile readme requirements";
/// Matched in upper case only, as `authors.txt` may be a table.
const UPPERCASE_DOCUMENT_STEMS: &str =
    "AUTHORS CHANGES CITATION CONTRIBUTING CONTRIBUTORS NOTICE SHA256SUMS TODO VERSION";
const DOCUMENT_EXTENSIONS: &str = "adoc avsc bat bib cff cfg conf crc css doc docx dvc gif htm html ico ini ipynb java \
     jpeg jpg js lock log manifest markdown md md5 metadata mp3 mp4 odt pdf png pptx properties proto ps1 py pyc qmd r \
     rmd rs rst rtf scala sh sha1 sha256 sha512 sig sql svg tex tf toml ts webp yaml yml";
const TEMPORARY_EXTENSIONS: &str =
    "_copying_ backup bak crdownload filepart inprogress old orig part partial swp temp tmp";
const UNSUPPORTED_EXTENSIONS: &str = "7z accdb arrow arrows avro br bson db dbf deflate dta duckdb feather gpkg h5 \
     hdf5 ipc lance lz4 lzo mdb nc npy npz ods orc pickle pkl rar rda rdata rds sas7bdat sav shp snappy sqlite sqlite3 \
     tar tfrecord tgz xls xlsb xlsm xlsx xml xpt zip";

/// What the path of a file says about its content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::lake) enum FileRole {
    /// A data file in a supported format.
    Data(Format, Compression),
    /// Only the content can tell.
    Unknown,
    /// A data file in a format that has no reader.
    Unsupported,
    /// A data file below a name that starts with an underscore, which Hadoop and Spark do not read.
    Underscored,
    /// A [`STAGING_DIRECTORY`], or a file inside one.
    Staged,
    /// `table/`, by which a version records that the table could not be committed.
    Placeholder,
    /// A backup, or a partial copy that will be renamed.
    Temporary,
    /// Documentation, code, media or a checksum.
    Document,
    /// A writer's bookkeeping, such as `_SUCCESS`.
    Marker,
    /// Never read and never reported.
    Hidden,
}

impl FileRole {
    pub fn from_path(path: &str) -> Self {
        let name = path.rsplit('/').next().unwrap_or(path);
        if path.split('/').any(is_hidden) {
            return Self::Hidden;
        } else if name.is_empty() {
            return Self::Placeholder;
        } else if path.split('/').any(|segment| segment == STAGING_DIRECTORY) {
            return Self::Staged;
        }
        let role = Self::from_file_name(name);
        let mut underscored = path.split('/').filter(|segment| is_underscored(segment)).peekable();
        if underscored.peek().is_none() {
            return role;
        }
        let is_metadata = underscored.any(|segment| {
            let segment = segment.to_ascii_lowercase();
            METADATA_WORDS.split(' ').any(|word| segment.contains(word))
        });
        match role {
            Self::Data(..) | Self::Unsupported if is_metadata => Self::Document,
            Self::Data(..) | Self::Unsupported => Self::Underscored,
            Self::Unknown if !is_metadata && !is_underscored(name) => Self::Underscored,
            _ => Self::Marker,
        }
    }

    fn from_file_name(name: &str) -> Self {
        if let Some(FileName { format, compression, .. }) = FileName::parse(name) {
            return Self::Data(format, compression);
        }
        let (uncompressed_name, _) = Compression::split_extension(name);
        let (stem, extension) = uncompressed_name.rsplit_once('.').unwrap_or((uncompressed_name, ""));
        let has_extension = |list: &str| list.split(' ').any(|known| known.eq_ignore_ascii_case(extension));
        let first_word = stem.split(['.', '-']).next().unwrap_or(stem);
        let is_document = DOCUMENT_STEMS.split(' ').any(|known| known.eq_ignore_ascii_case(first_word))
            || UPPERCASE_DOCUMENT_STEMS.split(' ').any(|known| known == first_word)
            // Redshift's `UNLOAD` appends this to the prefix of the parts.
            || name.ends_with("manifest");
        // Dask names its CSV parts `0.part`, `1.part` and so on.
        let is_dask_part = extension == "part" && stem.parse::<u64>().is_ok();
        if has_extension(UNSUPPORTED_EXTENSIONS) {
            Self::Unsupported
        } else if is_document || has_extension(DOCUMENT_EXTENSIONS) {
            Self::Document
        } else if name.ends_with('~') || (has_extension(TEMPORARY_EXTENSIONS) && !is_dask_part) {
            Self::Temporary
        } else {
            Self::Unknown
        }
    }

    /// Returns whether a table may lack rows, or a lake a table, if the file is not read.
    pub fn may_hold_data(self) -> bool {
        !matches!(self, Self::Temporary | Self::Document | Self::Marker | Self::Hidden)
    }
}

pub(in crate::lake) fn is_hidden(name: &str) -> bool {
    // In an object key, `.` and `..` are segments that hide nothing.
    let has_leading_dot = name.starts_with('.') && ![".", ".."].contains(&name);
    // EMR marks a directory in S3 with an empty object named `directory_$folder$`.
    has_leading_dot || name.starts_with("~$") || name.ends_with("_$folder$") || SYSTEM_NAMES.contains(&name)
}

/// Returns whether `name` starts with an underscore and is not a partition directory.
pub(in crate::lake) fn is_underscored(name: &str) -> bool {
    name.starts_with('_') && !name.contains('=')
}
