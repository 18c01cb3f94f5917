use crate::host::{Command, Output};
use crate::prelude::*;
use crate::undo::Service;

choices!(pub(super) State { Reloaded = "reloaded", Restarted = "restarted", Started = "started", Stopped = "stopped" });
choices!(Scope { System = "system", User = "user", Global = "global" });

impl State {
    /// The verb that gets a service there, if any is needed.
    pub(super) fn action(self, running: bool) -> Option<&'static str> {
        match (self, running) {
            (Self::Started, true) | (Self::Stopped, false) => None,
            (Self::Stopped, true) => Some("stop"),
            (_, false) => Some("start"),
            (Self::Restarted, true) => Some("restart"),
            (Self::Reloaded, true) => Some("reload"),
        }
    }

    pub(super) fn outcome(self) -> &'static str {
        if self == Self::Stopped { "stopped" } else { "started" }
    }
}

/// Controls a systemd unit.
#[derive(Args)]
pub(crate) struct Systemd {
    /// The unit.
    #[arg(alias = "service unit")]
    name: Option<String>,
    /// Whether it should run. `restarted` and `reloaded` always act.
    state: Option<State>,
    /// Whether it should start at boot.
    enabled: Option<bool>,
    /// Whether it should be impossible to start.
    masked: Option<bool>,
    /// Have systemd read its unit files again first.
    #[arg(alias = "daemon-reload")]
    daemon_reload: bool,
    /// Have systemd execute itself again first.
    #[arg(alias = "daemon-reexec")]
    daemon_reexec: bool,
    /// Whose units: the system's, this user's or every user's.
    #[arg(default = "system")]
    scope: Scope,
    /// Do not wait for the job to finish.
    no_block: bool,
    /// Replace links that are in the way.
    force: bool,
}

impl Module for Systemd {
    const UNDOABLE: bool = true;
    const SLOT: SlotUse = SlotUse::ToChange;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        let requested =
            [("state", self.state.is_some()), ("enabled", self.enabled.is_some()), ("masked", self.masked.is_some())];
        match (&self.name, requested.into_iter().find(|(_, given)| *given)) {
            (None, Some((option, _))) => bail!("missing parameter(s) required by '{option}': name"),
            (Some(name), _) if name.contains(['*', '?', '[']) => {
                bail!("This module does not currently support using glob patterns, found one in '{name}'")
            }
            _ => host.set_all(json!({"name": self.name, "status": {}})),
        }
        let systemctl = self.systemctl(host)?;
        for (verb, wanted) in [("daemon-reload", self.daemon_reload), ("daemon-reexec", self.daemon_reexec)] {
            let command = systemctl.clone().arg(verb);
            if wanted {
                plan.refresh(move |writer| {
                    self.record_reload(writer)?;
                    match command.run()? {
                        output if output.ok() || is_offline(writer) => Ok(()),
                        output => bail!("failure {} during {verb}: {}", output.rc, output.stderr),
                    }
                });
            }
        }
        if let Some(name) = crate::text::non_empty(&self.name) {
            plan.then(move |plan| Unit { args: self, host, name, systemctl }.plan(plan));
        }
        Ok(())
    }
}

impl Systemd {
    fn systemctl<'a>(&self, host: &'a Host) -> Result<Command<'a>> {
        Ok(self.in_scope(host)?.flag("--no-block", self.no_block).flag("--force", self.force))
    }

    fn in_scope<'a>(&self, host: &'a Host) -> Result<Command<'a>> {
        let usual = || format!("/run/user/{}", rustix::process::geteuid().as_raw());
        let runtime = host.variable("XDG_RUNTIME_DIR").unwrap_or_else(usual);
        let command = host.tool("systemctl")?.env("XDG_RUNTIME_DIR", runtime);
        Ok(command.flag(&format!("--{}", self.scope), self.scope != Scope::System))
    }

    /// Most verbs may have systemd read unit files, which it must read again once the old ones are back.
    fn record_reload(&self, writer: &Writer) -> Result<()> {
        if !writer.is_recording() || self.scope == Scope::Global || is_offline(writer) {
            return Ok(());
        }
        writer.record_daemon_reload(&self.in_scope(writer)?.arg("daemon-reload"))
    }

    fn record(&self, writer: &Writer, name: &str, verb: &str) -> Result<()> {
        self.record_reload(writer)?;
        let (systemctl, arguments) = (self.in_scope(writer)?, vec!["--".to_owned(), name.to_owned()]);
        let opposite = match verb {
            "enable" => "disable",
            "disable" => "enable",
            "mask" => "unmask",
            "unmask" => "mask",
            _ => {
                let (name, program) = (name.to_owned(), systemctl.stored());
                return writer
                    .record_service(Service { name, program, arguments, is_systemd: true, pattern: None }, verb);
            }
        };
        if self.force {
            writer.record_irreversible(&format!("the links of {name}"), "`force` may have replaced some")?;
        }
        let commands = ["is-enabled", opposite].map(|verb| systemctl.clone().arg(verb).args(&arguments));
        writer.record_setting(&format!("whether {name} starts at boot"), || Ok(commands))
    }
}

/// In a chroot, as when an image is built, there is no systemd to talk to.
fn is_offline(host: &Host) -> bool {
    host.variable("SYSTEMD_OFFLINE").as_deref() == Some("1") || crate::facts::is_chroot(host)
}

