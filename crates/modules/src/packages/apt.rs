use callsheet_regex::fnmatch;

use super::apt_get::AptGet;
use super::dpkg::{self, Database, Policy, compare, field};
use crate::net::http;
use crate::prelude::*;

choices!(State { Absent = "absent", BuildDep = "build-dep", Latest = "latest", Present = "present", Fixed = "fixed" });
choices!(Upgrade { Full = "dist" | "full", No = "no", Safe = "safe" | "yes" });

/// Keeps Debian packages present, current or absent, through `apt-get`.
#[derive(Args)]
#[arg(exclusive = "deb name upgrade")]
pub(crate) struct Apt {
    /// The packages, each as `name`, `name=version` or `name>=version`. Both parts may be shell patterns.
    #[arg(alias = "package pkg")]
    name: Vec<String>,
    /// What should hold for them.
    #[arg(default = "present")]
    state: State,
    /// A package file to install, by path or URL.
    #[arg(empty_is_unset)]
    deb: Option<HostPath>,
    /// Upgrade everything.
    upgrade: Option<Upgrade>,
    /// Refresh the package lists first.
    #[arg(alias = "update-cache")]
    update_cache: bool,
    /// Refresh them only if they are older than this many seconds.
    #[arg(default = "0")]
    cache_valid_time: i64,
    /// How often to try refreshing.
    #[arg(default = "5")]
    update_cache_retries: u32,
    /// The longest pause between those tries, in seconds.
    #[arg(default = "12")]
    update_cache_retry_max_delay: u32,
    /// Delete downloaded packages that are no longer on offer.
    autoclean: bool,
    /// Delete all downloaded packages.
    clean: bool,
    /// No effect: `apt-get` is always used.
    _force_apt_get: bool,
    /// No effect: no Python library is needed.
    #[arg(default = "true")]
    _auto_install_module_deps: bool,
    #[arg(flatten)]
    apt_get: AptGet,
}

/// One item of `name`.
struct Wish {
    name: String,
    version: Option<String>,
    at_least: bool,
}

impl Wish {
    fn parse(text: &str) -> Result<Self> {
        if text.matches('=').count() > 1 {
            bail!("invalid package spec: {text}");
        }
        let (name, version) =
            text.split_once('=').map_or((text, None), |(name, version)| (name, Some(version.trim().to_owned())));
        Ok(Self { name: name.trim_end_matches('>').trim().to_owned(), version, at_least: name.ends_with('>') })
    }

    fn accepts(&self, version: &str) -> bool {
        self.version.as_ref().is_none_or(|wanted| {
            if self.at_least { compare(version, wanted).is_ge() } else { fnmatch(wanted, version) }
        })
    }

    /// The version to install. Nothing for a virtual package, which apt resolves.
    fn choose<'a>(&self, policy: &'a Policy) -> Result<Option<&'a String>> {
        let offered = policy
            .candidate
            .iter()
            .chain(policy.versions.iter().map(|(version, _)| version).filter(|_| self.version.is_some()));
        match (offered.into_iter().find(|version| self.accepts(version)), &self.version) {
            (None, Some(version)) => bail!("no available installation candidate for {}={version}", self.name),
            (chosen, _) => Ok(chosen),
        }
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
            if nothing_else { plan.change(clean) } else { plan.step(clean) }
        }
        let (before, refreshes) = (lists_refreshed(), self.update_cache || self.cache_valid_time > 0);
        let due = refreshes && before.saturating_add(self.cache_valid_time) <= jiff::Timestamp::now().as_second();
        if due {
            plan.step(|writer| {
                dpkg::update_lists(writer, self.update_cache_retries, self.update_cache_retry_max_delay)
            });
        }
        plan.then(move |plan| {
            let updated = due && (host.check_mode() || lists_refreshed() != before);
            host.set_all(json!({"cache_updated": updated, "cache_update_time": lists_refreshed()}));
            match (upgrade, &self.deb) {
                _ if nothing_else && refreshes => {
                    host.set("changed", updated || self.clean);
                    Ok(())
                }
                (Some(upgrade), _) => self.upgrade(host, plan, upgrade),
                (_, Some(deb)) => self.install_file(host, plan, deb),
                _ => self.named_packages(host, plan),
            }
        });
        Ok(())
    }
}

