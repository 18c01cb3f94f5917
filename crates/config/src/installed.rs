//! Finds the user's ansible-core without starting Python.

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use callsheet_value::Dialect;

use crate::{Environment, Version};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Installed {
    /// As it is written, such as `2.19.0rc1`.
    pub version: String,
    pub number: Version,
    /// The directory that holds the `ansible` package.
    pub site_packages: PathBuf,
}

impl Installed {
    pub fn dialect(&self) -> Dialect {
        self.number.dialect()
    }

    fn at(site_packages: PathBuf) -> Option<Self> {
        let release = fs::read_to_string(site_packages.join("ansible/release.py")).ok()?;
        let line = release.lines().find(|line| line.starts_with("__version__"))?;
        let version = line.split(['\'', '"']).nth(1)?;
        Some(Self { version: version.to_owned(), number: Version::parse(version)?, site_packages })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Found {
    pub python: Option<PathBuf>,
    pub installed: Option<Installed>,
}

/// The wheel's extra puts ansible-core in the same environment, which pipx and uv keep out of PATH.
fn beside_this_program() -> Option<PathBuf> {
    let program = std::env::current_exe().ok()?;
    Some(program.with_file_name("python3"))
        .filter(|python| python.exists() && program.with_file_name("ansible-galaxy").exists())
}

/// `named` is `CALLSHEET_PYTHON`.
pub fn find(named: Option<&str>, environment: &Environment) -> Found {
    let (python, script) = match named.filter(|named| !["", "none"].contains(named)) {
        Some(path) if path.contains('/') => (Some(environment.resolve(path, None)), None),
        Some(name) => (on_path(name, environment).next().or_else(|| Some(name.into())), None),
        None => {
            match on_path("ansible-playbook", environment)
                .find_map(|script| Some((python_of(&script, environment)?, script)))
            {
                Some((python, script)) => (Some(python), script.canonicalize().ok()),
                None => (beside_this_program().or_else(|| on_path("python3", environment).next()), None),
            }
        }
    };
    let named_dirs = environment.variable("PYTHONPATH").into_iter().flat_map(std::env::split_paths);
    let prefixes = [&script, &python].into_iter().flatten().filter_map(|program| program.ancestors().nth(2));
    let mut prefixes: Vec<_> = prefixes.map(Path::to_owned).collect();
    if prefixes.last().is_some_and(|prefix| !prefix.join("pyvenv.cfg").exists()) {
        prefixes.insert(prefixes.len() - 1, environment.resolve("~/.local", None));
    }
    let minor = python.as_deref().and_then(minor_version);
    let installed =
        named_dirs.chain(prefixes.iter().flat_map(|prefix| package_dirs(prefix, minor))).find_map(Installed::at);
    Found { python: python.filter(|_| named != Some("none")), installed }
}

fn on_path<'a>(name: &'a str, environment: &'a Environment) -> impl Iterator<Item = PathBuf> + 'a {
    let is_program =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    std::env::split_paths(environment.variable("PATH").unwrap_or_default())
        .map(move |dir| environment.directory.join(behind_pyenv(dir, environment)).join(name))
        .filter(is_program)
}

/// pyenv's shims are shell scripts that stand for the programs of its chosen version.
fn behind_pyenv(dir: PathBuf, environment: &Environment) -> PathBuf {
    let chosen = || {
        let root = dir.parent().filter(|_| dir.ends_with("shims"))?;
        let mut files =
            environment.directory.ancestors().map(|up| up.join(".python-version")).chain([root.join("version")]);
        let versions = environment.variable("PYENV_VERSION").map(str::to_owned);
        let versions = versions.or_else(|| files.find_map(|file| fs::read_to_string(file).ok()))?;
        Some(root.join("versions").join(versions.split([':', '\n', ' ']).next()?).join("bin"))
            .filter(|bin| bin.is_dir())
    };
    chosen().unwrap_or(dir)
}

/// The interpreter in a script's first lines. Our own links have none, being a binary.
fn python_of(script: &Path, environment: &Environment) -> Option<PathBuf> {
    let mut start = Vec::new();
    fs::File::open(script).ok()?.take(1024).read_to_end(&mut start).ok()?;
    let start = String::from_utf8_lossy(start.strip_prefix(b"#!")?);
    // Where the path is long or has spaces, pip starts /bin/sh and names Python on the second line.
    if let Some(command) = start.lines().nth(1).and_then(|line| line.strip_prefix("'''exec' ")) {
        return Some(command.split(" \"$0\"").next()?.trim_matches(['"', '\'']).into());
    }
    let is_python = |word: &&str| word.rsplit('/').next().is_some_and(|name| name.contains("python"));
    let python = start.lines().next()?.split_whitespace().find(is_python)?;
    if python.contains('/') { Some(python.into()) } else { on_path(python, environment).next() }
}

/// The 11 of a name such as `python3.11`.
fn minor_in_name(path: &Path) -> Option<u32> {
    let rest = path.file_name()?.to_str()?.strip_prefix("python3.")?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn minor_version(python: &Path) -> Option<u32> {
    minor_in_name(python).or_else(|| minor_in_name(&python.canonicalize().ok()?))
}

/// Those that Python 3.`minor` reads, where several Pythons share a prefix. If that is unknown, the newest comes first.
fn package_dirs(prefix: &Path, minor: Option<u32>) -> Vec<PathBuf> {
    let libraries = ["local/lib", "lib", "lib64"].into_iter().flat_map(|lib| fs::read_dir(prefix.join(lib))).flatten();
    let pythons = libraries.flatten().filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python3"));
    // Debian's own packages are in `python3`, for every version.
    let is_read = |dir: &PathBuf| minor.is_none() || minor_in_name(dir).is_none_or(|own| Some(own) == minor);
    let mut pythons: Vec<_> = pythons.map(|entry| entry.path()).filter(is_read).collect();
    pythons.sort_by_key(|dir| std::cmp::Reverse(minor_in_name(dir)));
    pythons.iter().flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.join(name))).collect()
}
