//! A playbook run under `--undoable` or `--confirm-within`.

use std::collections::BTreeMap;
use std::sync::Arc;

use callsheet_config::keys;
use callsheet_engine::Engine;
use callsheet_journal::{Journal, Subject, new_run_id};
use callsheet_output::{Stream, Tone, node_set};
use callsheet_playbook::Playbook;
use callsheet_source::{Diagnostic, reason};
use callsheet_undo::{Header, Heartbeat, Limits, Log, Recorder, confirm};
use clap::Args;

use crate::failure::{self, Exit};
use crate::setup::Setup;
use crate::{resume, run};

#[derive(Args)]
#[command(next_help_heading = "Undoing")]
pub struct Undoing {
    /// Have each host record what native modules replace, for `callsheet undo`
    #[arg(long)]
    undoable: bool,
    /// Also have a host undo the run by itself after this long, if it loses the controller or refuses a new login at the end
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    confirm_within: Option<u32>,
}

impl Undoing {
    /// Calls `run`. A resume of an undoable run is undoable too, as a part of it.
    pub fn around(
        &self,
        setup: &Setup,
        engine: &Engine,
        playbooks: &[Playbook],
        journal: Option<&Journal>,
        run: impl FnOnce() -> Exit,
    ) -> Exit {
        let id = journal.map_or_else(new_run_id, |journal| journal.first_id().to_owned());
        let is_resume = journal.is_some_and(|journal| journal.id() != id);
        let goes_on = is_resume && Log::exists(resume::dir(&setup.config).path(), &id);
        if !self.undoable && self.confirm_within.is_none() && !goes_on {
            return run();
        }
        let recorder = Arc::new(self.start(setup, &id, resume::subject(engine, playbooks))?);
        if is_resume && !goes_on {
            recorder.note_unrecorded_start()?;
        }
        engine.set_undo_log(recorder.clone());
        let heartbeat =
            self.confirm_within.map(|_| Heartbeat::start(recorder.clone(), engine.link.clone())).transpose();
        let _heartbeat =
            heartbeat.map_err(|error| Diagnostic::new(format!("cannot start a thread: {}", reason(&error))))?;
        let mut exit = run();
        let say = |tone, text: &str| setup.notices.screen.say(Stream::Err, &[(tone, text)]);
        match self.confirm_within {
            Some(seconds) if engine.is_interrupted() => {
                say(Tone::Warn, &format!("The run was not confirmed, so its hosts undo it within {seconds} s"));
            }
            Some(seconds) => {
                let mut by_problem: BTreeMap<_, Vec<_>> = BTreeMap::new();
                for (host, problem) in confirm(&recorder, &run::transport(&setup.config, Arc::default())) {
                    by_problem.entry(setup.masked(&problem.into()).to_text()).or_default().push(host);
                }
                for (problem, hosts) in &by_problem {
                    let hosts = node_set(hosts);
                    say(
                        Tone::Error,
                        &format!("Not confirmed, and so to undo the run within {seconds} s: {hosts}\n  {problem}"),
                    );
                }
                exit = exit.map(|code| if by_problem.is_empty() { code } else { failure::UNREACHABLE });
            }
            None => {}
        }
        if let Some(id) = recorder.end() {
            say(Tone::Verbose, &format!("To take this run back: callsheet undo {id}"));
        }
        exit
    }

    fn start(&self, setup: &Setup, id: &str, subject: Subject) -> Result<Recorder, Diagnostic> {
        let (config, dir) = (&setup.config, resume::dir(&setup.config));
        let number = |key| config.int(key).unwrap_or(0).clamp(1, 1 << 24) as u32;
        let (days, max_bytes) =
            (number(keys::CALLSHEET_UNDO_DAYS), u64::from(number(keys::CALLSHEET_UNDO_MAX_MB)) << 20);
        let directory = config.text(keys::CALLSHEET_UNDO_DIR);
        if let Some(relative) = directory.as_ref().filter(|directory| !directory.starts_with('/')) {
            return Err(Diagnostic::new(format!("CALLSHEET_UNDO_DIR must be an absolute path, and is `{relative}`")));
        }
        dir.make()?;
        let header =
            Header { playbooks: subject.playbooks, inventory: subject.inventory, check: subject.check, directory };
        let log = Log::open(dir.path(), id, Some(header))?;
        let recorder = Recorder::start(log, Limits { max_bytes, days, confirm_within: self.confirm_within })?;
        Log::remove_older_than(dir.path(), days);
        Ok(recorder)
    }
}
