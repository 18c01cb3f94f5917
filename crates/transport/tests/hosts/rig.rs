use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use callsheet_connection::{Content, Endpoint, Escalation, Link, LinkError, Login, Password, Request, Ssh};
use callsheet_protocol::{ModuleCall, Offer, Program};
use callsheet_transport::{Client, Listener, Options, Transport};
use serde_json::{Value, json};
use sha1::{Digest, Sha1};

const FLEET: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tools/fleet");

/// The hosts' network, as `tools/fleet --net` takes it.
fn net() -> String {
    std::env::var("NET").unwrap_or_else(|_| "139".into())
}

/// A transport's remarks.
#[derive(Default)]
pub struct Notes(Arc<Mutex<String>>);

impl Notes {
    pub fn listener(&self) -> Listener {
        let lines = self.0.clone();
        Listener::new(move |_, text| *lines.lock().unwrap() += &format!("{text}\n"))
    }

    /// All but the commands of the logins.
    pub fn text(&self) -> String {
        self.0.lock().unwrap().split_inclusive('\n').filter(|line| !line.contains(": logging in by")).collect()
    }

    pub fn whole_text(&self) -> String {
        self.0.lock().unwrap().clone()
    }
}

/// One fresh host without Python, and a transport with the client that `CALLSHEET_SSH` names.
pub struct Rig {
    pub dir: tempfile::TempDir,
    pub transport: Transport,
    pub port: u16,
}

