//! Decides whether this agent may take another call: only while a new one, started the same way, would be no different.

mod shell;
mod sudoers;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use callsheet_protocol::StartedBy;
use callsheet_protocol::escalation::Method;

/// What sudo and su read besides sudoers: accounts, the environment and limits.
const SYSTEM_FILES: [&str; 18] = [
    "/etc/passwd",
    "/etc/group",
    "/etc/shadow",
    "/etc/nsswitch.conf",
    "/etc/login.defs",
    "/etc/environment",
    "/etc/default/locale",
    "/etc/locale.conf",
    "/etc/sudo.conf",
    "/etc/security/limits.conf",
    "/etc/security/pam_env.conf",
    "/etc/pam.d",
    "/etc/pam.d/sudo",
    "/etc/pam.d/su",
    "/etc/pam.d/system-auth",
    "/etc/pam.d/common-session",
    "/etc/pam.d/common-session-noninteractive",
    "/etc/sudoers",
];
const SYSTEM_DIRECTORIES: [&str; 2] = ["/etc/sudoers.d", "/etc/security/limits.d"];

/// How long an agent serves when it can't see all that decided how it was started. sudo's time limits are whole
/// seconds.
const UNVERIFIED_LIFETIME: Duration = Duration::from_secs(1);

/// Changes whenever a file, or the list of a directory's entries, does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(u64, u64, i64, i64);

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().map(|file| Self(file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
    }
}

/// Paths, with what each was like when it was added.
#[derive(Default)]
struct Watched {
    contents: Vec<(PathBuf, Option<Stamp>)>,
    /// Those of which it only matters whether they exist.
    presence: Vec<(PathBuf, bool)>,
}

impl Watched {
    /// Tells whether the path is new.
    fn add(&mut self, path: &Path) -> bool {
        let is_new = self.contents.iter().all(|(known, _)| known != path);
        if is_new {
            self.contents.push((path.to_owned(), Stamp::of(path)));
        }
        is_new
    }

    fn add_presence(&mut self, path: &Path) {
        if self.presence.iter().all(|(known, _)| known != path) {
            self.presence.push((path.to_owned(), path.exists()));
        }
    }

    fn is_unchanged(&self) -> bool {
        self.contents.iter().all(|(path, stamp)| Stamp::of(path) == *stamp)
            && self.presence.iter().all(|(path, existed)| path.exists() == *existed)
    }
}

fn entries(directory: &Path) -> Vec<PathBuf> {
    directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn read_text(path: &Path) -> Option<String> {
    std::fs::read(path).ok().map(|bytes| callsheet_bytes::decode(&bytes).into_owned())
}

/// Whether the account database that holds this user's groups is not a file that we watch.
fn has_directory_account() -> bool {
    let uid = |line: &str| line.split(':').nth(2)?.parse::<u32>().ok();
    let accounts = read_text(Path::new("/etc/passwd")).unwrap_or_default();
    !accounts.lines().any(|line| uid(line) == Some(rustix::process::geteuid().as_raw()))
}

pub struct Freshness {
    watched: Watched,
    expires: Option<Instant>,
}

impl Freshness {
    /// To be called at the agent's first call, while the host is still as its start found it.
    pub fn new(started_by: StartedBy) -> Self {
        let mut watched = Watched::default();
        if let StartedBy::Become(_) = started_by {
            let listed = SYSTEM_DIRECTORIES.iter().flat_map(|directory| entries(Path::new(directory)));
            for path in SYSTEM_FILES.iter().chain(&SYSTEM_DIRECTORIES).map(PathBuf::from).chain(listed) {
                watched.add(&path);
            }
        }
        let lifetime = match started_by {
            StartedBy::Controller => None,
            StartedBy::Become(Method::Sudo) => sudoers::watch(&mut watched),
            StartedBy::Become(Method::Su) => {
                shell::watch_own(&mut watched);
                has_directory_account().then_some(UNVERIFIED_LIFETIME)
            }
            StartedBy::Sshd | StartedBy::LoginShell => {
                shell::watch_own(&mut watched);
                None
            }
        };
        Self { watched, expires: lifetime.map(|lifetime| Instant::now() + lifetime) }
    }

    pub fn holds(&self) -> bool {
        self.expires.is_none_or(|expires| Instant::now() < expires) && self.watched.is_unchanged()
    }
}
