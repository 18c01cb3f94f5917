//! Child processes: each in its own group, with the task's environment and directory, stopped when the task is.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process_group};

use super::POLL_INTERVAL;
use crate::failure::reason;
use crate::prelude::*;
use crate::text::quote;
use crate::undo::StoredCommand;

/// How long output is still read after the exit, when something left running holds the pipes.
const LINGER: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(crate) struct Command<'a> {
    host: &'a Host<'a>,
    argv: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
    directory: Option<PathBuf>,
    input: Option<Vec<u8>>,
    umask: Option<u32>,
    limit: Option<Duration>,
    is_streamed: bool,
}

pub(crate) struct Output {
    /// The exit code, or minus the fatal signal.
    pub rc: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn ok(&self) -> bool {
        self.rc == 0
    }

    /// A failure that carries `rc`, `stdout` and `stderr`.
    pub fn failure(&self, message: impl Into<String>) -> Failure {
        Failure::new(message).with("rc", self.rc).with("stdout", &*self.stdout).with("stderr", &*self.stderr)
    }
}

impl Host<'_> {
    pub fn command(&self, program: impl ToOs) -> Command<'_> {
        Command {
            host: self,
            argv: vec![program.to_os()],
            environment: Vec::new(),
            directory: self.call.directory.as_ref().map(ToOs::to_path),
            input: None,
            umask: None,
            limit: None,
            is_streamed: false,
        }
    }

    /// A system program whose output is read, and so must not be translated.
    pub fn tool(&self, name: &str) -> Result<Command<'_>> {
        Ok(self.command(self.required_program(name)?).env("LC_ALL", "C.UTF-8").env("LANGUAGE", "C"))
    }

    pub fn command_line(&self, words: &[String]) -> Result<Command<'_>> {
        let Some((program, arguments)) = words.split_first() else { bail!("no command given"; "rc" => 256) };
        Ok(self.command(program).args(arguments))
    }
}

impl Command<'_> {
    pub fn arg(mut self, argument: impl ToOs) -> Self {
        self.argv.push(argument.to_os());
        self
    }

    pub fn args(self, arguments: impl IntoIterator<Item = impl ToOs>) -> Self {
        arguments.into_iter().fold(self, Self::arg)
    }

    pub fn flag(self, flag: &str, wanted: bool) -> Self {
        if wanted { self.arg(flag) } else { self }
    }

    pub fn option(self, flag: &str, value: Option<impl ToString>) -> Self {
        self.args(value.into_iter().flat_map(|value| [flag.to_owned(), value.to_string()]))
    }

    pub fn env(mut self, name: &str, value: impl ToOs) -> Self {
        self.environment.push((name.to_os(), value.to_os()));
        self
    }

    pub fn directory(self, directory: &Path) -> Self {
        Self { directory: Some(directory.to_owned()), ..self }
    }

    pub fn input(self, input: &str) -> Self {
        Self { input: Some(crate::text::encode(input)), ..self }
    }

    pub fn umask(self, umask: Option<u32>) -> Self {
        Self { umask, ..self }
    }

    /// Kills the program after this long.
    pub fn limit(self, limit: Duration) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// Also sends the controller each line of output as it comes.
    pub fn streamed(self, is_streamed: bool) -> Self {
        Self { is_streamed, ..self }
    }

    pub fn words(&self) -> Vec<String> {
        self.argv.iter().map(|word| word.to_text()).collect()
    }

    /// For an undo record. The task's own environment is left out, since it may hold secrets.
    pub fn stored(&self) -> StoredCommand {
        let environment = self.environment.iter().map(|(name, value)| (name.to_text(), value.to_text())).collect();
        StoredCommand { argv: self.words(), environment, input: self.input.as_ref().map(|input| input.to_text()) }
    }

    /// The command as a shell would take it.
    pub fn line(&self) -> String {
        self.words().iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")
    }

    /// Runs to the end. Any exit code is a success.
    pub fn run(&self) -> Result<Output> {
        let (rc, stdout, stderr) = self.run_for_bytes()?;
        Ok(Output { rc, stdout: stdout.to_text(), stderr: stderr.to_text() })
    }

    /// Runs to the end, and fails unless the exit code is zero.
    pub fn succeed(&self) -> Result<Output> {
        let output = self.run()?;
        if output.ok() { Ok(output) } else { Err(output.failure(output.stderr.trim_end()).with("cmd", self.line())) }
    }

    pub fn run_for_bytes(&self) -> Result<(i32, Vec<u8>, Vec<u8>)> {
        let mut child = self.spawn().map_err(|error| {
            let rc = error.raw_os_error().unwrap_or(257);
            let message = format!("{}: b'{}'", reason(&error), self.argv[0].to_text());
            let message = self.host.rules.cannot_execute.map_or(message, str::to_owned);
            Output { rc, stdout: String::new(), stderr: String::new() }.failure(message).with("cmd", self.line())
        })?;
        let mut pipes = Pipes::of(&mut child, self.input.as_deref().unwrap_or_default());
        let status = self.supervise(&mut child, &mut pipes).inspect_err(|_| {
            // Either may find the child already gone.
            let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
            let _ = child.wait();
        })?;
        let [(_, stdout), (_, stderr)] = pipes.outputs;
        Ok((status.code().or(status.signal().map(|signal| -signal)).unwrap_or(-1), stdout, stderr))
    }

    fn spawn(&self) -> io::Result<Child> {
        let name = &self.argv[0];
        let program = match Some(name.to_text()).filter(|name| !name.contains('/')) {
            Some(bare) => self.host.search_path(&bare).ok_or(rustix::io::Errno::NOENT)?,
            None => self
                .directory
                .as_deref()
                .map_or(Ok(name.into()), |directory| std::path::absolute(directory.join(name)))?,
        };
        let mut command =
            std::process::Command::new(if self.umask.is_some() { Path::new("/bin/sh") } else { &program });
        match self.umask {
            Some(umask) => command.args(["-c", &format!("umask {umask:03o}; exec \"$0\" \"$@\"")]).arg(&program),
            None => command.arg0(name),
        };
        let task_environment = self.host.call.environment.iter().map(|(name, value)| (name.to_os(), value.to_os()));
        command.args(&self.argv[1..]).envs(task_environment).envs(self.environment.clone());
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        let input = if self.input.is_some() { Stdio::piped() } else { Stdio::null() };
        command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).spawn()
    }

    fn supervise(&self, child: &mut Child, pipes: &mut Pipes) -> Result<ExitStatus> {
        let exit = callsheet_os::exit_notice(child);
        let started = Instant::now();
        let status = loop {
            // Kernels without pidfds leave only polling, eager at first.
            let blind = exit.is_none() && pipes.closed();
            pipes.pump(exit.as_ref(), if blind { (started.elapsed() / 8).min(POLL_INTERVAL) } else { POLL_INTERVAL });
            self.check_size(pipes)?;
            self.stream(pipes, false)?;
            if let Some(status) = child.try_wait().context("Could not wait for the command")? {
                break status;
            }
            self.host.check_cancelled()?;
            if self.limit.is_some_and(|limit| started.elapsed() > limit) {
                bail!("{} timed out", self.line());
            }
        };
        let ended = Instant::now();
        while !pipes.closed() {
            let left = LINGER.saturating_sub(ended.elapsed());
            pipes.pump(None, left);
            self.check_size(pipes)?;
            if left.is_zero() {
                break;
            }
        }
        self.stream(pipes, true)?;
        Ok(status)
    }

    fn check_size(&self, pipes: &Pipes) -> Result<()> {
        let limit = self.host.max_output();
        if pipes.outputs.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() > limit {
            return Err(Failure::new(callsheet_protocol::too_large("output", limit)).with("cmd", self.line()));
        }
        Ok(())
    }

    /// Whole lines only, so that the two outputs don't mix within one, and no secret comes in halves.
    fn stream(&self, pipes: &mut Pipes, has_ended: bool) -> Result<()> {
        for ((_, bytes), sent) in pipes.outputs.iter().zip(&mut pipes.streamed).filter(|_| self.is_streamed) {
            let new = &bytes[*sent..];
            let lines = &new[..new.iter().rposition(|byte| b"\r\n".contains(byte)).map_or(0, |last| last + 1)];
            lines.chunks(callsheet_protocol::PIECE).try_for_each(|piece| self.host.send(piece))?;
            *sent += lines.len();
            if has_ended && lines.len() < new.len() {
                new[lines.len()..]
                    .chunks(callsheet_protocol::PIECE)
                    .chain([&b"\n"[..]])
                    .try_for_each(|piece| self.host.send(piece))?;
            }
        }
        Ok(())
    }
}

