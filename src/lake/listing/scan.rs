//! Lists a path, and decides for each file whether it is read, reported or ignored.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::prelude::SessionContext;
use itertools::Itertools;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore};
use xxhash_rust::xxh3::xxh3_128;

use super::detection::{Candidate, Content, detect_all};
use super::local::list_local;
use super::table_formats::{check_enclosing_table, check_metadata_path};
use super::transactions::Transactions;
use super::{Entry, FORMATS, Listing, split_file_name};
use crate::error::input_error;
use crate::lake::file::{Compression, DataFile, FileName, FileRole, Format, STAGING_DIRECTORY, is_underscored};
use crate::lake::layout::{are_all_parts, has_part_name, is_part, list_table_names, stem};
use crate::lake::remote_listing::list_remote;
use crate::lake::{limits, stores};

/// Builds the [`Listing`] of a file, a directory or a prefix.
struct Scanner {
    listing: Listing,
    url: ObjectStoreUrl,
    store: Arc<dyn ObjectStore>,
}

pub(super) async fn list(ctx: &SessionContext, path: &str) -> Result<Listing> {
    let (url, store, root, mut entries) = match stores::remote(&ctx.runtime_env(), path)? {
        Some((url, store, prefix)) => {
            let entries = list_remote(&store, &prefix).await.map_err(|cause| input_error(path, cause))?;
            (url, store, Some(prefix), entries)
        }
        None => {
            let (root, store) = (stores::local(path), Arc::new(LocalFileSystem::new()) as _);
            (ObjectStoreUrl::local_filesystem(), store, Path::from_filesystem_path(&root).ok(), list_local(&root)?)
        }
    };
    if entries.len() > limits::FILES {
        return Err(input_error(path, format!("holds more than {} files", limits::FILES)));
    }
    entries.sort_by(|a, b| a.relative.cmp(&b.relative));

    let mut scanner = Scanner { listing: Listing::new(path, Vec::new(), false), url, store };
    if let Some(file) = entries.pop_if(|entry| entry.relative.is_empty()) {
        scanner.add_single_file(file).await.map_err(|cause| input_error(path, cause))?;
    } else {
        if let Some(root) = root {
            check_enclosing_table(&scanner.store, &root).await.map_err(|cause| input_error(path, cause))?;
        }
        scanner.add_directory(entries).await;
    }
    scanner.listing.refuse_incomplete_checkouts();
    Ok(scanner.listing)
}

impl Scanner {
    async fn add_single_file(&mut self, entry: Entry) -> Result<(), String> {
        let (name, meta) = (self.listing.name.clone(), entry.meta?);
        let content = match FileName::parse(&name) {
            Some(FileName { format, compression, .. }) => Some(Content::Data(format, compression)),
            None => {
                let detected = detect_all(&self.store, vec![(name.clone(), meta.clone())]).await.pop();
                detected.map(|(_, content)| content).transpose()?
            }
        };
        let Some(Content::Data(format, compression)) = content else {
            return Err(format!("neither the name nor the content is that of a {FORMATS} file"));
        };
        let file = self.build_data_file(name, meta, format, compression);
        self.listing.files.push(DataFile { shown: self.listing.path.clone(), ..file });
        self.listing.is_one_table = true;
        Ok(())
    }

    /// `entries` must be in order of path.
    async fn add_directory(&mut self, entries: Vec<Entry>) {
        let Transactions { excluded_files, unreadable_logs } = Transactions::read(&self.store, &entries).await;
        self.listing.refused = unreadable_logs;
        let (mut candidates, mut unread) = (Vec::new(), Vec::new());
        for Entry { relative, meta } in entries {
            if let Err(cause) = check_metadata_path(&relative) {
                self.listing.refused.push((relative, cause));
                continue;
            }
            match (FileRole::from_path(&relative), meta) {
                (FileRole::Hidden, _) => {}
                (FileRole::Data(..) | FileRole::Unknown, _) if excluded_files.contains(&relative) => {
                    self.add_unread_file(relative, false);
                }
                (FileRole::Data(..) | FileRole::Unknown, Err(cause)) => self.listing.refused.push((relative, cause)),
                (FileRole::Data(format, compression), Ok(meta)) => {
                    self.listing.files.push(self.build_data_file(relative, meta, format, compression));
                }
                (FileRole::Unknown, Ok(meta)) => candidates.push((relative, meta)),
                (role, _) => unread.push((relative, role)),
            }
        }
        if !candidates.is_empty() {
            self.add_by_content(candidates).await;
        }
        if !unread.is_empty() {
            self.add_by_role(&unread);
        }
        let listing = &mut self.listing;
        listing.passed_over.sort();
        listing.passed_over.dedup();
        listing.refused.sort();
        listing.is_one_table = are_all_parts(&listing.files);
    }

