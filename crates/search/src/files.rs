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

/// Whether Ansible takes a directory for a role, or for a part of one.
pub fn looks_like_role(directory: &Path) -> bool {
    let has_main = |place: PathBuf| ["main.yml", "main.yaml", "main"].iter().any(|name| place.join(name).exists());
    let is_role = |top: &Path| has_main(top.join("tasks")) || has_main(top.join("meta"));
    is_role(directory) || directory.parent().is_some_and(is_role)
}

/// Where a task looks for its files.
#[derive(Clone, Copy)]
pub struct FileSearch<'a> {
    pub search_path: &'a [PathBuf],
    /// The customary subdirectory: `files`, `templates` or `vars`.
    pub kind: &'a str,
    /// Whether `files/x` is looked for as `files/files/x` first, as it is before ansible-core 2.19.
    pub repeats_kind: bool,
    /// Lookups know when they are in a role. For actions it is judged by the files around.
    pub is_in_role: bool,
}

impl FileSearch<'_> {
    /// Every place where `name` may be, in order.
    pub fn candidates(self, name: &str) -> Vec<PathBuf> {
        if name.starts_with(['/', '~']) {
            return vec![expand_home(&callsheet_source::expand_variables(name, |name| std::env::var(name).ok()))];
        }
        let under_kind = self.repeats_kind || name.split('/').next() != Some(self.kind);
        let (name, mut places) = (callsheet_bytes::to_path(name), Vec::new());
        for directory in self.search_path {
            // From a subdirectory of a role's `tasks`, the role and `tasks` itself come first.
            if let Some(tasks) = directory.parent().filter(|parent| parent.ends_with("tasks"))
                && (self.is_in_role || looks_like_role(directory))
            {
                places.extend([tasks.with_file_name(self.kind).join(&name), tasks.join(&name)]);
            }
            if under_kind {
                places.push(directory.join(self.kind).join(&name));
            }
            places.push(directory.join(&name));
        }
        places
    }

    pub fn find(self, name: &str) -> Option<PathBuf> {
        let found = self.candidates(name).into_iter().find(|path| path.exists())?;
        // Tidying `link/..` away would name another file.
        let tidy = absolute(&found);
        Some(if name.contains("..") && tidy.canonicalize().ok() != found.canonicalize().ok() { found } else { tidy })
    }
}
