//! A playbook run's journal, and `--resume`.

use std::path::{Path, PathBuf};

use callsheet_config::Config;
use callsheet_engine::Engine;
use callsheet_events::Event;
use callsheet_journal::{Doubt, Folder, History, Journal, Reason, State, Subject, Timeline, Word};
use callsheet_playbook::Playbook;
use callsheet_report::{Stream, Tone, node_set};
use callsheet_search::absolute;
use callsheet_source::Diagnostic;
use clap::Args;

use crate::setup::Setup;

#[derive(Args)]
#[command(next_help_heading = "Resuming")]
pub struct Resuming {
    /// Replay what the last run of these playbooks finished, or what RUN did, and go on from there
    #[arg(long, value_name = "RUN", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    resume: Option<String>,
    /// Run again the tasks that cannot be replayed, or any task by its name
    #[arg(long, value_name = "TASK", num_args = 0..=1, require_equals = true, default_missing_value = "", requires = "resume")]
    rerun: Vec<String>,
    /// Pass over the tasks that cannot be replayed, or the one of this name
    #[arg(long, value_name = "TASK", num_args = 0..=1, require_equals = true, default_missing_value = "", requires = "resume")]
    assume_done: Vec<String>,
}

impl Resuming {
    /// A word about the task itself comes before one about all.
    fn word(&self, task: &str) -> Result<Option<Word>, Diagnostic> {
        for name in [task, ""] {
            match (self.rerun.iter().any(|it| it == name), self.assume_done.iter().any(|it| it == name)) {
                (true, true) => {
                    let error = Diagnostic::new(format!("both --rerun and --assume-done apply to \"{task}\""));
                    return Err(error.hint("give at least one of them a task's name, as in --rerun='NAME'"));
                }
                (true, _) => return Ok(Some(Word::Rerun)),
                (_, true) => return Ok(Some(Word::AssumeDone)),
                _ => {}
            }
        }
        Ok(None)
    }
}

pub fn folder(config: &Config) -> Folder {
    let usual = || config.surroundings().state_folder().unwrap_or_else(|| PathBuf::from(".callsheet"));
    Folder::within(&config.path("CALLSHEET_JOURNAL_DIR").unwrap_or_else(usual))
}

fn note(setup: &Setup, text: &str) {
    setup.notices.screen.say(Stream::Err, &[(Tone::Verbose, text)]);
}

/// A journal that cannot be kept matters only to a resume.
pub fn start(
    setup: &Setup,
    flags: &Resuming,
    engine: &Engine,
    playbooks: &[Playbook],
    timeline: &Timeline,
) -> Result<Option<Journal>, Diagnostic> {
    if !setup.config.flag("CALLSHEET_JOURNAL") {
        let error = Diagnostic::new("--resume needs the journal, which is turned off")
            .hint("see CALLSHEET_JOURNAL, or `journal` under [callsheet] in ansible.cfg");
        return if flags.resume.is_some() { Err(error) } else { Ok(None) };
    }
    let whole = |path: &Path| absolute(path).display().to_string();
    let source = |name: &String| if Path::new(name).exists() { whole(name.as_ref()) } else { name.clone() };
    let subject = Subject {
        playbooks: playbooks.iter().map(|playbook| whole(&playbook.path)).collect(),
        inventory: engine.options.inventory_sources.iter().map(source).collect(),
        check: engine.options.check,
    };
    let folder = folder(&setup.config);
    let history = flags.resume.as_ref().map(|name| history(setup, flags, &folder, name, &subject)).transpose()?;
    let keep = setup.config.int("CALLSHEET_JOURNAL_KEEP").unwrap_or(0).max(1) as usize;
    match Journal::start(&folder, subject, setup.loader.keyring().clone(), history, keep, timeline) {
        Ok(journal) => {
            engine.set_recorder(journal.recorder());
            Ok(Some(journal))
        }
        Err(error) if flags.resume.is_some() => Err(error),
        Err(error) => {
            engine.emit(&Event::Noted { verbosity: 1, text: &error.message });
            Ok(None)
        }
    }
}

