//! What a resident agent relies on.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, thread};

use callsheet_modules::{all, find, reference};
use serde_json::{Value, json};

use crate::support::{Controller, HELLO_SHA1, call, call_with, sh};

#[test]
fn the_reference_page_is_current() {
    let page = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/reference/modules.md");
    if std::env::var_os("CALLSHEET_UPDATE").is_some() {
        fs::write(&page, reference()).unwrap();
    }
    assert!(fs::read_to_string(page).unwrap() == reference(), "run this test with CALLSHEET_UPDATE=1");
}

#[test]
fn names_resolve() {
    for (name, found) in [
        ("ansible.legacy.copy", Some("copy")),
        ("ansible.builtin.yum", Some("dnf")),
        ("ansible.posix.sysctl", Some("sysctl")),
        ("systemd_service", Some("systemd")),
        ("my.collection.copy", None),
    ] {
        assert_eq!(find(name).map(|spec| spec.name), found, "{name}");
    }
    assert!(all().iter().all(|spec| !spec.summary.is_empty() && find(spec.full_name).is_some()));
}

#[test]
fn what_is_not_native_is_named() {
    let refusal = |args: Value| find("user").unwrap().unsupported(args.as_object().unwrap());
    assert_eq!(refusal(json!({"local": "yes"})).as_deref(), Some("the option local of user"));
    assert_eq!(refusal(json!({"local": "no"})), None);
    let two_logins = json!({"url_username": "me", "headers": {"Authorization": "Bearer t"}});
    for args in [two_logins, json!({"follow_redirects": "urllib2", "body": "text"})] {
        assert!(find("uri").unwrap().unsupported(args.as_object().unwrap()).is_some(), "{args}");
    }
}

#[test]
fn bad_arguments_are_worded_as_in_ansible() {
    for (name, args, start) in [
        ("file", json!({}), "missing required arguments: path"),
        ("ping", json!({"x": 1}), "Unsupported parameters for (ping) module: x. Supported parameters include: data."),
        ("group", json!({"name": "x", "state": "y"}), "value of state must be one of: absent, present, got: y"),
        ("group", json!({"name": "x", "gid": "y"}), "argument 'gid' is of type <class 'str'> and we were unable"),
        ("uri", json!({"url": "x", "body": "", "src": ""}), "parameters are mutually exclusive: body|src"),
    ] {
        let result = call(Path::new("/"), name, args);
        assert!(result["failed"] == true && result["msg"].as_str().unwrap().starts_with(start), "{result}");
    }
}

#[test]
fn secrets_are_masked_in_failures() {
    let result = call(Path::new("/"), "user", json!({"name": "x", "password": "sesame", "state": "a sesame"}));
    assert_eq!(result["msg"], "value of state must be one of: absent, present, got: a ********");
}

#[test]
fn content_travels_only_when_it_differs() {
    let dir = tempfile::tempdir().unwrap();
    let mut controller = Controller { content: "hello", ..Controller::default() };
    let mut copy = || call_with(&mut controller, dir.path(), "copy", json!({"_offer": 0, "dest": "$WORD"}));
    assert_eq!(
        [&copy()["changed"], &copy()["changed"], &copy()["dest"]],
        [&json!(true), &json!(false), &json!("given")]
    );
    assert_eq!(controller.transfers, 1);
    for known in [json!(null), json!(HELLO_SHA1)] {
        let result = call_with(&mut controller, dir.path(), "fetch", json!({"src": "given", "_known_checksum": known}));
        assert_eq!((&result["checksum"], &controller.download[..]), (&json!(HELLO_SHA1), &b"hello"[..]));
    }
}

#[test]
fn a_damaged_transfer_leaves_the_old_file_and_nothing_else() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("file"), "old").unwrap();
    let mut controller = Controller { content: "hell", ..Controller::default() };
    assert_eq!(call_with(&mut controller, dir.path(), "copy", json!({"_offer": 0, "dest": "file"}))["failed"], true);
    assert_eq!(fs::read(dir.path().join("file")).unwrap(), b"old");
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
}

