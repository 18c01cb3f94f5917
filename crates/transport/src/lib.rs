//! Connections to hosts: by OpenSSH, by the built-in SSH client, and local, each to a resident agent.
//!
//! [`Transport`] is the engine's `Link`. For each login its `Pool` keeps a `Session`, a connection to one agent, on
//! which any number of threads each run an `Exchange`: a batch of requests and their replies. The `Dialer` starts the
//! commands under all this, within the `LoginLimit` and the `ConnectionLimit`. A `raw` command gets a login of its own.

mod agents;
mod connection_limit;
mod dial;
mod exchange;
mod login;
mod login_limit;
mod openssh;
mod pool;
mod process;
mod raw;
mod session;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use callsheet_connection::{Endpoint, Link, LinkError, Login, RawOutput, Request};
use callsheet_protocol::escalation::{Become, Method};
use callsheet_protocol::{DEFAULT_MAX_REPLY, RunOptions, StartedBy};

pub use agents::architectures;
use callsheet_connection::stream::Deadline;
use dial::Dialer;
use exchange::Exchange;
pub use openssh::askpass_main;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    /// `Builtin` if `ssh` is the system's OpenSSH, whose files that one reads.
    Auto,
    Openssh,
    /// In this process, for each host whose settings allow it.
    Builtin,
}

/// Gets messages for the user, each with the verbosity from which it is shown.
#[derive(Clone)]
pub struct Listener(Arc<ListenerFn>);

type ListenerFn = dyn Fn(u8, &str) + Send + Sync;

impl Listener {
    pub fn new(listen: impl Fn(u8, &str) + Send + Sync + 'static) -> Self {
        Self(Arc::new(listen))
    }
}

impl std::fmt::Debug for Listener {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Listener")
    }
}

#[derive(Clone, Debug)]
pub struct Options {
    pub client: Client,
    pub listener: Option<Listener>,
    /// The program that ssh asks for passwords; it must call [`askpass_main`]. By default, this one.
    pub askpass: PathBuf,
    /// `BECOME_ALLOW_SAME_USER`.
    pub become_same_user: bool,
    /// The ssh connection's `use_tty`.
    pub raw_terminal: bool,
    /// The most bytes in one result.
    pub largest_reply: usize,
    /// `CALLSHEET_SHORTCUTS`.
    pub shortcuts: bool,
    /// The most logins in progress at once.
    pub max_logins: usize,
    /// The most open sessions; by default, what the file limit and memory allow.
    pub max_sessions: Option<usize>,
}

impl Default for Options {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            client: Client::Auto,
            listener: None,
            askpass: std::env::current_exe().unwrap_or_default(),
            become_same_user: false,
            raw_terminal: true,
            largest_reply: DEFAULT_MAX_REPLY,
            shortcuts: true,
            max_logins: (cores * 16).min(256),
            max_sessions: None,
        }
    }
}

pub struct Transport {
    dialer: Dialer,
    pool: pool::Pool,
    round_trips: AtomicU64,
}

fn deadline(timeout: Option<Duration>) -> Deadline {
    Instant::now().checked_add(timeout?)
}

impl Transport {
    /// Also raises this process's limit on open files.
    pub fn new(options: Options) -> Self {
        Self { dialer: Dialer::new(options), pool: pool::Pool::default(), round_trips: AtomicU64::new(0) }
    }

    /// How often a host was waited for, logins aside: once for each batch, and once for each file that it asked for.
    pub fn round_trips(&self) -> u64 {
        self.round_trips.load(Ordering::Relaxed)
    }

