//! Keeps each file and directory that lakediff writes as private as the data that it was made from.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The users who may read a file, from the fewest to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Readers {
    Owner,
    /// The owner, and the members of the group with this id.
    Group(u32),
    Everyone,
}

impl Readers {
    /// Returns the readers that the mode of `path` allows. A path that does not exist restricts nothing.
    pub fn of(path: &Path) -> Self {
        match fs::metadata(path) {
            Ok(metadata) => platform::get_readers(&metadata),
            Err(error) if super::is_absent(&error) => Self::Everyone,
            Err(_) => Self::Owner,
        }
    }

    /// Returns the users who may read all of `paths`, through their directories up to the first that contains
    /// `boundary`. All arguments are [resolved](resolve_path).
    pub fn of_paths(paths: impl IntoIterator<Item = PathBuf>, boundary: &Path) -> Self {
        let (mut readers, mut visited) = (Self::Everyone, HashSet::new());
        for path in paths {
            let ancestors = path.ancestors().take_while(|ancestor| !boundary.starts_with(ancestor));
            let unvisited = ancestors.take_while(|ancestor| visited.insert(ancestor.to_path_buf()));
            readers = unvisited.map(Self::of).fold(readers, Self::intersect);
        }
        readers
    }

    /// Returns the users who may read `lake` and all of its `files`, disregarding the directories above `lake`.
    pub fn of_files<P: AsRef<Path>>(lake: &Path, files: impl IntoIterator<Item = P>) -> Self {
        let lake = resolve_path(lake);
        let files = files.into_iter().map(|file| resolve_path(file.as_ref()));
        Self::of_paths(files.chain([lake.clone()]), lake.parent().unwrap_or(&lake))
    }

    pub fn intersect(self, other: Self) -> Self {
        match (self, other) {
            (Self::Group(id), Self::Group(other_id)) if id != other_id => Self::Owner,
            _ => self.min(other),
        }
    }

    /// Creates `path` and its missing parents. No other user can read them at any time.
    pub fn create_directories(self, path: &Path) -> io::Result<()> {
        let missing: Vec<_> = path.ancestors().take_while(|ancestor| !ancestor.exists()).collect();
        for directory in missing.into_iter().rev() {
            match platform::create_directory(directory, self) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists && directory.is_dir() => {}
                result => result?,
            }
        }
        Ok(())
    }

    /// Creates `path`, which must not exist. No other user can read it at any time.
    pub fn create_file(self, path: &Path) -> io::Result<File> {
        platform::create_file(path, self)
    }

    /// Removes the permissions that other users have on the existing `path`.
    pub fn restrict(self, path: &Path) -> io::Result<()> {
        platform::restrict(path, self)
    }

    /// Gives the new `file` the permissions of the file that it replaces, less those of other users.
    pub fn copy_permissions(self, replaced: &fs::Metadata, file: &File) -> io::Result<()> {
        platform::copy_permissions(replaced, file, self)
    }
}

/// Returns `path` as an absolute path without symbolic links, as far as it exists.
pub(crate) fn resolve_path(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolve = |prefix: &Path| Some(prefix.canonicalize().ok()?.join(path.strip_prefix(prefix).ok()?));
    path.ancestors().find_map(resolve).as_ref().unwrap_or(&path).components().collect()
}

#[cfg(unix)]
mod platform {
    use std::fs::{self, DirBuilder, File, Metadata, Permissions};
    use std::io;
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, chown, fchown};
    use std::path::Path;

    use super::Readers;

    const GROUP_BITS: u32 = 0o070;
    const OTHER_BITS: u32 = 0o007;

    /// Returns the bits that the group needs to read the file, or to list and enter the directory.
    fn get_group_read_bits(metadata: &Metadata) -> u32 {
        if metadata.is_dir() { 0o050 } else { 0o040 }
    }

    pub fn get_readers(metadata: &Metadata) -> Readers {
        let group_bits = get_group_read_bits(metadata);
        match [group_bits, group_bits >> 3].map(|bits| metadata.mode() & bits == bits) {
            [true, true] => Readers::Everyone,
            [true, false] => Readers::Group(metadata.gid()),
            [false, _] => Readers::Owner,
        }
    }

    /// A new file may belong to the wrong group, so the group gets only what the umask leaves of its write bit.
    fn get_initial_mode(readers: Readers) -> u32 {
        match readers {
            Readers::Owner => 0o700,
            Readers::Group(_) => 0o720,
            Readers::Everyone => 0o777,
        }
    }

    /// Lets the group `id` read the new `file`. Only a member can assign a file to it; otherwise it stays private.
    fn share_with_group(file: &File, id: u32) -> io::Result<()> {
        let metadata = file.metadata()?;
        let mode = match fchown(file, None, Some(id)) {
            Ok(()) => metadata.mode() | get_group_read_bits(&metadata),
            Err(_) => metadata.mode() & !GROUP_BITS,
        };
        file.set_permissions(Permissions::from_mode(mode))
    }

    pub fn create_directory(path: &Path, readers: Readers) -> io::Result<()> {
        DirBuilder::new().mode(get_initial_mode(readers)).create(path)?;
        if let Readers::Group(id) = readers { share_with_group(&File::open(path)?, id) } else { Ok(()) }
    }

    pub fn create_file(path: &Path, readers: Readers) -> io::Result<File> {
        let file = File::options().write(true).create_new(true).mode(get_initial_mode(readers) & 0o666).open(path)?;
        if let Readers::Group(id) = readers {
            share_with_group(&file, id)?;
        }
        Ok(file)
    }

    /// Returns the bits of a file of the group `file_group_id` that would admit users beyond `readers`.
    fn get_denied_bits(readers: Readers, file_group_id: u32) -> u32 {
        match readers {
            Readers::Everyone => 0,
            Readers::Group(id) if id == file_group_id => OTHER_BITS,
            _ => GROUP_BITS | OTHER_BITS,
        }
    }

    pub fn restrict(path: &Path, readers: Readers) -> io::Result<()> {
        let metadata = fs::metadata(path)?;
        let group_id = match readers {
            Readers::Group(id) if get_readers(&metadata) == Readers::Everyone => {
                chown(path, None, Some(id)).map_or(metadata.gid(), |()| id)
            }
            _ => metadata.gid(),
        };
        match metadata.mode() & get_denied_bits(readers, group_id) {
            0 => Ok(()),
            denied_bits => fs::set_permissions(path, Permissions::from_mode(metadata.mode() & !denied_bits)),
        }
    }

    pub fn copy_permissions(replaced: &Metadata, file: &File, readers: Readers) -> io::Result<()> {
        let denied_bits = get_denied_bits(readers, file.metadata()?.gid());
        file.set_permissions(Permissions::from_mode(replaced.mode() & !denied_bits))
    }
}

/// Without Unix modes, a new file inherits the access control list of its directory.
#[cfg(not(unix))]
mod platform {
    use std::fs::{self, File, Metadata};
    use std::io;
    use std::path::Path;

    use super::Readers;

    pub fn get_readers(_: &Metadata) -> Readers {
        Readers::Everyone
    }

    pub fn create_directory(path: &Path, _: Readers) -> io::Result<()> {
        fs::create_dir(path)
    }

    pub fn create_file(path: &Path, _: Readers) -> io::Result<File> {
        File::create_new(path)
    }

    pub fn restrict(_: &Path, _: Readers) -> io::Result<()> {
        Ok(())
    }

    pub fn copy_permissions(replaced: &Metadata, file: &File, _: Readers) -> io::Result<()> {
        file.set_permissions(replaced.permissions())
    }
}
