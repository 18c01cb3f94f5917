use super::systemd::State;
use crate::args::Forwarded;
use crate::disk::{names, read_trimmed};
use crate::facts::managers;
use crate::host::Command;
use crate::prelude::*;
use crate::text::{non_empty, split_words};
use crate::undo;

/// Controls a service under systemd or with an init script. Further options go on to `systemd`.
#[derive(Args)]
pub(crate) struct Service {
    /// The service.
    name: Option<String>,
    /// Whether it should run. `restarted` and `reloaded` always act.
    state: Option<State>,
    /// Whether it should start at boot.
    enabled: Option<bool>,
    /// The init system's module, instead of the detected one.
    #[arg(name = "use", default = "auto")]
    manager: String,
    /// Further arguments for an init script.
    #[arg(alias = "args")]
    arguments: Option<String>,
    /// Text in a running process's command line, for an init script that has no `status`.
    pattern: Option<String>,
    /// Seconds between stopping and starting, for an init script.
    sleep: Option<u32>,
    /// The runlevel, which only OpenRC has.
    runlevel: Option<String>,
    #[arg(flatten)]
    rest: Forwarded,
}

impl Module for Service {
    const UNDOABLE: bool = true;
    const SLOT: SlotUse = SlotUse::ToChange;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        let named = self.manager.rsplit('.').next().unwrap_or_default().to_lowercase();
        match if named == "auto" { managers::services(host) } else { named }.as_str() {
            "systemd" | "systemd_service" => self.through_systemd(host),
            other @ ("openrc" | "upstart" | "runit" | "openwrt_init" | "svc") => {
                Err(Failure::unsupported(format!("{other} services")))
            }
            _ if managers::booted_with_systemd(host) => self.through_systemd(host),
            _ => self.through_script(host, plan),
        }
    }
}

/// Whether a runlevel's directory has a start link for an init script.
pub(super) fn starts_at_boot(name: &str) -> bool {
    let links = "S012345".chars().flat_map(|level| names(format!("/etc/rc{level}.d")));
    links.into_iter().any(|link| link.starts_with('S') && link.get(3..) == Some(name))
}

fn script_command<'a>(host: &'a Host, name: &str) -> Command<'a> {
    host.tool("service").map_or_else(|_| host.command(Path::new("/etc/init.d").join(name)), |service| service.arg(name))
}

impl Service {
    fn through_systemd(&self, host: &Host) -> Result<()> {
        let ignored = [
            ("pattern", self.pattern.is_some()),
            ("runlevel", self.runlevel.is_some()),
            ("sleep", self.sleep.is_some()),
            ("arguments", self.arguments.is_some()),
        ];
        for (option, _) in ignored.into_iter().filter(|(_, given)| *given) {
            host.warn(format!("Ignoring \"{option}\" as it is not used in \"systemd\""));
        }
        let own =
            json!({"name": self.name, "state": self.state.map(|state| state.to_string()), "enabled": self.enabled});
        let own = object(own).into_iter().filter(|(_, value)| !value.is_null());
        crate::plan::delegate("systemd", own.chain(self.rest.0.clone()).collect(), host)
    }

    fn through_script<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        if let Some(option) = self.rest.0.keys().next() {
            return Err(Failure::unsupported(format!("the option {option} of service with init scripts")));
        }
        let Some(name) = &self.name else { bail!("missing required arguments: name") };
        if self.state.is_none() && self.enabled.is_none() {
            bail!("one of the following is required: state, enabled");
        }
        if name.contains('/') || !Path::new("/etc/init.d").join(name).exists() {
            bail!("Could not find the requested service {name}: host");
        }
        host.set("name", &**name);
        if let Some(enabled) = self.enabled {
            host.set("enabled", enabled);
            if enabled != starts_at_boot(name) {
                let Ok(tool) = host.tool("update-rc.d") else { fall_back!("init scripts without update-rc.d") };
                plan.change(move |writer| set_boot(writer, tool, name, enabled));
            }
        }
        let Some(state) = self.state else { return Ok(()) };
        host.set("state", state.outcome());
        let arguments = split_words(self.arguments.as_deref().unwrap_or_default())?;
        let (program, pattern) = (script_command(host, name).stored(), non_empty(&self.pattern).map(str::to_owned));
        let recorded =
            undo::Service { name: name.clone(), program, arguments: arguments.clone(), is_systemd: false, pattern };
        let command = move |verb: &str| script_command(host, name).arg(verb).args(&arguments);
        if let Some(verb) = state.action(is_running(name, non_empty(&self.pattern), &command("status"))?) {
            plan.change(move |writer| {
                writer.record_service(recorded, verb)?;
                if verb != "restart" {
                    return command(verb).succeed().map(drop);
                }
                // Whether it stops does not matter if it then starts.
                command("stop").run()?;
                writer.sleep(std::time::Duration::from_secs(self.sleep.unwrap_or(0).into()))?;
                command("start").succeed().map(drop)
            });
        }
        Ok(())
    }
}

/// Whether an init script's service runs.
pub(crate) fn is_running(name: &str, pattern: Option<&str>, status: &Command) -> Result<bool> {
    match pattern {
        Some(pattern) => Ok(is_in_process_list(pattern)),
        None => status.run().map(|status| status.ok() && !says_stopped(&status.stdout.replace(name, ""))),
    }
}

/// Some scripts exit with zero whatever the status is.
fn says_stopped(status: &str) -> bool {
    let text = status.to_lowercase();
    text.lines().count() <= 1 && ["stop", "not run", "is dead", "dead but"].iter().any(|sign| text.contains(sign))
}

fn is_in_process_list(pattern: &str) -> bool {
    let processes = names("/proc").into_iter().filter(|name| name.parse::<u32>().is_ok());
    processes
        .filter_map(|pid| read_trimmed(format!("/proc/{pid}/cmdline")))
        .any(|line| line.replace('\0', " ").contains(pattern))
}

fn set_boot(writer: &Writer, tool: Command, name: &str, enabled: bool) -> Result<()> {
    writer.record_setting(&format!("the boot links of {name}"), || {
        let list = writer.tool("sh")?.args(["-c", r#"ls -d /etc/rc?.d/[SK]??"$0""#, name]);
        let back = if list.run()?.ok() { [name, if enabled { "disable" } else { "enable" }] } else { [name, "remove"] };
        Ok([list, tool.clone().arg("-f").args(back)])
    })?;
    if enabled {
        tool.clone().args([name, "defaults"]).succeed()?;
    }
    tool.args([name, if enabled { "enable" } else { "disable" }]).succeed().map(drop)
}
