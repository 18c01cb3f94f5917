//! `callsheet galaxy`: lists what is installed, and leaves everything else to the user's `ansible-galaxy`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use callsheet_config::keys;
use callsheet_value::{Dict, Value, dict, json};
use clap::Args;

use crate::failure::Exit;
use crate::output::print;
use crate::setup::{self, Setup};
use crate::{flags, link};

#[derive(Args)]
#[command(disable_help_flag = true)]
pub struct Flags {
    /// ansible-galaxy's own arguments. `[role|collection] list [--format json]` needs no Ansible
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

/// By directory, each name with its version.
type Installed = Vec<(PathBuf, BTreeMap<String, String>)>;

pub fn run(flags: &Flags) -> Exit {
    let general = flags::General::default();
    let config = setup::config(&general)?;
    let words: Vec<_> = flags.arguments.iter().map(String::as_str).collect();
    let (of_collections, as_json) = match words.as_slice() {
        ["list"] | ["role", "list"] => (false, false),
        ["collection", "list"] => (true, false),
        ["collection", "list", "--format=json"] | ["collection", "list", "--format", "json"] => (true, true),
        _ => {
            let missing = "callsheet only lists roles and collections";
            return link::run_ansibles(&config, "ansible-galaxy", &flags.arguments, missing);
        }
    };
    let setup = Setup::without_secrets(config, &general)?;
    match (of_collections, as_json) {
        (false, _) => roles(&setup).iter().for_each(|(dir, roles)| {
            let lines: String = roles.iter().map(|(name, version)| format!("\n- {name}, {version}")).collect();
            print(&format!("# {}{lines}", dir.display()));
        }),
        (true, false) => tables(&collections(&setup)).for_each(|table| print(&table)),
        (true, true) => {
            let versions = |found: &BTreeMap<String, String>| {
                found
                    .iter()
                    .map(|(name, version)| (name.as_str(), dict! { "version" => version.as_str() }))
                    .collect::<Dict>()
            };
            let all: Dict =
                collections(&setup).iter().map(|(dir, found)| (dir.display().to_string(), versions(found))).collect();
            print(&json::dump(&all.into(), &json::Options::default()));
        }
    }
    Ok(0)
}

fn subdirs(dir: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let entries = dir.read_dir().into_iter().flatten().flatten();
    entries
        .map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
        .filter(|(_, path)| path.is_dir())
}

fn field(setup: &Setup, file: PathBuf, keys: &[&str]) -> Option<String> {
    let found = keys.iter().try_fold(setup.loader.load(&file).ok()?, |value, key| value.as_dict()?.get(key).cloned());
    found.filter(Value::is_truthy).map(|value| value.to_text())
}

fn roles(setup: &Setup) -> Installed {
    let version = |role: &Path| {
        field(setup, role.join("meta/.galaxy_install_info"), &["version"]).unwrap_or_else(|| "(unknown version)".into())
    };
    let is_role = |path: &Path| ["meta/main.yml", "meta/main.yaml"].iter().any(|meta| path.join(meta).is_file());
    let within = |dir: &Path| {
        subdirs(dir).filter(|(_, path)| is_role(path)).map(|(name, path)| (name, version(&path))).collect()
    };
    setup
        .config
        .paths(keys::DEFAULT_ROLES_PATH)
        .iter()
        .filter(|dir| dir.is_dir())
        .map(|dir| (dir.clone(), within(dir)))
        .collect()
}

fn collections(setup: &Setup) -> Installed {
    let version = |path: &Path| {
        field(setup, path.join("MANIFEST.json"), &["collection_info", "version"])
            .or_else(|| field(setup, path.join("galaxy.yml"), &["version"]))
    };
    let within = |root: PathBuf| {
        let top = if root.ends_with("ansible_collections") { root } else { root.join("ansible_collections") };
        let spaces = subdirs(&top).filter(|(space, _)| !space.contains('.') && space != "__pycache__");
        let found =
            spaces.flat_map(|(space, path)| subdirs(&path).map(move |(name, path)| (format!("{space}.{name}"), path)));
        let found: BTreeMap<_, _> = found
            .filter(|(name, _)| !name.ends_with("__pycache__"))
            .map(|(name, path)| (name, version(&path).unwrap_or_else(|| "*".into())))
            .collect();
        (!found.is_empty()).then_some((top, found))
    };
    let mut installed: Installed = setup.catalog.collection_roots().into_iter().filter_map(within).collect();
    installed.sort();
    installed
}

/// A table for each directory, all with the same columns.
fn tables(installed: &Installed) -> impl Iterator<Item = String> {
    let all = || installed.iter().flat_map(|(_, found)| found);
    let width = all().map(|(name, _)| name.len()).fold("Collection".len(), usize::max);
    let other = all().map(|(_, version)| version.len()).fold("Version".len(), usize::max);
    let head = format!("{:width$} {:other$}\n{:-<width$} {:-<other$}", "Collection", "Version", "", "");
    installed.iter().map(move |(dir, found)| {
        let rows: String = found.iter().map(|(name, version)| format!("\n{name:width$} {version:other$}")).collect();
        format!("\n# {}\n{head}{rows}", dir.display())
    })
}