/// An unreadable run may be the one that is meant, so the search never passes one.
fn latest(folder: &Folder, subject: &Subject) -> Result<String, Diagnostic> {
    for id in folder.ids() {
        let run = folder.run(&id).map_err(|error| error.hint("remove it, or name an earlier run with --resume=RUN"))?;
        if run.is_some_and(|run| run.subject == *subject) {
            return Ok(id);
        }
    }
    let error = format!("there is no run of these playbooks with this inventory in {}", folder.path().display());
    Err(Diagnostic::new(error).hint("`callsheet report` lists the runs, and --resume=RUN takes any of them"))
}

fn history(
    setup: &Setup,
    flags: &Resuming,
    folder: &Folder,
    name: &str,
    subject: &Subject,
) -> Result<History, Diagnostic> {
    let id = if name.is_empty() { latest(folder, subject)? } else { folder.find(name)? };
    let mut history = History::read(folder, &id)?;
    let state = folder.run(&id)?.map_or(State::Killed, |run| run.state);
    note(setup, &format!("Resuming run {id} ({})", state.name()));
    let (doubts, mut open) = (history.doubts(), Vec::new());
    // Of a task that is in doubt, only the hosts and items in doubt are meant.
    for name in flags.rerun.iter().filter(|name| !name.is_empty() && !doubts.iter().any(|doubt| doubt.task == **name)) {
        if !history.tasks().contains(name.as_str()) {
            return Err(Diagnostic::new(format!("no task \"{name}\" is on record")).suggest(name, history.tasks()));
        }
        history.rerun(name);
    }
    let mut named = flags.assume_done.iter().filter(|name| !name.is_empty());
    if let Some(name) = named.find(|name| !doubts.iter().any(|doubt| doubt.task == **name)) {
        let error = Diagnostic::new(format!("no task \"{name}\" waits for a decision"));
        return Err(error.suggest(name, doubts.iter().map(|doubt| doubt.task.as_str())));
    }
    for doubt in &doubts {
        let Some(word) = flags.word(&doubt.task)? else {
            open.push(described(doubt));
            continue;
        };
        history.decide(doubt, word);
        note(
            setup,
            &format!("{}: {}", described(doubt), if word == Word::Rerun { "runs again" } else { "taken as done" }),
        );
    }
    if open.is_empty() {
        return Ok(history);
    }
    let error =
        open.into_iter().fold(Diagnostic::new("some tasks cannot be replayed; nothing was run"), Diagnostic::note);
    Err(error.hint("add --rerun to run them again or --assume-done to pass over them; each also takes ='TASK'"))
}

fn described(doubt: &Doubt) -> String {
    let hosts = node_set(&Vec::from_iter(&doubt.hosts));
    match doubt.reason {
        Reason::InFlight => format!("\"{}\" was in flight on {hosts}", doubt.task),
        Reason::Secret => {
            format!("\"{}\" ended on {hosts}, but is secret or too large, and was not stored", doubt.task)
        }
    }
}

pub fn finish(setup: &Setup, flags: &Resuming, engine: &Engine, journal: Journal, succeeded: bool) {
    if flags.resume.is_some() {
        let replayed = journal.replayed();
        note(setup, &format!("Replayed {} results", replayed.results));
        for (task, hosts) in &replayed.departures {
            note(setup, &format!("{} ran live from \"{task}\", where the record no longer matched", node_set(hosts)));
        }
    }
    let id = journal.id().to_owned();
    match journal.close() {
        Err(error) => engine.emit(&Event::Noted { verbosity: 1, text: &error.message }),
        Ok(()) if !succeeded && crate::output::is_folded(setup) => {
            note(setup, &format!("Run {id}: add --resume to go on from here"));
        }
        Ok(()) => {}
    }
}
