//! Shell completion. The shell asks this program, so that hosts, groups and tags can be offered.

use std::ffi::OsStr;

use callsheet_engine::Options;
use callsheet_playbook::walk_tasks;
use callsheet_value::{Dict, Value};
use clap::{Arg, Command};
use clap_complete::{ArgValueCompleter, CompleteEnv, CompletionCandidate};

use crate::failure::Failure;
use crate::flags::Running;
use crate::setup::{self, Setup};
use crate::{link, run};

/// The shell's script sets it to the shell's name.
pub const VARIABLE: &str = "CALLSHEET_COMPLETE";

/// If a shell is asking, prints the candidates and ends the program.
pub fn answer_if_asked(whole: fn() -> Command) {
    let factory = || {
        let words: Vec<_> = std::env::args_os().skip(2).map(callsheet_bytes::from_os).collect();
        let called = words.first().and_then(|word| link::subcommand(word.rsplit('/').next()?));
        let whole = whole().mut_subcommands(|command| command.mut_args(|arg| with_candidates(arg, &words)));
        called.and_then(|name| whole.find_subcommand(name).cloned()).unwrap_or(whole)
    };
    CompleteEnv::with_factory(factory).var(VARIABLE).complete();
}

fn with_candidates(arg: Arg, words: &[String]) -> Arg {
    let names: fn(&[String]) -> Result<Vec<String>, Failure> = match arg.get_id().as_str() {
        "limit" | "pattern" => hosts_and_groups,
        "tags" | "skip_tags" => tags,
        "playbook" | "inventory" => return arg.value_hint(clap::ValueHint::AnyPath),
        _ => return arg,
    };
    let words = words.to_vec();
    arg.add(ArgValueCompleter::new(move |typed: &OsStr| {
        // A warning would land in the middle of the line that is being typed.
        let _ = std::fs::File::create("/dev/null").map(rustix::stdio::dup2_stderr);
        let typed = typed.to_string_lossy();
        let (lead, last) = typed.split_at(typed.rfind([',', ':', '!', '&']).map_or(0, |at| at + 1));
        let mut names = names(&words).unwrap_or_default();
        // The shell puts a candidate on the command line as it is.
        let is_plain = |c: char| c.is_alphanumeric() || "_.-@+/".contains(c);
        names.retain(|name| name.starts_with(last) && name.chars().all(is_plain));
        names.sort();
        names.dedup();
        names.into_iter().map(|name| CompletionCandidate::new(format!("{lead}{name}"))).collect::<Vec<_>>()
    }))
}

/// It asks for no password, and so sees nothing that is in a vault.
fn setup() -> Result<Setup, Failure> {
    let general = crate::flags::General::default();
    Setup::without_secrets(setup::config(&general)?, &general)
}

fn hosts_and_groups(words: &[String]) -> Result<Vec<String>, Failure> {
    let mut hosts = crate::flags::Hosts::default();
    // Bash makes three words of `--inventory=hosts`.
    let mut words = words.iter().flat_map(|word| word.splitn(2, '=')).filter(|word| !word.is_empty());
    while let Some(word) = words.next() {
        if matches!(word, "-i" | "--inventory" | "--inventory-file") {
            hosts.inventory.extend(words.next().map(str::to_owned));
        }
    }
    let inventory = setup()?.inventory(&hosts, &Dict::new())?;
    Ok(inventory.host_names().iter().chain(inventory.groups().keys()).map(Value::to_text).collect())
}

fn tags(words: &[String]) -> Result<Vec<String>, Failure> {
    let mut running = Running::default();
    running.hosts.inventory.push("localhost,".into());
    let engine = run::engine(&setup()?, &running, Options::offline(false), Vec::new(), false)?;
    let names = words.iter().filter(|word| word.ends_with(".yml") || word.ends_with(".yaml"));
    let mut tags = Vec::new();
    for play in names.filter_map(|name| engine.loading().playbook(name).ok()).flat_map(|playbook| playbook.plays) {
        for nodes in &play.sections {
            walk_tasks(nodes, true, &mut |task| tags.extend(task.context.tags.iter().map(Value::to_text)));
        }
    }
    Ok(tags)
}
