//! Where the keys come from. Each file has a random key, and holds it wrapped under keys that are on no disk of
//! ours: the vault password, a key in the kernel's keyring, or one in the user's runtime directory.

use std::fs::DirBuilder;
use std::io::Write;
use std::num::NonZeroU32;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use callsheet_vault::Keyring;
use serde::{Deserialize, Serialize};

use super::Cipher;
use super::seal::{KeyBytes, random};

/// As many as a vault has, so a journal is no shorter way to the vault's password.
const VAULT_ROUNDS: NonZeroU32 = NonZeroU32::new(10_000).unwrap();

type Salt = [u8; 16];

/// The keys that a run may use.
#[derive(Default)]
pub struct KeySources {
    vault: Option<Arc<Keyring>>,
    uses_kernel: bool,
    runtime_dir: Option<PathBuf>,
    /// Deriving it is slow, and both of a run's files want it.
    vault_key: OnceLock<Option<(Source, KeyBytes)>>,
}

/// What a file's sealed parts are for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Results hold what came out of vaults, so only the vault password opens them, if the run has one.
    Resume,
    /// Failures and diffs are what the screen showed. They open with any of the keys.
    Report,
}

/// Why a file's key can't be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Locked {
    NeedsVaultPassword,
    KeyIsGone,
}

#[derive(Clone, Serialize, Deserialize)]
enum Source {
    Vault(Salt),
    /// The key's description.
    Kernel(String),
    RuntimeDir,
}

impl KeySources {
    /// Also uses a vault's passwords.
    pub fn with_vault(self, vault: Arc<Keyring>) -> Self {
        Self { vault: Some(vault), ..self }
    }

    /// Also uses the user's keyring in the kernel.
    pub fn with_kernel(self) -> Self {
        Self { uses_kernel: true, ..self }
    }

    /// Also uses this runtime directory, if it is private to the user and within none of `forbidden`.
    pub fn with_runtime_dir(self, dir: &Path, forbidden: &[PathBuf]) -> Self {
        let is_private =
            |it: std::fs::Metadata| it.uid() == rustix::process::geteuid().as_raw() && it.mode() & 0o077 == 0;
        let is_allowed = |dir: &PathBuf| {
            let mut forbidden = forbidden.iter().filter_map(|it| it.canonicalize().ok());
            // A service's home may be `/`.
            dir.metadata().is_ok_and(is_private) && !forbidden.any(|it| it != Path::new("/") && dir.starts_with(it))
        };
        Self { runtime_dir: dir.canonicalize().ok().filter(is_allowed), ..self }
    }

    /// The cipher's key as a file keeps it. Empty if there is nothing to wrap it under.
    pub(crate) fn wrap(&self, cipher: &Cipher, purpose: Purpose, days: u32) -> Vec<u8> {
        if days == 0 {
            return Vec::new();
        }
        let mut keys = Vec::from_iter(self.new_vault_key().clone());
        if keys.is_empty() || purpose == Purpose::Report {
            let in_kernel = self.uses_kernel.then(|| current_kernel_key(days)).flatten();
            keys.extend(in_kernel.or_else(|| Some((Source::RuntimeDir, self.current_runtime_key()?))));
        }
        let wrap = |(source, key)| Some((source, Cipher::with_key(key).ok()?.seal(cipher.key.to_vec())));
        let wrapped: Vec<(Source, Vec<u8>)> = keys.into_iter().filter_map(wrap).collect();
        if wrapped.is_empty() { Vec::new() } else { postcard::to_stdvec(&wrapped).unwrap_or_default() }
    }

    pub(crate) fn unwrap(&self, wrapped_keys: &[u8]) -> Result<Cipher, Locked> {
        let wrapped: Vec<(Source, Vec<u8>)> = postcard::from_bytes(wrapped_keys).unwrap_or_default();
        let unwrap = |(source, sealed): &(Source, Vec<u8>)| {
            let open = |key| Cipher::with_key(Cipher::with_key(key).ok()?.open(sealed)?.try_into().ok()?).ok();
            match source {
                Source::Vault(salt) => self.passwords().find_map(|password| open(vault_key(password, salt))),
                Source::Kernel(name) => open(self.uses_kernel.then(|| callsheet_os::read_key(name))??.try_into().ok()?),
                Source::RuntimeDir => open(self.stored_runtime_key()?),
            }
        };
        let has_vault = wrapped.iter().any(|(source, _)| matches!(source, Source::Vault(_)));
        wrapped.iter().rev().find_map(unwrap).ok_or(if has_vault {
            Locked::NeedsVaultPassword
        } else {
            Locked::KeyIsGone
        })
    }

    pub(crate) fn passwords(&self) -> impl Iterator<Item = &[u8]> {
        self.vault.iter().flat_map(|vault| vault.keys()).map(|key| key.password())
    }

    fn new_vault_key(&self) -> &Option<(Source, KeyBytes)> {
        self.vault_key.get_or_init(|| {
            let (password, salt) = (self.passwords().next()?, random().ok()?);
            Some((Source::Vault(salt), vault_key(password, &salt)))
        })
    }

    fn runtime_file(&self) -> Option<PathBuf> {
        Some(self.runtime_dir.as_ref()?.join("callsheet/journal-key"))
    }

    fn stored_runtime_key(&self) -> Option<KeyBytes> {
        std::fs::read(self.runtime_file()?).ok()?.try_into().ok()
    }

    fn current_runtime_key(&self) -> Option<KeyBytes> {
        self.stored_runtime_key().or_else(|| {
            let path = self.runtime_file()?;
            DirBuilder::new().recursive(true).mode(0o700).create(path.parent()?).ok()?;
            let mut draft = tempfile::NamedTempFile::new_in(path.parent()?).ok()?;
            draft.write_all(&random::<32>().ok()?).ok()?;
            // Of two runs that start at once, both take the first one's key.
            let _ = draft.persist_noclobber(&path);
            self.stored_runtime_key()
        })
    }
}

fn vault_key(password: &[u8], salt: &Salt) -> KeyBytes {
    let mut key = [0; 32];
    ring::pbkdf2::derive(ring::pbkdf2::PBKDF2_HMAC_SHA256, VAULT_ROUNDS, salt, password, &mut key);
    key
}

/// All runs share one key, since a user may have only 200. The kernel forgets it `days` after the last of them.
fn current_kernel_key(days: u32) -> Option<(Source, KeyBytes)> {
    let (prefix, lifetime) = (format!("callsheet:journal:{days}d:"), Duration::from_hours(24 * u64::from(days)));
    if let Some((name, key)) = callsheet_os::renew_key(&prefix, lifetime) {
        return Some((Source::Kernel(name), key.try_into().ok()?));
    }
    // Adding under a name that exists would replace the key of a run that started at the same moment.
    let (name, key) = (format!("{prefix}{}", hex::encode(random::<8>().ok()?)), random().ok()?);
    callsheet_os::add_key(&name, &key, lifetime).map(|()| (Source::Kernel(name), key))
}
