//! Finding a task's files along its search path.

use std::path::{Component, Path, PathBuf};

pub fn expand_home(path: &str) -> PathBuf {
    callsheet_source::expand_home(path, None)
}

/// Absolute and free of `.` and `..`, with links left as they are.
pub fn absolute(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    let mut whole = if path.is_absolute() { PathBuf::new() } else { std::env::current_dir().unwrap_or_default() };
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(whole.pop()),
            part => whole.push(part),
        }
    }
    whole
}

/// Every place where `name` may be, in order. `kind` is the customary subfolder: `files`, `templates` or `vars`.
pub fn candidates(search_path: &[PathBuf], kind: &str, name: &str) -> Vec<PathBuf> {
    if name.starts_with(['/', '~']) {
        return vec![expand_home(&callsheet_source::expand_variables(name, |name| std::env::var(name).ok()))];
    }
    let names_kind = name.split('/').next() == Some(kind);
    let within = |folder: &PathBuf| [(!names_kind).then(|| folder.join(kind).join(name)), Some(folder.join(name))];
    search_path.iter().flat_map(within).flatten().collect()
}

pub fn find_file(search_path: &[PathBuf], kind: &str, name: &str) -> Option<PathBuf> {
    let found = candidates(search_path, kind, name).into_iter().find(|path| path.exists())?;
    // Tidying `link/..` away would name another file.
    let tidy = absolute(&found);
    Some(if name.contains("..") && tidy.canonicalize().ok() != found.canonicalize().ok() { found } else { tidy })
}
