//! Host patterns and `--limit`. A term is read as a node set only where Ansible's reading of it names nothing.

use std::collections::HashSet;

use callsheet_config::keys;
use callsheet_regex::{Regex, fnmatch};
use callsheet_source::{Diagnostic, Result, read_text};
use indexmap::IndexSet;

use crate::address::{is_number, parse_with_ranges};
use crate::graph::GroupId;
use crate::{HostId, Inventory, node_set};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    pub hosts: Vec<HostId>,
    /// The terms to warn of, because they name no host or group. `host_pattern_mismatch` is already applied.
    pub unmatched: Vec<String>,
}

impl Inventory {
    /// The hosts that a pattern names, whatever the limit is.
    pub fn select(&self, pattern: &str) -> Result<Selection> {
        self.select_all(&[pattern])
    }

    /// As [`Inventory::select`], for a list of patterns. Joining them with commas would change what a colon means.
    /// An empty list names no host.
    pub fn select_all(&self, patterns: &[impl AsRef<str>]) -> Result<Selection> {
        if patterns.is_empty() {
            return Ok(Selection { hosts: Vec::new(), unmatched: Vec::new() });
        }
        self.evaluate(&patterns.iter().flat_map(|pattern| self.terms(pattern.as_ref())).collect::<Vec<_>>())
    }

