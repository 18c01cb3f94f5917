use std::sync::Arc;
use std::thread;
use std::time::Duration;

use callsheet_connection::{Link, LinkError, Request, Ssh};
use callsheet_protocol::Background;
use callsheet_transport::{Client, Options, Transport};
use serde_json::json;

use crate::rig::*;

#[test]
fn a_batch_costs_one_round_trip_and_an_unchanged_file_does_not_travel() {
    let rig = Rig::new();
    let replies = rig.all(&rig.login("root"), (0..5).map(|number| shell(&format!("echo {number}"))).collect());
    assert_eq!(
        replies.iter().map(|reply| reply.as_ref().unwrap()["stdout"].as_str().unwrap()).collect::<String>(),
        "01234"
    );
    assert_eq!(rig.transport.round_trips(), 1);

    let content: Vec<u8> = (0..5_000_000u32).map(|at| (at % 251) as u8).collect();
    let root = becoming(&rig.login("deploy"), "sudo", "root", None);
    assert_eq!(rig.one(&root, copy(&content, "/srv/big")).unwrap()["changed"], true);
    assert_eq!(rig.transport.round_trips(), 3);
    assert_eq!(rig.one(&root, copy(&content, "/srv/big")).unwrap()["changed"], false);
    assert_eq!(rig.transport.round_trips(), 4);

    rig.on_host("mkdir /srv/small; mount -t tmpfs -o size=64k none /srv/small");
    let full = rig.one(&root, copy(&content, "/srv/small/big")).unwrap();
    assert!(full["msg"].as_str().unwrap().contains("No space left"), "{full}");
    assert_eq!(rig.stdout_of(&root, "ls -A /srv/small"), "");
}

#[test]
fn callers_share_one_agent_without_waiting_for_each_other() {
    let (transport, dir) = (Transport::new(Options::default()), tempfile::tempdir().unwrap());
    let meet = |number: u32| {
        let dir = dir.path().display();
        let command =
            format!("cd {dir}; touch {number}; until [ $(ls | wc -l) = 8 ]; do sleep 0.02; done; echo {number} $PPID");
        let request = Request { timeout: Some(Duration::from_secs(60)), ..shell(&command) };
        all(&transport, &local(), vec![request]).remove(0).unwrap()["stdout"].as_str().unwrap().to_owned()
    };
    let said = thread::scope(|scope| {
        [0, 1, 2, 3, 4, 5, 6, 7].map(|number| scope.spawn(move || meet(number))).map(|it| it.join().unwrap())
    });
    let agent = said[0].split(' ').nth(1).unwrap();
    assert!(said.iter().enumerate().all(|(number, said)| *said == format!("{number} {agent}")), "{said:?}");
}

#[test]
fn a_result_past_the_limit_fails_its_task_alone() {
    let transport = Transport::new(Options { largest_reply: 1 << 20, ..Options::default() });
    let print = |size: u32| all(&transport, &local(), vec![shell(&format!("head -c {size} /dev/zero"))]).remove(0);
    // The output is within the limit, but JSON writes each of these bytes as six.
    assert!(matches!(print(900_000), Err(LinkError::Failed(why)) if why.contains("CALLSHEET_MAX_REPLY_MB")));
    assert_eq!(print(100_000).unwrap()["stdout"].as_str().unwrap().len(), 100_000);
}

#[test]
fn a_timeout_stops_the_command_and_holds_on_a_frozen_host() {
    let rig = Rig::new();
    let root = rig.login("root");
    let hurried = |command| Request { timeout: Some(Duration::from_millis(500)), ..shell(command) };
    for endpoint in [&root, &becoming(&root, "sudo", "deploy", None)] {
        rig.stdout_of(endpoint, "true");
        let replies = rig.all(endpoint, vec![hurried("sleep 900"), shell("echo next")]);
        assert!(
            matches!(&replies[..], [Err(LinkError::TimedOut), Ok(next)] if next["stdout"] == "next"),
            "{replies:?}"
        );
        rig.until("! pgrep -x sleep >/dev/null");
    }
    let agent = rig.stdout_of(&root, "echo $PPID");
    rig.on_host(&format!("kill -STOP {agent}"));
    let larger_than_any_buffer = format!(": {}", "x".repeat(8 << 20));
    assert!(matches!(rig.one(&root, hurried(&larger_than_any_buffer)), Err(LinkError::TimedOut)));
    rig.on_host(&format!("kill -CONT {agent}"));
    assert_eq!(rig.stdout_of(&root, "echo $PPID"), agent);
}

