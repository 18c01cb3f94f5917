//! `callsheet undo`: takes back a run that was made with `--undoable`.

mod logins;
mod recording;
mod show;

use std::collections::HashSet;
use std::io::IsTerminal;
use std::path::Path;
use std::sync::Arc;

use callsheet_config::keys;
use callsheet_journal::project_root;
use callsheet_output::{Tone, node_set};
use callsheet_source::Diagnostic;
use callsheet_undo::{Log, Plan};
use clap::Args;
pub use recording::Undoing;

use self::logins::Logins;
use self::show::Summary;
use crate::failure::{Exit, Failure};
use crate::flags::Running;
use crate::setup::Setup;
use crate::{console, resume, run};

/// Exit code 1 means that something is left as the run made it, and nothing else.
const NOT_STARTED: u8 = 2;

#[derive(Args)]
pub struct Flags {
    /// The start or end of the run's name; by default this project's last run with --undoable
    run: Option<String>,
    /// List the runs that can be undone
    #[arg(long, conflicts_with = "run")]
    list: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// Also overwrite and remove what has changed since the run
    #[arg(long)]
    force: bool,
    /// Answer in JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    running: Running,
}

pub fn run(mut flags: Flags) -> Exit {
    let running = &flags.running;
    let setup = run::config(running).and_then(|config| Setup::new(config, &running.general, &running.vault));
    let setup = setup.map_err(|failure| failure.at_least(NOT_STARTED))?;
    setup.conclude(undo(&setup, &mut flags).map_err(|failure| failure.at_least(NOT_STARTED)))
}

/// Whether the run was of a playbook in the current directory's project.
fn is_own(log: &Log) -> bool {
    let project = project_root().unwrap_or_default();
    log.header.playbooks.iter().any(|playbook| Path::new(playbook).starts_with(&project))
}

fn choose(dir: &Path, name: Option<&str>) -> Result<String, Diagnostic> {
    let mut ids = Log::ids(dir);
    let Some(name) = name else {
        let mut other_project = None;
        for id in ids {
            match Log::read(dir, &id, false)? {
                log if log.header.check && log.hosts().is_empty() => {}
                log if is_own(&log) => return Ok(id),
                _ => other_project = other_project.or(Some(id)),
            }
        }
        let none =
            || Diagnostic::new("there is no run to undo").hint("only a run with --undoable keeps what it replaces");
        return other_project.ok_or_else(none);
    };
    ids.retain(|id| id.starts_with(name) || id.ends_with(name));
    let error = match ids.len() {
        1 => return Ok(ids.remove(0)),
        0 => format!("there is no run `{name}` that can be undone"),
        count => format!("{count} runs match `{name}`"),
    };
    Err(Diagnostic::new(error).hint("`callsheet undo --list` lists the runs with --undoable"))
}

fn list(setup: &Setup, dir: &Path, json: bool) -> Exit {
    let logs = Log::ids(dir).iter().map(|id| Log::read(dir, id, false)).collect::<Result<Vec<_>, _>>()?;
    let line = |text: &str| setup.notices.screen.line(Tone::Plain, text);
    if json {
        let row = |log: &Log| serde_json::json!({"id": log.id, "state": log.state(), "hosts": log.hosts(), "playbooks": log.header.playbooks});
        line(&format!("{:#}", serde_json::Value::from_iter(logs.iter().map(row))));
        return Ok(0);
    }
    line("RUN (UTC)            STATE          HOSTS  PLAYBOOKS");
    for log in logs {
        line(&format!("{}  {:13} {:6}  {}", log.id, log.state(), log.hosts().len(), log.header.playbooks.join(" ")));
    }
    Ok(0)
}

/// The run's hosts that `--limit` selects. One that `add_host` added is in no inventory, and is selected by its name.
fn limited(setup: &Setup, flags: &Running, limit: &str, log: &Log) -> Result<HashSet<String>, Failure> {
    let inventory = setup.inventory(&flags.hosts, &setup.extra_vars(&flags.hosts)?)?;
    let selected = inventory.limit(limit)?;
    let listed = selected.hosts.iter().map(|host| inventory.name(*host).to_string());
    let chosen: HashSet<_> = listed.chain(selected.unmatched.iter().map(ToString::to_string)).collect();
    if !log.hosts().iter().any(|host| chosen.contains(*host)) {
        return Err(Diagnostic::new(format!("`{limit}` matches no host that run {} changed", log.id)).into());
    }
    Ok(chosen)
}

fn undo(setup: &Setup, flags: &mut Flags) -> Exit {
    let dir = resume::dir(&setup.config);
    dir.make()?;
    if flags.list {
        return list(setup, dir.path(), flags.json);
    }
    let mut log = Log::open(dir.path(), &choose(dir.path(), flags.run.as_deref())?, None)?;
    if flags.running.hosts.inventory.is_empty() {
        flags.running.hosts.inventory.clone_from(&log.header.inventory);
    }
    let limit = flags.running.hosts.limit.take().filter(|limit| !limit.is_empty());
    let chosen = limit.map(|limit| limited(setup, &flags.running, &limit, &log)).transpose()?;
    let is_chosen = |host: &str| host.is_empty() || chosen.as_ref().is_none_or(|chosen| chosen.contains(host));
    let summary = Summary::of_run(setup, &log, is_chosen, flags.force);
    if flags.running.list_hosts {
        let hosts: Vec<_> = log.hosts().into_iter().filter(|host| is_chosen(host)).collect();
        setup.notices.screen.line(Tone::Plain, &node_set(&hosts));
        return Ok(0);
    }
    let mut logins = Logins::new(setup, &flags.running, log.header.playbooks.clone())?;
    let link = run::transport(&setup.config, Arc::default());
    let diff = setup.config.flag(keys::DIFF_ALWAYS);
    let plan = Plan::make(&mut log, &link, is_chosen, |host, endpoint| logins.ways(host, endpoint), diff);
    let expected = plan.findings();
    if flags.running.check {
        return Ok(summary.conclude(&expected, false, flags.json));
    }
    if summary.has_work(&expected) {
        if !flags.json || !flags.yes {
            summary.show_plan(&expected);
        }
        setup.notices.screen.flush();
        let ask = || std::io::stdin().is_terminal().then(|| console::ask("Undo the run? [y/N] ", true)).flatten();
        if !flags.yes && !ask().is_some_and(|answer| matches!(answer.trim(), "y" | "Y" | "yes")) {
            return Err(Diagnostic::new("nothing was undone").hint("add --yes to undo without being asked").into());
        }
    }
    // Restarts are among it, so it goes no wider than a run's would.
    let width = setup.config.int(keys::DEFAULT_FORKS).unwrap_or(0).max(1) as usize;
    Ok(summary.conclude(&plan.carry_out(width, flags.force)?, true, flags.json))
}
