use std::cmp::Ordering;

use crate::host::{Command, Output};
use crate::prelude::*;
use crate::text::{non_empty, split_words};

choices!(State { Absent = "absent", Reinstalled = "forcereinstall", Latest = "latest", Present = "present" });

const OPERATORS: [char; 5] = ['<', '>', '=', '!', '~'];

/// Keeps Python packages present, current or absent, through the host's `pip`.
#[derive(Args)]
#[arg(exclusive = "name requirements", exclusive = "executable virtualenv", one_of = "name requirements")]
pub(crate) struct Pip {
    /// Requirements, paths or URLs.
    name: Vec<String>,
    /// The version of a single package.
    version: Option<String>,
    /// A requirements file on the host.
    requirements: Option<String>,
    /// What should hold for them.
    #[arg(default = "present")]
    state: State,
    /// Further arguments for pip.
    extra_args: Option<String>,
    /// Install as editable.
    editable: bool,
    /// Allow changing a Python that the system's package manager owns.
    break_system_packages: bool,
    /// The pip to run.
    executable: Option<HostPath>,
    /// The directory to run in.
    chdir: Option<HostPath>,
    /// The umask to run with.
    umask: Option<Json>,
    /// A virtual environment to work in, which is made if it is missing.
    virtualenv: Option<HostPath>,
    /// The command that makes it.
    #[arg(default = "virtualenv")]
    virtualenv_command: HostPath,
    /// The Python to make it from.
    virtualenv_python: Option<String>,
    /// Let it see the system's packages.
    virtualenv_site_packages: bool,
    /// The interpreter whose pip is the default.
    #[arg(name = "_python")]
    python: Option<String>,
}

impl Module for Pip {
    const SLOT: SlotUse = SlotUse::ToChange;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        let names = self.requirements_by_name()?;
        if self.editable && names.len() != 1 {
            fall_back!("editable for anything but one package");
        }
        if self.python.as_ref().is_some_and(|python| python.contains(' ')) {
            fall_back!("an interpreter that has arguments");
        }
        let environment = self
            .virtualenv
            .as_ref()
            .map(|path| self.chdir.as_ref().map_or(path.clone(), |base| base.child(path.as_str())));
        let listed = Some(&self.name).filter(|names| !names.is_empty());
        host.set_all(json!({"name": listed, "version": self.version, "state": self.state.to_string()}));
        host.set_all(json!({"requirements": self.requirements, "virtualenv": environment}));
        let missing = environment.as_ref().filter(|path| !path.join("bin/activate").exists());
        if let Some(path) = missing {
            let command = self.environment_maker(host)?.arg(path);
            plan.change(move |_| checked(&command).map(drop));
        }
        if names.is_empty() && non_empty(&self.requirements).is_none() {
            host.warn("No valid name or requirements file found.");
            return Ok(());
        }
        let pip = self.prepared(host, self.pip(host, environment.as_deref())?)?;
        let (dry_run, wanted, is_new) = (pip.clone(), names.clone(), missing.is_some());
        plan.attempt(
            host,
            || Ok(is_new || self.would_change(host, &dry_run, &wanted)?),
            move |writer| self.perform(writer, &pip, &names),
        )
    }
}

fn checked(command: &Command) -> Result<Output> {
    let output = command.run()?;
    if output.ok() { Ok(output) } else { Err(error_message(command, &output)) }
}

fn error_message(command: &Command, output: &Output) -> Failure {
    let parts = [("stdout: ", &output.stdout), ("\n:stderr: ", &output.stderr)]
        .into_iter()
        .filter(|(_, text)| !text.is_empty());
    Failure::new(parts.flat_map(|(label, text)| [label, text]).collect::<String>()).with("cmd", command.words())
}

fn frozen(pip: &Command) -> Result<String> {
    Ok(checked(&pip.clone().args(["list", "--format=freeze"]))?.stdout)
}

