//! Checks every byte of a store.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use datafusion::common::{DataFusionError, Result};
use datafusion::prelude::SessionContext;
use futures::{StreamExt, stream};
use itertools::Itertools;
use serde::Serialize;
use serde::de::IgnoredAny;

use super::line::up_to;
use crate::error::{InputError, error_message};
use crate::lake::archive::{Archive, Id, Kind, MARKER, MISSING, Version};
use crate::tasks::{at_once, spawn};

/// The folders of other documents that carry a checksum.
const DOCUMENTS: [&str; 3] = ["watch", "watch/results", "watch/sent"];
const OBJECT_BYTES: usize = 16 << 20;

/// What a check has found.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Verified {
    /// How many versions the store has.
    pub versions: u64,
    /// How many files were read.
    pub files: usize,
    /// Empty if all is well.
    pub damage: Vec<Damage>,
}

/// A file of the store that is missing or has changed.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Damage {
    /// Its path.
    pub file: String,
    /// What is wrong with it.
    pub cause: String,
    /// Those that cannot be read in full.
    pub versions: Vec<u64>,
}

/// Reads all of a lake's store. Damage is a result, and not an error.
pub async fn verify(ctx: &SessionContext, lake: &str) -> Result<Verified> {
    let (home, _) = up_to(ctx, lake).await?;
    let (archive, versions) = (&home.archive, home.latest().await?);
    let (mut found, mut files) = (Findings::default(), versions as usize);
    let mut manifests = HashMap::<Id, BTreeSet<u64>>::new();
    for number in 1..=versions {
        match archive.version(number).await {
            Ok(Version { manifests: own, .. }) => {
                own.iter().for_each(|id| manifests.entry(*id).or_default().extend([number]))
            }
            Err(error) => found.add(&error, [number]),
        }
    }
    let mut documents = vec![MARKER.to_owned()];
    for folder in DOCUMENTS {
        let names = archive.names(folder).await?.into_iter().filter(|name| folder != "watch" || name == "coverage");
        documents.extend(names.map(|name| format!("{folder}/{name}")));
    }
    for name in &documents {
        match archive.read::<IgnoredAny>(name).await {
            // A first commit that was killed at its very end has no marker yet. That of format 1 has another name.
            Ok(None) if versions > 1 && archive.read_marker().await?.is_none() => {
                found.add(&archive.error(name, MISSING), [])
            }
            Ok(_) => files += 1,
            Err(error) => found.add(&error, []),
        }
    }

    if let Err(error) = archive.verify_format_file().await {
        found.add(&error, []);
    }

    let mut objects = HashMap::<(Id, Kind), BTreeSet<u64>>::new();
    for (&id, users) in &manifests {
        match archive.page(id).await {
            Ok(entries) => entries.iter().flat_map(|entry| entry.objects()).for_each(|object| {
                objects.entry((object, Kind::Data)).or_default().extend(users);
            }),
            Err(error) => found.add(&error, users.iter().copied()),
        }
    }
    for kind in [Kind::Data, Kind::Manifest] {
        for id in stored(archive, kind).await?.filter(|id| !manifests.contains_key(id)) {
            objects.entry((id, kind)).or_default();
        }
    }
    files += manifests.len() + objects.len();
    let check = |((id, kind), users): ((Id, Kind), _)| {
        let archive = archive.clone();
        spawn(async move { Ok((archive.object(id, kind).await.err(), users)) })
    };
    let mut checks = stream::iter(objects).map(check).buffer_unordered(2 * at_once(ctx, OBJECT_BYTES));
    while let Some((failure, users)) = checks.next().await.transpose()? {
        failure.iter().for_each(|error| found.add(error, users.iter().copied()));
    }
    Ok(Verified { versions, files, damage: found.0.into_values().collect() })
}

async fn stored(archive: &Archive, kind: Kind) -> Result<impl Iterator<Item = Id>> {
    let names = archive.names(kind.folder()).await?.into_iter();
    Ok(names.filter_map(|name| name.try_into().ok()))
}

#[derive(Default)]
struct Findings(BTreeMap<String, Damage>);

impl Findings {
    fn add(&mut self, error: &DataFusionError, versions: impl IntoIterator<Item = u64>) {
        let (file, cause) = InputError::of(error)
            .map_or_else(|| (String::new(), error_message(error)), |error| (error.path.clone(), error.cause.clone()));
        self.0.insert(file.clone(), Damage { file, cause, versions: versions.into_iter().collect_vec() });
    }
}
