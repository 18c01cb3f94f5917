//! `callsheet verify`: runs the installed Ansible and callsheet in check mode, and compares what each would do.
//!
//! `sample` picks the hosts, and `consent` asks about tasks outside check mode. `ours` and `ansible` each fill a
//! `trace`, which `compare` holds against the other, and `show` prints.

mod ansible;
mod compare;
mod consent;
mod ours;
mod sample;
mod show;
mod trace;

use std::sync::Arc;

use callsheet_output::{Secrets, Tone};
use callsheet_source::{Diagnostic, reason};
use clap::Args;

use self::compare::{Comparison, Discretion, Subject, names_a_secret};
use self::consent::Survey;
use self::ours::Runner;
use self::show::Summary;
use crate::failure::{Exit, Failure};
use crate::flags::{Running, Tags};
use crate::setup::Setup;
use crate::{run, signals};

const DIFFERS: u8 = 1;
const COULD_NOT_COMPARE: u8 = 2;
/// A small random number may come out the same several times, so callsheet runs up to so often to see it vary.
const MOST_RUNS: usize = 16;

#[derive(Args)]
pub struct Flags {
    /// The playbooks to compare, in order
    #[arg(required = true)]
    playbook: Vec<String>,
    #[command(flatten)]
    tags: Tags,
    /// Start at the first task with this name
    #[arg(long, value_name = "NAME")]
    start_at_task: Option<String>,
    /// Run notified handlers on hosts that failed too
    #[arg(long)]
    force_handlers: bool,
    /// Compare every host, and not only one of each kind
    #[arg(long)]
    all_hosts: bool,
    /// Let tasks with `check_mode: false` run, without asking
    #[arg(short, long)]
    yes: bool,
    /// Show the values that differ even if the project has vaults; known secrets stay hidden
    #[arg(long)]
    show_values: bool,
    /// Answer in JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    running: Running,
}

pub fn run(mut flags: Flags) -> Exit {
    (flags.running.check, flags.running.diff) = (true, true);
    // Exit code 1 means a difference, and nothing else.
    let unable = |failure: Failure| failure.at_least(COULD_NOT_COMPARE);
    let running = &flags.running;
    let setup = run::config(running).and_then(|it| Setup::new(it, &running.general, &running.vault)).map_err(unable)?;
    setup.conclude(verify(&setup, &mut flags).map_err(unable))
}

fn verify(setup: &Setup, flags: &mut Flags) -> Exit {
    let installed = callsheet_config::python(&setup.config).zip(callsheet_config::installed(&setup.config));
    let (python, installed) = installed.ok_or_else(|| {
        Diagnostic::new("there is no Ansible to compare with")
            .hint("install ansible-core, or name its Python in CALLSHEET_PYTHON")
    })?;
    let cannot_write = |error| Diagnostic::new(format!("cannot write a temporary file: {}", reason(&error)));
    let scratch = tempfile::Builder::new().prefix("callsheet-verify-").tempdir().map_err(cannot_write)?;
    let secrets = Arc::new(Secrets::new(setup.loader.keyring().clone()));
    let (_setup, engine, playbooks) = ours::prepare(setup, flags, ours::offline(), None)?;
    let extra_vars = engine.options.extra_vars.iter();
    extra_vars.filter(|(name, _)| names_a_secret(&name.to_text())).for_each(|(_, value)| secrets.add(value));
    let (sample, survey) = (sample::choose(&engine, &playbooks)?, Survey::of(setup, flags)?);
    if flags.running.list_hosts {
        sample.chosen.iter().for_each(|host| setup.notices.screen.line(Tone::Plain, host));
        return Ok(COULD_NOT_COMPARE);
    }
    if !flags.all_hosts && sample.chosen.len() < sample.total {
        let (file, hosts) = (scratch.path().join("limit"), [&sample.chosen[..], &survey.added_hosts].concat());
        std::fs::write(&file, hosts.join("\n")).map_err(cannot_write)?;
        flags.running.hosts.limit = Some(format!("@{}", callsheet_bytes::from_os(file)));
    }
    let consent = survey.ask(setup, flags.yes)?;
    let passwords = run::passwords(setup, &flags.running)?;
    let runner = Runner { setup, flags, passwords, consent: &consent, secrets: secrets.clone() };
    let first = runner.run(None)?;
    check_interrupt().and_then(|()| consent::check(&first.trace.refused))?;
    let (theirs, real_results) = ansible::run(&python, flags, &consent, scratch.path())?;
    check_interrupt().and_then(|()| consent::check(&theirs.refused))?;
    if let Some(complaint) = &theirs.error {
        let error = Diagnostic::new("Ansible stopped before its recap, so the playbooks could not be compared");
        return Err(secrets.masked(complaint).lines().fold(error, Diagnostic::note).into());
    }
    let has_vaults = !setup.loader.keyring().keys().is_empty();
    let discretion = Discretion { secrets: &secrets, hides_content: has_vaults && !flags.show_values };
    let (our_time, mut traces) = (first.trace.elapsed, vec![first.trace]);
    let mut comparison = loop {
        traces.push(runner.run(Some(real_results.clone()))?.trace);
        check_interrupt()?;
        let comparison = compare::compare(&theirs, &traces, &discretion);
        if comparison.differences.is_empty() || !first.has_drawn_random || traces.len() == MOST_RUNS {
            break comparison;
        }
    };
    if let Some(error) = &traces[0].error {
        add_error(&mut comparison, flags, &secrets.masked(error), theirs.hosts.keys());
    }
    let code = match (comparison.differences.len(), comparison.agreed_tasks) {
        (0, 0) => COULD_NOT_COMPARE,
        (0, _) => 0,
        _ => DIFFERS,
    };
    let summary = Summary {
        comparison,
        compared_hosts: theirs.hosts.keys().cloned().collect(),
        total_hosts: if sample.chosen.len() < sample.total && !flags.all_hosts {
            sample.total
        } else {
            theirs.hosts.len()
        },
        in_python: first.in_python,
        ansible_version: installed.version.clone(),
        dialect: setup.dialect.name(),
        ansible_time: theirs.elapsed,
        our_time,
        hides_content: discretion.hides_content,
    };
    match flags.json {
        true => setup.notices.screen.line(Tone::Plain, &format!("{:#}", summary.to_json())),
        false => summary.show(&setup.notices.screen),
    }
    if code == COULD_NOT_COMPARE { Err(Diagnostic::new("nothing was compared").into()) } else { Ok(code) }
}

fn check_interrupt() -> Result<(), Diagnostic> {
    if signals::were_received() { Err(Diagnostic::new("User interrupted execution")) } else { Ok(()) }
}

fn add_error<'a>(comparison: &mut Comparison, flags: &Flags, error: &str, hosts: impl Iterator<Item = &'a String>) {
    let subject = Subject { place: flags.playbook.join(" "), task: "the run".into(), what: "how it ends".into() };
    comparison.differences.insert((subject, "with a recap".into(), error.to_owned()), hosts.cloned().collect());
}
