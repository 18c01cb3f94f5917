//! The way that a login takes, for the limits and defaults that callsheet adds to OpenSSH's own.

use crate::files::Account;
use crate::resolve::Configs;
use crate::syntax::CommandLine;

pub const MAX_JUMPS: usize = 8;

#[derive(Debug, PartialEq, Eq)]
pub struct Route {
    /// The first server that the login meets. `None` behind a `ProxyCommand`, which could lead anywhere.
    pub first_server: Option<String>,
    /// Whether the user has chosen a `ServerAliveInterval`.
    pub sets_keepalive: bool,
}

impl Route {
    pub(crate) fn find(configs: &Configs, account: &Account, command: &CommandLine, host: &str) -> Option<Self> {
        Self::through(configs, account, command, host, MAX_JUMPS)
    }

    fn through(configs: &Configs, account: &Account, command: &CommandLine, host: &str, jumps: usize) -> Option<Self> {
        let found = configs.resolve(account, command, host).ok()?;
        let set = |keyword| found.values(keyword).first().filter(|value| !value.eq_ignore_ascii_case("none"));
        let first_server = match (set("proxycommand"), set("proxyjump")) {
            (None, None) => Some(format!("{} {}", found.hostname().ok()?, set("port").map_or("22", String::as_str))),
            (None, Some(route)) if jumps > 0 => {
                let (command, jump) = last_jump(command, route);
                Self::through(configs, account, &command, jump, jumps - 1).and_then(|route| route.first_server)
            }
            _ => None,
        };
        Some(Self { first_server, sets_keepalive: !found.values("serveraliveinterval").is_empty() })
    }
}

/// The options and the name of the last host in a `ProxyJump`. As under OpenSSH, it gets nothing of `outer` but `-F`.
pub fn last_jump<'a>(outer: &CommandLine, route: &'a str) -> (CommandLine, &'a str) {
    let mut command = CommandLine { file: outer.file.clone(), lines: Vec::new() };
    let mut last = route;
    if let Some((earlier, rest)) = route.rsplit_once(',') {
        command.add("ProxyJump", earlier);
        last = rest;
    }
    last = last.strip_prefix("ssh://").unwrap_or(last);
    if let Some((user, rest)) = last.rsplit_once('@') {
        command.add("User", user);
        last = rest;
    }
    if let Some((rest, port)) = last.rsplit_once(':').filter(|_| !last.ends_with(']')) {
        command.add("Port", port);
        last = rest;
    }
    (command, last.trim_matches(['[', ']']))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_server_is_found_through_any_jumps() {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("config");
        let config = "Host inner\n ProxyJump me@gate:2200\n ForwardAgent yes\nHost deep\n ProxyJump inner\n\
            Host gate\n HostName gate.example\n ServerAliveInterval 5\nHost piped\n ProxyCommand nc %h %p\n\
            Match host asked exec true\n Port 1\n";
        std::fs::write(&file, config).unwrap();
        let client = crate::Client::default();
        for (host, arguments, expected) in [
            ("plain", "-p 2222", Some((Some("plain 2222"), false))),
            ("gate", "", Some((Some("gate.example 22"), true))),
            ("inner", "", Some((Some("gate.example 2200"), false))),
            ("deep", "-o ServerAliveInterval=0", Some((Some("gate.example 2200"), true))),
            ("plain", "-J gate,other", Some((Some("gate.example 22"), false))),
            ("plain", "-J piped", Some((None, false))),
            ("piped", "", Some((None, false))),
            ("asked", "", None),
        ] {
            let route = client.route(host, &shlex::split(&format!("-F {} {arguments}", file.display())).unwrap());
            let found = route.as_ref().map(|route| (route.first_server.as_deref(), route.sets_keepalive));
            assert_eq!(found, expected, "{host} {arguments}");
        }
    }
}
