//! A host's options, understood. An error says why the host needs OpenSSH.

use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use russh::MethodKind;
use sha1::{Digest, Sha1};

use crate::algorithms::Algorithms;
use crate::files::Account;
use crate::pattern;
use crate::resolve::{Configs, Resolved, substitute};
use crate::route::{MAX_JUMPS, last_jump};
use crate::syntax::CommandLine;

const DEFAULT_KEYS: [&str; 7] = ["rsa", "ecdsa", "ecdsa_sk", "ed25519", "ed25519_sk", "xmss", "dsa"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Strictness {
    Yes,
    Ask,
    AcceptNew,
    No,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Settings {
    pub host: String,
    pub port: u16,
    pub user: String,
    /// Whether only IPv6 (`true`) or only IPv4 may be used.
    pub only_ipv6: Option<bool>,
    pub jump: Option<Box<Settings>>,
    pub connect_timeout: Option<Duration>,
    pub alive_interval: Option<Duration>,
    pub alive_count: u32,
    pub tcp_keepalive: bool,
    pub algorithms: Algorithms,
    pub min_rsa_bits: u32,
    pub host_keys: HostKeySettings,
    pub auth: AuthSettings,
    /// Whether ssh would be kept from asking the user anything.
    pub is_batch: bool,
    pub environment: Vec<(String, String)>,
}

/// How the host is recognised.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostKeySettings {
    pub strictness: Strictness,
    pub alias: Option<String>,
    pub user_files: Vec<PathBuf>,
    pub global_files: Vec<PathBuf>,
    pub hashes: bool,
}

/// How the user logs in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AuthSettings {
    /// The names of those to try, in order.
    pub methods: Vec<&'static str>,
    pub key_files: Vec<PathBuf>,
    pub certificate_files: Vec<PathBuf>,
    pub only_key_files: bool,
    pub agent: Option<PathBuf>,
}

pub struct ConfigSource<'a> {
    pub configs: &'a Configs,
    pub account: &'a Account,
}

impl ConfigSource<'_> {
    pub fn settings(&self, arguments: &[String], host: &str) -> Result<Settings, String> {
        if *IS_FIPS {
            return Err("this machine is in FIPS mode".into());
        }
        self.hop(&CommandLine::parse(arguments)?, host, 0)
    }

    fn hop(&self, command: &CommandLine, host: &str, depth: usize) -> Result<Settings, String> {
        if host.contains(['@', '/']) || host.starts_with('-') {
            return Err("its name is neither a plain one nor an address".into());
        }
        let found = self.configs.resolve(self.account, command, host)?;
        found.check_allowed()?;
        let reader = SettingsReader::new(&found)?;
        reader.check_no_shared_connection()?;
        if (reader.flag("gssapiauthentication", false)? || reader.flag("gssapikeyexchange", false)?) && *HAS_TICKET {
            return Err("GSSAPI is on, and there is a Kerberos ticket".into());
        }
        let mut settings = reader.settings()?;
        let route = found.read("proxyjump", |route| substitute(route, |token| reader.token(token)))?;
        if let Some(route) = route.filter(|route| !route.eq_ignore_ascii_case("none")) {
            let mut jump = self.jump(command, &route, depth + 1).map_err(|why| format!("at its jump host, {why}"))?;
            jump.connect_timeout = jump.connect_timeout.or(settings.connect_timeout);
            settings.jump = Some(Box::new(jump));
        }
        Ok(settings)
    }

    fn jump(&self, outer: &CommandLine, route: &str, depth: usize) -> Result<Settings, String> {
        if depth > MAX_JUMPS {
            return Err("ProxyJump goes round in a circle".into());
        }
        let (command, host) = last_jump(outer, route);
        self.hop(&command, host, depth)
    }
}

static IS_FIPS: LazyLock<bool> =
    LazyLock::new(|| std::fs::read("/proc/sys/crypto/fips_enabled").is_ok_and(|mode| mode.starts_with(b"1")));

static HAS_TICKET: LazyLock<bool> = LazyLock::new(|| {
    let named = std::env::var("KRB5CCNAME").ok();
    let cache = named.unwrap_or_else(|| format!("/tmp/krb5cc_{}", rustix::process::getuid().as_raw()));
    let file = cache.trim_start_matches("FILE:");
    // Only Kerberos's own tool can look into a keyring or a daemon.
    let listed = std::process::Command::new("klist").arg("-s").output().map(|it| it.status.success());
    listed.unwrap_or_else(|_| file.contains(':') || PathBuf::from(file).exists())
        || std::env::var_os("KRB5_CLIENT_KTNAME").is_some()
});

struct SettingsReader<'a> {
    found: &'a Resolved<'a>,
    host: String,
    port: u16,
}

