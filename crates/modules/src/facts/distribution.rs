//! Which Linux this is, by its release files, under the names that Ansible gives.
//!
//! Ansible has rules of its own for many systems. Those that have not been compared with it go to Python.

use super::{Probe, field};
use crate::disk::{names, read_trimmed};
use crate::prelude::*;

const FAMILIES: [(&str, &str); 5] = [
    (
        "RedHat",
        "RedHat|RHEL|Fedora|CentOS|Scientific|SLC|Ascendos|CloudLinux|PSBM|OracleLinux|OVS|OEL|Amazon|Amzn|Virtuozzo|\
         XenServer|Alibaba|EulerOS|openEuler|AlmaLinux|Rocky|EuroLinux|Kylin Linux Advanced Server|MIRACLE",
    ),
    ("Debian", "Debian|Ubuntu|Neon|KDE neon|Linux Mint|Pop!_OS|Pardus GNU/Linux|OSMC"),
    ("Suse", "SLES|SLED|openSUSE Leap"),
    ("Archlinux", "Archlinux|Antergos|Manjaro"),
    ("Gentoo", "Gentoo|Funtoo"),
];

/// Files in `/etc`, and words in the release files, that mark a system as one for Python.
const OTHER_FILES: &str = "altlinux-release coreos gentoo-release openwrt_release slackware-version \
    sourcemage-release vmware-release";
const OTHER_WORDS: &str = "clear linux|cumulus|deepin|devuan|flatcar|kali|lmde|mandr|omnios|parrot|steamos|tencent|\
    univention|uos";

/// A distribution's name, and the variety and file that told it.
struct Identity<'a> {
    name: &'a str,
    variety: &'static str,
    file: &'static str,
}

struct Release {
    os_release: String,
}

fn file(name: &str) -> Option<String> {
    read_trimmed(Path::new("/etc").join(name))
}

fn setting<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    field(text, name, '=').map(|value| value.trim_matches(['"', '\''])).filter(|value| !value.is_empty())
}

fn first_word(text: &str) -> &str {
    text.split_whitespace().next().unwrap_or_default()
}

fn in_brackets(text: &str) -> Option<&str> {
    Some(text.split_once('(')?.1.split_once(')')?.0)
}

impl Release {
    fn read() -> Self {
        Self { os_release: file("os-release").unwrap_or_default() }
    }

    fn get(&self, name: &str) -> Option<&str> {
        setting(&self.os_release, name)
    }

    /// A line such as `Rocky Linux release 9.4 (Blue Onyx)`, from after the word `release`.
    fn banner(&self) -> Option<String> {
        let files = names("/etc").into_iter().filter(|name| name.ends_with("-release"));
        let mut files = files.filter(|name| !["os-release", "lsb-release", "system-release"].contains(&&**name));
        files.find_map(|name| Some(file(&name)?.lines().next()?.split_once(" release ")?.1.to_owned()))
    }

    fn version(&self) -> Option<String> {
        let stated = self.get("VERSION_ID").map(str::to_owned);
        let exact = match self.get("ID")? {
            "debian" => file("debian_version").filter(|text| text.starts_with(char::is_numeric)),
            "centos" => self.banner().map(|text| first_word(&text).split('.').take(2).collect::<Vec<_>>().join(".")),
            "alpine" => file("alpine-release"),
            "arch" if stated.is_none() => return Some("NA".into()),
            _ => None,
        };
        stated.map(|stated| exact.unwrap_or(stated))
    }

    fn codename(&self, host: &Host) -> Option<String> {
        let described = self.get("VERSION").unwrap_or_default();
        // Fedora states an empty one.
        let stated = field(&self.os_release, "VERSION_CODENAME", '=').map(|name| name.trim_matches('"'));
        let bracketed = in_brackets(described).filter(|name| !name.contains(char::is_numeric));
        match stated.or(self.get("UBUNTU_CODENAME")).or(bracketed) {
            Some(name) => Some(name.into()),
            // Ansible would take it from after the comma, or ask the program.
            None if described.contains(',') || host.program("lsb_release").is_some() => None,
            None => Some(self.banner().as_deref().and_then(in_brackets).unwrap_or("NA").into()),
        }
    }

    fn is_for_python(&self) -> bool {
        let text = format!("{}\n{}", self.os_release, file("lsb-release").unwrap_or_default()).to_lowercase();
        OTHER_FILES.split(' ').any(|name| Path::new("/etc").join(name).exists())
            || OTHER_WORDS.split('|').any(|word| text.contains(word))
    }

