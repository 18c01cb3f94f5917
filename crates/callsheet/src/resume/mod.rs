//! A playbook run's journal: `--resume`, and the handlers that earlier runs left.

mod wording;

use std::path::{Path, PathBuf};

use callsheet_config::{Config, keys};
use callsheet_engine::Engine;
use callsheet_events::Event;
use callsheet_journal::{Answers, Dir, Journal, KeySources, Resume, Settings, Subject, Timeline};
use callsheet_output::{Stream, Tone};
use callsheet_playbook::Playbook;
use callsheet_search::absolute;
use callsheet_source::Diagnostic;
use clap::Args;

use crate::failure::Exit;
use crate::setup::Setup;

/// The kernel counts a key's life in 32 bits of seconds.
const MOST_DAYS: i64 = 36_500;

#[derive(Args)]
#[command(next_help_heading = "Resuming")]
pub struct Resuming {
    /// Go on with the last unfinished run of these playbooks, inventory, limit and tags, or with RUN
    #[arg(long, value_name = "RUN", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    pub resume: Option<String>,
    /// Run again the tasks that cannot be replayed, or any task by its name
    #[arg(long, value_name = "TASK", num_args = 0..=1, require_equals = true, default_missing_value = "", requires = "resume")]
    rerun: Vec<String>,
    /// Pass over the tasks that cannot be replayed, or the one of this name
    #[arg(long, value_name = "TASK", num_args = 0..=1, require_equals = true, default_missing_value = "", requires = "resume")]
    assume_done: Vec<String>,
    /// Also run the handlers that earlier runs notified and never ran
    #[arg(long)]
    run_pending_handlers: bool,
}

pub fn dir(config: &Config) -> Dir {
    let usual = || config.environment().state_dir().unwrap_or_else(|| PathBuf::from(".callsheet"));
    Dir::within(&config.path(keys::CALLSHEET_JOURNAL_DIR).unwrap_or_else(usual))
}

pub fn key_sources(setup: &Setup) -> Result<KeySources, Diagnostic> {
    let variable = |name: &str| setup.config.environment().variables.get(name).map(|it| callsheet_bytes::to_path(it));
    let runtime_dir = || {
        let usual = || format!("/run/user/{}", rustix::process::geteuid().as_raw()).into();
        variable("XDG_RUNTIME_DIR").unwrap_or_else(usual)
    };
    let mut forbidden = Vec::from_iter(variable("HOME"));
    forbidden.extend(dir(&setup.config).path().parent().map(Path::to_owned));
    setup.config.list(keys::CALLSHEET_JOURNAL_KEYS).iter().try_fold(KeySources::default(), |keys, name| {
        match name.trim() {
            "vault" => Ok(keys.with_vault(setup.loader.keyring().clone())),
            "keyring" => Ok(keys.with_kernel()),
            "runtime" => Ok(keys.with_runtime_dir(&runtime_dir(), &forbidden)),
            "none" => Ok(keys),
            other => Err(Diagnostic::new(format!("`{other}` in journal_keys is no source of keys"))
                .hint("list any of vault, keyring and runtime, or say none")),
        }
    })
}

fn settings(setup: &Setup) -> Result<Settings, Diagnostic> {
    let number = |name| setup.config.int(name).unwrap_or(0);
    Ok(Settings {
        dir: dir(&setup.config),
        keys: key_sources(setup)?,
        keep_runs: number(keys::CALLSHEET_JOURNAL_KEEP).max(1) as usize,
        resume_days: number(keys::CALLSHEET_JOURNAL_RESUME_DAYS).clamp(0, MOST_DAYS) as u32,
        report_days: number(keys::CALLSHEET_JOURNAL_REPORT_DAYS).clamp(0, MOST_DAYS) as u32,
    })
}

pub fn subject(engine: &Engine, playbooks: &[Playbook]) -> Subject {
    let options = &engine.options;
    let whole = |path: &Path| absolute(path).display().to_string();
    let source = |name: &String| if Path::new(name).exists() { whole(name.as_ref()) } else { name.clone() };
    Subject {
        playbooks: playbooks.iter().map(|playbook| whole(&playbook.path)).collect(),
        inventory: options.inventory_sources.iter().map(source).collect(),
        check: options.check,
        limit: options.limit.clone(),
        tags: options.tags.clone(),
        skip_tags: options.skip_tags.clone(),
        start_at_task: options.start_at_task.clone(),
    }
}

