//! The digest by which format 1 told one operation from another.

use std::num::NonZeroU32;

use callsheet_connection::Login;
use callsheet_engine::Operation;
use callsheet_source::Diagnostic;
use callsheet_value::{Value, json};
use ring::hmac;
use serde::{Deserialize, Serialize};

use crate::resume::{Digest, reads_result};
use crate::storage::KeySources;

const ROUNDS: NonZeroU32 = NonZeroU32::new(10_000).unwrap();
const DIGEST_BYTES: usize = 12;

#[derive(Serialize, Deserialize)]
pub(crate) struct DigestKey {
    salt: String,
    /// From the vault password, if the run had one.
    key: Option<[u8; 32]>,
}

/// A stored digest, at the length of today's.
pub(super) fn parse(hex: &str) -> Option<Digest> {
    let mut digest = Digest::default();
    hex::decode_to_slice(hex, &mut digest[..DIGEST_BYTES]).ok().map(|()| digest)
}

fn finish(hasher: hmac::Context) -> Digest {
    let mut digest = Digest::default();
    digest[..DIGEST_BYTES].copy_from_slice(&hasher.sign().as_ref()[..DIGEST_BYTES]);
    digest
}

/// Without a key, the values of such environment variables were left out.
fn names_a_secret(name: &str) -> bool {
    let last = name.rsplit(['_', '-']).next().unwrap_or(name).to_ascii_lowercase();
    ["pass", "passphrase", "passwd", "password", "secret", "token"]
        .iter()
        .any(|word| last == *word || word.len() > 4 && last.ends_with(word))
        && name != "update_password"
}

impl DigestKey {
    /// `check` is the digest of nothing, which was stored if there was a vault password.
    pub(super) fn find(salt: String, check: Option<&str>, sources: &KeySources) -> Result<Self, Diagnostic> {
        let Some(check) = check else { return Ok(Self { salt, key: None }) };
        let mut candidates = sources.passwords().map(|password| {
            let mut key = [0; 32];
            ring::pbkdf2::derive(ring::pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, salt.as_bytes(), password, &mut key);
            Self { salt: salt.clone(), key: Some(key) }
        });
        candidates.find(|it| Some(finish(it.hasher())) == parse(check)).ok_or_else(crate::resume::lacks_vault_password)
    }

    fn hasher(&self) -> hmac::Context {
        let mut hasher = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, &self.key.unwrap_or_default()));
        hasher.update(self.salt.as_bytes());
        hasher
    }

    pub fn digest(&self, operation: &Operation<'_>) -> Digest {
        let (mut hasher, mode) = (self.hasher(), operation.mode);
        hasher.update(&[mode.check, reads_result(operation), mode.async_seconds > 0].map(u8::from));
        let mut add = |text: &str| {
            hasher.update(&(text.len() as u64).to_le_bytes());
            hasher.update(text.as_bytes());
        };
        add(&operation.info.resolved_action);
        match operation.request {
            Some(request) => {
                add(&request.call.args);
                request.call.offers.iter().for_each(|offer| add(&offer.sha1));
            }
            None => add(&json::dump(&Value::from(operation.args.clone()), &json::Options::default())),
        }
        for (name, value) in operation.environment {
            add(name);
            add(if self.key.is_some() || !names_a_secret(name) { value } else { "" });
        }
        if let Some(endpoint) = operation.endpoint {
            add(endpoint.escalation.as_ref().map_or("", |escalation| &escalation.user));
            if let (Login::Ssh(ssh), false) = (&*endpoint.login, operation.once) {
                add(&ssh.host);
            }
        }
        finish(hasher)
    }
}
