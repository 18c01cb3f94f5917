//! Starts a become agent through sudo or su: answers the prompt, then hands over a copy of this program.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use callsheet_protocol::FromAgent;
use callsheet_protocol::bootstrap::{self, BootstrapOutput, Build, InstallDirs, Signal};
use callsheet_protocol::escalation::{Become, PasswordPrompt, PromptStep};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use crate::SELF;
use crate::exchange::Exchange;

const START_TIMEOUT: Duration = Duration::from_secs(60);
const OUTPUT: usize = 0;
const ERRORS: usize = 1;
const TERMINAL: usize = 2;

pub struct Started {
    pub process: Child,
    pub input: ChildStdin,
    pub output: File,
    pub terminal: Option<File>,
}

pub fn failed(error: impl ToString) -> FromAgent {
    FromAgent::Failed { message: error.to_string() }
}

/// Without a terminal sudo stays out of the data's way, so one is offered only to a program that asks for it.
pub fn start(user: &Become, build: &Build, exchange: &Exchange) -> Result<Started, FromAgent> {
    let attempt = |with_terminal| {
        let launch = Launch::new(user, with_terminal, exchange);
        launch.map_err(|error| failed(format!("Could not run {}: {error}", user.name())))?.complete(user, build)
    };
    match attempt(false) {
        Err(FromAgent::Failed { message }) if message.contains("tty") || message.contains("terminal") => attempt(true),
        outcome => outcome,
    }
}

/// Makes `terminal` the controlling one, and becomes `program`.
pub fn on_terminal(terminal: &str, program: &str, arguments: &[&str]) -> io::Result<()> {
    rustix::process::setsid()?;
    let terminal = File::options().read(true).write(true).open(terminal)?;
    rustix::process::ioctl_tiocsctty(&terminal)?;
    // While no process has it open, its other end reads as closed.
    rustix::io::fcntl_setfd(&terminal, rustix::io::FdFlags::empty())?;
    Err(Command::new(program).args(arguments).exec())
}

/// A become agent that won't end must not hold up the run.
pub fn wait_briefly(process: &mut Child) {
    let since = Instant::now();
    while matches!(process.try_wait(), Ok(None)) && since.elapsed() < Duration::from_secs(3) {
        thread::sleep(Duration::from_micros(200) + since.elapsed() / 8);
    }
}

struct Launch<'a> {
    process: Child,
    input: ChildStdin,
    sources: [Option<File>; 3],
    /// Keeps the terminal from reading as closed while sudo has not opened it.
    _terminal_side: Option<OwnedFd>,
    exchange: &'a Exchange,
    since: Instant,
}

impl<'a> Launch<'a> {
    fn new(user: &Become, with_terminal: bool, exchange: &'a Exchange) -> io::Result<Self> {
        // The script comes through standard input, because `sudo -i` would expand the variables in an argument.
        let mut argv = user.argv("exec /bin/sh");
        let (mut terminal, mut side) = (None, None);
        if with_terminal {
            let main = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
            grantpt(&main).and_then(|()| unlockpt(&main))?;
            let name = ptsname(&main, Vec::new())?;
            let flags = rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
            side = Some(rustix::fs::open(&name, flags, rustix::fs::Mode::empty())?);
            argv.splice(..0, [SELF.into(), "on-terminal".into(), name.to_string_lossy().into_owned()]);
            terminal = Some(File::from(main));
        }
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command.spawn()?;
        let input = process.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let pipes = [process.stdout.take().map(OwnedFd::from), process.stderr.take().map(OwnedFd::from)];
        let [output, errors] = pipes.map(|pipe| pipe.map(File::from));
        let sources = [output, errors, terminal];
        Ok(Self { process, input, sources, _terminal_side: side, exchange, since: Instant::now() })
    }

