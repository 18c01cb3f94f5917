//! The kernel, the host's names, the time, the user and Python.

use rustix::process::{getegid, geteuid, getgid, getuid};

use super::Probe;
use crate::disk::read_trimmed;
use crate::prelude::*;
use crate::text::split_words;

pub(super) fn platform(probe: &Probe) -> Json {
    let uname = rustix::system::uname();
    let [system, node, release, version, machine] =
        [uname.sysname(), uname.nodename(), uname.release(), uname.version(), uname.machine()]
            .map(|f| f.to_bytes().to_text());
    let fqdn = probe.host.qualified_name(&node);
    let is_ia32 = machine.len() == 4 && machine.starts_with('i') && machine.ends_with("86");
    let bits = userspace_bits();
    let mut facts = json!({
        "system": system,
        "kernel": release,
        "kernel_version": version,
        "machine": machine,
        "architecture": if is_ia32 { "i386" } else { &machine },
        "fqdn": fqdn,
        "hostname": node.split('.').next(),
        "nodename": node,
        "domain": fqdn.split_once('.').map_or("", |(_, domain)| domain),
        "userspace_bits": bits,
    });
    if is_ia32 || machine == "x86_64" {
        facts["userspace_architecture"] = if bits == "64" { "x86_64" } else { "i386" }.into();
    }
    if let Some(id) = read_trimmed("/var/lib/dbus/machine-id").or_else(|| read_trimmed("/etc/machine-id")) {
        facts["machine_id"] = id.lines().next().into();
    }
    facts
}

/// By the ELF class of the host's shell.
fn userspace_bits() -> &'static str {
    let mut header = [0; 5];
    let read = fs::File::open("/bin/sh").and_then(|mut shell| std::io::Read::read_exact(&mut shell, &mut header));
    if read.is_ok() && header == *b"\x7fELF\x01" { "32" } else { "64" }
}

pub(super) fn kernel_arguments(_: &Probe) -> Json {
    let (mut last, mut every) = (Map::new(), Map::new());
    for word in split_words(&read_trimmed("/proc/cmdline").unwrap_or_default()).unwrap_or_default() {
        let (name, value) = word.split_once('=').map_or((&*word, json!(true)), |(name, value)| (name, json!(value)));
        last.insert(name.into(), value.clone());
        match every.get_mut(name).filter(|_| value.is_string()) {
            Some(Json::Array(values)) => values.push(value),
            Some(first) => *first = json!([first, value]),
            None => drop(every.insert(name.into(), value)),
        }
    }
    json!({"cmdline": last, "proc_cmdline": every})
}

pub(super) fn date_time(probe: &Probe) -> Json {
    const LOCAL: [(&str, &str); 17] = [
        ("year", "%Y"),
        ("month", "%m"),
        ("weekday", "%A"),
        ("weekday_number", "%w"),
        ("weeknumber", "%W"),
        ("day", "%d"),
        ("hour", "%H"),
        ("minute", "%M"),
        ("second", "%S"),
        ("epoch", "%s"),
        ("epoch_int", "%s"),
        ("date", "%Y-%m-%d"),
        ("time", "%H:%M:%S"),
        ("iso8601_basic", "%Y%m%dT%H%M%S%6f"),
        ("iso8601_basic_short", "%Y%m%dT%H%M%S"),
        ("tz", "%Z"),
        ("tz_offset", "%z"),
    ];
    let now = probe.host.now();
    let mut facts: Json = LOCAL.into_iter().map(|(name, format)| (name, now.strftime(format).to_string())).collect();
    facts["iso8601"] = now.timestamp().strftime("%Y-%m-%dT%H:%M:%SZ").to_string().into();
    facts["iso8601_micro"] = now.timestamp().strftime("%Y-%m-%dT%H:%M:%S%.6fZ").to_string().into();
    let seasons = [1, 7].into_iter().filter_map(|month| now.with().month(month).day(1).build().ok());
    facts["tz_dst"] =
        seasons.max_by_key(jiff::ZonedDateTime::offset).map(|summer| summer.strftime("%Z").to_string()).into();
    json!({"date_time": facts})
}

pub(super) fn user(probe: &Probe) -> Json {
    let host = probe.host;
    let name = ["LOGNAME", "USER", "LNAME", "USERNAME"].into_iter().find_map(|name| host.variable(name));
    let account = name.as_deref().and_then(|name| host.account(name)).or_else(|| host.own_account());
    let known = account.map_or(json!({"user_id": name}), |account| {
        json!({
            "user_id": name.unwrap_or(account.name),
            "user_uid": account.uid,
            "user_gid": account.gid,
            "user_gecos": account.comment,
            "user_dir": account.home,
            "user_shell": account.shell,
        })
    });
    let ids = json!({
        "real_user_id": getuid().as_raw(),
        "effective_user_id": geteuid().as_raw(),
        "real_group_id": getgid().as_raw(),
        "effective_group_id": getegid().as_raw(),
    });
    super::merged([known, ids])
}

/// Asks only for the version, which Python prints before it starts up. A host without Python has no such facts.
pub(super) fn python(probe: &Probe) -> Json {
    let named = probe.args.python.as_deref().and_then(|python| probe.host.program(python));
    let describe = |path: PathBuf| {
        let output = probe.host.command(&path).arg("-V").limit(probe.timeout()).succeed().ok()?;
        let version = (output.stdout + &output.stderr).split_whitespace().nth(1)?.to_owned();
        let mut numbers = version.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse::<u32>().ok());
        let (major, minor, micro, serial) =
            (numbers.next()?, numbers.next()?, numbers.next()?, numbers.next().unwrap_or(0));
        let levels = [("rc", "candidate"), ("b", "beta"), ("a", "alpha")];
        let level = levels.into_iter().find(|(mark, _)| version.contains(mark)).map_or("final", |(_, level)| level);
        Some(json!({"python_version": version, "python": {
            "version": {"major": major, "minor": minor, "micro": micro, "releaselevel": level, "serial": serial},
            "version_info": [major, minor, micro, level, serial],
            "executable": path.to_text(),
            "has_sslcontext": true,
            "type": "cpython",
        }}))
    };
    let found = named.or_else(|| probe.host.discovered_python());
    found.and_then(describe).unwrap_or_default()
}