impl<'a> SettingsReader<'a> {
    fn new(found: &'a Resolved<'a>) -> Result<Self, String> {
        let port = found.read("port", |port| port.parse().ok().filter(|port| *port > 0))?;
        Ok(Self { found, host: found.hostname()?, port: port.unwrap_or(22) })
    }

    fn settings(&self) -> Result<Settings, String> {
        let is_plain = |user: &str| !user.is_empty() && !user.starts_with('-') && !user.contains(['%', '$']);
        self.found.read("user", |user| is_plain(user).then_some(()))?;
        let is_batch = self.flag("batchmode", false)?;
        Ok(Settings {
            host: self.host.clone(),
            port: self.port,
            user: self.found.user().to_owned(),
            only_ipv6: self.choice(
                "addressfamily",
                None,
                &[("any", None), ("inet", Some(false)), ("inet6", Some(true))],
            )?,
            jump: None,
            connect_timeout: self.time("connecttimeout", 0)?,
            alive_interval: self.time("serveraliveinterval", 30)?,
            alive_count: self.number("serveralivecountmax", 3)?,
            tcp_keepalive: self.flag("tcpkeepalive", true)?,
            algorithms: Algorithms::new(self.found)?,
            min_rsa_bits: self.number("requiredrsasize", 1024)?.max(1024),
            host_keys: self.host_keys()?,
            auth: self.auth(is_batch)?,
            is_batch,
            environment: self.environment()?,
        })
    }

    fn host_keys(&self) -> Result<HostKeySettings, String> {
        use Strictness::{AcceptNew, Ask, No, Yes};
        let levels = [
            ("yes", Yes),
            ("true", Yes),
            ("ask", Ask),
            ("accept-new", AcceptNew),
            ("no", No),
            ("off", No),
            ("false", No),
        ];
        if self.found.values("globalknownhostsfile").iter().any(|file| file.contains(['%', '$'])) {
            return Err("GlobalKnownHostsFile has a token".into());
        }
        let both = |stem: &str| [stem.to_owned(), format!("{stem}2")];
        Ok(HostKeySettings {
            strictness: self.choice("stricthostkeychecking", Ask, &levels)?,
            alias: self.found.read("hostkeyalias", |alias| Some(alias.to_ascii_lowercase()))?,
            user_files: self.paths("userknownhostsfile", &both("~/.ssh/known_hosts"))?,
            global_files: self.paths("globalknownhostsfile", &both("/etc/ssh/ssh_known_hosts"))?,
            hashes: self.flag("hashknownhosts", false)?,
        })
    }

    fn auth(&self, is_batch: bool) -> Result<AuthSettings, String> {
        let prompts = !is_batch && self.number("numberofpasswordprompts", 3)? > 0;
        let ours = [
            (MethodKind::PublicKey, self.flag("pubkeyauthentication", true)?),
            (MethodKind::KeyboardInteractive, prompts && self.flag("kbdinteractiveauthentication", true)?),
            (MethodKind::Password, prompts && self.flag("passwordauthentication", true)?),
        ];
        let ours: Vec<&str> = ours.iter().filter(|(_, is_on)| *is_on).map(|(method, _)| method.into()).collect();
        let preferred = self.found.read("preferredauthentications", |list| {
            let methods = list.split(',').filter_map(|name| ours.iter().copied().find(|ours| *ours == name));
            Some(methods.collect::<Vec<_>>()).filter(|methods| !methods.is_empty())
        })?;
        let from = |variable: &str| std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
        let agent = self.found.read("identityagent", |agent| match agent {
            "none" => Some(None),
            "SSH_AUTH_SOCK" => Some(from(agent)),
            _ if agent.starts_with('$') && !agent.starts_with("${") => Some(from(&agent[1..])),
            _ => self.path(agent).map(Some),
        })?;
        Ok(AuthSettings {
            methods: preferred.unwrap_or(ours),
            key_files: self.paths("identityfile", &DEFAULT_KEYS.map(|kind| format!("~/.ssh/id_{kind}")))?,
            certificate_files: self.paths("certificatefile", &[])?,
            only_key_files: self.flag("identitiesonly", false)?,
            agent: agent.unwrap_or_else(|| from("SSH_AUTH_SOCK")),
        })
    }

