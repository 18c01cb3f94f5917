//! Whether the host is a container, a virtual machine or a hypervisor.

use std::collections::BTreeSet;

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
        declared.map(|name| ["lxc", "podman"].into_iter().find(|kind| name.starts_with(kind)).unwrap_or("container")),
    ];
    let docker = (exists("/.dockerenv") || exists("/.dockerinit")).then(|| "docker".to_owned());
    signs.into_iter().flatten().map(str::to_owned).chain(read_trimmed("/run/systemd/container")).chain(docker).collect()
}

fn machines(knows_more_clouds: bool) -> Vec<&'static str> {
    const MORE_CLOUDS: [&str; 2] = ["CloudStack KVM Hypervisor", "Linode"];
    const SIGNS: [(&str, &str, &str); 16] = [
        ("product_name", "KVM|KVM Server|Bochs|AHV|CloudStack KVM Hypervisor", "kvm"),
        ("sys_vendor", "oVirt", "oVirt"),
        ("product_name", "RHEV Hypervisor", "RHEV"),
        ("product_family", "RHV", "RHV"),
        ("product_name", "VMware*", "VMware"),
        ("product_name", "OpenStack Compute|OpenStack Nova", "openstack"),
        ("bios_vendor", "Xen", "xen"),
        ("bios_vendor", "innotek GmbH", "virtualbox"),
        ("bios_vendor", "Amazon EC2|DigitalOcean|Hetzner|Linode", "kvm"),
        ("sys_vendor", "QEMU|Amazon EC2|DigitalOcean|Google|Scaleway|Nutanix", "kvm"),
        ("sys_vendor", "KubeVirt", "KubeVirt"),
        ("sys_vendor", "Microsoft Corporation", "VirtualPC"),
        ("sys_vendor", "Parallels Software International Inc.", "parallels"),
        ("sys_vendor", "OpenStack Foundation", "openstack"),
        ("product_name", "BHYVE", "bhyve"),
        ("model name", "QEMU Virtual CPU*", "kvm"),
    ];
    let dmi = dmi();
    let read = |source| match source {
        "model name" => field(&first_processor(), source, ':').map(str::to_owned),
        _ => dmi(source),
    };
    let fits =
        |value: &str, wanted: &str| wanted.strip_suffix('*').map_or(value == wanted, |start| value.starts_with(start));
    let shown = SIGNS.into_iter().filter(|(source, values, _)| {
        let value = read(source).filter(|value| knows_more_clouds || !MORE_CLOUDS.contains(&&**value));
        value.is_some_and(|value| values.split('|').any(|wanted| fits(&value, wanted)))
    });
    shown.map(|(.., name)| name).collect()
}

/// The start of `/proc/cpuinfo`, which is long on a large machine.
fn first_processor() -> String {
    let mut start = [0; 512];
    let length = fs::File::open("/proc/cpuinfo").and_then(|mut file| std::io::Read::read(&mut file, &mut start));
    start[..length.unwrap_or(0)].to_text()
}

/// OpenVZ and oVirt's hosts have rules that have not been compared with Ansible's.
pub(super) fn is_for_python() -> bool {
    Path::new("/proc/vz").exists() && !Path::new("/proc/lve").exists() || Path::new("/rhev").is_dir()
}

pub(super) fn facts(probe: &Probe) -> Json {
    let (containers, machines) = (containers(), machines(probe.host.rules.knows_more_clouds));
    let has_xen = Path::new("/proc/xen").exists();
    let runs_xen = read_trimmed("/proc/xen/capabilities").is_some_and(|text| text.contains("control_d"));
    let modules = read_trimmed("/proc/modules").unwrap_or_default();
    let loaded = |name: &str| modules.lines().any(|line| line.split(' ').next() == Some(name));
    let has_kvm = Path::new("/dev/kvm").exists();
    let signs = [
        containers.first().map(|kind| (&**kind, "guest")),
        has_xen.then_some(("xen", if runs_xen { "host" } else { "guest" })),
        machines.first().map(|kind| (*kind, "guest")),
        loaded("kvm").then_some(("kvm", "host")),
        loaded("vboxdrv").then_some(("virtualbox", "host")),
        // A cloud whose firmware is not known.
        loaded("virtio").then_some(("kvm", "guest")),
        has_kvm.then_some(("kvm", "host")),
    ];
    let (kind, role) = signs.into_iter().flatten().next().unwrap_or(("NA", "NA"));
    let contained = containers.first().map(|_| "container");
    let guest: BTreeSet<&str> = containers.iter().map(String::as_str).chain(machines).chain(contained).collect();
    let host =
        [("xen", runs_xen), ("kvm", has_kvm || loaded("kvm") || loaded("virtio")), ("virtualbox", loaded("vboxdrv"))];
    json!({
        "virtualization_type": kind,
        "virtualization_role": role,
        "virtualization_tech_guest": guest,
        "virtualization_tech_host": host.into_iter().filter(|(_, is_on)| *is_on).map(|(name, _)| name).collect::<Json>(),
    })
}
