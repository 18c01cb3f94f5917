//! Which options hold for a host: the command line, then the user's `ssh_config`, then the system's.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::files::{Account, Cache};
use crate::keywords::Support;
use crate::pattern;
use crate::syntax::{CommandLine, File, Line};

const SYSTEM_DIR: &str = "/etc/ssh";
const MAX_INCLUDE_DEPTH: usize = 16;

#[derive(Default)]
pub struct Configs(Cache<Result<File, String>>);

pub struct Resolved<'a> {
    pub account: &'a Account,
    /// The host as it was asked for.
    pub alias: &'a str,
    first: HashMap<String, Arc<Line>>,
    /// The options that add up.
    lists: HashMap<String, Vec<String>>,
}

struct Reader<'a> {
    configs: &'a Configs,
    found: Resolved<'a>,
    /// What `Host` lines are compared with.
    host: String,
    is_final: bool,
    wants_final: bool,
}

#[derive(Clone, Copy)]
struct FileContext {
    is_users: bool,
    /// ssh refuses such a file if others can write to it.
    is_guarded: bool,
    depth: usize,
}

impl Configs {
    pub fn resolve<'a>(
        &'a self,
        account: &'a Account,
        command: &CommandLine,
        alias: &'a str,
    ) -> Result<Resolved<'a>, String> {
        let found = Resolved { account, alias, first: HashMap::new(), lists: HashMap::new() };
        let mut reader = Reader { configs: self, found, host: alias.to_owned(), is_final: false, wants_final: false };
        command.lines.iter().try_for_each(|line| reader.found.apply(line))?;
        reader.read_all(command.file.as_deref())?;
        reader.host = reader.found.hostname()?;
        reader.found.first.insert("hostname".into(), Line::new("HostName", vec![reader.host.replace('%', "%%")]));
        if reader.wants_final {
            reader.is_final = true;
            reader.read_all(command.file.as_deref())?;
        }
        Ok(reader.found)
    }
}

impl Reader<'_> {
    fn read_all(&mut self, chosen: Option<&str>) -> Result<(), String> {
        let place = |is_users, is_guarded| FileContext { is_users, is_guarded, depth: 0 };
        match chosen {
            Some(file) if file.eq_ignore_ascii_case("none") => Ok(()),
            Some(file) if !Path::new(file).exists() => Err(format!("{file} is missing")),
            Some(file) => self.read(Path::new(file), place(true, false)),
            None => {
                self.read(&Path::new(&self.found.account.home).join(".ssh/config"), place(true, true))?;
                self.read(&Path::new(SYSTEM_DIR).join("ssh_config"), place(false, false))
            }
        }
    }

    fn read(&mut self, path: &Path, place: FileContext) -> Result<(), String> {
        let problem = |why: &str| format!("in {}, {why}", path.display());
        let file = match self.configs.0.get(path, |text, _| File::parse(text)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            file => file.map_err(|error| problem(&error.to_string()))?,
        };
        let file = file.as_ref().as_ref().map_err(|why| problem(why))?;
        let is_safe = |it: std::fs::Metadata| [0, self.found.account.uid].contains(&it.uid()) && it.mode() & 0o22 == 0;
        if place.is_guarded && !path.metadata().is_ok_and(is_safe) {
            return Err(format!("others can write to {}", path.display()));
        }
        for block in file.candidates(&self.host.clone()) {
            if block.head.as_ref().map_or(Ok(true), |head| self.holds(head))? {
                for line in &block.lines {
                    if line.keyword == "include" { self.include(line, place)? } else { self.found.apply(line)? }
                }
            }
        }
        file.unknown.iter().try_for_each(|line| self.found.apply(line))
    }

    fn include(&mut self, line: &Line, place: FileContext) -> Result<(), String> {
        if place.depth >= MAX_INCLUDE_DEPTH {
            return Err("Include nests too deeply".into());
        }
        let home = Path::new(&self.found.account.home);
        for name in &line.values {
            let path = match name.strip_prefix("~/") {
                Some(rest) if place.is_users => home.join(rest),
                _ if name.starts_with('~') || name.contains(['[', '%', '$', '\\']) => {
                    return Err("an Include has a pattern or token that OpenSSH must expand".into());
                }
                _ if place.is_users => home.join(".ssh").join(name),
                _ => Path::new(SYSTEM_DIR).join(name),
            };
            if place.is_users && !name.starts_with('/') && std::env::home_dir().is_some_and(|other| other != home) {
                return Err("an Include is relative to a home, and $HOME is not this account's".into());
            }
            let inner = FileContext { is_guarded: true, depth: place.depth + 1, ..place };
            glob(&path).iter().try_for_each(|path| self.read(path, inner))?;
        }
        Ok(())
    }

    fn holds(&mut self, head: &Line) -> Result<bool, String> {
        if head.keyword == "host" {
            return Ok(pattern::selects(head.values.iter().map(String::as_str), &self.host));
        }
        let (mut words, mut holds) = (head.values.iter(), true);
        while let Some(word) = words.next() {
            let criterion = word.trim_start_matches('!').to_ascii_lowercase();
            let mut among = |text: &str, folds: bool| {
                let fold = |text: &str| if folds { text.to_ascii_lowercase() } else { text.to_owned() };
                let list = words.next().filter(|_| !criterion.contains('=')).ok_or("a Match line needs OpenSSH")?;
                Ok::<_, String>(pattern::selects(fold(list).split(','), &fold(text)))
            };
            let is_met = match criterion.as_str() {
                "all" => true,
                "final" | "canonical" => self.is_final,
                "host" => among(&self.found.hostname()?, true)?,
                "originalhost" => among(self.found.alias, true)?,
                "user" => among(self.found.user(), false)?,
                "localuser" => among(&self.found.account.name, false)?,
                // It can no longer change the outcome.
                _ if !holds => among("", false)?,
                _ => return Err(format!("Match {} is used", criterion.split('=').next().unwrap_or_default())),
            };
            self.wants_final |= criterion == "final";
            holds &= is_met != word.starts_with('!');
        }
        Ok(holds)
    }
}

