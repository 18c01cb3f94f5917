//! An SSH client inside this process. It does what OpenSSH would do for a host, or leaves that host to OpenSSH.
//!
//! [`Client::settings`] reads ssh's arguments and `ssh_config` into one host's [`Settings`], or says why only OpenSSH
//! can honour them. [`Client::start`] logs in with those, and gives the remote command as a blocking `Stream`.
//! Connections are russh's, on a small tokio runtime. [`Client::route`] reads the same files for a login that OpenSSH
//! makes.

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
mod route;
mod settings;
mod socket;
mod syntax;
#[cfg(test)]
mod tests;

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use callsheet_connection::{Password, Ssh, while_blocked};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

use callsheet_connection::stream::{Deadline, Stream};
use channel::{EXIT_TIMEOUT, RemoteCommand, until};
pub use route::Route;
pub use settings::Settings;

/// Why there is no login. No command has been sent.
#[derive(Debug)]
pub enum LoginError {
    /// OpenSSH would fail too, in much these words.
    Failed(String),
    NeedsOpenssh(String),
    /// russh and the server did not understand each other.
    Protocol(russh::Error),
}

impl From<russh::Error> for LoginError {
    fn from(error: russh::Error) -> Self {
        Self::Protocol(error)
    }
}

/// A few threads carry every connection. They start with the first login.
static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().thread_name("ssh").enable_all().build());

static ACCOUNT: LazyLock<Option<files::Account>> = LazyLock::new(files::Account::current);

#[derive(Default)]
struct Shutdown {
    is_closed: watch::Sender<bool>,
    /// Each connection holds a receiver until it has ended.
    open: watch::Sender<()>,
}

#[derive(Default)]
pub struct Client {
    configs: resolve::Configs,
    connector: Arc<connection::Connector>,
    shutdown: Arc<Shutdown>,
}

/// A login and its command. They run on the runtime's threads, which spares the caller's stack and a handover at each
/// step.
struct LoginJob {
    connector: Arc<connection::Connector>,
    shutdown: Arc<Shutdown>,
    settings: Arc<Settings>,
    password: Option<Password>,
    command: String,
    terminal: bool,
    /// Makes closing the client wait for it.
    _open: watch::Receiver<()>,
}

impl LoginJob {
    async fn run(self, deadline: Deadline) -> Result<Started, LoginError> {
        let mut is_closed = self.shutdown.is_closed.subscribe();
        tokio::select! {
            biased;
            _ = is_closed.wait_for(|it| *it) => Err(LoginError::Failed("the run was stopped".into())),
            outcome = Box::pin(self.start()) => outcome,
            () = until(deadline) => Err(LoginError::Failed("the login did not finish in time".into())),
        }
    }

    async fn start(&self) -> Result<Started, LoginError> {
        let Self { connector, shutdown, settings, password, command, terminal, .. } = self;
        let connection = connector.connect(settings, password.as_ref()).await?;
        let key_exchange = connection.info.exchange.get().map_or("", AsRef::as_ref).to_owned();
        let remote = RemoteCommand::start(connection, &settings.environment, command, *terminal, shutdown).await?;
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
        if ssh.password.is_some() && ssh.password_prompt.as_ref().is_some_and(|prompt| !prompt.is_empty()) {
            return Err("sshpass_prompt is set".into());
        }
        let account = ACCOUNT.as_ref().ok_or("this account's home is unknown")?;
        settings::ConfigSource { configs: &self.configs, account }.settings(arguments, &ssh.host).map(Arc::new)
    }

    /// `None` if only OpenSSH can tell, as with `Match exec`.
    pub fn route(&self, host: &str, arguments: &[String]) -> Option<Route> {
        Route::find(&self.configs, ACCOUNT.as_ref()?, &syntax::CommandLine::parse(arguments).ok()?, host)
    }

    pub fn start(
        &self,
        (ssh, settings): (&Ssh, &Arc<Settings>),
        command: &str,
        terminal: bool,
        deadline: Deadline,
    ) -> Result<Started, LoginError> {
        let runtime = RUNTIME.as_ref().map_err(|error| LoginError::NeedsOpenssh(error.to_string()))?;
        let job = LoginJob {
            connector: self.connector.clone(),
            shutdown: self.shutdown.clone(),
            settings: settings.clone(),
            password: ssh.password.clone(),
            command: command.to_owned(),
            terminal,
            _open: self.shutdown.open.subscribe(),
        };
        let running = runtime.spawn(job.run(deadline));
        while_blocked(|| runtime.block_on(running))
            .map_err(|crash| LoginError::Failed(format!("internal error in the built-in client: {crash}")))?
    }

    pub fn close(&self) {
        let was_closed = self.shutdown.is_closed.send_replace(true);
        if let Some(Ok(runtime)) = LazyLock::get(&RUNTIME).filter(|_| !was_closed || !self.shutdown.open.is_closed()) {
            runtime.block_on(async {
                self.shutdown.open.closed().await;
                tokio::select! { () = self.connector.close() => {}, () = until(Some(Instant::now() + EXIT_TIMEOUT / 4)) => {} }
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
