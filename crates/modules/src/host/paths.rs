//! Paths as a task means them: expanded by its environment, relative to its directory.

use std::fmt;
use std::ops::Deref;

use callsheet_regex::fnmatch;
use rustix::fs::{Access, access};

use crate::prelude::*;

/// A path that results show as it was given, and that system calls get joined to the task's directory.
#[derive(Clone, Debug)]
pub(crate) struct HostPath {
    given: String,
    real: PathBuf,
}

impl HostPath {
    pub fn as_str(&self) -> &str {
        &self.given
    }

    pub fn child(&self, name: impl ToOs) -> Self {
        let name = name.to_os();
        Self { given: self.given.to_path().join(&name).to_text(), real: self.real.join(name) }
    }

    /// What the path leads to, if it is a symbolic link.
    pub fn followed(&self) -> Self {
        if self.is_symlink() { crate::disk::resolve(self).into() } else { self.clone() }
    }
}

impl From<PathBuf> for HostPath {
    fn from(real: PathBuf) -> Self {
        Self { given: real.to_text(), real }
    }
}

impl Deref for HostPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.real
    }
}

impl AsRef<Path> for HostPath {
    fn as_ref(&self) -> &Path {
        &self.real
    }
}

impl AsRef<std::ffi::OsStr> for HostPath {
    fn as_ref(&self) -> &std::ffi::OsStr {
        self.real.as_os_str()
    }
}

impl fmt::Display for HostPath {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.given)
    }
}

impl From<&HostPath> for Json {
    fn from(path: &HostPath) -> Self {
        path.as_str().into()
    }
}

impl serde::Serialize for HostPath {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.given)
    }
}

impl Host<'_> {
    pub fn path(&self, given: &str) -> HostPath {
        // An empty path must stay one: it names nothing, not the task's directory.
        let directory = self.call.directory.as_deref().filter(|_| !given.is_empty()).unwrap_or_default();
        HostPath { given: given.to_owned(), real: directory.to_path().join(given.to_os()) }
    }

    /// Expands `$NAME`, `${NAME}` and then a leading `~`. Unknown names stay as they are.
    pub fn expand(&self, text: &str) -> String {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once('$') {
            expanded += before;
            let (name, length) = match after.strip_prefix('{').and_then(|inner| inner.split_once('}')) {
                Some((name, _)) => (name, name.len() + 2),
                None => {
                    let end = after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(after.len());
                    (&after[..end], end)
                }
            };
            expanded += &self.variable(name).unwrap_or_else(|| format!("${}", &after[..length]));
            rest = &after[length..];
        }
        self.expand_home(expanded + rest)
    }

    pub fn expand_home(&self, text: String) -> String {
        let Some(after) = text.strip_prefix('~') else { return text };
        let (user, rest) = after.split_at(after.find('/').unwrap_or(after.len()));
        let home = match user {
            "" => self.variable("HOME").or_else(|| self.own_account().map(|account| account.home)),
            _ => self.account(user).map(|account| account.home),
        };
        match home.map(|home| format!("{}{rest}", home.trim_end_matches('/'))) {
            Some(path) if path.is_empty() => "/".into(),
            Some(path) => path,
            None => text,
        }
    }

    /// Finds a program on the task's `PATH` alone.
    pub(super) fn search_path(&self, name: &str) -> Option<PathBuf> {
        let search = self.variable("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
        search.split(':').map(|directory| self.path(directory).join(name.to_os())).find(|path| is_program(path))
    }

    /// Finds a program on the task's `PATH` or in the system's `sbin` directories.
    pub fn program(&self, name: &str) -> Option<PathBuf> {
        let in_directory = |directory| Some(Path::new(directory).join(name.to_os())).filter(|path| is_program(path));
        self.search_path(name).or_else(|| ["/sbin", "/usr/sbin", "/usr/local/sbin"].into_iter().find_map(in_directory))
    }

    pub fn required_program(&self, name: &str) -> Result<PathBuf> {
        self.program(name).ok_or_else(|| {
            let paths = self.variable("PATH").unwrap_or_default();
            Failure::new(format!("Failed to find required executable \"{name}\" in paths: {paths}"))
        })
    }

    /// The interpreter that Ansible would discover, and run its modules in.
    pub fn discovered_python(&self) -> Option<PathBuf> {
        self.call.python_candidates.iter().find_map(|name| self.search_path(name))
    }

    /// Whether anything matches a shell pattern, as `creates` and `removes` ask.
    pub fn glob_matches(&self, directory: &Path, pattern: &str) -> bool {
        let mut found = vec![if pattern.starts_with('/') { PathBuf::from("/") } else { directory.to_owned() }];
        for part in pattern.split('/') {
            if !part.contains(['*', '?', '[']) {
                found.iter_mut().for_each(|path| path.push(part.to_os()));
                continue;
            }
            let visible = |name: &str| part.starts_with('.') || !name.starts_with('.');
            let entries = found.iter().filter_map(|directory| fs::read_dir(directory).ok()).flatten().flatten();
            let matches = |name: &str| visible(name) && fnmatch(part, name);
            found = entries.filter(|e| matches(&e.file_name().to_text())).map(|e| e.path()).collect();
        }
        found.iter().any(|path| path.symlink_metadata().is_ok())
    }

    /// Where scratch files go.
    pub fn temporary_directory(&self) -> PathBuf {
        let named = ["TMPDIR", "TEMP", "TMP"].into_iter().filter_map(|name| self.variable(name));
        let usable = |directory: &PathBuf| directory.is_dir() && access(directory, Access::WRITE_OK).is_ok();
        let mut candidates =
            named.chain(["/tmp".into(), "/var/tmp".into(), self.expand("~")]).map(|name| name.to_path());
        candidates.find(usable).unwrap_or_else(|| "/tmp".into())
    }
}

fn is_program(path: &Path) -> bool {
    access(path, Access::EXEC_OK).is_ok() && !path.is_dir()
}
