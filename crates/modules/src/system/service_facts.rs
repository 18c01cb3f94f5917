use crate::facts::managers::booted_with_systemd;
use crate::prelude::*;

/// Lists the host's services as the fact `services`.
#[derive(Args)]
pub(crate) struct ServiceFacts {}

impl Module for ServiceFacts {
    const UNDOABLE: bool = true;
    const GIVES_FACTS: bool = true;

    fn plan<'a>(&'a self, host: &'a Host, _: &mut Plan<'a>) -> Result<()> {
        if let Some(program) =
            ["rc-status", "initctl", "chkconfig"].into_iter().find(|name| host.program(name).is_some())
        {
            fall_back!("listing services on a host that has {program}");
        }
        let mut services = scripts(host)?;
        if booted_with_systemd(host) {
            services.extend(units(host)?);
        }
        if services.is_empty() {
            let message =
                "Failed to find any services. This can be due to privileges or some other configuration issue.";
            host.set_all(json!({"skipped": true, "msg": message}));
        } else {
            host.set("ansible_facts", json!({"services": services}));
        }
        Ok(())
    }
}

fn activity(running: bool) -> &'static str {
    if running { "running" } else { "stopped" }
}

fn unit(name: &str, state: &str, status: &str) -> Json {
    json!({"name": name, "state": state, "status": status, "source": "systemd"})
}

fn scripts(host: &Host) -> Result<Map> {
    let entry = |name: &str, running| json!({"name": name, "state": activity(running), "source": "sysv"});
    let Ok(service) = host.tool("service") else { return Ok(Map::new()) };
    let listed = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["[", mark @ ("+" | "-"), "]", name] => Some((name.to_owned(), entry(name, mark == "+"))),
        _ => None,
    };
    Ok(service.arg("--status-all").run()?.stdout.lines().filter_map(listed).collect())
}

fn units(host: &Host) -> Result<Map> {
    const BAD: [&str; 3] = ["not-found", "masked", "failed"];
    let systemctl = host.tool("systemctl")?;
    let list = |verb| {
        let output = systemctl.clone().args([verb, "--no-pager", "--type", "service", "--all", "--plain"]).run()?;
        if !output.ok() {
            host.warn(format!("Could not run systemctl {verb}: {}", output.stderr));
        }
        Ok(if output.ok() { output.stdout } else { String::new() })
    };
    let rows = |text: &str| -> Vec<Vec<String>> {
        let rows = text.lines().map(|line| line.split_whitespace().map(str::to_owned).collect::<Vec<_>>());
        rows.filter(|row| row.len() >= 2 && row[0].ends_with(".service")).collect()
    };
    let mut units = Map::new();
    for row in rows(&list("list-units")?).into_iter().filter(|row| row.len() >= 4) {
        let status = BAD.into_iter().find(|bad| row[1..4].iter().any(|word| word == bad)).unwrap_or(&row[2]);
        units.insert(row[0].clone(), unit(&row[0], activity(row[3] == "running"), status));
    }
    let files = rows(&list("list-unit-files")?);
    // An alias is never listed as loaded, but has its unit's state. A template has none.
    let unlisted: Vec<&String> =
        files.iter().map(|row| &row[0]).filter(|name| !units.contains_key(*name) && !name.contains("@.")).collect();
    if !unlisted.is_empty() {
        let shown = systemctl.clone().args(["show", "--property=ActiveState", "--"]).args(&unlisted).run()?.stdout;
        let states: Vec<&str> = shown.lines().filter_map(|line| line.strip_prefix("ActiveState=")).collect();
        if states.len() != unlisted.len() {
            fall_back!("systemctl's answer about units that are not loaded");
        }
        units.extend(unlisted.into_iter().zip(states).map(|(name, state)| (name.clone(), unit(name, state, ""))));
    }
    for row in &files {
        let known = units.entry(&row[0]).or_insert_with(|| unit(&row[0], "unknown", ""));
        if !BAD.iter().any(|bad| known["status"] == *bad) {
            known["status"] = json!(row[1]);
        }
    }
    Ok(units)
}
