//! What the two ends say within one exchange: a batch of calls and its replies. Exchanges share a connection.

use serde::{Deserialize, Serialize};

use crate::escalation::{Become, Method};
use crate::{Declined, ModuleCall};

/// The most content in one frame.
pub const PIECE: usize = 256 << 10;
/// How many pieces of a file may be unacknowledged. Neither end's reader ever waits, so this is what bounds memory.
pub const WINDOW: usize = 8;

/// The default of `CALLSHEET_MAX_REPLY_MB`, in bytes.
pub const DEFAULT_MAX_REPLY: usize = 256 << 20;

/// What started an agent. That decides which changes on the host make it differ from a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StartedBy {
    /// The `local` connection.
    Controller,
    /// The login user's shell, under sshd.
    Sshd,
    /// The login user's shell, run again by an earlier agent.
    LoginShell,
    Become(Method),
}

/// What holds for every call that an agent gets.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RunOptions {
    pub started_by: StartedBy,
    /// `CALLSHEET_SHORTCUTS`. When off, nothing that was started or fetched for one call serves another.
    pub shortcuts: bool,
    /// The most bytes in one result.
    pub max_reply: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToAgent {
    /// Opens an exchange. The calls run in order.
    Run {
        user: Option<Become>,
        calls: Vec<ModuleCall>,
        options: RunOptions,
    },
    /// The frame's body is the next piece of the wanted offer.
    Piece,
    /// The offer is complete, or could not be read.
    End {
        error: Option<String>,
    },
    /// A piece of the download was stored.
    Stored,
    Cancel,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromAgent {
    /// Asks for one of the running call's offers.
    Want { offer: usize },
    /// A piece of that offer was stored.
    Stored,
    /// The rest of the offer is not needed.
    Enough,
    /// The frame's body is the next piece of the call's download.
    Piece,
    /// The frame's body is part of the running call's result.
    Reply { last: bool },
    /// The call could not be started, and the exchange is over.
    Failed { message: String },
    /// As `Failed`, because the become user has nowhere to run an agent.
    NoAgent { message: String },
    /// The running call had no effect, and the exchange is over.
    Declined(Declined),
    /// From a child agent to its parent: the call was not run, because a new agent could give another result.
    Stale,
}