    /// The hosts that `--limit` allows. A term `@file` stands for that file's lines.
    pub fn limit(&self, pattern: &str) -> Result<Selection> {
        let mut terms = Vec::new();
        // A colon or blank in a lone file's name is part of it.
        let environment = self.options.config.environment();
        let is_one_file = pattern.strip_prefix('@').is_some_and(|file| environment.directory.join(file).is_file());
        for term in if is_one_file { vec![pattern] } else { self.terms(pattern) } {
            match term.strip_prefix('@') {
                Some(file) if environment.directory.join(file).is_dir() => {
                    return Err(Diagnostic::new(format!(
                        "{file} is a directory, and what --limit names with `@` must be a file"
                    )));
                }
                Some(file) => {
                    let text =
                        read_text(environment.directory.join(file)).map_err(|error| error.note("named by --limit"))?;
                    terms.extend(text.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned));
                    // An empty file must not come to mean `all`.
                    terms.push(String::new());
                }
                None => terms.push(term.to_owned()),
            }
        }
        if terms.iter().any(|term| !term.is_empty()) {
            terms.retain(|term| !term.is_empty());
        }
        self.evaluate(&terms.iter().map(String::as_str).collect::<Vec<_>>())
    }

    fn terms<'a>(&self, pattern: &'a str) -> Vec<&'a str> {
        // Eight numeric groups joined by colons look like one IPv6 address.
        let only_groups = || pattern.split(':').all(|name| self.graph.find_group(name).is_some());
        let parts = node_set::split_outside(pattern).into_iter();
        let parts: Vec<_> = parts
            .flat_map(|part| if self.has_meaning_when_split(part) { part.split(',').collect() } else { vec![part] })
            .collect();
        let terms: Vec<_> = if parts.len() > 1 {
            parts
        } else if parse_with_ranges(pattern).is_some() && !only_groups() {
            vec![pattern]
        } else {
            let mut in_brackets = false;
            let is_separator = |c: char| {
                in_brackets = c == '[' || in_brackets && c != ']';
                !in_brackets && (c == ':' || c.is_whitespace())
            };
            pattern.split(is_separator).collect()
        };
        terms.into_iter().map(str::trim).filter(|term| !term.is_empty()).collect()
    }

    /// Whether Ansible, which splits at every comma, finds a name among the pieces of what looks like a node set.
    fn has_meaning_when_split(&self, part: &str) -> bool {
        let is_known = |piece: &str| matches!(self.named(piece.trim().trim_start_matches(['&', '!'])), Ok(Some(_)));
        part.contains(',')
            && (part.trim_start_matches([' ', '&', '!']).starts_with('~') || part.split(',').any(is_known))
    }

    /// `None` unless the term is a node set that names some host.
    fn in_node_set(&self, term: &str, unmatched: &mut Vec<String>) -> Option<Vec<HostId>> {
        let limit = self.options.config.int(keys::CALLSHEET_MAX_RANGE_HOSTS).unwrap_or_default().max(1) as usize;
        let names = node_set::expand(term, limit)?;
        let hosts: Vec<_> = names.iter().filter_map(|name| self.graph.find(name)).collect();
        if hosts.is_empty() {
            return None;
        }
        // One warning is enough for a range that is far too wide.
        unmatched.extend(names.into_iter().find(|name| self.graph.find(name).is_none()));
        Some(hosts)
    }

    /// Unions first, then intersections, then exclusions, wherever they stand.
    fn evaluate(&self, terms: &[&str]) -> Result<Selection> {
        let mut unmatched = Vec::new();
        let mut unions: Vec<_> = terms.iter().copied().filter(|term| !term.starts_with(['&', '!'])).collect();
        if unions.is_empty() {
            unions.push("all");
        }
        let mut hosts = IndexSet::new();
        for term in unions.into_iter().filter(|term| !term.is_empty()) {
            match self.graph.find(term) {
                Some(host) => _ = hosts.insert(host),
                None => hosts.extend(self.matches(term, &mut unmatched)?),
            }
        }
        for term in terms.iter().filter_map(|term| term.strip_prefix('&')) {
            let allowed: HashSet<_> = self.matches(term, &mut unmatched)?.into_iter().collect();
            hosts.retain(|host| allowed.contains(host));
        }
        let mut excluded = HashSet::new();
        for term in terms.iter().filter_map(|term| term.strip_prefix('!')) {
            excluded.extend(self.matches(term, &mut unmatched)?);
        }
        match (self.options.config.text(keys::HOST_PATTERN_MISMATCH).as_deref(), unmatched.first()) {
            (Some("error"), Some(term)) => {
                let names = self.graph.groups.iter().map(|group| group.name.as_str());
                let names = names.chain(self.hosts().iter().map(|host| self.name(*host).as_str()));
                let error = Diagnostic::new(format!("Could not match supplied host pattern, ignoring: {term}"));
                return Err(error.suggest(term, names));
            }
            (Some("ignore"), _) => unmatched.clear(),
            _ => {}
        }
        Ok(Selection { hosts: hosts.into_iter().filter(|host| !excluded.contains(host)).collect(), unmatched })
    }

    fn matches(&self, term: &str, unmatched: &mut Vec<String>) -> Result<Vec<HostId>> {
        let (name, subscript) = split_subscript(term).map_or((term, None), |(name, part)| (name, Some(part)));
        // Only a node set keeps a comma, which a wildcard would take for one of a set of characters.
        let is_node_set = term.contains(',') && node_set::split_outside(term).len() == 1 && !term.starts_with('~');
        let Some(hosts) = (if is_node_set { None } else { self.named(name)? }) else {
            if let Some(hosts) = self.in_node_set(term, unmatched) {
                return Ok(hosts);
            }
            unmatched.push(name.to_owned());
            return Ok(Vec::new());
        };
        match subscript {
            Some(Subscript::Slice(first, last)) => {
                Ok(hosts.into_iter().take(last.saturating_add(1)).skip(first).collect())
            }
            Some(Subscript::Index(index)) if !hosts.is_empty() => {
                let index = usize::try_from(if index < 0 { index + hosts.len() as i64 } else { index });
                let host = index.ok().and_then(|index| hosts.get(index)).map(|host| vec![*host]);
                host.ok_or_else(|| Diagnostic::new(format!("No hosts matched the subscripted pattern '{term}'")))
            }
            _ => Ok(hosts),
        }
    }

    /// `None` if neither a group nor a host has such a name.
    fn named(&self, name: &str) -> Result<Option<Vec<HostId>>> {
        if !name.starts_with('~') && !name.contains(['*', '?', '[']) {
            let group = self.graph.find_group(name).filter(|group| self.graph.group(*group).name.as_str() == name);
            let mut hosts = group.map(|group| self.members(group).to_vec()).unwrap_or_default();
            hosts.extend(self.graph.find(name).filter(|_| group.is_none() || name.contains('.')));
            if hosts.is_empty() {
                hosts.extend(self.graph.localhost(name));
            }
            return Ok((group.is_some() || !hosts.is_empty()).then_some(hosts));
        }
        let invalid = |error| Diagnostic::new(format!("Invalid host list pattern: {name}: {error}"));
        let regex = name.strip_prefix('~').map(Regex::new).transpose().map_err(invalid)?;
        let fits = |text: &str| regex.as_ref().map_or_else(|| Ok(fnmatch(name, text)), |regex| regex.is_match(text));
        let (mut hosts, mut any_group) = (Vec::new(), false);
        for (id, group) in self.graph.groups.iter().enumerate() {
            if fits(&group.name).map_err(invalid)? {
                hosts.extend(self.members(GroupId(id)));
                any_group = true;
            }
        }
        for &host in self.hosts() {
            hosts.extend(fits(self.name(host)).map_err(invalid)?.then_some(host));
        }
        Ok((any_group || !hosts.is_empty()).then_some(hosts))
    }
}

enum Subscript {
    Index(i64),
    /// Both ends are included.
    Slice(usize, usize),
}

fn split_subscript(term: &str) -> Option<(&str, Subscript)> {
    let (name, inside) = term.strip_suffix(']').filter(|_| !term.starts_with('~'))?.rsplit_once('[')?;
    let subscript = match inside.split_once([':', '-']) {
        _ if is_number(inside.strip_prefix('-').unwrap_or(inside)) => Subscript::Index(inside.parse().ok()?),
        Some((first, "")) => Subscript::Slice(first.parse().ok()?, usize::MAX),
        Some((first, last)) => match (first.parse().ok()?, last.parse().ok()?) {
            // Ansible takes an end of 0 for none given, so `[2:0]` is `[2]`.
            (first, 0) => Subscript::Slice(first, first),
            (first, last) => Subscript::Slice(first, last),
        },
        None => return None,
    };
    (!name.is_empty()).then_some((name, subscript))
}
