//! Which Linux this is, by its release files, under the names that Ansible gives.

use super::{Probe, field};
use crate::disk::{names, read_trimmed};
use crate::prelude::*;

const FAMILIES: [(&str, &str); 7] = [
    (
        "RedHat",
        "RedHat|RHEL|Fedora|CentOS|Scientific|SLC|Ascendos|CloudLinux|PSBM|OracleLinux|OVS|OEL|Amazon|Amzn|Virtuozzo|\
         XenServer|Alibaba|EulerOS|openEuler|AlmaLinux|Rocky|TencentOS|EuroLinux|Kylin Linux Advanced Server|MIRACLE",
    ),
    (
        "Debian",
        "Debian|Ubuntu|Raspbian|Neon|KDE neon|Linux Mint|SteamOS|Devuan|Kali|Cumulus Linux|Pop!_OS|Parrot|\
         Pardus GNU/Linux|Uos|Deepin|OSMC",
    ),
    (
        "Suse",
        "SuSE|SLES|SLED|openSUSE|openSUSE Tumbleweed|SLES_SAP|SUSE_LINUX|openSUSE Leap|ALP-Dolomite|SL-Micro|\
         openSUSE MicroOS",
    ),
    ("Archlinux", "Archlinux|Antergos|Manjaro"),
    ("Mandrake", "Mandrake|Mandriva"),
    ("Gentoo", "Gentoo|Funtoo"),
    ("ClearLinux", "Clear Linux OS|Clear Linux Mix"),
];

/// Debian's relatives by a word in `os-release`, in the order in which they are tried.
const DEBIANS: [(&str, &str); 9] = [
    ("Debian", "Debian"),
    ("Raspbian", "Debian"),
    ("Ubuntu", "Ubuntu"),
    ("SteamOS", "SteamOS"),
    ("Kali", "Kali"),
    ("Parrot", "Parrot"),
    ("Devuan", "Devuan"),
    ("Cumulus", "Cumulus Linux"),
    ("Mint", "Linux Mint"),
];

struct Release<'a> {
    root: &'a Path,
    os_release: String,
}

fn setting<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    field(text, name, '=').map(|value| value.trim_matches(['"', '\''])).filter(|value| !value.is_empty())
}

fn capitalized(word: &str) -> String {
    word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1).flat_map(char::to_lowercase)).collect()
}

fn in_brackets(text: &str) -> Option<&str> {
    Some(text.split_once('(')?.1.split_once(')')?.0)
}

impl<'a> Release<'a> {
    fn read(root: &'a Path) -> Self {
        let os_release =
            read_trimmed(root.join("etc/os-release")).or_else(|| read_trimmed(root.join("usr/lib/os-release")));
        Self { root, os_release: os_release.unwrap_or_default() }
    }

    fn file(&self, name: &str) -> Option<String> {
        read_trimmed(self.root.join("etc").join(name))
    }

    fn get(&self, name: &str) -> Option<&str> {
        setting(&self.os_release, name)
    }

    /// A line such as `Rocky Linux release 9.4 (Blue Onyx)`, from after the word `release`.
    fn banner(&self) -> Option<String> {
        let files = names(self.root.join("etc")).into_iter().filter(|name| name.ends_with("-release"));
        let mut files = files.filter(|name| !["os-release", "lsb-release", "system-release"].contains(&&**name));
        files.find_map(|name| Some(self.file(&name)?.lines().next()?.split_once(" release ")?.1.to_owned()))
    }

    fn version(&self) -> Option<String> {
        let banner = || self.banner()?.split(' ').next().map(str::to_owned);
        let stated = self.get("VERSION_ID").map(str::to_owned);
        match self.get("ID") {
            Some("debian") => self.file("debian_version").filter(|v| v.starts_with(char::is_numeric)).or(stated),
            Some("centos") => banner().map(|full| full.split('.').take(2).collect::<Vec<_>>().join(".")).or(stated),
            _ => stated.or_else(banner),
        }
    }

    fn codename(&self) -> Option<String> {
        let described = || in_brackets(self.get("VERSION")?).filter(|name| !name.contains(char::is_numeric));
        // Fedora states an empty one.
        let stated = field(&self.os_release, "VERSION_CODENAME", '=').map(|name| name.trim_matches('"'));
        let stated = stated.or(self.get("UBUNTU_CODENAME")).or_else(described);
        stated.map(str::to_owned).or_else(|| in_brackets(&self.banner()?).map(str::to_owned))
    }

