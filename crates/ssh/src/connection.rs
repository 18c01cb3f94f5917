//! One SSH connection, from a socket or a jump host to a user who is logged in.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use callsheet_connection::Password;
use parking_lot::Mutex;
use russh::client::{self, Config, DisconnectReason, Handle};
use russh::keys::{Algorithm, PublicKeyOrCertificate};
use russh::{SshId, kex};
use tokio::net::{TcpSocket, TcpStream, lookup_host};
use tokio::sync::watch;

use crate::LoginError;
use crate::algorithms::CERTIFIED;
use crate::authenticate::Authentication;
use crate::host_key::{HostKeyVerifier, Verdict};
use crate::identities::KeyFiles;
use crate::known_hosts::KnownHosts;
use crate::settings::Settings;
use crate::socket::{ByteStream, Socket, SocketHandle};

/// Each costs the jump host's sshd a descriptor, of which it often has 1,024.
const MAX_CHANNELS_PER_JUMP: usize = 500;
/// A server that has said less than this has not begun the key exchange.
const MIN_HANDSHAKE_BYTES: u64 = 200;

pub struct Connection {
    pub handle: Handle<Handler>,
    pub socket: Arc<Socket>,
    pub info: Arc<ConnectionInfo>,
    _jump: Option<Arc<Connection>>,
}

#[derive(Default)]
pub struct ConnectionInfo {
    pub exchange: OnceLock<kex::Name>,
    /// Why the connection ended.
    pub disconnect_reason: OnceLock<String>,
    /// Whether the server has closed a channel. A connection that runs a command has only that one.
    pub is_channel_closed: watch::Sender<bool>,
    verdict: OnceLock<Verdict>,
}

pub struct Handler {
    verifier: HostKeyVerifier,
    asked_for: Vec<&'static str>,
    info: Arc<ConnectionInfo>,
}

impl client::Handler for Handler {
    type Error = LoginError;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, LoginError> {
        let verdict = self.verifier.verdict(shown, &self.asked_for)?;
        Ok(!matches!(self.info.verdict.get_or_init(|| verdict), Verdict::AskAgain(_)))
    }

    async fn kex_done(
        &mut self,
        _: Option<&[u8]>,
        names: &russh::Names,
        _: &mut client::Session,
    ) -> Result<(), LoginError> {
        self.info.exchange.get_or_init(|| names.kex);
        Ok(())
    }

    async fn channel_close(&mut self, _: russh::ChannelId, _: &mut client::Session) -> Result<(), LoginError> {
        self.info.is_channel_closed.send_replace(true);
        Ok(())
    }

    async fn disconnected(&mut self, reason: DisconnectReason<LoginError>) -> Result<(), LoginError> {
        let host = &self.verifier.settings.host;
        self.info.disconnect_reason.get_or_init(|| match reason {
            DisconnectReason::ReceivedDisconnect(why) => {
                format!("Received disconnect from {host}: {}", why.message.escape_debug())
            }
            DisconnectReason::Error(LoginError::Protocol(
                russh::Error::KeepaliveTimeout | russh::Error::InactivityTimeout,
            )) => {
                format!("Timeout, server {host} not responding.")
            }
            DisconnectReason::Error(_) => format!("Connection to {host} closed by remote host."),
        });
        Ok(())
    }
}

/// The latest try to reach a jump host, and when it ended.
type Jump = Option<(Result<Arc<Connection>, Arc<LoginError>>, Instant)>;

#[derive(Default)]
pub struct Connector {
    known: Arc<KnownHosts>,
    key_files: KeyFiles,
    jumps: Mutex<HashMap<Settings, Arc<tokio::sync::Mutex<Jump>>>>,
}