impl Rig {
    pub fn new() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let port = (3000 + std::process::id() % 400 * 64 + NEXT.fetch_add(1, Ordering::Relaxed)) as u16;
        let dir = tempfile::tempdir().unwrap();
        let mut up = Command::new(FLEET);
        up.arg("up").arg(dir.path().join("fleet")).args([
            "1",
            "--no-python",
            "--net",
            &net(),
            "--port",
            &port.to_string(),
        ]);
        let started = up.output().unwrap();
        assert!(started.status.success(), "these tests need root, sshd and sudo (run tools/peers): {started:?}");
        let askpass = dir.path().join("askpass");
        std::fs::write(&askpass, "#!/bin/sh\ncat \"$CALLSHEET_ASKPASS_FILE\"\n").unwrap();
        std::fs::set_permissions(&askpass, PermissionsExt::from_mode(0o755)).unwrap();
        let client = if std::env::var("CALLSHEET_SSH").is_ok_and(|name| name == "builtin") {
            Client::Builtin
        } else {
            Client::Openssh
        };
        Self { dir, port, transport: Transport::new(Options { askpass, client, ..Options::default() }) }
    }

    pub fn transport_for(&self, client: Client, notes: &Notes) -> Transport {
        let (askpass, listener) = (self.path("askpass").into(), Some(notes.listener()));
        Transport::new(Options { askpass, client, listener, ..Options::default() })
    }

    pub fn address(&self) -> String {
        format!("127.{}.0.1", net())
    }

    /// A file in the directory where `here` runs.
    pub fn path(&self, name: &str) -> String {
        self.dir.path().join(name).display().to_string()
    }

    /// Runs a script on the controller, with the host's `$HOST` and `$PORT`.
    pub fn here(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-efc", script]).env("HOST", self.address()).env("PORT", self.port.to_string());
        let output = shell.current_dir(self.dir.path()).output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    /// Edits sshd's configuration with sed, adds lines to it, and waits until sshd has started afresh.
    pub fn reconfigure(&self, edit: &str, added: &str) {
        let (file, socket) = ("/etc/ssh/fleet_config", "$(readlink /proc/1/fd/* | grep socket)");
        let listens = format!("grep -q ':{:04X} 00000000:0000 0A' /proc/net/tcp", self.port);
        self.on_host(&format!(
            "sed -i '{edit}' {file}; echo '{added}' >>{file}; old={socket}; kill -HUP 1
            until [ \"{socket}\" != \"$old\" ] && [ -n \"{socket}\" ] && {listens}; do sleep 0.02; done"
        ));
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join("fleet").join(name)
    }

    pub fn ssh(&self, user: &str) -> Ssh {
        Ssh {
            host: self.address(),
            port: Some(self.port),
            user: Some(user.into()),
            private_key_file: Some(self.file("key").display().to_string()),
            host_key_checking: true,
            timeout_seconds: 60,
            common_args: format!(
                "-F none -o IdentityAgent=none -o KexAlgorithms=curve25519-sha256 -o UserKnownHostsFile={}",
                self.file("known_hosts").display()
            ),
            ..Ssh::default()
        }
    }

    pub fn login(&self, user: &str) -> Endpoint {
        endpoint(self.ssh(user))
    }

    /// Runs a command as root, past the transport.
    pub fn on_host(&self, command: &str) -> String {
        let mut ssh = Command::new("ssh");
        ssh.args(["-n", "-o", "KexAlgorithms=curve25519-sha256,ecdh-sha2-nistp256", "-o", "StrictHostKeyChecking=no"]);
        ssh.args(["-o", "UserKnownHostsFile=/dev/null", "-F"]).arg(self.file("ssh_config"));
        let output = ssh.args(["node001", command]).output().unwrap();
        assert!(output.status.success(), "{command}: {output:?}");
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    pub fn all(&self, endpoint: &Endpoint, requests: Vec<Request>) -> Vec<Result<Value, LinkError>> {
        all(&self.transport, endpoint, requests)
    }

    pub fn one(&self, endpoint: &Endpoint, request: Request) -> Result<Value, LinkError> {
        self.all(endpoint, vec![request]).remove(0)
    }

    /// What a shell task prints; it must succeed.
    pub fn stdout_of(&self, endpoint: &Endpoint, command: &str) -> String {
        let result = self.one(endpoint, shell(command)).unwrap();
        assert_eq!(result["rc"], 0, "{result}");
        result["stdout"].as_str().unwrap().to_owned()
    }

    pub fn error(&self, endpoint: &Endpoint) -> String {
        format!("{:?}", self.one(endpoint, shell("true")).unwrap_err())
    }

    pub fn until(&self, command: &str) {
        let since = Instant::now();
        while self.on_host(&format!("if {command}; then echo yes; fi")) != "yes" {
            assert!(since.elapsed() < Duration::from_secs(60), "never true: {command}");
        }
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.transport.close();
        let _ = Command::new(FLEET).arg("down").arg(self.file("")).status();
    }
}

pub fn all(transport: &Transport, endpoint: &Endpoint, requests: Vec<Request>) -> Vec<Result<Value, LinkError>> {
    let mut replies = Vec::new();
    transport
        .run(endpoint, requests, &mut |reply| replies.push(reply.map(|json| serde_json::from_slice(&json).unwrap())));
    replies
}

pub fn endpoint(ssh: Ssh) -> Endpoint {
    Endpoint { login: Arc::new(Login::Ssh(Box::new(ssh))), escalation: None }
}

pub fn local() -> Endpoint {
    Endpoint { login: Arc::new(Login::Local), escalation: None }
}

pub fn becoming(endpoint: &Endpoint, method: &str, user: &str, password: Option<&str>) -> Endpoint {
    let password = password.map(|password| Password(password.into()));
    let escalation =
        Escalation { method: method.into(), user: user.into(), password, executable: None, flags: None, shell: None };
    Endpoint { escalation: Some(escalation), ..endpoint.clone() }
}

pub fn module(name: &str, args: Value) -> Request {
    let call = ModuleCall::new(Program::Native(name.into()), args.to_string());
    Request { call, contents: Vec::new(), download: None, timeout: None }
}

pub fn shell(command: &str) -> Request {
    module("command", json!({ "argv": ["/bin/sh", "-c", command] }))
}

pub fn copy(content: &[u8], dest: &str) -> Request {
    let mut request = module("copy", json!({ "dest": dest, "_offer": 0 }));
    let sha1 = hex::encode(Sha1::digest(content));
    request.call.offers.push(Offer { size: content.len() as u64, sha1 });
    request.contents.push(Content::Bytes(content.into()));
    request
}
