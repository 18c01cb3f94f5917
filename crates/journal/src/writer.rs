//! The thread that moves the spool and the timeline into the database.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use callsheet_events::Outcome;
use callsheet_report::Secrets;
use callsheet_source::Diagnostic;
use callsheet_value::Value;
use foldhash::HashMap;

use crate::database::{Database, Detail, Rows, Totals};
use crate::entries::Header;
use crate::folder::{Folder, unusable};

use crate::spool::Spool;
use crate::timeline::{Column, Timeline};

const BATCH: Duration = Duration::from_millis(100);
/// Of one failure, or one diff.
const LONGEST_BYTES: usize = 32 << 10;
const DIFF_CONTEXT: usize = 3;

pub(crate) struct Writer {
    exit_code: Sender<u8>,
    thread: JoinHandle<Result<(), Diagnostic>>,
}

struct Batches {
    spool: Arc<Spool>,
    secrets: Arc<Secrets>,
    timeline: Timeline,
    /// What is not stored yet. It waits here while a reader has the database locked.
    rows: Rows,
    spooled_bytes: u64,
    details: HashMap<Detail, u32>,
}

impl Writer {
    pub fn start(
        folder: Folder,
        id: String,
        header: Header,
        keep: usize,
        spool: Arc<Spool>,
        secrets: Arc<Secrets>,
        timeline: &Timeline,
    ) -> Result<Self, Diagnostic> {
        let (exit_code, ending) = mpsc::channel();
        let (path, timeline) = (folder.database(&id), timeline.clone());
        timeline.open();
        let (rows, spooled_bytes, details) = Default::default();
        let mut batches = Batches { spool, secrets, timeline, rows, spooled_bytes, details };
        let write = move || {
            let database = Database::create(&folder.database(&id), &header);
            folder.prune(keep);
            let written = database.and_then(|database| batches.write(&database, &ending));
            batches.timeline.close();
            written
        };
        // Masking a result recurses as deep as the result is.
        let thread = std::thread::Builder::new().stack_size(callsheet_engine::STACK_BYTES).spawn(write);
        Ok(Self { exit_code, thread: thread.map_err(|error| unusable(&path, &error))? })
    }

    pub fn end(&self, exit_code: u8) {
        let _ = self.exit_code.send(exit_code);
    }

    pub fn join(self) -> Result<(), Diagnostic> {
        drop(self.exit_code);
        self.thread.join().unwrap_or_else(|_| Err(Diagnostic::new("the journal's writer crashed")))
    }
}

impl Batches {
    fn write(&mut self, database: &Database, ending: &Receiver<u8>) -> Result<(), Diagnostic> {
        let mut idle_batches = 0;
        loop {
            let exit_code = match ending.recv_timeout(BATCH) {
                Ok(code) => Some(code),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            };
            let totals = Totals { exit_code, ..self.gather()? };
            idle_batches += 1;
            // While nothing happens, only the run's length is brought up to date, and seldom.
            if exit_code.is_none() && self.rows.cells.is_empty() && self.rows.entries.is_empty() && idle_batches < 50 {
                continue;
            }
            match database.add(&self.rows, totals) {
                Ok(()) if exit_code.is_some() => {
                    return std::fs::remove_file(&self.spool.path).map_err(|error| unusable(&self.spool.path, &error));
                }
                Ok(()) => (self.rows, idle_batches) = Default::default(),
                Err(error) if exit_code.is_some() => return Err(error),
                Err(_) => {}
            }
        }
    }

    fn gather(&mut self) -> Result<Totals, Diagnostic> {
        let entries = self.spool.read_from(self.spooled_bytes)?;
        self.spooled_bytes += entries.len() as u64;
        self.rows.entries.extend(entries);
        let mut news = self.timeline.take();
        self.rows.hosts.extend(news.hosts.iter().map(ToString::to_string));
        self.rows.tasks.extend(news.tasks.iter().map(|(play, task)| Column {
            play: self.secrets.masked(play),
            name: self.secrets.masked(&task.name),
            action: task.action.clone(),
            place: task.span.map(|span| format!("{}:{}", span.path().display(), span.line)).unwrap_or_default(),
        }));
        for (position, outcomes) in &news.telling {
            news.cells[*position].detail = self.number(self.detail(outcomes));
        }
        self.rows.cells.append(&mut news.cells);
        Ok(news.totals)
    }

    fn detail(&self, outcomes: &[Outcome]) -> Detail {
        let mut detail = Detail::default();
        for outcome in outcomes {
            // A `debug` task is the one that other sinks see unmasked.
            let label = outcome
                .label
                .as_ref()
                .map(|label| if self.secrets.are_in(label) { Value::None } else { label.clone() });
            let outcome = Outcome { label, ..outcome.clone() };
            detail.failure += &self.fitted(&callsheet_report::cause(&outcome));
            detail.diff += &self.fitted(&callsheet_report::unified_diff(&outcome, DIFF_CONTEXT));
        }
        detail
    }

    /// Masked first, so that no cut leaves half of a secret. Both ends are kept: an error is often at the last.
    fn fitted(&self, text: &str) -> String {
        let text = self.secrets.masked(text);
        if text.len() <= LONGEST_BYTES {
            return text;
        }
        let (head, tail) =
            (text.floor_char_boundary(LONGEST_BYTES / 2), text.floor_char_boundary(text.len() - LONGEST_BYTES / 2));
        format!("{}\n[{} bytes left out]\n{}", &text[..head], tail - head, &text[tail..])
    }

    fn number(&mut self, detail: Detail) -> u32 {
        if detail == Detail::default() {
            return 0;
        }
        let next = self.details.len() as u32 + 1;
        *self.details.entry(detail).or_insert_with_key(|detail| {
            self.rows.details.push(detail.clone());
            next
        })
    }
}
