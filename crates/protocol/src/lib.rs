//! Messages between the controller and the agent, and how an agent is started. Both ends are one build.

pub mod bootstrap;
mod call;
pub mod escalation;
pub mod frame;
mod message;

pub use call::{Background, Channel, Declined, External, ModuleCall, Offer, Program, Style};
pub use message::{FromAgent, PIECE, ToAgent, WINDOW};

/// One word for a POSIX shell.
pub fn shell_quote(word: &str) -> String {
    if !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-_.".contains(&byte)) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}
