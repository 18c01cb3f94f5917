//! What the two ends say within one exchange: a batch of calls and its replies. Exchanges share a connection.

use serde::{Deserialize, Serialize};

use crate::escalation::Become;
use crate::{Declined, ModuleCall};

/// The most content in one frame.
pub const PIECE: usize = 256 << 10;
/// How many pieces of a file may be unacknowledged. Neither end's reader ever waits, so this is what bounds memory.
pub const WINDOW: usize = 8;

#[derive(Debug, Serialize, Deserialize)]
pub enum ToAgent {
    /// Opens an exchange. The calls run in order.
    Run {
        user: Option<Become>,
        calls: Vec<ModuleCall>,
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
}
