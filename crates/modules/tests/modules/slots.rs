//! Which calls wait for one of the run's `forks` slots, and that a declined call has had no effect.

use std::path::Path;

use callsheet_modules::{SlotUse, find};
use callsheet_protocol::{Declined, ModuleCall};
use serde_json::{Value, json};

use crate::support::{HELLO_SHA1, request, send, sh, snapshot, stand_in};

/// Nothing here may be reached: a call that tries has not declined in time.
const URL: &str = "http://127.0.0.1:9/file";

fn host() -> tempfile::TempDir {
    let host = tempfile::tempdir().unwrap();
    sh(host.path(), "printf hello >file; echo a=1 >sysctl.conf; git init -q work; git -C work remote add origin .");
    sh(host.path(), "git -C work -c user.name=n -c user.email=n@example.org commit -qm one --allow-empty");
    let systemctl = "case $1 in
        show) printf 'LoadState=loaded\\nActiveState=active\\n' ;;
        is-enabled) echo enabled ;;
        *) touch ran ;;
    esac";
    stand_in(host.path(), "systemctl", systemctl);
    stand_in(host.path(), "sysctl", "case $* in *-n*) echo 1 ;; *) touch ran ;; esac");
    stand_in(
        host.path(),
        "rpm",
        "case $* in *missing*) echo 'package missing is not, provides missing'; exit 1 ;; esac",
    );
    for program in ["dnf", "apt-get", "useradd", "groupadd", "mount"] {
        stand_in(host.path(), program, "touch ran");
    }
    host
}

fn without_slot(host: &Path, name: &str, args: &Value, check: bool) -> Result<Value, Declined> {
    send(&ModuleCall { has_slot: false, check, ..request(host, name, args.clone()) })
}

#[test]
fn what_can_disturb_waits_for_a_slot_before_any_effect() {
    let host = host();
    let before = snapshot(host.path());
    for (name, args) in [
        ("command", json!({"cmd": "touch ran"})),
        ("shell", json!({"cmd": "touch ran", "creates": "ran"})),
        ("script", json!({"_offer": 0})),
        ("copy", json!({"_offer": 0, "dest": "new/", "_original_basename": "x", "validate": "touch ran %s"})),
        ("lineinfile", json!({"path": "file", "line": "x", "validate": "touch ran %s"})),
        ("assemble", json!({"src": "bin", "dest": "new", "validate": "touch ran %s"})),
        ("systemd", json!({"name": "web", "state": "restarted"})),
        ("systemd", json!({"name": "web", "state": "started", "daemon_reload": true})),
        ("systemd", json!({"name": "web", "masked": true})),
        ("service", json!({"name": "web", "enabled": false, "use": "systemd"})),
        ("package", json!({"name": "missing", "use": "dnf"})),
        ("apt", json!({"update_cache": true})),
        ("sysctl", json!({"name": "b", "value": 2, "sysctl_file": "sysctl.conf"})),
        ("mount", json!({"path": "m", "src": "a", "fstype": "b", "state": "mounted", "fstab": "fstab"})),
        ("user", json!({"name": "no-such-user"})),
        ("uri", json!({"url": URL})),
        ("get_url", json!({"url": URL, "dest": "file"})),
        ("unarchive", json!({"src": URL, "dest": ".", "remote_src": true})),
        ("authorized_key", json!({"user": "root", "key": URL, "path": "keys"})),
        ("git", json!({"repo": URL, "dest": "work"})),
        ("wait_for", json!({"port": 9, "timeout": 1})),
    ] {
        assert_eq!(without_slot(host.path(), name, &args, false), Err(Declined::NeedsSlot), "{name} {args}");
        assert_eq!(snapshot(host.path()), before, "{name} {args}");
    }
}

#[test]
fn file_edits_and_what_finds_nothing_to_change_need_no_slot() {
    let host = host();
    for (name, args, changes) in [
        ("command", json!({"cmd": "touch ran", "creates": "file"}), false),
        ("script", json!({"_offer": 0, "removes": "nothing"}), false),
        ("copy", json!({"_offer": 0, "dest": "file", "validate": "touch ran %s"}), false),
        ("copy", json!({"_offer": 0, "dest": "file", "mode": "0700", "validate": "touch ran %s"}), true),
        ("lineinfile", json!({"path": "other", "line": "x", "create": true}), true),
        ("service", json!({"name": "web", "state": "started", "enabled": true, "use": "systemd"}), false),
        ("package", json!({"name": "present", "use": "dnf"}), false),
        ("apt", json!({"name": "no-such-package", "state": "absent", "cache_valid_time": 1u64 << 40}), false),
        ("sysctl", json!({"name": "a", "value": 1, "sysctl_file": "sysctl.conf"}), false),
        ("sysctl", json!({"name": "b", "value": 2, "sysctl_file": "sysctl.conf", "reload": false}), true),
        ("user", json!({"name": "root", "create_home": false}), false),
        ("uri", json!({"url": URL, "creates": "file"}), false),
        ("get_url", json!({"url": URL, "dest": "file", "checksum": format!("sha1:{HELLO_SHA1}")}), false),
        ("unarchive", json!({"src": URL, "dest": ".", "creates": "file"}), false),
        ("git", json!({"repo": URL, "dest": "work", "update": false}), false),
        ("wait_for", json!({"path": "file"}), false),
    ] {
        let result = without_slot(host.path(), name, &args, false).unwrap_or_else(|why| panic!("{name} {args}: {why}"));
        assert!(result["changed"] == changes && result["failed"].is_null(), "{name} {args}: {result}");
    }
    assert!(!host.path().join("ran").exists());
}

#[test]
fn check_mode_needs_a_slot_only_for_the_network() {
    let host = host();
    for (name, args, waits) in [
        ("command", json!({"cmd": "touch ran", "creates": "ran"}), false),
        ("systemd", json!({"name": "web", "state": "restarted"}), false),
        ("lineinfile", json!({"path": "file", "line": "x", "validate": "touch ran %s"}), false),
        ("get_url", json!({"url": URL, "dest": "file"}), true),
        ("dnf", json!({"name": "missing"}), true),
    ] {
        assert_eq!(without_slot(host.path(), name, &args, true).is_err(), waits, "{name} {args}");
    }
    assert!(!host.path().join("ran").exists());
}

#[test]
fn the_controller_takes_a_slot_first_only_for_what_is_sure_to_need_one() {
    for (name, args, check, wanted) in [
        ("shell", json!({"cmd": "x"}), false, SlotUse::Always),
        ("shell", json!({"cmd": "x", "creates": ""}), false, SlotUse::Always),
        ("shell", json!({"cmd": "x", "creates": "y"}), false, SlotUse::ToChange),
        ("shell", json!({"cmd": "x"}), true, SlotUse::ToChange),
        ("get_url", json!({"url": URL, "checksum": "md5:0"}), false, SlotUse::ToChange),
    ] {
        assert_eq!(find(name).unwrap().slot_use(args.as_object().unwrap(), check), wanted, "{name} {args}");
    }
}
