//! Looking at a path, and putting back what was there.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::fs::{DirBuilder, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, DirEntryExt, PermissionsExt, lchown, symlink};

use rustix::buffer::spare_capacity;
use rustix::fs::{
    AtFlags, CWD, Timespec, Timestamps, UTIME_OMIT, XattrFlags, lgetxattr, llistxattr, lremovexattr, lsetxattr,
    utimensat,
};
use rustix::io::Errno;

use super::format::{Kind, Node, NodeAttributes, State, Subject};
use crate::disk::{self, Algorithm, flags};
use crate::prelude::*;
use crate::temporary;

/// A larger file is known by its size and time.
const MAX_HASHED: u64 = 16 << 20;
/// How many directory entries one search for hard links looks at, and all those of a task.
const MAX_SEARCHED: [usize; 2] = [100_000, 1_000_000];

/// The path with the links in its directory resolved.
pub(super) fn real_path(path: &Path) -> PathBuf {
    let path: PathBuf = path.components().collect();
    path.file_name().map_or_else(|| disk::resolve(&path), |name| disk::resolve(disk::parent(&path)).join(name))
}

pub(super) fn subject(real: &Path) -> Subject {
    let directory = real.ancestors().find_map(|path| path.symlink_metadata().ok().filter(Metadata::is_dir));
    Subject::Path { path: real.to_text(), device: directory.map_or(0, |found| found.dev()) }
}

pub(super) fn observe(path: &Path) -> Result<State> {
    // Behind a link that has taken a directory's place lies another file.
    let Some(found) = disk::inspect(path)?.filter(|_| real_path(path) == path) else { return Ok(State::Absent) };
    let kind = if found.is_file() {
        let sha1 = (found.len() <= MAX_HASHED).then(|| Algorithm::Sha1.of_file(path).ok()).flatten();
        Kind::File { size: found.len(), sha1 }
    } else if found.is_dir() {
        Kind::Directory
    } else if found.is_symlink() {
        Kind::Link(fs::read_link(path).at("read", path)?.to_text())
    } else {
        Kind::Special { device: found.rdev() }
    };
    let (mode, uid, gid) = (found.mode(), found.uid(), found.gid());
    let attributes =
        NodeAttributes { mode, uid, gid, extended: extended(path).at("read", path)?, flags: flags::settable(path) };
    Ok(State::Node(Node { kind, attributes, modified: (found.mtime(), found.mtime_nsec()) }))
}

fn extended(path: &Path) -> io::Result<BTreeMap<String, Vec<u8>>> {
    // The kernel's limit, for the list and for each value.
    let (mut names, mut value) = (Vec::with_capacity(1 << 16), Vec::with_capacity(1 << 16));
    match llistxattr(path, spare_capacity(&mut names)) {
        Err(Errno::NOTSUP) => {}
        outcome => drop(outcome?),
    }
    // The kernel keeps these up to date.
    let is_ours = |name: &&[u8]| ![&b"security.ima"[..], b"security.evm", b""].contains(name);
    let read = |name: &[u8]| {
        value.clear();
        lgetxattr(path, name, spare_capacity(&mut value))?;
        Ok((name.to_text(), value.clone()))
    };
    names.split(|byte| *byte == 0).filter(is_ours).map(read).collect()
}

impl Node {
    pub fn has_content_of(&self, other: &Self) -> bool {
        match (&self.kind, &other.kind) {
            (Kind::File { sha1: Some(own), .. }, Kind::File { sha1: Some(sha1), .. }) => own == sha1,
            (Kind::File { size: own, .. }, Kind::File { size, .. }) => own == size && self.modified == other.modified,
            (own, kind) => own == kind,
        }
    }
}

/// All the names of each inode, as far as they are near `start`. No system call lists them.
pub(super) fn names_of(
    start: &Path,
    mut missing: HashMap<u64, u64>,
    searched: &Cell<usize>,
) -> HashMap<u64, Vec<String>> {
    let device = |directory: &Path| directory.symlink_metadata().map(|found| found.dev()).ok();
    let (mut names, home) = (HashMap::<_, Vec<_>>::new(), device(disk::parent(start)));
    let limit = (searched.get() + MAX_SEARCHED[0]).min(MAX_SEARCHED[1]);
    for (done, top) in start.ancestors().zip(start.ancestors().skip(1)) {
        let mut pending = vec![top.to_owned()];
        while let Some(directory) = pending.pop() {
            if missing.values().all(|count| *count == 0) || searched.get() > limit {
                return names;
            }
            for entry in fs::read_dir(&directory).into_iter().flatten().flatten() {
                searched.update(|count| count + 1);
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.extend(Some(entry.path()).filter(|path| path != done && device(path) == home));
                } else if let Some(count) = missing.get_mut(&entry.ino()) {
                    *count = count.saturating_sub(1);
                    names.entry(entry.ino()).or_default().push(entry.path().to_text());
                }
            }
        }
    }
    names
}

