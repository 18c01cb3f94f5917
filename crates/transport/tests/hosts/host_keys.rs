//! The built-in client's verdict on a host's key, beside OpenSSH's own.

use std::process::Command;

use callsheet_connection::{Link, Ssh};
use callsheet_transport::Client;

use crate::rig::{Notes, Rig, endpoint};

/// The server shows `ed`, `ec`, `rsa`, and certificates for `ed`: a good one on its own port, bad ones on others.
const KEYS: &str = r#"
    for key in ed other ca other_ca; do ssh-keygen -qt ed25519 -N '' -f $key; done
    ssh-keygen -qt ecdsa -N '' -f ec; ssh-keygen -qt rsa -b 2048 -N '' -f rsa
    sign() { name=$1; shift; cp ed.pub $name.pub; ssh-keygen -qs ca -I $name -h "$@" $name.pub; }
    sign good -n $HOST,alias; sign expired -n $HOST -V 20010101:20020101; sign misnamed -n elsewhere
    sign critical -n $HOST -O critical:unknown
"#;

struct Trial {
    rig: Rig,
}

impl Trial {
    fn new() -> Self {
        let rig = Rig::new();
        rig.here(KEYS);
        for name in ["ed", "ec", "rsa", "good-cert.pub", "expired-cert.pub", "misnamed-cert.pub", "critical-cert.pub"] {
            rig.on_host(&format!("umask 77; echo '{}' >/etc/ssh/{name}", rig.here(&format!("cat {name}"))));
        }
        Self { rig }
    }

    /// Serves with these keys from now on.
    fn serve(&self, keys: &str, certificate: Option<&str>) {
        let mut lines: Vec<_> = keys.split(' ').map(|key| format!("HostKey /etc/ssh/{key}")).collect();
        lines.extend(certificate.map(|name| format!("HostCertificate /etc/ssh/{name}-cert.pub")));
        self.rig.reconfigure("/^Host[KC]/d", &lines.join("\n"));
    }

    /// `known` is a script that prints the file; in it, `line NAMES KEY` prints one line.
    fn check(&self, known: &str, options: &str, expected: bool) {
        let rig = &self.rig;
        let line = r#"line() { echo "$1 $(cut -d' ' -f1,2 $2.pub)"; }; NAME="[$HOST]:$PORT""#;
        let hash = "if [ -n \"$HASH\" ]; then ssh-keygen -qHf ours >/dev/null 2>&1; fi";
        rig.here(&format!("{line}; {{ {known}; }} >ours; {hash}; cp ours theirs"));
        let ssh = |file: &str| Ssh {
            args: Some(format!("{options} -o BatchMode=yes -o UserKnownHostsFile={}", rig.path(file))),
            ..rig.ssh("root")
        };
        let Ssh { host, port, args, common_args, private_key_file, .. } = ssh("theirs");
        let mut real = Command::new("ssh");
        real.args(shlex::split(&format!("-n {} {common_args}", args.unwrap())).unwrap());
        let real = real.args(["-p", &port.unwrap().to_string(), "-i", &private_key_file.unwrap(), &host, "true"]);
        let real = real.output().unwrap();
        let notes = Notes::default();
        let ours = rig.transport_for(Client::Builtin, &notes).raw(&endpoint(ssh("ours")), "true", b"", None);
        assert_eq!(real.status.success(), expected, "OpenSSH with {known} {options}: {real:?}");
        assert_eq!(ours.is_ok(), expected, "{known} {options}: {ours:?}");
        assert!(expected || format!("{ours:?}").contains("ost key"), "{known} {options}: {ours:?}");
        assert!(!notes.text().contains("OpenSSH"), "{known} {options}: {}", notes.text());
        let recorded = |file| {
            let names = "\"[$HOST]:$PORT\" $HOST alias";
            rig.here(&format!("for n in {names}; do ssh-keygen -qF $n -f {file} | sed 's/^|1|[^ ]*/hashed/'; done"))
        };
        assert_eq!(recorded("ours"), recorded("theirs"), "{known} {options}");
    }
}

