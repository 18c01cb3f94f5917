use callsheet_regex::fnmatch;

use super::apt_get::{Action, AptGet};
use super::deb_file::DebFile;
use super::dpkg::{self, Database, Policy, compare};
use crate::net::http;
use crate::prelude::*;

choices!(State { Absent = "absent", BuildDep = "build-dep", Latest = "latest", Present = "present", Fixed = "fixed" });
choices!(Upgrade { Dist = "dist", Full = "full", No = "no", Safe = "safe" | "yes" });

/// Keeps Debian packages present, current or absent, through `apt-get`.
#[derive(Args)]
#[arg(exclusive = "deb name upgrade")]
pub(crate) struct Apt {
    /// The packages, each as `name`, `name=version` or `name>=version`. The name or the version may be a shell pattern.
    #[arg(alias = "package pkg")]
    name: Vec<String>,
    /// What should hold for them.
    #[arg(default = "present")]
    state: State,
    /// A package file to install, by path or URL.
    #[arg(empty_is_unset)]
    deb: Option<HostPath>,
    /// Upgrade everything. Where Ansible would use `aptitude` for it, the task goes to Python.
    upgrade: Option<Upgrade>,
    /// Refresh the package lists first.
    #[arg(alias = "update-cache")]
    update_cache: bool,
    /// Refresh them only if they are older than this many seconds.
    #[arg(default = "0")]
    cache_valid_time: i64,
    #[arg(flatten)]
    retries: dpkg::Retries,
    /// Delete downloaded packages that are no longer on offer.
    autoclean: bool,
    /// Delete all downloaded packages.
    clean: bool,
    /// Upgrade with `apt-get` even if `aptitude` is installed.
    force_apt_get: bool,
    /// No effect: no Python library is needed.
    #[arg(default = "true")]
    _auto_install_module_deps: bool,
    #[arg(flatten)]
    apt_get: AptGet,
}

/// One item of `name`.
struct PackageSpec {
    name: String,
    version: Version,
}

enum Version {
    Any,
    /// A version, or a shell pattern.
    Matching(String),
    AtLeast(String),
}

fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?', '[', ']', '!'])
}

impl PackageSpec {
    fn any(name: String) -> Self {
        Self { name, version: Version::Any }
    }

    fn parse(text: &str) -> Result<Self> {
        if text.matches('=').count() > 1 {
            bail!("invalid package spec: {text}");
        }
        Ok(match (text.split_once(">="), text.split_once('=')) {
            (Some((name, least)), _) => Self { name: name.into(), version: Version::AtLeast(least.into()) },
            (_, Some((name, pattern))) => Self { name: name.into(), version: Version::Matching(pattern.into()) },
            _ => Self::any(text.into()),
        })
    }

    fn accepts(&self, version: &str) -> bool {
        match &self.version {
            Version::Any => true,
            Version::Matching(pattern) => fnmatch(pattern, version),
            Version::AtLeast(least) => compare(version, least).is_ge(),
        }
    }

    /// The version to have: the newest that matches, or else apt's candidate.
    fn best<'a>(&self, policy: &'a Policy) -> Result<Option<&'a String>> {
        let candidate = policy.candidate.as_ref().filter(|version| self.accepts(version));
        let Version::Matching(_) = self.version else { return Ok(candidate) };
        let newest = policy.versions.iter().map(|(version, _)| version).find(|version| self.accepts(version));
        if candidate.is_some() && candidate != newest {
            fall_back!("a version pattern for {}, which apt's preferences hold back", self.name);
        }
        Ok(newest)
    }
}

fn lists_refreshed() -> i64 {
    let stamp =
        fs::metadata("/var/lib/apt/periodic/update-success-stamp").or_else(|_| fs::metadata("/var/lib/apt/lists"));
    stamp.map_or(0, |found| found.mtime())
}

impl Module for Apt {
    const SLOT: SlotUse = SlotUse::ToChange;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        super::refuse_options(&self.name)?;
        host.required_program("apt-get")?;
        let upgrade = self.upgrade.filter(|upgrade| *upgrade != Upgrade::No);
        let nothing_else = self.name.is_empty() && upgrade.is_none() && self.deb.is_none();
        if self.clean {
            let clean = |writer: &Writer| writer.tool("apt-get")?.arg("clean").succeed().map(drop);
            if nothing_else {
                host.set_all(json!({"msg": "", "stdout": "", "stderr": ""}));
                plan.change(clean);
                return Ok(());
            }
            plan.refresh(clean);
        }
        let (before, refreshes) = (lists_refreshed(), self.update_cache || self.cache_valid_time > 0);
        let due = refreshes && before.saturating_add(self.cache_valid_time) <= jiff::Timestamp::now().as_second();
        if due {
            plan.refresh(|writer| dpkg::update_lists(writer, &self.retries, self.apt_get.lock_timeout));
        }
        plan.then(move |plan| {
            let updated = due && (host.check_mode() || lists_refreshed() != before);
            let cache = json!({"cache_updated": updated, "cache_update_time": lists_refreshed()});
            match (upgrade, &self.deb) {
                _ if nothing_else && refreshes => {
                    host.set("changed", updated);
                    host.set_all(cache);
                    Ok(())
                }
                (Some(upgrade), _) => self.upgrade(host, plan, upgrade),
                (_, Some(deb)) => self.install_files(host, plan, deb),
                _ => self.named_packages(host, plan, cache),
            }
        });
        Ok(())
    }
}