impl Apt {
    fn upgrade<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>, upgrade: Upgrade) -> Result<()> {
        let action: &[&str] =
            if upgrade == Upgrade::Full { &["dist-upgrade"] } else { &["upgrade", "--with-new-pkgs"] };
        self.apt_get.plan(host, plan, action, &[], None)
    }

    fn named_packages<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        let names: Vec<&str> = self.name.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).collect();
        if names.len() < self.name.len() && matches!(self.state, State::Present | State::Latest) {
            bail!("No package matching '' is available");
        }
        match (self.state, &names[..]) {
            (State::Latest, ["*"]) => return self.upgrade(host, plan, Upgrade::Safe),
            (State::Latest, _) if names.contains(&"*") => {
                bail!("unable to install additional packages when upgrading all installed packages")
            }
            (_, []) if self.autoclean => return self.apt_get.plan(host, plan, &["autoclean"], &[], None),
            (_, []) if self.apt_get.autoremove => return self.apt_get.plan(host, plan, &["autoremove"], &[], None),
            (State::Fixed, []) => return self.apt_get.plan(host, plan, &["install", "--fix-broken"], &[], None),
            _ => {}
        }
        let database = Database::read()?;
        let requested = self.requested(host, &names, &database)?;
        let (action, arguments): (&[&str], Vec<String>) = match self.state {
            State::Absent => {
                let unwanted = |wish: &&Wish| {
                    database.get(&wish.name).is_some_and(|found| {
                        wish.accepts(&found.version)
                            && (found.has_files() || (self.apt_get.purge && found.state == "config-files"))
                    })
                };
                (&["remove"], requested.iter().filter(unwanted).map(|wish| wish.name.clone()).collect())
            }
            State::BuildDep => (&["build-dep"], names.iter().map(|name| (*name).to_owned()).collect()),
            State::Fixed => (&["install", "--fix-broken"], self.to_install(host, &requested, &database)?),
            State::Present | State::Latest => (&["install"], self.to_install(host, &requested, &database)?),
        };
        if !arguments.is_empty() {
            self.apt_get.plan(host, plan, action, &arguments, None)?;
        }
        let is_automatic = || dpkg::automatic().iter().any(|name| requested.iter().any(|wish| wish.name == *name));
        if action[0] == "install" && (!arguments.is_empty() || is_automatic()) {
            // What a task asks for must survive `autoremove`.
            plan.step(move |writer| {
                let automatic = dpkg::automatic();
                let names: Vec<String> =
                    requested.into_iter().map(|wish| wish.name).filter(|name| automatic.contains(name)).collect();
                if names.is_empty() {
                    Ok(())
                } else {
                    writer.tool("apt-mark")?.arg("manual").args(names).run().map(drop)
                }
            });
        }
        Ok(())
    }

    /// With patterns in names expanded.
    fn requested(&self, host: &Host, names: &[&str], database: &Database) -> Result<Vec<Wish>> {
        let mut requested = Vec::new();
        for name in names {
            let wish = Wish::parse(name)?;
            if !wish.name.contains(['*', '?', '[']) {
                requested.push(wish);
                continue;
            }
            let mut known: Vec<String> = match self.state {
                State::Absent => database.entries.iter().map(|entry| database.full_name(entry)).collect(),
                _ => host.tool("apt-cache")?.arg("pkgnames").succeed()?.stdout.lines().map(str::to_owned).collect(),
            };
            known.retain(|name| fnmatch(&wish.name, name) && name.contains(':') == wish.name.contains(':'));
            if known.is_empty() && self.state != State::Absent {
                bail!("No package(s) matching '{}' available", wish.name);
            }
            known.sort();
            requested.extend(known.into_iter().map(|name| Wish {
                name,
                version: wish.version.clone(),
                at_least: wish.at_least,
            }));
        }
        Ok(requested)
    }

    /// Asks apt only about what dpkg's database leaves open.
    fn to_install(&self, host: &Host, requested: &[Wish], database: &Database) -> Result<Vec<String>> {
        let installed =
            |wish: &Wish| database.get(&wish.name).filter(|found| found.is_installed()).map(|found| &found.version);
        let is_open = |wish: &&Wish| match installed(wish) {
            Some(version) => self.state == State::Latest || !wish.accepts(version),
            None => !self.apt_get.only_upgrade,
        };
        let open: Vec<&Wish> = requested.iter().filter(is_open).collect();
        if open.is_empty() {
            return Ok(Vec::new());
        }
        let names: Vec<String> = open.iter().map(|wish| wish.name.clone()).collect();
        let policies = dpkg::policies(host, &names, self.apt_get.default_release.as_ref())?;
        let mut arguments = Vec::new();
        for wish in open {
            let policy = policies.get(&wish.name).or_else(|| policies.get(wish.name.split(':').next()?));
            let Some(policy) = policy else { bail!("No package matching '{}' is available", wish.name) };
            match (wish.choose(policy)?, installed(wish)) {
                (Some(chosen), Some(current)) if wish.accepts(current) && compare(chosen, current).is_le() => {}
                (Some(chosen), _) if wish.version.is_some() => arguments.push(format!("{}={chosen}", wish.name)),
                _ => arguments.push(wish.name.clone()),
            }
        }
        Ok(arguments)
    }

    fn install_file<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>, deb: &HostPath) -> Result<()> {
        if self.state != State::Present {
            bail!("deb only supports state=present");
        }
        let (scratch, database, mut files) = (host.temp_dir()?, Database::read()?, Vec::new());
        let is_url = deb.as_str().contains("://");
        for (index, source) in deb.as_str().split(|character| character == ',' && !is_url).enumerate() {
            // apt takes only a path that ends in `.deb` for a file.
            let path = scratch.path().join(format!("{index}.deb"));
            if is_url {
                http::download(host, source, true, &mut fs::File::create(&path).at("write", &path)?)?;
            } else {
                std::os::unix::fs::symlink(crate::disk::resolve(&host.path(source)), &path).at("link", &path)?;
            }
            let control = host.tool("dpkg-deb")?.arg("-f").arg(&path).succeed();
            let control = control
                .map_err(|why| Failure::new(format!("Unable to install package {source}: {}", why.message())))?
                .stdout;
            let [name, version, architecture] =
                ["Package", "Version", "Architecture"].map(|name| field(&control, name).unwrap_or_default());
            let installed = database.get(&format!("{name}:{architecture}")).filter(|found| found.is_installed());
            match installed.map(|found| compare(&found.version, version)) {
                Some(std::cmp::Ordering::Equal) => {}
                Some(std::cmp::Ordering::Greater) if !self.apt_get.may_downgrade() => {
                    bail!("A later version is already installed")
                }
                _ => files.push(path.to_text()),
            }
        }
        if files.is_empty() { Ok(()) } else { self.apt_get.plan(host, plan, &["install"], &files, Some(scratch)) }
    }
}
