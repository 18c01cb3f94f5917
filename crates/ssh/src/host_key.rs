//! Whether a server is the host that was meant, decided as OpenSSH decides it.

use std::path::PathBuf;
use std::sync::Arc;

use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Certificate, HashAlg, PublicKey, PublicKeyOrCertificate};

use crate::algorithms::{CERTIFIED, key_type};
use crate::known_hosts::{Entry, KnownHosts, Marker, Search, type_of};
use crate::settings::{Settings, Strictness};
use crate::{LoginError, pattern};

pub enum Verdict {
    Trusted,
    /// The key is wrong, and the user said to go on. No password may be sent.
    Mismatched,
    /// The server may have a key of a known type, which these algorithms would bring out.
    AskAgain(Vec<&'static str>),
}

enum KeyStatus {
    Known,
    New,
    Changed,
    Revoked,
}

pub struct HostKeyVerifier {
    pub settings: Arc<Settings>,
    pub known: Arc<KnownHosts>,
}

pub fn rsa_bits(key: &KeyData) -> Option<u32> {
    key.rsa().map(|key| key.key_size())
}

fn encoded(key: &KeyData) -> Vec<u8> {
    PublicKey::from(key.clone()).to_bytes().unwrap_or_default()
}

fn lists(entries: &[Entry], marker: Marker, key: &[u8]) -> bool {
    entries.iter().any(|entry| entry.marker == marker && *entry.key == *key)
}

impl HostKeyVerifier {
    /// What `known_hosts` calls the host.
    fn name(&self) -> String {
        let Settings { host, port, host_keys, .. } = &*self.settings;
        host_keys.alias.clone().unwrap_or_else(|| if *port == 22 { host.clone() } else { format!("[{host}]:{port}") })
    }

    fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.settings.host_keys.user_files.iter().chain(&self.settings.host_keys.global_files)
    }

    fn entries(&self, name: &str, search: Search) -> Vec<Entry> {
        self.files().flat_map(|file| self.known.entries(file, name, search)).collect()
    }