    /// `red_hat` is the text of `redhat-release`.
    fn identify<'a>(&'a self, red_hat: Option<&'a str>) -> Option<Identity<'a>> {
        let (text, id, name) = (&self.os_release, self.get("ID")?, self.get("NAME")?);
        let says = |name: &str, words: &str| file(name).is_some_and(|text| text.contains(words));
        let has = |name: &str| Path::new("/etc").join(name).exists();
        let is_for_sap = || {
            let product = fs::read_link("/etc/products.d/baseproduct").unwrap_or_default();
            product.to_text().contains("SAP") || self.get("VARIANT_ID").is_some_and(|variant| variant != "server")
        };
        let (name, variety, file) = match (id, red_hat) {
            _ if self.is_for_python() => return None,
            _ if says("oracle-release", "Oracle Linux") => ("OracleLinux", "OracleLinux", "oracle-release"),
            _ if says("centos-release", "CentOS Stream") => ("CentOS", "CentOS", "centos-release"),
            (_, Some(text)) if text.contains("Red Hat") => ("RedHat", "RedHat", "redhat-release"),
            (_, Some(text)) => (first_word(text), "RedHat", "redhat-release"),
            ("amzn", _) => ("Amazon", "Amazon", "os-release"),
            ("alpine", _) if has("alpine-release") => ("Alpine", "Alpine", "alpine-release"),
            _ if has("arch-release") => ("Archlinux", "Archlinux", "arch-release"),
            ("sles" | "sled" | "opensuse-leap", _) if !is_for_sap() => (name, "SUSE", "os-release"),
            _ if text.to_lowercase().contains("suse") => return None,
            _ if text.contains("Amazon") || text.contains("Arch Linux") => return None,
            ("debian" | "raspbian", _) if text.contains("Debian") || text.contains("Raspbian") => {
                ("Debian", "Debian", "os-release")
            }
            _ if text.contains("Debian") || text.contains("Raspbian") => return None,
            _ if text.contains("Ubuntu") => ("Ubuntu", "Debian", "os-release"),
            ("linuxmint", _) => ("Linux Mint", "Debian", "os-release"),
            _ if text.contains("Mint") || ["Debian", "Ubuntu"].iter().any(|word| says("lsb-release", word)) => {
                return None;
            }
            _ => (name, "NA", "os-release"),
        };
        Some(Identity { name, variety, file })
    }

    fn facts(&self, host: &Host) -> Option<Json> {
        let red_hat = file("redhat-release");
        let (Identity { name, variety, file: path }, version) = (self.identify(red_hat.as_deref())?, self.version()?);
        let part = |version: &str, number| version.split('.').nth(number).map(str::to_owned);
        let release = match variety {
            "CentOS" => "Stream".into(),
            "SUSE" if part(&version, 2).is_some() => return None,
            "SUSE" => part(&version, 1).unwrap_or("0".into()),
            _ => match self.get("PRETTY_NAME").and_then(in_brackets) {
                Some(codename) if name == "Debian" => codename.into(),
                _ => self.codename(host)?,
            },
        };
        let family = FAMILIES.iter().find(|(_, members)| members.split('|').any(|member| member == name));
        let minor = match name {
            "Debian" => file("debian_version").and_then(|version| part(&version, 1)),
            "Amazon" => part(&version, 1).or(Some("NA".into())),
            _ => None,
        };
        let searched = match name {
            "OracleLinux" => Some("Oracle Linux"),
            "RedHat" => Some("Red Hat"),
            _ => None,
        };
        let mut facts = object(json!({
            "distribution": name,
            "distribution_version": version,
            "distribution_major_version": part(&version, 0),
            "distribution_minor_version": minor,
            "distribution_release": release,
            "distribution_file_search_string": searched,
            "distribution_file_path": format!("/etc/{path}"),
            "distribution_file_variety": variety,
            // That file counts even when it is empty, so Ansible does not read it.
            "distribution_file_parsed": (path != "arch-release").then_some(true),
            "os_family": family.map_or(name, |(family, _)| family),
        }));
        facts.retain(|_, value| !value.is_null());
        Some(facts.into())
    }
}

/// As in the smallest containers.
fn is_unnamed(host: &Host) -> bool {
    let is_sign = |name: &String| name.ends_with("release") || name.ends_with("version") || name == "coreos";
    !names("/etc").iter().chain(&names("/usr/lib")).any(is_sign) && host.program("lsb_release").is_none()
}

pub(crate) fn facts(host: &Host) -> Result<Json> {
    let release = Release::read();
    if release.os_release.is_empty() && is_unnamed(host) {
        return Ok(json!({
            "distribution": "OtherLinux",
            "distribution_version": "NA",
            "distribution_major_version": "NA",
            "distribution_release": "NA",
            "os_family": "OtherLinux",
        }));
    }
    let name = release.get("PRETTY_NAME").or(release.get("NAME")).unwrap_or("a system without /etc/os-release");
    release.facts(host).ok_or_else(|| Failure::unsupported(format!("the facts of {name}")))
}

pub(super) fn lsb(probe: &Probe) -> Json {
    const KEYS: [&str; 4] = ["id", "release", "description", "codename"];
    let (release, has_program) = (Release::read(), probe.host.program("lsb_release").is_some());
    let owned = |value: Option<&str>| value.map(str::to_owned);
    let values = match file("lsb-release").filter(|text| text.contains("DISTRIB_ID")) {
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