    fn complete(mut self, user: &Become, build: &Build) -> Result<Started, FromAgent> {
        let outcome = self.authenticate(user).and_then(|()| self.bootstrap(user, build));
        let Self { mut process, input, sources: [output, errors, terminal], .. } = self;
        match (outcome, output) {
            (Ok(()), Some(output)) => {
                // Nothing waits for later stderr, but a full pipe would stop the become agent.
                errors.map(|mut errors| thread::Builder::new().spawn(move || io::copy(&mut errors, &mut io::sink())));
                Ok(Started { process, input, output, terminal })
            }
            (outcome, _) => {
                drop((input, terminal));
                let _ = process.kill();
                wait_briefly(&mut process);
                Err(outcome.err().unwrap_or_else(|| failed("The become user's process ended")))
            }
        }
    }

    /// The next bytes and their source, or `None` when both pipes have ended.
    fn next_input(&mut self) -> Result<Option<(usize, Vec<u8>)>, FromAgent> {
        while self.sources[OUTPUT].is_some() || self.sources[ERRORS].is_some() {
            self.exchange.check_cancelled().map_err(failed)?;
            if self.since.elapsed() > START_TIMEOUT {
                return Err(failed("Timeout (60s) waiting for privilege escalation prompt"));
            }
            let open: Vec<_> =
                self.sources.iter().enumerate().filter_map(|(at, file)| Some((at, file.as_ref()?))).collect();
            let mut watched: Vec<_> = open.iter().map(|(_, file)| PollFd::new(file, PollFlags::IN)).collect();
            let _ = poll(&mut watched, Some(&Timespec { tv_sec: 0, tv_nsec: 100_000_000 }));
            let Some((&(source, mut file), _)) = open.iter().zip(&watched).find(|(_, it)| !it.revents().is_empty())
            else {
                continue;
            };
            let mut buffer = [0; 4096];
            match file.read(&mut buffer) {
                Ok(0) | Err(_) => self.sources[source] = None,
                Ok(count) => return Ok(Some((source, buffer[..count].to_vec()))),
            }
        }
        Ok(None)
    }

    fn authenticate(&mut self, user: &Become) -> Result<(), FromAgent> {
        let mut prompt = PasswordPrompt::new(user);
        while let Some((source, bytes)) = self.next_input()? {
            match (prompt.listen(&bytes, source == OUTPUT), &mut self.sources[TERMINAL]) {
                (PromptStep::Listen, _) => {}
                (PromptStep::Answer(line), Some(terminal)) if source == TERMINAL => {
                    _ = terminal.write_all(line.as_bytes())
                }
                (PromptStep::Answer(line), _) => _ = self.input.write_all(line.as_bytes()),
                (PromptStep::Begun(_), _) => return Ok(()),
                (PromptStep::Refused(why), _) => return Err(failed(why)),
            }
        }
        Err(failed(prompt.failure()))
    }

    fn bootstrap(&mut self, user: &Become, build: &Build) -> Result<(), FromAgent> {
        let dirs = InstallDirs { agent_path: user.agent_path.as_deref(), remote_tmp: None, avoid_home: true };
        let script = bootstrap::script(std::slice::from_ref(build), dirs);
        self.input.write_all(format!("{script}; exit\n").as_bytes()).map_err(failed)?;
        let (mut output, mut stderr) = (BootstrapOutput::default(), Vec::new());
        while let Some((source, bytes)) = self.next_input()?.filter(|_| !output.is_endless()) {
            if source == OUTPUT {
                output.push(&bytes)
            } else {
                stderr = bytes
            }
            match output.signal() {
                None => {}
                Some(Signal::Ready) => return Ok(()),
                Some(Signal::Wants { .. }) => {
                    std::fs::read(SELF).and_then(|program| self.input.write_all(&program)).map_err(failed)?;
                }
                Some(Signal::Unavailable(why)) => {
                    return Err(FromAgent::NoAgent { message: format!("for {}, {why}", user.user) });
                }
            }
        }
        Err(failed(format!("Could not start the agent as {}: {}", user.user, String::from_utf8_lossy(&stderr).trim())))
    }
}
