//! Block devices and LVM.

use std::collections::BTreeSet;

use super::sysfs::Directory;
use super::{Probe, merged};
use crate::disk::{names, read_trimmed, unsorted_names};
use crate::prelude::*;

/// For each device, its names in one of udev's `/dev/disk/by-*` directories.
pub(super) fn aliases(kind: &str) -> Map {
    let directory = PathBuf::from(format!("/dev/disk/by-{kind}"));
    let target = |name: &str| Some(Path::new(fs::read_link(directory.join(name)).ok()?.file_name()?).to_text());
    grouped(names(&directory).into_iter().filter_map(|name| Some((target(&name)?, name))))
}

fn grouped(pairs: impl Iterator<Item = (String, String)>) -> Map {
    let mut groups = Map::new();
    for (key, value) in pairs {
        if let Json::Array(values) = groups.entry(key).or_insert(json!([])) {
            values.push(value.into());
        }
    }
    groups
}

pub(super) fn facts(probe: &Probe) -> Json {
    let members =
        |disk: &String| names(format!("/sys/block/{disk}/slaves")).into_iter().zip(std::iter::repeat(disk.clone()));
    let disks = unsorted_names("/sys/block");
    let masters = grouped(disks.iter().collect::<BTreeSet<_>>().into_iter().flat_map(members));
    let links = json!({"ids": aliases("id"), "uuids": aliases("uuid"), "labels": aliases("label"), "masters": masters});
    let controllers = probe.output("lspci", &["-D"]).unwrap_or_default();
    let devices: Json = disks.iter().map(|name| (name, disk(probe, name, &links, &controllers))).collect();
    json!({"devices": devices, "device_links": links, "lvm": volumes(probe).unwrap_or("N/A".into())})
}

fn readable_size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10) as usize;
    let unit = ["Bytes", "KB", "MB", "GB", "TB", "PB", "EB"][power];
    format!("{:.2} {unit}", bytes as f64 / (1_u64 << (10 * power)) as f64)
}

fn mapper_name(device: &str) -> Option<String> {
    read_trimmed(format!("/sys/block/{device}/dm/name"))
}

/// As in Ansible, `sg_inq` answers wherever it is installed, and only its first word counts.
fn serial(probe: &Probe, name: &str, device: &Directory) -> Option<String> {
    if probe.host.program("sg_inq").is_none() {
        return device.read_trimmed("serial");
    }
    let text = probe.output("sg_inq", &[&format!("/dev/{name}")])?;
    let (_, rest) = text.split_once("Unit serial number:").or(text.split_once("Serial number:"))?;
    let word = rest.trim_start().split(|letter: char| !letter.is_alphanumeric() && letter != '_').next();
    word.filter(|word| !word.is_empty()).map(str::to_owned)
}

/// What disks and partitions have in common.
fn extent(directory: &Path, name: &str, links: &Json, sector: u64) -> Json {
    let bytes = read_trimmed(directory.join("size")).and_then(|text| text.parse::<u64>().ok()).unwrap_or(0) * 512;
    // A RAID array shows among the masters alone.
    let holders = unsorted_names(directory.join("holders")).into_iter().filter(|name| name.starts_with("dm-"));
    let own = |kind| (kind, links[kind].get(name).cloned().unwrap_or(json!([])));
    json!({
        "sectors": bytes / sector.max(1),
        "size": readable_size(bytes),
        "holders": holders.map(|name| mapper_name(&name).unwrap_or(name)).collect::<Json>(),
        "links": (["ids", "uuids", "labels", "masters"].into_iter().map(own).collect::<Json>()),
    })
}

