//! The agents built into this program.

use callsheet_protocol::bootstrap::Build;

pub struct Agent {
    pub architecture: &'static str,
    pub name: &'static str,
    pub sum: &'static str,
    pub plain: &'static [u8],
    pub packed: &'static [u8],
}

pub static AGENTS: &[Agent] = include!(concat!(env!("OUT_DIR"), "/agents.rs"));

pub fn builds() -> Vec<Build> {
    let build = |agent: &Agent| Build {
        systems: format!("Linux?{}", agent.architecture),
        name: agent.name.into(),
        sum: agent.sum.into(),
        packed_size: agent.packed.len(),
    };
    AGENTS.iter().map(build).collect()
}

/// The architectures, as `uname -m` names them, for which an agent is built in.
pub fn architectures() -> Vec<&'static str> {
    AGENTS.iter().map(|agent| agent.architecture).collect()
}
