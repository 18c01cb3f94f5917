//! Looking at what is no file, and putting it back: accounts, the kernel's values, settings and services.

use rustix::fs::{FlockOperation, fcntl_lock};

use super::files;
use super::format::{Change, Service, State, StoredCommand, Subject};
use crate::disk::{self, Attributes, WriteOptions};
use crate::host::Command;
use crate::prelude::*;
use crate::text::encode;

pub(super) const RUNNING: &str = "running";
pub(super) const STOPPED: &str = "stopped";
pub(super) const FAILED: &str = "failed";

impl StoredCommand {
    pub(super) fn on<'a>(&self, host: &'a Host) -> Result<Command<'a>> {
        let command = host.command_line(&self.argv)?;
        let command = self.environment.iter().fold(command, |command, (name, value)| command.env(name, value));
        Ok(self.input.iter().fold(command, |command, input| command.input(input)))
    }
}

impl Service {
    fn command<'a>(&self, host: &'a Host, verb: &str) -> Result<Command<'a>> {
        Ok(self.program.on(host)?.arg(verb).args(&self.arguments))
    }

    fn state(&self, host: &Host) -> Result<&'static str> {
        if !self.is_systemd {
            let status = self.command(host, "status")?;
            let is_running = crate::system::service::is_running(&self.name, self.pattern.as_deref(), &status)?;
            return Ok(if is_running { RUNNING } else { STOPPED });
        }
        Ok(match self.command(host, "is-active")?.run()?.stdout.trim() {
            "active" | "activating" | "reloading" => RUNNING,
            "failed" => FAILED,
            _ => STOPPED,
        })
    }

    pub(super) fn control(&self, writer: &Writer, verb: &str) -> Result<()> {
        if verb == "restart" && !self.is_systemd {
            self.command(writer, "stop")?.run()?;
            return self.control(writer, "start");
        }
        if self.is_systemd && self.state(writer)? == FAILED {
            // The run's configuration may have used up the starts that systemd allows.
            self.command(writer, "reset-failed")?.run()?;
        }
        self.command(writer, verb)?.succeed().map(drop)
    }
}

fn lines_of(file: &str) -> Result<Vec<String>> {
    let text = disk::read(&file.to_path())?.unwrap_or_default().to_text();
    Ok(text.split_inclusive('\n').map(str::to_owned).collect())
}

fn is_entry_of(line: &str, name: &str) -> bool {
    line.split(':').next() == Some(name)
}

pub(super) fn position(file: &str, name: &str) -> Result<usize> {
    Ok(lines_of(file)?.iter().take_while(|line| !is_entry_of(line, name)).count())
}

impl Subject {
    pub fn observe(&self, host: &Host) -> Result<State> {
        let text = match self {
            Self::Path { path, .. } => return files::observe(&path.to_path()),
            Self::Account { file, name } => {
                Some(lines_of(file)?.into_iter().filter(|line| is_entry_of(line, name)).collect::<String>())
                    .filter(|lines| !lines.is_empty())
            }
            Self::Sysctl(path) => disk::read(&path.to_path())?.map(|value| value.to_text()),
            Self::Hostname => Some(rustix::system::uname().nodename().to_bytes().to_text()),
            Self::Setting { probe, .. } => {
                let answer = probe.on(host)?.run()?;
                Some(answer.stdout.clone()).filter(|text| answer.ok() || !text.is_empty())
            }
            Self::Service(service) => Some(service.state(host)?.into()),
            Self::DaemonReload(_) | Self::Irreversible { .. } => None,
        };
        Ok(text.map_or(State::Absent, State::Text))
    }

    pub fn name(&self) -> String {
        match self {
            Self::Path { path, .. } => path.clone(),
            Self::Account { file, name } => format!("{name} in {file}"),
            Self::Sysctl(path) => format!("sysctl {}", path.trim_start_matches("/proc/sys/").replace('/', ".")),
            Self::Hostname => "the host's name".into(),
            Self::Setting { name, .. } | Self::Irreversible { name, .. } => name.clone(),
            Self::Service(service) => format!("service {}", service.name),
            Self::DaemonReload(_) => "systemd".into(),
        }
    }
}

impl State {
    pub fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }
}

/// Takes back a change to anything but a path or a service.
pub(super) fn restore(writer: &Writer, change: &Change) -> Result<()> {
    let old = change.before.text();
    match &change.subject {
        Subject::Account { file, name } => {
            // The lock of lckpwdf(3), which the account tools take too.
            let path = Path::new("/etc/.pwd.lock");
            let lock = super::record::open_private(path).at("lock", path)?;
            fcntl_lock(&lock, FlockOperation::LockExclusive).at("lock", path)?;
            let mut lines = lines_of(file)?;
            let present = lines.iter().position(|line| is_entry_of(line, name));
            lines.retain(|line| !is_entry_of(line, name));
            lines.insert(present.unwrap_or(change.position).min(lines.len()), old.to_owned());
            let (path, text) = (disk::resolve(&file.to_path()), encode(&lines.concat()));
            writer.write(&path, &text, &Attributes::default(), &WriteOptions::default()).map(drop)
        }
        Subject::Sysctl(path) => fs::write(path.to_path(), encode(old)).at("write", &path.to_path()),
        Subject::Hostname => rustix::system::sethostname(&encode(old)).context("Could not set the host's name"),
        _ => change.commands.iter().try_for_each(|command| command.on(writer)?.succeed().map(drop)),
    }
}
