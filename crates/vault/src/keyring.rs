//! The passwords of one run, and the secrets that they have opened.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use callsheet_bytes::decode;
use callsheet_source::{Diagnostic, Result};
use callsheet_value::{Form, Str, Trust, Value, Vaulted};
use indexmap::IndexSet;
use parking_lot::RwLock;

use super::envelope::{Envelope, wrong_password};
use super::{DEFAULT_ID, Key};

const LONGEST_BINARY_SECRET: usize = 64 * 1024;

#[derive(Default)]
pub struct Keyring {
    keys: Vec<Key>,
    /// Try only the passwords whose id the vault names.
    pub match_ids: bool,
    secrets: RwLock<IndexSet<Arc<str>>>,
    withheld: RwLock<IndexSet<Arc<str>>>,
}

pub struct Opened<'a> {
    pub plaintext: Vec<u8>,
    /// The id in the vault's header.
    pub id: Option<String>,
    pub key: &'a Key,
}

impl Keyring {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn add(&mut self, key: Key) {
        self.keys.push(key);
    }

    /// Adds the password that a file holds or a script prints.
    pub fn add_file(&mut self, id: &str, path: &Path) -> Result<()> {
        let key = Key::from_file(id, path, self)?;
        self.add(key);
        Ok(())
    }

    pub fn keys(&self) -> &[Key] {
        &self.keys
    }

    /// Decrypts with whichever password fits, and remembers the plaintext.
    pub fn decrypt(&self, vault: &[u8]) -> Result<Vec<u8>> {
        let plaintext = self.open(vault)?.plaintext;
        self.remember_bytes(&plaintext);
        Ok(plaintext)
    }

    /// Decrypts without remembering, for a caller that shows the plaintext or picks the secrets out of it.
    pub fn open(&self, vault: &[u8]) -> Result<Opened<'_>> {
        let envelope = Envelope::parse(vault)?;
        if self.keys.is_empty() {
            return Err(Diagnostic::new("Attempting to decrypt but no vault secrets found")
                .hint("give the password with --ask-vault-pass, --vault-password-file or --vault-id"));
        }
        let wanted = envelope.id.as_deref().unwrap_or(DEFAULT_ID);
        let named = self.keys.iter().filter(|key| key.id == wanted);
        let others = self.keys.iter().filter(|key| key.id != wanted && !self.match_ids);
        let opened = named.chain(others).find_map(|key| Some((envelope.open(key.password())?, key)));
        match opened {
            Some((plaintext, key)) => Ok(Opened { plaintext, id: envelope.id, key }),
            None => Err(wrong_password().hint(format!("it needs the password of the vault id `{wanted}`"))),
        }
    }

    /// An inline value, decrypted when it is first used.
    pub fn inline(self: &Arc<Self>, ciphertext: Str) -> Value {
        let (keyring, vault, opened) = (self.clone(), ciphertext.clone(), OnceLock::new());
        let open = move || {
            let decrypt = || {
                let plaintext = keyring.decrypt(vault.as_bytes()).map_err(|error| error.at(vault.span()))?;
                Ok(Str::new(decode(&plaintext), Trust::Plain, vault.span()).as_secret().with_form(Form::Decrypted))
            };
            opened.get_or_init(decrypt).clone()
        };
        Value::Vaulted(Arc::new(Vaulted { ciphertext, open: Box::new(open) }))
    }

    pub fn remember(&self, secret: &str) {
        let secret = secret.trim();
        if !secret.is_empty() && !self.secrets.read().contains(secret) {
            self.secrets.write().insert(secret.into());
        }
    }

    /// Remembers text of any size, and binary data the size of a key. Nobody prints an archive, and it is slow to look
    /// for.
    pub fn remember_bytes(&self, secret: &[u8]) {
        if secret.len() <= LONGEST_BINARY_SECRET || str::from_utf8(secret).is_ok() {
            self.remember(&decode(secret));
        }
    }

    /// Remembers the value of a module's `no_log` option, which even `debug` must not show.
    pub fn withhold(&self, secret: &str) {
        self.remember(secret);
        self.withheld.write().extend(Some(secret.trim()).filter(|secret| !secret.is_empty()).map(Arc::from));
    }

    pub fn withheld(&self) -> Vec<Arc<str>> {
        self.withheld.read().iter().cloned().collect()
    }

    /// What was decrypted so far, oldest first and without surrounding blanks: inline values, the text values of
    /// encrypted variable files, and other files whole. `known` skips those that the caller has already.
    pub fn secrets_after(&self, known: usize) -> Vec<Arc<str>> {
        let secrets = self.secrets.read();
        secrets.get_range(known..).into_iter().flatten().cloned().collect()
    }
}
