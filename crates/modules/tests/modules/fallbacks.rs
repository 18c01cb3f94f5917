//! What has not been compared with Ansible goes to Ansible's module, before anything has changed.

use callsheet_protocol::Declined;
use serde_json::json;

use crate::support::{request, send, sh, snapshot, stand_in};

#[test]
fn unusual_states_and_programs_are_declined_without_an_effect() {
    let host = tempfile::tempdir().unwrap();
    let tables = "printf 'a /short ext4 ro\\n' >fstab; printf '#Ansible: a\\nx\\n#Ansible: a\\ny\\n' >crontab";
    sh(host.path(), &format!("mkdir -p from/.git to; touch from/a; ln -s nowhere broken; {tables}"));
    stand_in(host.path(), "git", "echo git version 1.8.3.1");
    stand_in(host.path(), "systemctl", "echo something new");
    stand_in(host.path(), "rpm", "echo 'package a is not installed'; echo 'no package provides a'; exit 1");
    for program in ["dnf", "dnf5", "aptitude", "apt-get"] {
        stand_in(host.path(), program, "touch ran");
    }
    let before = snapshot(host.path());
    for (name, args, why) in [
        ("git", json!({"repo": "/origin", "dest": "work"}), "1.8.3.1"),
        ("systemd", json!({"name": "web", "state": "restarted"}), "systemctl's answer"),
        ("dnf", json!({"name": "a"}), "dnf 5"),
        ("dnf", json!({"name": "@group"}), "@group"),
        ("dnf", json!({"name": "a", "download_only": true}), "download_only"),
        ("dnf", json!({"name": "a", "state": "latest", "autoremove": true}), "autoremove"),
        ("apt", json!({"upgrade": "safe"}), "aptitude"),
        ("apt", json!({"name": "dpkg>=1", "state": "absent"}), "from some version on"),
        ("pip", json!({"name": ""}), "empty name"),
        ("copy", json!({"src": "from/", "dest": "to", "remote_src": true}), ".git"),
        ("file", json!({"path": "broken", "state": "touch"}), "broken link"),
        ("file", json!({"path": "new", "state": "touch", "force": null}), "null"),
        ("mount", json!({"path": "/short", "state": "absent", "fstab": "fstab"}), "short"),
        ("cron", json!({"name": "a", "state": "absent", "cron_file": host.path().join("crontab")}), "repeated"),
        (
            "uri",
            json!({"url": "http://127.0.0.1:9/", "method": "POST", "user": "u", "follow_redirects": "all"}),
            "POST",
        ),
    ] {
        let answer = send(&request(host.path(), name, args.clone()));
        assert!(matches!(&answer, Err(Declined::Unsupported(said)) if said.contains(why)), "{name} {args}: {answer:?}");
        assert_eq!(snapshot(host.path()), before, "{name} {args}");
    }
}

#[test]
fn after_an_effect_a_task_fails_and_is_not_repeated() {
    let host = tempfile::tempdir().unwrap();
    stand_in(host.path(), "rpm", "echo 'package a is not installed'; echo 'no package provides a'; exit 1");
    stand_in(host.path(), "dnf", "echo something new");
    let result = send(&request(host.path(), "dnf", json!({"name": "a"}))).unwrap();
    assert!(result["failed"] == true && result["msg"].as_str().unwrap().contains("something new"), "{result}");
}
