//! What dpkg has installed, read from its database, and what apt has on offer.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::disk;
use crate::prelude::*;

pub(super) fn field<'a>(stanza: &'a str, name: &str) -> Option<&'a str> {
    stanza.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
}

pub(super) struct Entry {
    pub name: String,
    pub version: String,
    pub architecture: String,
    pub section: String,
    /// The last word of its status, such as `installed` or `config-files`.
    pub state: String,
    /// Its whole paragraph in the database.
    pub stanza: String,
}

impl Entry {
    pub fn is_installed(&self) -> bool {
        self.state == "installed"
    }

    /// Even half installed, or unpacked.
    pub fn has_files(&self) -> bool {
        !["not-installed", "config-files"].contains(&&*self.state)
    }

    /// Whether dpkg lists any file for it, as it does for configuration that outlived the package.
    pub fn left_files(&self) -> bool {
        let names = [self.name.clone(), format!("{}:{}", self.name, self.architecture)];
        names.iter().any(|name| disk::read_trimmed(format!("/var/lib/dpkg/info/{name}.list")).is_some())
    }
}

pub(super) struct Database {
    pub entries: Vec<Entry>,
    native: Option<String>,
}

impl Database {
    pub fn read() -> Result<Self> {
        let text = disk::read(Path::new("/var/lib/dpkg/status"))?.unwrap_or_default().to_text();
        let entry = |stanza: &str| {
            let [name, version, architecture, section, status] =
                ["Package", "Version", "Architecture", "Section", "Status"]
                    .map(|name| field(stanza, name).unwrap_or_default().to_owned());
            let state = status.rsplit(' ').next().unwrap_or_default().into();
            Entry { name, version, architecture, section, state, stanza: stanza.into() }
        };
        let entries: Vec<Entry> = text.split("\n\n").map(entry).filter(|entry| !entry.name.is_empty()).collect();
        let native = entries.iter().find(|entry| entry.name == "dpkg").map(|dpkg| dpkg.architecture.clone());
        Ok(Self { entries, native })
    }

    pub fn is_native(&self, architecture: &str) -> bool {
        architecture == "all" || self.native.as_ref().is_none_or(|native| native == architecture)
    }

    /// As apt calls it: with its architecture if that is foreign.
    pub fn full_name(&self, entry: &Entry) -> String {
        if self.is_native(&entry.architecture) {
            entry.name.clone()
        } else {
            format!("{}:{}", entry.name, entry.architecture)
        }
    }

    /// By `name` or `name:architecture`.
    pub fn get(&self, name: &str) -> Option<&Entry> {
        let (name, architecture) = name.split_once(':').map_or((name, None), |(name, rest)| (name, Some(rest)));
        let fits = |entry: &Entry| {
            architecture.map_or_else(
                || self.is_native(&entry.architecture),
                |wanted| [wanted, "all"].contains(&&*entry.architecture),
            )
        };
        self.entries.iter().find(|entry| entry.name == name && fits(entry))
    }
}

/// The packages that apt installed only as dependencies.
pub(super) fn automatic() -> Vec<String> {
    let text = disk::read_trimmed("/var/lib/apt/extended_states").unwrap_or_default();
    let marked = text.split("\n\n").filter(|stanza| field(stanza, "Auto-Installed") == Some("1"));
    marked.filter_map(|stanza| field(stanza, "Package")).map(str::to_owned).collect()
}

#[derive(Default)]
pub(super) struct Policy {
    pub candidate: Option<String>,
    /// Newest first, each with the first index that has it.
    pub versions: Vec<(String, String)>,
}

/// Names that apt does not know are left out.
pub(super) fn policies(host: &Host, names: &[String], release: Option<&String>) -> Result<HashMap<String, Policy>> {
    let output = host.tool("apt-cache")?.option("-t", release).arg("policy").args(names).succeed()?;
    let mut found: Vec<(String, Policy)> = Vec::new();
    for line in output.stdout.lines() {
        if let Some(name) = line.strip_suffix(':').filter(|name| !name.starts_with(' ')) {
            found.push((name.to_owned(), Policy::default()));
        }
        let Some((_, policy)) = found.last_mut() else { continue };
        if let Some(candidate) = line.strip_prefix("  Candidate: ") {
            policy.candidate = (candidate != "(none)").then(|| candidate.to_owned());
        } else if line.starts_with("      ") {
            if let Some((_, index)) = policy.versions.last_mut().filter(|(_, index)| index.is_empty()) {
                line.trim().split_once(' ').unwrap_or_default().1.clone_into(index);
            }
        } else if let Some(row) = line.strip_prefix("     ").or(line.strip_prefix(" *** ")) {
            policy.versions.extend(row.split(' ').next().map(|version| (version.to_owned(), String::new())));
        }
    }
    Ok(found.into_iter().collect())
}

