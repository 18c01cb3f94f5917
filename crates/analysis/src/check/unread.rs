//! Inventory variables that nothing reads, and whose names are one slip away from one that is read.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use callsheet_engine::{Engine, templates_in};
use callsheet_playbook::Playbook;
use callsheet_source::{Diagnostic, closest};
use callsheet_value::Value;

use super::survey::Survey;
use super::{Findings, Level};

/// A shorter name is close to too many others.
const SHORTEST_NAME: usize = 6;

pub(super) fn check(
    engine: &Engine,
    playbook: &Playbook,
    survey: &Survey,
    read: &HashSet<String>,
    findings: &mut Findings,
) {
    let (inventory, mut defined, mut texts) = (engine.inventory(), BTreeMap::new(), Vec::new());
    for layer in inventory.hosts().iter().flat_map(|host| inventory.layers(*host).unwrap_or_default()) {
        for (name, value) in layer.iter() {
            defined.entry(name.to_text()).or_insert_with(|| {
                templates_in(value, &mut texts);
                name.span()
            });
        }
    }
    let defaults = playbook.plays.iter().flat_map(|play| &play.roles).flat_map(|role| role.defaults.keys());
    let mut wanted: Vec<_> = defaults.map(Value::to_text).chain(read.iter().cloned()).collect();
    // Where the inventory has both names, the two are meant to differ.
    wanted.retain(|name| !defined.contains_key(name));
    let suspects: Vec<_> = (defined.iter())
        .filter(|(name, _)| name.len() >= SHORTEST_NAME && !name.starts_with("ansible_") && !read.contains(*name))
        .filter_map(|(name, span)| Some((name, span, closest(name, wanted.iter().map(String::as_str))?)))
        .filter(|(name, _, meant)| is_slip(name, meant))
        .collect();
    if suspects.is_empty() {
        return;
    }
    // A name may be read in ways that can't be followed, so any mention of it counts.
    let mut mentions: String = texts.iter().map(|text| format!("{text}\n")).collect();
    sources(playbook, survey).iter().for_each(|path| add_text(path, &mut mentions));
    let words: HashSet<_> = mentions.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    for (name, span, meant) in suspects.into_iter().filter(|(name, ..)| !words.contains(name.as_str())) {
        let found = Diagnostic::new(format!("nothing reads the inventory's `{name}`")).at(*span);
        findings.push((Level::Warning, found.highlighting(name.as_str()).hint(format!("did you mean `{meant}`?"))));
    }
}

/// One letter added, dropped or changed, or two swapped. `disk1` and `disk2` are no slip.
fn is_slip(name: &str, meant: &str) -> bool {
    let letters = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
    strsim::osa_distance(name, meant) == 1 && letters(name) != letters(meant)
}

fn sources(playbook: &Playbook, survey: &Survey) -> HashSet<PathBuf> {
    let mut paths: HashSet<_> = survey.tasks.iter().filter_map(|task| Some(task.span?.path())).collect();
    let roles = survey.tasks.iter().filter_map(|task| task.context.role.as_ref());
    let plays = playbook.plays.iter().map(|play| &play.head.dir);
    for top in roles.map(|role| &role.definition.path).chain(plays) {
        paths.extend(["tasks", "handlers", "templates", "vars", "defaults", "meta"].map(|part| top.join(part)));
    }
    paths
}

fn add_text(path: &Path, text: &mut String) {
    match path.read_dir() {
        Ok(entries) => {
            let is_linked_directory = |path: &PathBuf| path.is_symlink() && path.is_dir();
            let paths = entries.flatten().map(|entry| entry.path());
            paths.filter(|path| !is_linked_directory(path)).for_each(|path| add_text(&path, text));
        }
        Err(_) => text.extend([callsheet_source::read_text(path).unwrap_or_default(), "\n".into()]),
    }
}
