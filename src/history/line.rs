//! Which version follows which.

use chrono::{DateTime, Utc};
use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde::Serialize;

use crate::lake::archive::{Archive, FILES_AT_ONCE, Home, Reference, Version, Wanted};

/// One version of a lake.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LogEntry {
    /// It counts from 1.
    pub version: u64,
    /// The versions that it was made from. There are several after a checkout of several.
    pub parents: Vec<u64>,
    /// When the lake was listed.
    pub time: DateTime<Utc>,
    /// What the commit said.
    pub message: String,
}

/// All versions of a lake, the newest first. For `LAKE@3`, those up to that one.
pub async fn log(ctx: &SessionContext, lake: &str) -> Result<Vec<LogEntry>> {
    let (home, last) = up_to(ctx, lake).await?;
    let numbers = (1..=last.map_or(home.latest().await?, |last| last.number)).rev();
    let versions = stream::iter(numbers).map(|number| home.archive.version(number)).buffered(FILES_AT_ONCE);
    let entry = |Version { number, parents, time, message, .. }| LogEntry { version: number, parents, time, message };
    versions.map_ok(entry).try_collect().await
}

/// A lake's store, and the version that follows an `@` in its name.
pub(super) async fn up_to(ctx: &SessionContext, lake: &str) -> Result<(Home, Option<Version>)> {
    let Some(Reference { lake, versions, inner: "" }) = Reference::parse(lake) else {
        return Ok((Home::of(ctx, lake).await?, None));
    };
    let home = Home::of(ctx, lake).await?;
    let version = home.version(versions.last().copied().unwrap_or(Wanted::Latest)).await?;
    Ok((home, Some(version)))
}

/// The parents of a folder's next commit: its own last one, or else what was checked out into it.
pub(crate) async fn heads(home: &Home, latest: u64) -> Result<Vec<Version>> {
    let (id, after) = home.checkout.as_ref().map_or((None, 0), |checkout| (Some(checkout.id), checkout.after));
    for number in (after + 1..=latest).rev() {
        match home.archive.version(number).await {
            Ok(version) if version.checkout == id => return Ok(vec![version]),
            Ok(_) => {}
            Err(error) if !home.archive.is_sound(number).await? => Archive::warn(&error, "it cannot be a parent"),
            Err(error) => return Err(error),
        }
    }
    let numbers = home.checkout.iter().flat_map(|checkout| checkout.versions.clone());
    stream::iter(numbers.collect::<Vec<_>>()).then(|number| home.archive.version(number)).try_collect().await
}

/// From the first version to `last`, along first parents.
pub(super) async fn ancestry(archive: &Archive, last: Version) -> Result<Vec<Version>> {
    let mut line: Vec<_> = stream_ancestors(archive, &last).try_collect().await?;
    line.reverse();
    line.push(last);
    Ok(line)
}

/// Reads the first parent of `version`, then its first parent, and so on.
pub(crate) fn stream_ancestors<'a>(
    archive: &'a Archive,
    version: &Version,
) -> impl Stream<Item = Result<Version>> + use<'a> {
    stream::try_unfold(get_first_parent(version), move |number| async move {
        let Some(number) = number else { return Ok(None) };
        let version = archive.version(number).await?;
        let parent = get_first_parent(&version);
        Ok(Some((version, parent)))
    })
}

fn get_first_parent(version: &Version) -> Option<u64> {
    version.parents.first().copied().filter(|&parent| parent < version.number)
}
