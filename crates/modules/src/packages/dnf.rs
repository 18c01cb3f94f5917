use super::dnf_program::{DnfProgram, Transaction, items};
use crate::host::Command;
use crate::prelude::*;

choices!(State { Absent = "absent" | "removed", Present = "present" | "installed", Latest = "latest" });

/// Keeps RPM packages present, current or absent, through the `dnf` program. With dnf 5, anything that `rpm` can't
/// settle goes to Python.
#[derive(Args)]
#[arg(exclusive = "name list", exclusive = "best nobest")]
pub(crate) struct Dnf {
    /// Names, versions, capabilities or files. Patterns, comparisons, `@groups` and URLs go to Python.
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
    _security: NotNative,
    /// With `latest`, take only bug fixes.
    _bugfix: NotNative,
    #[arg(flatten)]
    program: DnfProgram,
}

impl Module for Dnf {
    const SLOT: SlotUse = SlotUse::ToChange;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        let names: Vec<String> = items(&self.name).map(str::to_owned).collect();
        super::refuse_options(names.iter().chain(&self.list))?;
        if self.program.autoremove && !names.is_empty() && self.state.is_some_and(|state| state != State::Absent) {
            fall_back!("autoremove with another state than absent");
        }
        self.program.check_root()?;
        let dnf = || {
            // Even to predict, dnf may download the repositories' metadata.
            host.require_slot()?;
            Ok(self.program.command(host)?.flag("--refresh", self.update_cache))
        };
        if let Some(list) = &self.list {
            host.set_all(json!({"msg": "", "results": listing(&dnf()?, list)?}));
            return Ok(());
        }
        host.set_all(json!({"msg": "Nothing to do", "rc": 0, "results": []}));
        let state = self.state.unwrap_or(if self.program.autoremove { State::Absent } else { State::Present });
        let commands = match state {
            State::Latest if names == ["*"] => vec![dnf()?.arg("upgrade")],
            _ => self.commands(host, &names, state, &dnf)?,
        };
        if commands.is_empty() {
            if self.update_cache && !host.check_mode() {
                let makecache = dnf()?.arg("makecache");
                plan.refresh(move |_| makecache.succeed().map(drop));
            }
            if self.update_cache && names.is_empty() {
                host.set("msg", "Cache updated");
            }
            return Ok(());
        }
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
    fn commands<'a>(
        &self,
        host: &Host,
        names: &[String],
        state: State,
        dnf: &dyn Fn() -> Result<Command<'a>>,
    ) -> Result<Vec<Command<'a>>> {
        // The program and the library that Ansible calls resolve these differently.
        if let Some(name) =
            names.iter().find(|name| name.contains(['@', '*', '?', '[', '<', '>', '=', ' ']) || name.contains("://"))
        {
            fall_back!("the package name {name}");
        }
        let (files, others): (Vec<String>, Vec<String>) =
            names.iter().cloned().partition(|name| name.ends_with(".rpm"));
        let unnamed = not_installed(host, &others, None)?;
        let missing = not_installed(host, &unnamed, Some("--whatprovides"))?;
        if state != State::Present && (unnamed != missing || !files.is_empty()) {
            fall_back!("removing or upgrading by a capability or a file");
        }
        let installed: Vec<String> = others.into_iter().filter(|name| !missing.contains(name)).collect();
        let mut missing = [missing, files].concat();
        match state {
            State::Present if self.update_only && !missing.is_empty() => fall_back!("update_only with state=present"),
            State::Latest if self.update_only => {
                let note = |name| format!("Packages providing {name} not installed due to update_only specified");
                host.set("results", missing.drain(..).map(note).collect::<Json>());
            }
            State::Absent => missing.clear(),
            _ => {}
        }
        let mut commands = Vec::new();
        if !missing.is_empty() {
            let names = self.without_downgrades(&dnf()?, missing)?;
            if !names.is_empty() {
                commands.push(dnf()?.arg("install").args(names));
            }
        }
        if state != State::Present && !installed.is_empty() {
            commands.push(dnf()?.arg(if state == State::Latest { "upgrade" } else { "remove" }).args(installed));
        }
        if state == State::Absent && self.program.autoremove {
            commands.push(dnf()?.arg("autoremove"));
        }
        Ok(commands)
    }

    /// Given an older version, dnf goes back to it; Ansible takes the newer one for enough.
    fn without_downgrades(&self, dnf: &Command, mut names: Vec<String>) -> Result<Vec<String>> {
        let has_version = |name: &String| {
            name.ends_with(".rpm") || name.split('-').skip(1).any(|part| part.starts_with(char::is_numeric))
        };
        if self.allow_downgrade || !names.iter().any(has_version) {
            return Ok(names);
        }
        let preview = |names: &[String]| Transaction::run(&dnf.clone().args(["install", "--assumeno"]).args(names));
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

/// The names that rpm's database does not satisfy, asked without loading any repository.
fn not_installed(host: &Host, names: &[String], how: Option<&str>) -> Result<Vec<String>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let Ok(rpm) = host.tool("rpm") else { fall_back!("RPM packages on a host without the rpm program") };
    let output = rpm.args(["-q", "--qf", ""]).args(how).args(names).run()?;
    let said = output.stdout + &output.stderr;
    let is_missing = |name: &&String| {
        let signs = [
            format!("package {name} is not"),
            format!("provides {name}\n"),
            format!("file {name}:"),
            format!("file {name} is not"),
        ];
        signs.iter().any(|sign| said.contains(sign))
    };
    let missing: Vec<String> = names.iter().filter(is_missing).cloned().collect();
    if (output.rc != 0 && missing.is_empty()) || said.contains("cannot open Packages") {
        fall_back!("rpm's answer: {}", said.trim());
    }
    Ok(missing)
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