fn say(setup: &Setup, tone: Tone, text: &str) {
    setup.notices.screen.say(Stream::Err, &[(tone, text)]);
}

/// A journal that cannot be kept stops only a run that needs it.
pub fn start(
    setup: &Setup,
    flags: &Resuming,
    engine: &Engine,
    playbooks: &[Playbook],
    timeline: &Timeline,
) -> Result<Option<Journal>, Diagnostic> {
    let needed_by = flags.resume.as_ref().map(|_| "--resume");
    let needed_by = needed_by.or(flags.run_pending_handlers.then_some("--run-pending-handlers"));
    if !setup.config.flag(keys::CALLSHEET_JOURNAL) {
        let Some(flag) = needed_by else { return Ok(None) };
        return Err(Diagnostic::new(format!("{flag} needs the journal, which is turned off"))
            .hint("see CALLSHEET_JOURNAL, or `journal` under [callsheet] in ansible.cfg"));
    }
    let (settings, subject) = (settings(setup)?, subject(engine, playbooks));
    let resume = flags.resume.as_ref().map(|name| open(setup, flags, &settings, name, &subject)).transpose()?;
    let journal = match Journal::start(settings, subject, playbooks, resume, timeline) {
        Ok(journal) => journal,
        Err(error) if needed_by.is_some() => return Err(error),
        Err(error) => {
            engine.emit(&Event::Noted { verbosity: 1, text: &error.message });
            return Ok(None);
        }
    };
    engine.set_recorder(journal.recorder());
    match journal.pending_handlers() {
        Ok(pending) if flags.run_pending_handlers => {
            wording::pending(&pending).iter().for_each(|line| say(setup, Tone::Verbose, &format!("{line}: runs now")));
            journal.run_handlers(&pending);
        }
        Ok(mut pending) => {
            pending.retain(|it| !journal.resumes(it));
            warn_of_pending(setup, &wording::pending(&pending));
        }
        Err(error) if flags.run_pending_handlers => return Err(error),
        Err(error) => setup.notices.warning(&error),
    }
    Ok(Some(journal))
}

fn warn_of_pending(setup: &Setup, lines: &[String]) {
    lines.iter().for_each(|line| say(setup, Tone::Warn, line));
    if !lines.is_empty() {
        say(setup, Tone::Warn, "Add --run-pending-handlers to run what is pending");
    }
}

fn open(
    setup: &Setup,
    flags: &Resuming,
    settings: &Settings,
    name: &str,
    subject: &Subject,
) -> Result<Resume, Diagnostic> {
    let answers = Answers::new(flags.rerun.clone(), flags.assume_done.clone())?;
    let mut resume = Resume::open(settings, Some(name).filter(|name| !name.is_empty()), subject)?;
    say(setup, Tone::Verbose, &format!("Resuming run {} ({})", resume.run.id, resume.run.state.name()));
    let questions = resume.answer(answers)?;
    if let Some(refusal) = wording::refusal(setup, "nothing was run", &questions) {
        return Err(refusal);
    }
    wording::answered(setup, &questions).iter().for_each(|line| say(setup, Tone::Verbose, line));
    Ok(resume)
}

/// If the run stopped to ask about some tasks, that is its error.
pub fn explain_stop(setup: &Setup, journal: &Journal, exit: Exit) -> Exit {
    let refusal = wording::refusal(setup, "the run stopped before them", &journal.outcome().questions);
    refusal.map_or(exit, |refusal| Err(refusal.into()))
}

pub fn finish(setup: &Setup, flags: &Resuming, engine: &Engine, journal: Journal, succeeded: bool) {
    if flags.resume.is_some() {
        let outcome = journal.outcome();
        say(setup, Tone::Verbose, &format!("Replayed {} results", outcome.replayed));
        wording::answered(setup, &outcome.questions).iter().for_each(|line| say(setup, Tone::Verbose, line));
    }
    match journal.pending_handlers() {
        Ok(pending) => warn_of_pending(setup, &wording::pending(&pending)),
        Err(error) => engine.emit(&Event::Noted { verbosity: 1, text: &error.message }),
    }
    let id = journal.id().to_owned();
    match journal.close() {
        Err(error) => engine.emit(&Event::Noted { verbosity: 1, text: &error.message }),
        Ok(()) if !succeeded && crate::output::is_folded(setup) => {
            say(setup, Tone::Verbose, &format!("Run {id}: add --resume to go on from here"));
        }
        Ok(()) => {}
    }
}
