use super::dpkg::{self, Database};
use crate::prelude::*;

choices!(Strategy { All = "all", First = "first" });

const NATIVE: [&str; 7] = ["auto", "apt", "rpm", "dnf", "dnf5", "yum", "zypper"];

/// Lists the installed packages as the fact `packages`.
#[derive(Args)]
pub(crate) struct PackageFacts {
    /// The managers to ask. Those of dpkg and RPM are native.
    #[arg(default = "auto")]
    manager: Vec<String>,
    /// Ask them all, or stop at the first that has packages.
    #[arg(default = "first")]
    strategy: Strategy,
}

impl Module for PackageFacts {
    const UNDOABLE: bool = true;
    const GIVES_FACTS: bool = true;

    fn plan<'a>(&'a self, host: &'a Host, _: &mut Plan<'a>) -> Result<()> {
        let managers: Vec<String> = self.manager.iter().map(|name| name.to_lowercase()).collect();
        if let Some(other) = managers.iter().find(|name| !NATIVE.contains(&name.as_str())) {
            return Err(Failure::unsupported(format!("the package manager {other}")));
        }
        let programs = managers.iter().flat_map(|name| match &**name {
            "auto" => &["apt-cache", "rpm"][..],
            "apt" => &["apt-cache"],
            _ => &["rpm"],
        });
        let (mut packages, mut asked) = (Map::new(), Vec::new());
        for program in programs.filter(|program| host.program(program).is_some()) {
            if asked.contains(&program) || (self.strategy == Strategy::First && !packages.is_empty()) {
                continue;
            }
            asked.push(program);
            for package in if *program == "rpm" { rpms(host)? } else { debs(host)? } {
                if let Json::Array(versions) =
                    packages.entry(package["name"].as_str().unwrap_or_default()).or_insert(json!([]))
                {
                    versions.push(package);
                }
            }
        }
        if asked.is_empty() {
            return Err(Failure::unsupported("listing packages without apt or rpm"));
        }
        host.set("ansible_facts", json!({"packages": packages}));
        Ok(())
    }
}

fn rpms(host: &Host) -> Result<Vec<Json>> {
    let output =
        host.tool("rpm")?.args(["-qa", "--qf", "%{name} %{version} %{release} %{epoch} %{arch}\\n"]).succeed()?;
    let package = |line: &str| {
        let [name, version, release, epoch, arch] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let (epoch, arch) = (epoch.parse::<u64>().ok(), Some(arch).filter(|arch| *arch != "(none)"));
        Some(json!({
            "name": name, "version": version, "release": release, "epoch": epoch, "arch": arch, "source": "rpm",
        }))
    };
    Ok(output.stdout.lines().filter_map(package).collect())
}

fn debs(host: &Host) -> Result<Vec<Json>> {
    let database = Database::read()?;
    let installed: Vec<_> = database.entries.iter().filter(|entry| entry.has_files()).collect();
    let names: Vec<String> = installed.iter().map(|entry| database.full_name(entry)).collect();
    let (policies, indexes) =
        (dpkg::policies(host, &names, None)?, host.tool("apt-cache")?.arg("policy").succeed()?.stdout);
    let origin = |name: &String, version: &String| {
        let (_, index) = policies.get(name)?.versions.iter().find(|(offered, _)| offered == version)?;
        let release = indexes.split_once(&format!(" {index}\n"))?.1.lines().next()?.trim().strip_prefix("release ")?;
        release.split(',').find_map(|part| part.strip_prefix("o="))
    };
    let package = |(entry, name): (&&dpkg::Entry, &String)| {
        let origin = origin(name, &entry.version).unwrap_or_default();
        json!({
            "name": name, "version": entry.version, "arch": entry.architecture, "category": entry.section,
            "origin": origin, "source": "apt",
        })
    };
    Ok(installed.iter().zip(&names).map(package).collect())
}
