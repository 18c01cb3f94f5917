//! The keys and certificates to offer, in OpenSSH's order, and who signs for each.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::ssh_encoding::Encode;
use russh::keys::{Certificate, HashAlg, PrivateKey, PublicKey, decode_secret_key, signature};
use tokio::net::UnixStream;

use crate::files::Cache;
use crate::settings::AuthSettings;

pub type Agent = AgentClient<UnixStream>;

#[derive(Default)]
pub struct KeyFiles(Cache<KeyFile>);

#[derive(Default)]
struct KeyFile {
    public: Option<AgentIdentity>,
    /// Absent if it has a passphrase, or lies open to others.
    private: Option<Arc<PrivateKey>>,
}

#[derive(Clone)]
pub enum KeySource {
    Agent,
    File(Arc<PrivateKey>),
    /// Only OpenSSH can use this file.
    Locked(PathBuf),
}

pub struct Identity {
    /// Absent if not even the public half can be read.
    pub public: Option<AgentIdentity>,
    pub source: KeySource,
}

fn parse(text: &str, metadata: &std::fs::Metadata) -> KeyFile {
    if !text.contains("PRIVATE KEY") {
        let certificate = Certificate::from_openssh(text.trim()).map(AgentIdentity::from);
        let public = certificate.or_else(|_| PublicKey::from_openssh(text.trim()).map(AgentIdentity::from));
        return KeyFile { public: public.ok(), private: None };
    }
    let key = PrivateKey::from_openssh(text).ok().or_else(|| decode_secret_key(text, None).ok());
    let is_exposed = metadata.uid() == rustix::process::getuid().as_raw() && metadata.mode() & 0o77 != 0;
    KeyFile {
        public: key.as_ref().map(|key| key.public_key().clone().into()),
        private: key.filter(|key| !key.is_encrypted() && !is_exposed).map(Arc::new),
    }
}

fn is_certificate(identity: &AgentIdentity) -> bool {
    matches!(identity, AgentIdentity::Certificate { .. })
}

fn has_same_key(one: &AgentIdentity, other: &AgentIdentity) -> bool {
    one.public_key().key_data() == other.public_key().key_data()
}

fn is_same(one: &AgentIdentity, other: &AgentIdentity) -> bool {
    use AgentIdentity::Certificate;
    match (one, other) {
        (Certificate { certificate: one, .. }, Certificate { certificate: other, .. }) => one.nonce() == other.nonce(),
        _ => is_certificate(one) == is_certificate(other) && has_same_key(one, other),
    }
}

impl KeyFiles {
    fn read(&self, path: &Path, suffix: &str) -> Option<Arc<KeyFile>> {
        let mut path = path.as_os_str().to_owned();
        path.push(suffix);
        self.0.get(Path::new(&path), parse).ok()
    }

    fn configured(&self, auth: &AuthSettings) -> Vec<Identity> {
        let mut identities = Vec::new();
        let public = |path: &Path, suffix| self.read(path, suffix)?.public.clone();
        for path in &auth.key_files {
            let source = self.read(path, "").and_then(|file| file.private.clone());
            let source = source.map_or_else(|| KeySource::Locked(path.clone()), KeySource::File);
            let key = public(path, "").or_else(|| public(path, ".pub"));
            if key.is_some() || path.exists() {
                identities.push(Identity { public: key, source: source.clone() });
            }
            let certificate = public(path, "-cert.pub").filter(|_| auth.certificate_files.is_empty());
            identities.extend(certificate.map(|it| Identity { public: Some(it), source }));
        }
        for path in &auth.certificate_files {
            let Some(certificate) = public(path, "").filter(is_certificate) else { continue };
            let is_its_key = |key: &&Identity| key.public.as_ref().is_some_and(|key| has_same_key(key, &certificate));
            let source =
                identities.iter().find(is_its_key).map_or(KeySource::Locked(path.clone()), |it| it.source.clone());
            identities.push(Identity { public: Some(certificate), source });
        }
        identities
    }

    /// First what is both configured and in the agent, then the rest of the agent's, then the other files.
    pub fn identities(&self, auth: &AuthSettings, in_agent: &[AgentIdentity]) -> Vec<Identity> {
        let (mut files, mut both, mut others) = (self.configured(auth), Vec::new(), Vec::new());
        for held in in_agent {
            let identity = Identity { public: Some(held.clone()), source: KeySource::Agent };
            match files.iter().position(|file| file.public.as_ref().is_some_and(|public| is_same(public, held))) {
                // An agent signs for one login at a time, so a file that we can read is quicker.
                Some(place) => both.push(Some(files.remove(place)).filter(Identity::is_readable).unwrap_or(identity)),
                None if auth.only_key_files => {}
                None => others.push(identity),
            }
        }
        for file in files.iter_mut().filter(|file| !file.is_readable()) {
            if file.public.as_ref().is_some_and(|public| in_agent.iter().any(|held| has_same_key(public, held))) {
                file.source = KeySource::Agent;
            }
        }
        both.into_iter().chain(others).chain(files).collect()
    }
}

impl Identity {
    fn is_readable(&self) -> bool {
        matches!(self.source, KeySource::File(_))
    }
}

/// Signs once the server has said that it would accept the key.
pub struct Signer<'a> {
    pub source: &'a KeySource,
    pub agent: Option<&'a mut Agent>,
    pub in_agent: &'a [AgentIdentity],
}

pub struct CannotSign;

impl From<russh::SendError> for CannotSign {
    fn from(_: russh::SendError) -> Self {
        Self
    }
}

impl russh::Signer for Signer<'_> {
    type Error = CannotSign;

    async fn auth_sign(
        &mut self,
        identity: &AgentIdentity,
        hash: Option<HashAlg>,
        mut message: Vec<u8>,
    ) -> Result<Vec<u8>, CannotSign> {
        match (self.source, &mut self.agent) {
            _ if identity.public_key().algorithm().as_str().starts_with("sk-") => Err(CannotSign),
            (KeySource::File(key), _) => {
                let signature = match key.key_data().rsa() {
                    Some(pair) => signature::Signer::try_sign(&(pair, hash), &message),
                    None => signature::Signer::try_sign(&**key, &message),
                };
                signature.map_err(|_| CannotSign)?.encode_prefixed(&mut message).map_err(|_| CannotSign)?;
                Ok(message)
            }
            (KeySource::Agent, Some(agent)) => {
                let held = self.in_agent.iter().find(|held| is_same(held, identity));
                let held = held.or_else(|| self.in_agent.iter().find(|held| has_same_key(held, identity)));
                agent.sign_request(held.ok_or(CannotSign)?, hash, message).await.map_err(|_| CannotSign)
            }
            _ => Err(CannotSign),
        }
    }
}
