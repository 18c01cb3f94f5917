//! One forked Python process, and a conversation with it in which either side may ask.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use callsheet_config::keys;
use callsheet_engine::blocking;
use callsheet_source::Diagnostic;
use callsheet_templar::{Error, ErrorKind as Kind};
use callsheet_value::{Dict, Value, dict};
use rustix::process::{Pid, Signal, kill_process};

use crate::Python;
use crate::codec::Codec;
use crate::process::Zygote;

/// Idle workers beyond these are ended.
const MAX_IDLE: usize = 8;

/// Answers what a worker asks while it works.
pub(crate) type Answerer<'a> = &'a dyn Fn(&str, &Dict) -> Result<Value, Error>;

pub(crate) struct Worker {
    stream: RefCell<BufReader<UnixStream>>,
    pid: Option<Pid>,
    zygote: Arc<Zygote>,
    homes: Vec<PathBuf>,
    broken: std::cell::Cell<bool>,
}

pub(crate) fn no_questions(question: &str, _: &Dict) -> Result<Value, Error> {
    Err(Error::new(format!("`{question}` cannot be asked here")))
}

impl Python {
    pub(crate) fn plugin_limit(&self) -> Option<Duration> {
        self.config
            .int(keys::CALLSHEET_PLUGIN_TIMEOUT)
            .filter(|seconds| *seconds > 0)
            .map(|seconds| Duration::from_secs(seconds as u64))
    }

    /// A worker that nothing has used.
    pub(crate) fn fresh_worker(&self, why: &str) -> Result<Worker, Error> {
        self.forked(why, |zygote| &zygote.socket)
    }

    /// As `fresh_worker`, for a whole task.
    pub(crate) fn task_worker(&self, why: &str) -> Result<Worker, Error> {
        self.forked(why, |zygote| &zygote.task_socket)
    }

    fn forked(&self, why: &str, socket: fn(&Zygote) -> &PathBuf) -> Result<Worker, Error> {
        let zygote = self.zygote(why)?;
        let stream =
            UnixStream::connect(socket(&zygote)).map_err(|error| Error::new(format!("Python has stopped: {error}")))?;
        let mut worker = Worker {
            stream: BufReader::new(stream).into(),
            pid: None,
            zygote,
            homes: self.catalog.homes(),
            broken: false.into(),
        };
        let codec = Codec::default();
        worker.pid = worker.wait(&codec, None, &no_questions)?.as_int().and_then(|pid| Pid::from_raw(pid as i32));
        let paths = |paths: &[PathBuf]| Value::list(paths.iter().map(callsheet_bytes::from_os));
        let project = dict! {
            "homes" => paths(&worker.homes),
            "modules" => paths(&self.config.paths(keys::DEFAULT_MODULE_PATH)),
            "command_line" => self.command_line.lock().clone(),
        };
        tracing::debug!(pid = worker.pid.map(|pid| pid.as_raw_nonzero().get()), why, "forked a Python worker");
        worker.ask("project.enter", project, &codec, None, &no_questions)?;
        Ok(worker)
    }

    /// Asks one of the workers that are kept between calls.
    pub(crate) fn ask(
        &self,
        why: &str,
        operation: &str,
        arguments: Dict,
        codec: &Codec,
        answerer: Answerer<'_>,
    ) -> Result<Value, Error> {
        let (zygote, homes) = (blocking(|| self.zygote(why))?, self.catalog.homes());
        let mut idle = self.idle.lock();
        idle.retain(|worker| Arc::ptr_eq(&worker.zygote, &zygote) && worker.homes == homes);
        let kept = idle.pop();
        drop(idle);
        let worker = kept.map_or_else(|| self.fresh_worker(why), Ok)?;
        let answer = worker.ask(operation, arguments, codec, self.plugin_limit(), answerer);
        let mut idle = self.idle.lock();
        if self.shortcuts && idle.len() < MAX_IDLE && !worker.is_broken() {
            idle.push(worker);
        }
        answer
    }
}

impl Worker {
    /// Whether it died or was killed.
    pub fn is_broken(&self) -> bool {
        self.broken.get()
    }

    /// Past `limit` the worker is killed, and the error is of the kind `Limit`.
    pub fn ask(
        &self,
        operation: &str,
        arguments: Dict,
        codec: &Codec,
        limit: Option<Duration>,
        answerer: Answerer<'_>,
    ) -> Result<Value, Error> {
        self.send(&codec.encode(&dict! { "ask" => operation, "with" => arguments }.into())?)?;
        self.wait(codec, limit.map(|limit| Instant::now() + limit), answerer)
    }

    fn send(&self, line: &str) -> Result<(), Error> {
        self.stream.borrow().get_ref().write_all([line, "\n"].concat().as_bytes()).map_err(|_| self.lost(false))
    }

    fn lost(&self, timed_out: bool) -> Error {
        tracing::debug!(timed_out, "lost a Python worker");
        self.broken.set(true);
        if !timed_out {
            return Error::new("the Python process that ran the plugin has died");
        }
        self.pid.map(|pid| kill_process(pid, Signal::KILL));
        Error::limit("the plugin did not finish in time, and was stopped")
            .explain(|error| error.hint("if it is only slow, raise CALLSHEET_PLUGIN_TIMEOUT"))
    }

    fn wait(&self, codec: &Codec, deadline: Option<Instant>, answerer: Answerer<'_>) -> Result<Value, Error> {
        loop {
            let mut line = String::new();
            let mut stream = self.stream.borrow_mut();
            let left = deadline
                .map(|deadline| deadline.saturating_duration_since(Instant::now()).max(Duration::from_millis(1)));
            match stream.get_ref().set_read_timeout(left).and_then(|()| stream.read_line(&mut line)) {
                Ok(1..) => drop(stream),
                ended => {
                    return Err(self.lost(
                        ended.is_err_and(|error| matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)),
                    ));
                }
            }
            let message = codec.decode(&line)?.as_dict().cloned().unwrap_or_default();
            let text = |key| message.get(key).map(Value::to_text).unwrap_or_default();
            if let Some(answer) = message.get("answer") {
                return Ok(answer.clone());
            }
            if message.contains("error") {
                let mut error = Diagnostic::new(text("error"));
                error
                    .notes
                    .extend(Some(text("traceback").trim_end().to_owned()).filter(|traceback| !traceback.is_empty()));
                return Err(Error::of(
                    if message.get("undefined").is_some_and(Value::is_truthy) { Kind::Undefined } else { Kind::Other },
                    error,
                ));
            }
            let (question, arguments) =
                (text("ask"), message.get("with").and_then(Value::as_dict).cloned().unwrap_or_default());
            let answer = codec.answer(&question, &arguments).unwrap_or_else(|| answerer(&question, &arguments));
            let failure = |error: Error| {
                codec.encode(&dict! { "error" => error.message(), "undefined" => error.is_undefined() }.into())
            };
            self.send(&answer.and_then(|answer| codec.encode(&dict! { "answer" => answer }.into())).or_else(failure)?)?;
        }
    }
}