    /// The algorithms to ask for first. To spare a search, every type on a hashed line is taken to be this host's.
    pub fn likely_algorithms(&self) -> Vec<&'static str> {
        let guessed: Vec<_> = self.files().flat_map(|file| self.known.hashed_types(file)).collect();
        self.algorithms(&self.entries(&self.name(), Search::Quick), &guessed)
    }

    /// Those for which a key is known come first.
    fn algorithms(&self, entries: &[Entry], guessed: &[String]) -> Vec<&'static str> {
        let mut algorithms = self.settings.algorithms.host_keys.clone();
        let has_key = |algorithm: &str| {
            let listed = entries.iter().filter(|entry| entry.marker == Marker::Plain).map(|entry| type_of(&entry.key));
            listed.chain(guessed.iter().map(String::as_str)).any(|kind| kind == key_type(algorithm))
        };
        let has_authority = entries.iter().any(|entry| entry.marker == Marker::Authority);
        if !self.settings.algorithms.is_ordered && !has_key(algorithms[0]) {
            algorithms.sort_by_key(|name| !(has_key(name) || has_authority && name.ends_with(CERTIFIED)));
        }
        algorithms
    }

    /// `asked_for` holds the algorithms that brought this key.
    pub fn verdict(&self, shown: &PublicKeyOrCertificate, asked_for: &[&str]) -> Result<Verdict, LoginError> {
        let (public, name) = (shown.public_key(), self.name());
        if rsa_bits(public.key_data()).is_some_and(|bits| bits < self.settings.min_rsa_bits) {
            return Err(LoginError::Failed("Bad server host key: Invalid key length".into()));
        }
        let key = encoded(public.key_data());
        // A port's own entry is missing from files that were written for port 22.
        let bare = Some(&self.settings.host).filter(|host| **host != name && self.settings.host_keys.alias.is_none());
        if let Some(certificate) = shown.certificate() {
            for name in [&name].into_iter().chain(bare) {
                let (entries, signer) = (self.entries(name, Search::Quick), encoded(certificate.signature_key()));
                if lists(&entries, Marker::Revoked, &signer) || lists(&entries, Marker::Revoked, &key) {
                    return self.reject_unless_lenient(&public, "is revoked");
                }
                if lists(&entries, Marker::Authority, &signer) {
                    if self.is_certificate_valid(certificate)? {
                        return Ok(Verdict::Trusted);
                    }
                    break;
                }
            }
        }
        let key_status = self.key_status(&name, &key);
        if matches!(key_status, KeyStatus::New | KeyStatus::Changed) {
            let right = self.algorithms(&self.entries(&name, Search::Quick), &[]);
            let first_choice = right.iter().find(|name| !name.ends_with(CERTIFIED)).map(|name| key_type(name));
            if right != asked_for && first_choice != Some(type_of(&key)) {
                return Ok(Verdict::AskAgain(right));
            }
        }
        match key_status {
            KeyStatus::Known => Ok(Verdict::Trusted),
            KeyStatus::Revoked => self.reject_unless_lenient(&public, "is revoked"),
            KeyStatus::Changed => {
                self.reject_unless_lenient(&public, "is not the known one: REMOTE HOST IDENTIFICATION HAS CHANGED")
            }
            KeyStatus::New => match bare.map(|name| self.key_status(name, &key)) {
                Some(KeyStatus::Known) => Ok(Verdict::Trusted),
                Some(KeyStatus::Revoked) => self.reject_unless_lenient(&public, "is revoked"),
                _ => self.handle_new_key(&public, &key),
            },
        }
    }

    fn key_status(&self, name: &str, key: &[u8]) -> KeyStatus {
        let entries = self.entries(name, Search::Quick);
        if lists(&entries, Marker::Revoked, key) {
            KeyStatus::Revoked
        } else if lists(&entries, Marker::Plain, key)
            || lists(&self.entries(name, Search::For(key)), Marker::Plain, key)
        {
            KeyStatus::Known
        } else if self.entries(name, Search::Whole).iter().any(|entry| entry.marker == Marker::Plain) {
            KeyStatus::Changed
        } else {
            KeyStatus::New
        }
    }

    /// Whether a certificate from a trusted authority is good for this host. If not, its key may still be known.
    fn is_certificate_valid(&self, certificate: &Certificate) -> Result<bool, LoginError> {
        let (names, signed_with) = (certificate.valid_principals(), certificate.signature().algorithm());
        let name = self.settings.host_keys.alias.as_ref().unwrap_or(&self.settings.host);
        // Versions of OpenSSH differ about these.
        if !names.contains(name) && (names.is_empty() || names.iter().any(|name| !pattern::is_literal(name))) {
            return Err(LoginError::NeedsOpenssh("its certificate names no host, or a pattern".into()));
        }
        if !self.settings.algorithms.authorities.contains(&signed_with.as_str()) {
            return Err(LoginError::NeedsOpenssh("its certificate's signature is not of a usual kind".into()));
        }
        Ok(names.contains(name)
            && certificate.cert_type().is_host()
            && certificate.critical_options().is_empty()
            && certificate.validate([&certificate.signature_key().fingerprint(HashAlg::Sha256)]).is_ok())
    }

    fn rejection(&self, key: &PublicKey, problem: &str) -> LoginError {
        let (name, fingerprint) = (self.name(), key.fingerprint(HashAlg::Sha256));
        let files: Vec<_> = self.files().filter(|file| file.exists()).map(|file| file.display().to_string()).collect();
        let files = if files.is_empty() { "no known_hosts file".into() } else { files.join(", ") };
        LoginError::Failed(format!(
            "The key of {name}, {fingerprint}, {problem}. Read: {files}.\nHost key verification failed."
        ))
    }

    fn reject_unless_lenient(&self, key: &PublicKey, problem: &str) -> Result<Verdict, LoginError> {
        if self.settings.host_keys.strictness == Strictness::No {
            Ok(Verdict::Mismatched)
        } else {
            Err(self.rejection(key, problem))
        }
    }

    fn handle_new_key(&self, public: &PublicKey, key: &[u8]) -> Result<Verdict, LoginError> {
        let host_keys = &self.settings.host_keys;
        match (host_keys.strictness, host_keys.user_files.first()) {
            (Strictness::Ask, _) if !self.settings.is_batch && can_ask() => {
                Err(LoginError::NeedsOpenssh("its key is new, and you are to be asked".into()))
            }
            (Strictness::Ask | Strictness::Yes, _) => Err(self.rejection(public, "is not known")),
            (_, None) => Err(LoginError::NeedsOpenssh("its key is new, and UserKnownHostsFile is none".into())),
            (_, Some(file)) => {
                // ssh too goes on when it cannot record the key.
                let _ = self.known.add(file, &self.name(), key, host_keys.hashes);
                Ok(Verdict::Trusted)
            }
        }
    }
}

fn can_ask() -> bool {
    std::fs::File::open("/dev/tty").is_ok()
        || ["SSH_ASKPASS", "DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some())
}
