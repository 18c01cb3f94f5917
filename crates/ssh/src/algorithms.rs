//! The algorithms on offer: those that the configuration allows and russh has, in the configuration's order.

use crate::pattern;
use crate::resolve::Resolved;

struct Kind {
    keyword: &'static str,
    default: &'static str,
    /// OpenSSH's other names. A policy may list them; a name that nobody knows is a mistake for ssh to report.
    unsupported: &'static str,
}

const EXCHANGES: Kind = Kind {
    keyword: "kexalgorithms",
    default: "mlkem768x25519-sha256 sntrup761x25519-sha512 sntrup761x25519-sha512@openssh.com curve25519-sha256 \
        curve25519-sha256@libssh.org",
    unsupported: "ecdh-sha2-nistp* diffie-hellman-group* mlkem*nistp*",
};
const CIPHERS: Kind = Kind {
    keyword: "ciphers",
    default: "aes256-gcm@openssh.com aes128-gcm@openssh.com chacha20-poly1305@openssh.com aes256-ctr aes192-ctr aes128-ctr",
    unsupported: "aes???-cbc 3des-cbc",
};
const MACS: Kind = Kind {
    keyword: "macs",
    default: "hmac-sha2-256-etm@openssh.com hmac-sha2-512-etm@openssh.com hmac-sha2-256 hmac-sha2-512",
    unsupported: "umac-*@openssh.com hmac-sha1* hmac-md5*",
};
const KEYS: Kind = Kind {
    keyword: "hostkeyalgorithms",
    default: "ssh-ed25519-cert-v01@openssh.com ecdsa-sha2-nistp256-cert-v01@openssh.com \
        ecdsa-sha2-nistp384-cert-v01@openssh.com ecdsa-sha2-nistp521-cert-v01@openssh.com \
        rsa-sha2-512-cert-v01@openssh.com rsa-sha2-256-cert-v01@openssh.com \
        ssh-ed25519 ecdsa-sha2-nistp256 ecdsa-sha2-nistp384 ecdsa-sha2-nistp521 rsa-sha2-512 rsa-sha2-256",
    unsupported: "sk-*@openssh.com webauthn-sk-*@openssh.com ssh-rsa ssh-dss ssh-???-cert-v01@openssh.com",
};
pub const CERTIFIED: &str = "-cert-v01@openssh.com";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Algorithms {
    pub exchanges: Vec<&'static str>,
    pub ciphers: Vec<&'static str>,
    pub macs: Vec<&'static str>,
    pub host_keys: Vec<&'static str>,
    /// Whether the user's order of `host_keys` stands, whatever keys are known.
    pub is_ordered: bool,
    pub user_keys: Vec<&'static str>,
    pub authorities: Vec<&'static str>,
}

impl Algorithms {
    pub fn new(found: &Resolved) -> Result<Self, String> {
        // What we would negotiate in its place might be weaker.
        for kind in [EXCHANGES, CIPHERS] {
            let first_choice = |policy: &str| policy.trim_start_matches('^').split(',').next().map(str::to_owned);
            found.read(kind.keyword, |policy| {
                first_choice(policy).filter(|name| name.starts_with(['+', '-']) || kind.ours().any(|ours| ours == name))
            })?;
        }
        Ok(Self {
            exchanges: EXCHANGES.allowed(found)?,
            ciphers: CIPHERS.allowed(found)?,
            macs: MACS.allowed(found)?,
            host_keys: KEYS.allowed(found)?,
            is_ordered: found.values(KEYS.keyword).iter().any(|policy| !policy.starts_with(['+', '-'])),
            user_keys: Kind { keyword: "pubkeyacceptedalgorithms", ..KEYS }.allowed(found)?,
            authorities: Kind { keyword: "casignaturealgorithms", ..KEYS }.allowed(found)?,
        })
    }
}

impl Kind {
    fn ours(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.default.split(' ')
    }

    fn allowed(&self, found: &Resolved) -> Result<Vec<&'static str>, String> {
        let chosen = found.read(self.keyword, |policy| self.under(policy).filter(|names| !names.is_empty()))?;
        Ok(chosen.unwrap_or_else(|| self.ours().collect()))
    }

    fn under(&self, policy: &str) -> Option<Vec<&'static str>> {
        if let Some(removed) = policy.strip_prefix('-') {
            return Some(self.ours().filter(|name| !pattern::selects(removed.split(','), name)).collect());
        }
        let mut names: Vec<_> = self.ours().filter(|_| policy.starts_with('+')).collect();
        for wanted in policy.trim_start_matches(['+', '^']).split(',') {
            let ours: Vec<_> = self.ours().filter(|name| pattern::matches(wanted, name)).collect();
            if ours.is_empty() && !pattern::selects(self.unsupported.split(' '), wanted) {
                return None;
            }
            names.extend(ours);
        }
        names.extend(self.ours().filter(|_| policy.starts_with('^')));
        let mut seen = std::collections::HashSet::new();
        names.retain(|name| seen.insert(*name));
        Some(names)
    }
}

/// The type of key, as `known_hosts` names it, that signs under an algorithm.
pub fn key_type(algorithm: &str) -> &str {
    if algorithm.starts_with("rsa-") { "ssh-rsa" } else { algorithm.trim_end_matches(CERTIFIED) }
}
