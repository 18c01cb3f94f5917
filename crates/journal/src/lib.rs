//! The record of a run, from which it can be resumed or reported.
//!
//! A [`Journal`] writes two files for each run into a [`Dir`]:
//!
//! - The *spool* has what a resume needs. The engine's `Recorder` adds to it before and after each operation, and a
//!   run that succeeds removes it. [`Resume`] reads it back, and raises the [`Question`]s that need [`Answers`].
//! - The *run file* has what a [`Report`] needs. A thread fills it in batches from the [`Timeline`], which is a sink.
//!
//! Both keep only names, places, statuses and times in the clear. The rest is sealed under a key from
//! [`KeySources`], and expires. One more file, for all runs, lists each [`PendingHandler`].
//!
//! This is format 2. `format1` reads what earlier releases wrote, and `samples` holds files of both.

mod format1;
mod pending;
mod report;
mod resume;
mod storage;

use std::sync::Arc;

use callsheet_engine::Recorder;
use callsheet_playbook::Playbook;
use callsheet_source::Diagnostic;

pub use crate::pending::PendingHandler;
use crate::pending::{PlayKey, Store, ToRun};
use crate::report::Writer;
pub use crate::report::{Report, Timeline};
pub use crate::resume::{Answer, Answers, Outcome, Question, Reason, Resume};
use crate::resume::{History, JournalRecorder};
use crate::storage::{Cipher, Frames, Header, Origin, Purpose, Totals};
pub use crate::storage::{Dir, KeySources, Run, State, Subject, new_run_id, project_root};

/// Where the journal is, and for how long it keeps what.
pub struct Settings {
    pub dir: Dir,
    pub keys: KeySources,
    /// How many runs the directory may hold.
    pub keep_runs: usize,
    /// How long an unfinished run's results are kept.
    pub resume_days: u32,
    /// How long failures and diffs are kept.
    pub report_days: u32,
}

/// The journal of the run that is under way.
pub struct Journal {
    run: Run,
    dir: Dir,
    plays: Vec<PlayKey>,
    recorder: Arc<JournalRecorder>,
    writer: Writer,
    pending: Result<Store, Diagnostic>,
    /// Whether all of the spool could be written.
    spool_status: Result<(), Diagnostic>,
}

impl Journal {
    /// Starts a run of `playbooks`, which goes on from `resume` if there is one.
    pub fn start(
        settings: Settings,
        subject: Subject,
        playbooks: &[Playbook],
        resume: Option<Resume>,
        timeline: &Timeline,
    ) -> Result<Self, Diagnostic> {
        let dir = settings.dir.clone();
        dir.make()?;
        let mut header = Header { sealed_days: settings.resume_days, ..Header::new(subject) };
        let (history, lock, resumed_at) = match resume {
            Some(Resume { run, history, lock }) => {
                let (id, subject) = run.origin();
                // Format 1 did not record its limit and tags.
                let subject = if run.header.version == 1 { &header.subject } else { subject };
                header.origin = Some(Origin { id: id.to_owned(), subject: subject.clone() });
                header.resumes = Some(run.id);
                (history, lock, run.header.started)
            }
            None => (History::new(Cipher::generate()?), None, 0),
        };
        // A resume must sort after its predecessor, even if the clock went back.
        header.started = header.started.max(resumed_at + 1);
        let unfinished = dir.runs_with_spools();
        let wrapped_keys = settings.keys.wrap(&history.cipher, Purpose::Resume, settings.resume_days);
        let (id, spool) = dir.create_spool(header.started, || {
            let mut opening = Frames::opening(&header, &wrapped_keys);
            history.write_to(&mut opening);
            opening
        })?;
        drop(lock);
        // If a power cut took all trace of this run, `--resume` would find one of those, and repeat this one's work.
        if header.resumes.is_some() || unfinished.iter().any(|run| run.subject().has_same_sources(&header.subject)) {
            spool.sync();
        }
        Ok(Self {
            // Before the writer prunes a killed run.
            pending: Store::collect(&dir, &unfinished),
            plays: playbooks.iter().flat_map(|it| &it.plays).map(|play| PlayKey::of(&play.head)).collect(),
            recorder: Arc::new(JournalRecorder::new(spool, &header, history)),
            writer: Writer::start(settings, id.clone(), header.clone(), timeline)?,
            run: Run { id, state: State::Running, header, totals: Totals::default() },
            dir,
            spool_status: Ok(()),
        })
    }

    /// The run's name.
    pub fn id(&self) -> &str {
        &self.run.id
    }

    /// The name of the run that this one's chain of resumes started from, or its own.
    pub fn first_id(&self) -> &str {
        self.run.origin().0
    }

    /// For the engine.
    pub fn recorder(&self) -> Arc<dyn Recorder> {
        self.recorder.clone()
    }

    /// The handlers of these playbooks that earlier runs left, and after [`Self::end`] this one too.
    pub fn pending_handlers(&self) -> Result<Vec<PendingHandler>, Diagnostic> {
        Ok(self.pending.as_ref().map_err(Diagnostic::clone)?.of(&self.plays, self.run.subject()))
    }

    /// Whether a run that this one resumes has left it, so that it will be notified again anyway.
    pub fn resumes(&self, pending: &PendingHandler) -> bool {
        pending.is_of_chain(&self.run)
    }

    /// Has this run notify these handlers again.
    pub fn run_handlers(&self, pending: &[PendingHandler]) {
        *self.recorder.handlers_to_run.lock() = ToRun::new(pending);
    }

    /// What was replayed and asked so far.
    pub fn outcome(&self) -> Outcome {
        self.recorder.outcome()
    }

    /// Begins to write out the rest.
    pub fn end(&mut self, exit_code: u8) {
        self.run.state = State::Ended(exit_code);
        self.spool_status = self.recorder.close();
        self.pending = Store::commit(&self.dir, &self.recorder.handler_changes.lock(), &self.run);
        self.writer.end(exit_code);
    }

    /// Waits for that. A run that succeeded drops what only a resume needs, its own and its predecessors'.
    pub fn close(self) -> Result<(), Diagnostic> {
        let (dir, written) = (&self.dir, self.writer.join());
        if self.run.is_finished() {
            let _ = std::fs::remove_file(dir.spool(&self.run.id));
            if let Some(origin) = &self.run.header.origin {
                for run in dir.runs_with_spools().iter().filter(|run| run.origin().0 == origin.id) {
                    dir.drop_sealed_parts(&run.id, &dir.spool(&run.id));
                }
            }
        }
        self.spool_status.and(written)
    }
}
