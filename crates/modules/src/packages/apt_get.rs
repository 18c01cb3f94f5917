//! Running `apt-get`, with the options of `apt` that become its flags.

use crate::disk::{self, Attributes, WriteOptions};
use crate::host::Command;
use crate::prelude::*;

const POLICY_MARK: &str = "# Here only while callsheet runs apt-get.";

#[derive(Args)]
pub(super) struct AptGet {
    /// Remove configuration files too.
    pub purge: bool,
    /// Remove dependencies that nothing needs any more.
    pub autoremove: bool,
    /// Fail rather than remove a package.
    fail_on_autoremove: bool,
    /// Upgrade installed packages, but install none.
    pub only_upgrade: bool,
    /// The release to prefer.
    #[arg(alias = "default-release", empty_is_unset)]
    pub default_release: Option<String>,
    /// Install recommended packages too; the host's setting when omitted.
    #[arg(alias = "install-recommends")]
    pub install_recommends: Option<bool>,
    /// Allow going back to an older version.
    #[arg(alias = "allow-downgrade allow_downgrades allow-downgrades")]
    pub allow_downgrade: bool,
    /// Allow packages without a valid signature.
    #[arg(alias = "allow-unauthenticated")]
    allow_unauthenticated: bool,
    /// Allow changing packages that are on hold.
    allow_change_held_packages: bool,
    /// Allow all three of those, and removing essential packages.
    pub force: bool,
    /// Options for dpkg, separated by commas.
    #[arg(default = "force-confdef,force-confold")]
    dpkg_options: String,
    /// Seconds to wait for dpkg's lock.
    #[arg(default = "60")]
    pub lock_timeout: u32,
    /// The exit code of `policy-rc.d` meanwhile; 101 keeps services from starting.
    policy_rc_d: Option<i64>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    Install,
    InstallAndFix,
    /// Of a package file.
    InstallDependencies,
    BuildDep,
    Remove,
    AutoRemove,
    AutoClean,
    Upgrade,
    DistUpgrade,
}

impl Action {
    fn words(self) -> &'static [&'static str] {
        match self {
            Self::Install | Self::InstallDependencies => &["install"],
            Self::InstallAndFix => &["install", "--fix-broken"],
            Self::BuildDep => &["build-dep"],
            Self::Remove => &["remove"],
            Self::AutoRemove => &["autoremove"],
            Self::AutoClean => &["autoclean"],
            Self::Upgrade => &["upgrade", "--with-new-pkgs"],
            Self::DistUpgrade => &["dist-upgrade"],
        }
    }

    fn changed(self, output: &str) -> bool {
        match self {
            // These run only when there is something to do.
            Self::Install | Self::InstallAndFix | Self::InstallDependencies | Self::Remove => true,
            Self::AutoRemove => output.contains("The following packages will be REMOVED"),
            Self::AutoClean => output.contains("Del "),
            Self::BuildDep | Self::Upgrade | Self::DistUpgrade => {
                !output.contains("\n0 upgraded, 0 newly installed, 0 to remove")
            }
        }
    }
}

fn unattended<'a>(host: &'a Host, program: &str) -> Result<Command<'a>> {
    Ok(host.tool(program)?.env("DEBIAN_FRONTEND", "noninteractive").env("DEBIAN_PRIORITY", "critical"))
}

impl AptGet {
    fn dpkg_flags(&self) -> impl Iterator<Item = String> {
        self.dpkg_options
            .split(',')
            .map(str::trim)
            .filter(|option| !option.is_empty())
            .map(|option| format!("--{option}"))
    }

