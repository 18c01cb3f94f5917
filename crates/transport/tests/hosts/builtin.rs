//! The built-in client: each way of logging in, jump hosts, and what it leaves to OpenSSH.

use std::process::{Child, Command, Stdio};
use std::thread;

use callsheet_connection::{Link, LinkError, Password, Ssh};
use callsheet_transport::{Client, Transport};

use crate::rig::{Notes, Rig, all, endpoint, shell};

/// What a command prints over a new login, and the remarks that came with it.
fn run(rig: &Rig, ssh: Ssh, command: &str) -> (Result<String, String>, String) {
    let notes = Notes::default();
    let output = rig.transport_for(Client::Builtin, &notes).raw(&endpoint(ssh), command, b"", None);
    let printed = output.map(|output| String::from_utf8_lossy(&output.stdout).trim().to_owned());
    (printed.map_err(|error| format!("{error:?}")), notes.text())
}

#[track_caller]
fn gets_in(rig: &Rig, ssh: Ssh) {
    let user = ssh.user.clone().unwrap();
    let (printed, notes) = run(rig, ssh, "id -un");
    assert_eq!(printed, Ok(user), "{notes}");
    assert!(notes.contains("built-in client, with"), "{notes}");
}

#[track_caller]
fn is_refused(rig: &Rig, ssh: Ssh, error: &str) {
    let (printed, notes) = run(rig, ssh, "true");
    assert!(printed.as_ref().is_err_and(|why| why.contains(error)) && notes.is_empty(), "{printed:?} {notes}");
}

fn with(ssh: Ssh, arguments: &str) -> Ssh {
    Ssh { args: Some(arguments.into()), ..ssh }
}

fn stdout_of(transport: &Transport, ssh: &Ssh, command: &str) -> String {
    let reply = all(transport, &endpoint(ssh.clone()), vec![shell(command)]).remove(0).unwrap();
    reply["stdout"].as_str().unwrap().to_owned()
}

struct Stopped(Child);