struct Pipes<'a> {
    input: Option<File>,
    unsent: &'a [u8],
    outputs: [(Option<File>, Vec<u8>); 2],
    /// How much of each output the controller has had.
    streamed: [usize; 2],
}

impl<'a> Pipes<'a> {
    fn of(child: &mut Child, unsent: &'a [u8]) -> Self {
        fn unblocked(pipe: Option<impl Into<OwnedFd>>) -> Option<File> {
            pipe.map(|pipe| File::from(pipe.into())).filter(|pipe| rustix::io::ioctl_fionbio(pipe, true).is_ok())
        }
        let outputs = [unblocked(child.stdout.take()), unblocked(child.stderr.take())].map(|pipe| (pipe, Vec::new()));
        Self { input: unblocked(child.stdin.take()), unsent, outputs, streamed: [0; 2] }
    }

    fn closed(&self) -> bool {
        self.outputs.iter().all(|(pipe, _)| pipe.is_none())
    }

    /// Waits for any pipe or for `exit`, then moves what can be moved.
    fn pump(&mut self, exit: Option<&OwnedFd>, timeout: Duration) {
        let readable = self.outputs.iter().filter_map(|(pipe, _)| pipe.as_ref());
        let mut watched: Vec<PollFd> = readable.map(|pipe| PollFd::new(pipe, PollFlags::IN)).collect();
        watched.extend(self.input.as_ref().map(|pipe| PollFd::new(pipe, PollFlags::OUT)));
        watched.extend(exit.map(|exit| PollFd::new(exit, PollFlags::IN)));
        // An interrupted wait is only a short one.
        let _ = poll(&mut watched, Timespec::try_from(timeout).ok().as_ref());
        if let Some(pipe) = &mut self.input {
            match pipe.write(self.unsent) {
                Ok(count) if count < self.unsent.len() => self.unsent = &self.unsent[count..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                _ => self.input = None,
            }
        }
        // Bounded, so that a flood of output cannot keep the task from being stopped.
        const BURST: usize = 1 << 20;
        for (slot, bytes) in &mut self.outputs {
            match slot.as_ref().map(|pipe| pipe.take(BURST as u64).read_to_end(bytes)) {
                Some(Ok(BURST)) => {}
                Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {}
                _ => *slot = None,
            }
        }
    }
}
