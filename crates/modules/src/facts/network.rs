//! Interfaces, addresses and the resolver's settings.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::netlink::{self, Address};
use super::sysfs::Directory;
use super::{Probe, merged};
use crate::disk::{read_trimmed, unsorted_names};
use crate::prelude::*;

/// Ansible calls the route to these addresses the default one. The kernel is only asked which route that is.
const FAR_IPV4: IpAddr = IpAddr::V4(Ipv4Addr::new(8, 8, 8, 8));
const FAR_IPV6: IpAddr = IpAddr::V6(Ipv6Addr::new(0x2404, 0x6800, 0x400a, 0x800, 0, 0, 0, 0x1012));

pub(super) fn facts(probe: &Probe) -> Json {
    let mut addresses = netlink::addresses();
    let index =
        |name: String| Some((read_trimmed(format!("/sys/class/net/{name}/ifindex"))?.parse::<u32>().ok()?, name));
    let devices: Vec<(u32, String)> = unsorted_names("/sys/class/net").into_iter().filter_map(index).collect();
    addresses.sort_by_cached_key(|it| (devices.iter().position(|(index, _)| *index == it.interface), it.secondary));
    let (mut interfaces, has_ethtool) = (json!({}), probe.host.program("ethtool").is_some());
    for (index, name) in &devices {
        interfaces[name] = merged([link(name)].into_iter().chain(has_ethtool.then(|| offloads(probe, name))));
        for address in addresses.iter().filter(|address| address.interface == *index) {
            add_address(&mut interfaces, name, address);
        }
    }
    let default = |destination| default_route(destination, &devices, &addresses, &interfaces).unwrap_or(json!({}));
    let listed = |v4| addresses.iter().map(|a| a.address).filter(move |a| a.is_ipv4() == v4 && !a.is_loopback());
    // A VLAN has its parent's link-local address.
    let (mut routes, mut seen) = (netlink::local_routes(), BTreeSet::new());
    routes.retain(|route| seen.insert(*route));
    let reachable = |v4, whole| {
        let own = routes.iter().filter(|(address, _)| address.is_ipv4() == v4);
        own.map(|(address, prefix)| if *prefix == whole { address.to_string() } else { format!("{address}/{prefix}") })
            .collect::<Json>()
    };
    let summary = json!({
        "default_ipv4": default(FAR_IPV4),
        "default_ipv6": default(FAR_IPV6),
        "all_ipv4_addresses": listed(true).collect::<Vec<_>>(),
        "all_ipv6_addresses": listed(false).collect::<Vec<_>>(),
        "locally_reachable_ips": {"ipv4": reachable(true, 32), "ipv6": reachable(false, 128)},
    });
    let interfaces: Map = object(interfaces).into_iter().map(|(name, facts)| (name.replace(':', "_"), facts)).collect();
    merged([json!({"interfaces": interfaces.keys().collect::<BTreeSet<_>>()}), interfaces.into(), summary])
}

fn describe(address: &Address) -> Json {
    let IpAddr::V4(own) = address.address else {
        let scopes = [(200, "site"), (253, "link"), (254, "host")];
        let scope = scopes.into_iter().find(|(number, _)| *number == address.scope).map_or("global", |(_, name)| name);
        return json!({"address": address.address, "prefix": address.prefix.to_string(), "scope": scope});
    };
    // Ansible reads the text of `ip`, where a peer takes the prefix, and a peer or a metric the broadcast's place.
    let prefix = if address.has_peer { 32 } else { address.prefix };
    let broadcast = address.broadcast.filter(|_| !address.has_peer && !address.has_metric);
    let broadcast = broadcast.map(|broadcast| broadcast.to_string()).unwrap_or_default();
    let mask = Ipv4Addr::from(!u32::MAX.checked_shr(prefix.into()).unwrap_or(0));
    json!({"address": own, "broadcast": broadcast, "netmask": mask, "network": own & mask, "prefix": prefix.to_string()})
}

fn push(slot: &mut Json, item: Json) {
    match slot {
        Json::Array(items) => items.push(item),
        _ => *slot = json!([item]),
    }
}

fn add_address(interfaces: &mut Json, device: &str, address: &Address) {
    let label = address.label.as_deref().unwrap_or(device);
    if address.address.is_ipv6() {
        return push(&mut interfaces[device]["ipv6"], describe(address));
    }
    // Of several addresses with one label, Ansible keeps the last.
    if label != device {
        interfaces[label] = json!({});
    }
    if !address.secondary && interfaces[label].get("ipv4").is_none() {
        interfaces[label]["ipv4"] = describe(address);
        return;
    }
    push(&mut interfaces[label]["ipv4_secondaries"], describe(address));
    if address.secondary && label != device {
        push(&mut interfaces[device]["ipv4_secondaries"], describe(address));
    }
}

