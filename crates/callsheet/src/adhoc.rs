//! `callsheet adhoc`, or `ansible`: one task, as a play of its own.

use std::path::PathBuf;

use callsheet_config::keys;
use callsheet_engine::{Halt, Options};
use callsheet_output::{Tone, Tree};
use callsheet_playbook::Playbook;
use callsheet_search::absolute;
use callsheet_source::Diagnostic;
use callsheet_value::{Dict, Str, Trust, Value, dict, json};
use clap::Args;

use crate::failure::{Exit, Failure};
use crate::flags::Running;
use crate::setup::Setup;
use crate::{output, run};

#[derive(Args)]
pub struct Flags {
    /// The hosts, as a pattern
    pattern: String,
    /// The module to run; command by default
    #[arg(short, long)]
    module_name: Option<String>,
    /// Its arguments, as key=value or JSON
    #[arg(short, long, allow_hyphen_values = true)]
    args: Option<String>,
    /// Run in the background, for at most this many seconds
    #[arg(short = 'B', long, value_name = "SECONDS")]
    background: Option<u32>,
    /// Seconds between looks at a background job
    #[arg(short = 'P', long, value_name = "SECONDS")]
    poll: Option<u32>,
    /// One line for each host
    #[arg(short, long)]
    one_line: bool,
    /// Fold equal output, and show the other hosts' as differences from the most common
    #[arg(long, conflicts_with = "one_line")]
    diff_hosts: bool,
    /// Also write each host's result to a file in this directory
    #[arg(short, long, value_name = "DIRECTORY")]
    tree: Option<PathBuf>,
    /// The directory that stands in for a playbook's, for roles and group_vars
    #[arg(long, value_name = "DIRECTORY")]
    playbook_dir: Option<PathBuf>,
    /// Seconds after which the task is stopped
    #[arg(long, value_name = "SECONDS")]
    task_timeout: Option<u32>,
    /// Show what a command prints as it comes, on standard error
    #[arg(long)]
    stream: bool,
    #[command(flatten)]
    running: Running,
}

pub fn run(flags: &Flags) -> Exit {
    flags.running.within_setup(|setup| run_with(setup, flags))
}

fn run_with(setup: &Setup, flags: &Flags) -> Exit {
    let config = &setup.config;
    let dir = absolute(flags.playbook_dir.clone().or(config.path(keys::PLAYBOOK_DIR)).unwrap_or_default());
    setup.catalog.add_playbook_dir(&dir);
    let chosen = config
        .text(keys::DEFAULT_STDOUT_CALLBACK)
        .filter(|_| config.flag(keys::DEFAULT_LOAD_CALLBACK_PLUGINS) && config.is_set(keys::DEFAULT_STDOUT_CALLBACK));
    let callback = if flags.one_line { "oneline".into() } else { chosen.unwrap_or_else(|| "minimal".into()) };
    let mut sinks = output::adhoc_sinks(setup, &callback, flags.running.check, flags.diff_hosts)?;
    if let Some(dir) = &flags.tree {
        sinks.push(Box::new(Tree::new(dir.clone(), setup.notices.clone())));
    }
    let options = Options { stream: flags.stream, ..Options::default() };
    let engine = run::engine(setup, &flags.running, options, sinks, !flags.running.list_hosts)?;
    let mut entry = dict! { "name" => "Ansible Ad-Hoc", "hosts" => flags.pattern.as_str(), "gather_facts" => false };
    if !flags.running.list_hosts {
        entry.insert("tasks", Value::list([task(setup, flags)?]));
    }
    let play = engine.loading().lone_play(&entry, &dir)?;
    let hosts = match engine.play_hosts(&play) {
        Err(Halt::Error(problem)) if flags.running.hosts.limit.is_none() => {
            engine.warn(problem);
            Vec::new()
        }
        found => found?.1,
    };
    if hosts.is_empty() && flags.running.hosts.limit.is_some() && !engine.inventory().hosts().is_empty() {
        return Err(run::no_hosts());
    }
    if hosts.is_empty() {
        engine.warn(Diagnostic::new("No hosts matched, nothing to do"));
    }
    if flags.running.list_hosts {
        let names: String = hosts.iter().map(|host| format!("\n    {host}")).collect();
        setup.notices.screen.line(Tone::Plain, &format!("  hosts ({}):{names}", hosts.len()));
        return Ok(0);
    }
    let ran = engine.run(&Playbook { path: "__adhoc_playbook__".into(), plays: vec![play] });
    engine.link.close();
    ran?;
    Ok(run::exit_code(&engine.recap()))
}

fn task(setup: &Setup, flags: &Flags) -> Result<Dict, Failure> {
    let module = flags.module_name.clone().or(setup.config.text(keys::DEFAULT_MODULE_NAME)).unwrap_or_default();
    let args = flags.args.clone().or(setup.config.text(keys::DEFAULT_MODULE_ARGS)).unwrap_or_default();
    let short = module.rsplit('.').next().unwrap_or_default();
    if args.is_empty() && matches!(short, "command" | "shell" | "raw" | "script") {
        let mix_up = if flags.pattern.ends_with(".yml") { " (did you mean to run ansible-playbook?)" } else { "" };
        return Err(Failure::options(format!("No argument passed to {module} module{mix_up}")));
    }
    if short == "import_playbook" {
        return Err(Failure::options("'import_playbook' is not a valid action for ad-hoc commands"));
    }
    let mut task = dict! { module => arguments(Str::new(args, Trust::Trusted, None)) };
    task.extend(flags.task_timeout.map(|seconds| ("timeout", seconds)));
    if let Some(seconds) = flags.background {
        task.extend([("async", Some(seconds)), ("poll", flags.poll)]);
    }
    Ok(task)
}

/// A module's arguments as they are typed: JSON, or else key=value.
pub fn arguments(typed: Str) -> Value {
    typed.starts_with('{').then(|| json::parse(&typed, Trust::Trusted).ok()).flatten().unwrap_or_else(|| typed.into())
}
