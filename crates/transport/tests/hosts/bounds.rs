//! What both clients keep within: a server's patience, the room for sessions, and one host's share of a transfer.

use std::thread;

use callsheet_connection::{Endpoint, Link, Ssh};
use callsheet_transport::{Client, Options, Transport};

use crate::rig::{Notes, Rig, all, copy, endpoint, shell};

const CLIENTS: [Client; 2] = [Client::Openssh, Client::Builtin];

/// A login of its own to the one host.
fn numbered(rig: &Rig, number: u32) -> Endpoint {
    endpoint(Ssh { extra_args: format!("-o SetEnv=N={number}"), ..rig.ssh("root") })
}

#[test]
fn a_login_that_a_busy_server_turns_away_is_tried_again() {
    let rig = &Rig::new();
    rig.reconfigure("/^MaxStartups/d", "MaxStartups 2");
    for client in CLIENTS {
        let transport = &rig.transport_for(client, &Notes::default());
        thread::scope(|scope| {
            for number in 0..3 {
                scope.spawn(move || all(transport, &numbered(rig, number), vec![shell("echo >>/srv/ran")]));
                scope.spawn(move || transport.raw(&numbered(rig, number), "echo >>/srv/ran", b"", None).unwrap());
            }
        });
    }
    assert_eq!(rig.on_host("wc -l </srv/ran"), "12");
}

#[test]
fn past_the_room_for_sessions_tasks_wait_and_idle_logins_close() {
    let rig = &Rig::new();
    for client in CLIENTS {
        let transport = &Transport::new(Options { client, max_sessions: Some(2), ..Options::default() });
        let count = "touch /srv/$$; sleep 0.3; ls /srv | wc -l; rm /srv/$$";
        let run = move |number| all(transport, &numbered(rig, number), vec![shell(count)]).remove(0).unwrap();
        let replies = thread::scope(|scope| [0, 1, 2, 3, 4].map(|n| scope.spawn(move || run(n))).map(|it| it.join()));
        assert!(replies.iter().all(|reply| ["1", "2"].contains(&reply.as_ref().unwrap()["stdout"].as_str().unwrap())));
        rig.until("[ $(pgrep -c agent-) = 2 ]");
    }
}

#[test]
fn a_stalled_transfer_holds_up_no_other() {
    let rig = &Rig::new();
    let content = &vec![7; 8 << 20];
    for client in CLIENTS {
        let transport = &rig.transport_for(client, &Notes::default());
        let send = |number| {
            let request = copy(content, &format!("/srv/{client:?}{number}"));
            assert_eq!(all(transport, &numbered(rig, number), vec![request]).remove(0).unwrap()["changed"], true);
        };
        let agent = all(transport, &numbered(rig, 0), vec![shell("echo $PPID")]).remove(0).unwrap()["stdout"].clone();
        rig.on_host(&format!("kill -STOP {agent}"));
        thread::scope(|scope| {
            let larger_than_any_buffer = shell(&format!(": {}", "x".repeat(8 << 20)));
            let stalled = scope.spawn(|| (all(transport, &numbered(rig, 0), vec![larger_than_any_buffer]), send(0)));
            send(1);
            assert!(!stalled.is_finished());
            rig.on_host(&format!("kill -CONT {agent}"));
        });
    }
}
