//! The vault format, versions 1.1 and 1.2: PBKDF2, AES-256 in counter mode and an HMAC, in hexadecimal twice over.

use aes::cipher::{KeyIvInit, StreamCipher};
use callsheet_source::{Diagnostic, Result, decode};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use zeroize::Zeroizing;

use super::DEFAULT_ID;

const MAGIC: &str = "$ANSIBLE_VAULT";
const ROUNDS: u32 = 10_000;
const BLOCK: usize = 16;

/// Whether these bytes start as a vault does, blank lines and a byte order mark aside.
pub fn is_encrypted(bytes: impl AsRef<[u8]>) -> bool {
    let bytes = bytes.as_ref();
    decode(&bytes[..bytes.len().min(256)]).trim_start().strip_prefix(MAGIC).is_some_and(|rest| rest.starts_with(';'))
}

struct Keys(Zeroizing<[u8; 80]>);

impl Keys {
    fn derive(password: &[u8], salt: &[u8]) -> Self {
        let mut keys = Zeroizing::new([0; 80]);
        pbkdf2::pbkdf2_hmac::<Sha256>(password, salt, ROUNDS, &mut *keys);
        Self(keys)
    }

    fn apply(&self, data: &mut [u8]) {
        ctr::Ctr128BE::<aes::Aes256>::new_from_slices(&self.0[..32], &self.0[64..])
            .expect("the key and counter have the cipher's sizes")
            .apply_keystream(data);
    }

    fn sign(&self, ciphertext: &[u8]) -> Hmac<Sha256> {
        Hmac::<Sha256>::new_from_slice(&self.0[32..64]).expect("HMAC takes any key").chain_update(ciphertext)
    }
}

pub(super) struct Envelope {
    pub id: Option<String>,
    salt: Vec<u8>,
    signature: Vec<u8>,
    ciphertext: Vec<u8>,
}

impl Envelope {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = decode(bytes);
        let (header, body) = text.trim().split_once(['\n', '\r']).unwrap_or((text.trim(), ""));
        let id = match header.split(';').map(str::trim).collect::<Vec<_>>()[..] {
            [MAGIC, _, "AES256", ref id @ ..] => id.first().map(|id| id.to_string()),
            [MAGIC, _, cipher, ..] if cipher.starts_with("AES256 ") => {
                return Err(
                    Diagnostic::new("this vault has lost its line breaks").hint("write `!vault |`, with the bar")
                );
            }
            [MAGIC, _, cipher, ..] => return Err(Diagnostic::new(format!("{cipher} cipher could not be found"))),
            _ => return Err(Diagnostic::new("input is not vault encrypted data")),
        };
        let fields = hex::decode(body.split_whitespace().collect::<String>())
            .and_then(|inner| inner.splitn(3, |byte| *byte == b'\n').map(hex::decode).collect::<Result<Vec<_>, _>>());
        match fields.ok().and_then(|fields| <[_; 3]>::try_from(fields).ok()) {
            Some([salt, signature, ciphertext]) => Ok(Self { id, salt, signature, ciphertext }),
            None => Err(Diagnostic::new("Vault format error: this vault is damaged or cut short")
                .hint("restore it from version control or a backup")),
        }
    }

    /// `None` when the password is wrong or the ciphertext was altered; the two can't be told apart.
    pub fn open(&self, password: &[u8]) -> Option<Vec<u8>> {
        let keys = Keys::derive(password, &self.salt);
        keys.sign(&self.ciphertext).verify_slice(&self.signature).ok()?;
        let mut plaintext = self.ciphertext.clone();
        keys.apply(&mut plaintext);
        let padding = usize::from(*plaintext.last()?);
        plaintext.truncate(plaintext.len().checked_sub(padding)?);
        Some(plaintext)
    }
}

pub(super) fn wrong_password() -> Diagnostic {
    Diagnostic::new("Decryption failed (no vault secrets were found that could decrypt)")
}

pub fn decrypt(vault: &[u8], password: &[u8]) -> Result<Vec<u8>> {
    Envelope::parse(vault)?.open(password).ok_or_else(wrong_password)
}

/// The vault's text, ending in a newline. Without a `salt`, a random one is used.
pub fn encrypt(plaintext: &[u8], password: &[u8], id: Option<&str>, salt: Option<&[u8]>) -> Result<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(|error| Diagnostic::new(format!("cannot get random bytes: {error}")))?;
    let salt = salt.unwrap_or(&random);
    let keys = Keys::derive(password, salt);
    let padding = BLOCK - plaintext.len() % BLOCK;
    let mut data = [plaintext, &[padding as u8; BLOCK][..padding]].concat();
    keys.apply(&mut data);
    let signature = keys.sign(&data).finalize().into_bytes();
    let body = hex::encode([salt, &signature, &data].map(hex::encode).join("\n"));
    let mut vault = match id.filter(|id| !id.is_empty() && *id != DEFAULT_ID) {
        Some(id) => format!("{MAGIC};1.2;AES256;{id}\n"),
        None => format!("{MAGIC};1.1;AES256\n"),
    };
    for start in (0..body.len()).step_by(80) {
        vault.push_str(&body[start..body.len().min(start + 80)]);
        vault.push('\n');
    }
    Ok(vault)
}
