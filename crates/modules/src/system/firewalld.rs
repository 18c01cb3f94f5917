use crate::host::Command;
use crate::prelude::*;
use crate::text::python_str;

choices!(State { Absent = "absent", Disabled = "disabled", Enabled = "enabled", Present = "present" });

/// Keeps one rule or zone in firewalld, through `firewall-cmd`. Moving an interface, and a stored port that overlaps
/// another, go to Python.
#[derive(Args)]
#[arg(exclusive = "icmp_block icmp_block_inversion service protocol port port_forward rich_rule interface \
                 forward masquerade source target")]
pub(crate) struct Firewalld {
    /// `enabled` or `disabled` for a rule; `present` or `absent` for a zone or its target.
    state: State,
    /// The zone; the default one when omitted.
    #[arg(empty_is_unset)]
    zone: Option<String>,
    /// Change the stored configuration.
    permanent: bool,
    /// Change the running firewall. That is implied without `permanent`.
    immediate: bool,
    /// With `permanent`, leave out `immediate` if firewalld is not running.
    offline: bool,
    /// Seconds for which a rule in the running firewall lasts.
    #[arg(default = "0")]
    timeout: u32,
    /// A service to allow.
    service: Option<String>,
    /// A port or range to allow, as `80/tcp`.
    port: Option<String>,
    /// A protocol to allow.
    protocol: Option<String>,
    /// One forwarding, with `port`, `proto`, `toport` and perhaps `toaddr`.
    port_forward: Vec<Map>,
    /// A rule in firewalld's rich language.
    rich_rule: Option<String>,
    /// A network that belongs to the zone.
    source: Option<String>,
    /// An interface that belongs to the zone.
    interface: Option<String>,
    /// An ICMP type to block.
    icmp_block: Option<String>,
    /// Invert the ICMP blocks.
    icmp_block_inversion: Option<bool>,
    /// Masquerade.
    masquerade: Option<bool>,
    /// Forward within the zone.
    forward: Option<bool>,
    /// The zone's target.
    #[arg(choices = "default ACCEPT DROP %%REJECT%%")]
    target: Option<String>,
}

/// The stored configuration or the running firewall.
struct Layer<'a> {
    /// The program alone, and with the flag that selects this layer.
    client: Command<'a>,
    command: Command<'a>,
    running: bool,
    offline: bool,
}

struct Change<'a> {
    command: Command<'a>,
    name: String,
    /// What shows the setting, and what takes the change back, if anything can.
    undo: Option<[Command<'a>; 2]>,
}

impl Change<'_> {
    fn make(self, writer: &Writer) -> Result<()> {
        match self.undo {
            Some(commands) => writer.record_setting(&self.name, || Ok(commands))?,
            None => writer.record_irreversible(&self.name, "its rules are gone with it")?,
        }
        self.command.succeed().map(drop)
    }
}

struct Rule {
    kind: &'static str,
    value: Option<String>,
    wanted: bool,
}

impl Module for Firewalld {
    const UNDOABLE: bool = true;
    const SLOT: SlotUse = SlotUse::ToChange;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        let rule = self.rule()?;
        if rule.is_some() && matches!(self.state, State::Absent | State::Present) {
            bail!("absent and present state can only be used in zone level operations");
        }
        if rule.is_none()
            && self.target.is_none()
            && (self.zone.is_none() || matches!(self.state, State::Enabled | State::Disabled))
        {
            fall_back!("a task that names neither a rule nor a zone's presence");
        }
        let layers = self.layers(host)?;
        if rule.is_none() && layers.iter().any(|layer| layer.running) {
            bail!("Zone operations must be permanent. Set 'permanent' to true, and leave out 'immediate'.");
        }
        let mut messages = vec![match (self.permanent, layers.len()) {
            (true, 2) => "Permanent and Non-Permanent(immediate) operation".to_owned(),
            (true, _) => "Permanent operation".into(),
            (false, _) => "Non-permanent operation".into(),
        }];
        let mut changes = Vec::new();
        for layer in &layers {
            changes.extend(match &rule {
                Some(rule) => self.rule_change(layer, rule)?,
                None => self.zone_change(layer)?,
            });
        }
        if !changes.is_empty() {
            messages.push(self.describe_change(&layers[0], rule.as_ref())?);
            plan.change(move |writer| changes.into_iter().try_for_each(|change| change.make(writer)));
        }
        if layers.iter().any(|layer| layer.offline) {
            messages.push("(offline operation: only on-disk configs were altered)".into());
        }
        host.set("msg", messages.join(", "));
        Ok(())
    }
}

