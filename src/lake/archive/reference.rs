//! From `LAKE@3` to the files of that version.

use std::path::Path;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use serde::{Deserialize, Serialize};

use super::{Archive, Checkout, Entry, Readers, Version, resolve_path};
use crate::Options;
use crate::error::input_error;
use crate::lake::file::DataFile;
use crate::lake::listing::Listing;
use crate::lake::{layout, stores};

pub(crate) const CHECKOUT: &str = "checkout";

/// `LAKE@3`, `LAKE@latest` or `LAKE@2,3`, and perhaps a path inside.
pub(crate) struct Reference<'a> {
    pub lake: &'a str,
    pub versions: Vec<Wanted>,
    pub inner: &'a str,
}

#[derive(Clone, Copy)]
pub(crate) enum Wanted {
    Latest,
    Number(u64),
}

/// A lake's store, and what was checked out into the lake.
#[derive(Clone)]
pub(crate) struct Home {
    pub lake: String,
    pub archive: Archive,
    pub checkout: Option<Checkout>,
}

/// Where the content of a file is, if it is in a store.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Archived {
    pub store: String,
    pub entry: Entry,
}

impl<'a> Reference<'a> {
    /// A local file or folder that really has such a name is no reference.
    pub fn parse(path: &'a str) -> Option<Self> {
        let wanted = |text: &str| match text.trim() {
            latest if latest.eq_ignore_ascii_case("latest") => Some(Wanted::Latest),
            number => number.parse().ok().map(Wanted::Number),
        };
        path.rmatch_indices('@').find_map(|(at, _)| {
            let (versions, inner) = path[at + 1..].split_once('/').unwrap_or((&path[at + 1..], ""));
            let reference = Self {
                lake: &path[..at],
                versions: versions.split(',').map(wanted).collect::<Option<_>>()?,
                inner: inner.trim_end_matches('/'),
            };
            (at > 0 && !stores::local(&path[..at + 1 + versions.len()]).exists()).then_some(reference)
        })
    }

    pub(in crate::lake) async fn list(&self, home: &Home, path: &str) -> Result<Listing> {
        let [wanted] = self.versions[..] else {
            return Err(input_error(path, "several versions can only be checked out together, not read"));
        };
        let mut listing = home.listing(&home.version(wanted).await?).await?;
        if !self.inner.is_empty() {
            listing.descend(self.inner).ok_or_else(|| input_error(path, "the version has no such file or folder"))?;
        }
        Ok(Listing { path: path.to_owned(), ..listing })
    }
}

impl Home {
    pub const OWN_FOLDER: &str = ".lakediff";

    pub async fn of(ctx: &SessionContext, lake: &str) -> Result<Self> {
        let (runtime, own) = (ctx.runtime_env(), Self::own_folder(ctx, lake)?);
        let checkout: Option<Checkout> = own.read(CHECKOUT).await?;
        let at = |store: Option<&String>| store.map_or(Ok(own.clone()), |store| Archive::at(&runtime, store));
        let origin = at(checkout.as_ref().and_then(|checkout| checkout.store.as_ref()))?;
        let archive =
            Options::of(&ctx.copied_config()).store.as_ref().map_or(Ok(origin.clone()), |store| at(Some(store)))?;
        Ok(Self { lake: lake.to_owned(), checkout: checkout.filter(|_| archive.is_same(&origin)), archive })
    }

    pub fn own_folder(ctx: &SessionContext, lake: &str) -> Result<Archive> {
        Archive::at(&ctx.runtime_env(), &format!("{}/{}", lake.trim_end_matches('/'), Self::OWN_FOLDER))
    }

    /// Makes the store as private as the files of `listing`, and migrates it to the current format.
    pub async fn prepare_write(&self, ctx: &SessionContext, listing: &Listing) -> Result<()> {
        self.restrict_store(listing)?;
        let paths: Vec<_> = listing.files.iter().map(|file| file.relative.as_str()).collect();
        let own = Self::own_folder(ctx, &self.lake)?;
        if self.checkout.is_some() && !own.is_same(&self.archive) {
            // The checkout may be read-only.
            own.migrate(&paths).await.unwrap_or_else(|error| Archive::warn(&error, "it stays in store format 1"));
        }
        self.archive.migrate(&paths).await
    }

