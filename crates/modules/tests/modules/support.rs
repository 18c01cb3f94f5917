//! Calls a module as the agent does.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use callsheet_modules::run;
use callsheet_protocol::{Channel, Declined, ModuleCall, Offer, Program};
use serde_json::Value;

pub const HELLO_SHA1: &str = "aaf4c61ddcc5e8a2dabede0f3b482cd9aea9434d";

#[derive(Default)]
pub struct Controller<'a> {
    pub content: &'a str,
    pub transfers: usize,
    pub download: Vec<u8>,
    /// The task is cancelled once this file has text in it.
    pub cancel_at: Option<&'a Path>,
}

impl Channel for Controller<'_> {
    fn receive(&mut self, _: usize, sink: &mut dyn Write) -> io::Result<()> {
        self.transfers += 1;
        sink.write_all(self.content.as_bytes())
    }

    fn send(&mut self, piece: &[u8]) -> io::Result<()> {
        self.download.write_all(piece)
    }

    fn cancelled(&self) -> bool {
        self.cancel_at.is_some_and(|path| fs::read(path).is_ok_and(|text| !text.is_empty()))
    }
}

/// A call in `directory`, with a slot, with "hello" on offer, and with `directory/bin` first on the `PATH`.
pub fn request(directory: &Path, name: &str, args: Value) -> ModuleCall {
    let directory = callsheet_bytes::from_os(directory);
    let path = format!("{directory}/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    ModuleCall {
        environment: vec![("WORD".into(), "given".into()), ("PATH".into(), path)],
        directory: Some(directory),
        python_candidates: vec!["python3".into()],
        offers: vec![Offer { size: 5, sha1: HELLO_SHA1.into() }],
        ..ModuleCall::new(Program::Native(name.into()), args.to_string())
    }
}

fn send_with(controller: &mut Controller, call: &ModuleCall) -> Result<Value, Declined> {
    let Program::Native(name) = &call.program else { panic!("not a native module") };
    run(name, call, controller).map(Value::from)
}

pub fn send(call: &ModuleCall) -> Result<Value, Declined> {
    send_with(&mut Controller { content: "hello", ..Controller::default() }, call)
}

pub fn call_with(controller: &mut Controller, directory: &Path, name: &str, args: Value) -> Value {
    send_with(controller, &request(directory, name, args)).unwrap()
}

pub fn call(directory: &Path, name: &str, args: Value) -> Value {
    send(&request(directory, name, args)).unwrap()
}

/// Runs a shell script in `directory`, and returns its output.
pub fn sh(directory: &Path, script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir(directory).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    callsheet_bytes::decode(&output.stdout).into_owned()
}

/// Changes whenever anything in `directory` does.
pub fn snapshot(directory: &Path) -> String {
    sh(directory, "find . -type f -printf '%p %s %T@\\n' -o -print | sort")
}

/// Puts a shell script in place of a program, for calls in `directory`.
pub fn stand_in(directory: &Path, name: &str, script: &str) {
    let path = directory.join("bin").join(name);
    fs::create_dir_all(directory.join("bin")).unwrap();
    let mut file = fs::File::create(&path).unwrap();
    write!(file, "#!/bin/sh\n{script}\n").unwrap();
    file.set_permissions(fs::Permissions::from_mode(0o755)).unwrap();
    callsheet_modules::close_for_running(file, &path);
}