impl Firewalld {
    fn enables(&self) -> bool {
        matches!(self.state, State::Enabled | State::Present)
    }

    fn forwarding(&self) -> Result<Option<String>> {
        let [entry] = &self.port_forward[..] else {
            return if self.port_forward.is_empty() {
                Ok(None)
            } else {
                bail!("Only one port forward supported at a time")
            };
        };
        let part =
            |key| entry.get(key).filter(|value| !value.is_null()).map(|value| format!("{key}={}", python_str(value)));
        let required = |key| part(key).ok_or_else(|| Failure::new(format!("{key} must be specified for port forward")));
        let parts = [required("port")?, required("proto")?, required("toport")?].into_iter().chain(part("toaddr"));
        Ok(Some(parts.collect::<Vec<_>>().join(":")))
    }

    fn rule(&self) -> Result<Option<Rule>> {
        if self.port.as_ref().is_some_and(|port| !port.contains('/')) {
            bail!("improper port format (missing protocol?)");
        }
        let valued = [
            ("service", &self.service),
            ("port", &self.port),
            ("protocol", &self.protocol),
            ("forward-port", &self.forwarding()?),
            ("rich-rule", &self.rich_rule),
            ("source", &self.source),
            ("interface", &self.interface),
            ("icmp-block", &self.icmp_block),
        ];
        let switches = [
            ("icmp-block-inversion", self.icmp_block_inversion),
            ("masquerade", self.masquerade),
            ("forward", self.forward),
        ];
        let valued = valued.into_iter().find_map(|(kind, value)| {
            Some(Rule { kind, value: Some(value.as_ref()?.trim().into()), wanted: self.enables() })
        });
        Ok(valued.or(switches
            .into_iter()
            .find_map(|(kind, on)| Some(Rule { kind, value: None, wanted: on? == self.enables() }))))
    }

