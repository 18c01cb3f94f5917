//! Starts a command on a host: picks the client, and waits for its turn and for room.

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use callsheet_connection::{LinkError, Login, Ssh};
use parking_lot::Mutex;

use crate::connection_limit::{ConnectionLimit, ConnectionPermit};
use crate::login_limit::{LoginLimit, LoginPermit};
use crate::process::Processes;
use crate::{Client, Options, openssh};
use callsheet_connection::stream::{Deadline, Stream};
use callsheet_ssh::{self as builtin, LoginError, Settings};

/// From about here, starting an ssh for each host takes most of a run.
const SUGGEST_BUILTIN_AT: usize = 200;

pub struct Dialer {
    pub options: Options,
    pub processes: Arc<Processes>,
    pub connection_limit: Arc<ConnectionLimit>,
    login_limit: LoginLimit,
    builtin: Option<builtin::Client>,
    noted: Mutex<HashSet<String>>,
    suggested: Once,
}

/// A running command.
pub struct RunningCommand {
    pub stream: Arc<dyn Stream>,
    /// To be dropped once the login is over, which only the command's first words tell.
    pub login_permit: Option<LoginPermit>,
    pub _connection_permit: Option<ConnectionPermit>,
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
            builtin: (options.client == Some(Client::Builtin)).then(Default::default),
            noted: Mutex::default(),
            suggested: Once::new(),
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
            shell.args(["-c", command]).process_group(0);
            return Ok(RunningCommand {
                stream: self.spawn(shell, None)?,
                login_permit: None,
                _connection_permit: Some(connection_permit),
            });
        };
        if let Some(client) = &self.builtin {
            let why = match client.settings(ssh, &openssh::options(ssh)?) {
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
        let (login_permit, connection_permit) =
            (self.login_limit.acquire(openssh::first_hop(ssh), deadline)?, self.connection_permit(false, deadline)?);
        let (command, held) = openssh::command(ssh, command, terminal, &self.options.askpass)?;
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
            Err(error) => Err(LinkError::Unreachable(format!("Cannot run {program}: {error}"))),
        }
    }

    fn note(&self, verbosity: u8, text: &str) {
        self.options.listener.iter().for_each(|listener| listener.0(verbosity, text));
    }

    pub fn suggest_builtin(&self, logins: usize) {
        if logins >= SUGGEST_BUILTIN_AT && self.options.client.is_none() {
            let text = "With this many hosts, `--ssh-client builtin` would log in with far less CPU and memory.";
            self.suggested.call_once(|| self.note(0, text));
        }
    }

    /// Makes a shared connection take no more sessions. A host that suits the built-in client has none.
    pub fn stop_control_master(&self, ssh: &Ssh) {
        let suits = |client: &builtin::Client| openssh::options(ssh).is_ok_and(|it| client.settings(ssh, &it).is_ok());
        if !self.builtin.as_ref().is_some_and(suits) {
            openssh::stop_control_master(ssh);
        }
    }

    pub fn close(&self) {
        self.processes.close();
        self.builtin.iter().for_each(builtin::Client::close);
    }
}
