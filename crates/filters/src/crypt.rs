//! Password hashes, and vaults.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};
use callsheet_bytes::{decode, encode};
use callsheet_jinja::call::{Builtin, Text};
use callsheet_jinja::{Context, Kind, Result, bail, builtins};
use callsheet_value::{Error, Str, Value, Vaulted};
use callsheet_vault as vault;
use md5::{Digest, Md5};

use crate::random::entropy;

pub(crate) const FILTERS: &[Builtin] = builtins![
    "password_hash" => password_hash(context, password, hashtype = "sha512", salt, salt_size, rounds, ident),
    "vault" => encrypt(context, data, secret, salt, vault_id = "filter_default", wrap_object = false),
    "unvault" => decrypt(vault, secret, vault_id),
];

const ALPHABET: &[u8; 64] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const DEFAULT_SHA_ROUNDS: u32 = 5000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Md5,
    Sha256,
    Sha512,
    Bcrypt,
}

impl Scheme {
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name.strip_suffix("_crypt").unwrap_or(name) {
            "md5" => Self::Md5,
            "sha256" => Self::Sha256,
            "sha512" => Self::Sha512,
            "bcrypt" | "blowfish" => Self::Bcrypt,
            _ => bail!("{name} is not in the list of supported passlib algorithms: md5, blowfish, sha256, sha512"),
        })
    }

    pub fn salt_size(self) -> usize {
        match self {
            Self::Md5 => 8,
            Self::Sha256 | Self::Sha512 => 16,
            Self::Bcrypt => 22,
        }
    }

    pub fn random_salt(self, context: &dyn Context, size: usize) -> Result<String> {
        Ok(entropy(context)?.iter().take(size).map(|byte| char::from(ALPHABET[usize::from(byte % 64)])).collect())
    }

    /// A line for `/etc/shadow`. `ident` is bcrypt's version.
    pub fn hash(self, password: &[u8], salt: &str, rounds: Option<u32>, ident: Option<&str>) -> Result<String> {
        if !salt.bytes().all(|byte| ALPHABET.contains(&byte)) {
            bail!("invalid characters in salt: only letters, digits, `.` and `/` are allowed");
        }
        if salt.len() > self.salt_size() || self == Self::Bcrypt && salt.len() != self.salt_size() {
            bail!("invalid salt size supplied ({}), expected at most {}", salt.len(), self.salt_size());
        }
        match self {
            Self::Md5 => Ok(format!("$1${salt}${}", md5_crypt(password, salt.as_bytes()))),
            Self::Bcrypt => bcrypt_hash(password, salt, rounds.unwrap_or(bcrypt::DEFAULT_COST), ident.unwrap_or("2b")),
            Self::Sha256 | Self::Sha512 => {
                let rounds = rounds.unwrap_or(if self == Self::Sha256 { 535_000 } else { 656_000 });
                let params =
                    sha_crypt::Params::new(rounds).map_err(|_| Error::new("rounds must be from 1000 to 999999999"))?;
                let (id, digest) = match self {
                    Self::Sha256 => (5, sha_text(&sha_crypt::sha256_crypt(password, salt.as_bytes(), params))),
                    _ => (6, sha_text(&sha_crypt::sha512_crypt(password, salt.as_bytes(), params))),
                };
                let rounds = if rounds == DEFAULT_SHA_ROUNDS { String::new() } else { format!("rounds={rounds}$") };
                Ok(format!("${id}${rounds}{salt}${digest}"))
            }
        }
    }
}

/// crypt's base 64 of the bytes in this order: threes, each written from its low end.
fn encoded(digest: &[u8], order: &[usize]) -> String {
    let group = |indexes: &[usize]| {
        let number = indexes.iter().fold(0, |number, index| number << 8 | usize::from(digest[*index]));
        (0..=indexes.len()).map(move |digit| char::from(ALPHABET[number >> (6 * digit) & 63]))
    };
    order.chunks(3).flat_map(group).collect()
}

fn sha_text(digest: &[u8]) -> String {
    let third = digest.len() / 3;
    let turn = if digest.len() == 32 { 2 } else { 1 };
    let threes = (0..third).flat_map(|row| (0..3).map(move |column| row + (row * turn + column) % 3 * third));
    encoded(digest, &threes.chain((third * 3..digest.len()).rev()).collect::<Vec<_>>())
}

fn md5_crypt(password: &[u8], salt: &[u8]) -> String {
    let mut start = [password, b"$1$", salt].concat();
    start.extend(Md5::digest([password, salt, password].concat()).iter().cycle().take(password.len()));
    let bits = std::iter::successors(Some(password.len()), |length| Some(length >> 1)).take_while(|length| *length > 0);
    start.extend(bits.map(|length| if length & 1 == 1 { 0 } else { password[0] }));
    let digest = (0..1000).fold(Md5::digest(start), |last, round| {
        let (first, end) = if round % 2 == 1 { (password, &last[..]) } else { (&last[..], password) };
        Md5::digest(
            [first, if round % 3 == 0 { &[] } else { salt }, if round % 7 == 0 { &[] } else { password }, end].concat(),
        )
    });
    encoded(&digest, &[0, 6, 12, 1, 7, 13, 2, 8, 14, 3, 9, 15, 4, 10, 5, 11])
}