impl Drop for Stopped {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
fn key_files_certificates_and_the_agent_log_in() {
    let rig = Rig::new();
    rig.here(
        "for key in ca certified stranger; do ssh-keygen -qt ed25519 -N '' -f $key; done
        ssh-keygen -qt ecdsa -N '' -f ec; ssh-keygen -qt rsa -b 2048 -m PEM -N '' -f rsa
        ssh-keygen -qt ed25519 -a 1 -N '' -f locked; cp locked unlocked; ssh-keygen -qp -a 1 -N sesame -f locked
        ssh-keygen -qs ca -I test -n deploy certified.pub rsa.pub; mv rsa-cert.pub apart
        cp ec exposed; chmod 644 exposed",
    );
    rig.on_host(&format!("echo '{}' >>.ssh/authorized_keys", rig.here("cat ec.pub rsa.pub locked.pub")));
    rig.on_host(&format!("echo 'cert-authority {}' >/home/deploy/.ssh/authorized_keys", rig.here("cat ca.pub")));
    let key = |user, file| Ssh { private_key_file: Some(rig.path(file)), ..rig.ssh(user) };
    gets_in(&rig, key("root", "ec"));
    gets_in(&rig, key("root", "rsa"));
    gets_in(&rig, with(key("root", "ec"), &format!("-i {} -i {}", rig.path("stranger"), rig.path("ca"))));
    gets_in(&rig, key("deploy", "certified"));
    gets_in(&rig, with(key("deploy", "rsa"), &format!("-o CertificateFile={}", rig.path("apart"))));
    is_refused(&rig, key("root", "stranger"), "Permission denied (publickey,password");
    is_refused(&rig, key("root", "certified"), "Permission denied");
    for (ssh, why) in [
        (key("root", "locked"), "passphrase"),
        (key("root", "exposed"), "cannot be used"),
        (with(key("root", "ec"), "-o PubkeyAcceptedAlgorithms=ssh-ed25519"), "may not use"),
    ] {
        let (printed, notes) = run(&rig, Ssh { extra_args: "-o BatchMode=yes".into(), ..ssh }, "true");
        assert!(printed.is_err() && notes.contains(why), "{printed:?} {notes}");
    }

    let socket = rig.path("agent");
    let _agent = Stopped(Command::new("ssh-agent").args(["-D", "-a", &socket]).stdout(Stdio::null()).spawn().unwrap());
    rig.here("until [ -S agent ]; do sleep 0.02; done; SSH_AUTH_SOCK=agent ssh-add -q unlocked certified");
    let (agent, only) = (format!("-o IdentityAgent={socket}"), "-o IdentitiesOnly=yes");
    gets_in(&rig, with(key("root", "stranger"), &agent));
    gets_in(&rig, with(key("deploy", "stranger"), &agent));
    gets_in(&rig, with(key("root", "locked"), &format!("{agent} {only}")));
    gets_in(&rig, with(key("root", "locked.pub"), &format!("{agent} {only}")));
    is_refused(&rig, with(key("root", "stranger"), &format!("{agent} {only}")), "Permission denied");
}

#[test]
fn a_password_is_sent_however_it_is_asked_for_but_never_to_a_doubted_host() {
    let rig = Rig::new();
    let typing = |password: &str| Ssh {
        password: Some(Password(password.into())),
        extra_args: "-o PubkeyAuthentication=no".into(),
        ..rig.ssh("operator1")
    };
    gets_in(&rig, typing("swordfish"));
    is_refused(&rig, typing("wrong"), "Permission denied");
    rig.here("echo \"* $(cat fleet/key.pub)\" >changed");
    let doubted = with(typing("swordfish"), &format!("-o UserKnownHostsFile={}", rig.path("changed")));
    is_refused(&rig, Ssh { host_key_checking: false, ..doubted }, "no password was sent");

    rig.on_host("printf '%s required pam_unix.so\\n' auth account session >/etc/pam.d/sshd");
    rig.reconfigure(
        "/^UsePAM\\|^Password/d",
        "UsePAM yes\nPasswordAuthentication no\nKbdInteractiveAuthentication yes",
    );
    gets_in(&rig, typing("swordfish"));
    rig.reconfigure("", "Match User operator1\nAuthenticationMethods publickey,keyboard-interactive");
    gets_in(&rig, Ssh { extra_args: String::new(), ..typing("swordfish") });
    is_refused(&rig, rig.ssh("operator1"), "Permission denied (keyboard-interactive)");
}

#[test]
fn hosts_behind_a_jump_host_share_one_login_to_it() {
    let rig = Rig::new();
    let config = format!("-F {} -o HostKeyAlias=[{}]:{}", rig.file("ssh_config").display(), rig.address(), rig.port);
    let behind = |route: &str, number: u32| Ssh {
        common_args: format!("{config} -J {route} -o SetEnv=N={number}"),
        ..rig.ssh("root")
    };
    let notes = Notes::default();
    let transport = rig.transport_for(Client::Builtin, &notes);
    let logins: Vec<_> = (0..4).map(|number| behind("deploy@node001", number)).collect();
    thread::scope(|scope| logins.iter().for_each(|ssh| _ = scope.spawn(|| stdout_of(&transport, ssh, "true"))));
    assert_eq!(rig.on_host("pgrep -cu deploy sshd; pgrep -c agent-"), "1\n4");
    assert_eq!(notes.text().matches("built-in client, with").count(), 4);

    rig.on_host("kill $(pgrep -u deploy sshd)");
    rig.until("! pgrep agent- >/dev/null");
    assert_eq!(stdout_of(&transport, &logins[0], "echo again"), "again");
    gets_in(&rig, behind("deploy@node001,operator1@node001", 0));
    is_refused(&rig, Ssh { port: Some(1), ..behind("deploy@node001", 0) }, "forwarding failed");
    transport.close();
    rig.until("! pgrep -u deploy sshd >/dev/null");
}

#[test]
fn the_environment_the_terminal_and_the_status_are_as_under_openssh() {
    let rig = Rig::new();
    rig.reconfigure("", "AcceptEnv CARGO_* SET");
    let ssh = with(rig.ssh("root"), "-o SendEnv=CARGO_PKG_N* -o 'SetEnv=SET=\"a b\"' -o LogLevel=ERROR");
    for client in [Client::Openssh, Client::Builtin] {
        let transport = rig.transport_for(client, &Notes::default());
        assert_eq!(
            stdout_of(&transport, &ssh, "echo $CARGO_PKG_NAME,$SET,$CARGO_MANIFEST_DIR"),
            "callsheet-transport,a b,"
        );
        let raw = |command, input: &[u8]| transport.raw(&endpoint(ssh.clone()), command, input, None);
        let output = raw("test -t 0 && echo out; echo err >&2; exit 3", b"").unwrap();
        assert_eq!((output.status, &output.stdout[..]), (3, &b"out\r\nerr\r\n"[..]));
        let input = vec![b'x'; 5_000_000];
        let output = raw("cat; echo err >&2", &input).unwrap();
        assert!(output.status == 0 && output.stdout == input && output.stderr == b"err\n");
        assert!(matches!(raw("kill -9 $$", b""), Err(LinkError::Lost(_))));
    }
}

#[test]
fn the_exchange_is_post_quantum_if_the_server_has_one_and_other_needs_go_to_openssh() {
    let rig = Rig::new();
    let known = format!("-F none -o UserKnownHostsFile={}", rig.file("known_hosts").display());
    let unrestricted = Ssh { common_args: known, ..rig.ssh("root") };
    let notes = |ssh: &Ssh| {
        let (printed, notes) = run(&rig, ssh.clone(), "echo in");
        assert_eq!(printed.as_deref(), Ok("in"));
        notes
    };
    let said = notes(&unrestricted);
    assert!(said.contains("with sntrup761x25519") || said.contains("with mlkem768x25519"), "{said}");
    gets_in(&rig, with(rig.ssh("root"), "-c aes128-ctr -m hmac-sha2-512"));
    gets_in(&rig, with(rig.ssh("root"), "-c chacha20-poly1305@openssh.com"));
    let proxy = format!("-o 'ProxyCommand=ssh -F {} -W %h:%p node001'", rig.file("ssh_config").display());
    assert!(notes(&with(rig.ssh("root"), &proxy)).ends_with("goes through OpenSSH: ProxyCommand is set\n"));
    is_refused(&rig, Ssh { port: Some(1), ..rig.ssh("root") }, "port 1: Connection refused");

    rig.reconfigure("", "KexAlgorithms curve25519-sha256");
    assert!(notes(&unrestricted).contains("with curve25519"));
    rig.reconfigure("/^Kex/d", "KexAlgorithms ecdh-sha2-nistp256");
    assert!(notes(&unrestricted).contains("goes through OpenSSH: No common Kex algorithm"));
}

#[test]
fn keepalives_end_a_task_on_a_frozen_host_and_spare_a_slow_one() {
    let rig = Rig::new();
    let ssh = with(rig.ssh("root"), "-o ServerAliveInterval=1 -o ServerAliveCountMax=3");
    let transport = rig.transport_for(Client::Builtin, &Notes::default());
    assert_eq!(stdout_of(&transport, &ssh, "sleep 6; echo slow"), "slow");
    let freeze = "kill -STOP $(pgrep -f '^sshd.*@notty'); sleep 60";
    let reply = all(&transport, &endpoint(ssh), vec![shell(freeze)]).remove(0);
    assert!(matches!(&reply, Err(LinkError::Lost(why)) if why.contains("not responding")), "{reply:?}");
}

#[test]
fn known_hosts_is_read_again_when_it_changes_and_added_to_by_whole_lines() {
    let rig = Rig::new();
    let transport = rig.transport_for(Client::Builtin, &Notes::default());
    let late = endpoint(with(rig.ssh("root"), &format!("-o BatchMode=yes -o UserKnownHostsFile={}", rig.path("late"))));
    rig.here("echo '# empty' >late");
    assert!(transport.raw(&late, "true", b"", None).is_err());
    rig.here("cat fleet/known_hosts >>late");
    assert_eq!(transport.raw(&late, "true", b"", None).unwrap().status, 0);

    rig.here("printf '# unended' >late");
    let trusting = format!("-o StrictHostKeyChecking=accept-new -o UserKnownHostsFile={}", rig.path("late"));
    gets_in(&rig, with(rig.ssh("root"), &trusting));
    assert_eq!(rig.here("head -n 1 late; wc -l <late"), "# unended\n2");
}
