//! The environment and directory that settings are read in.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use callsheet_bytes::from_os;
use callsheet_source::{Diagnostic, expand_home, expand_variables};

#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub variables: HashMap<String, String>,
    pub directory: PathBuf,
}

impl Environment {
    pub fn of_process() -> Self {
        Self {
            variables: std::env::vars_os().map(|(name, value)| (from_os(name), from_os(value))).collect(),
            directory: std::env::current_dir().unwrap_or_default(),
        }
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    /// Where callsheet keeps what it can make again.
    pub fn cache_dir(&self) -> Option<PathBuf> {
        self.own_dir("XDG_CACHE_HOME", "~/.cache")
    }

    /// Where callsheet keeps what outlives a run.
    pub fn state_dir(&self) -> Option<PathBuf> {
        self.own_dir("XDG_STATE_HOME", "~/.local/state")
    }

    /// A relative path counts as unset. Nothing for a user who has no home.
    fn own_dir(&self, variable: &str, usual: &str) -> Option<PathBuf> {
        let absolute = |path: &str| Some(Path::new(path).join("callsheet")).filter(|path| path.is_absolute());
        self.variable(variable)
            .and_then(absolute)
            .or_else(|| absolute(&expand_home(usual, self.variable("HOME")).to_string_lossy()))
    }

    /// An absolute path, with `~`, `$NAME` and `..` worked out. Links are not followed.
    pub fn resolve(&self, path: &str, base: Option<&Path>) -> PathBuf {
        let path = path.replace("{{CWD}}", &self.directory.to_string_lossy());
        let path = expand_home(&expand_variables(&path, |name| self.variable(name)), self.variable("HOME"));
        let mut resolved = PathBuf::new();
        for part in base.unwrap_or(&self.directory).join(path).components() {
            match part {
                Component::ParentDir => _ = resolved.pop(),
                part => resolved.push(part),
            }
        }
        resolved
    }

    /// The first configuration file in Ansible's order.
    pub(crate) fn find_file(&self, warnings: &mut Vec<Diagnostic>) -> Option<PathBuf> {
        let readable = |path: &PathBuf| !path.is_dir() && std::fs::File::open(path).is_ok();
        let named = self.variable("ANSIBLE_CONFIG").map(|path| self.resolve(path, None));
        if let Some(named) =
            named.map(|path| if path.is_dir() { path.join("ansible.cfg") } else { path }).filter(readable)
        {
            return Some(named);
        }
        let mut here = Some(self.directory.join("ansible.cfg")).filter(readable);
        let open_to_all = self.directory.metadata().is_ok_and(|dir| dir.permissions().mode() & 0o002 != 0);
        if open_to_all && here.take().is_some() {
            let message = format!("ignoring ansible.cfg in {}, a world writable directory", self.directory.display());
            warnings.push(Diagnostic::new(message).hint("run `chmod o-w .`, or name the file in ANSIBLE_CONFIG"));
        }
        here.or_else(|| {
            [self.resolve("~/.ansible.cfg", None), "/etc/ansible/ansible.cfg".into()].into_iter().find(readable)
        })
    }
}
