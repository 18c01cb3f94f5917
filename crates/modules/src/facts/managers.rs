//! Which package manager and which init system the host has.

use super::Probe;
use crate::disk::{read_trimmed, resolve};
use crate::prelude::*;

/// Each package manager by the program that shows it.
const PROGRAMS: [(&str, &str); 7] = [
    ("/usr/bin/apt-get", "apt"),
    ("/usr/bin/zypper", "zypper"),
    ("/usr/bin/pacman", "pacman"),
    ("/sbin/apk", "apk"),
    ("/usr/bin/xbps-install", "xbps"),
    ("/usr/bin/yum", "dnf"),
    ("/usr/bin/dnf-3", "dnf"),
];
/// The programs of the others that Ansible knows on Linux.
const OTHER_PROGRAMS: &str = "/bin/opkg /usr/bin/dnf5 /usr/bin/emerge /usr/bin/pkg /usr/bin/rpm-ostree \
    /usr/bin/swupd /usr/local/bin/brew /usr/pkg/bin/pkgin /usr/sbin/pkg /usr/sbin/sorcery /usr/sbin/urpmi";

/// Outside the two large families, a host with several managers goes to Python, which knows their precedence.
pub(crate) fn packages(host: &Host, distribution: &Json) -> Result<&'static str> {
    let exists = |path: &str| Path::new(path).exists();
    let mut found: Vec<_> = PROGRAMS.into_iter().filter(|(path, _)| exists(path)).map(|(_, name)| name).collect();
    found.dedup();
    let is_from_rpm = || {
        let query = ["-q", "--whatprovides", "/usr/bin/apt-get"];
        host.tool("/usr/bin/rpm").is_ok_and(|rpm| rpm.args(query).succeed().is_ok())
    };
    Ok(match distribution["os_family"].as_str() {
        Some("Debian") => "apt",
        Some("RedHat") if exists("/run/ostree-booted") => "atomic_container",
        Some("RedHat") => match ["/usr/bin/dnf", "/usr/bin/microdnf"].into_iter().find(|path| exists(path)) {
            Some(path) if resolve(Path::new(path)) == Path::new("/usr/bin/dnf5") => "dnf5",
            Some(_) => "dnf",
            None => "unknown",
        },
        _ if found.len() > 1 || OTHER_PROGRAMS.split(' ').any(exists) => fall_back!("this host's package manager"),
        _ if found == ["apt"] && is_from_rpm() => "apt_rpm",
        _ => found.first().unwrap_or(&"unknown"),
    })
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
        Some("svscan") => "svc",
        Some("openrc-init") => "openrc",
        Some(name) => name,
        None if booted_with_systemd(host) => "systemd",
        None if exists("/etc/init") && host.program("initctl").is_some() => "upstart",
        None if exists("/sbin/openrc") => "openrc",
        None if resolve(Path::new("/sbin/init")).ends_with("systemd") && host.program("systemctl").is_some() => {
            "systemd"
        }
        None if exists("/etc/init.d") => "sysvinit",
        None if exists("/etc/dinit.d") => "dinit",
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
