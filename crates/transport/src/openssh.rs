//! The system's OpenSSH client: its command line, and how a password reaches it.

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;

use callsheet_bytes::{encode, from_os, to_os};
use callsheet_connection::{LinkError, Password, Ssh};
use rustix::fs::{Access, access};
use sha2::{Digest, Sha256};

/// Names the file from which the askpass program takes the password.
const ASKPASS_FILE: &str = "CALLSHEET_ASKPASS_FILE";
/// Holds `sshpass_prompt` for the askpass program.
const ASKPASS_PROMPT: &str = "CALLSHEET_ASKPASS_PROMPT";

/// With ssh's own `ServerAliveCountMax`, this gives up on a silent host after two minutes.
pub const DEFAULT_KEEPALIVE: [&str; 2] = ["-o", "ServerAliveInterval=30"];

/// Call this first in `main`: ssh runs this program again to ask for a password. `Some` if this is such a run.
pub fn askpass_main() -> Option<ExitCode> {
    let file = std::env::var_os(ASKPASS_FILE)?;
    let prompt = std::env::args_os().nth(1).map(from_os).unwrap_or_default();
    let is_wanted = match std::env::var_os(ASKPASS_PROMPT) {
        Some(wanted) => prompt.contains(&from_os(wanted)),
        None => !prompt.to_lowercase().starts_with("enter passphrase"),
    };
    // The same program is asked to trust new host keys and to unlock key files.
    if prompt.contains("(yes/no") || !is_wanted {
        return Some(ExitCode::FAILURE);
    }
    let answered = std::fs::read(file).and_then(|password| io::stdout().write_all(&password));
    Some(if answered.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Whether `ssh` on PATH is OpenSSH itself, and reads `/etc/ssh`. A wrapper may do anything, and another build reads
/// other files.
pub fn is_the_systems() -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_program = |file: &PathBuf| file.is_file() && access(file, Access::EXEC_OK).is_ok();
    let found = std::env::split_paths(&path).map(|dir| dir.join("ssh")).find(is_program);
    let Some(program) = found.and_then(|it| it.canonicalize().ok()).filter(|it| it == Path::new("/usr/bin/ssh")) else {
        return false;
    };
    let mut start = [0; 4];
    File::open(&program).and_then(|mut file| file.read_exact(&mut start)).is_ok_and(|()| start == *b"\x7fELF")
        // openSUSE's defaults.
        && !Path::new("/usr/etc/ssh/ssh_config").exists()
        && Command::new(program).arg("-V").output().is_ok_and(|it| it.stderr.starts_with(b"OpenSSH_"))
}

pub fn split(name: &str, arguments: &str) -> Result<Vec<String>, LinkError> {
    shlex::split(arguments).ok_or_else(|| LinkError::Failed(format!("{name} has a quote that is never closed")))
}

fn expand_home(path: &str) -> String {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => format!("{}/{rest}", from_os(home).trim_end_matches('/')),
        _ => path.to_owned(),
    }
}

fn option(name: &str, value: impl ToString) -> [String; 2] {
    ["-o".to_owned(), format!("{name}={}", value.to_string())]
}

fn quoted(name: &str, value: &str) -> [String; 2] {
    option(name, format!("\"{}\"", value.replace('"', "\\\"")))
}

/// In Ansible's order, which matters: of two values for one option, ssh takes the first.
pub fn options(ssh: &Ssh) -> Result<Vec<String>, LinkError> {
    let mut options = split("ssh_args", ssh.args.as_deref().unwrap_or_default())?;
    if !ssh.host_key_checking {
        options.extend(option("StrictHostKeyChecking", "no"));
    }
    options.extend(ssh.port.into_iter().flat_map(|port| option("Port", port)));
    options.extend(ssh.private_key_file.iter().flat_map(|file| quoted("IdentityFile", &expand_home(file))));
    if ssh.password.is_some() {
        options.extend(option("NumberOfPasswordPrompts", 1));
    } else {
        options.extend(option("KbdInteractiveAuthentication", "no"));
        options.extend(option("PreferredAuthentications", "gssapi-with-mic,gssapi-keyex,hostbased,publickey"));
        options.extend(option("PasswordAuthentication", "no"));
    }
    options.extend(ssh.user.iter().filter(|user| !user.is_empty()).flat_map(|user| quoted("User", user)));
    options.extend(option("ConnectTimeout", ssh.timeout_seconds));
    options.extend(split("ssh_common_args", &ssh.common_args)?);
    options.extend(split("ssh_extra_args", &ssh.extra_args)?);
    let mentions = |name| options.iter().any(|option| option.to_lowercase().contains(name));
    if mentions("controlpersist") && !mentions("controlpath") {
        options.extend(quoted("ControlPath", &control_path(ssh, &options)?));
    }
    Ok(options)
}

