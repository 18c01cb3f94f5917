use crate::disk::{Attributes, Encoding, TextFile, WriteOptions, read_trimmed};
use crate::facts::managers::booted_with_systemd;
use crate::prelude::*;

/// Sets the host's name, now and at boot.
#[derive(Args)]
pub(crate) struct Hostname {
    /// The name.
    name: String,
    /// The method. `systemd` and `debian` are native; the others go to Python.
    #[arg(
        name = "use",
        choices = "alpine debian freebsd generic macos macosx darwin openbsd openrc redhat sles solaris systemd"
    )]
    method: Option<String>,
}

/// As OpenRC and Red Hat's init scripts do.
fn keeps_name_elsewhere() -> bool {
    let network = read_trimmed("/etc/sysconfig/network").unwrap_or_default();
    Path::new("/etc/conf.d/hostname").exists() || network.lines().any(|line| line.starts_with("HOSTNAME"))
}

impl Module for Hostname {
    const UNDOABLE: bool = true;
    const SLOT: SlotUse = SlotUse::ToChange;
    const GIVES_FACTS: bool = true;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        let name = &self.name;
        if name.len() > 64 {
            bail!("name cannot be longer than 64 characters on systemd servers, try a shorter name");
        }
        if self.method.is_none() && !booted_with_systemd(host) && keeps_name_elsewhere() {
            fall_back!("a host that keeps its name outside /etc/hostname");
        }
        let file = TextFile::open(host, plan, &host.path("/etc/hostname"), Encoding::Utf8)?;
        let stored = file
            .text
            .lines()
            .map(str::trim)
            .find(|line| !line.is_empty() && !line.starts_with('#'))
            .unwrap_or_default();
        let current = rustix::system::uname().nodename().to_bytes().to_text();
        if let Some(old) = [&*current, stored].into_iter().find(|old| old != name) {
            host.set("diff", json!({"before": format!("hostname = {old}\n"), "after": format!("hostname = {name}\n")}));
            if self.method.as_deref() == Some("systemd") || booted_with_systemd(host) {
                let set = |kind| Ok(host.tool("hostnamectl")?.args(kind).args(["set-hostname", "--", name]));
                let commands = [set(&["--pretty", "--static"][..])?, set(&["--transient"])?];
                plan.change(move |writer| {
                    writer.record_paths(["/etc/hostname", "/etc/machine-info"])?;
                    writer.record_hostname()?;
                    commands.iter().try_for_each(|command| command.succeed().map(drop))
                });
            } else {
                plan.change(|writer| {
                    writer.record_hostname()?;
                    rustix::system::sethostname(&crate::text::encode(name)).context("Could not set the host's name")
                });
                // Containers have this file mounted, so it cannot be replaced.
                let mut attributes = Attributes::default();
                attributes.unsafe_writes = true;
                file.write(plan, &format!("{name}\n"), &attributes, &WriteOptions::default())?;
            }
        }
        plan.describe(move || {
            let fqdn = host.qualified_name(&rustix::system::uname().nodename().to_bytes().to_text());
            host.set_all(json!({"name": name, "ansible_facts": {
                "ansible_hostname": name.split('.').next(),
                "ansible_nodename": name,
                "ansible_fqdn": fqdn,
                "ansible_domain": fqdn.split_once('.').map_or("", |(_, domain)| domain),
            }}));
            Ok(())
        });
        Ok(())
    }

    fn unsupported(args: &Map) -> Option<String> {
        let method = args.get("use")?.as_str()?;
        (!["systemd", "debian"].contains(&method)).then(|| format!("the method {method}"))
    }
}