fn properties(text: &str) -> Map {
    let (mut properties, mut lines) = (Map::new(), text.lines());
    while let Some(line) = lines.next() {
        let Some((key, value)) = line.split_once('=') else { continue };
        let mut value = value.trim().to_owned();
        // A command may have line breaks in it.
        while key.starts_with("Exec") && value.starts_with('{') && !value.trim_end().ends_with('}') {
            let Some(more) = lines.next() else { break };
            value.extend(["\n", more]);
        }
        properties.insert(key.to_owned(), value.into());
    }
    properties
}

struct Unit<'a> {
    args: &'a Systemd,
    host: &'a Host<'a>,
    name: &'a str,
    systemctl: Command<'a>,
}

impl<'a> Unit<'a> {
    fn command(&self, verb: &str) -> Command<'a> {
        self.systemctl.clone().arg(verb).flag("--", self.name.starts_with('-')).arg(self.name)
    }

    fn missing(&self) -> Failure {
        Failure::new(format!("Could not find the requested service {}: host", self.name))
    }

    /// The unit's properties, and whether systemd knows it.
    fn observe(&self) -> Result<(Json, bool)> {
        let shown = self.command("show").run()?;
        let mut status = Json::from(properties(&shown.stdout));
        // systemd 239 to 245 stops halfway on a kernel that has capabilities which it does not know.
        if shown.rc == 1 && shown.stderr.contains("Failed to parse bus message") {
            let stem = self.name.split_inclusive('@').next().unwrap_or_default();
            let files = self.systemctl.clone().args(["list-unit-files", &format!("{stem}*")]).run()?;
            status["ActiveState"] = self.command("is-active").run()?.stdout.trim_end().into();
            return Ok((status, files.stdout.contains(stem)));
        }
        if let Some(load) = status["LoadState"].as_str().filter(|_| shown.ok()) {
            if let Some(error) = status["LoadError"].as_str().filter(|_| !["not-found", "masked"].contains(&load)) {
                bail!("Error loading unit file '{}': {error}", self.name);
            }
            let known = load != "not-found";
            return Ok((status, known));
        }
        if !is_offline(self.host)
            && !shown.stderr.starts_with("Failed to ")
            && !shown.stderr.contains("not been booted")
        {
            fall_back!("systemctl's answer about {}: {}", self.name, shown.stderr.trim());
        }
        let answer = self.command("is-enabled").run()?.stdout;
        let known = !["", "not-found"].contains(&answer.trim()) || self.command("list-unit-files").run()?.ok();
        if !known {
            self.systemctl.succeed()?;
        }
        Ok((json!({}), known))
    }

    fn plan(self, plan: &mut Plan<'a>) -> Result<()> {
        let (status, known) = self.observe()?;
        let found = known || Path::new("/etc/init.d").join(self.name).exists();
        self.host.set("status", status.clone());
        if let Some(masked) = self.args.masked
            && (self.command("is-enabled").run()?.stdout.trim() == "masked") != masked
        {
            let verb = if masked { "mask" } else { "unmask" };
            self.act(plan, verb, format!("Failed to {verb} the service ({})", self.name));
        }
        plan.then(move |plan| {
            if !found && (self.args.enabled.is_some() || self.args.state.is_some()) {
                return Err(self.missing());
            }
            if let Some(wanted) = self.args.enabled {
                let answer = self.command("is-enabled").arg("-l").run()?;
                self.host.set("enabled", wanted);
                if self.is_enabled(&answer) != wanted {
                    let verb = if wanted { "enable" } else { "disable" };
                    self.act(plan, verb, format!("Unable to {verb} service {}", self.name));
                }
            }
            self.args.state.map_or(Ok(()), |state| self.reach(plan, state, status))
        });
        Ok(())
    }

    /// With `-l`, the answer goes on to list a unit's links. So an alias of an enabled unit, or a template with an
    /// enabled instance, says more than its bare word, and counts as enabled.
    fn is_enabled(&self, answer: &Output) -> bool {
        match (answer.rc, answer.stdout.trim()) {
            (0, text) => !["enabled-runtime", "indirect", "alias"].contains(&text),
            (1, text) if self.args.scope == Scope::System && !text.ends_with("disabled") => {
                Path::new("/etc/init.d").join(self.name).exists() && super::service::starts_at_boot(self.name)
            }
            _ => false,
        }
    }

    fn reach(&self, plan: &mut Plan<'a>, state: State, status: Json) -> Result<()> {
        self.host
            .set("state", if status["ActiveState"].is_string() { state.outcome().into() } else { state.to_string() });
        let Some(active) = status["ActiveState"].as_str() else {
            if !is_offline(self.host) {
                bail!("Service is in unknown state"; "status" => status);
            }
            self.host.warn("Target is a chroot or systemd is offline. The unit was left as it is.");
            return Ok(());
        };
        let running =
            matches!(active, "active" | "activating") || (active == "deactivating" && state == State::Stopped);
        if let Some(verb) = state.action(running) {
            self.act(plan, verb, format!("Unable to {verb} service {}", self.name));
        }
        Ok(())
    }

    fn act(&self, plan: &mut Plan<'a>, verb: &'static str, error_message: String) {
        let (command, args, name) = (self.command(verb), self.args, self.name);
        plan.change(move |writer| match args.record(writer, name, verb).and_then(|()| command.run())? {
            output if output.ok() => Ok(()),
            output => bail!("{error_message}: {}{}", output.stdout, output.stderr),
        });
    }
}
