//! Lists the objects under a prefix of an object store.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, future};
use itertools::Itertools;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use super::archive::Home;
use super::listing::Entry;
use super::twins::parse_md5_tag;
use super::{limits, stores};

const EMPTY_CONTENT_MD5: &str = "d41d8cd98f00b204e9800998ecf8427e";
/// An MD5 has fewer distinct hexadecimal digits with a probability of about 10^-16.
const MIN_DISTINCT_MD5_DIGITS: u32 = 5;

pub(super) async fn list_remote(store: &dyn ObjectStore, prefix: &Path) -> Result<Vec<Entry>, String> {
    let own_store = prefix.clone().join(Home::OWN_FOLDER);
    let objects = store.list(Some(prefix)).try_filter(|meta| future::ready(!meta.location.prefix_matches(&own_store)));
    let mut objects: Vec<_> =
        objects.take(limits::FILES + 1).try_collect().await.map_err(|error| stores::describe(&error))?;
    if objects.len() > limits::FILES {
        return Err(format!("holds more than {} files, including directory markers", limits::FILES));
    }
    remove_placeholder_tags(&mut objects);

    // Consoles and Hadoop write an empty object for each directory. Not all stores list it with a trailing slash.
    let get_ancestors = |meta: &ObjectMeta| std::iter::successors(meta.location.parent(), Path::parent);
    let directories: HashSet<Path> = objects.iter().flat_map(get_ancestors).collect();
    objects.retain(|meta| meta.size > 0 || !directories.contains(&meta.location));

    let (mut entries, mut irregular_objects) = (Vec::with_capacity(objects.len()), Vec::new());
    for meta in objects {
        match stores::unescape_key(&meta.location) {
            Some(key) => irregular_objects.push((key, meta)),
            None => entries.extend(
                strip_key_prefix(meta.location.as_ref(), prefix).map(|relative| Entry { relative, meta: Ok(meta) }),
            ),
        }
    }
    add_irregular_objects(&mut entries, irregular_objects, prefix);

    if entries.is_empty() && !prefix.is_root() {
        let mut meta = [store.head(prefix).await.map_err(|error| match error {
            object_store::Error::NotFound { .. } => "no such file or folder".into(),
            other => stores::describe(&other),
        })?];
        remove_placeholder_tags(&mut meta);
        entries.extend(meta.map(|meta| Entry { relative: String::new(), meta: Ok(meta) }));
    }
    Ok(entries)
}

/// Returns `None` for the prefix itself.
fn strip_key_prefix(key: &str, prefix: &Path) -> Option<String> {
    let relative = key.strip_prefix(prefix.as_ref())?.trim_start_matches('/');
    (!relative.is_empty()).then(|| relative.to_owned())
}

/// Adds the objects whose keys are no valid [`Path`]. As in a file system, `a//b.csv` is the file `a/b.csv`.
/// An object that cannot be requested gets an error, unless it is empty, like a directory marker.
fn add_irregular_objects(entries: &mut Vec<Entry>, mut objects: Vec<(String, ObjectMeta)>, prefix: &Path) {
    objects.retain(|(key, meta)| meta.size > 0 || stores::parse_key(key).is_ok());
    if objects.is_empty() {
        return;
    }
    let mut used_paths: HashSet<String> = entries.iter().map(|entry| entry.relative.clone()).collect();
    for (key, meta) in objects {
        let Some(literal) = strip_key_prefix(&key, prefix) else { continue };
        let relative = literal.split('/').filter(|segment| !segment.is_empty()).join("/");
        let meta = match stores::parse_key(&key) {
            Ok(location) if used_paths.insert(relative.clone()) => Ok(ObjectMeta { location, ..meta }),
            Ok(_) => Err(format!("the key '{key}' differs from another only in repeated slashes")),
            Err(_) => Err(format!(
                "the key '{key}' cannot be requested: it starts or ends with '/', or has '.', '..' or a control character"
            )),
        };
        entries.push(Entry { relative, meta });
    }
}

/// Removes the ETags that have the form of an MD5 but do not depend on the content, such as the `000…0-1` of MinIO.
/// Such an object is then identified by its size and modification time.
fn remove_placeholder_tags(objects: &mut [ObjectMeta]) {
    let mut sizes_by_tag = HashMap::new();
    let mut placeholders = HashSet::new();
    for meta in &*objects {
        if let Some(tag) = &meta.e_tag
            && let Some(md5) = parse_md5_tag(tag)
        {
            let digit_count =
                md5.chars().filter_map(|c| c.to_digit(16)).fold(0u16, |set, digit| set | (1 << digit)).count_ones();
            let is_shared_across_sizes = *sizes_by_tag.entry(tag).or_insert(meta.size) != meta.size;
            let is_constant = digit_count < MIN_DISTINCT_MD5_DIGITS || (md5 == EMPTY_CONTENT_MD5 && meta.size > 0);
            if is_shared_across_sizes || is_constant {
                placeholders.insert(tag.clone());
            }
        }
    }
    for meta in objects {
        meta.e_tag.take_if(|tag| placeholders.contains(tag));
    }
}
