//! Our reading of `ssh_config` beside that of `ssh -G`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::files::Account;
use crate::resolve::Configs;
use crate::settings::{ConfigSource, Settings, Strictness};

const CONFIG: &str = r#"
# A comment, then = and quotes, in a file saved on Windows.
IgnoreUnknown UseKeychain,Frob*
UseKeychain yes
SendEnv CARGO_PKG_NAME CARGO_PKG_VERSION_M*
Host plain Mixed
  HostName=10.1.2.3
  Port = 2200   # trailing
  IdentityFile "DIR/with space"
Host plain
  Port 1
  USER first
  IdentityFile DIR/second
  SendEnv -CARGO_PKG_V*
Host web?? *.web !web13
  HostName %h.Example.ORG
  StrictHostKeyChecking accept-new
  UserKnownHostsFile DIR/%h-%p-%r-%n-%k-%u-%i-%L ~/%C ${CARGO_PKG_NAME}%%
  Include DIR/conf.d/*.conf DIR/absent
  ConnectTimeout 1m5s
Match host *.example.org !user nobody
  HostKeyAlias Shared
  Ciphers aes128-ctr,aes256-cbc,aes256-gcm@openssh.com
Match originalhost db*,!db9 localuser *
  User dba
  KexAlgorithms -sntrup*,mlkem*
  HostKeyAlgorithms ^rsa-sha2-256
  PubkeyAcceptedKeyTypes +ssh-rsa
  SetEnv A=1 "B=two words" A=3
Match user dba
  SetEnv C=4
  ServerAliveCountMax 9
  IdentitiesOnly yes
Match host nothing exec "exit 1"
  User never
Host inner
  ProxyJump hop@plain:2201
  ProxyCommand false
Host deep
  ProxyJump web01,[::1]:7
Host direct
  ProxyJump none
Host direct six
  ProxyJump plain
  HostName 2001:DB8:0::1
  AddressFamily inet6
Host withdrawn
  SendEnv -CARGO_PKG_V*
Host 10.1.2.3
  BatchMode yes
Match final host 10.*
  HashKnownHosts yes
Host *
  User last
  ServerAliveInterval 7
  ForwardAgent no
"#;

fn ours(arguments: &[String], host: &str) -> Result<Settings, String> {
    ConfigSource { configs: &Configs::default(), account: &Account::current().unwrap() }.settings(arguments, host)
}

fn theirs(arguments: &[String], host: &str) -> BTreeMap<String, Vec<String>> {
    let output = Command::new("ssh").arg("-G").args(arguments).arg(host).stdin(Stdio::null()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let mut options = BTreeMap::<_, Vec<_>>::new();
    for (keyword, value) in String::from_utf8(output.stdout).unwrap().lines().filter_map(|line| line.split_once(' ')) {
        options.entry(keyword.to_owned()).or_default().push(value.to_owned());
    }
    options
}

fn write(dir: &Path, name: &str, text: &str) {
    std::fs::write(dir.join(name), text.replace("DIR", dir.to_str().unwrap())).unwrap();
}

fn arguments(dir: &Path, text: &str) -> Vec<String> {
    shlex::split(&text.replace("DIR", dir.to_str().unwrap())).unwrap()
}

fn compare(arguments: &[String], host: &str) -> Settings {
    let (ours, theirs) = (ours(arguments, host).unwrap(), theirs(arguments, host));
    let said = |keyword: &str| theirs.get(keyword).map(|values| values.join(" ")).unwrap_or_default();
    let yes = |flag: bool| if flag { "yes" } else { "no" }.to_owned();
    let home = format!("{}/", Account::current().unwrap().home);
    let files = |paths: &[PathBuf]| paths.iter().map(|it| it.to_str().unwrap()).collect::<Vec<_>>().join(" ");
    let strictness = match ours.host_keys.strictness {
        Strictness::Yes => "true",
        Strictness::Ask => "ask",
        Strictness::AcceptNew => "accept-new",
        Strictness::No => "false",
    };
    for (keyword, value) in [
        ("hostname", ours.host.clone()),
        ("port", ours.port.to_string()),
        ("user", ours.user.clone()),
        ("addressfamily", ours.only_ipv6.map_or("any", |ipv6| if ipv6 { "inet6" } else { "inet" }).into()),
        ("connecttimeout", ours.connect_timeout.map_or("none".into(), |time| time.as_secs().to_string())),
        ("serveralivecountmax", ours.alive_count.to_string()),
        ("stricthostkeychecking", strictness.into()),
        ("hostkeyalias", ours.host_keys.alias.clone().unwrap_or_default()),
        ("userknownhostsfile", files(&ours.host_keys.user_files)),
        ("globalknownhostsfile", files(&ours.host_keys.global_files)),
        ("hashknownhosts", yes(ours.host_keys.hashes)),
        ("identitiesonly", yes(ours.auth.only_key_files)),
        ("batchmode", yes(ours.is_batch)),
    ] {
        assert_eq!(value, said(keyword), "{keyword} of {host} with {arguments:?}");
    }
    if !said("identityfile").starts_with("~/.ssh/id_") {
        assert_eq!(files(&ours.auth.key_files), said("identityfile").replace("~/", &home), "{host}");
    }
    assert_eq!(ours.jump.is_some(), theirs.contains_key("proxyjump"), "{host}");
    let set =
        ours.environment.iter().filter(|(name, _)| name.len() == 1).map(|(name, value)| format!("{name}={value}"));
    assert_eq!(set.collect::<Vec<_>>().join(" "), said("setenv"), "{host}");
    for name in ["CARGO_PKG_NAME", "CARGO_PKG_VERSION_MAJOR", "CARGO_MANIFEST_DIR"] {
        let is_sent = ours.environment.iter().any(|(sent, _)| sent == name);
        assert_eq!(is_sent, crate::pattern::selects(said("sendenv").split(' '), name), "{name} to {host}");
    }
    let algorithms = &ours.algorithms;
    for (keyword, offered) in [
        ("ciphers", &algorithms.ciphers),
        ("macs", &algorithms.macs),
        ("hostkeyalgorithms", &algorithms.host_keys),
        ("pubkeyacceptedalgorithms", &algorithms.user_keys),
    ] {
        assert!(
            offered.iter().all(|name| said(keyword).split(',').any(|theirs| theirs == *name)),
            "{keyword} of {host}"
        );
    }
    assert!(said("hostkeyalgorithms").starts_with(algorithms.host_keys[0]), "{host}");
    ours
}

#[test]
fn options_resolve_as_ssh_resolves_them() {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    std::fs::create_dir(dir.join("conf.d")).unwrap();
    write(dir, "config", &CONFIG.replace('\n', "\r\n"));
    write(dir, "conf.d/b.conf", "Port 2\nUser b\nHost never\n  Port 3\n");
    write(dir, "conf.d/a.conf", "Host web01 plain\n  Port 4\n");
    write(dir, "conf.d/.hidden.conf", "Port 5\n");
    let hosts = "plain Mixed mixed web01 web02 web13 x.web db1 db9 inner deep direct six other 10.1.2.3";
    for given in [
        "-F DIR/config",
        "-CF DIR/config -l nobody -o User=other -oPort=9 -p 10 -i DIR/config -i DIR/absent -o 'IdentityFile \"~/k\"'",
        "-o Ciphers=aes192-ctr -c aes256-ctr -F none -F DIR/config -J jumper -o StrictHostKeyChecking=off -qa",
    ] {
        hosts.split(' ').for_each(|host| _ = compare(&arguments(dir, given), host));
    }

    let settings = |host| compare(&arguments(dir, "-F DIR/config"), host);
    assert_eq!(settings("withdrawn").environment, [("CARGO_PKG_NAME".into(), env!("CARGO_PKG_NAME").into())]);
    assert_eq!(settings("other").environment.len(), 3);
    assert_eq!(settings("other").alive_interval, Some(Duration::from_secs(7)));
    assert_eq!(settings("db1").algorithms.exchanges, ["curve25519-sha256", "curve25519-sha256@libssh.org"]);
    assert_eq!(settings("web01").algorithms.ciphers, ["aes128-ctr", "aes256-gcm@openssh.com"]);
    let jump = settings("inner").jump.unwrap();
    assert_eq!((jump.user.as_str(), jump.host.as_str(), jump.port), ("hop", "10.1.2.3", 2201));
    assert_eq!(settings("deep").server(), "deep 22 ::1 7 web01.example.org 4 ");
}

/// Lines from which configurations are drawn. Each `|` separates values.
const HEADS: &str = "Host *|Host web*|Host web01 db?|Host * !db1|Host 10.*|Host WEB01|Match all|Match host 10.*,web0?|\
    Match !host web*|Match originalhost db* user dba|Match user !root,*|Match final|Match final host *.org|Match localuser *";
const OPTIONS: [(&str, &str); 22] = [
    ("HostName", "10.0.0.5|%h.Example.org|web02|::1"),
    ("Port", "22|2222|65535"),
    ("User", "dba|root|\"two\""),
    ("AddressFamily", "any|inet"),
    ("ConnectTimeout", "5|2m|1h1s"),
    ("ServerAliveCountMax", "1|5"),
    ("StrictHostKeyChecking", "yes|no|ask|accept-new|OFF"),
    ("HostKeyAlias", "Alias|other"),
    ("UserKnownHostsFile", "DIR/%h|~/known %d/%r-%p|DIR/%k DIR/%n"),
    ("GlobalKnownHostsFile", "DIR/global|DIR/a DIR/b"),
    ("HashKnownHosts", "yes|no"),
    ("IdentitiesOnly", "yes|false"),
    ("IdentityFile", "DIR/one|~/two|\"DIR/with space\""),
    ("BatchMode", "yes|no"),
    ("SetEnv", "A=1|B=2 A=3"),
    ("SendEnv", "CARGO_PKG_N*|-CARGO_*|CARGO_MANIFEST_DIR CARGO_PKG_V*"),
    ("Ciphers", "aes256-ctr,aes128-ctr|^aes256-gcm@openssh.com|-chacha*|+aes128-cbc"),
    ("MACs", "hmac-sha2-512|-*etm*|^hmac-sha2-256"),
    ("HostKeyAlgorithms", "ssh-ed25519|^ecdsa-sha2-nistp256|-*cert*"),
    ("ProxyJump", "none|jumper@10.9.9.9:23"),
    ("ProxyCommand", "none|false"),
    ("Include", "DIR/included|DIR/absent*"),
];

fn generated_config(random: &mut fastrand::Rng, may_include: bool) -> String {
    let line = |_| {
        let (keyword, values) = OPTIONS[random.usize(..OPTIONS.len() - usize::from(!may_include))];
        let (is_head, is_lower) = (random.u8(..4) == 0, random.bool());
        let mut pick = |choices: &'static str| random.choice(Vec::from_iter(choices.split('|'))).unwrap();
        let keyword = if is_lower { keyword.to_lowercase() } else { keyword.into() };
        if is_head {
            format!("{}\n", pick(HEADS))
        } else {
            format!("{}{keyword}{}{}\n", pick("|  |\t"), pick(" |=| = "), pick(values))
        }
    };
    (0..16).map(line).collect()
}

/// `CALLSHEET_TEST_SEEDS` asks for more.
#[test]
fn generated_configurations_resolve_as_ssh_resolves_them() {
    let (dir, mut compared) = (tempfile::tempdir().unwrap(), 0);
    let seeds = std::env::var("CALLSHEET_TEST_SEEDS").map_or(100, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let random = &mut fastrand::Rng::with_seed(seed);
        let texts = [generated_config(random, true), generated_config(random, false)];
        ["config", "included"].iter().zip(&texts).for_each(|(name, text)| write(dir.path(), name, text));
        let given = random.choice(["", "-l dba", "-o Port=7 -o User=root", "-p 9 -o HostName=10.1.1.1"]).unwrap();
        let arguments = arguments(dir.path(), &format!("-F DIR/config {given}"));
        for host in ["web01", "db1", "10.0.0.7"].into_iter().filter(|host| ours(&arguments, host).is_ok()) {
            let outcome = std::panic::catch_unwind(|| compare(&arguments, host));
            assert!(outcome.is_ok(), "seed {seed}:\n{}", texts.join("-- included\n"));
            compared += 1;
        }
    }
    assert!(compared > seeds, "most should be honoured, and {compared} were");
}

#[test]
fn the_systems_file_and_ansibles_usual_arguments_need_no_openssh() {
    let dir = tempfile::tempdir().unwrap();
    let default = "-C -o ControlMaster=auto -o ControlPersist=60s -o ControlPath=DIR/%C";
    compare(&arguments(dir.path(), default), "node1");
    write(dir.path(), "debian", "Host *\n SendEnv LANG LC_*\n HashKnownHosts yes\n GSSAPIAuthentication yes\n");
    compare(&arguments(dir.path(), &format!("-F DIR/debian {default}")), "node1");
}

#[test]
fn what_is_not_honoured_is_named() {
    let dir = tempfile::tempdir().unwrap();
    let _master = std::os::unix::net::UnixListener::bind(dir.path().join("node1-22")).unwrap();
    for (config, given, reason) in [
        ("ProxyCommand nc %h %p\nProxyJump other", "", "ProxyCommand"),
        ("PKCS11Provider /usr/lib/card.so", "", "PKCS11Provider"),
        ("SecurityKeyProvider /usr/lib/fido.so", "", "SecurityKeyProvider"),
        ("ForwardAgent yes", "", "ForwardAgent"),
        ("", "-A", "-A"),
        ("", "-L 1:a:2", "-L"),
        ("", "-o", "no value"),
        ("", "stray", "not an option"),
        ("CheckHostIP yes", "", "CheckHostIP"),
        ("RevokedHostKeys /etc/revoked", "", "RevokedHostKeys"),
        ("VerifyHostKeyDNS ask", "", "VerifyHostKeyDNS"),
        ("BindAddress 127.0.0.2", "", "BindAddress"),
        ("CanonicalizeHostname yes", "", "CanonicalizeHostname"),
        ("PreferredAuthentications gssapi-with-mic", "", "PreferredAuthentications"),
        ("KexAlgorithms diffie-hellman-group16-sha512,curve25519-sha256", "", "KexAlgorithms"),
        ("Ciphers aes256-ctr,aes256-typo", "", "Ciphers"),
        ("MACs umac-128-etm@openssh.com", "", "MACs"),
        ("StrictHostKeyChecking maybe", "", "StrictHostKeyChecking"),
        ("Port 0", "", "Port"),
        ("Match exec true\n User a", "", "Match exec"),
        ("Host other\n Hots node1\n Port 1", "", "Hots"),
        ("User \"open", "", "line 1"),
        ("IdentityFile %Z", "", "token"),
        ("Include DIR/config", "", "deeply"),
        ("ProxyJump other", "", "circle"),
        ("Host other\n ProxyCommand true", "-J other", "at its jump host, ProxyCommand"),
        ("ControlPath DIR/%h-%p", "", "shared connection"),
    ] {
        write(dir.path(), "config", config);
        let said = ours(&arguments(dir.path(), &format!("-F DIR/config {given}")), "node1").unwrap_err();
        assert!(said.contains(reason), "{config} {given}: {said}");
    }
}