/// Whether `version` meets clauses such as `>=1.2,<2`, going by its numbers alone.
fn satisfies(version: &str, clauses: &str) -> bool {
    let numbers = |text: &str| text.split('.').map_while(|part| part.parse::<u64>().ok()).collect::<Vec<_>>();
    clauses.split(',').map(str::trim).filter(|clause| !clause.is_empty()).all(|clause| {
        let bound = clause.trim_start_matches(OPERATORS);
        let (mut have, mut want) = (numbers(version), numbers(bound.trim()));
        let (stated, length) = (want.len(), if bound.ends_with('*') { want.len() } else { have.len().max(want.len()) });
        have.resize(length, 0);
        want.resize(length, 0);
        match (&clause[..clause.len() - bound.len()], have.cmp(&want)) {
            ("~=", order) => order.is_ge() && have.starts_with(&want[..stated.saturating_sub(1)]),
            ("!=", order) => order.is_ne(),
            (operator, Ordering::Less) => operator.contains('<'),
            (operator, Ordering::Equal) => operator.contains('='),
            (operator, Ordering::Greater) => operator.contains('>'),
        }
    })
}

impl Pip {
    /// A comma list has also been split inside `a>1,<2` and `a[x,y]`, which are joined again.
    fn requirements_by_name(&self) -> Result<Vec<String>> {
        if self.name.iter().any(|name| name.trim().is_empty()) {
            fall_back!("an empty name");
        }
        let mut names: Vec<String> = Vec::new();
        for piece in self.name.iter().flat_map(|name| name.split(',')).map(str::trim).filter(|piece| !piece.is_empty())
        {
            match names
                .last_mut()
                .filter(|last| piece.starts_with(OPERATORS) || (last.contains('[') && !last.contains(']')))
            {
                Some(last) => last.extend([",", piece]),
                None => names.push(piece.to_owned()),
            }
        }
        match (non_empty(&self.version), &mut names[..]) {
            (Some(_), _) if self.state == State::Latest => bail!("version is incompatible with state=latest"),
            (None, _) | (_, []) => {}
            (Some(_), [name]) if name.contains(OPERATORS) => {
                bail!("The 'version' argument conflicts with any version specifier provided along with a package name.")
            }
            (Some(_), [name]) if name.contains(['/', ':', ';', '@']) => fall_back!("a version for {name}"),
            (Some(version), [name]) => name.extend([if version.starts_with(OPERATORS) { "" } else { "==" }, version]),
            (Some(_), _) => bail!("'version' argument is ambiguous when installing multiple package distributions."),
        }
        Ok(names)
    }

    /// The Python that Ansible's modules would run in, so that they can import what is installed.
    fn interpreter(&self, host: &Host) -> Option<String> {
        self.python.clone().or_else(|| Some(host.discovered_python()?.to_text()))
    }

