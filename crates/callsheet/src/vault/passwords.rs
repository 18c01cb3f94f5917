//! The passwords of one vault command. A new one is asked for twice.

use callsheet_config::{Config, keys};
use callsheet_output::Notices;
use callsheet_source::Diagnostic;
use callsheet_vault::{self as vault, Key, Keyring, split_vault_id};

use crate::failure::Failure;
use crate::{console, flags, setup};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Open,
    Seal,
}

pub struct Passwords {
    pub config: Config,
    pub notices: Notices,
}

impl Passwords {
    /// Those that the flags and settings name, or else one that is typed.
    pub fn keyring(&self, flags: &flags::Vault, purpose: Purpose) -> Result<Keyring, Failure> {
        let (typed, stored): (Vec<_>, _) =
            flags.vault_id.iter().cloned().partition(|id| split_vault_id(id).1 == "prompt");
        let stored = flags::Vault {
            vault_id: stored,
            ask_vault_password: false,
            vault_password_file: flags.vault_password_file.clone(),
        };
        let mut config = self.config.clone();
        config.set(keys::DEFAULT_ASK_VAULT_PASS, false);
        let mut keyring = setup::keyring(&config, &stored, &self.notices)?;
        for vault_id in &typed {
            keyring.add(self.ask(split_vault_id(vault_id).0, purpose)?);
        }
        if flags.ask_vault_password || self.config.flag(keys::DEFAULT_ASK_VAULT_PASS) || keyring.keys().is_empty() {
            keyring.add(self.ask(None, purpose)?);
        }
        Ok(keyring)
    }

    fn ask(&self, id: Option<&str>, purpose: Purpose) -> Result<Key, Failure> {
        self.notices.screen.flush();
        let label = id.map(|id| format!(" ({id})")).unwrap_or_default();
        let ask = |lead: &str| console::ask(&format!("{lead}Vault password{label}: "), false).unwrap_or_default();
        let password = ask(if purpose == Purpose::Seal { "New " } else { "" });
        let default_id = self.config.text(keys::DEFAULT_VAULT_IDENTITY).unwrap_or_default();
        let key = Key::new(id.unwrap_or(&default_id), password.trim())?;
        if purpose == Purpose::Seal && ask("Confirm New ") != password {
            return Err(Diagnostic::new("Passwords do not match").into());
        }
        Ok(key)
    }

    /// The one password to encrypt with.
    pub fn sealing_key(&self, flags: &flags::Vault, wanted: Option<&str>) -> Result<Key, Failure> {
        let keyring = self.keyring(flags, Purpose::Seal)?;
        let ids = keyring.keys().iter().map(|key| key.id.as_str()).collect::<Vec<_>>().join(", ");
        let configured = self.config.text(keys::DEFAULT_VAULT_ENCRYPT_IDENTITY);
        match (wanted.or(configured.as_deref()), keyring.keys()) {
            (None, [only]) => Ok(only.clone()),
            (None, _) => Err(Failure::options(format!(
                "The vault ids {ids} could all encrypt; choose one with --encrypt-vault-id"
            ))),
            (Some(wanted), keys) => {
                let missing = || Diagnostic::new(format!("`{wanted}` is not among the vault ids: {ids}")).into();
                keys.iter().find(|key| key.id == wanted).cloned().ok_or_else(missing)
            }
        }
    }

    pub fn seal(&self, plaintext: &[u8], key: &Key, id: Option<&str>) -> Result<String, Diagnostic> {
        let salt = self.config.text(keys::VAULT_ENCRYPT_SALT).filter(|salt| !salt.is_empty());
        vault::encrypt(plaintext, key.password(), id, salt.as_deref().map(str::as_bytes))
    }
}