/// The packages whose candidate version provides a virtual one.
pub(super) fn providers(host: &Host, name: &str, release: Option<&String>) -> Result<Vec<String>> {
    let output = host.tool("apt-cache")?.args(["showpkg", name]).succeed()?.stdout;
    let Some((_, rows)) = output.split_once("\nReverse Provides:") else {
        fall_back!("apt-cache's answer about {name}")
    };
    let offers: Vec<(&str, &str)> =
        rows.lines().filter_map(|row| row.split(' ').next().zip(row.split(' ').nth(1))).collect();
    let mut names: Vec<String> =
        offers.iter().map(|(name, _)| (*name).to_owned()).filter(|name| !name.is_empty()).collect();
    if names.is_empty() {
        return Ok(names);
    }
    names.sort();
    names.dedup();
    let policies = policies(host, &names, release)?;
    let candidate = |name: &str| policies.get(name)?.candidate.as_deref();
    names.retain(|name| candidate(name).is_some_and(|version| offers.contains(&(name, version))));
    Ok(names)
}

/// How `update_lists` tries again.
#[derive(Args)]
pub(super) struct Retries {
    /// How often to try refreshing.
    #[arg(default = "5")]
    update_cache_retries: u32,
    /// The longest pause between those tries, in seconds.
    #[arg(default = "12")]
    update_cache_retry_max_delay: u32,
}

/// Refreshes apt's lists. Waiting up to `lock_timeout` seconds for another apt does not count as a try.
pub(super) fn update_lists(writer: &Writer, retries: &Retries, lock_timeout: u32) -> Result<()> {
    let (started, mut tries) = (Instant::now(), 0);
    loop {
        let output = writer.tool("apt-get")?.args(["-q", "update"]).run()?;
        // For a source that can't be reached, apt-get only warns, and exits with zero.
        if output.ok() && !output.stderr.contains("Some index files failed to download") {
            return Ok(());
        }
        if output.stderr.contains("Could not get lock") && started.elapsed().as_secs() < lock_timeout.into() {
            writer.sleep(Duration::from_millis(500))?;
            continue;
        }
        tries += 1;
        if tries >= retries.update_cache_retries {
            bail!("Failed to update apt cache after {tries} retries: {}", output.stderr.trim());
        }
        let pause = 2_u32.saturating_pow(tries - 1).min(retries.update_cache_retry_max_delay);
        writer.sleep(Duration::from_secs(pause.into()))?;
    }
}

/// Debian's order of versions.
pub(super) fn compare(left: &str, right: &str) -> Ordering {
    fn parts(version: &str) -> [&str; 3] {
        let (epoch, rest) = version.split_once(':').unwrap_or(("0", version));
        let (upstream, revision) = rest.rsplit_once('-').unwrap_or((rest, ""));
        [epoch, upstream, revision]
    }
    parts(left)
        .into_iter()
        .zip(parts(right))
        .fold(Ordering::Equal, |order, (left, right)| order.then(compare_part(left, right)))
}

fn compare_part(mut left: &str, mut right: &str) -> Ordering {
    /// Takes the leading non-digits, weighted, and the number after them.
    fn take(text: &mut &str) -> (Vec<i32>, u128) {
        let (letters, rest) = text.split_at(text.find(|c: char| c.is_ascii_digit()).unwrap_or(text.len()));
        let (digits, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
        *text = rest;
        let weight = |byte: u8| {
            if byte == b'~' { -1 } else { i32::from(byte) + if byte.is_ascii_alphabetic() { 0 } else { 256 } }
        };
        (letters.bytes().map(weight).chain([0]).collect(), digits.parse().unwrap_or(0))
    }
    let mut order = Ordering::Equal;
    while order.is_eq() && !(left.is_empty() && right.is_empty()) {
        order = take(&mut left).cmp(&take(&mut right));
    }
    order
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions_ascend() {
        let ascending = ["1.0~rc1", "1.0", "1.0-1", "1.0a", "1.0+b1", "1.0.1", "1.10", "1:0.1"];
        assert!(ascending.is_sorted_by(|a, b| super::compare(a, b).is_lt()));
        assert!(super::compare("0:1.01", "1.1").is_eq());
    }
}
