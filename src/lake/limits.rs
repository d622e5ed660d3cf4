//! Beyond these limits an input is refused.

/// In one lake.
pub(super) const FILES: usize = 1_000_000;
/// The paths that reach one directory through symbolic links. Nested links multiply them.
pub(super) const PATHS_PER_DIRECTORY: usize = 1_000;
/// In one table, with nested fields.
pub(super) const COLUMNS: usize = 100_000;
/// Lists and objects inside each other.
pub(super) const DEPTH: usize = 64;
/// The text of one record.
pub(super) const RECORD_BYTES: usize = 128 << 20;
/// The values in one JSON record.
pub(super) const RECORD_VALUES: usize = 10_000_000;

pub(super) fn too_wide() -> String {
    format!("has more than {COLUMNS} columns")
}

pub(super) fn too_deep() -> String {
    format!("nested more than {DEPTH} levels deep")
}

pub(super) fn describe_link_limit(directory: &std::path::Path) -> String {
    format!("more than {PATHS_PER_DIRECTORY} paths lead to {} through symbolic links", directory.display())
}