    fn environment(&self) -> Result<Vec<(String, String)>, String> {
        let mut sent = Vec::new();
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy();
            if self.found.values("sendenv").iter().any(|wanted| pattern::matches(wanted, &name)) {
                let value = value.into_string().map_err(|_| "SendEnv names a variable that is not UTF-8")?;
                sent.push((name.into_owned(), value));
            }
        }
        let passed_on = sent.len();
        for pair in self.found.values("setenv") {
            // Whether tokens are expanded here depends on OpenSSH's version.
            let pair = pair.split_once('=').filter(|_| !pair.contains('%') && !pair.contains("${"));
            let (name, value) = pair.ok_or("SetEnv has a token, or no `=`")?;
            if sent[passed_on..].iter().all(|(earlier, _)| earlier != name) {
                sent.push((name.to_owned(), value.to_owned()));
            }
        }
        Ok(sent)
    }

    /// A master may hold a login that cannot be repeated, such as one with a second factor.
    fn check_no_shared_connection(&self) -> Result<(), String> {
        let jump = self.found.values("proxyjump").concat();
        // Newer versions of OpenSSH count the jump host into `%C`.
        let sockets = self.found.read("controlpath", |path| {
            Some([self.path(path)?, self.path(&path.replace("%C", &self.connection_hash(&jump)))?])
        })?;
        let is_open = |path: &PathBuf| path.metadata().is_ok_and(|it| it.file_type().is_socket());
        if sockets.iter().flatten().any(is_open) {
            Err("its ControlPath has a shared connection".into())
        } else {
            Ok(())
        }
    }

    fn choice<T: Copy>(&self, keyword: &str, default: T, choices: &[(&str, T)]) -> Result<T, String> {
        let meaning = |value: &str| choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value)).map(|it| it.1);
        Ok(self.found.read(keyword, meaning)?.unwrap_or(default))
    }

    fn flag(&self, keyword: &str, default: bool) -> Result<bool, String> {
        self.choice(keyword, default, &[("yes", true), ("true", true), ("no", false), ("false", false)])
    }

    fn number(&self, keyword: &str, default: u32) -> Result<u32, String> {
        Ok(self.found.read(keyword, |number| number.parse().ok())?.unwrap_or(default))
    }

    fn time(&self, keyword: &str, default: u32) -> Result<Option<Duration>, String> {
        let seconds = self.found.read(keyword, seconds)?.unwrap_or(default);
        Ok((seconds > 0).then(|| Duration::from_secs(seconds.into())))
    }

    fn paths(&self, keyword: &str, default: &[String]) -> Result<Vec<PathBuf>, String> {
        let names = Some(self.found.values(keyword)).filter(|names| !names.is_empty()).unwrap_or(default);
        let paths = names.iter().filter(|name| !name.eq_ignore_ascii_case("none")).map(|name| self.path(name));
        paths.collect::<Option<_>>().ok_or_else(|| format!("{keyword} has a token that OpenSSH must expand"))
    }

    fn path(&self, name: &str) -> Option<PathBuf> {
        let mut rest = name;
        let mut path = String::new();
        if let Some(after) = name.strip_prefix('~') {
            rest = Some(after).filter(|after| after.starts_with('/'))?;
            path += self.found.account.home.trim_end_matches('/');
        }
        while let Some((before, after)) = rest.split_once("${") {
            let (variable, after) = after.split_once('}')?;
            path += &(substitute(before, |token| self.token(token))? + &std::env::var(variable).ok()?);
            rest = after;
        }
        Some((path + &substitute(rest, |token| self.token(token))?).into())
    }

    fn token(&self, token: char) -> Option<String> {
        let account = self.found.account;
        Some(match token {
            'C' => self.connection_hash(""),
            'L' => local_name().split('.').next()?.to_owned(),
            'd' => account.home.clone(),
            'h' => self.host.clone(),
            'i' => account.uid.to_string(),
            'k' => self.found.values("hostkeyalias").first().map_or(self.found.alias.into(), |it| it.to_lowercase()),
            'l' => local_name(),
            'n' => self.found.alias.to_owned(),
            'p' => self.port.to_string(),
            'r' => self.found.user().to_owned(),
            'u' => account.name.clone(),
            _ => return None,
        })
    }

    fn connection_hash(&self, jump: &str) -> String {
        hex::encode(Sha1::digest(format!("{}{}{}{}{jump}", local_name(), self.host, self.port, self.found.user())))
    }
}

fn local_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Reads a time such as `90` or `1m30s`.
fn seconds(text: &str) -> Option<u32> {
    let units = [('s', 1), ('m', 60), ('h', 3600), ('d', 86400), ('w', 604_800)];
    text.to_ascii_lowercase().split_inclusive(char::is_alphabetic).try_fold(0_u32, |total, part| {
        let (count, unit) =
            units.iter().find_map(|(unit, size)| Some((part.strip_suffix(*unit)?, *size))).unwrap_or((part, 1));
        total.checked_add(count.parse::<u32>().ok()?.checked_mul(unit)?)
    })
}