    /// Each option counts only for the actions that Ansible passes it to.
    fn command<'a>(&self, host: &'a Host, action: Action) -> Result<Command<'a>> {
        use Action::*;
        let for_task = matches!(action, Install | InstallAndFix | BuildDep);
        let installs = for_task || action == InstallDependencies;
        let upgrades = matches!(action, Upgrade | DistUpgrade);
        let recommends =
            self.install_recommends.filter(|_| installs).map(|wanted| format!("APT::Install-Recommends={wanted}"));
        Ok(unattended(host, "apt-get")?
            .args(["-q", "-y"])
            .args(self.dpkg_flags().flat_map(|flag| ["-o".into(), format!("Dpkg::Options::={flag}")]))
            .args(["-o", &format!("DPkg::Lock::Timeout={}", self.lock_timeout)])
            .option("-o", recommends)
            .option("-t", self.default_release.as_ref().filter(|_| for_task || upgrades))
            .flag("--purge", self.purge && matches!(action, Remove | AutoRemove))
            .flag("--auto-remove", self.autoremove && (upgrades || matches!(action, Install | InstallAndFix | Remove)))
            .flag("--no-remove", self.fail_on_autoremove && (installs || upgrades))
            .flag("--only-upgrade", self.only_upgrade && for_task)
            .flag("--allow-downgrades", self.allow_downgrade && (installs || upgrades))
            .flag("--allow-unauthenticated", self.allow_unauthenticated && (installs || upgrades))
            .flag("--allow-change-held-packages", self.allow_change_held_packages && (installs || action == Remove))
            .flag("--force-yes", self.force && action != InstallDependencies)
            .args(action.words()))
    }

    pub fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>, action: Action, packages: &[&str]) -> Result<()> {
        let command = self.command(host, action)?.args(packages);
        let dry_run = command.clone().arg("--simulate");
        plan.attempt(
            host,
            || run(host, &dry_run, action),
            move |writer| self.under_policy(writer, || run(writer, &command, action)),
        )
    }

    pub fn install_files(&self, writer: &Writer, files: &[PathBuf]) -> Result<()> {
        let dpkg =
            unattended(writer, "dpkg")?.args(self.dpkg_flags()).flag("--force-all", self.force).arg("-i").args(files);
        let install = || {
            let output = dpkg.run()?;
            if !output.ok() {
                bail!("{} failed", dpkg.line(); "stdout" => output.stdout, "stderr" => output.stderr);
            }
            writer.set_all(json!({"stdout": output.stdout, "stderr": output.stderr}));
            Ok(true)
        };
        self.under_policy(writer, install).map(drop)
    }

    fn under_policy(&self, writer: &Writer, action: impl FnOnce() -> Result<bool>) -> Result<bool> {
        // Tasks that many hosts delegate here run side by side, and there is one script.
        static LOCK: std::sync::Mutex<()> = std::sync::Mutex::new(());
        let Some(code) = self.policy_rc_d else { return action() };
        let _guard = LOCK.lock();
        let (path, aside) = (Path::new("/usr/sbin/policy-rc.d"), Path::new("/usr/sbin/.policy-rc.d.callsheet"));
        // After a run that was killed, the user's own script is still aside, and ours is in its place.
        let is_ours = disk::read_trimmed(path).is_some_and(|script| script.contains(POLICY_MARK));
        let had_one = disk::inspect(if is_ours { aside } else { path })?.is_some();
        if had_one && !is_ours {
            fs::rename(path, aside).at("move", path)?;
        }
        let (script, executable) =
            (format!("#!/bin/sh\n{POLICY_MARK}\nexit {code}\n"), Attributes::default().with_mode(Some(0o755.into())));
        let outcome =
            writer.write(path, script.as_bytes(), &executable, &WriteOptions::default()).and_then(|_| action());
        let restored = if had_one { fs::rename(aside, path) } else { fs::remove_file(path) };
        outcome.and_then(|changed| restored.map(|()| changed).at("restore", path))
    }
}

/// Says whether apt had anything to do.
fn run(host: &Host, command: &Command, action: Action) -> Result<bool> {
    let output = command.run()?;
    if !output.ok() {
        return Err(output.failure(format!("'{}' failed: {}", command.line(), output.stderr)));
    }
    let changed = action.changed(&output.stdout);
    if changed && host.wants_diff() {
        let lines: Vec<&str> = output.stdout.lines().collect();
        let start =
            lines.iter().rposition(|line| line.starts_with("Reading state information")).map_or(0, |index| index + 1);
        let summary = lines.iter().position(|line| line.contains(" upgraded, ") && line.contains(" newly installed, "));
        let plan = lines.get(start..summary.map_or(lines.len(), |index| index + 1)).unwrap_or_default();
        host.set("diff", json!({"prepared": plan.join("\n")}));
    }
    host.set_all(json!({"stdout": output.stdout, "stderr": output.stderr}));
    if matches!(action, Action::Upgrade | Action::DistUpgrade) {
        host.set("msg", output.stdout);
    }
    Ok(changed)
}
