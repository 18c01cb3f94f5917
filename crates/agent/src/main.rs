//! The program on a managed host. It serves its standard input, listens on no port, and ends with its connection.
//!
//! The `Server` reads frames on the threads of the `worker_pool`, and opens an `Exchange` for each batch of calls. An
//! exchange runs a call here (a native module, an `external` one, or one of the async `jobs`), or relays it to a
//! `ChildAgent`: a copy of this program that sudo, su or the login shell started.
//!
//! Ansible starts a new shell and a new sudo for each task. An agent stays, so before each call `Freshness` checks that
//! a new one would be no different.

mod child_agent;
mod child_start;
mod discovery;
mod exchange;
mod external;
mod freshness;
mod install_dir;
mod jobs;
mod login_home;
mod server;
mod worker_pool;

use std::env;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rustix::fs::{Access, access};

/// This program, even after its file is gone.
const SELF: &str = "/proc/self/exe";

fn main() -> ExitCode {
    share_one_heap();
    let arguments: Vec<_> = env::args_os().map(callsheet_bytes::from_os).collect();
    let outcome = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [_, "probe"] => Ok(()),
        [path, "serve", name, sum, install_kind] => {
            install_dir::clean_up(&callsheet_bytes::to_path(path), install_kind);
            callsheet_modules::undo::remove_expired();
            leave_unreadable_directory();
            server::serve(name, sum)
        }
        [_, "job"] => jobs::work(),
        [_, "watchdog", record] => callsheet_modules::undo::watch(&callsheet_bytes::to_path(record)),
        [_, "on-terminal", terminal, program, ref rest @ ..] => child_start::on_terminal(terminal, program, rest),
        _ => Err(std::io::Error::other("callsheet starts this program; it has no use on its own")),
    };
    external::clean_up();
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("callsheet-agent: {error}");
            ExitCode::FAILURE
        }
    }
}

fn is_readable(directory: &Path) -> bool {
    access(directory, Access::READ_OK | Access::EXEC_OK).is_ok()
}

/// sudo keeps the login's working directory, which the become user may not be allowed to read. Ansible's modules then
/// move to one that they can.
fn leave_unreadable_directory() {
    let candidates = [env::current_dir().ok(), env::var_os("HOME").map(PathBuf::from), Some(env::temp_dir())];
    if let Some(directory) = candidates.into_iter().flatten().find(|directory| is_readable(directory)) {
        let _ = env::set_current_dir(directory);
    }
}

/// glibc would give each thread a heap that grows a page, and a system call, at a time.
#[allow(unsafe_code)]
fn share_one_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only sets a number, and no other thread exists yet.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1)
    };
}
