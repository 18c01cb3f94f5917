use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use callsheet_connection::{Link, Password, Ssh};
use callsheet_transport::{Client, Options, Transport};

use crate::rig::*;

#[test]
fn the_agent_is_sent_once_and_replaced_when_it_cannot_be_trusted() {
    let rig = Rig::new();
    let root = rig.login("root");
    rig.on_host("echo 'printf Welcome; echo careful >&2' >.bashrc");
    let inode_after = |command: &str| {
        rig.on_host(&format!("cd .ansible/callsheet 2>/dev/null; {command}"));
        rig.transport.reset(&root.login);
        rig.stdout_of(&root, "stat -c %i.%a .ansible/callsheet/*")
    };
    let first = inode_after("true");
    assert!(first.ends_with(".700"), "{first}");
    assert_eq!(inode_after("touch -d '30 days ago' agent-old new-left"), first);
    for tampering in
        ["chmod g+w agent-*", "chown deploy agent-*", "a=$(ls); rm $a; echo 'touch /srv/ran' >$a; chmod 700 $a"]
    {
        assert!(inode_after(tampering).ends_with(".700"), "{tampering}");
    }
    assert_eq!(rig.stdout_of(&root, "ls /srv; stat -c %U .ansible/callsheet/*; umask"), "root\n0022");
}

#[test]
fn the_agent_is_packed_for_the_best_program_that_the_host_has() {
    let rig = Rig::new();
    let root = rig.login("root");
    for program in ["zstd", "gzip"] {
        let spy = format!("#!/bin/sh\necho {program} >>/srv/unpacked; exec /srv/{program} \"$@\"");
        rig.on_host(&format!("p=$(command -v {program}); mv $p /srv; echo '{spy}' >$p; chmod 755 $p"));
    }
    for (lacking, unpacked) in [("nothing", "zstd"), ("zstd", "zstd\ngzip"), ("gzip", "zstd\ngzip")] {
        rig.on_host(&format!("rm -rf .ansible $(command -v {lacking})"));
        rig.transport.reset(&root.login);
        assert_eq!(rig.stdout_of(&root, "cat /srv/unpacked"), unpacked);
    }
}

#[test]
fn a_host_is_never_made_to_execute_where_it_forbids_it() {
    let rig = Rig::new();
    let deploy = rig.login("deploy");
    rig.on_host("mount -o remount,bind,noexec /home");
    assert_eq!(rig.stdout_of(&deploy, "find /tmp /var/tmp /home/deploy/.ansible -type f; id -un"), "deploy");
    rig.on_host("for d in /tmp /var/tmp /dev; do mount -o remount,bind,noexec $d; done; chmod 1777 /opt");
    rig.transport.reset(&deploy.login);
    assert!(rig.error(&deploy).starts_with("NoAgent"));
    assert_eq!(rig.transport.raw(&deploy, "tr a b", b"a", None).unwrap().stdout, b"b");

    let named = |path: &str| endpoint(Ssh { agent_path: Some(path.into()), ..rig.ssh("deploy") });
    let installed = rig.stdout_of(&named("/opt"), "ls /opt/*/agent-*");
    assert_eq!(rig.stdout_of(&named(&installed), "id -un"), "deploy");
    assert!(rig.error(&named("/bin/true")).contains("is not the agent"));
}

#[test]
fn passwords_and_host_keys_decide_who_gets_in() {
    let rig = Rig::new();
    rig.on_host("rm /home/operator1/.ssh/authorized_keys");
    let with =
        |password: Option<&str>| Ssh { password: password.map(|it| Password(it.into())), ..rig.ssh("operator1") };
    assert!(rig.error(&endpoint(with(None))).contains("Permission denied"));
    assert!(rig.error(&endpoint(with(Some("wrong")))).starts_with("Unreachable"));
    assert_eq!(rig.stdout_of(&endpoint(with(Some("swordfish"))), "id -un"), "operator1");

    let args = Some("-o UserKnownHostsFile=/dev/null -o BatchMode=yes".to_owned());
    let stranger = Ssh { args, ..rig.ssh("root") };
    assert!(rig.error(&endpoint(stranger.clone())).contains("Host key verification failed"));
    assert_eq!(rig.stdout_of(&endpoint(Ssh { host_key_checking: false, ..stranger }), "id -un"), "root");
    assert!(
        rig.error(&endpoint(Ssh { host: "-oProxyCommand=false".into(), ..rig.ssh("root") })).contains("not a host")
    );
}

#[test]
fn a_login_lasts_until_it_is_reset_even_with_control_persist() {
    let rig = Rig::new();
    let args = Some("-o ControlMaster=auto -o ControlPersist=20s".to_owned());
    let control_path_dir = Some(rig.dir.path().join("control").display().to_string());
    let root = endpoint(Ssh { args, control_path_dir, ..rig.ssh("root") });
    let by_a_run_of_its_own = |client| {
        let transport = rig.transport_for(client, &Notes::default());
        all(&transport, &root, vec![shell("echo $SSH_CONNECTION")]).remove(0).unwrap()["stdout"].clone()
    };
    let first = by_a_run_of_its_own(Client::Openssh);
    assert_eq!(by_a_run_of_its_own(Client::Builtin), first);
    assert_eq!(rig.stdout_of(&root, "echo $SSH_CONNECTION"), first);
    rig.transport.reset(&root.login);
    assert_ne!(rig.stdout_of(&root, "echo $SSH_CONNECTION"), first);
    rig.transport.reset(&root.login);
}

