//! Interpreters that have Ansible's common imports loaded, and fork for each task.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use callsheet_protocol::{Channel, ModuleCall};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use super::Output;

const MOST_IDLE: usize = 4;
/// Variables that an interpreter, or the program that starts one, reads only at its start.
const READ_AT_START: [&str; 7] = ["PYTHON", "LD_", "LANG", "LC_", "TZ", "HOME", "PATH"];

static IDLE: Mutex<Vec<Server>> = Mutex::new(Vec::new());

pub(super) struct Job<'a> {
    pub archive: &'a Path,
    pub module: &'a str,
    pub base: &'a str,
    pub reusable: bool,
}

struct Server {
    /// Its command, what it has imported, and the variables that it started with.
    key: String,
    line: BufReader<UnixStream>,
    child: Child,
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub(super) fn run(
    interpreter: &[String],
    job: &Job<'_>,
    call: &ModuleCall,
    channel: &dyn Channel,
) -> io::Result<Output> {
    let early: Vec<_> = call
        .environment
        .iter()
        .filter(|(name, _)| READ_AT_START.iter().any(|prefix| name.starts_with(prefix)))
        .collect();
    let key = format!("{interpreter:?} {} {early:?}", job.base);
    let request = json!({"archive": job.archive.to_string_lossy(), "module": job.module, "args": call.args, "environment": call.environment, "folder": call.directory});
    loop {
        let kept = IDLE
            .lock()
            .ok()
            .and_then(|mut idle| idle.iter().position(|server| server.key == key).map(|at| idle.remove(at)));
        let is_new = kept.is_none();
        let mut server = kept.map_or_else(|| Server::start(interpreter, &early, &key), Ok)?;
        // A kept one that has died has not begun the task, and one that is stale says so instead of beginning.
        if writeln!(server.line.get_ref(), "{request}").is_err() && !is_new {
            continue;
        }
        let answer = server.answer(channel)?;
        if answer["stale"] == true && !is_new {
            continue;
        }
        let text = |key: &str| answer[key].as_str().unwrap_or_default().to_owned();
        let Some(code) = answer["rc"].as_i64() else {
            let _ = server.child.kill();
            let said = server.child.stderr.take().map(io::read_to_string).transpose()?.unwrap_or_default();
            return Ok(Output {
                code: server.child.wait()?.code().unwrap_or(1).into(),
                stdout: String::new(),
                stderr: said,
            });
        };
        if let (true, Ok(mut idle)) = (job.reusable, IDLE.lock()) {
            idle.insert(0, server);
            idle.truncate(MOST_IDLE);
        }
        return Ok(Output { code, stdout: text("stdout"), stderr: text("stderr") });
    }
}

impl Server {
    fn start(interpreter: &[String], environment: &[&(String, String)], key: &str) -> io::Result<Self> {
        let (program, arguments) = interpreter.split_first().ok_or(io::ErrorKind::NotFound)?;
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(Duration::from_millis(100)))?;
        let mut command = Command::new(program);
        command.args(arguments).args([
            "-c",
            "import sys; exec(compile(sys.stdin.buffer.read(int(sys.argv[1])), 'module_server', 'exec'))",
        ]);
        const SOURCE: &str = include_str!("module_server.py");
        command.arg(SOURCE.len().to_string()).envs(environment.iter().map(|(name, value)| (name, value)));
        let child = command
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()?;
        let _ = (&ours).write_all(SOURCE.as_bytes());
        Ok(Self { key: key.to_owned(), line: BufReader::new(ours), child })
    }

    /// Null if the interpreter has died.
    fn answer(&mut self, channel: &dyn Channel) -> io::Result<Value> {
        let mut line = Vec::new();
        while let Err(error) = self.line.read_until(b'\n', &mut line) {
            if channel.cancelled() {
                let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
                return Err(io::ErrorKind::Interrupted.into());
            }
            if !matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut) {
                break;
            }
        }
        Ok(serde_json::from_slice(&line).unwrap_or_default())
    }
}
