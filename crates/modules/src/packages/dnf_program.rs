//! Running `dnf`, with the options that become its flags, and reading its table of a transaction.

use callsheet_ini::Syntax;
use callsheet_regex::fnmatch;

use crate::disk;
use crate::host::Command;
use crate::prelude::*;

#[derive(Args)]
pub(super) struct DnfProgram {
    /// Repositories to use for this task.
    enablerepo: Vec<String>,
    /// Repositories not to use for this task.
    disablerepo: Vec<String>,
    /// Plugins to use for this task.
    _enable_plugin: NotNative,
    /// Plugins not to use for this task.
    _disable_plugin: NotNative,
    /// Packages to leave out.
    _exclude: NotNative,
    /// Ignore the excludes of `all`, `main` or one repository.
    _disable_excludes: NotNative,
    /// Do not check signatures.
    disable_gpg_check: bool,
    /// Check the certificates of repositories.
    #[arg(default = "true")]
    sslverify: bool,
    /// Check the certificate of a package's URL.
    #[arg(default = "true")]
    validate_certs: bool,
    /// Another configuration file.
    _conf_file: NotNative,
    /// The root directory to install in. Any but `/` goes to Python.
    #[arg(default = "/")]
    installroot: String,
    /// The release to install for.
    releasever: Option<String>,
    /// Remove dependencies that nothing needs any more.
    pub autoremove: bool,
    /// Install recommended packages too.
    #[arg(default = "true")]
    install_weak_deps: bool,
    /// Remove packages that are in the way.
    _allowerasing: NotNative,
    /// Pass over packages that cannot be installed.
    _skip_broken: NotNative,
    /// Take the newest version or fail; the host's setting when omitted.
    best: Option<bool>,
    /// The opposite of `best`.
    nobest: Option<bool>,
    /// Use cached metadata only.
    _cacheonly: NotNative,
    /// Download, but do not install.
    _download_only: NotNative,
    /// The directory for `download_only`.
    _download_dir: Option<String>,
    /// No effect: dnf waits for its lock by itself.
    #[arg(default = "30")]
    _lock_timeout: i64,
    /// No effect.
    _install_repoquery: Option<bool>,
    /// Which program to run.
    #[arg(default = "auto", choices = "auto dnf dnf4 dnf5 yum yum4")]
    use_backend: String,
}

/// The items of a list whose members may be comma lists themselves.
pub(super) fn items(list: &[String]) -> impl Iterator<Item = &str> {
    list.iter().flat_map(|item| item.split(',')).map(str::trim).filter(|item| !item.is_empty())
}

impl DnfProgram {
    pub fn check_root(&self) -> Result<()> {
        if self.installroot == "/" { Ok(()) } else { fall_back!("installroot") }
    }

    /// The program fails for a repository that it does not know, where Ansible passes over it.
    fn check_repositories(&self) -> Result<()> {
        const DIRECTORY: &str = "/etc/yum.repos.d";
        let files = disk::names(DIRECTORY).into_iter().filter(|name| name.ends_with(".repo"));
        let texts = files.filter_map(|name| disk::read_trimmed(format!("{DIRECTORY}/{name}")));
        let documents = texts.filter_map(|text| callsheet_ini::parse(&text, &Syntax::default()).ok());
        let known: Vec<String> = documents.flat_map(|it| it.sections).map(|section| section.name).collect();
        match items(&self.enablerepo).find(|pattern| !known.iter().any(|id| fnmatch(pattern, id))) {
            Some(unknown) => fall_back!("enabling {unknown}, which is not in {DIRECTORY}"),
            None => Ok(()),
        }
    }

