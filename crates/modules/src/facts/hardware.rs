//! Processors, memory and firmware.

use super::sysfs::Directory;
use super::{Probe, devices, field, merged, mounts};
use crate::disk::read_trimmed;
use crate::prelude::*;

pub(super) fn facts(probe: &Probe) -> Json {
    let uptime = read_trimmed("/proc/uptime").and_then(|text| text.split('.').next()?.parse::<u64>().ok());
    let is_xen = Path::new("/proc/xen").exists() || read_trimmed("/sys/hypervisor/type").is_some_and(|it| it == "xen");
    let usable = callsheet_os::usable_processors();
    merged([
        processors(&read_trimmed("/proc/cpuinfo").unwrap_or_default(), is_xen),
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

/// Ansible takes every socket and core to be like the first, so `vcpus` may exceed what a hybrid processor has.
fn processors(cpuinfo: &str, is_xen: bool) -> Json {
    let pairs: Vec<_> = cpuinfo.lines().filter_map(|line| line.split_once(':')).collect();
    let values =
        |keys: &'static [&str]| pairs.iter().filter(|(key, _)| keys.contains(&key.trim())).map(|it| it.1.trim());
    let first = |key| values(key).next()?.parse::<u32>().ok().filter(|number| *number > 0);
    let (logical, flags) = (values(&["processor"]).count() as u32, values(&["flags"]).next_back());
    let (sockets, cores, threads) = if is_xen && flags.is_some_and(|flags| !flags.contains("vme")) {
        // A paravirtual guest.
        (logical, logical, None)
    } else {
        let sockets = values(&["physical id"]).collect::<std::collections::BTreeSet<_>>().len() as u32;
        let cores = first(&["cpu cores"]).unwrap_or(1);
        let threads = (f64::from(first(&["siblings"]).unwrap_or(1)) / f64::from(cores)).round_ties_even() as u32;
        // Without a topology, as on ARM, every processor counts as a socket of one core.
        (if sockets == 0 { logical } else { sockets }, cores, Some(threads))
    };
    let facts = json!({
        "processor": values(&["model name", "Processor", "vendor_id", "cpu", "Vendor", "processor"]).collect::<Json>(),
        "processor_count": sockets,
        "processor_cores": cores,
        "processor_threads_per_core": threads.unwrap_or(1),
        "processor_vcpus": threads.map_or(logical, |threads| sockets * cores * threads),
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
    // SMBIOS chassis types, from 0.
    const CHASSIS: &str = "Unknown|\
        Other|Unknown|Desktop|Low Profile Desktop|Pizza Box|Mini Tower|Tower|Portable|Laptop|\
        Notebook|Hand Held|Docking Station|All In One|Sub Notebook|Space-saving|Lunch Box|Main Server Chassis|\
        Expansion Chassis|Sub Chassis|Bus Expansion Chassis|Peripheral Chassis|RAID Chassis|Rack Mount Chassis|\
        Sealed-case PC|Multi-system|CompactPCI|AdvancedTCA|Blade|Blade Enclosure|Tablet|Convertible|Detachable|\
        IoT Gateway|Embedded PC|Mini PC|Stick PC";
    let dmi = dmi();
    let chassis = |number: String| {
        let known = number.parse().ok().and_then(|number| CHASSIS.split('|').nth(number));
        known.map_or(format!("unknown ({number})"), str::to_owned)
    };
    let others = [("system_vendor", dmi("sys_vendor")), ("form_factor", dmi("chassis_type").map(chassis))];
    let values = SAME_NAME.split_whitespace().map(|name| (name, dmi(name))).chain(others);
    values.map(|(name, value)| (name, value.filter(|value| !value.is_empty()).unwrap_or_else(|| "NA".into()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(cpuinfo: &str, is_xen: bool) -> Json {
        let facts = processors(cpuinfo, is_xen);
        ["count", "cores", "threads_per_core", "vcpus"].map(|key| facts[format!("processor_{key}")].clone()).into()
    }

    fn x86(sockets: u32, cores: u32, siblings: u32) -> String {
        let one = |n| {
            let (socket, core) = (n / siblings, n % cores);
            format!(
                "processor: {n}\nvendor_id: V\nmodel name: M\nphysical id: {socket}\nsiblings: {siblings}\n\
                 core id: {core}\ncpu cores: {cores}\nflags: fpu\n\n"
            )
        };
        (0..sockets * siblings).map(one).collect()
    }

    #[test]
    fn topologies_are_counted_as_ansible_does() {
        assert_eq!(shape(&x86(2, 2, 4), false), json!([2, 2, 2, 8]));
        assert_eq!(shape(&x86(1, 12, 20), false), json!([1, 12, 2, 24]));
        assert_eq!(shape(&x86(1, 24, 32), false), json!([1, 24, 1, 24]));
        assert_eq!(shape(&x86(1, 2, 4), true), json!([4, 4, 1, 4]));
        let arm = |n| format!("processor: {n}\nBogoMIPS: 200.00\nFeatures: fp asimd\n\n");
        assert_eq!(shape(&(0..3).map(arm).collect::<String>(), false), json!([3, 1, 1, 3]));
    }
}
