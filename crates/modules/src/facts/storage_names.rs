//! The names by which storage networks know the host.

use super::{Probe, field};
use crate::disk::{read_trimmed, unsorted_names};
use crate::prelude::*;

pub(super) fn fibre_channel(_: &Probe) -> Json {
    let ports = unsorted_names("/sys/class/fc_host")
        .into_iter()
        .filter_map(|host| read_trimmed(format!("/sys/class/fc_host/{host}/port_name")));
    json!({"fibre_channel_wwn": ports.map(|port| port.trim_start_matches("0x").to_owned()).collect::<Json>()})
}

pub(super) fn iscsi(_: &Probe) -> Json {
    let text = read_trimmed("/etc/iscsi/initiatorname.iscsi").unwrap_or_default();
    json!({"iscsi_iqn": field(&text, "InitiatorName", '=').unwrap_or_default()})
}

pub(super) fn nvme(_: &Probe) -> Json {
    let text = read_trimmed("/etc/nvme/hostnqn").unwrap_or_default();
    json!({"hostnqn": text.lines().find(|line| line.starts_with("nqn.")).unwrap_or_default()})
}
