//! Mounted file systems. One that does not answer costs the timeout and its sizes, no more.

use std::sync::mpsc;
use std::time::Instant;

use super::{Probe, devices, merged};
use crate::disk::{read_trimmed, resolve};
use crate::prelude::*;

/// Undoes the octal escapes of `fstab` and `/proc/mounts`.
pub(crate) fn unescape(field: &str) -> String {
    [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\046", "&"), ("\\134", "\\")]
        .into_iter()
        .fold(field.to_owned(), |text, (escape, character)| text.replace(escape, character))
}

fn sizes(path: &str) -> Json {
    let Ok(system) = rustix::fs::statvfs(path.to_os()) else { return Json::Null };
    json!({
        "size_total": system.f_frsize.saturating_mul(system.f_blocks),
        "size_available": system.f_frsize.saturating_mul(system.f_bavail),
        "block_size": system.f_bsize,
        "block_total": system.f_blocks,
        "block_available": system.f_bavail,
        "block_used": system.f_blocks.saturating_sub(system.f_bavail),
        "inode_total": system.f_files,
        "inode_available": system.f_favail,
        "inode_used": system.f_files.saturating_sub(system.f_favail),
    })
}

pub(super) fn facts(probe: &Probe) -> Vec<Json> {
    let table = read_trimmed("/etc/mtab").or_else(|| read_trimmed("/proc/mounts")).unwrap_or_default();
    let (uuids, binds) = (devices::aliases("uuid"), bind_mounts());
    let begin = |line: &str| {
        let [device, mount, kind, options, dump, pass] =
            line.split(' ').map(unescape).collect::<Vec<_>>().try_into().ok()?;
        if !(device.starts_with(['/', '\\']) || device.contains(":/")) || kind == "none" {
            return None;
        }
        let node = device.starts_with("/dev/").then(|| resolve(&device.to_path()));
        let uuid = node.and_then(|node| uuids.get(node.file_name()?.to_str()?)?.get(0).cloned());
        let bound = binds.contains(&mount) && !options.contains("bind");
        let entry = json!({
            "mount": mount,
            "device": device,
            "fstype": kind,
            "options": if bound { options + ",bind" } else { options },
            "dump": dump.parse::<u32>().ok(),
            "passno": pass.parse::<u32>().ok(),
            "uuid": uuid.unwrap_or("N/A".into()),
        });
        // A thread stuck on a dead server cannot be stopped, only left behind.
        let (sender, answer) = mpsc::channel();
        let _ = std::thread::Builder::new().stack_size(1 << 17).spawn(move || sender.send(sizes(&mount)));
        Some((entry, answer))
    };
    let (asked, deadline) = (table.lines().filter_map(begin).collect::<Vec<_>>(), Instant::now() + probe.timeout());
    let finish = |(entry, answer): (Json, mpsc::Receiver<Json>)| {
        let sizes = answer.recv_timeout(deadline.saturating_duration_since(Instant::now())).unwrap_or_else(|_| {
            probe.host.warn(format!("Timeout exceeded when getting mount info for {}", entry["mount"]));
            json!({"note": "Could not get extra information due to timeout"})
        });
        merged([entry, sizes])
    };
    // Of several mounts on one directory, only the last can be seen.
    let by_path: Map = asked.into_iter().map(finish).map(|entry| (entry["mount"].to_string(), entry)).collect();
    by_path.into_values().collect()
}

/// Mount points that show only a part of their file system.
fn bind_mounts() -> Vec<String> {
    let table = read_trimmed("/proc/self/mountinfo").unwrap_or_default();
    let bound = |line: &str| {
        let mut fields = line.split(' ').skip(3);
        fields.next().filter(|root| *root != "/").and(fields.next()).map(unescape)
    };
    table.lines().filter_map(bound).collect()
}
