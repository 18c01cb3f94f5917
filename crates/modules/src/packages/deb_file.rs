//! Whether a package file can be installed beside what is there, and what it still needs.

use super::apt_get::AptGet;
use super::dpkg::{self, Database, Entry, compare, field};
use crate::prelude::*;

const FIELDS: &str = "Package Version Architecture Pre-Depends Depends Recommends Conflicts Replaces Provides";

/// One alternative in a field such as `Depends`: `libc6 (>= 2.36)`.
#[derive(Clone, Copy)]
struct Relation<'a> {
    name: &'a str,
    /// The operator and the version.
    bound: Option<(&'a str, &'a str)>,
}

impl<'a> Relation<'a> {
    fn parse(text: &'a str) -> Self {
        let (name, bound) = text.split_once('(').map_or((text, None), |(name, bound)| (name, Some(bound)));
        let bound = bound.map(|bound| bound.trim().trim_end_matches(')')).map(|bound| {
            let (operator, version) = bound.split_at(bound.rfind(['<', '=', '>']).map_or(0, |last| last + 1));
            (operator, version.trim())
        });
        Self { name: name.trim().split(':').next().unwrap_or_default(), bound }
    }

    fn accepts(&self, version: &str) -> bool {
        self.bound.is_none_or(|(operator, bound)| match compare(version, bound) {
            std::cmp::Ordering::Less => operator.starts_with('<'),
            std::cmp::Ordering::Equal => !["<<", ">>"].contains(&operator),
            std::cmp::Ordering::Greater => operator.starts_with('>'),
        })
    }

    /// Whether it means the package that `stanza` describes, or something that the package provides.
    fn is_met_by(&self, stanza: &str) -> bool {
        let provided = |other: &Relation| {
            other.name == self.name && other.bound.map_or(self.bound.is_none(), |(_, version)| self.accepts(version))
        };
        let is_named = field(stanza, "Package") == Some(self.name)
            && field(stanza, "Version").is_some_and(|version| self.accepts(version));
        is_named || relations(stanza, &["Provides"]).iter().flatten().any(provided)
    }
}

/// The groups of alternatives in some of a package's fields.
fn relations<'a>(stanza: &'a str, fields: &[&str]) -> Vec<Vec<Relation<'a>>> {
    let groups = fields.iter().filter_map(|name| field(stanza, name)).flat_map(|text| text.split(','));
    groups
        .filter(|group| !group.trim().is_empty())
        .map(|group| group.split('|').map(Relation::parse).collect())
        .collect()
}

pub(super) struct DebFile<'a> {
    stanza: String,
    database: &'a Database,
}

impl<'a> DebFile<'a> {
    pub fn read(host: &Host, path: &Path, database: &'a Database) -> Result<Self> {
        let format: String = FIELDS.split(' ').map(|name| format!("{name}: ${{{name}}}\\n")).collect();
        let output = host.tool("dpkg-deb")?.args(["--show", "--showformat", &format]).arg(path).run()?;
        if !output.ok() {
            bail!("Unable to install package: {}", output.stderr.trim());
        }
        let file = Self { stanza: output.stdout, database };
        if !database.is_native(file.field("Architecture")) {
            fall_back!("a package file for another architecture");
        }
        Ok(file)
    }

    fn field(&self, name: &str) -> &str {
        field(&self.stanza, name).unwrap_or_default()
    }

    /// How the installed version compares with this one.
    fn installed_order(&self) -> Option<std::cmp::Ordering> {
        let installed = self.database.get(self.field("Package")).filter(|entry| entry.has_files())?;
        Some(compare(&installed.version, self.field("Version")))
    }

    pub fn is_installed(&self) -> bool {
        self.installed_order().is_some_and(|order| order.is_eq())
    }

    fn others(&self) -> impl Iterator<Item = &Entry> {
        let name = self.field("Package");
        self.database.entries.iter().filter(move |entry| {
            entry.has_files() && entry.name != name && self.database.is_native(&entry.architecture)
        })
    }

