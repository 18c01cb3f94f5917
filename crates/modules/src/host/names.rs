//! Host names, without NSS: `/etc/hosts` where it comes first, `getent` otherwise.

use std::net::IpAddr;

use crate::prelude::*;

/// An address and its names, the canonical one first.
type Entry = (IpAddr, Vec<String>);

fn entries(text: &str) -> Vec<Entry> {
    let entry = |line: &str| {
        let mut words = line.split('#').next()?.split_whitespace();
        Some((words.next()?.parse().ok()?, words.map(str::to_owned).collect()))
    };
    text.lines().filter_map(entry).collect()
}

impl Host<'_> {
    fn listed_hosts(&self, wanted: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        let files_first = self.services("hosts").first().is_none_or(|first| first == "files");
        if !files_first && self.program("getent").is_some() {
            return Vec::new();
        }
        entries(&self.local_database("hosts")).into_iter().filter(wanted).collect()
    }

    pub fn addresses(&self, name: &str) -> Vec<IpAddr> {
        if let Ok(address) = name.trim_matches(['[', ']']).parse() {
            return vec![address];
        }
        let mut found = self.listed_hosts(|(_, names)| names.iter().any(|known| known.eq_ignore_ascii_case(name)));
        if found.is_empty() {
            found = entries(&self.getent(&["ahosts", name]).unwrap_or_default());
        }
        let mut addresses: Vec<IpAddr> = found.into_iter().map(|(address, _)| address).collect();
        addresses.dedup();
        addresses
    }

    /// The first name with a dot that the host's own address has, else its canonical name.
    pub fn qualified_name(&self, name: &str) -> String {
        let Some(&address) = self.addresses(name).first() else { return name.to_owned() };
        let mut found = self.listed_hosts(|(known, _)| *known == address);
        if found.is_empty() {
            found = entries(&self.getent(&["hosts", &address.to_string()]).unwrap_or_default());
        }
        let names = found.into_iter().next().map(|(_, names)| names).unwrap_or_default();
        names.iter().find(|name| name.contains('.')).or(names.first()).map_or(name, String::as_str).to_owned()
    }
}