    pub fn command<'a>(&self, host: &'a Host) -> Result<Command<'a>> {
        let Ok(dnf) = host.tool("dnf") else { fall_back!("RPM packages on a host without the dnf program") };
        if self.use_backend == "dnf5" || host.program("dnf5").is_some() {
            fall_back!("dnf 5");
        }
        self.check_repositories()?;
        let disabled = items(&self.disablerepo).map(|id| format!("--disablerepo={id}"));
        let repositories = disabled.chain(items(&self.enablerepo).map(|id| format!("--enablerepo={id}")));
        let settings = [
            ("localpkg_gpgcheck", Some(!self.disable_gpg_check)),
            ("sslverify", (!self.sslverify || !self.validate_certs).then_some(false)),
            ("clean_requirements_on_remove", Some(self.autoremove)),
            ("install_weak_deps", Some(self.install_weak_deps)),
            ("best", self.best.or(self.nobest.map(|nobest| !nobest))),
        ];
        let settings =
            settings.into_iter().filter_map(|(name, value)| Some(format!("--setopt={name}={}", u8::from(value?))));
        // A quiet dnf prints no transaction.
        Ok(dnf
            .arg("--debuglevel=2")
            .args(repositories)
            .args(settings)
            .option("--releasever", self.releasever.as_ref())
            .flag("--nogpgcheck", self.disable_gpg_check))
    }
}

pub(super) struct Transaction {
    pub is_empty: bool,
    /// Each package under its heading's first word, such as `Installing`.
    rows: Vec<(String, String)>,
}

impl Transaction {
    pub fn run(command: &Command) -> Result<Self> {
        let output = command.run()?;
        let said = format!("{}\n{}", output.stdout, output.stderr);
        let declined = said.contains("Operation aborted");
        let nothing_to_upgrade = said.contains("No packages marked for upgrade");
        if !output.ok() && !declined && !nothing_to_upgrade {
            let unknown = said.lines().filter_map(|line| line.strip_prefix("No match for argument: "));
            let failures: Vec<String> = unknown.map(|name| format!("No package {name} available.")).collect();
            let message = match output.stderr.trim() {
                _ if !failures.is_empty() => "Failed to install some of the specified packages".into(),
                why if why.contains("Problem") => format!("Depsolve Error occurred: {why}"),
                why if why.contains("GPG check FAILED") => format!("Failed to validate GPG signature: {why}"),
                why => why.to_owned(),
            };
            bail!("{message}"; "failures" => failures, "results" => json!([]), "rc" => 1);
        }
        let transaction = Self::parse(&output.stdout);
        if transaction.is_empty && !nothing_to_upgrade && !said.contains("Nothing to do") {
            fall_back!("dnf's answer: {}", said.trim());
        }
        Ok(transaction)
    }

    fn parse(output: &str) -> Self {
        let table = output.split_once("\nTransaction Summary").map(|(table, _)| table);
        let (mut rows, mut heading, mut words) = (Vec::new(), "", Vec::new());
        for line in table.unwrap_or_default().lines().filter(|line| !line.trim_start().starts_with("replacing ")) {
            if !line.starts_with(' ') {
                // Groups, module streams and skipped packages have rows of other shapes.
                let lists_packages =
                    line.ends_with(':') && !["Group", "module ", "Skipping"].iter().any(|word| line.contains(word));
                heading = if lists_packages || line.contains("group/module packages") {
                    line.split([' ', ':']).next().unwrap_or_default()
                } else {
                    ""
                };
                words.clear();
                continue;
            }
            // A long name pushes the rest of its row to the next line.
            words.extend(line.split_whitespace());
            if let ([name, architecture, version, _, _, ..], false) = (&words[..], heading.is_empty()) {
                rows.push((heading.to_owned(), format!("{name}-{}.{architecture}", version.trim_start_matches("0:"))));
                words.clear();
            }
        }
        let only_skips = rows.is_empty() && output.contains("Nothing to do");
        Self { is_empty: table.is_none() || only_skips, rows }
    }

    pub fn downgrades(&self) -> bool {
        self.rows.iter().any(|(heading, _)| heading == "Downgrading")
    }

    pub fn results(&self) -> impl Iterator<Item = String> {
        self.rows.iter().map(|(heading, package)| {
            format!("{}: {package}", if heading == "Removing" { "Removed" } else { "Installed" })
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn wrapped_rows_are_read() {
        let table = "Dependencies resolved.\n====\n Package Arch Version Repository Size\n====\nUpgrading:\n \
            a-very-long-name\n      noarch 2:1.0-1 local 6.1 k\n     replacing  old.noarch 1-1\n\
            Removing unused dependencies:\n \
            b x86_64 2-1 @local 0\n\nTransaction Summary\n";
        let results: Vec<String> = super::Transaction::parse(table).results().collect();
        assert_eq!(results, ["Installed: a-very-long-name-2:1.0-1.noarch", "Removed: b-2-1.x86_64"]);
    }
}
