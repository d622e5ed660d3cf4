//! The record of a checkout that is replacing files, and the refusal to read those files while it exists.

use std::fs;
use std::path::Path;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Home, is_absent, resolve_path, seal};
use crate::lake::{Listing, stores};

/// Exists in a directory's `.lakediff` from before a checkout renames its first file until after its last.
#[derive(Serialize, Deserialize)]
pub(crate) struct IncompleteCheckout {
    pub versions: Vec<u64>,
    /// The relative paths that the checkout writes or removes.
    pub files: Vec<String>,
}

impl IncompleteCheckout {
    pub const NAME: &str = "incomplete-checkout";
}

impl Listing {
    /// Refuses each listed path that belongs to an incomplete checkout in, above or below the listed directory.
    pub(in crate::lake) fn refuse_incomplete_checkouts(&mut self) {
        if self.path.contains("://") && !self.path.starts_with("file://") {
            return;
        }
        let root = resolve_path(&stores::local(&self.path));
        let parents = self.files.iter().flat_map(|file| Path::new(&file.relative).ancestors().skip(1));
        let subdirectories = parents.filter(|parent| !parent.as_os_str().is_empty()).unique();
        let directories = root.ancestors().map(Path::to_owned).chain(subdirectories.map(|parent| root.join(parent)));
        for directory in directories.collect_vec() {
            let record = directory.join(Home::OWN_FOLDER).join(IncompleteCheckout::NAME);
            let (versions, paths) = match fs::read(&record) {
                Err(error) if is_absent(&error) || !record.exists() => continue,
                bytes => match bytes.ok().and_then(|bytes| seal::open::<IncompleteCheckout>(&bytes).ok()) {
                    Some(IncompleteCheckout { versions, files }) => {
                        let paths = files.iter().map(|file| directory.join(file)).collect_vec();
                        (format!(" of version {}", versions.iter().join(",")), paths)
                    }
                    // Any file may be affected if the record cannot be read.
                    None => {
                        (String::new(), self.files.iter().map(|file| self.get_path(&root, &file.relative)).collect())
                    }
                },
            };
            let cause = format!(
                "the checkout{versions} into {} has not finished, so its files may be of two versions; run it again",
                directory.display()
            );
            for relative in paths.iter().filter_map(|path| path.strip_prefix(&root).ok()) {
                self.refused.push((relative.iter().map(|part| part.to_string_lossy()).join("/"), cause.clone()));
            }
        }
    }

    fn get_path(&self, root: &Path, relative: &str) -> std::path::PathBuf {
        if root.is_file() { root.to_owned() } else { root.join(relative) }
    }
}
