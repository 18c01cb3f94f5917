//! What all modules that touch files share.

mod attributes;
mod digest;
mod edit;
pub(crate) mod flags;
mod lock;
mod mode;
pub(crate) mod selinux;
mod write;

use std::fs::Metadata;
use std::io::ErrorKind;
use std::path::Component;

pub(crate) use attributes::Attributes;
pub(crate) use digest::Algorithm;
pub(crate) use edit::{Encoding, TextFile};
pub(crate) use lock::EditLock;
pub(crate) use mode::{apply_mode, umask};
pub(crate) use write::{WriteOptions, copy_extended_attributes, copy_times, draft_suffix};

use crate::prelude::*;

/// Only not-found means absent; any other error is one.
fn unless_absent<T>(outcome: std::io::Result<T>, path: &Path) -> Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some).at("read", path),
    }
}

/// Describes a path itself, not what it links to.
pub(crate) fn inspect(path: &Path) -> Result<Option<Metadata>> {
    unless_absent(path.symlink_metadata(), path)
}

pub(crate) fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    unless_absent(fs::read(path), path)
}

/// The trimmed text of a small file that may well be missing or closed to us, as in `/proc` and `/sys`.
pub(crate) fn read_trimmed(path: impl ToOs) -> Option<String> {
    trimmed(&fs::read(path.to_os()).ok()?)
}

pub(crate) fn trimmed(bytes: &[u8]) -> Option<String> {
    Some(bytes.trim_ascii().to_text()).filter(|text| !text.is_empty())
}

/// A process that another thread is starting may still hold the file open, and it cannot run until none does.
pub fn close_for_running(written: fs::File, path: &Path) {
    // The lock lasts as long as the last copy of the descriptor. Where there are no locks, we go on without.
    let _ = written.lock();
    drop(written);
    let _ = fs::File::open(path).and_then(|file| file.lock_shared());
}

/// The sorted names in a directory that may well be missing.
pub(crate) fn names(directory: impl ToOs) -> Vec<String> {
    let mut names = unsorted_names(directory);
    names.sort_unstable();
    names
}

/// In the kernel's order. Ansible's facts keep that order, and playbooks take the first address or disk.
pub(crate) fn unsorted_names(directory: impl ToOs) -> Vec<String> {
    let entries = fs::read_dir(directory.to_os()).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_text()).collect()
}

/// Everything below a directory, parents first, without following links.
pub(crate) fn descendants(directory: &Path) -> Result<Vec<(PathBuf, Metadata)>> {
    let (mut found, mut pending) = (Vec::new(), vec![directory.to_owned()]);
    while let Some(directory) = pending.pop() {
        for entry in fs::read_dir(&directory).at("list", &directory)? {
            let path = entry.at("list", &directory)?.path();
            let Some(metadata) = inspect(&path)? else { continue };
            if metadata.is_dir() {
                pending.push(path.clone());
            }
            found.push((path, metadata));
        }
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(found)
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The absolute path with every link resolved. Unlike `canonicalize`, it need not exist.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    fn walk(mut done: PathBuf, rest: &Path, links_left: &mut u32) -> PathBuf {
        for component in rest.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(done.pop()),
                _ => match fs::read_link(done.join(component)) {
                    Ok(target) if *links_left > 0 => {
                        *links_left -= 1;
                        done = walk(done, &target, links_left);
                    }
                    _ => done.push(component),
                },
            }
        }
        done
    }
    walk(PathBuf::new(), &std::path::absolute(path).unwrap_or_else(|_| path.to_owned()), &mut 40)
}

/// The `state` that results give for something that exists.
pub(crate) fn state(metadata: &Metadata) -> &'static str {
    match metadata {
        _ if metadata.is_symlink() => "link",
        _ if metadata.is_dir() => "directory",
        _ if metadata.nlink() > 1 => "hard",
        _ => "file",
    }
}

/// Any result that has a `path` or `dest` also says what is there.
pub(crate) fn describe_named_path(host: &Host, result: &mut Map) {
    let Some(path) = result.get("path").or(result.get("dest")).and_then(Json::as_str) else { return };
    let path = host.path(path);
    let Some(found) = path.symlink_metadata().ok().filter(|found| !found.is_symlink() || path.exists()) else { return };
    let (uid, gid) = (found.uid(), found.gid());
    result.extend(object(json!({
        "uid": uid,
        "gid": gid,
        "owner": host.account_by_id(uid).map_or_else(|| uid.to_string(), |account| account.name),
        "group": host.group_by_id(gid).map_or_else(|| gid.to_string(), |group| group.name),
        "mode": format!("0{:03o}", found.mode() & 0o7777),
        "state": state(&found),
        "size": found.len(),
    })));
    if let Some(label) = selinux::label(&path) {
        result.insert("secontext".into(), label.into());
    }
}
