//! From nothing to a running agent.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use callsheet_connection::{LinkError, Login, Ssh};
use callsheet_protocol::bootstrap::{self, Greeting, Places, Signal};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::agents::{self, AGENTS};
use crate::dial::{Dialer, Line, longest_silence, ssh_failed, stopped};
use crate::openssh;
use crate::stream::{Deadline, Heard, Stream, Tail};

/// How often a login that a busy server turned away is tried again.
const PATIENT_TRIES: u32 = 6;
/// The script asks once for each folder that it tries.
const MOST_UPLOADS: usize = 8;

impl Dialer {
    /// A line whose other end is an agent that waits for frames.
    pub fn agent(&self, login: &Login, deadline: Deadline) -> Result<Line, LinkError> {
        let Login::Ssh(ssh) = login else {
            let line = self.local_agent().map(|stream| Line { stream, pass: None, _seat: None });
            let line = line.or_else(|_| self.start(login, &script(Places::default()), false, deadline))?;
            return greet(&*line.stream, deadline, Duration::from_secs(60)).map(|()| line);
        };
        let places =
            Places { agent_path: ssh.agent_path.as_deref(), remote_tmp: ssh.remote_tmp.as_deref(), is_guest: false };
        self.with_retries(ssh, deadline, || {
            let line = self.start(login, &script(places), false, deadline)?;
            greet(&*line.stream, deadline, longest_silence(ssh)).inspect_err(|_| line.stream.abort())?;
            Ok(Line { pass: None, ..line })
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
                Err(LinkError::Unreachable(why)) if tries < PATIENT_TRIES && openssh::was_turned_away(why) => {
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
        let mut file = File::from(memfd_create("callsheet-agent", MemfdFlags::CLOEXEC)?);
        file.write_all(agent.plain)?;
        let mut command = Command::new(format!("/proc/self/fd/{}", file.as_raw_fd()));
        command.arg0("callsheet-agent").args(["serve", agent.name, agent.sum, "installed"]);
        Ok(self.processes.spawn(command, None)?)
    }
}

fn script(places: Places) -> String {
    bootstrap::login_command(&bootstrap::script(&agents::builds(), places))
}

/// Follows the bootstrap script until the agent is ready, sending it the agent if it asks.
fn greet(stream: &dyn Stream, deadline: Deadline, longest_silence: Duration) -> Result<(), LinkError> {
    let (mut greeting, mut errors, mut buffer) = (Greeting::default(), Tail::default(), [0; 4096]);
    let soon = || Some(deadline.into_iter().fold(Instant::now() + longest_silence, Instant::min));
    let (mut uploads, mut until) = (0, soon());
    loop {
        match stream.read(&mut buffer, until) {
            Ok(Heard::Output(count)) => greeting.push(&buffer[..count]),
            Ok(Heard::Errors(count)) => errors.push(&buffer[..count]),
            Ok(Heard::End) => return Err(ended_early(stream, errors)),
            Err(_) if until == deadline => return Err(LinkError::TimedOut),
            Err(_) => return Err(ssh_failed(&format!("the login did not finish in time. {}", errors.text()))),
        }
        if greeting.is_endless() || uploads > MOST_UPLOADS || until.is_some_and(|until| Instant::now() > until) {
            return Err(ssh_failed("the login prints without end"));
        }
        while let Some(signal) = greeting.signal() {
            match signal {
                Signal::Ready => return Ok(()),
                Signal::Impossible(why) => return Err(LinkError::NoAgent(why)),
                Signal::Wants { name, form } => {
                    let agent = AGENTS.iter().find(|agent| agent.name == name);
                    let bytes = agent.map(|agent| agent.bytes(form)).unwrap_or_default();
                    // If this fails, the next read tells why.
                    let _ = bytes.chunks(1 << 16).try_for_each(|chunk| stream.write_all(chunk, soon()));
                    (uploads, until) = (uploads + 1, soon());
                }
            }
        }
    }
}

fn ended_early(stream: &dyn Stream, mut errors: Tail) -> LinkError {
    let ending = stream.ending(Some(Instant::now() + Duration::from_secs(2)));
    errors.push(&ending.errors);
    match ending.status {
        // ssh's own failures end in 255. Anything else came from the host, which has no POSIX shell for us.
        Some(status @ (126 | 127)) => LinkError::NoAgent(format!("/bin/sh ended with {status}: {}", errors.text())),
        Some(status @ 0..255) => ssh_failed(&format!("the login shell ended with {status}. {}", errors.text())),
        _ => ssh_failed(&errors.text()),
    }
}
