//! The address filters and tests of `ansible.utils`.

mod hardware;
mod network;
mod queries;

use callsheet_jinja::call::{Builtin, Convert, Text};
use callsheet_jinja::{Context, Result, bail, builtins};
use callsheet_value::{Dict, Error, List, Str, Value, dict};
use num_bigint::BigInt;

use network::Network;
use queries::Subject;

pub(crate) const FILTERS: &[Builtin] = builtins![
    "ipaddr" => ipaddr(value, query = "", version = 0),
    "ipv4" => ipv4(value, query = ""),
    "ipv6" => ipv6(value, query = ""),
    "ipwrap" => wrap(value, query = ""),
    "ipsubnet" => subnet(value, query = "", index),
    "ipmath" => shifted(value, amount),
    "nthhost" => nth_host(value, query),
    "next_nth_usable" => next_usable(value, offset),
    "previous_nth_usable" => previous_usable(value, offset),
    "network_in_network" => holds(value, test),
    "network_in_usable" => holds_usably(value, test),
    "reduce_on_network" => those_within(value, network),
    "cidr_merge" => merge(context, value, action = "merge"),
    "usable_range" => every_address(context, ip),
    "ip4_hex" => hexadecimal(arg, delimiter = ""),
    "hwaddr" | "macaddr" => hardware::hwaddr(value, query = ""),
    "slaac" => hardware::slaac(value, query),
];

pub(crate) const TESTS: &[Builtin] = builtins![
    "ip" => is_ip(ip),
    "ipv4" => is_ipv4(ip),
    "ipv6" => is_ipv6(ip),
    "ip_address" => is_address(ip),
    "ipv4_address" => is_ipv4_address(ip),
    "ipv6_address" => is_ipv6_address(ip),
    "in_network" | "subnet_of" => is_within(ip, network),
    "in_any_network" => is_within_any(ip, networks),
];

const NO: Value = Value::Bool(false);

impl Convert for Network {
    fn convert(value: &Value, context: &dyn Context) -> Result<Self> {
        Self::of(&Value::convert(value, context)?)
            .ok_or_else(|| Error::new(format!("{} is not an IP address", value.repr())))
    }
}

/// A number, which may be written as text.
struct Whole(BigInt);

impl Convert for Whole {
    fn convert(value: &Value, context: &dyn Context) -> Result<Self> {
        let text = Text::convert(value, context)?;
        text.trim().parse().map(Self).map_err(|_| Error::new(format!("'{}' is not an integer", *text)))
    }
}

fn ipaddr(value: Value, query: Text, version: i64) -> Result<Value> {
    let answer = |value: &Value| match Subject::of(value) {
        Some(subject) if version == 0 || (version == 4) == (subject.net.width == 32) => subject.answer(&query),
        _ => Ok(NO),
    };
    let Some(items) = value.as_list() else { return answer(&value) };
    Ok(Value::list(items.iter().map(answer).collect::<Result<Vec<_>>>()?.into_iter().filter(Value::is_truthy)))
}

fn ipv4(value: Value, query: Text) -> Result<Value> {
    ipaddr(value, query, 4)
}

fn ipv6(value: Value, query: Text) -> Result<Value> {
    ipaddr(value, query, 6)
}

fn wrap(value: Value, query: Text) -> Result<Value> {
    let wrapped = |value: &Value| match Subject::of(value) {
        Some(subject) if subject.answer(&query)?.is_truthy() => subject.answer("wrap"),
        _ => Ok(value.clone()),
    };
    value
        .as_list()
        .map_or_else(|| wrapped(&value), |items| items.iter().map(wrapped).collect::<Result<_>>().map(Value::List))
}

fn subnet(value: Value, query: Text, index: Option<Whole>) -> Result<Value> {
    let Some(net) = Network::of(&value) else { return Ok(NO) };
    let net = net.base();
    let Ok(prefix) = query.parse::<u32>() else {
        return match Network::parse(&query) {
            _ if query.is_empty() => Ok(net.into()),
            Some(outer) if outer.holds(net) => {
                Ok((BigInt::from(net.ip - outer.first()) / net.size() + 1u8).to_string().into())
            }
            _ => bail!("{net} is not in the subnet {}", *query),
        };
    };
    let Some(resized) = net.with_prefix(prefix) else { bail!("Requested subnet size of {prefix} is invalid") };
    let found = match (index, net.host_bits()) {
        (None, 0) => Some(resized.base()),
        (None, _) if prefix < net.prefix => bail!("Requested subnet size of {prefix} is invalid"),
        (None, _) => return Ok((net.size() / resized.size()).to_string().into()),
        // For an address, the index is among the networks that hold it, from the widest.
        (Some(Whole(index)), 0) => {
            let length = if index < BigInt::ZERO { index + net.width } else { index + prefix };
            u32::try_from(length)
                .ok()
                .filter(|it| (prefix..net.width).contains(it))
                .and_then(|it| net.with_prefix(it))
                .map(Network::base)
        }
        (Some(Whole(index)), _) => net.nth(&(index * resized.size())).map(|it| resized.at(it.ip).base()),
    };
    Ok(found.map_or(NO, Value::from))
}

