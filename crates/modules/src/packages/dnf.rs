use super::dnf_program::{DnfProgram, Transaction};
use crate::host::Command;
use crate::prelude::*;

choices!(State { Absent = "absent" | "removed", Present = "present" | "installed", Latest = "latest" });

/// Keeps RPM packages present, current or absent, through the `dnf` program.
#[derive(Args)]
#[arg(exclusive = "name list", exclusive = "best nobest")]
pub(crate) struct Dnf {
    /// Names, versions, patterns, capabilities, `@groups`, files or URLs.
    #[arg(alias = "pkg")]
    name: Vec<String>,
    /// What should hold for them: `present` when omitted, or `absent` with `autoremove`.
    state: Option<State>,
    /// Only list `installed`, `available`, `updates`, `repos` or what matches a name.
    list: Option<String>,
    /// Refresh the metadata first.
    #[arg(alias = "expire-cache")]
    update_cache: bool,
    /// With `latest`, install nothing new.
    update_only: bool,
    /// Allow going back to an older version.
    allow_downgrade: bool,
    /// With `latest`, take only security updates.
    security: bool,
    /// With `latest`, take only bug fixes.
    bugfix: bool,
    #[arg(flatten)]
    program: DnfProgram,
}

impl Module for Dnf {
    const SLOT: SlotUse = SlotUse::ToChange;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        let items = self.name.iter().flat_map(|item| item.split(',')).map(str::trim);
        let names: Vec<String> = items.filter(|name| !name.is_empty()).map(str::to_owned).collect();
        super::refuse_options(names.iter().chain(&self.list))?;
        let dnf = self.program.command(host)?.flag("--refresh", self.update_cache);
        if let Some(list) = &self.list {
            host.set_all(json!({"msg": "", "results": listing(&dnf, list)?}));
            return Ok(());
        }
        host.set_all(json!({"msg": "Nothing to do", "rc": 0, "results": []}));
        let state = self.state.unwrap_or(if self.program.autoremove { State::Absent } else { State::Present });
        let installed = self.installed(host, &names, state)?;
        let (have, lack): (Vec<String>, Vec<String>) = names.iter().cloned().partition(|name| installed.contains(name));
        // Only dnf can tell what these stand for.
        let is_vague = |name: &&String| name.starts_with('@') || name.contains(['*', '?', '[', '<', '>', '=', '/']);
        let vague: Vec<String> = lack.iter().filter(is_vague).cloned().collect();
        let upgrade = dnf.clone().arg("upgrade").flag("--security", self.security).flag("--bugfix", self.bugfix);
        let with = |command: Command<'a>, names: Vec<String>| {
            (!names.is_empty()).then(|| self.program.resolving(command).args(names))
        };
        let install = |names| Ok(with(dnf.clone().arg("install"), self.without_downgrades(&dnf, names)?));
        let commands = match state {
            State::Latest if names == ["*"] => vec![Some(self.program.resolving(upgrade))],
            State::Latest if self.update_only => {
                let note = |name| format!("Packages providing {name} not installed due to update_only specified");
                host.set("results", lack.iter().filter(|name| !is_vague(name)).map(note).collect::<Json>());
                vec![with(upgrade, [have, vague].concat())]
            }
            State::Latest => {
                let patterns = vague.into_iter().filter(|name| !name.ends_with(".rpm") && !host.check_mode());
                vec![install(lack)?, with(upgrade, have.into_iter().chain(patterns).collect())]
            }
            State::Present => vec![install(lack)?],
            State::Absent => {
                let unwanted = [have, vague].concat();
                let remove = (!unwanted.is_empty()).then(|| dnf.clone().arg("remove").args(unwanted));
                vec![remove, self.program.autoremove.then(|| dnf.clone().arg("autoremove"))]
            }
        };
        let commands: Vec<Command> = commands.into_iter().flatten().collect();
        if commands.is_empty() {
            if self.update_cache {
                plan.step(move |_| dnf.arg("makecache").succeed().map(drop));
            }
            if self.update_cache && names.is_empty() {
                host.set("msg", "Cache updated");
            }
            return Ok(());
        }
        // Even to predict, dnf may download the repositories' metadata.
        host.require_slot()?;
        let dry_runs = commands.clone();
        plan.attempt(
            host,
            || transact(host, dry_runs, "--assumeno"),
            |writer| transact(writer, commands, "--assumeyes"),
        )
    }
}

