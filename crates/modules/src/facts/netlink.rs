//! Asks the kernel for addresses and routes, as `ip` does. Nothing is sent on any network.

use std::net::IpAddr;

use rustix::net::{RecvFlags, SendFlags, recv, send};

use crate::text::ToText;

const GET_ADDRESS: u16 = 22;
const GET_ROUTE: u16 = 26;
const DUMP: u16 = 0x300;

pub(super) struct Address {
    pub interface: u32,
    pub address: IpAddr,
    pub prefix: u8,
    pub scope: u8,
    pub broadcast: Option<IpAddr>,
    pub label: Option<String>,
    /// For IPv6, temporary.
    pub secondary: bool,
    pub has_peer: bool,
    pub has_metric: bool,
}

pub(super) struct Route {
    pub interface: Option<u32>,
    pub gateway: Option<IpAddr>,
    pub source: Option<IpAddr>,
}

/// A reply: a fixed part, then numbered attributes.
struct Message(Vec<u8>);

impl Message {
    fn attribute(&self, fixed: usize, wanted: u16) -> Option<&[u8]> {
        let mut rest = self.0.get(fixed..)?;
        loop {
            let length = usize::from(u16::from_ne_bytes(*rest.first_chunk()?));
            let value = rest.get(4..length)?;
            if rest[2..4] == wanted.to_ne_bytes() {
                return Some(value);
            }
            rest = rest.get(length.next_multiple_of(4)..)?;
        }
    }

    fn address(&self, fixed: usize, wanted: u16) -> Option<IpAddr> {
        let bytes = self.attribute(fixed, wanted)?;
        <[u8; 4]>::try_from(bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
    }
}

fn number(bytes: &[u8]) -> Option<u32> {
    bytes.first_chunk().copied().map(u32::from_ne_bytes)
}

fn ask(kind: u16, flags: u16, body: &[u8]) -> Option<Vec<Message>> {
    const HEADER: usize = 16;
    let socket = callsheet_os::netlink_socket()?;
    let length = (HEADER + body.len()) as u32;
    let request = [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &(flags | 1).to_ne_bytes(), &[0; 8], body].concat();
    send(&socket, &request, SendFlags::empty()).ok()?;
    let (mut messages, mut buffer) = (Vec::new(), vec![0; 1 << 15]);
    loop {
        let (received, _) = recv(&socket, &mut buffer[..], RecvFlags::empty()).ok()?;
        let mut rest = &buffer[..received];
        while let Some(length) = number(rest).map(|length| length as usize) {
            // Types 2 and 3 are an error and the end of a dump.
            if u16::from_ne_bytes(*rest.get(4..)?.first_chunk()?) <= 3 {
                return Some(messages);
            }
            messages.push(Message(rest.get(HEADER..length).filter(|body| body.len() >= 8)?.to_vec()));
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
        if flags != DUMP {
            return Some(messages);
        }
    }
}

pub(super) fn addresses() -> Vec<Address> {
    let parse = |message: Message| {
        let address = message.address(8, 2).or(message.address(8, 1))?;
        Some(Address {
            interface: number(&message.0[4..])?,
            address,
            prefix: message.0[1],
            scope: message.0[3],
            broadcast: message.address(8, 4),
            label: message.attribute(8, 3).map(|label| label.to_text().trim_end_matches('\0').to_owned()),
            secondary: message.0[2] & 1 != 0,
            has_peer: message.address(8, 1).is_some_and(|peer| peer != address),
            has_metric: message.attribute(8, 9).is_some(),
        })
    };
    ask(GET_ADDRESS, DUMP, &[0; 8]).into_iter().flatten().filter_map(parse).collect()
}

/// The route that a packet to `destination` would take.
pub(super) fn route_to(destination: IpAddr) -> Option<Route> {
    let (family, bytes) = match destination {
        IpAddr::V4(address) => (2, address.octets().to_vec()),
        IpAddr::V6(address) => (10, address.octets().to_vec()),
    };
    let length = bytes.len() as u8;
    let attribute = [u16::from(length + 4).to_ne_bytes(), 1_u16.to_ne_bytes()].concat();
    let message = ask(GET_ROUTE, 0, &[&[family, length * 8][..], &[0; 10], &attribute, &bytes].concat())?.pop()?;
    let interface = message.attribute(12, 4).and_then(number);
    Some(Route { interface, gateway: message.address(12, 5), source: message.address(12, 7) })
}

/// The addresses and prefixes that the local routing table delivers to this host.
pub(super) fn local_routes() -> Vec<(IpAddr, u8)> {
    let is_local = |message: &Message| message.0[4] == 255 && message.0[7] == 2;
    let routes = ask(GET_ROUTE, DUMP, &[0; 12]).into_iter().flatten().filter(is_local);
    routes.filter_map(|message| Some((message.address(12, 1)?, message.0[1]))).collect()
}
