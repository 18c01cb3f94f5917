//! What `ipaddr` can be asked. Whether a "no" is None or false is as the collection has it.

use callsheet_jinja::{Result, bail};
use callsheet_value::{Value, literal};
use num_bigint::BigInt;

use super::network::Network;

const NO: Value = Value::Bool(false);

pub(super) struct Subject {
    pub(super) net: Network,
    /// Whether it was given without a prefix.
    pub(super) bare: bool,
    /// As it was given, unless that was as a number.
    text: String,
}

impl Subject {
    pub(super) fn of(value: &Value) -> Option<Self> {
        let (net, text) = (Network::of(value)?, value.to_text());
        Some(Self {
            net,
            bare: !text.contains('/'),
            text: if Network::parse(&text).is_some() { text } else { net.to_string() },
        })
    }

    fn plain(&self) -> String {
        if self.bare { self.net.address() } else { self.net.to_string() }
    }

    fn itself_if(&self, condition: bool) -> Value {
        condition.then_some(self.text.as_str()).into()
    }

    pub(super) fn answer(&self, query: &str) -> Result<Value> {
        let net = self.net;
        let show = |ip: u128| net.at(ip).address();
        let (is_base, small) = (net.ip == net.first(), net.host_bits() <= 1);
        Ok(match query {
            "" => self.plain().into(),
            "bool" => true.into(),
            "address" | "ip" => (small || !is_base || net.width == 128).then(|| net.address()).into(),
            "address/prefix" | "host/prefix" | "hostnet" | "gateway" | "gw" | "router" => {
                if small || !is_base && (net.ip != net.last() || net.width == 128) { net.into() } else { NO }
            }
            "host" => (small || !is_base).then_some(net).into(),
            "ip/prefix" => (net.host_bits() == 1 || !is_base).then_some(net).into(),
            "ip_netmask" => {
                (net.host_bits() == 1 || !is_base).then(|| format!("{} {}", net.address(), show(net.netmask()))).into()
            }
            "cidr" => net.into(),
            "net" => (is_base && net.host_bits() > 0).then_some(net).into(),
            "subnet" | "network/prefix" => net.base().into(),
            "network" | "network_id" => show(net.first()).into(),
            "broadcast" => (!small).then(|| show(net.last())).into(),
            "netmask" => show(net.netmask()).into(),
            "hostmask" | "wildcard" => show(net.hostmask()).into(),
            "network_netmask" => format!("{} {}", show(net.first()), show(net.netmask())).into(),
            "network_wildcard" => format!("{} {}", show(net.first()), show(net.hostmask())).into(),
            "prefix" => net.prefix.into(),
            "size" => net.size().into(),
            "size_usable" => net.usable().map_or(BigInt::ZERO, |(low, high)| BigInt::from(high - low) + 1).into(),
            "version" => if net.width == 32 { 4 } else { 6 }.into(),
            "type" => if is_base && net.host_bits() > 0 { "network" } else { "address" }.into(),
            "int" if self.bare => BigInt::from(net.ip).into(),
            "int" => format!("{}/{}", net.ip, net.prefix).into(),
            "first_usable" | "last_usable" | "next_usable" | "previous_usable" | "range_usable" | "peer"
                if self.bare =>
            {
                bail!("Not a network address")
            }
            "first_usable" => net.usable().map(|(low, _)| show(low)).into(),
            "last_usable" => net.usable().map(|(_, high)| show(high)).into(),
            "range_usable" => net.usable().map(|(low, high)| format!("{}-{}", show(low), show(high))).into(),
            "next_usable" => net.usable_at(1).into(),
            "previous_usable" => net.usable_at(-1).into(),
            "peer" if net.host_bits() == 1 => show(net.ip ^ 1).into(),
            "peer" if net.host_bits() == 2 && !is_base && net.ip != net.last() => show(net.ip ^ 3).into(),
            "peer" => bail!("Not a host of a point-to-point network"),
            _ => return self.classified(query),
        })
    }

    fn classified(&self, query: &str) -> Result<Value> {
        let net = self.net;
        let is_mask = net.as_netmask().or(net.as_hostmask()).is_some();
        Ok(match (query, net.width) {
            ("private", _) => self.itself_if(net.is_private()),
            ("public", _) => self.itself_if(!net.is_private() && !net.is_multicast() && !is_mask),
            ("lo" | "loopback", _) => self.itself_if(net.is_loopback()),
            ("multicast", _) => self.itself_if(net.is_multicast()),
            ("unicast", _) => self.itself_if(!net.is_multicast()),
            ("link-local", _) => self.itself_if(net.is_in(&["169.254.0.0/16", "fe80::/10"])),
            ("ipv4" | "v4" | "wrap", 32) | ("ipv6" | "v6", 128) => self.itself_if(true),
            ("ipv4" | "v4", _) if matches!(net.ip >> 32, 0 | 0xffff) && net.prefix >= 96 => {
                Network { width: 32, ip: net.ip & 0xffff_ffff, prefix: net.prefix - 96 }.into()
            }
            ("ipv6" | "v6", _) => Network { width: 128, ip: 0xffff << 32 | net.ip, prefix: net.prefix + 96 }.into(),
            ("wrap", _) if self.bare => format!("[{}]", net.address()).into(),
            ("wrap", _) => format!("[{}]/{}", net.address(), net.prefix).into(),
            ("6to4", 32) if net.host_bits() == 0 || net.ip != net.first() => {
                format!("2002:{:04x}:{:04x}::1/48", net.ip >> 16, net.ip & 0xffff).into()
            }
            ("6to4", 128) if net.is_in(&["2002::/16"]) => self.itself_if(true),
            ("ipv4" | "v4" | "6to4", _) => NO,
            ("revdns", 32) => format!("{}.in-addr.arpa.", net.at((net.ip as u32).swap_bytes().into()).address()).into(),
            ("revdns", _) => {
                (format!("{:032x}", net.ip).chars().rev().flat_map(|digit| [digit, '.']).collect::<String>()
                    + "ip6.arpa.")
                    .into()
            }
            _ => match (literal::integer(query, 10).and_then(|index| index.as_big_int()), Network::parse(query)) {
                (Some(_), _) if net.host_bits() == 0 => self.plain().into(),
                (Some(index), _) => net.nth(&index).map_or(NO, Value::from),
                (_, Some(outer)) => self.itself_if(outer.holds(net)),
                _ => bail!("ipaddr: unknown filter type: {query}"),
            },
        })
    }
}