    /// What it would break or collide with. dpkg does not look at what depends on a package that it upgrades.
    fn obstacle(&self) -> Option<String> {
        let (conflicts, replaces) = (relations(&self.stanza, &["Conflicts"]), relations(&self.stanza, &["Replaces"]));
        let names = |groups: &[Vec<Relation>], stanza: &str| groups.iter().flatten().any(|one| one.is_met_by(stanza));
        self.others().find_map(|other| {
            let needs_another_version = relations(&other.stanza, &["Depends", "Pre-Depends"])
                .iter()
                .flatten()
                .any(|one| one.name == self.field("Package") && !one.accepts(self.field("Version")));
            if needs_another_version {
                Some(format!("Breaks existing package '{}' dependency {}", other.name, self.field("Package")))
            } else if names(&replaces, &other.stanza) {
                None
            } else {
                let collides =
                    names(&conflicts, &other.stanza) || names(&relations(&other.stanza, &["Conflicts"]), &self.stanza);
                collides.then(|| format!("Conflicts with the installed package '{}'", other.name))
            }
        })
    }

    /// The packages to install first. Fails if the file does not fit this host, unless the task forces it.
    pub fn missing_dependencies(&self, host: &Host, options: &AptGet) -> Result<Vec<String>> {
        if options.install_recommends == Some(true) && !self.field("Recommends").is_empty() {
            fall_back!("installing what a package file recommends");
        }
        let mut missing = Vec::new();
        let is_downgrade = self.installed_order().is_some_and(|order| order.is_gt());
        let problem = match self.obstacle() {
            _ if is_downgrade && options.allow_downgrade => None,
            _ if is_downgrade => Some("A later version is already installed".into()),
            Some(obstacle) => Some(obstacle),
            None => self.find_dependencies(host, &mut missing)?,
        };
        match problem {
            Some(problem) if !options.force => bail!("{problem}"),
            _ => Ok(missing),
        }
    }

    /// Stops at the first dependency that apt can't supply, and says which it is.
    fn find_dependencies(&self, host: &Host, missing: &mut Vec<String>) -> Result<Option<String>> {
        for group in relations(&self.stanza, &["Depends", "Pre-Depends"]) {
            if self.others().any(|other| group.iter().any(|one| one.is_met_by(&other.stanza))) {
                continue;
            }
            match first_available(host, &group)? {
                Some(name) => missing.push(name),
                None => {
                    let names: Vec<&str> = group.iter().map(|one| one.name).collect();
                    return Ok(Some(format!("Dependency is not satisfiable: {}\n", names.join("|"))));
                }
            }
        }
        Ok(None)
    }
}

fn first_available(host: &Host, group: &[Relation]) -> Result<Option<String>> {
    let names: Vec<String> = group.iter().map(|one| one.name.to_owned()).collect();
    let policies = dpkg::policies(host, &names, None)?;
    for one in group {
        let Some(policy) = policies.get(one.name) else { continue };
        if policy.candidate.as_ref().is_some_and(|version| one.accepts(version)) {
            return Ok(Some(one.name.to_owned()));
        }
        if policy.versions.is_empty()
            && let [only] = &dpkg::providers(host, one.name, None)?[..]
        {
            if one.bound.is_some() {
                fall_back!("a dependency on a version of the virtual package {}", one.name);
            }
            return Ok(Some(only.clone()));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    #[test]
    fn relations_are_met_by_name_or_by_what_is_provided() {
        let stanza = "Package: a\nVersion: 2\nProvides: plain, exact (= 5)\n";
        for (relation, is_met) in [
            ("a:any", true),
            (" a (>= 2)", true),
            ("a (>> 2)", false),
            ("a(<<3)", true),
            ("a (= 1)", false),
            ("plain", true),
            ("plain (>= 1)", false),
            ("exact (>= 5)", true),
            ("b", false),
        ] {
            assert_eq!(super::Relation::parse(relation).is_met_by(stanza), is_met, "{relation}");
        }
    }
}
