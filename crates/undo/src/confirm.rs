//! `--confirm-within`: keeps the hosts' timers from running out, and stops each once its host accepts a new login.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use callsheet_connection::{Endpoint, Link, Login};
use callsheet_protocol::undo::{Action, RecordId};
use callsheet_protocol::{ModuleCall, Program};

use crate::Recorder;
use crate::hosts::{WIDTH, ask, in_parallel, send};
use crate::log::Entry;

/// Hosts that hang must not keep the others waiting.
const HEARTBEAT_WIDTH: usize = 4 * WIDTH;
const SHORTEST_LOGIN_TIMEOUT: Duration = Duration::from_secs(10);

/// Tells the hosts that the controller is there, until it is dropped.
pub struct Heartbeat(#[expect(dead_code, reason = "dropping it ends the thread")] Sender<()>);

fn allowed_time(recorder: &Recorder) -> Duration {
    Duration::from_secs(recorder.limits.confirm_within.unwrap_or(0).into())
}

impl Heartbeat {
    pub fn start(recorder: Arc<Recorder>, link: Arc<dyn Link>) -> std::io::Result<Self> {
        let ((sender, dropped), allowed) = (channel(), allowed_time(&recorder));
        std::thread::Builder::new().spawn(move || {
            let mut began = Instant::now();
            while dropped.recv_timeout((allowed / 4).saturating_sub(began.elapsed())) == Err(RecvTimeoutError::Timeout)
            {
                began = Instant::now();
                let records = recorder.state.lock().timed_records();
                in_parallel(&records, HEARTBEAT_WIDTH, |(_, record, endpoint)| {
                    drop(ask(&*link, (endpoint, record), Action::Postpone, Some(allowed / 2)));
                });
            }
        })?;
        Ok(Self(sender))
    }
}

/// A shared connection would hide a lock-out. Of two values for an option, ssh takes the first.
fn without_shared_connection(endpoint: &Endpoint) -> Endpoint {
    let mut login = (*endpoint.login).clone();
    if let Login::Ssh(ssh) = &mut login {
        ssh.args = Some(format!("-o ControlPath=none {}", ssh.args.take().unwrap_or_default()));
    }
    Endpoint { login: Arc::new(login), escalation: endpoint.escalation.clone() }
}

/// A host's last endpoints, and its records with theirs.
type Checks = (Vec<Endpoint>, Vec<(Endpoint, RecordId)>);

/// `link` must have made no login yet. Gives the hosts that will undo the run, or have, each with the reason.
pub fn confirm(recorder: &Recorder, link: &dyn Link) -> Vec<(String, String)> {
    let mut hosts: BTreeMap<String, Checks> = BTreeMap::new();
    let state = recorder.state.lock();
    for (host, record, endpoint) in state.timed_records() {
        hosts.entry(host).or_default().1.push((without_shared_connection(&endpoint), record));
    }
    for (host, used) in &state.last_used {
        hosts.entry(host.clone()).or_default().0.extend(used.iter().flatten().map(without_shared_connection));
    }
    drop(state);
    let (hosts, timeout) = (Vec::from_iter(hosts), Some(allowed_time(recorder).max(SHORTEST_LOGIN_TIMEOUT)));
    let problems = in_parallel(&hosts, WIDTH, |(_, (last_used, records))| {
        // All must work before any timer stops, so that a host keeps the whole run or none of it.
        for endpoint in last_used.iter().chain(records.iter().map(|(endpoint, _)| endpoint)) {
            let ping = ModuleCall::new(Program::Native("ping".into()), "{}".into());
            send(link, endpoint, ping, timeout).map_err(|problem| problem.message)?;
        }
        for action in [Action::Postpone, Action::Confirm] {
            for (endpoint, record) in records {
                if ask(link, (endpoint, record), action.clone(), timeout).map_err(|it| it.message)?.is_undoing {
                    return Err("its time was up before the run ended".to_owned());
                }
            }
        }
        Ok(())
    });
    let unconfirmed = hosts.iter().zip(problems).filter_map(|((host, (_, records)), problem)| {
        let outlook = if records.is_empty() { " (it has no record to undo)" } else { "" };
        Some((host.clone(), problem.err()? + outlook, !records.is_empty()))
    });
    let unconfirmed: Vec<_> = unconfirmed.collect();
    if unconfirmed.iter().all(|(.., has_timer)| !has_timer) {
        // Without this entry, a resume is refused, which is safe.
        let _ = recorder.state.lock().log.add(Entry::Confirmed);
    }
    unconfirmed.into_iter().map(|(host, problem, _)| (host, problem)).collect()
}
