//! Security modules, capabilities and host keys.

use super::{Probe, field};
use crate::disk::{self, read_trimmed};
use crate::prelude::*;

pub(super) fn selinux(_: &Probe) -> Json {
    let config = read_trimmed("/etc/selinux/config").unwrap_or_default();
    let status = match disk::selinux::enabled() {
        false => json!({"status": "disabled"}),
        true => json!({
            "status": "enabled",
            "policyvers": read_trimmed("/sys/fs/selinux/policyvers").and_then(|text| text.parse::<u32>().ok()),
            "config_mode": field(&config, "SELINUX", '=').unwrap_or("unknown"),
            "mode": if read_trimmed("/sys/fs/selinux/enforce") == Some("1".into()) { "enforcing" } else { "permissive" },
            "type": field(&config, "SELINUXTYPE", '=').unwrap_or("unknown"),
        }),
    };
    json!({"selinux": status, "selinux_python_present": true})
}

pub(super) fn apparmor(_: &Probe) -> Json {
    let enabled = Path::new("/sys/kernel/security/apparmor").exists();
    json!({"apparmor": {"status": if enabled { "enabled" } else { "disabled" }}})
}

pub(super) fn fips(_: &Probe) -> Json {
    json!({"fips": read_trimmed("/proc/sys/crypto/fips_enabled").as_deref() == Some("1")})
}

/// These facts are pieces of `capsh`'s text, so only its two usual answers are known without running it.
pub(super) fn capabilities(probe: &Probe) -> Json {
    let status = read_trimmed("/proc/self/status").unwrap_or_default();
    let sets = ["CapInh", "CapPrm", "CapEff"].map(|name| u64::from_str_radix(field(&status, name, ':')?, 16).ok());
    let last = read_trimmed("/proc/sys/kernel/cap_last_cap").and_then(|text| text.parse::<u32>().ok());
    let full = last.and_then(|last| Some(1_u64.checked_shl(last + 1)? - 1));
    let current = probe.host.program("capsh").and_then(|_| match sets {
        [Some(0), Some(0), Some(0)] => Some("=".to_owned()),
        _ if sets == [Some(0), full, full] => Some("=ep".to_owned()),
        _ => field(&probe.output("capsh", &["--print"])?, "Current", ':').map(str::to_owned),
    });
    let (enforced, listed) = match current.as_deref() {
        None => ("N/A", json!("N/A")),
        Some("=ep") => ("False", json!([])),
        Some(text) => ("True", text.split('=').nth(1).unwrap_or_default().split(',').map(str::trim).collect()),
    };
    json!({"system_capabilities_enforced": enforced, "system_capabilities": listed})
}

pub(super) fn host_keys(_: &Probe) -> Json {
    let key = |algorithm| {
        let name = format!("ssh_host_{algorithm}_key.pub");
        let text = ["/etc/ssh", "/etc/openssh", "/etc"]
            .into_iter()
            .find_map(|directory| read_trimmed(Path::new(directory).join(&name)))?;
        let (mut words, fact) = (text.split_whitespace(), format!("ssh_host_key_{algorithm}_public"));
        Some(json!({format!("{fact}_keytype"): words.next()?, fact: words.next()?}))
    };
    super::merged(["dsa", "rsa", "ecdsa", "ed25519"].into_iter().filter_map(key))
}
