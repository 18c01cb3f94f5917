//! A plain shell command over a login of its own, which needs nothing on the host.

use std::thread;
use std::time::{Duration, Instant};

use callsheet_connection::{LinkError, Login, RawOutput};
use callsheet_protocol::escalation::{Become, PasswordPrompt, PromptStep};
use callsheet_protocol::{shell_join, too_large};

use crate::dial::{Dialer, ssh_failed, stopped};
use crate::login_limit::LoginPermit;
use crate::openssh;
use callsheet_connection::stream::{Deadline, Received, Stream};

pub struct Raw<'a> {
    pub login: &'a Login,
    pub user: Option<&'a Become>,
    pub command: &'a str,
    pub stdin: &'a [u8],
    pub deadline: Deadline,
}

impl Raw<'_> {
    pub fn run(&self, dialer: &Dialer) -> Result<RawOutput, LinkError> {
        let command = self.user.map_or_else(|| self.command.to_owned(), |user| shell_join(&user.argv(self.command)));
        // As in Ansible, a command without input gets a terminal, which also stops it when the connection ends.
        let terminal = self.stdin.is_empty() && dialer.options.raw_terminal && *self.login != Login::Local;
        let attempt = || self.attempt(dialer, &command, terminal);
        match self.login {
            Login::Ssh(ssh) => dialer.with_retries(ssh, self.deadline, attempt)?,
            Login::Local => attempt()?,
        }
    }

    /// The outer error is one after which the command has certainly not run.
    fn attempt(
        &self,
        dialer: &Dialer,
        command: &str,
        terminal: bool,
    ) -> Result<Result<RawOutput, LinkError>, LinkError> {
        let mut running = dialer.start(self.login, command, terminal, self.deadline)?;
        let stream = &*running.stream;
        let mut reader =
            Reader { stream, raw: self, login_permit: running.login_permit.take(), output: RawOutput::default() };
        let outcome = reader.authenticate().and_then(|()| {
            thread::scope(|scope| {
                scope.spawn(|| stream.write_all(self.stdin, self.deadline).map(|()| stream.end_input()));
                let outcome = reader.gather(dialer.options.largest_reply).and_then(|()| reader.finish());
                stream.abort();
                outcome
            })
        });
        stream.abort();
        match outcome {
            _ if dialer.processes.is_closed() => Err(stopped()),
            // With a terminal, whatever the command says goes to standard output, so the error is ssh's own.
            Err(LinkError::Unreachable(why))
                if terminal && reader.output.stdout.is_empty() && openssh::is_server_busy(&why) =>
            {
                Err(LinkError::Unreachable(why))
            }
            // `ssh` exits with 255 whether it never logged in or was cut off later.
            Err(LinkError::Unreachable(why)) => Ok(Err(LinkError::Lost(why))),
            outcome => Ok(outcome.map(|()| reader.output)),
        }
    }
}

struct Reader<'a> {
    stream: &'a dyn Stream,
    raw: &'a Raw<'a>,
    login_permit: Option<LoginPermit>,
    output: RawOutput,
}

impl Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> Result<Received, LinkError> {
        // Nothing marks the end of this login, so its permit is given up at the first output, or soon.
        if let Some(_permit) = self.login_permit.take() {
            let soon = Instant::now() + Duration::from_secs(2);
            if let Ok(received) =
                self.stream.read(buffer, Some(self.raw.deadline.map_or(soon, |deadline| deadline.min(soon))))
            {
                return Ok(received);
            }
        }
        if self.raw.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(LinkError::TimedOut);
        }
        self.stream.read(buffer, self.raw.deadline).map_err(|_| LinkError::TimedOut)
    }

    fn authenticate(&mut self) -> Result<(), LinkError> {
        let Some(user) = self.raw.user else { return Ok(()) };
        let (mut prompt, mut buffer) = (PasswordPrompt::new(user), [0; 4096]);
        loop {
            let step = match self.read(&mut buffer)? {
                Received::Output(count) => prompt.listen(&buffer[..count], true),
                Received::Errors(count) => {
                    self.output.stderr.extend_from_slice(&buffer[..count]);
                    prompt.listen(&buffer[..count], false)
                }
                Received::End => {
                    let known = self.output.stderr.len();
                    self.finish()?;
                    prompt.listen(&self.output.stderr[known..], false);
                    return Err(LinkError::Failed(prompt.failure()));
                }
            };
            match step {
                PromptStep::Listen => {}
                PromptStep::Answer(line) => {
                    self.output.stderr.clear();
                    let _ = self.stream.write_all(&line, self.raw.deadline);
                }
                PromptStep::Begun(printed) => {
                    self.output.stdout = printed;
                    return Ok(());
                }
                PromptStep::Refused(why) => return Err(LinkError::Failed(why)),
            }
        }
    }

    fn gather(&mut self, largest: usize) -> Result<(), LinkError> {
        let mut buffer = [0; 1 << 16];
        while self.output.stdout.len() + self.output.stderr.len() <= largest {
            match self.read(&mut buffer)? {
                Received::Output(count) => self.output.stdout.extend_from_slice(&buffer[..count]),
                Received::Errors(count) => self.output.stderr.extend_from_slice(&buffer[..count]),
                Received::End => return Ok(()),
            }
        }
        Err(LinkError::Failed(too_large("output", largest)))
    }

    fn finish(&mut self) -> Result<(), LinkError> {
        let exit = self.stream.wait_for_exit(self.raw.deadline);
        self.output.stderr.extend(exit.errors);
        self.output.status = exit.status.unwrap_or(-1);
        match exit.status {
            None if self.raw.deadline.is_some_and(|deadline| Instant::now() >= deadline) => Err(LinkError::TimedOut),
            None | Some(255) if *self.raw.login != Login::Local => {
                Err(ssh_failed(String::from_utf8_lossy(&self.output.stderr).trim()))
            }
            _ => Ok(()),
        }
    }
}