#[test]
fn a_host_that_answers_nonsense_fails() {
    let rig = Rig::new();
    let answers = [
        (r"printf '\ncallsheet-agent: ready\n'; head -c 1 >/dev/null; yes", "malformed"),
        (
            r"printf '\ncallsheet-agent: ready\n'; head -c 1 >/dev/null; printf '\0\0\0\0\2\0\0\0\0\0\0\0\0\7'; cat >/dev/null",
            "not offered",
        ),
        ("yes", "without end"),
    ];
    for (number, (script, error)) in answers.into_iter().enumerate() {
        let client = rig.dir.path().join(format!("ssh{number}"));
        std::fs::write(&client, format!("#!/bin/sh\n{script}\n")).unwrap();
        std::fs::set_permissions(&client, PermissionsExt::from_mode(0o755)).unwrap();
        let said =
            rig.error(&endpoint(Ssh { executable: client.display().to_string(), retries: 1, ..rig.ssh("root") }));
        assert!(said.contains(error), "{said}");
    }
}

#[test]
fn a_changed_startup_file_takes_effect_without_a_new_login() {
    let rig = Rig::new();
    let root = rig.login("root");
    let show = "echo $OLD,$NEW,$SSH_CONNECTION";
    rig.on_host("echo 'export OLD=1; . ~/extra' >.bashrc; : >extra");
    let first = rig.stdout_of(&root, &format!("{show}; echo '. ~/extra' >.bashrc"));
    let connection = first.strip_prefix("1,,").unwrap();
    assert_eq!(rig.stdout_of(&root, &format!("{show}; echo 'export NEW=2' >extra")), format!(",,{connection}"));
    assert_eq!(rig.stdout_of(&root, show), format!(",2,{connection}"));
    assert_eq!(rig.stdout_of(&root, "echo $PPID"), rig.stdout_of(&root, "echo $PPID"));
    assert_eq!(rig.stdout_of(&becoming(&root, "sudo", "deploy", None), "id -un"), "deploy");
    rig.transport.close();
    rig.until("! pgrep 'agent-|exe' >/dev/null");
}

#[test]
fn without_shortcuts_each_task_has_an_agent_of_its_own() {
    let rig = Rig::new();
    let transport = Transport::new(Options { shortcuts: false, ..Options::default() });
    for endpoint in [rig.login("root"), becoming(&rig.login("deploy"), "sudo", "root", None)] {
        let replies = all(&transport, &endpoint, (0..3).map(|_| shell("echo $PPID")).collect());
        let agents: HashSet<_> = replies.into_iter().map(|reply| reply.unwrap()["stdout"].to_string()).collect();
        assert_eq!(agents.len(), 3);
    }
}

/// An `ssh` that only runs `script`, and a login that uses it with this ssh_config.
fn with_stand_in(dir: &Path, script: &str, config: &str, host: &str) -> Ssh {
    let (program, file) = (dir.join("ssh"), dir.join("config"));
    std::fs::write(&program, format!("#!/bin/sh\ncd {}\n{script}\nexit 255\n", dir.display())).unwrap();
    std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
    std::fs::write(&file, config).unwrap();
    let args = Some(format!("-F {}", file.display()));
    Ssh { host: host.into(), executable: program.display().to_string(), args, ..Ssh::default() }
}

#[test]
fn the_default_keepalive_gives_way_to_ssh_config() {
    for (config, expected) in [
        ("", "3 30"),
        ("ServerAliveInterval 10\nServerAliveCountMax 100", "100 10"),
        ("ServerAliveCountMax 9", "9 30"),
        ("Match exec true\nServerAliveInterval 7", "3 7"),
    ] {
        let dir = tempfile::tempdir().unwrap();
        let script = r#"ssh -G "$@" | sed -n 's/^serveralive[a-z]* //p' | xargs >&2"#;
        let login = endpoint(with_stand_in(dir.path(), script, config, "node"));
        let error = all(&Transport::new(Options::default()), &login, vec![shell("true")]).remove(0).unwrap_err();
        assert!(format!("{error:?}").contains(&format!("ssh: {expected}\"")), "{config}: {error:?}");
    }
}

#[test]
fn a_jump_host_in_ssh_config_gets_eight_logins_at_once() {
    for config in ["Host n*\nProxyJump gate", "ProxyCommand false", "Match exec true\nProxyJump gate"] {
        let (dir, transport) = (tempfile::tempdir().unwrap(), &Transport::new(Options::default()));
        let ssh = with_stand_in(dir.path(), "echo 1 >>count; sleep 0.5; echo -1 >>count", config, "");
        std::thread::scope(|scope| {
            for number in 0..16 {
                let login = endpoint(Ssh { host: format!("n{number}"), ..ssh.clone() });
                scope.spawn(move || all(transport, &login, vec![shell("true")]));
            }
        });
        let changes = std::fs::read_to_string(dir.path().join("count")).unwrap();
        let at_once = changes.lines().scan(0, |now, change| {
            *now += change.parse::<i32>().unwrap();
            Some(*now)
        });
        assert!(changes.lines().count() == 32 && at_once.max() <= Some(8), "{config}: {changes}");
    }
}

#[test]
fn each_login_is_shown_as_a_command_that_repeats_it() {
    let rig = Rig::new();
    for client in [Client::Openssh, Client::Builtin] {
        let notes = Notes::default();
        let ssh = Ssh { password: Some(Password("hidden".into())), ..rig.ssh("deploy") };
        all(&rig.transport_for(client, &notes), &endpoint(ssh), vec![shell("true")]).remove(0).unwrap();
        let text = notes.whole_text();
        let command = text.lines().find_map(|line| line.split_once(", as: ")).unwrap().1;
        assert_eq!(rig.here(&format!("{command} id -un </dev/null")), "deploy");
        assert!(!text.contains("hidden"));
    }
}
