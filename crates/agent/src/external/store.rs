//! Where external modules are kept on the host, each under the SHA-1 of its content.

use std::collections::HashMap;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use callsheet_protocol::{Channel, ModuleCall, RunOptions, StartedBy};
use parking_lot::Mutex;
use sha1::{Digest, Sha1};
use tempfile::TempDir;

use crate::freshness::Stamp;

/// The store of an agent that may leave nothing behind.
static TEMPORARY: Mutex<Option<TempDir>> = Mutex::new(None);
/// The files that were found to match their names, as they were then.
static VERIFIED: LazyLock<Mutex<HashMap<PathBuf, Stamp>>> = LazyLock::new(Mutex::default);

/// To be called as the agent ends.
pub fn clean_up() {
    TEMPORARY.lock().take();
}

/// A directory that nobody else may read or replace.
pub(super) enum Store {
    Shared(PathBuf),
    ForOneCall(TempDir),
}

fn is_ours(directory: &Path, forbidden_mode: u32) -> bool {
    directory.symlink_metadata().is_ok_and(|found| {
        found.is_dir() && found.uid() == rustix::process::geteuid().as_raw() && found.mode() & forbidden_mode == 0
    })
}

fn agent_directory() -> Option<PathBuf> {
    Some(std::env::current_exe().ok()?.parent()?.to_owned())
}

/// Beside the agent, or else in the home. A become user's home is left alone: it is often a service's data directory.
fn lasting_directory(started_by: StartedBy) -> Option<PathBuf> {
    let in_home = || {
        let home = PathBuf::from(std::env::var_os("HOME")?);
        (!matches!(started_by, StartedBy::Become(_)) && is_ours(&home, 0o022)).then(|| home.join(".cache/callsheet"))
    };
    let store = agent_directory().filter(|directory| is_ours(directory, 0o077)).or_else(in_home)?.join("modules");
    let _ = DirBuilder::new().recursive(true).mode(0o700).create(&store);
    is_ours(&store, 0o077).then_some(store)
}

/// A binary module must be executable there, so an agent that removed its own directory uses the place where that was.
fn temporary_directory() -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("callsheet-modules-").permissions(PermissionsExt::from_mode(0o700));
    let removed = agent_directory().filter(|directory| !directory.exists());
    removed.and_then(|directory| builder.tempdir_in(directory.parent()?).ok()).map_or_else(|| builder.tempdir(), Ok)
}

impl Store {
    pub fn open(options: RunOptions) -> io::Result<Self> {
        if !options.shortcuts {
            return temporary_directory().map(Self::ForOneCall);
        }
        if let Some(directory) = lasting_directory(options.started_by) {
            return Ok(Self::Shared(directory));
        }
        let mut temporary = TEMPORARY.lock();
        let kept = temporary.take().filter(|directory| is_ours(directory.path(), 0o077));
        Ok(Self::Shared(temporary.insert(kept.map_or_else(temporary_directory, Ok)?).path().to_owned()))
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Shared(path) => path,
            Self::ForOneCall(directory) => directory.path(),
        }
    }

    /// The file of the call's module. The controller is asked for it if it is missing or damaged.
    pub fn obtain(&self, call: &ModuleCall, channel: &mut dyn Channel) -> io::Result<PathBuf> {
        let offer = call.offers.first().filter(|offer| offer.sha1.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let sha1 = &offer.ok_or(io::ErrorKind::InvalidInput)?.sha1;
        let file = self.path().join(sha1);
        if !is_intact(&file, sha1) {
            let executable = PermissionsExt::from_mode(0o700);
            let mut draft = tempfile::Builder::new().permissions(executable).tempfile_in(self.path())?;
            channel.receive(0, &mut draft)?;
            let (written, path) = draft.into_parts();
            callsheet_modules::close_for_running(written, &path);
            path.persist(&file)?;
        }
        Ok(file)
    }
}

fn is_intact(file: &Path, sha1: &str) -> bool {
    let Some(stamp) = Stamp::of(file) else { return false };
    if VERIFIED.lock().get(file) == Some(&stamp) {
        return true;
    }
    let matches = std::fs::read(file).is_ok_and(|content| hex::encode(Sha1::digest(content)) == sha1);
    if matches {
        VERIFIED.lock().insert(file.to_owned(), stamp);
    }
    matches
}
