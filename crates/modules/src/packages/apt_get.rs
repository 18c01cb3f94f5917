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
    #[arg(alias = "default-release")]
    pub default_release: Option<String>,
    /// Install recommended packages too; the host's setting when omitted.
    #[arg(alias = "install-recommends")]
    install_recommends: Option<bool>,
    /// Allow going back to an older version.
    #[arg(alias = "allow-downgrade allow_downgrades allow-downgrades")]
    allow_downgrade: bool,
    /// Allow packages without a valid signature.
    #[arg(alias = "allow-unauthenticated")]
    allow_unauthenticated: bool,
    /// Allow changing packages that are on hold.
    allow_change_held_packages: bool,
    /// Allow all three of those, and removing essential packages.
    force: bool,
    /// Options for dpkg, separated by commas.
    #[arg(default = "force-confdef,force-confold")]
    dpkg_options: String,
    /// Seconds to wait for dpkg's lock.
    #[arg(default = "60")]
    lock_timeout: u32,
    /// The exit code of `policy-rc.d` meanwhile; 101 keeps services from starting.
    policy_rc_d: Option<i64>,
}

impl AptGet {
    pub fn may_downgrade(&self) -> bool {
        self.allow_downgrade || self.force
    }

    fn command<'a>(&self, host: &'a Host, action: &[&str]) -> Result<Command<'a>> {
        let dpkg = self.dpkg_options.split(',').map(str::trim).filter(|option| !option.is_empty());
        let recommends = self
            .install_recommends
            .map(|wanted| format!("APT::Install-Recommends={}", if wanted { "yes" } else { "no" }));
        let (installs, removes) = (action[0] == "install", action[0].ends_with("remove"));
        let apt_get = host.tool("apt-get")?.env("DEBIAN_FRONTEND", "noninteractive").env("DEBIAN_PRIORITY", "critical");
        let apt_get = apt_get
            .args(["-q", "-y"])
            .args(dpkg.flat_map(|option| ["-o".into(), format!("Dpkg::Options::=--{option}")]));
        let apt_get =
            apt_get.option("-o", Some(format!("DPkg::Lock::Timeout={}", self.lock_timeout))).option("-o", recommends);
        if action[0] == "autoclean" {
            return Ok(apt_get.args(action));
        }
        Ok(apt_get
            .option("-t", self.default_release.as_ref().filter(|_| !removes))
            .flag("--purge", self.purge && removes)
            .flag("--auto-remove", self.autoremove)
            .flag("--no-remove", self.fail_on_autoremove && !removes)
            .flag("--only-upgrade", self.only_upgrade && installs)
            .flag("--allow-downgrades", self.allow_downgrade)
            .flag("--allow-unauthenticated", self.allow_unauthenticated)
            .flag("--allow-change-held-packages", self.allow_change_held_packages)
            .flag("--force-yes", self.force)
            .args(action))
    }

    /// `files` is kept until the command has run.
    pub fn plan<'a>(
        &'a self,
        host: &'a Host,
        plan: &mut Plan<'a>,
        action: &[&str],
        packages: &[String],
        files: Option<tempfile::TempDir>,
    ) -> Result<()> {
        let command = self.command(host, action)?.args(packages);
        let dry_run = command.clone().arg("--simulate");
        plan.attempt(
            host,
            || run(host, &dry_run),
            move |writer| {
                let outcome = self.under_policy(writer, || run(writer, &command));
                drop(files);
                outcome
            },
        )
    }

    fn under_policy(&self, writer: &Writer, action: impl FnOnce() -> Result<bool>) -> Result<bool> {
        // Tasks that many hosts delegate here run side by side, and there is one script.
        static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
        let Some(code) = self.policy_rc_d else { return action() };
        let _turn = TURN.lock();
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
fn run(host: &Host, command: &Command) -> Result<bool> {
    let output = command.run()?;
    if !output.ok() {
        let uninstallable =
            output.stderr.split_once("' has no installation candidate").and_then(|(head, _)| head.rsplit('\'').next());
        let unknown = uninstallable.map(|name| format!("No package matching '{name}' is available"));
        return Err(
            output.failure(unknown.unwrap_or_else(|| format!("'{}' failed: {}", command.line(), output.stderr)))
        );
    }
    let lines: Vec<&str> = output.stdout.lines().collect();
    let summary = lines.iter().position(|line| line.contains(" upgraded, ") && line.contains(" newly installed, "));
    let changed = match summary.map(|index| (lines[index], lines.get(index + 1).unwrap_or(&""))) {
        Some((line, next)) => {
            !line.starts_with("0 upgraded, 0 newly installed, 0 to remove") || next.contains("not fully installed")
        }
        None => lines.iter().any(|line| line.starts_with("Del ")),
    };
    if changed && host.wants_diff() {
        let start =
            lines.iter().rposition(|line| line.starts_with("Reading state information")).map_or(0, |index| index + 1);
        let plan = lines.get(start..summary.map_or(lines.len(), |index| index + 1)).unwrap_or_default();
        host.set("diff", json!({"prepared": plan.join("\n")}));
    }
    host.set_all(json!({"stdout": output.stdout, "stderr": output.stderr}));
    if command.words().iter().any(|word| ["upgrade", "dist-upgrade"].contains(&word.as_str())) {
        host.set("msg", output.stdout);
    }
    Ok(changed)
}
