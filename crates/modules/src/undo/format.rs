//! The entries of a record's log, each a line of JSON. This is version 1, of which `samples` holds a record.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(super) const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Entry {
    Version(u32),
    /// On disk before the change is made.
    Before(Box<Change>),
    After {
        id: u64,
        state: State,
    },
    /// An undo is about to restore it.
    Undoing {
        id: u64,
        time: i64,
    },
    Undone {
        id: u64,
    },
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Change {
    pub id: u64,
    pub sequence: u64,
    /// Seconds since 1970.
    pub time: i64,
    pub subject: Subject,
    pub before: State,
    /// Only a path's attributes change, so its content is not copied.
    pub keeps_content: bool,
    /// A program's own backup, which is not worth a word if it has changed again.
    pub is_optional: bool,
    /// No diff may show it.
    pub is_secret: bool,
    /// How many hard links a file had besides this one, and those that could be found.
    pub other_links: (u64, Vec<String>),
    /// The line at which an account's entry stood.
    pub position: usize,
    /// What takes a `Setting` back.
    pub commands: Vec<StoredCommand>,
    /// Whether a service was only reloaded.
    pub is_reload: bool,
}

/// Something that has a state.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Subject {
    /// No link leads to its directory. `device` tells apart files that a mount has given one path.
    Path { path: String, device: u64 },
    /// The lines for one name in `/etc/passwd` or its kin. Other programs add lines, so the whole file is no subject.
    Account { file: String, name: String },
    /// A path under `/proc/sys`.
    Sysctl(String),
    #[default]
    Hostname,
    /// Its state is what `probe` answers.
    Setting { name: String, probe: StoredCommand },
    /// Whether it runs.
    Service(Service),
    /// Has systemd read its unit files.
    DaemonReload(StoredCommand),
    /// A change that nothing can take back.
    Irreversible { name: String, why: String },
}

#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct StoredCommand {
    pub argv: Vec<String>,
    pub environment: Vec<(String, String)>,
    pub input: Option<String>,
}

/// It is controlled by `program`, a verb, and `arguments`.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Service {
    pub name: String,
    pub program: StoredCommand,
    pub arguments: Vec<String>,
    pub is_systemd: bool,
    /// For an init script that has no `status`.
    pub pattern: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    #[default]
    Absent,
    Node(Node),
    Text(String),
}

/// What is at a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Node {
    pub kind: Kind,
    pub attributes: NodeAttributes,
    /// Seconds and nanoseconds.
    pub modified: (i64, i64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    /// Without `sha1`, it is known by its size and time.
    File {
        size: u64,
        sha1: Option<String>,
    },
    Directory,
    Link(String),
    /// A device, pipe or socket.
    Special {
        device: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct NodeAttributes {
    /// With the bits of its type.
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    /// Among them ACLs and the SELinux label.
    pub extended: BTreeMap<String, Vec<u8>>,
    /// Those of `chattr`.
    pub flags: u32,
}
