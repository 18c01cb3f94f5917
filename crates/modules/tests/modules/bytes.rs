//! Bytes that are not UTF-8 reach the host, and come back, unchanged.

use std::fs;

use callsheet_bytes::{decode, to_os};
use serde_json::json;

use crate::support::{call, request, send, sh};

fn odd() -> String {
    decode(b"caf\xe9\xff").into_owned()
}

#[test]
fn a_command_gets_and_gives_any_bytes() {
    let (top, odd) = (tempfile::tempdir().unwrap(), odd());
    let directory = top.path().join(to_os(&odd));
    fs::create_dir(&directory).unwrap();
    let script = r#"printf '%s ' "$0" "$ODD" "${PWD##*/}"; cat; printf '\351' >&2"#;
    let args = json!({"argv": ["sh", "-c", script, odd], "stdin": odd, "expand_argument_vars": false});
    let mut call = request(&directory, "command", args);
    call.environment.push(("ODD".into(), odd.clone()));
    let result = send(&call).unwrap();
    assert_eq!(result["stdout"], [&*odd; 4].join(" "));
    assert_eq!(result["stderr"], *decode(b"\xe9"));
    // The program must have seen the bytes themselves, not their escapes.
    let call = request(&directory, "shell", json!({"cmd": format!("printf %s {odd} | wc -c; wc -c"), "stdin": odd}));
    assert_eq!(send(&call).unwrap()["stdout"], "5\n6");
}

#[test]
fn any_bytes_name_a_file_and_fill_it() {
    let (top, odd) = (tempfile::tempdir().unwrap(), odd());
    let (file, link) = (format!("{odd}/{odd}"), format!("{odd}/link"));
    for (name, args) in [
        ("file", json!({"path": odd, "state": "directory"})),
        ("copy", json!({"_offer": 0, "dest": format!("{odd}/"), "_original_basename": odd})),
        ("lineinfile", json!({"path": file, "line": odd, "backup": true, "validate": "test -f %s"})),
        ("replace", json!({"path": file, "regexp": "hello", "replace": odd})),
        ("file", json!({"path": link, "src": odd, "state": "link"})),
        ("copy", json!({"src": odd, "dest": "tree/", "remote_src": true})),
        ("command", json!({"argv": ["tar", "-cf", "a.tar", odd], "removes": format!("{odd}/caf*")})),
        ("tempfile", json!({"path": top.path(), "prefix": odd})),
    ] {
        let result = call(top.path(), name, args);
        assert!(result["changed"] == true && result["failed"].is_null(), "{name}: {result}");
    }
    let read = |path: &str| fs::read(top.path().join(to_os(path))).unwrap();
    assert_eq!([read(&link), read(&format!("tree/{file}"))], [b"caf\xe9\xff\ncaf\xe9\xff\n"; 2]);
    assert_eq!(sh(top.path(), "ls | grep -ac \"$(printf '^caf\\351\\377')\"; mkdir out"), "2\n");
    assert_eq!(call(top.path(), "stat", json!({"path": link}))["stat"]["lnk_target"], odd);
    assert_eq!(call(top.path(), "find", json!({"paths": odd, "patterns": odd}))["files"][0]["path"], file);
    let unpack = json!({"src": "a.tar", "dest": "out", "mode": "0700", "list_files": true});
    assert!(call(top.path(), "unarchive", unpack)["files"].as_array().unwrap().contains(&json!(file)));
    assert_eq!(call(top.path(), "stat", json!({"path": format!("out/{file}")}))["stat"]["mode"], "0700");
}