fn shifted(net: Network, amount: Whole) -> Result<String> {
    net.moved(amount.0)
        .map(Network::address)
        .ok_or_else(|| Error::new("the result is outside the range of IP addresses"))
}

fn nth_host(value: Value, index: Whole) -> Value {
    Network::of(&value).and_then(|net| net.nth(&index.0)).map_or(NO, |net| net.address().into())
}

fn next_usable(value: Value, offset: i64) -> Value {
    Network::of(&value).map_or(NO, |net| net.usable_at(offset).into())
}

fn previous_usable(value: Value, offset: i64) -> Value {
    next_usable(value, offset.saturating_neg())
}

fn holds(outer: Network, inner: Network) -> bool {
    outer.holds(inner)
}

fn holds_usably(outer: Network, inner: Network) -> bool {
    let (low, high) = outer.usable().unwrap_or((outer.ip, outer.ip));
    outer.holds(inner) && low <= inner.first() && inner.last() <= high
}

fn those_within(items: List, outer: Network) -> List {
    items.iter().filter(|item| Network::of(item).is_some_and(|inner| outer.holds(inner))).collect()
}

fn merge(context: &dyn Context, items: List, action: Str) -> Result<Value> {
    let mut networks =
        items.iter().map(|item| Network::convert(item, context).map(Network::base)).collect::<Result<Vec<_>>>()?;
    networks.sort();
    let wider = |net: Network| net.with_prefix(net.prefix.checked_sub(1)?).map(Network::base);
    if *action == *"span" {
        return Ok(std::iter::successors(networks.first().copied(), |net| wider(*net))
            .find(|span| networks.iter().all(|net| span.holds(*net)))
            .into());
    } else if *action != *"merge" {
        bail!("cidr_merge: invalid action '{action}'");
    }
    let mut merged: Vec<Network> = Vec::new();
    for mut net in networks {
        if merged.last().is_some_and(|last| last.holds(net)) {
            continue;
        }
        while let Some(both) = wider(net)
            && merged.pop_if(|last| wider(*last) == Some(both)).is_some()
        {
            net = both;
        }
        merged.push(net);
    }
    Ok(Value::list(merged))
}

fn every_address(context: &dyn Context, net: Network) -> Result<Dict> {
    context.limits().check_items(net.size().try_into().unwrap_or(usize::MAX))?;
    Ok(
        dict! { "number_of_ips" => net.size(), "usable_ips" => Value::list((net.first()..=net.last()).map(|ip| net.at(ip).address())) },
    )
}

fn hexadecimal(net: Network, delimiter: Str) -> String {
    (net.ip as u32).to_be_bytes().map(|byte| format!("{byte:02x}")).join(&delimiter)
}

/// An address, or a network with no host bits set.
fn exact(text: &str) -> Option<Network> {
    Network::parse(text).filter(|net| *net == net.base())
}

fn is_ip(text: Text) -> bool {
    exact(&text).is_some()
}

fn is_ipv4(text: Text) -> bool {
    exact(&text).is_some_and(|net| net.width == 32)
}

fn is_ipv6(text: Text) -> bool {
    exact(&text).is_some_and(|net| net.width == 128)
}

fn is_address(text: Text) -> bool {
    !text.contains('/') && is_ip(text)
}

fn is_ipv4_address(text: Text) -> bool {
    !text.contains('/') && is_ipv4(text)
}

fn is_ipv6_address(text: Text) -> bool {
    !text.contains('/') && is_ipv6(text)
}

fn is_within(inner: Text, outer: Text) -> bool {
    exact(&outer).zip(exact(&inner)).is_some_and(|(outer, inner)| outer.holds(inner))
}

fn is_within_any(inner: Text, networks: List) -> bool {
    networks.iter().any(|outer| is_within(Text(inner.0.clone()), Text(outer.to_text().into())))
}