    /// Whom to become, unless that is the login user.
    fn user(&self, endpoint: &Endpoint) -> Result<Option<Become>, LinkError> {
        let Some(escalation) = &endpoint.escalation else { return Ok(None) };
        let (login_user, agent_path) = match &*endpoint.login {
            Login::Ssh(ssh) => (ssh.user.clone(), ssh.agent_path.clone()),
            Login::Local if rustix::process::geteuid().is_root() => (Some("root".into()), None),
            Login::Local => {
                (std::env::var("LOGNAME").or_else(|_| std::env::var("USER")).ok().filter(|it| it != "root"), None)
            }
        };
        if login_user.as_ref() == Some(&escalation.user) && !self.dialer.options.become_same_user {
            return Ok(None);
        }
        let (method, name, usual_flags) = match escalation.method.trim_start_matches("ansible.builtin.") {
            "sudo" => (Method::Sudo, "sudo", "-H -S -n"),
            "su" => (Method::Su, "su", ""),
            other => {
                return Err(LinkError::Failed(format!("callsheet can become a user with sudo or su, not {other}")));
            }
        };
        if escalation.user.starts_with('-') {
            return Err(LinkError::Failed(format!("`{}` is not a user's name", escalation.user)));
        }
        let executable = escalation.executable.as_deref().filter(|it| !it.trim().is_empty()).unwrap_or(name);
        let flags = escalation.flags.as_deref().unwrap_or(usual_flags);
        let program = [openssh::split("become_exe", executable)?, openssh::split("become_flags", flags)?].concat();
        let password = escalation.password.as_ref().map(|password| password.0.clone()).filter(|it| !it.is_empty());
        let shell = escalation.shell.as_deref().filter(|it| !it.trim().is_empty()).unwrap_or("/bin/sh");
        let shell = openssh::split("ansible_shell_executable", shell)?;
        Ok(Some(Become { method, program, user: escalation.user.clone(), password, shell, agent_path }))
    }

    fn exchange(
        &self,
        endpoint: &Endpoint,
        batch: Vec<Request>,
        reply: &mut dyn FnMut(Vec<u8>),
    ) -> Result<(), LinkError> {
        let deadline = deadline(batch.first().and_then(|request| request.timeout));
        let user = self.user(endpoint)?;
        let session = &self.pool.session(&endpoint.login, &self.dialer, deadline)?;
        let options = RunOptions {
            started_by: if *endpoint.login == Login::Local { StartedBy::Controller } else { StartedBy::Sshd },
            shortcuts: self.dialer.options.shortcuts,
            max_reply: self.dialer.options.largest_reply,
        };
        let round_trips = &self.round_trips;
        Exchange { session, id: session.open(), deadline, options, round_trips }.run(user.as_ref(), batch, reply)
    }
}

impl Link for Transport {
    fn run(&self, endpoint: &Endpoint, requests: Vec<Request>, reply: &mut dyn FnMut(Result<Vec<u8>, LinkError>)) {
        let mut requests = requests.into_iter().peekable();
        while let Some(first) = requests.next() {
            // A request with a timeout travels alone: when time runs out, no later one may have started.
            let is_alone = first.timeout.is_some();
            let others = std::iter::from_fn(|| requests.next_if(|next| !is_alone && next.timeout.is_none()));
            match self.exchange(endpoint, [first].into_iter().chain(others).collect(), &mut |result| reply(Ok(result)))
            {
                Ok(()) => {}
                Err(LinkError::TimedOut) => reply(Err(LinkError::TimedOut)),
                Err(error) => return reply(Err(error)),
            }
            self.dialer.connection_limit.notify_idle();
        }
    }

    fn raw(
        &self,
        endpoint: &Endpoint,
        command: &str,
        stdin: &[u8],
        timeout: Option<Duration>,
    ) -> Result<RawOutput, LinkError> {
        let user = self.user(endpoint)?;
        self.round_trips.fetch_add(1, Ordering::Relaxed);
        raw::Raw { login: &endpoint.login, user: user.as_ref(), command, stdin, deadline: deadline(timeout) }
            .run(&self.dialer)
    }

    fn reset(&self, login: &Login) {
        tracing::debug!(host = dial::host_of(login), "closing the login");
        self.pool.forget(login);
        if let Login::Ssh(ssh) = login {
            self.dialer.stop_control_master(ssh);
        }
    }

    fn close(&self) {
        self.dialer.close();
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        self.close();
    }
}
