//! Tidies the directory that the agent was started from. Nothing here may stop a run, so errors are dropped.

use std::fs;
use std::path::Path;
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};

const HOUR: Duration = Duration::from_secs(3600);
/// Another controller may still use another version, over a shared home too.
const UNUSED_AGENT: Duration = Duration::from_secs(7 * 24 * 3600);

pub fn clean_up(program: &Path, kind: &str) {
    let Some(directory) = program.parent() else { return };
    match kind {
        "temporary" => _ = fs::remove_file(program).and_then(|()| fs::remove_dir(directory)),
        "cached" => remove_unused(directory, program),
        _ => {}
    }
}

fn is_older(path: &Path, age: Duration) -> bool {
    path.symlink_metadata().and_then(|file| file.modified()).is_ok_and(|time| time.elapsed().is_ok_and(|it| it > age))
}

fn remove_unused(directory: &Path, program: &Path) {
    if is_older(program, HOUR * 24) {
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        let _ = utimensat(CWD, program, &Timestamps { last_access: now, last_modification: now }, AtFlags::empty());
    }
    for entry in fs::read_dir(directory).into_iter().flatten().flatten().filter(|entry| entry.path() != program) {
        let age = match entry.file_name().to_string_lossy().split_once('-') {
            Some(("agent", _)) => UNUSED_AGENT,
            Some(("new", _)) => HOUR,
            _ => continue,
        };
        if is_older(&entry.path(), age) {
            let _ = fs::remove_file(entry.path());
        }
    }
    // A module's archive and directory are fetched again when they are missing.
    let modules = directory.join("modules");
    if is_older(&modules, UNUSED_AGENT) {
        let _ = fs::remove_dir_all(modules);
    }
}