#[test]
fn a_staged_file_is_never_wider_than_its_final_mode() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("file");
    fs::write(&path, "").unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o666)).unwrap();
    let args = json!({"path": "file", "line": "x", "mode": "0600", "validate": "sh -c 'stat -c %%a %s >seen'"});
    assert_eq!(call(dir.path(), "lineinfile", args)["changed"], true);
    assert_eq!(fs::read(dir.path().join("seen")).unwrap(), b"600\n");
}

#[test]
fn edits_of_one_file_take_turns() {
    let dir = tempfile::tempdir().unwrap();
    thread::scope(|scope| {
        for line in 0..32 {
            let dir = dir.path();
            scope.spawn(move || call(dir, "lineinfile", json!({"path": "a/b", "line": line, "create": true})));
        }
    });
    assert_eq!(fs::read_to_string(dir.path().join("a/b")).unwrap().lines().count(), 32);
}

fn is_running(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", pid.trim())).is_ok_and(|status| !status.contains(") Z "))
}

#[test]
fn a_daemon_that_holds_the_output_is_neither_awaited_nor_ended() {
    let result = call(Path::new("/"), "shell", json!({"_raw_params": "sleep 600 & echo $!"}));
    let pid = result["stdout"].as_str().unwrap();
    assert!(is_running(pid));
    assert_eq!(call(Path::new("/"), "shell", json!({"_raw_params": format!("kill {pid}")}))["rc"], 0);
}

#[test]
fn cancelling_ends_the_whole_process_group() {
    let dir = tempfile::tempdir().unwrap();
    let marker = dir.path().join("pid");
    let mut controller = Controller { cancel_at: Some(&marker), ..Controller::default() };
    let args = json!({"_raw_params": "sleep 600 & echo $! >pid; wait"});
    assert_eq!(call_with(&mut controller, dir.path(), "shell", args)["failed"], true);
    let pid = fs::read_to_string(marker).unwrap();
    let ended = (0..1000).any(|_| {
        thread::sleep(std::time::Duration::from_millis(5));
        !is_running(&pid)
    });
    assert!(ended);
}

#[test]
fn large_input_and_output_do_not_block_each_other() {
    let text = "x".repeat(3 << 20);
    assert!(call(Path::new("/"), "command", json!({"argv": ["cat"], "stdin": text}))["stdout"] == text);
}

#[test]
fn only_classic_sets_the_mode_of_an_existing_folder_that_a_tree_fills() {
    for (dialect, wanted) in [("classic", 0o700), ("modern", 0o755)] {
        let dir = tempfile::tempdir().unwrap();
        let inner = dir.path().join("a");
        fs::create_dir(&inner).unwrap();
        fs::set_permissions(&inner, fs::Permissions::from_mode(0o755)).unwrap();
        let tree = json!([{"path": "a", "kind": "directory"}, {"path": "a/f", "kind": "file", "offer": 0}]);
        let args = json!({"dest": ".", "directory_mode": "0700", "_tree": tree, "_dialect": dialect});
        let mut controller = Controller { content: "hello", ..Controller::default() };
        assert_eq!(call_with(&mut controller, dir.path(), "copy", args)["changed"], true);
        assert_eq!(inner.metadata().unwrap().permissions().mode() & 0o777, wanted, "{dialect}");
    }
}

#[test]
fn a_new_folder_may_be_named_with_dots() {
    let dir = tempfile::tempdir().unwrap();
    let mode = |name| fs::metadata(dir.path().join(name)).unwrap().permissions().mode() & 0o777;
    let before = mode(".");
    for name in ["a/b/.", "c/../d"] {
        let args = json!({"path": dir.path().join(name), "state": "directory", "mode": "0751"});
        assert_eq!(call(dir.path(), "file", args)["changed"], true, "{name}");
    }
    assert_eq!(["a", "a/b", "c", "d", "."].map(mode), [0o751, 0o751, 0o751, 0o751, before]);
}

#[test]
fn a_copy_for_another_owner_loses_setuid() {
    let host = tempfile::tempdir().unwrap();
    if sh(host.path(), "echo new >from; chmod 4755 from; echo old >to; id -u") != "0\n" {
        return;
    }
    let copied = call(host.path(), "copy", json!({"src": "from", "dest": "to", "remote_src": true, "owner": "1"}));
    assert_eq!(copied["mode"], "0755");
}
