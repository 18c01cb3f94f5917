//! ChaCha20-Poly1305, for whatever the journal must not keep in the clear.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use callsheet_source::Diagnostic;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use ring::rand::{SecureRandom, SystemRandom};

pub(super) type KeyBytes = [u8; 32];

pub(super) fn random<const N: usize>() -> Result<[u8; N], Diagnostic> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).map_err(|_| Diagnostic::new("the system gave no random numbers"))?;
    Ok(bytes)
}

fn derive(key: &KeyBytes, context: &[u8]) -> KeyBytes {
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), context);
    *tag.as_ref().first_chunk().expect("SHA-256 gives 32 bytes")
}

/// A key in use. A sealed message is the ciphertext, the tag and the nonce.
pub(crate) struct Cipher {
    pub(super) key: KeyBytes,
    aead: LessSafeKey,
    /// Several runs may use one key, so each counts its nonces from a random start.
    first_nonce: u128,
    sealed_count: AtomicU64,
}

impl Cipher {
    pub fn generate() -> Result<Self, Diagnostic> {
        Self::with_key(random()?)
    }

    pub(super) fn with_key(key: KeyBytes) -> Result<Self, Diagnostic> {
        let aead = UnboundKey::new(&CHACHA20_POLY1305, &derive(&key, b"seal")).expect("the key has 32 bytes");
        let first_nonce = u128::from_le_bytes(random()?);
        Ok(Self { key, aead: LessSafeKey::new(aead), first_nonce, sealed_count: AtomicU64::new(0) })
    }

    pub fn seal(&self, mut message: Vec<u8>) -> Vec<u8> {
        let number = self.first_nonce.wrapping_add(self.sealed_count.fetch_add(1, Relaxed).into());
        let nonce: [u8; NONCE_LEN] = *number.to_le_bytes().first_chunk().expect("a nonce has 12 bytes");
        message.reserve_exact(CHACHA20_POLY1305.tag_len() + NONCE_LEN);
        self.aead
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut message)
            .expect("a message is under 256 GiB");
        message.extend(nonce);
        message
    }

    /// `None` if it was sealed under another key, or altered.
    pub fn open(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        let (message, nonce) = sealed.split_last_chunk()?;
        let mut message = message.to_vec();
        let length =
            self.aead.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), &mut message).ok()?.len();
        message.truncate(length);
        Some(message)
    }

    /// Bytes that are random to anyone without the key, and the same for the same `context`.
    pub fn random_for(&self, context: &[u8]) -> [u8; 32] {
        derive(&derive(&self.key, b"random"), context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_opens_only_unaltered_and_under_its_key() {
        let cipher = Cipher::generate().unwrap();
        let mut sealed = cipher.seal(b"text".to_vec());
        assert_ne!(sealed, cipher.seal(b"text".to_vec()));
        assert_eq!(Cipher::with_key(cipher.key).unwrap().open(&sealed).unwrap(), b"text");
        assert_eq!(Cipher::generate().unwrap().open(&sealed), None);
        sealed[0] ^= 1;
        assert_eq!((cipher.open(&sealed), cipher.open(&[])), (None, None));
    }
}
