//! One run of one module.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use crate::undo::{Recording, UndoRequest};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Program {
    /// A module of ours, by its name in the registry.
    Native(String),
    /// Someone else's, whose file is the call's first offer.
    External(External),
    /// Work on an undo record.
    Undo(UndoRequest),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct External {
    pub style: Style,
    /// The command that runs it; empty for a binary, and where the call has `python_candidates`.
    pub interpreter: Vec<String>,
}

/// How an external module gets its arguments.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Style {
    /// A zip with a Python module and what it imports. Those with one `base` can share an interpreter.
    /// `open_files` is its soft limit on those, or zero to keep the login's.
    Python { module: String, base: String, open_files: u64 },
    /// From a file named on its command line.
    File,
    /// Written into its text.
    Inline,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModuleCall {
    pub program: Program,
    /// A JSON object.
    pub args: String,
    pub check: bool,
    pub diff: bool,
    pub no_log: bool,
    pub verbosity: u8,
    /// Added to the login's environment for this call alone.
    pub environment: Vec<(String, String)>,
    /// The directory to start in; the login's own when absent.
    pub directory: Option<String>,
    /// With `async`: detach, and answer at once with the job's id.
    pub background: Option<Background>,
    /// Contents that the module may ask for. Arguments refer to them by index.
    pub offers: Vec<Offer>,
    /// Whether the task holds one of the run's `forks` slots. Without one, a module that would disturb a service
    /// answers [`Declined::NeedsSlot`].
    pub has_slot: bool,
    /// Under `--undoable`.
    pub recording: Option<Recording>,
    /// While the host's Python is unknown, the names to look for. The first that exists is reported as the fact
    /// [`DISCOVERED_PYTHON`].
    pub python_candidates: Vec<String>,
}

pub const DISCOVERED_PYTHON: &str = "discovered_interpreter_python";

impl ModuleCall {
    /// A call outside check mode, in the login's own directory and environment.
    pub fn new(program: Program, args: String) -> Self {
        Self {
            program,
            args,
            check: false,
            diff: false,
            no_log: false,
            verbosity: 0,
            environment: Vec::new(),
            directory: None,
            background: None,
            offers: Vec::new(),
            has_slot: true,
            recording: None,
            python_candidates: Vec::new(),
        }
    }
}

/// Why a native module did not run. It has had no effect, and the later calls of its batch are not run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Declined {
    /// It has something to change, and is to be sent again with `has_slot`.
    NeedsSlot,
    /// Only Ansible's own module can do this. The text says why.
    Unsupported(String),
}

impl std::fmt::Display for Declined {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::NeedsSlot => f.write_str("the module may change the host only while it holds a slot"),
            Self::Unsupported(why) => f.write_str(why),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Background {
    pub limit_seconds: u64,
    /// Where job files go; may start with `~`.
    pub directory: String,
}

/// Describes content without sending it, so that an unchanged file never travels.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    pub size: u64,
    /// Lower-case hexadecimal; Ansible's `checksum`.
    pub sha1: String,
}

/// A running module's connection back to the controller.
pub trait Channel {
    /// Streams the content of an offer into `sink`.
    fn receive(&mut self, offer: usize, sink: &mut dyn Write) -> io::Result<()>;

    /// Sends the next piece of the one download that this call makes, as `fetch` does.
    fn send(&mut self, piece: &[u8]) -> io::Result<()>;

    /// Whether the task timed out or the controller is gone. A module that waits asks often, and stops its children.
    fn cancelled(&self) -> bool;

    /// The most output to collect from a program. More could not be sent, and would only fill the host's memory.
    fn max_output(&self) -> usize {
        crate::DEFAULT_MAX_REPLY
    }
}

/// The message for a result or an output of more than `limit` bytes.
pub fn too_large(what: &str, limit: usize) -> String {
    format!("The {what} is larger than {} MiB; if that is meant, raise CALLSHEET_MAX_REPLY_MB", limit >> 20)
}
