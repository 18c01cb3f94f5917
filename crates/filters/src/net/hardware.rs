//! MAC addresses.

use callsheet_jinja::call::Text;
use callsheet_jinja::{Result, bail};
use callsheet_value::{Str, Value};

use super::network::Network;

pub(super) fn parse(text: &str) -> Option<u64> {
    let groups: Vec<_> = text.split([':', '-', '.']).collect();
    let digits =
        Some(12 / groups.len()).filter(|digits| [2, 4, 6, 12].contains(digits) && digits * groups.len() == 12)?;
    groups.iter().try_fold(0, |all, group| {
        let fits = group.len() == digits || digits <= 4 && group.len() < digits;
        Some(all << (digits * 4) | u64::from_str_radix(group, 16).ok().filter(|_| fits && !group.contains('+'))?)
    })
}

pub(super) fn hwaddr(text: Text, query: Str) -> Result<Value> {
    let Some(address) = parse(&text) else {
        return Ok(if *query == *"bool" {
            false.into()
        } else if query.is_empty() {
            Value::None
        } else {
            bail!("not a hardware address: {}", *text)
        });
    };
    let grouped = |digits: usize, width: usize, separator: &str| {
        let group = |index: usize| format!("{:0width$x}", address >> (index * digits * 4) & ((1 << (digits * 4)) - 1));
        (0..12 / digits).rev().map(group).collect::<Vec<_>>().join(separator)
    };
    Ok(match &*query {
        "" => text.0.into(),
        "bool" => true.into(),
        "int" => address.into(),
        "bare" => format!("{address:012X}").into(),
        "cisco" => grouped(4, 4, ".").into(),
        "eui48" | "win" => grouped(2, 2, "-").to_uppercase().into(),
        "linux" => grouped(2, 2, ":").into(),
        "unix" => grouped(2, 1, ":").into(),
        "pgsql" | "postgresql" | "psql" => grouped(6, 6, ":").into(),
        _ => bail!("hwaddr: unknown filter type: {query}"),
    })
}

pub(super) fn slaac(network: Value, mac: Text) -> Value {
    let address = Network::of(&network)
        .filter(|net| net.width == 128)
        .zip(parse(&mac))
        .and_then(|(net, mac)| net.base().moved(((mac >> 24) << 40 | 0xfffe << 24 | mac & 0xff_ffff) ^ 1 << 57));
    address.map_or(false.into(), |net| net.address().into())
}