    fn layers<'a>(&self, host: &'a Host) -> Result<Vec<Layer<'a>>> {
        if self.offline && !self.permanent {
            bail!("offline cannot be enabled unless permanent changes are allowed");
        }
        let (client, immediate) = (host.tool("firewall-cmd")?, self.immediate || !self.permanent);
        if !client.clone().arg("--state").run()?.ok() {
            if immediate && !self.offline {
                bail!(
                    "firewall is not currently running, unable to perform immediate actions \
                     without a running firewall daemon"
                );
            }
            let command = host.tool("firewall-offline-cmd")?;
            return Ok(vec![Layer { client: command.clone(), command, running: false, offline: true }]);
        }
        let stored = self.permanent.then(|| Layer {
            client: client.clone(),
            command: client.clone().arg("--permanent"),
            running: false,
            offline: false,
        });
        Ok(stored
            .into_iter()
            .chain(immediate.then_some(Layer {
                client: client.clone(),
                command: client,
                running: true,
                offline: false,
            }))
            .collect())
    }

    fn in_zone<'a>(&self, layer: &Layer<'a>) -> Command<'a> {
        layer.command.clone().args(self.zone.as_ref().map(|zone| format!("--zone={zone}")))
    }

    fn describe_change(&self, layer: &Layer, rule: Option<&Rule>) -> Result<String> {
        let zone = || match &self.zone {
            Some(zone) => Ok(zone.clone()),
            None => {
                layer.client.clone().arg("--get-default-zone").succeed().map(|output| output.stdout.trim().to_owned())
            }
        };
        let state = self.state;
        let Some(Rule { kind, value, wanted }) = rule else {
            return Ok(match (&self.target, self.enables(), zone()?) {
                (Some(target), true, zone) => format!("Set zone {zone} target to {target}"),
                (Some(_), false, zone) => format!("Reset zone {zone} target to default"),
                (None, true, zone) => format!("Added zone {zone}, Changed zone {zone} to {state}"),
                (None, false, zone) => format!("Removed zone {zone}, Changed zone {zone} to {state}"),
            });
        };
        let value = value.as_deref().unwrap_or(kind);
        Ok(match *kind {
            "source" | "masquerade" | "forward" if *wanted => format!("Added {value} to zone {}", zone()?),
            "source" | "masquerade" | "forward" => format!("Removed {value} from zone {}", zone()?),
            "rich-rule" => format!("Changed rich_rule {value} to {state}"),
            "forward-port" => format!(
                "Changed port_forward {value}{} to {state}",
                if value.contains("toaddr") { "" } else { ":toaddr=" }
            ),
            "icmp-block-inversion" => {
                format!("Changed {kind} {} to {state}", python_str(&self.icmp_block_inversion.into()))
            }
            _ => format!("Changed {kind} {value} to {state}"),
        })
    }

    /// `firewall-cmd` merges and splits stored ranges, where Ansible adds and removes them as they are written.
    fn has_stored_port(&self, layer: &Layer, port: &str) -> Result<bool> {
        let range = |text: &str| {
            let (ports, protocol) = text.split_once('/')?;
            let (first, last) = ports.split_once('-').unwrap_or((ports, ports));
            Some((first.parse::<u16>().ok()?, last.parse::<u16>().ok()?, protocol.to_owned()))
        };
        let listed = self.in_zone(layer).arg("--list-ports").succeed()?.stdout;
        let overlaps =
            |other: &str| range(port).zip(range(other)).is_none_or(|(a, b)| a.2 == b.2 && a.0 <= b.1 && b.0 <= a.1);
        if listed.split_whitespace().any(|other| other != port && overlaps(other)) {
            fall_back!("the port {port}, which overlaps one that is stored");
        }
        Ok(listed.split_whitespace().any(|other| other == port))
    }

    fn rule_change<'a>(&self, layer: &Layer<'a>, rule: &Rule) -> Result<Option<Change<'a>>> {
        let value = rule.value.as_ref().map(|value| format!("={value}")).unwrap_or_default();
        let query = self.in_zone(layer).arg(format!("--query-{}{value}", rule.kind));
        let is_present = match &rule.value {
            Some(port) if rule.kind == "port" && !layer.running => self.has_stored_port(layer, port)?,
            _ => match query.run()? {
                answer if matches!(answer.rc, 0 | 1) => answer.ok(),
                answer => fall_back!("firewalld's answer: {}", answer.stderr.trim()),
            },
        };
        if is_present == rule.wanted {
            return Ok(None);
        }
        // `firewall-cmd` would go through NetworkManager, and Ansible does not.
        if rule.kind == "interface" {
            fall_back!("moving an interface");
        }
        let command = |adds: bool| {
            self.in_zone(layer).arg(match (adds, rule.kind) {
                (true, kind) => format!("--add-{kind}{value}"),
                // The offline program gives the plain option another meaning.
                (false, "service") if layer.offline => format!("--remove-service-from-zone{value}"),
                (false, kind) => format!("--remove-{kind}{value}"),
            })
        };
        let expires = layer.running && rule.wanted && rule.kind != "source" && self.timeout > 0;
        let (kind, zone) = (if layer.running { "running" } else { "permanent" }, self.zone.as_deref());
        Ok(Some(Change {
            command: command(rule.wanted).flag(&format!("--timeout={}", self.timeout), expires),
            name: format!("the {kind} firewall rule {}{value} of zone {}", rule.kind, zone.unwrap_or("(default)")),
            undo: Some([query, command(!rule.wanted)]),
        }))
    }

    fn zone_change<'a>(&self, layer: &Layer<'a>) -> Result<Option<Change<'a>>> {
        if let Some(target) = &self.target {
            let wanted = if self.enables() { target } else { "default" };
            let current = self.in_zone(layer).arg("--get-target").succeed()?.stdout;
            let differs = (current.trim().trim_matches('%') == target.trim_matches('%')) != self.enables();
            let set = |target: &str| self.in_zone(layer).arg(format!("--set-target={target}"));
            let name = format!("the target of the firewall zone {}", self.zone.as_deref().unwrap_or("(default)"));
            let undo = Some([self.in_zone(layer).arg("--get-target"), set(current.trim())]);
            return Ok(differs.then(|| Change { command: set(wanted), name, undo }));
        }
        let Some(zone) = &self.zone else { return Ok(None) };
        let exists =
            layer.command.clone().arg("--get-zones").succeed()?.stdout.split_whitespace().any(|known| known == zone);
        let command = |verb: &str| layer.command.clone().arg(format!("--{verb}-zone={zone}"));
        Ok((exists != self.enables()).then(|| Change {
            command: command(if exists { "delete" } else { "new" }),
            name: format!("the firewall zone {zone}"),
            undo: (!exists).then(|| [command("info"), command("delete")]),
        }))
    }
}
