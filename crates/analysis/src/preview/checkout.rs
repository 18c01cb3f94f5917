//! A git revision's files in a temporary directory. The repository and its index are left as they are.

use std::path::{Path, PathBuf};
use std::process::Command;

use callsheet_source::{Diagnostic, reason};
use tempfile::TempDir;

pub struct Checkout {
    _holder: TempDir,
    /// What stands for `/`.
    root: PathBuf,
    /// The top of the working tree, and of this copy.
    real: PathBuf,
    copy: PathBuf,
    /// What stands for the current directory.
    pub directory: PathBuf,
    pub submodules: Vec<String>,
}

fn git(dir: &Path, index: Option<&Path>, arguments: &[&str]) -> Result<String, Diagnostic> {
    let mut command = Command::new("git");
    command.current_dir(dir).args(arguments).envs(index.map(|index| ("GIT_INDEX_FILE", index)));
    let output = command.output().map_err(|error| Diagnostic::new(format!("cannot run git: {}", reason(&error))))?;
    if !output.status.success() {
        let error =
            Diagnostic::new(format!("git {}: {}", arguments[0], String::from_utf8_lossy(&output.stderr).trim()));
        return Err(
            error.hint("--from and --to take revisions; to compare two inventories instead, use --from-inventory")
        );
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned())
}

/// Makes the directories down to `real` under `root`, with links to all else that each holds. A relative path that
/// leaves the repository, such as an inventory's in ansible.cfg, then leads to the same files from the copy.
fn mirror(root: &Path, real: &Path) -> std::io::Result<PathBuf> {
    let within = |path: &Path| root.join(path.strip_prefix("/").unwrap_or(path));
    std::fs::create_dir_all(within(real))?;
    for entry in real.ancestors().skip(1).filter_map(|above| above.read_dir().ok()).flatten().flatten() {
        if !real.starts_with(entry.path()) {
            std::os::unix::fs::symlink(entry.path(), within(&entry.path()))?;
        }
    }
    Ok(within(real))
}

impl Checkout {
    pub fn of(revision: &str) -> Result<Self, Diagnostic> {
        let failed =
            |error: std::io::Error| Diagnostic::new(format!("cannot check out {revision}: {}", reason(&error)));
        let real = PathBuf::from(git(".".as_ref(), None, &["rev-parse", "--show-toplevel"])?);
        let prefix = git(".".as_ref(), None, &["rev-parse", "--show-prefix"])?;
        let tree = git(&real, None, &["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{tree}}")])
            .map_err(|_| Diagnostic::new(format!("there is no revision `{revision}` in {}", real.display())))?;
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let holder =
            tempfile::Builder::new().prefix("callsheet-preview-").permissions(private).tempdir().map_err(failed)?;
        let top = holder.path().canonicalize().map_err(failed)?;
        let (index, root) = (top.join("index"), top.join("root"));
        let copy = mirror(&root, &real).map_err(failed)?;
        git(&real, Some(&index), &["read-tree", &tree])?;
        git(&real, Some(&index), &["checkout-index", "--all", &format!("--prefix={}/", copy.display())])?;
        let listed = git(&real, Some(&index), &["ls-files", "--stage", "-z"])?;
        let submodules = listed.split('\0').filter_map(|entry| entry.strip_prefix("160000 ")?.split_once('\t'));
        let submodules: Vec<_> = submodules.map(|(_, path)| path.to_owned()).collect();
        // Installed roles and collections are in no revision, and yet part of the project.
        let ignored =
            git(&real, None, &["ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z"])?;
        submodules.iter().for_each(|path| drop(std::fs::remove_dir(copy.join(path))));
        for path in ignored.split_terminator('\0').chain(submodules.iter().map(String::as_str)) {
            let (path, link) = (real.join(path), copy.join(path.trim_end_matches('/')));
            // Within a linked directory it is there already, and a link of the revision's own may lead anywhere.
            if link.symlink_metadata().is_err() && !link.ancestors().any(Path::is_symlink) {
                link.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(failed)?;
                std::os::unix::fs::symlink(path, link).map_err(failed)?;
            }
        }
        let directory = copy.join(prefix);
        if !directory.is_dir() {
            return Err(Diagnostic::new(format!("the revision {revision} does not have the current directory")));
        }
        Ok(Self { _holder: holder, root, real, copy, directory, submodules })
    }

    /// A name from the command line, as the copy must read it. It may start with `@`.
    pub fn inward(&self, given: &str) -> String {
        let (lead, path) = given.split_at(usize::from(given.starts_with('@')));
        let whole = callsheet_search::absolute(
            self.real.join(self.directory.strip_prefix(&self.copy).unwrap_or("".as_ref())).join(path),
        );
        match whole.strip_prefix(&self.real) {
            Ok(within) if Path::new(path).is_absolute() => format!("{lead}{}", self.copy.join(within).display()),
            Err(_) if whole.exists() => format!("{lead}{}", whole.display()),
            _ => given.to_owned(),
        }
    }

    /// What the copy's paths start with, and the real ones do not.
    pub fn root(&self) -> String {
        self.root.display().to_string()
    }
}
