//! An SSH client inside this process. It does what OpenSSH would do for a host, or leaves that host to OpenSSH.

mod algorithms;
mod authenticate;
mod channel;
mod connection;
mod files;
mod host_key;
mod identities;
mod keywords;
mod known_hosts;
mod pattern;
mod resolve;
mod settings;
mod syntax;
#[cfg(test)]
mod tests;
mod wire;

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use callsheet_connection::{Password, Ssh, while_blocked};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

use crate::stream::{Deadline, Stream};
use channel::{GRACE, Remote, until};
pub use settings::Settings;

/// Why there is no login. No command has been sent.
#[derive(Debug)]
pub enum Refusal {
    /// OpenSSH would fail too, in much these words.
    Failed(String),
    NeedsOpenssh(String),
    /// russh and the server did not understand each other.
    Broken(russh::Error),
}

impl From<russh::Error> for Refusal {
    fn from(error: russh::Error) -> Self {
        Self::Broken(error)
    }
}

/// A few threads carry every connection. They start with the first login.
static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().thread_name("ssh").enable_all().build());

static ACCOUNT: LazyLock<Option<files::Account>> = LazyLock::new(files::Account::current);

#[derive(Default)]
struct Signals {
    is_closed: watch::Sender<bool>,
    /// Each connection holds a receiver until it has ended.
    open: watch::Sender<()>,
}

#[derive(Default)]
pub struct Client {
    configs: resolve::Configs,
    connector: Arc<connection::Connector>,
    signals: Arc<Signals>,
}

/// A login and its command. They run on the runtime's threads, which spares the caller's stack and a handover at each step.
struct Errand {
    connector: Arc<connection::Connector>,
    signals: Arc<Signals>,
    settings: Arc<Settings>,
    password: Option<Password>,
    command: String,
    terminal: bool,
    /// Makes closing the client wait for it.
    _open: watch::Receiver<()>,
}

impl Errand {
    async fn run(self, deadline: Deadline) -> Result<Started, Refusal> {
        let mut is_closed = self.signals.is_closed.subscribe();
        tokio::select! {
            biased;
            _ = is_closed.wait_for(|it| *it) => Err(Refusal::Failed("the run was stopped".into())),
            outcome = Box::pin(self.start()) => outcome,
            () = until(deadline) => Err(Refusal::Failed("the login did not finish in time".into())),
        }
    }

    async fn start(&self) -> Result<Started, Refusal> {
        let Self { connector, signals, settings, password, command, terminal, .. } = self;
        let connection = connector.connect(settings, password.as_ref()).await?;
        let key_exchange = connection.facts.exchange.get().map_or("", AsRef::as_ref).to_owned();
        let remote = Remote::start(connection, &settings.environment, command, *terminal, signals).await?;
        Ok(Started { stream: Arc::new(remote), key_exchange })
    }
}

pub struct Started {
    pub stream: Arc<dyn Stream>,
    pub key_exchange: String,
}

impl Client {
    /// What ssh would make of these arguments, or why only it can honour them.
    pub fn settings(&self, ssh: &Ssh, arguments: &[String]) -> Result<Arc<Settings>, String> {
        if !["", "ssh", "/usr/bin/ssh"].contains(&ssh.executable.as_str()) {
            return Err("ssh_executable is set".into());
        }
        let account = ACCOUNT.as_ref().ok_or("this account's home is unknown")?;
        settings::Source { configs: &self.configs, account }.settings(arguments, &ssh.host).map(Arc::new)
    }

    pub fn start(
        &self,
        (ssh, settings): (&Ssh, &Arc<Settings>),
        command: &str,
        terminal: bool,
        deadline: Deadline,
    ) -> Result<Started, Refusal> {
        let runtime = RUNTIME.as_ref().map_err(|error| Refusal::NeedsOpenssh(error.to_string()))?;
        let errand = Errand {
            connector: self.connector.clone(),
            signals: self.signals.clone(),
            settings: settings.clone(),
            password: ssh.password.clone(),
            command: command.to_owned(),
            terminal,
            _open: self.signals.open.subscribe(),
        };
        let running = runtime.spawn(errand.run(deadline));
        while_blocked(|| runtime.block_on(running))
            .map_err(|crash| Refusal::Failed(format!("internal error in the built-in client: {crash}")))?
    }

    pub fn close(&self) {
        let was_closed = self.signals.is_closed.send_replace(true);
        if let Some(Ok(runtime)) = LazyLock::get(&RUNTIME).filter(|_| !was_closed || !self.signals.open.is_closed()) {
            runtime.block_on(async {
                self.signals.open.closed().await;
                tokio::select! { () = self.connector.close() => {}, () = until(Some(Instant::now() + GRACE / 4)) => {} }
            });
        }
    }
}

impl Settings {
    /// Tells apart the servers that count our logins against their `MaxStartups`.
    pub fn server(&self) -> String {
        format!("{} {} {}", self.host, self.port, self.jump.as_ref().map(|jump| jump.server()).unwrap_or_default())
    }
}
