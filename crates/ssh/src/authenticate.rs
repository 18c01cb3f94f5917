//! Proving who the user is: keys, certificates, and a password asked for in either way.

use std::collections::VecDeque;

use callsheet_connection::Password;
use russh::client::{AuthResult, Handle, KeyboardInteractiveAuthResponse as Interactive};
use russh::keys::agent::AgentIdentity;
use russh::keys::{Algorithm, HashAlg};
use russh::{MethodKind, MethodSet};

use crate::LoginError;
use crate::connection::Handler;
use crate::host_key::rsa_bits;
use crate::identities::{Agent, Identity, KeyFiles, KeySource, Signer};
use crate::settings::Settings;

/// A server that goes on asking is not going to be content with the password.
const MAX_PROMPT_ROUNDS: usize = 4;

pub struct Authentication<'a> {
    pub handle: &'a mut Handle<Handler>,
    pub settings: &'a Settings,
    pub password: Option<&'a Password>,
    pub key_files: &'a KeyFiles,
    /// Whether the host's key was wrong.
    pub is_key_mismatched: bool,
}

#[derive(Default)]
struct Keys {
    agent: Option<Agent>,
    in_agent: Vec<AgentIdentity>,
    untried: VecDeque<Identity>,
    /// Why OpenSSH might get in with a key that we passed over.
    skipped: Option<String>,
}

impl Authentication<'_> {
    pub async fn run(&mut self) -> Result<(), LoginError> {
        let Settings { user, host, auth, .. } = self.settings;
        let mut outcome = self.handle.authenticate_none(user).await?;
        if outcome.success() {
            return Ok(());
        }
        let (mut keys, mut tried, mut offered) = (self.keys().await, Vec::new(), MethodSet::empty());
        while let AuthResult::Failure { remaining_methods, .. } = outcome {
            if remaining_methods.is_empty() {
                break;
            }
            offered = remaining_methods;
            let is_left = |method: &MethodKind| match method {
                MethodKind::PublicKey => !keys.untried.is_empty(),
                _ => !self.is_key_mismatched && !tried.contains(method),
            };
            let mut methods = auth.methods.iter().filter_map(|name| name.parse().ok());
            let Some(method) = methods.find(|method| offered.contains(method) && is_left(method)) else { break };
            tried.push(method);
            outcome = match (method, self.password) {
                (MethodKind::PublicKey, _) => self.next_key(&mut keys, &offered).await?,
                (_, None) => return Err(LoginError::NeedsOpenssh("it may ask you for a password".into())),
                (MethodKind::Password, Some(password)) => self.handle.authenticate_password(user, &password.0).await?,
                (_, Some(password)) => self.interactive(password).await?,
            };
            if outcome.success() {
                return Ok(());
            }
        }
        if offered.is_empty() {
            return Err(LoginError::NeedsOpenssh("it offers no way of logging in that the built-in client has".into()));
        }
        // A second try with a wrong password would help to lock the account.
        if let Some(why) = keys.skipped.filter(|_| tried.iter().all(|method| *method == MethodKind::PublicKey)) {
            return Err(LoginError::NeedsOpenssh(why));
        }
        let offered: Vec<&str> = offered.iter().map(Into::into).collect();
        let mismatch =
            if self.is_key_mismatched { "The host's key is not the known one, so no password was sent.\n" } else { "" };
        Err(LoginError::Failed(format!("{mismatch}{user}@{host}: Permission denied ({}).", offered.join(","))))
    }

    async fn keys(&self) -> Keys {
        let mut keys = Keys::default();
        if let Some(socket) = &self.settings.auth.agent
            && let Ok(mut agent) = Agent::connect_uds(socket).await
        {
            // So that the agent can hold a key to the destinations that it was added for.
            if let Some(binding) = self.handle.agent_session_binding() {
                let _ = agent.bind_session(binding, false).await;
            }
            match agent.request_identities().await {
                Ok(identities) => (keys.in_agent, keys.agent) = (identities, Some(agent)),
                Err(_) => keys.skipped = Some("ssh-agent's keys cannot be read".into()),
            }
        }
        keys.untried = self.key_files.identities(&self.settings.auth, &keys.in_agent).into();
        keys
    }

    async fn next_key(&mut self, keys: &mut Keys, offered: &MethodSet) -> Result<AuthResult, LoginError> {
        while let Some(Identity { public, source }) = keys.untried.pop_front() {
            let needs_openssh = match &source {
                KeySource::Locked(path) => format!("{} has a passphrase, or cannot be used as it is", path.display()),
                _ => "its key is held in hardware, or ssh-agent did not sign".into(),
            };
            let Some(public) = public else {
                keys.skipped = Some(needs_openssh);
                continue;
            };
            let Some(hash) = self.signature_hash(&public).await? else {
                keys.skipped = Some("a key is of a kind that the built-in client may not use there".into());
                continue;
            };
            let mut signer = Signer { source: &source, agent: keys.agent.as_mut(), in_agent: &keys.in_agent };
            let (handle, user) = (&mut *self.handle, &self.settings.user);
            let outcome = match public {
                AgentIdentity::PublicKey { key, .. } => {
                    handle.authenticate_publickey_with(user, key, hash, &mut signer).await
                }
                AgentIdentity::Certificate { certificate, .. } => {
                    handle.authenticate_certificate_with(user, certificate, hash, &mut signer).await
                }
            };
            return outcome.map_err(|_| LoginError::NeedsOpenssh(needs_openssh));
        }
        Ok(AuthResult::Failure { remaining_methods: offered.clone(), partial_success: false })
    }

    /// `None` if the settings or the server allow no signature by this key. Only RSA has a choice of hash.
    async fn signature_hash(&mut self, identity: &AgentIdentity) -> Result<Option<Option<HashAlg>>, LoginError> {
        let key = identity.public_key();
        let is_allowed = |algorithm: Algorithm| {
            let name = match identity {
                AgentIdentity::Certificate { .. } => algorithm.to_certificate_type(),
                AgentIdentity::PublicKey { .. } => algorithm.to_string(),
            };
            self.settings.algorithms.user_keys.contains(&name.as_str())
        };
        let Some(bits) = rsa_bits(key.key_data()) else { return Ok(is_allowed(key.algorithm()).then_some(None)) };
        let hashes = match self.handle.best_supported_rsa_hash().await?.flatten() {
            _ if bits < self.settings.min_rsa_bits => &[][..],
            Some(HashAlg::Sha512) => &[HashAlg::Sha512, HashAlg::Sha256],
            Some(_) => &[HashAlg::Sha256],
            None => &[],
        };
        Ok(hashes.iter().map(|hash| Some(*hash)).find(|hash| is_allowed(Algorithm::Rsa { hash: *hash })))
    }

    async fn interactive(&mut self, password: &Password) -> Result<AuthResult, LoginError> {
        let mut response = self.handle.authenticate_keyboard_interactive_start(&self.settings.user, None).await?;
        for _ in 0..=MAX_PROMPT_ROUNDS {
            match response {
                Interactive::Success => return Ok(AuthResult::Success),
                Interactive::Failure { remaining_methods, partial_success } => {
                    return Ok(AuthResult::Failure { remaining_methods, partial_success });
                }
                Interactive::InfoRequest { prompts, .. } => {
                    let answers = vec![password.0.clone(); prompts.len()];
                    response = self.handle.authenticate_keyboard_interactive_respond(answers).await?;
                }
            }
        }
        Ok(AuthResult::Failure { remaining_methods: MethodSet::empty(), partial_success: false })
    }
}
