//! `known_hosts` files, each read once and indexed, so that a login does not cost more as the file grows.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use parking_lot::Mutex;
use russh::keys::PublicKey;
use sha1::Sha1;

use crate::files::Stamp;
use crate::pattern;

#[derive(Clone, Copy, PartialEq)]
pub enum Marker {
    Plain,
    Authority,
    Revoked,
}

#[derive(Clone)]
pub struct Entry {
    pub marker: Marker,
    /// In SSH's own encoding.
    pub key: Arc<[u8]>,
}

/// The name with which an encoded key begins.
pub fn type_of(key: &[u8]) -> &str {
    let name = key.split_first_chunk().and_then(|(size, rest)| rest.get(..u32::from_be_bytes(*size) as usize));
    name.and_then(|name| str::from_utf8(name).ok()).unwrap_or_default()
}

struct Hashed {
    salt: [u8; 20],
    hash: [u8; 20],
}

impl Hashed {
    fn new(salt: [u8; 20], name: &str) -> Option<Self> {
        let hash = Hmac::<Sha1>::new_from_slice(&salt).ok()?.chain_update(name).finalize().into_bytes().into();
        Some(Self { salt, hash })
    }

    fn parse(text: &str) -> Option<Self> {
        let (salt, hash) = text.strip_prefix("|1|")?.split_once('|')?;
        let decode = |part| BASE64_STANDARD.decode(part).ok()?.try_into().ok();
        Some(Self { salt: decode(salt)?, hash: decode(hash)? })
    }

    fn is_of(&self, name: &str) -> bool {
        #[cfg(test)]
        tests::HASHES.set(tests::HASHES.get() + 1);
        Self::new(self.salt, name).is_some_and(|own| own.hash == self.hash)
    }
}

/// A hashed line has a salt of its own, so it can be tried against a name but never looked up by one. Such lines are
/// indexed by their key instead, and move to `by_name` once their name has been found.
#[derive(Default)]
struct File {
    stamp: Option<Stamp>,
    lacks_last_newline: bool,
    by_name: HashMap<String, Vec<Entry>>,
    by_pattern: Vec<(String, Entry)>,
    hashed_with_marker: Vec<(Hashed, Entry)>,
    hashed_by_key: HashMap<Arc<[u8]>, VecDeque<Hashed>>,
    hashed_types: BTreeSet<String>,
}

impl File {
    /// As in OpenSSH, a line that cannot be understood is passed over.
    fn parse_line(&mut self, line: &str) -> Option<()> {
        let mut words = line.split_ascii_whitespace();
        let (marker, names) = match words.next()? {
            "@cert-authority" => (Marker::Authority, words.next()?),
            "@revoked" => (Marker::Revoked, words.next()?),
            other if other.starts_with(['@', '#']) => return None,
            names => (Marker::Plain, names),
        };
        let (kind, key) = (words.next()?, BASE64_STANDARD.decode(words.next()?).ok()?);
        let kind = if kind.starts_with("rsa-sha2-") && !kind.contains('@') { "ssh-rsa" } else { kind };
        let is_checkable = ["ssh-ed25519", "ssh-rsa"].contains(&kind);
        if type_of(&key) != kind || is_checkable && PublicKey::from_bytes(&key).is_err() {
            return None;
        }
        let entry = Entry { marker, key: key.into() };
        if names.starts_with('|') && marker != Marker::Plain {
            self.hashed_with_marker.push((Hashed::parse(names)?, entry));
        } else if names.starts_with('|') {
            self.hashed_by_key.entry(entry.key).or_default().push_back(Hashed::parse(names)?);
            self.hashed_types.insert(kind.to_owned());
        } else if pattern::is_literal(names) {
            for name in names.split(',') {
                self.by_name.entry(name.to_ascii_lowercase()).or_default().push(entry.clone());
            }
        } else {
            self.by_pattern.push((names.to_ascii_lowercase(), entry));
        }
        Some(())
    }

    fn entries(&mut self, name: &str, search: Search) -> Vec<Entry> {
        let mut claim = |key: &Arc<[u8]>, lines: &mut VecDeque<Hashed>| {
            // Hosts tend to come in the order in which they were added, so the line is near the front.
            if lines.iter().position(|line| line.is_of(name)).and_then(|place| lines.remove(place)).is_some() {
                self.by_name
                    .entry(name.to_owned())
                    .or_default()
                    .push(Entry { marker: Marker::Plain, key: key.clone() });
            }
        };
        match search {
            Search::Quick => {}
            Search::For(key) => self.hashed_by_key.get_mut(key).into_iter().for_each(|lines| claim(&key.into(), lines)),
            Search::Whole => self.hashed_by_key.iter_mut().for_each(|(key, lines)| claim(key, lines)),
        }
        let patterned = self.by_pattern.iter().filter(|(names, _)| pattern::selects(names.split(','), name));
        let marked = self.hashed_with_marker.iter().filter(|(hashed, _)| hashed.is_of(name));
        let others = patterned.map(|(_, entry)| entry).chain(marked.map(|(_, entry)| entry));
        self.by_name.get(name).into_iter().flatten().chain(others).cloned().collect()
    }
}

