//! `community.general.filetree`: every entry below some directories.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use callsheet_search::{FileSearch, absolute};
use callsheet_templar::Error;
use callsheet_value::{Dict, Value, dict};
use foldhash::HashSet;

use super::Query;
use crate::files::account_name;

pub(super) fn filetree(query: Query<'_>) -> Result<Vec<Value>, Error> {
    let [users, groups] = ["/etc/passwd", "/etc/group"].map(|file| std::fs::read_to_string(file).unwrap_or_default());
    let (mut seen, mut found) = (HashSet::default(), Vec::new());
    for term in query.texts() {
        let root = root(&query, &term)?;
        let mut entries = Vec::new();
        walk(&root, Path::new(""), &mut entries);
        for (path, about) in entries.into_iter().filter(|(path, _)| seen.insert(path.clone())) {
            let Some(mut entry) = described(&root, &path, &about) else { continue };
            entry.extend([("owner", account_name(&users, about.uid())), ("group", account_name(&groups, about.gid()))]);
            found.push(entry.into());
        }
    }
    Ok(found)
}

/// Only the directory that holds the last name is searched for, and it is where the role or the playbook is.
fn root(query: &Query<'_>, term: &str) -> Result<PathBuf, Error> {
    let (dir, name) = term.rsplit_once('/').map_or(("", term), |(dir, name)| (dir, name));
    if term.starts_with('/') {
        return Ok(absolute(format!("{dir}/")).join(name));
    }
    let homes = [query.scope.variable("role_path")?, query.scope.variable("playbook_dir")?];
    let homes: Vec<_> = homes.iter().flatten().map(|home| PathBuf::from(home.to_text())).collect();
    let places =
        FileSearch { search_path: &homes, kind: "files", repeats_kind: false, is_in_role: false }.candidates(dir);
    let place = places.iter().find(|place| place.exists()).or(places.last());
    Ok(absolute(place.cloned().unwrap_or_default()).join(name))
}

/// A directory's subdirectories, then its files, then what is in each subdirectory. No link is followed.
fn walk(root: &Path, dir: &Path, entries: &mut Vec<(PathBuf, Metadata)>) {
    let listed = root.join(dir).read_dir().into_iter().flatten().flatten();
    let mut own: Vec<_> =
        listed.filter_map(|entry| Some((dir.join(entry.file_name()), entry.metadata().ok()?))).collect();
    own.sort_by_cached_key(|(path, _)| !root.join(path).is_dir());
    entries.extend_from_slice(&own);
    own.iter().filter(|(_, about)| about.is_dir()).for_each(|(path, _)| walk(root, path, entries));
}

/// `None` for a device, a socket or a pipe.
fn described(root: &Path, path: &Path, about: &Metadata) -> Option<Dict> {
    let text = |path: &Path| callsheet_bytes::from_os(path);
    let (state, source) = match about.file_type() {
        kind if kind.is_symlink() => ("link", root.join(path).read_link().ok()),
        kind if kind.is_dir() => ("directory", None),
        kind => (kind.is_file().then_some("file")?, Some(root.join(path))),
    };
    let time = |seconds: i64, nanoseconds: i64| seconds as f64 + nanoseconds as f64 / 1e9;
    let mut entry = dict! {
        "root" => text(root), "path" => text(path), "state" => state, "uid" => about.uid(), "gid" => about.gid(),
        "mode" => format!("0{:03o}", about.mode() & 0o7777), "size" => about.size() as i64,
        "mtime" => time(about.mtime(), about.mtime_nsec()), "ctime" => time(about.ctime(), about.ctime_nsec()),
    };
    entry.extend(source.map(|source| ("src", text(&source))));
    Some(entry)
}
