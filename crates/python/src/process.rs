//! The one Python process that has ansible-core imported, from which workers are forked.

use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::*;
use callsheet_source::{Diagnostic, reason};
use callsheet_templar::Error;
use parking_lot::Mutex;
use serde_json::json;

use crate::Python;

macro_rules! sources {
    ($($name:literal)*) => {
        &[$((concat!($name, ".py"), include_str!(concat!("../callsheet_bridge/", $name, ".py")))),*]
    };
}

pub(crate) const SOURCES: &[(&str, &str)] = sources!("__init__" "__main__" "actions" "adapter" "callbacks" "functions" "inventory" "payloads" "project" "sources" "wire");
const START: &str =
    "import runpy, sys; sys.path[0] = sys.argv[1]; runpy.run_module('callsheet_bridge', run_name='__main__')";

const REMEDY: &str = "install it with `pip install ansible-core`, or name a Python that has it in CALLSHEET_PYTHON";

pub(crate) struct Zygote {
    pub socket: PathBuf,
    /// A worker that is asked for here starts with Ansible's executor imported.
    pub task_socket: PathBuf,
    pub version: String,
    collections: Vec<PathBuf>,
}

/// Each process's standard input. When that closes, however we end, it removes its directories and ends its workers.
static CONTROL_SOCKETS: Mutex<Vec<UnixStream>> = Mutex::new(Vec::new());
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(5);

/// Ends every Python process and waits for it, so that nothing changes on disk once the program has exited.
pub fn stop_all() {
    for mut control in CONTROL_SOCKETS.lock().drain(..) {
        let _ = control.shutdown(Shutdown::Write);
        let _ = control.set_read_timeout(Some(CLEAN_UP_TIMEOUT));
        let _ = std::io::copy(&mut control, &mut std::io::sink());
    }
}

/// Starts the bridge from a private directory, and gives that and its standard input.
fn launch(python: &Path) -> std::io::Result<(tempfile::TempDir, UnixStream)> {
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let dir = tempfile::Builder::new().prefix("callsheet-python-").permissions(private).tempdir()?;
    let package = dir.path().join("callsheet_bridge");
    std::fs::create_dir(&package)?;
    SOURCES.iter().try_for_each(|(name, text)| std::fs::write(package.join(name), text))?;
    let (control, theirs) = UnixStream::pair()?;
    let mut child = Command::new(python)
        .args(["-c", START])
        .arg(dir.path())
        .stdin(OwnedFd::from(theirs))
        .process_group(0)
        .spawn()?;
    std::thread::Builder::new().spawn(move || child.wait())?;
    Ok((dir, control))
}

impl Python {
    /// `why` names what needs it.
    pub(crate) fn zygote(&self, why: &str) -> Result<Arc<Zygote>, Error> {
        let mut running = self.zygote.lock();
        let collections = self.catalog.collection_roots();
        if let Some(zygote) = running.as_ref().filter(|zygote| zygote.collections == collections) {
            return Ok(zygote.clone());
        }
        let needed = |problem: &str| {
            let error = Diagnostic::new(format!("Python with ansible-core is needed for {why}, but {problem}"));
            Error::from(error.hint(REMEDY))
        };
        let python = callsheet_config::python(&self.config).ok_or_else(|| needed("there is none"))?;
        let (dir, mut control) = launch(&python)
            .map_err(|error| needed(&format!("{} could not be started: {}", python.display(), reason(&error))))?;
        let vault: Vec<_> =
            self.keyring.keys().iter().map(|key| json!([key.id, BASE64_STANDARD.encode(key.password())])).collect();
        let roots: Vec<_> = collections.iter().map(|root| root.to_string_lossy()).collect();
        let mut answer = String::new();
        let _ = writeln!(control, "{}", json!({"verbosity": self.verbosity, "collections": roots, "vault": vault}));
        let _ = BufReader::new(&control).read_line(&mut answer);
        let answer: serde_json::Value = serde_json::from_str(&answer).unwrap_or_default();
        let Some(version) = answer["version"].as_str() else {
            return Err(needed(&format!(
                "{} could not load it: {}",
                python.display(),
                answer["error"].as_str().unwrap_or("see above")
            )));
        };
        tracing::debug!(python = %python.display(), version, why, "started ansible-core");
        let dir = dir.keep();
        let zygote = Zygote {
            socket: dir.join("socket"),
            task_socket: dir.join("tasks"),
            version: version.to_owned(),
            collections,
        };
        CONTROL_SOCKETS.lock().push(control);
        Ok(running.insert(Arc::new(zygote)).clone())
    }
}