    /// Adds the files whose names do not give a format.
    async fn add_by_content(&mut self, candidates: Vec<Candidate>) {
        let mut detected = Vec::new();
        for ((path, meta), content) in detect_all(&self.store, candidates).await {
            match content {
                Ok(Content::Data(format, compression)) => {
                    detected.push(self.build_data_file(path, meta, format, compression));
                }
                Ok(content) => self.add_unread_file(path, content == Content::Unrecognized),
                Err(cause) => self.listing.refused.push((path, cause)),
            }
        }
        // `orders.txt` must not displace `orders.csv`, nor a text file split the directory of parts that it is in.
        let tables: HashSet<&str> =
            self.listing.files.iter().flat_map(|file| list_table_names(&file.relative)).collect();
        let part_directories = find_part_directories(self.listing.files.iter().chain(&detected));
        let conflicts = |file: &DataFile| {
            let is_among_parts = part_directories.contains(split_file_name(&file.relative).0);
            !has_part_name(&file.relative)
                && (tables.contains(stem(&file.relative)) || (is_among_parts && file.format != Format::Parquet))
        };
        let (conflicting, accepted): (Vec<_>, Vec<_>) = detected.into_iter().partition(conflicts);
        self.listing.passed_over.extend(conflicting.into_iter().map(|file| file.relative));
        self.listing.files.extend(accepted);
        self.listing.files.sort_by(|a, b| a.relative.cmp(&b.relative));
    }

    /// Adds the files whose names show that they are not read. `unread` must be in order of path.
    fn add_by_role(&mut self, unread: &[(String, FileRole)]) {
        let has_underscored_files = unread.iter().any(|(_, role)| *role == FileRole::Underscored);
        let part_directories = find_part_directories(self.listing.files.iter().filter(|_| has_underscored_files));
        for (path, role) in unread {
            // The directory that has the underscore-prefixed file or subdirectory.
            let segments = path.split_inclusive('/').take_while(|segment| !is_underscored(segment));
            let directory = &path[..segments.map(str::len).sum()];
            match role {
                // A marker with no data beside it is the sign of a table that failed to load.
                FileRole::Marker if self.has_files_under(directory) => {}
                FileRole::Underscored => self.add_unread_file(path.clone(), !part_directories.contains(directory)),
                FileRole::Staged => {
                    // An overwrite deletes `_SUCCESS` first, so beside it the committed parts are whole.
                    let marker = format!("{directory}_SUCCESS");
                    let is_committed = unread.binary_search_by(|(path, _)| path.cmp(&marker)).is_ok();
                    self.add_unread_file(format!("{directory}{STAGING_DIRECTORY}"), !is_committed);
                }
                _ => self.listing.passed_over.push(path.clone()),
            }
        }
    }

    fn add_unread_file(&mut self, path: String, may_hold_data: bool) {
        if !may_hold_data {
            self.listing.omissions.dataless_files.insert(path.clone());
        }
        self.listing.passed_over.push(path);
    }

    fn has_files_under(&self, directory: &str) -> bool {
        let files = &self.listing.files;
        let next = files.get(files.partition_point(|file| file.relative.as_str() < directory));
        next.is_some_and(|file| file.relative.starts_with(directory))
    }

    fn build_data_file(
        &self,
        relative: String,
        meta: ObjectMeta,
        format: Format,
        compression: Compression,
    ) -> DataFile {
        DataFile {
            identity: xxh3_128(format!("{} {meta:?} {:?}", self.url, (format, compression)).as_bytes()),
            shown: self.listing.shown(&relative),
            relative,
            format,
            compression,
            store: self.url.to_string(),
            location: meta.location.into(),
            size: meta.size,
            modified: meta.last_modified,
            tag: meta.e_tag,
            archived: None,
        }
    }
}

/// Returns the directories, each with its trailing slash, that directly contain a part or a partition.
fn find_part_directories<'a>(files: impl Iterator<Item = &'a DataFile>) -> HashSet<String> {
    let directories = files.flat_map(|DataFile { relative, .. }| {
        let starts = [0].into_iter().chain(relative.match_indices('/').map(|(index, _)| index + 1));
        starts.filter(|&start| is_part(&relative[start..])).map(|start| &relative[..start])
    });
    directories.unique().map(str::to_owned).collect()
}