fn transact(host: &Host, commands: Vec<Command>, answer: &str) -> Result<bool> {
    let done: Vec<Transaction> =
        commands.into_iter().map(|command| Transaction::run(&command.arg(answer))).collect::<Result<_>>()?;
    if done.iter().all(|transaction| transaction.is_empty) {
        return Ok(false);
    }
    let message =
        if host.check_mode() { "Check mode: No changes made, but would have if not in check mode" } else { "" };
    host.set_all(json!({"msg": message, "results": done.iter().flat_map(Transaction::results).collect::<Json>()}));
    Ok(true)
}

impl Dnf {
    /// The names that rpm's database satisfies, asked without loading any repository.
    fn installed(&self, host: &Host, names: &[String], state: State) -> Result<Vec<String>> {
        let plain = |name: &&String| {
            !name.starts_with('@') && !name.ends_with(".rpm") && !name.contains(['*', '?', '[', '<', '>', '='])
        };
        let (mut open, mut found): (Vec<String>, _) = (names.iter().filter(plain).cloned().collect(), Vec::new());
        // A capability counts as present, but removing by one could take a package that nobody named.
        for how in [None, Some("--whatprovides")].into_iter().take(if state == State::Absent { 1 } else { 2 }) {
            if open.is_empty() {
                break;
            }
            let output = self.program.rpm(host)?.args(["-q", "--qf", ""]).args(how).args(&open).run()?;
            let said = output.stdout + &output.stderr;
            let errors = |name: &str| {
                [
                    format!("package {name} is not"),
                    format!("provides {name}\n"),
                    format!("file {name}:"),
                    format!("file {name} is not"),
                ]
            };
            let (lack, have): (Vec<_>, Vec<_>) =
                open.into_iter().partition(|name| errors(name).iter().any(|text| said.contains(text)));
            if (output.rc != 0 && lack.is_empty()) || said.contains("cannot open Packages") {
                bail!("Could not query the RPM database: {said}");
            }
            found.extend(have);
            open = lack;
        }
        Ok(found)
    }

    /// Given an older version, dnf goes back to it; Ansible takes the newer one for enough.
    fn without_downgrades(&self, dnf: &Command, mut names: Vec<String>) -> Result<Vec<String>> {
        let has_version = |name: &String| {
            name.ends_with(".rpm")
                || name.contains(['<', '='])
                || name.split('-').skip(1).any(|part| part.starts_with(char::is_numeric))
        };
        if self.allow_downgrade || !names.iter().any(has_version) {
            return Ok(names);
        }
        let preview = |names: &[String]| {
            Transaction::run(&self.program.resolving(dnf.clone().args(["install", "--assumeno"])).args(names))
        };
        if preview(&names)?.downgrades() {
            let mut kept = Vec::new();
            for name in names {
                if !has_version(&name) || !preview(std::slice::from_ref(&name))?.downgrades() {
                    kept.push(name);
                }
            }
            names = kept;
        }
        Ok(names)
    }
}

fn listing(dnf: &Command, what: &str) -> Result<Vec<Json>> {
    let output = |arguments: &[&str]| Ok(dnf.clone().args(["-q", "--assumeyes"]).args(arguments).succeed()?.stdout);
    let selections: &[&[&str]] = match what {
        "repos" | "repositories" => {
            let entry = |line: &str| json!({"repoid": line.split(' ').next(), "state": "enabled"});
            return Ok(output(&["repolist"])?.lines().skip(1).map(entry).collect());
        }
        "installed" => &[&["--installed"]],
        "available" => &[&["--available"]],
        "updates" | "upgrades" => &[&["--upgrades"]],
        _ => &[&["--installed", what], &["--available", what]],
    };
    let mut results = Vec::new();
    for selection in selections {
        let query = [&["repoquery", "--qf", "%{name} %{epoch} %{version} %{release} %{arch} %{repoid}\\n"], *selection]
            .concat();
        for line in output(&query)?.lines() {
            let [name, epoch, version, release, arch, repo] = line.split(' ').collect::<Vec<_>>()[..] else { continue };
            let envra = format!("{epoch}:{name}-{version}-{release}.{arch}");
            results.push(json!({
                "name": name, "arch": arch, "epoch": epoch, "release": release, "version": version, "repo": repo,
                "nevra": envra, "envra": envra,
                "yumstate": if selection[0] == "--installed" { "installed" } else { "available" },
            }));
        }
    }
    Ok(results)
}
