//! The rules of ARCHITECTURE.md, held against the manifests and the sources.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::ROOT;

fn entries(dir: impl AsRef<Path>) -> Vec<PathBuf> {
    fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn crates() -> BTreeSet<String> {
    entries(format!("{ROOT}/crates")).iter().map(|path| path.file_name().unwrap().to_str().unwrap().into()).collect()
}

/// Our crates that this one links, directly or not.
fn linked(name: &str) -> BTreeSet<String> {
    let manifest = fs::read_to_string(format!("{ROOT}/crates/{name}/Cargo.toml")).unwrap();
    let section = manifest.lines().skip_while(|line| *line != "[dependencies]").skip(1);
    let lines = section.take_while(|line| !line.starts_with('['));
    let direct = lines.filter_map(|line| line.strip_prefix("callsheet-")?.split(['.', ' ']).next());
    direct.flat_map(|name| linked(name).into_iter().chain([name.to_owned()])).collect()
}

#[test]
fn no_crate_links_what_it_must_not_know() {
    let page = fs::read_to_string(format!("{ROOT}/ARCHITECTURE.md")).unwrap();
    let table = page.lines().skip_while(|line| !line.starts_with("| Crate ")).skip(2);
    let mut described = BTreeSet::new();
    for row in table.take_while(|line| line.starts_with('|')) {
        let cells: Vec<_> = row.split('|').collect();
        let name = cells[1].trim_matches([' ', '`']);
        let links = linked(name);
        for forbidden in cells[3].split('`').skip(1).step_by(2) {
            assert!(crates().contains(forbidden), "there is no crate `{forbidden}`");
            assert!(!links.contains(forbidden), "`{name}` must not know `{forbidden}`");
        }
        assert!(!cells[3].contains("Any other") || links.is_empty(), "`{name}` must know no other crate: {links:?}");
        described.insert(name.to_owned());
    }
    assert_eq!(described, crates(), "ARCHITECTURE.md needs a row for each crate");
}

#[test]
fn only_the_two_programs_and_the_sinks_print_or_exit() {
    let libraries = crates().into_iter().filter(|name| !["callsheet", "agent", "output"].contains(&name.as_str()));
    let mut paths: Vec<_> = libraries.map(|name| PathBuf::from(format!("{ROOT}/crates/{name}/src"))).collect();
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(entries(path));
        } else if path.extension().is_some_and(|ending| ending == "rs") {
            let source = fs::read_to_string(&path).unwrap();
            let found = ["println!", "print!(", "dbg!", "process::exit"].into_iter().find(|word| source.contains(word));
            assert_eq!(found, None, "{}", path.display());
        }
    }
}
