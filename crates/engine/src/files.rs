//! The controller's files that tasks send or render, each read and hashed once for all hosts.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use callsheet_connection::Content;
use callsheet_protocol::Offer;
use callsheet_search::FileSearch;
use callsheet_source::{Diagnostic, FileStamp, Result, SourceId, decode_template, reason};
use callsheet_templar::Scope;
use callsheet_value::{Str, Trust, Value};
use callsheet_vault as vault;
use callsheet_yaml::Loader;
use parking_lot::Mutex;
use sha1::{Digest, Sha1};

use crate::{Call, Engine};

/// A task may rewrite a file that a later one reads, so each entry has its file's stamp.
type Cache<T> = Mutex<HashMap<PathBuf, (FileStamp, Arc<OnceLock<Result<T>>>)>>;

#[derive(Default)]
pub(crate) struct Files {
    /// False under `CALLSHEET_SHORTCUTS=off`.
    is_on: bool,
    templates: Cache<Str>,
    plain: Cache<Offered>,
    decrypted: Cache<Offered>,
}

#[derive(Clone)]
pub(crate) struct Offered {
    pub offer: Offer,
    pub content: Content,
}

impl Offered {
    pub fn of(bytes: impl Into<Arc<[u8]>>) -> Self {
        let bytes = bytes.into();
        Self {
            offer: Offer { size: bytes.len() as u64, sha1: hex::encode(Sha1::digest(&bytes)) },
            content: Content::Bytes(bytes),
        }
    }
}

pub(crate) fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    Diagnostic::new(format!("could not read {}: {}", path.display(), reason(error)))
}

impl Engine {
    /// `kind` is the customary subdirectory: `files`, `templates` or `vars`.
    pub fn file_search<'a>(&self, search_path: &'a [PathBuf], kind: &'a str) -> FileSearch<'a> {
        FileSearch { search_path, kind, repeats_kind: self.rules.file_search_repeats_kind, is_in_role: false }
    }

    pub(crate) fn lookup_search<'a>(&self, scope: &'a Scope, kind: &'a str) -> FileSearch<'a> {
        FileSearch {
            is_in_role: scope.stored(&"role_path".into()).is_some(),
            ..self.file_search(scope.search_path(), kind)
        }
    }
}

/// A task's source file, or Ansible's words for its absence.
pub(crate) fn source_file(call: &Call<'_>, kind: &str, name: &str) -> Result<PathBuf> {
    let search = call.engine().file_search(call.scope.search_path(), kind);
    search.find(name).ok_or_else(|| {
        let tried: Vec<_> = search.candidates(name).iter().map(|path| format!("\n\t{}", path.display())).collect();
        let searched = if tried.len() > 1 { format!("\nSearched in:{}", tried.concat()) } else { String::new() };
        Diagnostic::new(format!(
            "Could not find or access '{name}'{searched} on the Ansible Controller.\nIf you are using a module and \
             expect the file to exist on the remote, see the remote_src option"
        ))
    })
}

/// The name that the text of `/etc/passwd` or `/etc/group` gives a number, or else the number.
pub(crate) fn account_name(table: &str, id: u32) -> Value {
    let number = id.to_string();
    let row = table.lines().find(|row| row.split(':').nth(2) == Some(&number));
    row.and_then(|row| row.split(':').next()).map_or(id.into(), Value::from)
}

pub(crate) fn is_vault(path: &Path) -> bool {
    let mut head = Vec::new();
    File::open(path).and_then(|file| file.take(256).read_to_end(&mut head)).is_ok() && vault::is_encrypted(&head)
}

/// A file's size and SHA-1, read in bounded memory.
pub(crate) fn digest(path: &Path) -> io::Result<Offer> {
    let (mut file, mut hasher, mut size) = (File::open(path)?, Sha1::new(), 0);
    let mut buffer = vec![0; 1 << 16];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(Offer { size, sha1: hex::encode(hasher.finalize()) }),
            count => {
                hasher.update(&buffer[..count]);
                size += count as u64;
            }
        }
    }
}

impl Files {
    pub fn new(is_on: bool) -> Self {
        Self { is_on, ..Self::default() }
    }

    fn cached<T: Clone>(
        &self,
        cache: &Cache<T>,
        path: &Path,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<(T, Metadata)> {
        let metadata = path.metadata().map_err(|error| unreadable(path, &error))?;
        let Some(stamp) = FileStamp::of(&metadata).filter(|_| self.is_on) else { return Ok((make()?, metadata)) };
        let mut entries = cache.lock();
        let cell = match entries.get(path) {
            Some((known, cell)) if *known == stamp => cell.clone(),
            _ => entries.entry(path.to_owned()).insert_entry((stamp, Arc::default())).get().1.clone(),
        };
        drop(entries);
        Ok((cell.get_or_init(make).clone()?, metadata))
    }

    pub fn template(&self, path: &Path, loader: &Loader) -> Result<(Str, Metadata)> {
        self.cached(&self.templates, path, || {
            let (bytes, secret) = loader.open(path)?;
            let text = decode_template(&bytes);
            let source = SourceId::register(path, (!secret).then(|| text.as_ref().into()));
            Ok(Str::new(text, Trust::Trusted, Some(source.at(1, 1))))
        })
    }

    /// With a `loader`, a vault is offered as its plaintext, which never touches the controller's disk.
    pub fn offer(&self, path: &Path, loader: Option<&Loader>) -> Result<(Offered, Metadata)> {
        self.cached(if loader.is_some() { &self.decrypted } else { &self.plain }, path, || {
            if let Some(loader) = loader.filter(|_| is_vault(path)) {
                return Ok(Offered::of(loader.bytes(path)?));
            }
            Ok(Offered {
                offer: digest(path).map_err(|error| unreadable(path, &error))?,
                content: Content::File(path.to_owned()),
            })
        })
    }
}
