//! Tells whether an act is the one on record, without keeping its arguments.

use std::sync::OnceLock;

use callsheet_connection::Login;
use callsheet_engine::Act;
use callsheet_source::Diagnostic;
use callsheet_value::{Value, json};
use callsheet_yaml::vault::{Key, Keyring};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::entries::{Entry, Header};
use crate::spool::Spool;

/// As many as a vault has, so a journal is no shorter way to the vault's password.
const ROUNDS: u32 = 10_000;

type Hasher = Hmac<Sha256>;

pub(crate) struct Digests {
    pub salt: String,
    /// With a vault password as the key, a digest says nothing about the secrets that went into it.
    password: Option<Vec<u8>>,
    hasher: OnceLock<Hasher>,
}

fn hasher(password: Option<&[u8]>, salt: &str) -> Hasher {
    let mut key = [0; 32];
    password.inspect(|password| pbkdf2::pbkdf2_hmac::<Sha256>(password, salt.as_bytes(), ROUNDS, &mut key));
    Hasher::new_from_slice(&key).expect("HMAC takes any key").chain_update(salt)
}

fn finished(hasher: Hasher) -> String {
    hex::encode(&hasher.finalize().into_bytes()[..12])
}

/// Whether an option or an environment variable is named like a secret.
pub(crate) fn names_a_secret(name: &str) -> bool {
    let last = name.rsplit(['_', '-']).next().unwrap_or(name).to_ascii_lowercase();
    ["pass", "passphrase", "passwd", "password", "secret", "token"]
        .iter()
        .any(|word| last == *word || word.len() > 4 && last.ends_with(word))
        && name != "update_password"
}

impl Digests {
    pub fn new(keyring: &Keyring) -> Result<Self, Diagnostic> {
        let mut salt = [0; 16];
        getrandom::fill(&mut salt).map_err(|error| Diagnostic::new(format!("no random numbers: {error}")))?;
        let password = keyring.keys().first().map(|key| key.password().to_vec());
        Ok(Self { salt: hex::encode(salt), password, hasher: OnceLock::new() })
    }

    /// Those of an earlier run.
    pub fn again(header: &Header, key_check: Option<&str>, keyring: &Keyring) -> Result<Self, Diagnostic> {
        let salt = header.salt.clone();
        let Some(check) = key_check else { return Ok(Self { salt, password: None, hasher: OnceLock::new() }) };
        let mut keyed =
            keyring.keys().iter().map(Key::password).map(|password| (password, hasher(Some(password), &salt)));
        let (password, hasher) = keyed.find(|(_, hasher)| finished(hasher.clone()) == check).ok_or_else(|| {
            Diagnostic::new("that run had a vault password which this one lacks").hint("give the same password again")
        })?;
        Ok(Self { password: Some(password.to_vec()), hasher: hasher.into(), salt })
    }

    pub fn is_keyed(&self) -> bool {
        self.password.is_some()
    }

    /// `is_read` counts, since a result that nothing read was not kept whole.
    pub fn of(&self, act: &Act<'_>, is_read: bool, spool: &Spool) -> String {
        let mut hasher = self
            .hasher
            .get_or_init(|| {
                let hasher = hasher(self.password.as_deref(), &self.salt);
                if self.is_keyed() {
                    spool.append(&Entry::Key(finished(hasher.clone())));
                }
                hasher
            })
            .clone();
        hasher.update(&[act.mode.check.into(), is_read.into(), (act.mode.async_seconds > 0).into()]);
        let mut add = |text: &str| {
            hasher.update(&(text.len() as u64).to_le_bytes());
            hasher.update(text.as_bytes());
        };
        add(&act.info.resolved_action);
        match act.request {
            Some(request) => {
                add(&request.call.args);
                request.call.offers.iter().for_each(|offer| add(&offer.sha1));
            }
            None => add(&json::dump(&Value::from(act.args.clone()), &json::Options::default())),
        }
        for (name, value) in act.environment {
            add(name);
            add(if self.is_keyed() || !names_a_secret(name) { value } else { "" });
        }
        if let Some(endpoint) = act.endpoint {
            add(endpoint.escalation.as_ref().map_or("", |escalation| &escalation.user));
            // Which host does it for all depends on which have failed.
            if let (Login::Ssh(ssh), false) = (&*endpoint.login, act.once) {
                add(&ssh.host);
            }
        }
        finished(hasher)
    }
}