impl Apt {
    fn upgrade<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>, upgrade: Upgrade) -> Result<()> {
        if upgrade != Upgrade::Dist && !self.force_apt_get && host.program("aptitude").is_some() {
            fall_back!("upgrading with aptitude");
        }
        self.apt_get.plan(host, plan, if upgrade == Upgrade::Safe { Action::Upgrade } else { Action::DistUpgrade }, &[])
    }

    fn named_packages<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>, cache: Json) -> Result<()> {
        // A lone star means something only to `latest`. Elsewhere it must not stand for every package.
        let names: Vec<&str> = self.name.iter().filter(|name| *name != "*").map(|name| name.trim()).collect();
        match (self.state, names.is_empty(), names.len() < self.name.len()) {
            (State::Latest, true, true) => return self.upgrade(host, plan, Upgrade::Safe),
            (State::Latest, false, true) => {
                bail!("unable to install additional packages when upgrading all installed packages")
            }
            (_, true, _) if self.autoclean => return self.apt_get.plan(host, plan, Action::AutoClean, &[]),
            (_, true, _) if self.apt_get.autoremove => return self.apt_get.plan(host, plan, Action::AutoRemove, &[]),
            _ => {}
        }
        let database = Database::read()?;
        let specs = self.specs(host, &names, &database)?;
        if self.state == State::Absent {
            return self.remove(host, plan, &specs, &database);
        }
        host.set_all(cache);
        match self.state {
            State::BuildDep if names.iter().any(|name| is_pattern(name)) => fall_back!("patterns with build-dep"),
            State::BuildDep if names.is_empty() => Ok(()),
            State::BuildDep => self.apt_get.plan(host, plan, Action::BuildDep, &names),
            _ => self.install(host, plan, specs, &database),
        }
    }

    /// With patterns in names expanded.
    fn specs(&self, host: &Host, names: &[&str], database: &Database) -> Result<Vec<PackageSpec>> {
        let mut specs = Vec::new();
        for name in names {
            let spec = PackageSpec::parse(name)?;
            if !is_pattern(&spec.name) {
                specs.push(spec);
                continue;
            }
            if !matches!(spec.version, Version::Any) || spec.name.contains(':') {
                fall_back!("a pattern with a version or an architecture, as in {name}");
            }
            let fits = |name: &String| fnmatch(&spec.name, name) && !name.contains(':');
            let mut known: Vec<String> =
                database.entries.iter().map(|entry| database.full_name(entry)).filter(fits).collect();
            if known.is_empty() || self.state != State::Absent {
                known = host
                    .tool("apt-cache")?
                    .arg("pkgnames")
                    .succeed()?
                    .stdout
                    .lines()
                    .map(str::to_owned)
                    .filter(fits)
                    .collect();
            }
            if known.is_empty() {
                bail!("No package(s) matching '{}' available", spec.name);
            }
            known.sort();
            specs.extend(known.into_iter().map(PackageSpec::any));
        }
        Ok(specs)
    }

    fn remove<'a>(
        &'a self,
        host: &'a Host,
        plan: &mut Plan<'a>,
        specs: &[PackageSpec],
        database: &Database,
    ) -> Result<()> {
        let mut names = Vec::new();
        for spec in specs {
            let Some(found) = database.get(&spec.name) else { continue };
            if matches!(spec.version, Version::AtLeast(_)) {
                fall_back!("removing {} from some version on", spec.name);
            }
            if self.apt_get.purge && !spec.accepts(&found.version) {
                fall_back!("purging another version of {} than the installed one", spec.name);
            }
            if (found.is_installed() && spec.accepts(&found.version)) || (self.apt_get.purge && found.left_files()) {
                names.push(spec.name.as_str());
            }
        }
        if names.is_empty() { Ok(()) } else { self.apt_get.plan(host, plan, Action::Remove, &names) }
    }

    fn install<'a>(
        &'a self,
        host: &'a Host,
        plan: &mut Plan<'a>,
        specs: Vec<PackageSpec>,
        database: &Database,
    ) -> Result<()> {
        let arguments = self.to_install(host, &specs, database)?;
        let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
        let action = match self.state {
            _ if self.deb.is_some() => Action::InstallDependencies,
            State::Fixed => Action::InstallAndFix,
            _ => Action::Install,
        };
        if !arguments.is_empty() {
            self.apt_get.plan(host, plan, action, &arguments)?;
        }
        // What a task asks for must survive `autoremove`.
        let automatic = move || {
            dpkg::automatic().into_iter().filter(|name| specs.iter().any(|spec| spec.name == *name)).collect::<Vec<_>>()
        };
        if !arguments.is_empty() || !automatic().is_empty() {
            plan.step(move |writer| mark(writer, "manual", &automatic()));
        }
        Ok(())
    }

    /// The arguments for `apt-get install`. Asks apt only about what dpkg's database leaves open.
    fn to_install(&self, host: &Host, specs: &[PackageSpec], database: &Database) -> Result<Vec<String>> {
        let installed =
            |name: &str| database.get(name).filter(|found| found.is_installed()).map(|found| &found.version);
        let is_open = |spec: &&PackageSpec| match (installed(&spec.name), &spec.version) {
            (Some(_), Version::Matching(pattern)) if is_pattern(pattern) => true,
            (Some(version), _) => self.state == State::Latest || !spec.accepts(version),
            (None, _) => true,
        };
        let open: Vec<&PackageSpec> = specs.iter().filter(is_open).collect();
        if open.is_empty() {
            return Ok(Vec::new());
        }
        let (names, release): (Vec<String>, _) =
            (open.iter().map(|spec| spec.name.clone()).collect(), self.apt_get.default_release.as_ref());
        let policies = dpkg::policies(host, &names, release)?;
        let mut arguments = Vec::new();
        for spec in open {
            let (name, current) = (&spec.name, installed(&spec.name));
            // apt leaves the host's own architecture out of a name.
            let native_name = name.split_once(':').filter(|(_, architecture)| database.is_native(architecture));
            let Some(policy) = policies.get(native_name.map_or(name.as_str(), |(name, _)| name)) else {
                bail!("No package matching '{name}' is available")
            };
            if policy.versions.is_empty() {
                let is_plain = matches!(spec.version, Version::Any);
                match &dpkg::providers(host, name, release)?[..] {
                    [] => bail!("No package matching '{name}' is available"),
                    [only] if installed(only).is_some() && is_plain && self.state != State::Latest => {}
                    providers
                        if !is_plain
                            || providers.iter().any(|name| installed(name).is_some())
                                && self.state == State::Latest =>
                    {
                        fall_back!("a version of the virtual package {name}")
                    }
                    _ if self.apt_get.only_upgrade => {}
                    _ => arguments.push(name.clone()),
                }
                continue;
            }
            match (spec.best(policy)?, current) {
                (_, None) if self.apt_get.only_upgrade => {}
                (Some(best), _) if current != Some(best) => arguments.push(format!("{name}={best}")),
                (_, Some(current)) if spec.accepts(current) => {}
                _ => match &spec.version {
                    Version::Any => bail!("no available installation candidate for {name}"),
                    Version::Matching(version) => bail!("no available installation candidate for {name}={version}"),
                    Version::AtLeast(version) => bail!("no available installation candidate for {name}>={version}"),
                },
            }
        }
        Ok(arguments)
    }

    /// apt brings the dependencies, and dpkg installs the files: `apt-get install` would remove what conflicts.
    fn install_files<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>, deb: &HostPath) -> Result<()> {
        if self.state != State::Present {
            bail!("deb only supports state=present");
        }
        let download = deb.as_str().contains("://").then(|| host.temp_dir()).transpose()?;
        let paths: Vec<PathBuf> = match &download {
            Some(directory) => {
                let path = directory.path().join("download.deb");
                http::download(host, deb.as_str(), true, &mut fs::File::create(&path).at("write", &path)?)?;
                vec![path]
            }
            None => deb.as_str().split(',').map(|path| crate::disk::resolve(&host.path(path))).collect(),
        };
        let (database, mut files, mut dependencies) = (Database::read()?, Vec::new(), Vec::new());
        for path in paths {
            let file = DebFile::read(host, &path, &database)?;
            if !file.is_installed() {
                dependencies.extend(file.missing_dependencies(host, &self.apt_get)?);
                files.push(path);
            }
        }
        host.set_all(json!({"stdout": "", "stderr": ""}));
        if files.is_empty() {
            return Ok(());
        }
        self.install(host, plan, dependencies.iter().cloned().map(PackageSpec::any).collect(), &database)?;
        plan.change(move |writer| {
            if writer.rules.marks_deb_dependencies {
                mark(writer, "auto", &dependencies)?;
            }
            let outcome = self.apt_get.install_files(writer, &files);
            drop(download);
            outcome
        });
        Ok(())
    }
}

fn mark(writer: &Writer, how: &str, names: &[String]) -> Result<()> {
    if names.is_empty() { Ok(()) } else { writer.tool("apt-mark")?.arg(how).args(names).succeed().map(drop) }
}