impl Connector {
    pub async fn connect(
        &self,
        settings: &Arc<Settings>,
        password: Option<&Password>,
    ) -> Result<Connection, LoginError> {
        let jump = match &settings.jump {
            Some(jump) => Some(Box::pin(self.jump(jump)).await?),
            None => None,
        };
        let verifier = || HostKeyVerifier { settings: settings.clone(), known: self.known.clone() };
        let (mut asked_for, mut may_ask_again) = (verifier().likely_algorithms(), true);
        loop {
            let info = Arc::<ConnectionInfo>::default();
            let events = Handler { verifier: verifier(), asked_for, info: info.clone() };
            let connected = handshake(settings, jump.as_deref(), events).await;
            if let (Some(Verdict::AskAgain(right)), true) = (info.verdict.get(), may_ask_again) {
                (asked_for, may_ask_again) = (right.clone(), false);
                continue;
            }
            let (mut handle, guard) = connected?;
            let is_key_mismatched = !matches!(info.verdict.get(), Some(Verdict::Trusted));
            let key_files = &self.key_files;
            let outcome =
                Authentication { handle: &mut handle, settings, password, key_files, is_key_mismatched }.run().await;
            return match (outcome, info.disconnect_reason.get()) {
                (Ok(()), _) => Ok(Connection { handle, socket: guard.keep(), info, _jump: jump }),
                (Err(LoginError::Failed(why)), Some(disconnect_reason)) => {
                    Err(LoginError::Failed(format!("{disconnect_reason}\n{why}")))
                }
                (Err(_), Some(disconnect_reason)) => Err(LoginError::Failed(disconnect_reason.clone())),
                (Err(why), None) => Err(why),
            };
        }
    }

    /// A password is the host's own secret, so the jump host is never given it.
    async fn jump(&self, settings: &Settings) -> Result<Arc<Connection>, LoginError> {
        let asked = Instant::now();
        let slot = self.jumps.lock().entry(settings.clone()).or_default().clone();
        let mut latest = slot.lock().await;
        let outcome = match &*latest {
            Some((Ok(open), _)) if !open.socket.is_closed() && Arc::strong_count(open) <= MAX_CHANNELS_PER_JUMP => {
                Ok(open.clone())
            }
            // Those who waited for one failure share it.
            Some((Err(why), when)) if *when > asked => Err(why.clone()),
            _ => {
                let outcome = self.connect(&Arc::new(settings.clone()), None).await.map(Arc::new).map_err(Arc::new);
                latest.insert((outcome, Instant::now())).0.clone()
            }
        };
        outcome.map_err(|why| match &*why {
            LoginError::Failed(why) => LoginError::Failed(why.clone()),
            LoginError::NeedsOpenssh(why) => LoginError::NeedsOpenssh(format!("at its jump host, {why}")),
            LoginError::Protocol(error) => LoginError::NeedsOpenssh(format!("at its jump host: {error}")),
        })
    }

    pub async fn close(&self) {
        let slots = std::mem::take(&mut *self.jumps.lock());
        for slot in slots.into_values() {
            if let Some((Ok(connection), _)) = slot.try_lock().ok().and_then(|mut latest| latest.take()) {
                connection.disconnect().await;
            }
        }
    }
}

impl Connection {
    /// Sends a disconnect message, so that the server logs no error.
    pub async fn disconnect(&self) {
        if self.handle.disconnect(russh::Disconnect::ByApplication, "disconnected by user", "").await.is_ok() {
            self.socket.has_sent(u64::MAX).await;
        }
    }
}

/// Closes the socket of a login that fails or is given up, since russh's task would go on waiting for the server.
struct CloseOnDrop(Option<Arc<Socket>>, Arc<Socket>);

impl CloseOnDrop {
    fn keep(mut self) -> Arc<Socket> {
        self.0 = None;
        self.1.clone()
    }
}

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.iter().for_each(|socket| socket.close());
    }
}

async fn with_timeout<T>(settings: &Settings, work: impl Future<Output = T>) -> Option<T> {
    match settings.connect_timeout {
        Some(limit) => tokio::time::timeout(limit, work).await.ok(),
        None => Some(work.await),
    }
}