fn default_route(
    destination: IpAddr,
    devices: &[(u32, String)],
    addresses: &[Address],
    interfaces: &Json,
) -> Option<Json> {
    let route = netlink::route_to(destination)?;
    let name = &devices.iter().find(|(index, _)| Some(*index) == route.interface)?.1;
    let gateway = route.gateway.map(|gateway| json!({"gateway": gateway}));
    let way = merged(gateway.into_iter().chain([json!({"interface": name})]));
    let Some(address) = addresses.iter().find(|address| Some(address.address) == route.source) else {
        return Some(way);
    };
    let holder = &devices.iter().find(|(index, _)| *index == address.interface)?.1;
    let mut link = json!({
        "macaddress": read_trimmed(format!("/sys/class/net/{holder}/address")).unwrap_or_default(),
        "mtu": interfaces[holder]["mtu"],
        "type": interfaces[holder]["type"],
    });
    if let Some(label) = &address.label {
        link["alias"] = json!(label);
    }
    Some(merged([way, describe(address), link]))
}

fn link(name: &str) -> Json {
    let directory = Path::new("/sys/class/net").join(name);
    let own = Directory::open(&directory);
    let (bridge, bond) = (own.child("bridge"), own.child("bonding"));
    let read = |file: &str| own.read_trimmed(file);
    let text = |file: &str| read(file).map(Json::from);
    let number = |file: &str| read(file)?.parse::<i64>().ok().map(Json::from);
    let linked = |file: &str| own.link_name(file).map(Json::from);
    let (is_bridge, is_bond) = (bridge.exists(), bond.exists());
    let kind = match read("type").as_deref() {
        _ if is_bridge => "bridge",
        _ if is_bond => "bonding",
        Some("1") => "ether",
        Some("32") => "infiniband",
        Some("512") => "ppp",
        Some("772") => "loopback",
        Some("65534") => "tunnel",
        _ => "unknown",
    };
    let flags = read("flags").and_then(|flags| u32::from_str_radix(flags.trim_start_matches("0x"), 16).ok());
    let first_word = |file: &str| Some(Json::from(bond.read_trimmed(file)?.split(' ').next()?));
    let primary = bond.read_trimmed("primary");
    let values = [
        ("device", Some(name.into())),
        ("macaddress", text("address").filter(|address| address != "00:00:00:00:00:00")),
        ("mtu", number("mtu")),
        ("active", read("operstate").map(|state| (state != "down").into())),
        ("module", linked("device/driver/module")),
        ("type", Some(kind.into())),
        ("interfaces", is_bridge.then(|| unsorted_names(directory.join("brif")).into())),
        ("id", bridge.read_trimmed("bridge_id").map(Json::from)),
        ("stp", bridge.read_trimmed("stp_state").map(|state| (state == "1").into())),
        ("slaves", is_bond.then(|| bond.read_trimmed("slaves").unwrap_or_default().split_whitespace().collect())),
        ("mode", first_word("mode")),
        ("miimon", first_word("miimon")),
        ("lacp_rate", first_word("lacp_rate")),
        ("primary", primary.clone().map(Json::from)),
        (
            "all_slaves_active",
            primary.as_ref().and(bond.read_trimmed("all_slaves_active")).map(|state| (state == "1").into()),
        ),
        ("perm_macaddress", text("bonding_slave/perm_hwaddr")),
        ("pciid", linked("device")),
        ("speed", number("speed")),
        ("promisc", flags.map(|flags| (flags & 0x100 != 0).into())),
    ];
    // For a bond with a primary, Ansible gives no more.
    let values = values.into_iter().take_while(|(key, _)| primary.is_none() || *key != "perm_macaddress");
    values.filter_map(|(key, value)| Some((key, value?))).collect()
}

/// As in Ansible, only where `ethtool` is installed.
fn offloads(probe: &Probe, name: &str) -> Json {
    let features = |text: String| {
        let pairs = text.lines().filter_map(|line| line.split_once(": "));
        json!({"features": pairs.map(|(name, state)| (name.trim().replace('-', "_"), state.trim())).collect::<Json>()})
    };
    let clocks = |text: String| {
        let after = |mark| {
            text.split(mark).skip(1).filter_map(|rest| rest.split(')').next()).map(str::to_lowercase).collect::<Json>()
        };
        let mut facts =
            json!({"timestamping": after("SOF_TIMESTAMPING_"), "hw_timestamp_filters": after("HWTSTAMP_FILTER_")});
        if let Some(index) = super::field(&text, "PTP Hardware Clock", ':').and_then(|index| index.parse::<u32>().ok())
        {
            facts["phc_index"] = index.into();
        }
        facts
    };
    let ask = |flag| probe.output("ethtool", &[flag, name]);
    merged(ask("-k").map(features).into_iter().chain(ask("-T").map(clocks)))
}

pub(super) fn resolver(_: &Probe) -> Json {
    let mut dns = json!({});
    for line in read_trimmed("/etc/resolv.conf").unwrap_or_default().lines() {
        let mut words = line.split_whitespace();
        match words.next() {
            Some("nameserver") => words.for_each(|server| push(&mut dns["nameservers"], server.into())),
            Some("domain") => dns["domain"] = words.next().into(),
            Some(key @ ("search" | "sortlist")) => dns[key] = words.collect(),
            Some("options") => {
                dns["options"] = words
                    .map(|word| word.split_once(':').map_or((word, json!(true)), |(k, v)| (k, json!(v))))
                    .collect();
            }
            _ => {}
        }
    }
    json!({"dns": dns})
}