fn glob(path: &Path) -> Vec<PathBuf> {
    let mut found = vec![PathBuf::new()];
    for part in path {
        let Some(wanted) = part.to_str().filter(|part| part.contains(['*', '?'])) else {
            found.iter_mut().for_each(|path| path.push(part));
            continue;
        };
        let is_wanted =
            |name: &str| pattern::matches(wanted, name) && (wanted.starts_with('.') || !name.starts_with('.'));
        let entries = found.iter().flat_map(std::fs::read_dir).flatten().flatten();
        found = entries.filter(|it| is_wanted(&it.file_name().to_string_lossy())).map(|it| it.path()).collect();
    }
    found.sort_by(|one, other| one.as_os_str().cmp(other.as_os_str()));
    found
}

impl Resolved<'_> {
    fn apply(&mut self, line: &Arc<Line>) -> Result<(), String> {
        match line.keyword.as_str() {
            _ if line.support == Support::Unknown => {
                let ignored = self.values("ignoreunknown").concat().to_ascii_lowercase();
                if !pattern::selects(ignored.split(','), &line.keyword) {
                    return Err(format!("the option {} is unknown", line.written));
                }
            }
            "identityfile" | "certificatefile" | "sendenv" => {
                let list = self.lists.entry(line.keyword.clone()).or_default();
                for value in &line.values {
                    match value.strip_prefix('-').filter(|_| line.keyword == "sendenv") {
                        Some(withdrawn) => list.retain(|name| !pattern::matches(withdrawn, name)),
                        None if list.contains(value) => {}
                        None => list.push(value.clone()),
                    }
                }
            }
            "proxyjump" if self.first.contains_key("proxycommand") => {}
            "proxycommand" if self.first.contains_key("proxyjump") => {}
            _ => _ = self.first.entry(line.keyword.clone()).or_insert_with(|| line.clone()),
        }
        Ok(())
    }

    /// Fails if an option asks for something that the built-in client lacks.
    pub fn check_allowed(&self) -> Result<(), String> {
        let is_allowed = |line: &Line| match (line.support, &line.values[..]) {
            (Support::Honoured | Support::Harmless, _) => true,
            (Support::OnlyAs(off), [value]) => value.eq_ignore_ascii_case(off) || off == "no" && value == "false",
            _ => false,
        };
        let refused = self.first.values().filter(|line| !is_allowed(line)).map(|line| &line.written).min();
        refused.map_or(Ok(()), |keyword| Err(format!("{keyword} is set")))
    }

    pub fn values(&self, keyword: &str) -> &[String] {
        self.first.get(keyword).map(|line| &line.values).or(self.lists.get(keyword)).map_or(&[], Vec::as_slice)
    }

    /// The option's one value as `parse` reads it, if it is set.
    pub fn read<T>(&self, keyword: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>, String> {
        let Some(line) = self.first.get(keyword) else { return Ok(None) };
        let value = if let [value] = &line.values[..] { parse(value) } else { None };
        value.map(Some).ok_or_else(|| format!("{} has a value that the built-in client lacks", line.written))
    }

    pub fn user(&self) -> &str {
        self.values("user").first().unwrap_or(&self.account.name)
    }

    pub fn hostname(&self) -> Result<String, String> {
        let named =
            self.read("hostname", |name| substitute(name, |token| (token == 'h').then(|| self.alias.into())))?;
        let name = named.unwrap_or_else(|| self.alias.to_owned()).to_ascii_lowercase();
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        // ssh rewrites short and octal addresses before it looks for their keys.
        let is_odd_address = name.starts_with("0x") || name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        match name.parse::<IpAddr>() {
            Ok(address) => Ok(address.to_string()),
            Err(_) if is_plain && !is_odd_address && !name.starts_with('-') => Ok(name),
            Err(_) => Err("its name is neither a plain one nor an address".into()),
        }
    }
}

/// Replaces each `%` token. `None` if one is unknown.
pub fn substitute(text: &str, meaning: impl Fn(char) -> Option<String>) -> Option<String> {
    let (mut result, mut letters) = (String::new(), text.chars());
    while let Some(letter) = letters.next() {
        match letter {
            '%' => result += &letters.next().and_then(|token| (token == '%').then(|| "%".into()).or(meaning(token)))?,
            _ => result.push(letter),
        }
    }
    Some(result)
}