    fn prepared<'a>(&self, host: &Host, command: Command<'a>) -> Result<Command<'a>> {
        // Elsewhere, a directory that happens to be named like a package could be taken for it.
        let directory = self.chdir.as_deref().map_or_else(|| host.temporary_directory(), Path::to_owned);
        let command = command.directory(&directory).umask(super::umask(&self.umask)?).env("LC_ALL", "C.UTF-8");
        Ok(if self.break_system_packages { command.env("PIP_BREAK_SYSTEM_PACKAGES", "1") } else { command })
    }

    fn environment_maker<'a>(&self, host: &'a Host) -> Result<Command<'a>> {
        let words = split_words(self.virtualenv_command.as_str())?;
        if let Some(program) = words.first().filter(|program| !program.contains('/')) {
            host.required_program(program)?;
        }
        let is_venv = words.iter().any(|word| word == "venv" || word.ends_with("pyvenv"));
        if is_venv && self.virtualenv_python.is_some() {
            bail!("virtualenv_python should not be used when using the venv module or pyvenv as virtualenv_command");
        }
        let own = self.interpreter(host).filter(|_| !is_venv);
        let command = host.command_line(&words)?.flag("--system-site-packages", self.virtualenv_site_packages);
        self.prepared(host, command.option("-p", self.virtualenv_python.clone().or(own)))
    }

    fn pip<'a>(&self, host: &'a Host, environment: Option<&Path>) -> Result<Command<'a>> {
        if let Some(programs) = environment.map(|path| crate::disk::resolve(path).join("bin")) {
            let search = format!("{}:{}", programs.to_text(), host.variable("PATH").unwrap_or_default());
            let name = if programs.join("pip").exists() || !programs.join("pip3").exists() { "pip" } else { "pip3" };
            return Ok(host.command(programs.join(name)).env("PATH", search));
        }
        let has_pip = "import importlib.util as u, sys; sys.exit(not u.find_spec('pip'))";
        let python = self.interpreter(host).map(|python| host.command(python));
        let name = match (&self.executable, python) {
            (Some(path), _) => path.as_str(),
            (None, Some(python)) if python.clone().args(["-c", has_pip]).succeed().is_ok() => {
                return Ok(python.args(["-m", "pip.__main__"]));
            }
            _ => "pip3",
        };
        host.tool(name)
            .map_err(|_| Failure::new(format!("Unable to find any of {name} to use.  pip needs to be installed.")))
    }

    fn would_change(&self, host: &Host, pip: &Command, names: &[String]) -> Result<bool> {
        let only_pip_knows = non_empty(&self.extra_args).is_some() || names.is_empty();
        if only_pip_knows || matches!(self.state, State::Latest | State::Reinstalled) {
            return Ok(true);
        }
        let (installed, canonical) = (frozen(pip)?, |name: &str| name.trim().to_lowercase().replace(['_', '.'], "-"));
        host.set("stdout", &*installed);
        let is_numeric = |text: &str| !text.contains(|character: char| character.is_ascii_alphabetic());
        for requirement in names {
            let (name, clauses) = requirement.split_at(requirement.find(OPERATORS).unwrap_or(requirement.len()));
            let mut packages = installed.lines().filter_map(|line| line.split_once("=="));
            let version = packages.find(|(known, _)| canonical(known) == canonical(name)).map(|(_, version)| version);
            if name.contains(['/', ':', ';', '@'])
                || !is_numeric(clauses)
                || !(clauses.is_empty() || version.is_none_or(is_numeric))
            {
                fall_back!("predicting what pip does with {requirement}");
            }
        }
        let is_met = |requirement: &String| {
            let (name, clauses) = requirement.split_at(requirement.find(OPERATORS).unwrap_or(requirement.len()));
            let name = canonical(name.split('[').next().unwrap_or_default());
            let mut packages = installed.lines().filter_map(|line| line.split_once("=="));
            packages.any(|(known, version)| canonical(known) == name && satisfies(version, clauses))
        };
        Ok(names.iter().any(|name| is_met(name) == (self.state == State::Absent)))
    }

    fn perform(&self, writer: &Writer, pip: &Command, names: &[String]) -> Result<bool> {
        let action: &[&str] = match self.state {
            State::Present => &["install"],
            State::Absent => &["uninstall", "-y"],
            State::Latest => &["install", "-U"],
            State::Reinstalled => &["install", "-U", "--force-reinstall"],
        };
        let command = pip.clone().args(action).args(split_words(self.extra_args.as_deref().unwrap_or_default())?);
        let command = names.iter().fold(command, |command, name| command.flag("-e", self.editable).arg(name));
        let command = command.option("-r", non_empty(&self.requirements));
        // pip reports success for these even when it only installed the same again.
        let compares = names.is_empty()
            || names.iter().any(|name| ["git+", "svn+", "hg+", "bzr+"].iter().any(|vcs| name.starts_with(vcs)));
        let before = (compares && self.state != State::Absent).then(|| frozen(pip)).transpose()?;
        let output = checked(&command)?;
        writer.set_all(json!({"cmd": command.words(), "stdout": output.stdout, "stderr": output.stderr}));
        let verb = if self.state == State::Absent { "uninstalled" } else { "installed" };
        before.map_or(Ok(output.stdout.contains(&format!("Successfully {verb}"))), |before| Ok(before != frozen(pip)?))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn version_clauses() {
        for (clauses, met) in
            [("", true), ("==1.10.0", true), (">1.9,<2", true), ("==1.*", true), ("~=1.9.0", false), ("!=1.10", false)]
        {
            assert_eq!(super::satisfies("1.10", clauses), met, "{clauses}");
        }
    }
}
