//! Digests and base 64.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use callsheet_jinja::call::{Builtin, Text};
use callsheet_jinja::methods::encoding::{hex, to_bytes, to_text};
use callsheet_jinja::{Context, Result, bail, builtins};
use callsheet_value::{Error, Str, Value};
use sha2::Digest;

pub(crate) const FILTERS: &[Builtin] = builtins![
    "hash" => hash(data, hashtype = "sha1"),
    "checksum" | "sha1" => sha1_hex(data),
    "md5" => md5_hex(data),
    "b64encode" => encode(context, string, encoding = "utf-8", urlsafe = false),
    "b64decode" => decode(context, string, encoding = "utf-8", urlsafe = false),
    "to_uuid" => to_uuid(string, namespace = "361E6D51-FAEC-444A-9079-341386DA8E2E"),
];

fn hash(data: Value, kind: Str) -> Result<String> {
    let bytes = data.to_bytes();
    Ok(match kind.to_lowercase().replace('-', "_").as_str() {
        "md5" => hex(&md5::Md5::digest(bytes)),
        "sha1" | "sha_1" => hex(&sha1::Sha1::digest(bytes)),
        "sha224" | "sha_224" => hex(&sha2::Sha224::digest(bytes)),
        "sha256" | "sha_256" => hex(&sha2::Sha256::digest(bytes)),
        "sha384" | "sha_384" => hex(&sha2::Sha384::digest(bytes)),
        "sha512" | "sha_512" => hex(&sha2::Sha512::digest(bytes)),
        "sha512_224" => hex(&sha2::Sha512_224::digest(bytes)),
        "sha512_256" => hex(&sha2::Sha512_256::digest(bytes)),
        "sha3_224" => hex(&sha3::Sha3_224::digest(bytes)),
        "sha3_256" => hex(&sha3::Sha3_256::digest(bytes)),
        "sha3_384" => hex(&sha3::Sha3_384::digest(bytes)),
        "sha3_512" => hex(&sha3::Sha3_512::digest(bytes)),
        "blake2b" => hex(&blake2::Blake2b512::digest(bytes)),
        "blake2s" => hex(&blake2::Blake2s256::digest(bytes)),
        _ => bail!("unsupported hash type {kind}"),
    })
}

fn sha1_hex(data: Value) -> Result<String> {
    hash(data, "sha1".into())
}

fn md5_hex(data: Value) -> Result<String> {
    hash(data, "md5".into())
}

fn encode(context: &dyn Context, data: Value, encoding: Str, url_safe: bool) -> Result<String> {
    let bytes = if let Value::Str(text) = &data {
        to_bytes(context, text, &encoding, "surrogateescape")?
    } else {
        data.to_bytes()
    };
    Ok(if url_safe { URL_SAFE } else { STANDARD }.encode(bytes))
}

/// Bytes that are not text in the encoding are kept as escapes, so that nothing is lost.
fn decode(context: &dyn Context, data: Value, encoding: Str, url_safe: bool) -> Result<String> {
    const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::RequireNone);
    let text = callsheet_bytes::decode(&data.to_bytes()).into_owned();
    let text = if url_safe { text.replace('-', "+").replace('_', "/") } else { text };
    let (body, padding) = text.split_at(text.find('=').unwrap_or(text.len()));
    let digits = body.replace(|c: char| !c.is_ascii_alphanumeric() && c != '+' && c != '/', "");
    let bytes = GeneralPurpose::new(&base64::alphabet::STANDARD, LENIENT).decode(&digits).ok();
    let bytes = bytes.filter(|_| digits.len() + padding.matches('=').count() >= digits.len().next_multiple_of(4));
    let bytes = bytes.ok_or_else(|| Error::new("Incorrect padding: this is not base 64"))?;
    to_text(context, &bytes, &encoding, "surrogateescape")
}

fn to_uuid(name: Text, namespace: Text) -> Result<String> {
    let digits = namespace.trim_start_matches("urn:uuid:").replace(['-', '{', '}'], "");
    let Some(namespace) = u128::from_str_radix(&digits, 16).ok().filter(|_| digits.len() == 32) else {
        bail!("Invalid value '{}' for 'namespace': badly formed hexadecimal UUID string", *namespace);
    };
    let mut bytes = sha1::Sha1::digest([&namespace.to_be_bytes()[..], &*callsheet_bytes::encode(&name)].concat());
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x50, bytes[8] & 0x3f | 0x80);
    Ok([0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex(&bytes[part])).join("-"))
}