    /// Creates or restricts a local store, so that only the users who can read all files of `listing` can read it.
    pub fn restrict_store(&self, listing: &Listing) -> Result<()> {
        let Some(store) = self.archive.folder() else { return Ok(()) };
        let lake = stores::local(&self.lake);
        let mut readers = match lake.exists() {
            true => Readers::of_files(&lake, listing.files.iter().map(|file| stores::local(&file.shown))),
            false => Readers::Owner,
        };
        // An existing store is not closed to its users only because a checkout lies in a private home directory.
        if !store.exists() {
            readers = readers.intersect(Readers::of_paths([resolve_path(&lake)], &resolve_path(store)));
        }
        self.archive.restrict_to(readers)
    }

    /// Whether this local folder is the lake.
    pub fn is_of(&self, folder: &Path) -> bool {
        stores::local(&self.lake).canonicalize().is_ok_and(|lake| folder.canonicalize().is_ok_and(|own| own == lake))
    }

    /// The number of the latest version, of which there must be one.
    pub async fn latest(&self) -> Result<u64> {
        match self.archive.latest().await? {
            0 if !self.lake.contains("://") && !stores::local(&self.lake).exists() => {
                Err(input_error(&self.lake, "no such file or folder"))
            }
            0 => Err(input_error(&self.lake, format!("has no versions in {}; commit one first", self.archive.shown))),
            latest => Ok(latest),
        }
    }

    pub async fn version(&self, wanted: Wanted) -> Result<Version> {
        let latest = self.latest().await?;
        match wanted {
            Wanted::Latest => self.archive.version(latest).await,
            Wanted::Number(number) if (1..=latest).contains(&number) => self.archive.version(number).await,
            Wanted::Number(number) => {
                Err(input_error(&self.lake, format!("has no version {number}; its versions are 1 to {latest}")))
            }
        }
    }

    pub async fn listing(&self, version: &Version) -> Result<Listing> {
        let (lake, store) = (self.lake.trim_end_matches('/'), self.archive.address());
        let path = format!("{lake}@{}", version.number);
        let file = |entry: Entry| {
            let shown = format!("{path}/{}", entry.path);
            let (format, compression) =
                entry.format.zip(entry.compression).ok_or_else(|| input_error(&shown, "has an unknown format"))?;
            Ok(DataFile {
                shown,
                relative: entry.path.clone(),
                format,
                compression,
                store: String::new(),
                location: String::new(),
                size: entry.stamp.size.max(1),
                modified: entry.stamp.modified,
                tag: None,
                identity: entry.identity(),
                archived: Some(Arc::new(Archived { store: store.clone(), entry })),
            })
        };
        let files = self.archive.entries(version).await?.into_iter().map(file).collect::<Result<_>>()?;
        let listing = Listing::new(lake, files, version.is_one_table);
        Ok(Listing { path, passed_over: version.passed_over.clone(), ..listing })
    }
}

impl Archive {
    /// The same by whichever way the store is reached, and whether or not it exists yet.
    pub fn identity(&self) -> String {
        self.folder().map_or_else(|| self.address(), |directory| resolve_path(directory).display().to_string())
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl DataFile {
    /// Returns the users who can read this file of a lake. Those of an object store are unknown, so it is private.
    pub fn get_readers(&self) -> Readers {
        let path = stores::local(&self.shown);
        match path.ancestors().nth(self.relative.split('/').count()).filter(|_| self.is_local()) {
            Some(lake) => Readers::of_files(&Path::new(".").join(lake), [&path]),
            None => Readers::Owner,
        }
    }
}

impl Listing {
    /// Keeps the file or folder of this name, which may lack its extension.
    fn descend(&mut self, inner: &str) -> Option<()> {
        let is_named = |file: &&DataFile| file.relative == inner || layout::stem(&file.relative) == inner;
        let files = match self.files.iter().find(is_named) {
            Some(file) => {
                let name = file.relative.rsplit('/').next()?.to_owned();
                *self = Self::new(&name, vec![DataFile { relative: name.clone(), ..file.clone() }], true);
                return Some(());
            }
            None => self.files.iter().filter_map(|file| {
                let relative = file.relative.strip_prefix(inner)?.strip_prefix('/')?.to_owned();
                Some(DataFile { relative, ..file.clone() })
            }),
        };
        let files: Vec<_> = files.collect();
        let is_one_table = layout::are_all_parts(&files);
        let unread_files = self.passed_over.iter().filter_map(|path| path.strip_prefix(inner)?.strip_prefix('/'));
        let passed_over = unread_files.map(str::to_owned).collect();
        *self = Self { passed_over, ..Self::new(inner, files, is_one_table) };
        self.files.first().map(drop)
    }
}
