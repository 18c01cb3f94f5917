//! Interpreters that have Ansible's common imports loaded, and fork for each task.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IoSlice, Read, Seek, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use callsheet_protocol::{Channel, ModuleCall};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use super::output::Output;

const MAX_IDLE: usize = 4;
/// Variables that an interpreter, or the program that starts one, reads only at its start.
const READ_AT_START: [&str; 7] = ["PYTHON", "LD_", "LANG", "LC_", "TZ", "HOME", "PATH"];

const SOURCE: &str = include_str!("module_server.py");
/// Reads the source and not a byte more.
const START: &str = "import _socket as s, sys; l = s.socket(s.AF_UNIX, fileno=0); \
    t = l.recv(int(sys.argv[1]), s.MSG_WAITALL); l.detach(); exec(compile(t, 'module_server', 'exec'))";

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
    loaded: Vec<(PathBuf, String)>,
    /// Where it looks for packages. Installing one may bring paths that only a new interpreter sees.
    searched: Vec<(PathBuf, Option<SystemTime>)>,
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
    let kept = IDLE
        .lock()
        .ok()
        .and_then(|mut idle| idle.iter().position(|server| server.key == key).map(|at| idle.remove(at)));
    let sound = kept.and_then(|mut server| server.is_sound().then_some(server));
    let mut server = sound.map_or_else(|| Server::start(interpreter, &early, &key), Ok)?;
    if !server.load(job, channel)? {
        return server.exit_output();
    }
    let request = json!({
        "archive": job.archive.to_string_lossy(), "module": job.module,
        "args": call.args, "environment": call.environment, "folder": call.directory,
    });
    let outputs = [scratch_file(job)?, scratch_file(job)?];
    let answer = server.ask(b"r", &request, &outputs.each_ref().map(File::as_fd), channel)?;
    let Some(status) = answer.as_i64().map(|status| ExitStatus::from_raw(status as i32)) else {
        return server.exit_output();
    };
    // A fork that was killed may have left its message unread.
    if let (true, Some(_), Ok(mut idle)) = (job.reusable, status.code(), IDLE.lock()) {
        idle.insert(0, server);
        idle.truncate(MAX_IDLE);
    }
    let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1).into();
    let [stdout, stderr] = outputs.map(written);
    Ok(Output { code, stdout: stdout?, stderr: stderr? })
}

/// A file and not a pipe, since a daemon that the module starts may keep it open.
fn scratch_file(job: &Job<'_>) -> io::Result<File> {
    let on_disk = |_| tempfile::tempfile_in(job.archive.parent().unwrap_or(job.archive));
    memfd_create("output", MemfdFlags::CLOEXEC).map(File::from).or_else(on_disk)
}

fn written(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(callsheet_bytes::decode(&bytes).into_owned())
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|found| found.modified()).ok()
}

impl Server {
    fn start(interpreter: &[String], environment: &[&(String, String)], key: &str) -> io::Result<Self> {
        let (program, arguments) = interpreter.split_first().ok_or(io::ErrorKind::NotFound)?;
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(Duration::from_millis(100)))?;
        let child = Command::new(program)
            .args(arguments)
            .args(["-c", START, &SOURCE.len().to_string()])
            .envs(environment.iter().map(|(name, value)| (name, value)))
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()?;
        let _ = (&ours).write_all(SOURCE.as_bytes());
        Ok(Self { key: key.to_owned(), line: BufReader::new(ours), child, loaded: Vec::new(), searched: Vec::new() })
    }

    /// Whether it still lives, has its files, and sees what a new interpreter would.
    fn is_sound(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
            && self.loaded.iter().all(|(archive, _)| archive.with_extension("d").is_dir())
            && self.searched.iter().all(|(folder, then)| modified(folder) == *then)
    }

    /// False if the interpreter has died.
    fn load(&mut self, job: &Job<'_>, channel: &dyn Channel) -> io::Result<bool> {
        if self.loaded.iter().any(|(archive, module)| archive == job.archive && module == job.module) {
            return Ok(true);
        }
        let message = json!({"archive": job.archive.to_string_lossy(), "module": job.module});
        let Ok(folders) = serde_json::from_value::<Vec<PathBuf>>(self.ask(b"l", &message, &[], channel)?) else {
            return Ok(false);
        };
        self.searched = folders.into_iter().map(|folder| (folder.clone(), modified(&folder))).collect();
        self.loaded.push((job.archive.to_owned(), job.module.to_owned()));
        Ok(true)
    }

    /// Null if the interpreter has died.
    fn ask(&mut self, order: &[u8], message: &Value, files: &[BorrowedFd], channel: &dyn Channel) -> io::Result<Value> {
        if self.send(order, &message.to_string(), files).is_err() {
            return Ok(Value::Null);
        }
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

    fn send(&self, order: &[u8], message: &str, files: &[BorrowedFd]) -> io::Result<()> {
        let mut line = self.line.get_ref();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut extras = SendAncillaryBuffer::new(&mut space);
        if !files.is_empty() {
            extras.push(SendAncillaryMessage::ScmRights(files));
        }
        line.write_all(order)?;
        let header = format!("{:08x}", message.len());
        sendmsg(line, &[IoSlice::new(header.as_bytes())], &mut extras, SendFlags::NOSIGNAL)?;
        line.write_all(message.as_bytes())
    }

    fn exit_output(mut self) -> io::Result<Output> {
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let said = self.child.stderr.take().map(io::read_to_string).transpose()?.unwrap_or_default();
        Ok(Output { code: self.child.wait()?.code().unwrap_or(1).into(), stdout: String::new(), stderr: said })
    }
}
