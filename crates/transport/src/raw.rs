//! A plain shell command over a login of its own, which needs nothing on the host.

use std::thread;
use std::time::{Duration, Instant};

use callsheet_connection::{LinkError, Login, RawOutput};
use callsheet_protocol::escalation::{Become, Dialogue, Turn};
use callsheet_protocol::shell_quote;

use crate::dial::{Dialer, ssh_failed, stopped};
use crate::gate::Pass;
use crate::openssh;
use crate::stream::{Deadline, Heard, Stream};

pub struct Raw<'a> {
    pub login: &'a Login,
    pub user: Option<&'a Become>,
    pub command: &'a str,
    pub stdin: &'a [u8],
    pub deadline: Deadline,
}

impl Raw<'_> {
    pub fn run(&self, dialer: &Dialer) -> Result<RawOutput, LinkError> {
        let as_user =
            |user: &Become| user.argv(self.command).iter().map(|word| shell_quote(word)).collect::<Vec<_>>().join(" ");
        let command = self.user.map_or_else(|| self.command.to_owned(), as_user);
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
        let mut line = dialer.start(self.login, command, terminal, self.deadline)?;
        let stream = &*line.stream;
        let mut reader = Reader { stream, raw: self, pass: line.pass.take(), output: RawOutput::default() };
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
            // With a terminal, whatever the command says goes to standard output, so the complaint is ssh's own.
            Err(LinkError::Unreachable(why))
                if terminal && reader.output.stdout.is_empty() && openssh::was_turned_away(&why) =>
            {
                Err(LinkError::Unreachable(why))
            }
            outcome => Ok(outcome.map(|()| reader.output)),
        }
    }
}

struct Reader<'a> {
    stream: &'a dyn Stream,
    raw: &'a Raw<'a>,
    pass: Option<Pass>,
    output: RawOutput,
}

impl Reader<'_> {
    fn hear(&mut self, buffer: &mut [u8]) -> Result<Heard, LinkError> {
        // Nothing marks the end of this login, so its place at the gate is given up at the first word, or soon.
        if let Some(_pass) = self.pass.take() {
            let soon = Instant::now() + Duration::from_secs(2);
            if let Ok(heard) =
                self.stream.read(buffer, Some(self.raw.deadline.map_or(soon, |deadline| deadline.min(soon))))
            {
                return Ok(heard);
            }
        }
        if self.raw.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(LinkError::TimedOut);
        }
        self.stream.read(buffer, self.raw.deadline).map_err(|_| LinkError::TimedOut)
    }

    fn authenticate(&mut self) -> Result<(), LinkError> {
        let Some(user) = self.raw.user else { return Ok(()) };
        let (mut dialogue, mut buffer) = (Dialogue::new(user), [0; 4096]);
        loop {
            let turn = match self.hear(&mut buffer)? {
                Heard::Output(count) => dialogue.hear(&buffer[..count], true),
                Heard::Errors(count) => {
                    self.output.stderr.extend_from_slice(&buffer[..count]);
                    dialogue.hear(&buffer[..count], false)
                }
                Heard::End => {
                    let known = self.output.stderr.len();
                    self.finish()?;
                    dialogue.hear(&self.output.stderr[known..], false);
                    return Err(LinkError::Failed(dialogue.failure()));
                }
            };
            match turn {
                Turn::Listen => {}
                Turn::Answer(line) => {
                    self.output.stderr.clear();
                    let _ = self.stream.write_all(line.as_bytes(), self.raw.deadline);
                }
                Turn::Begun(printed) => {
                    self.output.stdout = printed;
                    return Ok(());
                }
                Turn::Refused(why) => return Err(LinkError::Failed(why)),
            }
        }
    }

    fn gather(&mut self, largest: usize) -> Result<(), LinkError> {
        let mut buffer = [0; 1 << 16];
        while self.output.stdout.len() + self.output.stderr.len() <= largest {
            match self.hear(&mut buffer)? {
                Heard::Output(count) => self.output.stdout.extend_from_slice(&buffer[..count]),
                Heard::Errors(count) => self.output.stderr.extend_from_slice(&buffer[..count]),
                Heard::End => return Ok(()),
            }
        }
        Err(LinkError::Failed("The output is too large; if that is meant, raise CALLSHEET_MAX_REPLY_MB".into()))
    }

    fn finish(&mut self) -> Result<(), LinkError> {
        let ending = self.stream.ending(self.raw.deadline);
        self.output.stderr.extend(ending.errors);
        self.output.status = ending.status.unwrap_or(-1);
        match ending.status {
            None if self.raw.deadline.is_some_and(|deadline| Instant::now() >= deadline) => Err(LinkError::TimedOut),
            None | Some(255) if *self.raw.login != Login::Local => {
                Err(ssh_failed(String::from_utf8_lossy(&self.output.stderr).trim()))
            }
            _ => Ok(()),
        }
    }
}
