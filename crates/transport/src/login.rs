//! From nothing to a running agent.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use callsheet_connection::{LinkError, Login, Ssh};
use callsheet_protocol::bootstrap::{self, BootstrapOutput, InstallDirs, Signal};

use crate::agents::{self, AGENTS};
use crate::dial::{Dialer, RunningCommand, login_timeout, ssh_failed, stopped};
use crate::openssh;
use callsheet_connection::stream::{Deadline, Received, Stream, Tail};

/// How often a login that a busy server turned away is tried again.
const BUSY_SERVER_RETRIES: u32 = 6;
/// The script asks once for each directory that it tries.
const MAX_UPLOADS: usize = 8;

impl Dialer {
    /// Logs in and starts the agent, which then waits for frames.
    pub fn agent(&self, login: &Login, deadline: Deadline) -> Result<RunningCommand, LinkError> {
        let Login::Ssh(ssh) = login else {
            let running = self.local_agent().map(|stream| RunningCommand {
                stream,
                login_permit: None,
                _connection_permit: None,
            });
            let running = running.or_else(|_| self.start(login, &script(InstallDirs::default()), false, deadline))?;
            return bootstrap_agent(&*running.stream, deadline, Duration::from_secs(60)).map(|()| running);
        };
        let dirs = InstallDirs {
            agent_path: ssh.agent_path.as_deref(),
            remote_tmp: ssh.remote_tmp.as_deref(),
            avoid_home: false,
            replace_cached: !self.options.shortcuts,
        };
        self.with_retries(ssh, deadline, || {
            let running = self.start(login, &script(dirs), false, deadline)?;
            bootstrap_agent(&*running.stream, deadline, login_timeout(ssh)).inspect_err(|_| running.stream.abort())?;
            Ok(RunningCommand { login_permit: None, ..running })
        })
    }

    /// Repeats `attempt` while it fails as unreachable, so it must do so only when no task has started.
    pub fn with_retries<T>(
        &self,
        ssh: &Ssh,
        deadline: Deadline,
        attempt: impl Fn() -> Result<T, LinkError>,
    ) -> Result<T, LinkError> {
        let mut tries = 0;
        loop {
            let outcome = attempt();
            let pause = match &outcome {
                Err(LinkError::Unreachable(_)) if self.processes.is_closed() => return Err(stopped()),
                Err(LinkError::Unreachable(why)) if tries < BUSY_SERVER_RETRIES && openssh::is_server_busy(why) => {
                    Duration::from_millis((50 + RandomState::new().hash_one(tries) % 100) << tries)
                }
                // Trying a wrong password again would only lock the account.
                Err(LinkError::Unreachable(why)) if ssh.password.is_some() && why.contains("Permission denied") => {
                    return outcome;
                }
                Err(LinkError::Unreachable(_)) if tries < ssh.retries => {
                    Duration::from_secs(((1 << tries.min(5)) - 1).min(30))
                }
                _ => return outcome,
            };
            if deadline.is_some_and(|deadline| Instant::now() + pause > deadline) {
                return outcome;
            }
            tracing::debug!(host = ssh.host, ?pause, error = ?outcome.as_ref().err(), "the login will be tried again");
            let since = Instant::now();
            while since.elapsed() < pause && !self.processes.is_closed() {
                thread::sleep(Duration::from_millis(20));
            }
            tries += 1;
        }
    }

    /// Runs the agent from memory, so that a local run leaves nothing on the controller.
    fn local_agent(&self) -> io::Result<Arc<dyn Stream>> {
        let agent =
            AGENTS.iter().find(|agent| agent.architecture == std::env::consts::ARCH).ok_or(ErrorKind::NotFound)?;
        let mut file = callsheet_os::memory_file("callsheet-agent")?;
        file.write_all(agent.plain)?;
        let mut command = Command::new(callsheet_os::path_for_exec(&file));
        command.arg0("callsheet-agent").args(["serve", agent.name, agent.sum, "installed"]);
        Ok(self.processes.spawn(command, None)?)
    }
}

fn script(dirs: InstallDirs) -> String {
    bootstrap::login_command(&bootstrap::script(&agents::builds(), dirs))
}

/// Follows the bootstrap script until the agent is ready, sending it the agent if it asks.
fn bootstrap_agent(stream: &dyn Stream, deadline: Deadline, login_timeout: Duration) -> Result<(), LinkError> {
    let (mut output, mut errors, mut buffer) = (BootstrapOutput::default(), Tail::default(), [0; 4096]);
    let soon = || Some(deadline.into_iter().fold(Instant::now() + login_timeout, Instant::min));
    let (mut uploads, mut until) = (0, soon());
    loop {
        match stream.read(&mut buffer, until) {
            Ok(Received::Output(count)) => output.push(&buffer[..count]),
            Ok(Received::Errors(count)) => errors.push(&buffer[..count]),
            Ok(Received::End) => return Err(ended_early(stream, errors)),
            Err(_) if until == deadline => return Err(LinkError::TimedOut),
            Err(_) => return Err(ssh_failed(&format!("the login did not finish in time. {}", errors.text()))),
        }
        if output.is_endless() || uploads > MAX_UPLOADS || until.is_some_and(|until| Instant::now() > until) {
            return Err(ssh_failed("the login prints without end"));
        }
        while let Some(signal) = output.signal() {
            match signal {
                Signal::Ready => return Ok(()),
                Signal::Unavailable(why) => return Err(LinkError::NoAgent(why)),
                Signal::Wants { name, compression } => {
                    let bytes = agents::bytes(&name, compression).unwrap_or_default();
                    tracing::debug!(name, ?compression, bytes = bytes.len(), "sending the agent");
                    // If this fails, the next read tells why.
                    let size = bootstrap::size_line(bytes);
                    let _ = [size.as_bytes()]
                        .into_iter()
                        .chain(bytes.chunks(1 << 16))
                        .try_for_each(|chunk| stream.write_all(chunk, soon()));
                    (uploads, until) = (uploads + 1, soon());
                }
            }
        }
    }
}

fn ended_early(stream: &dyn Stream, mut errors: Tail) -> LinkError {
    let exit = stream.wait_for_exit(Some(Instant::now() + Duration::from_secs(2)));
    errors.push(&exit.errors);
    match exit.status {
        // ssh's own failures end in 255. Anything else came from the host, which has no POSIX shell for us.
        Some(status @ (126 | 127)) => LinkError::NoAgent(format!("/bin/sh ended with {status}: {}", errors.text())),
        Some(status @ 0..255) => ssh_failed(&format!("the login shell ended with {status}. {}", errors.text())),
        _ => ssh_failed(&errors.text()),
    }
}
