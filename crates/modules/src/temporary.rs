//! Temporary files and directories that a later run removes if their process was killed.
//!
//! The owner holds a shared `flock` on each, which the kernel releases when it dies. Where there are no locks, nothing
//! is removed.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rustix::fs::OFlags;
use sha1::{Digest, Sha1};
use tempfile::NamedTempFile;

const DIRECTORY_PREFIX: &str = ".callsheet-tmp";

/// Keeps a temporary file or directory from being taken for a leftover.
pub struct InUse(#[expect(dead_code, reason = "it is held for its lock")] Option<File>);

fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32).open(path)
}

fn is_at(file: &File, path: &Path) -> bool {
    let identity = |found: io::Result<fs::Metadata>| found.ok().map(|it| (it.dev(), it.ino()));
    identity(path.symlink_metadata()).is_some_and(|there| Some(there) == identity(file.metadata()))
}

/// `None` if it was removed as a leftover before the lock was taken.
fn claim(path: &Path) -> Option<InUse> {
    match open(path) {
        Ok(file) => (file.lock_shared().is_err() || is_at(&file, path)).then_some(InUse(Some(file))),
        Err(error) => (error.kind() != io::ErrorKind::NotFound).then_some(InUse(None)),
    }
}

fn remove_if_abandoned(path: &Path, remove: impl FnOnce(&Path) -> io::Result<()>) {
    if let Some(_locked) = open(path).ok().filter(|file| file.try_lock().is_ok() && is_at(file, path)) {
        let _ = remove(path);
    }
}

/// A draft's name follows from its destination, so a leftover is found without listing a directory.
fn draft_prefix(destination: &Path) -> String {
    let digest = Sha1::digest(destination.as_os_str().as_bytes());
    format!(".callsheet{:016x}", digest.iter().fold(0, |number: u64, byte| number << 8 | u64::from(*byte)))
}

/// Removes the draft of `destination` that a killed process left in `directory`.
pub fn remove_abandoned_draft(directory: &Path, destination: &Path, suffix: &OsStr) {
    let mut path = directory.join(draft_prefix(destination)).into_os_string();
    path.push(suffix);
    remove_if_abandoned(path.as_ref(), |path| fs::remove_file(path));
}

/// A new file in `directory` for the content of `destination`. Its name is random if the usual one is taken.
pub fn draft(directory: &Path, destination: &Path, suffix: &OsStr, mode: u32) -> io::Result<(NamedTempFile, InUse)> {
    remove_abandoned_draft(directory, destination, suffix);
    let (prefix, mut builder) = (draft_prefix(destination), tempfile::Builder::new());
    builder.prefix(&prefix).suffix(suffix).permissions(Permissions::from_mode(mode));
    if let Ok(mut file) = builder.clone().rand_bytes(0).tempfile_in(directory) {
        match claim(file.path()).filter(|_| is_at(file.as_file(), file.path())) {
            Some(in_use) => return Ok((file, in_use)),
            // The name may be another process's by now.
            None => file.disable_cleanup(true),
        }
    }
    Ok((builder.tempfile_in(directory)?, InUse(None)))
}

/// A private directory that is removed when dropped.
pub struct TempDir {
    directory: tempfile::TempDir,
    _in_use: InUse,
}

impl TempDir {
    /// The first one that a process makes in `parent` removes those that were abandoned there.
    pub fn new_in(parent: &Path) -> io::Result<Self> {
        static SWEPT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
        if SWEPT.lock().unwrap_or_else(PoisonError::into_inner).insert(parent.to_owned()) {
            remove_abandoned_directories(parent);
        }
        loop {
            let private = Permissions::from_mode(0o700);
            let directory =
                tempfile::Builder::new().prefix(DIRECTORY_PREFIX).permissions(private).tempdir_in(parent)?;
            if let Some(in_use) = claim(directory.path()) {
                return Ok(Self { directory, _in_use: in_use });
            }
        }
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }
}

fn remove_abandoned_directories(parent: &Path) {
    let is_ours = |entry: &fs::DirEntry| {
        entry.file_name().as_bytes().starts_with(DIRECTORY_PREFIX.as_bytes())
            && entry.metadata().is_ok_and(|it| it.is_dir() && it.uid() == rustix::process::geteuid().as_raw())
    };
    for entry in fs::read_dir(parent).into_iter().flatten().flatten().filter(is_ours) {
        remove_if_abandoned(&entry.path(), |path| fs::remove_dir_all(path));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_abandoned_is_removed_and_what_is_in_use_is_not() {
        let parent = tempfile::tempdir().unwrap();
        let new_draft = || draft(parent.path(), Path::new("/etc/motd"), OsStr::new(""), 0o600).unwrap();
        let (first, in_use) = new_draft();
        let (_, usual) = first.keep().unwrap();
        fs::write(&usual, "half").unwrap();
        assert_ne!(new_draft().0.path(), usual);
        drop(in_use);
        let (again, _in_use) = new_draft();
        assert_eq!((again.path(), fs::read(&usual).unwrap()), (usual.as_path(), Vec::new()));

        let (alive, abandoned) = (TempDir::new_in(parent.path()).unwrap(), parent.path().join(".callsheet-tmpOld"));
        fs::create_dir_all(abandoned.join("inner")).unwrap();
        remove_abandoned_directories(parent.path());
        assert!(alive.path().exists() && !abandoned.exists());
    }
}