fn control_path(ssh: &Ssh, options: &[String]) -> Result<String, LinkError> {
    let dir = expand_home(ssh.control_path_dir.as_deref().unwrap_or("~/.ansible/cp"));
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&dir);
    made.map_err(|error| LinkError::Failed(format!("Cannot write to ControlPath {dir}: {error}")))?;
    let hash = Sha256::digest(format!("{} {options:?}", ssh.host));
    let name = hex::encode(&hash[..8]);
    let pattern = ssh.control_path.clone().filter(|path| !path.is_empty()).unwrap_or(format!("%(directory)s/{name}"));
    Ok(pattern.replace("%%", "%").replace("%(directory)s", &dir))
}

fn program(ssh: &Ssh) -> &str {
    if ssh.executable.is_empty() { "ssh" } else { &ssh.executable }
}

/// For people to read and paste. A password is in no argument.
pub fn command_line(ssh: &Ssh, options: &[String]) -> String {
    let words = [&[program(ssh).to_owned()], options, std::slice::from_ref(&ssh.host)].concat();
    callsheet_protocol::shell_join(&words)
}

fn client(ssh: &Ssh, options: &[String], last_options: &[&str]) -> Result<Command, LinkError> {
    let mut command = Command::new(to_os(program(ssh)));
    // Wrappers named as `ssh_executable` don't all know `--`.
    if ssh.host.starts_with('-') || ssh.host.is_empty() {
        return Err(LinkError::Unreachable(format!("`{}` is not a host's name or address", ssh.host)));
    }
    command.args(options.iter().map(|word| to_os(word))).args(last_options).arg(&ssh.host);
    Ok(command)
}

/// The command that runs `remote`, and a file that must stay open while it logs in.
pub fn command(
    ssh: &Ssh,
    options: &[String],
    remote: &str,
    terminal: bool,
    askpass: &Path,
) -> Result<(Command, Option<Arc<File>>), LinkError> {
    let mut command = client(ssh, options, &[if terminal { "-tt" } else { "-T" }])?;
    command.arg(to_os(remote));
    if let Some(prompt) = ssh.password_prompt.as_ref().filter(|prompt| !prompt.is_empty()) {
        command.env(ASKPASS_PROMPT, to_os(prompt));
    }
    let held = ssh.password.as_ref().map(|password| offer_password(&mut command, password, askpass)).transpose();
    Ok((command, held.map_err(|error| LinkError::Failed(format!("Cannot pass the password to ssh: {error}")))?))
}

/// The password lies in memory that only this user can open: in no file, argument or environment.
#[allow(unsafe_code)]
fn offer_password(command: &mut Command, password: &Password, askpass: &Path) -> io::Result<Arc<File>> {
    let mut file = callsheet_os::memory_file("password")?;
    file.write_all(&encode(&format!("{}\n", password.0)))?;
    command.env(ASKPASS_FILE, callsheet_os::path_for_others(&file));
    command.env("SSH_ASKPASS", askpass).env("SSH_ASKPASS_REQUIRE", "force");
    // Before 8.4, OpenSSH uses the program only with a display and without a terminal.
    command.env("DISPLAY", std::env::var_os("DISPLAY").unwrap_or_else(|| "none".into()));
    // SAFETY: `setsid` is one system call, which neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    Ok(Arc::new(file))
}

/// Makes a shared connection take no more sessions. Without one, ssh fails at once, which is as good.
pub fn stop_control_master(ssh: &Ssh) {
    if let Ok(mut command) = options(ssh).and_then(|options| client(ssh, &options, &["-O", "stop"])) {
        let _ = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
    }
}

/// Whether ssh's error is what a server past its `MaxStartups` causes.
pub fn is_server_busy(stderr: &str) -> bool {
    ["_exchange_identification", "Exceeded MaxStartups"].iter().any(|sign| stderr.contains(sign))
        && ![
            "open failed",
            "forwarding failed",
            "Permission denied",
            "Could not resolve",
            "connect to host",
            "key verification",
        ]
        .iter()
        .any(|other_cause| stderr.contains(other_cause))
}
