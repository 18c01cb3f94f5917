//! Accounts, services and the kernel's settings.

pub(crate) mod authorized_key;
pub(crate) mod cron;
pub(crate) mod firewalld;
pub(crate) mod getent;
pub(crate) mod group;
pub(crate) mod hostname;
pub(crate) mod modprobe;
pub(crate) mod mount;
pub(crate) mod pam_limits;
pub(crate) mod pamd;
pub(crate) mod service;
pub(crate) mod service_facts;
pub(crate) mod sysctl;
pub(crate) mod systemd;
pub(crate) mod user;
mod user_key;

use crate::host::Command;
use crate::prelude::*;

/// One of the shadow suite's programs. BusyBox hosts have others, which Ansible knows.
fn account_tool<'a>(host: &'a Host, name: &str) -> Result<Command<'a>> {
    if host.program("useradd").is_none() && host.program("adduser").is_some() {
        return Err(Failure::unsupported("accounts on a host without useradd"));
    }
    // There Ansible uses BusyBox's, with other defaults, even where both are installed.
    if Path::new("/etc/alpine-release").exists() {
        return Err(Failure::unsupported("accounts on Alpine"));
    }
    host.tool(name)
}

fn run_account_tool(writer: &Writer, command: Command, name: &str) -> Result<()> {
    let command = command.args(["--", name]);
    let mut output = command.run()?;
    // The tools give up at once if another of them is at work, as when many hosts delegate to one.
    for _ in 0..50 {
        if output.ok() || !output.stderr.contains("cannot lock") || !rustix::process::geteuid().is_root() {
            break;
        }
        writer.sleep(std::time::Duration::from_millis(100))?;
        output = command.run()?;
    }
    writer.forget_accounts();
    if !output.ok() {
        bail!("{}", output.stderr; "name" => name, "rc" => output.rc);
    }
    for (key, text) in [("stdout", output.stdout), ("stderr", output.stderr)] {
        if !text.is_empty() {
            writer.set(key, text);
        }
    }
    Ok(())
}