#[test]
fn a_task_that_lost_its_connection_is_not_sent_again() {
    let rig = Rig::new();
    let root = endpoint(Ssh { retries: 3, ..rig.ssh("root") });
    let replies = rig.all(&root, vec![shell("echo ran >>/srv/log; kill -9 $PPID"), shell("echo later >>/srv/log")]);
    assert!(matches!(replies[..], [Err(LinkError::Lost(_))]), "{replies:?}");
    assert_eq!(rig.stdout_of(&root, "cat /srv/log"), "ran");
}

#[test]
fn closing_stops_commands_but_not_jobs() {
    let rig = Rig::new();
    let root = becoming(&rig.login("deploy"), "sudo", "root", None);
    let job = |command, limit_seconds| {
        let mut request = shell(command);
        request.call.background = Some(Background { limit_seconds, directory: "~/jobs".into() });
        rig.one(&root, request).unwrap()["ansible_job_id"].as_str().unwrap().to_owned()
    };
    let (patient, late) = (job("until [ -e /srv/go ]; do sleep 0.05; done; echo done", 600), job("sleep 800", 1));
    let status = |transport: &Transport, id: &str, mode| {
        let args = json!({ "jid": id, "mode": mode, "_async_dir": "~/jobs" });
        all(transport, &root, vec![module("async_status", args)]).remove(0).unwrap()
    };
    assert_eq!(status(&rig.transport, &patient, "status")["finished"], 0);
    thread::scope(|scope| {
        let running = scope.spawn(|| rig.one(&root, shell("exec tail -f /dev/null")));
        rig.until("pgrep -x tail >/dev/null");
        rig.transport.close();
        assert!(running.join().unwrap().is_err());
    });
    rig.on_host("touch /srv/go");
    rig.until("! pgrep 'tail|sleep|agent-|exe' >/dev/null");
    let later = Transport::new(Options::default());
    assert_eq!(status(&later, &patient, "status")["stdout"], "done");
    assert_eq!(status(&later, &late, "status")["msg"], "Timeout exceeded");
    assert!(status(&later, &patient, "cleanup")["erased"].is_string());
    assert_eq!(status(&later, &patient, "status")["msg"], "could not find job");
}

#[test]
fn endless_output_is_stopped_on_the_host() {
    let transport = Transport::new(Options { largest_reply: 1 << 20, ..Options::default() });
    for command in ["yes", "yes >&2"] {
        let result = all(&transport, &local(), vec![shell(command)]).remove(0).unwrap();
        assert!(result["msg"].as_str().unwrap().contains("CALLSHEET_MAX_REPLY_MB"), "{result}");
    }
}

#[test]
fn a_fetch_ends_when_its_agent_dies() {
    /// Kills the agent when the first piece comes, and takes that piece only once the channel has closed.
    struct Killer(Arc<Rig>, bool);

    impl std::io::Write for Killer {
        fn write(&mut self, piece: &[u8]) -> std::io::Result<usize> {
            if !std::mem::replace(&mut self.1, true) {
                self.0.on_host("kill -9 $(pgrep agent-); sleep 0.5");
            }
            Ok(piece.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    let rig = Arc::new(Rig::new());
    rig.on_host("head -c 20000000 /dev/zero >/srv/big");
    for client in [Client::Openssh, Client::Builtin] {
        let download = Some(Box::new(Killer(rig.clone(), false)) as _);
        let timeout = Some(Duration::from_secs(60));
        let fetch = Request { download, timeout, ..module("fetch", json!({ "src": "/srv/big" })) };
        let reply = all(&rig.transport_for(client, &Notes::default()), &rig.login("root"), vec![fetch]).remove(0);
        assert!(format!("{reply:?}").contains("connection was lost"), "{client:?}: {reply:?}");
    }
}
