//! What the controller and the agent say to each other. Both ends are one build, so nothing here has a version.
//!
//! A login runs the shell script of [`bootstrap`], which installs and starts the agent. From then on the connection
//! carries [`frame`]s. Each belongs to an *exchange*: the controller opens one with [`ToAgent::Run`] and a batch of
//! [`ModuleCall`]s, and the agent answers each call in order with [`FromAgent`] messages. A running module reaches the
//! controller through a [`Channel`]. [`escalation`] holds what both ends know of sudo and su, and [`undo`] what
//! they say about undo records.

pub mod bootstrap;
mod call;
pub mod escalation;
pub mod frame;
mod message;
pub mod undo;

pub use call::{
    Background, Channel, DISCOVERED_PYTHON, Declined, External, ModuleCall, Offer, Program, Style, too_large,
};
pub use message::{DEFAULT_MAX_REPLY, FromAgent, PIECE, RunOptions, StartedBy, ToAgent, WINDOW};

/// One word for a login shell, which may be csh. `shlex` is no use here: it puts backslashes inside double quotes,
/// where csh keeps them.
pub fn shell_quote(word: &str) -> String {
    if !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-_.,:@".contains(&byte)) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// A command line for a login shell.
pub fn shell_join(words: &[String]) -> String {
    words.iter().map(|word| shell_quote(word)).collect::<Vec<_>>().join(" ")
}
