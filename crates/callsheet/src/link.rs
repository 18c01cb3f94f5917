//! `callsheet link`: Ansible's names for this program, made and removed without touching a real Ansible.

use std::path::{Path, PathBuf};

use callsheet_source::{Diagnostic, reason};
use clap::Args;

use crate::failure::Exit;

/// `ansible-doc`, `ansible-pull`, `ansible-console` and `ansible-galaxy` stay Ansible's own.
pub const NAMES: [&str; 5] = ["ansible", "ansible-playbook", "ansible-inventory", "ansible-vault", "ansible-config"];

#[derive(Args)]
pub struct Flags {
    /// The folder for the links; put it before Ansible's in PATH
    folder: PathBuf,
    /// Remove the links again
    #[arg(long)]
    undo: bool,
}

/// Every file of this name on the `PATH`, in order.
pub fn on_path(name: &str) -> Vec<PathBuf> {
    let search = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&search).map(|folder| folder.join(name)).filter(|program| program.is_file()).collect()
}

/// Whether it is a link to this program, or to another copy of it.
pub fn is_ours(path: &Path) -> bool {
    let is_named = |target: PathBuf| target.file_name().is_some_and(|name| name == "callsheet");
    path.read_link().is_ok_and(is_named)
        || path.is_symlink() && path.canonicalize().ok() == std::env::current_exe().ok()
}

pub fn run(flags: &Flags) -> Exit {
    let failed = |path: &Path, error: std::io::Error| {
        Diagnostic::new(format!("could not change {}: {}", path.display(), reason(&error)))
    };
    let links = NAMES.map(|name| flags.folder.join(name));
    if !flags.undo
        && let Some(taken) = links.iter().find(|link| link.symlink_metadata().is_ok() && !is_ours(link))
    {
        let error =
            Diagnostic::new(format!("{} exists, and is not a link to callsheet; nothing was changed", taken.display()));
        return Err(error.hint("name a folder of its own, and put that before Ansible's in PATH").into());
    }
    for link in links.iter().filter(|link| is_ours(link)) {
        std::fs::remove_file(link).map_err(|error| failed(link, error))?;
    }
    if flags.undo {
        return Ok(0);
    }
    let program = std::env::current_exe().map_err(|error| failed(&flags.folder, error))?;
    std::fs::create_dir_all(&flags.folder).map_err(|error| failed(&flags.folder, error))?;
    for link in &links {
        std::os::unix::fs::symlink(&program, link).map_err(|error| failed(link, error))?;
    }
    let folder = callsheet_search::absolute(&flags.folder);
    if on_path("ansible-playbook")
        .first()
        .and_then(|first| first.parent())
        .is_none_or(|first| callsheet_search::absolute(first) != folder)
    {
        crate::output::print(&format!(
            "To switch, put it first in PATH:\n  export PATH={}:\"$PATH\"",
            shlex::try_quote(&folder.to_string_lossy()).unwrap_or_default()
        ));
    }
    Ok(0)
}
