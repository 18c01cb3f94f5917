use super::{account_tool, run_account_tool};
use crate::host::Account;
use crate::prelude::*;

/// Keeps a group present or absent.
#[derive(Args)]
pub(crate) struct Group {
    /// Which group.
    name: String,
    /// Whether it should exist.
    #[arg(default = "present")]
    state: Presence,
    /// Its number; left alone when omitted.
    gid: Option<u32>,
    /// Give a new group a number from the system's range.
    system: bool,
    /// Allow a `gid` that another group has.
    non_unique: bool,
    /// Remove it even if it is a user's primary group.
    force: bool,
    /// The lowest number for a new group.
    gid_min: Option<u32>,
    /// The highest number for a new group.
    gid_max: Option<u32>,
    /// Use libuser's programs.
    _local: NotNative,
}

impl Module for Group {
    const UNDOABLE: bool = true;
    const SLOT: SlotUse = SlotUse::ToChange;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        if self.non_unique {
            needed(&self.gid, "non_unique is True", "gid")?;
        }
        let numbered = |tool| Ok(account_tool(host, tool)?.option("-g", self.gid).flag("-o", self.non_unique));
        let command = match (self.state, host.group(&self.name)) {
            (Presence::Absent, Some(_)) => Some(account_tool(host, "groupdel")?.flag("-f", self.force)),
            (Presence::Present, None) => Some(
                numbered("groupadd")?
                    .flag("-r", self.system)
                    .option("-K", self.gid_min.map(|gid| format!("GID_MIN={gid}")))
                    .option("-K", self.gid_max.map(|gid| format!("GID_MAX={gid}"))),
            ),
            (Presence::Present, Some(group)) if self.gid.is_some_and(|gid| gid != group.gid) => {
                Some(numbered("groupmod")?)
            }
            _ => None,
        };
        if let Some(command) = command {
            plan.change(|writer| {
                writer.record_accounts(&self.primary_members(writer), std::slice::from_ref(&self.name))?;
                run_account_tool(writer, command, &self.name)
            });
        }
        host.set_all(json!({"name": self.name, "state": self.state.to_string()}));
        plan.describe(|| {
            if let Some(group) = host.group(&self.name) {
                host.set_all(json!({"system": self.system, "gid": group.gid}));
            }
            Ok(())
        });
        Ok(())
    }
}

impl Group {
    /// `groupmod` gives their entries the group's new number.
    fn primary_members(&self, host: &Host) -> Vec<String> {
        let (gid, accounts) = (host.group(&self.name).map(|group| group.gid), host.local_database("passwd"));
        accounts.lines().filter_map(Account::parse).filter(|it| Some(it.gid) == gid).map(|it| it.name).collect()
    }
}