/// Which of the hashed lines without a marker to try.
#[derive(Clone, Copy)]
pub enum Search<'a> {
    Quick,
    For(&'a [u8]),
    Whole,
}

#[derive(Default)]
pub struct KnownHosts(Mutex<HashMap<PathBuf, File>>);

impl KnownHosts {
    /// A task may have changed the file since the last login.
    fn with<T>(&self, path: &Path, work: impl FnOnce(&mut File) -> T) -> T {
        let mut files = self.0.lock();
        let (file, stamp) = (files.entry(path.to_owned()).or_default(), stamp(path));
        if file.stamp != stamp {
            let bytes = std::fs::read(path).unwrap_or_default();
            *file =
                File { stamp, lacks_last_newline: bytes.last().is_some_and(|last| *last != b'\n'), ..File::default() };
            String::from_utf8_lossy(&bytes).lines().for_each(|line| _ = file.parse_line(line));
        }
        work(file)
    }

    pub fn entries(&self, path: &Path, name: &str, search: Search) -> Vec<Entry> {
        self.with(path, |file| file.entries(name, search))
    }

    /// The types of key that some hashed line has.
    pub fn hashed_types(&self, path: &Path) -> BTreeSet<String> {
        self.with(path, |file| file.hashed_types.clone())
    }

    pub fn add(&self, path: &Path, name: &str, key: &[u8], hashes: bool) -> io::Result<()> {
        let mut salt = [0; 20];
        getrandom::fill(&mut salt).map_err(std::io::Error::other)?;
        let encode = |bytes: &[u8]| BASE64_STANDARD.encode(bytes);
        let hashed = Hashed::new(salt, name).filter(|_| hashes);
        let names = hashed.map_or(name.to_owned(), |it| format!("|1|{}|{}", encode(&it.salt), encode(&it.hash)));
        let line = format!("{names} {} {}\n", type_of(key), encode(key));
        if let Some(dir) = path.parent().filter(|dir| dir.ends_with(".ssh")) {
            let _ = DirBuilder::new().mode(0o700).create(dir);
        }
        self.with(path, |file| {
            if file.by_name.get(name).is_some_and(|entries| entries.iter().any(|entry| *entry.key == *key)) {
                return Ok(());
            }
            let text = if file.lacks_last_newline { format!("\n{line}") } else { line };
            let mut opened = OpenOptions::new().append(true).create(true).open(path)?;
            let before = opened.metadata()?;
            opened.write_all(text.as_bytes())?;
            let after = opened.metadata()?;
            // If another program wrote too, or this is /dev/null, the file is read again.
            let was_current = file.stamp.map_or(before.len() == 0, |stamp| stamp == Stamp::of(&before));
            if was_current && after.len() == before.len() + text.len() as u64 {
                (file.stamp, file.lacks_last_newline) = (Some(Stamp::of(&after)), false);
                file.by_name.entry(name.to_owned()).or_default().push(Entry { marker: Marker::Plain, key: key.into() });
            }
            Ok(())
        })
    }
}

fn stamp(path: &Path) -> Option<Stamp> {
    path.metadata().ok().as_ref().map(Stamp::of)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    thread_local!(pub static HASHES: Cell<usize> = const { Cell::new(0) });

    #[test]
    fn hashed_hosts_cost_a_hash_each_whether_or_not_they_share_a_key() {
        for keys in [1, 250] {
            let key = |host: usize| [b"\0\0\0\x0bssh-ed25519\0\0\0\x20", &[(host % keys) as u8; 32][..]].concat();
            let (dir, writer, reader) = (tempfile::tempdir().unwrap(), KnownHosts::default(), KnownHosts::default());
            let path = dir.path().join("known_hosts");
            HASHES.set(0);
            for host in 0..250 {
                assert!(writer.entries(&path, &format!("n{host}"), Search::Whole).is_empty());
                writer.add(&path, &format!("n{host}"), &key(host), true).unwrap();
            }
            for host in 0..250 {
                assert_eq!(reader.entries(&path, &format!("n{host}"), Search::For(&key(host))).len(), 1);
            }
            assert_eq!(HASHES.get(), 250);
        }
    }
}
