//! The agents built into this program.

use callsheet_protocol::bootstrap::{Build, Compression};

pub struct Agent {
    pub architecture: &'static str,
    pub name: &'static str,
    pub sum: &'static str,
    pub plain: &'static [u8],
    gzip: &'static [u8],
    zstd: &'static [u8],
}

impl Agent {
    pub fn bytes(&self, compression: Compression) -> &'static [u8] {
        match compression {
            Compression::Plain => self.plain,
            Compression::Gzip => self.gzip,
            Compression::Zstd => self.zstd,
        }
    }
}

pub static AGENTS: &[Agent] = include!(concat!(env!("OUT_DIR"), "/agents.rs"));

pub fn builds() -> Vec<Build> {
    let build = |agent: &Agent| Build {
        systems: format!("Linux?{}", agent.architecture),
        name: agent.name.into(),
        sum: agent.sum.into(),
        gzip_size: agent.gzip.len(),
        zstd_size: agent.zstd.len(),
    };
    AGENTS.iter().map(build).collect()
}

/// The architectures, as `uname -m` names them, for which an agent is built in.
pub fn architectures() -> Vec<&'static str> {
    AGENTS.iter().map(|agent| agent.architecture).collect()
}
