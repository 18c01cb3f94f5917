//! Starts a command on a host: picks the client, and waits until the limits allow another login.

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use callsheet_connection::{LinkError, Login, Ssh};
use parking_lot::Mutex;

use crate::connection_limit::{ConnectionLimit, ConnectionPermit};
use crate::login_limit::{LoginLimit, LoginPermit};
use crate::process::Processes;
use crate::{Client, Options, openssh};
use callsheet_connection::stream::{Deadline, Stream};
use callsheet_ssh::{self as builtin, LoginError, Settings};

pub struct Dialer {
    pub options: Options,
    pub processes: Arc<Processes>,
    pub connection_limit: Arc<ConnectionLimit>,
    login_limit: LoginLimit,
    /// Also reads `ssh_config` for the logins that OpenSSH makes.
    builtin: builtin::Client,
    noted: Mutex<HashSet<String>>,
    is_builtin_chosen: OnceLock<bool>,
}

/// A running command.
pub struct RunningCommand {
    pub stream: Arc<dyn Stream>,
    /// To be dropped once the login is over, which only the command's first output shows.
    pub login_permit: Option<LoginPermit>,
    pub _connection_permit: Option<ConnectionPermit>,
}

/// For the debug log, which must not show a login's password.
pub fn host_of(login: &Login) -> &str {
    match login {
        Login::Local => "local",
        Login::Ssh(ssh) => &ssh.host,
    }
}

pub fn stopped() -> LinkError {
    LinkError::Unreachable("The run was stopped".into())
}

pub fn ssh_failed(stderr: &str) -> LinkError {
    LinkError::Unreachable(format!("Failed to connect to the host via ssh: {stderr}"))
}

/// How long a login may be silent. At a terminal, ssh may be waiting for the user to accept a key or type a passphrase.
pub fn login_timeout(ssh: &Ssh) -> Duration {
    Duration::from_secs(if io::stdin().is_terminal() { 600 } else { 60 } + 2 * u64::from(ssh.timeout_seconds))
}

fn has_passed(deadline: Deadline) -> bool {
    deadline.is_some_and(|deadline| Instant::now() >= deadline)
}

impl Dialer {
    pub fn new(options: Options) -> Self {
        // First, since it raises the file limit.
        let processes = Processes::new();
        Self {
            processes,
            connection_limit: ConnectionLimit::new(options.max_sessions),
            login_limit: LoginLimit::new(options.max_logins),
            builtin: builtin::Client::default(),
            noted: Mutex::default(),
            is_builtin_chosen: OnceLock::new(),
            options,
        }
    }

    /// Starts a command for the login's shell. On an error, it has not been sent.
    pub fn start(
        &self,
        login: &Login,
        command: &str,
        terminal: bool,
        deadline: Deadline,
    ) -> Result<RunningCommand, LinkError> {
        let Login::Ssh(ssh) = login else {
            let (mut shell, connection_permit) = (Command::new("/bin/sh"), self.connection_permit(false, deadline)?);
            shell.arg("-c").arg(callsheet_bytes::to_os(command)).process_group(0);
            return Ok(RunningCommand {
                stream: self.spawn(shell, None)?,
                login_permit: None,
                _connection_permit: Some(connection_permit),
            });
        };
        let mut options = openssh::options(ssh)?;
        if let Some(client) = self.builtin_client() {
            let why = match client.settings(ssh, &options) {
                Ok(settings) => match self.start_builtin(client, (ssh, &settings), command, terminal, deadline)? {
                    Ok(running) => return Ok(running),
                    Err(why) => why,
                },
                Err(why) => why,
            };
            let text = format!("{} goes through OpenSSH: {why}", ssh.host.escape_debug());
            if self.noted.lock().insert(text.clone()) {
                self.note(1, &text);
            }
        }
        let route = self.builtin.route(&ssh.host, &options);
        // An argument would override ssh_config, so the default is added only where that is known to have none.
        if route.as_ref().is_some_and(|route| !route.sets_keepalive) {
            options.extend(openssh::DEFAULT_KEEPALIVE.map(String::from));
        }
        // Logins that may pass through any server count as passing through the same one.
        let server = route.and_then(|route| route.first_server).unwrap_or_default();
        let (login_permit, connection_permit) =
            (self.login_limit.acquire(server, deadline)?, self.connection_permit(false, deadline)?);
        self.note_login(ssh, &options, "OpenSSH");
        let (command, held) = openssh::command(ssh, &options, command, terminal, &self.options.askpass)?;
        Ok(RunningCommand {
            stream: self.spawn(command, held)?,
            login_permit: Some(login_permit),
            _connection_permit: Some(connection_permit),
        })
    }

