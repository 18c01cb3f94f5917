//! Which package manager and which init system the host has.

use super::{Probe, distribution};
use crate::disk::{read_trimmed, resolve};
use crate::prelude::*;

pub(crate) fn packages() -> &'static str {
    const PROGRAMS: [(&str, &str); 10] = [
        ("/usr/bin/dnf", "dnf"),
        ("/usr/bin/microdnf", "dnf"),
        ("/usr/bin/dnf5", "dnf5"),
        ("/usr/bin/yum", "yum"),
        ("/usr/bin/zypper", "zypper"),
        ("/usr/bin/apt-get", "apt"),
        ("/usr/bin/pacman", "pacman"),
        ("/sbin/apk", "apk"),
        ("/usr/bin/emerge", "portage"),
        ("/usr/bin/xbps-install", "xbps"),
    ];
    let found = PROGRAMS.into_iter().find(|(path, _)| Path::new(path).exists());
    match (distribution::facts(Path::new("/"))["os_family"].as_str(), found) {
        (Some("Debian"), _) => "apt",
        (Some("RedHat"), _) if Path::new("/run/ostree-booted").exists() => "atomic_container",
        (Some("Suse"), Some(_)) if Path::new("/usr/bin/zypper").exists() => "zypper",
        (_, Some((path, _))) if resolve(Path::new(path)).ends_with("dnf5") => "dnf5",
        (_, found) => found.map_or("unknown", |(_, name)| name),
    }
}

pub(crate) fn booted_with_systemd(host: &Host) -> bool {
    let signs = ["/run/systemd/system", "/dev/.run/systemd", "/dev/.systemd"];
    signs.iter().any(|sign| Path::new(sign).exists()) && host.program("systemctl").is_some()
}

pub(crate) fn services(host: &Host) -> String {
    let exists = |path| Path::new(path).exists();
    // A container's first process is often a shell, which tells nothing.
    let first = read_trimmed("/proc/1/comm").filter(|name| name != "init" && !name.ends_with("sh"));
    match first.as_deref() {
        Some("procd") => "openwrt_init",
        Some("runit-init") => "runit",
        Some("openrc-init") => "openrc",
        Some(name) => name,
        None if booted_with_systemd(host) => "systemd",
        None if exists("/etc/init") && host.program("initctl").is_some() => "upstart",
        None if exists("/sbin/openrc") => "openrc",
        None if resolve(Path::new("/sbin/init")).ends_with("systemd") && host.program("systemctl").is_some() => {
            "systemd"
        }
        None if exists("/etc/init.d") => "sysvinit",
        None => "service",
    }
    .to_owned()
}

pub(super) fn systemd(probe: &Probe) -> Json {
    let describe = |text: String| {
        let version: u32 = text.split_whitespace().nth(1)?.parse().ok()?;
        Some(json!({"systemd": {"version": version, "features": text.lines().nth(1)?}}))
    };
    let output = booted_with_systemd(probe.host).then(|| probe.output("systemctl", &["--version"]));
    output.flatten().and_then(describe).unwrap_or_default()
}
