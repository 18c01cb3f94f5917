//! `callsheet link`: Ansible's names for this program, made and removed without touching a real Ansible.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use callsheet_config::Config;
use callsheet_source::{Diagnostic, reason};
use clap::Args;

use crate::failure::Exit;

/// `ansible-galaxy` stays Ansible's own.
pub const NAMES: [&str; 8] = [
    "ansible",
    "ansible-config",
    "ansible-console",
    "ansible-doc",
    "ansible-inventory",
    "ansible-playbook",
    "ansible-pull",
    "ansible-vault",
];

/// The command that one of Ansible's names stands for.
pub fn subcommand(called: &str) -> Option<&str> {
    if called == "ansible" { Some("adhoc") } else { called.strip_prefix("ansible-") }
}

#[derive(Args)]
pub struct Flags {
    /// The directory for the links; put it before Ansible's in PATH
    dir: PathBuf,
    /// Remove the links again
    #[arg(long)]
    undo: bool,
}

/// Every file of this name on the `PATH`, in order.
pub fn on_path(name: &str) -> Vec<PathBuf> {
    let search = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&search).map(|dir| dir.join(name)).filter(|program| program.is_file()).collect()
}

/// Whether it is a link to this program, or to another copy of it.
pub fn is_ours(path: &Path) -> bool {
    let is_named = |target: PathBuf| target.file_name().is_some_and(|name| name == "callsheet");
    path.read_link().is_ok_and(is_named)
        || path.is_symlink() && path.canonicalize().ok() == std::env::current_exe().ok()
}

/// Becomes Ansible's own program of this name. `missing` is the error if there is none.
pub fn run_ansibles(config: &Config, name: &str, arguments: &[String], missing: &str) -> Exit {
    let beside_python = callsheet_config::python(config).map(|python| python.with_file_name(name));
    let Some(real) = beside_python.into_iter().chain(on_path(name)).find(|it| it.is_file() && !is_ours(it)) else {
        let hint = "install it with `pipx install ansible-core`, or `pip install 'callsheet[ansible]'`";
        return Err(Diagnostic::new(format!("{missing}; anything else needs {name}")).hint(hint).into());
    };
    let error = Command::new(&real).args(arguments).exec();
    Err(Diagnostic::new(format!("could not run {}: {}", real.display(), reason(&error))).into())
}

pub fn run(flags: &Flags) -> Exit {
    let failed = |path: &Path, error: std::io::Error| {
        Diagnostic::new(format!("could not change {}: {}", path.display(), reason(&error)))
    };
    let links = NAMES.map(|name| flags.dir.join(name));
    if !flags.undo
        && let Some(taken) = links.iter().find(|link| link.symlink_metadata().is_ok() && !is_ours(link))
    {
        let error =
            Diagnostic::new(format!("{} exists, and is not a link to callsheet; nothing was changed", taken.display()));
        return Err(error.hint("name a directory of its own, and put that before Ansible's in PATH").into());
    }
    for link in links.iter().filter(|link| is_ours(link)) {
        std::fs::remove_file(link).map_err(|error| failed(link, error))?;
    }
    if flags.undo {
        return Ok(0);
    }
    let program = std::env::current_exe().map_err(|error| failed(&flags.dir, error))?;
    std::fs::create_dir_all(&flags.dir).map_err(|error| failed(&flags.dir, error))?;
    for link in &links {
        std::os::unix::fs::symlink(&program, link).map_err(|error| failed(link, error))?;
    }
    let dir = callsheet_search::absolute(&flags.dir);
    if on_path("ansible-playbook")
        .first()
        .and_then(|first| first.parent())
        .is_none_or(|first| callsheet_search::absolute(first) != dir)
    {
        crate::output::print(&format!(
            "To switch, put it first in PATH:\n  export PATH={}:\"$PATH\"",
            shlex::try_quote(&dir.to_string_lossy()).unwrap_or_default()
        ));
    }
    Ok(0)
}
