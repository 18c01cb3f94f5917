use crate::args::Forwarded;
use crate::facts::{distribution, managers};
use crate::prelude::*;

/// Keeps packages present or absent with the host's own manager. Further options go on to `apt` or `dnf`.
#[derive(Args)]
pub(crate) struct Package {
    /// The packages.
    name: Option<Json>,
    /// `present`, `absent`, or another state that the manager's module has.
    state: Option<String>,
    /// The manager's module, instead of the detected one.
    #[arg(name = "use", default = "auto")]
    manager: String,
    #[arg(flatten)]
    rest: Forwarded,
}

impl Module for Package {
    const SLOT: SlotUse = SlotUse::ToChange;

    fn plan<'a>(&'a self, host: &'a Host, _: &mut Plan<'a>) -> Result<()> {
        let manager =
            if self.manager == "auto" { managers::packages(host, &distribution::facts(host)?)? } else { &self.manager };
        if manager == "unknown" {
            bail!("Could not detect a package manager. Try using the \"use\" option.");
        }
        if !crate::find(manager).is_some_and(|spec| ["apt", "dnf"].contains(&spec.name)) {
            return Err(Failure::unsupported(format!("the package manager {manager}")));
        }
        let own =
            object(json!({"name": self.name, "state": self.state})).into_iter().filter(|(_, value)| !value.is_null());
        crate::plan::delegate(manager, own.chain(self.rest.0.clone()).collect(), host)
    }
}
