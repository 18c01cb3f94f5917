use std::io::{ErrorKind, Read};
use std::net::{IpAddr, TcpStream};
use std::time::{Duration, Instant};

use crate::disk::read_trimmed;
use crate::pattern::Pattern;
use crate::prelude::*;
use crate::text::non_empty;

choices!(State {
    Absent = "absent", Drained = "drained", Present = "present", Started = "started", Stopped = "stopped"
});

/// In the kernel's order, from 1.
const TCP_STATES: [&str; 6] = ["ESTABLISHED", "SYN_SENT", "SYN_RECV", "FIN_WAIT1", "FIN_WAIT2", "TIME_WAIT"];

/// Waits for a port, a file or text in either; with neither, for the timeout.
#[derive(Args)]
pub(crate) struct WaitFor {
    /// The port to try.
    port: Option<u32>,
    /// The host that has the port.
    #[arg(default = "127.0.0.1")]
    host: String,
    /// The file to look for.
    #[arg(empty_is_unset)]
    path: Option<HostPath>,
    /// What to wait for; `drained` means no connections to the port.
    #[arg(default = "started")]
    state: State,
    /// Text that the file must hold, or the port must send.
    search_regex: Option<String>,
    /// Seconds until the task fails.
    #[arg(default = "300")]
    timeout: u32,
    /// Seconds to wait before the first try.
    #[arg(default = "0")]
    delay: u32,
    /// Seconds between tries.
    #[arg(default = "1")]
    sleep: u32,
    /// Seconds to wait for one connection.
    #[arg(default = "5")]
    connect_timeout: u32,
    /// The TCP states that `drained` counts.
    #[arg(default = "ESTABLISHED,FIN_WAIT1,FIN_WAIT2,SYN_RECV,SYN_SENT,TIME_WAIT")]
    active_connection_states: Vec<String>,
    /// Peers that `drained` does not count.
    exclude_hosts: Vec<String>,
    /// The message to fail with.
    msg: Option<String>,
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}

impl Module for WaitFor {
    const UNDOABLE: bool = true;
    const CHECK_MODE: bool = false;

    fn plan<'a>(&'a self, host: &'a Host, _: &mut Plan<'a>) -> Result<()> {
        let port = self.port.filter(|port| *port > 0).map(u16::try_from).transpose().context("Invalid port")?;
        self.check(port)?;
        if port.is_some() && self.state != State::Drained {
            host.require_slot()?;
        }
        let pattern = non_empty(&self.search_regex).map(Pattern::multiline).transpose()?;
        host.set_all(json!({"state": self.state.to_string(), "port": self.port, "search_regex": self.search_regex}));
        host.set_all(json!({"match_groups": [], "match_groupdict": {}, "path": self.path}));
        let started = Instant::now();
        let deadline = started + seconds(self.timeout);
        host.sleep(seconds(self.delay))?;
        loop {
            let (wants_gone, pattern) = (matches!(self.state, State::Absent | State::Stopped), pattern.as_ref());
            let reached = match (port, &self.path) {
                (None, None) => host.sleep(seconds(self.timeout)).map(|()| true)?,
                (Some(port), _) if self.state == State::Drained => self.is_drained(host, port),
                (Some(port), _) if wants_gone => self.connect(host, port, deadline).is_none(),
                (Some(port), _) => self
                    .connect(host, port, deadline)
                    .map_or(Ok(false), |peer| receives_match(host, peer, pattern, deadline))?,
                (_, Some(path)) if wants_gone => !path.exists(),
                (_, Some(path)) => {
                    path.exists() && (pattern.is_none() || holds(host, pattern, &fs::read(path).unwrap_or_default())?)
                }
            };
            if reached {
                host.set("elapsed", started.elapsed().as_secs());
                return Ok(());
            }
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                let message = non_empty(&self.msg).map_or_else(|| self.error_message(), str::to_owned);
                bail!("{message}"; "elapsed" => started.elapsed().as_secs());
            }
            host.sleep(seconds(self.sleep).max(Duration::from_millis(20)).min(left))?;
        }
    }
}

fn holds(host: &Host, pattern: Option<&Pattern>, bytes: &[u8]) -> Result<bool> {
    let Some(pattern) = pattern else { return Ok(true) };
    let text = bytes.to_text();
    let Some(found) = pattern.search(&text)? else { return Ok(false) };
    let (groups, named) = pattern.groups(&found);
    host.set_all(json!({"match_groups": groups, "match_groupdict": named}));
    Ok(true)
}

