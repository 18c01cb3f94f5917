//! Reads the project's files, each once.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use callsheet_source::{Diagnostic, FileStamp, Result, SourceId, decode, read_bytes};
use callsheet_value::{Dialect, Trust, Value};
use parking_lot::Mutex;

use crate::{Reading, json, rules::Rules};
use callsheet_vault::{self as vault, Keyring};

/// What to do about a key that a mapping has twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DuplicateKeys {
    Warn,
    Error,
    Ignore,
}

/// A task may rewrite a file that a later one reads, so the value comes with the file's stamp.
type Loaded = Arc<Mutex<Option<(Option<FileStamp>, Value)>>>;

pub struct Loader {
    keyring: Arc<Keyring>,
    dialect: Dialect,
    duplicate_keys: DuplicateKeys,
    files: Mutex<HashMap<PathBuf, Loaded>>,
    trusts_stamps: bool,
    warnings: Mutex<Vec<Diagnostic>>,
}

impl Loader {
    pub fn new(keyring: Arc<Keyring>, dialect: Dialect) -> Self {
        Self {
            keyring,
            dialect,
            duplicate_keys: DuplicateKeys::Warn,
            files: Mutex::default(),
            trusts_stamps: true,
            warnings: Mutex::default(),
        }
    }

    /// Without shortcuts, `load` reads its file every time.
    pub fn with_shortcuts(self, trusts_stamps: bool) -> Self {
        Self { trusts_stamps, ..self }
    }

    pub fn with_duplicate_keys(self, duplicate_keys: DuplicateKeys) -> Self {
        Self { duplicate_keys, ..self }
    }

    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    pub fn keyring(&self) -> &Arc<Keyring> {
        &self.keyring
    }

    /// A file of JSON or YAML, whose text is trusted. Threads that ask at once share one reading.
    pub fn load(&self, path: &Path) -> Result<Value> {
        self.load_unless(path, |known, now| self.trusts_stamps && now.is_some() && known == now)
    }

    /// As `load`, but a change to the file goes unseen. Ansible reads files of tasks and of roles so.
    pub fn load_once(&self, path: &Path) -> Result<Value> {
        self.load_unless(path, |_, _| true)
    }

    fn load_unless(
        &self,
        path: &Path,
        is_known: impl Fn(Option<FileStamp>, Option<FileStamp>) -> bool,
    ) -> Result<Value> {
        let stamp = path.metadata().ok().as_ref().and_then(FileStamp::of);
        let slot = self.files.lock().entry(path.to_owned()).or_default().clone();
        let mut slot = slot.lock();
        if let Some((_, value)) = slot.as_ref().filter(|(known, _)| is_known(*known, stamp)) {
            return Ok(value.clone());
        }
        let (text, secret) = self.text(path)?;
        let value = self.read(path, &text, secret, Reading::json_or_yaml).map_err(|error| {
            let is_json = path.extension().is_some_and(|ending| ending == "json");
            match is_json.then(|| serde_json::from_str::<serde::de::IgnoredAny>(&text)) {
                Some(Err(why)) => error.note(format!("read as JSON: {why}")),
                _ => error,
            }
        })?;
        *slot = Some((stamp, value.clone()));
        Ok(value)
    }

    /// Trusted text that is no file, under a name such as `<command line>`.
    pub fn load_text(&self, name: impl AsRef<Path>, text: &str) -> Result<Value> {
        self.read(name.as_ref(), text, false, Reading::json_or_yaml)
    }

    /// Trusted text that must be JSON, as an inventory script's output must.
    pub fn load_json(&self, name: impl AsRef<Path>, text: &str) -> Result<Value> {
        self.read(name.as_ref(), text, false, |reading, text| {
            json::read(text, reading).ok_or_else(|| {
                let why = serde_json::from_str::<serde::de::IgnoredAny>(text).err();
                Diagnostic::new(why.map_or("JSON that nests too deep".into(), |why| format!("invalid JSON: {why}")))
            })
        })
    }

    /// A file's content, decrypted if it is a vault.
    pub fn bytes(&self, path: &Path) -> Result<Vec<u8>> {
        let (bytes, secret) = self.open(path)?;
        if secret {
            self.keyring.remember_bytes(&bytes);
        }
        Ok(bytes)
    }

    /// A file as text, and whether it came out of a vault.
    pub fn text(&self, path: &Path) -> Result<(String, bool)> {
        self.open(path).map(|(bytes, secret)| (decode(bytes), secret))
    }

    pub fn take_warnings(&self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.warnings.lock())
    }

    /// A file's bytes, and whether they came out of a vault.
    pub fn open(&self, path: &Path) -> Result<(Vec<u8>, bool)> {
        let bytes = read_bytes(path)?;
        if !vault::is_encrypted(&bytes) {
            return Ok((bytes, false));
        }
        let opened = self.keyring.open(&bytes).map_err(|mut error| {
            error.message = format!("{}: {}", path.display(), error.message);
            error
        })?;
        Ok((opened.plaintext, true))
    }

    fn read(
        &self,
        name: &Path,
        text: &str,
        secret: bool,
        how: fn(&mut Reading, &str) -> Result<Value>,
    ) -> Result<Value> {
        let source = SourceId::register(name, (!secret).then(|| text.into()));
        let mut reading = Reading {
            secret,
            keyring: self.keyring.clone(),
            rules: Rules::of(self.dialect),
            duplicate_keys: self.duplicate_keys,
            ..Reading::new(Some(source), Trust::Trusted)
        };
        let value = how(&mut reading, text)?;
        self.warnings.lock().append(&mut reading.warnings);
        Ok(value)
    }
}
