//! The program, run as a user runs it.

mod architecture;
mod bytes;
mod check;
mod commands;
mod data;
mod debugger;
mod departures;
mod differences;
mod errors;
mod forks;
mod offline;
mod runs;
mod scheduling;
mod vocabulary;

use std::process::Command;
use std::sync::LazyLock;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// `play HOSTS TASKS [KEYWORDS]` writes play.yml and runs it on local hosts, with both streams in the file `said`.
const PRELUDE: &str = r#"set -e; echo 1st >one; echo 2nd >two; mkdir tmp; export TMPDIR=$PWD/tmp
cs() { "$PROGRAM" "$@"; }
write() { printf -- '- {hosts: all, gather_facts: false, tasks: [%s], %s}\n' "$1" "$2" >play.yml; }
play() { write "$2" "$3"; cs playbook -c local -i "$1" play.yml >said 2>&1; }"#;

/// Runs a script in an empty directory that holds two password files, and gives what it printed.
fn printed(script: &str) -> String {
    let dir = tempfile::tempdir().unwrap();
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &format!("{PRELUDE}\n{script}")]).current_dir(dir.path());
    shell.envs([("PROGRAM", env!("CARGO_BIN_EXE_callsheet")), ("ROOT", ROOT), ("CALLSHEET_PYTHON", "none")]);
    let output = shell.env("HOME", dir.path()).output().unwrap();
    assert!(output.status.success(), "{output:?}\n{:?}", std::fs::read_to_string(dir.path().join("said")));
    String::from_utf8(output.stdout).unwrap()
}

/// The directory of the Ansible references, installed on first use.
fn peers() -> &'static str {
    static DIR: LazyLock<String> = LazyLock::new(|| {
        let output = Command::new(format!("{ROOT}/tools/peers")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    });
    DIR.trim()
}
mod profile;