fn receives_match(host: &Host, mut peer: TcpStream, pattern: Option<&Pattern>, deadline: Instant) -> Result<bool> {
    peer.set_read_timeout(Some(Duration::from_millis(100))).context("Could not read from the port")?;
    let (mut heard, mut buffer) = (Vec::new(), [0; 4096]);
    while !holds(host, pattern, &heard)? {
        host.check_cancelled()?;
        match peer.read(&mut buffer) {
            Ok(length @ 1..) if Instant::now() < deadline => heard.extend(&buffer[..length]),
            Err(error) if error.kind() == ErrorKind::WouldBlock && Instant::now() < deadline => {}
            _ => return Ok(false),
        }
    }
    Ok(true)
}

/// An address and port as `/proc/net/tcp` writes them.
fn endpoint(text: &str) -> Option<(IpAddr, u16)> {
    let (address, port) = text.split_once(':')?;
    let word = |index: usize| Some(u32::from_str_radix(address.get(index * 8..index * 8 + 8)?, 16).ok()?.to_ne_bytes());
    let bytes: Vec<u8> = (0..4).filter_map(word).flatten().collect();
    let address = <[u8; 4]>::try_from(&*bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(&*bytes).map(IpAddr::from));
    Some((address.ok()?.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

impl WaitFor {
    fn check(&self, port: Option<u16>) -> Result<()> {
        if port.is_some() && self.path.is_some() {
            bail!("port and path parameter can not both be passed to wait_for"; "elapsed" => 0);
        }
        if self.path.is_some() && matches!(self.state, State::Stopped | State::Drained) {
            let state = self.state;
            bail!("state={state} should only be used for checking a port in the wait_for module"; "elapsed" => 0);
        }
        if !self.exclude_hosts.is_empty() && self.state != State::Drained {
            bail!("exclude_hosts should only be with state=drained"; "elapsed" => 0);
        }
        match self.active_connection_states.iter().find(|state| !TCP_STATES.contains(&state.as_str())) {
            Some(state) => bail!("unknown active_connection_state ({state}) defined"; "elapsed" => 0),
            None => Ok(()),
        }
    }

    fn connect(&self, host: &Host, port: u16, deadline: Instant) -> Option<TcpStream> {
        let timeout =
            seconds(self.connect_timeout).min(deadline.saturating_duration_since(Instant::now())).max(seconds(1));
        host.addresses(&self.host)
            .into_iter()
            .find_map(|address| TcpStream::connect_timeout(&(address, port).into(), timeout).ok())
    }

    fn is_drained(&self, host: &Host, port: u16) -> bool {
        let own = host.addresses(&self.host);
        let excluded: Vec<IpAddr> = self.exclude_hosts.iter().flat_map(|name| host.addresses(name)).collect();
        let counts = |line: &str| {
            let mut columns = line.split_whitespace().skip(1);
            let (local, remote) = (endpoint(columns.next()?)?, endpoint(columns.next()?)?);
            let state = TCP_STATES.get(usize::from_str_radix(columns.next()?, 16).ok()?.checked_sub(1)?)?;
            let ours = local.1 == port && own.iter().any(|address| address.is_unspecified() || *address == local.0);
            Some(
                ours && self.active_connection_states.iter().any(|active| active == state)
                    && !excluded.contains(&remote.0),
            )
        };
        let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|table| read_trimmed(table).unwrap_or_default());
        !tables.iter().flat_map(|table| table.lines()).any(|line| counts(line) == Some(true))
    }

    fn error_message(&self) -> String {
        let place =
            self.path.as_ref().map_or_else(|| format!("{}:{}", self.host, self.port.unwrap_or(0)), HostPath::to_string);
        let what = match (self.state, non_empty(&self.search_regex), self.path.is_some()) {
            (State::Drained, ..) => format!("{place} to drain"),
            (State::Absent | State::Stopped, _, true) => format!("{place} to be absent."),
            (State::Absent | State::Stopped, _, false) => format!("{place} to stop."),
            (_, Some(text), _) => format!("search string {text} in {place}"),
            (_, None, true) => format!("file {place}"),
            (_, None, false) => place,
        };
        format!("Timeout when waiting for {what}")
    }
}
