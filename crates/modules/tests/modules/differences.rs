//! Where a module does otherwise than Ansible on purpose. `docs/reference/differences.md` lists these.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use callsheet_protocol::ModuleCall;
use serde_json::json;

use crate::support::{call, request, send, sh};

#[test]
fn check_mode_predicts_the_real_run() {
    let host = tempfile::tempdir().unwrap();
    sh(host.path(), "git init -q origin; echo 1 >origin/f; git -C origin add f; touch file; ln -s file link");
    sh(host.path(), "git -C origin -c user.name=n -c user.email=n@example.org commit -qm one");
    sh(host.path(), "git clone -q file://$PWD/origin work; echo edit >work/f");
    for (name, args, changes) in [
        ("git", json!({"repo": host.path().join("origin"), "dest": "work", "force": true}), true),
        ("file", json!({"path": "link", "follow": false, "mode": "0600"}), false),
    ] {
        let predicted = send(&ModuleCall { check: true, ..request(host.path(), name, args.clone()) }).unwrap();
        assert_eq!([&predicted["changed"], &call(host.path(), name, args)["changed"]], [changes; 2], "{name}");
    }
}

#[test]
fn a_task_that_changes_nothing_leaves_nothing_behind() {
    let host = tempfile::tempdir().unwrap();
    for (name, args) in [
        ("ini_file", json!({"path": "a/b", "option": "x", "state": "absent"})),
        ("blockinfile", json!({"path": "a/b", "create": true, "state": "absent"})),
        ("lineinfile", json!({"path": "b", "line": "x", "create": true, "owner": "no-such-user"})),
    ] {
        assert_eq!(call(host.path(), name, args)["changed"], false, "{name}");
        assert_eq!(sh(host.path(), "ls -A"), "", "{name}");
    }
}

#[test]
fn a_copy_within_a_host_leaves_out_nothing() {
    let host = tempfile::tempdir().unwrap();
    // The two files have the same size and time, which Ansible takes for the same content.
    sh(host.path(), "mkdir from to; echo new >from/f; echo old >to/f; touch -r from/f to/f; ln -s f from/link");
    let args = json!({"src": "from/", "dest": "to", "remote_src": true});
    assert_eq!([true, false].map(|_| call(host.path(), "copy", args.clone())["changed"].clone()), [true, false]);
    assert_eq!(sh(host.path(), "readlink to/link; cat to/f"), "f\nnew\n");
    call(host.path(), "copy", json!({"src": "to/link", "dest": "to/link", "remote_src": true}));
    assert_eq!(sh(host.path(), "cat to/link"), "new\n");
}

#[test]
fn a_new_line_never_joins_an_unended_one() {
    let host = tempfile::tempdir().unwrap();
    sh(host.path(), "printf last >file");
    call(host.path(), "lineinfile", json!({"path": "file", "line": "new", "insertafter": "^last"}));
    assert_eq!(sh(host.path(), "cat file"), "last\nnew\n");
}

#[test]
fn text_that_is_not_ascii_fails_no_edit_and_no_zip() {
    let host = tempfile::tempdir().unwrap();
    sh(host.path(), "printf 'caf\\351\\n' >file; mkdir out; touch é; zip -q a.zip é");
    call(host.path(), "lineinfile", json!({"path": "file", "line": "new", "_dialect": "modern"}));
    assert_eq!(std::fs::read(host.path().join("file")).unwrap(), b"caf\xe9\nnew\n");
    call(host.path(), "unarchive", json!({"src": "a.zip", "dest": "out", "mode": "0700"}));
    assert_eq!(sh(host.path(), "stat -c %a out/é"), "700\n");
}

#[test]
fn adding_a_key_drops_no_other_line() {
    let host = tempfile::tempdir().unwrap();
    let old = "from=\"a\" ssh-ed25519 AAAA x\n#\nfrom=\"b\" ssh-ed25519 AAAA x\n#\n";
    std::fs::write(host.path().join("keys"), old).unwrap();
    let args = json!({"user": "root", "path": "keys", "manage_dir": false, "key": "ssh-ed25519 BBBB y"});
    call(host.path(), "authorized_key", args);
    assert_eq!(sh(host.path(), "cat keys"), format!("{old}ssh-ed25519 BBBB y\n"));
}

#[test]
fn a_download_that_is_current_still_gets_its_mode() {
    let (host, server) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}/file", server.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut client, _) = server.accept().unwrap();
        BufReader::new(&client).lines().find(|line| line.as_ref().unwrap().is_empty());
        client.write_all(b"HTTP/1.1 304 Not Modified\r\n\r\n").unwrap();
    });
    sh(host.path(), "touch file; chmod 644 file");
    let result = call(host.path(), "get_url", json!({"url": url, "dest": "file", "mode": "0600", "use_proxy": false}));
    assert_eq!([&result["status_code"], &result["mode"]], [&json!(304), &json!("0600")]);
}