pub(super) fn remove_abandoned_draft(path: &Path) {
    temporary::remove_abandoned_draft(disk::parent(path), path, &disk::draft_suffix(path));
}

/// With `force`, a directory goes with all that is in it.
pub(super) fn remove(path: &Path, force: bool) -> io::Result<()> {
    flags::set_settable(path, 0)?;
    match path.symlink_metadata()?.is_dir() {
        true if force => fs::remove_dir_all(path),
        true => fs::remove_dir(path),
        false => fs::remove_file(path),
    }
}

/// `path` is no directory unless `node` is one. A file's content is that of `copy`, or that of the `twin` it is a hard
/// link of.
pub(super) fn create(path: &Path, node: &Node, copy: &Path, twin: Option<&Path>) -> io::Result<()> {
    let put = |make: &dyn Fn(&Path) -> io::Result<()>| {
        let made = tempfile::Builder::new().prefix(".callsheet").make_in(disk::parent(path), make)?;
        made.persist(path).map_err(|error| error.error)
    };
    flags::set_settable(path, 0)?;
    let existing = path.symlink_metadata().ok();
    match (&node.kind, twin) {
        (Kind::Directory, _) if existing.as_ref().is_some_and(Metadata::is_dir) => {}
        (Kind::Directory, _) => {
            existing.map_or(Ok(()), |_| fs::remove_file(path))?;
            DirBuilder::new().mode(0o700).create(path)?;
        }
        (Kind::Link(target), _) => put(&|at| symlink(target.to_path(), at))?,
        (Kind::Special { device }, _) => put(&|at| callsheet_os::make_special_file(at, node.attributes.mode, *device))?,
        (Kind::File { .. }, Some(twin)) => put(&|at| fs::hard_link(twin, at))?,
        (Kind::File { .. }, None) => match replace(path, node, copy) {
            // As with `unsafe_writes`: the file is mounted, or its directory is closed to us.
            Err(error)
                if matches!(error.kind(), ErrorKind::ResourceBusy | ErrorKind::PermissionDenied)
                    && existing.is_some_and(|found| found.is_file()) =>
            {
                io::copy(&mut File::open(copy)?, &mut File::create(path)?)?;
            }
            outcome => outcome?,
        },
    }
    set_attributes(path, node, true)
}

fn replace(path: &Path, node: &Node, copy: &Path) -> io::Result<()> {
    let (mut draft, _in_use) = temporary::draft(disk::parent(path), path, &disk::draft_suffix(path), 0o600)?;
    io::copy(&mut File::open(copy)?, draft.as_file_mut())?;
    let attributes = NodeAttributes { flags: 0, ..node.attributes.clone() };
    set_attributes(draft.path(), &Node { attributes, ..node.clone() }, true)?;
    // The record may be removed next.
    draft.as_file().sync_all()?;
    draft.persist(path).map(drop).map_err(|error| error.error)
}

pub(super) fn set_attributes(path: &Path, node: &Node, sets_time: bool) -> io::Result<()> {
    let wanted = &node.attributes;
    flags::set_settable(path, 0)?;
    let found = path.symlink_metadata()?;
    if (found.uid(), found.gid()) != (wanted.uid, wanted.gid) {
        lchown(path, Some(wanted.uid), Some(wanted.gid))?;
    }
    let present = extended(path)?;
    for name in present.keys().filter(|name| !wanted.extended.contains_key(*name)) {
        lremovexattr(path, name.to_os())?;
    }
    // Backwards, since the ACL may take away the right to set those named `user`.
    for (name, value) in wanted.extended.iter().rev().filter(|(name, value)| present.get(*name) != Some(value)) {
        lsetxattr(path, name.to_os(), value, XattrFlags::empty())?;
    }
    if !found.is_symlink() && path.symlink_metadata()?.mode() != wanted.mode {
        fs::set_permissions(path, Permissions::from_mode(wanted.mode & 0o7777))?;
    }
    if sets_time && (found.mtime(), found.mtime_nsec()) != node.modified {
        let last_modification = Timespec { tv_sec: node.modified.0, tv_nsec: node.modified.1 };
        let times = Timestamps { last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT }, last_modification };
        utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?;
    }
    flags::set_settable(path, wanted.flags)
}
