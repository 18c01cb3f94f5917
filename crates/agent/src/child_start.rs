//! Starts a child agent. Under sudo or su, that means answering the prompt and handing over a copy of this program.

use std::env;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use callsheet_bytes::to_os;
use callsheet_protocol::bootstrap::{self, BootstrapOutput, Build, InstallDirs, Signal};
use callsheet_protocol::escalation::{Become, PasswordPrompt, PromptStep};
use callsheet_protocol::{FromAgent, shell_join};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use crate::SELF;
use crate::child_agent::Launcher;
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

pub fn start(launcher: &Launcher, build: &Build, exchange: &Exchange) -> Result<Started, FromAgent> {
    match launcher {
        Launcher::LoginShell => {
            let cannot_run = |error| failed(format!("Could not run the login shell: {error}"));
            let mut launch = Launch::new(login_shell(build), None, exchange).map_err(cannot_run)?;
            let outcome = launch.wait_until_ready("the login user");
            launch.finish(outcome)
        }
        // Without a terminal sudo stays out of the data's way, so one is offered only where it is needed.
        Launcher::Become(user) => start_as(user, user.prompts_on_terminal(), build, exchange),
    }
}

fn start_as(user: &Become, with_terminal: bool, build: &Build, exchange: &Exchange) -> Result<Started, FromAgent> {
    let cannot_run = |error| failed(format!("Could not run {}: {error}", user.name()));
    // The script comes through standard input, because `sudo -i` would expand the variables in an argument.
    let mut argv = user.argv("exec /bin/sh");
    let terminal = with_terminal.then(Terminal::open).transpose().map_err(cannot_run)?;
    if let Some(terminal) = &terminal {
        argv.splice(..0, [SELF.into(), "on-terminal".into(), terminal.path.clone()]);
    }
    let mut command = Command::new(to_os(&argv[0]));
    command.args(argv[1..].iter().map(|word| to_os(word)));
    let mut launch = Launch::new(command, terminal, exchange).map_err(cannot_run)?;
    let mut prompt = PasswordPrompt::new(user);
    let outcome = launch.authenticate(&mut prompt);
    if outcome.is_err() && !with_terminal && prompt.lacked_terminal() {
        drop(launch.finish(outcome));
        return start_as(user, true, build, exchange);
    }
    let outcome = outcome.and_then(|()| launch.bootstrap(user, build));
    launch.finish(outcome)
}

/// What sshd would run for a new session on this connection. Our parent is the shell that it ran for the first.
fn login_shell(build: &Build) -> Command {
    let mut command = Command::new(env::var_os("SHELL").unwrap_or_else(|| "/bin/sh".into()));
    let program = format!("/proc/{}/exe", std::process::id());
    let words = ["exec", &program, "serve", &build.name, &build.sum, "installed"].map(String::from);
    command.args(["-c", &shell_join(&words)]);
    if let Ok(variables) = std::fs::read(format!("/proc/{}/environ", std::os::unix::process::parent_id())) {
        let variables = callsheet_bytes::decode(&variables);
        let variables = variables.split('\0').filter_map(|variable| variable.split_once('='));
        command.env_clear().envs(variables.map(|(name, value)| (to_os(name), to_os(value))));
    }
    if let Some(home) = env::var_os("HOME").filter(|home| crate::is_readable(home.as_ref())) {
        command.current_dir(home);
    }
    command
}

/// A pseudo-terminal.
struct Terminal {
    main: File,
    /// Keeps `main` from reading as closed while sudo has not opened `path`.
    side: OwnedFd,
    path: String,
}

impl Terminal {
    fn open() -> io::Result<Self> {
        let main = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        grantpt(&main).and_then(|()| unlockpt(&main))?;
        let name = ptsname(&main, Vec::new())?;
        let side = rustix::fs::open(&name, OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self { main: main.into(), side, path: callsheet_bytes::decode(name.as_bytes()).into_owned() })
    }
}