const STRICT: &str = "-o StrictHostKeyChecking=yes";
const NEW: &str = "-o StrictHostKeyChecking=accept-new";
const LAX: &str = "-o StrictHostKeyChecking=no";

#[test]
fn plain_keys_get_opensshs_verdict() {
    let trial = Trial::new();
    trial.serve("ed ec rsa", None);
    for (known, expected) in [
        ("line $NAME ed", true),
        ("line $NAME other", false),
        ("line $NAME other; line a,$NAME,b ed", true),
        ("line $NAME ec", true),
        ("line $NAME rsa", true),
        ("line $NAME other; line $NAME ec", false),
        ("HASH=1; line elsewhere ed; line $NAME ed", true),
        ("HASH=1; line elsewhere ed; line $NAME rsa", true),
        ("HASH=1; line elsewhere ed", false),
        ("line '[127.*.?.1]:*' ed", true),
        ("line \"*,!$NAME,!$HOST\" ed", false),
        ("line \"*,!$NAME\" ed", true),
        ("line $HOST ed", true),
        ("line $HOST ed; line $NAME other", false),
        ("line [$HOST]:1 ed", false),
        ("line $NAME ed; line '@revoked *' ed", false),
        ("line $NAME ed; line '@revoked elsewhere' ed", true),
        ("line \"@cert-authority $NAME\" ed", false),
        (
            "echo '# a comment'; echo $NAME ssh-ed25519 AAAA; printf '\\377\\n'; line \" $NAME\" ed | sed 's/$/\\r/'",
            true,
        ),
    ] {
        trial.check(known, STRICT, expected);
    }
    trial.check("line alias ed", "-o HostKeyAlias=Alias", true);
    trial.check("line $NAME ed", "-o HostKeyAlias=alias", false);
    trial.check("line $NAME ed", "-o HostKeyAlgorithms=rsa-sha2-512", false);
    trial.check("line $NAME rsa", "-o RequiredRSASize=3000", false);
    trial.check("line $NAME ed >global", &format!("-o GlobalKnownHostsFile={}", trial.rig.path("global")), true);
}

#[test]
fn each_strictness_gets_opensshs_verdict_and_records_the_same() {
    let trial = Trial::new();
    trial.serve("ed rsa", None);
    for (options, verdicts) in [
        (STRICT, [false; 4]),
        ("-o StrictHostKeyChecking=ask", [false; 4]),
        (NEW, [true, false, false, false]),
        (LAX, [true; 4]),
    ] {
        let files = ["line elsewhere ed", "line $NAME other", "line $NAME ec", "line '@revoked *' ed"];
        files.into_iter().zip(verdicts).for_each(|(known, expected)| trial.check(known, options, expected));
    }
    trial.check("true", &format!("{NEW} -o HashKnownHosts=yes"), true);
    trial.check("true", &format!("{NEW} -o HostKeyAlias=alias"), true);
    trial.check("HASH=1; line elsewhere rsa", NEW, true);
    trial.check("HASH=1; line $NAME other", NEW, false);
}

#[test]
fn certificates_get_opensshs_verdict() {
    let trial = Trial::new();
    let authority = "line '@cert-authority *' ca";
    trial.serve("ed ec", Some("good"));
    for (known, expected) in [
        (authority, true),
        ("line \"@cert-authority $HOST\" ca", true),
        ("line '@cert-authority elsewhere' ca", false),
        ("line '@cert-authority *' other_ca", false),
        ("line '*' ca", false),
        ("line $NAME ed", true),
        ("line $NAME ec", true),
        ("line '@cert-authority *' ca; line $NAME other", true),
        ("line '@cert-authority *' ca; line '@revoked *' ca; line $NAME ed", false),
        ("line '@cert-authority *' ca; line '@revoked *' ed", false),
    ] {
        trial.check(known, STRICT, expected);
    }
    trial.check(authority, "-o HostKeyAlias=alias", true);
    trial.check(authority, "-o HostKeyAlias=unnamed", false);
    trial.check("true", NEW, true);
    for bad in ["expired", "misnamed", "critical"] {
        trial.serve("ed", Some(bad));
        trial.check(authority, STRICT, false);
        trial.check(&format!("{authority}; line $NAME ed"), STRICT, true);
    }
}
