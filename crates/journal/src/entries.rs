//! What a resume needs, as lines of JSON that are only ever appended.

use serde::{Deserialize, Serialize};

/// What was run. The command line is left out, since it may hold secrets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    pub playbooks: Vec<String>,
    pub inventory: Vec<String>,
    pub check: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    pub version: u32,
    /// Milliseconds since 1970.
    pub started: i64,
    #[serde(flatten)]
    pub subject: Subject,
    pub resumes: Option<String>,
    pub salt: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    Run(Header),
    /// Digests are keyed by the vault password that gives this check value.
    Key(String),
    Begin(Beginning),
    End(u64, Ending),
    /// These acts made their host fail, and are to be done again.
    Redo(Vec<u64>),
    /// These are of no more use.
    Forget(Vec<u64>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Beginning {
    pub id: u64,
    pub host: String,
    /// Counts the host's tasks that had acts. Absent for an act that one host does for all.
    pub visit: Option<u32>,
    /// The task's name as written, and its action.
    pub task: String,
    pub action: String,
    /// Of the arguments. Absent where a secret could be guessed from it.
    pub digest: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Ending {
    /// A JSON object: all of the result, or only its verdict if nothing reads the rest.
    pub result: String,
    /// The result is needed, and secret, so only its verdict is here.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withheld: bool,
    /// The connection broke, and the host may have gone on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lost: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub aborted: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shown: bool,
}

impl Entry {
    pub fn write_to(&self, lines: &mut Vec<u8>) {
        serde_json::to_writer(&mut *lines, self).expect("an entry has only text for keys");
        lines.push(b'\n');
    }

    /// A last line without its end is one that a kill cut short, and is passed over.
    pub fn read_all(lines: &[u8]) -> impl Iterator<Item = serde_json::Result<Self>> {
        lines.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n")).map(serde_json::from_slice)
    }
}