/// Makes `terminal` the controlling one, and becomes `program`.
pub fn on_terminal(terminal: &str, program: &str, arguments: &[&str]) -> io::Result<()> {
    rustix::process::setsid()?;
    let terminal = File::options().read(true).write(true).open(terminal)?;
    rustix::process::ioctl_tiocsctty(&terminal)?;
    // While no process has it open, its other end reads as closed.
    rustix::io::fcntl_setfd(&terminal, rustix::io::FdFlags::empty())?;
    Err(Command::new(to_os(program)).args(arguments.iter().map(|word| to_os(word))).exec())
}

/// A child agent that won't end must not hold up the run.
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
    _terminal_side: Option<OwnedFd>,
    exchange: &'a Exchange,
    since: Instant,
}

impl<'a> Launch<'a> {
    fn new(mut command: Command, terminal: Option<Terminal>, exchange: &'a Exchange) -> io::Result<Self> {
        let (terminal, side) = terminal.map(|terminal| (terminal.main, terminal.side)).unzip();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command.spawn()?;
        let input = process.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let pipes = [process.stdout.take().map(OwnedFd::from), process.stderr.take().map(OwnedFd::from)];
        let [output, errors] = pipes.map(|pipe| pipe.map(File::from));
        let sources = [output, errors, terminal];
        Ok(Self { process, input, sources, _terminal_side: side, exchange, since: Instant::now() })
    }

    /// Stops the process unless `outcome` is a success.
    fn finish(self, outcome: Result<(), FromAgent>) -> Result<Started, FromAgent> {
        let Self { mut process, input, sources: [output, errors, terminal], .. } = self;
        match (outcome, output) {
            (Ok(()), Some(output)) => {
                // Nothing reads its later standard error, but a full pipe would stop the child agent.
                errors.map(|mut errors| thread::Builder::new().spawn(move || io::copy(&mut errors, &mut io::sink())));
                Ok(Started { process, input, output, terminal })
            }
            (outcome, _) => {
                drop((input, terminal));
                let _ = process.kill();
                wait_briefly(&mut process);
                Err(outcome.err().unwrap_or_else(|| failed("The agent ended as it started")))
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

    fn authenticate(&mut self, prompt: &mut PasswordPrompt) -> Result<(), FromAgent> {
        while let Some((source, bytes)) = self.next_input()? {
            match (prompt.listen(&bytes, source == OUTPUT), &mut self.sources[TERMINAL]) {
                (PromptStep::Listen, _) => {}
                (PromptStep::Answer(line), Some(terminal)) if source == TERMINAL => _ = terminal.write_all(&line),
                (PromptStep::Answer(line), _) => _ = self.input.write_all(&line),
                (PromptStep::Begun(_), _) => return Ok(()),
                (PromptStep::Refused(why), _) => return Err(failed(why)),
            }
        }
        Err(failed(prompt.failure()))
    }

    fn bootstrap(&mut self, user: &Become, build: &Build) -> Result<(), FromAgent> {
        let dirs = InstallDirs { agent_path: user.agent_path.as_deref(), avoid_home: true, ..InstallDirs::default() };
        let script = bootstrap::script(std::slice::from_ref(build), dirs);
        self.input.write_all(&callsheet_bytes::encode(&format!("{script}; exit\n"))).map_err(failed)?;
        self.wait_until_ready(&user.user)
    }

    fn wait_until_ready(&mut self, user: &str) -> Result<(), FromAgent> {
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
                    let program = std::fs::read(SELF).map_err(failed)?;
                    self.input.write_all(bootstrap::size_line(&program).as_bytes()).map_err(failed)?;
                    self.input.write_all(&program).map_err(failed)?;
                }
                Some(Signal::Unavailable(why)) => {
                    return Err(FromAgent::NoAgent { message: format!("for {user}, {why}") });
                }
            }
        }
        Err(failed(format!("Could not start the agent as {user}: {}", callsheet_bytes::decode(&stderr).trim())))
    }
}
