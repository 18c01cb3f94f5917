//! Whether the host is a container, a virtual machine or a hypervisor.

use super::hardware::dmi;
use super::{Probe, field};
use crate::disk::read_trimmed;
use crate::prelude::*;

pub(crate) fn is_chroot(host: &Host) -> bool {
    let identity = |path| fs::metadata(path).ok().map(|found| (found.dev(), found.ino()));
    match (identity("/"), identity("/proc/1/root/.")) {
        _ if host.variable("debian_chroot").is_some_and(|name| !name.is_empty()) => true,
        (Some(own), Some(first)) => own != first,
        // Without privilege, only the root directory's inode number tells: ext4, XFS and Btrfs each fix theirs.
        (own, _) => {
            let kind = rustix::fs::statfs("/").map(|system| system.f_type as u32);
            let usual = [(0x5846_5342, 128), (0x9123_683e, 256)].into_iter().find(|(magic, _)| kind == Ok(*magic));
            own.is_some_and(|(_, inode)| inode != usual.map_or(2, |(_, inode)| inode))
        }
    }
}

fn containers() -> Vec<String> {
    let (groups, environment) =
        (read_trimmed("/proc/1/cgroup").unwrap_or_default(), read_trimmed("/proc/1/environ").unwrap_or_default());
    let declared = environment.split('\0').find_map(|entry| entry.strip_prefix("container="));
    let any = |marks: &[&str]| marks.iter().any(|mark| groups.contains(mark));
    let exists = |path| Path::new(path).exists();
    let signs = [
        any(&["/docker/", "/docker-"]).then_some("docker"),
        any(&["/lxc/", "/machine.slice/machine-lxc"]).then_some("lxc"),
        any(&["/system.slice/containerd.service"]).then_some("containerd"),
        declared.map(|name| if ["lxc", "podman"].contains(&name) { name } else { "container" }),
        (exists("/proc/vz") && !exists("/proc/lve") && !exists("/proc/bc")).then_some("openvz"),
    ];
    let docker = (exists("/.dockerenv") || exists("/.dockerinit")).then(|| "docker".to_owned());
    signs.into_iter().flatten().map(str::to_owned).chain(read_trimmed("/run/systemd/container")).chain(docker).collect()
}

fn machines() -> Vec<&'static str> {
    const SIGNS: [(&str, &str, &str); 16] = [
        ("product_name", "KVM|KVM Server|Bochs|AHV|CloudStack KVM Hypervisor", "kvm"),
        ("sys_vendor", "oVirt", "oVirt"),
        ("product_name", "RHEV Hypervisor", "RHEV"),
        ("product_family", "RHV", "RHV"),
        ("product_name", "VMware*", "VMware"),
        ("product_name", "OpenStack Compute|OpenStack Nova", "openstack"),
        ("bios_vendor", "Xen", "xen"),
        ("bios_vendor", "innotek GmbH", "virtualbox"),
        ("bios_vendor", "Amazon EC2|DigitalOcean|Hetzner", "kvm"),
        ("sys_vendor", "QEMU|Amazon EC2|DigitalOcean|Google|Scaleway|Nutanix", "kvm"),
        ("sys_vendor", "KubeVirt", "KubeVirt"),
        ("sys_vendor", "Microsoft Corporation", "VirtualPC"),
        ("sys_vendor", "Parallels Software International Inc.", "parallels"),
        ("sys_vendor", "OpenStack Foundation", "openstack"),
        ("bios_vendor", "BHYVE", "bhyve"),
        ("model name", "QEMU Virtual CPU*|Common KVM processor|Common 32-bit KVM processor", "kvm"),
    ];
    let dmi = dmi();
    let read = |source| match source {
        "model name" => field(&first_processor(), source, ':').map(str::to_owned),
        _ => dmi(source),
    };
    let fits =
        |value: &str, wanted: &str| wanted.strip_suffix('*').map_or(value == wanted, |start| value.starts_with(start));
    let shown = SIGNS.into_iter().filter(|(source, values, _)| {
        read(source).is_some_and(|value| values.split('|').any(|wanted| fits(&value, wanted)))
    });
    shown.map(|(.., name)| name).collect()
}

/// The start of `/proc/cpuinfo`, which is long on a large machine.
fn first_processor() -> String {
    let mut start = [0; 512];
    let length = fs::File::open("/proc/cpuinfo").and_then(|mut file| std::io::Read::read(&mut file, &mut start));
    start[..length.unwrap_or(0)].to_text()
}

pub(super) fn facts(_: &Probe) -> Json {
    let (mut guest, mut host) = (containers(), Vec::new());
    let contained = !guest.is_empty();
    if Path::new("/proc/xen").exists() {
        let controls = read_trimmed("/proc/xen/capabilities").is_some_and(|text| text.contains("control_d"));
        if controls { &mut host } else { &mut guest }.push("xen".to_owned());
    }
    guest.extend(machines().into_iter().map(str::to_owned));
    guest.extend(contained.then(|| "container".to_owned()));
    let modules = read_trimmed("/proc/modules").unwrap_or_default();
    let loaded = |name: &str| modules.lines().any(|line| line.split(' ').next() == Some(name));
    host.extend((loaded("kvm") || Path::new("/dev/kvm").exists()).then(|| "kvm".to_owned()));
    host.extend(loaded("vboxdrv").then(|| "virtualbox".to_owned()));
    let found = guest.first().map(|kind| (kind.clone(), "guest")).or(host.first().map(|kind| (kind.clone(), "host")));
    let (kind, role) = found.unwrap_or(("NA".into(), "NA"));
    guest.sort_unstable();
    guest.dedup();
    json!({
        "virtualization_type": kind,
        "virtualization_role": role,
        "virtualization_tech_guest": guest,
        "virtualization_tech_host": host,
    })
}
