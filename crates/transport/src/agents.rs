//! The agents built into this program.

use std::io::Write;
use std::sync::OnceLock;

use callsheet_protocol::bootstrap::{Build, Compression};
use flate2::write::GzEncoder;

pub struct Agent {
    pub architecture: &'static str,
    pub name: &'static str,
    pub sum: &'static str,
    /// Unpacking it would slow the start of every local run.
    pub plain: &'static [u8],
    zstd: &'static [u8],
}

/// For each of `AGENTS`. Few hosts lack zstd, so this form is made only when one asks for it.
static GZIPPED: [OnceLock<Vec<u8>>; AGENTS.len()] = [const { OnceLock::new() }; AGENTS.len()];

/// The agent of this name, in the form that a host asks for.
pub fn bytes(name: &str, compression: Compression) -> Option<&'static [u8]> {
    let (agent, gzipped) = AGENTS.iter().zip(&GZIPPED).find(|(agent, _)| agent.name == name)?;
    let gzip = || {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::new(3));
        encoder.write_all(agent.plain).and_then(|()| encoder.finish()).unwrap_or_default()
    };
    Some(match compression {
        Compression::Plain => agent.plain,
        Compression::Gzip => gzipped.get_or_init(gzip),
        Compression::Zstd => agent.zstd,
    })
}

pub static AGENTS: &[Agent] = include!(concat!(env!("OUT_DIR"), "/agents.rs"));

pub fn builds() -> Vec<Build> {
    let build = |agent: &Agent| Build {
        systems: format!("Linux?{}", agent.architecture),
        name: agent.name.into(),
        sum: agent.sum.into(),
        can_compress: true,
    };
    AGENTS.iter().map(build).collect()
}

/// The architectures, as `uname -m` names them, for which an agent is built in.
pub fn architectures() -> Vec<&'static str> {
    AGENTS.iter().map(|agent| agent.architecture).collect()
}
