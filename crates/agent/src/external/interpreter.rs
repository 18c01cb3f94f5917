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
use std::time::Duration;

use callsheet_bytes::{from_os, to_os};
use callsheet_protocol::{Channel, ModuleCall, too_large};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use super::output::Output;
use super::surrogates::for_python;
use crate::freshness::Stamp;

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
    pub open_files: u64,
    pub reusable: bool,
}

struct Server {
    /// Its command, what it has imported, and the variables that it started with.
    key: String,
    socket: BufReader<UnixStream>,
    child: Child,
    /// Each module that it has loaded, with its archive.
    loaded: Vec<(PathBuf, String)>,
    /// Where it looks for packages. Installing one may bring paths that only a new interpreter sees.
    searched: Vec<(PathBuf, Option<Stamp>)>,
    /// The manifests of the archives' files, as they were when loaded.
    unpacked: Vec<(PathBuf, Option<Stamp>)>,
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
    let kept = kept.and_then(|mut server| server.is_reusable().then_some(server));
    let mut server = kept.map_or_else(|| Server::start(interpreter, &early, &key), Ok)?;
    if !server.load(job, channel)? {
        return server.exit_output();
    }
    let request = json!({
        "archive": from_os(job.archive), "module": job.module,
        "args": for_python(&call.args), "environment": call.environment, "folder": call.directory,
        "open_files": job.open_files,
    });
    let outputs = [scratch_file(job)?, scratch_file(job)?];
    let answer = server.ask(b"r", &request, &outputs, channel)?;
    let Some(status) = answer.as_i64().map(|status| ExitStatus::from_raw(status as i32)) else {
        return server.exit_output();
    };
    // A fork that was killed may have left its message unread.
    if let (true, Some(_), Ok(mut idle)) = (job.reusable, status.code(), IDLE.lock()) {
        idle.insert(0, server);
        idle.truncate(MAX_IDLE);
    }
    let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1).into();
    check_size(&outputs, channel)?;
    let [stdout, stderr] = outputs.map(written);
    Ok(Output { code, stdout: stdout?, stderr: stderr? })
}

/// A file and not a pipe, since a daemon that the module starts may keep it open.
fn scratch_file(job: &Job<'_>) -> io::Result<File> {
    let on_disk = |_| tempfile::tempfile_in(job.archive.parent().unwrap_or(job.archive));
    memfd_create("output", MemfdFlags::CLOEXEC).map(File::from).or_else(on_disk)
}

fn check_size(outputs: &[File], channel: &dyn Channel) -> io::Result<()> {
    let size: u64 = outputs.iter().flat_map(File::metadata).map(|file| file.len()).sum();
    if size > channel.max_output() as u64 {
        return Err(io::Error::other(too_large("output", channel.max_output())));
    }
    Ok(())
}

fn written(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(callsheet_bytes::decode(&bytes).into_owned())
}

impl Server {
    fn start(interpreter: &[String], environment: &[&(String, String)], key: &str) -> io::Result<Self> {
        let (program, arguments) = interpreter.split_first().ok_or(io::ErrorKind::NotFound)?;
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(Duration::from_millis(100)))?;
        let child = Command::new(to_os(program))
            .args(arguments.iter().map(|word| to_os(word)))
            .args(["-c", START, &SOURCE.len().to_string()])
            .envs(environment.iter().map(|(name, value)| (to_os(name), to_os(value))))
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()?;
        let _ = (&ours).write_all(SOURCE.as_bytes());
        Ok(Self {
            key: key.to_owned(),
            socket: BufReader::new(ours),
            child,
            loaded: Vec::new(),
            searched: Vec::new(),
            unpacked: Vec::new(),
        })
    }

    /// Whether it still lives, has its files, and sees what a new interpreter would.
    fn is_reusable(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
            && self.searched.iter().chain(&self.unpacked).all(|(path, then)| Stamp::of(path) == *then)
    }

    /// False if the interpreter has died.
    fn load(&mut self, job: &Job<'_>, channel: &dyn Channel) -> io::Result<bool> {
        if self.loaded.iter().any(|(archive, module)| archive == job.archive && module == job.module) {
            return Ok(true);
        }
        let message = json!({"archive": from_os(job.archive), "module": job.module});
        let Ok(dirs) = serde_json::from_value::<Vec<PathBuf>>(self.ask(b"l", &message, &[], channel)?) else {
            return Ok(false);
        };
        self.searched = dirs.into_iter().map(|dir| (dir.clone(), Stamp::of(&dir))).collect();
        let manifest = job.archive.with_extension("d").join("manifest.json");
        self.unpacked.push((manifest.clone(), Stamp::of(&manifest)));
        self.loaded.push((job.archive.to_owned(), job.module.to_owned()));
        Ok(true)
    }

    /// Null if the interpreter has died.
    fn ask(&mut self, command: &[u8], message: &Value, files: &[File], channel: &dyn Channel) -> io::Result<Value> {
        let descriptors: Vec<_> = files.iter().map(File::as_fd).collect();
        if self.send(command, &for_python(&message.to_string()), &descriptors).is_err() {
            return Ok(Value::Null);
        }
        let mut line = Vec::new();
        while let Err(error) = self.socket.read_until(b'\n', &mut line) {
            let is_wanted = if channel.cancelled() { Err(io::ErrorKind::Interrupted.into()) } else { Ok(()) };
            if let Err(why) = is_wanted.and_then(|()| check_size(files, channel)) {
                let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
                return Err(why);
            }
            if !matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut) {
                break;
            }
        }
        Ok(serde_json::from_slice(&line).unwrap_or_default())
    }

    fn send(&self, command: &[u8], message: &str, files: &[BorrowedFd]) -> io::Result<()> {
        let mut socket = self.socket.get_ref();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut extras = SendAncillaryBuffer::new(&mut space);
        if !files.is_empty() {
            extras.push(SendAncillaryMessage::ScmRights(files));
        }
        socket.write_all(command)?;
        let header = format!("{:08x}", message.len());
        sendmsg(socket, &[IoSlice::new(header.as_bytes())], &mut extras, SendFlags::NOSIGNAL)?;
        socket.write_all(message.as_bytes())
    }

    fn exit_output(mut self) -> io::Result<Output> {
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let said = self.child.stderr.take().map(io::read_to_string).transpose()?.unwrap_or_default();
        Ok(Output { code: self.child.wait()?.code().unwrap_or(1).into(), stdout: String::new(), stderr: said })
    }
}
