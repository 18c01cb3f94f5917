//! Whether a server is the host that was meant, decided as OpenSSH decides it.

use std::path::PathBuf;
use std::sync::Arc;

use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Certificate, HashAlg, PublicKey, PublicKeyOrCertificate};

use super::algorithms::{CERTIFIED, key_type};
use super::known_hosts::{Entry, KnownHosts, Marker, Search, type_of};
use super::settings::{Settings, Strictness};
use super::{Refusal, pattern};

pub enum Verdict {
    Trusted,
    /// The key is wrong, and the user said to go on. No password may be sent.
    Doubted,
    /// The server may have a key of a known type, which these algorithms would bring out.
    AskAgain(Vec<&'static str>),
}

enum Standing {
    Known,
    New,
    Changed,
    Revoked,
}

pub struct Judge {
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

impl Judge {
    /// What `known_hosts` calls the host.
    fn name(&self) -> String {
        let Settings { host, port, trust, .. } = &*self.settings;
        trust.alias.clone().unwrap_or_else(|| if *port == 22 { host.clone() } else { format!("[{host}]:{port}") })
    }

    fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.settings.trust.user_files.iter().chain(&self.settings.trust.global_files)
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
    pub fn verdict(&self, shown: &PublicKeyOrCertificate, asked_for: &[&str]) -> Result<Verdict, Refusal> {
        let (public, name) = (shown.public_key(), self.name());
        if rsa_bits(public.key_data()).is_some_and(|bits| bits < self.settings.fewest_rsa_bits) {
            return Err(Refusal::Failed("Bad server host key: Invalid key length".into()));
        }
        let key = encoded(public.key_data());
        // A port's own entry is missing from files that were written for port 22.
        let bare = Some(&self.settings.host).filter(|host| **host != name && self.settings.trust.alias.is_none());
        if let Some(certificate) = shown.certificate() {
            for name in [&name].into_iter().chain(bare) {
                let (entries, signer) = (self.entries(name, Search::Quick), encoded(certificate.signature_key()));
                if lists(&entries, Marker::Revoked, &signer) || lists(&entries, Marker::Revoked, &key) {
                    return self.distrust(&public, "is revoked");
                }
                if lists(&entries, Marker::Authority, &signer) {
                    if self.vouches(certificate)? {
                        return Ok(Verdict::Trusted);
                    }
                    break;
                }
            }
        }
        let standing = self.standing(&name, &key);
        if matches!(standing, Standing::New | Standing::Changed) {
            let right = self.algorithms(&self.entries(&name, Search::Quick), &[]);
            let favourite = right.iter().find(|name| !name.ends_with(CERTIFIED)).map(|name| key_type(name));
            if right != asked_for && favourite != Some(type_of(&key)) {
                return Ok(Verdict::AskAgain(right));
            }
        }
        match standing {
            Standing::Known => Ok(Verdict::Trusted),
            Standing::Revoked => self.distrust(&public, "is revoked"),
            Standing::Changed => self.distrust(&public, "is not the known one: REMOTE HOST IDENTIFICATION HAS CHANGED"),
            Standing::New => match bare.map(|name| self.standing(name, &key)) {
                Some(Standing::Known) => Ok(Verdict::Trusted),
                Some(Standing::Revoked) => self.distrust(&public, "is revoked"),
                _ => self.meet(&public, &key),
            },
        }
    }

    fn standing(&self, name: &str, key: &[u8]) -> Standing {
        let entries = self.entries(name, Search::Quick);
        if lists(&entries, Marker::Revoked, key) {
            Standing::Revoked
        } else if lists(&entries, Marker::Plain, key)
            || lists(&self.entries(name, Search::For(key)), Marker::Plain, key)
        {
            Standing::Known
        } else if self.entries(name, Search::Whole).iter().any(|entry| entry.marker == Marker::Plain) {
            Standing::Changed
        } else {
            Standing::New
        }
    }

    /// Whether a certificate from a trusted authority is good for this host. If not, its key may still be known.
    fn vouches(&self, certificate: &Certificate) -> Result<bool, Refusal> {
        let (names, signed_with) = (certificate.valid_principals(), certificate.signature().algorithm());
        let name = self.settings.trust.alias.as_ref().unwrap_or(&self.settings.host);
        // Versions of OpenSSH differ about these.
        if !names.contains(name) && (names.is_empty() || names.iter().any(|name| !pattern::is_literal(name))) {
            return Err(Refusal::NeedsOpenssh("its certificate names no host, or a pattern".into()));
        }
        if !self.settings.algorithms.authorities.contains(&signed_with.as_str()) {
            return Err(Refusal::NeedsOpenssh("its certificate's signature is not of a usual kind".into()));
        }
        Ok(names.contains(name)
            && certificate.cert_type().is_host()
            && certificate.critical_options().is_empty()
            && certificate.validate([&certificate.signature_key().fingerprint(HashAlg::Sha256)]).is_ok())
    }

    fn refusal(&self, key: &PublicKey, fault: &str) -> Refusal {
        let (name, fingerprint) = (self.name(), key.fingerprint(HashAlg::Sha256));
        let files: Vec<_> = self.files().filter(|file| file.exists()).map(|file| file.display().to_string()).collect();
        let files = if files.is_empty() { "no known_hosts file".into() } else { files.join(", ") };
        Refusal::Failed(format!(
            "The key of {name}, {fingerprint}, {fault}. Read: {files}.\nHost key verification failed."
        ))
    }

    fn distrust(&self, key: &PublicKey, fault: &str) -> Result<Verdict, Refusal> {
        if self.settings.trust.strictness == Strictness::No {
            Ok(Verdict::Doubted)
        } else {
            Err(self.refusal(key, fault))
        }
    }

    fn meet(&self, public: &PublicKey, key: &[u8]) -> Result<Verdict, Refusal> {
        let trust = &self.settings.trust;
        match (trust.strictness, trust.user_files.first()) {
            (Strictness::Ask, _) if !self.settings.is_batch && can_ask() => {
                Err(Refusal::NeedsOpenssh("its key is new, and you are to be asked".into()))
            }
            (Strictness::Ask | Strictness::Yes, _) => Err(self.refusal(public, "is not known")),
            (_, None) => Err(Refusal::NeedsOpenssh("its key is new, and UserKnownHostsFile is none".into())),
            (_, Some(file)) => {
                // ssh too goes on when it cannot record the key.
                let _ = self.known.add(file, &self.name(), key, trust.hashes);
                Ok(Verdict::Trusted)
            }
        }
    }
}

fn can_ask() -> bool {
    std::fs::File::open("/dev/tty").is_ok()
        || ["SSH_ASKPASS", "DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some())
}
