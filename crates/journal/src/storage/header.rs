//! What a run was, and who ran it from where. All of it is in the clear.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// What was run, on which hosts. The rest of the command line is left out, since it may hold secrets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Subject {
    /// Absolute paths.
    pub playbooks: Vec<String>,
    /// Absolute paths, and lists of hosts.
    pub inventory: Vec<String>,
    pub check: bool,
    pub limit: Option<String>,
    pub tags: Vec<String>,
    pub skip_tags: Vec<String>,
    pub start_at_task: Option<String>,
}

impl Subject {
    /// Whether both are about the same playbooks and inventory, whatever part of them each runs.
    pub(crate) fn has_same_sources(&self, other: &Self) -> bool {
        self.playbooks == other.playbooks && self.inventory == other.inventory
    }

    /// The flags that choose a part of the playbooks or of the inventory.
    pub fn flags(&self) -> Vec<String> {
        let list = |tags: &[String]| Some(tags.join(",")).filter(|tags| !tags.is_empty());
        let valued = [
            ("--limit", self.limit.clone()),
            ("--tags", list(&self.tags).filter(|tags| tags != "all")),
            ("--skip-tags", list(&self.skip_tags)),
            ("--start-at-task", self.start_at_task.clone()),
        ];
        let valued = valued.into_iter().filter_map(|(flag, value)| Some(format!("{flag} {}", value?)));
        valued.chain(self.check.then(|| "--check".into())).collect()
    }
}

/// The run that a chain of resumes started from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub id: String,
    pub subject: Subject,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Header {
    pub version: u32,
    /// Milliseconds since 1970.
    pub started: i64,
    #[serde(flatten)]
    pub subject: Subject,
    pub resumes: Option<String>,
    pub origin: Option<Origin>,
    pub user: Option<String>,
    pub revision: Option<String>,
    pub project: Option<String>,
    /// The kernel's name for the boot. If it is another one now, the controller may have lost power during the run.
    pub boot: Option<String>,
    /// How long this file's sealed parts are kept.
    pub sealed_days: u32,
}

impl Header {
    pub fn new(subject: Subject) -> Self {
        let playbook = subject.playbooks.first().map(|path| callsheet_bytes::to_path(path));
        Self {
            version: 2,
            started: jiff::Timestamp::now().as_millisecond(),
            user: user_name(),
            revision: playbook.and_then(|playbook| revision(&playbook)),
            project: project_root().map(callsheet_bytes::from_os),
            boot: callsheet_os::boot_id(),
            subject,
            ..Self::default()
        }
    }

    pub fn has_expired(&self) -> bool {
        jiff::Timestamp::now().as_millisecond() - self.started > i64::from(self.sealed_days) * 24 * 60 * 60 * 1000
    }
}

/// The person behind `sudo` says more than `root` does.
fn user_name() -> Option<String> {
    let named = ["SUDO_USER", "LOGNAME", "USER"].into_iter().find_map(|name| std::env::var(name).ok());
    named.or_else(|| {
        let (accounts, uid) = (read_to_string("/etc/passwd").unwrap_or_default(), rustix::process::getuid().as_raw());
        let uid = uid.to_string();
        let account = accounts.lines().find(|line| line.split(':').nth(2) == Some(&uid));
        Some(account.and_then(|line| line.split(':').next()).map_or(uid.clone(), str::to_owned))
    })
}

fn work_tree(path: &Path) -> Option<&Path> {
    path.ancestors().find(|dir| dir.join(".git").exists())
}

/// The git work tree that holds the current directory, or else that directory.
pub fn project_root() -> Option<PathBuf> {
    let here = std::env::current_dir().ok()?;
    Some(work_tree(&here).unwrap_or(&here).to_owned())
}

/// The commit that is checked out, from the files of gitrepository-layout(5). Starting git would slow every run.
fn revision(path: &Path) -> Option<String> {
    let tree = work_tree(path)?;
    let line = |path: PathBuf| Some(read_to_string(path).ok()?.trim().to_owned());
    let linked = line(tree.join(".git")).and_then(|line| Some(tree.join(line.strip_prefix("gitdir: ")?)));
    let git = linked.unwrap_or_else(|| tree.join(".git"));
    let head = line(git.join("HEAD"))?;
    let Some(branch) = head.strip_prefix("ref: ") else { return Some(head) };
    let common = git.join(line(git.join("commondir")).unwrap_or_default());
    line(common.join(branch)).or_else(|| {
        let packed = line(common.join("packed-refs"))?;
        packed.lines().find_map(|line| line.strip_suffix(branch)?.strip_suffix(' ')).map(str::to_owned)
    })
}
