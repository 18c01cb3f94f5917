//! What the engine asks of a connection, without knowing what carries it.
//!
//! The engine describes where a task runs as an [`Endpoint`]: a [`Login`], and perhaps an [`Escalation`]. It hands that
//! and a batch of [`Request`]s to a [`Link`]. Every call blocks, and may come from many threads at once. Below a link,
//! each SSH client gives a remote command as a [`stream::Stream`].

mod idle;
pub mod stream;

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use callsheet_protocol::{Declined, ModuleCall};
pub use idle::{set_idle_hook, while_blocked};
use serde::{Deserialize, Serialize};

/// Everything that decides how, where and as whom a task runs. Equal endpoints share an agent.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint {
    pub login: Arc<Login>,
    pub escalation: Option<Escalation>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Login {
    Local,
    Ssh(Box<Ssh>),
}

/// Undo logs store it, so its fields keep their names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Ssh {
    pub host: String,
    pub port: Option<u16>,
    pub user: Option<String>,
    pub password: Option<Password>,
    /// `sshpass_prompt`: the password answers only a prompt that holds this text.
    pub password_prompt: Option<String>,
    pub private_key_file: Option<String>,
    pub host_key_checking: bool,
    pub timeout_seconds: u32,
    pub retries: u32,
    pub executable: String,
    /// `ssh_args`, `ssh_common_args` and `ssh_extra_args`, unsplit. `args` is `None` when the user left it alone.
    pub args: Option<String>,
    pub common_args: String,
    pub extra_args: String,
    pub control_path: Option<String>,
    pub control_path_dir: Option<String>,
    /// `remote_tmp`, when the user named one.
    pub remote_tmp: Option<String>,
    /// A directory that allows execution, or an installed agent, when the user named one.
    pub agent_path: Option<String>,
}

/// Ansible's `become`. Undo logs store it too.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Escalation {
    /// `sudo` or `su`.
    pub method: String,
    pub user: String,
    pub password: Option<Password>,
    pub executable: Option<String>,
    pub flags: Option<String>,
    /// `ansible_shell_executable`, the program that sudo or su is asked to run.
    pub shell: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
pub struct Password(pub String);

/// Stores only that there was one.
impl Serialize for Password {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str("")
    }
}

impl std::fmt::Debug for Password {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("********")
    }
}

/// What stands behind an offer.
#[derive(Clone, Debug)]
pub enum Content {
    Bytes(Arc<[u8]>),
    File(PathBuf),
}

pub struct Request {
    pub call: ModuleCall,
    /// One for each of the call's offers. The host can ask for nothing else.
    pub contents: Vec<Content>,
    /// Takes what the module sends. Without it, a host that sends is at fault.
    pub download: Option<Box<dyn Write + Send>>,
    /// Past this the call is cancelled, even if the host is frozen.
    pub timeout: Option<Duration>,
}

#[derive(Debug, Default)]
pub struct RawOutput {
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

#[derive(Clone, Debug)]
pub enum LinkError {
    /// The login failed, so the task did not run.
    Unreachable(String),
    /// The connection broke after the task was sent, so it may have run. The host counts as unreachable.
    Lost(String),
    /// The host answers, but the task could not run, as with a wrong sudo password.
    Failed(String),
    /// The host can run no agent. Nothing was changed.
    NoAgent(String),
    /// The native module stopped before its first effect.
    Declined(Declined),
    TimedOut,
}

pub trait Link: Send + Sync {
    /// Sends all the requests at once, logging in first if need be. They run in order, and `reply` gets each one's
    /// result as JSON text. After any error but `TimedOut`, the rest get no reply.
    fn run(&self, endpoint: &Endpoint, requests: Vec<Request>, reply: &mut dyn FnMut(Result<Vec<u8>, LinkError>));

    /// Runs a shell command, on hosts that can run no agent too.
    fn raw(
        &self,
        endpoint: &Endpoint,
        command: &str,
        stdin: &[u8],
        timeout: Option<Duration>,
    ) -> Result<RawOutput, LinkError>;

    /// Ends the login, so that the next call makes a new one.
    fn reset(&self, login: &Login);

    /// Stops whatever is running, and ends every login.
    fn close(&self);
}