    /// The inner error says why OpenSSH is needed after all.
    fn start_builtin(
        &self,
        client: &builtin::Client,
        (ssh, settings): (&Ssh, &Arc<Settings>),
        command: &str,
        terminal: bool,
        deadline: Deadline,
    ) -> Result<Result<RunningCommand, String>, LinkError> {
        let (login_permit, connection_permit) =
            (self.login_limit.acquire(settings.server(), deadline)?, self.connection_permit(true, deadline)?);
        self.note_login(ssh, &openssh::options(ssh)?, "the built-in client");
        let until = deadline.into_iter().fold(Instant::now() + login_timeout(ssh), Instant::min);
        match client.start((ssh, settings), command, terminal, Some(until)) {
            Ok(builtin::Started { stream, key_exchange }) => {
                self.note(3, &format!("{}: logged in by the built-in client, with {key_exchange}", ssh.host));
                Ok(Ok(RunningCommand {
                    stream,
                    login_permit: Some(login_permit),
                    _connection_permit: Some(connection_permit),
                }))
            }
            Err(_) if self.processes.is_closed() => Err(stopped()),
            Err(_) if has_passed(deadline) => Err(LinkError::TimedOut),
            Err(LoginError::Failed(why)) => Err(ssh_failed(&why)),
            Err(LoginError::NeedsOpenssh(why)) => Ok(Err(why)),
            Err(LoginError::Protocol(error)) => Ok(Err(error.to_string().replace(char::is_control, " "))),
        }
    }

    fn connection_permit(&self, is_builtin: bool, deadline: Deadline) -> Result<ConnectionPermit, LinkError> {
        let connection_permit =
            self.connection_limit.take(is_builtin, || !self.processes.is_closed() && !has_passed(deadline));
        connection_permit.ok_or_else(|| if self.processes.is_closed() { stopped() } else { LinkError::TimedOut })
    }

    fn spawn(&self, command: Command, held: Option<Arc<std::fs::File>>) -> Result<Arc<dyn Stream>, LinkError> {
        let program = command.get_program().display().to_string();
        match self.processes.spawn(command, held) {
            Ok(process) => Ok(process),
            Err(_) if self.processes.is_closed() => Err(stopped()),
            // As in Ansible, a fault of the controller's fails the task, and says nothing of the host.
            Err(error) => Err(LinkError::Failed(format!("Cannot run {program}: {error}"))),
        }
    }

    fn builtin_client(&self) -> Option<&builtin::Client> {
        let choose = || match self.options.client {
            Client::Auto if !openssh::is_the_systems() => {
                self.note(1, "Logins go through `ssh`, since that is not the system's own OpenSSH");
                false
            }
            client => client != Client::Openssh,
        };
        self.is_builtin_chosen.get_or_init(choose).then_some(&self.builtin)
    }

    /// Shows a login before it is made, as a command that the user can paste to try it.
    fn note_login(&self, ssh: &Ssh, options: &[String], client: &str) {
        let command = openssh::command_line(ssh, options);
        tracing::debug!(host = ssh.host, client, command, "logging in");
        self.note(3, &format!("{}: logging in by {client}, as: {command}", ssh.host));
    }

    fn note(&self, verbosity: u8, text: &str) {
        self.options.listener.iter().for_each(|listener| listener.0(verbosity, text));
    }

    /// Makes a shared connection take no more sessions. A host that suits the built-in client has none.
    pub fn stop_control_master(&self, ssh: &Ssh) {
        let suits = |client: &builtin::Client| openssh::options(ssh).is_ok_and(|it| client.settings(ssh, &it).is_ok());
        if !self.builtin_client().is_some_and(suits) {
            openssh::stop_control_master(ssh);
        }
    }

    pub fn close(&self) {
        self.processes.close();
        self.builtin.close();
    }
}