fn disk(probe: &Probe, name: &str, links: &Json, controllers: &str) -> Json {
    let directory = Path::new("/sys/block").join(name);
    let own = Directory::open(&directory);
    let (queue, device) = (own.child("queue"), own.child("device"));
    let sector = queue.read_trimmed("logical_block_size").and_then(|text| text.parse().ok()).unwrap_or(512);
    let partition = |part: String| {
        let start = read_trimmed(directory.join(&part).join("start"))?;
        let own = json!({"start": start, "sectorsize": 512, "uuid": links["uuids"][&part][0]});
        let facts = merged([extent(&directory.join(&part), &part, links, 512), own]);
        Some((part, facts))
    };
    let place = fs::read_link(&directory).unwrap_or_default().to_text();
    let slot = place.rsplit('/').find(|part| part.len() == 12 && part.matches(':').count() == 2 && part.contains('.'));
    let controller = slot.and_then(|slot| controllers.lines().find_map(|line| line.strip_prefix(slot)));
    let partitions: Json =
        unsorted_names(&directory).into_iter().filter(|part| part.starts_with(name)).filter_map(partition).collect();
    let scheduler = queue.read_trimmed("scheduler").unwrap_or_default();
    let cannot_discard = queue.read_trimmed("discard_max_hw_bytes").filter(|bytes| bytes == "0");
    let mut facts = json!({
        "virtual": 1,
        "vendor": device.read_trimmed("vendor"),
        "model": device.read_trimmed("model"),
        "sas_address": device.read_trimmed("sas_address"),
        "sas_device_handle": device.read_trimmed("sas_device_handle"),
        "removable": own.read_trimmed("removable"),
        "support_discard": cannot_discard.or_else(|| queue.read_trimmed("discard_granularity")),
        "rotational": queue.read_trimmed("rotational"),
        "scheduler_mode": scheduler.split(['[', ']']).nth(1).unwrap_or_default(),
        "sectorsize": sector.to_string(),
        "host": controller.unwrap_or_default().trim(),
        "partitions": partitions,
    });
    if let Some(serial) = serial(probe, name, &device) {
        facts["serial"] = serial.into();
    }
    if let Some(wwn) =
        links["ids"][name].as_array().into_iter().flatten().find_map(|id| id.as_str()?.strip_prefix("wwn-"))
    {
        facts["wwn"] = wwn.into();
    }
    merged([facts, extent(&directory, name, links, sector)])
}

fn volumes(probe: &Probe) -> Option<Json> {
    probe.host.program("vgs").filter(|_| rustix::process::getuid().is_root())?;
    let table = |program, columns: &str, keys: &[&str]| {
        let options = ["--noheadings", "--nosuffix", "--units", "g", "--separator", ",", "-o", columns];
        let row = |line: &str| {
            let (name, rest) = line.trim().split_once(',')?;
            Some((name.to_owned(), keys.iter().copied().zip(rest.split(',')).collect::<Json>()))
        };
        probe.output(program, &options).unwrap_or_default().lines().filter_map(row).collect::<Vec<_>>()
    };
    let logical = table("lvs", "lv_name,lv_size,vg_name", &["size_g", "vg"]);
    let mut groups =
        table("vgs", "vg_name,vg_size,vg_free,lv_count,pv_count", &["size_g", "free_g", "num_lvs", "num_pvs"]);
    for (name, group) in groups.iter_mut().filter(|_| probe.host.rules.groups_logical_volumes) {
        let own = logical.iter().filter(|(_, volume)| volume["vg"] == **name);
        group["lvs"] = own.map(|(name, volume)| (name, json!({"size_g": volume["size_g"]}))).collect();
    }
    let by_mapper_name = |(path, volume): (String, Json)| {
        let mapped = path.strip_prefix("/dev/").and_then(mapper_name);
        (mapped.map_or(path, |name| format!("/dev/mapper/{name}")), volume)
    };
    let physical = table("pvs", "pv_name,pv_size,pv_free,vg_name", &["size_g", "free_g", "vg"]);
    Some(json!({
        "lvs": Json::from_iter(logical),
        "vgs": Json::from_iter(groups),
        "pvs": physical.into_iter().map(by_mapper_name).collect::<Json>(),
    }))
}
