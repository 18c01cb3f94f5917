//! Processors, memory and firmware.

use std::collections::BTreeMap;

use super::sysfs::Directory;
use super::{Probe, devices, field, merged, mounts};
use crate::disk::read_trimmed;
use crate::prelude::*;

pub(super) fn facts(probe: &Probe) -> Json {
    let uptime = read_trimmed("/proc/uptime").and_then(|text| text.split('.').next()?.parse::<u64>().ok());
    let usable = callsheet_os::usable_processors();
    merged([
        processors(&read_trimmed("/proc/cpuinfo").unwrap_or_default()),
        memory(&read_trimmed("/proc/meminfo").unwrap_or_default()),
        firmware(probe),
        devices::facts(probe),
        json!({"uptime_seconds": uptime, "processor_nproc": usable, "mounts": mounts::facts(probe)}),
    ])
}

pub(super) fn load(_: &Probe) -> Json {
    let [one, five, fifteen] = callsheet_os::load_averages();
    json!({"loadavg": {"1m": one, "5m": five, "15m": fifteen}})
}

fn processors(cpuinfo: &str) -> Json {
    let (mut described, mut flags) = (Vec::new(), None);
    let (mut sockets, mut cores) = (BTreeMap::new(), BTreeMap::new());
    let (mut logical, mut socket, mut core) = (0, "", "");
    for (key, value) in cpuinfo.lines().filter_map(|line| line.split_once(':')) {
        let value = value.trim();
        match key.trim() {
            key @ ("model name" | "Processor" | "vendor_id" | "cpu" | "Vendor" | "processor") => {
                described.push(value);
                logical += usize::from(key == "processor");
            }
            "flags" => flags = Some(value),
            "physical id" => socket = value,
            "core id" => core = value,
            "cpu cores" => drop(sockets.insert(socket, value.parse().unwrap_or(1))),
            "siblings" => drop(cores.insert(core, value.parse().unwrap_or(1))),
            _ => {}
        }
    }
    // Without a topology, as on ARM, every processor counts as a socket of one core.
    let count = if sockets.is_empty() { logical } else { sockets.len() };
    let per_socket: usize = sockets.into_values().next().unwrap_or(1).max(1);
    let threads = (cores.into_values().next().unwrap_or(per_socket) / per_socket).max(1);
    let facts = json!({
        "processor": described,
        "processor_count": count,
        "processor_cores": per_socket,
        "processor_threads_per_core": threads,
        "processor_vcpus": logical,
    });
    merged([facts, flags.map(|flags| json!({"flags": flags.split_whitespace().collect::<Json>()})).unwrap_or_default()])
}

fn memory(meminfo: &str) -> Json {
    let megabytes = |name| field(meminfo, name, ':').and_then(|value| value.split(' ').next()?.parse::<i64>().ok());
    let [total, free, buffers, cached, swap_total, swap_free, swap_cached] =
        ["MemTotal", "MemFree", "Buffers", "Cached", "SwapTotal", "SwapFree", "SwapCached"]
            .map(|name| megabytes(name).unwrap_or(0) / 1024);
    let reclaimable = free + buffers + cached;
    json!({
        "memtotal_mb": total,
        "memfree_mb": free,
        "swaptotal_mb": swap_total,
        "swapfree_mb": swap_free,
        "memory_mb": {
            "real": {"total": total, "used": total - free, "free": free},
            "nocache": {"free": reclaimable, "used": total - reclaimable},
            "swap": {"total": swap_total, "free": swap_free, "used": swap_total - swap_free, "cached": swap_cached},
        },
    })
}

/// Reads the firmware's description of the machine.
pub(super) fn dmi() -> impl Fn(&str) -> Option<String> {
    let directory = Directory::open("/sys/devices/virtual/dmi/id");
    move |name| directory.bytes(name).map(|bytes| bytes.trim_ascii().to_text())
}

fn firmware(_: &Probe) -> Json {
    const SAME_NAME: &str = "bios_date bios_vendor bios_version board_asset_tag board_name board_serial board_vendor \
        board_version chassis_asset_tag chassis_serial chassis_vendor chassis_version product_name product_serial \
        product_uuid product_version";
    // SMBIOS chassis types, from 1.
    const CHASSIS: &str = "Other|Unknown|Desktop|Low Profile Desktop|Pizza Box|Mini Tower|Tower|Portable|Laptop|\
        Notebook|Hand Held|Docking Station|All In One|Sub Notebook|Space-saving|Lunch Box|Main Server Chassis|\
        Expansion Chassis|Sub Chassis|Bus Expansion Chassis|Peripheral Chassis|RAID Chassis|Rack Mount Chassis|\
        Sealed-case PC|Multi-system|CompactPCI|AdvancedTCA|Blade|Blade Enclosure|Tablet|Convertible|Detachable|\
        IoT Gateway|Embedded PC|Mini PC|Stick PC";
    let dmi = dmi();
    let chassis =
        dmi("chassis_type").and_then(|number| CHASSIS.split('|').nth(number.parse::<usize>().ok()?.checked_sub(1)?));
    let others = [("system_vendor", dmi("sys_vendor")), ("form_factor", chassis.map(str::to_owned))];
    let values = SAME_NAME.split_whitespace().map(|name| (name, dmi(name))).chain(others);
    values.map(|(name, value)| (name, value.filter(|value| !value.is_empty()).unwrap_or_else(|| "NA".into()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(cpuinfo: &str) -> Json {
        let facts = processors(cpuinfo);
        ["count", "cores", "threads_per_core", "vcpus"].map(|key| facts[format!("processor_{key}")].clone()).into()
    }

    #[test]
    fn topologies() {
        let x86 =
            |n| format!("processor: {n}\nphysical id: {}\nsiblings: 4\ncore id: {}\ncpu cores: 2\n\n", n / 4, n % 2);
        assert_eq!(shape(&(0..8).map(x86).collect::<String>()), json!([2, 2, 2, 8]));
        let arm = |n| format!("processor: {n}\nBogoMIPS: 200.00\nFeatures: fp asimd\n\n");
        assert_eq!(shape(&(0..3).map(arm).collect::<String>()), json!([3, 1, 1, 3]));
    }
}
