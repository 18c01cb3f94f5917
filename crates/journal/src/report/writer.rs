//! The thread that moves the timeline into the run file, and tidies the directory while it is at it.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use callsheet_events::Outcome;
use callsheet_source::Diagnostic;
use foldhash::HashMap;

use super::rows::{Batch, SealedBatch};
use super::timeline::News;
use super::{Detail, TaskRow, Timeline};
use crate::Settings;
use crate::storage::{Cipher, Frames, Header, Log, Purpose, Totals, unusable};

const BATCH_INTERVAL: Duration = Duration::from_millis(100);
/// While nothing happens, only the run's length is brought up to date, once in so many intervals.
const IDLE_INTERVALS: u32 = 50;
/// Of one failure, or one diff.
const LONGEST_BYTES: usize = 32 << 10;
const DIFF_CONTEXT: usize = 3;

pub(crate) struct Writer {
    exit_code: Sender<u8>,
    thread: JoinHandle<Result<(), Diagnostic>>,
}

impl Writer {
    pub fn start(settings: Settings, id: String, header: Header, timeline: &Timeline) -> Result<Self, Diagnostic> {
        let (exit_code, ending) = mpsc::channel();
        let (path, timeline) = (settings.dir.report(&id), timeline.clone());
        timeline.open();
        let write = move || {
            let file = RunFile::create(&settings, &id, header);
            settings.dir.prune(settings.keep_runs);
            settings.dir.expire();
            let written = file.and_then(|mut file| file.fill(&timeline, &ending));
            timeline.close();
            written
        };
        // Printing a result recurses as deep as the result is.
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

struct RunFile {
    log: Log,
    cipher: Cipher,
    /// Each is stored once, under this number.
    details: HashMap<Detail, u32>,
}

impl RunFile {
    fn create(settings: &Settings, id: &str, header: Header) -> Result<Self, Diagnostic> {
        let (cipher, path, days) = (Cipher::generate()?, settings.dir.report(id), settings.report_days);
        let opening = Frames::opening(
            &Header { sealed_days: days, ..header },
            &settings.keys.wrap(&cipher, Purpose::Report, days),
        );
        let log = Log::create(&path, &settings.dir.file(id, "run-draft"), opening);
        Ok(Self { log: log.map_err(|error| unusable(&path, &error))?, cipher, details: HashMap::default() })
    }

    fn fill(&mut self, timeline: &Timeline, ending: &Receiver<u8>) -> Result<(), Diagnostic> {
        for interval in 1.. {
            let exit_code = match ending.recv_timeout(BATCH_INTERVAL) {
                Ok(code) => Some(code),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => break,
            };
            let news = timeline.take();
            let (totals, frames) = (Totals { exit_code, ..news.totals }, self.frames(news));
            if !frames.is_empty() || exit_code.is_some() || interval % IDLE_INTERVALS == 0 {
                self.log.append(frames, totals);
            }
            if exit_code.is_some() || self.log.status().is_err() {
                break;
            }
        }
        self.log.status()
    }

    fn frames(&mut self, news: News) -> Frames {
        let mut frames = self.log.frames();
        if news.cells.is_empty() && news.tasks.is_empty() {
            return frames;
        }
        let hosts = news.hosts.iter().map(ToString::to_string).collect();
        let (mut batch, mut sealed) = (Batch { hosts, cells: news.cells, ..Batch::default() }, SealedBatch::default());
        for (position, (play, task)) in news.tasks.iter().enumerate() {
            if play.rendered != play.written || task.name != task.written_name {
                sealed.rendered_names.push((position, play.rendered.clone(), task.name.clone()));
            }
            let (play, name, action) = (play.written.clone(), task.written_name.clone(), task.action.clone());
            batch.tasks.push(TaskRow { play, name, action, place: task.place() });
        }
        for (position, outcomes) in &news.outcomes {
            let (detail, next) = (detail(outcomes), self.details.len() as u32 + 1);
            if detail != Detail::default() {
                batch.cells[*position].detail = *self.details.entry(detail).or_insert_with_key(|detail| {
                    sealed.details.push(detail.clone());
                    next
                });
            }
        }
        batch.detail_count = sealed.details.len() as u32;
        frames.push(&batch, &self.cipher.seal(postcard::to_stdvec(&sealed).unwrap_or_default()));
        frames
    }
}

fn detail(outcomes: &[Outcome]) -> Detail {
    Detail {
        failure: outcomes.iter().map(|outcome| shortened(callsheet_output::cause(outcome))).collect(),
        diff: outcomes.iter().map(|outcome| shortened(callsheet_output::unified_diff(outcome, DIFF_CONTEXT))).collect(),
    }
}

/// Both ends are kept, since an error is often at the last.
fn shortened(text: String) -> String {
    if text.len() <= LONGEST_BYTES {
        return text;
    }
    let (head, tail) =
        (text.floor_char_boundary(LONGEST_BYTES / 2), text.floor_char_boundary(text.len() - LONGEST_BYTES / 2));
    format!("{}\n[{} bytes left out]\n{}", &text[..head], tail - head, &text[tail..])
}