/// Reaches the server, exchanges keys and checks the server's own.
async fn handshake(
    settings: &Settings,
    jump: Option<&Connection>,
    events: Handler,
) -> Result<(Handle<Handler>, CloseOnDrop), LoginError> {
    let Settings { host, port, .. } = settings;
    let late = || LoginError::Failed(format!("Connection to {host} port {port} timed out during the key exchange"));
    let stream: Box<dyn ByteStream> = match jump {
        None => Box::new(dial(settings).await?),
        Some(jump) => {
            let opening = jump.handle.channel_open_direct_tcpip(host, (*port).into(), "127.0.0.1", 65535);
            let refused =
                |why| LoginError::Failed(format!("The jump host's forwarding failed to {host} port {port}: {why}"));
            Box::new(with_timeout(settings, opening).await.ok_or_else(late)?.map_err(refused)?.into_stream())
        }
    };
    let socket = Socket::new(stream);
    let guard = CloseOnDrop(Some(socket.clone()), socket.clone());
    let config = Arc::new(config(settings, &events.asked_for));
    match with_timeout(settings, client::connect_stream(config, SocketHandle(socket.clone()), events))
        .await
        .ok_or_else(late)?
    {
        Ok(handle) => Ok((handle, guard)),
        Err(LoginError::Protocol(russh::Error::IO(_) | russh::Error::Disconnect))
            if socket.received() < MIN_HANDSHAKE_BYTES =>
        {
            Err(LoginError::Failed(format!("kex_exchange_identification: Connection closed by {host} port {port}")))
        }
        Err(why) => Err(why),
    }
}

async fn dial(settings: &Settings) -> Result<TcpStream, LoginError> {
    let Settings { host, port, .. } = settings;
    let unresolved = |why: &str| LoginError::Failed(format!("ssh: Could not resolve hostname {host}: {why}"));
    let addresses = lookup_host((host.as_str(), *port)).await.map_err(|error| unresolved(&reason(&error)))?;
    let mut failure = unresolved("Address family for hostname not supported");
    for address in addresses.filter(|address| settings.only_ipv6.is_none_or(|ipv6| address.is_ipv6() == ipv6)) {
        let connecting = async {
            let socket = if address.is_ipv6() { TcpSocket::new_v6() } else { TcpSocket::new_v4() }?;
            socket.set_keepalive(settings.tcp_keepalive)?;
            socket.set_nodelay(true)?;
            socket.connect(address).await
        };
        let why = match with_timeout(settings, connecting).await {
            Some(Ok(stream)) => return Ok(stream),
            Some(Err(error)) => reason(&error),
            None => "Connection timed out".into(),
        };
        failure = LoginError::Failed(format!("ssh: connect to host {host} port {port}: {why}"));
    }
    Err(failure)
}

/// The system's own words.
fn reason(error: &io::Error) -> String {
    let text = error.to_string();
    text.rsplit(": ").next().and_then(|text| text.split(" (os error").next()).unwrap_or_default().to_owned()
}

fn config(settings: &Settings, host_keys: &[&str]) -> Config {
    fn named<'a, T: TryFrom<&'a str>>(names: &[&'a str]) -> Vec<T> {
        names.iter().filter_map(|name| T::try_from(name).ok()).collect()
    }
    let algorithms = &settings.algorithms;
    let extensions = [kex::EXTENSION_SUPPORT_AS_CLIENT, kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT];
    // russh puts all certificates before all keys, so those that belong after a key are left out.
    let certified = host_keys.iter().map_while(|name| name.strip_suffix(CERTIFIED));
    let plain = host_keys.iter().filter(|name| !name.ends_with(CERTIFIED));
    let mut config = Config::default();
    config.client_id = SshId::Standard(concat!("SSH-2.0-callsheet_", env!("CARGO_PKG_VERSION")).into());
    config.preferred.kex = [named(&algorithms.exchanges), extensions.to_vec()].concat().into();
    config.preferred.key = plain.flat_map(|name| Algorithm::new(name)).collect();
    config.preferred.host_key_certificates = certified.flat_map(Algorithm::new).collect();
    config.preferred.cipher = named(&algorithms.ciphers).into();
    config.preferred.mac = named(&algorithms.macs).into();
    config.keepalive_interval = settings.alive_interval;
    config.keepalive_max = settings.alive_count.max(1) as usize;
    // russh sends no keepalive while it waits to write.
    let intervals = settings.alive_count.saturating_add(2);
    config.inactivity_timeout = settings.alive_interval.and_then(|interval| interval.checked_mul(intervals));
    // Nobody reads during an upload, while notices of the server's window pile up.
    config.channel_buffer_size = 1 << 14;
    config
}