    /// The distribution's name, and the variety and file that told it.
    fn identify(&self) -> Option<(String, &'static str, &'static str)> {
        let first_word = |text: &str| text.split_whitespace().next().unwrap_or_default().to_owned();
        let (text, name) = (&self.os_release, self.get("NAME"));
        if self.file("oracle-release").is_some_and(|text| text.contains("Oracle Linux")) {
            return Some(("OracleLinux".into(), "OracleLinux", "oracle-release"));
        }
        if self.file("centos-release").is_some_and(|text| text.contains("CentOS Stream")) {
            return Some(("CentOS".into(), "CentOS", "centos-release"));
        }
        if let Some(text) = self.file("redhat-release") {
            let name = if text.contains("Red Hat") { "RedHat".into() } else { first_word(&text) };
            return Some((name, "RedHat", "redhat-release"));
        }
        if self.file("alpine-release").is_some() {
            return Some(("Alpine".into(), "Alpine", "alpine-release"));
        }
        if self.root.join("etc/arch-release").exists() || text.contains("Arch Linux") {
            return Some(("Archlinux".into(), "Archlinux", "arch-release"));
        }
        let (name, variety) = match DEBIANS.iter().find(|(word, _)| text.contains(word)) {
            _ if text.contains("Amazon") => ("Amazon", "Amazon"),
            _ if text.to_lowercase().contains("suse") => {
                let product = fs::read_link(self.root.join("etc/products.d/baseproduct")).unwrap_or_default();
                (if product.ends_with("SLES_SAP.prod") { "SLES_SAP" } else { name? }, "SUSE")
            }
            Some((_, name)) => (*name, "Debian"),
            None => (name?, "NA"),
        };
        Some((name.into(), variety, "os-release"))
    }
}

pub(crate) fn facts(root: &Path) -> Json {
    let release = Release::read(root);
    let version = release.version().unwrap_or_else(|| "NA".into());
    let (major, minor) = (version.split('.').next(), version.split('.').nth(1));
    let mut facts = json!({
        "distribution": release.get("ID").map_or("OtherLinux".into(), capitalized),
        "distribution_version": version,
        "distribution_major_version": major,
        "distribution_release": release.codename().unwrap_or_else(|| "NA".into()),
    });
    if let Some((name, variety, file)) = release.identify() {
        match (variety, &*name) {
            ("CentOS", _) => facts["distribution_release"] = "Stream".into(),
            ("SUSE", _) if minor.is_some() || name.starts_with("SLE") => {
                facts["distribution_release"] = minor.unwrap_or("0").into();
            }
            (_, "Debian" | "Amazon") if minor.is_some() => facts["distribution_minor_version"] = minor.into(),
            ("OracleLinux", _) => facts["distribution_file_search_string"] = "Oracle Linux".into(),
            (_, "RedHat") => facts["distribution_file_search_string"] = "Red Hat".into(),
            _ => {}
        }
        facts["distribution"] = name.into();
        facts["distribution_file_path"] = format!("/etc/{file}").into();
        facts["distribution_file_variety"] = variety.into();
        facts["distribution_file_parsed"] = true.into();
    }
    let family = FAMILIES.iter().find(|(_, members)| members.split('|').any(|member| facts["distribution"] == member));
    facts["os_family"] = family.map_or_else(|| facts["distribution"].clone(), |(family, _)| json!(family));
    facts
}

pub(super) fn lsb(probe: &Probe) -> Json {
    const KEYS: [&str; 4] = ["id", "release", "description", "codename"];
    let (release, has_program) = (Release::read(Path::new("/")), probe.host.program("lsb_release").is_some());
    let owned = |value: Option<&str>| value.map(str::to_owned);
    let values = match release.file("lsb-release").filter(|text| text.contains("DISTRIB_ID")) {
        Some(text) => KEYS.map(|key| owned(setting(&text, &format!("DISTRIB_{}", key.to_uppercase())))),
        // Debian's program is a script that only repeats `os-release`.
        None if has_program && release.get("ID") == Some("debian") && release.get("VERSION_ID").is_some() => {
            [Some("Debian"), release.get("VERSION_ID"), release.get("PRETTY_NAME"), release.get("VERSION_CODENAME")]
                .map(owned)
        }
        None => {
            let text = probe.output("lsb_release", &["-a"]).unwrap_or_default();
            ["Distributor ID", "Release", "Description", "Codename"].map(|label| owned(field(&text, label, ':')))
        }
    };
    let major = values[1].as_deref().and_then(|release| owned(release.split('.').next()));
    let known = KEYS.into_iter().zip(values).chain([("major_release", major)]).filter(|(_, value)| value.is_some());
    json!({"lsb": known.collect::<Json>()})
}
