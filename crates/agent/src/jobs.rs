//! `async` tasks. Each runs in a process that outlives the connection, and leaves its result in a file as Ansible's do.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use callsheet_bytes::{from_os, to_path};
use callsheet_protocol::frame::{self, Decoder, Frame};
use callsheet_protocol::{Background, Channel, ModuleCall, RunOptions};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::SELF;
use crate::exchange::{ModuleResult, run_module};

#[derive(Serialize, Deserialize)]
struct Job {
    call: ModuleCall,
    options: RunOptions,
    /// As text, since serde refuses a path that is not UTF-8.
    file: String,
    /// Fetched beforehand, since the controller may be gone when the module asks.
    contents: Vec<Vec<u8>>,
}

fn object(value: Value) -> ModuleResult {
    if let Value::Object(outcome) = value { outcome } else { ModuleResult::new() }
}

fn failure(message: impl ToString) -> ModuleResult {
    object(json!({ "changed": false, "failed": true, "msg": message.to_string() }))
}

/// `started` and `finished` are numbers in the classic dialect, and booleans in the modern one.
fn progress(call: &ModuleCall, started: bool, finished: bool) -> ModuleResult {
    let is_modern = serde_json::from_str::<Value>(&call.args).is_ok_and(|arguments| arguments["_dialect"] == "modern");
    let flag = |flag: bool| if is_modern { Value::from(flag) } else { u8::from(flag).into() };
    object(json!({ "started": flag(started), "finished": flag(finished) }))
}

fn directory(call: &ModuleCall, named: &str) -> PathBuf {
    let home = || std::env::var_os("HOME").map(from_os).unwrap_or_default();
    let named = named
        .strip_prefix('~')
        .filter(|rest| rest.is_empty() || rest.starts_with('/'))
        .map_or(named.to_owned(), |rest| home() + rest);
    to_path(call.directory.as_deref().unwrap_or_default()).join(to_path(&named.replace("$HOME", &home())))
}

/// Readers see the old content or the new.
fn publish(file: &Path, outcome: &ModuleResult) -> io::Result<()> {
    let temporary = file.with_added_extension("tmp");
    File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&temporary)?
        .write_all(&serde_json::to_vec(outcome)?)?;
    fs::rename(temporary, file)
}

pub fn start(
    call: &ModuleCall,
    background: &Background,
    options: RunOptions,
    channel: &mut dyn Channel,
) -> ModuleResult {
    let mut launch = || {
        let mut random = [0; 8];
        File::open("/dev/urandom")?.read_exact(&mut random)?;
        let id = format!("j{}.{}", u64::from_le_bytes(random) % 1_000_000_000_000, std::process::id());
        let directory = directory(call, &background.directory);
        DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
        let mut job = Job {
            call: call.clone(),
            options,
            file: from_os(directory.join(&id)),
            contents: vec![Vec::new(); call.offers.len()],
        };
        job.contents.iter_mut().enumerate().try_for_each(|(offer, content)| channel.receive(offer, content))?;
        let mut outcome = progress(call, true, false);
        outcome.insert("ansible_job_id".into(), id.into());
        publish(&to_path(&job.file), &outcome)?;
        detach(&job)?;
        outcome.extend(object(json!({ "changed": true, "results_file": job.file })));
        io::Result::Ok(outcome)
    };
    launch().unwrap_or_else(|error| failure(format!("Could not start a job in {}: {error}", background.directory)))
}

fn detach(job: &Job) -> io::Result<()> {
    let mut command = Command::new(SELF);
    command.arg0("callsheet-agent").arg("job").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut process = command.spawn()?;
    process.stdin.take().ok_or(ErrorKind::BrokenPipe)?.write_all(&frame::encode(0, job, &[])?)?;
    thread::Builder::new().spawn(move || process.wait()).map(drop)
}

struct JobChannel {
    contents: Vec<Vec<u8>>,
    since: Instant,
    limit: Duration,
    max_output: usize,
}

impl Channel for JobChannel {
    fn receive(&mut self, offer: usize, sink: &mut dyn Write) -> io::Result<()> {
        sink.write_all(self.contents.get(offer).ok_or(ErrorKind::NotFound)?)
    }

    fn send(&mut self, _piece: &[u8]) -> io::Result<()> {
        Err(io::Error::other("an async task can send no file"))
    }

    fn cancelled(&self) -> bool {
        self.since.elapsed() > self.limit
    }

    fn max_output(&self) -> usize {
        self.max_output
    }
}

/// The job's own process.
pub fn work() -> io::Result<()> {
    rustix::process::setsid()?;
    let (mut bytes, mut decoder) = (Vec::new(), Decoder::new(usize::MAX));
    io::stdin().read_to_end(&mut bytes)?;
    decoder.push(&bytes);
    let Frame { message: Job { call, options, file, contents }, .. } =
        decoder.frame()?.ok_or(ErrorKind::UnexpectedEof)?;
    let limit = Duration::from_secs(call.background.as_ref().map_or(0, |background| background.limit_seconds));
    let mut channel = JobChannel { contents, since: Instant::now(), limit, max_output: options.max_reply };
    let mut outcome = run_module(&call, options, &mut channel).unwrap_or_else(failure);
    if channel.cancelled() && outcome.contains_key("failed") {
        outcome = failure("Timeout exceeded");
        outcome.insert("child_pid".into(), std::process::id().into());
    }
    publish(&to_path(&file), &outcome)
}

/// The `async_status` module.
pub fn status(call: &ModuleCall) -> ModuleResult {
    let arguments: ModuleResult = serde_json::from_str(&call.args).unwrap_or_default();
    let text = |name| arguments.get(name).map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    if let Some(unknown) = arguments.keys().find(|name| *name != "jid" && *name != "mode" && !name.starts_with('_')) {
        return failure(format!("Unsupported parameters for (async_status) module: {unknown}"));
    }
    let Some(id) = text("jid") else { return failure("missing required arguments: jid") };
    let file = directory(call, &text("_async_dir").unwrap_or_else(|| "~/.ansible_async".into())).join(&id);
    let shown = from_os(&file);
    let content = if id.contains('/') { Err(ErrorKind::NotFound.into()) } else { fs::read(&file) };
    let (outcome, started, finished) = match (content, text("mode").as_deref().unwrap_or("status")) {
        (Err(error), _) if error.kind() == ErrorKind::NotFound => (failure("could not find job"), true, true),
        (Err(error), _) => (failure(format!("Could not read {shown}: {error}")), true, true),
        (Ok(_), "cleanup") => {
            (fs::remove_file(&file).map_or_else(failure, |()| object(json!({ "erased": shown }))), false, false)
        }
        (Ok(content), "status") => match serde_json::from_slice::<ModuleResult>(&content) {
            Ok(outcome) => (outcome, true, true),
            Err(_) if content.is_empty() => (ModuleResult::new(), true, false),
            Err(_) => (failure(format!("Could not parse job output in {shown}")), true, true),
        },
        (_, other) => return failure(format!("value of mode must be one of: cleanup, status, got: {other}")),
    };
    let mut answer = progress(call, started, finished);
    answer.extend(object(json!({ "ansible_job_id": id, "changed": false, "stdout": "", "stderr": "" })));
    if !outcome.contains_key("erased") {
        answer.extend(object(json!({ "results_file": shown })));
    }
    answer.extend(outcome);
    answer
}