fn bcrypt_hash(password: &[u8], salt: &str, cost: u32, ident: &str) -> Result<String> {
    let version = match ident {
        "2a" => bcrypt::Version::TwoA,
        "2b" => bcrypt::Version::TwoB,
        "2y" => bcrypt::Version::TwoY,
        _ => bail!("bcrypt's ident must be 2a, 2b or 2y"),
    };
    // Padded, since the last character has bits to spare, which the decoder would refuse.
    let bytes = GeneralPurpose::new(&base64::alphabet::BCRYPT, NO_PAD)
        .decode(format!("{salt}.."))
        .ok()
        .and_then(|bytes| bytes.first_chunk().copied());
    let parts = bcrypt::hash_with_salt(password, cost, bytes.ok_or_else(|| Error::new("invalid bcrypt salt"))?);
    Ok(parts.map_err(|error| Error::new(error.to_string()))?.format_for_version(version))
}

fn password_hash(
    context: &dyn Context,
    password: Str,
    scheme: Str,
    salt: Option<Text>,
    size: Option<i64>,
    rounds: Option<i64>,
    ident: Option<Text>,
) -> Result<String> {
    const IN_PYTHON: &str = "ansible.builtin.password_hash";
    let scheme = match Scheme::named(&scheme) {
        // passlib has dozens more, such as `apr_md5_crypt` and `ldap_salted_sha1`.
        Err(_) if context.has_plugin(Kind::Filter, IN_PYTHON) => {
            let [salt, ident] = [salt, ident].map(|text| Value::from(text.map(|text| text.0)));
            let given = [password.into(), scheme.into(), salt, size.into(), rounds.into(), ident];
            return context.call_plugin(Kind::Filter, IN_PYTHON, &given, &[]).map(|hash| hash.to_text());
        }
        scheme => scheme?,
    };
    let salt = match salt.filter(|salt| !salt.is_empty()) {
        Some(salt) => salt.to_string(),
        None => scheme.random_salt(context, size.map_or(scheme.salt_size(), |size| size as usize))?,
    };
    let rounds = rounds.filter(|rounds| *rounds != 0).map(|rounds| rounds.try_into().unwrap_or(0));
    scheme.hash(&encode(&password), &salt, rounds, ident.as_ref().map(|ident| ident.as_str()))
}

fn encrypt(
    context: &dyn Context,
    data: Str,
    secret: Str,
    salt: Option<Text>,
    id: Str,
    as_object: bool,
) -> Result<Value> {
    if salt.is_none() {
        context.reads_outside()?;
    }
    let id = Some(id.as_str()).filter(|id| *id != vault::DEFAULT_ID);
    let ciphertext =
        Str::from(vault::encrypt(&encode(&data), &encode(&secret), id, salt.as_ref().map(|salt| salt.as_bytes()))?);
    Ok(match as_object {
        true => Value::Vaulted(Arc::new(Vaulted { ciphertext, open: Box::new(move || Ok(data.as_secret())) })),
        false => ciphertext.into(),
    })
}

fn decrypt(envelope: callsheet_jinja::call::Unforced, secret: Str, _id: Option<Text>) -> Result<Value> {
    let envelope = match &*envelope {
        Value::Vaulted(vaulted) => &vaulted.ciphertext,
        Value::Str(text) => text,
        other => bail!("unvault takes text, not '{}'", callsheet_jinja::access::shallow(other)?.type_name()),
    };
    if !vault::is_encrypted(envelope.as_bytes()) {
        return Ok(envelope.into());
    }
    let plaintext = vault::decrypt(envelope.as_bytes(), &encode(&secret))?;
    Ok(Str::from(decode(&plaintext).as_ref()).as_secret().into())
}

#[cfg(test)]
mod tests {
    use super::Scheme;

    /// The first three are from ansible-core 2.18, and the last from the system's `crypt`.
    #[test]
    fn known_hashes() {
        for (scheme, password, salt, rounds, expected) in [
            (Scheme::Md5, "a", "abc", None, "$1$abc$uAXS.Zj1ZDNcW9iX1TVH2/"),
            (
                Scheme::Sha256,
                "sesame",
                "pepper12",
                Some(1200),
                "$5$rounds=1200$pepper12$luI9IaqcDak558y6.Wcug6qcgxIjmwxSNA/wK3BGqJ4",
            ),
            (
                Scheme::Sha512,
                "a",
                "abc",
                Some(5000),
                "$6$abc$nlhAD6nGlGRMDj1Sphvkk9r/6E8dgKu7aqKErMwZ3U3A1onV461eE5jl9tfrBIm/M2o5cPL52lhAdhLA0OvUD/",
            ),
            (
                Scheme::Bcrypt,
                "U*U",
                "CCCCCCCCCCCCCCCCCCCCC.",
                Some(5),
                "$2a$05$CCCCCCCCCCCCCCCCCCCCC.E5YPO9kmyuRGyh0XouQYb4YMJKvyOeW",
            ),
        ] {
            assert_eq!(scheme.hash(password.as_bytes(), salt, rounds, Some("2a")).unwrap(), expected);
        }
        assert!(Scheme::Sha512.hash(b"a", "a-c", None, None).is_err());
    }
}
