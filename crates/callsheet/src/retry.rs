//! How to take up the hosts that failed: a command to paste, and Ansible's retry file.

use std::path::Path;

use callsheet_config::keys;
use callsheet_engine::{Engine, RunOutcome};
use callsheet_output::{Tone, node_set};
use callsheet_source::Diagnostic;

use crate::output;
use crate::setup::Setup;

/// Under the folded view, prints this run's command with a `--limit` of the hosts that failed.
pub fn show_command(setup: &Setup, engine: &Engine) {
    let (ending, inventory) = (engine.run_outcome(), engine.inventory());
    let hosts: Vec<_> = ending.failed.union(&ending.unreachable).map(String::as_str).collect();
    if hosts.is_empty() || !output::is_folded(setup) {
        return;
    }
    // Where a group has the name of a node set's prefix, the set reads as positions in that group.
    let folded = node_set(&hosts);
    let means_them = inventory.limit(&folded).is_ok_and(|selected| {
        let mut names: Vec<_> = selected.hosts.iter().map(|host| inventory.name(*host).as_str()).collect();
        names.sort_unstable();
        names == hosts
    });
    let (mut words, mut given) = (Vec::new(), std::env::args_os().map(callsheet_bytes::from_os));
    while let Some(word) = given.next() {
        match word.as_str() {
            "-l" | "--limit" => _ = given.next(),
            _ if word.starts_with("--limit=") => {}
            _ => words.push(word),
        }
    }
    words.extend(["--limit".into(), if means_them { folded } else { hosts.join(",") }]);
    if let Ok(command) = shlex::try_join(words.iter().map(String::as_str)) {
        let command = setup.masked(&command.into());
        setup.notices.screen.line(Tone::Verbose, &format!("To run the failed hosts from the start: {command}"));
    }
}

/// Lists the hosts to try again, where `retry_files_enabled` asks for it.
pub fn write_file(setup: &Setup, playbook: &Path, ending: &RunOutcome) {
    let hosts: String = ending.failed.union(&ending.unreachable).map(|host| format!("{host}\n")).collect();
    if hosts.is_empty() || !setup.config.flag(keys::RETRY_FILES_ENABLED) {
        return;
    }
    let beside = playbook.with_extension("retry");
    let file = setup
        .config
        .path(keys::RETRY_FILES_SAVE_PATH)
        .map_or(beside.clone(), |dir| dir.join(beside.file_name().unwrap_or_default()));
    let dir = file.parent().unwrap_or(Path::new("."));
    let written = std::fs::create_dir_all(dir).and_then(|()| {
        let draft = tempfile::NamedTempFile::new_in(dir)?;
        std::fs::write(draft.path(), hosts)?;
        draft.persist(&file).map_err(|failure| failure.error)
    });
    match written {
        Ok(_) => setup.notices.screen.line(Tone::Plain, &format!("\tto retry, use: --limit @{}", file.display())),
        Err(error) => setup
            .notices
            .warning(&Diagnostic::new(format!("Could not create retry file '{}': {error}", file.display()))),
    }
}
