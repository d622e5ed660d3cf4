//! Finds the files that two lakes have in common, so that they are read once or not at all.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::prelude::SessionContext;
use itertools::Itertools;
use xxhash_rust::xxh3::Xxh3;

use super::Table;
use super::file::{DataFile, Format};
use super::inspect::{self, Question};
use super::pinned::Pinned;
use super::provider::LakeTable;

/// Less than this is read more quickly than it is recognised.
const MIN_BYTES: u64 = 1 << 20;

/// Two versions of a table, as the files that both have and those that only one has.
pub(crate) struct Twins {
    pub shared: Table,
    pub rests: [Option<Table>; 2],
}

/// Gives each new file that has the bytes of its old namesake the identity of that.
pub(super) async fn mark(ctx: &SessionContext, old: &[DataFile], new: &mut [DataFile]) -> Result<()> {
    let by_name: HashMap<&str, &DataFile> = old.iter().map(|file| (file.relative.as_str(), file)).collect();
    let only = old.iter().exactly_one().ok().filter(|_| new.len() == 1);
    let mut doubtful = Vec::new();
    for file in new {
        let is_alike = |twin: &&DataFile| {
            (twin.size, twin.format, twin.compression()) == (file.size, file.format, file.compression())
        };
        match by_name.get(file.relative.as_str()).copied().or(only).filter(is_alike) {
            Some(twin) if twin.identity == file.identity => {}
            Some(twin) if get_content_digest(twin).is_some_and(|digest| get_content_digest(file) == Some(digest)) => {
                file.identity = twin.identity
            }
            Some(twin) if twin.is_local() && file.is_local() => doubtful.push((twin, file)),
            _ => {}
        }
    }
    if doubtful.iter().map(|(twin, _)| twin.size).sum::<u64>() >= MIN_BYTES {
        let files = doubtful.iter().flat_map(|(twin, file)| [*twin, &**file]);
        let checksums = inspect::ask::<u128>(ctx, files, Question::Checksum).await?;
        for (twin, file) in doubtful {
            if checksums.of(twin)? == checksums.of(file)? {
                file.identity = twin.identity;
            }
        }
    }
    Ok(())
}

/// Returns the ETag of `file` if it is an MD5 of the content or of its parts. Azure's are times, which two files may share.
fn get_content_digest(file: &DataFile) -> Option<&str> {
    file.tag.as_deref().map(|tag| tag.trim_matches('"')).filter(|tag| parse_md5_tag(tag).is_some())
}

/// Returns the 32 hexadecimal digits of an ETag that has the form `MD5` or `MD5-PART_COUNT`.
pub(super) fn parse_md5_tag(tag: &str) -> Option<&str> {
    let md5 = tag.trim_matches('"').split('-').next()?;
    (md5.len() == 32 && md5.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(md5)
}

pub(super) async fn checksum(pinned: Arc<Pinned>) -> Result<u128, String> {
    let read = move || {
        let mut hasher = Xxh3::new();
        let outcome = pinned.reader().and_then(|bytes| {
            let mut bytes = io::BufReader::with_capacity(1 << 17, bytes);
            while let chunk @ [_, ..] = io::BufRead::fill_buf(&mut bytes)? {
                let length = chunk.len();
                hasher.update(chunk);
                io::BufRead::consume(&mut bytes, length);
            }
            Ok(hasher.digest128())
        });
        pinned.failure().map_or(outcome.map_err(|error| error.to_string()), |cause| Err(cause.to_owned()))
    };
    SpawnedTask::spawn_blocking(read).join_unwind().await.map_err(|error| error.to_string())?
}

impl Twins {
    /// `None` unless the shared files give the same rows in both, and are worth the trouble.
    pub fn of(old: &Table, new: &Table) -> Option<Self> {
        let [before, after] = [old, new].map(|table| table.provider.downcast_ref::<LakeTable>());
        let (before, after) = before.zip(after).filter(|_| old.provider.schema() == new.provider.schema())?;
        let key = |file: &DataFile| (file.identity, file.partition().collect_vec());
        let mut unmatched = after.files.iter().into_group_map_by(|file| key(file));
        let (shared, old_rest): (Vec<_>, Vec<_>) =
            before.files.iter().partition(|file| unmatched.get_mut(&key(file)).and_then(Vec::pop).is_some());
        let new_rest = unmatched.into_values().flatten().sorted_by_key(|file| &file.relative).collect_vec();

        // How text is read depends on all of a table's files.
        let reads_alike = shared.first()?.format == Format::Parquet || (old_rest.is_empty() && new_rest.is_empty());
        let pays = !shared[0].is_local() || shared.iter().map(|file| file.size).sum::<u64>() >= MIN_BYTES;
        let part = |table: &LakeTable, files: Vec<&DataFile>| {
            (!files.is_empty()).then(|| Table::new(&old.name, Arc::new(table.with_files(files.into_iter().cloned()))))
        };
        let rests = [part(before, old_rest), part(after, new_rest)];
        Some(Self { shared: part(before, shared).filter(|_| reads_alike && pays)?, rests })
    }

    pub fn is_whole(&self) -> bool {
        self.rests.iter().all(Option::is_none)
    }
}
