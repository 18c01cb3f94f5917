//! An IP address with a prefix length.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use callsheet_value::Value;
use num_bigint::BigInt;
use num_traits::ToPrimitive;

/// What IANA lists as not globally reachable.
const PRIVATE: &[&str] = &[
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.0.2.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "240.0.0.0/4",
    "::/127",
    "::ffff:0:0/96",
    "64:ff9b:1::/48",
    "100::/64",
    "2001::/23",
    "2001:db8::/32",
    "2002::/16",
    "fc00::/7",
    "fe80::/10",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Network {
    /// 32 or 128.
    pub(super) width: u32,
    pub(super) ip: u128,
    pub(super) prefix: u32,
}

impl Network {
    /// An address, with or without a prefix length or mask after a slash.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (address, mask) = text.split_once('/').map_or((text, None), |(address, mask)| (address, Some(mask)));
        let (width, ip) = match address.parse().ok()? {
            IpAddr::V4(ip) => (32, ip.to_bits().into()),
            IpAddr::V6(ip) => (128, ip.to_bits()),
        };
        Self { width, ip, prefix: width }.masked(mask)
    }

    /// As `parse`, but the address may be a number.
    pub(super) fn of(value: &Value) -> Option<Self> {
        let text = Some(value.to_text()).filter(|_| value.is_truthy())?;
        Self::parse(&text).or_else(|| {
            let (number, mask) = text.split_once('/').map_or((&*text, None), |(number, mask)| (number, Some(mask)));
            let ip: u128 = number.parse().ok()?;
            let width = if ip >> 32 == 0 { 32 } else { 128 };
            Self { width, ip, prefix: width }.masked(mask)
        })
    }

    fn masked(self, mask: Option<&str>) -> Option<Self> {
        let Some(mask) = mask else { return Some(self) };
        let dotted = || {
            let mask = Self::parse(mask).filter(|it| !mask.contains('/') && it.width == self.width)?;
            mask.as_netmask().or(mask.as_hostmask())
        };
        self.with_prefix(mask.parse().ok().or_else(dotted)?)
    }

    pub(super) fn as_netmask(self) -> Option<u32> {
        self.with_prefix(self.ip.count_ones()).filter(|it| it.netmask() == self.ip).map(|it| it.prefix)
    }

    pub(super) fn as_hostmask(self) -> Option<u32> {
        self.with_prefix(self.width - self.ip.count_ones()).filter(|it| it.hostmask() == self.ip).map(|it| it.prefix)
    }

    pub(super) fn with_prefix(self, prefix: u32) -> Option<Self> {
        (prefix <= self.width).then_some(Self { prefix, ..self })
    }

    pub(super) fn at(self, ip: u128) -> Self {
        Self { ip, ..self }
    }

    /// `None` past either end of the address space.
    pub(super) fn moved(self, by: impl Into<BigInt>) -> Option<Self> {
        (by.into() + self.ip).to_u128().filter(|ip| *ip <= self.netmask() | self.hostmask()).map(|ip| self.at(ip))
    }

    /// Counting from the end if negative.
    pub(super) fn nth(self, index: &BigInt) -> Option<Self> {
        let start = if *index < BigInt::ZERO {
            self.at(self.last()).moved(index + 1)
        } else {
            self.base().moved(index.clone())
        };
        start.filter(|it| self.holds(*it))
    }

    pub(super) fn host_bits(self) -> u32 {
        self.width - self.prefix
    }

    pub(super) fn hostmask(self) -> u128 {
        u128::MAX.unbounded_shr(128 - self.host_bits())
    }

    pub(super) fn netmask(self) -> u128 {
        (u128::MAX >> (128 - self.width)) ^ self.hostmask()
    }

    pub(super) fn first(self) -> u128 {
        self.ip & self.netmask()
    }

    pub(super) fn last(self) -> u128 {
        self.ip | self.hostmask()
    }

    pub(super) fn base(self) -> Self {
        self.at(self.first())
    }

    pub(super) fn size(self) -> BigInt {
        BigInt::from(self.hostmask()) + 1
    }

    /// The first and last address that a host may have.
    pub(super) fn usable(self) -> Option<(u128, u128)> {
        let reserved = u128::from(self.host_bits() > 1);
        (self.host_bits() > 0).then(|| (self.first() + reserved, self.last() - reserved))
    }

    pub(super) fn usable_at(self, offset: i64) -> Option<String> {
        let (low, high) = self.usable()?;
        self.moved(offset).filter(|it| (low..=high).contains(&it.ip)).map(Self::address)
    }

    pub(super) fn holds(self, other: Self) -> bool {
        self.width == other.width && self.first() <= other.first() && other.last() <= self.last()
    }

    pub(super) fn is_in(self, networks: &[&str]) -> bool {
        networks.iter().filter_map(|text| Self::parse(text)).any(|it| it.holds(Self { prefix: self.width, ..self }))
    }

    pub(super) fn is_private(self) -> bool {
        self.is_in(PRIVATE)
    }

    pub(super) fn is_loopback(self) -> bool {
        self.is_in(&["127.0.0.0/8", "::1"])
    }

    pub(super) fn is_multicast(self) -> bool {
        self.is_in(&["224.0.0.0/4", "ff00::/8"])
    }

    pub(super) fn address(self) -> String {
        match Ipv4Addr::from_bits(self.ip as u32) {
            short if self.width == 32 => short.to_string(),
            short if self.ip >> 32 == 0 && self.ip > 0xffff => format!("::{short}"),
            _ => Ipv6Addr::from_bits(self.ip).to_string(),
        }
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.address(), self.prefix)
    }
}

impl From<Network> for Value {
    fn from(network: Network) -> Self {
        network.to_string().into()
    }
}
